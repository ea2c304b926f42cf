"""Map, reduce and shuffle: in this process, on a pool or on a Dask cluster. It knows nothing of data mining.

The client is the process that runs the job. It hands tasks to the workers, and takes their results in order.
"""

from dmtool.engine.arrays import Array, groups_of, offsets_of, row_of_each_value, take_ragged, take_spans
from dmtool.engine.base import Advance, Engine, add, batched, spans, spans_by_work, task_count
from dmtool.engine.matrix import Matrix, SparseMatrix, SparsePart, SparseRows
from dmtool.engine.storage import Scratch, Stored, StoredObject

__all__ = [
    "Advance",
    "Array",
    "Engine",
    "Matrix",
    "Scratch",
    "SparseMatrix",
    "SparsePart",
    "SparseRows",
    "Stored",
    "StoredObject",
    "add",
    "batched",
    "groups_of",
    "offsets_of",
    "row_of_each_value",
    "spans",
    "spans_by_work",
    "take_ragged",
    "take_spans",
    "task_count",
]
