"""Turns the bytes of a text table into a batch.

A kernel parses the ordinary records, and says which ones it is unsure of. Python looks at just those again, to read
rarer spellings or to explain what is wrong.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmtool.engine import Array
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import UNIT, Cells, is_missing
from dmtool.io.formats.lines import EMPTY_ROW, are_comments, reject_undecodable
from dmtool.io.formats.number_cells import cell_value, explain_cell, is_allowed_word, note_units
from dmtool.io.formats.table_records import HIDDEN_QUOTE, ParsedTable, TableText, WantedCells, parse_table
from dmtool.io.schema import Schema
from dmtool.io.strings import Strings, separator_byte
from dmtool.kernels.tables import DOUBTFUL, HAS_GAPS, PARSED, UNCLOSED

# A row whose first word is such as `Total:` or `Grand total`.
_TOTALS = re.compile(rb'[\s,;|"]*(?P<word>(grand )?(totals?|sum|average)\b:?)', re.IGNORECASE)


# Spark writes a quote inside a cell as this. That cannot be told from a cell that ends in a backslash, as a path may.
_ESCAPED_QUOTE = '\\"'
_BACKSLASH_CAUSE = (
    "a quote is escaped with a backslash, where CSV doubles it; in Spark, write with .option('escape', '\"')"
)


def decode_table(text: TableText, schema: Schema, request: Request) -> Batch:
    """Return the good records of a text table, with the requested columns. This changes the text.

    A record that may go on in the next split is left out, and the tally's `stop` says where it starts.
    """
    stored_schema = replace(schema, width=schema.stored_width)
    text_columns = list(dict.fromkeys(request.columns))
    # Where numbers are wanted, a short row is bad, since its values might have slipped into the wrong columns.
    # Otherwise a row need only reach the last wanted column.
    least_cells = stored_schema.width if request.numbers else max(text_columns, default=0) + 1
    # The kernel gives a column either as numbers or as text. If one is wanted as both, the texts take a second pass.
    is_one_pass = set(text_columns).isdisjoint(request.numbers)
    first_texts = text_columns if is_one_pass else sorted(set(text_columns) - set(request.numbers))
    table = parse_table(text, stored_schema, WantedCells(request.numbers, first_texts, least_cells))

    batch = Batch(stored_schema, table.records.starts, table.records)
    batch.tally.stop = table.stop
    reject_undecodable(batch)
    # An empty row such as `,,,` must not pass for a record, where empty cells are no fault in themselves.
    if not request.numbers:
        _accept_unless_empty(table, PARSED)
    elif request.allows_gaps:
        _accept_unless_empty(table, HAS_GAPS)
    batch.reject(
        (table.states == UNCLOSED) & ~are_comments(batch.records),
        lambda record: _explain_shape(batch.records.raw(record).decode(), schema, "a quote is never closed"),
    )
    if request.numbers and not schema.is_literal:
        _reject_totals(batch, text.file_ends)

    doubtful = np.flatnonzero(((table.states != PARSED) | ~table.has_row) & batch.is_good)
    is_record = np.ones(len(batch), bool)
    is_record[doubtful] = False
    for record, values in _reconsider(batch, table, doubtful, request, least_cells).items():
        is_record[record] = True
        table.numbers[table.row_of[record]] = values
    batch.keep(is_record)

    batch.schema = schema
    batch.numbers = table.numbers[_rows_of_batch(table, batch)]
    if not is_one_pass:
        table = parse_table(text, stored_schema, WantedCells([], text_columns, least_cells))
    rows = _rows_of_batch(table, batch)
    for place, column in enumerate(text_columns):
        cell_starts, cell_ends = table.text_spans[rows, place].T
        batch.columns[column] = Cells.of(Strings(text.data, cell_starts, cell_ends).unquoted())
    return batch


def rows_of(lines: Strings, separator: str) -> list[list[str]]:
    """Return each line's cells, unquoted and stripped, but for the empty ones at its end."""
    return [_without_empty_end(row) for row in whole_rows_of(lines, separator)]


