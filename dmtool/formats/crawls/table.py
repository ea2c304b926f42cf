"""Hashed images: their arrays in scratch, and their Parquet table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np

from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.formats.crawls.records import NO_MONTH, host_of, month_name, month_number
from dmtool.formats.source import open_source
from dmtool.formats.strings import Numbering, StoredStrings, Strings
from dmtool.storage import Array, Scratch, Stored

KIND, FORMAT_VERSION = "imtrends hashes", 1
BATCH_ROWS = 1 << 16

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


@dataclass(frozen=True)
class Part:
    rows: Stored
    urls: StoredStrings
    sources: list[tuple[str, str]]  # A file, and a member if that is a WACZ.

    @classmethod
    def of(cls, scratch: Scratch, rows: Array, urls: Strings, sources: list[tuple[str, str]]) -> "Part":
        rows["url"], rows["host"] = (
            urls.hashes(),
            Strings.of(map(host_of, urls.take(np.arange(len(urls))))).hashes(),
        )
        return cls(scratch.store(rows)[0], urls.store(scratch), sources)


@dataclass(frozen=True)
class Images:
    rows: Stored
    urls: Strings
    sources: list[tuple[str, str]]

    @classmethod
    def joined(cls, scratch: Scratch, parts: Sequence[Part]) -> "Images":
        stored, sources = scratch.concatenate([part.rows for part in parts], ROW), Numbering()
        start, numbers = 0, stored.load(writable=True)["source"]
        for part in parts:
            own = numbers[start : start + len(part.rows)]
            own[:] = np.array([sources["\0".join(source)] for source in part.sources], np.int32)[own]
            start += len(own)
        pairs = [(file, member) for file, _, member in (source.partition("\0") for source in sources)]
        return cls(stored, Strings.joined(scratch, [part.urls for part in parts]), pairs)

    def batches(self, *states: int) -> Iterator[tuple[Array, Array]]:
        """The places and rows of those in the given states."""
        for start in range(0, len(self.rows), BATCH_ROWS):
            rows = self.rows[start : start + BATCH_ROWS].load()
            chosen = np.flatnonzero(np.isin(rows["state"], states))
            yield start + chosen, rows[chosen]


def month_names(months: Array) -> Array:
    distinct, codes = np.unique(months, return_inverse=True)
    return np.array(
        [None if month == NO_MONTH else month_name(month) for month in distinct.tolist()], object
    )[codes]


def write_table(file: BinaryIO, images: Images) -> None:
    """Revisits without an original are kept, with no hashes: another table may have it."""
    import pyarrow as pa

    from dmtool.formats.parquet import arrow_strings, table_writer

    text = dict.fromkeys(["url", "month", "file", "member", "crawl_month"], pa.string())
    schema = pa.schema(text | {name: pa.from_numpy_dtype(np.dtype(code)) for name, code in _SAVED.items()})
    files, members = (Strings.of(source[side] for source in images.sources) for side in (0, 1))
    with table_writer(file, schema, KIND, FORMAT_VERSION) as write:
        for places, rows in images.batches(IMAGE, REVISIT, UNTYPED_REVISIT):
            waits, source = rows["state"] != IMAGE, rows["source"].astype(np.int64)
            columns = {
                name: pa.array(rows[name].copy(), mask=waits if name.endswith("hash") else None)
                for name in _SAVED
            }
            months = {name: month_names(rows[name]) for name in ("month", "crawl_month")}
            write(
                url=arrow_strings(images.urls.select(places)),
                file=arrow_strings(files.select(source)),
                member=arrow_strings(members.select(source)),
                **months,
                **columns,
            )


def read_tables(engine: Engine, paths: Sequence[str]) -> Images:
    from dmtool.formats.parquet import ParquetFile

    parts: list[Part] = []
    for path in paths:
        with open_source(path) as source:
            require(
                source.is_parquet,
                f"{source.name}: not a table of hashes; `imtrends hash` makes one",
            )
            file = ParquetFile(source.as_file(engine.scratch), source.name)
        file.require_format(KIND, FORMAT_VERSION)
        for found in engine.map(partial(_read, engine.scratch), file.splits, f"Reading {source.name}"):
            parts += found
    return Images.joined(engine.scratch, parts)


def _read(scratch: Scratch, split: Any) -> list[Part]:
    from dmtool.formats.parquet import strings

    parts = []
    for batch, _ in split.batches(["url", "month", "crawl_month", "file", "member", *_SAVED]):
        rows = np.zeros(len(batch), ROW)
        for name in _SAVED:
            rows[name] = batch[name].fill_null(0).to_numpy()
        for name in ("month", "crawl_month"):
            names, codes = strings(batch[name], split.name).categories()
            rows[name] = np.array([month_number(month) if month else NO_MONTH for month in names])[codes]
        rows["state"] = np.where(
            batch["phash"].is_null().to_numpy(zero_copy_only=False), UNTYPED_REVISIT, IMAGE
        )
        (files, file_codes), (members, member_codes) = (
            strings(batch[name], split.name).categories() for name in ("file", "member")
        )
        pairs, rows["source"] = np.unique(
            file_codes.astype(np.int64) * len(members) + member_codes, return_inverse=True
        )
        sources = [(files[pair // len(members)], members[pair % len(members)]) for pair in pairs.tolist()]
        parts.append(Part.of(scratch, rows, strings(batch["url"], split.name), sources))
    return parts
