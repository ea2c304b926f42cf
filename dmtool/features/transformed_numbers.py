"""Applies --transform to a dataset's numbers, and leaves its flags, categories and words as they are.

Each number is replaced by its transforms side by side. So a feature's place does not depend on the rows' width, which
LIBSVM's rows do not state.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, SparseRows, offsets_of
from dmtool.errors import require
from dmtool.features.dataset import Dataset
from dmtool.features.matrices import (
    LARGEST_VALUE,
    AnyMatrix,
    StoredRows,
    join_rows,
    largest_magnitude,
    load_rows,
    row_spans,
    states_its_width,
    store_rows,
    width_of,
)
from dmtool.features.transforms import transform


def transform_numbers(engine: Engine, dataset: Dataset, names: Sequence[str], first_index: int) -> Dataset:
    """Return the dataset with a transformed copy of its matrix, or as it is if no transform is named."""
    if not names:
        return dataset
    matrix = dataset.matrix
    width = width_of(matrix, first_index)
    number_count = dataset.encoder.number_count if dataset.encoder else width
    require(number_count, "--transform needs a column of numbers")

    transformer = _Transformer(names, number_count, first_index)
    tasks = row_spans(matrix)
    blocks = list(
        engine.map(partial(_store_block, engine.scratch, transformer, matrix), tasks, "Transforming")
    )
    largest = max(largest for _, largest in blocks)
    require(largest <= LARGEST_VALUE, f"a feature is over {LARGEST_VALUE:g} after its --transform")

    new_width = width + number_count * (len(names) - 1) if states_its_width(matrix) else None
    return replace(
        dataset, matrix=join_rows(engine, [rows for rows, _ in blocks], new_width), largest=largest
    )


@dataclass(frozen=True)
class _Transformer:
    """Transforms the first `number_count` features of some rows."""

    names: Sequence[str]
    number_count: int
    first_index: int

    def of_dense(self, rows: Array) -> Array:
        numbers = self._side_by_side(rows[:, : self.number_count].astype(float))
        return np.hstack([numbers.reshape(len(rows), -1), rows[:, self.number_count :]])

    def of_sparse(self, rows: SparseRows) -> SparseRows:
        count = len(self.names)
        columns = rows.indices.astype(np.int64) - self.first_index
        is_number = columns < self.number_count

        # Every value gets a slot for each transform. One that is no number fills only the first.
        values = np.where(is_number[:, None], self._side_by_side(rows.values), rows.values[:, None])
        first_columns = columns + (count - 1) * np.minimum(columns, self.number_count)
        indices = self.first_index + first_columns[:, None] + np.arange(count)
        require(indices.max(initial=0) < 1 << 31, "--transform gives too many features")
        is_filled = is_number[:, None] | (np.arange(count) == 0)

        offsets = offsets_of(is_filled.sum(axis=1))[rows.offsets]
        return SparseRows(values[is_filled], indices[is_filled].astype(np.int32), offsets)

    def _side_by_side(self, values: Array) -> Array:
        return np.stack([transform(values, name) for name in self.names], axis=-1)


def _store_block(
    scratch: Scratch, transformer: _Transformer, matrix: AnyMatrix, span: slice
) -> tuple[StoredRows, float]:
    rows = load_rows(matrix, span)
    if isinstance(rows, SparseRows):
        sparse = transformer.of_sparse(rows)
        return store_rows(scratch, sparse), largest_magnitude(sparse.values)
    dense = transformer.of_dense(rows)
    return store_rows(scratch, dense), largest_magnitude(dense)
