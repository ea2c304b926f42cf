"""The space in which distances are worked out: near the origin, and in float32 where that is safe."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.distances import subtract
from dmtool.kernels.jit import read_only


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


def unit_rows(rows: Array) -> Array:
    """Each of length 1, but for those of zeros."""
    scaled = rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), np.finfo(rows.dtype).tiny)
    return (
        scaled
        / np.maximum(np.sqrt(np.einsum("ij,ij->i", scaled, scaled)), np.finfo(rows.dtype).tiny)[:, None]
    )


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
