"""Reads one side's vectors, from an array or a field of its records, or makes them of its pictures or texts."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Matrix, Scratch, Stored
from dmtool.errors import require
from dmtool.features.embedding.run import Embedded, embed_texts
from dmtool.features.embedding.source import Embedding
from dmtool.features.vectors import VectorCells, reject_unsound_rows
from dmtool.io import Batch, StringTable
from dmtool.io.scan import Scan
from dmtool.jobs.lsh.corpus import Corpus, require_shingled_alike
from dmtool.jobs.lsh.documents import RecordFields
from dmtool.jobs.lsh.mapping import BatchResult, MappedBatch, scan_side, store_batch
from dmtool.jobs.lsh.sides import Side, readable_twice

# Where no record has a vector, any width will do for the rows of zeros that stand for them.
_FALLBACK_DIMENSIONS = 2


def read_vectors(engine: Engine, side: Side) -> Scan[MappedBatch]:
    """Read a side. The result of each batch is its stored rows, which have no columns if it has no vector at all.

    With --embed, it is instead the batch's stored texts, for `embed_corpora`.
    """
    if (
        side.keeps_records or side.settings.text_field or side.settings.embed
    ):  # The report reads some texts again.
        side = readable_twice(engine, side)
    return scan_side(engine, side, partial(_read_batch, engine.scratch, side.without_splits()), "Reading")


def _read_batch(scratch: Scratch, side: Side, fields: RecordFields, batch: Batch) -> MappedBatch:
    if side.settings.embed:
        documents = fields.documents_in(batch)
        result = BatchResult(documents.texts.store(scratch), shingle_counts=documents.texts.lengths > 0)
        return store_batch(scratch, side, batch, documents, result)

    sizes = None
    # Either way, a null becomes a row of zeros, which matches nothing.
    if fields.vector and fields.source:
        batch.numbers, _, sizes = fields.source.vectors(scratch, batch, fields.vector)
    elif fields.vector:
        batch.numbers = VectorCells(batch, fields.vector).optional()
    reject_unsound_rows(batch, _explain_unsound_row)
    documents = fields.documents_in(batch, sizes)
    # Rows that can be used where they lie in the input file are not copied to scratch.
    rows = scratch.store(batch.numbers)[0] if batch.stored is None else batch.stored
    has_direction = np.asarray(batch.numbers.any(axis=1))
    return store_batch(scratch, side, batch, documents, BatchResult(rows, shingle_counts=has_direction))


def _explain_unsound_row(row: Array, place: int) -> str:
    return "a value of the vector is no number, NaN or infinite"


def embed_corpora(engine: Engine, embedding: Embedding, corpora: Sequence[Corpus]) -> Embedded:
    """Embed the texts of all the sides, and refuse a side that can then match nothing, since it would pass a gate."""
    require_shingled_alike(corpora)
    texts = StringTable.of(engine, [block.mapped.result for corpus in corpora for block in corpus.blocks])
    embedded = embed_texts(engine, embedding, texts)
    for corpus in corpora:
        require(
            not embedded.is_zero[corpus.items.start : corpus.items.stop].all(),
            f"{corpus.schema.source}: no record has a text that {embedding.name} can read; try a multilingual model",
        )
    return embedded


def matrix_of(scratch: Scratch, corpora: Sequence[Corpus]) -> Matrix:
    """Return the vectors of all the sides as one matrix, and refuse a file whose vectors differ from the first's."""
    blocks = [block for corpus in corpora for block in corpus.blocks if len(block)]
    widths = [block.mapped.result.shape[1] for block in blocks]
    dimensions = next((width for width in widths if width), _FALLBACK_DIMENSIONS)

    parts: list[Stored] = []
    for block, width in zip(blocks, widths, strict=True):
        name = block.split.shards[0].name
        require(width != 1, f"{name} has one number a record, not a vector")
        require(
            width in (0, dimensions),
            f"{name} has {width} dimensions, where the records before have {dimensions}",
        )
        parts.append(block.mapped.result if width else scratch.allocate((len(block), dimensions), np.float32))
    return Matrix.of(parts, dimensions)
