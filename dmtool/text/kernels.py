"""N-grams of words or characters, straight from UTF-8.

A unit's hash is built from chunks. A chunk is up to eight ASCII characters, or one other code point. So a plain word,
loaded eight bytes at a time, gets the same hash as any spelling of it that must be normalised character by character.
"""

from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import (
    load_word,
    low_bits,
    mask_at_most,
    mask_equal,
    trailing_zeros,
    without_lowest_bit,
)
from dmtool.kernels.hashing import mix
from dmtool.kernels.jit import i64, inlined, kernel, u64
from dmtool.kernels.text import list_bits

# Part of a word; a word by itself; part of the character before; such a part, in any order; and two that part words.
LETTER, LONER, MARK, FREE_MARK, PUNCTUATION, BLANK = range(6)
KIND_BITS = 3
WORDS, WORDS_AND_PUNCTUATION, CHARACTERS = range(3)
STEP = 3  # An n-gram is a polynomial in this. The units' hashes are well mixed, so a small and quick one will do.
TOKENS_AT_ONCE = 1024

_SYMBOLS = tuple(b"$+<=>^`|~")  # ASCII's loners.
_CARET, _LOWER_A, _LOWER_Z, _UPPER_A, _UPPER_Z, _ZERO, _NINE = b"^azAZ09"
_CASE_BITS, _HIGH_BITS = 0x2020202020202020, 0x8080808080808080


class Normal(NamedTuple):
    """`spans[c]` says which `entries` the code point c becomes. An entry is a code point above its kind."""

    spans: Array
    entries: Array


class Tokens(NamedTuple):
    """Room for those that are hashed at once."""

    starts: Array
    ends: Array
    firsts: Array  # Each one's first eight bytes, and then its hash.
    seconds: Array
    is_plain: Array

    @classmethod
    def empty(cls) -> "Tokens":
        kinds = np.int64, np.int64, np.uint64, np.uint64, np.uint8
        return cls(*(np.zeros(TOKENS_AT_ONCE + 128, kind) for kind in kinds))


@inlined
def _code_point(data: Array, at: int) -> tuple[int, int]:
    """And where the next one starts."""
    code = i64(data[u64(at)])
    if code < 0x80:
        return code, at + 1
    length = 2 + (code >= 0xE0) + (code >= 0xF0)
    code &= 0x7F >> length
    for more in range(1, length):
        code = code << 6 | data[u64(at + more)] & 0x3F
    return min(code, 0x10FFFF), at + length


@kernel
def count_code_points(data: Array, starts: Array, ends: Array, counts: Array, distinct: Array) -> int:
    """Counts those beyond ASCII, and lists the distinct ones. Gives how many those are."""
    found = 0
    for span in range(len(starts)):
        for block in range(starts[span], ends[span], 64):
            leads = ~mask_at_most(data, block, 0xBF) & low_bits(min(ends[span] - block, 64))
            while leads:
                code, leads = _code_point(data, block + trailing_zeros(leads))[0], without_lowest_bit(leads)
                distinct[found] = code
                found += counts[code] == 0
                counts[code] += 1
    return found


@inlined
def _units(
    data: Array, at: int, end: int, normal: Normal, unit: int, hashes: Array, count: int, places: Array | None
) -> int:
    """Appends the hash of each word or character, for any text. `places` gets where each one starts."""
    first, state, chunk, marks, is_open, is_after_blank = count, u64(0), u64(0), u64(0), False, False
    while at < end:
        start = at
        code, at = _code_point(data, at)
        for place in range(normal.spans[u64(code), 0], normal.spans[u64(code), 1]):
            entry = u64(normal.entries[u64(place)])
            kind, code_point = entry & u64((1 << KIND_BITS) - 1), entry >> u64(KIND_BITS)
            if kind == FREE_MARK and chunk:
                marks += mix(entry)  # A sum, so the order of accents does not matter.
                continue
            if not ((kind == LETTER and is_open) or (kind == MARK and chunk)):
                if chunk:
                    hashes[u64(count)], count = mix(state + marks ^ chunk), count + 1
                is_gap = kind == BLANK or (kind == PUNCTUATION and unit == WORDS)
                if unit == CHARACTERS and is_after_blank and not is_gap and count > first:
                    hashes[u64(count)], count = mix(u64(BLANK)), count + 1
                state = chunk = marks = u64(0)
                is_open, is_after_blank = kind == LETTER and unit != CHARACTERS, is_gap
                if is_gap:
                    continue
                if places is not None:
                    places[u64(count)] = start
            elif marks or code_point >= 0x80 or chunk & u64(0xFF):
                state, chunk, marks = mix(state + marks ^ chunk), u64(0), u64(0)
            chunk = (
                chunk >> u64(8) | code_point << u64(56) if code_point < 0x80 else entry << u64(8) | u64(0xFF)
            )
    if chunk:
        hashes[u64(count)], count = mix(state + marks ^ chunk), count + 1
    return count


