"""Phase 1, the map: archives and folders become rows of hashes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array, Scratch
from dmtool.errors import InputError, is_failure
from dmtool.io import Split, Strings, Tally
from dmtool.io.formats.warc import Unit
from dmtool.jobs.imtrends.copies.descriptor import DESCRIPTOR
from dmtool.jobs.imtrends.crawl import ArchiveRanges, ImageFiles, TarFiles
from dmtool.jobs.imtrends.dates import NO_MONTH, month_at
from dmtool.jobs.imtrends.kernels.image_hashes import average_hashes, perceptual_hashes
from dmtool.jobs.imtrends.pictures import Picture, Unusable, decode
from dmtool.jobs.imtrends.settings import Hashing
from dmtool.jobs.imtrends.sightings import Sighting, sighting
from dmtool.jobs.imtrends.table import IMAGE, REASONS, REVISIT, UNTYPED_REVISIT, Part, new_rows

CUT_OFF = "the file is cut off"


class Hashes(NamedTuple):
    ahash: Array
    phash: Array


def hash_split(scratch: Scratch, settings: Hashing, split: Split) -> Iterator[tuple[Part, Tally]]:
    batch, tally = _Batch(scratch, settings), Tally()
    add: Any = {ImageFiles: _add_files, TarFiles: _add_tar, ArchiveRanges: _add_archives}[type(split)]
    sources = add(batch, tally, split)
    tally.shard_sizes = [0] * len(split.shards)  # Nothing here is named by its row.
    yield batch.part(sources), tally


class _Batch:
    def __init__(self, scratch: Scratch, settings: Hashing) -> None:
        self.scratch, self.settings, self.records = scratch, settings, 0
        self.found: list[tuple[Sighting, tuple[int, int, int], int, int, Picture | None]] = []

    def add_unit(self, unit: Unit, source: int, offset: int) -> None:
        count = 0
        for count, record in enumerate(unit, 1):
            if seen := sighting(record, self.settings.max_bytes):
                self.add(*seen, (source, offset, count - 1))
        self.records += count

    def add(self, seen: Sighting, data: bytes, place: tuple[int, int, int]) -> None:
        """`place` is the source, the offset, and the record at that offset."""
        state, picture = IMAGE, None
        try:
            if seen.flaw or len(data) > self.settings.max_bytes:
                raise Unusable(seen.flaw or "too_many_bytes")
            if seen.refers_to:
                state = REVISIT if seen.is_surely_image else UNTYPED_REVISIT
            else:
                picture = decode(data, self.settings, self.scratch.alone)
        except Unusable as reason:
            state = REASONS.index("svg" if "svg" in seen.content_type else reason.args[0])
        self.found.append((seen, place, state, len(data), picture))

    def part(self, sources: list[tuple[str, str]]) -> Part:
        rows, sightings = new_rows(len(self.found)), [found[0] for found in self.found]
        is_by_crawl = self.settings.date == "crawl"
        rows[["month", "crawl_month", "time", "source", "offset", "record", "state", "bytes"]] = [
            (
                _month(seen, picture),
                month_at(seen.crawled * is_by_crawl),
                seen.original_time,
                *place,
                state,
                size,
            )
            for seen, place, state, size, picture in self.found
        ]
        rows["digest"] = Strings.of(seen.digest for seen in sightings).hashes()
        rows["refers_to"] = Strings.of(seen.refers_to for seen in sightings).hashes()
        pictures, is_decoded = [found[-1] for found in self.found if found[-1]], rows["state"] == IMAGE
        if pictures:
            rows["width"][is_decoded], rows["height"][is_decoded] = np.array(
                [(p.width, p.height) for p in pictures]
            ).T
            rows["ahash"][is_decoded], rows["phash"][is_decoded] = hashes_of(pictures)
        descriptors = np.frombuffer(
            b"".join(p.descriptor.tobytes() for p in pictures if p.descriptor is not None), DESCRIPTOR
        )
        described = descriptors, is_decoded & bool(len(descriptors))
        return Part.of(
            self.scratch, rows, Strings.of(seen.url for seen in sightings), sources, self.records, described
        )


def _month(seen: Sighting, picture: Picture | None) -> int:
    """A file is dated by its EXIF first; a response never is."""
    return picture.exif_month if picture and seen.is_file and picture.exif_month != NO_MONTH else seen.month


def usable_picture(data: bytes, name: str, settings: Hashing) -> Picture:
    """For a picture that the user gives alone, and that may be of any smallness."""
    try:
        return decode(data, replace(settings, min_size=1))
    except Unusable as reason:
        raise InputError(f"{name}: not a usable picture ({reason})") from None


def hashes_of(pictures: Sequence[Picture]) -> Hashes:
    small = np.frombuffer(b"".join(picture.small for picture in pictures), np.uint8)
    large = np.frombuffer(b"".join(picture.large for picture in pictures), np.uint8)
    return Hashes(average_hashes(small.reshape(-1, 8, 8)), perceptual_hashes(large.reshape(-1, 32, 32)))


def _add_archives(batch: _Batch, tally: Tally, split: ArchiveRanges) -> list[tuple[str, str]]:
    """Notes where its first record started and where the next split's does; None where damage hides that."""
    for source, (archive, shard) in enumerate(zip(split.archives.values(), split.shards, strict=True)):
        end = min(split.end, archive.size)
        with archive.opened() as reader:
            tally.start = offset = split.start if split.is_sure else reader.next_start(split.start, end)
            while offset is not None and offset < end:
                before = len(batch.found)
                try:
                    batch.add_unit(unit := Unit(reader, offset), source, offset)
                    offset = unit.end()
                except Exception as error:
                    if is_failure(error) or isinstance(error, OSError):
                        raise
                    del batch.found[before:]
                    cause = CUT_OFF if isinstance(error, EOFError) else f"damaged ({str(error)[:80]})"
                    tally.reject([shard.start + offset], cause)
                    offset = reader.next_start(offset + 1, end)
            tally.stop = offset
        if archive.is_cut and end == archive.size and offset is not None:  # It was cut between two records.
            tally.reject([shard.start + end], CUT_OFF)
    return list(split.archives)


def _add_files(batch: _Batch, tally: Tally, split: ImageFiles) -> list[tuple[str, str]]:
    batch.records = len(split.paths)
    for source, (path, shard) in enumerate(zip(split.paths, split.shards, strict=True)):
        try:
            with open(path, "rb") as file:
                changed, data = (
                    os.fstat(file.fileno()).st_mtime,
                    file.read(batch.settings.max_bytes + 1),
                )
        except OSError as error:
            if is_failure(error):
                raise
            tally.reject([source], str(error.strerror))
            continue
        batch.add(Sighting(shard.name, month_at(changed), is_file=True), data, (source, -1, 0))
    return [(path, "") for path in split.paths]


def _add_tar(batch: _Batch, tally: Tally, split: TarFiles) -> list[tuple[str, str]]:
    (((path, _), tar),) = split.archives.items()
    packed = int(os.path.getmtime(path)) if os.path.isfile(path) else 0  # For `--date crawl`.
    with tar.opened() as reader:
        for file in tar.files or ():
            seen = Sighting(
                f"{os.path.basename(tar.name)}/{file.name}",
                month_at(file.modified),
                "",
                packed,
                packed,
                is_file=True,
            )
            batch.add(
                seen,
                reader.read(file.offset, min(file.size, batch.settings.max_bytes + 1)),
                (0, file.offset, 0),
            )
            batch.records += 1
    if tar.is_cut:
        tally.reject([0], CUT_OFF)
    return list(split.archives)
