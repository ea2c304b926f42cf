"""The job: fit centres to vectors, or assign vectors to given centres."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering import fit as hartigan
from dmtool.clustering.passes import Assignment, Passes
from dmtool.clustering.sampling import distinct_rows
from dmtool.clustering.space import CentreIndex, Projection
from dmtool.engine import Array, Engine, Matrix, Stored, spans
from dmtool.errors import require
from dmtool.io import TASK_ROWS, Records, StringTable, Table
from dmtool.io.vectors import Vectors
from dmtool.jobs.kmeans.lloyd import lloyd
from dmtool.jobs.kmeans.mappers import map_and_merge
from dmtool.jobs.kmeans.settings import MAX_CENTRE_VALUES, Settings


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
    assignment: Assignment
    fitting: Fitting | None = None

    def summary(self) -> Summary:
        rows, (k, dimensions) = len(self.vectors.matrix), self.assignment.centres.shape
        return Summary(rows, dimensions, k, self.assignment.total_cost / rows, len(self.vectors.dropped))

    def notes(self) -> list[str]:
        if self.fitting and self.fitting.converged is False:
            return [f"The centres had not converged after {self.fitting.max_iter} passes; raise --max-iter."]
        return []

    def assignments(self) -> Records:
        make = partial(_assignments, self.passes.labels, self.passes.distances, self.vectors.ids)
        return Records(make, spans(len(self.vectors.matrix), *TASK_ROWS), dropped=self.vectors.dropped)

    def representatives(self) -> Array:
        """The row nearest to each centre."""
        passes = self.passes
        find = partial(
            _nearest_rows, passes.projection, passes.engine.scratch.store(self.assignment.centres)[0]
        )
        return passes.engine.reduce(find, _closer, passes.blocks, "Finding representatives")[0]


def fit(engine: Engine, vectors: Vectors[Matrix], settings: Settings, start: Array | None = None) -> Clusters:
    matrix, k = vectors.matrix, _number_of_centres(engine, vectors.matrix, settings, start)
    largest = vectors.largest if start is None else _check_centres(start, vectors)
    converged = None
    if settings.method == "hartigan":
        passes, assignment, converged = hartigan.fit(
            engine, matrix, largest, k, settings.seed, start, settings.max_iter
        )
    else:
        passes = Passes(engine, matrix, hartigan.choose_projections(matrix, largest, k, settings.seed)[0], k)
        if settings.method == "lloyd":
            assignment, converged = lloyd(passes, settings, k, start)
        else:
            assignment = map_and_merge(passes, settings, k, start)
        assignment = passes.without_empty_clusters(assignment)
    require(
        assignment.sizes.all(),
        "the rows lie too close together for their squared distances to tell them apart",
    )
    return Clusters(
        vectors, passes, assignment, Fitting(settings.method, settings.max_iter, len(passes.costs), converged)
    )


def assign(engine: Engine, vectors: Vectors[Matrix], centres: Array) -> Clusters:
    projection = Projection.around(centres, _check_centres(centres, vectors))
    passes = Passes(engine, vectors.matrix, projection, len(centres))
    return Clusters(vectors, passes, passes.assign(centres, "Assigning"))


def _number_of_centres(engine: Engine, matrix: Matrix, settings: Settings, start: Array | None) -> int:
    k = settings.k or (0 if start is None else len(start))
    if start is not None:
        require(len(start) == k, f"--init has {len(start)} centres, but -k is {k}")
    require(k <= len(matrix), f"-k {k} is more than the number of rows, {len(matrix):,}")
    require(
        k * matrix.dimensions <= MAX_CENTRE_VALUES,
        f"-k × dimensions is over the limit of {MAX_CENTRE_VALUES:,}",
    )
    distinct = distinct_rows(engine, matrix, k)
    require(distinct == k, f"-k {k} is more than the number of distinct rows, {distinct:,}")
    return k


def _check_centres(centres: Array, vectors: Vectors[Matrix]) -> float:
    """Gives the largest value in either."""
    width, expected = centres.shape[1], vectors.matrix.dimensions
    require(width == expected, f"the centres have {width} dimensions, but the input has {expected}")
    return max(vectors.largest, float(np.abs(centres).max()))


def _assignments(
    labels: Stored, distances: Stored, ids: StringTable | None, rows: slice
) -> tuple[Table, None]:
    table = {
        "cluster": labels[rows].load(),
        "squared_distance": distances[rows].load(),
        "id": ids and ids.load()[rows],
    }
    return table, None


def _nearest_rows(projection: Projection, stored_centres: Stored, block: Matrix) -> tuple[Array, Array]:
    centres = stored_centres.load()
    points = projection.points(centres)

    def by_chunk() -> Iterator[tuple[Array, Array]]:
        for span, rows in block.chunks(CentreIndex(points).chunk_rows()):
            nearest, distances, _ = CentreIndex(projection.points(rows)).nearest(
                points, centres, rows.astype(np.float64)
            )
            yield nearest + np.int64(block.first_row + span.start), distances

    return functools.reduce(_closer, by_chunk())


def _closer(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    """Of two rows for each centre, given with their distances."""
    return np.where(second[1] < first[1], second[0], first[0]), np.minimum(first[1], second[1])
