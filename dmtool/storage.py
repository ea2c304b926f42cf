"""Arrays in files. Tasks hand each other these small handles in place of bulk data."""

import math
import mmap
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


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
        """Joins flat arrays, one in memory at a time."""
        with self.new_file() as file:
            for part in parts:
                file.write(_raw(part.load().astype(dtype, copy=False)))
        return Stored(file.name, 0, np.dtype(dtype), (sum(map(len, parts)),))


def offsets_of(sizes: Array | Sequence[int]) -> Array:
    """Where each of a row of pieces starts, and where the last one ends."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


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
