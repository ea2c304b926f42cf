"""Gives results back as data frames, of the kind that the caller uses. narwhals speaks to each library."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from dmtool.errors import InputError, require
from dmtool.io import Strings

_LIBRARIES = ("pandas", "polars", "pyarrow")


def library_of(data: Any) -> str | None:
    """Return the name of the library whose frame or column this is, or None for any other data."""
    if hasattr(type(data), "iloc"):  # It may be a subclass from another package.
        return "pandas"
    library = type(data).__module__.partition(".")[0]
    return library if library in _LIBRARIES else None


def to_frame(result: Any, like: Any = None) -> Any:
    """Return a result that is a table as a data frame.

    Args:
        result: Such as the pairs of `lsh`, an explanation, a tuning, a clustering, or any list of records.
        like: A data frame of the kind that is wanted, or "pandas", "polars" or "pyarrow". The default is the kind
            that the result was made from, or else pandas.

    >>> from dmtool.api import lsh
    >>> to_frame(lsh.pairs(lsh.Texts(["owl", "fox", "Owl"])))
       id_a  id_b  jaccard
    0     0     2      1.0
    """
    import narwhals  # It is needed only here, and the command line should not wait for it.

    wanted = like if isinstance(like, str) else library_of(like)
    library: Any = wanted or getattr(result, "frame_library", None) or "pandas"
    require(
        library in _LIBRARIES, f"expected a data frame or one of {', '.join(_LIBRARIES)}, not {library!r}"
    )
    columns = {name: _plain(column) for name, column in _columns_of(result).items() if column is not None}
    frame = narwhals.from_dict(columns, backend=library).to_native()
    index = getattr(result, "frame_index", None)
    return frame.set_axis(index) if library == "pandas" and index is not None else frame


def rows_where(frame: Any, is_kept: np.ndarray[Any, Any]) -> Any:
    """Return the marked rows of a frame or a column as the same kind of thing. A pandas index goes with them."""
    import narwhals

    rows = narwhals.from_native(frame, eager_only=True, allow_series=True)
    return rows[np.flatnonzero(is_kept)].to_native()


def _columns_of(result: Any) -> Mapping[str, Any]:
    if hasattr(result, "table"):
        return result.table()
    if isinstance(result, Mapping):
        return result
    if isinstance(result, list | tuple):
        records = list(map(_as_dict, result))
        return {name: [record[name] for record in records] for name in (records[0] if records else ())}
    raise InputError(f"a {type(result).__name__} is no table")


def _as_dict(record: Any) -> Mapping[str, Any]:
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record) if field.repr}
    return record._asdict() if hasattr(record, "_asdict") else record


def _plain(column: Any) -> Any:
    """Return a column in a form that every library takes: a flat array, or else a list."""
    is_nested = isinstance(column, np.ndarray) and (column.ndim > 1 or column.dtype == object)
    return column.tolist() if is_nested or isinstance(column, Strings) else column
