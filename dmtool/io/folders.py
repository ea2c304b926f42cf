"""Which files a folder or a wildcard stands for."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from urllib.parse import unquote

from dmtool.errors import require
from dmtool.io.compression import format_suffix
from dmtool.io.sources import BINARY_MAGICS, File, open_source, reading
from dmtool.locations import is_url, list_url

SAMPLED_FILES = 24

# What stands beside the shards of a data set: Spark's marks, Hugging Face's cards and scripts, checksums.
_BESIDE_SHARDS = re.compile(
    r"(.*/)?(_[^/=]*(/.*)?|(readme|licen[cs]e|citation|notice|changelog|(md5|sha\d*)sums?)(\.\w+)?"
    r"|(dataset_(infos?|dict)|state|manifest)\.json|[^/]*\.(md|py|ipynb|ya?ml|cff|crc|md5|sha\d*|lock))",
    re.IGNORECASE | re.DOTALL,
)
# JSON Lines, an array of JSON records, or lines of an id and numbers.
_RECORDS = re.compile(
    rb'(\xef\xbb\xbf)?\s*(\{\s*"[^\n]*(\}\s*(\n|\Z)|[^\n]{9999})|\[\s*\{|(\S+( \d+){4,} ?\r?\n){2})'
)


def list_files(paths: Iterable[str], include: Sequence[str]) -> tuple[list[File], list[str]]:
    """The files to read, and the names of those that are passed over."""
    files: list[File] = []
    passed_over: list[str] = []
    for path in paths:
        members = members_of(path, include)
        if members is None:
            files.append(File.at(path))
            continue
        shards = _shards(members, include)
        require(shards, f"{path} has no files of records")
        # Among files that are plainly records, any other is a stray. Each shard's own bytes will tell.
        has_strays = not include and _are_records(shards)
        files += [file._replace(may_be_stray=has_strays) for file in shards]
        passed_over += sorted({file.name for file in members.values()} - {file.name for file in shards})
    return files, passed_over


def holds_documents(path: str, include: Sequence[str]) -> bool:
    """Whether it is a folder of files that are a document each, rather than shards of records."""
    members = members_of(path, include)
    return members is not None and not _are_records(_shards(members, include))


def members_of(path: str, include: Sequence[str] = ()) -> dict[str, File] | None:
    """The files of a folder or wildcard by their paths within it, in order and without hidden ones. None for a file."""
    listed: dict[str, tuple[str, int | None]] | None = None
    if is_url(path):
        with reading(path):
            listed = list_url(path)
    elif os.path.isdir(path):
        listed = {
            name[len(path) :].lstrip(os.sep).replace(os.sep, "/"): (name, None) for name in files_under(path)
        }
    if listed is None:
        return None
    members = {}
    for inner, (name, size) in listed.items():
        if not include or any(
            fnmatchcase(part, glob) for glob in include for part in (inner, os.path.basename(inner))
        ):
            file = File.at(name) if size is None else File(name, name, size)
            members[inner] = file._replace(partition=_partition(inner)) if "=" in inner else file
    require(members or not include, f"{path} has no files that --include matches")
    return members


def files_under(folder: str) -> Iterator[str]:
    """In the order of their names, but for hidden ones and the content of dmtool's own folders of trends."""
    with reading(folder), os.scandir(folder) as listing:
        entries = sorted((entry for entry in listing if not entry.name.startswith(".")), key=lambda e: e.name)
    yield from (entry.path for entry in entries if entry.is_file())
    for entry in entries:
        if entry.is_dir(follow_symlinks=False) and not re.fullmatch(r"dmtool-[0-9a-f]{12}", entry.name):
            yield from files_under(entry.path)


def holds_records(head: bytes, name: str) -> bool:
    is_table = format_suffix(name) in (".csv", ".tsv", ".jsonl", ".ndjson")
    return is_table or head.startswith(tuple(BINARY_MAGICS)) or bool(_RECORDS.match(head))


def _shards(members: dict[str, File], include: Sequence[str]) -> list[File]:
    """What --include picks is wanted whatever its name, unless it lies in such a folder as _temporary."""
    return [
        file
        for inner, file in members.items()
        if not _BESIDE_SHARDS.fullmatch(f"{os.path.dirname(inner)}/x" if include else inner)
    ]


def _are_records(files: Sequence[File]) -> bool:
    """Whether most files are, or most of the bytes, as far as a sample shows."""
    if not files:
        return False
    sample = dict.fromkeys(
        [*files[:: len(files) // SAMPLED_FILES + 1], max(files, key=lambda file: file.size or 0)], False
    )
    for file in sample:
        with open_source(file) as source:
            sample[file] = holds_records(source.head, file.name)
    size = sum(file.size or 0 for file, is_records in sample.items() if is_records)
    return 2 * sum(sample.values()) >= len(sample) or 2 * size > sum(file.size or 0 for file in files)


def _partition(inner: str) -> tuple[tuple[str, str], ...]:
    """Hive's folders, such as lang=en, are columns."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in inner.split("/")[:-1] if "=" in folder)
    return tuple((key, "" if value == "__HIVE_DEFAULT_PARTITION__" else value) for key, value in pairs)
