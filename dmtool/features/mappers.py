"""The mappers that workers run on each batch: one for tables, one for plain vectors, and one for each sparse format."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array, Scratch, SparseRows, Stored, StoredObject, offsets_of
from dmtool.errors import require
from dmtool.features.cells import (
    COLUMNS_HINT,
    parse_numbers,
    read_date_column,
    read_numbers,
    request_cells,
    words_among_numbers,
)
from dmtool.features.dates import DateForm
from dmtool.features.kept import store_row_by_row
from dmtool.features.label_cells import LabelKind, label_strings, number_strings
from dmtool.features.labels import check_labels, check_libsvm_labels
from dmtool.features.matrices import LARGEST_VALUE, StoredRows, has_few_zeros, largest_magnitude
from dmtool.features.roles import ColumnRoles
from dmtool.features.split_columns import read_groups, read_record_times
from dmtool.features.terms import Terms
from dmtool.features.vectors import VectorCells, reject_unsound_rows
from dmtool.io import Batch, Request, Schema, StoredStrings, Strings
from dmtool.io.columns import MISSING
from dmtool.io.fields import Field
from dmtool.io.formats.libsvm import decode_pairs
from dmtool.io.schema import NUMBERS, TEXTS
from dmtool.io.spark_vectors import Vectors
from dmtool.io.times import DateOrder

# One task makes at most this many values of sparse rows dense, which is 512 MiB.
MAX_DENSE_VALUES = 1 << 26

# NumPy prints a long vector as three values, an ellipsis and three more.
_ELLIPSIS_PLACE = 3
_SHORTENED_LENGTH = 7


@dataclass(frozen=True)
class StoredBatch:
    """What a mapper leaves in scratch of one batch's good records.

    Attributes:
        rows: The features. Until a table is encoded, they are only its numbers, with NaN for gaps.
        largest: The largest magnitude among them.
        carried: The ids, the labels, the groups, the times and the cells of all the kept columns, in that order, as
            far as there are any.
        weights: Each row's weight, if there is a column of them.
        has_gaps: Until a table is encoded, whether each column of numbers has a gap. It is None if none has.
        terms: Until a table is encoded, the `Terms` of each column of categories, and the `Strings` of each of text.
        words: Until a table is encoded, the words among the numbers of each feature column that has any.
        id_hashes: The hashes of the cells of each column that seems to hold ids, by its name, if that is to be checked.
        unlisted_zeros: How many of the rows' values Spark's sparse vectors left out.
        texts: The texts that are yet to be embedded, if those give the features. The rows then have no columns.
    """

    rows: StoredRows
    largest: float
    carried: Sequence[StoredStrings] = ()
    weights: Stored | None = None
    has_gaps: Array | None = None
    terms: Sequence[StoredObject[Any]] = ()
    words: Mapping[int, StoredObject[Terms]] = field(default_factory=dict)
    id_hashes: Mapping[str, Stored] = field(default_factory=dict)
    unlisted_zeros: int = 0
    texts: StoredStrings | None = None

    def __len__(self) -> int:
        return len(self.rows)


class SideNumbers(NamedTuple):
    """Each record's weight, group and time, as far as there are columns for them."""

    weights: Array | None
    groups: Array | None
    times: Array | None


@dataclass(frozen=True)
class ColumnMapper:
    """What the mappers of files with columns have in common: the columns beside the features.

    Attributes:
        kept: The columns to copy to the output.
        takes_every_column: Whether the features are simply all the columns there are, since nothing named them.
        label_kind: What the labels are read as, or None if they are only passed over.
        kept_labels: The labels that look like gaps, but are classes.
        time_order: How the column of times writes its dates.
    """

    scratch: Scratch
    roles: ColumnRoles
    kept: Sequence[int]
    takes_every_column: bool
    label_kind: LabelKind | None
    _: KW_ONLY
    kept_labels: Collection[str] = ()
    time_order: DateOrder = ""

    @property
    def side_columns(self) -> list[int]:
        """All the columns that are read beside the features."""
        roles = self.roles
        columns = (roles.id, roles.label, *self.kept, roles.weight, roles.group, roles.time)
        return [column for column in columns if column is not None]

    def check_side_columns(self, batch: Batch) -> SideNumbers:
        """Reject the records with an unexpected field, or without a sound label, weight, group or time."""
        if self.takes_every_column:
            # A batch of JSON may have keys that the first records lacked.
            for column in range(self.roles.width, batch.schema.width):
                name = (batch.schema.names or ())[column]
                cause = f"the first records have no field {name!r}; --columns names the features"
                batch.reject(batch.kinds(column) != MISSING, cause)
        if self.roles.label is not None:
            check_labels(batch, self.roles.label, self.label_kind, self.kept_labels)
        return SideNumbers(
            weights=self._read_weights(batch),
            groups=None if self.roles.group is None else read_groups(batch, self.roles.group),
            times=None
            if self.roles.time is None
            else read_record_times(batch, self.roles.time, self.time_order),
        )

    def _read_weights(self, batch: Batch) -> Array | None:
        if self.roles.weight is None:
            return None

        weights = parse_numbers(batch, self.roles.weight)
        is_sound = (weights >= 0) & (weights <= LARGEST_VALUE)
        batch.reject(~is_sound, "the weight is missing, or no number from 0 up")
        return weights

    def store_good_records(
        self, batch: Batch, largest: float, side: SideNumbers, rows: StoredRows | None = None
    ) -> StoredBatch:
        """Drop the bad records from the batch, and store the numbers, side columns and weights of the others.

        `rows` stand in for the numbers, if the caller has stored those of the good records itself.
        """
        weights, groups, times = (None if numbers is None else numbers[batch.is_good] for numbers in side)
        stored_weights = None if weights is None else self.scratch.store(weights)[0]
        batch.drop_bad()
        if rows is None:  # An .npy file's rows are used where they lie.
            rows = self.scratch.store(batch.numbers)[0] if batch.stored is None else batch.stored
        carried = []
        if self.roles.id is not None:
            carried.append(batch.texts(self.roles.id).store(self.scratch))
        if self.roles.label is not None:
            carried.append(label_strings(batch, self.roles.label, self.label_kind).store(self.scratch))
        for numbers in (groups, times):
            if numbers is not None:
                carried.append(number_strings(numbers).store(self.scratch))
        if self.kept:
            carried.append(store_row_by_row(self.scratch, [batch.texts(column) for column in self.kept]))
        return StoredBatch(rows, largest, carried, stored_weights)


