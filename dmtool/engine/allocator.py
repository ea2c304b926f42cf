"""Has a worker keep the memory that one task has freed, for the next task."""

import ctypes
import functools
import platform

# These are two settings of glibc's `mallopt`: how much free memory it keeps, and from what size it maps a block anew.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_MALLOC_SETTINGS = {_M_TRIM_THRESHOLD: 64 << 20, _M_MMAP_THRESHOLD: 32 << 20}


@functools.cache
def keep_freed_memory() -> None:
    """Stop glibc from giving freed memory back at once, which makes each temporary array fault its pages in anew."""
    library, _ = platform.libc_ver()
    if library == "glibc":
        for setting, size in _MALLOC_SETTINGS.items():
            ctypes.CDLL(None).mallopt(setting, size)
