"""A crawl as splits: ranges of its archives, and batches of its image files."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dmtool.engine import Engine, Scratch, batched, offsets_of
from dmtool.errors import InputError, without_secrets
from dmtool.io import Schema, Shard, Split, Tally
from dmtool.io.changes import change_check
from dmtool.io.compression import format_suffix
from dmtool.io.folders import members_of
from dmtool.io.formats.archives import open_archives
from dmtool.io.formats.warc import Archive, TarFile
from dmtool.io.sources import File, bundles, is_tar, open_source
from dmtool.io.splits import passed_over
from dmtool.jobs.imtrends.sightings import IMAGE_NAME, IMAGE_START
from dmtool.locations import absolute, is_url
from dmtool.options import Options

RANGE_BYTES = 4 << 20
FILES_PER_TASK = 64


@dataclass(frozen=True)
class ImageFiles(Split):
    paths: Sequence[str]

    def place(self, position: int, engine: Engine, earlier: Sequence[Split]) -> str:
        return self.paths[position]


@dataclass(frozen=True)
class ArchiveRanges(Split):
    """The records that start in a range of one archive, or all those of several small ones."""

    archives: dict[tuple[str, str], Archive]  # By file, and by member if that is a WACZ.
    start: int
    end: int
    is_sure: bool  # That a record starts at `start`.

    def place(self, position: int, engine: Engine, earlier: Sequence[Split]) -> str:
        shard = self.shard_at(position)
        return f"{shard.name}, record at byte {position - shard.start}"

    def resumed(self, scratch: Scratch, tally: Tally, before: Split, before_tally: Tally) -> Split | None:
        """A task may take part of a record for a start."""
        if self.is_sure or before_tally.stop in (None, tally.start):
            return None
        return replace(self, start=before_tally.stop or 0, is_sure=True)


@dataclass(frozen=True)
class TarFiles(Split):
    """Some of the images in a tar, such as a WebDataset shard."""

    archives: dict[tuple[str, str], Archive]  # The one tar, with just these files.

    def place(self, position: int, engine: Engine, earlier: Sequence[Split]) -> str:
        return self.shards[0].name


def split_crawl(engine: Engine, paths: Sequence[str], include: Sequence[str]) -> list[Split]:
    images, archives, others = _find_inputs(paths, include)
    splits: list[Split] = [
        ImageFiles(Schema("", "images"), tuple(Shard(name) for _, name in batch), [path for path, _ in batch])
        for batch in batched(images, FILES_PER_TASK)
    ]
    splits += [passed_over(map(without_secrets, others))] * bool(others)
    engine.checks.append(change_check(map(File.at, archives)))
    files = {File.at(path).shared(engine.scratch): absolute(path) for path in archives}
    tasks = [{file: files[file] for file in bundle} for bundle in bundles(files, RANGE_BYTES)]
    return splits + [
        split for found in engine.map(partial(_split_archives, engine.scratch), tasks) for split in found
    ]


def _split_archives(scratch: Scratch, files: dict[File, str]) -> list[Split]:
    archives = {
        (path, member): archive
        for file, path in files.items()
        for member, archive in open_archives(file, scratch)
    }
    tars = {source: archives.pop(source) for source in list(archives) if archives[source].files is not None}
    return [split for tar in tars.items() for split in _split_tar(*tar)] + (
        _ranges(archives) if archives else []
    )


def _split_tar(source: tuple[str, str], tar: Archive) -> list[Split]:
    images, others = list[TarFile](), []
    with tar.opened() as reader:
        for file in tar.files or ():
            is_image = IMAGE_NAME.fullmatch(file.name) or IMAGE_START.match(
                reader.read(file.offset, min(file.size, 12))
            )
            if is_image:
                images.append(file)
            else:
                others.append(f"{tar.name}/{file.name}")
    batches = batched(images, FILES_PER_TASK) or [[]]
    pieces = (replace(tar, files=batch, is_cut=tar.is_cut and batch is batches[-1]) for batch in batches)
    splits: list[Split] = [
        TarFiles(Schema("", "tar"), (Shard(tar.name, is_start=not place),), {source: piece})
        for place, piece in enumerate(pieces)
    ]
    return splits + [passed_over(others)] * bool(others)


def _ranges(archives: dict[tuple[str, str], Archive]) -> list[Split]:
    schema, starts = (
        Schema("", "warc"),
        offsets_of([archive.size + 1 for archive in archives.values()]).tolist(),
    )
    if starts[-1] <= RANGE_BYTES:
        shards = tuple(
            Shard(archive.name, start) for archive, start in zip(archives.values(), starts, strict=False)
        )
        return [ArchiveRanges(schema, shards, archives, 0, RANGE_BYTES, True)]
    return [
        ArchiveRanges(
            schema,
            (Shard(archive.name, is_start=not start),),
            {source: archive},
            start,
            start + RANGE_BYTES,
            start == 0,
        )
        for source, archive in archives.items()
        for start in range(0, archive.size, RANGE_BYTES)
    ]


def _find_inputs(
    paths: Sequence[str], include: Sequence[str]
) -> tuple[list[tuple[str, str]], list[str], list[str]]:
    """Each image's path and the name to show for it; the archives; and the other files."""
    images, archives, others = [], list[str](), list[str]()
    for path, base in zip(paths, _bases(paths), strict=True):
        members = members_of(path, include)
        for file in (
            [path]
            if members is None
            else [member.location if is_url(path) else member.name for member in members.values()]
        ):
            if not is_url(file) and _is_image(file):
                images.append((os.path.abspath(file), Path(os.path.relpath(file, base)).as_posix()))
            else:
                (archives if file == path or _is_archive(file) else others).append(file)
    return images, archives, others


def files_read(path: str, options: Options) -> list[str]:
    """The images and archives that a run would read in this folder."""
    images, archives, _ = _find_inputs([path], options.include)
    return [file for file, _ in images] + archives


def _is_archive(path: str) -> bool:
    if format_suffix(path) in (".warc", ".arc", ".wacz", ".tar"):
        return True
    with suppress(InputError), open_source(path, 512) as source:
        return source.head.startswith((b"WARC/", b"filedesc:")) or is_tar(source.head)
    return False


def _bases(paths: Sequence[str]) -> list[str]:
    """Names start at the input's own, so that the page shows no home folder; or higher, if two inputs share theirs."""
    whole = list(map(os.path.abspath, paths))
    if len(set(map(os.path.basename, whole))) < len(set(whole)):
        return [os.path.commonpath(whole)] * len(whole)
    return list(map(os.path.dirname, whole))


def _is_image(path: str) -> bool:
    """A download may be named `a.jpg?w=300`, or have no suffix at all."""
    if IMAGE_NAME.fullmatch(path) or not os.path.isfile(path) or path.startswith("/dev/"):
        return bool(IMAGE_NAME.fullmatch(path))
    with suppress(OSError), open(path, "rb") as file:
        return bool(IMAGE_START.match(file.read(12)))
    return False
