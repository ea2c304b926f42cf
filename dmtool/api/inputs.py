"""Turns what a caller passes, whether paths, an array or a data frame, into an input that the jobs read."""

import os
from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.features.pipeline import Pipeline
from dmtool.io import IN_MEMORY, Input
from dmtool.io.formats.npy import split_array
from dmtool.io.formats.sparse import split_sparse

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]

# The name that a column gets when it is passed without a table.
LONE_COLUMN = "values"

# Data in memory with up to this many rows often takes less time than starting the workers would.
MAX_SMALL_ROWS = 200_000


def paths_in(data: Any) -> tuple[str, ...]:
    """Return the path or the paths that `data` is, or none at all if it is data in memory."""
    items = data if isinstance(data, list | tuple) else [data]
    if all(isinstance(item, str | os.PathLike) for item in items):
        return tuple(os.fspath(item) for item in items)
    return ()


def is_frame(data: Any) -> bool:
    """Return whether `data` is a table or a column of pandas, Polars or Arrow. It may be lazy."""
    return any(
        hasattr(type(data), name) for name in ("__arrow_c_stream__", "__arrow_c_array__", "iloc", "collect")
    )


def is_table(data: Any) -> bool:
    """Return whether `data` is a frame or a column, a dict, or a list of dicts."""
    is_list_of_records = isinstance(data, list | tuple) and len(data) > 0 and isinstance(data[0], Mapping)
    # One of SciPy's sparse matrices is a dict too.
    return not _is_sparse(data) and (is_frame(data) or isinstance(data, Mapping) or is_list_of_records)


def is_small_in_memory(data: Any) -> bool:
    """Return whether `data` is no path, and is not known to have many rows."""
    if paths_in(data):
        return False
    if isinstance(data, Mapping) and not _is_sparse(data):
        return all(len(column) <= MAX_SMALL_ROWS for column in data.values() if _is_column(column))
    shape = getattr(data, "shape", None)
    row_count = shape[0] if shape else len(data) if isinstance(data, Sized) else 0
    return row_count <= MAX_SMALL_ROWS


def collected(data: Any) -> Any:
    """Return the rows of a lazy frame, and any other data as it is."""
    return data.collect() if hasattr(type(data), "collect") else data


def as_new_rows(data: Any, pipeline: Pipeline) -> Any:
    """Return data for a model as rows, where it is one row by itself.

    That is a flat array or list with a value for each of several columns, or a pandas Series whose labels are the
    model's columns, as `frame.iloc[0]` gives it. Any other Series is the only column of a model that has just one.
    """
    names = pipeline.roles.names if pipeline.roles else None
    if hasattr(type(data), "iloc") and data.ndim == 1 and names and all(name in data.index for name in names):
        return data.to_dict()
    if names and len(names) == 1 and _is_series(data):
        return {names[0]: as_arrow(data)[0]}
    is_list_of_cells = (
        isinstance(data, list | tuple) and not paths_in(data) and not any(map(_is_column, data))
    )
    if (
        names
        and pipeline.needs_table
        and is_list_of_cells
        and not is_table(data)
        and len(data) == len(names) > 1
    ):
        return dict(zip(names, data, strict=True))
    width = (
        len(pipeline.roles.features) if pipeline.roles and pipeline.encoder else pipeline.scaler.dimensions
    )
    is_flat = isinstance(data, np.ndarray) and data.ndim == 1 and data.dtype.kind in "biuf"
    is_flat = is_flat or (isinstance(data, list | tuple) and len(data) > 0 and isinstance(data[0], Real))
    return np.asarray(data)[None] if is_flat and len(data) == width > 1 else data


def _is_series(data: Any) -> bool:
    """Return whether `data` is one column of pandas or Polars."""
    return hasattr(type(data), "to_frame")


def vector_input(data: Any) -> Input:
    """Return the input for rows that come as paths, a data frame, an array or a SciPy sparse matrix."""
    if _is_sparse(data):
        return partial(split_sparse, data, IN_MEMORY)
    if (
        _is_series(data) and isinstance(data.name, str) and data.name
    ):  # A model then knows the column by that name.
        return table_input({data.name: as_arrow(data)[0]})
    if is_table(data):
        return table_input(data)
    return paths_in(data) or partial(split_array, numbers(data, IN_MEMORY), IN_MEMORY)


