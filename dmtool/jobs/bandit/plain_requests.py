"""Encodes a request straight from a Python dict, in microseconds.

`RequestReader` takes milliseconds for a batch of any size, and it defines what a request means. This is a shortcut for
the usual values. It gives up on anything else, and on every bad request, which are then left to that reader.
"""

import functools
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from dmtool.features.categories import category_key, tidy_spaces
from dmtool.features.gaps import gap_feature_name
from dmtool.io import Schema
from dmtool.io.formats.jsonl import JSON_LINES
from dmtool.jobs.bandit.kernels.events import LARGEST_VALUE
from dmtool.jobs.bandit.logs.columns import CONTEXT_NAMES, KnownCategories, find_request_columns
from dmtool.jobs.bandit.logs.encoder import GAP, UNKNOWN, Category, RawFeatures, category_feature, column_of
from dmtool.jobs.bandit.logs.events import without_float_suffix
from dmtool.jobs.bandit.logs.table_contexts import inner_column
from dmtool.jobs.bandit.policy_schema import PolicySchema

# A service mostly meets the same keys and categories. These bound the memory of one that does not.
MAX_CACHED_LAYOUTS = 256
MAX_CACHED_CELLS = 1 << 14

_NUMBER_TYPES = frozenset({int, float, bool})
_ID_TYPES = frozenset({int, str})
_REQUESTS = Schema("the requests", JSON_LINES)


class SingleRequest(NamedTuple):
    """One encoded request.

    Attributes:
        features: The policy's number for each feature that it has.
        values: The value of each, in the log's units.
        new_categories: The names of the features for any categories that the policy has not met in their columns.
        id: Its id, which is empty if it has none.
        pool: The articles on offer as it spells them, or None for all.
    """

    features: list[int]
    values: list[float]
    new_categories: list[str]
    id: str
    pool: tuple[str | int, ...] | None


class _Layout(NamedTuple):
    """What the keys of a request stand for: the column of each that is a feature, and the key of any id and pool."""

    columns: list[tuple[str, str]]
    id: str | None
    pool: str | None


class _Vector(NamedTuple):
    """The columns of the places in a list of numbers, and their features."""

    columns: frozenset[str]
    features: list[int]


class _NotPlainError(Exception):
    """The request must be left to `RequestReader`."""


