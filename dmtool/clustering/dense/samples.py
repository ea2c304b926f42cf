"""Weighted samples that stand for all the dense rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.dense.assignment import DenseAssignment
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.dense.projection import Projection
from dmtool.clustering.effort import DISTANCE_OVERHEAD, FEW_CENTRES
from dmtool.engine import Array, Engine, Matrix, Stored, spans

# A sample's size is the largest of three: what a pass of this much work covers, one in so many of all the rows, and
# the rows that it takes to place each centre fairly well.
AFFORDABLE_PASS_WORK = 1.6e9
ROWS_PER_SAMPLED_ROW = 32
FAIR_ROWS_PER_CENTRE = 20

# A larger sample than both of these would hardly place the centres better.
AMPLE_ROWS_PER_CENTRE = 400
AMPLE_ROWS = 50_000

# A sample fits this much memory as float32, unless that would leave a centre too few rows.
MAX_SAMPLE_BYTES = 256 << 20
MIN_ROWS_PER_CENTRE = 4

# With many centres and at most this many rows for each, a sample would save too little.
UNSAMPLED_ROWS_PER_CENTRE = 100

# A task copies at most this many values into a sample.
COPIED_VALUES_PER_TASK = 1 << 22

# A row is sure to be drawn if it costs this many times as much as the total cost divided by the sample's size. Such
# outliers may hide lesser ones, so they are peeled off in rounds, each of which reads all the costs.
FAR_OUTLIER_FACTOR = 100
MAX_OUTLIER_ROUNDS = 8


class CopiedPoints(DensePoints):
    """Points that were copied, with their weights, into scratch files of their own."""

    def discard(self) -> None:
        """Free the copy."""
        for file in self.matrix.files:
            file.discard()
        if self.weights is not None:
            self.weights.discard()


def sample_size(rows: int, k: int, dimensions: int) -> int:
    """Return how many of the rows to search: enough to place k centres, and more where that is cheap."""
    if k > FEW_CENTRES and rows <= UNSAMPLED_ROWS_PER_CENTRE * k:
        return rows
    affordable = max(
        int(AFFORDABLE_PASS_WORK / (k * (dimensions + DISTANCE_OVERHEAD))),
        rows // ROWS_PER_SAMPLED_ROW,
        FAIR_ROWS_PER_CENTRE * k,
    )
    ample = max(AMPLE_ROWS_PER_CENTRE * k, AMPLE_ROWS)
    return min(rows, size_within_memory(min(affordable, ample), k, dimensions))


def size_within_memory(size: int, k: int, dimensions: int) -> int:
    """Return `size`, or fewer rows if a sample of so many would take too much memory."""
    fitting_rows = MAX_SAMPLE_BYTES // (4 * dimensions)
    return max(min(size, fitting_rows), MIN_ROWS_PER_CENTRE * k)


def copy_points(
    engine: Engine, matrix: Matrix, projection: Projection, rows: Array, weights: Array
) -> CopiedPoints:
    """Store the rows at these positions as points of the projection, with these weights."""
    points = engine.scratch.allocate((len(rows), projection.dimensions), projection.dtype)
    max_rows = COPIED_VALUES_PER_TASK // matrix.dimensions
    tasks = [(rows[span], points[span]) for span in spans(len(rows), max_rows // 2, max_rows)]
    engine.run(partial(_copy_rows, matrix, projection), tasks, "Sampling")
    stored_weights = engine.scratch.allocate(weights.shape, np.float64)
    stored_weights.write(weights)
    return CopiedPoints.stored(points, stored_weights)


def _copy_rows(matrix: Matrix, projection: Projection, task: tuple[Array, Stored]) -> None:
    rows, target = task
    target.write(projection.to_points(matrix.take(rows)))


@dataclass(frozen=True)
class ImportanceSampler:
    """Draws a coreset by sensitivity sampling (Bachem, Lucic and Krause, 2017).

    Half of the sample goes to rows in proportion to their cost under some rough centres, and the other half is shared
    equally among the clusters of those centres. So neither far rows nor small clusters are missed.

    Attributes:
        size: About how many rows to draw in all.
        cluster_sizes: The total weight of each rough cluster.
        ordinary_cost: The total cost, as `cost_without_outliers` gives it.
    """

    size: int
    cluster_sizes: Array
    ordinary_cost: float

    def draw(
        self, labels: Array, costs: Array, weights: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Draw from rows with these labels, weighted costs and weights. Return the positions and the new weights."""
        # Weights have a mean of 1, so their total stands for the number of rows. If that is small, all are taken.
        if self.size < self.cluster_sizes.sum():
            cluster_count = np.count_nonzero(self.cluster_sizes)
            cost_shares = costs / self.ordinary_cost
            cluster_shares = weights / (self.cluster_sizes[labels] * cluster_count)
            sensitivities = cost_shares + cluster_shares
            chances = np.minimum(self.size * sensitivities / 2, 1)
        else:
            chances = np.ones(len(labels))
        drawn = np.flatnonzero(rng.random(len(labels)) < chances)
        return drawn, weights[drawn] / chances[drawn]


def cost_without_outliers(row_costs: Callable[[], Iterable[Array]], size: int) -> float:
    """Return the total cost of all rows but those so far out that a sample of `size` takes them anyway.

    One such row could otherwise hold nearly all the cost, and leave the others no chance. `row_costs` is called once
    for each round, and yields the rows' costs in blocks.
    """
    cost = np.inf
    for _ in range(MAX_OUTLIER_ROUNDS):
        limit = FAR_OUTLIER_FACTOR * cost / size
        remaining = sum(float(costs[costs <= limit].sum()) for costs in row_costs())
        # Outliers are left out only if they held most of the cost, and not all of it.
        if not 0 < remaining < cost / 2:
            break
        cost = remaining
    return cost


def draw_coreset(assignment: DenseAssignment, size: int, seed: int) -> CopiedPoints:
    """Draw about `size` of all the rows, by their importance under the assignment's centres."""
    points = assignment.points
    assert points.projection is not None
    rng = np.random.default_rng(seed)
    sampler = ImportanceSampler(size, assignment.sizes, cost_without_outliers(assignment.row_costs, size))

    rows = []
    weights = []
    for block, costs in zip(assignment.blocks, assignment.row_costs(), strict=True):
        labels = assignment.labels[block.span].load()
        drawn, drawn_weights = sampler.draw(labels, costs, block.load_weights(), rng)
        rows.append(block.span.start + drawn)
        weights.append(drawn_weights)
    return copy_points(
        assignment.engine, points.matrix, points.projection, np.concatenate(rows), np.concatenate(weights)
    )
