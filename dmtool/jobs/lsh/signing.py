"""The map: each split's items become band keys, spilled for the shuffle."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Shared, Stored, offsets_of
from dmtool.engine.shuffle import Run, shuffle, spill
from dmtool.errors import InputError
from dmtool.io import Batch, Input, Mapper, Split, StoredStrings, Strings, StringTable, by_batch, scan
from dmtool.io.formatting import spelled
from dmtool.io.scan import Scan, record_positions
from dmtool.jobs.lsh.documents import BY_SHARD, request_for, split_corpus, texts_and_ids
from dmtool.jobs.lsh.kernels.minhash import band_keys
from dmtool.jobs.lsh.ngrams import LARGE_BYTES, shingles_of
from dmtool.jobs.lsh.settings import Settings
from dmtool.options import Options

KEYS_PER_RUN = 1 << 22


@dataclass(frozen=True)
class Signed:
    """What the map leaves of one split. Shingles are not kept: the few candidates are read again."""

    band_runs: list[Run]
    id_run: Run
    ids: StoredStrings
    positions: Stored
    ends: Stored  # Of each record's text.
    shingle_counts: Stored
    empty: int

    def __len__(self) -> int:
        return len(self.positions)


@dataclass(frozen=True)
class Block:
    split: Split
    signed: Signed
    items: slice

    def texts(self, settings: Settings, which: Array) -> Strings:
        request = request_for(self.split.schema, settings)
        (batch,) = self.split.batches(request, self.signed.positions.load()[which].astype(np.int64))
        return texts_and_ids(batch, settings)[0]


@dataclass(frozen=True)
class Names:
    """Items' ids, or for records that have none, their positions from 0."""

    ids: StringTable
    dropped: Stored
    first_item: int
    files: Shared[tuple[Strings, Array]] | None  # To name records by: the files, and the records before each.

    def of(self, items: Array) -> Strings:
        ids = self.ids.load()[items - self.first_item].packed()
        unnamed = np.flatnonzero(ids.lengths == 0)
        positions = record_positions(items[unnamed] - self.first_item, self.dropped.load())
        if self.files is None:
            return ids.replaced(unnamed, spelled(positions))
        names, firsts = self.files.load()
        files = firsts.searchsorted(positions, "right") - 1
        return Strings.side_by_side(
            [names[files].packed(), spelled(positions - firsts[files])], ["", ":", ""]
        )


@dataclass(frozen=True)
class Corpus:
    """One side's items, signed and numbered in input order."""

    scan: Scan[Signed]
    blocks: list[Block]
    items: range
    names: Names

    @property
    def format(self) -> str:
        return self.scan.splits[0].schema.format

    def find(self, item: int) -> tuple[int, int]:
        """Its block, and its place there."""
        block = next(place for place, block in enumerate(self.blocks) if item < block.items.stop)
        return block, item - self.blocks[block].items.start

    def refuse_repeated_ids(self) -> None:
        groups = shuffle(self.scan.engine, [block.signed.id_run for block in self.blocks], _keep_rows)
        suspects, ids = np.sort(np.concatenate([np.empty(0, int), *groups])), self.names.ids.load()
        first_use: dict[bytes, int] = {}
        for item in map(int, suspects):
            if (first := first_use.setdefault(ids.raw(item), item)) != item:
                hint = "; for a document a line, give --format lines" * (self.format in ("shingles", "text"))
                hint += f"; where ids restart in each shard, give --id-field {BY_SHARD}" * (
                    len(self.scan.files) > 1
                )
                places = f"{self._place(first)} and {self._place(item)}"
                raise InputError(f"the id {ids.raw(item).decode()!r} is repeated: {places}{hint}")

    def _place(self, row: int) -> str:
        block, place = self.find(self.items[row])
        return self.scan.place(block, int(self.blocks[block].signed.positions.load()[place]))


def sign(
    engine: Engine,
    inputs: Input,
    options: Options,
    settings: Settings,
    first_item: int = 0,
    keeps_records: bool = False,
) -> Corpus:
    def plan(split: Split) -> Mapper[Signed]:
        return by_batch(request_for(split.schema, settings), partial(_sign, engine.scratch, settings))

    found = scan(
        engine,
        split_corpus(engine, inputs, options, settings, keeps_records),
        plan,
        options.skip_bad,
        "Signing",
    )
    firsts = (first_item + offsets_of(list(map(len, found.parts)))).tolist()
    blocks = list(map(Block, found.splits, found.parts, map(slice, firsts, firsts[1:])))
    ids = StringTable.of(engine, [part.ids for part in found.parts])
    by_file = Strings.of(name for name, _ in found.files), np.array([first for _, first in found.files])
    files = engine.scratch.share(by_file) if settings.id_field == BY_SHARD else None
    names = Names(ids, engine.scratch.store(np.array(found.dropped, int))[0], first_item, files)
    return Corpus(found, blocks, range(first_item, firsts[-1]), names)


def _sign(scratch: Scratch, settings: Settings, batch: Batch) -> Signed:
    texts, ids = texts_and_ids(batch, settings)
    count = len(batch)
    with scratch.alone(texts.lengths.sum() > LARGE_BYTES):
        band_runs, sizes = _band_runs(scratch, settings, *shingles_of(texts, batch.schema, settings))
    named = np.flatnonzero(ids.lengths)
    id_run = spill(scratch, ids[named].hashes(), named, count)
    positions, ends, counts = scratch.store(
        *(a.astype(np.int32) for a in (batch.positions, batch.records.ends, sizes))
    )
    return Signed(
        band_runs, id_run, ids.store(scratch), positions, ends, counts, count - int(np.count_nonzero(sizes))
    )


def _band_runs(
    scratch: Scratch, settings: Settings, shingles: Array, offsets: Array
) -> tuple[list[Any], Array]:
    """The items' band keys, spilled for the shuffle; and how many shingles each has."""
    banding, sizes = settings.banding(), np.diff(offsets)
    runs, step = [], max(KEYS_PER_RUN // banding.bands, 1)
    for first in range(0, 0 if settings.exact else len(sizes), step):
        rows = np.flatnonzero(sizes[first : first + step])
        bounds = offsets[first + rows], offsets[first + rows + 1]
        keys = band_keys(shingles, *bounds, banding.bands, banding.rows, settings.seed)
        runs.append(spill(scratch, keys, rows[:, None], min(step, len(sizes) - first)))
    return runs, sizes


def _keep_rows(rows: Array, sizes: Array) -> Array:
    return rows
