"""One side's vectors, from an array or from a field of its records."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Matrix, Scratch
from dmtool.errors import require
from dmtool.io import Batch, Mapper, Request, Split, by_batch
from dmtool.io.columns import LIST, MISSING
from dmtool.io.fields import Field
from dmtool.io.scan import Scan
from dmtool.io.schema import NUMBERS
from dmtool.io.vectors import LARGEST_VALUE, largest_of
from dmtool.jobs.lsh.corpus import Corpus, Mapped, scan_side
from dmtool.jobs.lsh.documents import Side, documents_of, request_for, vector_field


def read_side(engine: Engine, side: Side) -> Scan[Mapped]:
    """Each part's result is its rows. They have no columns if none of its records has a vector."""
    return scan_side(engine, side, partial(_plan, engine.scratch, replace(side, splits=())), "Reading")


def matrix_of(scratch: Scratch, sides: Sequence[Corpus]) -> Matrix:
    """Holds every file, of either side, to the first one's dimensions."""
    blocks = [block for side in sides for block in side.blocks if len(block.mapped)]
    width = next((block.mapped.result.shape[1] for block in blocks if block.mapped.result.shape[1]), 2)
    for block in blocks:
        own, name = block.mapped.result.shape[1], block.split.shards[0].name
        require(own != 1, f"{name} has one number a record, not a vector")
        require(own in (0, width), f"{name} has {own} dimensions, where the records before have {width}")
    parts = (block.mapped.result for block in blocks)
    return Matrix.of(
        (own if own.shape[1] else scratch.allocate((len(own), width), np.float32) for own in parts), width
    )


def _plan(scratch: Scratch, side: Side, split: Split) -> Mapper[Mapped]:
    schema, request = split.schema, request_for(split.schema, side.settings)
    if schema.format == "npy":
        require(set(schema.types) == {NUMBERS}, f"{schema.source}: expected rows of numbers")
        request = Request(range(schema.width))
    return by_batch(request, partial(_read_batch, scratch, side, vector_field(schema, side.settings)))


def _read_batch(scratch: Scratch, side: Side, field: Field | None, batch: Batch) -> Mapped:
    if field:
        batch.numbers = _vectors_in(batch, field)
    if not largest_of(batch.numbers) <= LARGEST_VALUE:
        is_sound = (np.abs(batch.numbers.astype(float)) <= LARGEST_VALUE).all(axis=1)
        batch.reject(~is_sound, "a value of the vector is no number, NaN or infinite")
    documents = documents_of(batch, side.settings)
    rows = scratch.store(batch.numbers)[0] if batch.stored is None else batch.stored
    return Mapped.of(scratch, side, batch, documents, rows, np.asarray(batch.numbers.any(axis=1)))


def _vectors_in(batch: Batch, field: Field) -> Array:
    """A null or an empty list gives zeros, which match nothing."""
    column, is_absent = field.column_in(batch), np.ones(len(batch), bool)
    is_absent[column.rows] = False
    batch.reject(
        is_absent & (batch.kinds(field.column, -1) != MISSING), f"the field {field.name!r} is missing"
    )
    items = column.items()[1]
    lengths = np.bincount(items.rows, minlength=len(batch))
    is_other = (
        ~np.isin(column.kinds(), (LIST, MISSING))
        & (lengths[column.rows] == 0)
        & (batch.schema.format != "csv")
    )
    batch.reject(column.rows[is_other], f"the field {field.name!r} is no list of numbers")
    width = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
    batch.reject(
        (lengths > 0) & (lengths != width),
        lambda row: f"{lengths[row]} values, where most vectors have {width}",
    )
    values, is_whole = items.numbers(), lengths == width
    if is_whole.all():
        return values.reshape(len(batch), width)
    rows = np.zeros((len(batch), width), values.dtype)
    rows[is_whole] = values[is_whole[items.rows]].reshape(-1, width)
    return rows
