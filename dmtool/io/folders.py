"""Which files a folder or a wildcard stands for, and which of those hold records."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from urllib.parse import unquote

from dmtool.errors import InputError, require, without_secrets
from dmtool.io.compression import format_suffix
from dmtool.io.formats.catalog import BINARY_FORMATS
from dmtool.io.sources import File, blaming_input, open_source
from dmtool.io.table_folders import listed_by_hugging_face, refuse_logged_tables, refuse_unlisted_files
from dmtool.locations import is_url, list_url
from dmtool.options import Options

# About how many of a folder's files are opened to tell what it holds. It is a rule of thumb, which weighs the chance
# of an unlucky sample against the wait, above all on an object store.
SAMPLED_FILES = 24

# A folder that has a file of this name is a cache of dmtool's own. Within an input folder, it is not read.
CACHE_MARK = ".cache-of-dmtool"

# Code, settings and prose, which often lie beside a data set.
CODE_SUFFIXES = (".py", ".ipynb", ".sh", ".yaml", ".yml", ".toml", ".cff")
_NEVER_RECORDS = (".md", *CODE_SUFFIXES)

_SUFFIXES_OF_RECORDS = (".csv", ".tsv", ".jsonl", ".ndjson", ".fvecs", ".ivecs", ".bvecs")

# The paths, within its folder, of what any data set may have beside its records.
_METADATA = re.compile(
    r"""
    (.*/)?
    ( _[^/=]* (/.*)?                        # Spark's _SUCCESS and _temporary/, but not a partition such as _day=1/.
    | (readme | licen[cs]e | citation | notice | changelog | (md5|sha\d*)sums?) (\.\w+)?
    | (dataset_(infos?|dict) | manifest)\.json      # Hugging Face's descriptions.
    | cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow       # What its `map` and `filter` leave beside a data set.
    | [^/]*\.(crc | md5 | sha\d* | lock)            # Checksums and locks.
    )
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)

# The starts of text that plainly holds records, whatever its file is called.
_RECORDS = re.compile(
    rb"""
    (\xef\xbb\xbf)? (\s*\#.*\n)* \s*        # Any byte order mark and comments, and then:
    ( \{\s*"[^\n]* (\}\s*(\n|\Z) | [^\n]{9999})     # a JSON object that ends on its line, or is too long to tell;
    | \[\s*\{                                       # an array of JSON objects;
    | __label__\S                                   # a label of fastText;
    | (?=.*[,;\t]) ([\w"]*[,;\t])* "?text"? ([,;\t][\w"]*)* \r?\n       # a header such as id,text;
    | (\S+ (\ \d+){4,} \ ?\r?\n){2}                 # or two lines of an id and numbers.
    )
    """,
    re.VERBOSE,
)

# From the first part of a URL's path that has a wildcard, to the URL's end.
_WILDCARD_TAIL = re.compile(r"(?<=/)[^/]*[*?\[].*")


