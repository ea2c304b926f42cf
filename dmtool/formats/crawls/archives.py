"""WARC, ARC and WACZ files, record by record from any byte. warcio parses each record.

dmtool finds the records itself: that lets workers share one file, and shows where a file is cut off.
"""

import io
import logging
import mmap
import os
import re
import struct
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from isal import isal_zlib
from warcio.recordloader import ArcWarcRecordLoader

from dmtool.errors import require
from dmtool.formats.compression import decompressor
from dmtool.formats.npy import ZIP_MAGIC
from dmtool.formats.source import Source, open_source, reading
from dmtool.storage import Scratch

GZIP_MAGIC = b"\x1f\x8b\x08"
READ_BYTES = 1 << 16
_HEADER = rb"WARC/[01]\.\d+\r?\n|[a-z]{3,8}:[^\n]{1,60000}? \S+ \d{12,17} \S+ \d+\r?\n"

logging.getLogger("warcio").setLevel(logging.ERROR)  # It remarks on every URL with a space.
_loader = ArcWarcRecordLoader(verify_http=False, arc2warc=False)


@dataclass(frozen=True)
class Archive:
    """A run of records, plain or gzipped one by one, that lies in a file."""

    name: str
    path: str
    start: int
    size: int
    is_gzipped: bool

    def view(self) -> memoryview:
        with reading(self.name), open(self.path, "rb") as file:
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[
                self.start : self.start + self.size
            ]

    def next_start(self, view: memoryview, start: int, end: int) -> int | None:
        """The first place in the range that looks like a record's start. It may lie inside another record."""
        pattern = re.escape(GZIP_MAGIC) if self.is_gzipped else rb"(?<=\n)(?:%s)" % _HEADER
        for found in re.compile(pattern).finditer(view, start, end + READ_BYTES):
            if found.start() < end and (not self.is_gzipped or _starts_record(view[found.start() :])):
                return found.start()
        return None


class Unit:
    """What starts at one offset: a plain record, or a gzip member, which as a rule holds one."""

    def __init__(self, archive: Archive, view: memoryview, offset: int) -> None:
        self._raw = _Member(view[offset:]) if archive.is_gzipped else _Plain(view[offset:])
        self._stream, self._offset, self._is_gzipped = (
            io.BufferedReader(self._raw),
            offset,
            archive.is_gzipped,
        )
        self._view = view

    def __iter__(self) -> Iterator[Any]:
        """Raises EOFError if a record is cut off."""
        while line := _next_line(self._stream):
            if not re.match(_HEADER, line):
                raise EOFError if not line.endswith(b"\n") else ValueError("no record starts here")
            record = _loader.parse_record_stream(self._stream, line)
            yield record
            while record.raw_stream.read(1 << 20):
                pass
            is_short = getattr(record.raw_stream, "limit", 0) or record.length is None
            if is_short and record.rec_type != "arc_header":
                raise EOFError
            if not self._is_gzipped:
                return

    def end(self) -> int:
        """Where the next unit starts, once this one has been read."""
        end = self._offset + (self._raw.position if self._is_gzipped else self._stream.tell())
        following = re.compile(rb"[^\r\n\0]").search(self._view, end)
        return following.start() if following else len(self._view)


class _Plain(io.RawIOBase):
    def __init__(self, view: memoryview) -> None:
        self._view, self.position = view, 0

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def readinto(self, buffer: Any) -> int:
        data = self._view[self.position : self.position + len(buffer)]
        buffer[: len(data)], self.position = data, self.position + len(data)
        return len(data)


class _Member(_Plain):
    def __init__(self, view: memoryview) -> None:
        super().__init__(view)
        self._inflater = isal_zlib.decompressobj(31)

    def readinto(self, buffer: Any) -> int:
        inflater, data = self._inflater, b""
        while not (data or inflater.eof):
            block = self._view[self.position : self.position + min(READ_BYTES, len(buffer))]
            data = inflater.decompress(block, len(buffer))
            self.position += len(block) - len(
                inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            )
            if not (data or block or inflater.eof):
                raise EOFError
        buffer[: len(data)] = data
        return len(data)


def open_archives(path: str, scratch: Scratch, wanted: str | None = None) -> Iterator[tuple[str, Archive]]:
    """Each archive in the file, with its name inside a WACZ. What cannot be read by range is unpacked to scratch."""
    with open_source(path, unpack=False) as source:
        name, is_zip = source.name, source.head.startswith(ZIP_MAGIC)
        require(source.head, f"{name}: the file is empty")
        file = source.as_file(scratch)
    if not is_zip:
        yield "", _archive(name, file, 0, os.path.getsize(file), scratch)
        return
    with reading(name):
        container = zipfile.ZipFile(file)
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
    view = Archive(name, path, start, size, False).view()
    archive = Archive(name, path, start, size, view[:3] == GZIP_MAGIC)
    with reading(name):
        stream: Any = io.BufferedReader(_Plain(view))
        unpacked = decompressor(stream, bytes(view[:16]))
    if unpacked and not (archive.is_gzipped and _is_gzipped_by_record(archive, view)):
        copy = Source(name, b"", unpacked, None).as_file(scratch)
        require(os.path.getsize(copy), f"{name}: the file is empty")
        return _archive(name, copy, 0, os.path.getsize(copy), scratch)
    require(
        archive.is_gzipped or re.match(_HEADER, bytes(view[:5000])), f"{name}: not a WARC, ARC or WACZ file"
    )
    return archive


def _is_gzipped_by_record(archive: Archive, view: memoryview) -> bool:
    with suppress(Exception):  # The workers will report any damage.
        for index, _ in enumerate(Unit(archive, view, 0)):
            if index:
                return False
    return _starts_record(view)


def _starts_record(view: memoryview) -> bool:
    with suppress(Exception):
        return bool(re.match(_HEADER, isal_zlib.decompressobj(31).decompress(view[:8192], 5000)))
    return False


def _next_line(stream: Any) -> bytes:
    while (line := stream.readline(READ_BYTES)) and not line.strip():
        pass
    return line


def _data_offset(path: str, member: zipfile.ZipInfo) -> int:
    with open(path, "rb") as file:
        file.seek(member.header_offset + 26)
        return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
