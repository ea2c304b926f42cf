"""How an input is laid out, and which of its columns hold the features, the id and the label."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dmtool.errors import InputError, require
from dmtool.options import Options

MAX_COLUMNS = 1_000_000
NUMBERS, TEXTS, VECTORS, OTHERS = "ntvo"  # The types of column.
ROW_NUMBERS = re.compile(
    r"|__index_level_\d+__|unnamed: 0(\.\d+)?", re.IGNORECASE
)  # As pandas and R save them.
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
    heading: bytes = b""  # The header line, as it came.
    arrays: tuple[str, ...] = ()  # In an .npz: the matrix, and any labels beside it.
    details: str = ""  # In Parquet: the Arrow types.
    about: str = ""  # In Parquet: what dmtool noted when it wrote the file.

    def __post_init__(self) -> None:
        require(
            self.width <= MAX_COLUMNS,
            f"{self.source}: {self.width:,} columns are over the limit of {MAX_COLUMNS:,}",
        )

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


@dataclass(frozen=True)
class Selection:
    features: list[int]
    id: int | None
    label: int | None
    names: tuple[str, ...] | None
    note: str | None = None  # What was decided for the user.

    @property
    def texts(self) -> list[int]:
        return [column for column in (self.id, self.label) if column is not None]


@dataclass(frozen=True)
class Columns:
    features: str | None = None
    id: str | None = None
    label: str | None = None
    is_labelled: bool | None = False  # None: only if there is a column to spare.
    dimensions: int | None = None  # These two are those of a model, or of an earlier file.
    names: tuple[str, ...] | None = None

    @classmethod
    def of(cls, options: Options) -> "Columns":
        return cls(options.columns, options.id_column, options.label_column)

    def select(self, schema: Schema) -> Selection:
        if schema.arrays[:1] == (self.features,):
            return replace(self, features=None).select(schema)
        if schema.arrays[1:]:  # The labels are read as one more column.
            unlabelled = replace(self, label=None, is_labelled=False).select(replace(schema, arrays=()))
            return replace(unlabelled, label=schema.width)
        features = schema.find_all(self.features, "--columns") if self.features else self._expected(schema)
        id = None if self.id is None else schema.find(self.id, "--id-column")
        label = None if self.label is None else schema.find(self.label, "--label-column")
        require(id is None or id != label, "--id-column and --label-column name the same column")
        require(not self.features or id not in (features or ()), "--id-column is also among --columns")
        taken = {*(features or ()), id, label, *schema.blank}
        numbering = [column for column, name in enumerate(schema.names or ()) if ROW_NUMBERS.fullmatch(name)]
        ids = [column for column in (*schema.named("id", *schema.index), *numbering) if column not in taken]
        id = ids[0] if id is None and ids else id
        taken.update(ids)
        free = [column for column in range(schema.width) if column not in taken]
        has_spare = len(free) > (0 if features else self.dimensions or 0)
        if label is None and (self.is_labelled or (self.is_labelled is None and has_spare)):
            require(free, f"{schema.source}: no column is left for the label")
            label = next((column for column in schema.named(*LABEL_NAMES) if column in free), free[0])
        features = [column for column in features or free if column not in (id, label)]
        require(features, f"{schema.source}: no column is left for the features")
        names = tuple(schema.names[column] for column in features) if schema.names else None
        for name, expected in zip(names or (), self.names or (), strict=False):
            require(
                self.features or name.casefold() == expected.casefold(),
                f"{schema.source} has the column {name!r} where {expected!r} is expected; "
                "--columns takes columns in the order given",
            )
        others = sorted(set(range(schema.width)) - {*features, label, *schema.blank})
        left_out = ", ".join(repr(schema.names[column]) for column in others[:10]) if schema.names else ""
        is_news = left_out and not (self.features or self.id)
        notes = [f"Not taken as features: {left_out}."] if is_news else []
        if schema.names and label is not None and not self.label and label not in schema.named(*LABEL_NAMES):
            notes.append(f"The label is the column {schema.names[label]!r}; --label-column names another.")
        return Selection(features, id, label, names, " ".join(notes) or None)

    def _expected(self, schema: Schema) -> list[int] | None:
        """The known features by name, in whatever order this table has them."""
        if not (self.names and schema.names and _are_distinct(self.names)):
            return None
        places = {name.casefold(): column for column, name in enumerate(schema.names)}
        found = [places[name.casefold()] for name in self.names if name.casefold() in places]
        return found if len(found) == len(self.names) else None


def _are_distinct(names: Sequence[str]) -> bool:
    return len({name.casefold() for name in names}) == len(names)
