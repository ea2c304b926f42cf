"""The exact check: candidates in, similar pairs out, in input order."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.jobs.lsh.buckets import Buckets
from dmtool.jobs.lsh.sets import Sets
from dmtool.kernels.buckets import list_candidates
from dmtool.kernels.sets import jaccard_of_pairs
from dmtool.storage import Array, offsets_of

CANDIDATES_PER_TASK = 1 << 17


def similar_pairs(
    engine: Engine, buckets: Buckets, sets: Sets, threshold: float
) -> Iterator[tuple[Array, Array, Array]]:
    """Yields batches of first items, second items and similarities."""
    return engine.map(partial(_check, buckets, sets, threshold), _item_ranges(buckets), "Checking")


def _item_ranges(buckets: Buckets) -> Iterator[range]:
    """Ranges of about equal work, so that pairs stream out however many there are."""
    work = offsets_of(buckets.later.load())
    start = 0
    while work[start] < work[-1]:
        stop = min(int(work.searchsorted(work[start] + CANDIDATES_PER_TASK)), len(work) - 1)
        yield range(start, stop)
        start = stop


def _check(buckets: Buckets, sets: Sets, threshold: float, items: range) -> tuple[Array, Array, Array]:
    pairs = np.empty(buckets.later[items.start : items.stop].load().sum(), np.int64)
    pairs = pairs[: list_candidates(*buckets.load(), items.start, items.stop, pairs)]
    pairs.sort()
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]  # A pair may share several bands.
    firsts, seconds = pairs >> 32, pairs & 0xFFFFFFFF
    similarities = jaccard_of_pairs(*sets.load(), firsts, seconds, threshold)
    similar = similarities >= threshold
    return firsts[similar], seconds[similar], similarities[similar]
