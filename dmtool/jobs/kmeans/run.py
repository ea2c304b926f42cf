"""The job: fit centres to vectors, or assign vectors to given centres."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.clustering.points import Points
from dmtool.clustering.sampling import distinct_rows
from dmtool.encoding import Encoded
from dmtool.engine import Array, Engine, Matrix, SparseMatrix
from dmtool.errors import require
from dmtool.io.vectors import AnyMatrix, Vectors
from dmtool.jobs.kmeans import methods
from dmtool.jobs.kmeans.methods import Solution
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.rows import Rows, Space, standardised, variance_shares
from dmtool.jobs.kmeans.settings import MAX_CENTRE_VALUES, Metric, Settings
from dmtool.jobs.kmeans.silhouette import silhouette

DOMINANT_SHARE = 0.9
DENSE_WIDTH, DENSE_FILL = 128, 1 / 16  # Sparse rows this narrow or this full are quicker dense.
MAX_DENSE_VALUES = 1 << 30


@dataclass(frozen=True)
class Summary:
    rows: int
    dimensions: int
    k: int
    cost: float
    skipped: int
    metric: str


@dataclass(frozen=True)
class Trial:
    k: int
    cost: float
    silhouette: float | None  # One cluster has none.


@dataclass(frozen=True)
class Fitting:
    method: str
    max_iter: int
    passes: int
    converged: bool | None
    scale: bool
    silhouette: float | None  # Only where k was chosen.


@dataclass(frozen=True)
class Clusters:
    engine: Engine
    vectors: Vectors[AnyMatrix]
    rows: Rows
    model: Model
    solution: Solution
    fitting: Fitting | None = None
    trials: tuple[Trial, ...] = ()

    def summary(self) -> Summary:
        (k, dimensions), vectors = self.model.centres.shape, self.vectors
        metric = "cosine" if self.rows.points.is_spherical else "euclidean"
        return Summary(
            len(vectors.matrix),
            dimensions,
            k,
            self.rows.mean_cost(self.solution.total_cost),
            len(vectors.dropped),
            metric,
        )

    def notes(self) -> list[str]:
        notes, space = list(self.vectors.notes), self.model.space or Space()
        if count := len(self.rows.without_direction):
            notes.append(
                f"Rows of zeros have no direction, so they have the cluster -1 and no cost: {count:,}."
            )
        if self.fitting and self.fitting.converged is False:
            notes.append(
                f"The centres had not converged after {self.fitting.max_iter} passes; raise --max-iter."
            )
        if self.fitting and space.scale is None and (width := self.model.centres.shape[1]) > 1:
            shares = variance_shares(self.vectors, width, space.first_index)
            if shares.max() >= DOMINANT_SHARE:
                notes.append(
                    f"{self._feature_name(int(shares.argmax()))} holds {shares.max():.1%} of the variance, "
                    "so the clusters follow it almost alone; --scale gives each column the same say."
                )
        return notes

    def sizes(self) -> Array:
        """In rows."""
        return np.bincount(self.solution.labels.load() + 1, minlength=len(self.model.centres) + 1)[1:]

    def _feature_name(self, feature: int) -> str:
        schema, encoding = self.model.schema, self.model.encoding
        if not (schema and schema.features) or schema.is_list:
            return f"Feature {feature + 1}"
        names = schema.names or [str(column + 1) for column in schema.features]
        return f"Column {(encoding.feature_names(names) if encoding else names)[feature]}"


def fit(engine: Engine, encoded: Encoded, settings: Settings, init: Model | None = None) -> Clusters:
    """With several k, keeps the one with the best silhouette."""
    vectors, encoding = encoded.vectors, encoded.encoding
    space, start, width = _space(vectors.matrix, init, settings.metric)
    if settings.scale and space.scale is None:
        space = standardised(engine, vectors, space, width, len(encoding.fills) if encoding else None)
    ks = settings.ks or [0 if start is None else len(start)]
    if start is not None:
        require(ks == [len(start)], f"--init has {len(start)} centres, but -k is {','.join(map(str, ks))}")
        start = _as_points(start, space)
    require(
        ks[-1] * width <= MAX_CENTRE_VALUES, f"-k × dimensions is over the limit of {MAX_CENTRE_VALUES:,}"
    )
    rows = Rows.of(engine, vectors, space, width, _is_dense(vectors.matrix, width, settings.method))
    points, largest = rows.counting(engine), max(rows.largest, 0 if start is None else np.abs(start).max())
    require(ks[-1] <= len(points), f"-k {ks[-1]} is more than the number of rows, {len(points):,}")
    if isinstance(points, Points):
        distinct = distinct_rows(engine, points.matrix, ks[-1])
        require(distinct == ks[-1], f"-k {ks[-1]} is more than the number of distinct rows, {distinct:,}")
    solutions, trials = [], []
    for k in ks:
        solutions.append(found := methods.solve(engine, points, largest, settings, k, start))
        mean_width = (
            silhouette(engine, points, found.labels.load(), k, settings.seed) if len(ks) > 1 else None
        )
        trials.append(Trial(k, rows.mean_cost(found.total_cost), mean_width))
    trial = max(trials, key=lambda own: -2 if own.silhouette is None else own.silhouette)
    best = solutions[trials.index(trial)]
    if len(points) < len(rows.points):
        best = replace(_assigned(engine, rows, best.centres), costs=best.costs, converged=best.converged)
    is_scaled = space.scale is not None
    fitting = Fitting(
        settings.method, settings.max_iter, len(best.costs), best.converged, is_scaled, trial.silhouette
    )
    model = Model(space.to_own_units(best.centres), space, vectors.selection, encoding)
    return Clusters(engine, vectors, rows, model, best, fitting, tuple(trials) if len(ks) > 1 else ())


def assign(
    engine: Engine, vectors: Vectors[AnyMatrix], model: Model, metric: Metric | None = None
) -> Clusters:
    space, centres, width = _space(vectors.matrix, model, metric)
    assert centres is not None
    rows = Rows.of(engine, vectors, space, width, _is_dense(vectors.matrix, width))
    return Clusters(engine, vectors, rows, model, _assigned(engine, rows, _as_points(centres, space)))


def _assigned(engine: Engine, rows: Rows, centres: Array) -> Solution:
    found = methods.assign(engine, rows.points, rows.largest, centres)
    if len(rows.without_direction):
        for stored, value in ((found.labels, -1), (found.distances, 2)):  # As far as a right angle.
            values = stored.load().copy()
            values[rows.without_direction] = value
            stored.write(values)
    return found


def _as_points(centres: Array, space: Space) -> Array:
    points = space.to_points(centres)
    require(not space.is_spherical or points.any(axis=1).all(), "a centre is all zeros, and has no direction")
    return points


def _space(matrix: AnyMatrix, model: Model | None, metric: Metric | None) -> tuple[Space, Array | None, int]:
    """With the model's centres, and their width. LIBSVM's rows have no width of their own, so the wider one counts."""
    is_open = isinstance(matrix, SparseMatrix) and matrix.width is None
    first_index = matrix.first_index if is_open and isinstance(matrix, SparseMatrix) else 1
    space = (model and model.space) or Space(metric or "euclidean", first_index=first_index)
    require(metric in (None, space.metric), f"the centres were fitted with --metric {space.metric}")
    width = (
        matrix.dimensions
        if isinstance(matrix, Matrix)
        else matrix.width or matrix.last_index + 1 - space.first_index
    )
    if isinstance(matrix, SparseMatrix):
        require(
            matrix.first_index >= space.first_index,
            "the centres' indices count from 1, but the input has index 0",
        )
    if model is None:
        require(width, "no row has any feature")
        return space, None, width
    own = model.centres.shape[1]
    require(is_open or own == width, f"the centres have {own} dimensions, but the input has {width}")
    more = max(width - own, 0)
    require(
        len(model.centres) * width <= MAX_CENTRE_VALUES,
        f"k × dimensions is over the limit of {MAX_CENTRE_VALUES:,}",
    )
    return space.widened(more), np.pad(model.centres, ((0, 0), (0, more))), own + more


def _is_dense(matrix: AnyMatrix, width: int, method: str = "hartigan") -> bool:
    values = len(matrix) * width
    if isinstance(matrix, Matrix) or width <= DENSE_WIDTH or len(matrix.values) >= DENSE_FILL * values:
        return True
    require(
        method == "hartigan" or values <= MAX_DENSE_VALUES,
        f"--method {method} needs dense rows, and these are too many for that; the default method keeps them sparse",
    )
    return method != "hartigan"
