"""Arrays in files. Tasks hand each other these small handles in place of bulk data."""

import itertools
import math
import mmap
import os
import pickle
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Value = TypeVar("Value")

WINDOW_VALUES = 1 << 22


@dataclass(frozen=True)
class Stored:
    """A C-ordered array that lies in a file."""

    path: str
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "Stored":
        start, stop, _ = rows.indices(len(self))
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        return replace(self, offset=self.offset + start * row_bytes, shape=(stop - start, *self.shape[1:]))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def load(self, writable: bool = False) -> Array:
        """Maps the array, so it takes page cache and no private memory."""
        lead = self.offset % mmap.ALLOCATIONGRANULARITY
        pages: Any = bytearray(lead) if writable else bytes(lead)  # Nothing cannot be mapped.
        if self.nbytes:
            access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
            with open(self.path, "r+b" if writable else "rb") as file:
                pages = mmap.mmap(file.fileno(), lead + self.nbytes, access=access, offset=self.offset - lead)
        return np.frombuffer(pages, self.dtype, math.prod(self.shape), lead).reshape(self.shape)

    def write(self, values: Array) -> None:
        """Fills the array from its start. Tasks may fill separate slices of one array at once."""
        with _writing(self.path, "r+b") as file:
            file.seek(self.offset)
            file.write(_raw(values.astype(self.dtype, copy=False)))


@dataclass(frozen=True)
class Matrix:
    """Rows that lie in several stored arrays.

    Its blocks depend on its shape alone, so the same numbers give the same result from any kind of file.
    """

    parts: tuple[Stored, ...]
    dimensions: int
    first_row: int = 0  # Where a block stands in the whole.

    @classmethod
    def of(cls, parts: Iterable[Stored], dimensions: int) -> "Matrix":
        """Joins the parts that follow each other in one file, so that loading them copies nothing."""
        joined: list[Stored] = []
        for part in filter(len, parts):
            if joined and (joined[-1].path, joined[-1].offset + joined[-1].nbytes) == (
                part.path,
                part.offset,
            ):
                joined[-1] = replace(joined[-1], shape=(len(joined[-1]) + len(part), dimensions))
            else:
                joined.append(part)
        return cls(tuple(joined), dimensions)

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + len(self))

    def blocks(self, most_rows: int) -> list["Matrix"]:
        """Blocks of even size. An even number of them, where there are several, suits two workers."""
        total = len(self)
        count = -(-total // max(most_rows, 1))
        count += count % 2 if 1 < count < total else 0
        return self._cut([total * i // count for i in range(count)])

    def load(self) -> Array:
        arrays = [part.load() for part in self.parts]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def chunks(self, rows: int) -> Iterator[tuple[slice, Array]]:
        """Runs of this many rows, and where they stand in the block. Only a few are mapped at a time."""
        for window in self._cut(
            range(0, len(self), rows * max(WINDOW_VALUES // (rows * self.dimensions), 1))
        ):
            values, first = window.load(), window.first_row - self.first_row
            for start in range(0, len(values), rows):
                yield slice(first + start, first + start + rows), values[start : start + rows]

    def take(self, rows: Array) -> Array:
        """The rows at these positions in the block."""
        taken = np.empty((len(rows), self.dimensions), np.result_type(*{part.dtype for part in self.parts}))
        for owner, places, own_rows in by_owner([len(part) for part in self.parts], rows):
            taken[places] = self.parts[owner].load()[own_rows]
        return taken

    def _cut(self, firsts: Sequence[int]) -> list["Matrix"]:
        starts = offsets_of([len(part) for part in self.parts]).tolist()
        blocks = []
        for start, stop in itertools.pairwise([*firsts, starts[-1]]):
            touched = range(bisect_right(starts, start) - 1, bisect_left(starts, stop))
            parts = tuple(self.parts[i][max(start - starts[i], 0) : stop - starts[i]] for i in touched)
            blocks.append(Matrix(parts, self.dimensions, self.first_row + start))
        return blocks


@dataclass(frozen=True)
class Shared(Generic[Value]):
    """An object whose arrays lie in scratch. Only its small outline travels with a task."""

    outline: bytes
    buffers: list[Stored]

    def load(self) -> Value:
        return pickle.loads(self.outline, buffers=[buffer.load().data for buffer in self.buffers])

    def discard(self) -> None:
        for path in {buffer.path for buffer in self.buffers}:
            os.remove(path)


@dataclass(frozen=True)
class Scratch:
    """The run's temporary folder. Each file gets a new name, so any task is safe to run again."""

    folder: str

    @contextmanager
    def new_file(self) -> Iterator[BinaryIO]:
        with _writing(os.path.join(self.folder, os.urandom(12).hex()), "xb") as file:
            yield file

    def store(self, *arrays: Array) -> list[Stored]:
        handles = []
        with self.new_file() as file:
            for array in arrays:
                file.write(bytes(-file.tell() % 64))
                handles.append(Stored(file.name, file.tell(), array.dtype, array.shape))
                file.write(_raw(array))
        return handles

    def share(self, value: Value) -> Shared[Value]:
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        return Shared(outline, self.store(*(np.frombuffer(buffer.raw(), np.uint8) for buffer in buffers)))

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Stored:
        """An array of zeros."""
        with self.new_file() as file:
            stored = Stored(file.name, 0, np.dtype(dtype), tuple(map(int, shape)))
            file.truncate(stored.nbytes)
            # A full disk must fail here: a write through a mapping would die of SIGBUS.
            if stored.nbytes and hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, stored.nbytes)
        return stored

    def concatenate(self, parts: Sequence[Stored], dtype: DTypeLike) -> Stored:
        """Joins arrays, one in memory at a time."""
        with self.new_file() as file:
            for part in parts:
                file.write(_raw(part.load().astype(dtype, copy=False)))
        return Stored(
            file.name, 0, np.dtype(dtype), (sum(map(len, parts)), *(parts[0].shape[1:] if parts else ()))
        )


def offsets_of(sizes: Array | Sequence[int]) -> Array:
    """Where each of a row of pieces starts, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def by_owner(sizes: Sequence[int], rows: Array) -> Iterator[tuple[int, Array, Array]]:
    """Groups rows by the piece that holds them: its number, their places in `rows`, and their places in it."""
    starts, order = offsets_of(sizes), rows.argsort(kind="stable")
    for owner, places in enumerate(np.split(order, rows[order].searchsorted(starts[1:-1]))):
        if len(places):
            yield owner, places, rows[places] - starts[owner]


def _raw(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


@contextmanager
def _writing(path: str, mode: str) -> Iterator[Any]:
    try:
        with open(path, mode) as file:
            yield file
    except OSError as error:
        error.filename = error.filename or f"scratch folder {os.path.dirname(path)}"
        raise
