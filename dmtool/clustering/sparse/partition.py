"""Hartigan's moves for sparse rows, each of which may move to any cluster."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dmtool.clustering.hartigan import Moves, Partition
from dmtool.clustering.kernels import SparseTotals, SweptRows, cluster_means, cluster_sums, sparse_sweep
from dmtool.clustering.space import unit_rows
from dmtool.clustering.sparse.points import SparsePoints
from dmtool.engine import Array, Engine, Stored, row_of_each_value
from dmtool.kernels.jit import read_only

# A sweep with less work than this runs in the client alone, which gains more in each sweep.
MIN_WORK_FOR_WORKERS = 1 << 28


class SparsePartition(Partition[slice]):
    """Sparse rows divided into clusters."""

    def __init__(self, engine: Engine, points: SparsePoints, labels: Array, old_centres: Array) -> None:
        """Sum the clusters that `labels` form. A cluster that stays empty keeps its row of `old_centres`."""
        k = len(old_centres)
        sweep_work = len(points.matrix.values) * k
        super().__init__(engine, labels, points.blocks(k), uses_workers=sweep_work >= MIN_WORK_FOR_WORKERS)
        self._points = points
        self._old_centres = old_centres
        self._totals, sum_of_norms = self._sum_clusters(k)
        self.cost = self._measure_cost(sum_of_norms)

    def centres(self) -> Array:
        totals = self._totals
        # The heavy sums are written among the light ones and then cleared, to spare a copy as large as the centres.
        sums = self._points.join_columns(totals.light_sums.T, totals.heavy_sums)
        means = cluster_means(sums, totals.sizes, self._old_centres)
        totals.light_sums[self._points.heavy_columns] = 0
        return unit_rows(means) if self._points.is_spherical else means

    def discard(self) -> None:
        """Also let go of the sums and the old centres, which may each take hundreds of megabytes."""
        super().discard()
        del self._totals, self._old_centres

    def _sweep_alone(self) -> float:
        return sum(self._sweep_rows(np.arange(block.start, block.stop)) for block in self._blocks)

    def _proposer(self, labels: Stored) -> Callable[[slice], Moves]:
        return partial(_propose_moves, self._points, labels, self._totals)

    def _try_moves(self, moves: Moves) -> float:
        # The kernel prices all clusters at once, so each row chooses its target afresh.
        return self._sweep_rows(moves.rows)

    def _sweep_rows(self, rows: Array) -> float:
        labels = self.labels[rows]
        gain = _sweep(self._points, rows, labels, self._totals, is_dry_run=False)
        self.labels[rows] = labels
        return gain

    def _sum_clusters(self, k: int) -> tuple[SparseTotals, float]:
        """Return the clusters' totals, and the weighted sum of the rows' light norms."""
        points = self._points
        light_sums = np.zeros((points.dimensions, k))
        heavy_sums = np.zeros((k, len(points.heavy_columns)))
        sizes = np.zeros(k)
        sum_of_norms = 0.0
        for block in self._blocks:
            rows, weights = points.take(block)
            labels = self.labels[block]

            value_rows = row_of_each_value(rows.light.indptr)
            flat_positions = rows.light.indices * np.int64(k) + labels[value_rows]
            np.add.at(light_sums.reshape(-1), flat_positions, rows.light.data * weights[value_rows])

            block_heavy_sums, block_sizes = cluster_sums(rows.heavy, weights, labels, k)
            heavy_sums += block_heavy_sums
            sizes += block_sizes
            sum_of_norms += float(rows.light_norms @ weights)

        light_norms = np.einsum("ij,ij->j", light_sums, light_sums)
        resultants = np.sqrt(light_norms) if points.is_spherical else np.empty(0)
        return SparseTotals(light_sums, heavy_sums, sizes, light_norms, resultants), sum_of_norms

    def _measure_cost(self, sum_of_norms: float) -> float:
        """Return the cost around the clusters' best centres."""
        totals = self._totals
        if self._points.is_spherical:
            return float(2 * (totals.sizes - totals.resultants).sum())

        # In the light columns, a cluster costs the sum of |x|², less |sum of x|² / size.
        has_rows = totals.sizes > 0
        cost = sum_of_norms - totals.light_norms[has_rows] @ (1 / totals.sizes[has_rows])

        if len(self._points.heavy_columns):
            heavy_means = cluster_means(totals.heavy_sums, totals.sizes, totals.heavy_sums)
            for block in self._blocks:
                rows, weights = self._points.take(block)
                cost += np.square(rows.heavy - heavy_means[self.labels[block]]).sum(axis=1) @ weights
        return float(cost)


def _propose_moves(points: SparsePoints, all_labels: Stored, totals: SparseTotals, block: slice) -> Moves:
    labels = all_labels[block].load()
    wanted_labels = labels.copy()
    _sweep(points, np.arange(block.start, block.stop), wanted_labels, totals, is_dry_run=True)
    return Moves.between(labels, wanted_labels, block.start)


def _sweep(
    points: SparsePoints, positions: Array, labels: Array, totals: SparseTotals, is_dry_run: bool
) -> float:
    """Sweep the rows at these positions, whose `labels` are updated, and return the gain."""
    light, heavy = points.light_and_heavy(positions)
    swept = SweptRows(read_only(light.data), read_only(light.indices), read_only(light.indptr), heavy)
    return sparse_sweep(swept, read_only(points.weights_of(positions)), labels, totals, is_dry_run)
