"""The task that turns one split of a crawl into rows of hashes."""

import os
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Scratch
from dmtool.errors import is_failure
from dmtool.io import Split, Strings, Tally
from dmtool.io.formats.warc import ArchiveEntry, ArchiveReader
from dmtool.io.picture_samples import URL_FIELD, fields_in
from dmtool.jobs.imtrends.copies.descriptor import DESCRIPTOR
from dmtool.jobs.imtrends.crawl import ArchiveRanges, ImageFiles, TarImages
from dmtool.jobs.imtrends.dates import NO_MONTH, NO_TIME, month_at
from dmtool.jobs.imtrends.images import ImagePart, RowDescriptors, SourceName
from dmtool.jobs.imtrends.pictures import Picture, decode_once, hashes_of
from dmtool.jobs.imtrends.rows import DROPPED_AS, IMAGE, REVISIT, UNTYPED_REVISIT, WHOLE_FILE, new_rows
from dmtool.jobs.imtrends.settings import Hashing, MonthBy
from dmtool.jobs.imtrends.sightings import Sighting, read_sighting
from dmtool.jobs.imtrends.urls import without_login
from dmtool.kernels.hashing import combine
from dmtool.locations import modification_time, open_binary
from dmtool.pictures.decoding import Unusable

CUT_OFF = "the file is cut off"
# A message quotes at most so many characters of a decoder's error.
MAX_QUOTED_CHARACTERS = 80
# No more of an image's `.json` is read, which bounds the memory. img2dataset's have a few kilobytes.
MAX_FIELDS_BYTES = 1 << 20


class _Location(NamedTuple):
    """Where an image's bytes are. The fields are those of ROW that have the same names."""

    source: int
    offset: int
    record: int = 0


class _PendingRow(NamedTuple):
    """A sighting that has been judged.

    It has a picture if its state is IMAGE. `size` is that of its file, and so is `checksum` unless the image is known
    by a URL.
    """

    sighting: Sighting
    location: _Location
    state: int
    size: int
    checksum: int | None
    picture: Picture | None

    def month(self, month_by: MonthBy | None) -> int:
        """Return the image's month. By default a file is dated by its EXIF first, but a response never is."""
        if month_by == "crawl":
            return month_at(self.sighting.crawl_time)
        exif_month = NO_MONTH if self.picture is None else self.picture.exif_month
        if month_by == "exif":
            return exif_month
        if month_by is None and self.sighting.is_file and exif_month != NO_MONTH:
            return exif_month
        return self.sighting.month


def hash_split(scratch: Scratch, settings: Hashing, split: Split) -> Iterator[tuple[ImagePart, Tally]]:
    """Decode and hash all the images of a split. This is the mapper for `scan`, and it yields one part."""
    hasher = _Hasher(scratch, settings)
    if isinstance(split, ImageFiles):
        hasher.add_files(split)
    elif isinstance(split, TarImages):
        hasher.add_tar(split)
    else:
        assert isinstance(split, ArchiveRanges)
        hasher.add_archives(split)
    # No message names a record by its number within its file, so the files' records need not be counted.
    hasher.tally.shard_sizes = [0] * len(split.shards)
    yield hasher.store_part(), hasher.tally


