"""The search: part the vectors into lists, and compare each with the members of the lists that lie near it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Matrix, Stored, StoredObject
from dmtool.jobs.lsh.buckets import Join
from dmtool.jobs.lsh.checks import Matches, Recall
from dmtool.jobs.lsh.cosine.directions import Directions
from dmtool.jobs.lsh.cosine.lists import NO_LIST, Lists, Route, route
from dmtool.jobs.lsh.cosine.shelves import NO_RANK, Shelf, Visitors, shelve
from dmtool.jobs.lsh.settings import COSINE_RECALL, Settings

CHEAP_SEARCH = 4e10  # Multiplications under which every pair is compared.
SAMPLE_ITEMS, SAMPLE_ALLOWANCE, MOST_SAMPLE_PAIRS, MOST_SAMPLES = 1024, 64, 8192, 6
SAMPLE_MARGIN, TELLING_MISSES, WIDENED_RECALL = 0.004, 3, 0.999
UNLIMITED = 1 << 62


@dataclass(frozen=True)
class InvertedFile:
    directions: Directions
    threshold: float
    ranks: Stored  # Of two items that are alike, the one of lower rank stays.
    lists: int  # Of both sides.
    routes: Sequence[Route]
    shelves: Sequence[StoredObject[Shelf]] = ()

    @classmethod
    def build(
        cls, engine: Engine, matrix: Matrix, join: Join, settings: Settings, priorities: Stored | None
    ) -> tuple["InvertedFile", Recall]:
        directions, threshold, rng = (
            Directions.of(matrix),
            settings.least_similarity,
            np.random.default_rng(settings.seed),
        )
        sides = [join.queries] if join.queries == join.indexed else [join.queries, join.indexed]
        work, smaller = len(join.queries) * len(join.indexed) * (matrix.dimensions + 32), min(map(len, sides))
        is_exact = settings.exact or work < CHEAP_SEARCH or smaller < 2 * SAMPLE_ITEMS
        lists = (
            Lists.single(directions) if is_exact else Lists.learn(engine, directions, smaller, threshold, rng)
        )
        if work >= CHEAP_SEARCH:
            directions = directions.with_screen(threshold, lists.share_visited, rng)
        (ranks,) = engine.scratch.store(_ranks(join, priorities))
        file = cls(
            directions, threshold, ranks, lists.count * len(sides), route(engine, directions, lists, sides)
        )
        if is_exact:  # Everyone is at home, so the first side finds all of the other.
            return file.shelved(engine, np.arange(len(matrix)) >= join.indexed.start), Recall()
        file = file.shelved(engine, np.ones(len(matrix), bool))
        gap, recall = _measure_recall(engine, file, lists, join.queries, rng)
        if gap > lists.gap:
            file = replace(file, routes=route(engine, directions, replace(lists, gap=gap), sides))
        return file, recall

    def homes(self) -> Array:
        """Each item's, among the lists of both sides."""
        parts = zip(self.routes, Stored.load_all([own.homes for own in self.routes]), strict=True)
        return np.concatenate(
            [np.empty(0, np.int32), *(_numbered(homes, own.first_home) for own, homes in parts)]
        )

    def shelved(self, engine: Engine, is_member: Array) -> "InvertedFile":
        members = np.flatnonzero(is_member & ((homes := self.homes()) != NO_LIST))
        return replace(
            self, shelves=shelve(engine, self.directions, members, homes[members], self.ranks.load()[members])
        )

    def visitors(self, own: Route, allowance: int = UNLIMITED) -> Visitors:
        items, homes = (
            np.arange(own.items.start, own.items.stop),
            _numbered(own.homes.load(), own.first_visited),
        )
        rows, ranks = self.directions.matrix[own.items].load(), self.ranks[own.items].load()
        allowances = allowance, max(allowance // len(self.routes), 2)
        return Visitors(
            self.directions, items, rows, ranks, homes, own.visits.load(), self.threshold, *allowances
        )


def _numbered(homes: Array, first: int) -> Array:
    return np.where(homes == NO_LIST, homes, homes + first)


def _ranks(join: Join, priorities: Stored | None) -> Array:
    """The other side comes first."""
    order = np.roll(np.arange(join.items), -join.indexed.start)
    order = order if priorities is None else (-priorities.load()).argsort(kind="stable")
    ranks = np.empty(join.items, np.int32)
    ranks[order] = np.arange(join.items)
    return ranks


def _measure_recall(
    engine: Engine, file: InvertedFile, lists: Lists, queries: range, rng: np.random.Generator
) -> tuple[float, Recall]:
    """Some items look in every list. If the gap misses too many of their pairs, it widens and others are drawn."""
    gap, needed = lists.gap, np.empty(0)
    for samples in range(1, MOST_SAMPLES + 1):
        items = np.sort(rng.choice(len(queries), SAMPLE_ITEMS, replace=False))
        visited = range(file.routes[0].first_visited, file.routes[0].first_visited + lists.count)
        shared = engine.scratch.store_object(
            (replace(file, routes=(), shelves=()), visited, items, file.directions.matrix.take(items))
        )
        found = Matches.joined(engine.map(partial(_all_matches, shared), file.shelves, "Sampling"))
        pairs = np.stack(found[:2])[:, found.firsts != found.seconds]
        pairs = pairs[:, :: pairs.shape[1] // MOST_SAMPLE_PAIRS + 1]
        needed = np.append(needed, lists.gaps_needed(*map(file.directions.take, pairs)))
        misses = np.count_nonzero(needed > gap)
        if misses <= (1 - COSINE_RECALL - SAMPLE_MARGIN) * len(needed) or samples == MOST_SAMPLES:
            break
        if misses >= TELLING_MISSES:
            gap, needed = float(np.quantile(needed, WIDENED_RECALL, method="higher")), needed[:0]
    return gap, Recall(
        lists.recall_at_threshold, float(1 - misses / len(needed)) if len(needed) else None, len(needed)
    )


def _all_matches(
    shared: StoredObject[tuple[InvertedFile, range, Array, Array]], shelf: StoredObject[Shelf]
) -> Matches:
    file, visited, items, rows = shared.load()
    lists = np.intersect1d(shelf.load().lists, visited)
    everywhere = (lists[:, None] << 32 | np.flatnonzero(rows.any(axis=1))).reshape(-1)
    ranks, homes = (np.full(len(items), value, np.int32) for value in (NO_RANK - 1, NO_LIST))
    visitors = Visitors(
        file.directions, items, rows, ranks, homes, everywhere, file.threshold, SAMPLE_ALLOWANCE, 0
    )
    return visitors.matches([shelf], file.lists)
