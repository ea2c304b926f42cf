"""NumPy's .npy and .npz files, never unpickled. Plain float rows are used where they lie."""

import io
import json
import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from dmtool.engine import Array, Scratch, Stored
from dmtool.errors import InputError, require
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import Column
from dmtool.io.formats.sparse import split_sparse
from dmtool.io.schema import NUMBERS, TEXTS, Schema
from dmtool.io.selection import Columns
from dmtool.io.sources import NPY_MAGIC, Source, reading
from dmtool.io.splits import SMALL_BYTES, Shard, SmallFile, Split
from dmtool.locations import is_url, open_binary, size_of

SPLIT_BYTES = 16 << 20
HEADER_BYTES = 1 << 16


@dataclass(frozen=True)
class Npy:
    stored: Stored
    is_fortran: bool = False
    about: str = ""  # What dmtool saved after the array.

    @classmethod
    def open(cls, source: Source, scratch: Scratch) -> "Npy":
        with reading(source.name):
            shape, is_fortran, dtype = _header(head := io.BytesIO(source.head))
        require(
            not dtype.hasobject, f"{source.name}: the array holds pickled objects, which dmtool never loads"
        )
        is_fortran &= len(shape) > 1
        if is_fortran and source.path and is_url(source.path):  # Its rows lie in no one range.
            source.path = None
        stored = Stored(source.as_file(scratch), head.tell(), dtype, shape[::-1] if is_fortran else shape)
        rest = (size_of(stored.path) or 0) - stored.offset - stored.nbytes
        require(rest >= 0, f"{source.name}: the file is cut off")
        return cls(stored, is_fortran, _about(stored) if rest else "")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape[::-1] if self.is_fortran else self.stored.shape

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def rows(self, rows: slice) -> Array:
        """Each row flattened."""
        values = _load(self.stored).T[rows] if self.is_fortran else _load(self.stored[rows])
        return values.reshape(len(values), self.width)


@dataclass(frozen=True)
class ArraySplit(Split):
    array: Npy
    rows: slice
    labels: Npy | None = None

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        table, width = self.array.rows(self.rows), self.array.width
        batch, is_whole = (
            Batch(self.schema, np.arange(len(table))),
            list(request.numbers) == list(range(width)),
        )
        if request.numbers:  # float32 where that loses nothing, else float64.
            dtype = np.float32 if np.can_cast(table.dtype, np.float32) else np.float64
            batch.numbers = np.ascontiguousarray(table if is_whole else table[:, request.numbers], dtype)
        is_mapped = not (self.array.is_fortran or is_url(self.array.stored.path))
        if is_whole and is_mapped and np.may_share_memory(batch.numbers, table):
            batch.stored = replace(self.array.stored[self.rows], shape=table.shape)
        for column in request.columns:
            values = (
                self.labels.rows(self.rows)[:, 0] if self.labels and column == width else table[:, column]
            )
            batch.columns[column] = Column.of(values)
        yield batch


def split_file(
    scratch: Scratch, source: Source, format: str, columns: Columns, may_join: bool
) -> Iterator[Split | SmallFile]:
    names, labels = tuple[str, ...](), None
    if format == "npz":
        with (
            reading(source.name),
            open_binary(source.as_file(scratch)) as file,
            zipfile.ZipFile(file) as archive,
        ):
            if {"format.npy", "shape.npy"} <= set(archive.namelist()):
                from scipy.sparse import load_npz

                file.seek(0)
                yield from split_sparse(load_npz(file), source.name, scratch)
                return
            names = _chosen_arrays(archive, source.name, columns)
            members: list[Any] = [archive.open(f"{name}.npy") for name in names]
            array, *beside = (
                Npy.open(Source(source.name, m.read(HEADER_BYTES), m, None), scratch) for m in members
            )
            labels = beside[0] if beside else None
    else:
        array = Npy.open(source, scratch)
    schema = replace(_schema(source.name, array), arrays=names, about=array.about)
    if may_join and not labels and array.stored.nbytes < SMALL_BYTES:
        yield SmallFile(
            schema, (Shard(source.name),), array.rows(slice(None)).copy(), array.stored.nbytes, _joined
        )
    else:
        yield from _splits(schema, array, labels)


