"""Hashes everything that a task's result depends on: its function, its arguments, and the files that they name.

The hash must be the same in the next run, whose scratch folder is another. So what lies in scratch counts by its
content, and any other file by its path, its size and its times.
"""

import dataclasses
import functools
import hashlib
import os
import pickle
import stat
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_128

from dmtool.engine.storage import Scratch, Stored, StoredObject, bytes_of
from dmtool.locations import local_path
from dmtool.remote import PinnedUrl

_BLOCK_BYTES = 1 << 20


class Fingerprint(NamedTuple):
    """What identifies some work.

    Attributes:
        digest: Is the same for all runs that would give the same result.
        locations: The work's files, in the order in which they were met. A result names a file by its index in this
            list, since a copy in scratch has another path in each run, and a URL may hold a secret.
        can_detect_changes: False if a server does not say when one of those files has changed. Nothing is saved then.
    """

    digest: str
    locations: list[str]
    can_detect_changes: bool


def fingerprint_of(work: object, scratch: Scratch) -> Fingerprint:
    """Return the fingerprint of any object that could be sent to a worker."""
    walker = _Walker(scratch)
    digest = walker.digest_of(work)
    return Fingerprint(digest, list(walker.locations), walker.can_detect_changes)


def file_checksum(path: str) -> bytes:
    """Return a 128-bit hash of a file's bytes."""
    checksum = xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            checksum.update(block)
    return checksum.digest()


class _Walker:
    """Visits all the parts of an object. The pickler knows how to find them, and its bytes are only hashed."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self.locations: dict[str, tuple[Any, ...] | None] = {}
        self.can_detect_changes = True

    def digest_of(self, value: object) -> str:
        stand_in = self._stand_in

        class Pickler(pickle.Pickler):
            def persistent_id(self, part: Any) -> Any:
                return stand_in(part)

        digest = hashlib.sha256()
        pickler = Pickler(SimpleNamespace(write=digest.update), protocol=5)
        pickler.fast = True  # The bytes would otherwise depend on which equal parts are one object.
        pickler.dump(value)
        return digest.hexdigest()

    def _stand_in(self, part: Any) -> Any:
        """Return what is hashed in the place of a part that differs from run to run, or None for any other."""
        if isinstance(part, str | os.PathLike):
            return self._of_location(os.fspath(part))
        if isinstance(part, Scratch):
            return "scratch"
        if isinstance(part, StoredObject):
            return self.digest_of(part.load())
        if isinstance(part, Stored) and self._scratch.holds(part.path):
            return repr(part.dtype), part.shape, _stored_checksum(part)
        if isinstance(part, np.ndarray) and not part.dtype.hasobject:
            return repr(part.dtype), part.shape, xxh3_128(bytes_of(part)).digest()
        if isinstance(part, set | frozenset):
            return sorted(map(self.digest_of, part))
        if dataclasses.is_dataclass(part) and not isinstance(part, type):
            # Only its fields count, and not the properties that it happens to have cached.
            return type(part), [getattr(part, field.name) for field in dataclasses.fields(part)]
        return None

    def _of_location(self, text: str) -> tuple[Any, ...] | None:
        """Return what identifies the file that a string names. Workers get only absolute paths and pinned URLs."""
        if isinstance(text, PinnedUrl):
            self.locations.setdefault(text, None)
            if path := local_path(text):
                return self._of_file(path)
            self.can_detect_changes &= text.version.shows_changes
            return text.encode(errors="surrogateescape"), *text.version
        if not os.path.isabs(text):
            return None
        if text not in self.locations:
            self.locations[text] = self._of_file(text)
        return self.locations[text]

    def _of_file(self, path: str) -> tuple[Any, ...] | None:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            return None
        is_file = stat.S_ISREG(status.st_mode)
        if self._scratch.holds(path):
            return (status.st_size, _scratch_file_checksum(path, status.st_size)) if is_file else ("folder",)
        if not is_file:
            return None
        # A program can set a file's mtime back, but not its ctime.
        return os.fsencode(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


# Many tasks may share one array or file, so each is read only once. Work that is kept in a checkpoint must therefore
# be given no array that is rewritten later.
@functools.lru_cache(maxsize=1 << 16)
def _stored_checksum(stored: Stored) -> bytes:
    return xxh3_128(bytes_of(stored.load())).digest()


@functools.lru_cache(maxsize=1 << 12)
def _scratch_file_checksum(path: str, size: int) -> bytes:
    """The size is only part of the cache's key, in case the file is still growing."""
    return file_checksum(path)
