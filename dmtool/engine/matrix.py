"""Dense and sparse matrices whose rows stay in the many stored arrays where tasks have left them."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dmtool.engine.arrays import Array, groups_of, offsets_of, row_of_each_value, take_ragged
from dmtool.engine.base import Engine, spans
from dmtool.engine.storage import Scratch, Stored

# `Matrix.chunks` loads about this many values at a time. It is a rule of thumb, which weighs the cost of each
# mapping against the memory that a task holds.
WINDOW_VALUES = 1 << 22

# These are the columns of `Matrix.parts`.
_FILE, _FIRST_VALUE, _ROW_COUNT = range(3)


@dataclass(frozen=True)
class Matrix:
    """A handle to a dense matrix, or to a block of its consecutive rows.

    Blocks depend on the shape alone, and not on how the rows are stored. So the same numbers give the same result
    from any kind of file.

    Attributes:
        files: The files that hold the rows, each as one flat array.
        parts: A row for each stretch of rows that lie together. It has their file's place in `files`, the place of
            their first value in that file, and their number.
        dimensions: The number of columns.
        first_row: For a block, the number of its first row in the whole matrix.
    """

    files: tuple[Stored, ...]
    parts: Array
    dimensions: int
    first_row: int = 0

    @classmethod
    def of(cls, arrays: Iterable[Stored], dimensions: int) -> "Matrix":
        """Stack stored arrays. Those that follow each other in a file become one part, which loads without a copy."""
        file_numbers: dict[tuple[str, np.dtype], int] = {}
        file_lengths: dict[int, int] = {}
        parts: list[list[int]] = []
        previous_end = None  # This is the file, and the place in it, at which the previous array ends.
        for array in arrays:
            if not len(array):
                continue
            file = file_numbers.setdefault((array.path, array.dtype), len(file_numbers))
            first_value = array.offset // array.dtype.itemsize
            file_lengths[file] = max(file_lengths.get(file, 0), first_value + math.prod(array.shape))
            if (file, first_value) == previous_end:
                parts[-1][_ROW_COUNT] += len(array)
            else:
                parts.append([file, first_value, len(array)])
            previous_end = (file, first_value + len(array) * dimensions)
        files = tuple(
            Stored(path, 0, dtype, (file_lengths[file],)) for (path, dtype), file in file_numbers.items()
        )
        return cls(files, np.array(parts, np.int64).reshape(-1, 3), dimensions)

    def __len__(self) -> int:
        return int(self.parts[:, _ROW_COUNT].sum())

    def __getitem__(self, rows: slice) -> "Matrix":
        """Return the block of some consecutive rows. It names only the files that it needs, so it is small to send."""
        part_offsets = offsets_of(self.parts[:, _ROW_COUNT])
        start, stop, _ = rows.indices(part_offsets[-1])
        kept_offsets = part_offsets.clip(start, stop)
        skipped_rows = (kept_offsets - part_offsets)[:-1]

        parts = self.parts.copy()
        parts[:, _FIRST_VALUE] += skipped_rows * self.dimensions
        parts[:, _ROW_COUNT] = np.diff(kept_offsets)
        parts = parts[parts[:, _ROW_COUNT] > 0]

        used_files, new_file_numbers = np.unique(parts[:, _FILE], return_inverse=True)
        parts[:, _FILE] = new_file_numbers
        files = tuple(self.files[file] for file in used_files)
        return Matrix(files, parts, self.dimensions, self.first_row + start)

    @property
    def rows(self) -> slice:
        """Where this block's rows lie in the whole matrix."""
        return slice(self.first_row, self.first_row + len(self))

    def blocks(self, least_rows: int, most_rows: int) -> list["Matrix"]:
        """Cut the rows into blocks of equal size, one for each task. See `task_count` for the two bounds."""
        return [self[span] for span in spans(len(self), least_rows, most_rows)]

    def load(self) -> Array:
        """Return all the rows, of which there must be some. They are mapped if they lie together, and else copied."""
        parts = [
            self.files[file][first_value : first_value + row_count * self.dimensions]
            for file, first_value, row_count in self.parts.tolist()
        ]
        values = parts[0].load() if len(parts) == 1 else np.concatenate(list(Stored.load_all(parts)))
        return values.reshape(-1, self.dimensions)

    def chunks(self, rows: int) -> Iterator[tuple[slice, Array]]:
        """Yield the rows, so many at a time, each time with their slice of this block. Only a few are held at once."""
        chunks_per_window = max(WINDOW_VALUES // (rows * self.dimensions), 1)
        window_rows = rows * chunks_per_window
        for window_start in range(0, len(self), window_rows):
            window = self[window_start : window_start + window_rows].load()
            for start in range(0, len(window), rows):
                yield slice(window_start + start, window_start + start + rows), window[start : start + rows]

    def take(self, rows: Array) -> Array:
        """Return a copy of the rows at these positions in this block."""
        if not len(rows):
            return np.empty((0, self.dimensions))
        files, first_values = self.locate(rows)
        if len(self.files) == 1:
            return self._rows_by_first_value(0)[first_values]
        taken = np.empty((len(rows), self.dimensions), self.dtype)
        for places in groups_of(files):
            taken[places] = self._rows_by_first_value(files[places[0]])[first_values[places]]
        return taken

    def take_in_chunks(self, rows: Array, size: int) -> Iterator[Array]:
        """Yield the rows with these ascending numbers, at most `size` at a time. Each file is mapped only once."""
        files, first_values = self.locate(rows)
        run_starts = np.flatnonzero(np.diff(files, prepend=-1)).tolist()
        for run_start, run_stop in pairwise([*run_starts, len(rows)]):
            rows_by_first_value = self._rows_by_first_value(files[run_start])
            for start in range(run_start, run_stop, size):
                yield rows_by_first_value[first_values[start : min(start + size, run_stop)]]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type that holds the values of all the files, of which there must be some."""
        return np.result_type(*{file.dtype for file in self.files})

    def locate(self, rows: Array) -> tuple[Array, Array]:
        """Return the place in `files` of each of these rows' file, and the place there of its first value."""
        part_offsets = offsets_of(self.parts[:, _ROW_COUNT])
        parts = part_offsets.searchsorted(rows, "right") - 1
        first_values = self.parts[parts, _FIRST_VALUE] + (rows - part_offsets[parts]) * self.dimensions
        return self.parts[parts, _FILE], first_values

    def _rows_by_first_value(self, file: int) -> Array:
        # A row may start at any value of the file, so this view has a row for each of them.
        return sliding_window_view(self.files[file].load(), self.dimensions)


@dataclass(frozen=True)
class SparseRows:
    """Compressed sparse rows in memory. SciPy's class is made only where needed, since it is slow to import.

    Attributes:
        values: The values of all the rows, end to end.
        indices: The column of each value.
        offsets: The offsets of each row's values.
    """

    values: Array
    indices: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, is_kept: Array) -> "SparseRows":
        """Return the rows that a boolean mask selects."""
        if is_kept.all():
            return self
        offsets, places = take_ragged(self.offsets, np.flatnonzero(is_kept))
        return SparseRows(self.values[places], self.indices[places], offsets)

    def row_of_each_value(self) -> Array:
        """Return the row of each value."""
        return row_of_each_value(self.offsets)

    def store(self, scratch: Scratch) -> "SparsePart":
        """Save the rows in scratch, as one part of a `SparseMatrix`."""
        row_sizes = np.diff(self.offsets).astype(np.int32)
        values, indices, sizes = scratch.store(self.values, self.indices, row_sizes)
        first_index = int(self.indices.min(initial=1))
        last_index = int(self.indices.max(initial=0))
        return SparsePart(values, indices, sizes, first_index, last_index)

    def to_scipy(self, width: int) -> Any:
        """Return the rows as a `scipy.sparse.csr_array` with so many columns."""
        from scipy.sparse import csr_array

        return csr_array((self.values, self.indices, self.offsets.astype(np.int32)), shape=(len(self), width))


