"""Saved models: an .npz of plain arrays, beside JSON that names their kind and format version."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from dmtool.errors import require, require_version
from dmtool.formats.source import ZIP_MAGIC, open_source, reading
from dmtool.storage import Array


def write_model(
    file: BinaryIO, kind: str, version: int, about: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    """Arrays that are None are left out."""
    text = json.dumps({"kind": kind, "format_version": version, **about})
    present = {name: array for name, array in arrays.items() if array is not None}
    buffer = io.BytesIO()  # A zip written straight to a pipe would have other bytes.
    np.savez(buffer, allow_pickle=False, about=np.array(text), **present)
    file.write(buffer.getbuffer())


@contextmanager
def read_model(path: str, kind: str, version: int) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """Whatever goes wrong inside is reported as damage to the file."""
    with open_source(path) as source, reading(source.name):
        not_a_model = f"{source.name}: not a dmtool {kind} model"
        require(source.head.startswith(ZIP_MAGIC), not_a_model)
        arrays = dict(np.load(io.BytesIO(source.stream.read()), allow_pickle=False))
        require("about" in arrays, not_a_model)
        about = json.loads(arrays.pop("about").item())
        require(about.pop("kind") == kind, not_a_model)
        require_version(source.name, about.pop("format_version"), version)
        if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind == "f"):
            raise ValueError("it holds a NaN or an infinity")
        yield about, arrays