@dataclass(frozen=True)
class FolderSample:
    """Some of a folder's files, sorted by what their first bytes show.

    Attributes:
        records: The files that plainly hold records.
        others: The rest, which may be documents, strays, or records in a layout that shows less.
    """

    records: list[File]
    others: list[File]

    @classmethod
    def of(cls, files: Sequence[File]) -> "FolderSample":
        """Open evenly spaced files, and also the largest, which may be the only one with records."""
        sampled = list(files[:: len(files) // SAMPLED_FILES + 1])
        if files:
            sampled.append(max(files, key=lambda file: file.size or 0))
        sample = cls([], [])
        for file in dict.fromkeys(sampled):
            with open_source(file) as source:
                has_records = holds_records(source.head, file.name) and not _is_never_records(file)
            if has_records:
                sample.records.append(file)
            else:
                sample.others.append(file)
        return sample

    @property
    def records_are_larger(self) -> bool:
        """Whether the files of records have more bytes in all than the others."""
        return _total_size(self.records) > _total_size(self.others)

    @property
    def is_mostly_records(self) -> bool:
        """Whether the files of records are at least as many as the others, or else larger."""
        return len(self.records) >= len(self.others) or self.records_are_larger


def list_files(paths: Iterable[str], include: Sequence[str]) -> tuple[list[File], list[str]]:
    """Return the files to read for a job's inputs, and the names of the files in folders that are passed over.

    Args:
        paths: The files, folders, URLs and wildcards that the user gave.
        include: The globs of --include. With any, a folder's files that match are read whatever they seem to be.
    """
    files: list[File] = []
    named_files: list[File] = []
    passed_over: list[str] = []
    for path in paths:
        members = members_of(path, include)
        if members is None:
            named_files.append(File.at(path))
            files.append(named_files[-1])
            continue
        shards = without_metadata(members, include)
        if not include:
            shards = [file for file in shards if not _is_never_records(file)]
        require(shards, f"{path} has no files of records")

        # Among files that plainly hold records, any other is a stray. Each one's own bytes will tell, once it is open.
        may_have_strays = False
        if not include:
            sample = FolderSample.of(shards)
            may_have_strays = sample.is_mostly_records
            _refuse_zip_beside_records(path, shards, sample)
        files += [file._replace(may_be_stray=may_have_strays) for file in shards]
        passed_over += sorted({file.name for file in members.values()} - {file.name for file in shards})

    # A file that is named alone is read as it is. Several may be a wildcard that the shell has expanded.
    if len(named_files) > 1:
        refuse_logged_tables(named_files)
        refuse_unlisted_files(named_files)
    return files, passed_over


def shards_read(path: str, options: Options) -> list[str]:
    """Return the locations of the files that a run would read for this input."""
    files, _ = list_files([path], options.include)
    return [file.location for file in files]


def is_stray(file: File, head: bytes) -> bool:
    """Return whether a file in a folder of records, which starts with `head`, holds none itself.

    Whatever might be a table is no stray, since a shard that is passed over is lost without an error.
    """
    if not file.may_be_stray or not head:
        return False
    return not (holds_records(head, file.name) or might_be_table(head))


def members_of(
    path: str, include: Sequence[str] = (), skipped_folders: re.Pattern[str] | None = None
) -> dict[str, File] | None:
    """List a folder or a wildcard, in order and without hidden files.

    Args:
        path: A path or URL.
        include: The globs of --include. With any, only the files whose inner path or name matches one are listed.
        skipped_folders: Matches the whole name of each local subfolder that is not to be entered.

    Returns:
        The files, by their paths within the folder. None if `path` is a single file.

    Raises:
        InputError: If any of them belongs to a table of Delta Lake, Iceberg or Hudi.
    """
    listing = _listing(path, skipped_folders)
    if listing is None:
        return None
    members = {}
    for inner_path, (location, size) in listing.items():
        if include and not _matches_any(inner_path, include):
            continue
        file = File.at(location) if size is None else File(without_secrets(location), location, size)
        if "=" in inner_path:
            file = file._replace(partition=_partition(inner_path))
        members[inner_path] = file
    require(members or not include, f"{path} has no files that --include matches")
    refuse_logged_tables(members.values())
    return members


def without_metadata(members: dict[str, File], include: Sequence[str]) -> list[File]:
    """Return a folder's files, but for such as a README or a checksum.

    What --include picks is wanted whatever its name, unless it lies in a folder such as _temporary, or in a
    Hugging Face data set that does not list it.
    """
    files = []
    for inner_path, file in listed_by_hugging_face(members).items():
        judged_path = inner_path
        if include:  # With a harmless name in place of the file's own, only its folders are judged.
            judged_path = f"{os.path.dirname(inner_path)}/any"
        if not _METADATA.fullmatch(judged_path):
            files.append(file)
    return files


def common_folder(paths: Iterable[str]) -> str:
    """Return the deepest folder that holds all these files, folders and wildcards, as `full_path` spells it.

    A zip counts as the folder of its members.
    """
    folders = []
    for path in paths:
        if is_url(path):
            # `s3://bucket/logs/2024*/a.csv` becomes `s3://bucket/logs/*`, which counts as a file in `logs`.
            shortened = _WILDCARD_TAIL.sub("*", without_secrets(path))
            is_folder = shortened == path and members_of(path) is not None
        else:
            shortened = path
            is_folder = os.path.isdir(path)
        whole = full_path(shortened)
        folders.append(whole if is_folder or _is_named_as_zip(shortened) else os.path.dirname(whole))
    return os.path.commonpath(folders)


def full_path(name: str) -> str:
    """Return an absolute path. A URL is spelled as if its host were a folder at the root."""
    if is_url(name):
        name = "/" + name.partition("://")[2].lstrip("/")
    return os.path.abspath(name)


def _listing(path: str, skipped_folders: re.Pattern[str] | None) -> dict[str, tuple[str, int | None]] | None:
    """Return each file's location and any size that is known, by its inner path. None if `path` is a file."""
    if is_url(path):
        with blaming_input(path):
            return list_url(path)
    if not os.path.isdir(path):
        return None
    listing: dict[str, tuple[str, int | None]] = {}
    for location in _files_under(path, skipped_folders, entered=set()):
        inner_path = location[len(path) :].lstrip(os.sep).replace(os.sep, "/")
        listing[inner_path] = location, None
    return listing


def _files_under(folder: str, skipped_folders: re.Pattern[str] | None, entered: set[str]) -> Iterator[str]:
    """Yield a folder's files that are not hidden, in the order of their names, and then those of its subfolders."""
    real_folder = os.path.realpath(folder)
    if real_folder in entered:  # A link has led back.
        return
    entered.add(real_folder)
    with blaming_input(folder), os.scandir(folder) as listing:
        entries = list(listing)
    is_subfolder = len(entered) > 1
    if is_subfolder and any(entry.name == CACHE_MARK for entry in entries):
        return
    entries = [entry for entry in entries if not entry.name.startswith(".")]
    entries.sort(key=lambda entry: entry.name)
    yield from (entry.path for entry in entries if entry.is_file())
    for entry in entries:
        if entry.is_dir() and not (skipped_folders and skipped_folders.fullmatch(entry.name)):
            yield from _files_under(entry.path, skipped_folders, entered)


def _matches_any(inner_path: str, globs: Sequence[str]) -> bool:
    name = os.path.basename(inner_path)
    return any(fnmatchcase(inner_path, glob) or fnmatchcase(name, glob) for glob in globs)


def _partition(inner_path: str) -> tuple[tuple[str, str], ...]:
    """Return the keys and values in a file's folders that are named as Hive names them, such as `lang=en`."""
    pairs = []
    for folder in inner_path.split("/")[:-1]:
        if "=" in folder:
            key, value = map(unquote, folder.split("=", 1))
            pairs.append((key, value))
    return tuple(pairs)


def _refuse_zip_beside_records(folder: str, files: Sequence[File], sample: FolderSample) -> None:
    """Refuse a folder with both zips and unpacked records, since those are often the same records twice."""
    zips = [file for file in files if _is_named_as_zip(file.name)]
    unpacked = [file for file in sample.records if not _is_named_as_zip(file.name)]
    if zips and unpacked:
        raise InputError(
            f"{folder} has both {zips[0].name} and {unpacked[0].name}, which may have been unpacked from it; "
            "--include picks the files to read"
        )


def _is_named_as_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def _is_never_records(file: File) -> bool:
    return file.name.lower().endswith(_NEVER_RECORDS)


def holds_records(head: bytes, name: str) -> bool:
    """Return whether a file's name or first bytes plainly show records, whichever job reads it."""
    if format_suffix(name) in _SUFFIXES_OF_RECORDS:
        return True
    return any(format.recognises(head) for format in BINARY_FORMATS) or bool(_RECORDS.match(head))


def might_be_table(head: bytes) -> bool:
    """Return whether a file's first two or three lines all have some separator equally often."""
    lines = [line for line in head.split(b"\n", 3)[:3] if line.strip()]
    if len(lines) < 2:
        return False
    for separator in b",;\t|":
        counts = {line.count(separator) for line in lines}
        if len(counts) == 1 and 0 not in counts:
            return True
    return False


def _total_size(files: Sequence[File]) -> int:
    return sum(file.size or 0 for file in files)
