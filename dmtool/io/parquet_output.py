"""One Parquet file from pieces that workers encode.

Each piece is written as a whole Parquet file. Its pages go to the output as they are, and its row groups into one
footer, with their offsets moved. Arrow cannot move them, so the footer, which is in Thrift's compact protocol,
is edited here.
"""

import io
import json
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from dmtool.engine import Array, Engine
from dmtool.errors import require
from dmtool.io.formatting import Table
from dmtool.io.output import Output, without_figures
from dmtool.io.sources import PARQUET_MAGIC
from dmtool.io.strings import Strings

Struct = dict[int, list[Any]]  # By field number: its Thrift type and its value.

TRUE, FALSE, BYTE, I16, I32, I64, DOUBLE, BINARY, LIST, SET, MAP, STRUCT = range(1, 13)
# Field numbers in parquet.thrift: of FileMetaData, RowGroup, ColumnChunk and ColumnMetaData.
NUM_ROWS, ROW_GROUPS = 3, 4
COLUMNS, GROUP_ROWS, GROUP_OFFSET, ORDINAL = 1, 3, 5, 7
CHUNK_OFFSET, META_DATA = 2, 3
PAGE_OFFSETS = 9, 10, 11


class ParquetWriter:
    def __init__(self, output: Output, schema: Any, **options: Any) -> None:
        """`options` are Arrow's for writing."""
        self._output, self._encode = output, partial(_encoded, schema, options)
        self._pieces: list[tuple[int, bytes]] = []
        output.write(PARQUET_MAGIC)

    def write(self, table: Table, gaps: Sequence[int] | Array = ()) -> None:
        pages, piece = self._encode(arrow_table(table, gaps))
        self._output.write(pages)
        self._pieces.append(piece)

    def write_pieces(
        self, engine: Engine, make: Callable[[Any], tuple[Any, Any]], tasks: Iterable[Any], phase: str = "Writing",
        observe: Callable[[Any], object] = bool,
    ) -> None:  # fmt: skip
        """`make(task)` gives an Arrow table or a dict of its columns, and any figures for `observe`."""

        def note(figures: tuple[tuple[int, bytes], Any]) -> None:
            self._pieces.append(figures[0])
            observe(figures[1])

        self._output.write_pieces(engine, partial(_piece, self._encode, make), tasks, phase, note)

    def close(self) -> None:
        footer, groups, size = _read_struct(io.BytesIO(self._encode(None)[1][1])), [], 0
        for length, encoded in self._pieces:
            for group in _read_struct(io.BytesIO(encoded))[ROW_GROUPS][1][1]:
                group.pop(ORDINAL, None)
                chunks = group[COLUMNS][1][1]
                offsets = [group.get(GROUP_OFFSET), *(chunk.get(CHUNK_OFFSET) for chunk in chunks)]
                for offset in offsets + [
                    chunk[META_DATA][1].get(page) for chunk in chunks for page in PAGE_OFFSETS
                ]:
                    if offset and offset[1]:
                        offset[1] += size
                groups.append(group)
            size += length
        footer[ROW_GROUPS][1], footer[NUM_ROWS][1] = (
            (STRUCT, groups),
            sum(group[GROUP_ROWS][1] for group in groups),
        )
        ending = _thrift(STRUCT, footer)
        self._output.write(ending + len(ending).to_bytes(4, "little") + PARQUET_MAGIC)


def write_parquet(
    engine: Engine,
    output: Output,
    schema: Any,
    make: Callable[[Any], Any],
    tasks: Iterable[Any],
    **options: Any,
) -> None:
    writer = ParquetWriter(output, schema, **options)
    writer.write_pieces(engine, partial(without_figures, make), tasks)
    writer.close()


def write_arrow(output: Output, schema: Any, tables: Iterable[Any], is_stream: bool) -> None:
    """One of Arrow's own files or streams."""
    sink = pa.PythonFile(SimpleNamespace(write=output.write, closed=False), mode="w")
    with (pa.ipc.new_stream if is_stream else pa.ipc.new_file)(sink, schema) as writer:
        for table in tables:
            writer.write(table.cast(schema))


def arrow_table(table: Table, gaps: Sequence[int] | Array = ()) -> Any:
    """A row of a matrix is a list. A row of nulls goes before each row of `gaps`."""
    columns = {name: column for name, column in table.items() if column is not None}
    for name, column in columns.items():
        if isinstance(column, Strings):
            columns[name] = arrow_strings(column)
        elif getattr(column, "ndim", 1) == 2:
            columns[name] = pa.ListArray.from_arrays(
                np.arange(len(column) + 1) * column.shape[1], column.reshape(-1)
            )
    whole = pa.table(columns)
    rows = np.insert(np.arange(len(whole)), gaps, -1) if len(gaps) else None
    return whole if rows is None else whole.take(pa.array(rows, mask=rows < 0))


