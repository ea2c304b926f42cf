"""Prefix filtering (Chaudhuri, Ganti and Kaushik, 2006; Xiao et al., 2008).

Put all shingles in one order, the rarest first. Two sets with a Jaccard similarity of t or more then share a shingle
that lies in the smaller one's short prefix and in the other's long one. For a set of n shingles, the long prefix is its
first n − ⌈n t⌉ + 1, and the short one its first n − ⌈n 2t / (1 + t)⌉ + 1.

The order here is by a coarse class of frequency, and then by hash. A sorted set's prefixes then need no more sorting.
"""

import math
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.lsh.kernels.sets import ROUNDING, SortedSets
from dmtool.kernels.bits import leading_zeros
from dmtool.kernels.jit import i64, inlined, kernel, u64
from dmtool.pairs.kernels.key_table import cell_of

# A count under 8 is a class of its own, and from there each doubling is one. The highest uint32 count is then in
# class 36, so this is enough classes with a few to spare.
FREQUENCY_CLASSES = 40


@kernel
def count_shingles(sets: SortedSets, items: Array, counts: Array) -> None:
    """Count the shingles of these items, in a cell of `counts` that their hash picks.

    Shingles that share a cell share a count. That can only cost time, since any one order of the shingles is right.
    """
    hashes, starts, sizes = sets
    for item in items:
        for at in range(starts[item], starts[item] + sizes[item]):
            counts[cell_of(hashes[u64(at)], len(counts))] += 1


@inlined
def _frequency_class(shingle: Any, counts: Array) -> int:
    """Return the shingle's count if it is under 8, then 8 for a count under 16, 9 for one under 32, and so on."""
    count = counts[cell_of(shingle, len(counts))]
    if count < 8:
        return i64(count)
    bit_length = 64 - leading_zeros(u64(count))
    return bit_length + 4  # A count of 8 has four bits, and is in class 8.


@inlined
def _end_of_prefix(histogram: Array, size: int, least_overlap: float) -> tuple[int, int]:
    """Return the class in which a set's prefix ends, and how many shingles of that class the prefix has."""
    length = min(size - math.ceil(least_overlap - ROUNDING) + 1, size)
    last_class = 0
    while length > histogram[last_class]:
        length -= histogram[last_class]
        last_class += 1
    return last_class, length


@kernel
def list_prefixes(
    sets: SortedSets, items: Array, counts: Array, threshold: float, keys: Array, rows: Array
) -> int:
    """List the shingles of the items' long prefixes, and return how many there are.

    A shingle that occurs only once can bring no two items together, and is left out.

    Args:
        sets: The sets of all the items.
        items: The items to list.
        counts: What `count_shingles` made of all the items that take part.
        threshold: The least Jaccard similarity of a pair.
        keys: Receives the shingles.
        rows: Receives, for each shingle, twice its item, plus 1 if it lies past the short prefix.
    """
    hashes, starts, sizes = sets
    histogram = np.empty(FREQUENCY_CLASSES, np.int64)
    filled = 0
    for item in items:
        start = starts[item]
        size = sizes[item]
        histogram[:] = 0
        for at in range(start, start + size):
            histogram[_frequency_class(hashes[u64(at)], counts)] += 1
        long_class, long_left = _end_of_prefix(histogram, size, size * threshold)
        short_class, short_left = _end_of_prefix(histogram, size, size * 2 * threshold / (1 + threshold))
        if long_class <= 1:  # The prefix has only shingles that no other item has.
            continue

        for at in range(start, start + size):
            shingle_class = _frequency_class(hashes[u64(at)], counts)
            # These count down through each prefix's last class. A branch here could not be predicted.
            long_left -= shingle_class == long_class
            short_left -= shingle_class == short_class
            if shingle_class > 1 and _is_in_prefix(shingle_class, long_class, long_left):
                keys[filled] = hashes[u64(at)]
                is_short = _is_in_prefix(shingle_class, short_class, short_left)
                rows[filled] = 2 * item if is_short else 2 * item + 1
                filled += 1
    return filled


@inlined
def _is_in_prefix(shingle_class: int, last_class: int, left_in_last_class: int) -> bool:
    return shingle_class < last_class or (shingle_class == last_class and left_in_last_class >= 0)