def whole_rows_of(lines: Strings, separator: str) -> list[list[str]]:
    """Return all of each line's cells, unquoted and stripped."""
    offsets, strings = lines.split(separator_byte(separator))
    cells = [cell.strip() for cell in strings.tolist()]
    return [cells[start:end] for start, end in itertools.pairwise(offsets.tolist())]


def is_remark(line: str) -> bool:
    """Return whether a line that did not parse is a comment. A spreadsheet's #N/A is a bad value, not a comment."""
    first_word = re.split(r"[\s,;|]", line.lstrip(), maxsplit=1)[0]
    return first_word.startswith(("#", "%")) and not is_missing(first_word)


def _rows_of_batch(table: ParsedTable, batch: Batch) -> Array | slice:
    """Return the rows of the table's numbers and texts that belong to the records which a batch has kept."""
    # A slice spares a copy in the usual case, where every record is good.
    if len(batch) == len(table.records):
        return slice(len(batch))
    return table.row_of[table.records.starts.searchsorted(batch.positions)]


def _without_empty_end(row: list[str]) -> list[str]:
    end = len(row)
    while end and not row[end - 1]:
        end -= 1
    return row[:end]


def _accept_unless_empty(table: ParsedTable, state: int) -> None:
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
    batch: Batch, table: ParsedTable, doubtful: Array, request: Request, least_cells: int
) -> dict[int, list[float | None]]:
    """Read the doubtful records in Python, and return the numbers of the good ones, by record.

    Empty rows are counted, comments are left out, and the rest are marked as bad.
    """
    if not len(doubtful):
        return {}
    schema = batch.schema
    lines = batch.records[doubtful]
    rows = whole_rows_of(table.as_tokenised[doubtful], schema.separator)
    numbers = {}
    rows_with_units = {}
    causes = {}
    words: dict[int, dict[int, str]] = {}
    for record, line, row, is_comment in zip(
        doubtful.tolist(), lines.tolist(), rows, are_comments(lines), strict=True
    ):
        cells = _without_empty_end(row)
        if not cells:
            batch.tally.empty_rows += 1
            continue

        has_enough_cells = len(row) >= least_cells
        if has_enough_cells and len(cells) <= schema.width:
            cells += [""] * (schema.width - len(cells))
            values = [cell_value(cells[column], schema, request.allows_gaps) for column in request.numbers]
            if None in values and not is_remark(line):
                for place, column in enumerate(request.numbers):
                    if values[place] is None and is_allowed_word(cells[column], column, schema, request):
                        values[place] = np.nan
                        words.setdefault(column, {})[record] = cells[column].replace(HIDDEN_QUOTE, '"')
            if None not in values:
                numbers[record] = values
                if UNIT.search(line):
                    rows_with_units[record] = cells
                continue
            column = request.numbers[values.index(None)]
            cause = explain_cell(cells[column].replace(HIDDEN_QUOTE, '"'), column, schema, request.hint)
        else:
            yardstick = "header" if schema.names else "table"
            cause = _explain_shape(
                line, schema, f"{len(cells)} columns, where the {yardstick} has {schema.width}"
            )

        # A line such as `#12,x` is a bad record, and no comment, if its first cell could be an id or a label.
        may_start_with_id = 0 in request.columns and has_enough_cells and not is_comment
        if may_start_with_id or not is_remark(line):
            causes[record] = cause
    batch.reject(np.array(list(causes), int), causes.__getitem__)
    if rows_with_units:  # A wide table without units should not pay for a look at each of its columns.
        for column in request.numbers:
            with_words = words.get(column, {})
            spellings = {
                cells[column] for record, cells in rows_with_units.items() if record not in with_words
            }
            note_units(batch.tally, schema, column, Strings.of(spellings))
    for column, by_record in words.items():
        batch.words[column] = (batch.positions[list(by_record)], Strings.of(by_record.values()))
    return numbers


def _explain_shape(record: str, schema: Schema, symptom: str) -> str:
    """Return why a record's cells are amiss: the symptom, unless backslashes are its likely cause."""
    if _ESCAPED_QUOTE in record and schema.separator != "\t":
        return _BACKSLASH_CAUSE
    return symptom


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
