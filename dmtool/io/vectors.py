"""Any input as one stored matrix, with its rows' ids and labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar, cast

import numpy as np

from dmtool.engine import (
    Array,
    Engine,
    Matrix,
    Scratch,
    SparseMatrix,
    SparsePart,
    SparseRows,
    Stored,
)
from dmtool.errors import InputError, require
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import MISSING, Cells, Column
from dmtool.io.fields import Field
from dmtool.io.formats.libsvm import decode_pairs
from dmtool.io.label_check import check_first_column
from dmtool.io.labels import missing_labels
from dmtool.io.reading import Reading
from dmtool.io.scan import Input, Mapper, Scan, by_batch, name_of, record_positions, scan, split_inputs
from dmtool.io.schema import MAX_COLUMNS, NUMBERS, TYPE_NAMES, Schema
from dmtool.io.selection import Columns, Selection
from dmtool.io.sniff import Expected
from dmtool.io.splits import Split
from dmtool.io.strings import StoredStrings, StringTable
from dmtool.options import Options

LARGEST_VALUE = 1e140  # Sums of squares must not overflow.
MAX_DENSE_VALUES = 1 << 26  # Of one task's sparse rows, once they are spelled out.
HINT = "; --columns, --id-column and --header say what a table holds"

AnyMatrix = Matrix | SparseMatrix
Rows = TypeVar("Rows", bound=AnyMatrix, covariant=True)


@dataclass(frozen=True)
class Vectors(Generic[Rows]):
    matrix: Rows
    largest: float
    dropped: Array  # Which of the input's records were skipped as bad.
    selection: Selection | None = None
    reading: Reading | None = None
    ids: StringTable | None = None
    labels: StringTable | None = None
    kept: Mapping[str, StringTable] = field(default_factory=dict)  # Columns to copy to the output.
    notes: Sequence[str] = ()
    weights: Stored | None = None

    def row_names(self, rows: Array) -> Any:
        """Ids, or else positions among the input's records, from 0."""
        return record_positions(rows, self.dropped) if self.ids is None else self.ids.load()[rows]


@dataclass(frozen=True)
class Part:
    """One batch's rows."""

    rows: Stored | SparsePart
    texts: list[StoredStrings]  # The ids, the labels and the kept columns, as far as there are any.
    largest: float
    weights: Stored | None = None

    def __len__(self) -> int:
        return len(self.rows)


def read_vectors(engine: Engine, inputs: Input, options: Options, columns: Columns) -> Vectors[Matrix]:
    """Of numbers alone."""
    planner = Planner(engine.scratch, columns, may_be_sparse=False)
    found = planner.scan(engine, inputs, options)
    return cast(Vectors[Matrix], planner.vectors(found, found.parts, planner.dimensions))


