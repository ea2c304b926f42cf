"""Buckets that miss no pair, keyed by the rarest shingles of each set. They serve --exact, and the items in crowds.

`kernels/prefixes.py` says what a set's short and long prefixes are.
"""

from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, spans_by_work
from dmtool.engine.shuffle import SortedRun, shuffle, spill
from dmtool.jobs.lsh.buckets import KeyGroups, ReducerBuckets
from dmtool.jobs.lsh.kernels.containment import SPREAD
from dmtool.jobs.lsh.kernels.prefixes import count_shingles, list_prefixes
from dmtool.jobs.lsh.matchers import Join
from dmtool.jobs.lsh.sets import StoredSets

# Shingles are counted in a hashed table, which has twice as many counters as the sets have elements. It is limited to
# this many, which take 128 MiB. Shingles that share a counter look commoner, which costs time and never a pair.
MAX_COUNTERS = 1 << 25
# These are the least and the most shingles for a task: enough to be worth starting, and at most 32 MiB of them.
TASK_SHINGLES = 1 << 20, 1 << 22


def bucket_by_prefixes(
    engine: Engine, sets: StoredSets, chosen: Stored, join: Join, threshold: float
) -> list[list[ReducerBuckets]]:
    """Bring together the chosen items whose prefixes share a shingle.

    Args:
        engine: Runs the count and the shuffle.
        sets: The sets of the chosen items, at least.
        chosen: A mark for each item, which says whether it takes part.
        join: Which items look for which.
        threshold: The least Jaccard similarity of a pair.

    Returns:
        Two lists of buckets: those that items look in by their short prefix, and those that they look in by the rest of
        their long one. There are no lists if no chosen item has a shingle.
    """
    is_chosen = chosen.load()
    if not is_chosen.any():
        return []
    sizes = np.where(is_chosen, sets.sizes.load(), 0)
    if not sizes.any():
        return []

    counts = count_all_shingles(engine, sets, chosen)
    spill_prefixes = partial(_spill_prefixes, engine.scratch, sets, chosen, counts, threshold)
    # The 1 keeps items that are empty or not chosen from being left out of the tasks, whose runs must number them all.
    tasks = spans_by_work(sizes + 1, *TASK_SHINGLES)
    runs = list(engine.map(spill_prefixes, tasks, "Finding prefixes"))
    reduced = shuffle(engine, runs, partial(_reduce_prefixes, engine.scratch, join), "Grouping")
    return [list(parts) for parts in zip(*reduced, strict=True)]


def count_all_shingles(engine: Engine, sets: StoredSets, chosen: Stored) -> Stored:
    """Return how many of the chosen sets have each shingle, as counters that `cell_of` picks by the hash."""
    (counts,) = engine.map(partial(_count, engine.scratch, sets), [chosen], "Counting shingles")
    return counts


def _count(scratch: Scratch, sets: StoredSets, chosen: Stored) -> Stored:
    items = np.flatnonzero(chosen.load())
    shingle_count = int(sets.sizes.load()[items].sum())
    counts = np.zeros(min(2 * shingle_count + 1, MAX_COUNTERS), np.uint32)
    count_shingles(sets.load(), items, counts)
    return scratch.store(counts)[0]


def _spill_prefixes(
    scratch: Scratch, sets: StoredSets, chosen: Stored, counts: Stored, threshold: float, span: slice
) -> SortedRun:
    """Spill the prefixes of a range of items. Each has two rows: one for its short prefix, and one for the rest."""
    loaded = sets.load()
    items = span.start + np.flatnonzero(chosen[span].load())
    # A long prefix has at most n(1 − t) + 1 shingles. One more for each item allows for rounding.
    room = int(loaded.sizes[items].sum() * (1 - threshold)) + 2 * len(items)
    shingles = np.empty(room, np.uint64)
    rows = np.empty(room, np.int64)
    count = list_prefixes(loaded, items, counts.load(), threshold, shingles, rows)
    # Prefixes favour low hashes, and the shuffle needs its keys evenly spread.
    keys = shingles[:count] * np.uint64(SPREAD)
    return spill(scratch, keys, rows[:count] - 2 * span.start, 2 * (span.stop - span.start))


def _reduce_prefixes(
    scratch: Scratch, join: Join, rows: Array, sizes: Array
) -> tuple[ReducerBuckets, ReducerBuckets]:
    """Make the two kinds of bucket from one reducer's groups.

    A pair needs the shingle in one of its short prefixes at least, which keeps a shared boilerplate from making
    candidates.
    """
    # Item i has row 2i for its short prefix, and row 2i + 1 for the rest of its long one.
    entries = KeyGroups(rows >> 1, sizes, join)
    is_short = (rows & 1) == 0
    by_short_prefix = entries.store_buckets(scratch, entries.is_query & is_short, entries.is_target)
    by_rest = entries.store_buckets(scratch, entries.is_query & ~is_short, entries.is_target & is_short)
    return by_short_prefix, by_rest
