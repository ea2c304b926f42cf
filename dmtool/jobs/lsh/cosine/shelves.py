"""The lists' members as rounded bytes, a few megabytes to a shelf, and the search of a shelf."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch, StoredObject, offsets_of, spans
from dmtool.jobs.lsh.checks import Matches
from dmtool.jobs.lsh.cosine.directions import TAKEN_ROWS, Directions
from dmtool.jobs.lsh.cosine.kernels import Claims, cosines, list_candidates
from dmtool.kernels.codes import ERROR, Codes, Panels, Visits
from dmtool.kernels.jit import read_only
from dmtool.kernels.tiles import PANEL, TILE_ROWS

SHELF_VALUES = 1 << 19, 1 << 21
NO_RANK = np.iinfo(np.int32).max
ROUNDING = 1e-14  # So that parallel vectors meet a threshold of 1.


@dataclass(frozen=True)
class Shelf:
    panels: Panels
    lists: Array  # Each panel's.
    items: Array
    ranks: Array  # Ascending within a list. NO_RANK fills its last panel.


def shelve(
    engine: Engine, directions: Directions, items: Array, homes: Array, ranks: Array
) -> list[StoredObject[Shelf]]:
    """`homes` and `ranks` are those of the items."""
    order, sizes = (homes.astype(np.int64) << 32 | ranks).argsort(), np.bincount(homes)
    panels = -(-sizes // PANEL)
    places = np.arange(len(items)) + (PANEL * offsets_of(panels) - offsets_of(sizes))[homes[order]]
    padded = np.full((2, PANEL * panels.sum()), [[items[0] if len(items) else 0], [NO_RANK]], np.int32)
    padded[0, places], padded[1, places] = items[order], ranks[order]
    shared = engine.scratch.store_object((directions, np.arange(len(sizes)).repeat(panels), *padded))
    tasks = spans(
        int(panels.sum()),
        *(values // (PANEL * (directions.matrix.dimensions + 32)) + 1 for values in SHELF_VALUES),
    )
    shelves = list(engine.map(partial(_shelf, engine.scratch, shared), tasks, "Shelving"))
    shared.discard()
    return shelves


def _shelf(scratch: Scratch, shared: StoredObject[Any], panels: slice) -> StoredObject[Shelf]:
    directions, lists, items, ranks = shared.load()
    own = slice(panels.start * PANEL, panels.stop * PANEL)
    return scratch.store_object(
        Shelf(
            Panels.of(directions.screened(directions.take(items[own]))), lists[panels], items[own], ranks[own]
        )
    )


@dataclass
class Visitors:
    """Some items, and their search of the lists that they visit."""

    directions: Directions
    items: Array
    rows: Array
    ranks: Array
    homes: Array
    visits: Array  # list << 32 | place among these items, ascending.
    threshold: float
    allowance: int
    member_allowance: int  # Less, since a member gets one in every block.
    horizons: list[tuple[Array, Array]] = field(
        default_factory=list
    )  # Of the items that turned candidates away.

    def candidates(self, shelves: Sequence[StoredObject[Shelf]], lists: int) -> Iterator[tuple[Array, Array]]:
        """A batch at a time: places among these items, and the members that may be like them."""
        bounds = self.visits.searchsorted(np.arange(lists + 1) << 32)
        visits = Visits(
            np.pad(self.visits & 0xFFFFFFFF, (0, TILE_ROWS)), bounds[:-1].copy(), bounds[1:].copy()
        )
        codes, own = (
            Codes.of(self.directions.screened(self.directions.of_rows(self.rows))),
            self._claims(self.ranks, self.allowance),
        )
        pairs, held = np.empty(PANEL * len(self.items), np.int64), list[tuple[Array, Array]]()
        for shelf in map(StoredObject.load, shelves):
            reach = math.sqrt(2 - 2 * self.threshold) + float(shelf.panels.facts[:, ERROR].max())
            others, panel = self._claims(shelf.ranks, self.member_allowance), 0
            while panel < len(shelf.lists):
                count, panel = list_candidates(
                    codes, visits, self.homes, own, shelf.panels, shelf.lists, others, reach, panel, pairs
                )
                held.append((pairs[:count] >> 32, shelf.items[pairs[:count] & 0xFFFFFFFF].astype(np.int64)))
                if sum(len(places) for places, _ in held) >= len(pairs) // 4:
                    yield joined(held)
                    held = []
            self._note_horizons(shelf.items, others)
        self._note_horizons(self.items, own)
        if held:
            yield joined(held)

    def checked(self, places: Array, others: Array) -> Matches:
        """The pairs that are alike, by their own values in float64."""
        order = others.argsort()
        places, others, found = places[order], others[order], np.empty(len(order))
        is_new = np.diff(others, prepend=-1) != 0
        distinct, codes = others[is_new], is_new.cumsum() - 1
        for at in range(0, len(distinct), TAKEN_ROWS):
            run = slice(*codes.searchsorted([at, at + TAKEN_ROWS]))
            rows = read_only(self.directions.matrix.take(distinct[at : at + TAKEN_ROWS]))
            cosines(read_only(self.rows), rows, places[run], codes[run] - at, found[run])
        is_alike = found >= self.threshold - ROUNDING
        return Matches(self.items[places[is_alike]], others[is_alike], found[is_alike])

    def matches(self, shelves: Sequence[StoredObject[Shelf]], lists: int) -> Matches:
        return Matches.joined([self.checked(*batch) for batch in self.candidates(shelves, lists)])

    def _claims(self, ranks: Array, allowance: int) -> Claims:
        allowances = np.full(len(ranks), allowance)
        return Claims(read_only(ranks), allowances, np.where(ranks == NO_RANK, 0, NO_RANK))

    def _note_horizons(self, items: Array, claims: Claims) -> None:
        has_one = (claims.horizons < NO_RANK) & (claims.ranks < NO_RANK)
        self.horizons.append((items[has_one], claims.horizons[has_one]))


def joined(batches: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    firsts, seconds = zip(*batches, strict=True)
    return np.concatenate(firsts), np.concatenate(seconds)
