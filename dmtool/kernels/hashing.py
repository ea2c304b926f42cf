"""64-bit hashes of words and byte strings."""

from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import load_word, low_bits
from dmtool.kernels.jit import inlined, kernel, u64


@inlined
def mix(word: Any) -> Any:
    """SplitMix64's finaliser: a bijection in which every input bit moves every output bit."""
    word = (word ^ (word >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> u64(27))) * u64(0x94D049BB133111EB)
    return word ^ (word >> u64(31))


@inlined
def hash_bytes(data: Array, start: int, end: int) -> Any:
    """Hashes a non-empty span of padded text. Spans of up to eight bytes never collide."""
    state = u64(0)
    while end - start > 8:
        state = mix(state ^ load_word(data, start))
        start += 8
    return mix(state ^ (load_word(data, start) & low_bits(8 * (end - start))))


@kernel
def hash_spans(data: Array, starts: Array, ends: Array) -> Array:
    hashes = np.zeros(len(starts), np.uint64)
    for span in range(len(starts)):
        if ends[span] > starts[span]:
            hashes[span] = hash_bytes(data, starts[span], ends[span])
    return hashes


@kernel
def encode(hashes: Array) -> tuple[Array, Array]:
    """Numbers the distinct hashes as they first occur. Gives where each first occurs, and every hash's number."""
    codes, firsts, count = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.int64), 0
    table = np.full(1024, -1, np.int32)
    for at in range(len(hashes)):
        if at and hashes[at] == hashes[at - 1]:
            codes[at] = codes[at - 1]
            continue
        slot = _slot(table, hashes, firsts, hashes[at])
        if table[slot] < 0:
            table[slot], firsts[count], count = count, at, count + 1
        codes[at] = table[slot]
        if 4 * count > len(table):
            table = np.full(4 * len(table), -1, np.int32)
            for code in range(count):
                table[_slot(table, hashes, firsts, hashes[firsts[code]])] = code
    return firsts[:count].copy(), codes


@inlined
def _slot(table: Array, hashes: Array, firsts: Array, wanted: Any) -> Any:
    slot = mix(wanted) & u64(len(table) - 1)
    while table[slot] >= 0 and hashes[u64(firsts[u64(table[slot])])] != wanted:
        slot = (slot + u64(1)) & u64(len(table) - 1)
    return slot


@kernel
def combine(keys: Array, more: Array) -> None:
    """Makes each key stand for one more value."""
    for at in range(len(keys)):
        keys[at] = mix(keys[at] + u64(1)) ^ more[at]
