"""Sparse rows to cluster, and their distances.

Those distances come from |x|² + |c|² - 2 x·c, in whose rounding one large column, such as a time, would drown all
the others. So such *heavy* columns are taken out and measured by plain differences. The rest are the *light* columns.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.distances import FloatTable
from dmtool.engine import Array, Engine, SparseMatrix, Stored, row_of_each_value, spans, spans_by_work

# A task has at least this much work, to repay its start, and loads at most this many values.
MIN_TASK_WORK = 1 << 26
MAX_TASK_VALUES = 1 << 24

# Measuring a row of v values against k centres counts as (v + ROW_OVERHEAD) · (k + VALUE_OVERHEAD) of work.
ROW_OVERHEAD = 8
VALUE_OVERHEAD = 8

# A column is heavy if it has a value this many times as large as a small one. Its squares then take six of
# float64's sixteen digits.
HEAVY_RATIO = 1e3

# A "small" value is this quantile of the magnitudes in a sample of this many values.
SMALL_QUANTILE = 0.05
SAMPLED_VALUES = 4096

# Heavy columns are handled densely, so only the heaviest few are taken out.
MAX_HEAVY_COLUMNS = 64


@dataclass(frozen=True)
class SplitRows:
    """Rows or centres in memory, with their light and heavy columns apart.

    Attributes:
        light: An n × d SciPy matrix or array, with zeros in the heavy columns.
        heavy: An n × h array.
        light_norms: The squared length of each row of `light`.
    """

    light: Any
    heavy: Array
    light_norms: Array

    def __len__(self) -> int:
        return len(self.light_norms)

    def __getitem__(self, rows: Array | slice) -> "SplitRows":
        return SplitRows(self.light[rows], self.heavy[rows], self.light_norms[rows])


class SparseTable:
    """Measures the squared distances from sparse rows to fixed targets, as `FloatTable` does for dense ones."""

    def __init__(self, targets: SplitRows) -> None:
        self.target_count = len(targets)
        if isinstance(targets.light, np.ndarray):
            self._light_columns = np.ascontiguousarray(targets.light.T)
        else:
            self._light_columns = targets.light.T.tocsr()
        self._light_norms = targets.light_norms
        self._heavy = targets.heavy

    def distances_from(self, rows: SplitRows) -> Array:
        """Return the squared distances, with a row for each of `rows` and a column for each target."""
        products = rows.light @ self._light_columns
        if not isinstance(products, np.ndarray):
            products = products.toarray()
        table = np.maximum(rows.light_norms[:, None] + self._light_norms - 2 * products, 0)
        if rows.heavy.size:
            table += FloatTable(self._heavy).distances_from(rows.heavy)
        return table


@dataclass(frozen=True)
class SparsePoints:
    """The weighted rows of a sparse matrix.

    Attributes:
        matrix: The rows. It has a width, and its indices count from 0.
        weights: Each row's weight, or None if all are 1. To fit centres, all must be above 0.
        is_spherical: Whether the rows have length 1, and the centres must too.
        heavy_columns: The indices of the heavy columns, in ascending order.
    """

    matrix: SparseMatrix
    weights: Stored | None = None
    is_spherical: bool = False
    heavy_columns: Array = field(default_factory=lambda: np.empty(0, int))

    def __len__(self) -> int:
        return len(self.matrix)

    @property
    def dimensions(self) -> int:
        return self.matrix.width or 0

    def blocks(self, k: int) -> list[slice]:
        """Cut the rows into tasks that measure each row against k centres."""
        values_by_row = np.diff(self.matrix.offsets.load())
        min_task_values = MIN_TASK_WORK // (k + VALUE_OVERHEAD)
        return spans_by_work(values_by_row + ROW_OVERHEAD, min_task_values, MAX_TASK_VALUES)

    def take(self, rows: Array | slice) -> tuple[SplitRows, Array]:
        """Return the rows at these positions, and their weights."""
        if isinstance(rows, slice):
            rows = np.arange(rows.start, rows.stop)
        light, heavy = self.light_and_heavy(rows)
        light_norms = np.bincount(row_of_each_value(light.indptr), light.data**2, len(rows))
        return SplitRows(light, heavy, light_norms), self.weights_of(rows)

    def light_and_heavy(self, rows: Array) -> tuple[Any, Array]:
        """Return the first two parts of the `SplitRows` at these positions, for a caller that needs no norms."""
        light = self.matrix.take(rows).to_scipy(self.dimensions)
        heavy = np.empty((len(rows), 0))
        if len(self.heavy_columns):
            heavy = np.ascontiguousarray(light[:, self.heavy_columns].toarray())
            light.data = np.where(np.isin(light.indices, self.heavy_columns), 0, light.data)
        return light, heavy

    def weights_of(self, rows: Array) -> Array:
        """Return the weights of the rows at these positions."""
        if self.weights is None:
            return np.ones(len(rows))
        return self.weights.load()[rows]

    def split_columns(self, centres: Array) -> SplitRows:
        """Return dense centres with their light and heavy columns apart."""
        light = centres.copy()
        light[:, self.heavy_columns] = 0
        heavy = centres.take(self.heavy_columns, axis=1)
        return SplitRows(light, heavy, np.einsum("ij,ij->i", light, light))

    def join_columns(self, light: Array, heavy: Array) -> Array:
        """Write the heavy columns into the dense array `light`, and return it."""
        light[:, self.heavy_columns] = heavy
        return light


def find_heavy_columns(engine: Engine, matrix: SparseMatrix, largest: float) -> Array:
    """Return the indices of the matrix's heavy columns, given the largest magnitude of any value in it."""
    value_count = len(matrix.values)
    sampled = np.arange(0, value_count, value_count // SAMPLED_VALUES + 1)
    magnitudes = np.abs(matrix.values.take(sampled))
    if not magnitudes.any():
        return np.empty(0, int)
    limit = HEAVY_RATIO * np.quantile(magnitudes[magnitudes > 0], SMALL_QUANTILE)
    if largest <= limit:
        return np.empty(0, int)

    tasks = spans(value_count, MAX_TASK_VALUES // 4, MAX_TASK_VALUES)
    peaks = engine.reduce(partial(_column_peaks, matrix), np.maximum, tasks)
    columns = np.flatnonzero(peaks > limit)
    heaviest_first = columns[(-peaks[columns]).argsort()]
    return np.sort(heaviest_first[:MAX_HEAVY_COLUMNS])


def _column_peaks(matrix: SparseMatrix, values: slice) -> Array:
    """Return the largest magnitude in each column, among a stretch of the stored values."""
    peaks = np.zeros(matrix.width or 0)
    columns = matrix.indices[values].load()[:, 0]
    np.maximum.at(peaks, columns, np.abs(matrix.values[values].load()[:, 0]))
    return peaks
