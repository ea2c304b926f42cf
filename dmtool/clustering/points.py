"""What is clustered: the weighted rows of a matrix, as points of a projection."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmtool.clustering.space import Projection, unit_rows
from dmtool.engine import Array, Matrix, Stored
from dmtool.kernels.jit import read_only

LEAST_WORK = 1 << 30  # Multiplications that repay a task.
ROW_WORK = 1 << 14  # What a row costs beside its distances.
MAX_BLOCK_ROWS = 1 << 20


@dataclass(frozen=True)
class Points:
    matrix: Matrix
    projection: Projection | None = None  # Without one, the rows are points already.
    weights: Stored | None = None  # All above 0.
    is_spherical: bool = False  # Then rows and centres have length 1.

    @classmethod
    def stored(cls, points: Stored, weights: Stored | None) -> "Points":
        return cls(Matrix.of([points], points.shape[1]), None, weights)

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, rows: slice) -> "Points":
        weights = None if self.weights is None else self.weights[rows]
        return replace(self, matrix=self.matrix[rows], weights=weights)

    @property
    def rows(self) -> slice:
        return self.matrix.rows

    @property
    def dimensions(self) -> int:
        return self.matrix.dimensions

    @property
    def origin(self) -> Array:
        return self.projection.origin if self.projection else np.zeros(self.dimensions)

    @property
    def dtype(self) -> Any:
        return self.projection.dtype if self.projection else self.matrix.files[0].dtype

    def blocks(self, k: int, measured: int) -> list["Points"]:
        """For tasks that load k centres, and measure each row against so many of them."""
        least = max(LEAST_WORK // ((measured + 32) * (self.dimensions + 32) + ROW_WORK), 4 * k)
        return [self[block.rows] for block in self.matrix.blocks(least, MAX_BLOCK_ROWS)]

    def load_weights(self) -> Array:
        return read_only(np.ones(len(self))) if self.weights is None else self.weights.load()

    def project(self, rows: Array) -> Array:
        return read_only(self.projection.points(rows) if self.projection else rows)

    def chunks(self, size: int = 0) -> Iterator[tuple[slice, Array, Array]]:
        """Runs of rows, not yet projected, with their weights. By default they fit the nearest cache."""
        size = size or (max((1 << 15) // self.dimensions, 64) if self.projection else len(self))
        weights = self.load_weights()
        return ((span, read_only(rows), weights[span]) for span, rows in self.matrix.chunks(size))

    def take(self, rows: Array) -> tuple[Array, Array]:
        """Some points, and their weights."""
        weights = np.ones(len(rows)) if self.weights is None else self.weights.load()[rows]
        return self.project(self.matrix.take(rows)), read_only(weights)

    def centres_of(self, means: Array) -> Array:
        """The best centres for clusters with these means. Both are rows, not points."""
        if not self.is_spherical:
            return means
        centres = unit_rows(means)
        centres[:, 0] += ~centres.any(axis=1)  # Where the rows cancel out, any direction will do.
        return centres
