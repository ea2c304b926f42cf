"""From the input's columns to float32 features: transforms, then a shift and a scale for each."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.sampling import uniform_rows
from dmtool.encoding import Encoding
from dmtool.engine import Array, Engine, Matrix, SparseMatrix, SparseRows, offsets_of, spans
from dmtool.errors import require
from dmtool.io.vectors import AnyMatrix
from dmtool.jobs.svm.settings import Settings

SAMPLE_VALUES = 1 << 20
CACHED_VALUES = 1 << 15  # As many are scaled at once, so that the steps between stay in the cache.
RANGE_IN_SPREADS = 4  # A column's range, outliers aside, is about this many standard deviations.
FLAG_SCALE = 0.5  # Gaps tend to come together, and their flags must not outweigh the numbers.
LARGEST_FEATURE = 1e15  # Its square must fit in float32.


@dataclass(frozen=True)
class Scaling:
    dimensions: int
    transforms: tuple[str, ...]
    shift: Array  # This and the next are empty where they would change nothing in sparse data.
    scale: Array
    used: Array | range | None = (
        None  # For sparse data, the indices that get weights. Training saw no others.
    )
    first_index: int = 1

    @property
    def columns(self) -> int:
        return self.dimensions if self.used is None else len(self.used)

    @property
    def width(self) -> int:
        return self.columns * max(len(self.transforms), 1)

    def apply(self, rows: Array | SparseRows) -> Any:
        """A SciPy matrix if training's rows were sparse, whichever these are."""
        if self.used is not None:
            sparse = self.sparse(rows).to_scipy(self.width).copy()
            sparse.eliminate_zeros()
            sparse.sort_indices()
            return sparse
        scaled, step = np.empty((len(rows), self.width), np.float32), CACHED_VALUES // self.width + 1
        rows = self._dense(rows)
        with np.errstate(over="ignore", invalid="ignore"):
            for at in range(0, len(rows), step):
                shifted = self.unscaled(rows[at : at + step]) - self.shift
                _in_range(np.multiply(shifted, self.scale, out=scaled[at : at + step], casting="unsafe"))
        return scaled

    def sparse(self, rows: Array | SparseRows) -> SparseRows:
        """Each value gives one for each transform. One that has no weight becomes a zero."""
        if isinstance(rows, np.ndarray):
            places = np.nonzero(
                (rows != 0)
                | (np.arange(rows.shape[1]) < np.flatnonzero(self.shift[: self.columns]).max(initial=-1) + 1)
            )
            offsets = offsets_of(np.bincount(places[0], minlength=len(rows)))
            rows = SparseRows(
                rows[places].astype(float), (places[1] + self.first_index).astype(np.int32), offsets
            )
        assert self.used is not None
        (values, indices), offsets = _among(rows, self.used), rows.offsets
        with np.errstate(over="ignore", invalid="ignore"):
            if blocks := len(self.transforms):
                values, offsets = (
                    np.stack(list(_each_transform(values, self.transforms)), axis=1).reshape(-1),
                    blocks * offsets,
                )
                indices = (indices[:, None] + self.columns * np.arange(blocks, dtype=np.int32)).reshape(-1)
            values = values - self.shift[indices] if len(self.shift) else values
            values = values * self.scale[indices] if len(self.scale) else values
            return SparseRows(_in_range(values.astype(np.float32)), indices, offsets)

    def unscaled(self, rows: Array | SparseRows) -> Array:
        """Dense, and of the first columns alone if the rows have more."""
        return _transformed(self._dense(rows)[:, : self.dimensions], self.transforms)

    def _dense(self, rows: Array | SparseRows) -> Array:
        if isinstance(rows, np.ndarray):
            return rows
        require(
            rows.indices.min(initial=1) > 0,
            "the model was trained on a table, whose columns count from 1, but the input has index 0",
        )
        table, is_known = np.zeros((len(rows), self.dimensions)), rows.indices <= self.dimensions
        owners = rows.owners()
        table[owners[is_known], rows.indices[is_known] - 1] = rows.values[is_known]
        return table


def _among(rows: SparseRows, used: Array | range) -> tuple[Array, Array]:
    """The values, and their places among the used indices. Memory does not grow with the highest index."""
    if isinstance(used, range):
        places = rows.indices - np.int32(used.start)
        is_known = places.view(np.uint32) < len(used)
    else:
        places = used.searchsorted(rows.indices).astype(np.int32)
        is_known = used.take(places, mode="clip") == rows.indices
    return (rows.values, places) if is_known.all() else (rows.values * is_known, places * is_known)


def _in_range(values: Array) -> Array:
    is_in_range = np.maximum(values.max(initial=0), -values.min(initial=0)) < LARGEST_FEATURE
    require(is_in_range, f"a feature is over {LARGEST_FEATURE:g} after its --transform and any scaling")
    return values


