"""Temporary files and folders that do not outlast their run for long, even if it is killed.

Each is locked while its run lives, and the system drops the lock when the process ends. So a later run can tell which
ones a dead run has left, and removes those.
"""

import functools
import glob
import hashlib
import os
import platform
import shutil
import sys
from contextlib import suppress

# For each path that this process has claimed, this has the descriptor that holds its lock, if it could be locked.
_claimed: dict[str, int | None] = {}


def claim(folder: str, prefix: str, is_folder: bool = False, mode: int | None = None) -> str:
    """Make an empty temporary file or folder, after removing those of its kind that killed runs have left.

    Args:
        folder: Where to make it.
        prefix: How its name starts.
        is_folder: Whether to make a folder.
        mode: Its permissions, before the umask. By default they are those of any new file or folder.

    Returns:
        Its path, which must be given to `release` in the end.
    """
    machine_prefix = f"{prefix}{_machine_tag()}-"
    _remove_abandoned(folder, machine_prefix)

    # It gets the name that other runs look for only once it is locked.
    token = os.urandom(6).hex()
    unlocked_path = os.path.join(folder, f"{prefix}new-{token}")
    path = os.path.join(folder, machine_prefix + token)
    if is_folder:
        os.mkdir(unlocked_path, mode or 0o777)
    else:
        os.close(os.open(unlocked_path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, mode or 0o666))
    _claimed[path] = _try_to_lock(unlocked_path)
    os.rename(unlocked_path, path)
    return path


def release(path: str) -> None:
    """Remove a claimed file or folder, unless it has been moved to a lasting name, and drop its lock."""
    # Once it has another name, no task that is still running on a cluster can add to it.
    ended_path = f"{path}-ended"
    with suppress(OSError):
        os.rename(path, ended_path)
    _remove(ended_path)
    # Windows neither renames nor removes what is still mapped. The rest goes now, and the next run removes that.
    _remove(path)
    descriptor = _claimed.pop(path, None)
    if descriptor is not None:
        os.close(descriptor)


def release_all() -> None:
    """Release all that this process has claimed. This is for a process that is about to exit abruptly."""
    for path in list(_claimed):
        release(path)


def _remove_abandoned(folder: str, prefix: str) -> None:
    """Remove this user's files and folders with this prefix whose locks nobody holds."""
    for path in glob.glob(os.path.join(glob.escape(folder), f"{prefix}*")):
        with suppress(OSError):
            if sys.platform != "win32" and os.lstat(path).st_uid != os.getuid():
                continue
            descriptor = _try_to_lock(path)
            if descriptor is not None:
                _remove(path)
                os.close(descriptor)


@functools.cache
def _machine_tag() -> str:
    """Return a short name for this machine. Locks may not reach other machines, so each removes only its own files."""
    return hashlib.sha256(platform.node().encode()).hexdigest()[:6]


def _try_to_lock(path: str) -> int | None:
    """Return a descriptor that holds the lock, or None if another process holds it or the system has no such locks."""
    if sys.platform == "win32":
        # What is open cannot be renamed there. So the lock is a file beside it, which goes when its process ends.
        folder, name = os.path.split(path)
        token = name.rpartition("-")[2]
        try:
            return os.open(os.path.join(folder, f".held-{token}"), os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        except OSError:
            return None
    import fcntl

    access = os.O_RDONLY if os.path.isdir(path) else os.O_WRONLY
    descriptor = os.open(path, access | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        return None
    return descriptor


def _remove(path: str) -> None:
    """Remove a folder or a file, as far as that is possible."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        os.remove(path)
