"""The silhouette (Rousseeuw, 1987): how much nearer a row is to its own cluster than to the next, from -1 to 1."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.dense.projection import MEDIAN_ROWS
from dmtool.clustering.distances import FloatTable
from dmtool.clustering.driver import AnyPoints
from dmtool.clustering.sparse.points import SparseTable, SplitRows
from dmtool.engine import Array, Engine, add, spans
from dmtool.features.sampling import uniform_rows

# The limits in this module are rules of thumb.

# The work grows with the square of the rows, so at most this many are scored. They are compared with as many, or
# with enough for a mean distance to each cluster.
SCORED_ROWS = 4096
COMPARED_ROWS_PER_CLUSTER = 16

# A task's table of distances has about this many values, and at least this many rows.
TABLE_VALUES = 1 << 21
MIN_TASK_ROWS = 64

# Up to this width, exact differences in float64 are about as quick as a product in float32.
MAX_FLOAT64_WIDTH = 32

# A cluster holds only outliers if it has one row, or at most this share of the rows of an average cluster.
OUTLYING_SHARE = 0.01

# This stands in for a divisor of 0.
TINY = 1e-300


@dataclass(frozen=True)
class _SortedSample:
    """Rows in order of cluster. Only the clusters that occur in the sample are numbered.

    Attributes:
        squares_from: Takes the positions of some rows, and returns their squared distances to all the rows.
        weights: Each row's weight.
        clusters: Each row's cluster.
        starts: The position of each cluster's first row.
        is_spherical: Whether rows are compared by cosine distance.
    """

    squares_from: Callable[[Array], Array]
    weights: Array
    clusters: Array
    starts: Array
    is_spherical: bool


def mean_silhouette(engine: Engine, points: AnyPoints, labels: Array, k: int, seed: int) -> float | None:
    """Return the weighted mean silhouette of a uniform sample, or None if the sample lies in one cluster.

    For one seed, the sample is the same for every small k, so that their silhouettes compare.

    There is also none if all the clusters but one hold only outliers. Beside those, the other rows would look like one
    tight cluster, and that k would win whatever their structure.
    """
    size = max(SCORED_ROWS, COMPARED_ROWS_PER_CLUSTER * k)
    rows = uniform_rows(len(points), size, np.random.default_rng(seed))
    is_outlying = np.bincount(labels) <= max(1, OUTLYING_SHARE * len(labels) / k)
    if np.count_nonzero(~is_outlying) < 2:
        return None
    rows = rows[labels[rows].argsort(kind="stable")]
    _, starts, clusters = np.unique(labels[rows], return_index=True, return_inverse=True)
    if len(starts) < 2:
        return None

    if isinstance(points, DensePoints):
        dense_rows, weights = points.take(rows)
        squares_from = partial(_dense_squares, _near_unit_scale(dense_rows))
    else:
        sparse_rows, weights = points.take(rows)
        squares_from = partial(_sparse_squares, sparse_rows)
    sample = _SortedSample(squares_from, weights, clusters, starts, points.is_spherical)

    scored = np.arange(0, len(rows), math.ceil(len(rows) / SCORED_ROWS))
    task_rows = max(TABLE_VALUES // len(rows), MIN_TASK_ROWS)
    tasks = [scored[span] for span in spans(len(scored), task_rows, task_rows)]
    total, total_weight = engine.reduce(partial(_sum_silhouettes, sample), add, tasks)
    return float(total / total_weight)


def _near_unit_scale(rows: Array) -> Array:
    """Centre and shrink the rows, so that float32 is safe. A silhouette depends on neither shift nor scale."""
    centred = rows - np.median(rows[:: len(rows) // MEDIAN_ROWS + 1], axis=0)
    largest = np.abs(centred).max()
    if largest > 0:
        centred = centred / largest
    return centred.astype(np.float32 if rows.shape[1] > MAX_FLOAT64_WIDTH else np.float64)


def _dense_squares(rows: Array, positions: Array) -> Array:
    return FloatTable(rows).distances_from(rows[positions])


def _sparse_squares(rows: SplitRows, positions: Array) -> Array:
    return SparseTable(rows).distances_from(rows[positions])


def _sum_silhouettes(sample: _SortedSample, positions: Array) -> tuple[float, float]:
    """Return the weighted sum of the silhouettes of the rows at these positions, and their total weight."""
    table_rows = np.arange(len(positions))
    clusters = sample.clusters[positions]
    weights = sample.weights[positions]

    squares = sample.squares_from(positions)
    squares[table_rows, positions] = 0  # Rounding may leave a row at some distance from itself.
    # A square is twice the cosine distance, and the factor cancels.
    distances = squares if sample.is_spherical else np.sqrt(squares)
    sums_by_cluster = np.add.reduceat(distances * sample.weights, sample.starts, axis=1)
    sizes = np.add.reduceat(sample.weights, sample.starts)

    # These are the mean distances to the rest of the row's own cluster, and to the nearest other cluster.
    within = sums_by_cluster[table_rows, clusters] / np.maximum(sizes[clusters] - weights, TINY)
    sums_by_cluster[table_rows, clusters] = np.inf
    between = (sums_by_cluster / sizes).min(axis=1)

    silhouettes = (between - within) / np.maximum(np.maximum(within, between), TINY)
    is_alone = np.bincount(sample.clusters)[clusters] == 1
    silhouettes[is_alone] = 0
    return float(silhouettes @ weights), weights.sum()
