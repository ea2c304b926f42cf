"""Dense rows to cluster: the weighted rows of a stored matrix, seen through a projection."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from dmtool.clustering.dense.projection import Projection
from dmtool.clustering.effort import DISTANCE_OVERHEAD
from dmtool.clustering.space import unit_rows
from dmtool.engine import Array, Matrix, Stored
from dmtool.features.sampling import rows_by_weight, uniform_rows
from dmtool.kernels.jit import read_only

# A task has at least this much work, to repay its start, and this many rows for each centre that it must load.
MIN_TASK_WORK = 1 << 30
MIN_TASK_ROWS_PER_CENTRE = 4

# A task holds its results in memory, which this limits.
MAX_TASK_ROWS = 1 << 20

# Loading a row takes about as long as measuring this many distances from it.
DISTANCES_PER_ROW_LOADED = 32

# Each row also counts as this much work, whatever its width.
WORK_PER_ROW = 1 << 14

# A chunk of this many projected values fits the processor's nearest caches. Fewer rows would not repay a call.
CACHED_VALUES = 1 << 15
MIN_CHUNK_ROWS = 64


class Chunk(NamedTuple):
    """Consecutive rows, not yet projected, with their positions in their block and their weights."""

    positions: slice
    rows: Array
    weights: Array


@dataclass(frozen=True)
class DensePoints:
    """The weighted rows of a dense matrix, or of a block of one.

    Attributes:
        matrix: The rows.
        weights: Each row's weight, or None if all are 1. To fit centres, all must be above 0.
        is_spherical: Whether the rows have length 1, and the centres must too.
        largest: The largest magnitude of any value. Unless it is known, no projection dares to use float32.
        projection: Turns rows into points, and keeps all their dimensions. Without one, the rows are points already.
    """

    matrix: Matrix
    weights: Stored | None = None
    is_spherical: bool = False
    largest: float = math.inf
    projection: Projection | None = None

    @classmethod
    def stored(cls, points: Stored, weights: Stored | None = None) -> Self:
        """Return the points of one stored n × d array."""
        return cls(Matrix.of([points], points.shape[1]), weights)

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, rows: slice) -> "DensePoints":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, matrix=self.matrix[rows], weights=weights)

    @property
    def span(self) -> slice:
        """Where this block's rows stand among all the rows."""
        return self.matrix.rows

    @property
    def dimensions(self) -> int:
        return self.matrix.dimensions

    @property
    def origin(self) -> Array:
        """The row that is the point 0."""
        return self.projection.origin if self.projection else np.zeros(self.dimensions)

    @property
    def dtype(self) -> DTypeLike:
        """The points' precision."""
        return self.projection.dtype if self.projection else self.matrix.files[0].dtype

    def projected_around(self, centres: Array) -> "DensePoints":
        """Return the same rows, in a projection that suits measuring them against these centres."""
        largest = max(self.largest, float(np.abs(centres).max()))
        return replace(self, projection=Projection.around(centres, largest))

    def blocks(self, k: int, distances_per_row: int) -> list["DensePoints"]:
        """Cut the rows into tasks that each load k centres, and work out so many distances for each row."""
        distances = distances_per_row + DISTANCES_PER_ROW_LOADED
        row_work = distances * (self.dimensions + DISTANCE_OVERHEAD) + WORK_PER_ROW
        min_rows = max(MIN_TASK_WORK // row_work, MIN_TASK_ROWS_PER_CENTRE * k)
        return [self[block.rows] for block in self.matrix.blocks(min_rows, MAX_TASK_ROWS)]

    def chunks(self, size: int | None = None) -> Iterator[Chunk]:
        """Yield the rows, `size` at a time. By default they come all at once, unless they must be projected."""
        if size is None:
            size = max(CACHED_VALUES // self.dimensions, MIN_CHUNK_ROWS) if self.projection else len(self)
        weights = self.load_weights()
        for positions, rows in self.matrix.chunks(size):
            yield Chunk(positions, read_only(rows), weights[positions])

    def load_weights(self) -> Array:
        """Return every row's weight."""
        return read_only(np.ones(len(self))) if self.weights is None else self.weights.load()

    def project(self, rows: Array) -> Array:
        """Return the points for any rows or centres."""
        return read_only(self.projection.to_points(rows) if self.projection else rows)

    def take(self, rows: Array) -> tuple[Array, Array]:
        """Return the points at these positions, and their weights."""
        return self.project(self.matrix.take(rows)), self.weights_of(rows)

    def weights_of(self, rows: Array) -> Array:
        """Return the weights of the rows at these positions."""
        return read_only(np.ones(len(rows)) if self.weights is None else self.weights.load()[rows])

    def weighted_sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return the ascending positions of at most `size` rows, and weights by which they stand for all the rows."""
        if self.weights is None or size >= len(self):
            rows = uniform_rows(len(self), size, rng)
            return rows, self.weights_of(rows) * (len(self) / len(rows))
        weights = self.weights.load()
        rows, counts = np.unique(rows_by_weight(weights, rng.random(size)), return_counts=True)
        return rows, counts * (weights.sum() / size)

    def centres_for(self, means: Array) -> Array:
        """Return the best centres for clusters with these means. Neither the means nor the centres are projected."""
        if not self.is_spherical:
            return means
        centres = unit_rows(means)
        # Where a cluster's rows cancel out, any direction will do, so the centre gets that of the first axis.
        centres[:, 0] += np.where(centres.any(axis=1), 0, 1)
        return centres
