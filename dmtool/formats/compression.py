"""Compressed files: known by their first bytes when read, and by their name when written."""

import importlib
import re
import sys
from pathlib import PurePath
from typing import BinaryIO, NamedTuple


class Codec(NamedTuple):
    module: str
    magic: bytes


CODECS = {
    ".gz": Codec("isal.igzip", rb"\x1f\x8b\x08"),
    ".bz2": Codec("bz2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    ".xz": Codec("lzma", rb"\xfd7zXZ\x00"),
    ".zst": Codec(
        "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    ),
}


def format_suffix(name: str) -> str:
    """`.csv` for `Data.CSV.gz`."""
    path = PurePath(name.lower())
    return (path.with_suffix("") if path.suffix in CODECS else path).suffix


def decompressor(stream: BinaryIO, head: bytes) -> BinaryIO | None:
    for codec in CODECS.values():
        if re.match(codec.magic, head):
            return importlib.import_module(codec.module).open(stream, "rb")
    return None


def compressor(stream: BinaryIO, name: str) -> BinaryIO | None:
    suffix = PurePath(name.lower()).suffix
    if suffix not in CODECS:
        return None
    module = importlib.import_module(CODECS[suffix].module)
    if suffix == ".gz":  # With no name or time in its header, the same run gives the same bytes.
        return module.GzipFile(filename="", mode="wb", fileobj=stream, mtime=0)
    return module.open(stream, "wb")
