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


def decompressor(stream: BinaryIO, head: bytes) -> BinaryIO | None:
    for codec in CODECS.values() if COMPRESSED.match(head) else ():
        if re.match(codec.magic, head):
            module = importlib.import_module(codec.module)
            # `zstd --long=31` needs a window of 2 GiB, which is refused unless asked for.
            options = (
                {"options": {module.DecompressionParameter.window_log_max: 31}}
                if "zstd" in codec.module
                else {}
            )
            return module.open(stream, "rb", **options)
    return None


def compressed(data: Any, name: str) -> Any:
    """As a file of this name wants it. All four formats allow such pieces to be joined end to end."""
    suffix = os.path.splitext(name.lower())[1]
    if suffix not in CODECS:
        return data
    # With no time in gzip's header, the same run gives the same bytes.
    options = {"compresslevel": 2, "mtime": 0} if suffix == ".gz" else {}
    return importlib.import_module(CODECS[suffix].module).compress(data, **options)
