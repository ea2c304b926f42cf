"""Arrays in files. Tasks hand each other these small handles in place of bulk data."""

import functools
import math
import mmap
import os
import pickle
import platform
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from dmtool.engine.arrays import Array
from dmtool.engine.arrays import offsets_of as offsets_of  # SHIM
from dmtool.engine.arrays import take_ragged as take_ragged  # SHIM
from dmtool.engine.arrays import take_spans as take_spans  # SHIM
from dmtool.errors import named_in_errors

Value = TypeVar("Value")

ALIGNMENT = 64
MAPPED_WRITE_BYTES = 1 << 18


@dataclass(frozen=True)
class Stored:
    """A C-ordered array that lies in a file."""

    path: str
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_local: bool = False  # Whether its room is allocated, and only this machine writes there.

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "Stored":
        start, stop, _ = rows.indices(len(self))
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        return Stored(
            self.path,
            self.offset + start * row_bytes,
            self.dtype,
            (stop - start, *self.shape[1:]),
            self.is_local,
        )

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def load(self, writable: bool = False) -> Array:
        """Maps the array, so it takes page cache and no private memory."""
        return self._mapped(mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ)

    def load_private(self) -> Array:
        """A copy that takes memory only where it is changed."""
        return self._mapped(mmap.ACCESS_COPY)

    def _mapped(self, access: int) -> Array:
        lead = self.offset % mmap.ALLOCATIONGRANULARITY
        pages: Any = bytes(lead) if access == mmap.ACCESS_READ else bytearray(lead)  # mmap rejects length 0.
        if self.nbytes:
            with open(self.path, "r+b" if access == mmap.ACCESS_WRITE else "rb", buffering=0) as file:
                pages = mmap.mmap(file.fileno(), lead + self.nbytes, access=access, offset=self.offset - lead)
        return np.frombuffer(pages, self.dtype, math.prod(self.shape), lead).reshape(self.shape)

    @staticmethod
    def load_all(arrays: Sequence["Stored"]) -> Iterator[Array]:
        """Maps each file once, however many of the arrays lie in it."""
        ends: dict[str, int] = {}
        for array in arrays:
            ends[array.path] = max(ends.get(array.path, 0), array.offset + array.nbytes)
        files = {path: Stored(path, 0, np.dtype(np.uint8), (end,)).load() for path, end in ends.items()}
        return (np.ndarray(array.shape, array.dtype, files[array.path], array.offset) for array in arrays)

    def write(self, values: Array) -> None:
        """Fills the array from its start. Tasks may fill separate slices of one array at once."""
        data = _raw(values.astype(self.dtype, copy=False))
        if (
            self.is_local and len(data) >= MAPPED_WRITE_BYTES
        ):  # Plain writes to one file would wait for each other.
            with suppress(OSError):  # A file system that maps nothing.
                Stored(self.path, self.offset, np.dtype(np.uint8), (len(data),)).load(writable=True)[:] = data
                return
        with _writing(self.path, "r+b") as file:
            # NFS keeps apart two machines' writes to one page only if each locks its range. Closing unlocks it.
            file.seek(self.offset)
            if hasattr(os, "lockf") and len(data):
                with suppress(OSError):  # A file system with no locks.
                    os.lockf(file.fileno(), os.F_LOCK, len(data))
            file.write(data)

    def discard(self) -> None:
        """For an array that has its file to itself, as an allocated one has."""
        remove(self.path)


@dataclass(frozen=True)
class StoredObject(Generic[Value]):
    """An object that lies in scratch, pickled for this run alone. Its arrays are mapped, not copied."""

    whole: Stored  # The pickle, its arrays, and last the table of where they all lie.
    count: int

    def load(self) -> Value:
        return self._unpickled(self.whole.load())

    def load_private(self) -> Value:
        return self._unpickled(self.whole.load_private())

    def _unpickled(self, whole: Array) -> Value:
        table = whole[-16 * self.count :].view(np.int64).reshape(-1, 2).tolist()
        outline, *buffers = (whole[start : start + size].data for start, size in table)
        return pickle.loads(outline, buffers=buffers)

    def discard(self) -> None:
        self.whole.discard()


@dataclass(frozen=True)
class Scratch:
    """The run's temporary folder. Nothing stored is ever stored over, so any task is safe to run again."""

    folder: str
    is_local: bool = True  # Else other machines use it too.

    @contextmanager
    def new_file(self) -> Iterator[BinaryIO]:
        with _writing(os.path.join(self.folder, os.urandom(12).hex()), "xb") as file:
            yield file

    def store(self, *arrays: Array) -> list[Stored]:
        """Adds arrays to this process's own file. So a later task opens a file a worker, not one a task."""
        with _writing(os.path.join(self.folder, _process_name(os.getpid())), "ab") as file:
            return _write_arrays(file, arrays)

    def store_object(self, value: Value) -> StoredObject[Value]:
        """Store any object in a file of its own, which can be discarded.

        This is for what must outlive one map, such as a task's result. The engine itself shares a map's arguments.
        """
        buffers: list[pickle.PickleBuffer] = []
        outline = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        return self.store_pickle(outline, buffers)

    def store_pickle(self, outline: bytes, buffers: Sequence[pickle.PickleBuffer]) -> StoredObject[Any]:
        """Store an object that was pickled with its arrays' `buffers` kept apart."""
        parts = [np.frombuffer(part.raw(), np.uint8) for part in (pickle.PickleBuffer(outline), *buffers)]
        with self.new_file() as file:
            _write_arrays(file, [np.array([(part.offset, len(part)) for part in _write_arrays(file, parts)])])
            return StoredObject(Stored(file.name, 0, np.dtype(np.uint8), (file.tell(),)), len(parts))

    def alone(self, is_large: bool) -> AbstractContextManager[object]:
        """Of a machine's workers, one at a time does what takes much memory."""
        if not is_large:
            return nullcontext()
        from filelock import FileLock

        return FileLock(os.path.join(self.folder, f"large-{platform.node()}"))

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Stored:
        """An array of zeros."""
        with self.new_file() as file:
            stored = Stored(file.name, 0, np.dtype(dtype), tuple(map(int, shape)), self.is_local)
            make_room(file.fileno(), stored.nbytes)
        return stored


def make_room(descriptor: int, size: int) -> None:
    """Grows a file to this size. A full disk must fail here: a write through a mapping would die of SIGBUS."""
    os.ftruncate(descriptor, size)
    if size and hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, 0, size)


def remove(path: str) -> None:
    with suppress(FileNotFoundError):  # A task may run twice.
        os.remove(path)


@functools.cache
def _process_name(pid: int) -> str:
    """Random, since processes on two machines may have one id."""
    return os.urandom(12).hex()


def _write_arrays(file: BinaryIO, arrays: Iterable[Array]) -> list[Stored]:
    handles = []
    for array in arrays:
        file.write(bytes(-file.tell() % ALIGNMENT))
        handles.append(Stored(file.name, file.tell(), array.dtype, array.shape))
        file.write(_raw(array))
    return handles


def _raw(array: Array) -> memoryview:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


@contextmanager
def _writing(path: str, mode: str) -> Iterator[Any]:
    with named_in_errors(f"scratch folder {os.path.dirname(path)}"), open(path, mode) as file:
        yield file
