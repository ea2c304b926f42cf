"""NumPy's .npy and .npz files, which are never unpickled. Plain rows of floats are used where they lie."""

import io
import math
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any, NamedTuple

import numpy as np

from dmtool.engine import Array, Scratch, Stored
from dmtool.errors import InputError, require
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import Column
from dmtool.io.formats.base import ArrayChoice, BinaryFormat, InputSpec
from dmtool.io.formats.sparse import split_sparse
from dmtool.io.schema import NUMBERS, TEXTS, Schema, check_width
from dmtool.io.sources import NPY_MAGIC, ZIP_MAGIC, Source, blaming_input
from dmtool.io.splits import SMALL_BYTES, Shard, SmallFile, Split
from dmtool.locations import is_url, open_binary, size_of

# About how large a split's rows are as float32, with an allowance for what a job keeps about each row. Both are
# rules of thumb, which weigh the cost of starting a task against the memory that it takes.
SPLIT_BYTES = 16 << 20
ROW_OVERHEAD_BYTES = 64

# Any header that NumPy agrees to read fits in this many bytes.
HEADER_BYTES = 1 << 16

# The members by which SciPy's `save_npz` can be told from a plain .npz.
_SPARSE_MEMBERS = {"format.npy", "shape.npy"}


class Npy(BinaryFormat):
    """One dense array. Its first axis has the records, and any further axes are flattened into columns."""

    name = "npy"
    title = "an array"
    suffixes = (".npy",)
    is_array = True
    magic = NPY_MAGIC
    option = "npy"

    def split_file(
        self, scratch: Scratch, source: Source, spec: InputSpec, may_join: bool
    ) -> Iterator[Split | SmallFile]:
        array = ArrayFile.open(source, scratch)
        return _split_or_hold(array_schema(array, source.name), array, may_join)


class Npz(BinaryFormat):
    """A zip of arrays, or a SciPy sparse matrix. Its splits have the format of what it holds: `NPY` or `SPARSE`."""

    name = "npz"
    title = "an array"
    suffixes = (".npz",)
    magic = ZIP_MAGIC
    option = "npz"

    def split_file(
        self, scratch: Scratch, source: Source, spec: InputSpec, may_join: bool
    ) -> Iterator[Split | SmallFile]:
        with (
            blaming_input(source.name),
            open_binary(source.as_file(scratch)) as file,
            zipfile.ZipFile(file) as archive,
        ):
            if _SPARSE_MEMBERS.issubset(archive.namelist()):
                from scipy.sparse import load_npz  # SciPy is slow to import.

                file.seek(0)
                yield from split_sparse(load_npz(file), source.name, scratch)
                return
            names = _choose_arrays(archive, source.name, spec.arrays)
            matrix, *labels = (_unpack_array(archive, name, source.name, scratch) for name in names)

        schema = replace(array_schema(matrix, source.name), arrays=names)
        if labels:
            yield from array_splits(schema, matrix, labels[0])
        else:
            yield from _split_or_hold(schema, matrix, may_join)


NPY = Npy()
NPZ = Npz()


@dataclass(frozen=True)
class ArrayFile:
    """An array that lies in a file or at a URL.

    Attributes:
        stored: Where its values are. In Fortran's order, this is the transpose.
        is_fortran: Whether it is stored column by column.
        about: The text that dmtool saved after the array, if any.
    """

    stored: Stored
    is_fortran: bool = False
    about: str = ""

    @classmethod
    def open(cls, source: Source, scratch: Scratch) -> "ArrayFile":
        """Read the header of an open .npy. One that is compressed or piped is copied to scratch."""
        head = io.BytesIO(source.head)
        with blaming_input(source.name):
            shape, is_fortran, dtype = _read_header(head)
        require(
            not dtype.hasobject, f"{source.name}: the array holds pickled objects, which dmtool never loads"
        )
        is_fortran = is_fortran and len(shape) > 1
        if is_fortran and source.path and is_url(source.path):
            source.path = None  # This has it downloaded, since its rows lie in no one range of bytes.

        stored = Stored(source.as_file(scratch), head.tell(), dtype, shape[::-1] if is_fortran else shape)
        trailing_bytes = (size_of(stored.path) or 0) - stored.offset - stored.nbytes
        require(trailing_bytes >= 0, f"{source.name}: the file is cut off")
        return cls(stored, is_fortran, _read_about(stored) if trailing_bytes else "")

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape[::-1] if self.is_fortran else self.stored.shape

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return math.prod(self.shape[1:])

    @property
    def row_bytes(self) -> int:
        """The size of one of its `stored_rows`."""
        return self.stored.nbytes // max(self.shape[0], 1)

    @property
    def is_mapped(self) -> bool:
        """Whether its rows can be used where they lie."""
        return not (self.is_fortran or is_url(self.stored.path))

    def rows(self, rows: slice) -> Array:
        """Return these rows as a matrix, with each one flattened."""
        values = load_array(self.stored).T[rows] if self.is_fortran else load_array(self.stored[rows])
        return values.reshape(len(values), self.width)

    def stored_rows(self, rows: slice) -> Array:
        """Return these rows as they follow the `header` in a file of this kind."""
        return self.rows(rows)

    def header(self, row_count: int) -> bytes:
        """Return the start of a file of this kind with so many such rows."""
        return npy_header(self.stored.dtype, (row_count, *self.shape[1:]))


