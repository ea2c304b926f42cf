"""Hartigan's moves for dense points, each of which may move only to its nearest few clusters."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from dmtool.clustering.dense.candidates import find_candidates
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.hartigan import Moves, Partition
from dmtool.clustering.kernels import DenseTotals, add_to_clusters, cluster_means, dense_sweep
from dmtool.engine import Array, Engine, Stored, add, offsets_of
from dmtool.kernels.distances import distances_to_labelled_centres
from dmtool.kernels.jit import read_only

Sums = TypeVar("Sums", bound=tuple[Any, ...])

# A sweep with less work than this runs in the client alone, which gains more in each sweep.
MIN_WORK_FOR_WORKERS = 1 << 25

# The distance to one candidate takes as long as this many distances in a table.
TABLE_DISTANCES_PER_CANDIDATE = 24

# Rows of the input are summed this many at a time, so that few are mapped at once.
SUMMED_ROWS = 4096


class DensePartition(Partition[DensePoints]):
    """Dense points divided into clusters.

    Attributes:
        points: The points.
        totals: The clusters' means, sums and sizes.
        candidates: An n × c array of the clusters that each point may move to.
    """

    def __init__(
        self,
        engine: Engine,
        points: DensePoints,
        labels: Array,
        old_means: Array,
        candidates: Stored,
        sums_and_sizes: tuple[Array, Array] | None = None,
    ) -> None:
        """Sum the clusters that `labels` form. The cost is 0 until it is set, or `measure_cost` is called.

        Args:
            engine: Runs the larger sweeps.
            points: The points.
            labels: Each point's cluster.
            old_means: The means, as points, that empty clusters keep.
            candidates: The candidates, which are only borrowed. The partition frees those that it finds itself.
            sums_and_sizes: The clusters' sums and sizes, if they are known already.
        """
        k = len(old_means)
        candidate_count = candidates.shape[1]
        sweep_work = len(points) * points.dimensions * candidate_count
        blocks = points.blocks(k, TABLE_DISTANCES_PER_CANDIDATE * candidate_count)
        super().__init__(engine, labels, blocks, uses_workers=sweep_work >= MIN_WORK_FOR_WORKERS)
        self.points = points
        self.candidates = candidates
        self._owns_candidates = False

        sums, sizes = sums_and_sizes or self._sum_over_blocks(partial(_sums_and_sizes, k))
        resultants = np.empty(0)
        if points.is_spherical:
            resultants = np.linalg.norm(sums + sizes[:, None] * points.origin, axis=1)
        means = cluster_means(sums, sizes, old_means.astype(points.dtype))
        self.totals = DenseTotals(means, sums.copy(), sizes.copy(), resultants)

    @classmethod
    def around(
        cls, engine: Engine, points: DensePoints, centres: Array, candidates: int, probed_share: float = 1
    ) -> "DensePartition":
        """Put each point with its nearest centre, roughly. The arguments are as for `find_candidates`."""
        nearest_few = find_candidates(engine, points, centres, candidates, probed_share)
        partition = cls(engine, points, nearest_few.load()[:, 0], centres, nearest_few)
        partition._owns_candidates = True
        return partition

    def relabelled(self, labels: Array, probed_share: float) -> "DensePartition":
        """Return another partition of the same points, with these labels and with candidates of its own."""
        partition = DensePartition(self.engine, self.points, labels, self.totals.means, self.candidates)
        partition.refresh_candidates(probed_share)
        return partition

    def moved_to(self, points: DensePoints, old_means: Array) -> "DensePartition":
        """Return the same clusters of the same rows in another projection, and discard this partition."""
        partition = DensePartition(self.engine, points, self.labels, old_means, self.candidates)
        partition._owns_candidates = self._owns_candidates
        self._owns_candidates = False
        self.discard()
        return partition

    def centres(self) -> Array:
        # The means are worked out anew, since those in the totals may be only float32.
        means = cluster_means(self.totals.sums, self.totals.sizes, self.totals.means.astype(np.float64))
        return self.points.centres_for(self.points.origin + means)

    def cluster_costs(self) -> Array:
        """Return each cluster's cost around its mean."""
        (costs,) = self._sum_over_blocks(partial(_cluster_costs, self.totals.means))
        return costs

    def measure_cost(self) -> None:
        """Work out `cost` afresh."""
        if self.points.is_spherical:
            self.cost = float(2 * (self.totals.sizes - self.totals.resultants).sum())
        else:
            self.cost = float(self.cluster_costs().sum())

    def members(self) -> tuple[Array, Array]:
        """Return the points' positions in order of cluster, and the k + 1 offsets at which the clusters start."""
        k = len(self.totals.sizes)
        narrow_labels = self.labels.astype(np.min_scalar_type(k))  # NumPy sorts up to 16 bits by radix.
        return narrow_labels.argsort(kind="stable"), offsets_of(np.bincount(self.labels, minlength=k))

    def refresh_candidates(self, probed_share: float) -> None:
        """Find each point's nearest few centres again, since they change as the centres move."""
        centres = (self.centres() - self.points.origin).astype(self.points.dtype)
        count = self.candidates.shape[1]
        self._discard_candidates()
        self.candidates = find_candidates(self.engine, self.points, centres, count, probed_share)
        self._owns_candidates = True

    def discard(self) -> None:
        super().discard()
        self._discard_candidates()

    def _discard_candidates(self) -> None:
        if self._owns_candidates:
            self.candidates.discard()

    def _sweep_alone(self) -> float:
        return _sweep(self.points, self.candidates, self.labels, self.totals, is_dry_run=False)

    def _proposer(self, labels: Stored) -> Callable[[DensePoints], Moves]:
        without_sums = self.totals._replace(sums=np.empty((0, 0)))  # A dry run does not read them.
        return partial(_propose_moves, self.candidates, labels, without_sums)

    def _try_moves(self, moves: Moves) -> float:
        points, weights = self.points.take(moves.rows)
        only_candidates = read_only(moves.targets[:, None])
        labels = self.labels[moves.rows]
        gain = dense_sweep(points, weights, only_candidates, labels, self.totals, is_dry_run=False)
        self.labels[moves.rows] = labels
        return gain

    def _sum_over_blocks(self, function: Callable[[DensePoints, Array], Sums]) -> Sums:
        """Call `function` with each block and its labels, and add up the results field by field."""
        if not self._uses_workers:
            return function(self.points, self.labels)
        task = partial(_call_with_labels, function, self._publish_labels())
        return self.engine.reduce(task, add, self._blocks)


