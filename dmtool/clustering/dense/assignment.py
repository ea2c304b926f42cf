"""Exact passes over dense rows, as map and reduce."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.clustering.assignment import Assignment, Solution
from dmtool.clustering.dense.index import CentreIndex
from dmtool.clustering.dense.partition import DensePartition
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.distances import Nearest
from dmtool.clustering.kernels import add_to_clusters, cluster_means
from dmtool.engine import Array, Engine, Scratch, Stored, add
from dmtool.kernels.jit import read_only


class StoredNearest(NamedTuple):
    """The arrays of `Nearest` for all the rows, in scratch. Each task fills its own stretch."""

    labels: Stored
    distances: Stored
    candidates: Stored
    lower_bounds: Stored

    @classmethod
    def allocate(cls, scratch: Scratch, rows: int, candidates: int, with_bounds: bool) -> "StoredNearest":
        """Make room for so many rows, with so many candidates each."""
        return cls(
            labels=scratch.allocate((rows,), np.int32),
            distances=scratch.allocate((rows,), np.float64),
            candidates=scratch.allocate((rows, candidates), np.int32),
            lower_bounds=scratch.allocate((rows, candidates if with_bounds else 0), np.float64),
        )

    def for_rewriting(self, scratch: Scratch) -> "StoredNearest":
        """Return room for the next pass, as `Scratch.for_rewriting` does."""
        return StoredNearest(*map(scratch.for_rewriting, self))

    def read(self, rows: slice) -> Nearest:
        """Return a writable copy of the results for some rows."""
        return Nearest(*(stored[rows].load().copy() for stored in self))

    def write(self, rows: slice, nearest: Nearest) -> None:
        """Store the results for some rows."""
        for stored, values in zip(self, nearest, strict=True):
            if values.size:
                stored[rows].write(values)

    def discard(self) -> None:
        """Free all four arrays."""
        for stored in self:
            stored.discard()


class DenseAssignment(Assignment):
    """Each dense row's nearest centre, and the totals of the clusters that they form.

    Attributes:
        points: The rows, with a projection.
        blocks: The tasks of a pass.
        nearest: What the latest pass found for each row.
        sums: The k × d weighted sums of the clusters' rows, each less the projection's origin.
        sizes: Each cluster's total weight.
    """

    def __init__(
        self, engine: Engine, points: DensePoints, k: int, candidates: int = 0, with_bounds: bool = False
    ) -> None:
        """Prepare for passes with k centres. `candidates` and `with_bounds` are as for `CentreIndex.nearest`."""
        super().__init__(engine)
        self.points = points
        self.blocks = points.blocks(k, distances_per_row=k)
        self.nearest = StoredNearest.allocate(engine.scratch, len(points), min(k, candidates), with_bounds)
        self.sums: Array = np.empty((0, points.dimensions))
        self.sizes: Array = np.empty(0)

    @property
    def labels(self) -> Stored:
        return self.nearest.labels

    @property
    def distances(self) -> Stored:
        return self.nearest.distances

    def partition(self) -> DensePartition:
        partition = DensePartition(
            self.engine,
            self.points,
            self.labels.load(),
            old_means=self.centres - self.points.origin,
            candidates=self.nearest.candidates,
            sums_and_sizes=(self.sums, self.sizes),
        )
        partition.cost = max(self.total_cost - self.promised_gain(), 0)
        return partition

    def next_centres(self) -> Array:
        """Return the best centres for the present clusters. This is Lloyd's step."""
        return self.points.centres_for(self._means())

    def promised_gain(self) -> float:
        """Return what Lloyd's step would save, before any row changes its cluster."""
        means = self._means()
        before = np.square(means - self.centres).sum(axis=1)
        after = np.square(means - self.points.centres_for(means)).sum(axis=1)
        return float(self.sizes @ (before - after))

    def fill_empty_clusters(self) -> None:
        """Move the centres without rows, which include any repeated ones, onto the farthest rows."""
        while self._has_empty_cluster() and self.total_cost > 0:
            empty = np.flatnonzero(self.sizes == 0)
            farthest = self._farthest_rows(len(empty))
            centres = self.centres.copy()
            centres[empty[: len(farthest)]] = self.points.matrix.take(farthest)
            self.update(centres)

    def row_costs(self) -> Iterator[Array]:
        """Yield the weighted squared distances of the rows, one block at a time."""
        for block in self.blocks:
            yield self.distances[block.span].load() * block.load_weights()

    def finish(self, converged: bool | None = None) -> Solution:
        self.nearest.candidates.discard()
        self.nearest.lower_bounds.discard()
        return super().finish(converged)

    def _assign_rows(self, phase: str) -> float:
        centres = np.ascontiguousarray(self.centres, np.float64)
        self.nearest = self.nearest.for_rewriting(self.engine.scratch)
        assign = partial(_assign_block, centres, self.nearest)
        self.sums, self.sizes, cost = self.engine.reduce(assign, add, self.blocks, phase)
        return cost

    def _has_empty_cluster(self) -> bool:
        return not self.sizes.all()

    def _means(self) -> Array:
        """Return each cluster's mean row. An empty cluster keeps its centre."""
        origin = self.points.origin
        return origin + cluster_means(self.sums, self.sizes, self.centres - origin)

    def _farthest_rows(self, count: int) -> Array:
        """Return the positions of up to `count` rows that lie farthest from their centres.

        Rows at equal distances are mostly copies, so the first of them stands for all.
        """
        rows = np.empty(0, np.int64)
        distances = np.empty(0)
        for block in self.blocks:
            rows = np.append(rows, np.arange(block.span.start, block.span.stop))
            distances = np.append(distances, self.distances[block.span].load())
            ascending, first_positions = np.unique(distances, return_index=True)
            rows = rows[first_positions][-count:]
            distances = ascending[-count:]
        return rows[distances > 0]


def _assign_block(centres: Array, results: StoredNearest, block: DensePoints) -> tuple[Array, Array, float]:
    """Write the results for a block's rows, and return their share of the sums, the sizes and the cost."""
    origin = read_only(block.origin)
    candidates = results.candidates.shape[1]
    index = CentreIndex(block.project(centres), is_for_nearest_alone=candidates == 0)
    with_bounds = results.lower_bounds.shape[1] > 0

    sums = np.zeros(centres.shape)
    sizes = np.zeros(len(centres))
    cost = 0.0
    parts = []
    for _, rows, weights in block.chunks(index.chunk_rows):
        nearest = index.nearest(block.project(rows), rows, centres, candidates, with_bounds)
        add_to_clusters(rows, origin, weights, nearest.labels, sums, sizes)
        cost += float(nearest.distances @ weights)
        parts.append(nearest)

    results.write(block.span, Nearest(*(np.concatenate(field) for field in zip(*parts, strict=True))))
    return sums, sizes, cost
