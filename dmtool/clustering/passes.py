"""Passes over all the rows, as map and reduce."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.kernels import add_to_clusters, hartigan_sweep
from dmtool.clustering.partition import LEAST_WORK, explained, means
from dmtool.clustering.space import CANDIDATES, CentreIndex, Projection, few_of
from dmtool.engine import Array, Engine, Matrix, Stored, add
from dmtool.kernels.jit import read_only

MAX_BLOCK_ROWS = 1 << 20


@dataclass(frozen=True)
class Assignment:
    """Some centres, and the clusters that all the rows form around them."""

    centres: Array
    sums: Array  # Of each row less the projection's origin.
    sizes: Array
    total_cost: float


@dataclass(frozen=True)
class _Rows:
    """What the last pass found for each row. A task fills its own stretch."""

    labels: Stored
    distances: Stored
    candidates: Stored | None


class Passes:
    def __init__(
        self, engine: Engine, matrix: Matrix, projection: Projection, k: int, for_hartigan: bool = False
    ) -> None:
        self.engine, self.matrix, self.projection = engine, matrix, projection
        least = max(LEAST_WORK // ((k + 32) * (matrix.dimensions + 32)), 4 * k)
        self.blocks = matrix.blocks(least, MAX_BLOCK_ROWS)
        allocate, count = engine.scratch.allocate, len(matrix)
        self.labels, self.distances = allocate((count,), np.int32), allocate((count,), np.float64)
        self._candidates = allocate((count, min(k, CANDIDATES)), np.int32) if for_hartigan else None
        self._spare_labels = allocate((count * for_hartigan,), np.int32)
        self._clusters = allocate((k, matrix.dimensions), np.float64)
        self.costs: list[float] = []  # The mean, after each pass.

    def assign(self, centres: Array, phase: str = "") -> Assignment:
        """Gives every row to its nearest centre, exactly."""
        rows = _Rows(self.labels, self.distances, self._candidates)
        self._clusters.write(centres)
        assign_block = partial(_assign, self.projection, self._clusters, rows)
        sums, sizes, cost = self.engine.reduce(assign_block, add, self.blocks, phase)
        self.costs.append(cost / len(self.matrix))
        return Assignment(centres, sums, sizes, cost)

    def means(self, assignment: Assignment) -> Array:
        return self.projection.origin + means(
            assignment.sums, assignment.sizes, assignment.centres - self.projection.origin
        )

    def hartigan(self, assignment: Assignment) -> Assignment:
        """Each block makes Hartigan's moves as if it were alone, and the reducer adds up the changes."""
        assert self._candidates
        self._clusters.write(self.means(assignment) - self.projection.origin)
        move = partial(
            _move,
            self.projection,
            self._clusters,
            assignment.sizes,
            self._candidates,
            self.labels,
            self._spare_labels,
        )
        sum_changes, size_changes, promised = self.engine.reduce(move, add, self.blocks)
        sums, sizes = assignment.sums + sum_changes, assignment.sizes + size_changes
        # Moves in different blocks can spoil each other, so the gain is checked against the new means.
        gained = min(promised, explained(sums, sizes) - explained(assignment.sums, assignment.sizes))
        cost = max(assignment.total_cost - self.lloyd_gain(assignment) - gained, 0)
        # Two arrays take turns, since a rerun task needs its input whole.
        self.labels, self._spare_labels = self._spare_labels, self.labels
        self.costs.append(cost / len(self.matrix))
        return Assignment(self.means(Assignment(assignment.centres, sums, sizes, cost)), sums, sizes, cost)

    def lloyd_gain(self, assignment: Assignment) -> float:
        """What moving each centre to its cluster's mean would save."""
        return float(assignment.sizes @ np.square(self.means(assignment) - assignment.centres).sum(axis=1))

    def without_empty_clusters(self, assignment: Assignment) -> Assignment:
        """Moves idle centres, and so any duplicate, onto the farthest rows."""
        while len(idle := np.flatnonzero(assignment.sizes == 0)) and assignment.total_cost:
            farthest = self._farthest(len(idle))
            centres = assignment.centres.copy()
            centres[idle[: len(farthest)]] = self.matrix.take(farthest)
            assignment = self.assign(centres)
        return assignment

    def by_block(self) -> Iterator[tuple[Matrix, Array, Array]]:
        """Each block with its labels and distances."""
        return ((b, self.labels[b.rows].load(), self.distances[b.rows].load()) for b in self.blocks)

    def _farthest(self, count: int) -> Array:
        """Rows at equal distances are mostly copies, so one stands for them all."""
        rows, distances = np.empty(0, np.int64), np.empty(0)
        for block, _, block_distances in self.by_block():
            rows = np.append(rows, np.arange(block.rows.start, block.rows.stop))
            distances, firsts = np.unique(np.append(distances, block_distances), return_index=True)
            rows, distances = rows[firsts][-count:], distances[-count:]
        return rows[distances > 0]


def _assign(
    projection: Projection, stored_centres: Stored, results: _Rows, block: Matrix
) -> tuple[Array, Array, float]:
    centres = stored_centres.load()
    index = CentreIndex(projection.points(centres))
    sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
    labels, distances, candidates = np.empty(len(block), np.int32), np.empty(len(block)), []
    for span, rows in block.chunks(index.chunk_rows()):
        labels[span], distances[span], table = index.nearest(projection.points(rows), rows, centres)
        add_to_clusters(
            read_only(rows),
            read_only(projection.origin),
            read_only(np.ones(len(rows))),
            labels[span],
            sums,
            sizes,
        )
        if results.candidates:
            candidates.append(few_of(table))
    results.labels[block.rows].write(labels)
    results.distances[block.rows].write(distances)
    if results.candidates:
        results.candidates[block.rows].write(np.concatenate(candidates))
    return sums, sizes, float(distances.sum())


def _move(
    projection: Projection,
    stored_means: Stored,
    sizes: Array,
    candidates: Stored,
    before: Stored,
    after: Stored,
    block: Matrix,
) -> tuple[Array, Array, float]:
    centres, first_sums = stored_means.load().astype(projection.dtype), stored_means.load() * sizes[:, None]
    sums, new_sizes, gain = first_sums.copy(), sizes.copy(), 0.0
    labels, nearby = before[block.rows].load().copy(), candidates[block.rows].load()
    for span, rows in block.chunks(max((1 << 15) // block.dimensions, 64)):
        points, weights = read_only(projection.points(rows)), read_only(np.ones(len(rows)))
        gain += hartigan_sweep(points, weights, nearby[span], labels[span], centres, sums, new_sizes)
    after[block.rows].write(labels)
    return sums - first_sums, new_sizes - sizes, gain