def write_stored_table(
    engine: Engine,
    output: Output,
    kind: str,
    version: int,
    columns: dict[str, str],
    make: Callable[[Any], Any],
    tasks: Iterable[Any],
) -> None:
    """One of dmtool's own formats, which names its kind and version. URLs and hashes seldom repeat."""
    about = {"dmtool": json.dumps({"kind": kind, "format_version": version})}
    schema = pa.schema({name: pa.type_for_alias(type) for name, type in columns.items()}, about)
    repetitive = [name for name, type in columns.items() if name != "url" and type not in ("u8", "binary")]
    codecs = {name: "zstd" if type == "binary" else "snappy" for name, type in columns.items()}
    write_parquet(engine, output, schema, make, tasks, use_dictionary=repetitive, compression=codecs)


def arrow_strings(strings: Strings, is_null: Array | None = None) -> Any:
    strings = strings.packed()
    require(len(strings.data) < 2**31, "the texts of one batch of rows are over the limit of 2 GiB")
    buffers = [np.append(0, strings.ends).astype(np.int32), strings.data]
    buffers += [] if is_null is None else [np.packbits(~is_null, bitorder="little")]
    return pa.StringArray.from_buffers(len(strings), *map(pa.py_buffer, buffers))


def arrow_numbers(values: Array, is_null: Array | None = None) -> Any:
    """`pa.array` would import pandas, if it is there, which takes a quarter of a second."""
    validity = None if is_null is None else pa.py_buffer(np.packbits(~is_null, bitorder="little"))
    buffers = [validity, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def _piece(
    encode: Callable[[Any], Any], make: Callable[[Any], tuple[Any, Any]], task: Any
) -> tuple[Any, Any]:
    table, figures = make(task)
    pages, piece = encode(table)
    return pages, (piece, figures)


def _encoded(schema: Any, options: dict[str, Any], table: Any) -> tuple[Any, tuple[int, bytes]]:
    """The pages; and their length and the footer."""
    with pq.ParquetWriter(
        sink := pa.BufferOutputStream(), schema, write_page_index=False, **options
    ) as writer:
        if table is not None and len(table := pa.table(table)):
            writer.write_table(table.select(schema.names).cast(schema))
    whole = memoryview(sink.getvalue())
    end = len(whole) - 8 - int.from_bytes(whole[-8:-4], "little")
    return whole[len(PARQUET_MAGIC) : end], (end - len(PARQUET_MAGIC), bytes(whole[end:-8]))


def _read_struct(file: io.BytesIO) -> Struct:
    fields, number = {}, 0
    while header := file.read(1)[0]:
        number, type = number + (header >> 4) if header >> 4 else _read(file, I16), header & 15
        fields[number] = [type, None if type in (TRUE, FALSE) else _read(file, type)]
    return fields


def _read(file: io.BytesIO, type: int) -> Any:
    if type in (I16, I32, I64):
        zigzag = _read_varint(file)
        return zigzag >> 1 ^ -(zigzag & 1)
    if type == LIST:
        header = file.read(1)[0]
        return header & 15, [
            _read(file, header & 15) for _ in range(header >> 4 if header < 0xF0 else _read_varint(file))
        ]
    if type == STRUCT:
        return _read_struct(file)
    return file.read(_read_varint(file) if type == BINARY else 8 if type == DOUBLE else 1)


def _read_varint(file: io.BytesIO) -> int:
    byte = file.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(file) << 7


def _thrift(type: int, value: Any) -> bytes:
    if type in (I16, I32, I64):
        return _varint(value << 1 ^ value >> 63)
    if type == LIST:
        item_type, items = value
        header = bytes([min(len(items), 15) << 4 | item_type]) + _varint(len(items)) * (len(items) >= 15)
        return header + b"".join(_thrift(item_type, item) for item in items)
    if type == STRUCT:
        parts, last = [], 0
        for number, field in value.items():
            is_near = 0 < number - last < 16
            parts += [
                bytes([(number - last) * is_near << 4 | field[0]]),
                b"" if is_near else _thrift(I16, number),
            ]
            parts, last = [*parts, _thrift(*field)], number
        return b"".join(parts) + b"\0"
    return _varint(len(value)) + value if type == BINARY else value or b""


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
