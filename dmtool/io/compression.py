"""Compressed files. They are known by their first bytes when they are read, and by their name when they are written.

A codec is named by its suffix, such as ".gz". The empty string stands for no compression.
"""

import importlib
import os
import re
import sys
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple


class Codec(NamedTuple):
    """One format of compression.

    Attributes:
        module: The module that implements it, which is imported only when it is needed.
        magic: A regular expression for the first bytes of its files.
    """

    module: str
    magic: bytes


_ZSTD_MODULE = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"

CODECS = {
    ".gz": Codec("isal.igzip", rb"\x1f\x8b\x08"),
    # After the header comes the magic of a block, or in an empty file, that of the stream's end.
    ".bz2": Codec("bz2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    ".xz": Codec("lzma", rb"\xfd7zXZ\x00"),
    # A file starts with an ordinary frame, or with a skippable one.
    ".zst": Codec(_ZSTD_MODULE, rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
}
_ANY_MAGIC = re.compile(b"|".join(codec.magic for codec in CODECS.values()))

_GZIP_LEVEL = 2  # This is the default of ISA-L, whose levels run from 0 to 3.

# `zstd --long=31` needs a window of 2 GiB, which is refused unless it is asked for.
_ZSTD_MAX_WINDOW_BITS = 31


def format_suffix(name: str) -> str:
    """Return the suffix that names a file's format, in small letters. For `Data.CSV.gz`, that is `.csv`."""
    stem, suffix = os.path.splitext(name.lower())
    if suffix in CODECS:
        _, suffix = os.path.splitext(stem)
    return suffix


def codec_named(name: str) -> str:
    """Return the codec that a file's name asks for. For `Data.CSV.GZ`, that is `.gz`."""
    _, suffix = os.path.splitext(name.lower())
    return suffix if suffix in CODECS else ""


def codec_of(head: bytes) -> str:
    """Return the codec of a file that starts with these bytes."""
    if not _ANY_MAGIC.match(head):  # One match settles it for the usual, plain file.
        return ""
    return next(name for name, codec in CODECS.items() if re.match(codec.magic, head))


def decompressor(stream: BinaryIO, codec: str, dictionary: bytes = b"") -> BinaryIO:
    """Return a stream of the unpacked bytes. Only Zstandard can use a `dictionary`."""
    module = _module_of(codec)
    if codec == ".zst":
        options = {module.DecompressionParameter.window_log_max: _ZSTD_MAX_WINDOW_BITS}
        zstd_dict = module.ZstdDict(dictionary) if dictionary else None
        return module.open(stream, "rb", options=options, zstd_dict=zstd_dict)
    return module.open(stream, "rb")


def compressed(data: Any, codec: str) -> Any:
    """Compress any buffer of bytes. With all four codecs, such pieces may be joined end to end into one file."""
    if not codec:
        return data
    module = _module_of(codec)
    if codec == ".zst":
        return module.compress(data, options={module.CompressionParameter.checksum_flag: 1})
    if codec == ".gz":  # With no time in the header, the same run gives the same bytes.
        return module.compress(data, compresslevel=_GZIP_LEVEL, mtime=0)
    return module.compress(data)


def decompressed(data: Any, codec: str) -> bytes:
    """Unpack a whole buffer of compressed bytes."""
    return _module_of(codec).decompress(data)


def _module_of(codec: str) -> ModuleType:
    return importlib.import_module(CODECS[codec].module)
