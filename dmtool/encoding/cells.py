"""A batch of a table before it is encoded: numbers with their gaps, and the other columns' terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.encoding.terms import Terms
from dmtool.engine import Array, Scratch, Stored, StoredObject
from dmtool.io import Batch, Request, Schema, Selection, StoredStrings
from dmtool.io.columns import is_gap
from dmtool.io.fields import Field
from dmtool.io.schema import NUMBERS, TEXTS
from dmtool.io.vectors import HINT, LARGEST_VALUE, largest_of, numbers_in, reject_unfit, stored_weights


@dataclass(frozen=True)
class RawPart:
    numbers: Stored
    has_gaps: Array | None  # For each column of numbers, if any has.
    terms: list[StoredObject[Terms]]
    texts: list[StoredStrings]
    largest: float
    weights: Stored | None

    def __len__(self) -> int:
        return len(self.numbers)


@dataclass(frozen=True)
class TableReader:
    scratch: Scratch
    selection: Selection
    kinds: str
    carried: Sequence[int]  # Ids, labels and kept columns.
    takes_all: bool

    @property
    def numeric(self) -> list[int]:
        return [
            column
            for column, kind in zip(self.selection.features, self.kinds, strict=True)
            if kind == NUMBERS
        ]

    def request(self, schema: Schema) -> Request:
        """A text table gives a column either as numbers or as text, and a partition only as text."""
        as_text = {
            *self.carried,
            *self.selection.weights,
            *(c for c, kind in zip(self.selection.features, self.kinds, strict=True) if kind != NUMBERS),
        }
        as_text |= set(range(schema.width - schema.partitions, schema.width)) & set(self.numeric)
        if schema.format == "parquet":
            as_text |= {column for column in self.numeric if schema.types[column] != NUMBERS}
        return Request(
            [column for column in self.numeric if column not in as_text], sorted(as_text), HINT, True
        )

    def __call__(self, request: Request, batch: Batch) -> RawPart:
        reject_unfit(batch, self.selection, self.takes_all)
        if len(request.numbers) < len(numeric := self.numeric):
            parsed = dict(zip(request.numbers, batch.numbers.T, strict=True))
            batch.numbers = np.stack(
                [parsed[c] if c in parsed else numbers_in(batch, c) for c in numeric], axis=1
            )
            batch.stored = None
        has_gaps: Any = None
        if not (largest := largest_of(batch.numbers)) <= LARGEST_VALUE:
            self._reject_non_numbers(batch)
            has_gaps = np.isnan(batch.numbers[batch.is_good]).any(axis=0)
            largest = largest_of(np.nan_to_num(batch.numbers[batch.is_good]))
        others = [
            (c, kind) for c, kind in zip(self.selection.features, self.kinds, strict=True) if kind != NUMBERS
        ]
        cells = [
            Field(_name(batch.schema, c).strip("'"), c).texts(batch, True, False)
            if kind == TEXTS
            else batch.texts(c)
            for c, kind in others
        ]
        is_good = batch.is_good
        batch.drop_bad()
        terms = [
            (Terms.of_words if kind == TEXTS else Terms.of_categories)(own[is_good])
            for own, (_, kind) in zip(cells, others, strict=True)
        ]
        return RawPart(
            self.scratch.store(batch.numbers)[0] if batch.stored is None else batch.stored,
            has_gaps if has_gaps is not None and has_gaps.any() else None,
            [self.scratch.store_object(own) for own in terms],
            [batch.texts(column).store(self.scratch) for column in self.carried],
            largest,
            stored_weights(self.scratch, self.selection, batch),
        )

    def _reject_non_numbers(self, batch: Batch) -> None:
        """What is too large, and words that are no sign of a gap."""
        numeric, is_too_large = self.numeric, np.abs(batch.numbers.astype(np.float64)) > LARGEST_VALUE
        batch.reject(
            np.nonzero(is_too_large)[0],
            lambda row: (
                f"column {_name(batch.schema, numeric[is_too_large[row].argmax()])} is infinite, "
                f"or over the limit of {LARGEST_VALUE}"
            ),
        )
        for place in np.flatnonzero(np.isnan(batch.numbers).any(axis=0)):
            if numeric[place] in batch.columns:
                _reject_words(batch, numeric[place], np.flatnonzero(np.isnan(batch.numbers[:, place])))


def _reject_words(batch: Batch, column: int, rows: Array) -> None:
    cells = batch.texts(column)
    distinct, codes = cells[rows].categories()
    batch.reject(
        rows[~np.array(list(map(is_gap, distinct)), bool)[codes]],
        lambda row: (
            f"column {_name(batch.schema, column)} holds {cells.raw(row).decode()[:40]!r}, which is not a number{HINT}"
        ),
    )


def _name(schema: Schema, column: int) -> str:
    return repr(schema.names[column]) if schema.names and schema.names[column] else str(column + 1)
