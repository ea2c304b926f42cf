"""Finds lines and tokens in padded UTF-8 text, 64 bytes at a time."""

import numpy as np

from dmtool.kernels.bits import (
    PADDING,
    load_word,
    low_bits,
    mask_at_most,
    mask_equal,
    popcount,
    trailing_zeros,
    without_lowest_bit,
)
from dmtool.kernels.hashing import hash_bytes
from dmtool.kernels.jit import kernel, u64
from dmtool.storage import Array

LF, CR, SPACE, QUOTE, OPENING_BRACKET, CLOSING_BRACKET = b'\n\r "[]'
BOM = 0xBFBBEF


@kernel
def find_lines(data: Array) -> tuple[Array, Array, Array, int]:
    """The start, end and number of each line that is not blank, and the count of all lines.

    LF, CRLF and CR end a line. A BOM may start any line, as it does in files joined by `cat`.
    """
    size = len(data) - PADDING
    most = 1
    for at in range(0, size, 64):
        most += popcount(mask_at_most(data, at, CR))
    starts, ends, numbers = np.empty(most, np.int64), np.empty(most, np.int64), np.empty(most, np.int64)
    found = number = start = 0
    for at in range(0, size + 1, 64):
        breaks = mask_equal(data, at, LF) | mask_equal(data, at, CR)
        if size - at < 64:
            breaks |= u64(1) << u64(size - at)
        while breaks:
            end = at + trailing_zeros(breaks)
            breaks = without_lowest_bit(breaks)
            if end < start or start >= size:  # The LF of a CRLF, or nothing after the last break.
                continue
            if load_word(data, start) & u64(0xFFFFFF) == BOM:
                start += 3
            first = start
            while first < end and data[first] <= SPACE:
                first += 1
            if first < end:
                starts[found], ends[found], numbers[found] = start, end, number
                found += 1
            number += 1
            start = end + (2 if data[end] == CR and data[end + 1] == LF else 1)
    return starts[:found], ends[:found], numbers[:found], number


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
            changes = inside ^ (inside << u64(1) | carry)
            carry = inside >> u64(63)
            changed = popcount(changes)
            for batch in range(filled, filled + changed, 16):  # Fixed batches keep the branch predictable.
                for slot in range(16):
                    edges[u64(batch + slot)] = at + trailing_zeros(changes)
                    changes = without_lowest_bit(changes)
            filled += changed
            if filled >= 4096 or end - at < 64:
                for token in range(filled // 2):
                    hashes[u64(count)] = hash_bytes(data, edges[u64(2 * token)], edges[u64(2 * token + 1)])
                    count += 1
                if filled % 2:
                    edges[0] = edges[filled - 1]
                filled %= 2
        offsets[line + 1] = count
    return offsets


@kernel
def join_spans(data: Array, starts: Array, ends: Array) -> Array:
    """The spans' bytes, end to end."""
    size = 0
    for span in range(len(starts)):
        size += ends[span] - starts[span]
    joined = np.empty(size, np.uint8)
    size = 0
    for span in range(len(starts)):
        for at in range(ends[span] - starts[span]):
            joined[u64(size + at)] = data[u64(starts[span] + at)]
        size += ends[span] - starts[span]
    return joined