def _call_with_labels(
    function: Callable[[DensePoints, Array], Sums], all_labels: Stored, block: DensePoints
) -> Sums:
    # The copy is writable, as the client's labels are, so both use the same compiled kernels.
    return function(block, all_labels[block.span].load().copy())


def _sums_and_sizes(k: int, block: DensePoints, labels: Array) -> tuple[Array, Array]:
    sums = np.zeros((k, block.dimensions))
    sizes = np.zeros(k)
    origin = read_only(block.origin)
    for chunk in block.chunks(SUMMED_ROWS if block.projection else len(block)):
        add_to_clusters(chunk.rows, origin, chunk.weights, labels[chunk.positions], sums, sizes)
    return sums, sizes


def _cluster_costs(means: Array, block: DensePoints, labels: Array) -> tuple[Array]:
    point_costs = []
    for chunk in block.chunks():
        distances = distances_to_labelled_centres(
            block.project(chunk.rows), read_only(means), labels[chunk.positions]
        )
        point_costs.append(chunk.weights * distances)
    return (np.bincount(labels, np.concatenate(point_costs), len(means)),)


def _propose_moves(candidates: Stored, all_labels: Stored, totals: DenseTotals, block: DensePoints) -> Moves:
    labels = all_labels[block.span].load()
    wanted_labels = labels.copy()
    _sweep(block, candidates, wanted_labels, totals, is_dry_run=True)
    return Moves.between(labels, wanted_labels, block.span.start)


def _sweep(
    block: DensePoints, all_candidates: Stored, labels: Array, totals: DenseTotals, is_dry_run: bool
) -> float:
    """Sweep a block, whose `labels` are updated, and return the gain."""
    candidates = all_candidates[block.span].load()
    gains = []
    for positions, rows, weights in block.chunks():
        points = block.project(rows)
        gains.append(
            dense_sweep(points, weights, candidates[positions], labels[positions], totals, is_dry_run)
        )
    return sum(gains)
