"""From the input's columns to float32 features: transforms, then a shift and a scale for each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.sampling import uniform_rows
from dmtool.engine import Array, Engine, Matrix, Stored, spans
from dmtool.errors import require
from dmtool.io.vectors import AnyMatrix
from dmtool.jobs.svm.settings import Settings

SAMPLE_VALUES = 1 << 20
LARGEST_FEATURE = 1e15  # Its square must fit in float32.


@dataclass(frozen=True)
class Scaling:
    dimensions: int
    transforms: tuple[str, ...]
    shift: Array
    scale: Array
    used: Array | None = None  # For sparse data, the indices that training saw. Only they get weights.
    first_index: int = 1

    def apply(self, rows: Any) -> Any:
        """Sparse if training's rows were, whichever these are."""
        with np.errstate(over="ignore", invalid="ignore"):
            if self.used is None:
                features = self.unscaled(rows) - self.shift
                features = values = np.multiply(
                    features, self.scale, out=np.empty(features.shape, np.float32), casting="unsafe"
                )
            else:
                features = _transformed(self._compact(rows), self.transforms)
                features.data = values = (features.data * self.scale[features.indices]).astype(np.float32)
        is_in_range = max(values.max(initial=0), -values.min(initial=0)) < LARGEST_FEATURE
        require(is_in_range, f"a feature is over {LARGEST_FEATURE:g} after its --transform and any scaling")
        return features

    def unscaled(self, rows: Any) -> Array:
        return _transformed(self._dense(rows), self.transforms)

    def _dense(self, rows: Any) -> Array:
        if isinstance(rows, np.ndarray):
            return rows
        require(
            rows.indices.min(initial=1) > 0,
            "the model was trained on a table, whose columns count from 1, but the input has index 0",
        )
        return self._keep(rows, np.arange(1, self.dimensions + 1)).toarray()

    def _compact(self, rows: Any) -> Any:
        from scipy.sparse import csr_array

        assert self.used is not None
        return (
            csr_array(rows[:, self.used - self.first_index])
            if isinstance(rows, np.ndarray)
            else self._keep(rows, self.used)
        )

    @staticmethod
    def _keep(rows: Any, indices: Array) -> Any:
        """rows[:, indices], in memory that does not grow with the highest index."""
        places = np.minimum(indices.searchsorted(rows.indices), len(indices) - 1).astype(np.int32)
        values = np.where(indices[places] == rows.indices, rows.data, 0)
        kept = type(rows)((values, places, rows.indptr.copy()), shape=(rows.shape[0], len(indices)))
        kept.eliminate_zeros()
        return kept


def fit_scaling(engine: Engine, matrix: AnyMatrix, settings: Settings) -> Scaling:
    if isinstance(matrix, Matrix):
        return _fit_dense(engine, matrix, matrix.dimensions, settings)
    require(len(matrix.values), "no row has any feature")
    tasks = [
        (matrix.indices[span], matrix.values[span]) for span in spans(len(matrix.values), 1 << 18, 1 << 22)
    ]
    used, largest = engine.reduce(_largest_by_index, _merged_maxima, tasks, "Scaling")
    last_index, first_index = matrix.width or int(used[-1]), min(int(used[0]), 1)
    if first_index and 2 * len(matrix.values) > len(matrix) * last_index:
        return _fit_dense(engine, matrix, last_index, settings)  # Sparse in its format alone.
    ranges = _transformed(largest[None], settings.transforms)[0]  # No shift, since zeros must stay zeros.
    scale = _reciprocal(ranges) if settings.scale else np.ones(len(ranges))
    return Scaling(last_index + 1 - first_index, settings.transforms, np.zeros(0), scale, used, first_index)