@dataclass(frozen=True)
class TableMapper(ColumnMapper):
    """Reads a table that may have gaps, dates, categories and text.

    Attributes:
        kinds: A letter for each feature column.
        dates: For each feature column whose numbers are dates, how it writes them.
        mixed_features: The feature columns that may have words among their numbers.
        checked_ids: The columns that are left out as ids unless they turn out to repeat, by their names.
    """

    kinds: str
    dates: Mapping[int, DateForm]
    mixed_features: Collection[int]
    checked_ids: Mapping[str, int]

    def request(self, schema: Schema) -> Request:
        features = self.roles.features
        term_columns = [column for column, _ in self._term_columns]
        date_columns = [features[feature] for feature in self.dates]
        as_text = [*self.side_columns, *term_columns, *date_columns, *self.checked_ids.values()]
        request = request_cells(schema, self._number_columns, as_text)
        return replace(request, may_have_words={features[feature] for feature in self.mixed_features})

    def map(self, request: Request, batch: Batch) -> StoredBatch:
        side = self.check_side_columns(batch)
        largest = max(read_numbers(batch, request, self._number_columns), self._add_dates(batch, request))
        cells = [_cells_of(batch, column, kind) for column, kind in self._term_columns]

        is_good = batch.is_good
        stored = self.store_good_records(batch, largest, side)
        terms = [
            _terms_of(column_cells[is_good], kind)
            for column_cells, (_, kind) in zip(cells, self._term_columns, strict=True)
        ]
        words = {
            self.roles.features.index(column): words_among_numbers(batch, column) for column in batch.words
        }
        words = {feature: of_column for feature, of_column in words.items() if len(of_column.rows)}
        return replace(
            stored,
            has_gaps=columns_with_gaps(batch.numbers),
            terms=self.scratch.store_objects(terms),
            words=dict(zip(words, self.scratch.store_objects(list(words.values())), strict=True)),
            id_hashes={
                name: self.scratch.store(batch.texts(column).hashes())[0]
                for name, column in self.checked_ids.items()
            },
        )

    def _add_dates(self, batch: Batch, request: Request) -> float:
        """Put the dates at their places among the batch's numbers, and return their largest magnitude."""
        largest = 0.0
        for feature, form in sorted(self.dates.items()):
            years = read_date_column(batch, request, self.roles.features[feature], form)
            number = self.kinds.count(NUMBERS, 0, feature)
            batch.numbers = np.insert(batch.numbers.astype(np.float64, copy=False), number, years, axis=1)
            batch.stored = None
            largest = max(largest, largest_magnitude(np.nan_to_num(years)))
        return largest

    @property
    def _number_columns(self) -> list[int]:
        """The columns of numbers, apart from those of dates."""
        return [
            column
            for feature, column in enumerate(self.roles.features)
            if self.kinds[feature] == NUMBERS and feature not in self.dates
        ]

    @property
    def _term_columns(self) -> list[tuple[int, str]]:
        return [
            (column, kind)
            for column, kind in zip(self.roles.features, self.kinds, strict=True)
            if kind != NUMBERS
        ]


