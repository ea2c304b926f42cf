"""How a text table was saved: its separator, title lines, header, column types and decimal mark."""

import itertools
from bisect import bisect
from collections import Counter
from typing import NamedTuple

from dmtool.io.columns import is_number
from dmtool.io.formats.base import Format, InputSpec, Sniffed
from dmtool.io.schema import Schema, check_width
from dmtool.io.sniff.headers import (
    Rows,
    commented_header,
    count_heading_rows,
    named_header,
    refuse_doubtful_header,
)
from dmtool.io.sniff.numbers import number_marks
from dmtool.io.sniff.sample import Sample
from dmtool.io.sniff.separators import lone_column_separator, shows_quoting, table_separator
from dmtool.io.sniff.types import column_type

# Of a sample's rows, only those within the file's first EXAMINED_BYTES are looked at, but at least LEAST_ROWS. These
# are rules of thumb, which bound the time that Python spends on the cells of a wide table.
EXAMINED_BYTES = 1 << 17
LEAST_ROWS = 50


class _Heading(NamedTuple):
    """What stands above a table's records.

    Attributes:
        row_count: How many of the sample's rows are titles and the header.
        names: The names of the columns, if there is a header.
        end: The offset in the file at which the records start.
    """

    row_count: int
    names: tuple[str, ...] | None
    end: int


def sniff_table(format: Format, sample: Sample, spec: InputSpec) -> Sniffed:
    """Return the schema of a text table, and where its records start.

    Args:
        format: The format for the schema.
        sample: The table's first lines.
        spec: What the job reads. Its options --header and --decimal overrule what the lines show. Prose would confuse
            the guesses, so the line that names any `text_column` is the header. Otherwise a header shows by having
            words above numbers.
    """
    options = spec.options
    text_column = spec.text_column
    sample = sample.without_idle_lines()
    if not sample.lines:
        return Sniffed(Schema(sample.name, format))
    sample = sample[: max(bisect(sample.ends, EXAMINED_BYTES), LEAST_ROWS)]

    header = named_header(sample, text_column) if text_column and options.header is not False else None
    if header is None:
        separator = table_separator(sample)
        rows = _rows_with_last_gaps(sample, separator)
        width = _usual_width(rows[len(rows) // 2 :])
        check_width(width, sample.name)
        heading_rows = count_heading_rows(rows, width)
    else:
        is_one_column = header.separator not in sample.lines[header.line]
        separator = lone_column_separator(sample) if is_one_column else header.separator
        rows = _rows_with_last_gaps(sample, separator)
        width = len(rows[header.line])
        check_width(width, sample.name)
        heading_rows = header.line + 1

    heading = _heading(sample, separator, rows, width, heading_rows, options.header)
    records = rows[heading.row_count :]
    names = heading.names
    # A header may be wider than most records, whose last cells are then empty. It sets the width if it has a name
    # for each of those further columns.
    if names is not None and (not records or all(names[width:])):
        width = len(names)
    check_width(width, sample.name)

    marks = number_marks(records, separator, sample.name, spec)
    schema = Schema(
        sample.name,
        format,
        width,
        names=None if names is None else names[:width],
        types=_column_types(records, width, names),
        blank=_blank_columns(records, width, names),
        separator=separator,
        decimal=marks.decimal,
        has_thousands=marks.has_thousands,
        is_decimal_known=marks.is_decimal_known,
        shows_quoting=shows_quoting(sample, separator, width),
    )
    return Sniffed(schema, heading.end)


def _rows_with_last_gaps(sample: Sample, separator: str) -> Rows:
    """Return the sample's cells. A record such as `1,2,,` is as wide as the others, but the title `Sales,,,` is not."""
    rows = sample.rows(separator)
    if separator in ("", " "):
        return rows
    width = max(map(len, rows))
    have_records_started = False
    padded_rows = []
    for line, row in zip(sample.lines, rows, strict=True):
        if len(row) == width or any(map(is_number, row[1:])):
            have_records_started = True
        lacking = width - len(row)
        if have_records_started and line.endswith(separator * lacking):
            row = row + [""] * lacking
        padded_rows.append(row)
    return padded_rows


def _usual_width(rows: Rows) -> int:
    ((width, _),) = Counter(map(len, rows)).most_common(1)
    return width


def _heading(
    sample: Sample, separator: str, rows: Rows, width: int, row_count: int, user_header: bool | None
) -> _Heading:
    """Settle the header, given the `row_count` of rows that look like no records, and what the user says of it."""
    if row_count == 0 and user_header is not False:
        names = commented_header(sample, separator, width, is_sure=bool(user_header))
        if names:
            return _Heading(0, names, sample.comments_end)

    has_header = row_count > 0 and _is_wide_as_header(rows[row_count - 1], sample.lines[row_count - 1], width)
    if user_header is None:
        if has_header and rows[row_count:]:
            refuse_doubtful_header(rows[row_count - 1], rows[row_count:], sample.name)
    elif user_header and not has_header:  # The row that looked like the first record is the header.
        row_count += 1
        has_header = True
    elif has_header and not user_header:  # The row that looked like the header is the first record.
        row_count -= 1
        has_header = False

    end = sample.ends[row_count - 1] if row_count else 0
    if not has_header:
        return _Heading(row_count, None, end)
    header = rows[row_count - 1]
    unnamed_columns = ("",) * (width - len(header))
    return _Heading(row_count, (*unnamed_columns, *header), end)


def _is_wide_as_header(row: list[str], line: str, width: int) -> bool:
    """Return whether the row just above the records is wide enough to be their header, and so no title."""
    # R gives its row names no heading. Above two columns, only its quotes tell such a header from a title.
    is_from_r = len(row) == width - 1 and (width > 2 or '"' in line)
    return len(row) >= width or is_from_r


def _column_types(records: Rows, width: int, names: tuple[str, ...] | None) -> str:
    columns = itertools.zip_longest(*records, fillvalue="")
    types = []
    for column in range(width):
        name = names[column] if names else ""
        types.append(column_type(name, next(columns, ())))
    return "".join(types)


def _blank_columns(records: Rows, width: int, names: tuple[str, ...] | None) -> frozenset[int]:
    """Return the columns with neither a name nor values. One record is too few to tell."""
    if len(records) <= 1:
        return frozenset()
    filled = {column for row in [*records, names or ()] for column, cell in enumerate(row) if cell}
    return frozenset(range(width)) - filled
