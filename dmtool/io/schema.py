"""How an input is laid out: its format, and its columns with their names and types."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dmtool.errors import InputError, require
from dmtool.io.formats.base import Format
from dmtool.wording import abridged

# Each column costs some Python objects in the sniffer, so this limit keeps a misread file from exhausting memory.
MAX_COLUMNS = 1_000_000

# A column's type is one letter, so that the types of a million columns are one short string.
NUMBERS = "n"
CATEGORIES = "c"
TEXTS = "t"
DATES = "d"
IDS = "i"
VECTORS = "v"
PICTURES = "p"
OTHERS = "o"
TYPE_NAMES = {
    NUMBERS: "number",
    CATEGORIES: "category",
    TEXTS: "text",
    DATES: "date",
    IDS: "id",
    VECTORS: "vector",
    PICTURES: "picture",
    OTHERS: "nested",
}

# The names under which pandas and R save row numbers: none at all, `__index_level_0__` or `Unnamed: 0`.
ROW_NUMBERS = re.compile(r"|__index_level_\d+__|unnamed: 0(\.\d+)?", re.IGNORECASE)

# A column with one of these names holds the labels, unless the user names another.
LABEL_NAMES = ("label", "class", "target", "labels")

_COLUMN_NUMBER = re.compile(r"-?[0-9]{1,9}")
_COLUMN_RANGE = re.compile(r"(?P<first>[0-9]{1,9})-(?P<last>[0-9]{0,9})")
_MOST_NAMES_IN_MESSAGE = 20


@dataclass(frozen=True)
class Schema:
    """What the sniffer decided about a file. Files with equal schemas are read in the same way, by one mapper.

    Attributes:
        source: The name of the file that showed the schema, for messages.
        format: The file's format.
        width: The number of columns, partitions included. It is 0 for a format that has none.
        names: The columns' names, if the file has any.
        types: A letter for each column, such as `NUMBERS`.
        blank: The columns with neither a name nor values.
        index: The names of the columns that the file itself marks as its index.
        separator: What parts a line's cells. A space stands for any white space, and a table of one column has none.
        list_separator: What parts the items of a list that fills the rest of a line.
        decimal: The decimal mark of the numbers that are spelled as text.
        has_thousands: Whether the other mark groups thousands, so that 1,234 is a whole number.
        is_decimal_known: Whether the numbers, the user or a model gave that mark. Otherwise it is only the default.
        is_literal: Whether `"` and `#` are ordinary characters, as in word2vec's text.
        shows_quoting: Whether a table with tabs shows that its writer quotes cells, as many do not.
        partitions: How many of the last columns have their values in the names of folders, such as `lang=en`.
        sparse_width: The number of columns of a sparse matrix. Its `width` is 0.
        heading: The header line as it came, for a job that writes the records out again.
        arrays: In an .npz, the name of the matrix, and then that of any labels beside it.
        string_columns: The columns that Arrow stores as strings, whatever their cells mean.
        declared_categories: The columns that Arrow stores as dictionaries. Whoever did so meant them as categories.
        details: The file's own types, as text: an array's dtype, or Arrow's schema.
        about: The JSON that dmtool noted in the file, if dmtool wrote it.
    """

    source: str = field(compare=False)
    format: Format
    width: int = 0
    names: tuple[str, ...] | None = None
    types: str = ""
    blank: frozenset[int] = frozenset()
    index: tuple[str, ...] = ()
    separator: str = " "
    list_separator: str = " "
    decimal: str = "."
    has_thousands: bool = False
    is_decimal_known: bool = field(default=False, compare=False)
    is_literal: bool = False
    shows_quoting: bool = False
    partitions: int = 0
    sparse_width: int = 0
    heading: bytes = b""
    arrays: tuple[str, ...] = ()
    string_columns: frozenset[int] = frozenset()
    declared_categories: frozenset[int] = frozenset()
    details: str = ""
    about: str = ""

    def __post_init__(self) -> None:
        check_width(self.width, self.source)

    @property
    def stored_width(self) -> int:
        """The number of columns that the file itself holds, which is all but the partitions."""
        return self.width - self.partitions

    def has_sampled_type(self, column: int) -> bool:
        """Return whether a column's type is a guess from its first cells, which later cells may belie."""
        if self.format.is_columnar:
            is_plain_string = column in self.string_columns and column not in self.declared_categories
            return is_plain_string or column >= self.stored_width
        return not self.format.is_array

    def with_partitions(self, keys: Sequence[str]) -> "Schema":
        """Return the schema with one more column of categories for each key in the names of a file's folders."""
        names = (*(self.names or ()), *keys)
        types = self.types + CATEGORIES * len(keys)
        return replace(self, names=names, types=types, width=len(names), partitions=len(keys))

    def named(self, *wanted: str) -> list[int]:
        """Return the columns with any of these names, in any letter case, in the order of the names."""
        folded_names = [name.casefold() for name in self.names or ()]
        columns = []
        for name in wanted:
            folded = name.casefold()
            columns += [column for column, other in enumerate(folded_names) if other == folded]
        return [column for column in columns if column not in self.blank]

    def find(self, column: str, flag: str) -> int:
        """Return the place from 0 of the column that a user means.

        Args:
            column: Its name, or its number from 1. -1 is the last.
            flag: The option that named it, for the message if there is no such column.
        """
        return self._find(column.strip(), flag, _NameLookup(self))

    def _find(self, column: str, flag: str, lookup: "_NameLookup") -> int:
        place = lookup.place_of(column)
        if place is not None:
            return place
        if _COLUMN_NUMBER.fullmatch(column) and 1 <= abs(int(column)) <= self.width:
            number = int(column)
            return number - 1 if number > 0 else self.width + number

        message = (
            f"{flag}: {self.source} has no column {column!r}; its {self.width} columns are numbered from 1"
        )
        if not self.names:
            raise InputError(f"{message}, with no header")
        raise InputError(f"{message}: {abridged(self.names, _MOST_NAMES_IN_MESSAGE)}")

    def find_all(self, columns: str, flag: str) -> list[int]:
        """Return the places from 0 of the columns that a user lists.

        Args:
            columns: What `find` takes, and ranges such as `2-10` or `2-`, parted by commas.
            flag: The option that listed them, for messages.
        """
        lookup = _NameLookup(self)
        places: list[int] = []
        for part in map(str.strip, columns.split(",")):
            column_range = _COLUMN_RANGE.fullmatch(part)
            if column_range is None or lookup.place_of(part) is not None:
                places.append(self._find(part, flag, lookup))
                continue
            first = int(column_range["first"])
            last = int(column_range["last"] or self.width)
            require(
                1 <= first <= last <= self.width, f"{flag} {part}: {self.source} has columns 1-{self.width}"
            )
            places += range(first - 1, last)
        require(len(set(places)) == len(places), f"{flag} names a column twice")
        return places