@dataclass(frozen=True)
class VectorMapper(ColumnMapper):
    """Reads rows of `dimensions` numbers, from as many columns or from one column of lists. A gap is a bad record.

    Attributes:
        first_index: The index that the first value gets in rows that are stored sparse.
    """

    dimensions: int
    first_index: int

    def request(self) -> Request:
        if self.roles.is_list:
            return Request(columns=[*self.roles.features, *self.side_columns])
        return Request(self.roles.features, self.side_columns, COLUMNS_HINT)

    def map(self, batch: Batch) -> StoredBatch:
        side = self.check_side_columns(batch)
        if self.roles.is_list:
            cells = vector_cells(self.roles, batch)
            if cells.are_spark_vectors:
                return self._store_spark_vectors(batch, cells.required_of_spark(self.dimensions), side)
            batch.numbers = cells.required(self.dimensions)
        largest = reject_unsound_rows(batch, partial(self._explain_value, batch.schema))
        return self.store_good_records(batch, largest, side)

    def _store_spark_vectors(self, batch: Batch, vectors: Vectors, side: SideNumbers) -> StoredBatch:
        """Store the good records' vectors in the layout that suits them. `in_one_layout` later settles on one."""
        entries = vectors.entries
        value_count = len(vectors) * self.dimensions
        rows: StoredRows
        if has_few_zeros(value_count, len(entries.values)):
            (rows,) = self.scratch.store(vectors.spelled_out().reshape(len(vectors), self.dimensions))
        else:
            is_listed = entries.values != 0  # A dense vector lists its zeros too.
            indices = entries.indices[is_listed] + self.first_index
            offsets = offsets_of(is_listed)[entries.offsets]
            rows = SparseRows(entries.values[is_listed], indices, offsets).store(self.scratch)
        stored = self.store_good_records(batch, largest_magnitude(entries.values), side, rows)
        return replace(stored, unlisted_zeros=value_count - len(entries.values))

    def _explain_value(self, schema: Schema, row: Array, feature: int) -> str:
        if self.roles.names:
            place = f"column {self.roles.names[feature]!r}"
        elif self.roles.is_list:
            place = f"the vector's value {feature + 1}"
        else:
            place = f"column {self.roles.features[feature] + 1}"

        if np.isfinite(row[feature]):
            return f"{place} is over the limit of {LARGEST_VALUE}"
        if np.isinf(row[feature]):
            return f"{place} is infinite"
        is_printed_list = self.roles.is_list and schema.format.cells_are_text
        if is_printed_list and feature == _ELLIPSIS_PLACE and len(row) == _SHORTENED_LENGTH:
            return "NumPy has cut the vector short with '...'; save it as a list"
        return f"{place} is NaN or missing"


def vector_cells(roles: ColumnRoles, batch: Batch) -> VectorCells:
    """Return the vectors of a table whose one feature column holds lists."""
    return VectorCells(batch, Field("", roles.features[0], roles.keys))


def columns_with_gaps(numbers: Array) -> Array | None:
    """Return whether each column has a NaN, or None if none has."""
    if not np.isnan(numbers.max(initial=0)):
        return None
    return np.asarray(np.isnan(numbers).any(axis=0))


def map_libsvm(
    scratch: Scratch, label_kind: LabelKind | None, kept_labels: Collection[str], batch: Batch
) -> StoredBatch:
    """Read LIBSVM's lines as sparse rows that keep the file's own indices."""
    rows, first_words = decode_pairs(batch, LARGEST_VALUE)
    labels = check_libsvm_labels(batch, first_words, label_kind, kept_labels)
    rows = rows[batch.is_good]
    return StoredBatch(
        rows.store(scratch), largest_magnitude(rows.values), [labels[batch.is_good].store(scratch)]
    )


def map_scipy_rows(scratch: Scratch, first_index: int, batch: Batch) -> StoredBatch:
    """Read the rows of a SciPy matrix as sparse rows whose indices count from `first_index`."""
    matrix = _sound_scipy_rows(batch)
    rows = SparseRows(matrix.data, (matrix.indices + first_index).astype(np.int32), matrix.indptr)
    return StoredBatch(rows.store(scratch), largest_magnitude(matrix.data))


def map_scipy_rows_to_dense(scratch: Scratch, batch: Batch) -> StoredBatch:
    """Read the rows of a SciPy matrix as dense rows."""
    matrix = _sound_scipy_rows(batch)
    require(
        np.prod(matrix.shape) <= MAX_DENSE_VALUES,
        f"{batch.schema.source}: too wide and sparse to be made dense",
    )
    return StoredBatch(scratch.store(matrix.toarray())[0], largest_magnitude(matrix.data))


def _sound_scipy_rows(batch: Batch) -> Any:
    """Reject the rows with a NaN, an infinity or too large a value, and return the others as a SciPy matrix."""
    matrix: Any = batch.numbers
    unsound_values = np.flatnonzero(~(np.abs(matrix.data) <= LARGEST_VALUE))
    batch.reject(matrix.indptr.searchsorted(unsound_values, "right") - 1, "a value is NaN or infinite")
    return matrix if batch.is_good.all() else matrix[batch.is_good]


def _terms_of(cells: Strings, kind: str) -> Terms | Strings:
    return cells.packed() if kind == TEXTS else Terms.of_categories(cells)


def _cells_of(batch: Batch, column: int, kind: str) -> Strings:
    return texts_in(batch, column) if kind == TEXTS else batch.texts(column)


def texts_in(batch: Batch, column: int) -> Strings:
    """Return a column of text. It may hold lists or chat messages, whose text is joined."""
    name = batch.schema.names[column] if batch.schema.names else ""
    return Field(name or str(column + 1), column).texts(batch, numbers_are_text=True, is_needed=False)
