"""The one tokeniser of separated cells. Quotes follow RFC 4180, but one that closes in mid-cell is only text."""

from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import load_word, low_bits, mask_equal, trailing_zeros
from dmtool.kernels.jit import i64, inlined, kernel, u64
from dmtool.kernels.numbers import parse_float
from dmtool.kernels.text import CR, LF, QUOTE, SPACE

IGNORED = -1  # A column's target: this, a place among the numbers, or TEXT - i for the i-th text.
TEXT = -2
NO_SEPARATOR = 0xFF  # It never occurs in UTF-8.
PARSED, HAS_GAPS, DOUBTFUL, UNCLOSED = range(4)

_GAPS = tuple(int.from_bytes(word, "little") for word in (b"?", b"NA", b"nan", b"NaN"))  # The commonest.


@inlined
def skip_blanks(data: Array, at: int, end: int, separator: int) -> int:
    """A separator other than a space is no blank, even a tab."""
    while at < end and data[u64(at)] <= SPACE and (separator == SPACE or data[u64(at)] != separator):
        at += 1
    return at


@inlined
def _find(data: Array, at: int, end: int, byte: int) -> int:
    while at < end:
        found = mask_equal(data, at, byte)
        if found:
            return min(at + trailing_zeros(found), end)
        at += 64
    return end


@inlined
def _ends_cell(data: Array, at: int, end: int, separator: int) -> Any:
    return at == end or data[u64(at)] == separator or (separator == SPACE and data[u64(at)] < SPACE)


@inlined
def _cell(data: Array, start: int, end: int, reach: int, separator: int) -> tuple[int, int, int, bool]:
    """The span of the cell's content, where the cell ends, and whether a quote is still open at `reach`.

    A quoted cell may run past its line's `end`, as far as `reach`.
    """
    is_open = False
    if start < end and data[start] == QUOTE:
        close = _find(data, start + 1, reach, QUOTE)
        while close + 1 < reach and data[close + 1] == QUOTE:
            close = _find(data, close + 2, reach, QUOTE)
        is_open, after = close == reach, close + 1
        while after < reach and data[after] == SPACE != separator:
            after += 1
        if not is_open and (
            _ends_cell(data, after, reach, separator) or data[after] == LF or data[after] == CR
        ):
            return start + 1, close, after, False
    after = start if separator == SPACE else _find(data, start, end, separator)
    while separator == SPACE and after < end and data[after] > SPACE:
        after += 1
    stop = after
    while stop > start and data[stop - 1] <= SPACE:
        stop -= 1
    return start, stop, after, is_open


@inlined
def _is_gap(data: Array, start: int, stop: int) -> bool:
    return start == stop or (
        stop - start < 4 and i64(load_word(data, start) & low_bits(8 * (stop - start))) in _GAPS
    )


@kernel
def parse_records(
    data: Array, starts: Array, ends: Array, reaches: Array, separator: int, decimal: int, targets: Array,
    least_cells: int, numbers: Array, spans: Array,
) -> tuple[Array, Array, Array]:  # fmt: skip
    """Joins lines into records, and gives each one's start, end and state.

    Fills a row of `numbers` and of `spans` for each record that is long enough to hold those cells. A quote that
    opens on a line must close before that line's reach.
    """
    record_starts, record_ends, states = starts.copy(), ends.copy(), np.zeros(len(starts), np.int8)
    line = count = row = 0
    while line < len(starts):
        at = record_starts[count] = starts[line]
        end, state = ends[line], PARSED
        for column in range(len(targets)):
            target = targets[column]
            at = after = skip_blanks(data, at, end, separator)
            value, is_plain_number = np.nan, False
            if target >= 0:
                value, after = parse_float(data, at, decimal)
                is_plain_number = (
                    after <= end and not np.isnan(value) and _ends_cell(data, after, end, separator)
                )
            if not is_plain_number:
                start, stop, after, is_open = _cell(data, at, end, reaches[line], separator)
                state = UNCLOSED if is_open else state
                while after > end:
                    line, end = line + 1, ends[line + 1]
                if target >= 0:
                    value, parsed = parse_float(data, start, decimal)
                    if parsed != stop or np.isnan(value):
                        value, state = (
                            np.nan,
                            max(state, HAS_GAPS if _is_gap(data, start, stop) else DOUBTFUL),
                        )
                elif target != IGNORED:
                    spans[row, TEXT - target, 0], spans[row, TEXT - target, 1] = start, stop
            if target >= 0:
                numbers[row, u64(target)] = value
            if after == end and column + 1 < least_cells:
                state = max(state, DOUBTFUL)
            at = min(after + 1, end)
        while at < end and (data[at] <= SPACE or data[at] == separator):
            at += 1
        record_ends[count], states[count] = end, max(state, DOUBTFUL * (at < end))
        row += end - record_starts[count] + 1 >= numbers.shape[1] + spans.shape[1]
        line, count = line + 1, count + 1
    return record_starts[:count], record_ends[:count], states[:count]


@kernel
def split_cells(data: Array, starts: Array, ends: Array, separators: Array) -> tuple[Array, Array]:
    """Split each span into cells, at the span's own separator.

    Returns each span's offset among the cells, and a row for each cell with its start and its end. Only the
    tokeniser can tell how many cells there are, so it grows its own buffer.
    """
    offsets = np.zeros(len(starts) + 1, np.int64)
    cells = np.empty((2 * len(starts) + 1, 2), np.int64)
    count = 0
    for span in range(len(starts)):
        at = starts[span]
        end = ends[span]
        separator = separators[span]
        while at <= end:
            if count == len(cells):
                cells = np.concatenate((cells, cells))
            at = skip_blanks(data, at, end, separator)
            cells[count, 0], cells[count, 1], after, _ = _cell(data, at, end, end, separator)
            at = after + 1
            count += 1
        offsets[span + 1] = count
    return offsets, cells[:count]


@kernel
def find_first_cells(data: Array, starts: Array, ends: Array, separator: int) -> tuple[Array, Array, Array]:
    """Return the start and the end of each span's first cell, and where the rest of the span starts."""
    cell_starts = np.empty(len(starts), np.int64)
    cell_ends = np.empty(len(starts), np.int64)
    rest_starts = np.empty(len(starts), np.int64)
    for span in range(len(starts)):
        end = ends[span]
        at = skip_blanks(data, starts[span], end, separator)
        cell_starts[span], cell_ends[span], after, _ = _cell(data, at, end, end, separator)
        rest_starts[span] = min(after + 1, end)
    return cell_starts, cell_ends, rest_starts


@kernel
def count_bytes(data: Array, starts: Array, ends: Array, lowest: int, highest: int) -> Array:
    """How many bytes of each span lie from `lowest` to `highest`."""
    counts = np.empty(len(starts), np.int64)
    for span in range(len(starts)):
        count = 0
        for at in range(u64(starts[span]), u64(ends[span])):
            count += (data[at] >= lowest) & (data[at] <= highest)
        counts[span] = count
    return counts


@kernel
def undouble_quotes(data: Array, starts: Array, ends: Array) -> Array:
    """Turns each quoted cell's "" into ", in place, and gives the cells' new ends."""
    new_ends = ends.copy()
    for cell in range(len(starts)):
        start, end = starts[cell], ends[cell]
        if start > 0 and data[start - 1] == QUOTE:
            at = filled = _find(data, start, end, QUOTE)
            while at < end:
                byte = data[u64(at)]
                data[u64(filled)], filled, at = byte, filled + 1, at + 1 + (byte == QUOTE)
            new_ends[cell] = filled
    return new_ends
