"""Parquet files, read by row group. Arrow starts no threads here, so workers can still be forked."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dmtool.errors import InputError, require, require_version
from dmtool.formats.columns import Header
from dmtool.formats.lines import Tally
from dmtool.formats.source import reading
from dmtool.formats.strings import Strings
from dmtool.locations import is_url, open_binary
from dmtool.storage import Array

BATCH_BYTES = 8 << 20


@dataclass(frozen=True)
class RowGroups:
    name: str
    path: str
    groups: range

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[tuple[Any, Tally]]:
        """Batches of bounded size, however large a row group is."""
        with reading(self.name), _open(self.path) as file:
            groups = [file.metadata.row_group(group) for group in self.groups]
            row_bytes = max(_unpacked_bytes(group) / max(group.num_rows, 1) for group in groups)
            size = int(BATCH_BYTES / (row_bytes + 1)) + 1
            wanted = None if columns is None else list(dict.fromkeys(columns))
            for index, batch in enumerate(
                file.iter_batches(size, list(self.groups), wanted, use_threads=False)
            ):
                yield batch, Tally(self.name, index == self.groups[0] == 0, len(batch), "row")


class ParquetFile:
    def __init__(self, path: str, name: str) -> None:
        with reading(name), _open(path) as file:
            self.schema, metadata = file.schema_arrow, file.metadata
            index = [
                each
                for each in (self.schema.pandas_metadata or {}).get("index_columns", [])
                if isinstance(each, str)
            ]
        self.header = Header(name, len(self.schema), tuple(self.schema.names), index=tuple(index))
        self.splits: list[RowGroups] = []
        first = size = 0
        for group in range(metadata.num_row_groups):
            size += _unpacked_bytes(metadata.row_group(group))
            if size >= BATCH_BYTES or (size and group == metadata.num_row_groups - 1):
                self.splits.append(RowGroups(name, path, range(first, group + 1)))
                first, size = group + 1, 0

    def require_format(self, kind: str, version: int) -> None:
        about = json.loads((self.schema.metadata or {}).get(b"dmtool", b"{}"))
        require(about.get("kind") == kind, f"{self.header.source}: not a dmtool table of {kind}")
        require_version(self.header.source, about.get("format_version"), version)


@contextmanager
def table_writer(file: BinaryIO, schema: Any, kind: str, version: int) -> Iterator[Callable[..., None]]:
    """Gives a function that writes one row group from named columns."""
    schema = schema.with_metadata({"dmtool": json.dumps({"kind": kind, "format_version": version})})
    repetitive = [
        name for name in schema.names if name != "url" and not pa.types.is_uint64(schema.field(name).type)
    ]
    with pq.ParquetWriter(file, schema, use_dictionary=repetitive) as writer:
        yield lambda **columns: writer.write_table(pa.table(columns, schema)) if len(columns["url"]) else None


def copy_rows(files: list[tuple[str, str]], is_kept: Array, target: BinaryIO) -> None:
    """Some rows of the files, given by path and name, into one."""
    tables, first = [ParquetFile(*file) for file in files], 0
    with pq.ParquetWriter(target, tables[0].schema) as writer:
        for table in tables:
            require(
                table.schema == tables[0].schema,
                f"{table.header.source} has other columns than {files[0][1]}",
            )
            for batch, _ in (batch for split in table.splits for batch in split.batches()):
                writer.write_batch(batch.filter(is_kept[first : first + len(batch)]))
                first += len(batch)


def arrow_strings(strings: Strings) -> Any:
    require(len(strings.data) < 2**31, "the texts of one batch of rows are over the limit of 2 GiB")
    buffers = pa.py_buffer(strings.offsets.astype(np.int32)), pa.py_buffer(strings.data)
    return pa.StringArray.from_buffers(len(strings), *buffers)


def plain(column: Any) -> Any:
    """Without an extension type, such as Arrow's tensors."""
    return getattr(column, "storage", column)


def is_list(kind: Any) -> bool:
    kind = getattr(kind, "storage_type", kind)
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def is_numeric(kind: Any) -> bool:
    return any(
        test(kind)
        for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
    )


def numbers(column: Any) -> Array:
    """A null becomes NaN."""
    return column.cast(pa.float32() if column.type == pa.float32() else pa.float64(), safe=False).to_numpy(
        zero_copy_only=False
    )


def inner_columns(column: Any) -> dict[object, Any]:
    """A struct's fields by name, a list's places from 1, or under None the column itself. Short lists give nulls."""
    if pa.types.is_struct(column.type):
        return dict(zip((field.name for field in column.type), column.flatten(), strict=True))
    if not is_list(column.type):
        return {None: column}
    lengths = plain(column).value_lengths().fill_null(0).to_numpy()
    values, starts = plain(column).flatten(), lengths.cumsum() - lengths
    return {
        at + 1: values.take(pa.array(starts + at, mask=lengths <= at))
        for at in range(int(np.median(lengths)))
    }


def strings(column: Any, name: str) -> Strings:
    """A null becomes the empty string, and a list its items with a unit separator between them."""
    try:
        if is_list(column.type):
            import pyarrow.compute as pc

            column = pc.binary_join(column.cast(pa.large_list(pa.string())), "\x1f")
        text = column.cast(pa.large_string()).fill_null("")
    except pa.ArrowException:
        raise InputError(f"{name}: a column of {column.type} cannot be read as text") from None
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64)[text.offset : text.offset + len(text) + 1]
    return Strings(np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]].copy(), bounds - bounds[0])


@contextmanager
def _open(location: str) -> Iterator[Any]:
    with open_binary(location) if is_url(location) else pa.OSFile(location) as file:
        yield pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)


def _unpacked_bytes(group: Any) -> int:
    """An estimate: the stated size is that of the encoded values, which may be far less."""
    return max(group.total_byte_size, 8 * sum(group.column(c).num_values for c in range(group.num_columns)))
