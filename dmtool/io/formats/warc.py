"""WARC, ARC and WACZ files, record by record from any byte. warcio parses each record.

dmtool finds the records itself: that lets workers share one file, and shows where a file is cut off.
"""

import io
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

from isal import isal_zlib
from warcio.recordloader import ArcWarcRecordLoader

from dmtool.engine import Scratch
from dmtool.errors import ignoring_damage, require
from dmtool.io.compression import codec_of, decompressor
from dmtool.io.sources import ZIP_MAGIC, File, Source, open_source, reading
from dmtool.locations import open_binary, size_of

GZIP_MAGIC = b"\x1f\x8b\x08"
READ_BYTES = 1 << 16
_HEADER = rb"WARC/[01]\.\d+\r?\n|[a-z]{3,8}:[^\n]{1,60000}? \S+ \d{12,17} \S+ \d+\r?\n"


class _Loader(ArcWarcRecordLoader):  # type: ignore[misc]
    def _ensure_target_uri_format(self, headers: Any) -> Any:
        """As warcio's own, which also logs a warning for every URL with a space."""
        if uri := headers.get_header("WARC-Target-URI"):
            uri = uri[1:-1] if uri[0] + uri[-1] == "<>" else uri
            headers.replace_header("WARC-Target-URI", uri := uri.replace(" ", "%20"))
        return uri


_loader = _Loader(verify_http=False, arc2warc=False)


@dataclass(frozen=True)
class Archive:
    """A run of records, plain or gzipped one by one, that lies in a file."""

    name: str
    path: str
    start: int
    size: int
    is_gzipped: bool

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
        pattern = re.compile(re.escape(GZIP_MAGIC) if is_gzipped else rb"(?<=\n)(?:%s)" % _HEADER)
        for at in range(start, end, 4 * READ_BYTES):
            for found in pattern.finditer(self.read(at - 1, 5 * READ_BYTES), 1):
                offset = at - 1 + found.start()
                if offset < end and (not is_gzipped or self.starts_member(offset)):
                    return offset
        return None

    def starts_member(self, offset: int) -> bool:
        with ignoring_damage():
            return bool(
                re.match(_HEADER, isal_zlib.decompressobj(31).decompress(self.read(offset, 8192), 5000))
            )
        return False


class Unit:
    """What starts at one offset: a plain record, or a gzip member, which as a rule holds one."""

    def __init__(self, reader: Reader, offset: int) -> None:
        self._reader, self._is_gzipped = reader, reader.archive.is_gzipped
        self._raw = (_Member if self._is_gzipped else _Plain)(reader, offset)
        self._stream = io.BufferedReader(self._raw, READ_BYTES if self._is_gzipped else 4096)

    def __iter__(self) -> Iterator[Any]:
        """Raises EOFError if a record is cut off."""
        while line := _next_line(self._stream):
            if not re.match(_HEADER, line):
                raise EOFError if not line.endswith(b"\n") else ValueError("no record starts here")
            record = _loader.parse_record_stream(self._stream, line)
            yield record
            while record.raw_stream.read(1 << 20):
                pass
            is_short = record.length is None or record.raw_stream.limit
            if is_short and record.rec_type != "arc_header":
                raise EOFError
            if not self._is_gzipped:
                return

    def end(self) -> int:
        """Where the next unit starts, once this one has been read."""
        end = self._raw.position if self._is_gzipped else self._stream.tell()
        while gap := len(following := self._reader.read(end, 64)) - len(following.lstrip(b"\r\n\0")):
            end += gap
        return end


class _Plain(io.RawIOBase):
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


class _Member(_Plain):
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


def open_archives(given: File, scratch: Scratch, wanted: str | None = None) -> Iterator[tuple[str, Archive]]:
    """Each archive in the file, with its name inside a WACZ. What cannot be read by range is unpacked to scratch."""
    with open_source(given, unpack=False) as source:
        name, is_zip = source.name, source.head.startswith(ZIP_MAGIC)
        require(source.head, f"{name}: the file is empty")
        file = source.as_file(scratch)
    if not is_zip:
        yield "", _archive(name, file, 0, (size_of(file) or 0), scratch)
        return
    with reading(name):
        container = zipfile.ZipFile(open_binary(file))
    with container:
        members = [
            m
            for m in container.infolist()
            if re.search(r"\.w?arc(\.gz)?$", m.filename, re.IGNORECASE) and m.file_size
        ]
        require(members, f"{name}: a zip file with no web archive in it")
        for member in (member for member in members if wanted in (None, member.filename)):
            label = f"{name}/{member.filename}"
            if member.compress_type == zipfile.ZIP_STORED:
                yield (
                    member.filename,
                    _archive(label, file, _data_offset(file, member), member.file_size, scratch),
                )
            else:
                with reading(label):
                    stream: Any = container.open(member)
                yield (
                    member.filename,
                    _archive(
                        label, Source(label, b"", stream, None).as_file(scratch), 0, member.file_size, scratch
                    ),
                )


def _archive(name: str, path: str, start: int, size: int, scratch: Scratch) -> Archive:
    with Archive(name, path, start, size, is_gzipped=True).opened() as reader:
        head = reader.read(0, READ_BYTES)
        if head.startswith(GZIP_MAGIC) and _is_gzipped_by_record(reader):
            return reader.archive
        stream: Any = io.BufferedReader(_Plain(reader, 0))
        if codec := codec_of(head):
            copy = Source(name, b"", decompressor(stream, codec), None).as_file(scratch)
            return _archive(name, copy, 0, (size_of(copy) or 0), scratch)
    require(re.match(_HEADER, head), f"{name}: not a WARC, ARC or WACZ file")
    return Archive(name, path, start, size, is_gzipped=False)


def _is_gzipped_by_record(reader: Reader) -> bool:
    with ignoring_damage():  # The workers will report any damage.
        for index, _ in enumerate(Unit(reader, 0)):
            if index:
                return False
    return reader.starts_member(0)


def _next_line(stream: Any) -> bytes:
    while (line := stream.readline(READ_BYTES)) and not line.strip():
        pass
    return line


def _data_offset(path: str, member: zipfile.ZipInfo) -> int:
    with open_binary(path) as file:
        file.seek(member.header_offset + 26)
        return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
