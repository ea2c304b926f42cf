"""The saved ids and texts of one batch of an index.

The file is a series of small Zstandard frames, so that one document can be read without the rest. After them comes a
table of int64 with two rows: each frame's first document and its first byte, each followed by the total.

A frame starts with three int32 arrays, which have the lengths of its ids, the lengths of its texts, and 1 for each
duplicate. Then come its ids, and then its texts, end to end.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Stored, offsets_of
from dmtool.io import Batch, Request, Schema, Shard, Split, Strings, whole_file
from dmtool.io.columns import Cells, Column
from dmtool.io.compression import compressed, decompressed
from dmtool.io.formats.lines import TEXT_COLUMN
from dmtool.io.sources import blaming_input
from dmtool.io.strings import padded
from dmtool.jobs.lsh.corpus import CorpusBlock
from dmtool.jobs.lsh.documents import PRIORITY_COLUMN
from dmtool.jobs.lsh.formats import ID_COLUMN, holds_shingles
from dmtool.jobs.lsh.names import ItemNames
from dmtool.pairs.packing import is_run_start

# Smaller frames compress worse, and larger ones take longer to get one document from. The size is a rule of thumb.
FRAME_BYTES = 1 << 16
# A task reads this many frames, which hold about 4 MiB.
TASK_FRAMES = 64
# A frame starts with this many int32 arrays, which are called its head.
_HEAD_ARRAYS = 3
_HEAD_BYTES_PER_DOCUMENT = 4 * _HEAD_ARRAYS


class Fate(IntEnum):
    """Whether a record of a batch is saved, and as what."""

    LEFT_OUT = 0
    KEPT = 1
    DUPLICATE = 2


class _FrameTable(NamedTuple):
    """Where each frame starts, in documents and in bytes, and where the last one ends."""

    first_documents: Array
    first_bytes: Array


@dataclass(frozen=True)
class SavedBatch:
    """The manifest's entry for one batch. The names of its fields are part of the index's format.

    Attributes:
        file: The name of its file in the index's folder.
        digest: What tells it from other batches.
        keep: The --keep that chose its documents.
        first: The number in the index of its first document.
        documents: The number of its records that are saved.
        records: The number of records that it came with.
        frames: The number of frames in the file.
        size: The size of the file in bytes.
    """

    file: str
    digest: str
    keep: str
    first: int
    documents: int
    records: int
    frames: int
    size: int

    def load(self, folder: str) -> tuple[Array, _FrameTable]:
        """Map the file, and return its bytes and its table of frames."""
        content = Stored(os.path.join(folder, self.file), 0, np.dtype(np.uint8), (self.size,)).load()
        table_bytes = 2 * 8 * (self.frames + 1)  # The table has two rows of int64.
        return content, _FrameTable(*content[-table_bytes:].view(np.int64).reshape(2, -1))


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
            ids, texts, is_duplicate = self._unpack(self.documents.load()[batch.positions])
        batch.columns = {
            TEXT_COLUMN: Cells.of(texts),
            ID_COLUMN: Cells.of(ids),
            # A kept document beats any new one, and a duplicate may replace none.
            PRIORITY_COLUMN: Column.of(np.where(is_duplicate, np.nan, np.inf)),
        }
        if not self.with_duplicates:
            batch.keep(~is_duplicate)
        yield batch

    def _unpack(self, documents: Array) -> "_Unpacked":
        """Decompress the frames that hold these documents into one buffer, and find the documents in it."""
        content, (first_documents, first_bytes) = self.batch.load(self.folder)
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
        id_lengths, text_lengths, duplicate_marks = np.hstack(heads)
        id_ends, text_ends = np.hstack(ends)
        return _Unpacked(
            ids=Strings(buffer, id_ends - id_lengths, id_ends),
            texts=Strings(buffer, text_ends - text_lengths, text_ends),
            is_duplicate=duplicate_marks != 0,
        )


class _Unpacked(NamedTuple):
    ids: Strings
    texts: Strings
    is_duplicate: Array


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
        start, stop = documents.searchsorted([batch.first, batch.first + batch.documents])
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
    frames: list[_FrameSize] = []
    with whole_file(path) as output:
        output.write_pieces(engine, partial(_frames_of_block, names), blocks, "Indexing", frames.extend)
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
    ids = names.of(block.items.start + rows)
    texts = _with_plain_lists(block.texts(rows), block.split.schema)
    head = np.array([ids.lengths, texts.lengths, fates[rows] == Fate.DUPLICATE], np.int32)

    document_starts = offsets_of(ids.lengths + texts.lengths + _HEAD_BYTES_PER_DOCUMENT)[:-1]
    cuts = np.flatnonzero(is_run_start(document_starts // FRAME_BYTES)).tolist()
    frames = []
    sizes = []
    for start, stop in itertools.pairwise([*cuts, len(rows)]):
        pieces = head[:, start:stop], ids[start:stop].joined(), texts[start:stop].joined()
        frame = compressed(b"".join(piece.tobytes() for piece in pieces), ".zst")
        frames.append(frame)
        sizes.append(_FrameSize(stop - start, len(frame)))
    return b"".join(frames), sizes


def _with_plain_lists(texts: Strings, schema: Schema) -> Strings:
    """Return lists of shingles with spaces between them, however this batch separates them. Texts stay as they are."""
    if not holds_shingles(schema.format) or schema.list_separator == " ":
        return texts
    texts = texts.packed()
    punctuation = f'{schema.list_separator}"[]'.encode()
    texts.data[np.isin(texts.data, list(punctuation))] = ord(" ")
    return texts
