"""The default k-means: a thorough search on a sample, then Hartigan's moves over all the rows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dmtool.clustering.partition import Partition
from dmtool.clustering.passes import Assignment, Passes
from dmtool.clustering.sampling import (
    Sample,
    by_importance,
    cost_of_ordinary_rows,
    gather,
    sample_size,
    uniform_rows,
)
from dmtool.clustering.seeding import kmeans_plus_plus, seeding_rows
from dmtool.clustering.space import Projection, principal_axes
from dmtool.clustering.swaps import cheapest_merges, search
from dmtool.engine import Array, Engine, Matrix

COMPONENTS = 96
SMALL_WORK = 1 << 25  # Multiplications a pass under which float64 costs nothing to speak of.
PROBE_CENTRES = 256
TOLERANCE = 5e-5
PASSES_PER_ASSIGNMENT = 25
STRAY = 10  # A row this many times as costly as the mean may deserve a centre.
MAX_RESAMPLES = 3


def choose_projections(matrix: Matrix, largest: float, k: int, seed: int) -> tuple[Projection, Projection]:
    """A projection for all the rows, and one for the search, which drops dimensions if they matter little."""
    rng, k = np.random.default_rng(seed), min(k, PROBE_CENTRES)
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
    cost = Partition(points, weights, kmeans_plus_plus(points, weights, k, rng)[0]).cost
    if cost + lost <= 1e-4 * total:  # Fine detail far from the origin, which float32 would blur.
        projection = replace(projection, dtype=np.float64)
        return projection, projection
    return projection, reduced if lost < cost else projection


def starting_centres(engine: Engine, matrix: Matrix, projection: Projection, k: int, seed: int) -> Array:
    width = matrix.dimensions if projection.axes is None else COMPONENTS
    rows = uniform_rows(len(matrix), sample_size(len(matrix), k, width), np.random.default_rng(seed))
    sample = gather(engine, matrix, projection, [(rows, np.ones(len(rows)))])
    return solve(engine, projection, sample, k, seed)


def solve(
    engine: Engine, projection: Projection, sample: Sample, k: int, seed: int, start: Array | None = None
) -> Array:
    points = None if start is None else projection.points(start)
    with engine.progress("Searching", None):
        return projection.rows(search(engine, sample, k, np.random.default_rng(seed), points))


def with_strays(passes: Passes, assignment: Assignment, seed: int) -> Assignment:
    """A uniform sample misses rare, far rows. Where they cost more than a cluster saves, search again with them."""
    matrix, projection, k = passes.matrix, passes.projection, len(assignment.centres)
    for attempt in range(MAX_RESAMPLES):
        floor = STRAY * assignment.total_cost / len(matrix)
        stray_cost = sum(distances[distances > floor].sum() for _, _, distances in passes.by_block())
        if stray_cost <= cheapest_merges(projection.points(assignment.centres), assignment.sizes)[1].min():
            break
        sample = coreset(passes, assignment, sample_size(len(matrix), k, matrix.dimensions), seed + attempt)
        before, assignment = (
            assignment,
            passes.assign(solve(passes.engine, projection, sample, k, seed, assignment.centres)),
        )
        if assignment.total_cost > before.total_cost:
            return passes.assign(before.centres)
        if assignment.total_cost > 0.9 * before.total_cost:
            break
    return assignment


def coreset(passes: Passes, assignment: Assignment, size: int, seed: int) -> Sample:
    rng = np.random.default_rng(seed)
    cost = cost_of_ordinary_rows(lambda: (distances for _, _, distances in passes.by_block()), size)

    def drawn() -> Iterator[tuple[Array, Array]]:
        for block, labels, distances in passes.by_block():
            rows, weights = by_importance(labels, distances, assignment.sizes, cost, size, rng)
            yield block.first_row + rows, weights

    return gather(passes.engine, passes.matrix, passes.projection, drawn())


def polish(passes: Passes, assignment: Assignment, max_passes: int) -> tuple[Assignment, bool]:
    """Hartigan's moves while they pay, then Lloyd's steps, which cannot swing to and fro. Says if it converged."""
    with passes.engine.progress("Refining", None) as advance:
        left = max_passes
        while left:
            before, assignment, left = assignment, passes.hartigan(assignment), left - 1
            advance()
            if before.total_cost - assignment.total_cost <= TOLERANCE * assignment.total_cost:
                break
            # The nearest few change as centres move.
            if left and (max_passes - left) % PASSES_PER_ASSIGNMENT == 0:
                assignment = passes.assign(assignment.centres)
        assignment = passes.assign(
            assignment.centres if assignment.total_cost < before.total_cost else passes.means(before)
        )
        while passes.lloyd_gain(assignment) > TOLERANCE * assignment.total_cost:
            if not left:
                return assignment, False
            assignment, left = passes.assign(passes.means(assignment)), left - 1
            advance()
    return assignment, True


def fit(
    engine: Engine,
    matrix: Matrix,
    largest: float,
    k: int,
    seed: int,
    start: Array | None = None,
    max_passes: int = 300,
) -> tuple[Passes, Assignment, bool]:
    projection, search_projection = choose_projections(matrix, largest, k, seed)
    passes = Passes(engine, matrix, projection, k, for_hartigan=True)
    if start is None:
        assignment = passes.assign(starting_centres(engine, matrix, search_projection, k, seed), "Assigning")
        assignment = with_strays(passes, assignment, seed)
    else:
        assignment = passes.assign(start, "Assigning")
    assignment, converged = polish(passes, passes.without_empty_clusters(assignment), max_passes)
    return passes, passes.without_empty_clusters(assignment), converged
