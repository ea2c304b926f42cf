"""Locks that make runs take turns when they update the same file or folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from dmtool.io.output import require_local
from dmtool.locations import is_within
from dmtool.notices import announce

# A shorter wait for a lock is not worth mentioning.
QUIET_SECONDS = 0.5


@contextmanager
def in_turn(name: str | os.PathLike[str]) -> Iterator[None]:
    """Wait until no other run is updating this file, and keep the others waiting meanwhile.

    A file that does not exist yet, a pipe and a device have no updates to lose, and are not locked.
    """
    if os.path.isfile(name):
        with holding_lock(lock_path_beside(name), os.fspath(name)):
            yield
    else:
        yield


def is_updated_in_place(model: str, destination: str) -> bool:
    """Return whether an update would save a model over its own file. That needs a lock, so it must be no URL."""
    is_same_file = is_within(model, destination) and is_within(destination, model)
    if is_same_file:
        require_local(destination)
    return is_same_file


def lock_path_beside(name: str | os.PathLike[str]) -> str:
    """Return the path of a hidden lock file beside a file or folder, whichever link leads to it."""
    parent, base = os.path.split(os.path.realpath(name))
    return os.path.join(parent, f".{base}.lock")


@contextmanager
def holding_lock(path: str, name: str) -> Iterator[None]:
    """Wait for the lock file of the file or folder `name`, and hold it."""
    from filelock import FileLock, Timeout

    lock = FileLock(
        path, mode=0o666
    )  # Anyone may write to the file, so that another user's run can take it too.
    try:
        held = lock.acquire(QUIET_SECONDS)
    except Timeout:
        announce(f"Waiting for another run, which holds the lock on {name}.")
        held = lock.acquire()
    with held:
        yield
