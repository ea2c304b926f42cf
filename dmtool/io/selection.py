"""Which of a table's columns hold the features, the id and the label. A model saves the answer."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from dmtool.errors import InputError, require
from dmtool.io.fields import Field
from dmtool.io.schema import DATES, IDS, LABEL_NAMES, NUMBERS, ROW_NUMBERS, VECTORS, Schema
from dmtool.options import Options


@dataclass(frozen=True)
class Selection:
    features: list[int]
    id: int | None = None
    label: int | None = None
    width: int = 0  # Of the table.
    header: tuple[str, ...] | None = None
    is_list: bool = False  # The one feature column holds each row's vector.
    format: str = ""
    keys: tuple[str, ...] = ()  # The path to the vectors within their column.
    weight: int | None = None

    @classmethod
    def of_saved(cls, saved: dict[str, Any]) -> "Selection":
        return replace(
            cls(**saved), header=saved["header"] and tuple(saved["header"]), keys=tuple(saved["keys"])
        )

    @classmethod
    def of_features(cls, count: int, names: Sequence[str] | None) -> "Selection":
        """Where nothing else is known of the table."""
        return cls(list(range(count)), width=count, header=tuple(names) if names else None)

    def saved(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "weight"}

    @property
    def names(self) -> tuple[str, ...] | None:
        return (
            tuple(self.header[column] for column in self.features)
            if self.header and not self.is_list
            else None
        )

    @property
    def texts(self) -> list[int]:
        return [column for column in (self.id, self.label) if column is not None]

    @property
    def weights(self) -> list[int]:
        return [] if self.weight is None else [self.weight]

    def roles(self) -> dict[int | None, str]:
        features = dict.fromkeys(self.features, "vector" if self.is_list else "feature")
        return {self.weight: "weight"} | features | {self.id: "id", self.label: "label"}


@dataclass(frozen=True)
class Columns:
    """As the user names them."""

    features: str | None = None
    id: str | None = None
    label: str | None = None
    text: str | None = None
    kept: str | None = None
    is_labelled: bool | None = False  # None: only if there is a column to spare.
    known: Selection | None = None  # A model's, or an earlier file's.
    prose: str = (
        ""  # The name of a column of text. A line that has it is the header, and shows the separator.
    )
    ignored: tuple[str, ...] = ()  # Names of columns that are no features.
    weight: str | None = None
    first_index: int = 1  # The LIBSVM index of a matrix's first column.

    @classmethod
    def of(cls, options: Options) -> "Columns":
        return cls(
            options.columns,
            options.id_column,
            options.label_column,
            options.text_column,
            options.keep_columns,
            prose=(options.text_column or "").split(",")[0].strip(),
            weight=options.weight_column,
        )

    def select(self, schema: Schema) -> Selection:
        if schema.arrays[:1] == (self.features,):
            return replace(self, features=None).select(schema)
        if schema.arrays[1:]:  # The labels are read as one more column.
            unlabelled = replace(self, label=None, is_labelled=False).select(replace(schema, arrays=()))
            return replace(unlabelled, label=schema.width)
        id = None if self.id is None else schema.find(self.id, "--id-column")
        label = None if self.label is None else schema.find(self.label, "--label-column")
        require(id is None or id != label, "--id-column and --label-column name the same column")
        weight = None if self.weight is None else schema.find(self.weight, "--weight-column")
        keys: tuple[str, ...] = ()
        if self.features and schema.named(self.features.partition(".")[0]) and "," not in self.features:
            (field,) = Field.find_all(schema, self.features, "--columns")
            features, keys = [field.column], field.keys
        elif self.features:
            features = schema.find_all(self.features, "--columns")
        else:
            features, id, label = self._as_known(schema, id, label)
            keys = self.known.keys if self.known and features else ()
            lists = [
                column for column, type in enumerate(schema.types) if type == VECTORS and column != label
            ]
            features = features or (lists if len(lists) == 1 else [])
        words = self.text_columns(schema)
        require(label not in words, "--text-column and --label-column name the same column")
        require(not self.features or id not in features, "--id-column is also among --columns")

        taken = {*features, *words, id, label, weight, *schema.blank, *schema.named(*self.ignored)}
        ids = [
            column for column in _id_columns(schema, bool(self.is_labelled is False)) if column not in taken
        ]
        id = ids[0] if id is None and ids else id
        spare = [column for column in range(schema.width) if column not in taken and column not in ids]
        free = [c for c in spare if c < schema.width - schema.partitions and schema.types[c : c + 1] != DATES]
        has_spare = len(free) > (
            0 if features or not self.known or self.known.is_list else len(self.known.features)
        )
        if label is None and (self.is_labelled or (self.is_labelled is None and has_spare and not features)):
            label = next((column for column in (*schema.named(*LABEL_NAMES), *free) if column in spare), None)
            require(label is not None, f"{schema.source}: no column is left for the label")
        features = [column for column in features or free if column not in (id, label)]
        features += [column for column in words if column not in features]
        require(features, f"{schema.source}: no column is left for the features")
        is_list = len(features) == 1 and (bool(keys) or schema.types[features[0]] == VECTORS)
        return Selection(
            features, id, label, schema.width, schema.names, is_list, schema.format, keys, weight
        )

    def text_columns(self, schema: Schema) -> list[int]:
        return schema.find_all(self.text, "--text-column") if self.text else []

    def kept_columns(self, schema: Schema) -> dict[str, int]:
        """By name."""
        is_all = self.kept == "all" and not schema.named("all")
        columns = (
            range(schema.width)
            if is_all
            else schema.find_all(self.kept, "--keep-columns")
            if self.kept
            else ()
        )
        return {
            (schema.names and schema.names[c]) or f"column_{c + 1}": c
            for c in columns
            if c not in schema.blank
        }

    def _as_known(
        self, schema: Schema, id: int | None, label: int | None
    ) -> tuple[list[int], int | None, int | None]:
        """The known features, id and label in this table: by name if both have names, and else by place."""
        known = self.known
        if not (known and known.features) or (
            known.is_list != (VECTORS in schema.types) and not schema.names
        ):
            return [], id, label
        places: dict[int | None, int] = {}
        if (
            known.header
            and schema.names
            and len({known.header[c] for c in known.features}) == len(known.features)
        ):
            places = self._by_name(known, schema, label)
        elif id is None and label is None and not (schema.names and _id_columns(schema, False)):
            places = self._by_place(known, schema)
        if not all(column in places for column in known.features):
            return [], id, label
        label = places.get(known.label) if label is None and self.is_labelled is not False else label
        return (
            [places[column] for column in known.features],
            places.get(known.id) if id is None else id,
            label,
        )

    def _by_name(self, known: Selection, schema: Schema, label: int | None) -> dict[int | None, int]:
        """From each known column to its place in this table. Letter case counts only where it tells names apart."""
        header, exact = known.header or (), {name: column for column, name in enumerate(schema.names or ())}
        loose = {name.casefold(): column for name, column in exact.items() if name not in header}
        found = {column: exact.get(name, loose.get(name.casefold())) for column, name in enumerate(header)}
        places: dict[int | None, int] = {
            column: place for column, place in found.items() if place is not None
        }
        missing = [header[column] for column in known.features if column not in places]
        if missing and not known.is_list:
            raise InputError(
                f"{schema.source} has no column {missing[0]!r}, which is one of the features; "
                "--columns takes other columns in the order given"
            )
        if self.is_labelled and label is None and known.label is not None and known.label not in places:
            require(
                schema.named(*LABEL_NAMES),
                f"{schema.source} has no column {header[known.label]!r}; --label-column names the labels",
            )
        return places

    def _by_place(self, known: Selection, schema: Schema) -> dict[int | None, int]:
        """The table is as it was, or else as it was without its label."""
        kept = [
            column for column in range(known.width) if schema.width == known.width or column != known.label
        ]
        if len(kept) != schema.width or (self.is_labelled and known.label not in kept):
            return {}
        return {column: place for place, column in enumerate(kept)}


def _id_columns(schema: Schema, may_be_words: bool) -> list[int]:
    """Those named so, then those that pandas and R save, then a first column of words in a table with no header."""
    numbering = [column for column, name in enumerate(schema.names or ()) if ROW_NUMBERS.fullmatch(name)]
    typed = [column for column, type in enumerate(schema.types) if type == IDS] if IDS in schema.types else []
    is_worded = may_be_words and schema.is_literal and schema.types[0] != NUMBERS
    return [*schema.named("id", *schema.index), *typed, *numbering, *[0] * is_worded]
