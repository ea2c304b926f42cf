"""From a dataset's features to the points that are clustered: dense or sparse, scaled, and weighted."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.driver import AnyPoints
from dmtool.clustering.sparse.points import SparsePoints, find_heavy_columns
from dmtool.engine import Array, Engine, Matrix, Scratch, SparseMatrix, SparseRows, Stored, row_of_each_value
from dmtool.errors import require
from dmtool.features.dataset import Dataset
from dmtool.features.matrices import (
    AnyMatrix,
    StoredRows,
    join_rows,
    largest_magnitude,
    load_rows,
    row_spans,
    store_rows,
)
from dmtool.jobs.kmeans.settings import Method
from dmtool.jobs.kmeans.space import Space

# As a rule of thumb, sparse rows are quicker to cluster as dense ones if they have at most this many columns, or if
# at least this share of their values are set.
MAX_COLUMNS_ALWAYS_DENSE = 128
MIN_FILL_FOR_DENSE = 1 / 16

# Sparse rows are made dense for a method's sake only up to this many values, which take 8 GiB of scratch.
MAX_DENSE_VALUES = 1 << 30

# From this width on, scaled or normalised rows are kept in float32. That halves the copy, and leaves the cost exact
# to about seven digits.
MIN_FLOAT32_WIDTH = 64


@dataclass(frozen=True)
class PreparedRows:
    """All the good rows of the input, as points.

    Attributes:
        space: The space that they lie in.
        points: The points. A weight may be 0 here, and the others have a mean of 1.
        positive_weight_count: The number of rows whose weight is above 0.
        without_direction: The positions of the rows of zeros, under cosine. Their weight is 0.
    """

    space: Space
    points: AnyPoints
    positive_weight_count: int
    without_direction: Array

    def mean_cost(self, total_cost: float) -> float:
        """Turn a weighted sum of squared distances into the mean distance by the user's metric."""
        if self.points.is_spherical:
            total_cost = total_cost / 2  # The cosine distance is half the squared distance.
        return total_cost / self.positive_weight_count

    def points_of_positive_weight(self, engine: Engine) -> AnyPoints:
        """Return the points whose weight is above 0, as only they shape the centres. They may be a copy."""
        points = self.points
        if points.weights is None or self.positive_weight_count == len(points):
            return points
        copy_rows = partial(_store_rows_of_positive_weight, engine.scratch, points.matrix, points.weights)
        parts = list(engine.map(copy_rows, row_spans(points.matrix)))
        matrix = join_rows(engine, parts, points.dimensions)
        all_weights = points.weights.load()
        (weights,) = engine.scratch.store(all_weights[all_weights > 0])
        # The copy is dense or sparse as the points are, which mypy cannot see.
        return replace(points, matrix=matrix, weights=weights)  # type: ignore[arg-type]


class _ConvertedBlock(NamedTuple):
    """One task's points, their largest magnitude, and the positions among all rows of those with no direction."""

    rows: StoredRows
    largest: float
    without_direction: Array


def prepare_rows(engine: Engine, dataset: Dataset, space: Space, method: Method = "hartigan") -> PreparedRows:
    """Turn the dataset's rows into points of the space, in a form that the method can work on.

    Dense rows that the space does not change are used where they lie. All others are copied into scratch.
    """
    matrix = dataset.matrix
    largest = dataset.largest
    without_direction = np.empty(0, int)
    if isinstance(matrix, SparseMatrix) or space.changes_rows:
        as_dense = space.topics is not None or _should_be_dense(matrix, space.dimensions, method)
        convert = partial(_convert_block, engine.scratch, matrix, space, as_dense)
        tasks = row_spans(matrix, dense_width=space.dimensions if as_dense else 0)
        blocks = list(engine.map(convert, tasks, "Scaling"))
        matrix = join_rows(engine, [block.rows for block in blocks], space.dimensions)
        largest = max(block.largest for block in blocks)
        without_direction = np.concatenate([block.without_direction for block in blocks])

    weights, positive_weight_count = _normalise_weights(engine, dataset, without_direction)

    points: AnyPoints
    if isinstance(matrix, Matrix):
        points = DensePoints(matrix, weights, space.is_spherical, largest)
    elif space.is_spherical:
        points = SparsePoints(matrix, weights, is_spherical=True)  # No value is above 1, so none is heavy.
    else:
        points = SparsePoints(matrix, weights, heavy_columns=find_heavy_columns(engine, matrix, largest))
    return PreparedRows(space, points, positive_weight_count, without_direction)


