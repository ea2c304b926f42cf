"""A run's temporary files and folders. Each is locked while its run lives, so a later run can tell a dead one's."""

import functools
import glob
import hashlib
import os
import platform
import shutil
import sys
from contextlib import suppress

_held: dict[str, int | None] = {}  # This process's, with the descriptors that hold their locks.


def claim(folder: str, prefix: str, is_folder: bool = False, mode: int | None = None) -> str:
    """Makes an empty file or folder there, after removing those that killed runs left."""
    for path in glob.glob(os.path.join(glob.escape(folder), f"{prefix}{_owner()}-*")):
        with suppress(OSError):
            if os.lstat(path).st_uid == os.getuid() and (descriptor := _locked(path)) is not None:
                _remove(path)
                os.close(descriptor)
    # It gets the name that others look for only once it is locked.
    token = os.urandom(6).hex()
    first, path = (os.path.join(folder, f"{prefix}{start}-{token}") for start in ("new", _owner()))
    if is_folder:
        os.mkdir(first, mode or 0o777)
    else:
        os.close(os.open(first, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode or 0o666))
    _held[path] = _locked(first)
    os.rename(first, path)
    return path


def release(path: str) -> None:
    """Removes it, unless it has been moved to a lasting name."""
    with suppress(OSError):  # Under a new name, no task that still runs on a cluster can add to it.
        os.rename(path, f"{path}-ended")
    _remove(f"{path}-ended")
    if (descriptor := _held.pop(path, None)) is not None:
        os.close(descriptor)


def release_all() -> None:
    for path in list(_held):
        release(path)


@functools.cache
def _owner() -> str:
    """A shared folder's locks may not reach other machines, so each machine sweeps only its own."""
    return hashlib.sha256(platform.node().encode()).hexdigest()[:6]


def _locked(path: str) -> int | None:
    """None if another holds the lock, or the system has no such locks."""
    if sys.platform == "win32":
        return None
    import fcntl

    descriptor = os.open(path, os.O_NOFOLLOW | (os.O_RDONLY if os.path.isdir(path) else os.O_WRONLY))
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


def _remove(path: str) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        os.remove(path)
