"""Reads any vector files, once and in parallel."""

from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar, cast

import numpy as np

from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.formats.columns import Columns
from dmtool.formats.inputs import Inputs
from dmtool.formats.lines import Ledger
from dmtool.formats.npy import NPY_MAGIC
from dmtool.formats.source import PARQUET_MAGIC, ZIP_MAGIC, Source, open_source
from dmtool.formats.splits import Text
from dmtool.formats.strings import Strings
from dmtool.formats.vectors.arrays import plan_npy, plan_npz
from dmtool.formats.vectors.libsvm import SparseMatrix, looks_sparse, plan_libsvm
from dmtool.formats.vectors.parts import Part, Plan
from dmtool.formats.vectors.text import plan_text
from dmtool.storage import Array, Matrix, Scratch

AnyMatrix = Matrix | SparseMatrix
Rows = TypeVar("Rows", bound=AnyMatrix, covariant=True)

_MAGICS = {"npy": NPY_MAGIC, "npz": ZIP_MAGIC, "parquet": PARQUET_MAGIC}


@dataclass(frozen=True)
class Vectors(Generic[Rows]):
    matrix: Rows
    names: tuple[str, ...] | None
    ids: Strings | None
    labels: Strings | None
    largest: float
    dropped: Array  # Which of the input's records were skipped as bad.
    note: str | None = None

    def row_names(self, rows: Array) -> list[Any]:
        """Ids, or else positions among the input's records, from 0."""
        if self.ids is not None:
            return self.ids.take(rows)
        return (rows + (self.dropped - np.arange(len(self.dropped))).searchsorted(rows, "right")).tolist()


def read_vectors(engine: Engine, inputs: Inputs, columns: Columns) -> Vectors[Matrix]:
    return cast(Vectors[Matrix], read_any_vectors(engine, inputs, columns, may_be_sparse=False))


def read_any_vectors(
    engine: Engine, inputs: Inputs, columns: Columns, may_be_sparse: bool = True
) -> Vectors[AnyMatrix]:
    ledger = Ledger(inputs.skip_bad)
    parts: list[Part] = []
    first = None
    for path in inputs.paths:
        with open_source(path) as source:
            plan = _plan(source, inputs, columns, engine.scratch)
            if plan is None:
                continue
            selection = plan.selection
            first = first or selection
            width = len(selection.features)
            require(
                width or may_be_sparse, f"{source.name} is in LIBSVM's sparse format, which only svm reads"
            )
            require(
                bool(width) == bool(first.features), f"{source.name}: sparse and dense files cannot be mixed"
            )
            require(
                width == len(first.features),
                f"{source.name} has {width} dimensions, where the files before it have {len(first.features)}",
            )
            require(
                (selection.id is None, selection.label is None) == (first.id is None, first.label is None),
                f"{source.name} and the files before it do not all have an id or label column",
            )
            columns = replace(columns, names=columns.names or selection.names)
            for batch in engine.map(plan.read, plan.tasks, f"Reading {source.name}"):
                for part in batch:
                    ledger.add(part.tally)
                parts += batch
    values = tuple(part.values for part in parts if len(part.values))
    ledger.close(len(values))
    require(values, f"{', '.join(inputs.paths)}: no rows of numbers")
    assert first
    matrix = Matrix.of(values, len(first.features)) if first.features else SparseMatrix(values)

    def text(column: int | None, index: int) -> Strings | None:
        return (
            None if column is None else Strings.joined(engine.scratch, [part.texts[index] for part in parts])
        )

    largest = max(part.largest for part in parts)
    return Vectors(
        matrix, first.names, text(first.id, 0), text(first.label, -1), largest, _dropped(parts), first.note
    )


def _dropped(parts: list[Part]) -> Array:
    before = np.cumsum([0, *(len(part.values) + len(part.dropped) for part in parts)])
    return np.concatenate([part.dropped + start for part, start in zip(parts, before, strict=False)])


def binary_format(source: Source) -> str | None:
    return next((name for name, magic in _MAGICS.items() if source.head.startswith(magic)), None)


def _plan(source: Source, inputs: Inputs, columns: Columns, scratch: Scratch) -> Plan | None:
    match inputs.format or binary_format(source):
        case "npy":
            return plan_npy(source, columns, scratch)
        case "npz":
            return plan_npz(source, columns, scratch)
        case "parquet":
            from dmtool.formats.vectors.parquet import plan_parquet  # Arrow is slow to import.

            return plan_parquet(source, columns, scratch)
    text = Text(source, inputs, scratch)
    if inputs.format == "libsvm" or (not inputs.format and looks_sparse(text)):
        is_plain = not (columns.features or columns.id or columns.label)
        require(is_plain, f"{source.name}: LIBSVM's format has no columns to choose")
        return plan_libsvm(text, bool(columns.is_labelled), scratch)
    return plan_text(text, inputs, columns, scratch)
