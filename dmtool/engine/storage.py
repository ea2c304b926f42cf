"""Arrays and objects in files. Tasks hand each other these small handles in place of bulk data."""

import functools
import math
import mmap
import os
import pickle
import platform
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from dmtool.engine import memory_files
from dmtool.engine.arrays import Array
from dmtool.engine.mapping import map_bytes
from dmtool.engine.memory_files import ALIGNMENT, is_in_memory
from dmtool.errors import named_in_errors

Value = TypeVar("Value")


# Plain writes to one file wait for each other, and writes through a mapping do not. A mapping costs more to set up,
# so it is used from this size on, which is a rule of thumb.
MAPPED_WRITE_BYTES = 1 << 18

# An object of at most this size is read and not mapped. A task may hold one for each of a table's columns, and Linux
# allows a process only about 65,000 mappings.
READ_OBJECT_BYTES = 1 << 14


@dataclass(frozen=True)
class Stored:
    """A handle to a C-ordered array that lies in a file.

    Attributes:
        path: The file.
        offset: The byte at which the array starts.
        dtype: The type of its elements.
        shape: Its shape.
        is_local: Whether its room on the disk is allocated and only this machine writes there. Only then is it
            safe to write through a mapping.
    """

    path: str
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    is_local: bool = False

    @classmethod
    def of_bytes(cls, path: str, offset: int, size: int, is_local: bool = False) -> "Stored":
        """Return a handle to a range of a file's bytes."""
        return cls(path, offset, np.dtype(np.uint8), (size,), is_local)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "Stored":
        """Return a handle to some consecutive rows, without reading anything."""
        start, stop, _ = rows.indices(len(self))
        row_shape = self.shape[1:]
        offset = self.offset + start * math.prod(row_shape) * self.dtype.itemsize
        return Stored(self.path, offset, self.dtype, (stop - start, *row_shape), self.is_local)

    @property
    def nbytes(self) -> int:
        """The size of the array in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize

    def load(self, writable: bool = False) -> Array:
        """Map the array, so that it takes page cache and no private memory. Any changes go to the file."""
        return self._map(mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ)

    def kept_mapped(self) -> "Stored":
        """Return a handle whose `load` always gives the same mapping, for one task that reads scattered rows often.

        Each new mapping has to fault in every page that it touches, which takes longer than the reading does.
        """
        return _KeptMapped(self.path, self.offset, self.dtype, self.shape, self.is_local)

    def load_private(self) -> Array:
        """Return a writable copy, which takes memory only where it is changed."""
        return self._map(mmap.ACCESS_COPY)

    @staticmethod
    def load_all(arrays: Sequence["Stored"]) -> Iterator[Array]:
        """Load many arrays read-only. Each file is mapped only once, which is quicker, and mappings are limited."""
        file_sizes: dict[str, int] = {}
        for array in arrays:
            file_sizes[array.path] = max(file_sizes.get(array.path, 0), array.offset + array.nbytes)
        files = {path: Stored.of_bytes(path, 0, size).load() for path, size in file_sizes.items()}
        return (np.ndarray(array.shape, array.dtype, files[array.path], array.offset) for array in arrays)

    def read(self) -> Array:
        """Return a read-only copy of the array in private memory."""
        if is_in_memory(self.path):
            return np.frombuffer(self.load().tobytes(), self.dtype).reshape(self.shape)
        with open(self.path, "rb", buffering=0) as file:
            file.seek(self.offset)
            return np.frombuffer(file.read(self.nbytes), self.dtype).reshape(self.shape)

    def write(self, values: Array) -> None:
        """Fill the array from its start. Several tasks may fill separate slices of one array at once."""
        data = bytes_of(values.astype(self.dtype, copy=False))
        if is_in_memory(self.path) or (self.is_local and len(data) >= MAPPED_WRITE_BYTES):
            with suppress(OSError):  # Some file systems cannot map files, and get the plain write below.
                Stored.of_bytes(self.path, self.offset, len(data)).load(writable=True)[:] = data
                return
        with _open_in_scratch(self.path, "r+b") as file:
            file.seek(self.offset)
            # NFS keeps two machines' writes to one page apart only if each locks its range. Closing unlocks it.
            if sys.platform != "win32" and len(data):
                with suppress(OSError):  # Some file systems have no locks.
                    os.lockf(file.fileno(), os.F_LOCK, len(data))
            file.write(data)

    def discard(self) -> None:
        """Remove the whole file. This is only for an array that has its file to itself, as an allocated one has."""
        remove(self.path)

    def _map(self, access: int) -> Array:
        view = memory_files.view if is_in_memory(self.path) else map_bytes
        return np.ndarray(self.shape, self.dtype, view(self.path, self.offset, self.nbytes, access))


class _KeptMapped(Stored):
    """What `Stored.kept_mapped` returns."""

    def load(self, writable: bool = False) -> Array:
        return super().load(writable=True) if writable else self._read_only

    @functools.cached_property
    def _read_only(self) -> Array:
        return super().load()


@dataclass(frozen=True)
class StoredObject(Generic[Value]):
    """A handle to an object that lies in scratch, pickled for this run alone. Large ones are mapped, not copied.

    Attributes:
        whole: Its bytes. They are the pickle, then the buffer of each of its arrays, and last a table
            with the offset and the size of each of those parts.
        part_count: How many rows that table has.
    """

    whole: Stored
    part_count: int

    def load(self) -> Value:
        """Return the object, with read-only arrays."""
        is_small = self.whole.nbytes <= READ_OBJECT_BYTES
        return self._unpickle(self.whole.read() if is_small else self.whole.load())

    def load_private(self) -> Value:
        """Return the object, with arrays as writable as they were. Changes to them do not reach the file."""
        return self._unpickle(self.whole.load_private())

    def discard(self) -> None:
        """Remove the file, which it must have to itself. Objects that were loaded from it stay valid."""
        self.whole.discard()

    def _unpickle(self, whole: Array) -> Value:
        table_bytes = self.part_count * 2 * np.dtype(np.int64).itemsize
        table = whole[-table_bytes:].view(np.int64).reshape(-1, 2).tolist()
        pickled, *buffers = (whole[offset : offset + size].data for offset, size in table)
        return pickle.loads(pickled, buffers=buffers)


@dataclass(frozen=True)
class Scratch:
    """The run's temporary folder. Storing never overwrites anything, so any task is safe to run again.

    Attributes:
        folder: Its absolute path.
        is_local: Whether only this machine uses it.
    """

    folder: str
    is_local: bool = True

    @property
    def is_open(self) -> bool:
        """Whether the folder is still there."""
        return os.path.isdir(self.folder)

    def free_bytes(self) -> int:
        """Return how much more can be stored."""
        return shutil.disk_usage(self.folder).free

    @contextmanager
    def new_file(self) -> Iterator[BinaryIO]:
        """Open a new file with a random name for writing."""
        with _open_in_scratch(self.new_path(), "xb") as file:
            yield file

    def store(self, *arrays: Array) -> list[Stored]:
        """Append arrays to this process's file, where they stay until the run ends, and return their handles.

        A later task that reads the results of many tasks thus opens only one file for each worker.
        """
        with self._file_of_process() as file:
            return _append_arrays(file, arrays)

    def store_object(self, value: Value) -> StoredObject[Value]:
        """Store any object in a file of its own, which can be discarded.

        This is for what must outlive one map, such as a task's result. The engine itself shares a map's arguments.
        """
        with self.new_file() as file:
            return _append_object(file, value)

    def store_objects(self, values: Sequence[Value]) -> list[StoredObject[Value]]:
        """Append objects to this process's file, as `store` does arrays. They must not be discarded."""
        with self._file_of_process() as file:
            return [_append_object(file, value) for value in values]

    def store_pickle(self, pickled: bytes, buffers: Sequence[pickle.PickleBuffer]) -> StoredObject[Any]:
        """Store an object that was pickled with its arrays' `buffers` kept apart, in a file of its own."""
        with self.new_file() as file:
            return _append_pickle(file, pickled, buffers)

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Stored:
        """Make an array of zeros in a file of its own, for tasks to fill."""
        with self.new_file() as file:
            stored = Stored(file.name, 0, np.dtype(dtype), tuple(map(int, shape)), self.is_local)
            make_room(file.fileno(), stored.nbytes)
        return stored

    def holds(self, path: str) -> bool:
        """Return whether a path lies in the folder."""
        return path.startswith(self.folder + os.sep)

    def new_path(self, ending: str = "") -> str:
        """Return a path in the folder that no file has."""
        return os.path.join(self.folder, _random_name() + ending)

    def for_rewriting(self, stored: Stored, keeps_values: bool = False) -> Stored:
        """Return an array to write new values into, in the place of an allocated one that tasks have filled.

        A cluster's worker that has lost its link may finish a task minutes after another worker did, and write the old
        values again. So there the array gets a new file, and the old one is removed. On one machine it is reused.
        """
        if self.is_local:
            return stored
        renewed = self.allocate(stored.shape, stored.dtype)
        if keeps_values:
            renewed.write(stored.load())
        stored.discard()
        return renewed

    def has_own_file(self, stored: Stored) -> bool:
        """Return False if an array lies in the file that this process appends to, which must never be discarded."""
        return os.path.basename(stored.path) != _file_name_of_process(os.getpid())

    def memory_lock(self, is_large: bool) -> AbstractContextManager[object]:
        """Return a lock that lets one worker of this machine at a time do work that takes much memory.

        Unless `is_large`, it lets everyone through.
        """
        if not is_large:
            return nullcontext()
        from filelock import FileLock

        return FileLock(os.path.join(self.folder, f"large-{platform.node()}"))

    def _file_of_process(self) -> AbstractContextManager[BinaryIO]:
        return _open_in_scratch(os.path.join(self.folder, _file_name_of_process(os.getpid())), "ab")


