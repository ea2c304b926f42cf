"""k-means++, and then Lloyd's steps on all the rows."""

from functools import partial

import numpy as np

from dmtool.clustering.fit import coreset
from dmtool.clustering.passes import Passes, Survey
from dmtool.clustering.sampling import MAX_SAMPLE_BYTES, Sample
from dmtool.clustering.seeding import kmeans_plus_plus
from dmtool.jobs.kmeans.settings import Settings
from dmtool.storage import Array

MAX_SEEDING_ROWS = 1 << 18


def lloyd(passes: Passes, settings: Settings, start: Array | None) -> tuple[Survey, bool]:
    survey = passes.survey(_seeds(passes, settings) if start is None else start)
    with passes.engine.progress("Lloyd's steps", settings.max_iter) as advance:
        for _ in range(settings.max_iter):
            survey = passes.without_empty_clusters(survey)
            centres = passes.means(survey)
            if np.array_equal(centres, survey.centres):
                return survey, True
            survey = passes.survey(centres)
            advance()
    return survey, np.array_equal(passes.means(survey), survey.centres)


def _seeds(passes: Passes, settings: Settings) -> Array:
    """From all the rows if they fit in memory, and else from a coreset, which keeps the far ones."""
    engine, matrix, frame = passes.engine, passes.matrix, passes.frame
    around_origin = Passes(engine, matrix, frame, 1)
    size = max(min(MAX_SAMPLE_BYTES // (4 * matrix.dimensions), MAX_SEEDING_ROWS), 4 * settings.k)
    sample = coreset(around_origin, around_origin.survey(frame.origin[None]), size, settings.seed)
    (centres,) = engine.map(partial(_seed, settings), [sample], "Seeding")
    return frame.rows(centres)


def _seed(settings: Settings, sample: Sample) -> Array:
    rng = np.random.default_rng(settings.seed)
    return kmeans_plus_plus(sample.points.load(), sample.weights.load(), settings.k, rng)[0]
