"""The map: each piece's items become band keys, spilled for the shuffle."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine.base import Engine
from dmtool.engine.shuffle import Run, shuffle, spill
from dmtool.errors import InputError
from dmtool.formats.corpora.documents import Collection, Documents, Fields, Spans
from dmtool.formats.corpora.ngrams import listed_shingles, ngrams
from dmtool.formats.corpora.read import collections
from dmtool.formats.inputs import Inputs
from dmtool.formats.lines import Ledger, Tally
from dmtool.formats.strings import StoredStrings, Strings
from dmtool.jobs.lsh.settings import DEFAULT_NGRAM, Settings
from dmtool.kernels.minhash import band_keys
from dmtool.storage import Array, Scratch, Stored, offsets_of

KEYS_PER_RUN = 1 << 22


@dataclass(frozen=True)
class Block:
    """What the map leaves of one piece. Shingles are not kept: the few candidates are read again."""

    collection: Collection  # Without its pieces.
    piece: Any
    shingle: Callable[[Spans], tuple[Array, Array]]
    tally: Tally
    band_runs: list[Run]
    id_run: Run
    ids: StoredStrings
    numbers: Stored
    shingle_counts: Stored
    empty: int

    def __len__(self) -> int:
        return len(self.numbers)

    def documents(self, which: Array) -> Documents:
        return self.collection.read(self.piece, self.numbers.load()[which])


class Corpus:
    """One side's items, signed and numbered in input order."""

    def __init__(self, engine: Engine, inputs: Inputs, fields: Fields, settings: Settings) -> None:
        self.engine, self.encoding = engine, inputs.encoding
        self.collections: list[Collection] = []
        self.blocks: list[Block] = []
        self._first_lines: list[int] = []
        ledger = Ledger(inputs.skip_bad)
        for collection in collections(engine, inputs, fields):
            self.collections.append(replace(collection, pieces=()))
            sign = partial(_sign, engine.scratch, settings, self.collections[-1])
            for block in engine.map(sign, collection.pieces, f"Signing {collection.name}"):
                self._first_lines.append(ledger.add(block.tally))
                self.blocks.append(replace(block, collection=self.collections[-1]))
        self.first_items = offsets_of(list(map(len, self.blocks)))
        self.size, self.skipped = int(self.first_items[-1]), ledger.skipped
        ledger.close(self.size)
        self.ids = Strings.joined(engine.scratch, [block.ids for block in self.blocks])
        gaps = [
            first + block.numbers.load().searchsorted(sorted(block.tally.bad))
            for first, block in zip(self.first_items, self.blocks, strict=False)
            if block.tally.bad
        ]
        self._gaps = np.concatenate([np.empty(0, int), *gaps])

    def names(self, items: Array) -> list[str]:
        """Ids, or for records that have none, their positions from 0."""
        names = self.ids.take(items)
        if all(names):
            return names
        positions = (items + self._gaps.searchsorted(items, "right")).tolist()
        return [name or str(position) for name, position in zip(names, positions, strict=True)]

    def text(self, item: int) -> str:
        index = int(self.first_items.searchsorted(item, "right")) - 1
        texts = self.blocks[index].documents(np.array([item - self.first_items[index]])).texts
        return texts.data[texts.starts[0] : texts.ends[0]].tobytes().decode(errors="replace")

    def refuse_repeated_ids(self) -> None:
        groups = shuffle(self.engine, [block.id_run for block in self.blocks], _keep_rows)
        suspects = np.sort(np.concatenate([np.empty(0, int), *groups]))
        first_use: dict[str, int] = {}
        for batch in np.split(suspects, range(10_000, len(suspects), 10_000)):
            for item, name in zip(batch.tolist(), self.ids.take(batch), strict=True):
                if first_use.setdefault(name, item) != item:
                    hint = "; for a document a line, give --format lines" * (
                        self.collections[0].kind in ("shingles", "text")
                    )
                    raise InputError(
                        f"the id {name!r} is repeated: {self._place(first_use[name])} and {self._place(item)}{hint}"
                    )

    def _place(self, item: int) -> str:
        index = int(self.first_items.searchsorted(item, "right")) - 1
        block = self.blocks[index]
        return block.tally.place(
            self._first_lines[index] + block.numbers.load()[item - self.first_items[index]]
        )


def _sign(scratch: Scratch, settings: Settings, collection: Collection, piece: Any) -> Block:
    shingle = partial(ngrams, unit=settings.unit or "word", n=settings.ngram or DEFAULT_NGRAM)
    if collection.kind == "shingles":
        shingle = partial(listed_shingles, separator=collection.separator)
    documents = collection.read(piece, None)
    shingles, offsets = shingle(documents.texts)
    banding, count, counts = settings.banding(), len(documents.numbers), np.diff(offsets)
    band_runs = []
    step = max(KEYS_PER_RUN // banding.bands, 1)
    for first in range(0, 0 if settings.exact else count, step):
        rows = np.flatnonzero(counts[first : first + step])
        keys = band_keys(
            shingles,
            offsets[first + rows],
            offsets[first + rows + 1],
            banding.bands,
            banding.rows,
            settings.seed,
        )
        band_runs.append(spill(scratch, keys, rows[:, None], min(step, count - first)))
    named = np.flatnonzero(np.diff(documents.ids.offsets))
    id_run = spill(scratch, documents.ids.hashes()[named], named, count)
    columns = scratch.store(documents.numbers.astype(np.int32), counts.astype(np.int32))
    empty = count - int(np.count_nonzero(counts))
    return Block(
        collection,
        piece,
        shingle,
        documents.tally,
        band_runs,
        id_run,
        documents.ids.store(scratch),
        columns[0],
        columns[1],
        empty,
    )


def _keep_rows(rows: Array, sizes: Array) -> Array:
    return rows
