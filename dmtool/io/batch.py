"""What every decoder makes of a split: its records as typed columns, and an account of the bad ones.

A record's position says where it lies in its split. It is a byte of the split's text, or a row if there is no text.
A record's place is its index among the records of a batch.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from dmtool.engine import Array, Stored
from dmtool.io.columns import MISSING, Column
from dmtool.io.schema import Schema
from dmtool.io.strings import Strings


@dataclass(frozen=True)
class Request:
    """The columns that a job wants from a split, by their numbers in the schema.

    Attributes:
        numbers: The columns to parse into one matrix, `Batch.numbers`.
        columns: The columns to hand over as they are, in `Batch.columns`.
        hint: Advice that is appended to the message about a word in a column of numbers.
        allows_gaps: Whether a missing number becomes NaN. Otherwise its record is bad.
        may_have_words: The columns of numbers in which a word becomes NaN, and goes into `Batch.words`. In any other,
            its record is bad.
    """

    numbers: Sequence[int] = ()
    columns: Sequence[int] = ()
    hint: str = ""
    allows_gaps: bool = False
    may_have_words: Collection[int] = ()


@dataclass
class Tally:
    """What a task tells the client about the records of its split.

    Attributes:
        bad: The positions of the bad records.
        first_bad: The position of the first bad record, and what is wrong with it.
        dropped: The places of the bad records among the good and the bad ones together.
        empty_rows: How many rows of a text table had only empty cells. They are not records.
        units: The units, such as $, of each column of numbers that has any. The keys are as messages name columns.
        shard_sizes: How many records each of the split's shards has, bad ones included.
        start: Where the task found its first record, if it had to search for that, as in a web archive.
        stop: The position of the first record that the task left to the next split. It is set only where the cut
            between them was a guess, which `Split.resumed` then checks.
    """

    bad: list[int] = field(default_factory=list)
    first_bad: tuple[int, str] | None = None
    dropped: Sequence[int] = ()
    empty_rows: int = 0
    units: dict[str, list[str]] = field(default_factory=dict)
    shard_sizes: Sequence[int] = ()
    start: int | None = None
    stop: int | None = None

    def reject(self, positions: Sequence[int], cause: str) -> None:
        """Count the records at these ascending positions as bad. `cause` says what is wrong with the first."""
        self.bad += positions
        if self.first_bad is None or positions[0] < self.first_bad[0]:
            self.first_bad = positions[0], cause


class Batch:
    """The decoded records of one split. A bad record is first marked with `reject`, and later dropped.

    Attributes:
        schema: The schema of the split.
        positions: The position of each record, in ascending order.
        records: The text of each record. It is empty for a format that is not text.
        numbers: Shape (records, requested numeric columns).
        stored: Where `numbers` lie in the input file, if they can be used from there without a copy.
        columns: The other requested columns, by their numbers in the schema.
        words: For each column of numbers that has words, the positions of their records, and the words.
        is_good: For each record, whether it has not been rejected.
        tally: The account of the rejected records.
    """

    def __init__(self, schema: Schema, positions: Array, records: Strings | None = None) -> None:
        self.schema = schema
        self.positions = positions
        self.records = Strings.empty(len(positions)) if records is None else records
        self.numbers: Array = np.empty((len(positions), 0))
        self.stored: Stored | None = None
        self.columns: dict[int, Column] = {}
        self.words: dict[int, tuple[Array, Strings]] = {}
        self.is_good = np.ones(len(positions), bool)
        self.tally = Tally()

    def __len__(self) -> int:
        return len(self.positions)

    def texts(self, column: int | None) -> Strings:
        """Return a column as one text for each record. A record without a value there gets an empty one."""
        if column is None or column not in self.columns:
            return Strings.empty(len(self))
        values = self.columns[column]
        return self.spread(values.rows, values.texts())

    def spread(self, rows: Array, texts: Strings) -> Strings:
        """Return one text for each record: these texts at the places `rows`, and empty ones elsewhere."""
        starts = np.zeros(len(self), np.int64)
        ends = np.zeros(len(self), np.int64)
        starts[rows] = texts.starts
        ends[rows] = texts.ends
        return Strings(texts.data, starts, ends)

    def kinds(self, column: int | None, absent: int = MISSING) -> Array:
        """Return the kind of each record's value in a column. A record without a value there gets `absent`."""
        kinds = np.full(len(self), absent)
        if column in self.columns:
            values = self.columns[column]
            kinds[values.rows] = values.kinds()
        return kinds

    def reject(self, is_bad: Array, cause: str | Callable[[int], str]) -> None:
        """Mark records as bad. One that is bad already keeps its first cause.

        Args:
            is_bad: A boolean mask of the records, or else their places.
            cause: What is wrong with them, or a function that says so for the record at a place.
        """
        places = np.flatnonzero(is_bad) if is_bad.dtype == bool else np.unique(is_bad)
        places = places[self.is_good[places]]
        if not len(places):
            return
        first_cause = cause if isinstance(cause, str) else cause(int(places[0]))
        self.tally.reject(self.positions[places].tolist(), first_cause)
        self.is_good[places] = False

    def keep(self, is_kept: Array) -> None:
        """Keep only the good records that a mask selects. Being left out does not count a record as bad."""
        is_kept = is_kept & self.is_good
        if is_kept.all():
            return
        self.positions = self.positions[is_kept]
        self.records = self.records[is_kept]
        self.numbers = self.numbers[is_kept]
        self.stored = None
        self.is_good = self.is_good[is_kept]
        new_places = is_kept.cumsum() - 1
        for number, column in self.columns.items():
            kept = column[np.flatnonzero(is_kept[column.rows])]
            self.columns[number] = type(kept)(new_places[kept.rows], kept.values)

    def drop_bad(self) -> None:
        """Leave out the records that have been rejected."""
        self.keep(self.is_good)

    def final_tally(self) -> Tally:
        """Complete the tally, once no more records will be rejected, and return it."""
        bad_positions = sorted(self.tally.bad)
        good_before = self.positions[self.is_good].searchsorted(bad_positions)
        bad_before = np.arange(len(bad_positions))
        self.tally.dropped = (good_before + bad_before).tolist()
        return self.tally
