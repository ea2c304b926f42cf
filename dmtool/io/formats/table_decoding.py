"""Turns the bytes of a text table into a batch.

A kernel parses the ordinary records, and says which ones it is unsure of. Python looks at just those again, to read
rarer spellings or to explain what is wrong.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Array
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import Cells, is_missing
from dmtool.io.formats.lines import EMPTY_ROW, are_comments, lines_of, reject_undecodable
from dmtool.io.formats.number_cells import cell_value, explain_cell
from dmtool.io.schema import Schema
from dmtool.io.strings import Strings, separator_byte
from dmtool.kernels.bits import PADDING
from dmtool.kernels.tables import DOUBTFUL, HAS_GAPS, IGNORED, PARSED, TEXT, UNCLOSED, parse_records
from dmtool.kernels.text import LF, QUOTE

# A row whose first word is such as `Total:` or `Grand total`.
_TOTALS = re.compile(rb'[\s,;|"]*(?P<word>(grand )?(totals?|sum|average)\b:?)', re.IGNORECASE)


@dataclass(frozen=True)
class _ParsedTable:
    """What the kernel made of a text. Some of its records may yet turn out to be bad, or no records at all.

    Attributes:
        records: Each record's text.
        states: Each record's state, such as `PARSED` or `DOUBTFUL`.
        has_row: Which records have a row in `numbers` and `text_spans`. One too short for its cells has none.
        row_of: Each record's row there.
        numbers: Shape (rows, numeric columns).
        text_spans: Shape (rows, text columns, 2). Where each text starts and ends.
    """

    records: Strings
    states: Array
    has_row: Array
    row_of: Array
    numbers: Array
    text_spans: Array


def decode_table(data: Array, schema: Schema, request: Request, file_ends: Sequence[int]) -> Batch:
    """Return the good records of a text table, with the requested columns.

    Args:
        data: The text, which starts at a record, and then the padding that kernels need. It is changed.
        schema: How the table is laid out.
        request: The columns that the job wants.
        file_ends: The positions at which a file ends. If the text's end is not among them, its last record may go on
            in the next split. That record is then left out, and the tally's `stop` says where it starts.
    """
    stored_schema = replace(schema, width=schema.stored_width)
    text_columns = list(dict.fromkeys(request.columns))
    # Where numbers are wanted, a short row is bad, since its values might have slipped into the wrong columns.
    # Otherwise a row need only reach the last wanted column.
    least_cells = stored_schema.width if request.numbers else max(text_columns, default=0) + 1
    table = _parse(data, stored_schema, request.numbers, text_columns, least_cells, file_ends)
    starts = table.records.starts

    batch = Batch(stored_schema, starts, table.records)
    is_record = np.ones(len(batch), bool)
    text_end = len(data) - PADDING
    may_go_on = text_end not in file_ends and schema.separator != " "
    if may_go_on and (table.states == UNCLOSED).any():
        # The records from the first unclosed quote on are left to the next split. Marking them as not good, without
        # `reject`, keeps them out of this tally.
        first_unclosed = table.states.argmax()  # UNCLOSED is the highest state.
        batch.tally.stop = int(starts[first_unclosed])
        is_record = starts < batch.tally.stop
        batch.is_good = is_record.copy()

    reject_undecodable(batch)
    # An empty row such as `,,,` must not pass for a record, where empty cells are no fault in themselves.
    if not request.numbers:
        _accept_unless_empty(table, PARSED)
    elif request.allows_gaps:
        _accept_unless_empty(table, HAS_GAPS)
    batch.reject((table.states == UNCLOSED) & ~are_comments(batch.records), "a quote is never closed")
    if request.numbers and not schema.is_literal:
        _reject_totals(batch, file_ends)
    _reject_joined_rows(batch)

    doubtful = np.flatnonzero(((table.states != PARSED) | ~table.has_row) & batch.is_good)
    is_record[doubtful] = False
    for record, values in _reconsider(batch, doubtful, request, least_cells).items():
        is_record[record] = True
        table.numbers[table.row_of[record]] = values
    batch.keep(is_record)

    # A slice spares a copy of the numbers in the usual case, where every record is good.
    is_all_kept = len(batch) == len(starts)
    rows = slice(len(batch)) if is_all_kept else table.row_of[starts.searchsorted(batch.positions)]
    batch.schema = schema
    batch.numbers = table.numbers[rows]
    for place, column in enumerate(text_columns):
        cell_starts, cell_ends = table.text_spans[rows, place].T
        batch.columns[column] = Cells.of(Strings(data, cell_starts, cell_ends).unquoted())
    return batch


def rows_of(lines: Strings, separator: str) -> list[list[str]]:
    """Return each line's cells, unquoted and stripped, but for the empty ones at its end."""
    offsets, strings = lines.split(separator_byte(separator))
    cells = [cell.strip() for cell in strings.tolist()]
    rows = [cells[start:end] for start, end in itertools.pairwise(offsets.tolist())]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    return rows


