"""The default k-means: a thorough search on a sample, then Hartigan's moves over all the rows."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from dmtool.clustering.partition import Partition
from dmtool.clustering.passes import Passes, Survey
from dmtool.clustering.sampling import (
    Sample,
    by_importance,
    cost_of_ordinary_rows,
    gather,
    sample_size,
    uniform_rows,
)
from dmtool.clustering.seeding import kmeans_plus_plus, seeding_rows
from dmtool.clustering.space import Frame, principal_axes
from dmtool.clustering.swaps import cheapest_merges, search
from dmtool.engine.base import Engine
from dmtool.engine.threads import thread_map
from dmtool.storage import Array, Matrix

COMPONENTS = 96
SMALL_WORK = 1 << 25  # Multiplications a pass under which float64 costs nothing to speak of.
PROBE_CENTRES = 256
TOLERANCE = 5e-5
PASSES_PER_SURVEY = 25
STRAY = 10  # A row this many times as costly as the mean may deserve a centre.
MAX_RESAMPLES = 3


def choose_frames(matrix: Matrix, largest: float, k: int, seed: int) -> tuple[Frame, Frame]:
    """A frame for all the rows, and one for the search, which drops dimensions if they matter little."""
    rng, k = np.random.default_rng(seed), min(k, PROBE_CENTRES)
    rows = matrix.take(
        uniform_rows(len(matrix), min(seeding_rows(k), (1 << 23) // matrix.dimensions + 2 * k), rng)
    )
    frame = Frame.around(rows, largest, len(matrix) * k * matrix.dimensions > SMALL_WORK)
    if frame.dtype == np.float64:
        return frame, frame
    points, weights = frame.points(rows), np.ones(len(rows))
    reduced, lost = frame, 0.0
    total = float(np.square(points).sum(dtype=np.float64))
    if matrix.dimensions > 2 * COMPONENTS and len(rows) > 4 * COMPONENTS:
        reduced = replace(frame, axes=principal_axes(points[::2], COMPONENTS, rng))
        unseen, points = points[1::2], points @ reduced.axes
        whole, kept = (float(own.var(axis=0, dtype=np.float64).sum()) for own in (unseen, points[1::2]))
        lost = 2 * (whole - kept) * len(unseen)
    cost = Partition(points, weights, kmeans_plus_plus(points, weights, k, rng)[0]).cost
    if cost + lost <= 1e-4 * total:  # Fine detail far from the origin, which float32 would blur.
        frame = replace(frame, dtype=np.float64)
        return frame, frame
    return frame, reduced if lost < cost else frame


def starting_centres(engine: Engine, matrix: Matrix, frame: Frame, k: int, seed: int) -> Array:
    width = matrix.dimensions if frame.axes is None else COMPONENTS
    rows = uniform_rows(len(matrix), sample_size(len(matrix), k, width), np.random.default_rng(seed))
    sample = gather(engine, matrix, frame, [(rows, np.ones(len(rows)))])
    return solve(engine, frame, sample, k, seed)


def solve(
    engine: Engine, frame: Frame, sample: Sample, k: int, seed: int, start: Array | None = None
) -> Array:
    points = None if start is None else frame.points(start)
    (centres,) = engine.map(partial(_search, engine.lone_threads, k, seed, points), [sample], "Searching")
    return frame.rows(centres)


def with_strays(passes: Passes, survey: Survey, seed: int) -> Survey:
    """A uniform sample misses rare, far rows. Where they cost more than a cluster saves, search again with them."""
    matrix, frame, k = passes.matrix, passes.frame, len(survey.centres)
    for attempt in range(MAX_RESAMPLES):
        floor = STRAY * survey.total_cost / len(matrix)
        stray_cost = sum(distances[distances > floor].sum() for _, _, distances in passes.by_block())
        if stray_cost <= cheapest_merges(frame.points(survey.centres), survey.sizes)[1].min():
            break
        sample = coreset(passes, survey, sample_size(len(matrix), k, matrix.dimensions), seed + attempt)
        before, survey = survey, passes.survey(solve(passes.engine, frame, sample, k, seed, survey.centres))
        if survey.total_cost > before.total_cost:
            return passes.survey(before.centres)
        if survey.total_cost > 0.9 * before.total_cost:
            break
    return survey


def coreset(passes: Passes, survey: Survey, size: int, seed: int) -> Sample:
    rng = np.random.default_rng(seed)
    cost = cost_of_ordinary_rows(lambda: (distances for _, _, distances in passes.by_block()), size)

    def drawn() -> Iterator[tuple[Array, Array]]:
        for block, labels, distances in passes.by_block():
            rows, weights = by_importance(labels, distances, survey.sizes, cost, size, rng)
            yield block.first_row + rows, weights

    return gather(passes.engine, passes.matrix, passes.frame, drawn())


def polish(passes: Passes, survey: Survey, max_passes: int) -> tuple[Survey, bool]:
    """Hartigan's moves while they pay, then Lloyd's steps, which cannot swing to and fro. Says if it converged."""
    with passes.engine.progress("Refining", None) as advance:
        left = max_passes
        while left:
            before, survey, left = survey, passes.hartigan(survey), left - 1
            advance()
            if before.total_cost - survey.total_cost <= TOLERANCE * survey.total_cost:
                break
            # The nearest few change as centres move.
            if left and (max_passes - left) % PASSES_PER_SURVEY == 0:
                survey = passes.survey(survey.centres)
        survey = passes.survey(
            survey.centres if survey.total_cost < before.total_cost else passes.means(before)
        )
        while passes.lloyd_gain(survey) > TOLERANCE * survey.total_cost:
            if not left:
                return survey, False
            survey, left = passes.survey(passes.means(survey)), left - 1
            advance()
    return survey, True


def fit(
    engine: Engine,
    matrix: Matrix,
    largest: float,
    k: int,
    seed: int,
    start: Array | None = None,
    max_passes: int = 300,
) -> tuple[Passes, Survey, bool]:
    frame, search_frame = choose_frames(matrix, largest, k, seed)
    passes = Passes(engine, matrix, frame, k, for_hartigan=True)
    if start is None:
        survey = passes.survey(starting_centres(engine, matrix, search_frame, k, seed), "Assigning")
        survey = with_strays(passes, survey, seed)
    else:
        survey = passes.survey(start, "Assigning")
    survey, converged = polish(passes, passes.without_empty_clusters(survey), max_passes)
    return passes, passes.without_empty_clusters(survey), converged


def _search(threads: int, k: int, seed: int, start: Array | None, sample: Sample) -> Array:
    with thread_map(threads) as map:
        return search(sample.points.load(), sample.weights.load(), k, np.random.default_rng(seed), start, map)
