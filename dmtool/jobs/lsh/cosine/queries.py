"""One block's search of the lists that it probes: rounded distances give candidates, which are checked exactly."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, StoredObject
from dmtool.jobs.lsh.cosine.directions import ROWS_AT_ONCE, Directions, distance_at
from dmtool.jobs.lsh.cosine.kernels import (
    Quotas,
    RoundedMembers,
    RoundedQueries,
    fill_cosines,
    list_candidates,
)
from dmtool.jobs.lsh.cosine.segments import NO_RANK, ListSegment
from dmtool.kernels.codes import ERROR, Codes, Visits
from dmtool.kernels.jit import read_only
from dmtool.kernels.tiles import PANEL, TILE_ROWS
from dmtool.pairs.keeping import NO_HORIZON
from dmtool.pairs.matches import Matches
from dmtool.pairs.packing import is_run_start, pack, seconds_of, unpack

# A cosine may fall short of the threshold by this much, so that parallel vectors meet a threshold of 1.
ROUNDING = 1e-14
NO_QUOTA = 1 << 62


class Candidates(NamedTuple):
    """Pairs that may be alike: a place among the queries, and an item that is a member of a list."""

    places: Array
    members: Array


class Horizons(NamedTuple):
    """Items that have turned candidates away, and for each the rank below which it has not."""

    items: Array
    ranks: Array


@dataclass
class Queries:
    """Some items that look for their matches.

    Attributes:
        directions: The vectors of all the items.
        threshold: The least cosine of a pair.
        items: The items that look.
        rows: Their vectors, as they were read.
        ranks: Their ranks.
        own_lists: The list that each is a member of, or would be if it were on the side that it probes.
        probes: The packed pairs of a list and the place in `items` of one that probes it, in ascending order.
        query_quota: How many candidates each of these items takes, whatever their rank.
        member_quota: The same for each member of a list.
    """

    directions: Directions
    threshold: float
    items: Array
    rows: Array
    ranks: Array
    own_lists: Array
    probes: Array
    query_quota: int = NO_QUOTA
    member_quota: int = NO_QUOTA
    _horizons: list[Horizons] = field(default_factory=list, init=False)

    def matches(self, segments: Sequence[StoredObject[ListSegment]], list_count: int) -> Matches:
        """Return the similar pairs of a query and a member of these segments, with the query first."""
        return Matches.concatenate(map(self.checked, self.candidates(segments, list_count)))

    def candidates(
        self, segments: Sequence[StoredObject[ListSegment]], list_count: int
    ) -> Iterator[Candidates]:
        """Yield the pairs that the rounded distances cannot rule out, a batch at a time."""
        queries = self._rounded(list_count)
        pairs = np.empty(PANEL * len(self.items), np.int64)  # One panel can give no more.
        batch_size = len(pairs) // 4  # Small finds are gathered, since each check has an overhead.
        gathered: list[Candidates] = []
        for stored_segment in segments:
            segment = stored_segment.load()
            members = RoundedMembers(
                segment.panels, segment.panel_lists, _quotas(segment.ranks, self.member_quota)
            )
            radius = distance_at(self.threshold) + float(segment.panels.facts[:, ERROR].max())
            panel = 0
            while panel < len(segment.panel_lists):
                count, panel = list_candidates(queries, members, radius, panel, pairs)
                places, member_places = unpack(pairs[:count])
                gathered.append(Candidates(places, segment.items[member_places].astype(np.int64)))
                if sum(len(candidates.places) for candidates in gathered) >= batch_size:
                    yield _concatenated(gathered)
                    gathered = []
            self._note_horizons(segment.items, members.quotas)
        self._note_horizons(self.items, queries.quotas)
        if gathered:
            yield _concatenated(gathered)

    def checked(self, candidates: Candidates) -> Matches:
        """Return those of the candidates that are alike by their own vectors, in float64."""
        order = candidates.members.argsort()
        places = candidates.places[order]
        members = candidates.members[order]
        is_new_member = is_run_start(members)
        distinct_members = members[is_new_member]
        member_numbers = is_new_member.cumsum() - 1

        # Each member's vector is fetched once, however many queries it is a candidate for.
        cosines = np.empty(len(order))
        for first in range(0, len(distinct_members), ROWS_AT_ONCE):
            member_rows = self.directions.matrix.take(distinct_members[first : first + ROWS_AT_ONCE])
            span = slice(*member_numbers.searchsorted([first, first + ROWS_AT_ONCE]))
            fill_cosines(
                read_only(self.rows),
                read_only(member_rows),
                places[span],
                member_numbers[span] - first,
                cosines[span],
            )
        return Matches(self.items[places], members, cosines)[cosines >= self.threshold - ROUNDING]

    def horizons(self) -> Horizons:
        """Return the queries and members that have turned candidates away, once the search is over."""
        items = np.concatenate([horizons.items for horizons in self._horizons])
        ranks = np.concatenate([horizons.ranks for horizons in self._horizons])
        return Horizons(items, ranks)

    def _rounded(self, list_count: int) -> RoundedQueries:
        """Return the queries as the kernel takes them."""
        bounds = self.probes.searchsorted(pack(np.arange(list_count + 1), 0))
        places = np.pad(seconds_of(self.probes), (0, TILE_ROWS))  # The kernel always reads a whole tile.
        probes = Visits(places, bounds[:-1].copy(), bounds[1:].copy())
        codes = Codes.of(self.directions.screened(self.directions.of_rows(self.rows)))
        return RoundedQueries(codes, probes, self.own_lists, _quotas(self.ranks, self.query_quota))

    def _note_horizons(self, items: Array, quotas: Quotas) -> None:
        has_horizon = (quotas.horizons != NO_HORIZON) & (quotas.ranks != NO_RANK)
        self._horizons.append(Horizons(items[has_horizon], quotas.horizons[has_horizon]))


def _quotas(ranks: Array, quota: int) -> Quotas:
    """Give each item the same quota. A spare place gets a horizon of 0, and so takes no candidate."""
    horizons = np.where(ranks == NO_RANK, 0, NO_HORIZON)
    return Quotas(read_only(ranks), np.full(len(ranks), quota), horizons)


def _concatenated(batches: list[Candidates]) -> Candidates:
    places = np.concatenate([batch.places for batch in batches])
    members = np.concatenate([batch.members for batch in batches])
    return Candidates(places, members)
