"""Maps a range of a file into memory, without keeping the file open.

Python's `mmap` keeps a duplicate of the file's descriptor for as long as the mapping lives, and only from Python 3.13
on can it be told not to. A process may have as few as 256 descriptors, and a job may hold thousands of arrays. The
system itself needs no descriptor once a mapping is made, so this module asks the C library directly.
"""

import ctypes
import functools
import mmap
import os
import sys
from typing import Any

import numpy as np

from dmtool.engine.arrays import Array

# Python's `mmap` does not name these two. They have the same values on Linux, macOS and the BSDs.
_PROT_NONE = 0
_MAP_FIXED = 0x10


def map_bytes(path: str, offset: int, size: int, access: int) -> Array:
    """Return a range of a file as an array of bytes, which is mapped until the last view of it is gone.

    Args:
        path: The file.
        offset: The byte at which the range starts.
        size: Its length.
        access: `mmap.ACCESS_READ`, `ACCESS_WRITE` for changes that reach the file, or `ACCESS_COPY` for private ones.
    """
    if not size:
        # An empty range cannot be mapped. What stands in for it is just as writable as a mapping would be.
        return np.frombuffer(b"" if access == mmap.ACCESS_READ else bytearray(), np.uint8)

    # A mapping must start on a page boundary, so it may take in some bytes before the range.
    bytes_before = offset % mmap.ALLOCATIONGRANULARITY
    with open(path, "r+b" if access == mmap.ACCESS_WRITE else "rb", buffering=0) as file:
        # To touch a page beyond the file's end would kill the process.
        if offset + size > os.fstat(file.fileno()).st_size:
            raise ValueError(f"{path} is shorter than it was")
        pages = _map_pages(file.fileno(), offset - bytes_before, bytes_before + size, access)
    return pages[bytes_before:]


def _map_pages(descriptor: int, offset: int, size: int, access: int) -> Array:
    if sys.platform == "win32":  # There a mapping holds handles, of which a process may have millions.
        return np.frombuffer(mmap.mmap(descriptor, size, access=access, offset=offset), np.uint8)
    return np.asarray(_Pages(descriptor, offset, size, access))


class _Pages:
    """Mapped pages of a file, which NumPy can view as an array.

    They are laid over an anonymous mapping of Python's, which takes no memory and has no descriptor. When Python frees
    that object, it unmaps the addresses and so the file. A finaliser of our own would swallow a Ctrl-C that it met.
    """

    def __init__(self, descriptor: int, offset: int, size: int, access: int) -> None:
        if sys.platform == "win32":
            raise NotImplementedError
        self._reserved = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=_PROT_NONE)
        address = np.frombuffer(self._reserved, np.uint8).ctypes.data

        is_read_only = access == mmap.ACCESS_READ
        protection = mmap.PROT_READ if is_read_only else mmap.PROT_READ | mmap.PROT_WRITE
        sharing = mmap.MAP_PRIVATE if access == mmap.ACCESS_COPY else mmap.MAP_SHARED
        if _c_mmap()(address, size, protection, sharing | _MAP_FIXED, descriptor, offset) != address:
            error = ctypes.get_errno()
            raise OSError(error, os.strerror(error))
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (address, is_read_only),
        }


@functools.cache
def _c_mmap() -> Any:
    """Return the C library's `mmap(address, size, protection, flags, descriptor, offset)`."""
    function = ctypes.CDLL(None, use_errno=True).mmap
    function.argtypes = (
        ctypes.c_void_p,
        ctypes.c_size_t,
        ctypes.c_int,
        ctypes.c_int,
        ctypes.c_int,
        ctypes.c_int64,
    )
    function.restype = ctypes.c_void_p
    return function
