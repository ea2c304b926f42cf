"""The space in which distances are worked out: near the origin, and in float32 where that is safe."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.distances import (
    add_norms,
    add_squared_differences,
    nearest_exactly,
    nearest_few,
    subtract,
)
from dmtool.kernels.jit import read_only

CANDIDATES = 5
CHUNK_VALUES = 1 << 19


@dataclass(frozen=True)
class Projection:
    origin: Array
    dtype: Any
    axes: Array | None = None  # Rows are projected onto these columns.

    @classmethod
    def around(cls, rows: Array, largest: float, is_quick: bool = True) -> "Projection":
        """The median, since a few far rows would drag the mean away from all others."""
        rows = rows[:: len(rows) // 256 + 1].astype(np.float64)
        origin = np.sort(rows, axis=0)[len(rows) // 2]
        fits_float32 = largest < 1e15 and np.abs(rows - origin).mean() > 1e-12
        return cls(origin, np.float32 if is_quick and fits_float32 else np.float64)

    def points(self, rows: Array) -> Array:
        moved = np.empty(rows.shape, self.dtype)
        subtract(read_only(rows), read_only(self.origin), moved)
        return moved if self.axes is None else moved @ self.axes

    def rows(self, points: Array) -> Array:
        return self.origin + (points if self.axes is None else points @ self.axes.T)


class CentreIndex:
    """Centres to measure points against: float32 by a matrix product, float64 by plain differences."""

    def __init__(self, points: Array) -> None:
        self.count, self.dimensions = points.shape
        self._is_rough = points.dtype == np.float32
        self._transposed = np.ascontiguousarray(-2 * points.T if self._is_rough else points.T)
        self._norms = np.einsum("ij,ij->i", points, points)

    def table(self, points: Array) -> Array:
        return self._measure(points)[0]

    def candidates(self, points: Array, count: int = CANDIDATES) -> Array:
        """Each point's nearest few centres, roughly."""
        step = self.chunk_rows()
        return np.concatenate(
            [few_of(self.table(points[at : at + step]), count) for at in range(0, len(points), step)]
        )

    def nearest(self, points: Array, rows: Array, centre_rows: Array) -> tuple[Array, Array, Array]:
        """Exact labels and distances, by the original rows behind the points and centres; and the rough table."""
        table, norms = self._measure(points)
        least = table.min(axis=1).astype(np.float64)
        limits = least + 2e-7 * (8 + self.dimensions**0.5) * (3 * norms + 2 * least) + 1e-36
        labels, distances = np.empty(len(rows), np.int32), np.empty(len(rows))
        nearest_exactly(read_only(rows), read_only(centre_rows), table, limits, labels, distances)
        return labels, distances, table

    def chunk_rows(self) -> int:
        """As many points as keep their table in the processor's cache."""
        return min(max(CHUNK_VALUES // max(self.count, self.dimensions), 32), 8192)

    def _measure(self, points: Array) -> tuple[Array, Array]:
        norms = np.zeros(len(points))
        if self._is_rough:
            table = points @ self._transposed
            add_norms(table, read_only(points), self._norms, norms)
        else:
            table = np.zeros((len(points), self.count))
            add_squared_differences(table, read_only(points), self._transposed)
        return table, norms


def few_of(table: Array, count: int = CANDIDATES) -> Array:
    nearest = np.empty((len(table), min(count, table.shape[1])), np.int32)
    nearest_few(table.view(np.uint32) if table.itemsize == 4 else table.view(np.uint32)[:, 1::2], nearest)
    return nearest


def principal_axes(points: Array, count: int, rng: np.random.Generator) -> Array:
    """The directions of most variance, as columns, by randomised subspace iteration."""
    centred = points - points.mean(axis=0)
    centred /= max(np.abs(centred).max(), np.finfo(points.dtype).tiny)
    axes = rng.standard_normal((points.shape[1], min(count + 16, points.shape[1])), points.dtype)
    for _ in range(3):
        axes = np.linalg.qr(centred.T @ (centred @ axes))[0]
    projected = centred @ axes
    return np.ascontiguousarray(axes @ np.linalg.eigh(projected.T @ projected)[1][:, ::-1][:, :count])


def principal_plane(rows: Array) -> Callable[[Array], Array]:
    """Gives rows their two coordinates in a scatter plot."""
    mean = rows.mean(axis=0, dtype=np.float64)
    axes = principal_axes(rows - mean, 2, np.random.default_rng(0))
    return lambda others: ((others - mean) @ np.pad(axes, ((0, 0), (0, 2 - axes.shape[1])))).T
