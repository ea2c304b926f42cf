"""Dense and sparse rows alike: cutting a stored matrix into tasks, and joining the tasks' rows into a new one."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from dmtool.engine import (
    Array,
    Engine,
    Matrix,
    Scratch,
    SparseMatrix,
    SparsePart,
    SparseRows,
    Stored,
    groups_of,
    offsets_of,
    spans,
)
from dmtool.features.sparse_kernels import copy_runs
from dmtool.kernels.jit import read_only

AnyMatrix = Matrix | SparseMatrix  # All the rows, in scratch.
AnyRows = Array | SparseRows  # Some rows, in memory.
StoredRows = Stored | SparsePart  # One task's rows, in scratch.

# A larger value makes its record bad, since sums of squares must not overflow a float64.
LARGEST_VALUE = 1e140

# A task gets enough values to repay its message, and few enough for its temporary arrays to stay small.
MIN_TASK_VALUES = 1 << 18
MAX_TASK_VALUES = 1 << 21

# Dense rows are quicker, so rows with many zeros are still kept dense if they are small: they have at most this many
# features, and at most this many values, which take 512 MiB.
MAX_SMALL_FEATURES = 1000
MAX_SMALL_VALUES = 1 << 26

# Larger ones are kept dense too if they have at most this many values for each that the input lists.
MAX_VALUES_PER_LISTED = 4


def is_small_when_dense(width: int, row_count: int) -> bool:
    """Return whether a matrix is small enough to be kept dense, however many zeros it has."""
    return width <= MAX_SMALL_FEATURES and width * row_count <= MAX_SMALL_VALUES


def has_few_zeros(value_count: int, listed_count: int) -> bool:
    """Return whether the input lists so many of some rows' values that the rows are best kept dense."""
    return value_count <= MAX_VALUES_PER_LISTED * listed_count


def largest_magnitude(values: Array) -> float:
    """Return the largest absolute value, without a copy of the array. It is NaN if any value is."""
    return float(np.maximum(values.max(initial=0), -values.min(initial=0)))


def states_its_width(matrix: AnyMatrix) -> bool:
    """Return whether the input has said how wide its rows are. LIBSVM's format does not."""
    return isinstance(matrix, Matrix) or matrix.width is not None


def width_of(matrix: AnyMatrix, first_index: int) -> int:
    """Return the number of columns, where sparse indices count from `first_index`."""
    if isinstance(matrix, Matrix):
        return matrix.dimensions
    return matrix.width or matrix.last_index + 1 - first_index


def row_spans(matrix: AnyMatrix, dense_width: int = 0) -> list[slice]:
    """Cut a matrix into tasks of about equal work. Give `dense_width` if the tasks will make sparse rows dense."""
    if isinstance(matrix, Matrix):
        values_per_row = matrix.dimensions
    else:
        values_per_row = max(len(matrix.values) // len(matrix), dense_width, 1)
    return spans(len(matrix), MIN_TASK_VALUES // values_per_row + 1, MAX_TASK_VALUES // values_per_row + 1)


def load_rows(matrix: AnyMatrix, span: slice) -> AnyRows:
    """Return the rows of one span."""
    if isinstance(matrix, Matrix):
        return matrix[span].load()
    return matrix.take(np.arange(span.start, span.stop))


def take_rows(matrix: AnyMatrix, rows: Array) -> AnyRows:
    """Do as `matrix.take`, but several times as fast for many scattered sparse rows."""
    if isinstance(matrix, Matrix) or (np.diff(rows) == 1).all() or not len(matrix.values):
        return matrix.take(rows)
    all_offsets = matrix.offsets.load()
    starts = all_offsets[rows]
    offsets = offsets_of(all_offsets[rows + 1] - starts)
    values = _take_runs(matrix.values, starts, offsets, matrix.values.dtype)
    return SparseRows(values, _take_runs(matrix.indices, starts, offsets, np.int32), offsets)


def _take_runs(column: Matrix, starts: Array, offsets: Array, dtype: DTypeLike) -> Array:
    """Return a column's runs that have these starts, end to end. Each lies in one file, since one task stored it."""
    sizes = np.diff(offsets)
    runs = np.flatnonzero(sizes)
    files, file_starts = column.locate(starts[runs])
    taken = np.empty(offsets[-1], dtype)
    for places in groups_of(files):
        source = read_only(column.files[files[places[0]]].load())
        copy_runs(source, file_starts[places], sizes[runs[places]], offsets[runs[places]], taken)
    return taken


def store_rows(scratch: Scratch, rows: AnyRows) -> StoredRows:
    """Store one task's rows."""
    if isinstance(rows, SparseRows):
        return rows.store(scratch)
    return scratch.store(rows)[0]


def join_rows(engine: Engine, parts: Sequence[StoredRows], width: int | None) -> AnyMatrix:
    """Join the tasks' rows, which are all dense or all sparse. Only sparse rows may have an unknown `width`."""
    if isinstance(parts[0], Stored):
        assert width is not None
        return Matrix.of(cast(Sequence[Stored], parts), width)
    return SparseMatrix.of(engine, cast(Sequence[SparsePart], parts), width)
