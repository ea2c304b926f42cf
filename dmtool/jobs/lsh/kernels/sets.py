"""Sets of hashes as sorted arrays, and exact measures of how alike two of them are.

Here and in the neighbouring kernels, an index is cast to `u64` in hot loops, which spares numba's test for a
negative one.
"""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import i64, inlined, kernel, u64
from dmtool.pairs.kernels.key_table import cell_of

# This marks a free slot in the table that sorts a set.
VACANT = 2**64 - 1
# This is the size of an item whose hashes are not yet sorted into a set.
UNSORTED = -1
# A product such as 20 × 0.15 may come out a hair beside its whole number. This much leeway rounds it the safe way.
ROUNDING = 1e-6


class SortedSets(NamedTuple):
    """The sets of many items. Item i has the distinct, ascending hashes `hashes[starts[i]:][:sizes[i]]`."""

    hashes: Array
    starts: Array
    sizes: Array


@inlined
def sort_set(hashes: Array, start: int, end: int, table: Array) -> int:
    """Sort one item's hashes in place, drop the repeats, and return the size of the set.

    Hashes are evenly spread, so each one's top bits say nearly where it belongs, and an ordered hash table sorts them
    in linear time. The `table` must be vacant, and is left so. It has four slots a hash: three that hashes aim at, and
    one for those that collisions push past the end.
    """
    slots = 3 * (end - start)
    vacant = u64(VACANT)
    used_slots = u64(0)
    for at in range(start, end):
        # The one hash that would pass for a vacant slot is lowered by 1.
        value = min(hashes[u64(at)], vacant - u64(1))
        slot = cell_of(value, slots)
        while table[slot] != vacant and table[slot] != value:
            # The lower of the two stays in the slot, and the higher moves on.
            resident = table[slot]
            table[slot] = min(resident, value)
            value = max(resident, value)
            slot += u64(1)
        table[slot] = value
        used_slots = max(used_slots, slot + u64(1))

    filled = start
    for slot in range(i64(used_slots)):
        # Every slot is copied and only a full one is counted, because a branch here could not be predicted.
        hashes[u64(filled)] = table[slot]
        filled += table[slot] != vacant
        table[slot] = vacant
    return filled - start


@kernel
def sort_sets(hashes: Array, offsets: Array, sizes: Array, table: Array) -> None:
    """Sort each item whose size is still UNSORTED, and fill in its size."""
    for item in range(len(sizes)):
        if sizes[item] == UNSORTED:
            sizes[item] = sort_set(hashes, offsets[item], offsets[item + 1], table)


@inlined
def jaccard(sets: SortedSets, a: int, b: int, threshold: float) -> float:
    """Return |A ∩ B| / |A ∪ B|, or 0 as soon as that is sure to be under the threshold."""
    hashes, starts, sizes = sets
    total = sizes[a] + sizes[b]
    # A similarity of t allows this many elements that only one of the sets has. The 1 allows for rounding.
    max_unshared = int(total * (1 - threshold) / (1 + threshold)) + 1
    if abs(sizes[a] - sizes[b]) > max_unshared:
        return 0.0

    i = starts[a]
    j = starts[b]
    i_end = i + sizes[a]
    j_end = j + sizes[b]
    unshared = 0
    while i < i_end and j < j_end:
        x = hashes[u64(i)]
        y = hashes[u64(j)]
        if x == y:
            i += 1
            j += 1
        else:
            # The lower side moves on. Which that is cannot be predicted, so there is no branch.
            i += x < y
            j += y < x
            unshared += 1
            if unshared > max_unshared:
                return 0.0
    unshared += (i_end - i) + (j_end - j)
    shared = (total - unshared) // 2
    return shared / (total - shared)


@kernel
def jaccard_of_pairs(sets: SortedSets, firsts: Array, seconds: Array, threshold: float) -> Array:
    """Return each pair's Jaccard similarity. One that is under the threshold may come back as 0."""
    similarities = np.empty(len(firsts))
    for pair in range(len(firsts)):
        similarities[pair] = jaccard(sets, firsts[pair], seconds[pair], threshold)
    return similarities


@inlined
def least_shared(size: int, threshold: float) -> int:
    """Return how many of a set's elements another must have, for their share to reach the threshold."""
    return max(size - int(size * (1 - threshold) + ROUNDING), 1)


@inlined
def _gallop(values: Array, low: int, wanted: int) -> int:
    """Return the first place from `low` whose value is at least the wanted one, in steps that double and then halve."""
    step = 1
    while low + step <= len(values) and values[u64(low + step - 1)] < wanted:
        low += step
        step *= 2
    while step > 1:
        step //= 2
        # Whether to take the step cannot be predicted, so there is no branch.
        low += step * (low + step <= len(values) and values[u64(low + step - 1)] < wanted)
    return low


@inlined
def share_within(part: Array, whole: Array, threshold: float) -> float:
    """Return |part ∩ whole| / |part|, or 0 as soon as that is sure to be under the threshold."""
    needed = least_shared(len(part), threshold)
    if needed > len(whole):
        return 0.0
    max_missing = len(part) - needed
    missing = 0
    place = 0
    for value in part:
        place = _gallop(whole, place, value)
        if place == len(whole) or whole[u64(place)] != value:
            missing += 1
        if missing > max_missing:
            return 0.0
    return (len(part) - missing) / len(part)