def _fit_dense(engine: Engine, matrix: AnyMatrix, dimensions: int, settings: Settings) -> Scaling:
    scaling, step = (
        Scaling(dimensions, settings.transforms, np.zeros(0), np.zeros(0)),
        max(SAMPLE_VALUES // dimensions, 256),
    )
    sample = scaling.unscaled(
        matrix.take(uniform_rows(len(matrix), step, np.random.default_rng(settings.seed)))
    )
    require(np.isfinite(sample).all(), "--transform makes a feature infinite")
    ordered = np.sort(np.ascontiguousarray(sample.T), axis=1)
    low, high = _range_without(ordered, 0.01)
    scaling = replace(scaling, shift=sample.clip(low, high).mean(axis=0), scale=np.ones(len(low)))
    if not settings.scale:  # The RBF kernel ignores a shift, and float32 gains by it.
        return scaling if settings.kernel == "rbf" else replace(scaling, shift=np.zeros(len(low)))
    ranges, constant = high - low, np.flatnonzero(high == low)
    # A long tail must not squash the bulk of a column, and does a plane no harm.
    if settings.kernel == "linear":
        lower, upper = _range_without(ordered, 0.5)
        ranges = np.minimum(ranges, 4 * (upper - lower))
        scaling = replace(scaling, shift=sample.clip(lower - ranges, upper + ranges).mean(axis=0))
    if len(constant):  # In the sample, but perhaps not in every row.
        reach = partial(_farthest_from, scaling, matrix, constant, 4 * step)
        ranges[constant] = engine.reduce(reach, np.maximum, range(0, len(matrix), 4 * step), "Scaling")
    return replace(scaling, scale=_reciprocal(np.where(ranges > 1e-13 * np.abs(low), ranges, 0)))


def _range_without(ordered: Array, share: float) -> tuple[Array, Array]:
    """Leaves out this share of the values on either side of the median, so outliers squash nothing.

    A standard deviation would blow up the rare pixel or category; this gives it the same range as a common one.
    """
    median, columns = ordered[:, ordered.shape[1] // 2, None], np.arange(len(ordered))
    sides = (ordered < median).sum(axis=1), (ordered > median).sum(axis=1)
    below, above = (np.minimum(count * share + 0.7, count // 2).astype(int) for count in sides)
    return ordered[columns, below], ordered[columns, -1 - above]


def _reciprocal(ranges: Array) -> Array:
    """A constant column says nothing, so it becomes zero."""
    return np.divide(1, ranges, out=np.zeros(len(ranges)), where=ranges > 1e-300)


def _transformed(rows: Any, names: tuple[str, ...]) -> Any:
    """The transforms side by side. Each keeps zero at zero, and all but abs and even powers keep the sign."""
    if isinstance(rows, np.ndarray):
        rows = rows.astype(np.float64, copy=False)
        return np.hstack(list(_each_transform(rows, names))) if names else rows
    from scipy.sparse import hstack

    parts = [
        type(rows)((values, rows.indices, rows.indptr), rows.shape)
        for values in _each_transform(rows.data, names)
    ]
    return hstack(parts, format="csr") if names else rows


def _each_transform(values: Array, names: tuple[str, ...]) -> Iterator[Array]:
    size = np.abs(values) if names else values
    for name in names:
        power = float({"sqrt": "0.5", "abs": "1", "log": "1"}.get(name, name))
        with np.errstate(over="ignore"):
            changed = np.log1p(size) if name == "log" else size**power
        yield changed if name == "abs" or power % 2 == 0 else np.copysign(changed, values)


def _farthest_from(scaling: Scaling, matrix: AnyMatrix, columns: Array, count: int, first: int) -> Array:
    rows = scaling.unscaled(matrix.take(np.arange(first, min(first + count, len(matrix)))))
    return np.abs(rows[:, columns] - scaling.shift[columns]).max(axis=0)


def _largest_by_index(task: tuple[Stored, Stored]) -> tuple[Array, Array]:
    return _maxima(task[0].load(), np.abs(task[1].load()))


def _merged_maxima(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    return _maxima(np.append(first[0], second[0]), np.append(first[1], second[1]))


def _maxima(indices: Array, values: Array) -> tuple[Array, Array]:
    used, places = np.unique(indices, return_inverse=True)
    largest = np.zeros(len(used))
    np.maximum.at(largest, places, values)
    return used, largest
