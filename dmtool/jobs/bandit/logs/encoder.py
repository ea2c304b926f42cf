"""Turns raw features into those that a policy learns from, by the rules that dmtool.features has for every job.

Spellings of one category become one feature. A gap among numbers is filled with the median and flagged, and a gap
among categories is flagged. The other jobs fix their features when they are trained. A policy's are known by name,
such as `age` or `city=Oslo`, and `update` can add to them. So an encoder here can be extended.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Matrix, SparseRows, offsets_of
from dmtool.features.categories import category_key, category_name
from dmtool.features.cells import as_numbers
from dmtool.features.gaps import fit_fills, gap_feature_name
from dmtool.io import Schema, Strings
from dmtool.io.columns import TRUTH_VALUES, as_number, is_gap
from dmtool.jobs.bandit.kernels.events import LARGEST_VALUE

# A linear policy keeps two matrices of features² for each arm, and at this limit each is 32 MiB.
MAX_FEATURES = 2048

# In place of an encoded feature's number, these say that a raw feature is unknown to the encoder, or stands for a gap.
UNKNOWN = -1
GAP = -2

# For each column that has had gaps: the number that fills them, or None for a column of categories.
Gaps = Mapping[str, float | None]


class Category(NamedTuple):
    """What a raw feature of a column of categories stands for: one spelling of a value."""

    column: str
    spelling: str


@dataclass(frozen=True)
class RawFeatures:
    """The features of one batch, as its parser found them. Only a table's have more than their names.

    Attributes:
        names: The name of each. A number is named after its column, and a category `column=spelling`.
        categories: What each name stands for, unless it is a number's. An empty cell is the empty spelling.
        plain_columns: The columns that hold one value for each record, so that a record without one has a gap.
            The others hold tags or the keys of objects, which are simply 0 where they are absent.
        present_columns: The columns of either kind in which the batch has anything. It is None if the batch is no
            table, and so cannot have gaps.
        untyped_columns: The columns that count as categories only because their first cells showed no numbers.
    """

    names: list[str]
    categories: Mapping[str, Category] = field(default_factory=dict)
    plain_columns: frozenset[str] = frozenset()
    present_columns: frozenset[str] | None = None
    untyped_columns: frozenset[str] = frozenset()

    def lacks(self, column: str) -> bool:
        """Return whether the batch is a table in which every record has a gap in this column."""
        return self.present_columns is not None and column not in self.present_columns


class FeatureMap(NamedTuple):
    """How one batch's raw features are encoded.

    Attributes:
        targets: For each raw feature, the number of its encoded feature, or UNKNOWN or GAP.
        factors: What each raw feature's values are multiplied by. A number that was read as a category has the
            value 1, and so its factor is the number.
        gaps: For each column with gaps in the batch, the raw features that stand for them.
        absent: The columns that have had gaps before, and in which the whole batch has nothing.
    """

    targets: Array
    factors: list[float]
    gaps: dict[str, list[int]]
    absent: list[str]

    @property
    def only_renames(self) -> bool:
        """Whether `targets` is all there is to do, so that the values can stay as they are."""
        return not self.gaps and not self.absent and all(factor == 1 for factor in self.factors)


class FeatureEncoder:
    """The features that a log or a policy has, and how raw ones become those.

    Attributes:
        names: The name of each feature. A feature's number is its place here.
        gaps: The columns whose gaps are flagged, each with its fill.
    """

    def __init__(self, names: Sequence[str] = (), gaps: Gaps | None = None) -> None:
        self.names: list[str] = []
        self.gaps = dict(gaps or {})
        self._numbers: dict[str, int] = {}
        self._numbers_by_key: dict[tuple[str, str], int] = {}
        self._category_columns: set[str] = set()
        for name in names:
            self._add(name)

    def has_column(self, column: str) -> bool:
        """Return whether this column gives any feature."""
        return column in self._numbers or column in self._category_columns

    def is_numeric(self, column: str) -> bool:
        """Return whether this column gives a number, and no categories."""
        return column in self._numbers and column not in self._category_columns

    def unmerged_spellings(self) -> set[str]:
        """Return the categories that spell a gap, or the same as another. Earlier releases saved such features."""
        categories = [name for name in self.names if is_category(name)]
        counts = Counter(map(_key_of, categories))
        return {
            name for name in categories if counts[_key_of(name)] > 1 or _key_of(name) == (column_of(name), "")
        }

    def map_features(self, raw: RawFeatures, schema: Schema) -> FeatureMap:
        """Work out what each raw feature becomes. The schema says how the table writes its numbers."""
        targets = []
        factors = []
        gaps = defaultdict[str, list[int]](list)
        for place, name in enumerate(raw.names):
            # The exact name comes first, since a policy of an earlier release may know two spellings apart.
            target = self._numbers.get(name, UNKNOWN)
            factor = 1.0
            if target == UNKNOWN and name in raw.categories:
                category = raw.categories[name]
                target, factor = self._map_category(name, category, schema)
                if target == GAP:
                    gaps[category.column].append(place)
            targets.append(target)
            factors.append(factor)
        absent = [column for column in self.gaps if raw.lacks(column)]
        return FeatureMap(np.array(targets, np.int32), factors, dict(gaps), absent)

    def encode(self, rows: SparseRows, mapping: FeatureMap) -> SparseRows:
        """Return raw rows as encoded ones. Each row's fills and flags follow its other features."""
        owners = rows.row_of_each_value()
        targets = mapping.targets[rows.indices]
        is_kept = targets >= 0
        all_rows = [owners[is_kept]]
        all_features = [targets[is_kept]]
        all_values = [(rows.values * np.array(mapping.factors)[rows.indices])[is_kept]]

        def add_to_rows(gap_rows: Array, name: str, value: float) -> None:
            all_rows.append(gap_rows)
            all_features.append(np.full(len(gap_rows), self._numbers[name], np.int32))
            all_values.append(np.full(len(gap_rows), value))

        gap_owners = owners[targets == GAP]
        gap_features = rows.indices[targets == GAP]
        for column, fill in self.gaps.items():
            if column in mapping.absent:
                gap_rows = np.arange(len(rows))
            elif column in mapping.gaps:
                gap_rows = gap_owners[np.isin(gap_features, mapping.gaps[column])]
            else:
                continue
            if fill is not None:
                add_to_rows(gap_rows, column, fill)
            add_to_rows(gap_rows, gap_feature_name(column), 1.0)

        row_of_value = np.concatenate(all_rows)
        order = row_of_value.argsort(kind="stable")
        offsets = offsets_of(np.bincount(row_of_value, minlength=len(rows)))
        return SparseRows(np.concatenate(all_values)[order], np.concatenate(all_features)[order], offsets)

    def extended(
        self,
        batches: Sequence[RawFeatures],
        schema: Schema,
        sparse_columns: Collection[str] = (),
        kept_apart: Collection[str] = (),
    ) -> "FeatureEncoder":
        """Return this encoder with the new features of some batches, in the order in which they first occur.

        Flags come last. A new column of numbers with gaps gets NaN as its fill, until `with_fills` is called.

        Args:
            batches: The raw features of each batch of the input.
            schema: Says how the input writes its numbers.
            sparse_columns: The columns in which a policy has learnt to take a missing value as 0. They get no flag.
            kept_apart: Categories that get a feature each, even if they spell another one or a gap.
        """
        numeric_columns = self._find_numeric_columns(batches, schema)
        encoder = FeatureEncoder(self.names, self.gaps)
        for raw in batches:
            for name in raw.names:
                category = raw.categories.get(name)
                if name in encoder._numbers:
                    continue
                if category is None or name in kept_apart:
                    encoder._add(name)
                elif category.column in numeric_columns:
                    if category.column not in encoder._numbers and not is_gap(category.spelling):
                        encoder._add(category.column)
                elif category_name(category.spelling) and _key_of(name) not in encoder._numbers_by_key:
                    encoder._add(name)

        plain_columns = frozenset[str]().union(*(raw.plain_columns for raw in batches))
        with_gaps = encoder.columns_with_gaps(batches, schema, plain_columns) & plain_columns
        for column in sorted(with_gaps.difference(self.gaps, sparse_columns)):
            if encoder.has_column(column):  # A column with nothing but gaps tells nothing.
                encoder.gaps[column] = math.nan if column in encoder._numbers else None
                if gap_feature_name(column) not in encoder._numbers:
                    encoder._add(gap_feature_name(column))
        return encoder

    def columns_with_gaps(
        self, batches: Sequence[RawFeatures], schema: Schema, expected: Collection[str] = ()
    ) -> set[str]:
        """Return the columns in which some batch has a gap, and those of `expected` that some batch lacks."""
        columns: set[str] = set()
        for raw in batches:
            if raw.categories:
                columns.update(self.map_features(raw, schema).gaps)
            columns.update(filter(raw.lacks, expected))
        return columns

    def columns_to_measure(self, batches: Sequence[RawFeatures]) -> list[str]:
        """Return the columns whose table `with_fills` needs, which is none if no fill is lacking.

        They are all the columns of numbers, even those without gaps. `fit_fills` samples fewer rows of a wider table,
        so leaving columns out could change the medians.
        """
        if not any(fill is not None and math.isnan(fill) for fill in self.gaps.values()):
            return []
        plain_columns = frozenset[str]().union(*(raw.plain_columns for raw in batches))
        return [name for name in self.names if name in plain_columns]

    def number_table(self, rows: SparseRows, mapping: FeatureMap, columns: Sequence[str]) -> Array:
        """Return these columns of some raw rows as a dense table, with NaN in the gaps that have no fill yet."""
        encoded = self.encode(rows, mapping)
        table_column = np.full(len(self.names), -1)
        table_column[[self._numbers[column] for column in columns]] = np.arange(len(columns))
        places = table_column[encoded.indices]
        is_wanted = places >= 0
        table = np.zeros((len(rows), len(columns)))
        table[encoded.row_of_each_value()[is_wanted], places[is_wanted]] = encoded.values[is_wanted]
        return table

    def with_fills(self, columns: Sequence[str], table: Matrix) -> "FeatureEncoder":
        """Return the encoder with each lacking fill taken from the `number_table` of the whole input."""
        gaps = dict(self.gaps)
        for column, median in zip(columns, fit_fills(table).tolist(), strict=True):
            fill = gaps.get(column)
            if fill is not None and math.isnan(fill):
                gaps[column] = median
        return FeatureEncoder(self.names, gaps)

    def numbers_of(self, names: Sequence[str]) -> Array:
        """Return the number of each of these features, or UNKNOWN."""
        return np.array([self._numbers.get(name, UNKNOWN) for name in names], np.int32)

    def _add(self, name: str) -> None:
        number = len(self.names)
        self.names.append(name)
        self._numbers[name] = number
        if is_category(name):
            self._category_columns.add(column_of(name))
            self._numbers_by_key.setdefault(_key_of(name), number)

    def _map_category(self, name: str, category: Category, schema: Schema) -> tuple[int, float]:
        """Return the target and the factor of a raw category that is not known by its exact name."""
        if self.is_numeric(category.column):
            if is_gap(category.spelling):
                return GAP, 1.0
            number = _number_in(category.spelling, schema)
            if number is None:
                return UNKNOWN, 1.0
            return self._numbers[category.column], number
        if not category_name(category.spelling):
            return GAP, 1.0
        return self._numbers_by_key.get(_key_of(name), UNKNOWN), 1.0

    def _find_numeric_columns(self, batches: Sequence[RawFeatures], schema: Schema) -> set[str]:
        """Return the columns that hold numbers, although some or all of their cells were read as categories.

        JSON may have a number in quotes, or "NA" for a gap. A column of text is taken for categories if its
        first rows are all gaps.
        """
        spellings_by_column = defaultdict[str, set[str]](set)
        with_numbers = set(self._numbers)
        for raw in batches:
            for name in raw.names:
                if name in raw.categories:
                    column, spelling = raw.categories[name]
                    spellings_by_column[column].add(spelling)
                else:
                    with_numbers.add(name)
        untyped = frozenset[str]().union(*(raw.untyped_columns for raw in batches))

        numeric_columns = set()
        for column, spellings in spellings_by_column.items():
            if column in self._category_columns:
                continue
            values = [spelling for spelling in spellings if not is_gap(spelling)]
            has_values_and_gaps = 0 < len(values) < len(spellings)
            if column in with_numbers:
                may_be_numeric = True
            elif column in untyped and has_values_and_gaps:
                may_be_numeric = as_numbers(schema, Strings.of(values)) is not None
            else:
                may_be_numeric = False
            if may_be_numeric and all(_number_in(value, schema) is not None for value in values):
                numeric_columns.add(column)
        return numeric_columns


def category_feature(column: str, spelling: str) -> str:
    """Return the name of a category's feature."""
    return f"{column}={spelling}"


def is_category(feature: str) -> bool:
    """Return whether a feature's name is that of a category."""
    return "=" in feature


def column_of(feature: str) -> str:
    """Return the column that a feature comes from, such as `city` for `city=Oslo`."""
    return feature.partition("=")[0]


def _key_of(feature: str) -> tuple[str, str]:
    """Return a key that is equal for all the spellings of one category of one column."""
    column, _, spelling = feature.partition("=")
    return column, category_key(category_name(spelling))


def _number_in(spelling: str, schema: Schema) -> float | None:
    """Return the number or the truth value that a cell spells, or None for a word."""
    if spelling.lower() in TRUTH_VALUES:
        return TRUTH_VALUES[spelling.lower()]
    number = as_number(spelling, schema.decimal, schema.has_thousands)
    return number if number is not None and abs(number) < LARGEST_VALUE else None
