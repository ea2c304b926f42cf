"""Containment: the smaller side is held as a table of shingles, and the larger one streams past it once."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, offsets_of, spans, spans_by_work
from dmtool.engine.shuffle import Run, sort_runs, spill
from dmtool.io import TASK_ROWS, Split
from dmtool.jobs.lsh.checks import Matches
from dmtool.jobs.lsh.corpus import Block, Corpus, Mapped, map_shingles
from dmtool.jobs.lsh.documents import Side, readable_twice
from dmtool.jobs.lsh.kernels import containment
from dmtool.jobs.lsh.kernels.containment import HITS_NEEDED, SPREAD, Held, Postings, Tallies
from dmtool.jobs.lsh.kernels.sets import sort_sets
from dmtool.jobs.lsh.prefixes import TASK_SHINGLES, count_all
from dmtool.jobs.lsh.sets import Sets, read_sets, sort_long_sets, vacant_table
from dmtool.kernels.jit import read_only
from dmtool.text.ngrams import Shingles

SHOWN_BATCHES = 8  # Those with a match that stay in scratch, for the report to read.
PAIRS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Inclusions:
    """The pairs that were found: the input's item, the other's, and the share. They are in input order."""

    columns: list[Stored]
    shown: Matches  # Some whose texts can still be read.

    def tasks(self) -> list[slice]:
        return spans(len(self.columns[0]), *TASK_ROWS)

    def similar_pairs(self, span: slice) -> Matches:
        return Matches(*(column[span].load() for column in self.columns))

    def duplicates(self, engine: Engine) -> Matches:
        """The other's earliest match stands for each item of the input."""
        inputs, others, shares = self.similar_pairs(slice(None))
        is_first = np.diff(inputs, prepend=-1) != 0
        return Matches(others[is_first], inputs[is_first], shares[is_first]).in_order()


def find_inclusions(
    engine: Engine, own: Side, other: Side, is_own_part: bool, wants_all: bool, keeps_records: bool
) -> tuple[Corpus, Corpus, Inclusions]:
    """The part is the side whose items must lie within the other's. The held side's items are numbered first."""
    part, whole, is_part_held = _smaller_first(*((own, other) if is_own_part else (other, own)))
    held_side, streamed_side = (part, whole) if is_part_held else (whole, part)
    is_own_held, threshold = is_own_part == is_part_held, own.settings.least_similarity

    held_side = readable_twice(engine, held_side, keeps_records and is_own_held)
    held = Corpus.of(map_shingles(engine, held_side, _nothing, "Reading"), held_side.settings)
    table = _hold(engine, held, is_part_held, threshold)

    one_each = containment.ONE_FOR_HELD if is_own_held else containment.ONE_FOR_STREAMED
    match = partial(_match, engine.scratch, table, threshold, containment.ALL if wants_all else one_each)
    matched_batches = itertools.count(1)

    def is_spent(batch: Mapped) -> bool:
        return not len(batch.result[0]) or next(matched_batches) > SHOWN_BATCHES

    if is_reread := keeps_records and not is_own_held:
        streamed_side = readable_twice(engine, streamed_side, keeps_records)
    found = map_shingles(engine, streamed_side, match, "Matching", None if is_reread else is_spent)
    streamed = Corpus.of(found, streamed_side.settings, held.items.stop)
    inclusions = _collect(engine.scratch, streamed, is_own_held)
    return (held, streamed, inclusions) if is_own_held else (streamed, held, inclusions)


@dataclass(frozen=True)
class _Table:
    """The held side."""

    keys: Run
    directory: StoredObject[tuple[Array, Array]]
    sets: Sets
    is_part: bool

    def load(self) -> Held:
        postings = Postings(
            self.keys.records.load(), self.keys.row_bits, *map(read_only, self.directory.load())
        )
        return Held(postings, *self.sets.load(), self.is_part)


def _smaller_first(first: Side, second: Side) -> tuple[Side, Side, bool]:
    """Both sides again, and whether the first is the smaller. They are opened in step, until one of them ends."""
    rests, opened, sizes = [iter(first.splits), iter(second.splits)], (list[Split](), list[Split]()), [0, 0]
    while split := next(rests[behind := sizes[1] < sizes[0]], None):
        opened[behind].append(split)
        sizes[behind] += split.size

    def resumed(side: int) -> Iterator[Split]:
        return itertools.chain(opened[side], rests[side])

    return replace(first, splits=resumed(0)), replace(second, splits=resumed(1)), not behind


