"""Where an input lies. A location is a path, an http(s) address, or an fsspec URL such as s3://bucket/key."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from dmtool.errors import InputError, RunError

# Each request to a remote store fetches this much beyond what was asked for. It is a rule of thumb, which weighs the
# number of requests against the bytes that a task fetches past the end of its split.
READ_AHEAD_BYTES = 1 << 18

_SCHEME = re.compile(r"[a-z][a-z0-9+]+://")  # It has two letters or more, unlike a drive on Windows.

# This matches the rest of a path, from the start of the first name that has a wildcard.
_FROM_FIRST_WILDCARD = re.compile(r"[^/]*[*?\[].*")


def is_url(location: str) -> bool:
    """Return whether a location starts with a scheme."""
    return "://" in location and bool(_SCHEME.match(location))


def local_path(location: str) -> str | None:
    """Return the path of a file on this machine, even if it is given as a URL. Return None for any other file."""
    if not is_url(location):
        return location
    if location.startswith(("file://", "local://")):
        _, path = _file_system(location)
        return path
    return None


def absolute(location: str) -> str:
    """Return a location as it must be given to a worker, whose working folder may be another."""
    return location if is_url(location) else os.path.abspath(location)


def open_binary(location: str) -> BinaryIO:
    """Open a file at any location for reading."""
    if not is_url(location):
        return open(location, "rb")
    if _is_http(location):
        from dmtool.http import open_http

        return open_http(location)
    file_system, path = _file_system(location)
    with _store_faults_as_run_errors(location):
        file = file_system.open(path, "rb", block_size=READ_AHEAD_BYTES)
    if not local_path(location):
        # All the file's other methods read through this one, so it is the only one to wrap.
        file.read = _store_faults_as_run_errors(location)(file.read)
    return file


def size_of(location: str) -> int | None:
    """Return a file's size in bytes, or None if it cannot be read by range."""
    if not is_url(location):
        return os.path.getsize(location)
    if _is_http(location):
        from dmtool.http import size_by_range

        return size_by_range(location)
    file_system, path = _file_system(location)
    with _store_faults_as_run_errors(location):
        return file_system.info(path)["size"]


def list_url(url: str) -> dict[str, tuple[str, int | None]] | None:
    """List the files of a remote folder, at any depth, or those that match a URL's wildcards.

    Returns:
        The URL and the size of each file that is not hidden, by its path within the folder, in sorted order.
        For the URL of a single file, the result is None.
    """
    if _is_http(url):
        return None
    file_system, path = _file_system(url)
    folder = _FROM_FIRST_WILDCARD.sub("", path).rstrip("/")
    has_wildcards = folder != path.rstrip("/")
    with _store_faults_as_run_errors(url):
        if file_system.isfile(path):
            return None
        list_entries = file_system.glob if has_wildcards else file_system.find
        entries = list_entries(path, detail=True)
    if not entries:
        raise FileNotFoundError(url)

    # fsspec's paths lack the scheme, and for some stores a host too, so those are taken from the URL.
    # The path is sought from the end, since "/data" also occurs at the start of hdfs://datanode/data.
    scheme, _, _ = url.partition("://")
    url_start = url[: url.rindex(path)] if path and path in url else f"{scheme}://"
    files = {}
    for entry_path in sorted(entries):
        entry = entries[entry_path]
        inner_path = entry_path[len(folder) :].lstrip("/")
        is_hidden = inner_path.startswith(".") or "/." in inner_path
        if entry["type"] == "file" and not is_hidden:
            files[inner_path] = (url_start + entry_path, entry["size"])
    return files


@contextmanager
def _store_faults_as_run_errors(url: str) -> Iterator[None]:
    """Report a failing store as a failed run. Its library has retried by now, and has exceptions of its own."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError, MemoryError):
        raise
    except Exception as error:
        raise RunError(f"{url}: the store keeps failing ({error})") from None


def _is_http(url: str) -> bool:
    return url.startswith(("http://", "https://"))


def _file_system(url: str) -> tuple[Any, str]:
    """Return fsspec's file system for a URL, and the path within it."""
    import fsspec

    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        # fsspec's message names the package to install, or the unknown scheme.
        raise InputError(f"{url}: {error}") from None