class Planner:
    """Chooses each schema's columns, and holds later files to the first one's."""

    def __init__(self, scratch: Scratch, columns: Columns, may_be_sparse: bool) -> None:
        self.scratch, self.columns, self.may_be_sparse = scratch, columns, may_be_sparse
        self.is_given = bool(
            columns.features or columns.known
        )  # The features are not simply all that there is.
        self.first: Selection | None = None
        self.kept: list[str] = []
        self.dimensions = 0

    def scan(self, engine: Engine, inputs: Input, options: Options, may_be_empty: bool = False) -> Scan[Any]:
        splits = split_inputs(engine, inputs, Expected("vectors", options, columns=self.columns))
        found = scan(engine, splits, self.plan, options.skip_bad, "Reading", may_be_empty=may_be_empty)
        require(self.first and (may_be_empty or any(found.parts)), f"{name_of(inputs)}: no rows of numbers")
        return found

    def vectors(self, found: Scan[Any], parts: Sequence[Part], dimensions: int) -> Vectors[AnyMatrix]:
        engine, selection, rows = (
            found.engine,
            cast(Selection, self.first),
            cast(Any, [part.rows for part in parts]),
        )
        is_dense = isinstance(rows[0], Stored)
        matrix = (
            Matrix.of(rows, dimensions) if is_dense else SparseMatrix.of(engine, rows, dimensions or None)
        )
        tables = (
            StringTable.of(engine, column) for column in zip(*(part.texts for part in parts), strict=True)
        )
        ids, labels = (None if column is None else next(tables) for column in (selection.id, selection.label))
        largest, dropped = max(part.largest for part in parts), np.array(found.dropped, int)
        kept = dict(zip(self.kept, tables, strict=True))
        weights = cast(Any, None if selection.weight is None else [part.weights for part in parts])
        return Vectors(
            matrix,
            largest,
            dropped,
            selection,
            found.reading(selection.roles()),
            ids,
            labels,
            kept,
            weights=weights and engine.concatenate(weights, np.float64),
        )

    def plan(self, split: Split) -> Mapper[Any] | None:
        schema, columns = split.schema, self.columns
        if schema.format in ("libsvm", "sparse"):
            return self._plan_sparse(schema)
        if not schema.width:
            return None
        selection = columns.select(schema)
        if columns.is_labelled and not (columns.label or columns.known):
            check_first_column(split, selection)
        takes_all = not (self.is_given or selection.is_list)
        if takes_all and self.first and schema.names:
            roles, names = selection.roles(), schema.names
            for column in replace(columns, known=None).select(schema).features:
                require(
                    column in roles,
                    f"{schema.source} has a column {names[column]!r} that the files before it lack{HINT}",
                )
        kept = columns.kept_columns(schema)
        self.kept = self.kept or list(kept)
        require(
            set(kept) == set(self.kept),
            f"--keep-columns: {schema.source} has other columns than the files before it",
        )
        texts = [*selection.texts, *(kept[name] for name in self.kept)]
        if not selection.is_list:
            is_distinct = schema.format == "csv" or len(set(selection.names or ())) == len(
                selection.names or ()
            )
            require(is_distinct, f"{schema.source}: two columns have the same name")
            mapper = self.plan_table(schema, selection, texts, takes_all)
            self._admit(selection, len(selection.features), schema.source)
            return mapper
        request = Request((), [*selection.features, *texts, *selection.weights])
        lengths = (np.diff(_vector_items(selection, batch)[0]) for batch in split.batches(request))
        dimensions = next((int(found[found > 0][0]) for found in lengths if found.any()), 0)
        require(dimensions, f"{schema.source}: the lists of its first rows are all empty")
        self._admit(selection, dimensions, schema.source)
        return by_batch(request, partial(_dense_part, self.scratch, selection, texts, dimensions, takes_all))

    def plan_table(
        self, schema: Schema, selection: Selection, texts: list[int], takes_all: bool
    ) -> Mapper[Any]:
        """For one with a column a feature. `texts` are the columns to carry along."""
        _require_numbers(schema, selection)
        width = len(selection.features)
        return by_batch(
            Request(selection.features, [*texts, *selection.weights], HINT),
            partial(_dense_part, self.scratch, selection, texts, width, takes_all),
        )

    def _plan_sparse(self, schema: Schema) -> Mapper[Part]:
        columns, name, width = self.columns, schema.source, schema.sparse_width
        require(
            not (
                columns.features
                or columns.id
                or columns.label
                or columns.text
                or columns.kept
                or columns.weight
            ),
            f"{name}: a sparse format has no columns to choose",
        )
        if schema.format == "libsvm":
            require(self.may_be_sparse, f"{name} is in LIBSVM's sparse format, which only svm reads")
            self._admit(Selection([], label=0, format="libsvm"), 0, name)
            return by_batch(Request(), partial(_libsvm_part, self.scratch, bool(columns.is_labelled)))
        require(
            not columns.is_labelled, f"{name}: a sparse matrix has no labels in it; give them with --labels"
        )
        require(
            self.may_be_sparse or width <= MAX_COLUMNS,
            f"{name}: {width:,} columns are over the limit of {MAX_COLUMNS:,}",
        )
        self._admit(
            Selection([], format="sparse") if self.may_be_sparse else Selection.of_features(width, None),
            width,
            name,
        )
        return by_batch(
            Request(),
            partial(_matrix_part, self.scratch, columns.first_index if self.may_be_sparse else None),
        )

    def _admit(self, selection: Selection, dimensions: int, name: str) -> None:
        if self.first is None:
            self.first, self.dimensions = selection, dimensions
            self.columns = replace(self.columns, known=self.columns.known or selection)
        first, expected = self.first, self.dimensions
        require(
            bool(selection.features) == bool(first.features),
            f"{name}: sparse and dense files cannot be mixed",
        )
        require(
            dimensions == expected,
            f"{name} has {dimensions} dimensions, where the files before it have {expected}",
        )
        require(
            (selection.id is None, selection.label is None) == (first.id is None, first.label is None),
            f"{name} and the files before it do not all have an id or label column",
        )


def _require_numbers(schema: Schema, selection: Selection) -> None:
    """A text table's types are only a sample's, so there each bad cell is reported with its line."""
    for column in selection.features:
        if schema.types[column] != NUMBERS and (
            schema.format != "csv" or column >= schema.width - schema.partitions
        ):
            place = repr(schema.names[column]) if schema.names else column + 1
            holds = TYPE_NAMES[schema.types[column]]
            raise InputError(
                f"{schema.source}: column {place} is of the type {holds}, not real numbers{HINT}"
            )


def _vector_items(selection: Selection, batch: Batch) -> tuple[Array, Column]:
    items = Field("", selection.features[0], selection.keys).column_in(batch).items()[1]
    return items.rows.searchsorted(np.arange(len(batch) + 1)), items


