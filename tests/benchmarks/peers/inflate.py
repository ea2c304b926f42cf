"""Inflates a folder of gzip files on two cores, and does nothing else: inflate.py FOLDER"""

import sys
from multiprocessing import Pool
from pathlib import Path

from isal import igzip


def inflate(path):
    with igzip.open(path) as file:
        while file.read(1 << 20):
            pass


if __name__ == "__main__":
    with Pool(2) as pool:
        pool.map(inflate, Path(sys.argv[1]).iterdir(), 1)
