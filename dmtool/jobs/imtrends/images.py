"""A hashed crawl as it lies in scratch: first a part from each task, and then all the parts joined."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, offsets_of, spans
from dmtool.errors import require
from dmtool.io import TASK_ROWS, StoredStrings, Strings, StringTable
from dmtool.io.strings import padded
from dmtool.jobs.imtrends.copies.descriptor import DESCRIPTOR
from dmtool.jobs.imtrends.dates import NO_MONTH
from dmtool.jobs.imtrends.rows import IMAGE, NO_DESCRIPTOR, ROW, WAITING_STATES, WHOLE_FILE
from dmtool.jobs.imtrends.settings import MonthBy
from dmtool.jobs.imtrends.urls import without_logins

# The least and the most rows in a task, if rows have descriptors. With one, a row is about ten times as large.
DESCRIBED_TASK_ROWS = (1 << 11, 1 << 15)

# Where images came from: the path of a file, and the name of an archive within it or else "".
SourceName = tuple[str, str]


class RowDescriptors(NamedTuple):
    """The descriptors of some rows.

    Attributes:
        descriptors: One for each row that has one, in the rows' order.
        is_described: Whether each row has one.
    """

    descriptors: Array
    is_described: Array


@dataclass(frozen=True)
class ImagePart:
    """The rows that one task made. Their `source` and `descriptor` count within the part.

    Attributes:
        rows: An array of ROW.
        descriptors: An array of DESCRIPTOR.
        urls: The URL of each row.
        sources: The files and archives that the rows came from.
        records: How many records the task read, whether or not they were images.
        has_revisits: Whether any row waits for its original.
        dated_by: Each `--month-by` that its rows were dated by, with None for the default.
    """

    rows: Stored
    descriptors: Stored
    urls: StoredStrings
    sources: list[SourceName]
    records: int
    has_revisits: bool
    dated_by: frozenset[MonthBy | None]

    @classmethod
    def store(
        cls,
        scratch: Scratch,
        rows: Array,
        urls: Strings,
        sources: list[SourceName],
        *,
        records: int,
        described: RowDescriptors | None = None,
        dated_by: Iterable[MonthBy | None] = (None,),
    ) -> "ImagePart":
        """Fill in the rows' `url`, `descriptor` and `version`, and put everything in scratch."""
        rows["url"] = urls.hashes()
        # An earlier release's table may have logins. Its revisits refer to the whole URLs, so those were hashed first.
        urls = without_logins(urls)
        descriptors = np.empty(0, DESCRIPTOR)
        if described is not None:
            descriptors = described.descriptors
            rows["descriptor"][described.is_described] = np.arange(len(descriptors))
            rows["version"][described.is_described] = descriptors_as_strings(descriptors).hashes()
        stored_rows, stored_descriptors = scratch.store(rows, descriptors)
        has_revisits = bool(np.isin(rows["state"], WAITING_STATES).any())
        stored_urls = urls.store(scratch)
        return cls(
            stored_rows, stored_descriptors, stored_urls, sources, records, has_revisits, frozenset(dated_by)
        )

    def __len__(self) -> int:
        """Return the number of records, which is what `scan` counts."""
        return self.records


