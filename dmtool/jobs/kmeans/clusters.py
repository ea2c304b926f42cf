"""The job: fit centres to vectors, or assign vectors to given centres."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering import fit as hartigan
from dmtool.clustering.passes import Passes, Survey
from dmtool.clustering.sampling import distinct_rows
from dmtool.clustering.space import Frame, Targets
from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.formats.vectors.read import Vectors
from dmtool.jobs.kmeans.lloyd import lloyd
from dmtool.jobs.kmeans.mappers import map_and_merge
from dmtool.jobs.kmeans.settings import MAX_CENTRE_VALUES, Settings
from dmtool.storage import Array, Matrix

ROWS_PER_BATCH = 1 << 16


@dataclass(frozen=True)
class Summary:
    rows: int
    dimensions: int
    k: int
    cost: float
    skipped: int


@dataclass(frozen=True)
class Fitting:
    method: str
    max_iter: int
    passes: int
    converged: bool | None


@dataclass(frozen=True)
class Clusters:
    vectors: Vectors[Matrix]
    passes: Passes
    survey: Survey
    fitting: Fitting | None = None

    def summary(self) -> Summary:
        rows, (k, dimensions) = len(self.vectors.matrix), self.survey.centres.shape
        return Summary(rows, dimensions, k, self.survey.total_cost / rows, len(self.vectors.dropped))

    def assignments(self) -> Iterator[tuple[Array, Array, Array]]:
        """Batches of rows, their clusters and their squared distances."""
        for start in range(0, len(self.vectors.matrix), ROWS_PER_BATCH):
            span = slice(start, start + ROWS_PER_BATCH)
            labels = self.passes.labels[span].load()
            yield start + np.arange(len(labels)), labels, self.passes.distances[span].load()

    def representatives(self) -> Array:
        """The row nearest to each centre."""
        passes, centres = self.passes, self.survey.centres
        find = partial(_nearest_rows, passes.frame, centres)
        return _closest(passes.engine.map(find, passes.blocks, "Finding representatives"))[0]


def fit(engine: Engine, vectors: Vectors[Matrix], settings: Settings, start: Array | None = None) -> Clusters:
    matrix, k, largest = vectors.matrix, settings.k, vectors.largest
    if start is not None:
        require(len(start) == k, f"--init has {len(start)} centres, but -k is {k}")
        largest = _check_centres(start, vectors)
    require(k <= len(matrix), f"-k {k} is more than the number of rows, {len(matrix):,}")
    require(
        k * matrix.dimensions <= MAX_CENTRE_VALUES,
        f"-k × dimensions is over the limit of {MAX_CENTRE_VALUES:,}",
    )
    distinct = distinct_rows(engine, matrix, k)
    require(distinct == k, f"-k {k} is more than the number of distinct rows, {distinct:,}")

    converged = None
    if settings.method == "hartigan":
        passes, survey, converged = hartigan.fit(
            engine, matrix, largest, k, settings.seed, start, settings.max_iter
        )
    else:
        passes = Passes(engine, matrix, hartigan.choose_frames(matrix, largest, k, settings.seed)[0], k)
        if settings.method == "lloyd":
            survey, converged = lloyd(passes, settings, start)
        else:
            survey = map_and_merge(passes, settings, start)
        survey = passes.without_empty_clusters(survey)
    require(
        survey.sizes.all(), "the rows lie too close together for their squared distances to tell them apart"
    )
    return Clusters(
        vectors, passes, survey, Fitting(settings.method, settings.max_iter, len(passes.costs), converged)
    )


def assign(engine: Engine, vectors: Vectors[Matrix], centres: Array) -> Clusters:
    frame = Frame.around(centres, _check_centres(centres, vectors))
    passes = Passes(engine, vectors.matrix, frame, len(centres))
    return Clusters(vectors, passes, passes.survey(centres, "Assigning"))


def _check_centres(centres: Array, vectors: Vectors[Matrix]) -> float:
    """Gives the largest value in either."""
    width, expected = centres.shape[1], vectors.matrix.dimensions
    require(width == expected, f"the centres have {width} dimensions, but the input has {expected}")
    return max(vectors.largest, float(np.abs(centres).max()))


def _nearest_rows(frame: Frame, centres: Array, block: Matrix) -> tuple[Array, Array]:
    points = frame.points(centres)

    def by_chunk() -> Iterator[tuple[Array, Array]]:
        for span, rows in block.chunks(Targets(points).chunk_rows()):
            nearest, distances, _ = Targets(frame.points(rows)).nearest(
                points, centres, rows.astype(np.float64)
            )
            yield nearest + np.int64(block.first_row + span.start), distances

    return _closest(by_chunk())


def _closest(found: Iterator[tuple[Array, Array]]) -> tuple[Array, Array]:
    best, least = next(found)
    for rows, distances in found:
        best, least = np.where(distances < least, rows, best), np.minimum(distances, least)
    return best, least
