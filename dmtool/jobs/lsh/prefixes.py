"""Keys that miss no pair: the rarest shingles of each set. They serve --exact, and the items in crowded buckets."""

from functools import partial

import numpy as np

from dmtool.engine import Engine, Scratch, Stored, spans_by_work
from dmtool.engine.shuffle import Run, shuffle, spill
from dmtool.jobs.lsh.buckets import Buckets, Join, reduce_prefixes
from dmtool.jobs.lsh.kernels.prefixes import count_shingles, list_prefixes
from dmtool.jobs.lsh.sets import Sets

MAX_COUNTERS = 1 << 25
TASK_SHINGLES = 1 << 20, 1 << 22  # The least and the most.


def bucket_by_prefixes(
    engine: Engine, sets: Sets, chosen: Stored, join: Join, threshold: float
) -> list[list[Buckets]]:
    """The buckets that short prefixes look in, and those that the rest of a prefix does."""
    if not chosen.load().any() or not (sizes := sets.sizes.load() * chosen.load()).any():
        return []
    find = partial(_prefixes, engine.scratch, sets, chosen, count_all(engine, sets, chosen), threshold)
    runs = list(engine.map(find, spans_by_work(sizes + 1, *TASK_SHINGLES), "Finding prefixes"))
    found = shuffle(engine, runs, partial(reduce_prefixes, engine.scratch, join), "Grouping")
    return [list(parts) for parts in zip(*found, strict=True)]


def count_all(engine: Engine, sets: Sets, chosen: Stored) -> Stored:
    """How many of the chosen sets have each shingle, or another that shares its cell."""
    (counts,) = engine.map(partial(_count, engine.scratch, sets), [chosen], "Counting shingles")
    return counts


def _count(scratch: Scratch, sets: Sets, chosen: Stored) -> Stored:
    items = np.flatnonzero(chosen.load())
    counts = np.zeros(min(2 * int(sets.sizes.load()[items].sum()) + 1, MAX_COUNTERS), np.uint32)
    count_shingles(*sets.load(), items, counts)
    return scratch.store(counts)[0]


def _prefixes(
    scratch: Scratch, sets: Sets, chosen: Stored, counts: Stored, threshold: float, span: slice
) -> Run:
    """Rows are 2 × the item, plus 1 past its short prefix."""
    hashes, starts, sizes = sets.load()
    items = span.start + np.flatnonzero(chosen[span].load())
    room = int(sizes[items].sum() * (1 - threshold)) + 2 * len(items)
    keys, rows = np.empty(room, np.uint64), np.empty(room, np.int64)
    filled = list_prefixes(hashes, starts, sizes, items, counts.load(), threshold, keys, rows)
    # Prefixes favour low hashes, and the shuffle wants its keys evenly spread.
    return spill(
        scratch,
        keys[:filled] * np.uint64(0x9E3779B97F4A7C15),
        rows[:filled] - 2 * span.start,
        2 * (span.stop - span.start),
    )
