"""The compiled loops of the search by cosine.

Items have ranks, and of two that are alike, the one with the lower rank is preferred. So an item's fate depends only on
its matches of lower rank, and each candidate pair uses up the quota of its less preferred item.
"""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import trailing_zeros, without_lowest_bit
from dmtool.kernels.codes import ERROR, Codes, Panels, Visits
from dmtool.kernels.jit import f32, f64, inlined, kernel, summing_kernel
from dmtool.kernels.tiles import PANEL, TILE_ROWS, fill_tile, mask_within

# This is added to a squared radius. It is far more than float32's own rounding error, so that error loses no pair.
_SLACK = 1e-4


@summing_kernel
def centre_directions(rows: Array, origin: Array, points: Array) -> None:
    """Fill `points` with each row at length 1, less the origin. A row of zeros stays at length 0."""
    for row in range(len(rows)):
        squared_length = 0.0
        for i in range(len(origin)):
            squared_length += f64(rows[row, i]) * f64(rows[row, i])
        scale = 1 / np.sqrt(squared_length) if squared_length else 0.0
        for i in range(len(origin)):
            points[row, i] = rows[row, i] * scale - origin[i]


@summing_kernel
def fill_cosines(rows: Array, other_rows: Array, firsts: Array, seconds: Array, cosines: Array) -> None:
    """Work out, in float64, the cosine of `rows[firsts[i]]` and `other_rows[seconds[i]]` for each i."""
    for pair in range(len(cosines)):
        a = rows[firsts[pair]]
        b = other_rows[seconds[pair]]
        product = 0.0
        a_squared = 0.0
        b_squared = 0.0
        for i in range(len(a)):
            product += f64(a[i]) * f64(b[i])
            a_squared += f64(a[i]) * f64(a[i])
            b_squared += f64(b[i]) * f64(b[i])
        cosines[pair] = min(product / (np.sqrt(a_squared) * np.sqrt(b_squared)), 1.0)


class Quotas(NamedTuple):
    """Limits on how many candidates some items take, so that a crowd's pairs need not all be listed.

    An item takes any candidates until its quota is used up, and after that only ones of ever lower rank.

    Attributes:
        ranks: Each item's own rank.
        remaining: How much is left of each item's quota.
        horizons: For each item, the rank below which it has turned no candidate away.
    """

    ranks: Array
    remaining: Array
    horizons: Array


class RoundedQueries(NamedTuple):
    """A block of items that look for matches.

    Attributes:
        codes: Their points, rounded to bytes.
        probes: For each list, the queries that are to be compared with it. The search strikes some off as it goes.
        own_lists: The list that each query is itself a member of.
        quotas: The limits on their candidates.
    """

    codes: Codes
    probes: Visits
    own_lists: Array
    quotas: Quotas


class RoundedMembers(NamedTuple):
    """The members of some lists.

    Attributes:
        panels: Their points, rounded to bytes, in panels of 64. Ranks ascend within a list.
        panel_lists: The list that each panel belongs to.
        quotas: The limits on their candidates.
    """

    panels: Panels
    panel_lists: Array
    quotas: Quotas


@inlined
def _take_candidate(quotas: Quotas, place: int, candidate_rank: int) -> bool:
    """Return whether the item at this place takes one more candidate, and count it if so."""
    if candidate_rank >= quotas.horizons[place]:
        return False
    if quotas.remaining[place]:
        quotas.remaining[place] -= 1
    else:
        # The quota is used up. This candidate is still taken, but from now on none of a higher rank is.
        quotas.horizons[place] = candidate_rank + 1
    return True


@inlined
def _strike_off_finished(queries: RoundedQueries, list_number: int, lowest_rank: int) -> None:
    """Remove from a list's probes the queries that need none of its members from this rank on.

    Within its own list, a query is compared only with members of lower rank, since the others will find it themselves.
    """
    rows, starts, stops = queries.probes
    quotas = queries.quotas
    new_stop = starts[list_number]
    for at in range(starts[list_number], stops[list_number]):
        row = rows[at]
        rows[new_stop] = row
        is_other_list = queries.own_lists[row] != list_number
        if is_other_list or lowest_rank < min(quotas.ranks[row], quotas.horizons[row]):
            new_stop += 1
    stops[list_number] = new_stop


@kernel
def list_candidates(
    queries: RoundedQueries, members: RoundedMembers, radius: float, first_panel: int, pairs: Array
) -> tuple[int, int]:
    """List the queries and members whose rounded points may be within the radius, for as long as there is room.

    Args:
        queries: The items that look for matches.
        members: The items that can be found.
        radius: The greatest distance of a pair, plus the members' greatest rounding error.
        first_panel: The panel of members to start at.
        pairs: Receives each candidate, packed as the query's place and the member's.

    Returns:
        The number of pairs written, and the panel to go on from.
    """
    words, facts = queries.codes
    rows, starts, stops = queries.probes
    panels, sums, panel_facts = members.panels
    own_lists = queries.own_lists
    query_quotas = queries.quotas
    member_quotas = members.quotas
    query_ranks = query_quotas.ranks
    member_ranks = member_quotas.ranks
    tile = np.empty((TILE_ROWS, PANEL), np.float32)

    count = 0
    for panel in range(first_panel, len(panels)):
        list_number = members.panel_lists[panel]
        _strike_off_finished(queries, list_number, member_ranks[panel * PANEL])
        start = starts[list_number]
        stop = stops[list_number]
        if count + PANEL * (stop - start) > len(pairs):
            return count, panel

        for first in range(start, stop, TILE_ROWS):
            fill_tile(words, facts, rows, first, panels, sums, panel_facts, panel, tile)
            for tile_row in range(min(TILE_ROWS, stop - first)):
                query = rows[first + tile_row]
                near_lanes = mask_within(tile, tile_row, f32((radius + facts[query, ERROR]) ** 2 + _SLACK))
                while near_lanes:
                    member = panel * PANEL + trailing_zeros(near_lanes)
                    near_lanes = without_lowest_bit(near_lanes)
                    if member_ranks[member] < query_ranks[query]:
                        is_taken = _take_candidate(query_quotas, query, member_ranks[member])
                    elif own_lists[query] == list_number:
                        is_taken = False  # The member will find the query by itself.
                    else:
                        is_taken = _take_candidate(member_quotas, member, query_ranks[query])
                    if is_taken:
                        pairs[count] = query << 32 | member
                        count += 1
    return count, len(panels)
