"""SciPy's sparse matrices, from an .npz or from memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.engine import Array, Scratch, StoredObject, spans_by_work
from dmtool.errors import require
from dmtool.io.batch import Batch, Request
from dmtool.io.schema import Schema
from dmtool.io.splits import Shard, Split

TASK_VALUES = 1 << 18, 1 << 20  # The least and the most.


@dataclass(frozen=True)
class SparseSplit(Split):
    rows: StoredObject[Any]

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        """The batch's numbers are the sparse rows."""
        rows = self.rows.load()
        batch = Batch(self.schema, np.arange(rows.shape[0]))
        batch.numbers = rows
        yield batch


def split_sparse(matrix: Any, name: str, scratch: Scratch) -> list[Split]:
    require(matrix.ndim == 2 and matrix.dtype.kind in "biuf", f"{name}: expected a matrix of real numbers")
    require(matrix.shape[1] < 2**31 - 1, f"{name}: the matrix has 2³¹ columns or more")
    rows = matrix.tocsr().astype(np.float64)
    rows.check_format()
    rows.sum_duplicates()
    schema = Schema(name, "sparse", sparse_width=rows.shape[1])
    tasks = spans_by_work(np.diff(rows.indptr) + 1, *TASK_VALUES)
    return [
        SparseSplit(schema, (Shard(name, 0, span.start + 1),), scratch.store_object(rows[span]))
        for span in tasks
    ]
