"""The search by containment: the smaller side is held as a table of shingles, and the larger one streams past it once.

A part is an item that must lie within another, which is the whole. The held side may have the parts, the wholes or
both. `kernels/containment.py` says why no pair is missed.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch
from dmtool.io import Split, Strings
from dmtool.jobs.lsh.corpus import Corpus, CorpusBlock
from dmtool.jobs.lsh.held import HeldTable, HeldTables, hold, store_held_batch
from dmtool.jobs.lsh.kernels.containment import (
    ALL_PAIRS,
    ONE_PER_HELD,
    ONE_PER_STREAMED,
    HitTallies,
    PairOutput,
    StreamedSets,
    find_within,
)
from dmtool.jobs.lsh.many_pairs import warn_if_many
from dmtool.jobs.lsh.mapping import MappedBatch, map_shingles
from dmtool.jobs.lsh.matchers import ListedPairs
from dmtool.jobs.lsh.parts import Roles, as_parts, as_wholes
from dmtool.jobs.lsh.sets import sort_long_sets, sort_table_for
from dmtool.jobs.lsh.settings import Measure
from dmtool.jobs.lsh.sides import Side, readable_twice
from dmtool.pairs.matches import Matches, StoredMatches
from dmtool.pairs.packing import is_run_start, unpack
from dmtool.pairs.sorting import MatchRun, merge_matches, spill_matches
from dmtool.text.ngrams import Shingles

# This many streamed batches that have a match stay in scratch, so that the report can show their texts.
SHOWN_BATCHES = 8
# The report chooses its examples among this many of their pairs.
EXAMPLE_CHOICES = 10_000
# The kernel returns after about this many pairs, since their number is not known beforehand. They take 4 MiB.
PAIRS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class ContainmentMatcher(ListedPairs):
    """The pairs that were found, each with the input's item first, and in input order.

    Attributes:
        readable: The first pairs of the first few streamed batches that have any. The report takes its examples from
            these, since the texts of later batches may be gone.
        too_short: How many of the records that were looked for are too short to be found in a longer one.
    """

    readable: Matches
    too_short: int

    def duplicates(self, engine: Engine) -> Matches:
        """Return each input item that has a match, after its earliest match on the other side."""
        pairs = Matches.concatenate(engine.map(partial(_earliest_matches, self.pairs), self.tasks()))
        # An item's pairs may lie in several tasks.
        return pairs[is_run_start(pairs.firsts)].swapped().in_order()


def _earliest_matches(stored: StoredMatches, task: slice) -> Matches:
    pairs = stored.load(task)
    return pairs[is_run_start(pairs.firsts)]


class Inclusions(NamedTuple):
    """Both sides once they are read, and the pairs between them. The held side's items are numbered first."""

    corpus: Corpus
    other: Corpus
    matcher: ContainmentMatcher


def find_inclusions(
    engine: Engine, input_side: Side, other_side: Side, measure: Measure, *, wants_all_pairs: bool
) -> Inclusions:
    """Find the pairs in which one item has at least the threshold's share of the other's shingles.

    Args:
        engine: Runs the tasks.
        input_side: The input, yet to be read.
        other_side: What it is matched with.
        measure: "within" if the input's items are the parts, "contains" if the other's are, and "overlap" for both.
        wants_all_pairs: Whether every pair is wanted, and not only the earliest match of each input item.
    """
    held_side, streamed_side, is_input_held = _smaller_first(input_side, other_side)
    threshold = input_side.settings.least_similarity
    roles = Roles.of(measure, held_side, streamed_side, is_input_held=is_input_held)

    store_sets = partial(store_held_batch, engine.scratch, roles)
    held_scan = map_shingles(engine, readable_twice(engine, held_side), store_sets, "Reading")
    held = Corpus.of(held_scan, held_side.settings)
    tables = hold(engine, [batch.result for batch in held_scan.parts], threshold)

    one_per_input_item = ONE_PER_HELD if is_input_held else ONE_PER_STREAMED
    wanted = ALL_PAIRS if wants_all_pairs else one_per_input_item
    match_batch = partial(
        _match_batch, engine.scratch, tables, roles, threshold, wanted, is_input_held=is_input_held
    )
    if streamed_side.keeps_records:
        streamed_scan = map_shingles(engine, readable_twice(engine, streamed_side), match_batch, "Matching")
    else:
        is_spent = partial(_is_spent, itertools.count(1))
        streamed_scan = map_shingles(engine, streamed_side, match_batch, "Matching", is_spent)
    streamed = Corpus.of(streamed_scan, streamed_side.settings, first_item=held.items.stop)

    matched_blocks = [block for block in streamed.blocks if block.mapped.result.runs]
    shown_runs = _runs_of(matched_blocks[:SHOWN_BATCHES], is_input_held=is_input_held)
    choices_per_run = EXAMPLE_CHOICES // max(len(shown_runs), 1) + 1
    readable = Matches.concatenate(run.head(choices_per_run) for run in shown_runs).in_order()
    runs = _runs_of(matched_blocks, is_input_held=is_input_held)
    if wants_all_pairs:
        warn_if_many(engine, sum(map(len, runs)))
    too_short = sum(batch.result.too_short for batch in streamed_scan.parts)
    if roles.is_held_part:
        too_short += tables.too_short
    matcher = ContainmentMatcher(merge_matches(engine, runs), readable, too_short)
    if is_input_held:
        return Inclusions(held, streamed, matcher)
    return Inclusions(streamed, held, matcher)


