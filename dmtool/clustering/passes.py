"""Exact passes over all the rows, as map and reduce."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.index import CentreIndex
from dmtool.clustering.kernels import add_to_clusters, means_of
from dmtool.clustering.partition import Partition
from dmtool.clustering.points import Points
from dmtool.engine import Array, Engine, Stored, add
from dmtool.kernels.jit import read_only


@dataclass(frozen=True)
class Assignment:
    """Some centres, and the clusters that all the rows form around them."""

    centres: Array
    sums: Array  # Of each row less the projection's origin.
    sizes: Array
    total_cost: float


@dataclass(frozen=True)
class Findings:
    """What a pass found for each row, as in `Nearest`. A task fills its own stretch."""

    labels: Stored
    distances: Stored
    candidates: Stored
    floors: Stored

    @classmethod
    def allocate(cls, engine: Engine, rows: int, candidates: int, has_floors: bool) -> "Findings":
        shapes = (rows,), (rows,), (rows, candidates), (rows, candidates * has_floors)
        return cls(*map(engine.scratch.allocate, shapes, (np.int32, np.float64) * 2))

    def __iter__(self) -> Iterator[Stored]:
        return iter((self.labels, self.distances, self.candidates, self.floors))

    def write(self, rows: slice, arrays: Iterator[Array]) -> None:
        for stored, values in zip(self, arrays, strict=True):
            if values.size:
                stored[rows].write(values)


class Passes:
    def __init__(
        self, engine: Engine, points: Points, k: int, candidates: int = 0, has_floors: bool = False
    ) -> None:
        self.engine, self.points, self.blocks = engine, points, points.blocks(k, k)
        self.found = Findings.allocate(engine, len(points), min(k, candidates), has_floors)
        self.centres = engine.scratch.allocate((k, points.dimensions), np.float64)
        self.costs: list[float] = []  # The total, after each pass or sweep.

    def assign(self, centres: Array, phase: str = "") -> Assignment:
        """Gives every row to its nearest centre, exactly."""
        self.centres.write(centres)
        sums, sizes, cost = self.engine.reduce(
            partial(_assign, self.centres, self.found), add, self.blocks, phase
        )
        self.costs.append(cost)
        return Assignment(centres, sums, sizes, cost)

    def partition(self, assignment: Assignment) -> Partition:
        """That of the last pass."""
        labels, means = self.found.labels.load(), assignment.centres - self.points.origin
        totals = assignment.sums, assignment.sizes
        partition = Partition(self.engine, self.points, labels, means, self.found.candidates, totals)
        partition.cost = max(assignment.total_cost - self.lloyd_gain(assignment), 0)
        return partition

    def next_centres(self, assignment: Assignment) -> Array:
        """Lloyd's step."""
        return self.points.centres_of(self._means(assignment))

    def lloyd_gain(self, assignment: Assignment) -> float:
        """What that step would save before any row moves."""
        means = self._means(assignment)
        before, after = (
            np.square(means - c).sum(axis=1) for c in (assignment.centres, self.points.centres_of(means))
        )
        return float(assignment.sizes @ (before - after))

    def without_empty_clusters(self, assignment: Assignment) -> Assignment:
        """Moves idle centres, and so any duplicate, onto the farthest rows."""
        while len(idle := np.flatnonzero(assignment.sizes == 0)) and assignment.total_cost:
            farthest = self._farthest(len(idle))
            centres = assignment.centres.copy()
            centres[idle[: len(farthest)]] = self.points.matrix.take(farthest)
            assignment = self.assign(centres)
        return assignment

    def by_block(self) -> Iterator[tuple[Points, Array, Array]]:
        """Each block with its labels and distances."""
        return (
            (b, self.found.labels[b.rows].load(), self.found.distances[b.rows].load()) for b in self.blocks
        )

    def _means(self, assignment: Assignment) -> Array:
        origin = self.points.origin
        return origin + means_of(assignment.sums, assignment.sizes, assignment.centres - origin)

    def _farthest(self, count: int) -> Array:
        """Rows at equal distances are mostly copies, so one stands for them all."""
        rows, distances = np.empty(0, np.int64), np.empty(0)
        for block, _, block_distances in self.by_block():
            rows = np.append(rows, np.arange(block.rows.start, block.rows.stop))
            distances, firsts = np.unique(np.append(distances, block_distances), return_index=True)
            rows, distances = rows[firsts][-count:], distances[-count:]
        return rows[distances > 0]


def _assign(stored_centres: Stored, results: Findings, block: Points) -> tuple[Array, Array, float]:
    centres, origin = stored_centres.load(), read_only(block.origin)
    index, count, has_floors = (
        CentreIndex(block.project(centres)),
        results.candidates.shape[1],
        results.floors.nbytes,
    )
    sums, sizes, cost, parts = np.zeros(centres.shape), np.zeros(len(centres)), 0.0, []
    for _, rows, weights in block.chunks(index.chunk_rows):
        parts.append(found := index.nearest(block.project(rows), rows, centres, count, bool(has_floors)))
        add_to_clusters(rows, origin, weights, found.labels, sums, sizes)
        cost += float(found.distances @ weights)
    results.write(block.rows, map(np.concatenate, zip(*parts, strict=True)))
    return sums, sizes, cost
