"""From a shingle file to verified pairs at 16×16: minhash.py rensa|datasketch INPUT OUTPUT"""

import sys

BATCH = 10_000


def with_rensa(lines):
    from rensa import RMinHash, RMinHashLSH

    index = RMinHashLSH(threshold=0.85, num_perm=256, num_bands=16)
    for start in range(0, len(lines), BATCH):
        hashes = RMinHash.from_token_sets([line.split()[1:] for line in lines[start : start + BATCH]], 256, 0)
        index.insert_many(hashes, start)
        yield from enumerate(index.query_all(hashes), start)


def with_datasketch(lines):
    from datasketch import MinHash, MinHashLSH

    index = MinHashLSH(num_perm=256, params=(16, 16))
    for item, minhash in enumerate(
        MinHash.generator((line.encode().split()[1:] for line in lines), num_perm=256)
    ):
        yield item, index.query(minhash)
        index.insert(item, minhash, check_duplication=False)


library, source, target = sys.argv[1:]
with open(source) as file:
    lines = file.readlines()
with open(target, "w") as output:
    for item, others in {"rensa": with_rensa, "datasketch": with_datasketch}[library](lines):
        for other in others:
            if other < item:
                (id_a, *a), (id_b, *b) = lines[other].split(), lines[item].split()
                a, b = set(a), set(b)
                if (jaccard := len(a & b) / len(a | b)) >= 0.85:
                    print(id_a, id_b, jaccard, sep="\t", file=output)
