"""What every decoder makes of a split: records as typed columns, and an account of the bad ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from dmtool.engine import Array, Stored
from dmtool.io.columns import MISSING, Column
from dmtool.io.schema import Schema
from dmtool.io.strings import Strings


@dataclass(frozen=True)
class Request:
    """The columns that a job wants: some as one matrix of numbers, and some as they are."""

    numbers: Sequence[int] = ()
    columns: Sequence[int] = ()
    hint: str = ""  # What to tell the user about text among the numbers.
    allows_gaps: bool = False  # A number that is missing is then NaN, and no bad record.


@dataclass
class Tally:
    """What a task tells the client of its records. A position is a byte of the split's text, or else a row."""

    bad: list[int] = field(default_factory=list)
    first_bad: tuple[int, str] | None = None
    dropped: Sequence[int] = ()  # The bad records' places among all the records.
    empty_rows: int = 0  # Of a text table. They are no records.
    shard_sizes: Sequence[int] = ()  # The records of each shard, bad ones included.
    start: int | None = None  # These two are for formats whose splits can only guess where a record starts.
    stop: int | None = None

    def reject(self, positions: Sequence[int], cause: str) -> None:
        """Counts the records at these ascending positions as bad, the first for the given cause."""
        self.bad += positions
        if self.first_bad is None or positions[0] < self.first_bad[0]:
            self.first_bad = positions[0], cause


class Batch:
    def __init__(self, schema: Schema, positions: Array, records: Strings | None = None) -> None:
        self.schema, self.positions = schema, positions
        self.records = Strings.empty(len(positions)) if records is None else records  # Their text, if any.
        self.numbers: Array = np.empty((len(positions), 0))
        self.stored: Stored | None = None  # Where `numbers` lie in the input, if they can be used from there.
        self.columns: dict[int, Column] = {}
        self.is_good = np.ones(len(positions), bool)
        self.tally = Tally()

    def __len__(self) -> int:
        return len(self.positions)

    def texts(self, column: int | None) -> Strings:
        """One for each record; empty where it has none."""
        if column is None or column not in self.columns:
            return Strings.empty(len(self))
        return self.spread(self.columns[column].rows, self.columns[column].texts())

    def spread(self, rows: Array, texts: Strings) -> Strings:
        spans = np.zeros((2, len(self)), np.int64)
        spans[:, rows] = texts.starts, texts.ends
        return Strings(texts.data, *spans)

    def kinds(self, column: int | None, absent: int = MISSING) -> Array:
        kinds = np.full(len(self), absent)
        if column in self.columns:
            kinds[self.columns[column].rows] = self.columns[column].kinds()
        return kinds

    def reject(self, is_bad: Array, cause: str | Callable[[int], str]) -> None:
        """Marks records as bad, by a mask or by their places. A function explains one of them."""
        bad = np.flatnonzero(is_bad) if is_bad.dtype == bool else np.unique(is_bad)
        if len(bad := bad[self.is_good[bad]]):
            self.tally.reject(
                self.positions[bad].tolist(), cause if isinstance(cause, str) else cause(int(bad[0]))
            )
            self.is_good[bad] = False

    def keep(self, is_kept: Array) -> None:
        """Leaves out the other records, and those marked as bad."""
        if not (is_kept := is_kept & self.is_good).all():
            self.positions, self.records = self.positions[is_kept], self.records[is_kept]
            self.numbers, self.stored, self.is_good = self.numbers[is_kept], None, self.is_good[is_kept]
            places = is_kept.cumsum() - 1
            for key, column in self.columns.items():
                kept = column[np.flatnonzero(is_kept[column.rows])]
                self.columns[key] = type(kept)(places[kept.rows], kept.values)

    def drop_bad(self) -> None:
        self.keep(self.is_good)

    def closed(self) -> Tally:
        bad = sorted(self.tally.bad)
        self.tally.dropped = (self.positions[self.is_good].searchsorted(bad) + np.arange(len(bad))).tolist()
        return self.tally