def fit_scaling(
    engine: Engine, matrix: AnyMatrix, encoding: Encoding | None, settings: Settings, most_columns: int
) -> tuple[Scaling, Settings]:
    """And the settings, with the choice of whether to scale."""
    is_sparse = isinstance(matrix, SparseMatrix) and encoding is None
    if settings.scale is None:
        settings = replace(settings, scale=not (is_sparse and _have_unit_length(matrix, settings.seed)))
    if encoding and encoding.width > len(encoding.fills):
        return _fit_encoded(engine, matrix, encoding, settings), settings
    if isinstance(matrix, Matrix):
        return _fit_dense(engine, matrix, matrix.dimensions, settings), settings
    require(len(matrix.values), "no row has any feature")
    last_index = matrix.width or matrix.last_index
    if settings.solver != "dual" and matrix.first_index and 2 * len(matrix.values) > len(matrix) * last_index:
        return _fit_dense(engine, matrix, last_index, settings), settings  # Sparse in its format alone.
    return _fit_sparse(engine, matrix, last_index, settings, most_columns), settings


def _have_unit_length(matrix: AnyMatrix, seed: int) -> bool:
    """As tf-idf has. Its weights are a scaling already."""
    rows: Any = matrix.take(uniform_rows(len(matrix), 200, np.random.default_rng(seed)))
    squares = np.bincount(rows.owners(), rows.values**2)
    return bool(squares.any() and (np.abs(squares[squares > 0] - 1) < 0.05).mean() > 0.9)


def _fit_sparse(
    engine: Engine, matrix: SparseMatrix, last_index: int, settings: Settings, most_columns: int
) -> Scaling:
    """No shift, since zeros must stay zeros. Where most indices are likely to occur, all of them get weights."""
    every, count = range(matrix.first_index, last_index + 1), len(matrix.values)
    is_full = len(every) <= min(count, most_columns // max(len(settings.transforms), 1))
    scaling = Scaling(len(every), settings.transforms, np.zeros(0), np.zeros(0), every, every.start)
    if is_full and not settings.scale:
        return scaling
    least = max(4 * len(every) * is_full, 1 << 18)
    tasks = [(matrix.indices[span], matrix.values[span]) for span in spans(count, least, max(least, 1 << 22))]
    if is_full:
        largest = engine.reduce(partial(_largest_of_every, every), np.maximum, tasks, "Scaling")
    else:
        used, largest = engine.reduce(_largest_by_index, _merged_maxima, tasks, "Scaling")
        scaling = replace(scaling, used=used)
    return (
        replace(scaling, scale=_reciprocal(_transformed(largest[None], settings.transforms)[0]))
        if settings.scale
        else scaling
    )


def _fit_encoded(engine: Engine, matrix: AnyMatrix, encoding: Encoding, settings: Settings) -> Scaling:
    """Categories and words stay as they are. Beside them, a number's spread should be about 1."""
    count, blocks = len(encoding.fills), max(len(settings.transforms), 1)
    shift, scale = np.zeros((blocks, encoding.width)), np.ones((blocks, encoding.width))
    if count:
        numbers = _fit_dense(engine, matrix, count, settings)
        shift[:, :count] = numbers.shift.reshape(blocks, count)
        scale[:, :count] = numbers.scale.reshape(blocks, count) * (RANGE_IN_SPREADS if settings.scale else 1)
    scale[:, count : count + len(encoding.flagged)] = FLAG_SCALE if settings.scale else 1
    used = range(1, encoding.width + 1) if encoding.is_sparse else None
    return Scaling(encoding.width, settings.transforms, shift.reshape(-1), scale.reshape(-1), used)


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


def _transformed(rows: Array, names: tuple[str, ...]) -> Array:
    """The transforms side by side. Each keeps zero at zero, and all but abs and even powers keep the sign."""
    rows = rows.astype(np.float64, copy=False)
    return np.hstack(list(_each_transform(rows, names))) if names else rows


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


def _largest_of_every(every: range, task: tuple[Matrix, Matrix]) -> Array:
    largest = np.zeros(every.stop)
    np.maximum.at(largest, task[0].load()[:, 0], np.abs(task[1].load()[:, 0]))
    return largest[every.start :]


def _largest_by_index(task: tuple[Matrix, Matrix]) -> tuple[Array, Array]:
    return _maxima(task[0].load()[:, 0], np.abs(task[1].load()[:, 0]))


def _merged_maxima(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    return _maxima(np.append(first[0], second[0]), np.append(first[1], second[1]))


def _maxima(indices: Array, values: Array) -> tuple[Array, Array]:
    used, places = np.unique(indices, return_inverse=True)
    largest = np.zeros(len(used))
    np.maximum.at(largest, places, values)
    return used, largest
