"""Phase 1, the map: archives and folders become rows of hashes."""

import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.errors import InputError
from dmtool.formats.crawls.archives import Archive, Unit, open_archives
from dmtool.formats.crawls.folders import find_inputs
from dmtool.formats.crawls.pictures import Picture, Unusable, decode
from dmtool.formats.crawls.records import NO_MONTH, Sighting, month_of, payload, sighting
from dmtool.formats.crawls.table import (
    IMAGE,
    REASONS,
    REVISIT,
    ROW,
    UNTYPED_REVISIT,
    Images,
    Part,
    read_tables,
)
from dmtool.formats.inputs import Inputs
from dmtool.formats.strings import Numbering, Strings
from dmtool.jobs.imtrends.counting import Counts, settle
from dmtool.jobs.imtrends.settings import Hashing
from dmtool.kernels.image_hashes import average_hashes, perceptual_hashes
from dmtool.locations import absolute
from dmtool.storage import Array, Scratch

RANGE_BYTES = 4 << 20
FILES_PER_TASK = 64


@dataclass(frozen=True)
class Crawl:
    images: Images
    counts: Counts
    opened: dict[tuple[str, str], Archive]  # Good for as long as the scratch folder is.
    tables: Sequence[str] = ()  # An archive that has moved is looked for beside these.


@dataclass
class _Hashed:
    """A task's result. In an archive, it read the units from `first` up to `next`; None where it lost the thread."""

    part: Part
    records: int
    first: int | None = None
    next: int | None = None
    faults: list[str] = field(default_factory=list)


class _Batch:
    def __init__(self, settings: Hashing) -> None:
        self.settings = settings
        self.found: list[tuple[Sighting, tuple[int, int, int], int, int, Picture | None]] = []

    def add_unit(self, unit: Unit, offset: int) -> int:
        """Gives the number of its records."""
        count = 0
        for count, record in enumerate(unit, 1):
            if seen := sighting(record):
                self.add(
                    seen,
                    (0, offset, count - 1),
                    b"" if seen.is_revisit else payload(record, self.settings.max_bytes),
                )
        return count

    def add(self, seen: Sighting, place: tuple[int, int, int], data: bytes) -> None:
        """`place` is the source, the offset, and the record at that offset."""
        state, picture, settings = IMAGE, None, self.settings
        try:
            if seen.is_revisit:
                state = REVISIT if seen.content_type else UNTYPED_REVISIT
            elif len(data) > settings.max_bytes:
                raise Unusable("too_many_bytes")
            else:
                picture = decode(data, settings.max_pixels, settings.min_size, settings.full_decode)
        except Unusable as reason:
            state = REASONS.index("svg" if "svg" in seen.content_type else reason.args[0])
        self.found.append((seen, place, state, len(data), picture))

    def part(self, scratch: Scratch, sources: list[tuple[str, str]]) -> Part:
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
        return Part.of(scratch, rows, Strings.of(seen.url for seen in sightings), sources)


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


def hashes_of(pictures: list[Picture]) -> tuple[Array, Array]:
    small = np.frombuffer(b"".join(picture.small for picture in pictures), np.uint8)
    large = np.frombuffer(b"".join(picture.large for picture in pictures), np.uint8)
    return average_hashes(small.reshape(-1, 8, 8)), perceptual_hashes(large.reshape(-1, 32, 32))


def hash_crawl(engine: Engine, inputs: Inputs, settings: Hashing) -> Crawl:
    parts, records, skipped = [], 0, 0
    opened: dict[tuple[str, str], Archive] = {}
    for hashed in _hash_inputs(engine, inputs, settings, opened):
        if hashed.faults and not inputs.skip_bad:
            raise InputError(f"{hashed.faults[0]} (--skip-bad takes what can be read)")
        parts.append(hashed.part)
        records, skipped = records + hashed.records, skipped + len(hashed.faults)
    images = Images.joined(engine.scratch, parts)
    return Crawl(images, settle(images, records, skipped), opened)


def read_crawl(engine: Engine, tables: Sequence[str]) -> Crawl:
    """From tables of hashes that earlier runs saved."""
    images = read_tables(engine, tables)
    return Crawl(images, settle(images, len(images.rows)), {}, tables)


def _hash_inputs(
    engine: Engine, inputs: Inputs, settings: Hashing, opened: dict[tuple[str, str], Archive]
) -> Iterator[_Hashed]:
    files, archives = find_inputs(inputs.paths)
    batches = [files[start : start + FILES_PER_TASK] for start in range(0, len(files), FILES_PER_TASK)]
    yield from engine.map(
        partial(_hash_files, engine.scratch, settings), batches, "Hashing files" if files else ""
    )

    for path in archives:
        for member, archive in open_archives(path, engine.scratch):
            opened[absolute(path), member] = archive
    ranges = [
        (source, archive, start, min(start + RANGE_BYTES, archive.size), start == 0)
        for source, archive in opened.items()
        for start in range(0, archive.size, RANGE_BYTES)
    ]
    work, expected = partial(_hash_range, engine.scratch, settings), None
    for (source, archive, start, end, _), hashed in zip(
        ranges, engine.map(work, ranges, "Hashing" if ranges else ""), strict=True
    ):
        if start and expected is not None and hashed.first != expected:
            if expected >= end:  # One record covers the whole range.
                continue
            # It took part of a record for a start.
            (hashed,) = engine.map(work, [(source, archive, expected, end, True)])
        expected = hashed.next
        yield hashed


def _hash_range(
    scratch: Scratch, settings: Hashing, task: tuple[tuple[str, str], Archive, int, int, bool]
) -> _Hashed:
    source, archive, start, end, is_sure = task
    batch, records, faults = _Batch(settings), 0, []
    with archive.opened() as reader:
        first = offset = start if is_sure else reader.next_start(start, end)
        while offset is not None and offset < end:
            before = len(batch.found)
            try:
                records += batch.add_unit(unit := Unit(reader, offset), offset)
                offset = unit.end()
            except (MemoryError, OSError):
                raise
            except Exception as error:
                del batch.found[before:]
                cause = (
                    "the file is cut off" if isinstance(error, EOFError) else f"damaged ({str(error)[:80]})"
                )
                faults.append(f"{archive.name}, record at byte {offset}: {cause}")
                offset = reader.next_start(offset + 1, end)
    return _Hashed(batch.part(scratch, [source]), records, first, offset, faults)


def _hash_files(scratch: Scratch, settings: Hashing, files: list[tuple[str, str]]) -> _Hashed:
    batch, sources, faults = _Batch(settings), Numbering(), []
    for path, name in files:
        try:
            with open(path, "rb") as file:
                changed, data = (
                    time.gmtime(os.fstat(file.fileno()).st_mtime),
                    file.read(settings.max_bytes + 1),
                )
        except OSError as error:
            faults.append(f"{path}: {error.strerror}")
            continue
        month = 12 * changed.tm_year + changed.tm_mon - 1 if 1970 < changed.tm_year < 2100 else NO_MONTH
        batch.add(Sighting(name, month, "", "", False, "", ""), (sources[path], -1, 0), data)
    return _Hashed(batch.part(scratch, [(path, "") for path in sources]), len(files), faults=faults)
