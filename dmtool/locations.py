"""Where a file lies. A location is a path, an http(s) address, or an fsspec URL such as s3://bucket/key."""

import errno
import io
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, BinaryIO

from dmtool.errors import InputError, RunError
from dmtool.remote import PinnedUrl, RemoteFile, Version, changed_input

# An object store has no folders, so consoles and Hadoop mark one with an empty object whose key ends like this.
_MARKER_ENDINGS = ("/", "_$folder$")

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
        _, path = file_system_of(location)
        return path
    return None


def is_remote(location: str) -> bool:
    """Return whether a location is a URL that leads to no file on this machine."""
    return local_path(location) is None


def is_within(location: str, folder: str) -> bool:
    """Return whether a location is a folder or lies in it. A URL's folder ends before its first wildcard."""
    inner = local_path(location)
    outer = local_path(before_wildcards(folder) if is_url(folder) else folder)
    if inner is not None and outer is not None:
        return os.path.join(os.path.realpath(inner), "").startswith(os.path.join(os.path.realpath(outer), ""))
    if inner is None and outer is None:
        return f"{usual_url(location)}/".startswith(f"{usual_url(before_wildcards(folder))}/")
    return False


def usual_url(url: str) -> str:
    """Return one spelling for all the URLs of a remote file, such as s3a://a/b and s3://a/b/."""
    if is_http(url):
        return url
    file_system, path = file_system_of(url)
    return f"{type(file_system).__name__}://{path.rstrip('/')}"


def absolute(location: str) -> str:
    """Return a location as it must be given to a worker, whose working folder may be another."""
    return location if is_url(location) else os.path.abspath(location)


def before_wildcards(url: str) -> str:
    """Return a URL up to the first name that has a wildcard, and with no slash at its end."""
    return _FROM_FIRST_WILDCARD.sub("", url).rstrip("/")


def pinned(url: str) -> PinnedUrl:
    """Return a URL with its file's version, which is looked up unless the URL has one already."""
    return url if isinstance(url, PinnedUrl) else PinnedUrl.of(url, current_version(url))


def current_version(url: str) -> Version:
    """Ask the server or the store about the file at a URL."""
    if is_http(url):
        from dmtool import http

        return http.look_up(url)
    file_system, path = file_system_of(url)
    with store_faults_as_run_errors(url):
        file_system.invalidate_cache(path)
        return _version_in(file_system.info(path))


def open_binary(location: str) -> BinaryIO:
    """Open a file at any location for reading."""
    path = local_path(location)
    if path is not None:
        return open(path, "rb")

    url = pinned(location)
    size = url.version.size
    if is_http(url):
        from dmtool import http

        if size is None:
            return http.open_whole(url)
        return io.BufferedReader(RemoteFile(url, size, partial(http.open_range, url)))

    file_system, path = file_system_of(url)
    with store_faults_as_run_errors(url):
        file_system.invalidate_cache(path)
        file = file_system.open(path, "rb", cache_type="none")
        details = getattr(file, "details", None)
    if size is None or details is None:  # Such a store, as SFTP is, has no requests for ranges.
        return file
    if _version_in(details).differs_from(url.version):
        raise changed_input(url)
    return io.BufferedReader(RemoteFile(url, size, partial(_read_range, url, file)))


def size_of(location: str) -> int | None:
    """Return a file's size in bytes, or None if it cannot be read by range."""
    path = local_path(location)
    if path is not None:
        return os.path.getsize(path)
    return pinned(location).version.size


def modification_time(location: str) -> float | None:
    """Return the Unix time at which a file was last written, or None if its server does not say."""
    path = local_path(location)
    if path is not None:
        return os.path.getmtime(path)
    return pinned(location).version.modified


