"""Prefix filtering (Chaudhuri, Ganti and Kaushik, 2006; Xiao et al., 2008).

Put all shingles in one order, the rarest first. Two sets with a Jaccard similarity of t or more then share a
shingle that lies in the smaller one's short prefix and in the other's long one.
"""

import math
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import leading_zeros
from dmtool.kernels.jit import i64, inlined, kernel, u64

RARITIES = 40


@inlined
def _cell(hash: Any, counts: Array) -> Any:
    return (hash >> u64(32)) * u64(len(counts)) >> u64(32)


@kernel
def count_shingles(hashes: Array, starts: Array, sizes: Array, items: Array, counts: Array) -> None:
    """Shingles that share a cell share a count. That can only cost time: any one order is right."""
    for item in items:
        for at in range(starts[item], starts[item] + sizes[item]):
            counts[_cell(hashes[u64(at)], counts)] += 1


@inlined
def _rarity(hash: Any, counts: Array) -> int:
    count = counts[_cell(hash, counts)]
    return i64(count) if count < 8 else 68 - leading_zeros(u64(count))


@inlined
def _cut(histogram: Array, wanted: int) -> tuple[int, int]:
    """The rarity at which a prefix of this length ends, and how many of that rarity it has."""
    rarity = 0
    while wanted > histogram[rarity]:
        wanted, rarity = wanted - histogram[rarity], rarity + 1
    return rarity, wanted


@kernel
def list_prefixes(
    hashes: Array,
    starts: Array,
    sizes: Array,
    items: Array,
    counts: Array,
    threshold: float,
    keys: Array,
    rows: Array,
) -> int:
    """Lists the long prefixes, but for what occurs once. A row is 2 × the item, plus 1 past the short prefix."""
    filled, histogram = 0, np.empty(RARITIES, np.int64)
    for item in items:
        start, size = starts[item], sizes[item]
        histogram[:] = 0
        for at in range(start, start + size):
            histogram[_rarity(hashes[u64(at)], counts)] += 1
        long, long_left = _cut(histogram, min(size - math.ceil(size * threshold - 1e-6) + 1, size))
        short, short_left = _cut(
            histogram, min(size - math.ceil(size * 2 * threshold / (1 + threshold) - 1e-6) + 1, size)
        )
        for at in range(start, start + size * (long > 1)):
            rarity = _rarity(hashes[u64(at)], counts)
            long_left, short_left = long_left - (rarity == long), short_left - (rarity == short)
            if rarity > 1 and (rarity < long or (rarity == long and long_left >= 0)):
                is_short = rarity < short or (rarity == short and short_left >= 0)
                keys[filled], rows[filled], filled = hashes[u64(at)], 2 * item + (not is_short), filled + 1
    return filled
