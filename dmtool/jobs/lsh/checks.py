"""The exact check of the candidates: for every pair, or only as far as it takes to choose what to keep."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.jobs.lsh.buckets import Buckets
from dmtool.jobs.lsh.prefixes import even_ranges
from dmtool.jobs.lsh.sets import Sets
from dmtool.kernels.buckets import UNSEEN, claim_duplicates, list_candidates
from dmtool.kernels.sets import jaccard_of_pairs
from dmtool.storage import Array, Scratch, Stored

CANDIDATES_PER_TASK = 1 << 18

Matches = tuple[Array, Array, Array]  # First items, second items and their similarities.


def similar_pairs(engine: Engine, buckets: Buckets, sets: Sets, threshold: float) -> Iterator[Matches]:
    """In input order, and in tasks of about equal work, so that pairs stream out however many there are."""
    tasks = even_ranges(buckets.work.load(), CANDIDATES_PER_TASK)
    return engine.map(partial(_check, buckets, sets, threshold), tasks, "Checking")


def duplicates(
    engine: Engine, buckets: Buckets, sets: Sets, threshold: float, is_transitive: bool, first: int
) -> list[Stored]:
    """Kept items and those that they replace. Earlier choices shape later ones, so this is one task."""
    (found,) = engine.map(
        partial(_claim, engine.scratch, buckets, sets, threshold, is_transitive), [first], "Checking"
    )
    return found


def _check(buckets: Buckets, sets: Sets, threshold: float, items: range) -> Matches:
    pairs = np.empty(buckets.work[items.start : items.stop].load().sum(), np.int64)
    pairs = pairs[: list_candidates(buckets.load(), items.start, items.stop, pairs)]
    pairs.sort()
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]  # A pair may share several buckets.
    firsts, seconds = pairs >> 32, pairs & 0xFFFFFFFF
    similarities = jaccard_of_pairs(*sets.load(), firsts, seconds, threshold)
    similar = similarities >= threshold
    return firsts[similar], seconds[similar], similarities[similar]


def _claim(
    scratch: Scratch, buckets: Buckets, sets: Sets, threshold: float, is_transitive: bool, first: int
) -> list[Stored]:
    candidates, count = buckets.load(), len(sets.sizes)
    keepers, similarities = np.full(count, UNSEEN, np.int32), np.zeros(count)
    skips = scratch.allocate(candidates.members.shape, np.int32).load(writable=True)
    claim_duplicates(candidates, *sets.load(), threshold, is_transitive, first, keepers, similarities, skips)
    dropped = np.flatnonzero(similarities)
    dropped = dropped[keepers[dropped].argsort(kind="stable")]
    return scratch.store(keepers[dropped].astype(np.int64), dropped, similarities[dropped])
