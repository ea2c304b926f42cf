"""Sets of hashes as sorted arrays, and their exact Jaccard similarity."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import i64, inlined, kernel, u64


@kernel
def sort_sets(hashes: Array, offsets: Array, most: int) -> Array:
    """Sorts each item's hashes in place, repeats dropped, and gives the sets' sizes.

    Hashes are evenly spread, so each one's top bits say nearly where it belongs: linear time. That takes a table of
    four times the size, so items of over `most` hashes are left alone.
    """
    sizes = np.zeros(len(offsets) - 1, np.int64)
    longest = 0
    for item in range(len(sizes)):
        size = offsets[item + 1] - offsets[item]
        longest = max(longest, size * (size <= most))
    vacant = ~u64(0)
    table = np.full(4 * longest + 1, vacant)
    for item in range(len(sizes)):
        start, end = offsets[item], offsets[item + 1]
        if end - start > most:
            continue
        slots, top = u64(3 * (end - start)), u64(0)
        for at in range(start, end):
            value = min(hashes[u64(at)], vacant - u64(1))
            slot = (value >> u64(32)) * slots >> u64(32)
            while table[slot] != vacant and table[slot] != value:
                table[slot], value = min(table[slot], value), max(table[slot], value)
                slot += u64(1)
            table[slot] = value
            top = max(top, slot + u64(1))
        filled = start
        for slot in range(i64(top)):
            hashes[u64(filled)] = table[slot]
            filled += table[slot] != vacant
            table[slot] = vacant
        sizes[item] = filled - start
    return sizes


@inlined
def jaccard(hashes: Array, starts: Array, sizes: Array, a: int, b: int, threshold: float) -> float:
    """|A ∩ B| / |A ∪ B|, or 0 as soon as it is sure to be under the threshold."""
    total = sizes[a] + sizes[b]
    spare = int(total * (1 - threshold) / (1 + threshold)) + 1  # Most elements that only one set may have.
    if abs(sizes[a] - sizes[b]) > spare:
        return 0.0
    i, j, unshared = starts[a], starts[b], 0
    i_end, j_end = i + sizes[a], j + sizes[b]
    while i < i_end and j < j_end:
        x, y = hashes[u64(i)], hashes[u64(j)]
        if x == y:
            i, j = i + 1, j + 1
        else:
            i, j, unshared = i + (x < y), j + (y < x), unshared + 1
            if unshared > spare:
                return 0.0
    shared = (total - unshared - (i_end - i) - (j_end - j)) // 2
    return shared / (total - shared)


@kernel
def jaccard_of_pairs(
    hashes: Array, starts: Array, sizes: Array, firsts: Array, seconds: Array, threshold: float
) -> Array:
    similarities = np.empty(len(firsts))
    for pair in range(len(firsts)):
        similarities[pair] = jaccard(hashes, starts, sizes, firsts[pair], seconds[pair], threshold)
    return similarities
