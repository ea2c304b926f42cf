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
from dmtool.io import TASK_ROWS, whole_file
from dmtool.io.formats.parquet import read_batches
from dmtool.io.parquet_output import arrow_strings, write_stored_table
from dmtool.jobs.imtrends.clusters import Trends, top
from dmtool.jobs.imtrends.folder import FORMAT_VERSION, read_manifest
from dmtool.jobs.imtrends.hashing import hashes_of
from dmtool.jobs.imtrends.pictures import Picture
from dmtool.jobs.imtrends.settings import MAX_RADIUS, Rank
from dmtool.jobs.imtrends.sightings import month_name, month_number
from dmtool.jobs.imtrends.table import month_names

_PICTURE = {"width": "i4", "height": "i4", "hash": "u8"}
_FIGURES = ("cluster", "count", "hosts", "rising")
MEMBERS = {"url": "string", "month": "string", "cluster": "i4", **_PICTURE}
GROUPS = {"month": "string", **dict.fromkeys(_FIGURES, "i4"), "url": "string", **_PICTURE}


def write_tables(engine: Engine, trends: Trends, folder: Path) -> None:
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
        for batch in self._batches("members", month, ["url", "month", "cluster"]):
            yield (
                batch if cluster is None else batch.filter(batch["cluster"].to_numpy() == cluster)
            ).to_pydict()

    def top(self, month: str | None, rank: str, count: int) -> Iterator[dict[str, list[Any]]]:
        """Each month's best."""
        require(count >= 1, "--limit must be at least 1")
        require(rank in get_args(Rank), f"the rank must be one of {', '.join(get_args(Rank))}")
        best: dict[str, Any] = {}
        for batch in self._batches("groups", month, list(GROUPS)[:-1]):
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

    def history(self, picture: Picture, radius: int | None) -> dict[str, list[Any]]:
        """Month by month, the clusters that have a member near this picture, the nearest first."""
        radius = self.about["radius"] if radius is None else radius
        require(0 <= radius <= MAX_RADIUS, f"--radius must be from 0 to {MAX_RADIUS}")
        hash = getattr(hashes_of([picture]), self.about["hash"])[0]
        distances: dict[int, int] = {}
        for batch in self._batches("members", None, ["cluster", "hash"]):
            bits = np.bitwise_count(batch["hash"].to_numpy() ^ hash)
            for cluster, distance in zip(
                batch["cluster"].to_numpy()[bits <= radius].tolist(),
                bits[bits <= radius].tolist(),
                strict=True,
            ):
                distances[cluster] = min(distance, distances.get(cluster, 64))
        columns = ["month", "cluster", "count", "hosts", "url"]
        found = [
            row
            for b in self._batches("groups", None, columns)
            for row in b.filter(np.isin(b["cluster"], list(distances))).to_pylist()
        ]
        found = sorted(
            (row | {"distance": distances[row["cluster"]]} for row in found),
            key=lambda row: (row["distance"], row["cluster"]),
        )
        return {column: [row[column] for row in found] for column in (*columns[:-1], "distance", "url")}

    def _known_month(self, spelled: str) -> str:
        month, known = month_name(month_number(spelled)), list(self.about["months"])
        span = f"its months run from {known[0]} to {known[-1]}" if known else "it is empty"
        require(month in known, f"--month {spelled}: the crawl has no images from then; {span}")
        return month

    def _batches(self, table: str, month: str | None, columns: list[str]) -> Iterator[Any]:
        month = None if month is None else self._known_month(month)
        path = str(self._content / f"{table}.parquet")
        for batch in read_batches(path, columns):
            yield (
                batch
                if month is None
                else batch.filter(batch["month"].to_numpy(zero_copy_only=False) == month)
            )
