"""SHIM: use dmtool.store.SavedModel."""  # SHIM

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require, require_version
from dmtool.io.folders import members_of
from dmtool.io.sources import ZIP_MAGIC, File, read_file, reading


def model_bytes(kind: str, version: int, about: Mapping[str, Any], arrays: Mapping[str, Any]) -> bytes:
    """Arrays that are None are left out."""
    text = json.dumps({"kind": kind, "format_version": version, **about})
    present = {name: array for name, array in arrays.items() if array is not None}
    np.savez(file := io.BytesIO(), allow_pickle=False, about=np.array(text), **present)
    return file.getvalue()


def is_model(path: str) -> bool:
    """Leaves a pipe unread. A model's first member is its JSON."""
    if members_of(path) is not None or (file := File.at(path)).size is None:
        return False
    head = read_file(file, 0)[1][:64]
    return head.startswith(ZIP_MAGIC) and b"about.npy" in head


@contextmanager
def read_model(path: str, kind: str, version: int) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """Whatever goes wrong inside is reported as damage to the file."""
    name, content = read_file(path)
    with reading(name):
        not_a_model = f"{name}: not a dmtool {kind} model"
        require(content.startswith(ZIP_MAGIC), not_a_model)
        arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
        require("about" in arrays, not_a_model)
        about = json.loads(arrays.pop("about").item())
        require(about.pop("kind") == kind, not_a_model)
        require_version(name, about.pop("format_version"), version)
        if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind == "f"):
            raise ValueError("it holds a NaN or an infinity")
        yield about, arrays
