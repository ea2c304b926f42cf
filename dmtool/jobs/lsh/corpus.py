"""One side of a search, read once: its items numbered, named and located, and what a mapper made of their shingles."""

import hashlib
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, offsets_of
from dmtool.engine.shuffle import Run, shuffle, spill
from dmtool.errors import InputError, require
from dmtool.io import Batch, Mapper, Split, StoredStrings, Strings, StringTable, by_batch, scan
from dmtool.io.formatting import spelled
from dmtool.io.scan import Scan, record_positions
from dmtool.jobs.lsh.documents import BY_SHARD, Documents, Side, documents_of, request_for
from dmtool.jobs.lsh.ngrams import LARGE_BYTES, shingles_of
from dmtool.jobs.lsh.settings import MARK, Settings
from dmtool.kernels.hashing import combine
from dmtool.kernels.text import CR, LF
from dmtool.text.ngrams import Shingles

MAX_ITEMS = 2**30 - 1
_DIGEST_BASE = 0x9E3779B97F4A7C15


@dataclass(frozen=True)
class Mapped:
    """What the map leaves of one batch. Shingles are not kept: the few candidates are read again."""

    result: Any  # The mapper's.
    ids: StoredStrings
    id_run: Run | None
    positions: Stored
    stops: Stored  # Where each record's text ends, with its line break.
    shingle_counts: Stored
    priorities: Stored | None
    empty: int
    short: int
    shingles: int
    digest: int  # Of the ids and texts.

    @classmethod
    def of(
        cls,
        scratch: Scratch,
        side: Side,
        batch: Batch,
        documents: Documents,
        result: Any,
        sizes: Array,
        short: int = 0,
    ) -> "Mapped":
        is_marked_twice = side.is_marked and batch.schema.named(MARK)
        require(
            not is_marked_twice,
            f"{batch.schema.source} has a field {MARK} already, which --emit marked would add",
        )
        texts, ids, priorities = documents
        named, (data, _, ends) = np.flatnonzero(ids.lengths), batch.records.spans
        stops = ends + 1 + ((data[ends] == CR) & (data[ends + 1] == LF))
        positions, stored_stops, counts = scratch.store(
            *(a.astype(np.int32) for a in (batch.positions, stops, sizes))
        )
        return cls(
            result,
            ids.store(scratch),
            spill(scratch, ids[named].hashes(), named, len(batch)) if side.needs_ids else None,
            positions,
            stored_stops,
            counts,
            None if priorities is None else scratch.store(priorities)[0],
            len(batch) - int(np.count_nonzero(sizes)),
            short,
            int(sizes.sum()),
            _digest(ids, texts) if side.needs_digest else 0,
        )

    def __len__(self) -> int:
        return len(self.positions)


@dataclass(frozen=True)
class Block:
    split: Split
    settings: Settings
    mapped: Mapped
    items: slice

    def texts(self, which: Array) -> Strings:
        """Reads some of its items again."""
        if self.split.schema.format == "npy":
            return Strings.empty(len(which))
        settings, positions = replace(self.settings, keep="first"), self.mapped.positions.load()[which]
        batches = self.split.batches(request_for(self.split.schema, settings), positions.astype(np.int64))
        return documents_of(next(filter(len, batches)), settings).texts


@dataclass(frozen=True)
class Names:
    """One side's ids, or for records that have none, their positions."""

    ids: StringTable
    dropped: Stored
    items: range
    first_position: int
    files: (
        StoredObject[tuple[Strings, Array]] | None
    )  # To name records by: the files, and the records before each.

    def of(self, items: Array) -> Strings:
        ids = self.ids.load()[items - self.items.start].packed()
        if not len(unnamed := np.flatnonzero(ids.lengths == 0)):
            return ids
        positions = record_positions(items[unnamed] - self.items.start, self.dropped.load())
        if self.files is None:
            return ids.replaced(unnamed, spelled(self.first_position + positions))
        names, firsts = self.files.load()
        files = firsts.searchsorted(positions, "right") - 1
        return Strings.side_by_side(
            [names[files].packed(), spelled(positions - firsts[files])], ["", ":", ""]
        )


def names_of(sides: Sequence[Names], items: Array) -> Strings:
    """For items of any side."""
    names = Strings.empty(len(items))
    for side in sides:
        places = np.flatnonzero((items >= side.items.start) & (items < side.items.stop))
        if len(places) == len(items):
            return side.of(items)
        names = names.replaced(places, side.of(items[places]))
    return names


