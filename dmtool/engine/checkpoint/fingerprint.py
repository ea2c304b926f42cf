"""Names some work after all that its result depends on: its function, its arguments, and the files that they name.

The name must be the same in the next run, whose scratch folder is another. So what lies in scratch counts by its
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
from isal.isal_zlib import crc32

from dmtool.engine.storage import Scratch, Stored, StoredObject
from dmtool.remote import PinnedUrl

_BLOCK_BYTES = 1 << 20


class Fingerprint(NamedTuple):
    """What identifies some work.

    Attributes:
        digest: Is the same for all runs that would give the same result.
        locations: The work's files, in the order in which they were met. A result names a file by its place here, since
            a copy in scratch has another path in each run, and a URL may hold a secret.
        is_reliable: False if a server does not say when one of those files has changed.
    """

    digest: str
    locations: list[str]
    is_reliable: bool


def fingerprint_of(work: object, scratch: Scratch) -> Fingerprint:
    """Return the fingerprint of any object that could be sent to a worker."""
    walker = _Walker(scratch.folder + os.sep)
    digest = walker.digest_of(work)
    return Fingerprint(digest, list(walker.locations), walker.is_reliable)


def file_checksum(path: str) -> int:
    """Return the CRC-32 of a file's bytes."""
    checksum = 0
    with open(path, "rb", buffering=0) as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = crc32(block, checksum)
    return checksum


class _Walker:
    """Visits all the parts of an object. The pickler knows how to find them, and its bytes are only hashed."""

    def __init__(self, scratch_prefix: str) -> None:
        self._scratch_prefix = scratch_prefix
        self.locations: dict[str, tuple[Any, ...] | None] = {}
        self.is_reliable = True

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
        if isinstance(part, Stored) and part.path.startswith(self._scratch_prefix):
            return repr(part.dtype), part.shape, _stored_checksum(part)
        if isinstance(part, np.ndarray) and not part.dtype.hasobject:
            return repr(part.dtype), part.shape, hashlib.sha256(part.tobytes()).digest()
        if isinstance(part, set | frozenset):
            return sorted(map(self.digest_of, part))
        if dataclasses.is_dataclass(part) and not isinstance(part, type):
            # Only its fields count, and not the properties that it happens to have cached.
            return type(part), [getattr(part, field.name) for field in dataclasses.fields(part)]
        return None

    def _of_location(self, text: str) -> tuple[Any, ...] | None:
        """Return what identifies the file that a string names. Workers get only absolute paths and pinned URLs."""
        if isinstance(text, PinnedUrl):
            size, etag, modified = text.version
            self.is_reliable &= bool(etag or modified)
            self.locations.setdefault(text, None)
            return text.encode(errors="surrogateescape"), size, etag, modified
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
        if path.startswith(self._scratch_prefix):
            return (status.st_size, _copy_checksum(path, status.st_size)) if is_file else ("folder",)
        if not is_file:
            return None
        # A program can set the time of modification back, but not the time of change.
        return os.fsencode(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


# Many tasks may share one array or file. What a task is given in scratch never changes, so it is read only once.
@functools.lru_cache(maxsize=1 << 16)
def _stored_checksum(stored: Stored) -> int:
    return crc32(stored.load().reshape(-1).view(np.uint8).data)


@functools.lru_cache(maxsize=1 << 12)
def _copy_checksum(path: str, size: int) -> int:
    return file_checksum(path)
