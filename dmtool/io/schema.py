"""How an input is laid out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dmtool.errors import InputError, require

MAX_COLUMNS = 1_000_000
TYPE_NAMES = {
    "n": "number",
    "c": "category",
    "t": "text",
    "d": "date",
    "i": "id",
    "v": "vector",
    "o": "nested",
}
NUMBERS, CATEGORIES, TEXTS, DATES, IDS, VECTORS, OTHERS = TYPE_NAMES
# As pandas and R save them.
ROW_NUMBERS = re.compile(r"|__index_level_\d+__|unnamed: 0(\.\d+)?", re.IGNORECASE)
LABEL_NAMES = ("label", "class", "target", "labels")


@dataclass(frozen=True)
class Schema:
    """What the sniffer decided. Files with equal schemas are read by one plan."""

    source: str = field(compare=False)  # The file that showed it.
    format: str
    width: int = 0
    names: tuple[str, ...] | None = None
    types: str = ""  # A letter a column.
    blank: frozenset[int] = frozenset()  # Columns with neither a name nor values.
    index: tuple[str, ...] = ()  # Columns that the file itself marks as its index.
    separator: str = " "  # Empty for a table of one column.
    list_separator: str = " "  # Between shingles.
    decimal: str = "."
    has_thousands: bool = False  # So that 1,234 is a whole number.
    is_literal: bool = False  # As in word2vec's text, where " and # are words.
    partitions: int = 0  # The last columns, whose values are in the names of the file's folders.
    sparse_width: int = 0
    heading: bytes = b""  # The header line, as it came.
    arrays: tuple[str, ...] = ()  # In an .npz: the matrix, and any labels beside it.
    details: str = ""  # In Parquet: the Arrow types.
    about: str = ""  # What dmtool noted when it wrote the file.

    def __post_init__(self) -> None:
        require(
            self.width <= MAX_COLUMNS,
            f"{self.source}: {self.width:,} columns are over the limit of {MAX_COLUMNS:,}",
        )

    def with_partitions(self, keys: Sequence[str]) -> "Schema":
        names, types = (*(self.names or ()), *keys), self.types + CATEGORIES * len(keys)
        return replace(self, names=names, types=types, width=len(names), partitions=len(keys))

    def named(self, *wanted: str) -> list[int]:
        """The columns with any of these names, in any letter case."""
        folded = [name.casefold() for name in self.names or ()]
        return [
            c
            for name in wanted
            for c, found in enumerate(folded)
            if found == name.casefold() and c not in self.blank
        ]

    def find(self, column: str, flag: str) -> int:
        """A column by its name, or by its number from 1; -1 is the last."""
        column = column.strip()
        if self.names and column in self.names:
            return self.names.index(column)
        if found := self.named(column):
            return found[0]
        if re.fullmatch(r"-?[0-9]{1,9}", column) and 1 <= abs(int(column)) <= self.width:
            return int(column) - 1 if int(column) > 0 else self.width + int(column)
        shown = (
            f": {', '.join(self.names[:20])}{', ...' * (self.width > 20)}"
            if self.names
            else ", with no header"
        )
        raise InputError(
            f"{flag}: {self.source} has no column {column!r}; its {self.width} columns are numbered from 1{shown}"
        )

    def find_all(self, columns: str, flag: str) -> list[int]:
        """Columns parted by commas, among them ranges such as 2-10 or 2-."""
        found: list[int] = []
        for part in map(str.strip, columns.split(",")):
            if (ends := re.fullmatch(r"([0-9]{1,9})-([0-9]{0,9})", part)) and not self.named(part):
                first, last = int(ends[1]), int(ends[2] or self.width)
                require(
                    1 <= first <= last <= self.width,
                    f"{flag} {part}: {self.source} has columns 1-{self.width}",
                )
                found += range(first - 1, last)
            else:
                found.append(self.find(part, flag))
        require(len(set(found)) == len(found), f"{flag} names a column twice")
        return found