def is_remark(line: str) -> bool:
    """Return whether a line that did not parse is a comment. A spreadsheet's #N/A is a bad value, not a comment."""
    first_word = re.split(r"[\s,;|]", line.lstrip(), maxsplit=1)[0]
    return first_word.startswith(("#", "%")) and not is_missing(first_word)


def _parse(
    data: Array,
    schema: Schema,
    number_columns: Sequence[int],
    text_columns: list[int],
    least_cells: int,
    file_ends: Sequence[int],
) -> _ParsedTable:
    """Run the kernel, which joins lines into records, parses their numbers and finds their texts."""
    lines = lines_of(data)
    # Where spaces part the cells, `# note` would parse as the id `#` and a cell.
    if schema.separator == " " and not schema.is_literal:
        lines = lines[~are_comments(lines)]

    # A column's target tells the kernel where its cells go: i for column i of the numbers, TEXT - i for the texts.
    targets = np.full(schema.width, IGNORED)
    targets[list(number_columns)] = range(len(number_columns))
    targets[text_columns] = TEXT - np.arange(len(text_columns))

    # A row may be wide, so a record gets one only if it has a byte for each wanted cell. That bounds the memory.
    wanted_cells = len(number_columns) + len(text_columns)
    most_rows = min(len(lines), len(data) // max(wanted_cells, 1)) + 1
    numbers = np.empty((most_rows, len(number_columns)))
    text_spans = np.zeros((most_rows, len(text_columns), 2), np.int64)

    # A quote must close within its file, or where spaces part the cells, within its line.
    if schema.separator == " ":
        quote_limits = lines.ends
    else:
        limits = np.array([*file_ends, len(data) - PADDING])
        quote_limits = limits[limits.searchsorted(lines.ends)]

    # Quotes that are ordinary characters are hidden from the kernel while it runs.
    literal_quotes = np.flatnonzero(data == QUOTE) if schema.is_literal else np.empty(0, int)
    data[literal_quotes] = ord("'")
    separator = separator_byte(schema.separator)
    starts, ends, states = parse_records(
        *lines.spans, quote_limits, separator, ord(schema.decimal), targets, least_cells, numbers, text_spans
    )
    data[literal_quotes] = QUOTE

    has_row = ends - starts + 1 >= wanted_cells
    row_of = has_row.cumsum() - has_row
    return _ParsedTable(Strings(data, starts, ends), states, has_row, row_of, numbers, text_spans)


def _accept_unless_empty(table: _ParsedTable, state: int) -> None:
    """Mark the records in this state as parsed, unless all their wanted cells are empty.

    Those may be empty rows, which are no records, so they become doubtful.
    """
    accepted = np.flatnonzero(table.states == state)
    table.states[accepted] = PARSED
    spans = table.text_spans[table.row_of[accepted]]
    without_texts = accepted[(spans[:, :, 0] == spans[:, :, 1]).all(axis=1)]
    has_no_numbers = np.isnan(table.numbers[table.row_of[without_texts]]).all(axis=1)
    table.states[without_texts[has_no_numbers]] = DOUBTFUL


def _reconsider(
    batch: Batch, doubtful: Array, request: Request, least_cells: int
) -> dict[int, list[float | None]]:
    """Read the doubtful records in Python, and return the numbers of the good ones, by record.

    Empty rows are counted, comments are left out, and the rest are marked as bad.
    """
    if not len(doubtful):
        return {}
    schema = batch.schema
    lines = batch.records[doubtful]
    rows = rows_of(lines, schema.separator)
    numbers = {}
    causes = {}
    for record, line, cells, is_comment in zip(
        doubtful.tolist(), lines.tolist(), rows, are_comments(lines), strict=True
    ):
        if not cells:
            batch.tally.empty_rows += 1
            continue

        cell_count = len(cells)
        if least_cells > 1:
            cell_count += _empty_last_cells(line, schema.separator, request.allows_gaps)
        has_enough_cells = cell_count >= least_cells
        if has_enough_cells and len(cells) <= schema.width:
            cells += [""] * (schema.width - len(cells))
            values = [cell_value(cells[column], schema, request.allows_gaps) for column in request.numbers]
            if None not in values:
                numbers[record] = values
                continue
            column = request.numbers[values.index(None)]
            cause = explain_cell(cells[column], column, schema, request.hint)
        else:
            cause = (
                f"{len(cells)} columns, where the {'header' if schema.names else 'table'} has {schema.width}"
            )

        # A line such as `#12,x` is a bad record, and no comment, if its first cell could be an id or a label.
        may_start_with_id = 0 in request.columns and has_enough_cells and not is_comment
        if may_start_with_id or not is_remark(line):
            causes[record] = cause
    batch.reject(np.array(list(causes), int), causes.__getitem__)
    return numbers


def _empty_last_cells(line: str, separator: str, allows_gaps: bool) -> int:
    """Return how many empty cells to count at a line's end, which `rows_of` has left out.

    If gaps are not allowed, at most one counts. A row such as `1,2,` is then said to have an empty column, and not
    too few columns.
    """
    if allows_gaps:
        return len(line) - len(line.rstrip(separator))
    return int(line.endswith(separator))


def _reject_totals(batch: Batch, file_ends: Sequence[int]) -> None:
    """Mark a file's last row as bad if its first cell is a word such as `Total`, as under a spreadsheet's rows."""
    records = batch.records
    file_bounds = [0, *records.starts.searchsorted(file_ends).tolist()]
    for first, end in itertools.pairwise(file_bounds):
        from_the_end = range(end - 1, first, -1)  # The first row is left out, since it has none to total.
        last = next((record for record in from_the_end if records.raw(record).strip(EMPTY_ROW)), None)
        if last is None or not batch.is_good[last]:
            continue
        totals = _TOTALS.match(records.raw(last))
        if totals is None:
            continue
        (cells,) = rows_of(records[last : last + 1], batch.schema.separator)
        first_cell = next(cell for cell in cells if cell)
        if first_cell.encode() != totals["word"]:
            continue
        # If another row starts with such a word too, it is a plain label.
        if not any(_TOTALS.match(records.raw(record)) for record in range(first, last)):
            batch.reject(np.array([last]), f"{first_cell!r} looks like a row of totals, not a record")


def _reject_joined_rows(batch: Batch) -> None:
    """Mark as bad a record of TSV whose lines would each be a whole row.

    TSV is often written with no quoting. A text may then start with a quote that one in a later row seems to close.
    """
    schema = batch.schema
    if schema.separator != "\t" or schema.width <= 1:
        return
    joined_rows = []
    for record in np.flatnonzero(batch.records.count(LF)):
        lines = batch.records.raw(record).splitlines()
        if all(line.count(b"\t") == schema.width - 1 for line in lines if line):
            joined_rows.append(record)
    batch.reject(np.array(joined_rows, int), "a quote joins lines that each look like a whole row")
