"""Directions and principal components of rows in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dmtool.engine import Array

# Randomised subspace iteration finds the leading axes more exactly if it carries some spare ones, and with each
# further iteration. A rough answer serves all its uses here.
SPARE_AXES = 16
POWER_ITERATIONS = 3


def unit_rows(rows: Array) -> Array:
    """Return the rows scaled to length 1. A row of zeros stays as it is."""
    tiny = np.finfo(rows.dtype).tiny
    # Dividing by the largest value first keeps the squares from overflowing or vanishing.
    scaled = rows / np.maximum(np.abs(rows).max(axis=1, keepdims=True), tiny)
    lengths = np.sqrt(np.einsum("ij,ij->i", scaled, scaled))
    return scaled / np.maximum(lengths, tiny)[:, None]


def principal_axes(points: Array, count: int, rng: np.random.Generator) -> Array:
    """Find the directions of most variance in an n × d array of floats, as `leading_axes` returns them."""
    centred = points - points.mean(axis=0)
    centred /= max(np.abs(centred).max(), np.finfo(points.dtype).tiny)
    return leading_axes(centred, count, rng)


def leading_axes(points: Any, count: int, rng: np.random.Generator) -> Array:
    """Find the leading right singular vectors, by randomised subspace iteration (Halko, Martinsson and Tropp, 2011).

    Args:
        points: An n × d array or SciPy matrix of floats.
        count: How many directions to find. At most d are returned.
        rng: Draws the first guess.

    Returns:
        A d × count array with orthonormal columns, with the strongest direction first.
    """
    dimensions = points.shape[1]
    basis = rng.standard_normal((dimensions, min(count + SPARE_AXES, dimensions)), points.dtype)
    for _ in range(POWER_ITERATIONS):
        basis, _ = np.linalg.qr(points.T @ (points @ basis))

    projected = points @ basis
    _, rising_axes = np.linalg.eigh(projected.T @ projected)
    falling_axes = rising_axes[:, ::-1]
    return np.ascontiguousarray(basis @ falling_axes[:, :count])


def principal_plane(rows: Array) -> Callable[[Array], Array]:
    """Return a function that places any m rows in the plane where `rows` vary most, as a 2 × m array of x and y."""
    mean = rows.mean(axis=0, dtype=np.float64)
    axes = principal_axes(rows - mean, 2, np.random.default_rng(0))
    missing_axes = 2 - axes.shape[1]  # Rows of one dimension get y = 0.
    axes = np.pad(axes, ((0, 0), (0, missing_axes)))

    def coordinates(other_rows: Array) -> Array:
        return ((other_rows - mean) @ axes).T

    return coordinates
