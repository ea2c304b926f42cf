"""The exact check of the candidates: for every pair, or only as far as it takes to choose what to keep."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.jobs.lsh.buckets import Buckets
from dmtool.jobs.lsh.prefixes import even_ranges
from dmtool.jobs.lsh.sets import Sets
from dmtool.kernels.buckets import UNSEEN, claim_duplicates, list_candidates
from dmtool.kernels.sets import jaccard_of_pairs
from dmtool.kernels.sketches import Sketches
from dmtool.storage import Array, Scratch, Shared

CANDIDATES_PER_TASK = 1 << 18

Matches = tuple[Array, Array, Array]  # First items, second items and their similarities.


@dataclass(frozen=True)
class Checker:
    buckets: Buckets
    sets: Sets
    sketches: Shared[Sketches]
    threshold: float

    def similar_pairs(self, engine: Engine) -> Iterator[Matches]:
        """In input order, and in tasks of about equal work, so that pairs stream out however many there are."""
        return engine.map(self._check, even_ranges(self.buckets.work.load(), CANDIDATES_PER_TASK), "Checking")

    def duplicates(self, engine: Engine, is_transitive: bool, first: int) -> Matches:
        """Kept items and those that they replace. Earlier choices shape later ones, so this is one task."""
        (found,) = engine.map(partial(self._claim, engine.scratch, is_transitive), [first], "Checking")
        return found.load()

    def _check(self, items: range) -> Matches:
        pairs = np.empty(self.buckets.work[items.start : items.stop].load().sum(), np.int64)
        pairs = pairs[
            : list_candidates(self.buckets.load(), self.sketches.load(), items.start, items.stop, pairs)
        ]
        pairs.sort()
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]  # A pair may share several buckets.
        firsts, seconds = pairs >> 32, pairs & 0xFFFFFFFF
        similarities = jaccard_of_pairs(*self.sets.load(), firsts, seconds, self.threshold)
        similar = similarities >= self.threshold
        return firsts[similar], seconds[similar], similarities[similar]

    def _claim(self, scratch: Scratch, is_transitive: bool, first: int) -> Shared[Matches]:
        candidates, count = self.buckets.load(), len(self.sets.sizes)
        keepers, similarities = np.full(count, UNSEEN, np.int32), np.zeros(count)
        left = [copy.load(writable=True) for copy in scratch.store(candidates.members, candidates.bounds[1:])]
        rule = self.threshold, is_transitive, first
        claim_duplicates(
            candidates, self.sketches.load(), *self.sets.load(), *rule, keepers, similarities, *left
        )
        dropped = np.flatnonzero(similarities)
        dropped = dropped[keepers[dropped].argsort(kind="stable")]
        return scratch.share((keepers[dropped].astype(np.int64), dropped, similarities[dropped]))