@dataclass(frozen=True)
class SparsePart:
    """The sparse rows that one task has stored.

    Attributes:
        values: The float64 values of all the rows, end to end.
        indices: The int32 index of each value, as the input had it.
        sizes: How many values each row has.
        first_index: 0 if any row has that index, and otherwise 1. Files count their columns from either.
        last_index: The highest index.
    """

    values: Stored
    indices: Stored
    sizes: Stored
    first_index: int
    last_index: int

    def __len__(self) -> int:
        return len(self.sizes)


@dataclass(frozen=True)
class SparseMatrix:
    """A handle to a sparse matrix, which may be as wide as int32 allows.

    Attributes:
        values: The values of all the rows, end to end, as a matrix of one column.
        indices: The index of each value, likewise.
        offsets: The offsets of each row's values.
        first_index: 0 if any row has that index, and otherwise 1.
        last_index: The highest index.
        width: The number of columns, if the input states it. A LIBSVM file does not.
    """

    values: Matrix
    indices: Matrix
    offsets: Stored
    first_index: int
    last_index: int
    width: int | None = None

    @classmethod
    def of(cls, engine: Engine, parts: Sequence[SparsePart], width: int | None) -> "SparseMatrix":
        """Stack the parts that tasks have stored. Only the sizes of their rows are copied."""
        sizes = engine.concatenate([part.sizes for part in parts], np.int32)
        (offsets,) = engine.scratch.store(offsets_of(sizes.load()))
        return cls(
            values=Matrix.of((part.values for part in parts), dimensions=1),
            indices=Matrix.of((part.indices for part in parts), dimensions=1),
            offsets=offsets,
            first_index=min(part.first_index for part in parts),
            last_index=max(part.last_index for part in parts),
            width=width,
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: Array) -> SparseRows:
        """Load the rows with these numbers."""
        all_offsets = self.offsets.load()
        are_consecutive = len(rows) > 0 and (np.diff(rows) == 1).all()
        if are_consecutive:  # Their values are then one stretch, which needs no gathering.
            offsets = all_offsets[rows[0] : rows[-1] + 2]
            start = offsets[0]
            stop = offsets[-1]
            if stop > start:
                values = self.values[start:stop].load()[:, 0]
                indices = self.indices[start:stop].load()[:, 0]
                return SparseRows(values, indices, offsets - start)
        offsets, places = take_ragged(all_offsets, rows)
        values = self.values.take(places)[:, 0]
        indices = self.indices.take(places)[:, 0].astype(np.int32, copy=False)
        return SparseRows(values, indices, offsets)
