"""The saved ids and texts of one batch of an index.

The file is a series of small Zstandard frames, so that one document can be read without the rest. After them comes a
table of int64 with two rows: each frame's first document and its first byte, each followed by the total.

A frame starts with three int32 arrays, which have the lengths of its ids, the lengths of its texts, and the marks of
its documents. Then come its ids, and then its texts, end to end.
"""

import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Stored, batched, offsets_of
from dmtool.engine.base import Task
from dmtool.errors import require
from dmtool.io import Batch, Request, Schema, Shard, Split, Strings, whole_file
from dmtool.io.columns import Cells, Column
from dmtool.io.compression import compressed, decompressed
from dmtool.io.formats.lines import ID_COLUMN, TEXT_COLUMN
from dmtool.io.sources import blaming_input
from dmtool.io.strings import padded
from dmtool.jobs.lsh.corpus import CorpusBlock
from dmtool.jobs.lsh.documents import PRIORITY_COLUMN
from dmtool.jobs.lsh.formats import holds_shingles
from dmtool.jobs.lsh.names import ItemNames
from dmtool.pairs.packing import is_run_start

# Smaller frames compress worse, and larger ones take longer to get one document from. The size is a rule of thumb.
FRAME_BYTES = 1 << 16
# A task reads this many frames, which hold about 4 MiB.
TASK_FRAMES = 64
# A frame starts with this many int32 arrays, which are called its head.
_HEAD_ARRAYS = 3
_HEAD_BYTES_PER_DOCUMENT = 4 * _HEAD_ARRAYS

# These are the bits of a document's mark. One that had no id of its own is saved under its position.
IS_DUPLICATE = 1
IS_NAMED_BY_POSITION = 2
# JSON's readers keep whole numbers of up to this many bits exactly.
_JSON_INTEGER_BITS = 53


class Fate(IntEnum):
    """Whether a record of a batch is saved, and as what."""

    LEFT_OUT = 0
    KEPT = 1
    DUPLICATE = 2


class _FrameTable(NamedTuple):
    """Where each frame starts, in documents and in bytes, and where the last one ends."""

    first_documents: Array
    first_bytes: Array


class UnpackedDocuments(NamedTuple):
    """Some saved documents in memory. Their `marks` have the bits IS_DUPLICATE and IS_NAMED_BY_POSITION."""

    ids: Strings
    texts: Strings
    marks: Array


@dataclass(frozen=True)
class SavedBatch:
    """The manifest's entry for one batch. The names of its fields are part of the index's format.

    Attributes:
        name: What --batch calls it.
        file: The name of its file in the index's folder.
        digest: The digest of the ids and texts that it came with, in their order.
        keep: The --keep that chose its documents.
        first: The number in the index of its first document.
        documents: The number of its records that were saved, with any that have been removed since.
        first_position: The name of its first record, if that had no id.
        records: The number of records that it came with.
        frames: The number of frames in the file.
        size: The size of the file in bytes.
        content: The digest of its ids and texts in any order. Version 1 had none.
        paths: The hashes of the paths of each file that it came from. Version 1 had none.
        marks_positions: Whether its documents have the mark IS_NAMED_BY_POSITION, which version 1 lacked.
        removed: The `short_hashes` of the ids of its documents that have been removed.
        withheld: Those of the ids that were left out when it was saved again, since they had been removed before.
        has_lost_matches: Whether a batch that it was matched with has changed since, so that it cannot be rerun.
    """

    name: str
    file: str
    digest: str
    keep: str
    first: int
    documents: int
    first_position: int
    records: int
    frames: int
    size: int
    content: str | None = None
    paths: list[str] | None = None
    marks_positions: bool = True
    removed: list[int] = field(default_factory=list)
    withheld: list[int] = field(default_factory=list)
    has_lost_matches: bool = False

    @property
    def numbers(self) -> range:
        """The numbers of its documents in the index."""
        return range(self.first, self.first + self.documents)

    def load(self, folder: str) -> tuple[Array, _FrameTable]:
        """Map the file, and return its bytes and its table of frames."""
        content = Stored(os.path.join(folder, self.file), 0, np.dtype(np.uint8), (self.size,)).load()
        table_bytes = 2 * 8 * (self.frames + 1)  # The table has two rows of int64.
        table = _FrameTable(*content[-table_bytes:].view(np.int64).reshape(2, -1))
        # Each frame has a checksum of its own, but the table has none.
        is_sound = table.first_documents[-1] == self.documents and (np.diff(table) > 0).all()
        require(is_sound, f"{folder} is damaged: the end of {self.file} has changed")
        return content, table

    def documents_in(self, folder: str, frames: Sequence[int]) -> Array:
        """Return the numbers in the batch of the documents of some consecutive frames."""
        _, table = self.load(folder)
        return np.arange(table.first_documents[frames[0]], table.first_documents[frames[-1] + 1])

    def unpack(self, folder: str, documents: Array) -> UnpackedDocuments:
        """Decompress the frames that hold these documents into one buffer, and find the documents in it."""
        content, (first_documents, first_bytes) = self.load(folder)
        frame_of_document = first_documents.searchsorted(documents, "right") - 1
        frames = []
        heads = []
        ends = []
        buffer_size = 0
        for number in np.unique(frame_of_document).tolist():
            frame = decompressed(content[first_bytes[number] : first_bytes[number + 1]], ".zst")
            count = first_documents[number + 1] - first_documents[number]
            head = np.frombuffer(frame, np.int32, _HEAD_ARRAYS * count).reshape(_HEAD_ARRAYS, count)
            # The texts follow the ids, so one running sum of the lengths gives the ends of both.
            frame_ends = buffer_size + head.nbytes + head[:2].cumsum().reshape(2, count)
            rows = documents[frame_of_document == number] - first_documents[number]
            frames.append(frame)
            heads.append(head[:, rows])
            ends.append(frame_ends[:, rows])
            buffer_size += len(frame)

        buffer = padded(b"".join(frames))
        id_lengths, text_lengths, marks = np.hstack(heads)
        id_ends, text_ends = np.hstack(ends)
        return UnpackedDocuments(
            ids=Strings(buffer, id_ends - id_lengths, id_ends),
            texts=Strings(buffer, text_ends - text_lengths, text_ends),
            marks=marks,
        )


