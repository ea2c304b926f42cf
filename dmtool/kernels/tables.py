"""Lines of separated cells, to numbers and spans of text."""

from typing import Any

import numpy as np

from dmtool.kernels.jit import inlined, kernel, u64
from dmtool.kernels.numbers import parse_float
from dmtool.kernels.text import QUOTE, SPACE
from dmtool.storage import Array

IGNORED = -1  # A column's target: this, a place among the numbers, or TEXT - i for the i-th text.
TEXT = -2


@inlined
def skip_blanks(data: Array, at: int, end: int, separator: int) -> int:
    """A separator other than a space is no blank, even a tab."""
    while at < end and data[u64(at)] <= SPACE and (separator == SPACE or data[u64(at)] != separator):
        at += 1
    return at


@inlined
def _text_cell(data: Array, at: int, end: int, separator: int) -> tuple[int, int, int]:
    """The span of the cell's content, and where the cell ends: past `end` if its quote never closes."""
    start = at
    if at < end and data[at] == QUOTE:
        at += 1
        while at < end and (data[at] != QUOTE or data[at + 1] == QUOTE):
            at += 1 + (data[at] == QUOTE)
        return start + 1, min(at, end), at + 1
    stop, at = _bare_cell(data, at, end, separator)
    return start, stop, at


@inlined
def _bare_cell(data: Array, start: int, end: int, separator: int) -> tuple[int, int]:
    at = start
    while at < end and (data[at] > SPACE if separator == SPACE else data[at] != separator):
        at += 1
    stop = at
    while stop > start and data[stop - 1] <= SPACE:
        stop -= 1
    return stop, at


@inlined
def _ends_cell(data: Array, at: int, end: int, separator: int) -> Any:
    return at == end or data[u64(at)] == separator or (separator == SPACE and data[u64(at)] < SPACE)


@kernel
def parse_rows(
    data: Array,
    starts: Array,
    ends: Array,
    separator: int,
    decimal: int,
    targets: Array,
    numbers: Array,
    spans: Array,
) -> Array:
    """Fills a row of `numbers` and of `spans` for each line. Marks the lines that it is not sure of."""
    is_doubtful = np.zeros(len(starts), np.bool_)
    for line in range(len(starts)):
        at, end, doubt = starts[line], ends[line], False
        for column in range(len(targets)):
            target = targets[column]
            at = skip_blanks(data, at, end, separator)
            if target >= 0:
                value, after = parse_float(data, at, decimal)
                if not (after <= end and _ends_cell(data, after, end, separator)):  # Quoted or padded.
                    start, stop, after = _text_cell(data, at, end, separator)
                    value, parsed = parse_float(data, start, decimal)
                    doubt |= parsed != stop
                numbers[line, u64(target)] = value
                doubt |= np.isnan(value)
            else:
                start, stop, after = _text_cell(data, at, end, separator)
                if target != IGNORED:
                    spans[line, TEXT - target, 0], spans[line, TEXT - target, 1] = start, stop
            if after < end and _ends_cell(data, after, end, separator):
                at = after + 1
            else:
                at, doubt = end, doubt | (after != end) | (column + 1 < len(targets))
        while at < end and (data[at] <= SPACE or data[at] == separator):
            at += 1
        is_doubtful[line] = doubt or at < end
    return is_doubtful


@kernel
def first_cells(data: Array, starts: Array, ends: Array, separator: int) -> tuple[Array, Array, Array]:
    """The span of each line's first cell, and where the rest of the line starts."""
    firsts, lasts, rests = np.empty((3, len(starts)), np.int64)
    for line in range(len(starts)):
        start, end = skip_blanks(data, starts[line], ends[line], separator), ends[line]
        first, last, after = _text_cell(data, start, end, separator)
        if not (after <= end and _ends_cell(data, after, end, separator)):  # A quote that only starts a word.
            first, (last, after) = start, _bare_cell(data, start, end, separator)
        firsts[line], lasts[line], rests[line] = first, last, min(after + 1, end)
    return firsts, lasts, rests
