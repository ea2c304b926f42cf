"""Any input as one stored matrix, with its rows' ids and labels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar, cast

import numpy as np

from dmtool.engine import Array, Engine, Matrix, Scratch, SparseMatrix, Stored, offsets_of
from dmtool.errors import InputError, require
from dmtool.io.batch import Batch, Request
from dmtool.io.formats.libsvm import decode_pairs
from dmtool.io.labels import missing_labels
from dmtool.io.scan import Input, Mapper, by_batch, name_of, record_positions, scan, split_inputs
from dmtool.io.schema import NUMBERS, VECTORS, Columns, Selection
from dmtool.io.sniff import Expected
from dmtool.io.splits import Split
from dmtool.io.strings import StoredStrings, StringTable
from dmtool.options import Options

LARGEST_VALUE = 1e140  # Sums of squares must not overflow.
HINT = "; --columns, --id-column and --header say what a table holds"

AnyMatrix = Matrix | SparseMatrix
Rows = TypeVar("Rows", bound=AnyMatrix, covariant=True)


@dataclass(frozen=True)
class Vectors(Generic[Rows]):
    matrix: Rows
    largest: float
    dropped: Array  # Which of the input's records were skipped as bad.
    names: tuple[str, ...] | None = None
    ids: StringTable | None = None
    labels: StringTable | None = None
    note: str | None = None

    def row_names(self, rows: Array) -> Any:
        """Ids, or else positions among the input's records, from 0."""
        return record_positions(rows, self.dropped) if self.ids is None else self.ids.load()[rows]


@dataclass(frozen=True)
class _Part:
    arrays: list[Stored]  # The rows; or if they are sparse, their sizes, values and indices.
    texts: list[StoredStrings]
    largest: float

    def __len__(self) -> int:
        return len(self.arrays[0])


def read_vectors(engine: Engine, inputs: Input, options: Options, columns: Columns) -> Vectors[Matrix]:
    return cast(Vectors[Matrix], read_any_vectors(engine, inputs, options, columns, may_be_sparse=False))


def read_any_vectors(
    engine: Engine, inputs: Input, options: Options, columns: Columns, may_be_sparse: bool = True
) -> Vectors[AnyMatrix]:
    planner = _Planner(engine.scratch, columns, may_be_sparse)
    splits = split_inputs(engine, inputs, Expected("vectors", options, columns=columns))
    found = scan(engine, splits, planner.plan, options.skip_bad, "Reading")
    parts, selection = found.parts, planner.first
    if not (selection and any(parts)):
        raise InputError(f"{name_of(inputs)}: no rows of numbers")
    matrix: AnyMatrix
    if selection.features:
        matrix = Matrix.of((part.arrays[0] for part in parts), len(selection.features))
    else:
        sizes, values, indices = (
            engine.concatenate([part.arrays[place] for part in parts], dtype)
            for place, dtype in enumerate((np.int32, np.float64, np.int32))
        )
        matrix = SparseMatrix(values, indices, engine.scratch.store(offsets_of(sizes.load()))[0])
    ids, labels = (
        None if column is None else StringTable.of(engine, [part.texts[place] for part in parts])
        for place, column in ((0, selection.id), (-1, selection.label))
    )
    largest, dropped = max(part.largest for part in parts), np.array(found.dropped, int)
    return Vectors(matrix, largest, dropped, selection.names, ids, labels, selection.note)


