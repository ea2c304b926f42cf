"""Files that lie in this process's memory. They are the scratch of a call whose data is too small to need workers.

Each has a path like any other file's, so that a handle to it is the same small object, and can be pickled.
"""

import io
import itertools
import mmap
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dmtool.engine.arrays import Array

# Each array starts at a multiple of this, which is a cache line and the widest vector register.
ALIGNMENT = 64

# No path on a disk has a null character, so the two kinds cannot be confused.
_PREFIX = "\0memory-"

_files: dict[str, Array] = {}
_open_folders: set[str] = set()
_serial_numbers = itertools.count()


def is_in_memory(path: str) -> bool:
    return path.startswith(_PREFIX)


@contextmanager
def new_folder() -> Iterator[str]:
    """Yield the name of a folder, whose files are forgotten when the block ends. Views of them stay valid."""
    folder = f"{_PREFIX}{next(_serial_numbers)}/"
    _open_folders.add(folder)
    try:
        yield folder
    finally:
        _open_folders.remove(folder)
        for path in list(_files):  # Other threads may be adding to their own folders.
            if path.startswith(folder):
                del _files[path]


def is_open(folder: str) -> bool:
    return folder in _open_folders


def allocate(folder: str, size: int) -> str:
    """Make a file of zeros, and return its path."""
    path = _new_path(folder)
    _files[path] = _aligned_zeros(size)
    return path


@contextmanager
def new_file(folder: str) -> Iterator[io.BytesIO]:
    """Yield a stream, whose `name` is the path of the file that it becomes when the block ends."""
    stream = io.BytesIO()
    stream.name = _new_path(folder)
    yield stream
    content = _aligned_zeros(stream.tell())
    content[:] = stream.getbuffer()
    _files[stream.name] = content


def view(path: str, offset: int, size: int, access: int) -> Array:
    """Return a range of a file, as `mapping.map_bytes` does for one on a disk."""
    content = _files[path][offset : offset + size]
    if access == mmap.ACCESS_COPY:
        return content.copy()
    content.flags.writeable = access == mmap.ACCESS_WRITE
    return content


def remove(path: str) -> None:
    _files.pop(path, None)


def _new_path(folder: str) -> str:
    return f"{folder}{next(_serial_numbers)}"


def _aligned_zeros(size: int) -> Array:
    padded = np.zeros(size + ALIGNMENT, np.uint8)
    start = -padded.ctypes.data % ALIGNMENT
    return padded[start : start + size]
