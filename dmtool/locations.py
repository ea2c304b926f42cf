"""Where an input lies: at a path, at an http(s) address, or at an fsspec URL such as s3://bucket/key."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from dmtool.errors import InputError, RunError

READ_AHEAD_BYTES = 1 << 18


def is_url(location: str) -> bool:
    return "://" in location and bool(re.match(r"[a-z][a-z0-9+]+://", location))


def local_path(location: str) -> str | None:
    """None for a file on another machine."""
    if not is_url(location):
        return location
    return _file_system(location)[1] if location.startswith(("file://", "local://")) else None


def absolute(location: str) -> str:
    """What a worker with another working folder must be told."""
    return location if is_url(location) else os.path.abspath(location)


def open_binary(location: str) -> BinaryIO:
    if not is_url(location):
        return open(location, "rb")
    if _is_http(location):
        from dmtool.http import open_http

        return open_http(location)
    system, path = _file_system(location)
    with _remote_faults(location):
        file = system.open(path, "rb", block_size=READ_AHEAD_BYTES)
    if not local_path(location):  # Its other methods all read through this one.
        file.read = _remote_faults(location)(file.read)
    return file


def size_of(location: str) -> int | None:
    """None where the file cannot be read by range."""
    if not is_url(location):
        return os.path.getsize(location)
    if _is_http(location):
        from dmtool.http import size_by_range

        return size_by_range(location)
    system, path = _file_system(location)
    with _remote_faults(location):
        return system.info(path)["size"]


def list_url(url: str) -> dict[str, tuple[str, int | None]] | None:
    """The URL and size of each file in a folder or wildcard, by its path within. None for a URL of one file."""
    if _is_http(url):
        return None
    system, path = _file_system(url)
    base = re.sub(r"[^/]*[*?\[].*", "", path).rstrip("/")
    with _remote_faults(url):
        if system.isfile(path):
            return None
        found = system.find(path, detail=True) if base == path.rstrip("/") else system.glob(path, detail=True)
    if not found:
        raise FileNotFoundError(url)
    inner = {name[len(base) :].lstrip("/"): name for name in sorted(found) if found[name]["type"] == "file"}
    start = (
        url[: url.index(base)] if base and base in url else f"{url.partition('://')[0]}://"
    )  # It may name a host.
    return {
        part: (start + name, found[name]["size"])
        for part, name in inner.items()
        if not re.search(r"(^|/)\.", part)
    }


@contextmanager
def _remote_faults(url: str) -> Iterator[None]:
    """A store's library has retried by now, and has its own kinds of exception."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError, MemoryError):
        raise
    except Exception as error:
        raise RunError(f"{url}: the store keeps failing ({error})") from None


def _is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _file_system(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:  # It names the package to install.
        raise InputError(f"{url}: {error}") from None