@dataclass(frozen=True)
class Images:
    """All the rows of a crawl, dropped ones included. A row's place is its number in `rows`.

    Attributes:
        rows: An array of ROW.
        descriptors: An array of DESCRIPTOR, which the rows point into.
        urls: The URL of each row.
        sources: The files and archives that the rows point into.
        has_revisits: Whether any row waited for its original when the parts were joined.
        month_by: What all the rows were dated by, or None for the default.
    """

    rows: Stored
    descriptors: Stored
    urls: StringTable
    sources: StoredObject[list[SourceName]]
    has_revisits: bool
    month_by: MonthBy | None

    @classmethod
    def join(cls, engine: Engine, parts: Sequence[ImagePart]) -> "Images":
        """Lay the parts end to end, and number their sources and descriptors through all of them."""
        month_by = _common_month_by(parts)
        row_starts = offsets_of([len(part.rows) for part in parts])
        descriptor_starts = offsets_of([len(part.descriptors) for part in parts]).tolist()
        rows = engine.scratch.allocate((row_starts[-1],), ROW)
        source_numbers: dict[SourceName, int] = {}
        tasks = []
        for place, part in enumerate(parts):
            numbers = [source_numbers.setdefault(source, len(source_numbers)) for source in part.sources]
            target = rows[row_starts[place] :]
            tasks.append(_RowCopy(part.rows, target, np.array(numbers, np.int32), descriptor_starts[place]))
        engine.run(_copy_rows, tasks)
        return cls(
            rows=engine.scratch.for_rewriting(rows, keeps_values=True),  # Later steps change them in place.
            descriptors=engine.concatenate([part.descriptors for part in parts], DESCRIPTOR),
            urls=StringTable.of(engine, [part.urls for part in parts]),
            sources=engine.scratch.store_object(list(source_numbers)),
            has_revisits=any(part.has_revisits for part in parts),
            month_by=month_by,
        )

    def tasks(self) -> list[slice]:
        """Cut the rows into spans, one for each task of a pass over them."""
        least, most = DESCRIBED_TASK_ROWS if len(self.descriptors) else TASK_ROWS
        return spans(len(self.rows), least, most)

    def in_states(self, span: slice, *states: int) -> tuple[Array, Array]:
        """Return the places of a span's rows that are in one of these states, and those rows."""
        rows = self.rows[span].load()
        chosen = np.flatnonzero(np.isin(rows["state"], states))
        if len(chosen) < len(rows):
            rows = rows[chosen]
        return span.start + chosen, rows

    def how_dated(self) -> str:
        """Say where the months come from, as a chart's caption does."""
        if self.month_by == "crawl":
            return "Images are dated by when they were crawled."
        rows = self.rows.load()
        source = "their EXIF" if self.month_by == "exif" else "when they were last modified"
        if self.month_by is None and (rows["file_key"].any() or (rows["offset"] == WHOLE_FILE).any()):
            source = "their EXIF if they are files that have it, or else by when they were last modified"
        fallback = ", or else by the crawl" if (rows["crawl_month"] != NO_MONTH).any() else ""
        return f"Images are dated by {source}{fallback}."

    def are_all_described(self) -> bool:
        """Return whether every row that counts as an image has a descriptor."""
        rows = self.rows.load()
        return bool((rows["descriptor"][rows["state"] == IMAGE] != NO_DESCRIPTOR).all())


def descriptors_as_strings(descriptors: Array) -> Strings:
    """Return the bytes of each descriptor as a string, to be hashed or saved."""
    offsets = DESCRIPTOR.itemsize * np.arange(len(descriptors) + 1)
    return Strings.at(padded(descriptors.tobytes()), offsets)


def month_by_as_flag(month_by: MonthBy | None) -> str:
    """Spell a way of dating for a message, to follow the word "with"."""
    return f"--month-by {month_by}" if month_by else "no --month-by"


def _common_month_by(parts: Sequence[ImagePart]) -> MonthBy | None:
    """Return what the parts were dated by, and refuse a mixture, whose months would mean nothing."""
    ways = list(dict.fromkeys(way for part in parts for way in sorted(part.dated_by, key=str)))
    require(
        len(ways) <= 1,
        f"some images were dated with {', and some with '.join(map(month_by_as_flag, ways))}; "
        "hash them again with one --month-by",
    )
    return ways[0] if ways else None


class _RowCopy(NamedTuple):
    """The task of copying one part's rows to their place among all the rows.

    Attributes:
        part_rows: The rows to copy.
        target: The joined rows, from where these belong.
        source_numbers: The new number of each of the part's sources.
        first_descriptor: The new number of the part's first descriptor.
    """

    part_rows: Stored
    target: Stored
    source_numbers: Array
    first_descriptor: int


def _copy_rows(task: _RowCopy) -> None:
    rows = task.part_rows.load().copy()
    rows["source"] = task.source_numbers[rows["source"]]
    rows["descriptor"][rows["descriptor"] != NO_DESCRIPTOR] += task.first_descriptor
    task.target.write(rows)
