"""Reads Parquet files, a few row groups to a split. Arrow starts no threads here, so workers can still be forked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dmtool.engine import Scratch
from dmtool.io.formats.arrow import BATCH_BYTES, ArrowSplit, StoredTable, schema_of, store_tables
from dmtool.io.formats.columnar import PARQUET, Parquet
from dmtool.io.sniff.sample import SAMPLE_LINES
from dmtool.io.sniff.types import ID_NAME
from dmtool.io.sources import Source, blaming_input
from dmtool.io.splits import SMALL_BYTES, Shard, SmallFile, Split
from dmtool.locations import is_url, open_binary

# With a buffer, Arrow reads a column a page at a time, and not a row group's worth at once.
_READ_BUFFER_BYTES = 1 << 16

# What a decoded value is taken to need at least, however well it was encoded.
_DECODED_VALUE_BYTES = 8


@dataclass(frozen=True)
class RowGroups(ArrowSplit):
    """Consecutive row groups of a Parquet file.

    Attributes:
        path: The file's path or URL.
        groups: The numbers of the row groups.
        unpacked_bytes: About how large they are once decoded.
    """

    path: str
    groups: range
    unpacked_bytes: int

    @property
    def size(self) -> int:
        return self.unpacked_bytes

    def tables(self, columns: Sequence[int] | None = None) -> Iterator[Any]:
        """Yield record batches of a bounded size, however large a row group is."""
        with blaming_input(self.shards[0].name), _open(self.path) as file:
            groups = [file.metadata.row_group(group) for group in self.groups]
            row_bytes = max(_unpacked_bytes(group) / max(group.num_rows, 1) for group in groups)
            yield from self._decode(file, columns, batch_rows=int(BATCH_BYTES / (row_bytes + 1)) + 1)

    def first_rows(self, columns: Sequence[int], count: int) -> Any:
        with _open(self.path) as file:
            return next(self._decode(file, columns, batch_rows=count))

    def arrow_schema(self) -> Any:
        with blaming_input(self.shards[0].name), _open(self.path) as file:
            return file.schema_arrow

    def held(self, scratch: Scratch, columns: Sequence[int] | None) -> list[Split]:
        if columns is not None:
            columns = [column for column in columns if column < self.schema.stored_width]
        shard = self.shards[0]
        splits: list[Split] = []
        for table in self.tables(columns):
            splits.append(StoredTable(self.schema, (shard,), scratch.store_object(table)))
            shard = shard._replace(first=(shard.first or 1) + len(table), is_start=False)
        return splits

    def _decode(self, file: Any, columns: Sequence[int] | None, batch_rows: int) -> Iterator[Any]:
        """Return the record batches of these columns, or of all, from the open file."""
        wanted = None
        if columns is not None:
            names = self.schema.names or ()
            wanted = list(dict.fromkeys(names[column] for column in columns))
        return file.iter_batches(batch_rows, list(self.groups), wanted, use_threads=False)


def split_parquet(scratch: Scratch, source: Source, may_join: bool) -> Iterator[Split | SmallFile]:
    """Cut a Parquet file into splits. An empty one is held in memory, as is a small one that `may_join` others."""
    path = source.as_file(scratch)
    with blaming_input(source.name), _open(path) as file:
        arrow_schema = file.schema_arrow
        schema = schema_of(arrow_schema, source.name, _sample_of_ids(file, arrow_schema.names))
        metadata = file.metadata
        groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        sizes = [_unpacked_bytes(group) for group in groups]
        whole_file = Shard(source.name, stored_as=_format_like(groups))
        if (may_join and sum(sizes) < SMALL_BYTES) or not metadata.num_rows:
            yield SmallFile(schema, (whole_file,), file.read(use_threads=False), sum(sizes), store_tables)
            return

    first_group = 0
    first_row = 1
    rows = 0
    size = 0
    for stop, group in enumerate(groups, 1):
        rows += group.num_rows
        size += sizes[stop - 1]
        if rows and (size >= BATCH_BYTES or stop == len(groups)):
            shard = whole_file._replace(first=first_row, is_start=first_row == 1)
            yield RowGroups(schema, (shard,), path, range(first_group, stop), size)
            first_group = stop
            first_row += rows
            rows = 0
            size = 0


def read_batches(path: str, columns: list[str]) -> Iterator[Any]:
    """Yield these columns of a Parquet file as Arrow's record batches, in this process alone."""
    with blaming_input(path), _open(path) as file:
        yield from file.iter_batches(columns=columns, use_threads=False)


@contextmanager
def _open(location: str) -> Iterator[Any]:
    """Open a path or a URL as Arrow's `ParquetFile`."""
    with open_binary(location) if is_url(location) else pa.OSFile(location) as file:
        yield pq.ParquetFile(file, buffer_size=_READ_BUFFER_BYTES, pre_buffer=False)


def _sample_of_ids(file: Any, names: Sequence[str]) -> Any:
    """Return the first rows of the columns that may be ids by their names, or None if there are none."""
    # Jobs take a column that is named just `id` for an id by that name alone, so most files need no sample.
    id_names = [name for name in names if ID_NAME.fullmatch(name) and name.lower() != "id"]
    if not id_names:
        return None
    return next(file.iter_batches(SAMPLE_LINES, columns=id_names, use_threads=False), None)


def _format_like(groups: Sequence[Any]) -> Parquet:
    """Return the format that compresses its pages as the first column of these row groups is compressed."""
    if not groups or not groups[0].num_columns:
        return PARQUET
    codec = groups[0].column(0).compression
    return Parquet("none" if codec == "UNCOMPRESSED" else codec)


def _unpacked_bytes(group: Any) -> int:
    """Estimate a row group's decoded size. The size that it states is of the encoded values, and may be far less."""
    value_count = sum(group.column(column).num_values for column in range(group.num_columns))
    return max(group.total_byte_size, _DECODED_VALUE_BYTES * value_count)
