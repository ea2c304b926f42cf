"""Quick and certain ways to rule out a pair of items in a crowded bucket.

In a parity sketch (Sandes et al., 2020), each element of a set flips one bit. The elements that two sets share cancel,
so their sketches differ in no more bits than the sets do in elements.
"""

from typing import NamedTuple

from dmtool.engine import Array
from dmtool.jobs.lsh.kernels.sets import SortedSets
from dmtool.kernels.bits import popcount
from dmtool.kernels.jit import inlined, kernel, u64

NO_ROW = -1


class Sketches(NamedTuple):
    """The parity sketches and the band keys of the items that are in crowds.

    Attributes:
        sketch_rows: Each item's row in `bits` and `max_unshared`, or NO_ROW.
        bits: A sketch a row, as uint64 words whose number is a power of two.
        max_unshared: A number for each row. The sum for two similar items bounds the elements that only one has.
        key_rows: Each item's row in `band_keys`, or NO_ROW.
        band_keys: The low 32 bits of an item's band keys, a row an item.
    """

    sketch_rows: Array
    bits: Array
    max_unshared: Array
    key_rows: Array
    band_keys: Array


@kernel
def fill_sketches(sets: SortedSets, items: Array, bits: Array) -> None:
    """Make a sketch for each of the items in its row of `bits`, which starts as zeros."""
    hashes, starts, sizes = sets
    word_mask = u64(bits.shape[1] - 1)
    for row, item in enumerate(items):
        for shingle in hashes[starts[item] : starts[item] + sizes[item]]:
            bits[row, shingle >> u64(6) & word_mask] ^= u64(1) << (shingle & u64(63))


@inlined
def are_surely_unlike(sketches: Sketches, a: int, b: int) -> bool:
    """Return whether the sketches of two items prove that they are under the threshold."""
    first = sketches.sketch_rows[u64(a)]
    second = sketches.sketch_rows[u64(b)]
    if first < 0 or second < 0:
        return False
    differing = 0
    for word in range(sketches.bits.shape[1]):
        differing += popcount(sketches.bits[u64(first), word] ^ sketches.bits[u64(second), word])
    return differing > sketches.max_unshared[u64(first)] + sketches.max_unshared[u64(second)]


@inlined
def share_a_band(sketches: Sketches, a: int, b: int) -> bool:
    """Return whether two candidates agree on a band, or need not because the search is exact.

    Items in crowds meet by their prefixes, which would find pairs that banding misses. Those are left out, so that
    whether two items match never depends on a third. That is why batch by batch gives the same as one run.
    """
    first = sketches.key_rows[u64(a)]
    second = sketches.key_rows[u64(b)]
    if first < 0 or second < 0:
        return True  # One of them is in no crowd, so it was a band that brought them together.
    for band in range(sketches.band_keys.shape[1]):
        if sketches.band_keys[u64(first), band] == sketches.band_keys[u64(second), band]:
            return True
    return False
