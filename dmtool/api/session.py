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
from dmtool.options import Options

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]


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
    return paths_in(data) or partial(split_array, numbers(data, IN_MEMORY), IN_MEMORY)


def table_input(columns: dict[str, Any]) -> Input:
    import pyarrow as pa

    from dmtool.io.formats.parquet import split_table

    try:
        return partial(split_table, pa.table(columns), IN_MEMORY)
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"{IN_MEMORY}: {error}") from None


def numbers(data: Any, name: str) -> Array:
    """A masked value becomes NaN."""
    require(not hasattr(data, "tocsr"), f"{name} must be dense; only svm takes a sparse matrix")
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
