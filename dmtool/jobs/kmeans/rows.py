"""From the vectors as read to the rows that are clustered: scaled, of length 1 for cosine, and weighted."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.points import Points
from dmtool.clustering.sampling import uniform_rows
from dmtool.clustering.space import unit_rows
from dmtool.clustering.sparse_points import SparsePoints, heavy_columns
from dmtool.engine import Array, Engine, Matrix, Scratch, SparseMatrix, SparseRows, Stored, add, spans
from dmtool.errors import require
from dmtool.io.vectors import AnyMatrix, Vectors, largest_of

TASK_VALUES = 1 << 18, 1 << 21
SAMPLE_VALUES = 1 << 17
LEAST_ROUNDED_WIDTH = 64  # From here on, changed rows are kept in float32.


@dataclass(frozen=True)
class Space:
    metric: str = "euclidean"
    shift: Array | None = None
    scale: Array | None = None  # The divisors.
    first_index: int = 1  # Of sparse rows.

    @property
    def is_spherical(self) -> bool:
        return self.metric == "cosine"

    def to_points(self, rows: Array) -> Array:
        rows = rows if self.scale is None else (rows - self.shift) / self.scale
        return unit_rows(rows) if self.is_spherical else rows

    def to_own_units(self, points: Array) -> Array:
        return points if self.scale is None else points * self.scale + self.shift

    def widened(self, more: int) -> "Space":
        """For sparse rows with indices that the centres never saw."""
        if self.shift is None or self.scale is None:
            return self
        return replace(
            self, shift=np.pad(self.shift, (0, more)), scale=np.pad(self.scale, (0, more), constant_values=1)
        )


@dataclass(frozen=True)
class Rows:
    points: Points | SparsePoints  # Here a weight may be 0. The others' mean is 1.
    largest: float
    counted: int  # Those with a weight.
    without_direction: Array  # Rows of zeros, under cosine.

    @classmethod
    def of(
        cls, engine: Engine, vectors: Vectors[AnyMatrix], space: Space, width: int, is_dense: bool
    ) -> "Rows":
        matrix, largest, zeros = vectors.matrix, vectors.largest, np.empty(0, int)
        if isinstance(matrix, SparseMatrix) or space.is_spherical or space.scale is not None:
            change = partial(_changed, engine.scratch, matrix, space, width, is_dense)
            parts, largests, found = zip(
                *engine.map(change, _spans(matrix, width * is_dense), "Scaling"), strict=True
            )
            matrix, largest, zeros = _joined(engine, parts, width), max(largests), np.concatenate(found)
        weights, counted = None, len(matrix)
        if vectors.weights or len(zeros):
            given = vectors.weights.load().copy() if vectors.weights else np.ones(len(matrix))
            given[zeros] = 0
            require(counted := int(np.count_nonzero(given)), "every row is all zeros, and has no direction")
            (weights,) = engine.scratch.store(given * (counted / given.sum()))
        if isinstance(matrix, Matrix):
            return cls(Points(matrix, None, weights, space.is_spherical), largest, counted, zeros)
        heavy = heavy_columns(engine, matrix, 0 if space.is_spherical else largest)
        return cls(SparsePoints(matrix, weights, space.is_spherical, heavy), largest, counted, zeros)

    def mean_cost(self, total: float) -> float:
        return self.in_metric(total) / self.counted

    def in_metric(self, squared: Any) -> Any:
        """Between rows of length 1, the cosine distance is half the squared distance."""
        return squared / 2 if self.points.is_spherical else squared

    def counting(self, engine: Engine) -> Points | SparsePoints:
        """Those with a weight."""
        points = self.points
        if points.weights is None or self.counted == len(points):
            return points
        matrix, weights = points.matrix, points.weights.load()
        width = matrix.dimensions if isinstance(matrix, Matrix) else matrix.width or 0
        parts = list(
            engine.map(partial(_counting, engine.scratch, matrix, points.weights), _spans(matrix, 0))
        )
        counting: Any = _joined(engine, parts, width)
        return replace(points, matrix=counting, weights=engine.scratch.store(weights[weights > 0])[0])


def standardised(
    engine: Engine, vectors: Vectors[AnyMatrix], space: Space, width: int, numbers: int | None
) -> Space:
    """Scales the first `numbers` columns of an encoded table, or else all. Sparse zeros stay zeros."""
    is_scaled = np.arange(width) < (width if numbers is None else numbers)
    is_shifted = is_scaled & (isinstance(vectors.matrix, Matrix) or numbers is not None)
    origin = _mean_and_variance(vectors, width, space.first_index)[0] * is_shifted
    moments = partial(_moments, vectors.matrix, vectors.weights, origin, space.first_index)
    sums, squares, size = engine.reduce(moments, add, _spans(vectors.matrix, 0), "Scaling")
    mean = sums / size
    spread = np.sqrt(np.maximum(squares / size - mean**2, 0))
    is_constant = spread <= 1e-13 * np.abs(origin) + 1e-7 * np.abs(mean)
    return replace(
        space, shift=(origin + mean) * is_shifted, scale=np.where(is_scaled & ~is_constant, spread, 1)
    )


def variance_shares(vectors: Vectors[AnyMatrix], width: int, first_index: int) -> Array:
    variance = _mean_and_variance(vectors, width, first_index)[1]
    return variance / (variance.sum() or 1)


def _mean_and_variance(vectors: Vectors[AnyMatrix], width: int, first_index: int) -> tuple[Array, Array]:
    """Of a sample, drawn by weight."""
    matrix, rng = vectors.matrix, np.random.default_rng(0)
    size = max(SAMPLE_VALUES // width, 200) if isinstance(matrix, Matrix) else 2000
    drawn = uniform_rows(len(matrix), size, rng)
    if vectors.weights:
        totals = vectors.weights.load().cumsum()
        drawn = totals.searchsorted((np.arange(size) + 0.5) / size * totals[-1])
    if isinstance(rows := matrix.take(drawn), np.ndarray):
        return rows.mean(axis=0, dtype=float), rows.var(axis=0, dtype=float)
    columns = rows.indices - first_index
    mean = np.bincount(columns, rows.values, width) / len(rows)
    zeros = len(rows) - np.bincount(columns, minlength=width)
    return mean, (np.bincount(columns, (rows.values - mean[columns]) ** 2, width) + zeros * mean**2) / len(
        rows
    )


def _moments(
    matrix: AnyMatrix, stored_weights: Stored | None, origin: Array, first_index: int, span: slice
) -> tuple[Array, Array, float]:
    rows = _load(matrix, span)
    weights = stored_weights[span].load() if stored_weights else np.ones(len(rows))
    if isinstance(rows, np.ndarray):
        return weights @ (offsets := rows - origin), weights @ offsets**2, weights.sum()
    columns, own = rows.indices - first_index, weights[rows.owners()]
    offsets = rows.values - origin[columns]
    sums, squares = (np.bincount(columns, own * offsets**power, len(origin)) for power in (1, 2))
    return sums, squares, weights.sum()


def _changed(
    scratch: Scratch, matrix: AnyMatrix, space: Space, width: int, is_dense: bool, span: slice
) -> tuple[Any, float, Array]:
    """The stored rows, their largest value, and those that have no direction."""
    rows = _load(matrix, span)
    if isinstance(rows, SparseRows):
        rows = replace(
            rows, values=rows.values.astype(float), indices=rows.indices - np.int32(space.first_index)
        )
        rows = rows.to_scipy(width).toarray() if is_dense else _sparse_points(rows, space)
    if isinstance(rows, SparseRows):
        sizes = np.bincount(rows.owners(), rows.values != 0, len(rows))
        return (
            rows.store(scratch),
            largest_of(rows.values),
            span.start + np.flatnonzero((sizes == 0) & space.is_spherical),
        )
    points = space.to_points(rows if rows.dtype.kind == "f" else rows.astype(float))
    is_rounded = width >= LEAST_ROUNDED_WIDTH and (space.is_spherical or space.scale is not None)
    zeros = span.start + np.flatnonzero(~points.any(axis=1) & space.is_spherical)
    return (
        scratch.store(points.astype(np.float32 if is_rounded else float, copy=False))[0],
        largest_of(points),
        zeros,
    )


def _sparse_points(rows: SparseRows, space: Space) -> SparseRows:
    values = rows.values
    if space.shift is not None and space.scale is not None:
        values = (values - space.shift[rows.indices]) / space.scale[rows.indices]
    if space.is_spherical:
        owners = rows.owners()
        values = values / np.maximum(np.sqrt(np.bincount(owners, values**2)), 1e-300)[owners]
    return replace(rows, values=values)


def _counting(scratch: Scratch, matrix: AnyMatrix, weights: Stored, span: slice) -> Any:
    rows = _load(matrix, span)[weights[span].load() > 0]
    return rows.store(scratch) if isinstance(rows, SparseRows) else scratch.store(rows)[0]


def _load(matrix: AnyMatrix, span: slice) -> Array | SparseRows:
    return (
        matrix[span].load() if isinstance(matrix, Matrix) else matrix.take(np.arange(span.start, span.stop))
    )


def _spans(matrix: AnyMatrix, dense_width: int) -> list[slice]:
    row = (
        matrix.dimensions
        if isinstance(matrix, Matrix)
        else max(len(matrix.values) // len(matrix), dense_width, 1)
    )
    return spans(len(matrix), *(values // row + 1 for values in TASK_VALUES))


def _joined(engine: Engine, parts: Any, width: int) -> AnyMatrix:
    return Matrix.of(parts, width) if isinstance(parts[0], Stored) else SparseMatrix.of(engine, parts, width)
