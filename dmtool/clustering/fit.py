"""The default k-means: a thorough search on a sample, then Hartigan's moves over all the rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dmtool.clustering.effort import FEW_CENTRES, Effort
from dmtool.clustering.index import CentreIndex
from dmtool.clustering.kernels import means_of, sums_of
from dmtool.clustering.partition import Partition
from dmtool.clustering.passes import Assignment, Passes
from dmtool.clustering.points import Points
from dmtool.clustering.sampling import by_importance, cost_of_ordinary_rows, gather, sample_size, uniform_rows
from dmtool.clustering.seeding import kmeans_plus_plus, seeding_rows
from dmtool.clustering.space import Projection, principal_axes
from dmtool.clustering.swaps import cheapest_merges, search
from dmtool.engine import Array, Engine, Matrix
from dmtool.kernels.distances import own_distances
from dmtool.kernels.jit import read_only

COMPONENTS = 96
SMALL_WORK = 1 << 25  # Multiplications a pass under which float64 costs nothing to speak of.
MOST_LOST = 0.15  # Of the variance, where many centres will tell apart finer detail than a probe's few.
SWEEPS_PER_PASS = 25
STRAY = 10  # A row this many times as costly as the mean may deserve a centre.
MAX_RESAMPLES = 3
LONELY_SHARE = 0.02
COPIED_VALUES = 1 << 23  # So few are projected once for the search, not at each sweep.


def choose_projections(matrix: Matrix, largest: float, k: int, seed: int) -> tuple[Projection, Projection]:
    """A projection for all the rows, and one for the search, which drops dimensions if they matter little."""
    rng, is_fine, k = np.random.default_rng(seed), k > FEW_CENTRES, min(k, FEW_CENTRES)
    rows = matrix.take(
        uniform_rows(len(matrix), min(seeding_rows(k), (1 << 23) // matrix.dimensions + 2 * k), rng)
    )
    projection = Projection.around(rows, largest, len(matrix) * k * matrix.dimensions > SMALL_WORK)
    if projection.dtype == np.float64:
        return projection, projection
    points, weights = projection.points(rows), np.ones(len(rows))
    reduced, lost = projection, 0.0
    total = float(np.square(points).sum(dtype=np.float64))
    if matrix.dimensions > 2 * COMPONENTS and len(rows) > 4 * COMPONENTS:
        reduced = replace(projection, axes=principal_axes(points[::2], COMPONENTS, rng))
        unseen, points = points[1::2], points @ reduced.axes
        whole, kept = (float(part.var(axis=0, dtype=np.float64).sum()) for part in (unseen, points[1::2]))
        lost = 2 * (whole - kept) * len(unseen)
    seeds = kmeans_plus_plus(points, weights, k, rng)[0]
    labels = CentreIndex(seeds).candidates(points, 1).reshape(-1)
    means = means_of(*sums_of(points, weights, labels, k), seeds)
    cost = own_distances(read_only(points), read_only(means), labels).sum()
    if cost + lost <= 1e-4 * total:  # Fine detail far from the origin, which float32 would blur.
        projection = replace(projection, dtype=np.float64)
        return projection, projection
    return projection, reduced if lost < cost and not (is_fine and lost > MOST_LOST * total) else projection


def solve(passes: Passes, sample: Points, k: int, seed: int, start: Array | None = None) -> Array:
    """Centres for all the rows, from a sample of their points."""
    points = None if start is None else passes.points.project(start)
    with passes.engine.progress("Searching", None):
        found = search(passes.engine, sample, k, np.random.default_rng(seed), points)
    return passes.points.centres_of(passes.points.origin + found.centre_rows())


def with_strays(passes: Passes, assignment: Assignment, seed: int) -> Assignment:
    """A uniform sample misses rare, far rows. Where they cost more than a cluster saves, search again with them."""
    points, k = passes.points, len(assignment.centres)
    for attempt in range(MAX_RESAMPLES):
        floor = STRAY * assignment.total_cost / len(points)
        stray_cost = sum(costs[costs > floor].sum() for costs in _row_costs(passes))
        if stray_cost <= cheapest_merges(points.project(assignment.centres), assignment.sizes)[1].min():
            break
        sample = coreset(passes, assignment, sample_size(len(points), k, points.dimensions), seed + attempt)
        before, assignment = assignment, passes.assign(solve(passes, sample, k, seed, assignment.centres))
        if assignment.total_cost > before.total_cost:
            return passes.assign(before.centres)
        if assignment.total_cost > 0.9 * before.total_cost:
            break
    return assignment


def coreset(passes: Passes, assignment: Assignment, size: int, seed: int) -> Points:
    rng, cost = np.random.default_rng(seed), cost_of_ordinary_rows(lambda: _row_costs(passes), size)

    def drawn() -> Iterator[tuple[Array, Array]]:
        for block, labels, distances in passes.by_block():
            own = block.load_weights()
            rows, weights = by_importance(labels, distances * own, own, assignment.sizes, cost, size, rng)
            yield block.rows.start + rows, weights

    assert passes.points.projection
    return gather(passes.engine, passes.points.matrix, passes.points.projection, drawn())


def _row_costs(passes: Passes) -> Iterator[Array]:
    return (distances * block.load_weights() for block, _, distances in passes.by_block())


def polish(passes: Passes, partition: Partition, effort: Effort, max_sweeps: int) -> tuple[Assignment, bool]:
    """Hartigan's moves on all the rows while they pay, and an exact pass now and then. Says if it converged."""
    with passes.engine.progress("Refining", None) as advance:
        while True:
            for _ in range(min(max_sweeps, SWEEPS_PER_PASS)):
                is_settled = partition.sweep() <= effort.sweep_tolerance * max(partition.cost, 0)
                passes.costs.append(max(partition.cost, 0))
                max_sweeps -= 1
                advance()
                if is_settled:
                    break
            assignment = passes.assign(partition.centre_rows(), "Assigning")
            partition.discard()
            is_settled &= passes.lloyd_gain(assignment) <= effort.pass_tolerance * assignment.total_cost
            if is_settled or not max_sweeps:
                return assignment, is_settled
            partition = passes.partition(passes.without_empty_clusters(assignment))


