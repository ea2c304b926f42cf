"""Reads any vector files, once and in parallel."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.formats.columns import Columns
from dmtool.formats.inputs import Inputs
from dmtool.formats.lines import Ledger
from dmtool.formats.npy import NPY_MAGIC, ZIP_MAGIC
from dmtool.formats.source import Source, open_source
from dmtool.formats.splits import Text
from dmtool.formats.strings import Strings
from dmtool.formats.vectors.arrays import plan_npy, plan_npz
from dmtool.formats.vectors.parts import Part, Plan
from dmtool.formats.vectors.text import plan_text
from dmtool.storage import Array, Matrix, Scratch

_MAGICS = {"npy": NPY_MAGIC, "npz": ZIP_MAGIC, "parquet": b"PAR1"}


@dataclass(frozen=True)
class Vectors:
    matrix: Matrix
    names: tuple[str, ...] | None
    ids: Strings | None
    labels: Strings | None
    largest: float
    dropped: Array  # Which of the input's records were skipped as bad.

    def row_names(self, rows: Array) -> list[Any]:
        """Ids, or else positions among the input's records, from 0."""
        if self.ids is not None:
            return self.ids.take(rows)
        return (rows + (self.dropped - np.arange(len(self.dropped))).searchsorted(rows, "right")).tolist()


def read_vectors(engine: Engine, inputs: Inputs, columns: Columns) -> Vectors:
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
    matrix = Matrix.of((part.values for part in parts), len(first.features) if first else 0)
    ledger.close(len(matrix))
    require(len(matrix), f"{', '.join(inputs.paths)}: no rows of numbers")
    assert first

    def text(column: int | None, index: int) -> Strings | None:
        return (
            None if column is None else Strings.joined(engine.scratch, [part.texts[index] for part in parts])
        )

    largest = max(part.largest for part in parts)
    return Vectors(matrix, first.names, text(first.id, 0), text(first.label, -1), largest, all_dropped(parts))


def all_dropped(parts: list[Any]) -> Array:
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
    return plan_text(Text(source, inputs, scratch), inputs, columns, scratch)
