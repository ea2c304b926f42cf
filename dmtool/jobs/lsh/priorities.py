"""Which of several duplicates --keep prefers: the one of the highest priority, and among equals the first."""

from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from dmtool.engine import Array
from dmtool.io import Batch, Schema, Strings
from dmtool.io.columns import GROUPED, Cells, as_number, is_missing
from dmtool.io.fields import Field


def by_length(texts: Strings) -> Array:
    """In characters."""
    return (texts.lengths - texts.count(0x80, 0xBF)).astype(float)


def by_field(batch: Batch, field: Field, is_highest_best: bool) -> Array:
    """Rejects the records whose value is neither a number nor a date. One that has no value comes last."""
    cells, schema = field.texts(batch, numbers_are_text=True, is_needed=False), batch.schema
    values = Cells.of(cells).numbers() if schema.decimal == "." else np.full(len(cells), np.nan)
    if len(others := np.flatnonzero(np.isnan(values) & (cells.lengths > 0))):
        distinct, codes = cells[others].categories()
        parsed = [_value(cell.strip(), schema) for cell in distinct]
        values[others] = np.array(parsed, float)[codes]
        batch.reject(
            others[np.array([value is None for value in parsed])[codes]],
            lambda record: (
                f"the field {field.name!r} holds {cells.raw(record).decode()[:40]!r}, "
                "which is neither a number nor a date such as 2024-01-31"
            ),
        )
    return np.where(np.isnan(values), -np.inf, values if is_highest_best else -values)


def _value(cell: str, schema: Schema) -> float | None:
    """A date counts by its seconds, in UTC unless it names a zone."""
    if is_missing(cell):
        return np.nan
    if (number := as_number(cell, schema.decimal, schema.has_thousands)) is not None:
        return number
    if not GROUPED.fullmatch(cell) and (number := as_number(cell, ",")) is not None:  # 1,234 could be either.
        return number
    with suppress(ValueError):
        moment = datetime.fromisoformat(cell.replace("/", "-").removesuffix(" UTC"))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
