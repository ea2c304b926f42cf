"""Keys that miss no pair: the rarest shingles of each set. They serve --exact, and the items in crowded buckets."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.engine.shuffle import Run, spill
from dmtool.jobs.lsh.sets import Sets
from dmtool.kernels.prefixes import count_shingles, list_prefixes
from dmtool.storage import Array, Scratch, Stored, offsets_of

MAX_COUNTERS = 1 << 25
SHINGLES_PER_TASK = 1 << 22


def prefix_runs(engine: Engine, sets: Sets, chosen: Stored, threshold: float) -> list[Run]:
    """Rows are 2 × the item, plus 1 past its short prefix."""
    sizes = sets.sizes.load() * chosen.load()
    if not sizes.any():
        return []
    (counts,) = engine.map(
        partial(_count, engine.scratch, sets, chosen),
        [min(2 * int(sizes.sum()), MAX_COUNTERS)],
        "Counting shingles",
    )
    tasks = list(even_ranges(sizes + 1, SHINGLES_PER_TASK))
    return list(
        engine.map(
            partial(_prefixes, engine.scratch, sets, chosen, counts, threshold), tasks, "Finding prefixes"
        )
    )


def even_ranges(work: Array, size: int) -> Iterator[range]:
    """Ranges of items with about this much work each, up to the last that has any."""
    before, start = offsets_of(work), 0
    while before[start] < before[-1]:
        stop = min(int(before.searchsorted(before[start] + size)), len(work))
        yield range(start, stop)
        start = stop


def _count(scratch: Scratch, sets: Sets, chosen: Stored, cells: int) -> Stored:
    counts = np.zeros(cells, np.uint32)
    count_shingles(*sets.load(), np.flatnonzero(chosen.load()), counts)
    return scratch.store(counts)[0]


def _prefixes(
    scratch: Scratch, sets: Sets, chosen: Stored, counts: Stored, threshold: float, span: range
) -> Run:
    hashes, starts, sizes = sets.load()
    items = span.start + np.flatnonzero(chosen[span.start : span.stop].load())
    room = int(sizes[items].sum() * (1 - threshold)) + 2 * len(items)
    keys, rows = np.empty(room, np.uint64), np.empty(room, np.int64)
    filled = list_prefixes(hashes, starts, sizes, items, counts.load(), threshold, keys, rows)
    # Prefixes favour low hashes, and the shuffle wants its keys evenly spread.
    return spill(
        scratch, keys[:filled] * np.uint64(0x9E3779B97F4A7C15), rows[:filled] - 2 * span.start, 2 * len(span)
    )
