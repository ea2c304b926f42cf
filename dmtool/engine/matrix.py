"""A matrix whose rows lie in many stored arrays."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dmtool.engine.arrays import Array, groups_of, offsets_of, row_of_each_value, take_ragged
from dmtool.engine.base import Engine, spans
from dmtool.engine.storage import Scratch, Stored

WINDOW_VALUES = 1 << 22


@dataclass(frozen=True)
class Matrix:
    """Its blocks depend on its shape alone, so the same numbers give the same result from any kind of file."""

    files: tuple[Stored, ...]  # Each as one flat array.
    parts: Array  # A row each: its file, its first value there, and its number of rows.
    dimensions: int
    first_row: int = 0  # Where a block stands in the whole.

    @classmethod
    def of(cls, arrays: Iterable[Stored], dimensions: int) -> "Matrix":
        """Joins the arrays that follow each other in one file, so that loading them copies nothing."""
        files: dict[tuple[str, np.dtype], list[int]] = {}
        parts: list[list[int]] = []
        for array in filter(len, arrays):
            file = files.setdefault((array.path, array.dtype), [len(files), 0])
            first = array.offset // array.dtype.itemsize
            file[1] = max(file[1], first + math.prod(array.shape))
            if parts and [parts[-1][0], parts[-1][1] + parts[-1][2] * dimensions] == [file[0], first]:
                parts[-1][2] += len(array)
            else:
                parts.append([file[0], first, len(array)])
        flat = tuple(Stored(path, 0, dtype, (size,)) for (path, dtype), (_, size) in files.items())
        return cls(flat, np.array(parts, np.int64).reshape(-1, 3), dimensions)

    def __len__(self) -> int:
        return int(self.parts[:, 2].sum())

    def __getitem__(self, rows: slice) -> "Matrix":
        starts = offsets_of(self.parts[:, 2])
        start, stop, _ = rows.indices(starts[-1])
        bounds = starts.clip(start, stop)
        skipped = (bounds - starts)[:-1] * self.dimensions
        parts = np.c_[self.parts[:, 0], self.parts[:, 1] + skipped, np.diff(bounds)][np.diff(bounds) > 0]
        used, parts[:, 0] = np.unique(parts[:, 0], return_inverse=True)
        return Matrix(
            tuple(self.files[file] for file in used), parts, self.dimensions, self.first_row + start
        )

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + len(self))

    def blocks(self, least_rows: int, most_rows: int) -> list["Matrix"]:
        return [self[span] for span in spans(len(self), least_rows, most_rows)]

    def load(self) -> Array:
        parts = [
            self.files[file][first : first + rows * self.dimensions]
            for file, first, rows in self.parts.tolist()
        ]
        values = parts[0].load() if len(parts) == 1 else np.concatenate(list(Stored.load_all(parts)))
        return values.reshape(-1, self.dimensions)

    def chunks(self, rows: int) -> Iterator[tuple[slice, Array]]:
        """Runs of this many rows, and where they stand in the block. Only a few are mapped at a time."""
        window = rows * max(WINDOW_VALUES // (rows * self.dimensions), 1)
        for first in range(0, len(self), window):
            values = self[first : first + window].load()
            for start in range(0, len(values), rows):
                yield slice(first + start, first + start + rows), values[start : start + rows]

    def take(self, rows: Array) -> Array:
        """The rows at these positions in the block."""
        if not len(rows):
            return np.empty((0, self.dimensions))
        starts = offsets_of(self.parts[:, 2])
        part = starts.searchsorted(rows, "right") - 1
        files, firsts = self.parts[part, 0], self.parts[part, 1] + (rows - starts[part]) * self.dimensions
        if len(self.files) == 1:
            return sliding_window_view(self.files[0].load(), self.dimensions)[firsts]
        taken = np.empty((len(rows), self.dimensions), np.result_type(*{file.dtype for file in self.files}))
        for places in groups_of(files):
            taken[places] = sliding_window_view(self.files[files[places[0]]].load(), self.dimensions)[
                firsts[places]
            ]
        return taken


@dataclass(frozen=True)
class SparseRows:
    """Compressed sparse rows in memory. SciPy's are made only where needed, since it is slow to import."""

    values: Array
    indices: Array
    offsets: Array

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, is_kept: Array) -> "SparseRows":
        if is_kept.all():
            return self
        offsets, places = take_ragged(self.offsets, np.flatnonzero(is_kept))
        return SparseRows(self.values[places], self.indices[places], offsets)

    def owners(self) -> Array:
        """Each value's row."""
        return row_of_each_value(self.offsets)

    def store(self, scratch: Scratch) -> "SparsePart":
        values, indices, sizes = scratch.store(
            self.values, self.indices, np.diff(self.offsets).astype(np.int32)
        )
        return SparsePart(
            values, indices, sizes, int(self.indices.min(initial=1)), int(self.indices.max(initial=0))
        )

    def to_scipy(self, width: int) -> Any:
        from scipy.sparse import csr_array

        return csr_array((self.values, self.indices, self.offsets.astype(np.int32)), shape=(len(self), width))


@dataclass(frozen=True)
class SparsePart:
    values: Stored  # float64
    indices: Stored  # int32
    sizes: Stored
    first_index: int  # 0 if any row has that index, else 1.
    last_index: int

    def __len__(self) -> int:
        return len(self.sizes)


@dataclass(frozen=True)
class SparseMatrix:
    """Sparse rows where their tasks stored them, as wide as int32 allows."""

    values: Matrix  # This and the next have one column, and a row for each value.
    indices: Matrix
    offsets: Stored
    first_index: int
    last_index: int
    width: int | None = None  # A file does not state it.

    @classmethod
    def of(cls, engine: Engine, parts: Sequence[SparsePart], width: int | None) -> "SparseMatrix":
        sizes = engine.concatenate([part.sizes for part in parts], np.int32)
        return cls(
            Matrix.of((part.values for part in parts), 1),
            Matrix.of((part.indices for part in parts), 1),
            engine.scratch.store(offsets_of(sizes.load()))[0],
            min(part.first_index for part in parts),
            max(part.last_index for part in parts),
            width,
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: Array) -> SparseRows:
        offsets = self.offsets.load()
        if len(rows) and (np.diff(rows) == 1).all():
            offsets = offsets[rows[0] : rows[-1] + 2]
            if (span := slice(offsets[0], offsets[-1])).stop > span.start:
                return SparseRows(
                    self.values[span].load()[:, 0], self.indices[span].load()[:, 0], offsets - span.start
                )
        taken, places = take_ragged(self.offsets.load(), rows)
        return SparseRows(
            self.values.take(places)[:, 0],
            self.indices.take(places)[:, 0].astype(np.int32, copy=False),
            taken,
        )
