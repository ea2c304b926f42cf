"""Which of a table's columns hold the features, the id and the label."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dmtool.errors import InputError, require

# As pandas and R save them.
ROW_NUMBERS = re.compile(r"|__index_level_\d+__|unnamed: 0(\.\d+)?", re.IGNORECASE)
LABEL_NAMES = ("label", "class", "target", "labels")


@dataclass(frozen=True)
class Header:
    source: str
    width: int
    names: tuple[str, ...] | None = None
    blank: Collection[int] = ()
    index: tuple[str, ...] = ()  # Columns that the file itself marks as its index.

    def named(self, *wanted: str) -> list[int]:
        """The columns with any of these names, in any letter case."""
        folded = [name.casefold() for name in self.names or ()]
        return [
            c
            for name in wanted
            for c, own in enumerate(folded)
            if own == name.casefold() and c not in self.blank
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

    def select(self, header: Header) -> Selection:
        features = header.find_all(self.features, "--columns") if self.features else self._expected(header)
        id = None if self.id is None else header.find(self.id, "--id-column")
        label = None if self.label is None else header.find(self.label, "--label-column")
        require(id is None or id != label, "--id-column and --label-column name the same column")
        require(not self.features or id not in (features or ()), "--id-column is also among --columns")
        taken = {*(features or ()), id, label, *header.blank}
        numbering = [column for column, name in enumerate(header.names or ()) if ROW_NUMBERS.fullmatch(name)]
        ids = [column for column in (*header.named("id", *header.index), *numbering) if column not in taken]
        id = ids[0] if id is None and ids else id
        taken.update(ids)
        free = [column for column in range(header.width) if column not in taken]
        has_spare = len(free) > (0 if features else self.dimensions or 0)
        if label is None and (self.is_labelled or (self.is_labelled is None and has_spare)):
            require(free, f"{header.source}: no column is left for the label")
            label = next((column for column in header.named(*LABEL_NAMES) if column in free), free[0])
        features = [column for column in features or free if column not in (id, label)]
        require(features, f"{header.source}: no column is left for the features")
        names = tuple(header.names[column] for column in features) if header.names else None
        for name, expected in zip(names or (), self.names or (), strict=False):
            require(
                self.features or name.casefold() == expected.casefold(),
                f"{header.source} has the column {name!r} where {expected!r} is expected; "
                "--columns takes columns in the order given",
            )
        others = sorted(set(range(header.width)) - {*features, label, *header.blank})
        left_out = ", ".join(repr(header.names[column]) for column in others[:10]) if header.names else ""
        is_news = left_out and not (self.features or self.id)
        notes = [f"Not taken as features: {left_out}."] if is_news else []
        if header.names and label is not None and not self.label and label not in header.named(*LABEL_NAMES):
            notes.append(f"The label is the column {header.names[label]!r}; --label-column names another.")
        return Selection(features, id, label, names, " ".join(notes) or None)

    def _expected(self, header: Header) -> list[int] | None:
        """The known features by name, in whatever order this table has them."""
        if not (self.names and header.names and _are_distinct(self.names)):
            return None
        places = {name.casefold(): column for column, name in enumerate(header.names)}
        found = [places[name.casefold()] for name in self.names if name.casefold() in places]
        return found if len(found) == len(self.names) else None


def _are_distinct(names: Sequence[str]) -> bool:
    return len({name.casefold() for name in names}) == len(names)
