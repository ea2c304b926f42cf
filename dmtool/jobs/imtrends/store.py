"""The tables in a folder of trends, and the questions that they answer."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from dmtool.engine import Array, Engine, spans
from dmtool.errors import require
from dmtool.io import TASK_ROWS, Strings, whole_file
from dmtool.io.formats.parquet import read_batches
from dmtool.io.parquet_output import arrow_strings, write_stored_table
from dmtool.jobs.imtrends.clusters import Trends, top
from dmtool.jobs.imtrends.dates import NO_MONTH, month_name, month_number
from dmtool.jobs.imtrends.folder import FORMAT_VERSION, read_manifest
from dmtool.jobs.imtrends.settings import Grouping, Rank
from dmtool.jobs.imtrends.table import IMAGE, Part, month_names, new_rows, read_tables, write_table
from dmtool.options import Options

_PICTURE = {"width": "i4", "height": "i4", "hash": "u8"}
_FIGURES = ("cluster", "count", "hosts", "rising")
MEMBERS = {"url": "string", "month": "string", "cluster": "i4", **_PICTURE}
GROUPS = {"month": "string", **dict.fromkeys(_FIGURES, "i4"), "url": "string", **_PICTURE}


def write_tables(engine: Engine, trends: Trends, folder: Path) -> None:
    with whole_file(folder / "images.parquet") as output:
        write_table(engine, trends.images, output, *engine.scratch.store(trends.grouped()))
    for name, columns, make, rows in (
        ("groups", GROUPS, _group_columns, trends.groups),
        ("members", MEMBERS, _member_columns, trends.members),
    ):
        with whole_file(folder / f"{name}.parquet") as output:
            tasks = spans(len(rows), *TASK_ROWS)
            write_stored_table(
                engine, output, f"imtrends {name}", FORMAT_VERSION, columns, partial(make, trends), tasks
            )


def _group_columns(trends: Trends, span: slice) -> dict[str, Any]:
    groups = trends.groups[span].load()
    return _described(trends, groups["row"]) | {name: groups[name].copy() for name in (*_FIGURES, "hash")}


def _member_columns(trends: Trends, span: slice) -> dict[str, Any]:
    groups = trends.groups.load()
    first, stop = bisect_right(groups["first"], span.start) - 1, bisect_left(groups["first"], span.stop)
    owners = groups[first:stop]
    clusters = owners["cluster"][owners["first"].searchsorted(np.arange(span.start, span.stop), "right") - 1]
    return _described(trends, trends.members[span].load()) | {"cluster": clusters}


def _described(trends: Trends, places: Array) -> dict[str, Any]:
    rows = trends.images.rows.load()[places]
    texts = {"url": trends.images.urls.load()[places], "month": month_names(rows["month"])}
    numbers = {"width": rows["width"], "height": rows["height"], "hash": rows[trends.settings.hash]}
    return {name: arrow_strings(c) for name, c in texts.items()} | {
        name: c.copy() for name, c in numbers.items()
    }


@dataclass(frozen=True)
class Summary:
    images: int
    months: int
    clusters: int


class Store:
    def __init__(self, folder: str) -> None:
        self.about = read_manifest(folder)
        self._content = Path(folder, self.about["content"])

    def summary(self) -> Summary:
        return Summary(self.about["images"], len(self.about["months"]), self.about["clusters"])

    def members(self, month: str | None, cluster: int | None) -> Iterator[dict[str, list[Any]]]:
        count = self.about["clusters"]
        require(
            cluster is None or 0 <= cluster < count,
            f"--cluster {cluster}: the {count:,} clusters count from 0",
        )
        for batch in self.batches("members", month, ["url", "month", "cluster"]):
            yield (
                batch if cluster is None else batch.filter(batch["cluster"].to_numpy() == cluster)
            ).to_pydict()

    def top(self, month: str | None, rank: str, count: int) -> Iterator[dict[str, list[Any]]]:
        """Each month's best."""
        require(count >= 1, "--limit must be at least 1")
        require(rank in get_args(Rank), f"the rank must be one of {', '.join(get_args(Rank))}")
        best: dict[str, Any] = {}
        for batch in self.batches("groups", month, list(GROUPS)[:-1]):
            names = batch["month"].dictionary_encode()
            for code, name in enumerate(names.dictionary.to_pylist()):
                rows = pa.concat_batches(
                    [*best.get(name, []), batch.filter(names.indices.to_numpy() == code)]
                )
                figures = np.rec.fromarrays(
                    [rows[column] for column in _FIGURES], dtype=[(name, "i4") for name in _FIGURES]
                )
                best[name] = [rows.take(top(figures, rank, count))]
        return (rows.to_pydict() for (rows,) in best.values())

    def thumbnails(self) -> list[Path]:
        return [
            path
            for name in self.about["files"]
            if name.endswith(".jpg") and (path := self._content / name).exists()
        ]

    def grouping(self) -> Grouping:
        return Grouping(*(self.about[name] for name in ("method", "hash", "radius", "seed")))

    def parts(self, engine: Engine) -> list[Part]:
        """Its images, with their clusters. Version 1 knows only their URLs, months, sizes and one hash."""
        if self.about["format_version"] > 1:
            return read_tables(engine, [self._table("images")], Options(), is_grouped=True)
        parts = []
        for batch in self.batches("members", None, list(MEMBERS)):
            rows = new_rows(len(batch))
            for name in ("cluster", "width", "height"):
                rows[name] = batch[name].to_numpy()
            rows["month"] = list(map(month_number, batch["month"].to_pylist()))
            rows[self.about["hash"]], rows["state"], rows["crawl_month"] = (
                batch["hash"].to_numpy(),
                IMAGE,
                NO_MONTH,
            )
            parts.append(
                Part.of(engine.scratch, rows, Strings.of(batch["url"].to_pylist()), [("", "")], len(rows))
            )
        return parts

    def _table(self, name: str) -> str:
        return str(self._content / f"{name}.parquet")

    def _known_month(self, spelled: str) -> str:
        month, known = month_name(month_number(spelled)), list(self.about["months"])
        span = f"its months run from {known[0]} to {known[-1]}" if known else "it is empty"
        require(month in known, f"--month {spelled}: the crawl has no images from then; {span}")
        return month

    def batches(self, table: str, month: str | None, columns: list[str]) -> Iterator[Any]:
        month = None if month is None else self._known_month(month)
        for batch in read_batches(self._table(table), columns):
            yield (
                batch
                if month is None
                else batch.filter(batch["month"].to_numpy(zero_copy_only=False) == month)
            )
