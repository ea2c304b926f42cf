"""Exact passes over sparse rows."""

from functools import partial

import numpy as np

from dmtool.clustering.assignment import Assignment
from dmtool.clustering.distances import CHUNK_VALUES, chunk_slices
from dmtool.clustering.sparse.partition import SparsePartition
from dmtool.clustering.sparse.points import SparsePoints, SparseTable
from dmtool.engine import Engine, Stored


class SparseAssignment(Assignment):
    """Each sparse row's nearest centre."""

    def __init__(self, engine: Engine, points: SparsePoints) -> None:
        super().__init__(engine)
        self.points = points
        self._labels = engine.scratch.allocate((len(points),), np.int32)
        self._distances = engine.scratch.allocate((len(points),), np.float64)

    @property
    def labels(self) -> Stored:
        return self._labels

    @property
    def distances(self) -> Stored:
        return self._distances

    def partition(self) -> SparsePartition:
        partition = SparsePartition(self.engine, self.points, self.labels.load(), self.centres)
        # Summing the clusters completes the pass, so its entry becomes the cost around their means.
        self.cost_history[-1] = partition.cost
        return partition

    def fill_empty_clusters(self) -> None:
        """Do nothing: a sparse sweep tries every cluster, and an empty one is free to join."""

    def promised_gain(self) -> float:
        """Return 0: a sparse sweep tries every cluster, so a pass finds none that it overlooked."""
        return 0.0

    def _assign_rows(self, phase: str) -> float:
        table = SparseTable(self.points.split_columns(self.centres))
        self._labels = self.engine.scratch.for_rewriting(self._labels)
        self._distances = self.engine.scratch.for_rewriting(self._distances)
        assign = partial(_assign_block, self.points, table, self.labels, self.distances)
        return sum(self.engine.map(assign, self.points.blocks(len(self.centres)), phase))

    def _has_empty_cluster(self) -> bool:
        return not np.bincount(self.labels.load(), minlength=len(self.centres)).all()


def _assign_block(
    points: SparsePoints, table: SparseTable, all_labels: Stored, all_distances: Stored, block: slice
) -> float:
    """Write the labels and the distances of a block's rows, and return their cost."""
    rows, weights = points.take(block)
    labels = np.empty(len(rows), np.int32)
    distances = np.empty(len(rows))
    for chunk in chunk_slices(len(rows), CHUNK_VALUES // table.target_count + 1):
        to_centres = table.distances_from(rows[chunk])
        labels[chunk] = to_centres.argmin(axis=1)
        distances[chunk] = to_centres.min(axis=1)
    all_labels[block].write(labels)
    all_distances[block].write(distances)
    return float(distances @ weights)
