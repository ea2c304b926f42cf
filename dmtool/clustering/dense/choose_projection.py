"""Chooses the precision and the dimensions to work in, by clustering a small sample roughly."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dmtool.clustering.dense.index import CentreIndex
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.dense.projection import Projection
from dmtool.clustering.dense.seeding import seed_in_memory
from dmtool.clustering.effort import FEW_CENTRES
from dmtool.clustering.kernels import cluster_means, cluster_sums
from dmtool.clustering.seeding import seeding_sample_size
from dmtool.clustering.space import principal_axes
from dmtool.engine import Array
from dmtool.features.sampling import uniform_rows
from dmtool.kernels.distances import distances_to_labelled_centres
from dmtool.kernels.jit import read_only

# The sample has about this many values at most, so that the choice stays cheap for wide rows.
MAX_SAMPLE_VALUES = 1 << 23

# If a pass has no more work than this, float64 costs nothing to speak of.
SMALL_PASS_WORK = 1 << 25

# If the cost after clustering is at most this share of the points' total squared length, the clusters are tight and
# lie far from the origin, where float32 would blur them.
FINE_DETAIL_SHARE = 1e-4

# The search may keep this many principal components. That pays only if it at least halves the dimensions, and the
# components can be trusted only if the sample has several rows for each.
COMPONENTS = 96
MIN_DIMENSIONS_TO_REDUCE = 2 * COMPONENTS
MIN_ROWS_TO_REDUCE = 4 * COMPONENTS

# Many centres tell apart finer detail than the rough clustering's few. So for them, the components may also lose
# no more than this share of the points' total squared length.
MAX_LOST_SHARE = 0.15


class Projections(NamedTuple):
    """A projection for all the rows, and one for the search, which drops dimensions if they matter little."""

    full: Projection
    search: Projection


def choose_projections(
    points: DensePoints, k: int, seed: int, initial_centres: Array | None = None
) -> Projections:
    """Choose the projections in which to find k centres. They suit the values of any `initial_centres` too."""
    rng = np.random.default_rng(seed)
    rough_k = min(k, FEW_CENTRES)
    size = min(seeding_sample_size(rough_k), MAX_SAMPLE_VALUES // points.dimensions + 2 * rough_k)
    rows = points.matrix.take(uniform_rows(len(points), size, rng))

    largest = points.largest
    if initial_centres is not None:
        largest = max(largest, np.abs(initial_centres).max())
    pass_work = len(points) * rough_k * points.dimensions
    full = Projection.around(rows, largest, prefers_float32=pass_work > SMALL_PASS_WORK)
    if full.dtype == np.float64:
        return Projections(full, full)

    sample = full.to_points(rows)
    total_squares = float(np.square(sample).sum(dtype=np.float64))
    reduced = full
    lost_squares = 0.0
    if points.dimensions > MIN_DIMENSIONS_TO_REDUCE and len(sample) > MIN_ROWS_TO_REDUCE:
        # The components are found from the even rows and judged on the odd ones, which they cannot have overfitted.
        axes = principal_axes(sample[::2], COMPONENTS, rng)
        reduced = replace(full, axes=axes)
        held_out = sample[1::2]
        sample = sample @ axes
        lost_variance = _total_variance(held_out) - _total_variance(sample[1::2])
        lost_squares = 2 * lost_variance * len(held_out)  # The odd rows are half of the sample.

    cost = _rough_cost(sample, rough_k, rng)
    if cost + lost_squares <= FINE_DETAIL_SHARE * total_squares:
        exact = replace(full, dtype=np.float64)
        return Projections(exact, exact)

    # The components must hold most of what clustering leaves unexplained.
    loses_little = lost_squares < cost
    loses_fine_detail = k > FEW_CENTRES and lost_squares > MAX_LOST_SHARE * total_squares
    return Projections(full, reduced if loses_little and not loses_fine_detail else full)


def _total_variance(points: Array) -> float:
    return float(points.var(axis=0, dtype=np.float64).sum())


def _rough_cost(points: Array, k: int, rng: np.random.Generator) -> float:
    """Return the total cost after k-means++ and one of Lloyd's steps."""
    weights = np.ones(len(points))
    seeds, _ = seed_in_memory(points, weights, k, rng)
    labels = CentreIndex(seeds).rough_labels(points)
    means = cluster_means(*cluster_sums(points, weights, labels, k), seeds)
    return distances_to_labelled_centres(read_only(points), read_only(means), labels).sum()
