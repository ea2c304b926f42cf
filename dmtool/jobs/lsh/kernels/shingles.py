"""N-grams of words or characters, straight from UTF-8.

`spans[c]` says which `entries` the code point c becomes once normalised. An entry is a code point above its kind.
"""

from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import low_bits, mask_at_most, trailing_zeros, without_lowest_bit
from dmtool.kernels.hashing import mix
from dmtool.kernels.jit import i64, inlined, kernel, u64

# Part of a word; a word by itself; part of the character before; such a part, in any order; and two that part words.
LETTER, LONER, MARK, FREE_MARK, PUNCTUATION, BLANK = range(6)
KIND_BITS = 3
WORDS, WORDS_AND_PUNCTUATION, CHARACTERS = range(3)
_STEP = 0x9E3779B97F4A7C15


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
def count_code_points(data: Array, starts: Array, ends: Array, counts: Array) -> Array:
    """Adds to `counts` those beyond ASCII, and gives the ones that it had none of."""
    found = [i64(0)]
    for span in range(len(starts)):
        for block in range(starts[span], ends[span], 64):
            leads = ~mask_at_most(data, block, 0xBF) & low_bits(min(ends[span] - block, 64))
            while leads:
                code, leads = _code_point(data, block + trailing_zeros(leads))[0], without_lowest_bit(leads)
                if not counts[code]:
                    found.append(code)
                counts[code] += 1
    return np.array(found[1:])


@inlined
def _units(
    data: Array, at: int, end: int, spans: Array, entries: Array, unit: int, hashes: Array, count: int
) -> int:
    """Appends the hash of each word or character."""
    first, state, marks, is_open, is_after_blank = count, u64(0), u64(0), False, False
    while at < end:
        if unit != CHARACTERS and not marks and (is_open or not state):  # Plain English needs no table.
            while at < end and data[u64(at)] < 0x80:
                byte = u64(data[u64(at)])
                if (byte | u64(32)) - u64(ord("a")) < 26:
                    state = state * u64(_STEP) + ((byte | u64(32)) << u64(KIND_BITS))
                elif byte == ord(" "):
                    hashes[u64(count)], count, state = mix(state), count + (state != 0), u64(0)
                else:
                    break
                at += 1
            is_open = state != 0
            if at == end:
                break
        code, at = _code_point(data, at)
        for place in range(spans[u64(code), 0], spans[u64(code), 1]):
            entry = u64(entries[u64(place)])
            kind = entry & u64((1 << KIND_BITS) - 1)
            if kind == LETTER and is_open:
                state, marks = (state + marks) * u64(_STEP) + entry, u64(0)
            elif kind == FREE_MARK and state:
                marks += mix(entry)  # A sum, so the order of accents does not matter.
            elif kind == MARK and state:
                state, marks = (state + marks) * u64(_STEP) + entry, u64(0)
            else:
                if state:
                    hashes[u64(count)], count = mix(state + marks), count + 1
                is_gap = kind == BLANK or (kind == PUNCTUATION and unit == WORDS)
                if unit == CHARACTERS and is_after_blank and not is_gap and count > first:
                    hashes[u64(count)], count = mix(u64(BLANK)), count + 1
                state, marks = u64(0) if is_gap else entry, u64(0)
                is_open, is_after_blank = kind == LETTER and unit != CHARACTERS, is_gap
    if state:
        hashes[u64(count)], count = mix(state + marks), count + 1
    return count


@kernel
def hash_ngrams(
    data: Array, starts: Array, ends: Array, spans: Array, entries: Array, unit: int, n: int, hashes: Array
) -> Array:
    """Hashes each document's n-grams into `hashes`, and gives the documents' offsets.

    A shorter document is one shingle, punctuation and all, since so little else tells it from the next.
    """
    offsets, leaving = np.zeros(len(starts) + 1, np.int64), u64(1)
    for _ in range(n - 1):
        leaving *= u64(_STEP)
    for document in range(len(starts)):
        first = offsets[document]
        last = _units(data, starts[document], ends[document], spans, entries, unit, hashes, first)
        width = n
        if last - first < n:
            if unit == WORDS:
                last = _units(
                    data,
                    starts[document],
                    ends[document],
                    spans,
                    entries,
                    WORDS_AND_PUNCTUATION,
                    hashes,
                    first,
                )
            width = max(last - first, 1)
        window: Any = u64(0)
        for at in range(first, last):
            window = window * u64(_STEP) + hashes[u64(at)]
            if at - first >= width - 1:
                oldest = u64(at - width + 1)
                hashes[oldest], window = mix(window), window - hashes[oldest] * leaving
        offsets[document + 1] = last - width + 1
    return offsets
