"""One side's vectors, from an array or from a field of its records."""

from dataclasses import replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch
from dmtool.errors import require
from dmtool.io import Batch, Mapper, Request, Split, by_batch
from dmtool.io.columns import MISSING
from dmtool.io.fields import Field
from dmtool.io.scan import Scan
from dmtool.io.schema import NUMBERS
from dmtool.io.vectors import LARGEST_VALUE, largest_of
from dmtool.jobs.lsh.corpus import Mapped, scan_side
from dmtool.jobs.lsh.documents import Side, documents_of, request_for, vector_field


class VectorReader:
    """Holds every file, of either side, to the first one's dimensions."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self.dimensions = engine, 0

    def read(self, side: Side) -> Scan[Mapped]:
        """Each part's result is its rows."""
        return scan_side(self._engine, side, partial(self._plan, replace(side, splits=())), "Reading")

    def _plan(self, side: Side, split: Split) -> Mapper[Mapped]:
        schema = split.schema
        request, field, width = (
            request_for(schema, side.settings),
            vector_field(schema, side.settings),
            schema.width,
        )
        if schema.format == "npy":
            require(set(schema.types) == {NUMBERS}, f"{schema.source}: expected rows of numbers")
            request = Request(range(width))
        elif field:
            lengths = (
                np.bincount(field.column_in(batch).items()[1].rows) for batch in split.batches(request)
            )
            counts = next((np.bincount(found[found > 0]) for found in lengths if found.any()), None)
            require(
                counts is not None or self.dimensions,
                f"{schema.source}: no first record has a vector in {field.name!r}",
            )
            width = self.dimensions if counts is None else int(counts.argmax())
        require(width != 1, f"{schema.source} has one number a record, not a vector")
        self.dimensions = self.dimensions or width
        require(
            width in (0, self.dimensions),
            f"{schema.source} has {width} dimensions, where the files before it have {self.dimensions}",
        )
        return by_batch(request, partial(_read_batch, self._engine.scratch, side, field, self.dimensions))


def _read_batch(scratch: Scratch, side: Side, field: Field | None, width: int, batch: Batch) -> Mapped:
    if field:
        batch.numbers = _vectors_in(batch, field, width)
    if not largest_of(batch.numbers) <= LARGEST_VALUE:
        is_sound = (np.abs(batch.numbers.astype(float)) <= LARGEST_VALUE).all(axis=1)
        batch.reject(~is_sound, "a value of the vector is no number, NaN or infinite")
    documents = documents_of(batch, side.settings)
    rows = scratch.store(batch.numbers)[0] if batch.stored is None else batch.stored
    return Mapped.of(scratch, side, batch, documents, rows, np.asarray(batch.numbers.any(axis=1)))


def _vectors_in(batch: Batch, field: Field, width: int) -> Array:
    """A null or an empty list gives zeros, which match nothing."""
    column, is_absent = field.column_in(batch), np.ones(len(batch), bool)
    is_absent[column.rows] = False
    batch.reject(
        is_absent & (batch.kinds(field.column, -1) != MISSING), f"the field {field.name!r} is missing"
    )
    items = column.items()[1]
    lengths = np.bincount(items.rows, minlength=len(batch))
    batch.reject(
        (lengths > 0) & (lengths != width),
        lambda row: f"{lengths[row]} values, where most vectors have {width}",
    )
    values, is_whole = items.numbers(), lengths == width
    if is_whole.all():
        return values.reshape(-1, width)
    rows = np.zeros((len(batch), width), values.dtype)
    rows[is_whole] = values[is_whole[items.rows]].reshape(-1, width)
    return rows
