"""The tables in a folder of trends, and the questions that they answer."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from dmtool.errors import require
from dmtool.formats.crawls.pictures import Picture
from dmtool.formats.crawls.records import month_name, month_number
from dmtool.formats.crawls.table import BATCH_ROWS, month_names
from dmtool.formats.folder import FORMAT_VERSION, read_manifest
from dmtool.formats.parquet import ParquetFile, arrow_strings, table_writer
from dmtool.jobs.imtrends.clusters import Trends, top
from dmtool.jobs.imtrends.hashing import hashes_of
from dmtool.jobs.imtrends.settings import MAX_RADIUS, Rank
from dmtool.storage import Array

_TEXT, _WHOLE = pa.string(), pa.int32()
_PLACE = {"width": _WHOLE, "height": _WHOLE, "hash": pa.uint64()}
MEMBERS = pa.schema({"url": _TEXT, "month": _TEXT, "cluster": _WHOLE, **_PLACE})
GROUPS = pa.schema(
    {"month": _TEXT, **dict.fromkeys(["cluster", "count", "hosts", "rising"], _WHOLE), "url": _TEXT, **_PLACE}
)


def write_tables(trends: Trends, folder: Path) -> None:
    rows, urls, members = trends.images.rows.load(), trends.images.urls, trends.members.load()

    def described(places: Array) -> dict[str, Any]:
        sizes = {name: rows[name][places] for name in ("width", "height")}
        return {
            "url": arrow_strings(urls.select(places)),
            "month": month_names(rows["month"][places]),
            **sizes,
        }

    with (
        open(folder / "groups.parquet", "wb") as groups_file,
        open(folder / "members.parquet", "wb") as members_file,
        table_writer(groups_file, GROUPS, "imtrends groups", FORMAT_VERSION) as write_groups,
        table_writer(members_file, MEMBERS, "imtrends members", FORMAT_VERSION) as write_members,
    ):
        for start in range(0, len(trends.groups), BATCH_ROWS):
            groups = trends.groups[start : start + BATCH_ROWS].load()
            write_groups(
                **described(groups["row"]),
                **{name: groups[name].copy() for name in ("cluster", "count", "hosts", "rising", "hash")},
            )
            clusters, own = np.repeat(groups["cluster"], groups["count"]), members[groups["first"][0] :]
            for at in range(0, len(clusters), BATCH_ROWS):
                places = own[at : min(at + BATCH_ROWS, len(clusters))]
                write_members(
                    **described(places),
                    cluster=clusters[at : at + BATCH_ROWS],
                    hash=rows[trends.settings.hash][places],
                )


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
        for batch in self._batches("groups", month, GROUPS.names[:-1]):
            names = batch["month"].dictionary_encode()
            for code, name in enumerate(names.dictionary.to_pylist()):
                own = pa.concat_batches([*best.get(name, []), batch.filter(names.indices.to_numpy() == code)])
                figures = np.rec.fromarrays(
                    [own[column] for column in GROUPS.names[1:5]], names=GROUPS.names[1:5]
                )
                best[name] = [own.take(top(figures, rank, count))]
        return (own.to_pydict() for (own,) in best.values())

    def history(self, picture: Picture, radius: int | None) -> dict[str, list[Any]]:
        """Month by month, the clusters that have a member near this picture, the nearest first."""
        radius = self.about["radius"] if radius is None else radius
        require(0 <= radius <= MAX_RADIUS, f"--radius must be from 0 to {MAX_RADIUS}")
        hash = hashes_of([picture])[self.about["hash"] == "phash"][0]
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
        for batch, _ in (
            batch for split in ParquetFile(path, path).splits for batch in split.batches(columns)
        ):
            yield (
                batch
                if month is None
                else batch.filter(batch["month"].to_numpy(zero_copy_only=False) == month)
            )
