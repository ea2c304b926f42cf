"""Parquet files, and Arrow's tables in memory. Arrow starts no threads here, so workers can still be forked."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dmtool.engine import Array, Scratch, Shared, offsets_of
from dmtool.errors import InputError, require, require_version
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import LIST, MISSING, NUMBER, OBJECT, TEXT, Cells, Column
from dmtool.io.schema import NUMBERS, OTHERS, TEXTS, VECTORS, Schema
from dmtool.io.sources import Source, reading
from dmtool.io.splits import SMALL_BYTES, Shard, SmallFile, Split
from dmtool.io.strings import Strings
from dmtool.kernels.bits import PADDING
from dmtool.locations import is_url, open_binary

BATCH_BYTES = 8 << 20


class Arrow(Column):
    def __getitem__(self, which: Array) -> Self:
        return replace(self, rows=self.rows[which], values=self.values.take(np.arange(len(self))[which]))

    def kinds(self) -> Array:
        """A null number is NaN and a null text is empty, as an empty cell of a text table is."""
        type = self.values.type
        if _is_list(type) or pa.types.is_struct(type):
            return np.where(self.values.is_null(), MISSING, LIST if _is_list(type) else OBJECT)
        return np.full(len(self), NUMBER if _is_numeric(type) else TEXT)

    def numbers(self) -> Array:
        if not _is_numeric(self.values.type):
            return Cells(self.rows, self.texts()).numbers()
        type = pa.float32() if self.values.type == pa.float32() else pa.float64()
        return self.values.cast(type, safe=False).to_numpy(zero_copy_only=False)

    def texts(self) -> Strings:
        """A null is empty, and a list its items with a line break between them."""
        values = self.values
        try:
            if _is_list(values.type):
                import pyarrow.compute as pc

                values = pc.binary_join(values.cast(pa.large_list(pa.string())), "\n")
            values = values.cast(pa.large_string()).fill_null("")
        except pa.ArrowException:
            raise InputError(f"a column of {values.type} cannot be read as text") from None
        _, offsets, data = values.buffers()
        bounds = np.frombuffer(offsets, np.int64)[values.offset : values.offset + len(values) + 1]
        text = np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]]
        return Strings.at(np.pad(text, (0, PADDING)), bounds - bounds[0])

    def items(self) -> tuple[Array, Column]:
        if not _is_list(self.values.type):
            return Cells(self.rows, self.texts()).items()
        lengths = self.values.value_lengths().fill_null(0).to_numpy()
        return offsets_of(lengths), Arrow(np.repeat(self.rows, lengths), self.values.flatten())

    def fields(self) -> dict[str, Column]:
        columns = zip(self.values.type, self.values.flatten(), strict=True)
        return {field.name: Arrow(self.rows, values) for field, values in columns}


@dataclass(frozen=True)
class ArrowSplit(Split):
    def tables(self, columns: Sequence[int] | None = None) -> Iterator[Any]:
        """Arrow's record batches, with these columns at least."""
        raise NotImplementedError

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        names, first = self.schema.names or (), 0
        for table in self.tables([*request.numbers, *request.columns]):
            batch = Batch(self.schema, first + np.arange(len(table)) if only is None else only)
            first, table = first + len(table), table if only is None else table.take(only)
            # Without an extension type, such as Arrow's tensors.
            columns = {
                c: Arrow.of(getattr(table[names[c]], "storage", table[names[c]]))
                for c in {*request.numbers, *request.columns}
            }
            batch.columns = {column: columns[column] for column in request.columns}
            if request.numbers:
                batch.numbers = np.stack([columns[column].numbers() for column in request.numbers], axis=1)
            yield batch


@dataclass(frozen=True)
class RowGroups(ArrowSplit):
    path: str
    groups: range

    def tables(self, columns: Sequence[int] | None = None) -> Iterator[Any]:
        """Of bounded size, however large a row group is."""
        with reading(self.shards[0].name), _open(self.path) as file:
            groups = [file.metadata.row_group(group) for group in self.groups]
            size = int(BATCH_BYTES / (max(_unpacked_bytes(g) / max(g.num_rows, 1) for g in groups) + 1)) + 1
            wanted = None if columns is None else list({(self.schema.names or ())[c]: 0 for c in columns})
            yield from file.iter_batches(size, list(self.groups), wanted, use_threads=False)

    def held(self, scratch: Scratch, columns: Sequence[int] | None) -> list[Split]:
        name, _, first = self.shards[0]
        splits: list[Split] = []
        for table in self.tables(columns):
            splits.append(StoredTable(self.schema, (Shard(name, 0, first),), scratch.share(table)))
            first = (first or 1) + len(table)
        return splits


