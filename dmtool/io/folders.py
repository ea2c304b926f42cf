"""Which files a folder or a wildcard stands for."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from urllib.parse import unquote

from dmtool.errors import InputError, require, without_secrets
from dmtool.io.compression import format_suffix
from dmtool.io.sources import BINARY_MAGICS, File, open_source, reading
from dmtool.locations import is_url, list_url
from dmtool.options import Options

SAMPLED_FILES = 24

# What any data set may have: Spark's marks and folders, Hugging Face's cards, checksums.
_METADATA = re.compile(
    r"(.*/)?(_[^/=]*(/.*)?|(readme|licen[cs]e|citation|notice|changelog|(md5|sha\d*)sums?)(\.\w+)?"
    r"|(dataset_(infos?|dict)|manifest)\.json|[^/]*\.(crc|md5|sha\d*|lock))",
    re.IGNORECASE | re.DOTALL,
)
_SCRIPTS = (".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".cff", ".json")
_NEVER_RECORDS = (".md", *_SCRIPTS[:-1])
# JSON Lines, an array of JSON records, a header with a column of text, or lines of an id and numbers.
_RECORDS = re.compile(
    rb'(\xef\xbb\xbf)?(\s*#.*\n)*\s*(\{\s*"[^\n]*(\}\s*(\n|\Z)|[^\n]{9999})|\[\s*\{'
    rb'|(?=.*[,;\t])([\w"]*[,;\t])*"?text"?([,;\t][\w"]*)*\r?\n|(\S+( \d+){4,} ?\r?\n){2})'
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
        shards = [file for file in _content(members, include) if include or not _is_never_records(file)]
        require(shards, f"{path} has no files of records")
        # Among files that are plainly records, any other is a stray. Each shard's own bytes will tell.
        records, others = (shards, []) if include else _sorted_sample(shards)
        has_strays = not include and (len(records) >= len(others) or _size(records) > _size(others))
        files += [file._replace(may_be_stray=has_strays) for file in shards]
        passed_over += sorted({file.name for file in members.values()} - {file.name for file in shards})
    return files, passed_over


def shards_read(path: str, options: Options) -> list[str]:
    return [file.location for file in list_files([path], options.include)[0]]


def holds_documents(path: str, include: Sequence[str]) -> bool:
    """Whether it is a folder of files that are a document each, rather than shards of records."""
    members = members_of(path, include)
    if members is None:
        return False
    records, others = _sorted_sample(_content(members, include))
    are_scripts = all(file.name.lower().endswith(_SCRIPTS) for file in others)
    is_larger = _size(records) > _size(others)
    if records and (
        len(records) > len(others) or (are_scripts and (is_larger or len(records) == len(others)))
    ):
        return False
    if records and (is_larger or len(records) == len(others)):
        raise InputError(
            f"{path} has both records, such as {records[0].name}, and documents, such as {others[0].name}; "
            "--include picks the former, and --format text makes each file a document"
        )
    return True


def is_stray(file: File, head: bytes) -> bool:
    """Anything that might be a table is none, since a shard that is passed over is lost in silence."""
    if not (file.may_be_stray and head) or _holds_records(head, file.name):
        return False
    lines = [line for line in head.split(b"\n", 3)[:3] if line.strip()]
    return not any(
        len(lines) > 1 and {line.count(mark) for line in lines} == {lines[0].count(mark) or -1}
        for mark in b",;\t|"
    )


def members_of(path: str, include: Sequence[str] = ()) -> dict[str, File] | None:
    """The files of a folder or wildcard by their paths within it, in order and without hidden ones. None for a file."""
    listed: dict[str, tuple[str, int | None]] | None = None
    if is_url(path):
        with reading(path):
            listed = list_url(path)
    elif os.path.isdir(path):
        listed = {
            name[len(path) :].lstrip(os.sep).replace(os.sep, "/"): (name, None)
            for name in _files_under(path, set())
        }
    if listed is None:
        return None
    members = {}
    for inner, (name, size) in listed.items():
        if not include or any(
            fnmatchcase(part, glob) for glob in include for part in (inner, os.path.basename(inner))
        ):
            file = File.at(name) if size is None else File(without_secrets(name), name, size)
            members[inner] = file._replace(partition=_partition(inner)) if "=" in inner else file
    require(members or not include, f"{path} has no files that --include matches")
    return members


def common_folder(paths: Iterable[str]) -> str:
    """The deepest folder that holds all these files, folders and wildcards, as `full_path` spells it."""
    folders = []
    for path in paths:
        fixed = re.sub(r"(?<=/)[^/]*[*?\[].*", "*", without_secrets(path)) if is_url(path) else path
        is_folder = fixed == path and members_of(path) is not None if is_url(path) else os.path.isdir(path)
        folders.append(full_path(fixed) if is_folder else os.path.dirname(full_path(fixed)))
    return os.path.commonpath(folders)


def full_path(name: str) -> str:
    """For a URL, as if its host were a folder at the root."""
    return os.path.abspath("/" + name.partition("://")[2].lstrip("/") if is_url(name) else name)


def _files_under(folder: str, seen: set[str]) -> Iterator[str]:
    """In the order of their names, but for hidden ones and the content of dmtool's own folders of trends."""
    if (real := os.path.realpath(folder)) in seen:  # A link has led back.
        return
    seen.add(real)
    with reading(folder), os.scandir(folder) as listing:
        entries = sorted((entry for entry in listing if not entry.name.startswith(".")), key=lambda e: e.name)
    yield from (entry.path for entry in entries if entry.is_file())
    for entry in entries:
        if entry.is_dir() and not re.fullmatch(r"dmtool-[0-9a-f]{12}", entry.name):
            yield from _files_under(entry.path, seen)


def _content(members: dict[str, File], include: Sequence[str]) -> list[File]:
    """Without metadata. What --include picks is wanted whatever its name, unless it lies in such as _temporary."""
    return [
        file
        for inner, file in members.items()
        if not _METADATA.fullmatch(f"{os.path.dirname(inner)}/x" if include else inner)
    ]


def _is_never_records(file: File) -> bool:
    return file.name.lower().endswith(_NEVER_RECORDS)


def _holds_records(head: bytes, name: str) -> bool:
    is_table = format_suffix(name) in (".csv", ".tsv", ".jsonl", ".ndjson")
    return is_table or head.startswith(tuple(BINARY_MAGICS)) or bool(_RECORDS.match(head))


def _sorted_sample(files: Sequence[File]) -> tuple[list[File], list[File]]:
    """Of some files, the largest among them: those that plainly hold records, and the others."""
    records, others = list[File](), list[File]()
    largest = [max(files, key=lambda file: file.size or 0)] if files else []
    for file in dict.fromkeys([*files[:: len(files) // SAMPLED_FILES + 1], *largest]):
        with open_source(file) as source:
            is_records = _holds_records(source.head, file.name) and not _is_never_records(file)
            (records if is_records else others).append(file)
    return records, others


def _size(files: Sequence[File]) -> int:
    return sum(file.size or 0 for file in files)


def _partition(inner: str) -> tuple[tuple[str, str], ...]:
    """Hive's folders, such as lang=en, are columns."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in inner.split("/")[:-1] if "=" in folder)
    return tuple((key, "" if value == "__HIVE_DEFAULT_PARTITION__" else value) for key, value in pairs)
