"""Saved centres, which remember the columns that they were fitted on."""

import json
import re

from dmtool.engine import Array, Engine
from dmtool.errors import require_version
from dmtool.io import Columns, Input, Selection, Table
from dmtool.io.formats.npy import npy_bytes
from dmtool.io.vectors import read_vectors
from dmtool.options import Options

KIND, FORMAT_VERSION = "kmeans centres", 1


def centres_npy(centres: Array, selection: Selection | None) -> bytes:
    """A plain array; and after it the schema, if the table had names or more columns than the features."""
    if not selection or (not selection.header and selection.features == list(range(selection.width))):
        return npy_bytes(centres)
    return npy_bytes(centres, {"kind": KIND, "format_version": FORMAT_VERSION, "schema": selection.saved()})


def centres_table(centres: Array, selection: Selection | None, format: str) -> Table:
    """A format that has a header gets the columns' names."""
    names = selection.names if selection and format in ("csv", "parquet") else None
    if names and len(set(names)) == len(names):
        return dict(zip(names, centres.T, strict=True))
    return {"cluster": list(range(len(centres))) if format == "jsonl" else None, "center": centres}


def read_centres(engine: Engine, given: Input) -> tuple[Array, Selection | None]:
    found = read_vectors(engine, given, Options(), Columns())
    centres, names = found.matrix.load().astype(float), found.selection and found.selection.names
    about = json.loads((found.reading and found.reading.schema.about) or "{}")
    if about.get("kind") == KIND:
        require_version("the file of centres", about["format_version"], FORMAT_VERSION)
        return centres, Selection.of_saved(about["schema"])
    is_named = names and not all(re.fullmatch(r"center(_\d+)?", name) for name in names)
    return centres, Selection.of_features(centres.shape[1], names or None) if is_named else None
