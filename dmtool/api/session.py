"""An engine with its options, and data in memory as one more kind of input."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine
from dmtool.engine.base import Progress, no_progress
from dmtool.engine.start import start_engine
from dmtool.errors import InputError, require
from dmtool.io import IN_MEMORY, Input
from dmtool.io.formats.npy import split_array
from dmtool.io.formats.sparse import split_sparse
from dmtool.options import Options

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]

LONE_COLUMN = "values"


@dataclass(frozen=True)
class Session:
    engine: Engine
    options: Options


@contextmanager
def open_session(options: Options, *data: Any, progress: Progress = no_progress) -> Iterator[Session]:
    """Starts the workers and the scratch folder. A cluster is checked for any paths among `data`."""
    paths = [path for given in data for path in paths_in(given)]
    with start_engine(options.workers, options.scratch, progress, options.scheduler, paths) as engine:
        yield Session(engine, options)


def vector_input(data: Any) -> Input:
    if hasattr(data, "tocsr"):
        return partial(split_sparse, data, IN_MEMORY)
    if is_frame(data):
        return table_input(data)
    require(not hasattr(data, "collect"), "a lazy frame has no data yet; collect() it first")
    return paths_in(data) or partial(split_array, numbers(data, IN_MEMORY), IN_MEMORY)


def is_frame(data: Any) -> bool:
    """A table or a column of pandas, Polars or Arrow."""
    return any(hasattr(data, name) for name in ("__arrow_c_stream__", "__arrow_c_array__", "iloc"))


def table_input(data: Any) -> Input:
    from dmtool.io.formats.parquet import split_table

    return partial(split_table, as_arrow(data), IN_MEMORY)


def as_arrow(data: Any) -> Any:
    """As a table, even if it is a lone column."""
    import pyarrow as pa

    try:
        if hasattr(data, "iloc"):  # Without threads, since workers may be forked later.
            frame = data if data.ndim == 2 else data.to_frame(LONE_COLUMN)
            return pa.Table.from_pandas(frame, nthreads=1, preserve_index=False if data.ndim == 1 else None)
        if isinstance(data, dict) or hasattr(data, "schema"):
            return pa.table(data)
        return pa.table({LONE_COLUMN: data if isinstance(data, pa.Array) else pa.chunked_array(data)})
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"{IN_MEMORY}: {error}") from None


def numbers(data: Any, name: str) -> Array:
    """A masked value becomes NaN."""
    require(not hasattr(data, "tocsr"), f"{name} must be dense")
    try:
        array = np.asarray(data.astype(float).filled(np.nan) if np.ma.is_masked(data) else data)
        return array if array.dtype.kind in "biufc" else array.astype(float)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be an array of numbers ({error})") from None


def paths_in(data: Any) -> tuple[str, ...]:
    """None at all, if it is data in memory."""
    listed = data if isinstance(data, list | tuple) else [data]
    return (
        tuple(map(os.fspath, listed)) if all(isinstance(each, str | os.PathLike) for each in listed) else ()
    )
