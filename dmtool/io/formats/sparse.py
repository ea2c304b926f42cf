"""SciPy's sparse matrices, from an .npz or from memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.engine import Array, Scratch, StoredObject, spans_by_work
from dmtool.errors import require
from dmtool.io.batch import Batch, Request
from dmtool.io.formats.base import Format
from dmtool.io.schema import Schema
from dmtool.io.splits import Shard, Split

# The least and the most values in one split. They are rules of thumb, which weigh the cost of starting a task
# against the memory that it takes.
TASK_VALUES = 1 << 18, 1 << 20


class ScipySparse(Format):
    """A sparse matrix of a known width, with no labels. In a file it lies in an .npz, which `Npz` opens."""

    name = "sparse"
    title = "a sparse matrix"
    suffixes = (".npz",)
    is_sparse = True


SPARSE = ScipySparse()


@dataclass(frozen=True)
class SparseSplit(Split):
    """Some rows of a sparse matrix, stored in scratch in CSR form."""

    rows: StoredObject[Any]

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        """Yield one batch, whose `numbers` are the sparse rows."""
        rows = self.rows.load()
        batch = Batch(self.schema, np.arange(rows.shape[0]))
        batch.numbers = rows
        yield batch


def split_sparse(matrix: Any, name: str, scratch: Scratch) -> list[Split]:
    """Store a SciPy sparse matrix of any layout as splits of float64 rows. Messages call it `name`."""
    require(matrix.ndim == 2 and matrix.dtype.kind in "biuf", f"{name}: expected a matrix of real numbers")
    require(matrix.shape[1] < 2**31 - 1, f"{name}: the matrix has 2³¹ columns or more")
    rows = matrix.tocsr().astype(np.float64)
    rows.check_format()
    rows.sum_duplicates()

    schema = Schema(name, SPARSE, sparse_width=rows.shape[1])
    work_by_row = np.diff(rows.indptr) + 1  # An empty row costs something too.
    splits: list[Split] = []
    for span in spans_by_work(work_by_row, *TASK_VALUES):
        shard = Shard(name, first=span.start + 1, is_start=span.start == 0)
        splits.append(SparseSplit(schema, (shard,), scratch.store_object(rows[span])))
    return splits