def split_array(values: Array, name: str, scratch: Scratch) -> list[Split]:
    """Of one in memory."""
    require(values.ndim, f"{name}: expected rows, not one value")
    array = Npy(scratch.store(values)[0])
    return list(_splits(_schema(name, array), array, None))


def npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    fields = {"descr": dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), fields)
    return file.getvalue()


def npy_bytes(array: Array, about: dict[str, Any] | None = None) -> bytes:
    """`about` follows as a second array, which numpy.load does not see."""
    np.save(file := io.BytesIO(), array, allow_pickle=False)
    if about:
        np.save(file, np.array(json.dumps(about).encode()), allow_pickle=False)
    return file.getvalue()


def _schema(name: str, array: Npy) -> Schema:
    dtype = array.stored.dtype
    require(
        array.shape and dtype.kind in "biufSU",
        f"{name}: expected rows of real numbers, not {dtype} of shape {array.shape}",
    )
    schema = Schema(name, "npy", array.width, details=dtype.name)
    return replace(schema, types=(TEXTS if dtype.kind in "SU" else NUMBERS) * array.width)


def _splits(schema: Schema, array: Npy, labels: Npy | None) -> Iterator[Split]:
    step = max(SPLIT_BYTES // (4 * array.width + 64), 1)
    for start in range(0, max(array.shape[0], 1), step):
        yield ArraySplit(
            schema,
            (Shard(schema.source, 0, start + 1, is_start=not start),),
            array,
            slice(start, start + step),
            labels,
        )


def _joined(scratch: Scratch, schema: Schema, shards: tuple[Shard, ...], arrays: list[Array]) -> Split:
    return ArraySplit(schema, shards, Npy(scratch.store(np.concatenate(arrays))[0]), slice(None))


def _chosen_arrays(archive: zipfile.ZipFile, name: str, columns: Columns) -> tuple[str, ...]:
    """The one matrix, unless --columns names one; and the labels, if they are an array of their own."""
    shapes = {m[:-4]: _header(archive.open(m))[0] for m in archive.namelist() if m.endswith(".npy")}
    require(shapes, f"{name}: a zip archive or a workbook with no arrays in it; save the table as text")
    is_model = shapes.get("about") == () and columns.features not in shapes
    require(not is_model, f"{name} is a saved model. It goes before the input, as a file and not a pipe")
    matrices = [array for array, shape in shapes.items() if len(shape) > 1] or list(shapes)
    matrices = [columns.features] if columns.features in shapes else matrices
    if len(matrices) != 1:
        raise InputError(f"{name}: name the array of vectors with --columns; there are: {', '.join(shapes)}")
    beside = [
        array for array, shape in shapes.items() if shape == shapes[matrices[0]][:1] and array != matrices[0]
    ]
    if columns.label in beside or (columns.is_labelled is not False and columns.label is None and beside):
        require(columns.label or len(beside) == 1, f"{name}: name the array of labels with --label-column")
        return matrices[0], columns.label or beside[0]
    return (matrices[0],)


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    return read(file)


def _about(stored: Stored) -> str:
    """The text that npy_bytes put after the array. Other programs may have put anything there."""
    with reading(stored.path), open_binary(stored.path) as file:
        file.seek(stored.offset + stored.nbytes)
        head = io.BytesIO(file.read(HEADER_BYTES))
        if not head.getvalue().startswith(NPY_MAGIC) or (dtype := _header(head)[2]).kind != "S":
            return ""
        text = head.read()
        return (text + file.read(max(dtype.itemsize - len(text), 0))).decode(errors="replace")


def _load(stored: Stored) -> Array:
    if not is_url(stored.path):
        return stored.load()
    with reading(stored.path), open_binary(stored.path) as file:
        file.seek(stored.offset)
        return np.frombuffer(file.read(stored.nbytes), stored.dtype).reshape(stored.shape)
