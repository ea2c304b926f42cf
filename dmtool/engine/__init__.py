"""Map, reduce and shuffle: in this process, on a pool or on a Dask cluster. It knows nothing of data mining."""

from dmtool.engine.base import Advance, Engine, add, batched, spans, spans_by_work, task_count
from dmtool.engine.matrix import Matrix, SparseMatrix, SparsePart, SparseRows
from dmtool.engine.storage import Array, Scratch, Stored, StoredObject, groups_of, offsets_of, take_ragged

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
    "spans",
    "spans_by_work",
    "take_ragged",
    "task_count",
]  # fmt: skip
