"""Which list each vector lives in, and which it visits: those whose centres are within a gap of its nearest."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.clustering.partition import Partition
from dmtool.clustering.points import Points
from dmtool.clustering.sampling import uniform_rows
from dmtool.clustering.seeding import seed
from dmtool.clustering.space import unit_rows
from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, spans
from dmtool.jobs.lsh.cosine.directions import Directions
from dmtool.kernels.codes import Panels, rough_table

AIM = 0.992  # Of made-up pairs just at the threshold.
TRIAL_PAIRS = 4096
LISTS_PER_ROOT = 1.5
TABLE_ROWS = 384
ROWS_PER_LIST, CANDIDATES, SWEEPS = 24, 5, 3
NO_LIST = -1


@dataclass(frozen=True)
class Lists:
    """A pair is found if either of the two visits the other's home."""

    centres: Panels
    count: int
    gap: float = 0.0  # In squared distance.
    recall_at_threshold: float = 1.0
    share_visited: float = 1.0

    @classmethod
    def single(cls, directions: Directions) -> "Lists":
        """Every pair is then compared."""
        return cls(Panels.of(np.zeros((1, directions.matrix.dimensions), np.float32)), 1)

    @classmethod
    def learn(
        cls, engine: Engine, directions: Directions, size: int, threshold: float, rng: np.random.Generator
    ) -> "Lists":
        """The gap is set by made-up pairs: a vector, and the same turned towards another as far as the threshold."""
        count, items = int(LISTS_PER_ROOT * math.sqrt(size)), len(directions.matrix)
        rows = uniform_rows(items, ROWS_PER_LIST * count, rng)
        stored = engine.scratch.allocate((len(rows), directions.matrix.dimensions), np.float32)
        engine.run(
            partial(_copy, directions), [(rows[span], stored[span]) for span in spans(len(rows), 2048, 2048)]
        )
        sample = Points.stored(stored, None)
        partition = Partition.around(engine, sample, seed(engine, sample, count, rng), CANDIDATES)
        for _ in range(SWEEPS):
            partition.sweep()
        lists = cls(Panels.of(partition.totals.means), count)
        own, others = (
            unit_rows(directions.take(rng.integers(items, size=TRIAL_PAIRS)) + directions.origin)
            for _ in range(2)
        )
        across = unit_rows(others - own * np.einsum("ij,ij->i", own, others)[:, None])
        turned = threshold * own + math.sqrt(1 - threshold**2) * across
        gaps = lists.gaps_needed(directions.of_rows(own), directions.of_rows(turned))
        gap = float(np.quantile(gaps, AIM, method="higher"))
        is_visited = lists.gaps(directions.of_rows(own[:TABLE_ROWS]))[1][:, :count] <= gap
        share = float(np.mean(is_visited @ partition.totals.sizes)) / len(rows)
        return replace(lists, gap=gap, recall_at_threshold=float(np.mean(gaps <= gap)), share_visited=share)

    def gaps(self, points: Array) -> tuple[Array, Array]:
        """Each point's home, and how much farther every list is."""
        table = rough_table(points, self.centres)
        homes = table.argmin(axis=1)
        table -= table[np.arange(len(table)), homes, None]
        return homes, table

    def gaps_needed(self, points: Array, others: Array) -> Array:
        """For each pair to be found."""
        found = [np.empty(0)]
        for at in range(0, len(points), TABLE_ROWS):
            (homes, gaps), (other_homes, other_gaps) = (
                self.gaps(own[at : at + TABLE_ROWS]) for own in (points, others)
            )
            pairs = np.arange(len(homes))
            found.append(np.minimum(gaps[pairs, other_homes], other_gaps[pairs, homes]))
        return np.concatenate(found)


@dataclass(frozen=True)
class Route:
    """A block's. With two sides, the second's lists are numbered on from the first's, and each visits the other's."""

    items: slice
    homes: Stored  # A vector of zeros has none.
    visits: Stored  # list << 32 | row, ascending.
    first_home: int
    first_visited: int


def route(engine: Engine, directions: Directions, lists: Lists, sides: list[range]) -> list[Route]:
    firsts = [0, lists.count][: len(sides)]
    tasks = [
        (block, home, visited)
        for side, home, visited in zip(sides, firsts, firsts[::-1], strict=True)
        for block in directions.blocks(side)
    ]
    return list(
        engine.map(
            partial(_route, engine.scratch, engine.scratch.store_object((directions, lists))),
            tasks,
            "Routing",
        )
    )


def _copy(directions: Directions, task: tuple[Array, Stored]) -> None:
    task[1].write(directions.take(task[0]))


def _route(
    scratch: Scratch, shared: StoredObject[tuple[Directions, Lists]], task: tuple[slice, int, int]
) -> Route:
    (directions, lists), (items, first_home, first_visited), homes, visits = shared.load(), task, [], []
    for span, rows in directions.matrix[items].chunks(TABLE_ROWS):
        (nearest, gaps), has_direction = lists.gaps(directions.of_rows(rows)), np.asarray(rows.any(axis=1))
        visitors, visited = np.divmod(np.flatnonzero(gaps <= lists.gap), gaps.shape[1])
        homes.append(np.where(has_direction, nearest, NO_LIST).astype(np.int32))
        visits.append((first_visited + visited << 32 | span.start + visitors)[has_direction[visitors]])
    stored_homes, stored_visits = scratch.store(np.concatenate(homes), np.sort(np.concatenate(visits)))
    return Route(items, stored_homes, stored_visits, first_home, first_visited)