def _first_partition(passes: Passes, projection: Projection, k: int, seed: int) -> Partition:
    """From a search in this projection. If that sees all the rows, its labels and candidates carry over."""
    engine, points = passes.engine, passes.points
    width = points.dimensions if projection.axes is None else COMPONENTS
    size, rng = sample_size(len(points), k, width), np.random.default_rng(seed)

    def searched(start: Array | None) -> Partition:
        rows, sample = uniform_rows(len(points), size, rng), points
        if size < len(points) or projection.axes is not None or size * width < COPIED_VALUES:
            sample = gather(engine, points.matrix, projection, [(rows, points.load_weights()[rows])])
        with engine.progress("Searching", None):
            return search(engine, sample, k, np.random.default_rng(seed), start)

    if (found := searched(None)).points is points:
        return found
    # In many dimensions a centre can fit one row's noise. A fresh sample leaves it idle, and so puts it to use.
    if size < len(points) and np.mean(np.bincount(found.labels, minlength=k) <= 2) > LONELY_SHARE:
        found = searched(found.totals.means)
    centres = projection.rows(found.centre_rows())
    if size == len(points):
        return Partition(engine, points, found.labels, centres - points.origin, found.candidates).measured()
    assignment = with_strays(passes, passes.assign(points.centres_of(centres), "Assigning"), seed)
    return passes.partition(passes.without_empty_clusters(assignment))


def fit(
    engine: Engine,
    points: Points,
    largest: float,
    k: int,
    seed: int,
    start: Array | None = None,
    max_sweeps: int = 300,
) -> tuple[Passes, Assignment, bool]:
    projection, search_projection = choose_projections(points.matrix, largest, k, seed)
    effort = Effort.of(len(points), k, points.dimensions)
    passes = Passes(engine, replace(points, projection=projection), k, effort.candidates)
    if start is None:
        partition = _first_partition(passes, search_projection, k, seed)
    else:
        partition = passes.partition(passes.without_empty_clusters(passes.assign(start, "Assigning")))
    assignment, converged = polish(passes, partition, effort, max_sweeps)
    return passes, passes.without_empty_clusters(assignment), converged
