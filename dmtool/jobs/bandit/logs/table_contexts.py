"""Reads the contexts in a batch of a table, as raw features.

A number is a feature, and so is each spelling of a category. Lists and objects are spread into columns of their own.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, SparseRows, groups_of, offsets_of
from dmtool.features.categories import category_key, tidy_spaces
from dmtool.io import Batch, Numbering
from dmtool.io.columns import LIST, NUMBER, OBJECT, TEXT, Column
from dmtool.io.schema import CATEGORIES, TEXTS
from dmtool.jobs.bandit.logs.columns import CONTEXT_NAMES, LogColumns
from dmtool.jobs.bandit.logs.encoder import Category, RawFeatures, category_feature, column_of
from dmtool.jobs.bandit.logs.events import without_float_suffix

# This spelling names the raw feature for a record that has no value in a column. No cell is spelled so, and so no
# policy knows it as a category.
NO_VALUE = "\0"

_TRUTH_WORDS = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True)
class RawContexts:
    """The contexts of a batch's records.

    Attributes:
        rows: A row for each record.
        features: What the rows' indices stand for.
        width: The length of the contexts, if they are plain lists of numbers.
        required: The columns in which every event has exactly one value.
    """

    rows: SparseRows
    features: RawFeatures
    width: int | None
    required: frozenset[str]


class _ColumnEntries(NamedTuple):
    """What one column adds to the contexts: record `rows[i]` has `values[i]` for the feature `features[i]`.

    `features` is a single number if it is the same for all.
    """

    column: str
    rows: Array
    features: Array | int
    values: Array


class ContextReader:
    """Collects the features of one batch, a column at a time."""

    def __init__(self, batch: Batch, columns: LogColumns, width: int | None) -> None:
        """Read the feature columns. A record whose context is a list of another length than `width` is rejected.

        Without a `width`, the commonest length is the right one.
        """
        self._batch = batch
        self._known = columns.known
        self._width = width
        self._names = Numbering()
        self._categories: dict[str, Category] = {}
        self._entries: list[_ColumnEntries] = []
        self._plain_columns: set[str] = set()
        self._untyped_columns: set[str] = set()

        for place in columns.features:
            if place not in batch.columns:
                continue
            name = columns.known.column_for(columns.names[place])
            cells = batch.columns[place]
            if name in CONTEXT_NAMES:
                self._check_lengths(columns.names[place], cells)
            if batch.schema.has_sampled_type(place) and place not in columns.categorical:
                self._untyped_columns.add(name)
            # JSON can have a number among words, which is then a category as it would be in a text table.
            # A key that the first records lacked has no type, so the types are sliced and not indexed.
            has_mostly_words = batch.schema.types[place : place + 1] in (CATEGORIES, TEXTS)
            is_categorical = place in columns.categorical or (has_mostly_words and _are_single(cells))
            self._add_cells(name, cells, is_categorical=is_categorical, is_plain=True)

    def contexts(self, is_event: Array) -> RawContexts:
        """Return the contexts of a log's records, of which `is_event` marks those that are not feedback."""
        required = frozenset(
            column_of(entries.column)
            for entries in self._entries
            if (np.bincount(entries.rows, minlength=len(is_event))[is_event] == 1).all()
        )
        features = self._mark_gaps(is_event)
        return RawContexts(self._sparse_rows(keep_zeros=False), features, self._width, required)

    def request_contexts(self) -> RawContexts:
        """Return the contexts of requests. Zeros are listed, so that a 0 can be told from a missing feature."""
        features = self._mark_gaps(np.ones(len(self._batch), bool))
        return RawContexts(self._sparse_rows(keep_zeros=True), features, self._width, frozenset())

    def _check_lengths(self, heading: str, cells: Column) -> None:
        lists = cells[cells.kinds() == LIST]
        if not len(lists):
            return
        item_offsets, _ = lists.items()
        lengths = np.diff(item_offsets)
        width = self._width or int(np.bincount(lengths).argmax())
        self._width = width

        def explain(row: int) -> str:
            return (
                f"{heading!r} has {lengths[lists.rows.searchsorted(row)]} values, where {width} are expected"
            )

        self._batch.reject(lists.rows[lengths != width], explain)

    def _add_cells(self, column: str, cells: Column, *, is_categorical: bool, is_plain: bool) -> None:
        """Add a column whose cells may be of any kinds. `is_plain` says that a missing value in it is a gap."""
        kinds = cells.kinds()
        if is_categorical:
            kinds = np.where(kinds == NUMBER, TEXT, kinds)
        kinds_present = np.flatnonzero(np.bincount(kinds)).tolist()
        for kind in kinds_present:
            of_kind = cells if len(kinds_present) == 1 else cells[kinds == kind]
            if kind == NUMBER:
                self._add_numbers(column, of_kind.rows, of_kind.numbers(), is_plain=is_plain)
            elif kind == TEXT:
                self._add_categories(column, of_kind, is_plain=is_plain)
            elif kind == LIST:
                is_context = is_plain and column in CONTEXT_NAMES
                self._add_lists(column, of_kind, is_categorical=is_categorical, is_context=is_context)
            elif kind == OBJECT:
                fields = {inner_column(column, key): field for key, field in of_kind.fields().items()}
                for inner, field in fields.items():
                    self._add_cells(inner, field, is_categorical=is_categorical, is_plain=False)

    def _add_numbers(self, column: str, rows: Array, numbers: Array, *, is_plain: bool) -> None:
        if is_plain:
            self._plain_columns.add(column)
        is_gap = np.isnan(numbers)
        if is_gap.any():
            rows = rows[~is_gap]
            numbers = numbers[~is_gap]
        if len(rows):
            self._entries.append(_ColumnEntries(column, rows, self._names[column], numbers))

    def _add_categories(self, column: str, cells: Column, *, is_plain: bool) -> None:
        if is_plain:
            self._plain_columns.add(column)
        spellings, codes = cells.texts().categories()
        spellings = [tidy_spaces(spelling) for spelling in spellings]
        features, values = zip(*(self._feature_for(column, spelling) for spelling in spellings), strict=True)

        rows = cells.rows
        if (np.diff(rows) == 0).any():
            # These are the tags in lists. A tag counts once, however often and in whatever spellings it is listed.
            tags = Numbering().of(map(category_key, spellings))
            _, firsts = np.unique(rows * len(spellings) + tags[codes], return_index=True)
            firsts.sort()
            rows = rows[firsts]
            codes = codes[firsts]
        self._entries.append(_ColumnEntries(column, rows, np.array(features)[codes], np.array(values)[codes]))

    def _feature_for(self, column: str, spelling: str) -> tuple[int, float]:
        """Return the feature and the value for a word. True and false are a number, as in JSON and Parquet."""
        if spelling.lower() in _TRUTH_WORDS and column not in self._known.without_number:
            return self._names[column], _TRUTH_WORDS[spelling.lower()]
        spelling = without_float_suffix(spelling)
        name = category_feature(column, spelling)
        self._categories[name] = Category(column, spelling)
        return self._names[name], 1.0

    def _add_lists(self, column: str, lists: Column, *, is_categorical: bool, is_context: bool) -> None:
        """Add the words in lists as tags of the column, and each other item as a column named by its position."""
        offsets, items = lists.items()
        kinds = items.kinds()
        positions = np.arange(len(items)) - np.repeat(offsets[:-1], np.diff(offsets)) + 1
        positions[kinds == TEXT] = 0  # Positions count from 1, so 0 can gather the tags.
        # Parsing all the numbers at once keeps a lone request quick.
        numbers = items.numbers() if not is_categorical and (kinds == NUMBER).all() else None

        # NumPy sorts short integers in linear time.
        for group in groups_of(positions.astype(np.min_scalar_type(positions.max(initial=0)))):
            position = int(positions[group[0]])
            if position == 0:
                self._add_cells(column, items[group], is_categorical=is_categorical, is_plain=False)
                continue
            inner = inner_column(column, str(position))
            if numbers is None:
                self._add_cells(inner, items[group], is_categorical=is_categorical, is_plain=is_context)
            else:
                self._add_numbers(inner, items.rows[group], numbers[group], is_plain=is_context)

    def _mark_gaps(self, is_event: Array) -> RawFeatures:
        """Give each event a raw feature for each plain column in which it has no value, and list all the features."""
        rows_by_column: dict[str, list[Array]] = {column: [] for column in self._plain_columns}
        for entries in self._entries:
            rows_by_column.setdefault(entries.column, []).append(entries.rows)

        for column in sorted(self._plain_columns):
            has_gap = is_event.copy()
            for rows in rows_by_column[column]:
                has_gap[rows] = False
            if has_gap.any():
                name = category_feature(column, NO_VALUE)
                self._categories[name] = Category(column, "")
                rows = np.flatnonzero(has_gap)
                self._entries.append(_ColumnEntries(column, rows, self._names[name], np.ones(len(rows))))

        return RawFeatures(
            names=list(self._names),
            categories=self._categories,
            plain_columns=frozenset(self._plain_columns),
            present_columns=frozenset(rows_by_column),
            untyped_columns=frozenset(self._untyped_columns),
        )

    def _sparse_rows(self, *, keep_zeros: bool) -> SparseRows:
        """Turn the entries, which are column by column, into rows."""
        n_rows = len(self._batch)
        every_row = np.arange(n_rows)
        if all(np.array_equal(entries.rows, every_row) for entries in self._entries):
            # In the usual case each column has one entry in each row, and nothing needs sorting.
            features = np.empty((n_rows, len(self._entries)), np.int32)
            values = np.empty((n_rows, len(self._entries)))
            for place, entries in enumerate(self._entries):
                features[:, place] = entries.features
                values[:, place] = entries.values
            is_kept = (values != 0) | keep_zeros
            return SparseRows(values[is_kept], features[is_kept], offsets_of(is_kept.sum(axis=1)))

        rows = np.concatenate([entries.rows for entries in self._entries])
        features = np.concatenate([np.broadcast_to(e.features, len(e.rows)) for e in self._entries])
        values = np.concatenate([entries.values for entries in self._entries])
        order = rows.argsort(kind="stable")
        return SparseRows(values[order], features[order], rows[order].searchsorted(np.arange(n_rows + 1)))


def _are_single(cells: Column) -> bool:
    """Return whether no cell is a list or an object. Those are the two kinds that are numbered after TEXT."""
    return bool((cells.kinds() <= TEXT).all())


def inner_column(column: str, key: str) -> str:
    """Name the column for a key of an object, or for a position in a list.

    `user.3` is just `3`, as in the course's and Yahoo's layouts, so that one policy serves logs of every layout.
    """
    if column in CONTEXT_NAMES:
        return key.casefold()
    return f"{column}.{key}".casefold()