@dataclass(frozen=True)
class SavedDocuments(Split):
    """Some documents of a saved batch, which are read as any other input is.

    Attributes:
        folder: The index's folder.
        batch: The batch that they are in.
        documents: Their numbers in the batch, in ascending order.
        with_duplicates: Whether to give those that were saved as duplicates too.
    """

    folder: str
    batch: SavedBatch
    documents: Stored
    with_duplicates: bool

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        batch = Batch(self.schema, np.arange(len(self.documents)) if only is None else only)
        with blaming_input(os.path.join(self.schema.source, self.batch.file)):
            ids, texts, marks = self.batch.unpack(self.folder, self.documents.load()[batch.positions])
        is_duplicate = marks & IS_DUPLICATE != 0
        batch.columns = {
            TEXT_COLUMN: Cells.of(texts),
            ID_COLUMN: Cells.of(ids),
            # A kept document beats any new one, and a duplicate may replace none.
            PRIORITY_COLUMN: Column.of(np.where(is_duplicate, np.nan, np.inf)),
        }
        if not self.with_duplicates:
            batch.keep(~is_duplicate)
        yield batch


def split_saved(
    engine: Engine,
    schema: Schema,
    folder: str,
    batches: Sequence[SavedBatch],
    documents: Array,
    *,
    with_duplicates: bool,
) -> Iterator[Split]:
    """Yield the splits that read some documents of an index.

    Args:
        engine: Has the scratch folder.
        schema: The schema of the splits.
        folder: The index's folder.
        batches: The batches to read from. Documents of any others are passed over.
        documents: The numbers of the documents in the index, in ascending order.
        with_duplicates: Whether to read those that were saved as duplicates too.
    """
    for batch in batches:
        start, stop = documents.searchsorted([batch.numbers.start, batch.numbers.stop])
        in_batch = documents[start:stop] - batch.first
        if not len(in_batch):
            continue
        (stored,) = engine.scratch.store(in_batch)
        _, table = batch.load(folder)
        frames = table.first_documents.searchsorted(in_batch, "right")
        cuts = np.flatnonzero(is_run_start(frames))[::TASK_FRAMES].tolist()
        for start, stop in itertools.pairwise([*cuts, len(in_batch)]):
            yield SavedDocuments(
                schema, (Shard(schema.source),), folder, batch, stored[start:stop], with_duplicates
            )


class _FrameSize(NamedTuple):
    documents: int
    bytes: int


def save_texts(
    engine: Engine, path: str, names: ItemNames, blocks: list[tuple[CorpusBlock, Stored]]
) -> tuple[int, int]:
    """Write the file of a batch, and return its number of frames and of bytes.

    Args:
        engine: Runs a task for each block.
        path: Where to write.
        names: The names of the batch's items, which are saved as their ids.
        blocks: The batch's blocks, each with the `Fate` of its every record.
    """
    return _write_frames(engine, path, partial(_frames_of_block, names), blocks)