@dataclass(frozen=True)
class Corpus:
    """Its items are numbered in input order, after those of any side before it."""

    scan: Scan[Mapped]
    blocks: list[Block]
    names: Names
    settings: Settings

    @classmethod
    def of(
        cls, found: Scan[Mapped], settings: Settings, first_item: int = 0, first_position: int = 0
    ) -> "Corpus":
        engine, firsts = found.engine, (first_item + offsets_of(list(map(len, found.parts)))).tolist()
        require(firsts[-1] <= MAX_ITEMS, f"the input has more than the limit of {MAX_ITEMS:,} items")
        blocks = [
            Block(found.splits[split], settings, part, slice(start, stop))
            for split, part, start, stop in zip(found.split_of, found.parts, firsts, firsts[1:], strict=False)
        ]
        by_file = Strings.of(name for name, _ in found.files), np.array([first for _, first in found.files])
        names = Names(
            StringTable.of(engine, [part.ids for part in found.parts]),
            engine.scratch.store(np.array(found.dropped, int))[0],
            range(first_item, firsts[-1]),
            first_position,
            engine.scratch.store_object(by_file) if settings.id_field == BY_SHARD else None,
        )
        corpus = cls(found, blocks, names, settings)
        corpus._refuse_repeated_ids()
        return corpus

    @property
    def items(self) -> range:
        return self.names.items

    @property
    def format(self) -> str:
        return self.scan.reading({}).schema.format

    def describe(self, item: int) -> tuple[str, str]:
        """Its id and its text."""
        block, place = self._find(item)
        text = self.blocks[block].texts(np.array([place])).raw(0)
        return self.names.of(np.array([item])).tolist()[0], text.decode(errors="replace")

    def _find(self, item: int) -> tuple[int, int]:
        """Its block, and its place there."""
        block = next(place for place, block in enumerate(self.blocks) if item < block.items.stop)
        return block, item - self.blocks[block].items.start

    def _refuse_repeated_ids(self) -> None:
        groups = shuffle(
            self.scan.engine, [part.id_run for part in self.scan.parts if part.id_run], _keep_rows
        )
        suspects, ids = np.sort(np.concatenate([np.empty(0, int), *groups])), self.names.ids.load()
        first_use: dict[bytes, int] = {}
        for item in map(int, suspects):
            if (first := first_use.setdefault(ids.raw(item), item)) != item:
                hint = "; for a document a line, give --format lines" * (self.format in ("shingles", "text"))
                hint += (
                    f"; where ids restart in each shard, give {self.settings.flag_for('id')} {BY_SHARD}"
                    * (len(self.scan.files) > 1)
                )
                places = f"{self._place(first)} and {self._place(item)}"
                raise InputError(f"the id {ids.raw(item).decode()!r} is repeated: {places}{hint}")

    def _place(self, row: int) -> str:
        block, place = self._find(self.items[row])
        return self.scan.place(block, int(self.blocks[block].mapped.positions.load()[place]))


def map_shingles(
    engine: Engine, side: Side, mapper: Callable[[Shingles], Any], phase: str,
    is_spent: Callable[[Mapped], bool] | None = None,
) -> Scan[Mapped]:  # fmt: skip
    map_batch = partial(_map_batch, engine.scratch, replace(side, splits=()), mapper)

    def plan(split: Split) -> Mapper[Mapped]:
        return by_batch(request_for(split.schema, side.settings), map_batch)

    return scan_side(engine, side, plan, phase, is_spent)


def scan_side(
    engine: Engine, side: Side, plan: Callable[[Split], Mapper[Mapped]], phase: str,
    is_spent: Callable[[Mapped], bool] | None = None,
) -> Scan[Mapped]:  # fmt: skip
    found = scan(engine, side.splits, plan, side.skip_bad, phase, is_spent)
    if any(map(len, found.parts)) and side.settings.keep != "first":
        has_any = any(np.isfinite(part.priorities.load()).any() for part in found.parts if part.priorities)
        require(has_any, f"--keep {side.settings.keep}: no record has a value in that field")
    return found


def _map_batch(scratch: Scratch, side: Side, mapper: Callable[[Shingles], Any], batch: Batch) -> Mapped:
    documents = documents_of(batch, side.settings)
    with scratch.alone(documents.texts.lengths.sum() > LARGE_BYTES):
        shingles = shingles_of(documents.texts, batch.schema, side.settings)
        result, sizes, short = mapper(shingles), np.diff(shingles.offsets), shingles.short
        del shingles
    return Mapped.of(scratch, side, batch, documents, result, sizes, short)


def digest_of(found: Scan[Mapped]) -> str:
    """The same for the same records in the same order, however they are split.

    Where they have no ids, only their files' names tell two batches apart.
    """
    total, firsts = 0, offsets_of(list(map(len, found.parts))).tolist()
    for part, first in zip(found.parts, firsts, strict=False):
        total += part.digest * pow(_DIGEST_BASE, first, 2**64)
    has_ids = any(len(part.ids.data) for part in found.parts)
    names = [] if has_ids else [os.path.basename(name) for name, _ in found.files]
    return hashlib.sha256(repr((total % 2**64, firsts[-1], names)).encode()).hexdigest()[:16]


def _digest(ids: Strings, texts: Strings) -> int:
    """A polynomial, with a term for each record."""
    hashes = ids.hashes()
    for more in (texts.hashes(), texts.lengths.astype(np.uint64)):
        combine(hashes, more)
    return int(hashes @ np.full(len(hashes), _DIGEST_BASE, np.uint64).cumprod())


def _keep_rows(rows: Array, sizes: Array) -> Array:
    return rows
