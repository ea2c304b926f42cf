"""Saved models. Each is an .npz of plain arrays, whose first member, "about", is the JSON header.

Nothing is pickled, so loading a stranger's model runs none of their code.
"""

import io
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import ClassVar, Self

import numpy as np

from dmtool.errors import require
from dmtool.io.folders import members_of
from dmtool.io.output import whole_file
from dmtool.io.sources import ZIP_MAGIC, File, blaming_input, read_file
from dmtool.store.kinds import Contents, Kind

# A zip file names its first member after a fixed part of 30 bytes, so "about.npy" lies within this many.
_FIRST_NAME_BYTES = 64


class SavedModel(ABC):
    """The base of every model. A subclass states its `KIND`, and how it turns into `Contents` and back."""

    KIND: ClassVar[Kind]

    @abstractmethod
    def to_contents(self) -> Contents:
        """Return the fields and arrays from which `from_contents` can rebuild this model."""

    @classmethod
    @abstractmethod
    def from_contents(cls, contents: Contents) -> Self:
        """Rebuild a model from contents of the current format version.

        It should raise ValueError if the parts do not fit together. `load` reports that, like a missing field,
        as damage to the file.
        """

    def to_bytes(self) -> bytes:
        """Return the bytes of the model's file."""
        contents = self.to_contents()
        header = json.dumps(self.KIND.header(contents.fields))
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, about=np.array(header), **contents.arrays)
        return file.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file, which appears whole or not at all."""
        with whole_file(path) as output:
            output.write(self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a model from a path or a URL.

        Raises:
            InputError: If the file is damaged, is no model of this kind, or comes from a later release.
        """
        with open_model(path, cls.KIND) as contents:
            return cls.from_contents(contents)


@contextmanager
def open_model(path: str | os.PathLike[str], kind: Kind) -> Iterator[Contents]:
    """Read and check a model's file, and yield its contents as the current format version has them.

    Whatever goes wrong inside the `with` block is reported as damage to the file.
    """
    name, data = read_file(os.fspath(path))
    not_a_model = f"{name}: not a dmtool {kind.name} model"
    with blaming_input(name):
        require(data.startswith(ZIP_MAGIC), not_a_model)
        arrays = dict(np.load(io.BytesIO(data), allow_pickle=False))
        require("about" in arrays, not_a_model)
        header = json.loads(arrays.pop("about").item())
        require(kind.is_named_in(header), not_a_model)
        contents = kind.read(name, header, arrays)
        for array in contents.arrays.values():
            if array.dtype.kind == "f" and not np.isfinite(array).all():
                raise ValueError("it holds a NaN or an infinity")
        yield contents


def is_model_file(path: str) -> bool:
    """Return whether a path names a saved model of any kind. A pipe is left unread, and counts as no model."""
    is_folder_or_wildcard = members_of(path) is not None
    if is_folder_or_wildcard:
        return False
    file = File.at(path)
    if file.size is None:
        return False
    _, head = read_file(file, most_bytes=0)  # This reads only the first block.
    return head.startswith(ZIP_MAGIC) and b"about.npy" in head[:_FIRST_NAME_BYTES]
