"""Priorities for --keep. Of several duplicates, the one with the highest stays, and among equals the first."""

from datetime import UTC, datetime

import numpy as np

from dmtool.engine import Array
from dmtool.io import Batch, Schema, Strings
from dmtool.io.columns import GROUPED, Cells, as_number, is_missing
from dmtool.io.fields import Field

# In UTF-8, every byte of a character but its first lies in this range.
_CONTINUATION_BYTES = 0x80, 0xBF
# A refusal quotes no more of a value than this many characters.
_QUOTED_CHARACTERS = 40


def priorities_by_length(texts: Strings) -> Array:
    """Return the length of each text in characters."""
    return (texts.lengths - texts.count(*_CONTINUATION_BYTES)).astype(float)


def priorities_by_field(batch: Batch, field: Field, *, is_highest_best: bool) -> Array:
    """Return each record's priority by a field of numbers or dates, and reject the records that have anything else.

    A record that has no value comes last.
    """
    cells = field.texts(batch, numbers_are_text=True, is_needed=False)
    # Plain numbers are parsed all at once, and only the other cells one by one.
    values = Cells.of(cells).numbers() if batch.schema.decimal == "." else np.full(len(cells), np.nan)
    unparsed = np.flatnonzero(np.isnan(values) & (cells.lengths > 0))

    def explain(record: int) -> str:
        cell = cells.raw(record).decode()[:_QUOTED_CHARACTERS]
        return f"the field {field.name!r} holds {cell!r}, which is neither a number nor a date such as 2024-01-31"

    if len(unparsed):
        distinct_cells, codes = cells[unparsed].categories()
        parsed = [_number_or_date(cell.strip(), batch.schema) for cell in distinct_cells]
        values[unparsed] = np.array(parsed, float)[codes]
        is_bad = np.array([value is None for value in parsed])
        batch.reject(unparsed[is_bad[codes]], explain)

    priorities = values if is_highest_best else -values
    return np.where(np.isnan(priorities), -np.inf, priorities)


def _number_or_date(cell: str, schema: Schema) -> float | None:
    """Return a cell's number, or its date in seconds. A gap gives NaN, and anything else None."""
    if is_missing(cell):
        return np.nan
    number = as_number(cell, schema.decimal, schema.has_thousands)
    # A comma is taken for a decimal one, unless it could also part thousands, as in 1,234.
    if number is None and not GROUPED.fullmatch(cell):
        number = as_number(cell, ",")
    if number is not None:
        return number

    try:
        moment = datetime.fromisoformat(cell.replace("/", "-").removesuffix(" UTC"))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        return None
