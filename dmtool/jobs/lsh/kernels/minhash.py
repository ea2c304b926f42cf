"""MinHash signatures, cut into bands.

signature[i] = min over the shingles x of multipliers[i] × x mod 2³². So plain a family is enough because x is already
a well-mixed hash.
"""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import least_products
from dmtool.kernels.hashing import mix
from dmtool.kernels.jit import kernel, u32, u64

LANES = 64  # The values of a signature that stay in registers during one pass over the shingles.
SHINGLES_AT_ONCE = 4096
_GOLDEN = 0x9E3779B97F4A7C15


class Family(NamedTuple):
    """The hash functions of one seed. A saved index depends on them."""

    salt: np.uint64
    multipliers: Array
    weights: Array  # Of each row in its band's key.


def band_keys(shingles: Array, starts: Array, ends: Array, bands: int, rows: int, seed: int) -> Array:
    """One key for each band of each non-empty item. Two items share a key when they agree on its band."""
    family = family_of(bands * rows, seed)
    keys, signature = np.empty((len(starts), bands), np.uint64), np.empty(len(family.weights), np.uint32)
    sign(shingles, starts, ends, family, rows, np.empty(SHINGLES_AT_ONCE, np.uint32), signature, keys)
    return keys


def family_of(length: int, seed: int) -> Family:
    """SplitMix64's stream from the seed."""
    scramble, length = mix.py_func, -(-length // LANES) * LANES  # type: ignore[attr-defined]
    words = scramble(
        scramble(np.array([seed], np.uint64)) + np.arange(1, length + 2, dtype=np.uint64) * u64(_GOLDEN)
    )
    return Family(words[0] | u64(1), scramble(words[1:]).astype(np.uint32) | u32(1), words[1:] | u64(1))


@kernel
def sign(
    shingles: Array,
    starts: Array,
    ends: Array,
    family: Family,
    rows: int,
    narrowed: Array,
    signature: Array,
    keys: Array,
) -> None:
    """`narrowed` and `signature` are room to work in."""
    for item in range(len(starts)):
        for i in range(len(signature)):
            signature[i] = 0xFFFFFFFF
        for first in range(starts[item], ends[item], len(narrowed)):
            count = min(ends[item] - first, len(narrowed))
            for at in range(count):
                narrowed[at] = shingles[u64(first + at)] * family.salt >> u64(32) | u64(1)
            for lane in range(0, len(signature), LANES):
                least_products(narrowed, count, family.multipliers, signature, lane)
        # A running sum, of which each band's key is a stretch.
        total = before = u64(0)
        band, left = 0, rows
        for i in range(keys.shape[1] * rows):
            total, left = total + family.weights[i] * u64(signature[i]), left - 1
            if not left:
                keys[item, band], before, band, left = mix(total - before), total, band + 1, rows