def _nothing(shingles: Shingles) -> None:
    """The held side's sets are read once their sizes are known."""


def _hold(engine: Engine, corpus: Corpus, is_part: bool, threshold: float) -> _Table:
    (everything,) = engine.scratch.store(np.ones(len(corpus.items), bool))
    sets = read_sets(engine, corpus.blocks, everything)
    counts = count_all(engine, sets, everything) if is_part else None
    list_keys = partial(_keys, engine.scratch, sets, counts, threshold)
    runs = list(engine.map(list_keys, spans_by_work(sets.sizes.load() + 1, *TASK_SHINGLES), "Indexing"))
    keys = sort_runs(engine, runs, "Sorting")
    (directory,) = engine.map(partial(_directory, engine.scratch), [keys])
    return _Table(keys, directory, sets, is_part)


def _keys(scratch: Scratch, sets: Sets, counts: Stored | None, threshold: float, span: slice) -> Run:
    """All the items' shingles; or, given how often each occurs, only the rarest that a part must be found by."""
    hashes, starts, sizes = sets.hashes.load(), sets.starts[span].load(), sets.sizes[span].load()
    items = np.repeat(np.arange(len(sizes)), sizes)
    ranks = np.arange(len(items)) - offsets_of(sizes)[items]
    keys = hashes[starts[items] + ranks]
    if counts is not None:
        cells = (keys >> np.uint64(32)) * np.uint64(len(counts)) >> np.uint64(32)
        rarest_first = np.sort(items << 40 | np.minimum(counts.load()[cells], 255).astype(int) << 32 | ranks)
        is_needed = ranks < ((sizes * (1 - threshold) + 1e-6).astype(int) + HITS_NEEDED)[items]
        items = items[is_needed]
        keys = hashes[starts[items] + (rarest_first[is_needed] & 0xFFFFFFFF)]
    return spill(scratch, keys * np.uint64(SPREAD), items, len(sizes))


def _directory(scratch: Scratch, keys: Run) -> StoredObject[tuple[Array, Array]]:
    """Most shingles have no list, and one bit in 32 or fewer is set, so most are ruled out by one look."""
    count = len(keys.records)
    directory, present = (
        np.zeros(count // 4 + 2, np.int64),
        np.zeros(min(count // 2 + 4096, 1 << 26), np.uint64),
    )
    containment.fill_directory(Postings(keys.records.load(), keys.row_bits, directory, present))
    return scratch.store_object((directory.cumsum(out=directory), present))


def _match(
    scratch: Scratch, table: _Table, threshold: float, wanted: int, shingles: Shingles
) -> list[Stored]:
    """The pairs, as `streamed << 32 | held`, and their shares."""
    held, (hashes, offsets, _) = table.load(), shingles
    sizes, vacant = sort_long_sets(hashes, offsets), vacant_table(offsets)
    if not held.is_part:
        sort_sets(hashes, offsets, sizes, vacant)
    tallies = Tallies(
        np.zeros(len(held.sizes), np.int64),
        np.zeros(len(held.sizes), np.int64),
        np.zeros(len(held.postings.records), np.int32),
        np.empty((np.diff(offsets).max(initial=0), 2), np.int64),
    )
    room, first, found = len(held.sizes) + PAIRS_AT_ONCE, 0, list[tuple[Array, Array]]()
    while not found or first < len(sizes):
        pairs, shares = np.empty(room, np.int64), np.empty(room)
        arguments = hashes, offsets, sizes, vacant, threshold, wanted, first, tallies, pairs, shares
        first, count = containment.find_within(held, *arguments)
        found.append((pairs[:count], shares[:count]))
    return scratch.store(*map(np.concatenate, zip(*found, strict=True)))


def _collect(scratch: Scratch, streamed: Corpus, is_own_held: bool) -> Inclusions:
    def matches(blocks: list[Block]) -> Matches:
        pairs, shares = (
            np.concatenate(
                [np.empty(0, kind), *Stored.load_all([block.mapped.result[column] for block in blocks])]
            )
            for column, kind in enumerate((int, float))
        )
        firsts = np.repeat(
            [block.items.start for block in blocks], [len(block.mapped.result[0]) for block in blocks]
        )
        sides = (pairs >> 32) + firsts.astype(int), pairs & 0xFFFFFFFF
        return Matches(sides[is_own_held], sides[not is_own_held], shares).in_order()

    matched = [block for block in streamed.blocks if len(block.mapped.result[0])]
    return Inclusions(scratch.store(*matches(matched)), matches(matched[:SHOWN_BATCHES]))
