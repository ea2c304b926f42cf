"""Click logs with an event a line: the course's layout, and Yahoo's."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import load_word
from dmtool.kernels.hashing import hash_bytes
from dmtool.kernels.jit import inlined, kernel, u64
from dmtool.kernels.numbers import parse_nearly
from dmtool.kernels.text import QUOTE, SPACE

BAR, COLON = b"|:"
FINE, BAD_TIME, BAD_FEATURE, BAD_CLICK, NO_USER = range(5)


@inlined
def _is_gap(data: Array, at: int, separator: int) -> bool:
    return data[u64(at)] <= SPACE or data[u64(at)] == separator or data[u64(at)] == QUOTE


@inlined
def _next_word(data: Array, at: int, end: int, separator: int) -> int:
    while at < end and _is_gap(data, at, separator):
        at += 1
    return at


@inlined
def _word_end(data: Array, at: int, end: int, separator: int) -> int:
    while at < end and not _is_gap(data, at, separator) and data[u64(at)] != BAR:
        at += 1
    return at


@inlined
def _number(data: Array, at: int, end: int, separator: int, decimal: int) -> tuple[float, int]:
    """A whole word as a number, or NaN; and where the next word starts."""
    value, after = parse_nearly(data, at, decimal)
    stop = _word_end(data, after, end, separator)
    return value if stop == after and abs(value) < 1e100 else np.nan, _next_word(data, stop, end, separator)


@kernel
def parse_events(
    data: Array, starts: Array, ends: Array, width: int, separator: int, decimal: int,
    numbers: Array, spans: Array, features: Array, values: Array, offsets: Array,
) -> Array:  # fmt: skip
    """Reads `time u1..uN shown click pool...`, or with a width of 0, `time shown click |user i:v ... |pool...`.

    Fills each line's `numbers` (time, click), `spans` (the shown id's start and end, the pool's start) and
    sparse user features. Gives each line's fault.
    """
    faults, count = np.zeros(len(starts), np.int8), 0
    for line in range(len(starts)):
        end, fault = ends[line], FINE
        time, at = _number(data, _next_word(data, starts[line], end, separator), end, separator, decimal)
        for feature in range(width):
            value, at = _number(data, at, end, separator, decimal)
            if np.isnan(value):
                fault = BAD_FEATURE
                break
            features[count], values[count], count = feature, value, count + 1
        spans[line, 0], spans[line, 1] = at, _word_end(data, at, end, separator)
        click, at = _number(data, _next_word(data, spans[line, 1], end, separator), end, separator, decimal)
        if not fault and click != 0 and click != 1:
            fault = BAD_CLICK
        if not (width or fault):
            fault = FINE if data[at] == BAR and data[at + 1] | 32 == ord("u") else NO_USER
            at = _next_word(data, _word_end(data, min(at + 1, end), end, separator), end, separator)
            while at < end and data[u64(at)] != BAR and not fault:
                index, after = parse_nearly(data, at, decimal)
                if data[u64(after)] == COLON:
                    value, at = _number(data, after + 1, end, separator, decimal)
                else:
                    index, at = _number(data, at, end, separator, decimal)
                    value = 1.0
                if np.isnan(value) or not 0 <= index < 1e9 or index % 1:
                    fault = BAD_FEATURE
                else:
                    features[count], values[count], count = index, value, count + 1
        numbers[line, 0], numbers[line, 1], spans[line, 2], offsets[line + 1] = time, click, at, count
        faults[line] = BAD_TIME if np.isnan(time) else fault
    return faults


@kernel
def differ_from_previous(data: Array, starts: Array, ends: Array) -> Array:
    differs = np.ones(len(starts), np.bool_)
    for span in range(1, len(starts)):
        size, start, before = ends[span] - starts[span], starts[span], starts[span - 1]
        if size == ends[span - 1] - before and size >= 8:
            bits = load_word(data, start + size - 8) ^ load_word(data, before + size - 8)
            for at in range(0, size - 8, 8):
                bits |= load_word(data, start + at) ^ load_word(data, before + at)
            differs[span] = bits != 0
    return differs


@kernel
def hash_after_bars(data: Array, starts: Array, ends: Array, hashes: Array) -> Array:
    """Hashes the word after each bar into `hashes`, and gives each span's offset."""
    offsets, count = np.zeros(len(starts) + 1, np.int64), 0
    for span in range(len(starts)):
        for at in range(starts[span], ends[span]):
            if data[u64(at)] == BAR:
                start = _next_word(data, at + 1, ends[span], SPACE)
                stop = _word_end(data, start, ends[span], SPACE)
                if stop > start:
                    hashes[count] = hash_bytes(data, start, stop)
                    count += 1
        offsets[span + 1] = count
    return offsets


@kernel
def outside_pool(shown: Array, pools: Array, pool_offsets: Array, pool_arms: Array) -> Array:
    """Marks the events that show an arm, and have a pool that lacks it."""
    is_outside = np.zeros(len(shown), np.bool_)
    for event in range(len(shown)):
        if shown[event] >= 0 and pools[event] >= 0:
            is_inside = False
            for at in range(pool_offsets[pools[event]], pool_offsets[pools[event] + 1]):
                is_inside |= pool_arms[u64(at)] == shown[event]
            is_outside[event] = not is_inside
    return is_outside
