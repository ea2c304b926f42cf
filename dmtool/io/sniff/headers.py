"""Which of a text table's first lines are titles, which is its header, and where its records start."""

import itertools
from typing import NamedTuple

from dmtool.errors import InputError
from dmtool.io.columns import as_number, bare_number, is_number
from dmtool.io.formats.table_decoding import is_remark, rows_of
from dmtool.io.sniff.sample import MAX_TITLE_LINES, Sample, is_words
from dmtool.io.strings import Strings

Rows = list[list[str]]

# A first row of rising whole numbers is a header only if the rows below make it unlikely as a record. These are rules
# of thumb, which weigh losing a record against reading a header as one.
#
# If no cell below is a whole number, this many rows are enough to show it.
_LEAST_ROWS_OF_FRACTIONS = 5
# Among whole numbers, only `0,1,2,...` can be a header. It is one if it has this many cells.
_LEAST_LONG_COUNT = 10
# A shorter one is a header if at least this many rows stand below it, with at least this many distinct values in all.
_LEAST_VARIED_ROWS = 20
_LEAST_VARIED_VALUES = 21

_YEARS = range(1800, 2200)

# A longer run of digits is no column's number or year.
_MAX_HEADER_DIGITS = 19


class NamedHeader(NamedTuple):
    """A header that was found by the name of one of its columns: its place among the lines, and its separator."""

    line: int
    separator: str


def named_header(sample: Sample, name: str) -> NamedHeader | None:
    """Find the line near the top that has a cell with this name, in any letter case, and no numbers."""
    name = name.casefold()
    for place, line in enumerate(sample.lines[:MAX_TITLE_LINES]):
        if name not in line.casefold():
            continue
        for separator in "\t,;|":
            rows = sample.rows(separator)
            cells = [cell.casefold() for cell in rows[place]]
            if name not in cells or any(map(is_number, cells)):
                continue
            if not _is_record_with_name(rows, place, cells.index(name)):
                return NamedHeader(place, separator)
    return None


def commented_header(sample: Sample, separator: str, width: int, is_sure: bool) -> tuple[str, ...] | None:
    """Return the names in a comment above the records, as `numpy.savetxt` writes them, or None if it has none.

    Args:
        sample: The table's first lines.
        separator: The table's separator.
        width: The number of its columns.
        is_sure: Whether the user has said that there is a header.
    """
    (cells,) = rows_of(Strings.of([sample.last_comment.lstrip("# ")]), separator)
    if len(cells) != width or not is_words(cells):
        return None
    # Any remark might have as many words as the table has columns, so spaces alone show nothing.
    has_separators = separator != " " and width > 1
    has_usual_name = any(cell.lower() in ("id", "label") for cell in cells)
    return tuple(cells) if is_sure or has_separators or has_usual_name else None


