"""Text tables: CSV, TSV and their like."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dmtool.engine import Array
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import TRUTH_VALUES, Cells, as_number, is_gap, is_missing, is_number
from dmtool.io.formats.lines import EMPTY_ROW, are_comments, lines_of, reject_undecodable
from dmtool.io.schema import Schema
from dmtool.io.strings import Strings, separator_byte
from dmtool.kernels.bits import PADDING
from dmtool.kernels.tables import DOUBTFUL, HAS_GAPS, IGNORED, PARSED, TEXT, UNCLOSED, parse_records
from dmtool.kernels.text import LF, QUOTE

_TOTALS = re.compile(rb'[\s,;|"]*((grand )?(totals?|sum|average)\b:?)', re.IGNORECASE)


def decode_table(data: Array, schema: Schema, request: Request, file_ends: Sequence[int]) -> Batch:
    """`file_ends` are the positions at which a file ends."""
    lines, texts = lines_of(data), list(dict.fromkeys(request.columns))
    whole_schema, schema = schema, replace(schema, width=schema.width - schema.partitions)
    if schema.separator == " " and not schema.is_literal:  # A lone # is no id.
        lines = lines[~are_comments(lines)]
    quotes = np.flatnonzero(data == QUOTE if schema.is_literal else [])
    data[quotes] = ord("'")  # Hidden from the tokeniser.
    targets = np.full(schema.width, IGNORED)
    targets[list(request.numbers)], targets[texts] = range(len(request.numbers)), TEXT - np.arange(len(texts))
    # A row may end early only if nothing that it lacks could be taken for something else.
    least_cells = schema.width if request.numbers else max(texts, default=0) + 1
    wanted = len(request.numbers) + len(texts)
    rows = min(len(lines), len(data) // max(wanted, 1)) + 1  # Short lines get no row, which may be wide.
    numbers, spans = np.empty((rows, len(request.numbers))), np.zeros((rows, len(texts), 2), np.int64)
    marks = separator_byte(schema.separator), ord(schema.decimal)
    limits = np.array([*file_ends, len(data) - PADDING])  # A quote that one file leaves open ends with it.
    reaches = lines.ends if schema.separator == " " else limits[limits.searchsorted(lines.ends)]
    starts, ends, states = parse_records(*lines.spans, reaches, *marks, targets, least_cells, numbers, spans)
    data[quotes] = QUOTE

    batch = Batch(schema, starts, Strings(data, starts, ends))
    is_record, has_row = np.ones(len(batch), bool), ends - starts + 1 >= wanted
    if len(data) - PADDING not in file_ends and schema.separator != " " and (states == UNCLOSED).any():
        batch.tally.stop = int(starts[states.argmax()])  # The next split has the rest of this record.
        is_record = batch.is_good = starts < batch.tally.stop
    reject_undecodable(batch)
    row_of = has_row.cumsum() - has_row
    if request.allows_gaps or not request.numbers:  # Then a row of empty cells parses too.
        sure = np.flatnonzero(states == (HAS_GAPS if request.numbers else PARSED))
        blank = sure[(spans[row_of[sure], :, 0] == spans[row_of[sure], :, 1]).all(axis=1)]
        states[sure] = PARSED
        states[blank[np.isnan(numbers[row_of[blank]]).all(axis=1)]] = DOUBTFUL
    batch.reject((states == UNCLOSED) & ~are_comments(batch.records), "a quote is never closed")
    _reject_totals(batch, file_ends if request.numbers and not schema.is_literal else [])
    _reject_joined_rows(batch)
    doubtful = np.flatnonzero(((states > 0) | ~has_row) & batch.is_good)
    for record, values in zip(doubtful, _reconsider(batch, doubtful, request, least_cells), strict=True):
        is_record[record] = values is not None
        if values is not None:
            numbers[row_of[record]] = values
    batch.keep(is_record)
    kept = slice(len(batch)) if len(batch) == len(starts) else row_of[starts.searchsorted(batch.positions)]
    batch.schema, batch.numbers = whole_schema, numbers[kept]
    batch.columns = {c: Cells.of(Strings(data, *spans[kept, i].T).unquoted()) for i, c in enumerate(texts)}
    return batch


def rows_of(lines: Strings, separator: str) -> list[list[str]]:
    """Each line's cells, but for empty ones at its end."""
    offsets, strings = lines.split(separator_byte(separator))
    cells = [cell.strip() for cell in strings.tolist()]
    rows = [cells[start:end] for start, end in itertools.pairwise(offsets.tolist())]
    for row in rows:
        while row and not row[-1]:
            row.pop()
    return rows


