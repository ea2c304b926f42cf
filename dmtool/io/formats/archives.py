"""Finds the archives in a file: a WARC or ARC, compressed in any way; the members of a WACZ; or a tar of files."""

import io
import re
import struct
import tarfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from dmtool.engine import Scratch
from dmtool.errors import ignoring_damage, require
from dmtool.io.compression import codec_of, decompressor
from dmtool.io.formats.warc import GZIP_MAGIC, READ_BYTES, RECORD_START, Archive, Plain, Reader, TarFile, Unit
from dmtool.io.sources import ZIP_MAGIC, File, Source, is_tar, open_source, reading
from dmtool.locations import open_binary, size_of

_ARCHIVE_NAME = re.compile(r"\.w?arc(\.gz|\.zst)?$", re.IGNORECASE)
_DICTIONARY_FRAME = b"\x5d\x2a\x4d\x18"  # A .warc.zst may start with the dictionary of its other frames.
_MOST_DICTIONARY_BYTES = 1 << 26


def open_archives(given: File, scratch: Scratch, wanted: str | None = None) -> Iterator[tuple[str, Archive]]:
    """Each archive in the file, with its name in there. What cannot be read by range is unpacked to scratch."""
    with open_source(given, unpack=False) as source:
        name, is_zip = source.name, source.head.startswith(ZIP_MAGIC)
        require(source.head, f"{name}: the file is empty")
        file = source.as_file(scratch)
    if is_zip:
        yield from _members_of_zip(name, file, scratch, wanted)
        return
    whole = _archive(name, file, 0, size_of(file) or 0, scratch)
    inner = [member for member in whole.files or () if _ARCHIVE_NAME.search(member.name) and member.size]
    yield (
        "",
        replace(whole, files=[member for member in whole.files or () if member not in inner])
        if inner
        else whole,
    )
    for member in inner:
        yield member.name, _archive(f"{name}/{member.name}", whole.path, member.offset, member.size, scratch)


def _members_of_zip(
    name: str, file: str, scratch: Scratch, wanted: str | None
) -> Iterator[tuple[str, Archive]]:
    with reading(name):
        container = zipfile.ZipFile(open_binary(file))
    with container:
        members = [
            member
            for member in container.infolist()
            if _ARCHIVE_NAME.search(member.filename) and member.file_size
        ]
        require(members, f"{name}: a zip file with no web archive in it")
        for member in (member for member in members if wanted in (None, member.filename)):
            label = f"{name}/{member.filename}"
            if member.compress_type == zipfile.ZIP_STORED:
                path, start = file, _data_offset(file, member)
            else:
                with reading(label):
                    stream: Any = container.open(member)
                path, start = Source(label, b"", stream, None).as_file(scratch), 0
            yield member.filename, _archive(label, path, start, member.file_size, scratch)


def _archive(name: str, path: str, start: int, size: int, scratch: Scratch) -> Archive:
    with Archive(name, path, start, size, is_gzipped=True).opened() as reader:
        head = reader.read(0, READ_BYTES)
        if head.startswith(GZIP_MAGIC) and _is_gzipped_by_record(reader):
            return reader.archive
        if codec := codec_of(head):
            copy, is_cut = _unpacked(reader, codec, scratch)
            inner = _archive(name, copy, 0, size_of(copy) or 0, scratch)
            return replace(inner, is_cut=is_cut or inner.is_cut)
    plain = Archive(name, path, start, size, is_gzipped=False)
    if is_tar(head) and not start:
        return _with_files(plain)
    require(RECORD_START.match(head), f"{name}: not a WARC, ARC, WACZ or tar file")
    return plain


def _unpacked(reader: Reader, codec: str, scratch: Scratch) -> tuple[str, bool]:
    """A copy of as much as can be unpacked, and whether that is less than all."""
    with reading(reader.archive.name):
        dictionary, head = b"", reader.read(0, 8)
        if head.startswith(_DICTIONARY_FRAME):
            dictionary = reader.read(8, min(int.from_bytes(head[4:], "little"), _MOST_DICTIONARY_BYTES))
            if codec_of(dictionary):
                dictionary = decompressor(io.BytesIO(dictionary), codec).read(_MOST_DICTIONARY_BYTES)
    with scratch.new_file() as copy:
        # The block with the damage is lost, so a second reading creeps up to it.
        for block_bytes in (READ_BYTES, 16):
            with reading(reader.archive.name):
                stream: Any = decompressor(io.BufferedReader(Plain(reader, 0)), codec, dictionary)
            skipped, known = 0, copy.tell()
            while block := _read(stream, min(known - skipped, READ_BYTES) or block_bytes):
                if skipped < known:
                    skipped += len(block)
                else:
                    copy.write(block)
            if block is not None:
                return copy.name, False
        require(copy.tell(), f"{reader.archive.name}: the file is cut off or damaged")
        return copy.name, True


def _read(stream: Any, size: int) -> bytes | None:
    """None at damage."""
    with ignoring_damage():
        return stream.read1(size)
    return None


def _with_files(tar: Archive) -> Archive:
    """A whole tar ends in blocks of zeros."""
    files, end = [], 0
    with open_binary(tar.path) as file:
        with (
            suppress(tarfile.TarError),
            tarfile.open(fileobj=file, mode="r:", errors="backslashreplace") as listing,
        ):
            for member in listing:
                if member.isfile() and member.offset_data + member.size <= tar.size:
                    files.append(
                        TarFile(member.name.removeprefix("./"), member.offset_data, member.size, member.mtime)
                    )
                end = listing.offset
        file.seek(end)
        return replace(tar, files=files, is_cut=file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE))


def _is_gzipped_by_record(reader: Reader) -> bool:
    with ignoring_damage():  # The workers will report any damage.
        for index, _ in enumerate(Unit(reader, 0)):
            if index:
                return False
    return reader.starts_member(0)


def _data_offset(path: str, member: zipfile.ZipInfo) -> int:
    with open_binary(path) as file:
        file.seek(member.header_offset + 26)
        return member.header_offset + 30 + sum(struct.unpack("<HH", file.read(4)))
