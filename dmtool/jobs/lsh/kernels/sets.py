"""Sets of hashes as sorted arrays, and exact measures of how alike two are."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import i64, inlined, kernel, u64

VACANT = 2**64 - 1


@inlined
def sort_set(hashes: Array, start: int, end: int, table: Array) -> int:
    """Sorts one item's hashes in place, repeats dropped, and gives the set's size.

    Hashes are evenly spread, so each one's top bits say nearly where it belongs: linear time. That takes a vacant
    table of four times the size, which is left vacant.
    """
    slots, top, vacant = u64(3 * (end - start)), u64(0), u64(VACANT)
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
    return filled - start


@kernel
def sort_sets(hashes: Array, offsets: Array, sizes: Array, table: Array) -> None:
    """Those whose size is still negative."""
    for item in range(len(sizes)):
        if sizes[item] < 0:
            sizes[item] = sort_set(hashes, offsets[item], offsets[item + 1], table)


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


@inlined
def least_shared(size: int, threshold: float) -> int:
    """Of a set's elements, for that share to reach the threshold. Rounding errs low."""
    return max(size - int(size * (1 - threshold) + 1e-6), 1)


@inlined
def share_within(part: Array, whole: Array, threshold: float) -> float:
    """|part ∩ whole| / |part|, or 0 as soon as it is sure to be under the threshold."""
    spare, missing, low = len(part) - least_shared(len(part), threshold), 0, 0
    if len(part) - spare > len(whole):
        return 0.0
    for value in part:
        step = 1
        while low + step <= len(whole) and whole[u64(low + step - 1)] < value:  # Gallop ahead, then halve.
            low, step = low + step, 2 * step
        while step > 1:
            step //= 2
            low += step * (low + step <= len(whole) and whole[u64(low + step - 1)] < value)
        missing += low == len(whole) or whole[u64(low)] != value
        if missing > spare:
            return 0.0
    return (len(part) - missing) / len(part)


@kernel
def jaccard_of_pairs(
    hashes: Array, starts: Array, sizes: Array, firsts: Array, seconds: Array, threshold: float
) -> Array:
    similarities = np.empty(len(firsts))
    for pair in range(len(firsts)):
        similarities[pair] = jaccard(hashes, starts, sizes, firsts[pair], seconds[pair], threshold)
    return similarities
