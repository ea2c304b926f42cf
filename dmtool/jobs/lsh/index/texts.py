"""A batch's saved ids and texts: small Zstandard frames, and then a table of each frame's first document and byte.

A frame has three int32 columns (the ids' lengths, the texts', and a mark on duplicates), the ids, and the texts.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Stored, offsets_of
from dmtool.io import Batch, Request, Schema, Shard, Split, Strings, whole_file
from dmtool.io.columns import Cells, Column
from dmtool.io.compression import compressed, decompressed
from dmtool.io.formats.lines import ID_COLUMN, TEXT_COLUMN
from dmtool.io.sources import reading
from dmtool.io.strings import padded
from dmtool.jobs.lsh.corpus import Block, Corpus, Names
from dmtool.jobs.lsh.documents import PRIORITY_COLUMN

FRAME_BYTES = 1 << 16  # Smaller ones pack worse, and larger ones take longer to get one document from.
TASK_FRAMES = 64
LEFT_OUT, KEPT, DUPLICATE = range(3)  # What becomes of a record.


@dataclass(frozen=True)
class SavedBatch:
    file: str
    digest: str
    keep: str
    first: int  # The number of its first document in the index.
    documents: int
    records: int  # All that it came with, saved or not.
    frames: int
    size: int

    def load(self, folder: str) -> tuple[Array, Array]:
        """The frames' bytes, and their table."""
        content = Stored(os.path.join(folder, self.file), 0, np.dtype(np.uint8), (self.size,)).load()
        return content, content[-16 * (self.frames + 1) :].view(np.int64).reshape(2, -1)


@dataclass(frozen=True)
class SavedDocuments(Split):
    folder: str
    batch: SavedBatch
    documents: Stored  # By their numbers in the batch.
    with_duplicates: bool

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        batch, pieces, columns = (
            Batch(self.schema, np.arange(len(self.documents)) if only is None else only),
            [],
            [],
        )
        wanted, size = self.documents.load()[batch.positions], 0
        with reading(os.path.join(self.schema.source, self.batch.file)):
            content, (firsts, offsets) = self.batch.load(self.folder)
            frames = firsts.searchsorted(wanted, "right") - 1
            for frame in np.unique(frames).tolist():
                pieces.append(decompressed(content[offsets[frame] : offsets[frame + 1]], ".zst"))
                head = np.frombuffer(pieces[-1], np.int32, 3 * (firsts[frame + 1] - firsts[frame])).reshape(
                    3, -1
                )
                ends, rows = (
                    size + head.nbytes + head[:2].cumsum().reshape(2, -1),
                    wanted[frames == frame] - firsts[frame],
                )
                columns.append(np.concatenate([ends - head[:2], ends, head[2:]])[:, rows])
                size += len(pieces[-1])
        data, (id_starts, text_starts, id_ends, text_ends, is_duplicate) = (
            padded(b"".join(pieces)),
            np.hstack(columns),
        )
        batch.columns = {
            TEXT_COLUMN: Cells.of(Strings(data, text_starts, text_ends)),
            ID_COLUMN: Cells.of(Strings(data, id_starts, id_ends)),
            PRIORITY_COLUMN: Column.of(np.where(is_duplicate, np.nan, np.inf)),
        }
        batch.keep((is_duplicate == 0) | self.with_duplicates)
        yield batch


def split_saved(
    engine: Engine,
    schema: Schema,
    folder: str,
    batches: Sequence[SavedBatch],
    documents: Array,
    with_duplicates: bool,
) -> Iterator[Split]:
    """For these documents of the index, which ascend."""
    for batch in batches:
        own = (
            documents[slice(*documents.searchsorted([batch.first, batch.first + batch.documents]))]
            - batch.first
        )
        if len(own):
            (stored,), frames = engine.scratch.store(own), batch.load(folder)[1][0].searchsorted(own, "right")
            cuts = np.flatnonzero(np.diff(frames, prepend=-1))[::TASK_FRAMES].tolist()
            for start, stop in itertools.pairwise([*cuts, len(own)]):
                yield SavedDocuments(
                    schema, (Shard(schema.source),), folder, batch, stored[start:stop], with_duplicates
                )


def save_texts(engine: Engine, path: str, corpus: Corpus, fates: Stored) -> tuple[int, int]:
    """`fates` has one for each item of the corpus. Gives the number of frames and of bytes."""
    frames: list[tuple[int, int]] = []
    with whole_file(path) as output:
        make = partial(_frames, corpus.names, fates)
        output.write_pieces(engine, make, corpus.blocks, "Indexing", frames.extend)
        table = np.array([offsets_of([frame[column] for frame in frames]) for column in range(2)])
        ending = bytes(-table[1, -1] % 8) + table.tobytes()
        output.write(ending)
        output.sync()
    return len(frames), int(table[1, -1]) + len(ending)


def _frames(names: Names, all_fates: Stored, block: Block) -> tuple[bytes, list[tuple[int, int]]]:
    """And each frame's number of documents and of bytes."""
    fates = all_fates[block.items.start - names.items.start : block.items.stop - names.items.start].load()
    if not len(rows := np.flatnonzero(fates != LEFT_OUT)):
        return b"", []
    ids, texts = names.of(block.items.start + rows), _with_plain_lists(block.texts(rows), block.split.schema)
    head = np.array([ids.lengths, texts.lengths, fates[rows] == DUPLICATE], np.int32)
    cuts = np.flatnonzero(
        np.diff(offsets_of(head[0] + head[1] + 12)[:-1] // FRAME_BYTES, prepend=-1)
    ).tolist()
    parts = list(map(slice, cuts, [*cuts[1:], len(rows)]))
    frames = [
        compressed(
            b"".join(piece.tobytes() for piece in (head[:, part], ids[part].joined(), texts[part].joined())),
            ".zst",
        )
        for part in parts
    ]
    return b"".join(frames), [
        (part.stop - part.start, len(frame)) for part, frame in zip(parts, frames, strict=True)
    ]


def _with_plain_lists(texts: Strings, schema: Schema) -> Strings:
    """Lists of shingles are saved with spaces, however each batch separates them."""
    if schema.format == "shingles" and schema.list_separator != " ":
        texts = texts.packed()
        texts.data[np.isin(texts.data, list(f'{schema.list_separator}"[]'.encode()))] = ord(" ")
    return texts
