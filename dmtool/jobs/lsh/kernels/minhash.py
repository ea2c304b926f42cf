"""MinHash signatures (Broder, 1997), cut into bands.

Value i of a signature is the least of `multipliers[i] × x mod 2³²` over the item's shingles x. So plain a family of
hash functions is enough, because x is already a well-mixed hash.
"""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import least_products
from dmtool.kernels.hashing import mix
from dmtool.kernels.jit import inlined, kernel, u32, u64

# `least_products` keeps this many values of a signature in registers during one pass over the shingles.
LANES = 64
# A long item is signed in pieces, which stay in the processor's cache for all the passes. This many take 16 KiB.
SHINGLES_AT_ONCE = 4096
# This is 2⁶⁴ divided by the golden ratio, the step of SplitMix64.
_SPLITMIX_STEP = 0x9E3779B97F4A7C15


class HashFamily(NamedTuple):
    """The hash functions of one seed. A saved index depends on them, so they must never change.

    Attributes:
        salt: An odd number that narrows a shingle to 32 bits.
        multipliers: An odd uint32 for each value of the signature.
        weights: An odd uint64 for each value of the signature. A band's key mixes its values' weighted sum.
    """

    salt: np.uint64
    multipliers: Array
    weights: Array


def band_keys(shingles: Array, starts: Array, ends: Array, bands: int, rows: int, seed: int) -> Array:
    """Return a key for each band of each item. Two items share a key when they agree on that whole band.

    Args:
        shingles: The uint64 hashes of all the items' shingles, in any order and with any repeats.
        starts: Where each item's shingles start. No item may be empty.
        ends: Where they end.
        bands: The number of bands in a signature.
        rows: The number of values in a band.
        seed: Chooses the hash functions.

    Returns:
        A uint64 array of shape (items, bands).
    """
    family = family_of(bands * rows, seed)
    keys = np.empty((len(starts), bands), np.uint64)
    narrowed = np.empty(SHINGLES_AT_ONCE, np.uint32)
    signature = np.empty(len(family.weights), np.uint32)
    _fill_band_keys(shingles, starts, ends, family, rows, narrowed, signature, keys)
    return keys


def family_of(length: int, seed: int) -> HashFamily:
    """Draw the hash functions for a signature of at least this length, from SplitMix64's stream for the seed."""
    mix_array = mix.py_func  # type: ignore[attr-defined]
    padded_length = length + -length % LANES
    start = mix_array(np.array([seed], np.uint64))
    steps = np.arange(1, padded_length + 2, dtype=np.uint64) * u64(_SPLITMIX_STEP)
    words = mix_array(start + steps)
    return HashFamily(
        salt=words[0] | u64(1),
        multipliers=mix_array(words[1:]).astype(np.uint32) | u32(1),
        weights=words[1:] | u64(1),
    )


@kernel
def _fill_band_keys(
    shingles: Array,
    starts: Array,
    ends: Array,
    family: HashFamily,
    rows: int,
    narrowed: Array,
    signature: Array,
    keys: Array,
) -> None:
    """Fill each item's row of `keys`. `narrowed` and `signature` are room to work in."""
    for item in range(len(starts)):
        _sign(shingles, starts[item], ends[item], family, narrowed, signature)

        # One running sum serves all the bands, since a loop over a band's few rows would be slow to start.
        total = u64(0)
        total_before_band = u64(0)
        band = 0
        rows_left = rows
        for i in range(keys.shape[1] * rows):
            total += family.weights[i] * u64(signature[i])
            rows_left -= 1
            if rows_left == 0:
                keys[item, band] = mix(total - total_before_band)
                total_before_band = total
                band += 1
                rows_left = rows


@inlined
def _sign(
    shingles: Array, start: int, end: int, family: HashFamily, narrowed: Array, signature: Array
) -> None:
    """Fill in the signature of one item."""
    for i in range(len(signature)):
        signature[i] = 0xFFFFFFFF
    for first in range(start, end, len(narrowed)):
        count = min(end - first, len(narrowed))
        for at in range(count):
            # The narrowed hash is made odd, so that no multiplier's high bits are lost from the product.
            narrowed[at] = shingles[u64(first + at)] * family.salt >> u64(32) | u64(1)
        for lane in range(0, len(signature), LANES):
            least_products(narrowed, count, family.multipliers, signature, lane)