@dataclass(frozen=True)
class ArraySplit(Split):
    """Some rows of an array. Any `labels` beside it are read as one more column, after the array's own."""

    array: ArrayFile
    rows: slice
    labels: ArrayFile | None = None

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        """Yield one batch."""
        matrix = self.array.rows(self.rows)
        batch = Batch(self.schema, np.arange(len(matrix)))

        wants_whole_rows = list(request.numbers) == list(range(self.array.width))
        if request.numbers:
            wanted = matrix if wants_whole_rows else matrix[:, request.numbers]
            batch.numbers = np.ascontiguousarray(wanted, number_type(matrix.dtype))
        if wants_whole_rows and self.array.is_mapped and np.may_share_memory(batch.numbers, matrix):
            batch.stored = replace(self.array.stored[self.rows], shape=matrix.shape)

        for column in request.columns:
            if self.labels and column == self.array.width:
                batch.columns[column] = Column.of(self.labels.rows(self.rows)[:, 0])
            else:
                batch.columns[column] = Column.of(matrix[:, column])
        yield batch


def number_type(dtype: np.dtype[Any]) -> type[np.floating[Any]]:
    """Return the type in which an array's numbers are read: float32 where that loses nothing, and else float64."""
    return np.float32 if np.can_cast(dtype, np.float32) else np.float64


def split_array(values: Array, name: str, scratch: Scratch) -> list[Split]:
    """Store an array from memory as splits. Messages call it `name`."""
    require(values.ndim, f"{name}: expected rows, not one value")
    array = ArrayFile(scratch.store(values)[0])
    return list(array_splits(array_schema(array, name), array))


