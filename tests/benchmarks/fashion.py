"""Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017), from Debian's dataset-fashion-mnist."""

import gzip
from pathlib import Path

import numpy as np

FOLDER = Path("/usr/share/datasets/fashion-mnist")


def images(part):
    """`train` or `t10k`, with pixels from 0 to 1."""
    return _read(f"{part}-images-idx3", 16).reshape(-1, 784).astype(np.float32) / 255


def labels(part):
    return _read(f"{part}-labels-idx1", 8)


def _read(name, header_bytes):
    return np.frombuffer(
        gzip.decompress((FOLDER / f"{name}-ubyte.gz").read_bytes()), np.uint8, offset=header_bytes
    )