def reject_unfit(batch: Batch, selection: Selection, takes_all: bool) -> None:
    """The rows with no label; and if a table's features are all its fields, those with one more."""
    for late in range(selection.width, batch.schema.width) if takes_all else ():
        cause = f"the first records have no field {(batch.schema.names or ())[late]!r}; --columns names the features"
        batch.reject(batch.kinds(late) != MISSING, cause)
    if selection.label is not None:
        batch.reject(missing_labels(batch.texts(selection.label)), "the label is missing")
    for column in selection.weights:
        weights = numbers_in(batch, column)
        batch.reject(
            ~((weights >= 0) & (weights <= LARGEST_VALUE)), "the weight is missing, or no number from 0 up"
        )


def numbers_in(batch: Batch, column: int) -> Array:
    """Of a column that was read as text."""
    return Cells.of(batch.texts(column)).numbers(batch.schema.decimal, batch.schema.has_thousands)


def stored_weights(scratch: Scratch, selection: Selection, batch: Batch) -> Stored | None:
    return None if selection.weight is None else scratch.store(numbers_in(batch, selection.weight))[0]


def _dense_part(
    scratch: Scratch, selection: Selection, texts: list[int], width: int, takes_all: bool, batch: Batch
) -> Part:
    """Rejects rows with a NaN or an infinity."""
    reject_unfit(batch, selection, takes_all)
    if selection.is_list:
        offsets, items = _vector_items(selection, batch)
        lengths = np.diff(offsets)
        batch.reject(lengths != width, lambda row: f"{lengths[row]} values, where the first row has {width}")
        values = items.numbers() if batch.is_good.all() else items.numbers()[batch.is_good[items.rows]]
        batch.drop_bad()
        batch.numbers = values.reshape(-1, width)
    if not (largest := largest_of(batch.numbers)) <= LARGEST_VALUE:
        is_bad: Any = ~(np.abs(batch.numbers).astype(np.float64) <= LARGEST_VALUE)
        batch.reject(
            is_bad.any(axis=1), lambda row: explain_value(selection, is_bad[row].argmax(), batch.numbers[row])
        )
    batch.drop_bad()
    return Part(
        scratch.store(batch.numbers)[0] if batch.stored is None else batch.stored,
        [batch.texts(column).store(scratch) for column in texts],
        largest if largest <= LARGEST_VALUE else largest_of(batch.numbers),
        stored_weights(scratch, selection, batch),
    )


def _libsvm_part(scratch: Scratch, needs_labels: bool, batch: Batch) -> Part:
    rows, labels = decode_pairs(batch, LARGEST_VALUE)
    batch.reject((labels.lengths == 0) & needs_labels, "the label is missing")
    batch.reject(
        (labels.count(ord(",")) > 0) & needs_labels, "the row has several labels, and svm gives a row one"
    )
    rows = rows[batch.is_good]
    return Part(rows.store(scratch), [labels[batch.is_good].store(scratch)], largest_of(rows.values))


def _matrix_part(scratch: Scratch, first_index: int | None, batch: Batch) -> Part:
    """From SciPy's sparse rows. Without a first index they are made dense."""
    rows: Any = batch.numbers
    bad_values = np.flatnonzero(~(np.abs(rows.data) <= LARGEST_VALUE))
    batch.reject(rows.indptr.searchsorted(bad_values, "right") - 1, "a value is NaN or infinite")
    rows = rows if batch.is_good.all() else rows[batch.is_good]
    if first_index is not None:
        indices = (rows.indices + first_index).astype(np.int32)
        return Part(SparseRows(rows.data, indices, rows.indptr).store(scratch), [], largest_of(rows.data))
    require(
        np.prod(rows.shape) <= MAX_DENSE_VALUES,
        f"{batch.schema.source}: too wide and sparse to be made dense",
    )
    return Part(scratch.store(rows.toarray())[0], [], largest_of(rows.data))


def explain_value(selection: Selection, feature: int, row: Array) -> str:
    place = f"column {selection.names[feature]!r}" if selection.names else ""
    place = place or (
        f"the vector's value {feature + 1}"
        if selection.is_list
        else f"column {selection.features[feature] + 1}"
    )
    if np.isfinite(row[feature]):
        return f"{place} is over the limit of {LARGEST_VALUE}"
    if np.isinf(row[feature]):
        return f"{place} is infinite"
    is_cut = selection.is_list and selection.format == "csv" and (feature, len(row)) == (3, 7)
    return (
        "NumPy has cut the vector short with '...'; save it as a list"
        if is_cut
        else f"{place} is NaN or missing"
    )


def largest_of(values: Array) -> float:
    return float(np.maximum(values.max(initial=0), -values.min(initial=0)))