@kernel
def hash_units(
    data: Array,
    starts: Array,
    ends: Array,
    normal: Normal,
    unit: int,
    hashes: Array,
    offsets: Array,
    places: Array | None,
) -> None:
    """Hashes each document's words or characters, and notes where each document's hashes end."""
    for document in range(len(starts)):
        offsets[document + 1] = _units(
            data, starts[document], ends[document], normal, unit, hashes, offsets[document], places
        )


@inlined
def _mask_between(data: Array, at: int, lowest: int, highest: int) -> Any:
    return mask_at_most(data, at, highest) & ~mask_at_most(data, at, lowest - 1)


@inlined
def _classes(data: Array, at: int, end: int) -> tuple[Any, Any]:
    """Of up to 64 bytes: those that join into tokens, and those that are a token each. Any beyond ASCII joins."""
    symbols, inside = u64(0), low_bits(min(end - at, 64))
    for symbol in _SYMBOLS:
        symbols |= mask_equal(data, at, symbol)
    may_have_accent = ~mask_at_most(data, at + 1, 0x7F) & (inside if end - at > 64 else inside >> u64(1))
    joining = _mask_between(data, at, _LOWER_A, _LOWER_Z) | _mask_between(data, at, _UPPER_A, _UPPER_Z)
    joining |= (
        _mask_between(data, at, _ZERO, _NINE) | ~mask_at_most(data, at, 0x7F) | symbols & may_have_accent
    )
    return joining & inside, symbols & ~may_have_accent & inside


@inlined
def _hash_plain(data: Array, tokens: Tokens, count: int) -> None:
    """Hashes the tokens of up to 16 ASCII characters. All but the loads is vector code, with no branch on a length."""
    starts, ends, firsts, seconds, is_plain = tokens
    for token in range(count):
        firsts[token], seconds[token] = load_word(data, starts[token]), load_word(data, starts[token] + 8)
    for token in range(count):
        length = ends[token] - starts[token]
        first = (firsts[token] | u64(_CASE_BITS)) << u64(8 * max(8 - length, 0) & 63)
        second = (seconds[token] | u64(_CASE_BITS)) << u64(8 * (16 - length) & 63) if length > 8 else u64(0)
        is_caret = firsts[token] & u64(0xFF) == u64(_CARET)  # Its case bit would make it a tilde.
        is_plain[token] = ((first | second) & u64(_HIGH_BITS) == u64(0)) & (length <= 16) & (not is_caret)
        firsts[token] = mix(mix(first) ^ second) if length > 8 else mix(first)


@kernel
def hash_words(
    data: Array, starts: Array, ends: Array, normal: Normal, hashes: Array, offsets: Array, tokens: Tokens
) -> None:
    """As `hash_units`, but tokens are found 64 bytes at a time, and only the unusual ones are normalised."""
    count = 0
    for document in range(len(starts)):
        end, opened, closed, joining_carry, alone_carry = ends[document], 0, 0, u64(0), u64(0)
        for at in range(starts[document], end, 64):
            joining, alone = _classes(data, at, end)
            follows = joining << u64(1) | joining_carry
            opened = list_bits(joining & ~follows | alone, at, tokens.starts, opened)
            closed = list_bits(follows & ~joining | alone << u64(1) | alone_carry, at, tokens.ends, closed)
            joining_carry, alone_carry = joining >> u64(63), alone >> u64(63)
            if end - at <= 64:
                tokens.ends[closed], closed = end, opened
            elif closed < TOKENS_AT_ONCE:
                continue
            _hash_plain(data, tokens, closed)
            token = 0
            while token < closed:
                plain = min(trailing_zeros(mask_equal(tokens.is_plain, token, 0)), closed - token)
                for place in range(u64(plain)):
                    hashes[u64(count) + place] = tokens.firsts[u64(token) + place]
                token, count = token + plain, count + plain
                if plain < 64 and token < closed:
                    count = _units(
                        data, tokens.starts[token], tokens.ends[token], normal, WORDS, hashes, count, None
                    )
                    token += 1
            tokens.starts[0], opened, closed = tokens.starts[closed], opened - closed, 0
        offsets[document + 1] = count


@kernel
def roll(hashes: Array, offsets: Array, n: int, leaving: Any) -> None:
    """Turns each document's hashes into those of its n-grams, in place. `leaving` is STEP to the power of n.

    A shorter document is one n-gram.
    """
    first = filled = 0
    for document in range(len(offsets) - 1):
        last, window = offsets[document + 1], u64(0)
        for at in range(first, min(first + n, last)):
            window = window * u64(STEP) + hashes[u64(at)]
        for at in range(first + n, last):
            change = hashes[u64(at)] - hashes[u64(at - n)] * leaving
            hashes[u64(filled)], filled, window = window, filled + 1, window * u64(STEP) + change
        if last > first:
            hashes[u64(filled)], filled = window, filled + 1
        for at in range(u64(offsets[document]), u64(filled)):
            hashes[at] = mix(hashes[at])
        offsets[document + 1], first = filled, last