class PlainRequestEncoder:
    """Encodes dicts for one policy, exactly as `RequestReader` would."""

    def __init__(self, schema: PolicySchema) -> None:
        self._schema = schema
        self._encoder = schema.context_encoder
        self._known_categories = KnownCategories.among(schema.features)
        self._numbers = {name: number for number, name in enumerate(schema.features)}
        self._columns = frozenset(map(column_of, schema.features))
        self._numeric = {
            name: self._numbers[name] for name in self._columns if self._encoder.is_numeric(name)
        }
        self._required = frozenset(schema.required)
        self._layout_of = functools.lru_cache(MAX_CACHED_LAYOUTS)(self._find_layout)
        self._vector_of = functools.lru_cache(MAX_CACHED_LAYOUTS)(self._find_vector)
        self._word_of = functools.lru_cache(MAX_CACHED_CELLS, typed=True)(self._encode_word)

    def encode(self, request: Mapping[str, Any]) -> SingleRequest | None:
        """Return the encoded request, or None if it is not plain."""
        if type(request) is not dict:
            return None
        try:
            layout = self._layout_of(tuple(request))
            encoded = SingleRequest(
                [], [], [], _id_of(request.get(layout.id)), _pool_of(request.get(layout.pool))
            )
            given: set[str] = set()
            self._add_cells(request, layout.columns, encoded, given, is_nested=False)
        except (_NotPlainError, OverflowError):  # An integer may be too large to be added to a float.
            return None
        lacks_required_column = not self._required <= given
        has_no_known_column = bool(self._columns) and not given
        if lacks_required_column or has_no_known_column:
            return None

        for column, fill in self._schema.gaps.items():
            if column not in given:
                if fill is not None:
                    encoded.features.append(self._numbers[column])
                    encoded.values.append(fill)
                encoded.features.append(self._numbers[gap_feature_name(column)])
                encoded.values.append(1.0)
        return encoded

    def _add_cells(
        self,
        cells: Mapping[Any, Any],
        columns: list[tuple[Any, str]],
        encoded: SingleRequest,
        given: set[str],
        *,
        is_nested: bool,
    ) -> None:
        """Add the cells under some keys, and enter in `given` the policy's columns that have a value."""
        features = encoded.features
        values = encoded.values
        for key, column in columns:
            cell = cells[key]
            kind = type(cell)
            if kind in _NUMBER_TYPES:
                if not abs(cell) < LARGEST_VALUE:  # This is true of NaN too.
                    raise _NotPlainError
                if column in self._numeric:
                    features.append(self._numeric[column])
                    values.append(cell)
                    given.add(column)
                    continue
                # In a column of categories, a number is taken for a category only at the request's top level.
                if is_nested and column in self._columns:
                    raise _NotPlainError
            elif kind is not str:
                self._add_other(column, cell, encoded, given, is_nested=is_nested)
                continue

            if column in self._columns:
                feature, value, name = self._word_of(column, cell)
                if feature >= 0:
                    features.append(feature)
                    values.append(value)
                elif feature == UNKNOWN:
                    encoded.new_categories.append(name)
                if feature != GAP:
                    given.add(column)

    def _add_other(
        self, column: str, cell: Any, encoded: SingleRequest, given: set[str], *, is_nested: bool
    ) -> None:
        """Add a cell that is neither a number nor a word."""
        if cell is None:
            return
        if hasattr(cell, "tolist"):  # It is an array or a scalar of NumPy.
            self._add_cells({column: cell.tolist()}, [(column, column)], encoded, given, is_nested=is_nested)
        elif type(cell) is dict and not is_nested and column not in self._columns:
            if not all(type(key) is str for key in cell):
                raise _NotPlainError
            columns = [(key, inner_column(column, key)) for key in cell]
            if len({inner for _, inner in columns}) < len(columns):
                raise _NotPlainError
            self._add_cells(cell, columns, encoded, given, is_nested=True)
        elif type(cell) in (list, tuple) and not is_nested:
            self._add_list(column, cell, encoded, given)
        else:
            raise _NotPlainError

    def _add_list(self, column: str, items: list[Any], encoded: SingleRequest, given: set[str]) -> None:
        """Add a list of numbers, or one of tags."""
        if column in CONTEXT_NAMES and self._schema.width not in (None, len(items)):
            raise _NotPlainError
        kinds = set(map(type, items))
        if kinds <= _NUMBER_TYPES and column not in self._columns:
            if not sum(map(abs, items)) < LARGEST_VALUE:
                raise _NotPlainError
            vector = self._vector_of(column, len(items))
            encoded.features.extend(vector.features)
            # The vector has no features if the policy does not know the list, and then no value is taken.
            encoded.values.extend(items[: len(vector.features)])
            given.update(vector.columns)
        elif kinds <= {str} and column not in self._schema.gaps and column not in self._numeric:
            repeats_a_tag = len(set(map(_tag_key, items))) < len(items)
            if repeats_a_tag:
                raise _NotPlainError
            columns = [(place, column) for place in range(len(items))]
            self._add_cells(dict(enumerate(items)), columns, encoded, given, is_nested=True)
        else:
            raise _NotPlainError

    def _find_layout(self, keys: tuple[Any, ...]) -> _Layout:
        if not all(type(key) is str for key in keys) or len(set(map(str.casefold, keys))) < len(keys):
            raise _NotPlainError
        schema = Schema(_REQUESTS.source, JSON_LINES, names=keys, width=len(keys))
        found = find_request_columns(schema, self._schema.pool_column, self._known_categories)
        role_keys = {role: keys[place] for role, place in found.roles.items()}
        columns = [(keys[place], self._known_categories.column_for(keys[place])) for place in found.features]
        return _Layout(columns, role_keys.get("id"), role_keys.get("pool"))

    def _find_vector(self, column: str, length: int) -> _Vector:
        """Find the features of a list, of which the policy must know either every place or none."""
        columns = [inner_column(column, str(place + 1)) for place in range(length)]
        if self._columns.isdisjoint(columns):
            return _Vector(frozenset(), [])
        if not all(inner in self._numeric for inner in columns):
            raise _NotPlainError
        return _Vector(frozenset(columns), [self._numeric[inner] for inner in columns])

    def _encode_word(self, column: str, cell: str | float) -> tuple[int, float, str]:
        """Return the feature, which may be UNKNOWN or GAP, the value and the raw name of a word or a code."""
        is_numeric = column in self._numeric
        if not is_numeric and column not in self._known_categories.without_number:
            raise _NotPlainError  # The policy has both a number and categories for this column.
        spelling = without_float_suffix(
            tidy_spaces(_checked_text(cell) if type(cell) is str else json.dumps(cell))
        )
        name = category_feature(column, spelling)
        mapping = self._encoder.map_features(
            RawFeatures([name], {name: Category(column, spelling)}), _REQUESTS
        )
        feature = int(mapping.targets[0])
        if is_numeric and feature == UNKNOWN:
            raise _NotPlainError
        return feature, mapping.factors[0], name


def _id_of(cell: Any) -> str:
    if cell is None:
        return ""
    if type(cell) not in _ID_TYPES:
        raise _NotPlainError
    return _checked_text(str(cell))


def _pool_of(cell: Any) -> tuple[str | int, ...] | None:
    if cell is None:
        return None
    if type(cell) not in (list, tuple) or not cell or not _ID_TYPES.issuperset(map(type, cell)):
        raise _NotPlainError
    return tuple(cell)


def _checked_text(text: str) -> str:
    """Return a text, unless it has control characters or broken Unicode, which JSON would not carry as they are."""
    if not text.isprintable():
        raise _NotPlainError
    return text


@functools.lru_cache(MAX_CACHED_CELLS)
def _tag_key(tag: str) -> str:
    return category_key(tidy_spaces(tag))
