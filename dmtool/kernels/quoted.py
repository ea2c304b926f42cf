"""CSV records whose quoted cells may span lines."""

import numpy as np

from dmtool.kernels.bits import PADDING, mask_equal, trailing_zeros
from dmtool.kernels.jit import inlined, kernel, u64
from dmtool.kernels.text import CR, LF, QUOTE
from dmtool.storage import Array

START, END, LINE, CELLS, TEXT_START, TEXT_END, ID_START, ID_END = range(8)


@inlined
def _find(data: Array, at: int, size: int, a: int, b: int, c: int) -> int:
    while at < size:
        found = mask_equal(data, at, a) | mask_equal(data, at, b) | mask_equal(data, at, c)
        if found:
            return min(at + trailing_zeros(found), size)
        at += 64
    return size


@inlined
def _cell_end(data: Array, start: int, size: int, separator: int) -> int:
    """Past `size` if a quote is still open. A quote that closes in mid-cell was only text, as it may be in TSV."""
    if start < size and data[start] == QUOTE:
        at = _find(data, start + 1, size, QUOTE, QUOTE, QUOTE)
        while at + 1 < size and data[at + 1] == QUOTE:
            at = _find(data, at + 2, size, QUOTE, QUOTE, QUOTE)
        if at + 1 >= size or data[at + 1] in (separator, LF, CR):
            return at + 1
    return _find(data, start, size, separator, LF, CR)


@kernel
def find_records(data: Array, separator: int, text_column: int, id_column: int) -> tuple[Array, int]:
    """A row for each whole record, with the fields named above; and the lines that they take.

    END is past the line break. CELLS leaves out empty ones at the end, and is -1 for a row of nothing.
    """
    size, most = len(data) - PADDING, 1
    for at in range(size):
        most += data[u64(at)] == LF or data[u64(at)] == CR
    records, count, line, at = np.zeros((most, 8), np.int64), 0, 0, 0
    while at < size:
        record, column = records[count], 0
        record[START], record[LINE], record[CELLS] = at, line, -1
        while True:
            end = _cell_end(data, at, size, separator)
            if end > size:
                return records[:count], line
            if column == text_column:
                record[TEXT_START], record[TEXT_END] = at, end
            if column == id_column:
                record[ID_START], record[ID_END] = at, end
            column += 1
            if end > at or (record[CELLS] > 0 and column <= max(text_column, id_column) + 1):
                record[CELLS] = column
            at = end + 1
            if end == size or data[end] != separator:
                break
        at = record[END] = min(at + (data[end] == CR and data[end + 1] == LF), size)
        for byte in range(record[START], at):
            line += (data[u64(byte)] == LF) | ((data[u64(byte)] == CR) & (data[u64(byte + 1)] != LF))
        count += 1
    return records[:count], line
