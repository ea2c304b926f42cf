"""Hashed images: their arrays in scratch, and their Parquet table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Shared, Stored, offsets_of, spans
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
from dmtool.jobs.imtrends.sightings import NO_MONTH, host_of, month_name, month_number
from dmtool.options import Options

KIND, FORMAT_VERSION = "imtrends hashes", 1

# A row's state: an image, a revisit that waits for its original, or dropped for one of these reasons.
IMAGE, REVISIT, UNTYPED_REVISIT = -1, -2, -3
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
}
ROW = np.dtype(
    [
        *_SAVED.items(),
        ("month", "i4"),
        ("crawl_month", "i4"),
        ("source", "i4"),
        ("state", "i4"),
        ("url", "u8"),
        ("host", "u8"),
    ]
)


_TEXTS = ("url", "month", "file", "member", "crawl_month")


@dataclass(frozen=True)
class Part:
    rows: Stored
    urls: StoredStrings
    sources: list[tuple[str, str]]  # A file, and a member if that is a WACZ.
    records: int
    revisits: int

    @classmethod
    def of(
        cls, scratch: Scratch, rows: Array, urls: Strings, sources: list[tuple[str, str]], records: int
    ) -> "Part":
        rows["url"], rows["host"] = urls.hashes(), Strings.of(map(host_of, urls.tolist())).hashes()
        revisits = int(np.count_nonzero(rows["state"] <= REVISIT))
        return cls(scratch.store(rows)[0], urls.store(scratch), sources, records, revisits)

    def __len__(self) -> int:
        return self.records


@dataclass(frozen=True)
class Images:
    rows: Stored
    urls: StringTable
    sources: Shared[list[tuple[str, str]]]
    has_revisits: bool

    @classmethod
    def joined(cls, engine: Engine, parts: Sequence[Part]) -> "Images":
        starts, sources = offsets_of([len(part.rows) for part in parts]), Numbering()
        rows = engine.scratch.allocate((starts[-1],), ROW)
        tasks = [
            (part.rows, sources.of(map("\0".join, part.sources)), rows[start:])
            for part, start in zip(parts, starts, strict=False)
        ]
        engine.run(_copy_rows, tasks)
        pairs = engine.scratch.share([source.partition("\0")[::2] for source in sources])
        return cls(
            rows,
            StringTable.of(engine, [part.urls for part in parts]),
            pairs,
            any(part.revisits for part in parts),
        )

    def tasks(self) -> list[slice]:
        return spans(len(self.rows), *TASK_ROWS)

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


def write_table(engine: Engine, images: Images, output: Output) -> None:
    """Revisits without an original are kept, with no hashes: another table may have it."""
    from dmtool.io.parquet_output import write_stored_table

    columns = dict.fromkeys(_TEXTS, "string") | _SAVED
    write_stored_table(
        engine, output, KIND, FORMAT_VERSION, columns, partial(_saved_columns, images), images.tasks()
    )


def read_tables(engine: Engine, paths: Sequence[str], options: Options) -> Images:
    from dmtool.io.formats.parquet import require_format

    def plan(split: Split) -> Mapper[Part]:
        schema = split.schema
        require(
            schema.format == "parquet", f"{schema.source}: not a table of hashes; `imtrends hash` makes one"
        )
        require_format(schema, KIND, FORMAT_VERSION)
        return by_batch(
            Request(columns=range(schema.width - schema.partitions)), partial(_read, engine.scratch)
        )

    splits = split_inputs(engine, paths, Expected("parquet", options))
    return Images.joined(engine, scan(engine, splits, plan, False, "Reading").parts)


def _copy_rows(task: tuple[Stored, Array, Stored]) -> None:
    rows = task[0].load().copy()
    rows["source"] = task[1][rows["source"]]
    task[2].write(rows)


def _saved_columns(images: Images, span: slice) -> dict[str, Any]:
    import pyarrow as pa

    from dmtool.io.parquet_output import arrow_strings

    places, rows = images.chosen(span, IMAGE, REVISIT, UNTYPED_REVISIT)
    used, sources = np.unique(rows["source"], return_inverse=True)
    pairs = np.array(images.sources.load(), object).reshape(-1, 2)[used]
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
    is_waiting = rows["state"] != IMAGE
    return columns | {
        name: pa.array(rows[name].copy(), mask=is_waiting if "hash" in name else None) for name in _SAVED
    }


def _read(scratch: Scratch, batch: Batch) -> Part:
    rows, columns = (
        np.zeros(len(batch), ROW),
        dict(zip(batch.schema.names or (), batch.columns.values(), strict=True)),
    )
    for name in _SAVED:
        rows[name] = columns[name].values.fill_null(0).to_numpy()
    for name in ("month", "crawl_month"):
        names, codes = columns[name].texts().categories()
        rows[name] = np.array([month_number(month) if month else NO_MONTH for month in names])[codes]
    rows["state"] = np.where(columns["phash"].values.is_null(), UNTYPED_REVISIT, IMAGE)
    sources, rows["source"] = Strings.side_by_side(
        [columns["file"].texts(), columns["member"].texts()], ["", "\0", ""]
    ).categories()
    return Part.of(
        scratch, rows, columns["url"].texts(), [source.partition("\0")[::2] for source in sources], len(rows)
    )