class _NameLookup:
    """Finds columns by their names without a search, since a user may list thousands."""

    def __init__(self, schema: Schema) -> None:
        self._exact: dict[str, int] = {}
        self._folded: dict[str, int] = {}
        for column, name in enumerate(schema.names or ()):
            self._exact.setdefault(name, column)
            if column not in schema.blank:
                self._folded.setdefault(name.casefold(), column)

    def place_of(self, name: str) -> int | None:
        """Return the first column of this name, or else the first that has it in another letter case."""
        return self._exact.get(name, self._folded.get(name.casefold()))


def column_name(schema: Schema, column: int) -> str:
    """Return how a list of columns names this one: by its heading, or else as `column 3`."""
    if schema.names and schema.names[column]:
        return schema.names[column]
    return f"column {column + 1}"


def quoted_column(schema: Schema, column: int) -> str:
    """Return how a refusal names this column: as `column 'age'`, or without a heading as `column 3`."""
    if schema.names and schema.names[column]:
        return f"column {schema.names[column]!r}"
    return f"column {column + 1}"


def check_width(width: int, name: str) -> None:
    """Refuse the file of this name if it has too many columns."""
    require(width <= MAX_COLUMNS, f"{name}: {width:,} columns are over the limit of {MAX_COLUMNS:,}")
