"""Compressed files: known by their first bytes when read, and by their name when written."""

import importlib
import os
import re
import sys
from typing import Any, BinaryIO, NamedTuple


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
COMPRESSED = re.compile(b"|".join(codec.magic for codec in CODECS.values()))


def format_suffix(name: str) -> str:
    """`.csv` for `Data.CSV.gz`."""
    stem, suffix = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if suffix in CODECS else suffix


def codec_named(name: str) -> str:
    """`.gz` for `Data.CSV.GZ`; empty for a name that says none."""
    suffix = os.path.splitext(name.lower())[1]
    return suffix if suffix in CODECS else ""


def codec_of(head: bytes) -> str:
    """Empty for a file that is not compressed."""
    is_compressed = COMPRESSED.match(head)
    return (
        next(name for name, codec in CODECS.items() if re.match(codec.magic, head)) if is_compressed else ""
    )


def decompressor(stream: BinaryIO, codec: str, dictionary: bytes = b"") -> BinaryIO:
    module = importlib.import_module(CODECS[codec].module)
    if codec == ".zst":  # `zstd --long=31` needs a window of 2 GiB, which is refused unless asked for.
        options = {module.DecompressionParameter.window_log_max: 31}
        return module.open(
            stream, "rb", options=options, zstd_dict=module.ZstdDict(dictionary) if dictionary else None
        )
    return module.open(stream, "rb")


def compressed(data: Any, codec: str) -> Any:
    """All four formats allow such pieces to be joined end to end."""
    if not codec:
        return data
    module = importlib.import_module(CODECS[codec].module)
    if codec == ".zst":
        return module.compress(data, options={module.CompressionParameter.checksum_flag: 1})
    # With no time in gzip's header, the same run gives the same bytes.
    return module.compress(data, compresslevel=2, mtime=0) if codec == ".gz" else module.compress(data)


def decompressed(data: Any, codec: str) -> bytes:
    return importlib.import_module(CODECS[codec].module).decompress(data)