def count_heading_rows(rows: Rows, width: int) -> int:
    """Return how many of a table's first rows are titles and a header. Most of its rows have `width` cells."""
    later_rows = [row for row in rows[len(rows) // 2 :] if len(row) == width]
    numeric_columns = [
        column
        for column in range(width)
        if 2 * sum(is_number(bare_number(row[column])) for row in later_rows) > len(later_rows)
    ]
    for place, row in enumerate(rows):
        below = rows[place + 1 :]
        if len(row) != width:
            if _is_title(row, below, width, numeric_columns):
                continue
            return place
        if _is_header_of_numbers(row, below):
            return place + 1
        if not numeric_columns:
            return place + 1 if _is_header_above_words(row, below) else place
        if not is_words([row[column] for column in numeric_columns]):
            return place
        # A second row of words is a bad record. But a single column cannot tell its titles from its header, so
        # there the search goes on.
        if width > 1:
            return place + 1
    return len(rows)


def refuse_doubtful_header(header: list[str], below: Rows, name: str) -> None:
    """Refuse a header of whole numbers that counts from 1, or lies among the values below. It may be a record."""
    if not all(cell.isdecimal() for cell in header) or _counts_from_zero(header):
        return
    values = [as_number(cell.replace(",", ".")) or 0 for row in below for cell in row]
    if header[:2] == ["1", "2"] or min(values) <= int(header[0]) <= int(header[-1]) <= max(values):
        raise InputError(
            f"{name}: its first row, {', '.join(header[:5])}, may be a header or a record; give --header or --no-header"
        )


def _is_record_with_name(rows: Rows, place: int, column: int) -> bool:
    """Return whether a row merely has the wanted name, such as `text`, for its category in this column.

    That is so if a full row stands above it, and at least half of the cells below are single words, unlike prose.
    """
    is_under_full_row = any(len(row) == len(rows[place]) for row in rows[:place])
    cells_below = [row[column] for row in rows[place + 1 :] if len(row) > column]
    single_words = sum(cell.isascii() and " " not in cell for cell in cells_below)
    return is_under_full_row and 2 * single_words >= len(cells_below)


def _is_title(row: list[str], below: Rows, width: int, numeric_columns: list[int]) -> bool:
    """Return whether a row of the wrong width is a title: words, a remark, or anything that stands above a header.

    Any other is a ragged record, which must not pass in silence.
    """
    if is_words([cell for cell in row if cell]) or (row and is_remark(row[0])):
        return True
    next_full_row = next((other for other in below if len(other) == width), None)
    if not next_full_row or not numeric_columns:
        return False
    return is_words([next_full_row[column] for column in numeric_columns])


def _is_header_above_words(row: list[str], below: Rows) -> bool:
    """Return whether a row is the header of a table with no numbers. None of a header's cells recurs in its column."""
    if len(row) == 1 and is_number(row[0]):
        return False
    return not any(
        cell == cell_below for other in below for cell, cell_below in zip(row, other, strict=False)
    )


def _is_header_of_numbers(row: list[str], below: Rows) -> bool:
    """Return whether a row is a header of rising whole numbers, such as pandas' `0,1,2` or `name,2019,2020,2021`."""
    columns = [column for column, cell in enumerate(row) if is_number(cell)]
    numbers = [row[column] for column in columns]
    cells_below = [[other[column] for column in columns] for other in below if len(other) == len(row)]
    if not (columns and cells_below and _are_rising(numbers)):
        return False
    # pandas leaves the heading of its row numbers empty, but no cell below it.
    if row[0] == "" and all(other[:1] != [""] for other in below):
        return True

    if _are_consecutive_years(numbers) and not all(map(_is_year, cells_below[0])):
        return True

    is_counting = _counts_from_zero(numbers)
    values_below = set(itertools.chain.from_iterable(cells_below))
    if not any(value.lstrip("-").isdigit() for value in values_below):
        least_numbers = 2 if is_counting else 3
        return len(cells_below) >= _LEAST_ROWS_OF_FRACTIONS and len(numbers) >= least_numbers

    is_long = len(numbers) >= _LEAST_LONG_COUNT
    is_above_varied_rows = (
        len(numbers) >= 3
        and len(cells_below) >= _LEAST_VARIED_ROWS
        and len(values_below) >= _LEAST_VARIED_VALUES
    )
    return is_counting and (is_long or is_above_varied_rows) and not _are_rising(cells_below[0])


def _is_year(cell: str) -> bool:
    return len(cell) == 4 and cell.isdecimal() and int(cell) in _YEARS


def _are_consecutive_years(cells: list[str]) -> bool:
    """Return whether some rising whole numbers are two or more years in a row."""
    return len(cells) > 1 and all(map(_is_year, cells)) and int(cells[-1]) - int(cells[0]) == len(cells) - 1


def _counts_from_zero(cells: list[str]) -> bool:
    return cells == [str(number) for number in range(len(cells))]


def _are_rising(cells: list[str]) -> bool:
    """Return whether the cells are whole numbers, each larger than the one before."""
    if not all(cell.isdecimal() and len(cell) <= _MAX_HEADER_DIGITS for cell in cells):
        return False
    return all(int(left) < int(right) for left, right in itertools.pairwise(cells))
