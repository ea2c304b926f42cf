"""k-means++, and then Lloyd's steps on all the rows."""

import numpy as np

from dmtool.clustering.fit import coreset
from dmtool.clustering.passes import Assignment, Passes
from dmtool.clustering.sampling import MAX_SAMPLE_BYTES
from dmtool.clustering.seeding import kmeans_plus_plus
from dmtool.engine import Array
from dmtool.jobs.kmeans.settings import Settings

MAX_SEEDING_ROWS = 1 << 18


def lloyd(passes: Passes, settings: Settings, k: int, start: Array | None) -> tuple[Assignment, bool]:
    assignment = passes.assign(_seeds(passes, k, settings.seed) if start is None else start)
    with passes.engine.progress("Lloyd's steps", settings.max_iter) as advance:
        for _ in range(settings.max_iter):
            assignment = passes.without_empty_clusters(assignment)
            centres = passes.means(assignment)
            if np.array_equal(centres, assignment.centres):
                return assignment, True
            assignment = passes.assign(centres)
            advance()
    return assignment, np.array_equal(passes.means(assignment), assignment.centres)


def _seeds(passes: Passes, k: int, seed: int) -> Array:
    """From all the rows if they fit in memory, and else from a coreset, which keeps the far ones."""
    engine, matrix, projection = passes.engine, passes.matrix, passes.projection
    around_origin = Passes(engine, matrix, projection, 1)
    size = max(min(MAX_SAMPLE_BYTES // (4 * matrix.dimensions), MAX_SEEDING_ROWS), 4 * k)
    sample = coreset(around_origin, around_origin.assign(projection.origin[None]), size, seed)
    with engine.progress("Seeding", None):
        centres, _ = kmeans_plus_plus(
            sample.points.load(), sample.weights.load(), k, np.random.default_rng(seed)
        )
    return projection.rows(centres)