def _should_be_dense(matrix: AnyMatrix, width: int, method: Method) -> bool:
    """Return whether to cluster the rows as dense ones, because that is quicker or the method needs it."""
    if isinstance(matrix, Matrix):
        return True
    dense_values = len(matrix) * width
    if width <= MAX_COLUMNS_ALWAYS_DENSE or len(matrix.values) >= MIN_FILL_FOR_DENSE * dense_values:
        return True
    if method == "hartigan":
        return False
    require(
        dense_values <= MAX_DENSE_VALUES,
        f"--method {method} needs dense rows, and these are too many for that; the default method keeps them sparse",
    )
    return True


def _normalise_weights(
    engine: Engine, dataset: Dataset, without_direction: Array
) -> tuple[Stored | None, int]:
    """Return the rows' weights, or None if all are 1, and the number of rows whose weight is above 0.

    A row without a direction gets the weight 0. The weights above 0 are scaled to a mean of 1.
    """
    row_count = len(dataset.matrix)
    if dataset.weights is None and len(without_direction) == 0:
        return None, row_count
    weights = np.ones(row_count) if dataset.weights is None else dataset.weights.load().copy()
    weights[without_direction] = 0
    positive_weight_count = int(np.count_nonzero(weights))
    require(positive_weight_count > 0, "every row is all zeros, and has no direction")
    (stored,) = engine.scratch.store(weights * (positive_weight_count / weights.sum()))
    return stored, positive_weight_count


def _convert_block(
    scratch: Scratch, matrix: AnyMatrix, space: Space, as_dense: bool, span: slice
) -> _ConvertedBlock:
    rows = load_rows(matrix, span)
    if isinstance(rows, SparseRows):
        columns = rows.indices - np.int32(space.scaler.first_index)
        rows = replace(rows, values=rows.values.astype(float), indices=columns)
        if not as_dense:
            return _convert_sparse(scratch, rows, space, span.start)
        sparse = rows.to_scipy(space.scaler.dimensions)
        rows = sparse.toarray() if space.topics is None else sparse @ space.topics
    return _convert_dense(scratch, rows, space, span.start)


def _convert_dense(scratch: Scratch, rows: Array, space: Space, first_row: int) -> _ConvertedBlock:
    if rows.dtype.kind != "f":
        rows = rows.astype(float)
    points = space.to_points(rows)

    without_direction = np.empty(0, int)
    if space.is_spherical:
        without_direction = first_row + np.flatnonzero(~points.any(axis=1))
    is_rounded = space.changes_rows and space.dimensions >= MIN_FLOAT32_WIDTH
    stored = store_rows(scratch, points.astype(np.float32 if is_rounded else np.float64, copy=False))
    return _ConvertedBlock(stored, largest_magnitude(points), without_direction)


def _convert_sparse(scratch: Scratch, rows: SparseRows, space: Space, first_row: int) -> _ConvertedBlock:
    """Scale and normalise sparse rows whose indices count from 0."""
    values = space.scaler.apply_to_values(rows.values, rows.indices)

    without_direction = np.empty(0, int)
    if space.is_spherical:
        value_rows = row_of_each_value(rows.offsets)
        # Each row is first brought near 1 by a power of two, which is exact, so that no square underflows.
        largest = np.zeros(len(rows))
        np.maximum.at(largest, value_rows, np.abs(values))
        _, exponents = np.frexp(largest)
        values = np.ldexp(values, -exponents[value_rows])
        lengths = np.sqrt(np.bincount(value_rows, values**2))
        values = values / np.maximum(lengths, 1e-300)[value_rows]  # A row of zeros stays as it is.
        non_zero_counts = np.bincount(value_rows, values != 0, len(rows))
        without_direction = first_row + np.flatnonzero(non_zero_counts == 0)
    stored = store_rows(scratch, replace(rows, values=values))
    return _ConvertedBlock(stored, largest_magnitude(values), without_direction)


def _store_rows_of_positive_weight(
    scratch: Scratch, matrix: AnyMatrix, weights: Stored, span: slice
) -> StoredRows:
    has_weight = weights[span].load() > 0
    return store_rows(scratch, load_rows(matrix, span)[has_weight])
