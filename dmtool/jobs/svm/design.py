"""The design matrix: the training rows' features, in chunks that the primal solvers map over."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from dmtool.engine import Array, Engine, Matrix, Scratch, Stored, StoredObject
from dmtool.features.matrices import AnyMatrix, take_rows
from dmtool.jobs.svm.feature_space import FeatureSpace
from dmtool.jobs.svm.linalg import DenseOrSparse
from dmtool.jobs.svm.maps import Nystroem
from dmtool.jobs.svm.tasks import Task
from dmtool.jobs.svm.training_set import TrainingSet

# A chunk holds about this many values, which is 16 MB of float32. Smaller chunks spread over more workers, and
# larger ones spend less on each task. This and the next two are rules of thumb.
CHUNK_VALUES = 1 << 22
MIN_CHUNK_ROWS = 16
# Narrower rows count as this wide, since their labels, costs and scores take time and memory too.
MIN_ROW_VALUES = 32
# With very many classes, a chunk has about this many scores, so that even a narrow table is shared among the workers.
# But it keeps this many rows, since each task also sends a whole gradient. These too are rules of thumb.
CHUNK_SCORES = 1 << 24
MIN_SCORED_ROWS = 2048


def rows_per_chunk(matrix: AnyMatrix, space: FeatureSpace) -> int:
    """Return how many of the matrix's rows make about CHUNK_VALUES values, at the stage where they are widest."""
    widths = [MIN_ROW_VALUES, _values_per_row(matrix) * space.scaler.block_count]
    if not space.scaler.is_sparse:
        widths.append(space.scaler.width)
    if space.map:
        widths.append(space.map.width)
    return max(CHUNK_VALUES // max(widths), MIN_CHUNK_ROWS)


def _values_per_row(matrix: AnyMatrix) -> int:
    """Return how many values the matrix stores for a row, on average."""
    if isinstance(matrix, Matrix):
        return matrix.dimensions
    return len(matrix.values) // max(len(matrix), 1)


@dataclass(frozen=True)
class DesignChunk:
    """Consecutive rows of a design. It holds only handles, so it is small enough to be a task.

    Attributes:
        start: The position of its first row in the design.
        rows: The numbers of its rows in the input.
        labels: Their labels.
        weights: How much each counts, or None if all count the same.
        source: The input's matrix and the feature space, which all the chunks share through every pass.
        cache: The features, if they were stored.
    """

    start: int
    rows: Stored
    labels: Stored
    weights: Stored | None
    source: StoredObject[tuple[AnyMatrix, FeatureSpace]]
    cache: StoredObject[DenseOrSparse] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def positions(self) -> slice:
        """The positions of its rows in the design."""
        return slice(self.start, self.start + len(self))

    def features(self) -> DenseOrSparse:
        """Return the rows' features, from the cache or made anew."""
        if self.cache:
            return self.cache.load()
        matrix, space = self.source.load()
        return space.apply(take_rows(matrix, self.rows.load()))


@dataclass(frozen=True)
class Design:
    """The features and the labels of some training rows.

    Attributes:
        chunks: The rows, in order.
        width: The number of features.
        task: What is to be predicted from them.
        landmark_count: If the features are unwhitened kernel values, the number of landmarks, and otherwise 0. In a
            design that is trained on, the landmarks are the first rows, so those rows' features are the kernel matrix.
        is_mapped: Whether the features come from a kernel's map, and so may be far larger than the input.
    """

    chunks: list[DesignChunk]
    width: int
    task: Task
    landmark_count: int
    is_mapped: bool

    @classmethod
    def of(cls, data: TrainingSet, space: FeatureSpace, rows: Array) -> "Design":
        """Return the design of these rows of the input, in this order. No features are made yet."""
        scratch = data.engine.scratch
        stored_rows, stored_labels = scratch.store(rows, data.labels[rows])
        weights = data.weights_of(rows)
        stored_weights = None if weights is None else scratch.store(weights)[0]
        source = scratch.store_object((data.matrix, space))

        chunks = []
        scorers = data.task.scorer_count
        chunk_rows = min(rows_per_chunk(data.matrix, space), max(CHUNK_SCORES // scorers, MIN_SCORED_ROWS))
        for start in range(0, len(rows), chunk_rows):
            span = slice(start, start + chunk_rows)
            chunk_weights = None if stored_weights is None else stored_weights[span]
            chunks.append(DesignChunk(start, stored_rows[span], stored_labels[span], chunk_weights, source))

        has_kernel_values = isinstance(space.map, Nystroem) and space.map.whitening is None
        return cls(
            chunks,
            space.width,
            data.task,
            landmark_count=space.width if has_kernel_values else 0,
            is_mapped=space.map is not None,
        )

    @property
    def scorer_count(self) -> int:
        """The number of scorers to train on it."""
        return self.task.scorer_count

    @property
    def row_count(self) -> int:
        """The number of rows."""
        return sum(len(chunk) for chunk in self.chunks)

    def cached(self, engine: Engine) -> "Design":
        """Return the design with its features stored in the scratch folder, until `discard` is called.

        Mapped features that would fill half of the free space are not stored. Each pass then makes them anew, with
        the same result.
        """
        size = self.row_count * self.width * np.dtype(np.float32).itemsize
        if self.is_mapped and 2 * size >= engine.scratch.free_bytes():
            return self
        chunks = engine.map(partial(_cache_features, engine.scratch), self.chunks, "Making features")
        return replace(self, chunks=list(chunks))

    def discard(self, engine: Engine) -> None:
        """Remove the stored features. Freeing gigabytes of page cache takes time, so the workers do it."""
        engine.run(StoredObject.discard, [chunk.cache for chunk in self.chunks if chunk.cache])

    def followed_by(self, other: "Design") -> "Design":
        """Return a design of these rows and then the other's, which must be in the same feature space."""
        offset = self.row_count
        moved = [replace(chunk, start=offset + chunk.start) for chunk in other.chunks]
        return replace(self, chunks=self.chunks + moved)

    def leading_chunks(self, rows: int) -> list[DesignChunk]:
        """Return the chunks that hold the first `rows` rows."""
        return [chunk for chunk in self.chunks if chunk.start < rows]

    def partition(self, max_parts: int) -> list[list[DesignChunk]]:
        """Divide the chunks into at most `max_parts` runs of nearly equal length."""
        parts = min(max_parts, len(self.chunks))
        if parts > 1:
            parts -= parts % 2  # An even number suits two workers.
        cuts = [len(self.chunks) * part // parts for part in range(parts + 1)]
        return [self.chunks[start:stop] for start, stop in pairwise(cuts)]


def _cache_features(scratch: Scratch, chunk: DesignChunk) -> DesignChunk:
    """Make and store one chunk's features."""
    return replace(chunk, cache=scratch.store_object(chunk.features()))
