"""Puts finished files into an object store, or wherever else an fsspec URL leads. Each appears whole or not at all."""

import hashlib
import posixpath
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from dmtool.errors import InputError, require
from dmtool.locations import file_system_of, is_http, open_binary, size_of, store_faults_as_run_errors

# In these stores, an object appears only once all of it has been uploaded. On any other file system, such as SFTP or
# HDFS, a file is written under a hidden name and then renamed.
_OBJECT_STORES = {"s3", "gs", "abfs", "oss", "oci"}

# The hidden name of every file or folder that is still being written starts with this.
STAGING_PREFIX = ".dmtool-"

_COMPARED_BYTES = 8 << 20


def require_store(url: str) -> None:
    """Refuse a URL that nothing can be uploaded to, before any work is spent."""
    require(not is_http(url), f"cannot write {url}: a web server takes no files; name a store, such as s3://")
    with _writing_to(url) as (file_system, path), suppress(PermissionError):
        # The uploads are listed only to see that the bucket exists. A user who may write but not list is let through.
        next(_unfinished_uploads(file_system, path), None)


def upload(local_path: str, url: str) -> None:
    """Put a file at a URL, in the place of any that is there."""
    with _writing_to(url) as (file_system, path):
        if _is_object_store(file_system):
            file_system.put_file(local_path, path)
        else:
            file_system.makedirs(posixpath.dirname(path), exist_ok=True)
            file_system.put_file(local_path, _hidden(path))
            file_system.mv(_hidden(path), path)


def upload_new(local_path: str, url: str) -> None:
    """Put a file at a URL, and replace nothing. If a file is there, as after a killed run, it must be the same."""
    with _writing_to(url) as (file_system, path):
        is_there = _exists(file_system, path)
    if not is_there:
        upload(local_path, url)
    else:
        require(
            _has_same_bytes(local_path, url), f"cannot write {url}: it holds other data; name a new folder"
        )


def abort_unfinished(urls: Collection[str]) -> None:
    """Drop what is left of uploads to these URLs that never ended. S3 would keep their parts, unseen, and bill them.

    This runs while a run is cleaning up, so it never fails. What it misses, the next run finds.
    """
    with suppress(Exception):
        file_system, _ = file_system_of(next(iter(urls)))
        paths = {file_system_of(url)[1] for url in urls}
        common_start = posixpath.commonprefix(list(paths))
        for request in list(_unfinished_uploads(file_system, common_start)):
            if f"{request['Bucket']}/{request['Key']}" in paths:
                file_system.call_s3("abort_multipart_upload", **request)
        if not _is_object_store(file_system):
            for path in filter(file_system.exists, map(_hidden, paths)):
                file_system.rm_file(path)


def _unfinished_uploads(file_system: Any, prefix: str) -> Iterator[dict[str, str]]:
    """Yield what identifies each of S3's multipart uploads under a prefix. Other stores drop theirs by themselves."""
    if not hasattr(file_system, "call_s3"):
        return
    bucket, _, key_prefix = prefix.partition("/")
    markers: dict[str, str] = {}
    while True:
        page = file_system.call_s3("list_multipart_uploads", Bucket=bucket, Prefix=key_prefix, **markers)
        for entry in page.get("Uploads", []):
            yield {"Bucket": bucket, "Key": entry["Key"], "UploadId": entry["UploadId"]}
        if not page.get("IsTruncated"):
            return
        markers = {"KeyMarker": page.get("NextKeyMarker", ""), "UploadIdMarker": page["NextUploadIdMarker"]}


def _exists(file_system: Any, path: str) -> bool:
    """Ask whether a file is there. fsspec's `isfile` would say no if the store had merely failed to answer."""
    file_system.invalidate_cache(path)
    try:
        return file_system.info(path)["type"] == "file"
    except FileNotFoundError:
        return False


def _has_same_bytes(local_path: str, url: str) -> bool:
    if size_of(url) != size_of(local_path):
        return False
    with open(local_path, "rb") as ours, open_binary(url) as theirs:
        while block := ours.read(_COMPARED_BYTES):
            if block != theirs.read(len(block)):
                return False
    return True


def _is_object_store(file_system: Any) -> bool:
    protocol = file_system.protocol
    return not _OBJECT_STORES.isdisjoint([protocol] if isinstance(protocol, str) else protocol)


def _hidden(path: str) -> str:
    folder, name = posixpath.split(path)
    # fsspec would take any brackets in the file's real name for a wildcard.
    return posixpath.join(folder, STAGING_PREFIX + hashlib.sha256(name.encode()).hexdigest()[:16])


@contextmanager
def _writing_to(url: str) -> Iterator[tuple[Any, str]]:
    """Yield a URL's file system and the path in it. A missing bucket or permission is the user's to fix."""
    file_system, path = file_system_of(url)
    is_bucket = _is_object_store(file_system) and "/" not in path and not url.endswith("/")
    require(
        not is_bucket, f"cannot write {url}: it is a bucket; add the name of a file, or a slash for shards"
    )
    try:
        with store_faults_as_run_errors(url):
            yield file_system, path
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot write {url}: {error}") from None