def is_remark(line: str) -> bool:
    """For a line that is no record. A spreadsheet's #N/A is a value gone wrong, not a comment."""
    first = re.split(r"[\s,;|]", line.lstrip(), maxsplit=1)[0]
    return first.startswith(("#", "%")) and not is_missing(first)


def _reconsider(
    batch: Batch, doubtful: Array, request: Request, least_cells: int
) -> list[list[float | None] | None]:
    """The numbers of the records that the kernel left in doubt; None for one that is empty, a comment or bad."""
    if not len(doubtful):
        return []
    schema, lines, causes = batch.schema, batch.records[doubtful], {}
    found: list[list[float | None] | None] = []
    for record, line, cells, is_comment in zip(
        doubtful.tolist(), lines.tolist(), rows_of(lines, schema.separator), are_comments(lines), strict=True
    ):
        found.append(None)
        batch.tally.empty_rows += not cells
        empties = (
            len(line) - len(line.rstrip(schema.separator))
            if request.allows_gaps
            else line.endswith(schema.separator)
        )
        has_all = least_cells <= len(cells) + empties * (least_cells > 1)
        if not cells or (has_all and len(cells) <= schema.width):
            values = [
                _value(cell, schema, request.allows_gaps)
                for cell in (cells[c] if c < len(cells) else "" for c in request.numbers)
            ]
            if None not in values or not cells:
                found[-1] = values if cells else None
                continue
            column = request.numbers[values.index(None)]
            cause = _explain([*cells, ""][min(column, len(cells))], column, schema, request.hint)
        else:
            cause = (
                f"{len(cells)} columns, where the {'header' if schema.names else 'table'} has {schema.width}"
            )
        may_be_id = 0 in request.columns and has_all and not is_comment
        if may_be_id or not is_remark(line):
            causes[record] = cause
    batch.reject(np.array(list(causes), int), causes.__getitem__)
    return found


def _value(cell: str, schema: Schema, allows_gaps: bool) -> float | None:
    """A table that may have gaps may also have truth values, as it could in JSON or Parquet."""
    if allows_gaps and (is_gap(cell) or cell.lower() in TRUTH_VALUES):
        return TRUTH_VALUES.get(cell.lower(), np.nan)
    return as_number(cell, schema.decimal, schema.has_thousands)


def _explain(cell: str, column: int, schema: Schema, hint: str) -> str:
    place = (
        f"column {schema.names[column]!r}"
        if schema.names and schema.names[column]
        else f"column {column + 1}"
    )
    if not cell:
        return f"{place} is empty"
    if is_number(cell):
        return f"{place} holds {cell!r}, but the decimal mark is {schema.decimal!r} (see --decimal)"
    if cell.lower().lstrip("+-") in ("nan", "inf", "infinity"):
        return f"{place} is {'NaN' if 'nan' in cell.lower() else 'infinite'}"
    return f"{place} holds {cell[:40]!r}, which is not a number{hint}"


def _reject_totals(batch: Batch, file_ends: Sequence[int]) -> None:
    """A spreadsheet's last row may sum the others. A word that also starts another row is a plain label."""
    records = batch.records
    for first, end in itertools.pairwise([0, *records.starts.searchsorted(file_ends).tolist()]):
        last = next((line for line in range(end - 1, first, -1) if records.raw(line).strip(EMPTY_ROW)), None)
        if last and batch.is_good[last] and (word := _TOTALS.match(records.raw(last))):
            cell = next(filter(None, rows_of(records[last : last + 1], batch.schema.separator)[0]))
            if cell.encode() == word[1] and not any(
                _TOTALS.match(records.raw(line)) for line in range(first, last)
            ):
                batch.reject(np.array([last]), f"{cell!r} looks like a row of totals, not a record")


def _reject_joined_rows(batch: Batch) -> None:
    """TSV is often written with no quoting, and then a text may start with a quote that a later one ends."""
    if batch.schema.separator == "\t" and batch.schema.width > 1:
        several = np.flatnonzero(batch.records.count(LF))
        is_joined = [
            all(
                line.count(b"\t") == batch.schema.width - 1
                for line in batch.records.raw(record).splitlines()
                if line
            )
            for record in several
        ]
        batch.reject(
            several[np.array(is_joined, bool)], "a quote joins lines that each look like a whole row"
        )
