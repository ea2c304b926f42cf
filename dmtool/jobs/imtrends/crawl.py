"""Cuts a crawl into splits: ranges of its web archives, and batches of its image files."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from dmtool.engine import Engine, Scratch, batched, offsets_of
from dmtool.errors import InputError, without_secrets
from dmtool.io import Format, Schema, Shard, Split, Tally
from dmtool.io.changes import change_check
from dmtool.io.compression import format_suffix
from dmtool.io.downloads import for_workers
from dmtool.io.folders import full_path, members_of
from dmtool.io.formats.archives import open_archives
from dmtool.io.formats.columnar import PARQUET
from dmtool.io.formats.warc import Archive, TarMember
from dmtool.io.image_files import ARCHIVE_SUFFIXES, is_image_file, is_image_member
from dmtool.io.picture_samples import FIELDS_SUFFIX, fields_path
from dmtool.io.sources import PARQUET_MAGIC, STDIN, File, bundles, is_tar, open_source
from dmtool.io.splits import passed_over
from dmtool.jobs.imtrends.images import SourceName
from dmtool.jobs.imtrends.layout import CONTENT_NAME
from dmtool.locations import absolute, before_wildcards, is_url
from dmtool.options import Options

# The size of a task, in bytes of an archive or in image files. Smaller tasks share the work more evenly, but each has
# its overhead. Both are rules of thumb.
RANGE_BYTES = 4 << 20
FILES_PER_TASK = 64

_ARCHIVE_STARTS = (b"WARC/", b"filedesc:")
# A tar's first header, which has its signature, is this long.
_ARCHIVE_SIGNATURE_BYTES = 512


# A split's `Schema` has one of these three formats, or Parquet, which the summary names. Its `source` is left empty,
# since no file was sniffed for it.
class ImageFileFormat(Format):
    """Files that are one image each."""

    name = "images"
    title = "image files"


class TarFormat(Format):
    """A tar of image files."""

    name = "tar"
    title = "a tar of image files"


class WebArchiveFormat(Format):
    """WARC and ARC files, in any container."""

    name = "warc"
    title = "a web archive"


@dataclass(frozen=True)
class ImageFiles(Split):
    """Images that are files of their own. Each has a shard, whose name is what the output calls it.

    Attributes:
        paths: Where they are.
        field_files: For each image that has a `.json` of its own name beside it, where that is.
    """

    paths: Sequence[str]
    field_files: Mapping[str, str]

    def describe_position(self, position: int, engine: Engine, earlier: Sequence[Split]) -> str:
        """Name the file at this position, for a message."""
        return without_secrets(self.paths[position])


@dataclass(frozen=True)
class ArchiveRanges(Split):
    """The entries that start in a range of one web archive, or all those of several small ones.

    Attributes:
        archives: The archives, each of which has a shard.
        start: Where the range starts in each archive, in bytes.
        end: Where it ends.
        starts_at_entry: Whether an entry is known to start at `start`. Otherwise the task guesses its first one.
    """

    archives: dict[SourceName, Archive]
    start: int
    end: int
    starts_at_entry: bool

    def describe_position(self, position: int, engine: Engine, earlier: Sequence[Split]) -> str:
        """Name the record at this position, for a message."""
        shard = self.shard_at(position)
        return f"{shard.name}, record at byte {position - shard.start}"

    def resumed(self, scratch: Scratch, tally: Tally, before: Split, before_tally: Tally) -> Split | None:
        """Return the split to read instead, if this one's task took a part of a record for the start of an entry.

        The task of the split `before` read on to the end of its last entry, so it knows where this one must start.
        """
        true_start = before_tally.stop
        if self.starts_at_entry or true_start is None or true_start == tally.start:
            return None
        return replace(self, start=true_start, starts_at_entry=True)


@dataclass(frozen=True)
class TarImages(Split):
    """Some of the images in a tar, such as a WebDataset shard, or in a Parquet file.

    Attributes:
        source: Where a later run may find them again.
        tar: It lists only these as its members.
        field_members: For the name of each image that has a `.json` of its own name beside it, that member.
    """

    source: SourceName
    tar: Archive
    field_members: Mapping[str, TarMember]

    def describe_position(self, position: int, engine: Engine, earlier: Sequence[Split]) -> str:
        """Name the tar, for a message."""
        return self.shards[0].name


@dataclass
class _InputFiles:
    """The files that the user's paths stand for, by their kind.

    Attributes:
        images: The absolute path or the URL of each image file, with the name that the output calls it by.
        field_files: As in `ImageFiles`.
        archives: Web archives, tars and Parquet files.
        others: The names of the files in a folder that are neither, and are passed over.
    """

    images: list[tuple[str, str]] = field(default_factory=list)
    field_files: dict[str, str] = field(default_factory=dict)
    archives: list[File] = field(default_factory=list)
    others: list[str] = field(default_factory=list)


def split_crawl(engine: Engine, paths: Sequence[str], include: Sequence[str]) -> list[Split]:
    """Find the images and archives among some paths, and cut them into splits. The workers open the archives.

    Args:
        engine: Runs the tasks.
        paths: Files, folders or URLs.
        include: If there are any of these patterns, a folder's files are read only if they match one.
    """
    inputs = _find_inputs(paths, include)
    splits: list[Split] = []
    for images in batched(inputs.images, FILES_PER_TASK):
        shards = tuple(Shard(name) for _, name in images)
        image_paths = [path for path, _ in images]
        field_files = {path: inputs.field_files[path] for path in image_paths if path in inputs.field_files}
        splits.append(ImageFiles(Schema("", ImageFileFormat()), shards, image_paths, field_files))
    if inputs.others:
        splits.append(passed_over(inputs.others))

    # The run fails if an archive changes meanwhile. Small archives are opened several to a task.
    engine.checks.append(change_check(inputs.archives))
    archives = list(dict.fromkeys(inputs.archives))
    path_of_file = dict(zip(for_workers(engine, archives), map(_source_path, archives), strict=True))
    tasks = [{file: path_of_file[file] for file in bundle} for bundle in bundles(path_of_file, RANGE_BYTES)]
    for splits_of_task in engine.map(partial(_split_archives, engine.scratch), tasks):
        splits += splits_of_task
    return splits


def archives_in(splits: Sequence[Split]) -> dict[SourceName, Archive]:
    """Return the archives that some splits read, so that they need not be unpacked again."""
    archives = {}
    for split in splits:
        if isinstance(split, ArchiveRanges):
            archives.update(split.archives)
        elif isinstance(split, TarImages):
            archives[split.source] = split.tar
    return archives


def files_read(path: str, options: Options) -> list[str]:
    """Return the images and archives that a run would read in a folder."""
    inputs = _find_inputs([path], options.include)
    return [image_path for image_path, _ in inputs.images] + [file.location for file in inputs.archives]


def _find_inputs(paths: Sequence[str], include: Sequence[str]) -> _InputFiles:
    """Sort the files at some paths by their kind. One that the user names is an archive unless it is an image."""
    inputs = _InputFiles()
    for path, base_folder in zip(paths, _base_folders(paths), strict=True):
        # A folder of trends may lie among the inputs, and its thumbnails are no part of the crawl.
        members = members_of(path, include, skipped_folders=CONTENT_NAME)
        is_named_by_user = members is None
        files = {path: File.at(path)} if members is None else members
        for inner_path, file in files.items():
            if is_image_file(file):
                name = Path(os.path.relpath(full_path(file.name), base_folder)).as_posix()
                inputs.images.append((_source_path(file), name))
                if field_file := files.get(fields_path(inner_path)):
                    inputs.field_files[_source_path(file)] = field_file.location
            elif is_named_by_user or _is_archive_file(file):
                inputs.archives.append(file)
            else:
                inputs.others.append(file.name)
    return inputs


def _source_path(file: File) -> str:
    """Return the absolute path or the URL at which a later run may find a file again."""
    if is_url(file.location) or file.location == STDIN:
        return absolute(file.location)
    return absolute(file.name)


def _base_folders(paths: Sequence[str]) -> list[str]:
    """Return, for each path, the folder that the names of its images are relative to.

    That is its parent, so that the page shows no home folder. If two paths end in the same name, all the names start
    as many folders higher as it takes to tell the paths apart, but not above a folder that holds them all.
    """
    full_paths = [full_path(_without_wildcards(path)) for path in paths]
    common_folder = os.path.commonpath(full_paths)
    bases = [os.path.dirname(path) for path in full_paths]
    while len(set(map(str.removeprefix, full_paths, bases))) < len(set(full_paths)):
        bases = [max(os.path.dirname(base), common_folder, key=len) for base in bases]
    return bases


def _without_wildcards(path: str) -> str:
    """Return a URL's folder before any wildcard, and without its secrets. In a path, the shell has expanded them."""
    return before_wildcards(without_secrets(path)) if is_url(path) else path


