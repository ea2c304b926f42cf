"""Reads a folder of trends, and answers questions from its tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import pyarrow as pa

from dmtool.engine import Engine
from dmtool.errors import InputError, require
from dmtool.io import Strings
from dmtool.io.formats.arrow_columns import ArrowColumn
from dmtool.io.formats.parquet import read_batches
from dmtool.io.parquet_output import arrow_strings
from dmtool.io.sources import blaming_input
from dmtool.jobs.imtrends.dates import NO_MONTH, month_name, parse_month
from dmtool.jobs.imtrends.images import ImagePart, Images
from dmtool.jobs.imtrends.layout import GROUP_COLUMNS, GROUP_FIGURES, LAYOUT, MEMBER_COLUMNS
from dmtool.jobs.imtrends.rows import IMAGE, new_rows
from dmtool.jobs.imtrends.settings import Grouping, MonthBy, Rank
from dmtool.jobs.imtrends.table import read_tables
from dmtool.jobs.imtrends.trends import best_groups
from dmtool.jobs.imtrends.urls import without_logins
from dmtool.kernels.hashing import combine
from dmtool.options import Options
from dmtool.store import ManifestFolder

# Some records, as a list of values for each column.
ColumnLists = dict[str, list[Any]]


@dataclass(frozen=True)
class Summary:
    """How many images, months and clusters a folder has."""

    images: int
    months: int
    clusters: int


class SavedTrends:
    """A folder of trends that an earlier run wrote.

    Attributes:
        summary: Its figures.
        images_by_month: The number of images of each month that has any, by the month's name, in order.
        grouping: How it was grouped.
        month_by: What its images were dated by, or None for the default.
        was_added_to: Whether `--add-to` has put images into it, or None if the release that wrote it does not say.
    """

    def __init__(self, name: str) -> None:
        """Read the folder's manifest, and refuse a folder that has none."""
        folder = ManifestFolder(name, LAYOUT)
        manifest = folder.read_manifest()
        if manifest is None:
            raise InputError(f"{name}: not a folder of trends, since it has no {LAYOUT.manifest_name}")
        fields = manifest.fields
        with blaming_input(str(folder.manifest_path)):
            self.images_by_month: dict[str, int] = fields["months"]
            self.summary = Summary(fields["images"], len(self.images_by_month), fields["clusters"])
            self.grouping = Grouping(fields["method"], fields["hash"], fields["radius"], fields["seed"])
            self.month_by: MonthBy | None = fields["month_by"]
            self.was_added_to: bool | None = fields["added_to"]
        self._has_table_of_images = manifest.written_version != 1
        self._content = Path(name, fields["content"])
        self._file_names: list[str] = fields["files"]

    def members(self, month: str | None, cluster: int | None) -> Iterator[ColumnLists]:
        """Yield the `url`, `month` and `cluster` of images, in batches. A month or a cluster of None means all."""
        cluster_count = self.summary.clusters
        require(
            cluster is None or 0 <= cluster < cluster_count,
            f"--cluster {cluster}: the {cluster_count:,} clusters count from 0",
        )
        for batch in self.batches("members", ["url", "month", "cluster"], month):
            if cluster is not None:
                batch = batch.filter(batch["cluster"].to_numpy() == cluster)
            yield batch.to_pydict()

    def top(self, month: str | None, rank: Rank, limit: int) -> Iterator[ColumnLists]:
        """Yield the best groups of one month, or of each month in turn, with every column but their hash."""
        require(limit >= 1, "--limit must be at least 1")
        require(rank in get_args(Rank), f"the rank must be one of {', '.join(get_args(Rank))}")
        columns = [name for name in GROUP_COLUMNS if name != "hash"]
        best_by_month: dict[str, pa.RecordBatch] = {}
        for batch in self.batches("groups", columns, month):
            months = batch["month"].dictionary_encode()
            for code, name in enumerate(months.dictionary.to_pylist()):
                groups = batch.filter(months.indices.to_numpy() == code)
                if name in best_by_month:
                    groups = pa.concat_batches([best_by_month[name], groups])
                best_by_month[name] = _best_of(groups, rank, limit)
        for groups in best_by_month.values():
            yield groups.to_pydict()

    def thumbnails(self) -> list[Path]:
        """Return the paths of the thumbnails that the folder lists and still has."""
        listed = [self._content / name for name in self._file_names if name.endswith(".jpg")]
        return [path for path in listed if path.exists()]

    def read_images(self, engine: Engine) -> list[ImagePart]:
        """Read the folder's images into scratch, with their clusters, so that more can be added to them."""
        if self._has_table_of_images:
            engine.require_shared([self._path_of("images")])
            return read_tables(engine, [self._path_of("images")], Options(), keep_clusters=True)
        return self.read_members(engine)

    def read_members(self, engine: Engine) -> list[ImagePart]:
        """Read the folder's images into scratch, with their clusters and one hash, but without their descriptors."""
        return [
            self._part_of_members(engine, batch) for batch in self.batches("members", list(MEMBER_COLUMNS))
        ]

    def count_missing_from(self, images: Images) -> int:
        """Return how many of the folder's images a crawl lacks, by their URLs and months."""
        rows = images.rows.load()
        keys = images.urls.load().hashes()
        combine(keys, rows["month"].astype(np.uint64))

        wanted_keys = [np.empty(0, np.uint64)]
        for batch in self.batches("members", ["url", "month"]):
            wanted_keys.append(Strings.of(batch["url"].to_pylist()).hashes())
            combine(wanted_keys[-1], np.array(list(map(parse_month, batch["month"].to_pylist())), np.uint64))
        return int(np.count_nonzero(~np.isin(np.concatenate(wanted_keys), keys[rows["state"] == IMAGE])))

    def batches(
        self, table: str, columns: Sequence[str], month: str | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield some columns of the table "images", "members" or "groups". With a month, yield only its rows."""
        if month is not None:
            month = self._known_month(month)
        for batch in read_batches(self._path_of(table), list(columns)):
            if month is not None:
                batch = batch.filter(batch["month"].to_numpy(zero_copy_only=False) == month)
            yield _without_logins(batch)

    def _part_of_members(self, engine: Engine, members: pa.RecordBatch) -> ImagePart:
        """Make rows from what the table of members knows: each image's URL, month, size, cluster and one hash."""
        rows = new_rows(len(members))
        for name in ("cluster", "width", "height"):
            rows[name] = members[name].to_numpy()
        rows[self.grouping.hash] = members["hash"].to_numpy()
        rows["month"] = [parse_month(name) for name in members["month"].to_pylist()]
        rows["crawl_month"] = NO_MONTH
        rows["state"] = IMAGE
        urls = Strings.of(members["url"].to_pylist())
        unknown_source = ("", "")
        return ImagePart.store(engine.scratch, rows, urls, [unknown_source], records=len(rows))

    def _path_of(self, table: str) -> str:
        return str(self._content / f"{table}.parquet")

    def _known_month(self, spelling: str) -> str:
        """Return the name of a month as the tables spell it, and refuse a month that has no images."""
        month = month_name(parse_month(spelling))
        known = list(self.images_by_month)
        hint = f"its months run from {known[0]} to {known[-1]}" if known else "it is empty"
        require(month in known, f"--month {spelling}: the crawl has no images from then; {hint}")
        return month


def _without_logins(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Return a batch with no user or password in its URLs. Earlier releases saved those."""
    if "url" not in batch.schema.names:
        return batch
    urls = arrow_strings(without_logins(ArrowColumn(np.arange(len(batch)), batch["url"]).texts()))
    return batch.set_column(batch.schema.get_field_index("url"), "url", urls)


def _best_of(groups: pa.RecordBatch, rank: Rank, limit: int) -> pa.RecordBatch:
    figures = np.rec.fromarrays(
        [groups[name] for name in GROUP_FIGURES], dtype=[(name, "i4") for name in GROUP_FIGURES]
    )
    return groups.take(best_groups(figures, rank, limit))
