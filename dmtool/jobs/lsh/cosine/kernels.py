"""The steps of a search by cosine."""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import trailing_zeros, without_lowest_bit
from dmtool.kernels.codes import ERROR, Codes, Panels, Visits
from dmtool.kernels.components import root_of
from dmtool.kernels.jit import f32, f64, inlined, kernel, summing_kernel
from dmtool.kernels.tiles import PANEL, TILE_ROWS, fill_tile, mask_below

KEPT, UNDECIDED = -1, -2  # Any other verdict is the item that replaces this one.


@summing_kernel
def centre_directions(rows: Array, origin: Array, points: Array) -> None:
    """Each row at length 1, less the origin."""
    for row in range(len(rows)):
        length = 0.0
        for i in range(len(origin)):
            length += f64(rows[row, i]) * f64(rows[row, i])
        scale = 1 / np.sqrt(length) if length else 0.0
        for i in range(len(origin)):
            points[row, i] = rows[row, i] * scale - origin[i]


@summing_kernel
def cosines(rows: Array, others: Array, firsts: Array, seconds: Array, found: Array) -> None:
    for pair in range(len(found)):
        a, b, product, norm, other_norm = rows[firsts[pair]], others[seconds[pair]], 0.0, 0.0, 0.0
        for i in range(len(a)):
            product += f64(a[i]) * f64(b[i])
            norm += f64(a[i]) * f64(a[i])
            other_norm += f64(b[i]) * f64(b[i])
        found[pair] = min(product / (np.sqrt(norm) * np.sqrt(other_norm)), 1.0)


class Claims(NamedTuple):
    """An item takes its allowance of candidates, and then only ever lower ranks. None below its horizon is lost."""

    ranks: Array
    allowances: Array
    horizons: Array


@inlined
def _takes(claims: Claims, place: int, rank: int) -> bool:
    if rank >= claims.horizons[place]:
        return False
    if claims.allowances[place]:
        claims.allowances[place] -= 1
    else:
        claims.horizons[place] = rank + 1
    return True


@kernel
def list_candidates(
    codes: Codes, visits: Visits, homes: Array, own: Claims, columns: Panels, lists: Array, others: Claims,
    reach: float, first_panel: int, pairs: Array,
) -> tuple[int, int]:  # fmt: skip
    """The rows and columns that may be within reach, as row << 32 | column.

    At home, higher ranks will find a row themselves. They ascend, so it leaves at its own rank, or at its horizon.
    Stops once `pairs` may fill up, and gives their count and the next panel.
    """
    (words, facts), (panels, sums, panel_facts), (rows, starts, stops) = codes, columns, visits
    tile, count, ranks, column_ranks = np.empty((TILE_ROWS, PANEL), np.float32), 0, own.ranks, others.ranks
    for panel in range(first_panel, len(panels)):
        visited, lowest = lists[panel], column_ranks[panel * PANEL]
        start = stop = starts[visited]
        for row in rows[start : stops[visited]]:
            rows[stop] = row
            stop += homes[row] != visited or lowest < min(ranks[row], own.horizons[row])
        stops[visited] = stop
        if count + PANEL * (stop - start) > len(pairs):
            return count, panel
        for first in range(start, stop, TILE_ROWS):
            fill_tile(words, facts, rows, first, panels, sums, panel_facts, panel, tile)
            for place in range(min(TILE_ROWS, stop - first)):
                row = rows[first + place]
                near = mask_below(tile, place, f32((reach + facts[row, ERROR]) ** 2 + 1e-4))
                while near:
                    column, near = panel * PANEL + trailing_zeros(near), without_lowest_bit(near)
                    if column_ranks[column] < ranks[row]:
                        is_taken = _takes(own, row, column_ranks[column])
                    else:
                        is_taken = homes[row] != visited and _takes(others, column, ranks[row])
                    if is_taken:
                        pairs[count], count = row << 32 | column, count + 1
    return count, len(panels)


@kernel
def decide(
    queries: Array,
    starts: Array,
    matches: Array,
    similarities: Array,
    is_complete: Array,
    verdicts: Array,
    found: Array,
) -> None:
    """In order of rank, each item is replaced by its first match that is kept. Its matches ascend in rank."""
    for query in range(len(queries)):
        item = queries[query]
        verdicts[item] = KEPT if is_complete[query] else UNDECIDED
        for at in range(starts[query], starts[query + 1]):
            if verdicts[matches[at]] < 0:
                verdicts[item] = matches[at] if verdicts[matches[at]] == KEPT else UNDECIDED
                found[item] = similarities[at]
                break


@kernel
def are_apart(parents: Array, firsts: Array, seconds: Array, joins: bool) -> Array:
    """Which pairs lie in two trees of a forest. If it `joins` them, the lower root stays."""
    found = np.empty(len(firsts), np.bool_)
    for pair in range(len(firsts)):
        a, b = root_of(parents, firsts[pair]), root_of(parents, seconds[pair])
        found[pair] = a != b
        if joins:
            parents[max(a, b)] = min(a, b)
    return found
