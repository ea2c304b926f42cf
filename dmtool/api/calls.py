"""What every function of the API shares. Data in memory goes to scratch, and through the same readers as a file."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dmtool.engine.base import Engine
from dmtool.engine.start import start_engine
from dmtool.errors import InputError, require, require_valid
from dmtool.formats.columns import Columns
from dmtool.formats.inputs import Inputs

Path = str | os.PathLike[str]
Paths = Path | Sequence[Path]
Format = Literal[
    "text",
    "csv",
    "tsv",
    "jsonl",
    "parquet",
    "npy",
    "npz",
    "libsvm",
    "shingles",
    "lines",
    "course",
    "r6a",
    "r6b",
    "vw",
]


@dataclass(frozen=True)
class Options:
    """Where to run and how to read. Each means what the command line's option of that name does."""

    workers: int | None = None
    scheduler: str | None = None
    scratch: str | None = None
    format: Format | None = None
    encoding: str = "utf-8"
    skip_bad: bool = False
    header: bool | None = None
    decimal: Literal[".", ","] | None = None
    columns: str | None = None
    id_column: str | None = None
    label_column: str | None = None

    def __post_init__(self) -> None:
        require_valid(self)
        is_text = all(
            isinstance(own, str | None) for own in (self.columns, self.id_column, self.label_column)
        )
        require(is_text, "columns are named in one string, such as 'x,y' or '2-10'")


@dataclass(frozen=True)
class Call:
    engine: Engine
    options: Options

    @property
    def columns(self) -> Columns:
        return Columns(self.options.columns, self.options.id_column, self.options.label_column)

    def inputs(self, data: Any) -> Inputs:
        """Of paths, or of an array."""
        own = self.options
        if paths := paths_in(data):
            return Inputs(paths, own.format, own.encoding, own.skip_bad, own.header, own.decimal)
        return self.own_file(self.saved(numbers(data, "the data")), "npy")

    def own_file(self, path: str, format: str) -> Inputs:
        return Inputs((path,), format, skip_bad=self.options.skip_bad)

    def saved(self, array: np.ndarray[Any, Any]) -> str:
        with self.engine.scratch.new_file() as file:
            np.save(file, array, allow_pickle=False)
        return file.name


@contextmanager
def calling(options: Options, *data: Any) -> Iterator[Call]:
    paths = [path for own in data for path in paths_in(own)]
    with start_engine(options.workers, options.scratch, scheduler=options.scheduler, inputs=paths) as engine:
        try:
            yield Call(engine, options)
        except InputError as error:  # The user knows no file in scratch.
            message = re.sub(rf"{re.escape(engine.scratch.folder)}.\w+", "the data", str(error))
            raise InputError(message) from None


def numbers(data: Any, name: str) -> np.ndarray[Any, Any]:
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
