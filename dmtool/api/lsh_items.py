"""The forms in which `lsh` takes items from memory, and how each becomes an input that the job reads."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.api.inputs import LONE_COLUMN, Paths, as_arrow, is_frame, paths_in, table_input, vector_input
from dmtool.errors import require
from dmtool.io import Input
from dmtool.io.formats.lines import LINES
from dmtool.io.formats.pictures import MAX_FILE_BYTES
from dmtool.io.schema import VECTORS
from dmtool.jobs.lsh.formats import SHINGLES
from dmtool.jobs.lsh.sources import split_texts


@dataclass(frozen=True)
class Texts:
    """Documents in memory: strings, or one column of a data frame. Their ids are their positions."""

    texts: Iterable[str]


@dataclass(frozen=True)
class Sets:
    """Collections of shingles in memory, such as the rows of an array. Shingles are compared as `str` spells them."""

    sets: Iterable[Iterable[object]]


@dataclass(frozen=True)
class Pictures:
    """Pictures in memory: the bytes or paths of image files, Pillow's images, or arrays of uint8 pixels.

    Their ids are their positions.
    """

    pictures: Iterable[Any]


# `Any` stands for a data frame or an array of vectors, which is read as a file of it would be.
Items = Paths | Texts | Sets | Pictures | Any


def as_input(items: Items) -> Input:
    """Turn whatever the caller passed into an input that the job can read."""
    if isinstance(items, Texts):
        return _texts_as_input(items.texts)
    if isinstance(items, Sets):
        return _sets_as_input(items.sets)
    if isinstance(items, Pictures):
        return _pictures_as_input(items.pictures)
    if isinstance(items, np.ndarray) and items.ndim > 1:
        return vector_input(items)
    if paths_in(items):
        return paths_in(items)

    require(is_frame(items), "expected paths, a data frame, an array of vectors, Texts, Sets or Pictures")
    table = as_arrow(items)
    if table.schema.names == [LONE_COLUMN]:
        from dmtool.io.formats.arrow_columns import declared_type

        if declared_type(table[0].type) == VECTORS:
            return vector_input(np.array(table[0].to_pylist(), float))
        return table_input({"text": table[0]})
    return table_input(table)


def ids_as_input(records: Paths | Any) -> Input:
    if paths_in(records):
        return paths_in(records)
    require(is_frame(records), "expected paths or a data frame, with the ids of the records to remove")
    table = as_arrow(records)
    return table_input({"id": table[0]} if table.schema.names == [LONE_COLUMN] else table)


def _texts_as_input(texts: Iterable[str]) -> Input:
    require(not isinstance(texts, str), "Texts takes many strings, not one")
    if not is_frame(texts):
        return partial(split_texts, texts, LINES)
    table = as_arrow(texts)
    # Arrow adds columns with such names for a pandas frame's index.
    columns = [name for name in table.schema.names if not name.startswith("__index_level")]
    require(
        len(columns) == 1, "Texts takes one column; for a table with ids or several fields, pass it as it is"
    )
    return table_input({"text": table[columns[0]]})


def _sets_as_input(sets: Iterable[Iterable[object] | None]) -> Input:
    require(not hasattr(sets, "tocsr"), "for a sparse matrix, give Sets(matrix.tolil().rows)")
    if is_frame(sets):
        sets = as_arrow(sets)[0].to_pylist()
    lines = ("" if shingles is None else " ".join(map(_token, shingles)) for shingles in sets)
    return partial(split_texts, lines, SHINGLES)


def _pictures_as_input(pictures: Iterable[Any]) -> Input:
    """Return pictures as a table with one column, of the type that Hugging Face gives its images."""
    import pyarrow as pa  # Arrow and Pillow are slow to import.

    from dmtool.pictures.given import file_bytes, refuse_lone_picture

    refuse_lone_picture(pictures)
    files = [
        None if picture is None else {"bytes": file_bytes(picture, MAX_FILE_BYTES)} for picture in pictures
    ]
    column = pa.array(files, pa.struct({"bytes": pa.large_binary(), "path": pa.string()}))
    return table_input({"picture": column})


def _token(shingle: object) -> str:
    """Spell a shingle as one token of a list that spaces separate.

    One that is empty, or has a space or a control character, is spelt as DEL and then its bytes in hexadecimal.
    """
    text = str(shingle)
    return text if re.fullmatch(r"[^\0- ]+", text) else f"\x7f{text.encode().hex()}"