def _is_archive_file(file: File) -> bool:
    """Tell a web archive or a tar by its suffix or its first bytes, and Parquet of pictures by its first rows."""
    if format_suffix(file.name) in ARCHIVE_SUFFIXES:
        return True
    with suppress(InputError), open_source(file, _ARCHIVE_SIGNATURE_BYTES) as source:
        if source.head.startswith(PARQUET_MAGIC):
            from dmtool.io.formats.picture_tables import has_picture_columns  # Arrow is slow to import.

            return has_picture_columns(file)
        return source.head.startswith(_ARCHIVE_STARTS) or is_tar(source.head)
    return False


def _split_archives(scratch: Scratch, path_of_file: dict[File, str]) -> list[Split]:
    """Open some files, and return the splits of the tars in them and then those of the web archives."""
    archives: dict[SourceName, Archive] = {}
    for file, path in path_of_file.items():
        for member, archive in open_archives(file, scratch):
            archives[path, member] = archive

    splits = []
    web_archives = {}
    for source, archive in archives.items():
        if archive.is_tar:
            splits += _split_tar(source, archive)
        else:
            web_archives[source] = archive
    if web_archives:
        splits += _split_web_archives(web_archives)
    return splits


def _split_tar(source: SourceName, tar: Archive) -> list[Split]:
    """Cut a tar's images into batches. Its other members are passed over, apart from the images' own `.json`."""
    images = []
    not_images = {}
    with tar.opened() as reader:
        for member in tar.tar_members or ():
            # A table's cell that does not start as an image does is a damaged picture, and must be counted as one.
            is_cell_of_pictures = tar.is_table and not member.name.endswith(FIELDS_SUFFIX)
            if is_cell_of_pictures or is_image_member(reader, member):
                images.append(member)
            else:
                not_images[member.name] = member
    field_paths = {fields_path(image.name) for image in images}
    others = [f"{tar.name}/{name}" for name in not_images if name not in field_paths]
    schema = Schema("", PARQUET if tar.is_table else TarFormat())

    splits: list[Split] = []
    batches = batched(images, FILES_PER_TASK) or [[]]  # A tar with no images must still report being cut off.
    for place, batch in enumerate(batches):
        is_last = place == len(batches) - 1
        piece = replace(tar, tar_members=batch, is_cut_off=tar.is_cut_off and is_last)
        field_members = {
            image.name: not_images[fields_path(image.name)]
            for image in batch
            if fields_path(image.name) in not_images
        }
        splits.append(
            TarImages(schema, (Shard(tar.name, is_start=place == 0),), source, piece, field_members)
        )
    if others:
        splits.append(passed_over(others))
    return splits


def _split_web_archives(archives: dict[SourceName, Archive]) -> list[Split]:
    """Return one split for all the archives if they are small together, and otherwise cut each into ranges."""
    schema = Schema("", WebArchiveFormat())
    # A split's positions run through its archives, end to end. Each archive gets one more than it has bytes, so that
    # a message that it is cut off, whose position is its very end, does not name the next archive.
    *starts, total = offsets_of([archive.size + 1 for archive in archives.values()]).tolist()
    if total <= RANGE_BYTES:
        shards = tuple(
            Shard(archive.name, start) for archive, start in zip(archives.values(), starts, strict=True)
        )
        return [ArchiveRanges(schema, shards, archives, start=0, end=RANGE_BYTES, starts_at_entry=True)]

    splits: list[Split] = []
    for source, archive in archives.items():
        for start in range(0, archive.size, RANGE_BYTES):
            is_first = start == 0
            shard = Shard(archive.name, is_start=is_first)
            end = start + RANGE_BYTES
            splits.append(
                ArchiveRanges(schema, (shard,), {source: archive}, start, end, starts_at_entry=is_first)
            )
    return splits