def save_without(engine: Engine, folder: str, batch: SavedBatch, documents: Array, path: str) -> int:
    """Write a batch's file anew with these documents emptied, and return its size in bytes.

    The documents are given by their numbers in the batch. They and all the others keep their numbers and their frames.
    """
    tasks = batched(range(batch.frames), TASK_FRAMES)
    _, size = _write_frames(engine, path, partial(_frames_without, folder, batch, documents), tasks)
    return size


def short_hashes(ids: Strings) -> Array:
    """Return the hashes by which a manifest remembers the ids that were removed."""
    return (ids.hashes() >> np.uint64(64 - _JSON_INTEGER_BITS)).astype(np.int64)


def _write_frames(
    engine: Engine, path: str, make: Callable[[Task], tuple[bytes, list[_FrameSize]]], tasks: Sequence[Task]
) -> tuple[int, int]:
    """Write the frames that each task makes and then their table, and return the numbers of frames and of bytes."""
    frames: list[_FrameSize] = []
    with whole_file(path) as output:
        output.write_pieces(engine, make, tasks, "Indexing", frames.extend)
        first_documents = offsets_of([frame.documents for frame in frames])
        first_bytes = offsets_of([frame.bytes for frame in frames])
        frame_bytes = int(first_bytes[-1])
        padding = bytes(-frame_bytes % 8)  # The table is mapped as int64.
        ending = padding + first_documents.tobytes() + first_bytes.tobytes()
        output.write(ending)
        output.sync()
    return len(frames), frame_bytes + len(ending)


def _frames_of_block(names: ItemNames, task: tuple[CorpusBlock, Stored]) -> tuple[bytes, list[_FrameSize]]:
    """Return the frames of one block's saved records, end to end, and the size of each."""
    block, stored_fates = task
    fates = stored_fates.load()
    rows = np.flatnonzero(fates != Fate.LEFT_OUT)
    if not len(rows):
        return b"", []
    items = block.items.start + rows
    ids = names.of(items)
    texts = _with_plain_lists(block.texts(rows), block.split.schema)
    marks = np.where(fates[rows] == Fate.DUPLICATE, IS_DUPLICATE, 0)
    marks[names.ids.load()[items - names.items.start].lengths == 0] |= IS_NAMED_BY_POSITION

    document_starts = offsets_of(ids.lengths + texts.lengths + _HEAD_BYTES_PER_DOCUMENT)[:-1]
    cuts = np.flatnonzero(is_run_start(document_starts // FRAME_BYTES)).tolist()
    frames = []
    sizes = []
    for start, stop in itertools.pairwise([*cuts, len(rows)]):
        frame = _frame_of(ids[start:stop], texts[start:stop], marks[start:stop])
        frames.append(frame)
        sizes.append(_FrameSize(stop - start, len(frame)))
    return b"".join(frames), sizes


def _frames_without(
    folder: str, batch: SavedBatch, unwanted: Array, numbers: Sequence[int]
) -> tuple[bytes, list[_FrameSize]]:
    """Return some frames of a batch with the unwanted documents emptied, end to end, and the size of each."""
    content, table = batch.load(folder)
    frames = []
    sizes = []
    for number in numbers:
        documents = np.arange(table.first_documents[number], table.first_documents[number + 1])
        rows = np.flatnonzero(np.isin(documents, unwanted))
        if len(rows):
            ids, texts, marks = batch.unpack(folder, documents)
            nothing = Strings.empty(len(rows))
            frame = _frame_of(ids.replaced(rows, nothing), texts.replaced(rows, nothing), marks)
        else:
            frame = content[table.first_bytes[number] : table.first_bytes[number + 1]].tobytes()
        frames.append(frame)
        sizes.append(_FrameSize(len(documents), len(frame)))
    return b"".join(frames), sizes


def _frame_of(ids: Strings, texts: Strings, marks: Array) -> bytes:
    head = np.array([ids.lengths, texts.lengths, marks], np.int32)
    return compressed(head.tobytes() + ids.joined().tobytes() + texts.joined().tobytes(), ".zst")


def _with_plain_lists(texts: Strings, schema: Schema) -> Strings:
    """Return lists of shingles with spaces between them, however this batch separates them. Texts stay as they are."""
    if not holds_shingles(schema.format) or schema.list_separator == " ":
        return texts
    texts = texts.packed()
    punctuation = f'{schema.list_separator}"[]'.encode()
    texts.data[np.isin(texts.data, list(punctuation))] = ord(" ")
    return texts
