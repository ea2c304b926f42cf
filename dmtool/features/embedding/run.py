"""Embeds all the texts of an input. That is by far a job's slowest step, so each distinct text is embedded once."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Matrix, Scratch, Stored, spans, spans_by_work
from dmtool.errors import Doubt
from dmtool.features.embedding.files import ModelFiles
from dmtool.features.embedding.runtime import runtime_of
from dmtool.features.embedding.source import Embedding
from dmtool.io import Strings, StringTable
from dmtool.kernels.hashing import factorise
from dmtool.wording import counted

if TYPE_CHECKING:  # Arrow is slow to import.
    from dmtool.features.embedding.cache import VectorCache

# Work is counted in bytes of text, and each text counts for this many more, for the tokens that mark its ends.
TEXT_WORK = 8
# These are the least and the most work for a task. A small model takes 0.5 s for the one, and 10 s for the other.
TASK_WORK = 1 << 14, 1 << 18
# The cache gets a file after about this much work. That bounds both the file's size and what a killed run loses.
CACHE_FILE_WORK = 1 << 21
# These are the least and the most rows for a task that only copies vectors.
COPY_ROWS = 1 << 13, 1 << 14


class Embedded(NamedTuple):
    """The vectors of some texts.

    Attributes:
        matrix: A row for each text. It has the length 1, or is zeros if the text is empty or cannot be read.
        notes: What the user should know.
        is_zero: A mark for each row of zeros.
    """

    matrix: Matrix
    notes: list[str]
    is_zero: Array


class _Part(NamedTuple):
    """The vectors of some of the distinct texts, and the places of those among all the distinct ones."""

    places: Array
    vectors: Stored


def embed_texts(engine: Engine, embedding: Embedding, table: StringTable) -> Embedded:
    """Return a vector for each of the texts, from the cache where that has it, and else from the model."""
    texts = table.load()
    if not len(texts):
        return Embedded(Matrix.of([], embedding.dimensions), [], np.zeros(0, bool))
    all_keys = texts.exact_hashes()
    first_rows, distinct_of_row = factorise(all_keys)
    keys = all_keys[first_rows]

    parts = []
    is_saved = np.zeros(len(keys), bool)
    cache = _open_cache(embedding)
    for places, vectors in cache.find(keys) if cache else ():
        parts.append(_Part(places, engine.scratch.store(vectors)[0]))
        is_saved[places] = True

    new_parts = _embed_distinct(engine, embedding, table, first_rows, np.flatnonzero(~is_saved))
    parts += _saved_in(cache, keys, texts[first_rows], new_parts) if cache else new_parts

    matrix, is_zero = _row_for_each_text(engine, parts, distinct_of_row, embedding.dimensions)
    notes: list[str] = []
    if is_saved.any():
        notes.append(f"--embed-cache had {is_saved.sum():,} of the {counted(len(keys), 'distinct text')}.")
    if unread := np.count_nonzero(is_zero & (texts.lengths > 0)):
        notes.append(
            Doubt(
                f"Texts that are blank, or at least half of whose tokens {embedding.name} does not know, "
                f"count as empty: {unread:,}."
            )
        )
    return Embedded(matrix, notes, is_zero)


def _open_cache(embedding: Embedding) -> "VectorCache | None":
    if not embedding.cache:
        return None
    from dmtool.features.embedding.cache import VectorCache

    return VectorCache(embedding.cache, embedding)


def _embed_distinct(
    engine: Engine, embedding: Embedding, table: StringTable, first_rows: Array, places: Array
) -> Iterator[_Part]:
    """Embed the distinct texts at these places. `first_rows` has the row in the table of each distinct text."""
    if not len(places):
        return
    assert embedding.files is not None, "a saved embedding must be opened again before it is used"
    files = embedding.files if engine.is_local else embedding.files.copied_to(engine.scratch)

    # A task gets texts of like lengths, so that it can fill its batches. The longest go first, so that no slow
    # task is left for the end.
    lengths = table.load().lengths[first_rows[places]]
    by_length = (-lengths).argsort(kind="stable")
    tasks = [places[by_length[span]] for span in spans_by_work(lengths[by_length] + TEXT_WORK, *TASK_WORK)]
    embed_rows = partial(_embed_rows, engine.scratch, files, table)
    vectors = engine.map_resumably(embed_rows, [first_rows[task] for task in tasks], "Embedding", len)
    for task_vectors, task in zip(vectors, tasks, strict=True):
        yield _Part(task, task_vectors)


def _embed_rows(scratch: Scratch, files: ModelFiles, table: StringTable, rows: Array) -> Stored:
    return scratch.store(runtime_of(files).embed(table.load()[rows].tolist()))[0]


def _saved_in(cache: "VectorCache", keys: Array, texts: Strings, parts: Iterator[_Part]) -> list[_Part]:
    """Gather the parts, and save them in the cache as they come. The keys and the texts are the distinct ones."""
    work = texts.lengths + TEXT_WORK

    def save(unsaved: list[_Part]) -> None:
        places = np.concatenate([part.places for part in unsaved])
        cache.add(keys[places], texts[places], np.concatenate([part.vectors.load() for part in unsaved]))

    saved: list[_Part] = []
    unsaved: list[_Part] = []
    for part in parts:
        unsaved.append(part)
        if sum(work[part.places].sum() for part in unsaved) >= CACHE_FILE_WORK:
            save(unsaved)
            saved += unsaved
            unsaved = []
    if unsaved:
        save(unsaved)
        saved += unsaved
    return saved


def _row_for_each_text(
    engine: Engine, parts: list[_Part], distinct_of_row: Array, dimensions: int
) -> tuple[Matrix, Array]:
    """Copy the distinct texts' vectors into the order of all the texts. Also mark the rows that are zeros."""
    distinct_vectors = Matrix.of((part.vectors for part in parts), dimensions)
    vector_of_distinct = np.concatenate([part.places for part in parts]).argsort()
    tasks = [vector_of_distinct[distinct_of_row[span]] for span in spans(len(distinct_of_row), *COPY_ROWS)]
    copies = list(engine.map(partial(_copy_rows, engine.scratch, distinct_vectors), tasks))
    matrix = Matrix.of((rows for rows, _ in copies), dimensions)
    return matrix, np.concatenate([is_zero for _, is_zero in copies])


def _copy_rows(scratch: Scratch, vectors: Matrix, rows: Array) -> tuple[Stored, Array]:
    taken = vectors.take(rows)
    return scratch.store(taken)[0], np.asarray(~taken.any(axis=1))
