"""The roles of a table's columns, and the rules that every job finds them by."""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from dmtool.features.sources import VectorSource, source_of_saved
from dmtool.io.schema import DATES, IDS, ROW_NUMBERS, Schema


@dataclass(frozen=True)
class ColumnRoles:
    """Which of a table's columns, counted from 0, hold the features, the id, the label and the weight.

    A model saves this as its `schema`, so that nothing is guessed twice.

    Attributes:
        features: The feature columns, in the order of the features. Sparse formats have none.
        width: The number of columns in the table.
        header: The names of all the table's columns, if it has a header.
        is_list: Whether the one feature column holds each row's whole vector.
        format: The name of the file's format.
        keys: The path to the vectors within their column, if it holds objects.
        group: The column whose values keep rows together in a split. It is no feature.
        time: The column by which the latest rows are tested. It may be a feature too.
        source: What makes each row's vector of its feature columns, if those hold pictures or texts to embed.
        decimal: The table's decimal mark, if it had one. It holds for later input that does not show its own.
    """

    features: list[int]
    id: int | None = None
    label: int | None = None
    width: int = 0
    header: tuple[str, ...] | None = None
    is_list: bool = False
    format: str = ""
    keys: tuple[str, ...] = ()
    weight: int | None = None
    group: int | None = None
    time: int | None = None
    source: VectorSource | None = None
    decimal: str = ""

    @classmethod
    def of_features(cls, count: int, names: Sequence[str] | None = None) -> "ColumnRoles":
        """Return the roles of a table that has nothing but `count` features."""
        return cls(list(range(count)), width=count, header=tuple(names) if names else None)

    @property
    def has_column_per_feature(self) -> bool:
        """Whether each of the feature columns is a feature by itself, and not a vector or the source of one."""
        return bool(self.features) and not (self.is_list or self.source)

    @property
    def names(self) -> tuple[str, ...] | None:
        """The names of the feature columns, if there is a header and a column for each feature."""
        if not self.header or not self.has_column_per_feature:
            return None
        return tuple(self.header[column] for column in self.features)

    @property
    def shown_names(self) -> list[str]:
        """The names of the feature columns, which without a header are `column 1` and so on."""
        return list(self.names or (f"column {column + 1}" for column in self.features))

    def by_column(self) -> dict[int, str]:
        """Return the role of each column that has one, as the summary names it."""
        roles = {}
        if self.weight is not None:
            roles[self.weight] = "weight"
        if self.time is not None:
            roles[self.time] = "time"
        if self.source:
            roles |= dict.fromkeys(self.features, self.source.role)
        else:
            roles |= dict.fromkeys(self.features, "vector" if self.is_list else "feature")
        if self.id is not None:
            roles[self.id] = "id"
        if self.group is not None:
            roles[self.group] = "group"
        if self.label is not None:
            roles[self.label] = "label"
        return roles

    def saved(self) -> dict[str, Any]:
        """Return the roles for a model's JSON. Weights, groups and times belong to one run, and are left out."""
        fields = asdict(replace(self, source=None))
        del fields["weight"], fields["group"], fields["time"], fields["source"]
        if self.source:
            fields["source"] = self.source.saved()
        return fields

    @classmethod
    def of_saved(cls, saved: dict[str, Any]) -> "ColumnRoles":
        """Rebuild the roles from what `saved` returned. JSON has turned their tuples into lists."""
        header = None if saved["header"] is None else tuple(saved["header"])
        return replace(
            cls(**saved),
            header=header,
            keys=tuple(saved["keys"]),
            source=source_of_saved(saved.get("source")),
        )


def find_column(schema: Schema, given: str | None, flag: str, usual_names: Sequence[str] = ()) -> int | None:
    """Return the column for one role: the one that the user named, or else the first with a usual name.

    Args:
        schema: The table.
        given: The user's name or number for the column, if any. It is refused if the table has no such column.
        flag: The option that names this role, for that refusal.
        usual_names: The headings that mean this role by default, in any letter case, the likeliest first.
    """
    if given is not None:
        return schema.find(given, flag)
    return next(iter(schema.named(*usual_names)), None)


def row_number_columns(schema: Schema) -> list[int]:
    """Return the columns of row numbers that pandas and R save along with a table."""
    return [column for column, name in enumerate(schema.names or ()) if ROW_NUMBERS.fullmatch(name)]


def id_columns(schema: Schema) -> list[int]:
    """Return the columns that name the rows, the likeliest first. A column may be listed twice.

    They are one headed `id`, the table's own index, those like `CustomerID` that never repeat, and row numbers.
    """
    distinct = [column for column, kind in enumerate(schema.types) if kind == IDS]
    return [*schema.named("id", *schema.index), *distinct, *row_number_columns(schema)]


def guessed_id_columns(schema: Schema) -> list[int]:
    """Return those of the `id_columns` that are not the table's own index or row numbers."""
    certain = {*schema.named(*schema.index, "index"), *row_number_columns(schema)}
    return sorted(set(id_columns(schema)) - certain)


def default_features(schema: Schema, taken: Collection[int | None]) -> list[int]:
    """Return the columns that are features unless the user names some: all but `taken`, ids, dates and blanks."""
    excluded = {*taken, *id_columns(schema), *schema.blank}
    # The types are sliced, not indexed, since a JSON key that first occurs after the sniffed records has none.
    return [
        column
        for column in range(schema.width)
        if column not in excluded and schema.types[column : column + 1] != DATES
    ]