class _SidesBySize(NamedTuple):
    smaller: Side
    larger: Side
    is_input_smaller: bool


def _smaller_first(input_side: Side, other_side: Side) -> _SidesBySize:
    """Tell which side is the smaller, by opening the two in step until one of them ends."""
    input_splits = iter(input_side.splits)
    other_splits = iter(other_side.splits)
    opened_input: list[Split] = []
    opened_other: list[Split] = []
    input_lead = 0  # How many more bytes are open of the input than of the other side.
    while True:
        is_input_behind = input_lead <= 0
        split = next(input_splits if is_input_behind else other_splits, None)
        if split is None:
            break
        if is_input_behind:
            opened_input.append(split)
            input_lead += split.size
        else:
            opened_other.append(split)
            input_lead -= split.size

    input_side = replace(input_side, splits=itertools.chain(opened_input, input_splits))
    other_side = replace(other_side, splits=itertools.chain(opened_other, other_splits))
    if is_input_behind:
        return _SidesBySize(input_side, other_side, is_input_smaller=True)
    return _SidesBySize(other_side, input_side, is_input_smaller=False)


class _MatchedBatch(NamedTuple):
    """A streamed batch's pairs, and how many of its parts are too short to be found in a longer text."""

    runs: list[MatchRun]
    too_short: int


def _match_batch(
    scratch: Scratch,
    tables: HeldTables,
    roles: Roles,
    threshold: float,
    wanted: int,
    texts: Strings,
    plain: Shingles,
    *,
    is_input_held: bool,
) -> _MatchedBatch:
    """Spill one streamed batch's pairs, with the input's item first. A streamed item is its row in the batch."""
    searches = []
    too_short = 0
    if tables.of_parts is not None:
        searches.append((tables.of_parts, as_wholes(texts, plain, tables.phrase_lengths)))
    if tables.of_wholes is not None:
        parts = as_parts(texts, plain, roles.streamed_rule).shingles
        searches.append((tables.of_wholes, parts))
        too_short = parts.short

    # A search sorts sets in place. So both searches note in one array which of the ordinary ones are sorted.
    plain_sizes = sort_long_sets(plain.hashes, plain.offsets)
    batches = itertools.chain.from_iterable(
        _find_matches(table, threshold, wanted, shingles, plain_sizes if shingles is plain else None)
        for table, shingles in searches
    )
    runs = spill_matches(scratch, map(Matches.swapped, batches) if is_input_held else batches)
    return _MatchedBatch(runs, too_short)


def _find_matches(
    table: HeldTable, threshold: float, wanted: int, shingles: Shingles, sizes: Array | None
) -> Iterator[Matches]:
    """Yield the pairs of a row of one streamed batch and a held item, a limited number at a time.

    `sizes` is that of `StreamedSets`, if any of the batch's sets may have been sorted already.
    """
    held = table.load()
    held_count = len(table.sets)
    if sizes is None:
        sizes = sort_long_sets(shingles.hashes, shingles.offsets)
    streamed = StreamedSets(shingles.hashes, shingles.offsets, sizes, sort_table_for(shingles.offsets))
    tallies = HitTallies(
        last_streamed=np.zeros(held_count, np.int64),
        hits=np.zeros(held_count, np.int64),
        skips=np.zeros(len(table.postings.records), np.int32),
        lists=np.empty((np.diff(shingles.offsets).max(initial=0), 2), np.int64),
    )

    room = held_count + PAIRS_AT_ONCE  # A single streamed item may match every held one.
    next_item = 0
    while next_item < len(sizes):
        output = PairOutput(float(threshold), wanted, np.empty(room, np.int64), np.empty(room))
        next_item, count = find_within(held, streamed, next_item, tallies, output)
        yield Matches(*unpack(output.pairs[:count]), output.shares[:count].copy())


def _is_spent(matched_batches: "itertools.count[int]", batch: MappedBatch) -> bool:
    """Return whether a streamed batch's text may go. The counter numbers the batches that have a match."""
    if not batch.result.runs:
        return True
    return next(matched_batches) > SHOWN_BATCHES


def _runs_of(blocks: list[CorpusBlock], *, is_input_held: bool) -> list[MatchRun]:
    """Return the runs of some streamed blocks, with the rows of each block turned into the numbers of its items."""
    if is_input_held:
        return [
            run.shifted(seconds_by=block.items.start) for block in blocks for run in block.mapped.result.runs
        ]
    return [run.shifted(firsts_by=block.items.start) for block in blocks for run in block.mapped.result.runs]
