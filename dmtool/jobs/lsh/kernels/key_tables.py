"""Looks keys up in a saved table. Its layout is in index/keys.py."""

from dmtool.engine import Array
from dmtool.kernels.bits import load_word, low_bits
from dmtool.kernels.jit import i64, kernel, u64

KEY_BITS = 40
ENTRY_BYTES = KEY_BITS // 8


@kernel
def find_keys(entries: Array, directory: Array, row_bits: int, keys: Array, spans: Array) -> None:
    """Notes the start and the end of each key's entries."""
    for place in range(len(keys)):
        cell = keys[place] >> u64(KEY_BITS - row_bits)
        lowest = keys[place] << u64(row_bits) & low_bits(KEY_BITS)
        low, limit = i64(directory[cell]), i64(directory[cell + u64(1)])
        for side in range(2):
            high = limit
            while low < high:
                middle = (low + high) // 2
                entry = load_word(entries, ENTRY_BYTES * middle) & low_bits(KEY_BITS)
                low, high = (middle + 1, high) if entry < lowest + u64(side << row_bits) else (low, middle)
            spans[side, place] = low
