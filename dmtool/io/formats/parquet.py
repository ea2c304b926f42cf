"""Parquet files, and Arrow's tables in memory. Arrow starts no threads here, so workers can still be forked."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dmtool.engine import Array, Scratch, StoredObject, offsets_of
from dmtool.errors import InputError, require, require_version
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import LIST, MISSING, NUMBER, OBJECT, TEXT, Cells, Column
from dmtool.io.schema import CATEGORIES, DATES, IDS, NUMBERS, OTHERS, TEXTS, VECTORS, Schema
from dmtool.io.sniff.sample import SAMPLE_LINES
from dmtool.io.sniff.types import ID_NAME, is_id
from dmtool.io.sources import Source, reading
from dmtool.io.splits import ARROW_FILE, ARROW_STREAM, SMALL_BYTES, Shard, SmallFile, Split
from dmtool.io.strings import Strings
from dmtool.kernels.bits import PADDING
from dmtool.locations import is_url, open_binary

BATCH_BYTES = 8 << 20

_LARGE_TYPES = dict.fromkeys([pa.string(), pa.string_view()], pa.large_string()) | dict.fromkeys(
    [pa.binary(), pa.binary_view()], pa.large_binary()
)


class Arrow(Column):
    def __getitem__(self, which: Array) -> Self:
        return replace(self, rows=self.rows[which], values=self.values.take(np.arange(len(self))[which]))

    def kinds(self) -> Array:
        """A null number is NaN and a null text is empty, as an empty cell of a text table is."""
        type = self.values.type
        if _is_list(type) or pa.types.is_struct(type):
            return np.where(
                self.values.is_null().to_numpy(zero_copy_only=False),
                MISSING,
                LIST if _is_list(type) else OBJECT,
            )
        return np.full(len(self), NUMBER if _is_numeric(type) else TEXT)

    def numbers(self) -> Array:
        if not _is_numeric(self.values.type):
            return Cells(self.rows, self.texts()).numbers()
        type = pa.float32() if self.values.type == pa.float32() else pa.float64()
        return self.values.cast(type, safe=False).to_numpy(zero_copy_only=False)

    def texts(self) -> Strings:
        """A null is empty, and a list its items with a line break after each."""
        values = self.values
        try:
            if _is_list(values.type):
                offsets, items = self.items()
                lines = Strings.side_by_side([items.texts()], ["", "\n"])
                return Strings.at(lines.data, np.append(0, lines.ends)[offsets])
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
        (items,) = without_views(pa.record_batch({"items": self.values.flatten()})).columns
        return offsets_of(lengths), Arrow(np.repeat(self.rows, lengths), items)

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
            positions, start, first = first + np.arange(len(table)), first, first + len(table)
            table = without_views(table)
            if only is not None:
                positions = only[(only >= start) & (only < first)]
                table = table.take(positions - start)
            batch = Batch(self.schema, positions)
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
    unpacked_bytes: int

    @property
    def size(self) -> int:
        return self.unpacked_bytes

    def tables(self, columns: Sequence[int] | None = None) -> Iterator[Any]:
        """Of bounded size, however large a row group is."""
        with reading(self.shards[0].name), _open(self.path) as file:
            groups = [file.metadata.row_group(group) for group in self.groups]
            size = int(BATCH_BYTES / (max(_unpacked_bytes(g) / max(g.num_rows, 1) for g in groups) + 1)) + 1
            wanted = None if columns is None else list({(self.schema.names or ())[c]: 0 for c in columns})
            yield from file.iter_batches(size, list(self.groups), wanted, use_threads=False)

    def held(self, scratch: Scratch, columns: Sequence[int] | None) -> list[Split]:
        shard, splits = self.shards[0], list[Split]()
        for table in self.tables(
            None
            if columns is None
            else [c for c in columns if c < self.schema.width - self.schema.partitions]
        ):
            splits.append(StoredTable(self.schema, (shard,), scratch.store_object(table)))
            shard = shard._replace(first=(shard.first or 1) + len(table), is_start=False)
        return splits


@dataclass(frozen=True)
class StoredTable(ArrowSplit):
    table: StoredObject[Any]

    @property
    def size(self) -> int:
        return self.table.whole.nbytes

    def discard(self) -> None:
        self.table.discard()

    def tables(self, columns: Sequence[int] | None = None) -> Iterator[Any]:
        yield self.table.load()


def split_file(scratch: Scratch, source: Source, may_join: bool = False) -> Iterator[Split | SmallFile]:
    path = source.as_file(scratch)
    with reading(source.name), _open(path) as file:
        fields, metadata = file.schema_arrow, file.metadata
        id_names = [name for name in fields.names if ID_NAME.fullmatch(name) and name.lower() != "id"]
        sample = (
            next(file.iter_batches(SAMPLE_LINES, columns=id_names, use_threads=False), None)
            if id_names
            else None
        )
        schema = schema_of(fields, source.name, sample)
        groups = [metadata.row_group(group) for group in range(metadata.num_row_groups)]
        sizes = list(map(_unpacked_bytes, groups))
        whole = Shard(source.name, container=groups[0].column(0).compression if groups and fields else "")
        if (may_join and sum(sizes) < SMALL_BYTES) or not metadata.num_rows:
            yield SmallFile(schema, (whole,), file.read(use_threads=False), sum(sizes), _joined)
            return
    start, first_row, rows, size = 0, 1, 0, 0
    for stop, group in enumerate(groups, 1):
        rows, size = rows + group.num_rows, size + sizes[stop - 1]
        if rows and (size >= BATCH_BYTES or stop == len(groups)):
            shard = whole._replace(first=first_row, is_start=first_row == 1)
            yield RowGroups(schema, (shard,), path, range(start, stop), size)
            start, first_row, rows, size = stop, first_row + rows, 0, 0


def split_table(
    table: Any, name: str, scratch: Scratch, first_row: int = 1, container: str = ""
) -> list[Split]:
    """Of one in memory."""
    table = without_views(table)
    schema, step = (
        schema_of(table.schema, name, table[:SAMPLE_LINES]),
        int(len(table) * BATCH_BYTES / 2 / (table.nbytes + 1)) + 1,
    )
    return [
        _joined(
            scratch,
            schema,
            (Shard(name, 0, first_row + start, is_start=first_row + start == 1, container=container),),
            [table.take(np.arange(start, min(start + step, len(table))))],
        )
        for start in range(0, max(len(table), 1), step)
    ]


def split_arrow(scratch: Scratch, source: Source) -> Iterator[Split]:
    """Arrow's own files and streams: Feather, and what Hugging Face's save_to_disk writes."""
    with reading(source.name), open_binary(source.as_file(scratch)) as file:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        container = ARROW_FILE if source.head.startswith(b"ARROW1") else ARROW_STREAM
        if container == ARROW_FILE:
            reader = pa.ipc.open_file(file, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = reader = pa.ipc.open_stream(file, options=options)
        held, first_row = [], 1
        for batch in itertools.chain(batches, [None]):
            held += [] if batch is None else [batch]
            if batch is None or sum(batch.nbytes for batch in held) >= BATCH_BYTES:
                table, held = pa.Table.from_batches(held, reader.schema), []
                yield from split_table(table, source.name, scratch, first_row, container)
                first_row += len(table)


def relaxed(type: Any) -> Any:
    """What types become that differ only in how they are stored: nullable, with large offsets, and no string views.

    A list view stays, since Arrow's cast from one loses its last row.
    """
    if pa.types.is_struct(type):
        return pa.struct({field.name: relaxed(field.type) for field in type})
    if pa.types.is_list(type) or pa.types.is_large_list(type):
        return pa.large_list(relaxed(type.value_type))
    if pa.types.is_fixed_size_list(type):
        return pa.list_(relaxed(type.value_type), type.list_size)
    if pa.types.is_dictionary(type):
        return relaxed(type.value_type)
    return _LARGE_TYPES.get(type, type)


def without_views(table: Any) -> Any:
    """Arrow cannot take or filter the rows of a string view."""
    if not any("_view" in str(type) for type in table.schema.types):
        return table
    return table.cast(
        pa.schema([field.with_type(relaxed(field.type)) for field in table.schema], table.schema.metadata)
    )


def read_batches(path: str, columns: list[str]) -> Iterator[Any]:
    """For a question that one process answers."""
    with reading(path), _open(path) as file:
        yield from file.iter_batches(columns=columns, use_threads=False)


def schema_of(fields: Any, name: str, sample: Any) -> Schema:
    """`sample` has some rows of the columns that are named like ids."""
    types = list(map(_type_letter, fields.types))
    for column, key in enumerate(fields.names) if sample else ():
        if (
            types[column] in (NUMBERS, TEXTS)
            and ID_NAME.fullmatch(key)
            and sample.schema.names.count(key) == 1
        ):
            types[column] = (
                IDS if is_id(key, [str(cell) for cell in sample[key].to_pylist()]) else types[column]
            )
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
        "".join(types),
        index=tuple(index),
        details=fields.to_string(show_field_metadata=False, show_schema_metadata=False),
        about=(fields.metadata or {}).get(b"dmtool", b"").decode(),
    )


def require_format(schema: Schema, kind: str, version: int) -> None:
    about = json.loads(schema.about or "{}")
    require(about.get("kind") == kind, f"{schema.source}: not a dmtool table of {kind}")
    require_version(schema.source, about.get("format_version"), version)


def _joined(scratch: Scratch, schema: Schema, shards: tuple[Shard, ...], tables: list[Any]) -> Split:
    if len(tables) > 1 and any("dictionary" in str(type) for type in tables[0].schema.types):
        tables = list(map(_with_wide_indices, tables))
    batches = [batch for table in tables for batch in table.to_batches()]
    whole = pa.concat_batches(batches) if batches else pa.RecordBatch.from_pylist([], tables[0].schema)
    return StoredTable(schema, shards, scratch.store_object(whole))


def _with_wide_indices(table: Any) -> Any:
    """Each file has a dictionary of its own, and together they may outgrow its indices."""
    types = [
        pa.dictionary(pa.int32(), type.value_type, type.ordered)
        if pa.types.is_dictionary(type)
        else relaxed(type)
        if "dictionary" in str(type)
        else type
        for type in table.schema.types
    ]
    return table.cast(pa.schema(map(pa.Field.with_type, table.schema, types), table.schema.metadata))


def _is_list(type: Any) -> bool:
    return isinstance(
        type, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    )


def _is_numeric(type: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(type) for test in tests)


def _type_letter(type: Any) -> str:
    type = getattr(type, "storage_type", type)
    if _is_list(type) or pa.types.is_struct(type):
        return VECTORS if _is_list(type) and _is_numeric(type.value_type) else OTHERS
    if pa.types.is_temporal(type) or pa.types.is_dictionary(type):
        return DATES if pa.types.is_temporal(type) else CATEGORIES
    return NUMBERS if _is_numeric(type) else TEXTS


@contextmanager
def _open(location: str) -> Iterator[Any]:
    with open_binary(location) if is_url(location) else pa.OSFile(location) as file:
        yield pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)


def _unpacked_bytes(group: Any) -> int:
    """An estimate: the stated size is that of the encoded values, which may be far less."""
    return max(group.total_byte_size, 8 * sum(group.column(c).num_values for c in range(group.num_columns)))
