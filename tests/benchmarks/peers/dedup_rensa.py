"""JSON Lines to a clean file, with shingles made in Python on two processes: dedup_rensa.py INPUT OUTPUT"""

import itertools
import json
import multiprocessing
import re
import sys

from rensa import RMinHash, RMinHashLSH


def signed(lines):
    documents = (re.findall(r"\w+", json.loads(line)["text"].lower()) for line in lines)
    shingles = [[" ".join(words[at : at + 5]) for at in range(max(len(words) - 4, 1))] for words in documents]
    return lines, RMinHash.from_token_sets(shingles, 128, 0)


if __name__ == "__main__":
    index, kept = RMinHashLSH(threshold=0.85, num_perm=128, num_bands=16), []
    with open(sys.argv[1]) as source, open(sys.argv[2], "w") as target, multiprocessing.Pool(2) as pool:
        for lines, hashes in pool.imap(signed, iter(lambda: list(itertools.islice(source, 500)), [])):
            for line, own in zip(lines, hashes, strict=True):
                if not any(own.jaccard(kept[other]) >= 0.85 for other in index.query(own)):
                    index.insert(len(kept), own)
                    kept.append(own)
                    target.write(line)
