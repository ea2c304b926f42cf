"""The tokeniser of JSON. It works one level at a time, so a value stays a span of the text until it is asked for."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import (
    BLOCK,
    copy_block,
    load_word,
    low_bits,
    mask_at_most,
    mask_equal,
    trailing_zeros,
)
from dmtool.kernels.jit import i64, inlined, kernel, u64
from dmtool.kernels.numbers import CASE_BIT, LOWER_E, MINUS, NINE, PLUS, POINT, ZERO
from dmtool.kernels.text import COLON, QUOTE, SPACE

BACKSLASH = ord("\\")
COMMA = ord(",")
OPENING_BRACE = ord("{")
CLOSING_BRACE = ord("}")
LOWER_U = ord("u")
UPPER_I = ord("I")

MAX_DEPTH = 1000  # Anything nested deeper counts as invalid. It is also Python's default limit of recursion.
INVALID = -1  # The steps below return this in place of a position or a count.

# These are the rows of the `members` that `split_members` fills.
_KEY_START, _KEY_END, _VALUE_START, _VALUE_END = range(4)

_OPENER_TO_CLOSER = 2  # In ASCII, } and ] both come two places after their openers.
_UNICODE_ESCAPE_BYTES = len(r"\u0000")
_HIGH_SURROGATES = 0xD800
_LOW_SURROGATES = 0xDC00
_AFTER_SURROGATES = 0xE000

# Each row has a literal's bytes as one word, and its length. Python writes the last two, so they count as JSON.
_LITERALS = np.array(
    [(int.from_bytes(word, "little"), len(word)) for word in b"true false null NaN Infinity".split()]
)

# For each byte that may follow a backslash, this has the byte that the two stand for. For any other, it has 0.
_SHORT_ESCAPES = np.zeros(256, np.uint8)
_SHORT_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')

# This has the value of each hexadecimal digit. Any other byte is so far below zero that it makes four digits negative.
_HEX_DIGITS = np.full(256, -1 << 20)
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@kernel
def split_members(data: Array, starts: Array, ends: Array, members: Array) -> tuple[Array, Array]:
    """Check that each span is one JSON value, and find the members of those that are objects or arrays.

    Args:
        data: The padded text.
        starts: Where each span starts.
        ends: Where each span ends.
        members: Shape (4, enough). Each member gets a column, with the start and end of its key and the start and
            end of its value. A key includes its quotes. An item of an array has an empty key.

    Returns:
        The offsets of each span's members, and whether each span is invalid. An invalid span has no members.

    Raises:
        IndexError: If `members` has too few columns, which is the caller's fault.
    """
    offsets = np.zeros(len(starts) + 1, np.int64)
    is_invalid = np.zeros(len(starts), np.bool_)
    closers = np.empty(MAX_DEPTH + 1, np.uint8)
    for span in range(len(starts)):
        count = _list_members(data, starts[span], ends[span], closers, members, offsets[span])
        offsets[span + 1] = max(count, offsets[span])  # INVALID is negative, so it adds no members.
        is_invalid[span] = count == INVALID
    return offsets, is_invalid


@inlined
def _list_members(data: Array, at: int, end: int, closers: Array, members: Array, count: int) -> int:
    """Check one value to any depth, list its direct members from column `count` on, and return the new count.

    Each round of the outer loop reads the start of one value. `closers[depth]` is the byte that will close the
    object or array which is open at that depth.
    """
    depth = 0
    while True:
        # Inside an object, a key and a colon come first.
        at = _skip_blanks(data, at, end)
        key_start = at
        key_end = at
        if depth and closers[depth] == CLOSING_BRACE:
            key_end = _after_string(data, at, end)
            at = _skip_blanks(data, max(key_end, at), end)
            if key_end == INVALID or at == end or data[u64(at)] != COLON:
                return INVALID
            at = _skip_blanks(data, at + 1, end)
        if at >= end:
            return INVALID
        if depth == 1:
            if count == members.shape[1]:
                raise IndexError("no room for another member")
            members[_KEY_START, count] = key_start
            members[_KEY_END, count] = key_end
            members[_VALUE_START, count] = at

        # Enter an object or an array that has members. Step over any other value. An opener that is too deep is
        # tried as a number, and so comes out invalid.
        byte = data[u64(at)]
        is_opener = byte | CASE_BIT == OPENING_BRACE  # [ and { differ only in that bit.
        if is_opener and depth < MAX_DEPTH:
            closer = byte + _OPENER_TO_CLOSER
            at = _skip_blanks(data, at + 1, end)
            if data[u64(at)] != closer:
                depth += 1
                closers[depth] = closer
                continue
            at += 1
        elif byte == QUOTE:
            at = _after_string(data, at, end)
        else:
            at = _after_number_or_literal(data, at, end)

        # A value has ended. Close every object and array that ends with it, up to the next comma.
        while True:
            if not 0 <= at <= end:
                return INVALID
            if depth == 1:
                members[_VALUE_END, count] = at
                count += 1
            at = _skip_blanks(data, at, end)
            if depth == 0 and at == end:
                return count
            if depth == 0 or at == end:
                return INVALID
            if data[u64(at)] == COMMA:
                at += 1
                break
            if data[u64(at)] != closers[depth]:
                return INVALID
            at += 1
            depth -= 1


@inlined
def _skip_blanks(data: Array, at: int, end: int) -> int:
    while at < end and data[u64(at)] <= SPACE:
        at += 1
    return at


@inlined
def _after_string(data: Array, at: int, end: int) -> int:
    """Return where the string that starts here ends, or INVALID."""
    if data[u64(at)] != QUOTE:
        return INVALID
    at += 1
    while at < end:
        controls = mask_at_most(data, at, SPACE - 1)
        special = mask_equal(data, at, QUOTE) | mask_equal(data, at, BACKSLASH) | controls
        at += trailing_zeros(special)  # That is the whole block, if it has no special byte.
        if special and at < end:
            if data[u64(at)] == QUOTE:
                return at + 1
            if data[u64(at)] != BACKSLASH:
                return INVALID
            if not _SHORT_ESCAPES[data[at + 1]] and _unicode_escape(data, at) < 0:
                return INVALID
            at += 2
    return INVALID


@inlined
def _unicode_escape(data: Array, at: int) -> int:
    """Return the UTF-16 code unit of the \\uXXXX that starts here, or a negative number if none does."""
    if data[at] != BACKSLASH or data[at + 1] != LOWER_U:
        return INVALID
    code = 0
    for digit in range(at + 2, at + _UNICODE_ESCAPE_BYTES):
        code = 16 * code + _HEX_DIGITS[data[digit]]
    return code


@inlined
def _after_digits(data: Array, start: int, end: int) -> int:
    """Return where the digits that start here end, or INVALID if there are none."""
    at = start
    while at < end and ZERO <= data[u64(at)] <= NINE:
        at += 1
    return at if at > start else INVALID


@inlined
def _after_number_or_literal(data: Array, start: int, end: int) -> int:
    """Return where the number, or the word such as `null`, that starts here ends, or INVALID."""
    # Signs come at random, so a branch would be mispredicted.
    first_digit = start + (data[u64(start)] == MINUS)
    at = _after_digits(data, first_digit, end)
    if at == INVALID:
        if data[u64(start)] == MINUS and data[u64(first_digit)] == UPPER_I:  # Only Infinity may have a sign.
            start = first_digit
        for literal in range(len(_LITERALS)):
            length = _LITERALS[literal, 1]
            if load_word(data, start) & low_bits(8 * length) == u64(_LITERALS[literal, 0]):
                at = start + length
        return at
    if data[u64(first_digit)] == ZERO and at > first_digit + 1:  # JSON has no leading zeros.
        return INVALID
    if data[u64(at)] == POINT:
        at = _after_digits(data, at + 1, end)
    if at != INVALID and data[u64(at)] | CASE_BIT == LOWER_E:
        at += 1
        if data[at] == PLUS or data[at] == MINUS:
            at += 1
        at = _after_digits(data, at, end)
    return at


@kernel
def unescape(data: Array, starts: Array, ends: Array, text: Array) -> Array:
    """Decode the escapes in valid strings. A lone surrogate has no UTF-8, so it stays an escape.

    Args:
        data: The padded text.
        starts: Where each string starts, after its opening quote.
        ends: Where each string ends, before its closing quote.
        text: Receives the decoded strings, end to end. It needs room for all their bytes, and for padding.

    Returns:
        The offsets of the strings in `text`.

    Raises:
        IndexError: If `text` is too short, which is the caller's fault.
    """
    offsets = np.zeros(len(starts) + 1, np.int64)
    filled = 0
    for span in range(len(starts)):
        at = starts[span]
        end = ends[span]
        # No escape is shorter than what it stands for, so one check covers the whole string.
        if filled + end - at + BLOCK > len(text):
            raise IndexError("no room for another string")
        while at < end:
            # Copy a whole block, and then keep only what comes before its first backslash.
            copy_block(data, at, text, filled)
            backslashes = mask_equal(data, at, BACKSLASH)
            if not backslashes and end - at >= BLOCK:
                # The lines below would do the same, but with a branch the next block need not wait for this one.
                at += BLOCK
                filled += BLOCK
                continue
            plain_bytes = min(trailing_zeros(backslashes), end - at)
            at += plain_bytes
            filled += plain_bytes
            if at == end:
                break
            code_point, escape_bytes = _decode_escape(data, at)
            at += escape_bytes
            if at > end:  # The string ends inside the escape, as no valid one does.
                break
            filled = _append_utf8(code_point, text, filled)
        offsets[span + 1] = filled
    return offsets


@kernel
def spelled_places(data: Array, string_starts: Array, places: Array) -> Array:
    """Return where some places in the decoded texts of valid strings lie in the strings' spellings.

    Args:
        data: The padded text.
        string_starts: For each place, where its string starts, after the opening quote.
        places: The places, in bytes from the start of what `unescape` gives. Those of one string ascend. One that is
            inside the escape of a lone surrogate moves to its end.
    """
    spelled = np.empty(len(places), np.int64)
    at = 0
    passed = 0  # This many bytes of the decoded text come before `at`.
    for number in range(len(places)):
        if number == 0 or string_starts[number] != string_starts[number - 1]:
            at = string_starts[number]
            passed = 0
        while passed < places[number]:
            plain_bytes = min(trailing_zeros(mask_equal(data, at, BACKSLASH)), places[number] - passed)
            at += plain_bytes
            passed += plain_bytes
            if passed < places[number] and data[u64(at)] == BACKSLASH:
                code_point, escape_bytes = _decode_escape(data, at)
                is_lone_surrogate = escape_bytes == 1
                at += _UNICODE_ESCAPE_BYTES if is_lone_surrogate else escape_bytes
                passed += _UNICODE_ESCAPE_BYTES if is_lone_surrogate else 1 + _more_utf8_bytes(code_point)
        spelled[number] = at - string_starts[number]
    return spelled


@inlined
def _decode_escape(data: Array, at: int) -> tuple[int, int]:
    """Return the code point of the valid escape that starts here, and how many bytes to step over."""
    unit = _unicode_escape(data, at)
    if unit < 0:
        return i64(_SHORT_ESCAPES[data[at + 1]]), 2
    if _HIGH_SURROGATES <= unit < _LOW_SURROGATES:
        next_unit = _unicode_escape(data, at + _UNICODE_ESCAPE_BYTES)
        if _LOW_SURROGATES <= next_unit < _AFTER_SURROGATES:
            code_point = 0x10000 + ((unit - _HIGH_SURROGATES) << 10) + (next_unit - _LOW_SURROGATES)
            return code_point, 2 * _UNICODE_ESCAPE_BYTES
    if _HIGH_SURROGATES <= unit < _AFTER_SURROGATES:
        return BACKSLASH, 1  # The rest of a lone surrogate's escape is then copied as plain text.
    return unit, _UNICODE_ESCAPE_BYTES


@inlined
def _more_utf8_bytes(code_point: int) -> int:
    """Return how many bytes follow the first in a code point's UTF-8."""
    # Lengths come at random in most languages, so they are counted without branches.
    return (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)


@inlined
def _append_utf8(code_point: int, text: Array, filled: int) -> int:
    """Write a code point as UTF-8 at `text[filled]`, and return where it ends."""
    more_bytes = _more_utf8_bytes(code_point)
    length_mark = (0xFF80 >> more_bytes) & 0xFF if more_bytes else 0  # Its bits are 110, 1110 or 11110.
    text[filled] = length_mark | (code_point >> (6 * more_bytes))
    for byte in range(1, more_bytes + 1):
        text[filled + byte] = 0x80 | ((code_point >> (6 * (more_bytes - byte))) & 0x3F)
    return filled + 1 + more_bytes
