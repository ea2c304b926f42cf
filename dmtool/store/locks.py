"""Locks that make runs take turns when they update the same file or folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def in_turn(name: str | os.PathLike[str]) -> Iterator[None]:
    """Wait until no other run is updating this file, and keep the others waiting meanwhile.

    A file that does not exist yet, a pipe and a device have no updates to lose, and are not locked.
    """
    if os.path.isfile(name):
        with holding_lock(lock_path_beside(name)):
            yield
    else:
        yield


def lock_path_beside(name: str | os.PathLike[str]) -> str:
    """Return the path of a hidden lock file beside a file or folder, whichever link leads to it."""
    parent, base = os.path.split(os.path.realpath(name))
    return os.path.join(parent, f".{base}.lock")


@contextmanager
def holding_lock(path: str) -> Iterator[None]:
    """Wait for a lock file and hold it. Anyone may write to the file, so that another user's run can take it too."""
    from filelock import FileLock

    with FileLock(path, mode=0o666):
        yield
