"""datasketch, from a shingle file to verified pairs at 16×16: minhash.py INPUT OUTPUT"""

import sys


def with_datasketch(lines):
    from datasketch import MinHash, MinHashLSH

    index = MinHashLSH(num_perm=256, params=(16, 16))
    for item, minhash in enumerate(
        MinHash.generator((line.encode().split()[1:] for line in lines), num_perm=256)
    ):
        yield item, index.query(minhash)
        index.insert(item, minhash, check_duplication=False)


source, target = sys.argv[1:]
with open(source) as file:
    lines = file.readlines()
with open(target, "w") as output:
    for item, others in with_datasketch(lines):
        for other in others:
            if other < item:
                (id_a, *a), (id_b, *b) = lines[other].split(), lines[item].split()
                a, b = set(a), set(b)
                if (jaccard := len(a & b) / len(a | b)) >= 0.85:
                    print(id_a, id_b, jaccard, sep="\t", file=output)
