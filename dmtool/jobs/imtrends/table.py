"""Hashed images: their arrays in scratch, and their Parquet table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, offsets_of, spans
from dmtool.errors import require, without_secrets
from dmtool.io import (
    TASK_ROWS,
    Batch,
    Expected,
    Mapper,
    Numbering,
    Output,
    Records,
    Request,
    Split,
    StoredStrings,
    Strings,
    StringTable,
    Table,
    by_batch,
    scan,
    split_inputs,
)
from dmtool.io.strings import padded
from dmtool.jobs.imtrends.copies.descriptor import BLOBS, DESCRIPTOR
from dmtool.jobs.imtrends.dates import NO_MONTH, month_name, month_number
from dmtool.options import Options

KIND, FORMAT_VERSION = "imtrends hashes", 2

# A row's state: an image, a revisit that waits for its original, or dropped for one of these reasons.
IMAGE, REVISIT, UNTYPED_REVISIT, NO_IMAGE = -1, -2, -3, -4
REASONS = (
    "too_many_bytes",
    "too_many_pixels",
    "undecodable",
    "svg",
    "tiny",
    "blank",
    "undated",
    "repeated",
    "no_original",
    "partial",
    "unsuccessful",
    "screenshot",
)

_SAVED = {
    "width": "i4",
    "height": "i4",
    "bytes": "i4",
    "ahash": "u8",
    "phash": "u8",
    "offset": "i8",
    "record": "i4",
    "digest": "u8",
    "refers_to": "u8",
    "time": "i8",
}
ROW = np.dtype(
    [
        *_SAVED.items(),
        ("month", "i4"),
        ("crawl_month", "i4"),
        ("source", "i4"),
        ("state", "i4"),
        ("url", "u8"),
        ("descriptor", "i4"),  # Its place among the descriptors, or -1.
        ("version", "u8"),  # That descriptor, hashed.
        ("cluster", "i4"),  # In the folder that is being added to, or -1.
        ("is_centre", "?"),
    ]
)


DESCRIBED_TASK_ROWS = 1 << 11, 1 << 15
GROUPED = np.dtype([("cluster", "i4"), ("is_centre", "?")])
_TEXTS = ("url", "month", "file", "member", "crawl_month")


def new_rows(count: int) -> Array:
    rows = np.zeros(count, ROW)
    rows["descriptor"] = rows["cluster"] = -1
    return rows


@dataclass(frozen=True)
class Part:
    rows: Stored
    descriptors: Stored
    urls: StoredStrings
    sources: list[tuple[str, str]]  # A file, and a member if that is a WACZ.
    records: int
    revisits: int

    @classmethod
    def of(
        cls, scratch: Scratch, rows: Array, urls: Strings, sources: list[tuple[str, str]], records: int,
        described: tuple[Array, Array] | None = None,
    ) -> "Part":  # fmt: skip
        """`described` has descriptors, and marks their rows."""
        descriptors, is_described = described or (np.empty(0, DESCRIPTOR), np.zeros(len(rows), bool))
        rows["url"], revisits = urls.hashes(), int(np.count_nonzero(rows["state"] <= REVISIT))
        rows["descriptor"][is_described] = np.arange(len(descriptors))
        rows["version"][is_described] = _as_strings(descriptors).hashes()
        stored = scratch.store(rows, descriptors)
        return cls(stored[0], stored[1], urls.store(scratch), sources, records, revisits)

    def __len__(self) -> int:
        return self.records


@dataclass(frozen=True)
class Images:
    rows: Stored
    descriptors: Stored
    urls: StringTable
    sources: StoredObject[list[tuple[str, str]]]
    has_revisits: bool

    @classmethod
    def joined(cls, engine: Engine, parts: Sequence[Part]) -> "Images":
        starts, sources = offsets_of([len(part.rows) for part in parts]), Numbering()
        rows = engine.scratch.allocate((starts[-1],), ROW)
        described = offsets_of([len(part.descriptors) for part in parts]).tolist()
        tasks = [
            (part.rows, sources.of(map("\0".join, part.sources)), first, rows[start:])
            for part, first, start in zip(parts, described, starts, strict=False)
        ]
        engine.run(_copy_rows, tasks)
        pairs = engine.scratch.store_object([source.partition("\0")[::2] for source in sources])
        return cls(
            rows,
            engine.concatenate([part.descriptors for part in parts], DESCRIPTOR),
            StringTable.of(engine, [part.urls for part in parts]),
            pairs,
            any(part.revisits for part in parts),
        )

    def tasks(self) -> list[slice]:
        return spans(len(self.rows), *(DESCRIBED_TASK_ROWS if len(self.descriptors) else TASK_ROWS))

    def chosen(self, span: slice, *states: int) -> tuple[Array, Array]:
        """The places and rows of those in the given states."""
        rows = self.rows[span].load()
        chosen = np.flatnonzero(np.isin(rows["state"], states))
        return span.start + chosen, rows if len(chosen) == len(rows) else rows[chosen]

    def records(self) -> Records:
        return Records(self._printed, self.tasks())

    def _printed(self, span: slice) -> tuple[Table, None]:
        places, rows = self.chosen(span, IMAGE)
        digits = 16 * np.arange(len(rows) + 1)
        hashes = {
            h: Strings.at(padded(rows[h].astype(">u8").tobytes().hex().encode()), digits)
            for h in ("ahash", "phash")
        }
        sizes = {side: rows[side] for side in ("width", "height")}
        return {"url": self.urls.load()[places], "month": month_names(rows["month"]), **sizes, **hashes}, None


def month_names(months: Array) -> Strings:
    distinct, codes = np.unique(months, return_inverse=True)
    return Strings.of("" if month == NO_MONTH else month_name(month) for month in distinct.tolist())[codes]


def write_table(engine: Engine, images: Images, output: Output, grouped: Stored | None = None) -> None:
    """Revisits without an original are kept, with no hashes: another table may have it.

    A folder's table has each row's GROUPED, and does not say where the files are.
    """
    from dmtool.io.parquet_output import write_stored_table

    columns = dict.fromkeys(_TEXTS, "string") | _SAVED | {"descriptor": "binary"}
    columns |= {"cluster": "i4", "is_centre": "bool"} if grouped is not None else {}
    make = partial(_saved_columns, images, grouped)
    write_stored_table(engine, output, KIND, FORMAT_VERSION, columns, make, images.tasks())


def descriptors_in(column: Any) -> tuple[Array, Array]:
    """Of an Arrow column; and which of its rows have one."""
    import pyarrow as pa

    fixed = column.drop_null().cast(pa.binary(DESCRIPTOR.itemsize))
    found = np.frombuffer(
        fixed.buffers()[1] or b"", DESCRIPTOR, len(fixed), fixed.offset * DESCRIPTOR.itemsize
    )
    require(found["count"].max(initial=0) <= BLOBS, "a table of hashes has a damaged descriptor")
    return found, np.asarray(column.is_valid())


def read_tables(
    engine: Engine, paths: Sequence[str], options: Options, is_grouped: bool = False
) -> list[Part]:
    """Only if they `is_grouped` do their rows keep their clusters."""
    from dmtool.io.formats.parquet import require_format

    def plan(split: Split) -> Mapper[Part]:
        schema = split.schema
        require(
            schema.format == "parquet", f"{schema.source}: not a table of hashes; `imtrends hash` makes one"
        )
        require_format(schema, KIND, FORMAT_VERSION)
        return by_batch(
            Request(columns=range(schema.width - schema.partitions)),
            partial(_read, engine.scratch, is_grouped),
        )

    splits = split_inputs(engine, paths, Expected("parquet", options))
    return scan(engine, splits, plan, False, "Reading").parts


def _as_strings(descriptors: Array) -> Strings:
    return Strings.at(padded(descriptors.tobytes()), DESCRIPTOR.itemsize * np.arange(len(descriptors) + 1))


def _copy_rows(task: tuple[Stored, Array, int, Stored]) -> None:
    part, sources, first_descriptor, target = task
    rows = part.load().copy()
    rows["source"] = sources[rows["source"]]
    rows["descriptor"][rows["descriptor"] >= 0] += first_descriptor
    target.write(rows)


def _saved_columns(images: Images, grouped: Stored | None, span: slice) -> dict[str, Any]:
    import pyarrow as pa

    from dmtool.io.parquet_output import arrow_numbers, arrow_strings

    places, rows = images.chosen(span, IMAGE, REVISIT, UNTYPED_REVISIT)
    used, sources = np.unique(rows["source"], return_inverse=True)
    pairs = np.array(images.sources.load(), object).reshape(-1, 2)[used]
    if grouped is not None:
        pairs[:], rows = "", rows.copy()
        rows["offset"] = rows["record"] = 0
    texts = {
        "url": images.urls.load()[places],
        "file": Strings.of(map(without_secrets, pairs[:, 0]))[sources],
        "member": Strings.of(pairs[:, 1])[sources],
    }
    columns = {name: arrow_strings(strings) for name, strings in texts.items()}
    columns |= {
        name: arrow_strings(month_names(rows[name]), rows[name] == NO_MONTH)
        for name in ("month", "crawl_month")
    }
    is_waiting, is_described = rows["state"] != IMAGE, rows["descriptor"] >= 0
    descriptors = _as_strings(images.descriptors.load()[rows["descriptor"][is_described]])
    spread = Strings.at(descriptors.data, offsets_of(is_described * DESCRIPTOR.itemsize))
    columns["descriptor"] = arrow_strings(spread, ~is_described).view(pa.binary())
    if grouped is not None:
        columns |= {name: grouped.load()[name][places] for name in GROUPED.names or ()}
    return columns | {
        name: arrow_numbers(rows[name], is_waiting if "hash" in name else None) for name in _SAVED
    }


def _read(scratch: Scratch, is_grouped: bool, batch: Batch) -> Part:
    rows, columns = (
        new_rows(len(batch)),
        dict(zip(batch.schema.names or (), batch.columns.values(), strict=True)),
    )
    for name in _SAVED.keys() & columns.keys():  # Version 1 has no time.
        rows[name] = columns[name].values.fill_null(0).to_numpy()
    for name in (GROUPED.names or ()) if is_grouped else ():
        rows[name] = np.asarray(columns[name].values)
    for name in ("month", "crawl_month"):
        names, codes = columns[name].texts().categories()
        rows[name] = np.array([month_number(month) if month else NO_MONTH for month in names])[codes]
    rows["state"] = np.where(columns["phash"].values.is_null(), UNTYPED_REVISIT, IMAGE)
    sources, rows["source"] = Strings.side_by_side(
        [columns["file"].texts(), columns["member"].texts()], ["", "\0", ""]
    ).categories()
    return Part.of(
        scratch,
        rows,
        columns["url"].texts(),
        [source.partition("\0")[::2] for source in sources],
        len(rows),
        descriptors_in(columns["descriptor"].values) if "descriptor" in columns else None,
    )
