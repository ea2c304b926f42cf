"""JSON, one level at a time: a value is a span of the text until it is asked for."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import copy_block, load_word, low_bits, mask_at_most, mask_equal, trailing_zeros
from dmtool.kernels.jit import i64, inlined, kernel, u64
from dmtool.kernels.text import QUOTE, SPACE

BACKSLASH, COMMA, COLON, OPENING_BRACKET, OPENING_BRACE, LOWER_U, LOWER_E = b"\\,:[{ue"
ZERO, POINT, PLUS, MINUS = b"0.+-"
MAX_DEPTH = 1000
INVALID = -1

# Python writes the last two, so they count as JSON.
_WORDS = np.array(
    [(int.from_bytes(word, "little"), len(word)) for word in b"true false null NaN Infinity".split()]
)
_ESCAPES, _HEX_DIGITS = np.zeros(256, np.uint8), np.full(256, -1 << 20)
_ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inlined
def _skip_blanks(data: Array, at: int, end: int) -> int:
    while at < end and data[u64(at)] <= SPACE:
        at += 1
    return at


@inlined
def _code_unit(data: Array, at: int) -> int:
    """That of a \\uXXXX escape; negative if there is none here."""
    code = 0 if data[at] == BACKSLASH and data[at + 1] == LOWER_U else -1
    for digit in range(at + 2, at + 6):
        code = 16 * code + _HEX_DIGITS[data[digit]]
    return code


@inlined
def _after_string(data: Array, at: int, end: int) -> int:
    at = at + 1 if data[u64(at)] == QUOTE else end
    while at < end:
        found = (
            mask_equal(data, at, QUOTE) | mask_equal(data, at, BACKSLASH) | mask_at_most(data, at, SPACE - 1)
        )
        at += trailing_zeros(found)
        if found and at < end:
            if data[u64(at)] == QUOTE:
                return at + 1
            if data[u64(at)] != BACKSLASH or not (_ESCAPES[data[at + 1]] or _code_unit(data, at) >= 0):
                break
            at += 2
    return INVALID


@inlined
def _after_digits(data: Array, start: int) -> int:
    at = start
    while ZERO <= data[u64(at)] <= ZERO + 9:
        at += 1
    return at if at > start else INVALID


@inlined
def _after_number_or_word(data: Array, start: int) -> int:
    start += data[u64(start)] == MINUS
    at = _after_digits(data, start)
    if at == INVALID:
        for word in range(len(_WORDS)):
            if load_word(data, start) & low_bits(8 * _WORDS[word, 1]) == u64(_WORDS[word, 0]):
                at = start + _WORDS[word, 1]
        return at
    if data[u64(at)] == POINT:
        at = _after_digits(data, at + 1)
    if at != INVALID and data[u64(at)] | 32 == LOWER_E:
        at = _after_digits(data, at + 1 + (data[at + 1] == PLUS or data[at + 1] == MINUS))
    return at


@inlined
def _list_members(data: Array, at: int, end: int, closers: Array, members: Array, count: int) -> int:
    """Checks one value to any depth, and lists its own members from `count` on. Gives the new count."""
    depth = 0
    while True:
        at = key = key_end = _skip_blanks(data, at, end)
        if depth and closers[depth] == OPENING_BRACE + 2:
            key_end = _after_string(data, at, end)
            at = _skip_blanks(data, max(key_end, at), end)
            if key_end == INVALID or data[u64(at)] != COLON:
                return INVALID
            at = _skip_blanks(data, at + 1, end)
        if depth == 1:
            members[0, count], members[1, count], members[2, count] = key, key_end, at
        byte = data[u64(at)]
        if byte | 32 == OPENING_BRACE and depth < MAX_DEPTH:  # Or a bracket.
            at = _skip_blanks(data, at + 1, end)
            if data[u64(at)] != byte + 2:  # Each closer is two past its opener.
                depth += 1
                closers[depth] = byte + 2
                continue
            at += 1
        else:
            at = _after_string(data, at, end) if byte == QUOTE else _after_number_or_word(data, at)
        while True:  # After a value: close what ends here, up to the next comma.
            if not 0 <= at <= end:
                return INVALID
            if depth == 1:
                members[3, count], count = at, count + 1
            at = _skip_blanks(data, at, end)
            if not depth or at == end:
                return count if not depth and at == end else INVALID
            if data[u64(at)] == COMMA:
                at += 1
                break
            if data[u64(at)] != closers[depth]:
                return INVALID
            at, depth = at + 1, depth - 1


@kernel
def split_members(data: Array, starts: Array, ends: Array, members: Array) -> tuple[Array, Array]:
    """Fills a column of `members` with the spans of the key and value of each member of each object or array.

    Gives each span's offset, and which spans are not JSON. Those have no members.
    """
    offsets, is_invalid = np.zeros(len(starts) + 1, np.int64), np.zeros(len(starts), np.bool_)
    closers = np.empty(MAX_DEPTH + 1, np.uint8)
    for span in range(len(starts)):
        count = _list_members(data, starts[span], ends[span], closers, members, offsets[span])
        offsets[span + 1], is_invalid[span] = max(count, offsets[span]), count == INVALID
    return offsets, is_invalid


@kernel
def unescape(data: Array, starts: Array, ends: Array, text: Array) -> Array:
    """Decodes the insides of valid strings into `text`, and gives their offsets. A lone surrogate stays an escape."""
    offsets, filled = np.zeros(len(starts) + 1, np.int64), 0
    for span in range(len(starts)):
        at, end = starts[span], ends[span]
        while at < end:
            copy_block(data, at, text, filled)
            found = mask_equal(data, at, BACKSLASH)
            if not found and end - at >= 64:  # A branch, so that the next block need not wait for this one.
                at, filled = at + 64, filled + 64
                continue
            plain = min(trailing_zeros(found), end - at)
            at, filled = at + plain, filled + plain
            if at == end:
                break
            code, length = _code_unit(data, at), 6
            if code < 0:
                code, length = i64(_ESCAPES[data[at + 1]]), 2
            elif code >> 10 == 0xD800 >> 10 and _code_unit(data, at + 6) >> 10 == 0xDC00 >> 10:
                code, length = 0x10000 + ((code & 0x3FF) << 10 | _code_unit(data, at + 6) & 0x3FF), 12
            elif 0xD800 <= code < 0xE000:
                code, length = BACKSLASH, 1
            more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
            text[filled] = code >> 6 * more | (0xFF80 >> more & 0xFF if more else 0)
            for byte in range(1, more + 1):
                text[filled + byte] = 0x80 | code >> 6 * (more - byte) & 0x3F
            at, filled = at + length, filled + 1 + more
        offsets[span + 1] = filled
    return offsets