def list_url(url: str) -> dict[str, tuple[str, int | None]] | None:
    """List the files of a remote folder, at any depth, or those that match a URL's wildcards.

    Returns:
        The pinned URL and the size of each file that is not hidden, by its path within the folder, in sorted order.
        For the URL of a single file, the result is None.
    """
    if is_http(url):
        return None
    file_system, path = file_system_of(url)
    folder = before_wildcards(path)
    has_wildcards = folder != path.rstrip("/")
    with store_faults_as_run_errors(url):
        file_system.invalidate_cache()  # A long-lived process must not go by an earlier run's listing.
        is_file = file_system.isfile(path)
        if is_file and file_system.size(path) != 0:  # An empty object may only mark a folder.
            return None
        list_entries = file_system.glob if has_wildcards and not is_file else file_system.find
        entries = list_entries(path, detail=True)
        if is_file and set(entries) <= {path}:
            return None
    if not entries:
        raise FileNotFoundError(url)

    # fsspec's paths lack the scheme, and for some stores a host too, so those are taken from the URL.
    # The path is sought from the end, since "/data" also occurs at the start of hdfs://datanode/data.
    scheme, _, _ = url.partition("://")
    url_start = url[: url.rindex(path)] if path and path in url else f"{scheme}://"
    parents = {posixpath.dirname(entry_path) for entry_path in entries}
    files: dict[str, tuple[str, int | None]] = {}
    for entry_path in sorted(entries):
        entry = entries[entry_path]
        inner_path = entry_path[len(folder) :].lstrip("/")
        is_hidden = inner_path.startswith(".") or "/." in inner_path
        is_marker = entry["size"] == 0 and (entry_path.endswith(_MARKER_ENDINGS) or entry_path in parents)
        if entry["type"] == "file" and not (is_hidden or is_marker):
            files[inner_path] = (PinnedUrl.of(url_start + entry_path, _version_in(entry)), entry["size"])
    return files


def names_in(folder: str) -> list[str]:
    """Return the names directly in a folder, hidden ones too. There are none if it is not there, or cannot be listed.

    A store answers from its last listing where it can, so this is cheap within a folder that `list_url` has listed.
    """
    if is_http(folder):
        return []
    path = local_path(folder)
    try:
        if path is not None:
            return os.listdir(path)
        file_system, path = file_system_of(folder)
        with store_faults_as_run_errors(folder):
            entries = file_system.ls(path, detail=False) if file_system.isdir(path) else []
    except OSError:
        return []
    return [posixpath.basename(entry.rstrip("/")) for entry in entries]


def _read_range(url: str, file: Any, start: int, end: int) -> BinaryIO:
    """Fetch a range of a file that a store's library has opened."""
    with store_faults_as_run_errors(url):
        file.seek(start)
        return io.BytesIO(file.read(end - start))


def _version_in(details: dict[str, Any]) -> Version:
    """Return the version in a store's description of a file. Each store has its own names for the entries."""
    etag = details.get("ETag") or details.get("etag") or ""
    modified = details.get("LastModified") or details.get("last_modified") or details.get("mtime")
    if isinstance(modified, datetime):
        modified = modified.timestamp()
    return Version(details["size"], etag, modified if isinstance(modified, int | float) else None)


@contextmanager
def store_faults_as_run_errors(url: str) -> Iterator[None]:
    """Report a failing store as a failed run. Its library has retried by now, and has exceptions of its own."""
    try:
        yield
    except (FileNotFoundError, PermissionError, IsADirectoryError, MemoryError):
        raise
    except Exception as error:
        # s3fs raises EBUSY when the store refuses the ETag that it sent.
        if getattr(error, "errno", None) == errno.EBUSY:
            raise changed_input(url) from None
        raise RunError(f"{url}: the store keeps failing ({error})") from None


def is_http(url: str) -> bool:
    """Return whether a URL is a web server's."""
    return url.startswith(("http://", "https://"))


def file_system_of(url: str) -> tuple[Any, str]:
    """Return fsspec's file system for a URL, and the path within it."""
    import fsspec

    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        # fsspec's message names the package to install, or the unknown scheme.
        raise InputError(f"{url}: {error}") from None