class MemoryScratch(Scratch):
    """Scratch in this process's memory, which spares a small call the cost of files. No worker can see it."""

    @property
    def is_open(self) -> bool:
        return memory_files.is_open(self.folder)

    def free_bytes(self) -> int:
        return sys.maxsize  # The data is known to be small.

    @contextmanager
    def new_file(self) -> Iterator[BinaryIO]:
        with memory_files.new_file(self.folder) as file:
            yield file

    def allocate(self, shape: tuple[int, ...], dtype: DTypeLike) -> Stored:
        dtype = np.dtype(dtype)
        shape = tuple(map(int, shape))
        return Stored(memory_files.allocate(self.folder, math.prod(shape) * dtype.itemsize), 0, dtype, shape)

    def _file_of_process(self) -> AbstractContextManager[BinaryIO]:
        return self.new_file()


def make_room(descriptor: int, size: int) -> None:
    """Grow a file to this size. A full disk must fail here, since a write through a mapping would die of SIGBUS."""
    os.ftruncate(descriptor, size)
    if size and hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, 0, size)


def remove(path: str) -> None:
    """Remove a file. It may be gone already, since a task can run twice."""
    if is_in_memory(path):
        memory_files.remove(path)
        return
    # Windows refuses to remove a file that is still mapped. Such a file goes with its folder, when the run ends.
    with suppress(FileNotFoundError, PermissionError):
        os.remove(path)


