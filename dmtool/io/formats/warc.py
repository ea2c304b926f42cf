"""WARC and ARC files, record by record from any byte.

dmtool reads the records itself: that lets workers share one file, shows where a file is cut off, and leaves more time
for the pictures than a general library does.
"""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from isal import isal_zlib

from dmtool.errors import ignoring_damage
from dmtool.io.sources import reading
from dmtool.locations import open_binary

GZIP_MAGIC = b"\x1f\x8b\x08"
READ_BYTES = 1 << 16
MOST_FIELDS = 1000
SEGMENT_REACH = 100  # Units within which a record's next segment is looked for.

# The URL, date, type and length of a record of ARC 1 or 2.
_ARC_LINE = rb"([a-z]{3,8}:[^\n]{1,60000}?) \S+ (\d{12,17}) (\S+) (?:[^\n]{1,1000} )?(\d+)\r?\n"
RECORD_START = re.compile(rb"WARC/[01]\.\d+\r?\n|" + _ARC_LINE)


class TarFile(NamedTuple):
    name: str
    offset: int
    size: int
    modified: float


@dataclass(frozen=True)
class Archive:
    """A run of records, plain or gzipped one by one, that lies in a file. Or a tar of `files`."""

    name: str
    path: str
    start: int
    size: int
    is_gzipped: bool
    is_cut: bool = False  # Whether this is all that could be unpacked of something longer.
    files: Sequence[TarFile] | None = None

    @contextmanager
    def opened(self) -> Iterator["Reader"]:
        with reading(self.name):
            file = open_binary(self.path)
        with file:
            yield Reader(self, file)


@dataclass(frozen=True)
class Reader:
    archive: Archive
    file: BinaryIO

    def read(self, offset: int, size: int) -> bytes:
        self.file.seek(self.archive.start + offset)
        return self.file.read(max(min(size, self.archive.size - offset), 0))

    def next_start(self, start: int, end: int) -> int | None:
        """The first place in the range that looks like a record's start. It may lie inside another record."""
        is_gzipped = self.archive.is_gzipped
        pattern = re.compile(
            re.escape(GZIP_MAGIC) if is_gzipped else rb"(?<=\n)(?:%s)" % RECORD_START.pattern
        )
        for at in range(start, end, 4 * READ_BYTES):
            for found in pattern.finditer(self.read(at - 1, 5 * READ_BYTES), 1):
                offset = at - 1 + found.start()
                if offset < end and (not is_gzipped or self.starts_member(offset)):
                    return offset
        return None

    def starts_member(self, offset: int) -> bool:
        with ignoring_damage():
            return bool(
                RECORD_START.match(isal_zlib.decompressobj(31).decompress(self.read(offset, 8192), 5000))
            )
        return False


class Unit:
    """What starts at one offset: a plain record, or a gzip member, which as a rule holds one."""

    def __init__(self, reader: Reader, offset: int) -> None:
        self._reader, self._offset, self._is_gzipped = reader, offset, reader.archive.is_gzipped
        self._raw = (_Member if self._is_gzipped else Plain)(reader, offset)
        self._stream = io.BufferedReader(self._raw, READ_BYTES if self._is_gzipped else 4096)

    def __iter__(self) -> Iterator["Record"]:
        """Raises EOFError if a record is cut off."""
        while line := _next_line(self._stream):
            if not (start := RECORD_START.match(line)):
                raise EOFError if not line.endswith(b"\n") else ValueError("no record starts here")
            yield (record := Record(self._stream, start, self._reader, self._offset))
            while record.read(1 << 20):
                pass
            if record.remaining and not line.startswith(b"filedesc:"):
                raise EOFError
            if not self._is_gzipped:
                return

    def end(self) -> int:
        """Where the next unit starts, once this one has been read."""
        end = self._raw.position if self._is_gzipped else self._stream.tell()
        while gap := len(following := self._reader.read(end, 64)) - len(following.lstrip(b"\r\n\0")):
            end += gap
        return end