def table_input(data: Any) -> Input:
    """Return the input for a data frame, or for a dict of columns."""
    from dmtool.io.formats.arrow import split_table  # Arrow is slow to import.

    return partial(split_table, as_arrow(data), IN_MEMORY)


def as_arrow(data: Any) -> Any:
    """Return a data frame, a lone column, a dict of columns, or one or more records as dicts, as an Arrow table."""
    import pyarrow as pa

    data = collected(data)
    try:
        if hasattr(data, "iloc"):
            if data.ndim == 1:
                return _pandas_as_arrow(data.to_frame(LONE_COLUMN), preserve_index=False)
            return _pandas_as_arrow(data, preserve_index=None)
        if isinstance(data, Mapping) and all(map(_is_column, data.values())):
            return pa.table(dict(data))
        if isinstance(data, Mapping | list | tuple):
            records = [data] if isinstance(data, Mapping) else data
            names = dict.fromkeys(name for record in records for name in record)
            cells = {name: [record.get(name) for record in records] for name in names}
            return pa.table({str(name): pa.array(cells[name], from_pandas=True) for name in names})
        if hasattr(data, "schema"):
            return pa.table(data)
        column = data if isinstance(data, pa.Array) else pa.chunked_array(data)
        return pa.table({LONE_COLUMN: column})
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"{IN_MEMORY}: {error}") from None


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _pandas_as_arrow(frame: Any, preserve_index: bool | None) -> Any:
    """Convert a pandas frame. A column that Arrow has no type for is spelled out, since it may well go unused."""
    import pyarrow as pa

    plain = _with_plain_cells(frame)
    # Arrow is kept to one thread, since a process with threads cannot safely fork its workers.
    convert = partial(pa.Table.from_pandas, plain, nthreads=1, preserve_index=preserve_index)
    with suppress(pa.ArrowException, OverflowError):
        return convert()
    for place in range(plain.shape[1]):
        try:
            pa.array(plain.iloc[:, place])
        except (pa.ArrowException, OverflowError):
            plain.isetitem(place, _spelled(plain.iloc[:, place]))
    return convert()


def _with_plain_cells(frame: Any) -> Any:
    """Return a pandas frame in which the columns that Arrow cannot read are spelled as a CSV would have them.

    Those are intervals, as `pandas.cut` makes them, and words among other values, such as numbers.
    """
    plain = frame.copy(deep=False)
    for place, dtype in enumerate(frame.dtypes):
        if dtype.name == "category" and _needs_spelling(dtype.categories):
            plain.isetitem(place, _spelled(frame.iloc[:, place]).astype("category"))
        elif dtype.name != "category" and dtype.kind == "O" and _needs_spelling(frame.iloc[:, place]):
            plain.isetitem(place, _spelled(frame.iloc[:, place]))
    return plain


def _needs_spelling(cells: Any) -> bool:
    """Return whether a pandas column or index holds intervals, or mixes words with other single values."""
    from pandas.api.types import infer_dtype, is_scalar  # type: ignore[import-untyped]

    kind = infer_dtype(cells, skipna=True)
    if kind in ("mixed", "mixed-integer"):
        return all(map(is_scalar, cells))  # Lists and objects count as mixed too.
    return kind == "interval"


def _spelled(column: Any) -> Any:
    """Return a pandas column as strings, with its gaps kept."""
    return column.astype(object).map(str, na_action="ignore")


def numbers(data: Any, name: str) -> Array:
    """Return `data` as a dense array of numbers, with NaN for any masked value. Messages call it `name`."""
    require(not _is_sparse(data), f"{name} must be dense")
    try:
        if np.ma.is_masked(data):
            data = data.astype(float).filled(np.nan)
        array = np.asarray(data)
        is_numeric = array.dtype.kind in "biufc"  # These are bool, int, unsigned, float and complex.
        return array if is_numeric else array.astype(float)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be an array of numbers ({error})") from None


def _is_sparse(data: Any) -> bool:
    """Recognise a SciPy sparse matrix without importing SciPy, which is slow."""
    return hasattr(data, "tocsr")