class _Planner:
    """Chooses each schema's columns, and holds later files to the first one's."""

    def __init__(self, scratch: Scratch, columns: Columns, may_be_sparse: bool) -> None:
        self.scratch, self.columns, self.may_be_sparse = scratch, columns, may_be_sparse
        self.first: Selection | None = None

    def plan(self, split: Split) -> Mapper[_Part] | None:
        schema, columns, name = split.schema, self.columns, split.schema.source
        if schema.format == "libsvm":
            require(self.may_be_sparse, f"{name} is in LIBSVM's sparse format, which only svm reads")
            require(
                not (columns.features or columns.id or columns.label),
                f"{name}: LIBSVM's format has no columns to choose",
            )
            self._admit(Selection([], None, 0, None), name)
            return by_batch(Request(), partial(_sparse_part, self.scratch, bool(columns.is_labelled)))
        if not schema.width:
            return None
        lists = [column for column, type in enumerate(schema.types) if type == VECTORS]
        if schema.names and len(lists) == 1 and not columns.features:
            note = f"The features are the lists in column {schema.names[lists[0]]!r}."
            selection = replace(columns, features=schema.names[lists[0]]).select(schema)
            selection = replace(selection, note=note if schema.width > 1 else None)
        else:
            selection = columns.select(schema)
        if len(selection.features) == 1 and (column := selection.features[0]) in lists:
            request = Request((), [column, *selection.texts])
            lengths = (np.diff(batch.columns[column].items()[0]) for batch in split.read(request))
            width = next((int(found[found > 0][0]) for found in lengths if found.any()), 0)
            require(width, f"{name}: the lists of its first rows are all empty")
            selection = replace(selection, features=list(range(width)), names=None)
        else:
            request, column = Request(selection.features, selection.texts, HINT), None
            _require_numbers(split, selection)
        self._admit(selection, name)
        return by_batch(request, partial(_dense_part, self.scratch, selection, column))

    def _admit(self, selection: Selection, name: str) -> None:
        first = self.first = self.first or selection
        width, expected = len(selection.features), len(first.features)
        require(bool(width) == bool(expected), f"{name}: sparse and dense files cannot be mixed")
        require(
            width == expected, f"{name} has {width} dimensions, where the files before it have {expected}"
        )
        require(
            (selection.id is None, selection.label is None) == (first.id is None, first.label is None),
            f"{name} and the files before it do not all have an id or label column",
        )
        self.columns = replace(self.columns, names=self.columns.names or selection.names)


def _require_numbers(split: Split, selection: Selection) -> None:
    """A text table's types are only a sample's, so there each bad cell is reported with its line."""
    schema = split.schema
    for column in selection.features if schema.format != "csv" else ():
        if schema.types[column] != NUMBERS:
            place = repr(schema.names[column]) if schema.names else column + 1
            raise InputError(
                f"{schema.source}: column {place} holds strings or lists, not real numbers{HINT}"
            )
    is_distinct = schema.format == "csv" or len(set(selection.names or ())) == len(selection.names or ())
    require(is_distinct, f"{schema.source}: two columns have the same name")


def _dense_part(scratch: Scratch, selection: Selection, list_column: int | None, batch: Batch) -> _Part:
    """Rejects rows with a NaN, an infinity or no label."""
    width = len(selection.features)
    if list_column is not None:
        offsets, items = batch.items(list_column)
        lengths = np.diff(offsets)
        batch.reject(lengths != width, lambda row: f"{lengths[row]} values, where the first row has {width}")
        values = items.numbers()
        batch.drop_bad()
        batch.numbers = (
            values if len(batch) == len(lengths) else values[np.repeat(lengths == width, lengths)]
        ).reshape(-1, width)
    if not (largest := _largest(batch.numbers)) <= LARGEST_VALUE:
        is_bad: Any = ~(np.abs(batch.numbers).astype(np.float64) <= LARGEST_VALUE)
        batch.reject(
            is_bad.any(axis=1), lambda row: _explain(selection, is_bad[row].argmax(), batch.numbers[row])
        )
    if selection.label is not None:
        batch.reject(missing_labels(batch.texts(selection.label)), "the label is missing")
    batch.drop_bad()
    return _Part(
        scratch.store(batch.numbers) if batch.stored is None else [batch.stored],
        [batch.texts(column).store(scratch) for column in selection.texts],
        largest if largest <= LARGEST_VALUE else _largest(batch.numbers),
    )


def _sparse_part(scratch: Scratch, needs_labels: bool, batch: Batch) -> _Part:
    rows, labels = decode_pairs(batch, LARGEST_VALUE)
    batch.reject((labels.lengths == 0) & needs_labels, "the label is missing")
    rows = rows if batch.is_good.all() else rows[batch.is_good]
    arrays = scratch.store(np.diff(rows.indptr), rows.data, rows.indices)
    return _Part(arrays, [labels[batch.is_good].store(scratch)], _largest(rows.data))


def _explain(selection: Selection, feature: int, row: Array) -> str:
    place = repr(selection.names[feature]) if selection.names else selection.features[feature] + 1
    if np.isfinite(row[feature]):
        return f"column {place} is over the limit of {LARGEST_VALUE}"
    return f"column {place} is {'NaN or missing' if np.isnan(row[feature]) else 'infinite'}"


def _largest(values: Array) -> float:
    return float(np.maximum(values.max(initial=0), -values.min(initial=0)))
