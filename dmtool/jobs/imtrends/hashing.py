"""Phase 1, the map: archives and folders become rows of hashes."""

import os
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Scratch
from dmtool.errors import InputError, is_failure
from dmtool.io import Strings, Tally
from dmtool.io.formats.warc import Unit
from dmtool.jobs.imtrends.crawl import ArchiveRanges, ImageFiles
from dmtool.jobs.imtrends.kernels.image_hashes import average_hashes, perceptual_hashes
from dmtool.jobs.imtrends.pictures import Picture, Unusable, decode
from dmtool.jobs.imtrends.settings import Hashing
from dmtool.jobs.imtrends.sightings import NO_MONTH, Sighting, month_of, payload, sighting
from dmtool.jobs.imtrends.table import IMAGE, REASONS, REVISIT, ROW, UNTYPED_REVISIT, Part


class Hashes(NamedTuple):
    ahash: Array
    phash: Array


def hash_split(
    scratch: Scratch, settings: Hashing, split: ArchiveRanges | ImageFiles
) -> Iterator[tuple[Part, Tally]]:
    batch, tally = _Batch(scratch, settings), Tally()
    sources = (
        _add_files(batch, tally, split)
        if isinstance(split, ImageFiles)
        else _add_archives(batch, tally, split)
    )
    tally.shard_sizes = [0] * len(split.shards)  # Nothing here is named by its row.
    yield batch.part(sources), tally


class _Batch:
    def __init__(self, scratch: Scratch, settings: Hashing) -> None:
        self.scratch, self.settings, self.records = scratch, settings, 0
        self.found: list[tuple[Sighting, tuple[int, int, int], int, int, Picture | None]] = []

    def add_unit(self, unit: Unit, source: int, offset: int) -> None:
        count = 0
        for count, record in enumerate(unit, 1):
            if seen := sighting(record):
                self.add(
                    seen,
                    (source, offset, count - 1),
                    b"" if seen.is_revisit else payload(record, self.settings.max_bytes),
                )
        self.records += count

    def add(self, seen: Sighting, place: tuple[int, int, int], data: bytes) -> None:
        """`place` is the source, the offset, and the record at that offset."""
        state, picture, settings = IMAGE, None, self.settings
        try:
            if seen.is_revisit:
                state = REVISIT if seen.content_type else UNTYPED_REVISIT
            elif len(data) > settings.max_bytes:
                raise Unusable("too_many_bytes")
            else:
                picture = decode(
                    data, settings.max_pixels, settings.min_size, settings.full_decode, self.scratch.alone
                )
        except Unusable as reason:
            state = REASONS.index("svg" if "svg" in seen.content_type else reason.args[0])
        self.found.append((seen, place, state, len(data), picture))

    def part(self, sources: list[tuple[str, str]]) -> Part:
        rows, sightings = np.zeros(len(self.found), ROW), [found[0] for found in self.found]
        is_by_crawl = self.settings.date == "crawl"
        rows[["month", "crawl_month", "source", "offset", "record", "state", "bytes"]] = [
            (_month(seen, picture), month_of(seen.crawled) if is_by_crawl else NO_MONTH, *place, state, size)
            for seen, place, state, size, picture in self.found
        ]
        rows["digest"] = Strings.of(seen.digest for seen in sightings).hashes()
        rows["refers_to"] = Strings.of(
            seen.refers_to if seen.is_revisit else "" for seen in sightings
        ).hashes()
        if pictures := [found[-1] for found in self.found if found[-1]]:
            decoded = rows["state"] == IMAGE
            rows["width"][decoded], rows["height"][decoded] = np.array(
                [(p.width, p.height) for p in pictures]
            ).T
            rows["ahash"][decoded], rows["phash"][decoded] = hashes_of(pictures)
        return Part.of(self.scratch, rows, Strings.of(seen.url for seen in sightings), sources, self.records)


def _month(seen: Sighting, picture: Picture | None) -> int:
    """A file is dated by its EXIF first; a response never is."""
    is_dated_file = picture and not seen.content_type and picture.exif_month != NO_MONTH
    return picture.exif_month if picture and is_dated_file else seen.month


def usable_picture(data: bytes, name: str, settings: Hashing) -> Picture:
    """For a picture that the user gives alone, and that may be of any smallness."""
    try:
        return decode(data, settings.max_pixels, 1, settings.full_decode)
    except Unusable as reason:
        raise InputError(f"{name}: not a usable picture ({reason})") from None


def hashes_of(pictures: list[Picture]) -> Hashes:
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
                    cause = (
                        "the file is cut off"
                        if isinstance(error, EOFError)
                        else f"damaged ({str(error)[:80]})"
                    )
                    tally.reject([shard.start + offset], cause)
                    offset = reader.next_start(offset + 1, end)
            tally.stop = offset
    return list(split.archives)


def _add_files(batch: _Batch, tally: Tally, split: ImageFiles) -> list[tuple[str, str]]:
    batch.records = len(split.paths)
    for source, (path, shard) in enumerate(zip(split.paths, split.shards, strict=True)):
        try:
            with open(path, "rb") as file:
                changed, data = (
                    time.gmtime(os.fstat(file.fileno()).st_mtime),
                    file.read(batch.settings.max_bytes + 1),
                )
        except OSError as error:
            if is_failure(error):
                raise
            tally.reject([source], str(error.strerror))
            continue
        month = 12 * changed.tm_year + changed.tm_mon - 1 if 1970 < changed.tm_year < 2100 else NO_MONTH
        batch.add(Sighting(shard.name, month, "", "", False, "", ""), (source, -1, 0), data)
    return [(path, "") for path in split.paths]
