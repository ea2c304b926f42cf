"""Turns what a caller passes, whether paths, an array or a data frame, into an input that the jobs read."""

import math
import os
from collections.abc import Mapping, Sequence, Sized
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.io import IN_MEMORY, Input
from dmtool.io.formats.npy import split_array
from dmtool.io.formats.sparse import split_sparse

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]

# The name that a column gets when it is passed without a table.
LONE_COLUMN = "values"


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


class Size(NamedTuple):
    """The size of data in memory. Both numbers are infinite for paths, and for data that is yet to be computed."""

    rows: float
    cells: float


def size_in_memory(data: Any) -> Size:
    """Return about how large some data is, without converting it. What is no data, such as a model, has no size."""
    if paths_in(data) or hasattr(type(data), "collect"):
        return Size(math.inf, math.inf)
    if shape := getattr(data, "shape", None):
        return Size(shape[0], data.nnz if _is_sparse(data) else math.prod(shape))
    if isinstance(data, Mapping):
        rows = max((len(column) for column in data.values() if is_column(column)), default=1)
        return Size(rows, rows * len(data))
    if isinstance(data, Sized):
        first = data[0] if isinstance(data, list | tuple) else None
        return Size(len(data), len(data) * (len(first) if isinstance(first, Sized) else 1))
    return Size(0, 0)


def collected(data: Any) -> Any:
    """Return the rows of a lazy frame, and any other data as it is."""
    return data.collect() if hasattr(type(data), "collect") else data


def is_series(data: Any) -> bool:
    """Return whether `data` is one column of pandas or Polars."""
    return hasattr(type(data), "to_frame")


def vector_input(data: Any) -> Input:
    """Return the input for rows that come as paths, a data frame, an array or a SciPy sparse matrix."""
    if _is_sparse(data):
        return partial(split_sparse, data, IN_MEMORY)
    has_name = is_series(data) and isinstance(data.name, str) and data.name
    if has_name:  # A model then knows the column by that name.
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
        if isinstance(data, Mapping) and all(map(is_column, data.values())):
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


def column_named(frame: Any, name: str) -> Any:
    """Return a frame's column or named index for Arrow, or None. Of a pandas frame, no other column is converted."""

    def is_wanted(heading: Any) -> bool:
        return str(heading).strip().casefold() == name.strip().casefold()

    if hasattr(frame, "iloc") and frame.ndim == 2:
        frame = frame.loc[:, list(map(is_wanted, frame.columns))]
    table = as_arrow(frame)
    if name in table.schema.names:  # A frame may have both `ID` and `id`.
        return table[name]
    return next((table[heading] for heading in table.schema.names if is_wanted(heading)), None)


def is_column(value: Any) -> bool:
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
        if dtype.name == "category":
            if _needs_spelling(dtype.categories):
                plain.isetitem(place, _spelled(frame.iloc[:, place]).astype("category"))
        elif dtype.name.startswith(("object", "interval")) and _needs_spelling(frame.iloc[:, place]):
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
