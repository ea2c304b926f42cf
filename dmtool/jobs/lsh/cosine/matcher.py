"""From an inverted file to pairs, or to the items that cleaning drops."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Stored, StoredObject, offsets_of, spans
from dmtool.io import TASK_ROWS
from dmtool.jobs.lsh.checks import Matches
from dmtool.jobs.lsh.cosine.kernels import KEPT, UNDECIDED, are_apart, decide
from dmtool.jobs.lsh.cosine.lists import Route
from dmtool.jobs.lsh.cosine.search import InvertedFile
from dmtool.jobs.lsh.cosine.shelves import NO_RANK, joined

FIRST_ALLOWANCE, ALLOWANCE_GROWTH = 32, 16


@dataclass(frozen=True)
class CosineMatcher:
    file: StoredObject[InvertedFile]
    queries: range
    is_transitive: bool
    pairs: list[Stored]  # In input order, if they are wanted.

    @classmethod
    def of(
        cls, engine: Engine, file: InvertedFile, queries: range, is_transitive: bool, wants_pairs: bool
    ) -> "CosineMatcher":
        shared, pairs = engine.scratch.store_object(file), []
        if wants_pairs:
            firsts, seconds, values = Matches.joined(
                engine.map(partial(_all_pairs, shared), file.routes, "Checking")
            )
            keys, places = np.unique(
                np.minimum(firsts, seconds) << 32 | np.maximum(firsts, seconds), return_index=True
            )
            pairs = engine.scratch.store(keys >> 32, keys & 0xFFFFFFFF, values[places])
        return cls(shared, queries, is_transitive, pairs)

    def tasks(self) -> list[slice]:
        return spans(len(self.pairs[0]), *TASK_ROWS)

    def similar_pairs(self, span: slice) -> Matches:
        return Matches(*(column[span].load() for column in self.pairs))

    def duplicates(self, engine: Engine) -> Matches:
        """Kept items and those that they replace."""
        verdicts, similarities = (self._chains if self.is_transitive else self._claims)(engine)
        dropped = np.flatnonzero(verdicts >= 0)
        return Matches(verdicts[dropped], dropped, similarities[dropped]).in_order()

    def _claims(self, engine: Engine) -> tuple[Array, Array]:
        """An item's first few matches mostly settle it, so a crowd's pairs are never listed.

        Items that are left open ask again, for more, among those not yet dropped.
        """
        file, allowance = self.file.load(), FIRST_ALLOWANCE
        ranks = file.ranks.load().astype(np.int64)
        verdicts, similarities = np.full(len(ranks), KEPT), np.zeros(len(ranks))
        verdicts[: len(self.queries)] = UNDECIDED
        while (is_open := verdicts == UNDECIDED).any():
            horizons = np.full(len(ranks), NO_RANK)
            if self.pairs:
                found = self.similar_pairs(slice(None))
            else:
                file = file if allowance == FIRST_ALLOWANCE else file.shelved(engine, verdicts < 0)
                found = _first_matches(engine, file, verdicts, allowance, horizons)
            is_reversed = ranks[found.firsts] < ranks[found.seconds]
            later, earlier = np.where(is_reversed, found[1::-1], found[:2])
            order = np.flatnonzero(is_open[later] & (ranks[earlier] < horizons[later]))
            order = order[(ranks[later[order]] << 32 | ranks[earlier[order]]).argsort()]
            items = np.flatnonzero(is_open)[ranks[is_open].argsort()]
            starts = offsets_of(np.bincount(later[order], minlength=len(ranks))[items])
            decide(
                items,
                starts,
                earlier[order],
                found.similarities[order],
                horizons[items] == NO_RANK,
                verdicts,
                similarities,
            )
            allowance *= ALLOWANCE_GROWTH
        return verdicts, similarities

    def _chains(self, engine: Engine) -> tuple[Array, Array]:
        """Each component's lowest rank stays."""
        file = self.file.load()
        ranks, similarities = file.ranks.load().astype(np.int64), np.zeros(len(file.ranks))
        parents = np.arange(len(ranks), dtype=np.int32)
        for firsts, seconds, values in engine.map(
            partial(_spanning_pairs, self.file), file.routes, "Checking"
        ):
            are_apart(parents, ranks[firsts], ranks[seconds], True)
            similarities[firsts] = similarities[seconds] = values
        while (parents[parents] != parents).any():
            parents = parents[parents]
        return np.where(parents[ranks] == ranks, KEPT, ranks.argsort()[parents[ranks]]), similarities


def _all_pairs(shared: StoredObject[InvertedFile], own: Route) -> Matches:
    file = shared.load()
    return file.visitors(own).matches(file.shelves, file.lists)


def _first_matches(
    engine: Engine, file: InvertedFile, verdicts: Array, allowance: int, horizons: Array
) -> Matches:
    """Lowers `horizons`. No match below an open item's horizon is missing."""
    has_open = np.zeros(file.lists + 1, bool)  # The last stands for no list.
    has_open[file.homes()[verdicts == UNDECIDED]] = True
    shared, found = engine.scratch.store_object((file, verdicts, has_open)), []
    for matches, (items, own_horizons) in engine.map(
        partial(_ask, shared, allowance), file.routes, "Checking"
    ):
        found.append(matches)
        np.minimum.at(horizons, items, own_horizons)
    shared.discard()
    return Matches.joined(found)


def _ask(
    shared: StoredObject[tuple[InvertedFile, Array, Array]], allowance: int, own: Route
) -> tuple[Matches, tuple[Array, Array]]:
    file, verdicts, has_open = shared.load()
    visitors = file.visitors(own, allowance)
    states = verdicts[own.items][visitors.visits & 0xFFFFFFFF]
    visitors.visits = visitors.visits[
        (states == UNDECIDED) | ((states == KEPT) & has_open[visitors.visits >> 32])
    ]
    return visitors.matches(file.shelves, file.lists), joined(visitors.horizons)


def _spanning_pairs(shared: StoredObject[InvertedFile], own: Route) -> Matches:
    """Just enough of a block's pairs to connect what all of them do."""
    file, found = shared.load(), []
    visitors, parents = file.visitors(own), np.arange(len(file.ranks), dtype=np.int32)
    for places, others in visitors.candidates(file.shelves, file.lists):
        is_news = are_apart(parents, own.items.start + places, others, False)
        matches = visitors.checked(places[is_news], others[is_news])
        is_news = are_apart(parents, matches.firsts, matches.seconds, True)
        found.append(Matches(*(column[is_news] for column in matches)))
    return Matches.joined(found)
