"""Feature maps, under which a linear model acts as one with the kernel exp(-gamma·|x - y|²)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from dmtool.engine import Array
from dmtool.errors import require

MAX_MAP_VALUES = 250_000_000
DENSE_ENOUGH = 0.05
PROJECTED_COLUMNS, KEPT_VARIANCE = (200, 2048), 0.97
LEAST_EXPONENT = -50  # Further down lie subnormal numbers, which are slow.


@dataclass(frozen=True)
class Nystroem:
    """The kernel's value at each of some landmark rows."""

    gamma: float
    landmarks: Any  # A column each.
    norms: Array
    whitening: Array | None = None
    projection: Array | None = None  # Distances are taken after it.

    @classmethod
    def at(cls, rows: Any, gamma: float, projection: Array | None = None) -> "Nystroem":
        rows = rows if projection is None else rows @ projection
        if not isinstance(rows, np.ndarray) and rows.nnz > DENSE_ENOUGH * rows.shape[0] * rows.shape[1]:
            rows = rows.toarray()
        require(
            rows.size <= MAX_MAP_VALUES, f"--features × dimensions is over the limit of {MAX_MAP_VALUES:,}"
        )
        return cls(
            gamma,
            np.ascontiguousarray(rows.T) if isinstance(rows, np.ndarray) else rows.T.tocsr(),
            squared_norms(rows),
            projection=projection,
        )

    @property
    def width(self) -> int:
        return len(self.norms)

    def apply(self, rows: Any) -> Array:
        rows = rows if self.projection is None else rows @ self.projection
        table = squared_distances(rows, self.landmarks, self.norms)
        table *= np.float32(-self.gamma)
        np.exp(table.clip(LEAST_EXPONENT, 0, out=table), out=table)
        return table if self.whitening is None else table @ self.whitening

    def whitened(self, rows: Any) -> "Nystroem":
        """A map whose dot products are the kernel's, which stochastic steps need. `rows` are the landmarks."""
        from scipy.linalg import cholesky, lapack

        with threadpool_limits(1):  # SciPy has a BLAS of its own, which may have loaded only now.
            upper = cholesky(self.apply(rows) + 1e-3 * np.eye(self.width), overwrite_a=True)
            return replace(self, whitening=lapack.dtrtri(upper, overwrite_c=True)[0].astype(np.float32))


@dataclass(frozen=True)
class Fourier:
    """Rahimi and Recht's random features: sqrt(2/N)·cos(w·x + b), with w of variance 2·gamma."""

    frequencies: Array
    phases: Array

    @classmethod
    def drawn(cls, dimensions: int, width: int, gamma: float, rng: np.random.Generator) -> "Fourier":
        require(
            dimensions * width <= MAX_MAP_VALUES,
            f"--features × dimensions is over the limit of {MAX_MAP_VALUES:,}; --map nystroem keeps sparse data sparse",
        )
        frequencies = rng.standard_normal((dimensions, width), np.float32)
        frequencies *= np.float32(np.sqrt(2 * gamma))
        return cls(frequencies, rng.uniform(0, 2 * np.pi, width).astype(np.float32))

    @property
    def width(self) -> int:
        return len(self.phases)

    def apply(self, rows: Any) -> Array:
        table = _product(rows, self.frequencies)
        table += self.phases
        np.cos(table, out=table)
        table *= np.float32(np.sqrt(2 / self.width))
        return table


def main_directions(sample: Array) -> Array | None:
    """The principal axes that hold nearly all of the variance. None unless they are far fewer than the columns."""
    if not PROJECTED_COLUMNS[0] <= sample.shape[1] <= PROJECTED_COLUMNS[1]:
        return None
    centred = sample - sample.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    count = int(variances[::-1].cumsum().searchsorted(KEPT_VARIANCE * variances.sum())) + 1
    return np.ascontiguousarray(axes[:, -count:]) if 2 * count <= len(axes) else None


def squared_norms(rows: Any) -> Array:
    return (rows * rows).sum(axis=1)


def squared_distances(rows: Any, columns: Any, column_norms: Array) -> Array:
    table = _product(-2 * rows, columns)
    table += column_norms
    table += squared_norms(rows)[:, None]
    return table


def _product(rows: Any, columns: Any) -> Array:
    if not isinstance(columns, np.ndarray):
        return (rows @ columns).toarray()
    is_dense_enough = (
        not isinstance(rows, np.ndarray) and rows.nnz > DENSE_ENOUGH * rows.shape[0] * rows.shape[1]
    )
    return (rows.toarray() if is_dense_enough else rows) @ columns
