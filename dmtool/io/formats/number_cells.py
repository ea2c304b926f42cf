"""Cells of text in a column of numbers. They mean the same in a text table as in Arrow's column of strings."""

import numpy as np

from dmtool.engine import Array
from dmtool.io.batch import Batch, Request, Tally
from dmtool.io.columns import (
    TRUTH_VALUES,
    UNIT,
    Cells,
    as_formatted_number,
    bare_number,
    is_gap,
    is_missing,
    is_number,
)
from dmtool.io.schema import Schema, quoted_column
from dmtool.io.strings import Strings


def parse_number_cells(batch: Batch, request: Request, column: int, cells: Strings) -> Array:
    """Return the numbers in a column's cells, one for each record, and mark as bad the records that have none."""
    schema = batch.schema
    numbers = Cells.of(cells).numbers(schema.decimal, schema.has_thousands)
    note_units(batch.tally, schema, column, cells[~np.isnan(numbers)])
    doubtful = np.flatnonzero(np.isnan(numbers))
    if not len(doubtful):
        return numbers

    distinct, codes = cells[doubtful].categories()
    values = [cell_value(cell.strip(), schema, request.allows_gaps) for cell in distinct]
    numbers[doubtful] = np.array(values, float)[codes]
    is_bad = np.array([value is None for value in values])[codes]
    is_bad[is_bad] = ~take_words(batch, request, column, doubtful[is_bad], cells)
    batch.reject(
        doubtful[is_bad],
        lambda row: explain_cell(cells.raw(row).decode().strip(), column, schema, request.hint),
    )
    return numbers


def note_units(tally: Tally, schema: Schema, column: int, cells: Strings) -> None:
    """Tell the client which units, such as $ or %, stand in these cells of a column. They must all be numbers."""
    # Most columns have no unit, and this spares Python a look at them. All units but $ and % lie beyond ASCII.
    unit_bytes = cells.count(ord("$")) + cells.count(ord("%")) + cells.count(0x80, 0xFF)
    if units := set(UNIT.findall(" ".join(cells[unit_bytes > 0].tolist()))):
        tally.units[quoted_column(schema, column)] = sorted(units)


def take_words(batch: Batch, request: Request, column: int, rows: Array, cells: Strings) -> Array:
    """Put into `batch.words` the allowed words in these rows of a column, which have neither numbers nor gaps.

    Returns:
        Whether each of the rows has such a word.
    """
    distinct, codes = cells[rows].categories()
    is_word = np.array(
        [is_allowed_word(cell.strip(), column, batch.schema, request) for cell in distinct], bool
    )[codes]
    if is_word.any():
        batch.words[column] = (batch.positions[rows[is_word]], cells[rows[is_word]])
    return is_word


def is_allowed_word(cell: str, column: int, schema: Schema, request: Request) -> bool:
    """Return whether a cell that gave no number is a word that the request allows.

    An infinity or a number with the wrong decimal mark is no word. Nor is the column's heading, which shows that files
    were joined with their headers.
    """
    if column not in request.may_have_words or is_missing(cell) or is_number(bare_number(cell)):
        return False
    return not schema.names or cell != schema.names[column]


def cell_value(cell: str, schema: Schema, allows_gaps: bool) -> float | None:
    """Return a cell's number, NaN for a gap that is allowed, or None if the cell makes its record bad.

    A table that may have gaps may also have truth values, as it could in JSON or Parquet.
    """
    if allows_gaps and (is_gap(cell) or cell.lower() in TRUTH_VALUES):
        return TRUTH_VALUES.get(cell.lower(), np.nan)
    return as_formatted_number(cell, schema.decimal, schema.has_thousands)


def explain_cell(cell: str, column: int, schema: Schema, hint: str) -> str:
    """Return why a cell is no number. The `hint` follows if it is a word."""
    where = quoted_column(schema, column)
    if not cell:
        return f"{where} is empty"
    if is_number(bare_number(cell)):
        return f"{where} holds {cell!r}, but the decimal mark is {schema.decimal!r} (see --decimal)"
    word = cell.lower().lstrip("+-")
    if word == "nan":
        return f"{where} is NaN"
    if word in ("inf", "infinity"):
        return f"{where} is infinite"
    return f"{where} holds {cell[:40]!r}, which is not a number{hint}"
