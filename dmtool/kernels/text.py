"""Finds lines and tokens in padded UTF-8 text, 64 bytes at a time."""

from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import (
    PADDING,
    copy_block,
    load_word,
    low_bits,
    mask_at_most,
    mask_equal,
    popcount,
    trailing_zeros,
    without_lowest_bit,
)
from dmtool.kernels.hashing import hash_bytes
from dmtool.kernels.jit import inlined, kernel, u64

LF, CR, SPACE, QUOTE, OPENING_BRACKET, CLOSING_BRACKET = b'\n\r "[]'
BOM = 0xBFBBEF


@kernel
def find_lines(data: Array) -> tuple[Array, Array]:
    """The start and end of each line that is not blank.

    LF, CRLF and CR end a line. A BOM may start any line, as it does in files joined by `cat`.
    """
    size = len(data) - PADDING
    most = 1
    for at in range(0, size, 64):
        most += popcount(mask_at_most(data, at, CR))
    starts, ends = np.empty(most, np.int64), np.empty(most, np.int64)
    found = start = 0
    for at in range(0, size + 1, 64):
        breaks = mask_equal(data, at, LF) | mask_equal(data, at, CR)
        if size - at < 64:
            breaks |= u64(1) << u64(size - at)
        while breaks:
            end, breaks = at + trailing_zeros(breaks), without_lowest_bit(breaks)
            if load_word(data, start) & u64(0xFFFFFF) == BOM:
                start += 3
            first = start
            while first < end and data[first] <= SPACE:
                first += 1
            if first < end:
                starts[found], ends[found], found = start, end, found + 1
            start = end + 1
    return starts[:found], ends[:found]


@inlined
def list_bits(bits: Any, at: int, places: Array, filled: int) -> int:
    """Appends `at` plus the place of each set bit, and gives the new count. It may write 16 more."""
    count = filled + popcount(bits)
    for batch in range(filled, count, 16):  # Fixed batches keep the branch predictable.
        for slot in range(16):
            places[u64(batch + slot)] = at + trailing_zeros(bits)
            bits = without_lowest_bit(bits)
    return count


@kernel
def hash_tokens(data: Array, starts: Array, ends: Array, separator: int, hashes: Array) -> Array:
    """Hashes each span's tokens into `hashes`, and gives the offset of each span's hashes.

    White space parts tokens. So does a `separator` other than a space, and then quotes and brackets do too.
    """
    offsets = np.zeros(len(starts) + 1, np.int64)
    edges = np.empty(4096 + 128, np.int64)  # Starts and ends of tokens, in turn.
    count = 0
    for line in range(len(starts)):
        end, filled, carry = ends[line], 0, u64(0)
        for at in range(starts[line], end + 1, 64):
            inside = ~mask_at_most(data, at, SPACE)
            if separator != SPACE:
                for mark in (separator, QUOTE, OPENING_BRACKET, CLOSING_BRACKET):
                    inside &= ~mask_equal(data, at, mark)
            if end - at < 64:
                inside &= low_bits(end - at + 1) >> u64(1)
            filled = list_bits(inside ^ (inside << u64(1) | carry), at, edges, filled)
            carry = inside >> u64(63)
            if filled >= 4096 or end - at < 64:
                for token in range(filled // 2):
                    hashes[u64(count)] = hash_bytes(data, edges[u64(2 * token)], edges[u64(2 * token + 1)])
                    count += 1
                if filled % 2:
                    edges[0] = edges[filled - 1]
                filled %= 2
        offsets[line + 1] = count
    return offsets


@inlined
def copy_bytes(data: Array, start: int, end: int, target: Array, filled: int) -> int:
    """Appends a span, and gives where it ends. It moves 64 bytes at a time, so both arrays need their padding."""
    for at in range(start, end, 64):
        copy_block(data, at, target, filled + at - start)
    return filled + end - start


@kernel
def join_spans(data: Array, starts: Array, ends: Array, joined: Array) -> None:
    """Puts the spans' bytes end to end."""
    filled = 0
    for span in range(len(starts)):
        filled = copy_bytes(data, starts[span], ends[span], joined, filled)


@kernel
def join_rows(data: Array, spans: Array, shifts: Array, marks: Array, joined: Array) -> Array:
    """Joins each row's spans, with the span marks[c : c + 2] before column c and one after all. Gives rows' offsets."""
    offsets, filled = np.zeros(spans.shape[2] + 1, np.int64), 0
    for row in range(spans.shape[2]):
        for column, shift in enumerate(shifts):
            filled = copy_bytes(data, marks[column], marks[column + 1], joined, filled)
            filled = copy_bytes(
                data, shift + spans[column, 0, row], shift + spans[column, 1, row], joined, filled
            )
        offsets[row + 1] = filled = copy_bytes(data, marks[-2], marks[-1], joined, filled)
    return offsets


@kernel
def find_all(data: Array, byte: int, places: Array) -> None:
    """Fills `places` with where the byte occurs."""
    count = 0
    for at in range(0, len(data) - PADDING, 64):
        found = mask_equal(data, at, byte)
        while found:
            places[u64(count)], count, found = (
                at + trailing_zeros(found),
                count + 1,
                without_lowest_bit(found),
            )


@kernel
def copy_unusual_blocks(data: Array, blocks: Array) -> int:
    """Leaves out the blocks of 64 bytes that are plain ASCII with no NUL, but for a space. It needs no padding."""
    filled, whole, is_after_gap = 0, len(data) // 64 * 64, True
    for at in range(0, whole, 64):
        if ~mask_at_most(data, at, 0x7F) | mask_equal(data, at, 0):
            copy_block(data, at, blocks, filled)
            filled, is_after_gap = filled + 64, False
        elif not is_after_gap:
            blocks[filled], filled, is_after_gap = SPACE, filled + 1, True
    for at in range(whole, len(data)):
        blocks[filled], filled = data[at], filled + 1
    return filled
