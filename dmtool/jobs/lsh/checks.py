"""The exact check of the candidates: for every pair, or only as far as it takes to choose what to keep."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, offsets_of, spans_by_work, take_ragged
from dmtool.jobs.lsh.buckets import Join, Links
from dmtool.jobs.lsh.kernels.buckets import (
    UNSEEN,
    Candidates,
    claim_duplicates,
    join_components,
    list_candidates,
)
from dmtool.jobs.lsh.kernels.sets import jaccard_of_pairs
from dmtool.jobs.lsh.kernels.sketches import Sketches
from dmtool.jobs.lsh.sets import Sets
from dmtool.jobs.lsh.settings import Settings
from dmtool.kernels.jit import read_only

TASK_CANDIDATES = 1 << 16, 1 << 18  # The least and the most.


class Matches(NamedTuple):
    firsts: Array
    seconds: Array
    similarities: Array

    @classmethod
    def joined(cls, parts: Iterable["Matches"]) -> "Matches":
        return cls(
            *map(np.concatenate, zip((np.empty(0, int), np.empty(0, int), np.empty(0)), *parts, strict=True))
        )

    def in_order(self) -> "Matches":
        order = (self.firsts << 32 | self.seconds).argsort()
        return Matches(*(column[order] for column in self))


@dataclass(frozen=True)
class Recall:
    at_threshold: float = 1.0
    measured: float | None = 1.0  # A sample may have no pair.
    pairs: int | None = None  # In the sample, unless every pair was compared.


class Matcher(Protocol):
    def tasks(self) -> list[slice]: ...

    def similar_pairs(self, task: slice, /) -> Matches: ...

    def duplicates(self, engine: Engine) -> Matches: ...


@dataclass(frozen=True)
class Checker:
    links: Links
    sets: Sets
    sketches: StoredObject[Sketches]
    settings: Settings
    join: Join
    priorities: Stored | None  # For --keep.

    def tasks(self) -> list[slice]:
        return spans_by_work(self.links.work.load(), *TASK_CANDIDATES)

    def similar_pairs(self, items: slice) -> Matches:
        """Those whose first item is one of these."""
        pairs = np.empty(self.links.work[items].load().sum(), np.int64)
        pairs = pairs[
            : list_candidates(self.links.load(), self.sketches.load(), items.start, items.stop, pairs)
        ]
        pairs.sort()
        pairs = pairs[np.diff(pairs, prepend=-1) != 0]  # A pair may share several buckets.
        firsts, seconds = pairs >> 32, pairs & 0xFFFFFFFF
        similarities = jaccard_of_pairs(*self.sets.load(), firsts, seconds, self.settings.least_similarity)
        is_similar = similarities >= self.settings.least_similarity
        return Matches(firsts[is_similar], seconds[is_similar], similarities[is_similar])

    def duplicates(self, engine: Engine) -> Matches:
        """Kept items and those that they replace.

        An earlier choice shapes later ones only among items that buckets connect, so a task takes whole components.
        """
        (tasks,) = engine.map(partial(_whole_components, engine.scratch), [self.links])
        return Matches.joined(engine.map(self._claim, tasks, "Checking")).in_order()

    def _claim(self, stored_items: Stored) -> Matches:
        """Numbers the items anew, so that the task's memory follows from its own size."""
        items, whole, sketches = np.sort(stored_items.load()), self.links.load(), self.sketches.load()
        link_offsets, link_places = take_ragged(whole.link_offsets, items)
        buckets, links = np.unique(whole.links[link_places], return_inverse=True)
        bounds, member_places = take_ragged(whole.bounds, buckets)
        candidates = Candidates(
            items.searchsorted(whole.members[member_places]).astype(np.int32), bounds, link_offsets, links
        )
        hashes, starts, sizes = self.sets.load()
        sets = hashes, read_only(starts[items]), read_only(sizes[items])
        order = np.arange(items.searchsorted(self.join.queries.start), len(items))
        if self.priorities is not None:
            priorities = self.priorities.load()[items[order]]
            order = order[(-priorities).argsort(kind="stable")[: np.count_nonzero(~np.isnan(priorities))]]
        sketches = sketches._replace(rows=sketches.rows[items], key_rows=sketches.key_rows[items])
        rule = self.settings.least_similarity, self.settings.transitive, order
        keepers, similarities = np.full(len(items), UNSEEN, np.int32), np.zeros(len(items))
        claim_duplicates(candidates, sketches, *sets, *rule, keepers, similarities)
        dropped = np.flatnonzero(similarities)
        return Matches(items[keepers[dropped]], items[dropped], similarities[dropped])


def _whole_components(scratch: Scratch, links: Links) -> list[Stored]:
    """Each task's items."""
    candidates, roots = links.load(), np.arange(len(links.work))
    join_components(
        candidates, roots, is_linked := np.zeros(len(roots), bool), np.zeros(len(candidates.bounds), bool)
    )
    ordered = np.sort(roots[is_linked] << 32 | np.flatnonzero(is_linked))
    (stored,) = scratch.store(ordered & 0xFFFFFFFF)
    firsts = np.flatnonzero(np.diff(ordered >> 32, prepend=-1, append=-1))
    work = np.diff(
        offsets_of(np.minimum(links.work.load()[stored.load()], 64))[firsts]
    )  # Claimed items cost nothing.
    return [stored[firsts[span.start] : firsts[span.stop]] for span in spans_by_work(work, *TASK_CANDIDATES)]
