"""64-bit hashes of words and of byte strings.

Saved indexes and models hold these hashes, so their values must never change.
"""

from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import load_word, low_bits
from dmtool.kernels.jit import inlined, kernel, u64

# The table of `factorise` starts with this many slots. Whenever it is a quarter full, it grows fourfold. Both are
# rules of thumb, which spend memory to keep the runs of occupied slots short.
_FIRST_SLOTS = 1024
_SLOTS_PER_CODE = 4
_GROWTH = 4
_EMPTY = -1  # Any other slot holds a code, which is never negative.


@inlined
def mix(word: Any) -> Any:
    """Apply SplitMix64's finaliser, a bijection in which every input bit affects every output bit."""
    word = (word ^ (word >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> u64(27))) * u64(0x94D049BB133111EB)
    return word ^ (word >> u64(31))


@inlined
def hash_bytes(data: Array, start: int, end: int) -> Any:
    """Hash a span of padded text, which must not be empty.

    Two spans of up to eight bytes collide only if they differ in nothing but NUL bytes at their ends.
    """
    state = u64(0)
    while end - start > 8:
        state = mix(state ^ load_word(data, start))
        start += 8
    last_word = load_word(data, start) & low_bits(8 * (end - start))
    return mix(state ^ last_word)


@kernel
def hash_spans(data: Array, starts: Array, ends: Array) -> Array:
    """Return the uint64 hash of each span of padded text. An empty span has the hash 0."""
    hashes = np.zeros(len(starts), np.uint64)
    for span in range(len(starts)):
        if ends[span] > starts[span]:
            hashes[span] = hash_bytes(data, starts[span], ends[span])
    return hashes


@kernel
def factorise(hashes: Array) -> tuple[Array, Array]:
    """Give each distinct hash a code, counting from 0 in the order in which they first occur.

    Returns:
        For each code, the place where its hash first occurs (int64); and for each hash, its code (int32).
    """
    codes = np.empty(len(hashes), np.int32)
    first_places = np.empty(len(hashes), np.int64)
    count = 0
    table = np.full(_FIRST_SLOTS, _EMPTY, np.int32)
    for at in range(len(hashes)):
        if at and hashes[at] == hashes[at - 1]:  # A repeat needs no look-up.
            codes[at] = codes[at - 1]
            continue
        slot = _find_slot(table, hashes, first_places, hashes[at])
        if table[slot] < 0:
            table[slot] = count
            first_places[count] = at
            count += 1
        codes[at] = table[slot]
        if _SLOTS_PER_CODE * count > len(table):
            table = np.full(_GROWTH * len(table), _EMPTY, np.int32)
            for code in range(count):
                table[_find_slot(table, hashes, first_places, hashes[first_places[code]])] = code
    return first_places[:count].copy(), codes


@inlined
def _find_slot(table: Array, hashes: Array, first_places: Array, wanted: Any) -> Any:
    """Return the slot that holds the code of the wanted hash, or else the empty one where it belongs."""
    last_slot = u64(len(table) - 1)  # The length is a power of two, so this is also a mask.
    slot = mix(wanted) & last_slot
    while table[slot] >= 0 and hashes[u64(first_places[u64(table[slot])])] != wanted:
        slot = (slot + u64(1)) & last_slot
    return slot


@kernel
def combine(keys: Array, more: Array) -> None:
    """Change each of the uint64 `keys`, in place, into a hash of the pair `(keys[i], more[i])`."""
    for at in range(len(keys)):
        keys[at] = mix(keys[at] + u64(1)) ^ more[at]