@dataclass(frozen=True)
class StoredTable(ArrowSplit):
    table: Shared[Any]

    def tables(self, columns: Sequence[int] | None = None) -> Iterator[Any]:
        yield self.table.load()


def split_file(scratch: Scratch, source: Source, may_join: bool = False) -> Iterator[Split | SmallFile]:
    path = source.as_file(scratch)
    with reading(source.name), _open(path) as file:
        schema, metadata = schema_of(file.schema_arrow, source.name), file.metadata
        groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        sizes = list(map(_unpacked_bytes, groups))
        if (may_join and sum(sizes) < SMALL_BYTES) or not metadata.num_rows:
            yield SmallFile(schema, Shard(source.name), file.read(use_threads=False), sum(sizes), _joined)
            return
    start, first_row = 0, 1
    for stop in range(1, len(groups) + 1):
        rows = sum(group.num_rows for group in groups[start:stop])
        if rows and (sum(sizes[start:stop]) >= BATCH_BYTES or stop == len(groups)):
            yield RowGroups(schema, (Shard(source.name, 0, first_row),), path, range(start, stop))
            start, first_row = stop, first_row + rows


def split_table(table: Any, name: str, scratch: Scratch) -> list[Split]:
    """Of one in memory."""
    schema, step = schema_of(table.schema, name), int(len(table) * BATCH_BYTES / 2 / (table.nbytes + 1)) + 1
    return [
        _joined(
            scratch,
            schema,
            (Shard(name, 0, start + 1),),
            [table.take(np.arange(start, min(start + step, len(table))))],
        )
        for start in range(0, max(len(table), 1), step)
    ]


def read_batches(path: str, columns: list[str]) -> Iterator[Any]:
    """For a question that one process answers."""
    with reading(path), _open(path) as file:
        yield from file.iter_batches(columns=columns, use_threads=False)


def schema_of(fields: Any, name: str) -> Schema:
    index = [
        column
        for column in (fields.pandas_metadata or {}).get("index_columns", [])
        if isinstance(column, str)
    ]
    return Schema(
        name,
        "parquet",
        len(fields),
        tuple(fields.names),
        "".join(map(_type_letter, fields.types)),
        index=tuple(index),
        details=fields.to_string(show_field_metadata=False, show_schema_metadata=False),
        about=(fields.metadata or {}).get(b"dmtool", b"{}").decode(),
    )


def require_format(schema: Schema, kind: str, version: int) -> None:
    about = json.loads(schema.about)
    require(about.get("kind") == kind, f"{schema.source}: not a dmtool table of {kind}")
    require_version(schema.source, about.get("format_version"), version)


def _joined(scratch: Scratch, schema: Schema, shards: tuple[Shard, ...], tables: list[Any]) -> Split:
    batches = [batch for table in tables for batch in table.to_batches()]
    whole = pa.concat_batches(batches) if batches else pa.RecordBatch.from_pylist([], tables[0].schema)
    return StoredTable(schema, shards, scratch.share(whole))


def _is_list(type: Any) -> bool:
    return pa.types.is_list(type) or pa.types.is_large_list(type) or pa.types.is_fixed_size_list(type)


def _is_numeric(type: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(type) for test in tests)


def _type_letter(type: Any) -> str:
    type = getattr(type, "storage_type", type)
    if _is_list(type) or pa.types.is_struct(type):
        return VECTORS if _is_list(type) and _is_numeric(type.value_type) else OTHERS
    return NUMBERS if _is_numeric(type) else TEXTS


@contextmanager
def _open(location: str) -> Iterator[Any]:
    with open_binary(location) if is_url(location) else pa.OSFile(location) as file:
        yield pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)


def _unpacked_bytes(group: Any) -> int:
    """An estimate: the stated size is that of the encoded values, which may be far less."""
    return max(group.total_byte_size, 8 * sum(group.column(c).num_values for c in range(group.num_columns)))
