"""Reads a remote file by bounded ranges, whether a web server or an object store holds it."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

from dmtool.errors import InputError, RunError

# A request asks for at least MIN_RANGE_BYTES. While a reader goes straight on, it asks for a share of what has been
# read so far. So requests grow fewer, and yet a reader that stops has left at most that share unused. The upper limit
# bounds the memory that a store's library takes, since it fetches a range whole. All three are rules of thumb.
MIN_RANGE_BYTES = 1 << 16
READ_AHEAD_SHARE = 0.25
MAX_READ_AHEAD_BYTES = 32 << 20

# So many of the latest bytes are kept, since the reader of web archives often steps back a little.
KEPT_BYTES = 1 << 20

# A connection may break off this often in a row, with no byte in between, before the run fails.
MAX_RETRIES = 4


class Version(NamedTuple):
    """What a server says about a file, by which a replacement can be told from it.

    Attributes:
        size: Its size in bytes, or None if it cannot be read by range.
        etag: Its entity tag, or an empty string if it has none.
        modified: The Unix time at which it was last written, if that is known.
    """

    size: int | None
    etag: str = ""
    modified: float | None = None

    @property
    def shows_changes(self) -> bool:
        """Whether other content of the same size would have another version."""
        return bool(self.etag or self.modified)

    def differs_from(self, other: "Version") -> bool:
        """Return whether two versions are plainly of different content."""
        if self.size != other.size:
            return True
        if self.etag and other.etag:
            return self.etag != other.etag
        if self.modified is None or other.modified is None:
            return False
        # A store's listing may give fractions of a second, which its other answers leave out.
        return int(self.modified) != int(other.modified)


class PinnedUrl(str):
    """A URL together with the version of its file that the run first saw.

    It is a string, so it travels to the workers as any location does. Reading through it fails if the file has been
    replaced, since the result would mix the old content with the new.
    """

    version: Version

    @classmethod
    def of(cls, url: str, version: Version) -> "PinnedUrl":
        """Pin a URL to a version."""
        pinned = cls(url)
        pinned.version = version
        return pinned


def changed_input(name: str) -> InputError:
    """Return the refusal of an input that is no longer what it was when the run started."""
    return InputError(f"{name}: the input changed while it was being read")


class RemoteFile(io.RawIOBase):
    """A remote file of known size, which can seek. It is meant to be wrapped in a `BufferedReader`."""

    def __init__(self, url: str, size: int, open_range: Callable[[int, int], BinaryIO]) -> None:
        """Prepare to read, without any request.

        Args:
            url: What messages call the file.
            size: Its size in bytes.
            open_range: Requests the bytes from a start to an end, and returns their stream. That may end early.
        """
        self._url = url
        self._size = size
        self._open_range = open_range
        self._position = 0
        self._response: BinaryIO | None = None
        # The bytes from `_run_start` to `_run_end` have been fetched in a row, and `_kept` has the last of them.
        self._run_start = 0
        self._run_end = 0
        self._kept = bytearray()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}
        position = origins[whence] + offset
        if position < 0:
            raise OSError("cannot seek before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size or not len(buffer):
            return 0
        # Reading through a short gap costs less than a new request.
        is_near = self._run_end - len(self._kept) <= self._position <= self._run_end + MIN_RANGE_BYTES
        if not is_near:
            self._start_run()
        while self._run_end <= self._position:
            self._fetch_more(wanted_end=self._position + len(buffer))

        first = len(self._kept) - (self._run_end - self._position)
        data = self._kept[first : first + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def close(self) -> None:
        self._hang_up()
        super().close()

    def _start_run(self) -> None:
        """Forget what was fetched, since the reader has jumped elsewhere."""
        self._hang_up()
        self._run_start = self._position
        self._run_end = self._position
        self._kept.clear()

    def _fetch_more(self, wanted_end: int) -> None:
        """Add at least one byte to the run. Where the last response has ended, for whatever reason, ask for more."""
        wanted = max(wanted_end - self._run_end, MIN_RANGE_BYTES)
        for _ in range(2 + MAX_RETRIES):  # The first turn may only find that the last response is used up.
            if self._response is None:
                read_ahead = int(READ_AHEAD_SHARE * (self._run_end - self._run_start))
                length = max(wanted, min(read_ahead, MAX_READ_AHEAD_BYTES))
                self._response = self._open_range(self._run_end, min(self._run_end + length, self._size))
            data = self._response.read(min(wanted, KEPT_BYTES))
            if data:
                del self._kept[:-KEPT_BYTES]
                self._kept += data
                self._run_end += len(data)
                return
            self._hang_up()
        raise RunError(f"{self._url}: the connection broke off")

    def _hang_up(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None