class _Hasher:
    """Collects the images of one split.

    Attributes:
        tally: The damage that has been met, and where the split's records started and stopped.
    """

    def __init__(self, scratch: Scratch, settings: Hashing) -> None:
        self.tally = Tally()
        self._scratch = scratch
        self._settings = settings
        self._sources: list[SourceName] = []
        self._pending: list[_PendingRow] = []
        self._records = 0

    def add_files(self, split: ImageFiles) -> None:
        """Add images that are files of their own. A file counts as crawled when it was written."""
        self._sources = [(path, "") for path in split.paths]
        self._records = len(split.paths)
        for source, (path, shard) in enumerate(zip(split.paths, split.shards, strict=True)):
            try:
                modified = modification_time(path) or NO_TIME
                with open_binary(path) as file:
                    data = file.read(self._settings.max_bytes + 1)
                url = None
                if path in split.field_files:
                    with open_binary(split.field_files[path]) as file:
                        url = _stated_url(file.read(MAX_FIELDS_BYTES))
            except OSError as error:
                if is_failure(error):
                    raise
                self.tally.reject([source], error.strerror or "no such file")
                continue
            sighting = Sighting(url or shard.name, month_at(modified), crawl_time=int(modified), is_file=True)
            self._add(sighting, data, _Location(source, WHOLE_FILE))

    def add_tar(self, split: TarImages) -> None:
        """Add images that lie in a tar. Its own date stands in for that of a crawl, and dates a table's rows."""
        tar = split.tar
        members = tar.tar_members or ()
        path, _ = split.source
        packing_time = int(os.path.getmtime(path)) if os.path.isfile(path) else NO_TIME
        self._sources = [split.source]
        self._records = len(members)
        with tar.opened() as reader:
            for member in members:
                url = None
                if fields := split.field_members.get(member.name):
                    url = _stated_url(reader.read(fields.offset, min(fields.size, MAX_FIELDS_BYTES)))
                sighting = Sighting(
                    url=url or f"{os.path.basename(tar.name)}/{member.name}",
                    month=month_at(packing_time if tar.is_table else member.modified),
                    crawl_time=packing_time,
                    original_time=packing_time,
                    is_file=True,
                )
                data = reader.read(member.offset, min(member.size, self._settings.max_bytes + 1))
                self._add(sighting, data, _Location(source=0, offset=member.offset))
        if tar.is_cut_off:
            self.tally.reject([0], CUT_OFF)

    def add_archives(self, split: ArchiveRanges) -> None:
        """Add the records that start in the split's range of its archives.

        The tally notes where the first entry started, and where the next split's must start, so that a wrong guess
        can be corrected. Either is None if no entry was found there.
        """
        self._sources = list(split.archives)
        for source, (archive, shard) in enumerate(zip(split.archives.values(), split.shards, strict=True)):
            end = min(split.end, archive.size)
            with archive.opened() as reader:
                offset = split.start if split.starts_at_entry else reader.guess_next_entry(split.start, end)
                self.tally.start = offset
                while offset is not None and offset < end:
                    try:
                        offset = self._add_entry(reader, source, offset)
                    except Exception as error:  # Damage may raise anything.
                        if is_failure(error) or isinstance(error, OSError):
                            raise
                        self.tally.reject([shard.start + offset], _cause_of(error))
                        offset = reader.guess_next_entry(offset + 1, end)
                self.tally.stop = offset
            # A file that is cut within an entry has been reported above, and has left no offset.
            was_cut_between_entries = archive.is_cut_off and end == archive.size and offset is not None
            if was_cut_between_entries:
                self.tally.reject([shard.start + end], CUT_OFF)

    def store_part(self) -> ImagePart:
        """Hash all the pictures at once, and put the rows in scratch."""
        pending = self._pending
        sightings = [row.sighting for row in pending]
        rows = new_rows(len(pending))
        rows[list(_Location._fields)] = [tuple(row.location) for row in pending]
        rows["state"] = [row.state for row in pending]
        rows["bytes"] = [row.size for row in pending]
        rows["month"] = [row.month(self._settings.month_by) for row in pending]
        rows["file_key"] = _file_keys(pending)
        rows["time"] = [sighting.original_time for sighting in sightings]
        rows["digest"] = Strings.of(sighting.digest for sighting in sightings).hashes()
        rows["refers_to"] = Strings.of(sighting.refers_to for sighting in sightings).hashes()
        if self._settings.date == "crawl":
            rows["crawl_month"] = [month_at(sighting.crawl_time) for sighting in sightings]
        else:
            rows["crawl_month"] = NO_MONTH

        described = _fill_from_pictures(rows, [row.picture for row in pending if row.picture is not None])
        urls = Strings.of(sighting.url for sighting in sightings)
        return ImagePart.store(
            self._scratch,
            rows,
            urls,
            self._sources,
            records=self._records,
            described=described,
            dated_by=[self._settings.month_by],
        )

    def _add_entry(self, reader: ArchiveReader, source: int, offset: int) -> int:
        """Add the records of one entry, or none of them if it is damaged. Return where the next entry starts."""
        entry = ArchiveEntry(reader, offset)
        rows = []
        records = 0
        for record in entry:
            if sighting_and_body := read_sighting(record, self._settings.max_bytes):
                sighting, body = sighting_and_body
                rows.append(self._judge(sighting, body, _Location(source, offset, record=records)))
            records += 1
        self._pending += rows
        self._records += records
        return entry.end()

    def _add(self, sighting: Sighting, data: bytes, location: _Location) -> None:
        self._pending.append(self._judge(sighting, data, location))

    def _judge(self, sighting: Sighting, data: bytes, location: _Location) -> _PendingRow:
        """Decide a sighting's state, and decode its picture if it has one."""
        picture = None
        try:
            if sighting.drop_reason:
                raise Unusable(sighting.drop_reason)
            if len(data) > self._settings.max_bytes:
                raise Unusable("too_many_bytes")
            if sighting.refers_to:
                state = REVISIT if sighting.claims_to_be_image else UNTYPED_REVISIT
            else:
                picture = decode_once(data, self._settings, self._scratch.memory_lock)
                state = IMAGE
        except Unusable as unusable:
            state = DROPPED_AS["svg" if "svg" in sighting.content_type else unusable.reason]
        checksum = zlib.crc32(data) if sighting.is_file and "://" not in sighting.url else None
        return _PendingRow(sighting, location, state, len(data), checksum, picture)


def _file_keys(pending: list[_PendingRow]) -> Array:
    """Return each row's `file_key`. With its source's path, that tells a file from all others and from its own past."""
    inner_names = ["" if row.location.offset == WHOLE_FILE else row.sighting.url for row in pending]
    keys = Strings.of(inner_names).hashes()
    combine(keys, np.array([row.checksum or 0 for row in pending], np.uint64))
    keys[[row.checksum is None for row in pending]] = 0
    return keys


def _fill_from_pictures(rows: Array, pictures: list[Picture]) -> RowDescriptors | None:
    """Fill in the sizes and hashes of the rows that are images, and return their descriptors, if they have any."""
    if not pictures:
        return None
    is_image = rows["state"] == IMAGE
    rows["width"][is_image] = [picture.width for picture in pictures]
    rows["height"][is_image] = [picture.height for picture in pictures]
    hashes = hashes_of(pictures)
    rows["ahash"][is_image] = hashes.ahash
    rows["phash"][is_image] = hashes.phash

    # Joining their bytes spares NumPy from matching each array's fields with the next one's.
    joined = b"".join(picture.descriptor.tobytes() for picture in pictures if picture.descriptor is not None)
    if not joined:
        return None
    return RowDescriptors(np.frombuffer(joined, DESCRIPTOR), is_image)


def _stated_url(content: bytes) -> str | None:
    """Return the URL that a picture was downloaded from, if its `.json` says so, as img2dataset's does."""
    url = fields_in(content).get(URL_FIELD)
    if isinstance(url, str) and url.lower().startswith(("http://", "https://")):
        return without_login(url)
    return None


def _cause_of(error: Exception) -> str:
    """Describe, for the user, the damage that made an entry unreadable."""
    if isinstance(error, EOFError):
        return CUT_OFF
    return f"damaged ({str(error)[:MAX_QUOTED_CHARACTERS]})"