def _random_name() -> str:
    return os.urandom(12).hex()


@functools.cache
def _file_name_of_process(pid: int) -> str:
    """Return one name for each process, forked ones included. It is random, since two machines may share an id."""
    return _random_name()


def _append_arrays(file: BinaryIO, arrays: Iterable[Array]) -> list[Stored]:
    handles = []
    for array in arrays:
        file.write(bytes(-file.tell() % ALIGNMENT))
        handles.append(Stored(file.name, file.tell(), array.dtype, array.shape))
        file.write(bytes_of(array))
    return handles


def _append_object(file: BinaryIO, value: Value) -> StoredObject[Value]:
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return _append_pickle(file, pickled, buffers)


def _append_pickle(
    file: BinaryIO, pickled: bytes, buffers: Sequence[pickle.PickleBuffer]
) -> StoredObject[Any]:
    parts = [np.frombuffer(part.raw(), np.uint8) for part in (pickle.PickleBuffer(pickled), *buffers)]
    stored_parts = _append_arrays(file, parts)
    start = stored_parts[0].offset
    table = np.array([(part.offset - start, len(part)) for part in stored_parts], np.int64)
    _append_arrays(file, [table])
    return StoredObject(Stored.of_bytes(file.name, start, file.tell() - start), len(parts))


def bytes_of(array: Array) -> memoryview:
    """Return an array's bytes in C order, without copying them if they lie so already."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


@contextmanager
def _open_in_scratch(path: str, mode: str) -> Iterator[Any]:
    """Open a file so that an error, such as a full disk, names the scratch folder and not a random file."""
    with named_in_errors(f"scratch folder {os.path.dirname(path)}"), open(path, mode) as file:
        yield file
