"""Quick and certain ways to rule out a pair in a crowd.

In a parity sketch (Sandes et al., 2020) each element flips one bit. Shared ones cancel, so two sketches differ in no
more bits than their sets in elements.
"""

from typing import NamedTuple

from dmtool.engine import Array
from dmtool.kernels.bits import popcount
from dmtool.kernels.jit import inlined, kernel, u64


class Sketches(NamedTuple):
    rows: Array  # Each item's in `bits`, or -1 if it has none.
    bits: Array  # Its width is a power of two.
    spare: Array  # For each row, its share of the elements that only one set of a similar pair may have.
    key_rows: Array  # Each item's in `keys`, or -1.
    keys: Array  # Of its bands.


@kernel
def fill_sketches(hashes: Array, starts: Array, sizes: Array, items: Array, bits: Array) -> None:
    last_word = u64(bits.shape[1] - 1)
    for row, item in enumerate(items):
        for hash in hashes[starts[item] : starts[item] + sizes[item]]:
            bits[row, hash >> u64(6) & last_word] ^= u64(1) << (hash & u64(63))


@inlined
def are_apart(sketches: Sketches, a: int, b: int) -> bool:
    first, second, differing = sketches.rows[u64(a)], sketches.rows[u64(b)], 0
    if first < 0 or second < 0:
        return False
    for word in range(sketches.bits.shape[1]):
        differing += popcount(sketches.bits[u64(first), word] ^ sketches.bits[u64(second), word])
    return differing > sketches.spare[u64(first)] + sketches.spare[u64(second)]


@inlined
def share_a_band(sketches: Sketches, a: int, b: int) -> bool:
    """Only such a pair counts, even in a crowd. So whether two items match does not depend on any third."""
    first, second = sketches.key_rows[u64(a)], sketches.key_rows[u64(b)]
    if first < 0 or second < 0:  # Then a band brought them together.
        return True
    for band in range(sketches.keys.shape[1]):
        if sketches.keys[u64(first), band] == sketches.keys[u64(second), band]:
            return True
    return False
