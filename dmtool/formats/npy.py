"""NumPy's .npy and .npz files, mapped and never unpickled."""

import math
import zipfile
from dataclasses import dataclass
from typing import IO, Any, BinaryIO

import numpy as np

from dmtool.errors import require
from dmtool.formats.source import Source, reading
from dmtool.locations import is_url, open_binary, size_of
from dmtool.storage import Array, Scratch, Stored

NPY_MAGIC = b"\x93NUMPY"


@dataclass(frozen=True)
class Npy:
    stored: Stored
    is_fortran: bool

    @classmethod
    def open(cls, path: str, name: str) -> "Npy":
        with reading(name), open_binary(path) as file:
            shape, is_fortran, dtype = _header(file)
            stored = Stored(path, file.tell(), dtype, shape[::-1] if is_fortran else shape)
        require(not dtype.hasobject, f"{name}: the array holds pickled objects, which dmtool never loads")
        require(stored.offset + stored.nbytes <= size_of(path), f"{name}: the file is cut off")
        return cls(stored, is_fortran and len(shape) > 1)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape[::-1] if self.is_fortran else self.stored.shape

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def rows(self, rows: slice = slice(None)) -> Array:
        """Each row flattened."""
        values = self._load(self.stored).T[rows] if self.is_fortran else self._load(self.stored[rows])
        return values.reshape(len(values), self.width)

    @property
    def is_mappable(self) -> bool:
        return not (self.is_fortran or is_url(self.stored.path))

    @staticmethod
    def _load(stored: Stored) -> Array:
        if not is_url(stored.path):
            return stored.load()
        with reading(stored.path), open_binary(stored.path) as file:
            file.seek(stored.offset)
            return np.frombuffer(file.read(stored.nbytes), stored.dtype).reshape(stored.shape)


def npz_shapes(path: str, name: str) -> dict[str, tuple[int, ...]]:
    with reading(name), open_binary(path) as file, zipfile.ZipFile(file) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
        return {member[:-4]: _header(archive.open(member))[0] for member in members}


def extract(path: str, name: str, array: str, scratch: Scratch) -> Npy:
    with reading(name):
        member: Any = zipfile.ZipFile(open_binary(path)).open(f"{array}.npy")  # noqa: SIM115
    with member:
        return Npy.open(Source(name, b"", member, None).as_file(scratch), name)


def write_npy(file: BinaryIO, array: Array) -> None:
    """np.save would go round a compressor, straight to the file's descriptor."""
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    file.write(array.tobytes("A"))


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    is_first_version = np.lib.format.read_magic(file) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
    return read(file)