def npy_header(dtype: np.dtype[Any], shape: tuple[int, ...]) -> bytes:
    """Return the bytes that go before the values in an .npy of this type and shape, in C's order."""
    fields = {"descr": dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(file, fields)
    return file.getvalue()


def npy_bytes(array: Array) -> bytes:
    """Return an array as the bytes of an .npy."""
    file = io.BytesIO()
    np.save(file, array, allow_pickle=False)
    return file.getvalue()


def array_schema(array: ArrayFile, name: str) -> Schema:
    """Return the schema of an array of real numbers or of strings, and refuse any other."""
    dtype = array.stored.dtype
    require(
        array.shape and dtype.kind in "biufSU",
        f"{name}: expected rows of real numbers, not {dtype} of shape {array.shape}",
    )
    check_width(array.width, name)
    column_type = TEXTS if dtype.kind in "SU" else NUMBERS
    return Schema(
        name, NPY, array.width, types=column_type * array.width, details=dtype.name, about=array.about
    )


def _split_or_hold(schema: Schema, array: ArrayFile, may_join: bool) -> Iterator[Split | SmallFile]:
    """Yield an array's splits, or else the array itself if it is small and may be joined with others."""
    if may_join and array.stored.nbytes < SMALL_BYTES:
        rows = array.rows(slice(None)).copy()
        yield SmallFile(schema, (Shard(schema.source),), rows, array.stored.nbytes, _join_arrays)
    else:
        yield from array_splits(schema, array)


def array_splits(schema: Schema, array: ArrayFile, labels: ArrayFile | None = None) -> Iterator[Split]:
    """Yield an array's rows in at least one split."""
    row_bytes = np.dtype(np.float32).itemsize * array.width + ROW_OVERHEAD_BYTES
    step = max(SPLIT_BYTES // row_bytes, 1)
    for start in range(0, max(array.shape[0], 1), step):
        shard = Shard(schema.source, first=start + 1, is_start=start == 0)
        yield ArraySplit(schema, (shard,), array, slice(start, start + step), labels)


def _join_arrays(scratch: Scratch, schema: Schema, shards: tuple[Shard, ...], arrays: list[Array]) -> Split:
    (stored,) = scratch.store(np.concatenate(arrays))
    return ArraySplit(schema, shards, ArrayFile(stored), slice(None))


def _choose_arrays(archive: zipfile.ZipFile, name: str, choice: ArrayChoice) -> tuple[str, ...]:
    """Return the name of the matrix to read, and then that of its labels if they are an array of their own."""
    shapes = {
        member.removesuffix(".npy"): _read_header(archive.open(member)).shape
        for member in archive.namelist()
        if member.endswith(".npy")
    }
    require(shapes, f"{name}: a workbook, or a zip within a zip; unpack it, or save the table as text")
    matrix = choice.matrix if choice.matrix in shapes else _only_matrix(shapes, name)

    shape_of_labels = shapes[matrix][:1]  # They are one value for each row.
    flat_arrays = [array for array, shape in shapes.items() if shape == shape_of_labels and array != matrix]
    if choice.labels in flat_arrays:
        return matrix, choice.labels
    if choice.wants_labels and choice.labels is None and flat_arrays:
        require(len(flat_arrays) == 1, f"{name}: name the array of labels with --label-column")
        return matrix, flat_arrays[0]
    return (matrix,)


def _only_matrix(shapes: dict[str, tuple[int, ...]], name: str) -> str:
    """Return the name of the one matrix among these arrays, or of the one array, and refuse if there are more."""
    is_model = shapes.get("about") == ()  # A model keeps its JSON header as a single value of this name.
    require(not is_model, f"{name} is a saved model. It goes before the input, as a file and not a pipe")
    candidates = [array for array, shape in shapes.items() if len(shape) > 1] or list(shapes)
    if len(candidates) != 1:
        raise InputError(f"{name}: name the array of vectors with --columns; there are: {', '.join(shapes)}")
    return candidates[0]


def _unpack_array(archive: zipfile.ZipFile, array_name: str, file_name: str, scratch: Scratch) -> ArrayFile:
    """Copy one array of an .npz to scratch."""
    member: Any = archive.open(f"{array_name}.npy")
    return ArrayFile.open(Source(file_name, member.read(HEADER_BYTES), member, path=None), scratch)


class _ArrayHeader(NamedTuple):
    """What the start of an .npy says."""

    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[Any]


def _read_header(file: IO[bytes]) -> _ArrayHeader:
    """Read an array's header, and leave the file at its first value."""
    if np.lib.format.read_magic(file) == (1, 0):
        return _ArrayHeader(*np.lib.format.read_array_header_1_0(file))
    return _ArrayHeader(*np.lib.format.read_array_header_2_0(file))


def _read_about(stored: Stored) -> str:
    """Return the text in a second array after this one, where dmtool saves notes. Others may put anything there."""
    with blaming_input(stored.path), open_binary(stored.path) as file:
        file.seek(stored.offset + stored.nbytes)
        head = io.BytesIO(file.read(HEADER_BYTES))
        if not head.getvalue().startswith(NPY_MAGIC):
            return ""
        dtype = _read_header(head).dtype
        if dtype.kind != "S":
            return ""
        text = head.read()
        text += file.read(max(dtype.itemsize - len(text), 0))
        return text.decode(errors="replace")


def load_array(stored: Stored) -> Array:
    """Map an array from a local file, or download it from a URL."""
    if not is_url(stored.path):
        return stored.load()
    with blaming_input(stored.path), open_binary(stored.path) as file:
        file.seek(stored.offset)
        return np.frombuffer(file.read(stored.nbytes), stored.dtype).reshape(stored.shape)
