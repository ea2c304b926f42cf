"""Where an input lies: at a path, or at an fsspec URL such as s3://bucket/key."""

import os
import re
from typing import Any, BinaryIO

from dmtool.errors import InputError, require

READ_AHEAD_BYTES = 1 << 18


def is_url(location: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+]+://", location))


def absolute(location: str) -> str:
    """What a worker with another working folder must be told."""
    return location if is_url(location) else os.path.abspath(location)


def open_binary(location: str) -> BinaryIO:
    if not is_url(location):
        return open(location, "rb")
    system, path = _file_system(location)
    return system.open(path, "rb", block_size=READ_AHEAD_BYTES)


def size_of(location: str) -> int:
    if not is_url(location):
        return os.path.getsize(location)
    system, path = _file_system(location)
    about = system.info(path)
    require(about["type"] != "directory", f"{location} is a folder, and a URL must name one file")
    return about["size"]


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:  # It names the package to install.
        raise InputError(f"{url}: {error}") from None