class Record:
    """Its `fields` have WARC's names in lower case. Its block is read in order."""

    def __init__(self, stream: Any, start: re.Match[bytes], reader: Reader, offset: int) -> None:
        self._stream, self._reader, self._offset = stream, reader, offset
        if start[1]:
            names = "warc-target-uri", "warc-date", "content-type", "content-length"
            self.fields = dict(zip(names, map(_text, start.groups()), strict=True))
            self.fields["warc-type"] = "warcinfo" if start[1].startswith(b"filedesc:") else "response"
        else:
            self.fields = _fields(partial(stream.readline, READ_BYTES), must_end=True)
        self.fields["warc-target-uri"] = (
            self.fields.get("warc-target-uri", "").strip("<>").replace(" ", "%20")
        )
        if not (length := self.fields.get("content-length", "")).isdecimal():
            raise ValueError("a record has no length")
        self.remaining, self._unread = int(length), b""

    def read(self, size: int) -> bytes:
        data = self._stream.read(min(size, self.remaining))
        self.remaining, data, self._unread = self.remaining - len(data), self._unread + data, b""
        return data

    def http(self) -> tuple[str, dict[str, str]]:
        """The status and headers that the block starts with, if it does."""
        line = self._line()
        if not line.startswith((b"HTTP/", b"ICY ")):
            self._unread = line
            return "", {}
        return _text(b"".join(line.split()[1:2])), _fields(self._line, must_end=False)

    def continuation(self, most: int) -> bytes:
        """A record's later segments, as far as they follow in this archive, and up to about `most` bytes."""
        if self.fields.get("warc-segment-number") != "1":
            return b""
        segments, offset, misses = list[bytes](), self._offset, 0
        with ignoring_damage():  # It is reported where it is met.
            while (
                offset < self._reader.archive.size
                and misses < SEGMENT_REACH
                and sum(map(len, segments)) <= most
            ):
                for record in (unit := Unit(self._reader, offset)):
                    if record._continues(self, len(segments) + 2):
                        segments, misses = [*segments, record.read(most)], 0
                        if "warc-segment-total-length" in record.fields:
                            return b"".join(segments)
                offset, misses = unit.end(), misses + 1
        return b"".join(segments)

    def _continues(self, first: "Record", number: int) -> bool:
        origin = self.fields.get("warc-segment-origin-id")
        is_same = (
            origin == first.fields.get("warc-record-id")
            if origin
            else self.fields["warc-target-uri"] == first.fields["warc-target-uri"]
        )
        return is_same and self.fields.get("warc-segment-number") == str(number)

    def _line(self) -> bytes:
        line = self._stream.readline(min(READ_BYTES, self.remaining))
        self.remaining -= len(line)
        return line


def _fields(read_line: Callable[[], bytes], must_end: bool) -> dict[str, str]:
    """Lines of `Name: value`, up to a blank one. Of several with one name, the first counts."""
    fields: dict[str, str] = {}
    for _line in range(MOST_FIELDS):
        line = read_line()
        if must_end and not line.endswith(b"\n"):
            raise EOFError
        if not (line := line.strip()):
            break
        name, _, value = _text(line).partition(":")
        fields.setdefault(name.rstrip().lower(), value.lstrip())
    return fields


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


class Plain(io.RawIOBase):
    def __init__(self, reader: Reader, offset: int) -> None:
        self._reader, self.position = reader, offset

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def readinto(self, buffer: Any) -> int:
        data = self._next(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def _next(self, size: int) -> bytes:
        data = self._reader.read(self.position, size)
        self.position += len(data)
        return data


class _Member(Plain):
    def __init__(self, reader: Reader, offset: int) -> None:
        super().__init__(reader, offset)
        self._inflater = isal_zlib.decompressobj(31)

    def _next(self, size: int) -> bytes:
        inflater, data = self._inflater, b""
        while not (data or inflater.eof):
            block = self._reader.read(self.position, min(READ_BYTES, size))
            data = inflater.decompress(block, size)
            self.position += len(block) - len(
                inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            )
            if not (data or block or inflater.eof):
                raise EOFError
        return data


def _next_line(stream: Any) -> bytes:
    while (line := stream.readline(READ_BYTES)) and not line.strip():
        pass
    return line
