"""Finds lines and tokens in padded UTF-8 text, and joins spans of it, a block of 64 bytes at a time."""

from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import (
    BLOCK,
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

LF = ord("\n")
CR = ord("\r")
SPACE = ord(" ")
QUOTE = ord('"')
COLON = ord(":")
OPENING_BRACKET = ord("[")
CLOSING_BRACKET = ord("]")
LAST_ASCII = 0x7F
BOM = 0xBFBBEF  # These are the three bytes of UTF-8's byte order mark, as `load_word` gives them.

_POSITIONS_PER_BATCH = 16  # `list_bits` writes this many positions at a time.

# A buffer for `list_bits` needs this much spare room: for one block, and its last batch.
LIST_BITS_ROOM = 2 * BLOCK

# `hash_tokens` hashes its tokens once it has listed this many of their edges. It is a rule of thumb: enough for long
# loops, and few enough to stay in the processor's cache.
_EDGES_AT_ONCE = 4096


@kernel
def find_lines(data: Array) -> tuple[Array, Array]:
    """Return the start and the end of each line that is not blank.

    LF, CRLF and CR each end a line. A byte order mark is skipped at the start of any line, since files that were
    joined by `cat` have them there.
    """
    size = len(data) - PADDING
    most_lines = 1
    for at in range(0, size, BLOCK):
        # One comparison finds both LF and CR, and a few other control bytes.
        most_lines += popcount(mask_at_most(data, at, CR))
    starts = np.empty(most_lines, np.int64)
    ends = np.empty(most_lines, np.int64)

    count = 0
    start = 0
    for at in range(0, size + 1, BLOCK):
        line_ends = mask_equal(data, at, LF) | mask_equal(data, at, CR)
        if size - at < BLOCK:  # The end of the text ends a line too.
            line_ends |= u64(1) << u64(size - at)
        while line_ends:
            end = at + trailing_zeros(line_ends)
            line_ends = without_lowest_bit(line_ends)
            while load_word(data, start) & u64(0xFFFFFF) == BOM:  # A file that was saved twice may have two.
                start += 3
            first_visible = start
            while first_visible < end and data[first_visible] <= SPACE:
                first_visible += 1
            if first_visible < end:
                starts[count] = start
                ends[count] = end
                count += 1
            start = end + 1
    return starts[:count], ends[:count]


@inlined
def list_bits(bits: Any, at: int, places: Array, filled: int) -> int:
    """Append `at` plus the position of each set bit to `places[:filled]`, and return the new length.

    It writes in batches of a fixed size, which keeps its branch predictable. So it may write junk after the new end.
    """
    count = filled + popcount(bits)
    for batch in range(filled, count, _POSITIONS_PER_BATCH):
        for slot in range(_POSITIONS_PER_BATCH):
            places[u64(batch + slot)] = at + trailing_zeros(bits)
            bits = without_lowest_bit(bits)
    return count


@kernel
def hash_tokens(data: Array, starts: Array, ends: Array, separator: int, hashes: Array) -> Array:
    """Split each span into tokens, and hash them.

    Args:
        data: The padded text.
        starts: Where each span starts.
        ends: Where each span ends.
        separator: White space always separates tokens. If this byte is not a space, it separates them too, and so
            do quotes and square brackets.
        hashes: Receives the hashes of all the tokens.

    Returns:
        The offsets of each span's hashes.
    """
    offsets = np.zeros(len(starts) + 1, np.int64)
    # An edge is the start or the end of a token, and the two alternate here.
    edges = np.empty(_EDGES_AT_ONCE + LIST_BITS_ROOM, np.int64)
    count = 0
    for span in range(len(starts)):
        end = ends[span]
        edge_count = 0
        carry = u64(0)  # This is 1 if the previous block ended inside a token.
        for at in range(starts[span], end + 1, BLOCK):
            in_token = ~mask_at_most(data, at, SPACE)
            if separator != SPACE:
                for mark in (separator, QUOTE, OPENING_BRACKET, CLOSING_BRACKET):
                    in_token &= ~mask_equal(data, at, mark)
            is_last_block = end - at < BLOCK
            if is_last_block:
                in_token &= low_bits(end - at + 1) >> u64(1)  # `low_bits` itself cannot give no bits.
            follows_token = (in_token << u64(1)) | carry
            edge_count = list_bits(in_token ^ follows_token, at, edges, edge_count)
            carry = in_token >> u64(63)

            if edge_count >= _EDGES_AT_ONCE or is_last_block:
                for token in range(edge_count // 2):
                    hashes[u64(count)] = hash_bytes(data, edges[u64(2 * token)], edges[u64(2 * token + 1)])
                    count += 1
                if edge_count % 2:  # The last token has started but not ended.
                    edges[0] = edges[edge_count - 1]
                edge_count %= 2
        offsets[span + 1] = count
    return offsets


@inlined
def copy_bytes(data: Array, start: int, end: int, target: Array, filled: int) -> int:
    """Append a span to `target[:filled]`, and return the new length. Both arrays need their padding."""
    for at in range(start, end, BLOCK):
        copy_block(data, at, target, filled + at - start)
    return filled + end - start


@kernel
def join_spans(data: Array, starts: Array, ends: Array, joined: Array) -> None:
    """Copy the spans end to end into `joined`, which needs room for them and for padding."""
    filled = 0
    for span in range(len(starts)):
        filled = copy_bytes(data, starts[span], ends[span], joined, filled)


@kernel
def join_rows(data: Array, spans: Array, shifts: Array, marks: Array, joined: Array) -> Array:
    """Join the cells of each row of a table into one string, with fixed marks before, between and after them.

    Args:
        data: The text of the marks, and then that of each column.
        spans: Shape (columns, 2, rows). The start and the end of each cell, within the text of its column.
        shifts: Where the text of each column starts in `data`.
        marks: The offsets of the marks in `data`. One goes before each column, and the last after them all.
        joined: Receives the rows, end to end. It needs room for them and for padding.

    Returns:
        The offsets of the rows in `joined`.
    """
    rows = spans.shape[2]
    offsets = np.zeros(rows + 1, np.int64)
    filled = 0
    for row in range(rows):
        for column, shift in enumerate(shifts):
            filled = copy_bytes(data, marks[column], marks[column + 1], joined, filled)
            start = shift + spans[column, 0, row]
            end = shift + spans[column, 1, row]
            filled = copy_bytes(data, start, end, joined, filled)
        filled = copy_bytes(data, marks[-2], marks[-1], joined, filled)
        offsets[row + 1] = filled
    return offsets


@kernel
def find_all(data: Array, byte: int, places: Array) -> None:
    """Fill `places` with every position at which the byte occurs. The padding must not hold that byte."""
    count = 0
    for at in range(0, len(data) - PADDING, BLOCK):
        matches = mask_equal(data, at, byte)
        while matches:
            places[u64(count)] = at + trailing_zeros(matches)
            count += 1
            matches = without_lowest_bit(matches)


@kernel
def copy_unusual_blocks(data: Array, blocks: Array) -> int:
    """Copy the parts of a text that might not be valid UTF-8, so that only they have to be checked.

    A run of blocks that are plain ASCII without NUL becomes one space, which keeps the bytes on either side of it from
    joining into a character.

    Args:
        data: The text. It needs no padding.
        blocks: Receives the copy. It must be as long as `data`.

    Returns:
        The length of the copy.
    """
    filled = 0
    whole_blocks_end = len(data) // BLOCK * BLOCK
    is_after_plain_block = True
    for at in range(0, whole_blocks_end, BLOCK):
        if ~mask_at_most(data, at, LAST_ASCII) | mask_equal(data, at, 0):
            copy_block(data, at, blocks, filled)
            filled += BLOCK
            is_after_plain_block = False
        elif not is_after_plain_block:
            blocks[filled] = SPACE
            filled += 1
            is_after_plain_block = True
    for at in range(whole_blocks_end, len(data)):
        blocks[filled] = data[at]
        filled += 1
    return filled
