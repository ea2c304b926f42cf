"""Approximate inverses of the objective's Hessian, which save L-BFGS most of its passes.

For a design X, the Hessian of the losses is about MEAN_CURVATURE × C × XᵀX. That equals `loss_weight` × the mean of
xxᵀ over the rows. The penalty adds the identity, or for kernel values the kernel matrix.

A preconditioner changes how fast the solver converges, but not the minimum, so its constants need only be roughly
right. All are rules of thumb.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from dmtool.clustering.space import principal_axes
from dmtool.engine import Array, Engine, Scratch, Stored
from dmtool.jobs.svm.design import Design, DesignChunk
from dmtool.jobs.svm.linalg import DenseOrSparse, invert_cholesky_factor, is_dense, squared_norms

# This stands for a loss's second derivative, averaged over the rows. Most lie beyond the margin, where it is 0.
MEAN_CURVATURE = 0.2

# The kernel matrix gets a ridge of at least this much for each landmark. Its rounding errors grow with its size,
# and must not keep it from being factorised in float32.
MIN_RIDGE_PER_LANDMARK = 1e-6
# The kernel matrix's inverse factor is applied in panels of this many rows. A panel is used twice in a row, so it
# should fit in the processor's cache.
PANEL_ROWS = 256

# A row counts as an outlier from this many times the median squared length.
OUTLIER_RATIO = 25
# The covariance of dense features is estimated from a sample. A larger one is more exact, but slower.
MAX_SAMPLE_ROWS = 8192
MIN_SAMPLE_ROWS = 16
MAX_SAMPLE_VALUES = 1 << 25
# A full eigendecomposition takes cubic time, so with more features than this only the leading axes are found.
MAX_FULL_EIGEN_WIDTH = 1024
LEADING_AXES = 256
# Rounding can leave an eigenvalue at or below zero, and it is about to be inverted.
MIN_EIGENVALUE = 1e-6


class Preconditioner(Protocol):
    """A fixed, positive definite linear map."""

    def apply(self, gradients: Array) -> Array:
        """Multiply each scorer's gradient by the approximate inverse Hessian. The shape is (scorers, features + 1)."""

    def discard(self) -> None:
        """Remove whatever it keeps in the scratch folder."""


def fit_preconditioner(engine: Engine, design: Design, c: float) -> Preconditioner:
    """Return the preconditioner that suits the design's features, for an objective with this C."""
    if design.landmark_count:
        return KernelPreconditioner.fit(engine, design, c)
    loss_weight = MEAN_CURVATURE * c * design.row_count
    if is_dense(design.chunks[0].features()):
        return SpectralPreconditioner.fit_dense(design, loss_weight)
    return SpectralPreconditioner.fit_sparse(engine, design, loss_weight)


@dataclass(frozen=True)
class KernelPreconditioner:
    """The preconditioner for kernel values, after FALKON (Rudi, Carratino and Rosasco, 2017).

    The landmarks are a sample of the rows, so XᵀX is about a multiple of K², where K is their kernel matrix. The
    Hessian is then about a·K² + K. That is close to a·(K + δ)² with δ = 1/(2a), which one factorisation inverts.

    Attributes:
        engine: Runs the products with the factor.
        inverse_factor: The lower triangular W for which (K + δ)⁻¹ = Wᵀ·W.
        kernel_curvature: The factor a.
        bias_curvature: The Hessian's entry for the bias.
    """

    engine: Engine
    inverse_factor: Stored
    kernel_curvature: float
    bias_curvature: float

    @classmethod
    def fit(cls, engine: Engine, design: Design, c: float) -> "KernelPreconditioner":
        """Factorise the kernel matrix, which is the design's first rows."""
        loss_weight = MEAN_CURVATURE * c * design.row_count
        kernel_curvature = loss_weight / design.landmark_count
        # The ridge is the δ of the class's docstring.
        ridge = max(0.5 / kernel_curvature, MIN_RIDGE_PER_LANDMARK * design.landmark_count)
        # LAPACK holds Python's global lock. As a task, it leaves the client free to show progress and hear Ctrl-C.
        factorise = partial(_store_inverse_factor, engine.scratch, design.landmark_count, ridge)
        (inverse_factor,) = engine.map(factorise, [design.leading_chunks(design.landmark_count)])
        return cls(engine, inverse_factor, kernel_curvature, bias_curvature=1 + loss_weight)

    def apply(self, gradients: Array) -> Array:
        """Divide the weights' gradients by a·(K + δ)², and the bias's by its own curvature."""
        solved_twice = self.solve(self.solve(gradients[:, :-1]))
        return np.c_[solved_twice / self.kernel_curvature, gradients[:, -1] / self.bias_curvature]

    def solve(self, rows: Array) -> Array:
        """Return each row times (K + δ)⁻¹.

        Substitution with the Cholesky factor would run on one core. Wᵀ·W is instead a sum over panels of W's rows,
        which the workers share.
        """
        size = len(self.inverse_factor)
        panels = [slice(start, min(start + PANEL_ROWS, size)) for start in range(0, size, PANEL_ROWS)]
        # W is a triangle, so each task takes a narrow panel and a wide one, to even out the work.
        tasks = []
        while panels:
            task = [panels.pop(0)]
            if panels:
                task.append(panels.pop())
            tasks.append(task)

        columns = np.ascontiguousarray(rows.T, np.float32)
        return self.engine.reduce(partial(_multiply_by_panels, self.inverse_factor, columns), np.add, tasks).T

    def discard(self) -> None:
        """Remove the factor from the scratch folder."""
        self.inverse_factor.discard()


def _store_inverse_factor(scratch: Scratch, size: int, ridge: float, chunks: list[DesignChunk]) -> Stored:
    """Gather the kernel matrix from the landmarks' chunks, add the ridge, and store its inverse Cholesky factor.

    The matrix may take gigabytes, so all this happens within the one file where the result stays.
    """
    stored = scratch.allocate((size, size), np.float32)
    mapping = None
    # A write through a mapping may not reach other machines, and some file systems do not allow one.
    if stored.is_local:
        with suppress(OSError):
            mapping = stored.load(writable=True)
    matrix = np.empty(stored.shape, stored.dtype) if mapping is None else mapping

    for chunk in chunks:
        matrix[chunk.start : chunk.start + len(chunk)] = chunk.features()[: size - chunk.start]
    matrix[np.diag_indices(size)] += ridge
    # The transpose is in Fortran order, and its upper triangle is the matrix's lower one.
    invert_cholesky_factor(matrix.T)

    if mapping is None:
        stored.write(matrix)
    return stored


def _multiply_by_panels(inverse_factor: Stored, columns: Array, panels: list[slice]) -> Array:
    """Return these panels' share of Wᵀ·W·columns."""
    product = np.zeros(columns.shape, columns.dtype)
    for rows in panels:
        panel = inverse_factor[rows].load()[:, : rows.stop]  # Further right there are only zeros.
        product[: rows.stop] += panel.T @ (panel @ columns[: rows.stop])
    return product


@dataclass(frozen=True)
class SpectralPreconditioner:
    """Scales the Hessian to a unit diagonal, and for dense features also evens out its eigenvalues.

    Attributes:
        scale: One over the square root of the Hessian's diagonal, of shape (features + 1,).
        axes: Eigenvectors of the scaled Hessian, as columns. Sparse features have none.
        corrections: Along each axis, a vector is multiplied by 1 + this.
    """

    scale: Array
    axes: Array
    corrections: Array

    @classmethod
    def fit_sparse(cls, engine: Engine, design: Design, loss_weight: float) -> "SpectralPreconditioner":
        """Measure the diagonal on all the rows. The Hessian is taken as I + `loss_weight` × the mean of xxᵀ."""
        squares = engine.reduce(_sum_column_squares, np.add, design.chunks)
        mean_squares = np.append(squares / design.row_count, 1)  # The bias multiplies a constant 1.
        scale = 1 / np.sqrt(1 + loss_weight * mean_squares)
        return cls(scale, axes=np.zeros((len(scale), 0), np.float32), corrections=np.zeros(0))

    @classmethod
    def fit_dense(cls, design: Design, loss_weight: float) -> "SpectralPreconditioner":
        """Measure the diagonal and the axes on the first rows, which are a random sample."""
        sample = _sample_with_bias_column(design)
        sample *= _outlier_factors(sample)[:, None].astype(np.float32)
        squares = np.einsum("ij,ij->j", sample, sample, dtype=np.float64)
        scale = 1 / np.sqrt(1 + loss_weight * squares / len(sample))

        # After this, the scaled Hessian is sampleᵀ·sample + diag(scale²).
        sample *= (scale * np.sqrt(loss_weight / len(sample))).astype(np.float32)
        if design.width <= MAX_FULL_EIGEN_WIDTH:
            eigenvalues, axes = np.linalg.eigh(sample.T @ sample + np.diag(scale**2))
            return cls(scale, axes, corrections=1 / eigenvalues.clip(MIN_EIGENVALUE) - 1)

        # Bring the leading eigenvalues down to the smallest of them, and leave all other directions alone.
        axes = principal_axes(sample, min(LEADING_AXES, len(sample) // 2), np.random.default_rng(0))
        eigenvalues = np.square(sample @ axes).sum(axis=0) + scale**2 @ np.square(axes)
        return cls(scale, axes, corrections=np.minimum(eigenvalues.min() / eigenvalues, 1) - 1)

    def apply(self, gradients: Array) -> Array:
        """Scale the gradients, correct them along the axes, and scale them again."""
        scaled = gradients * self.scale
        along_axes = (scaled.astype(self.axes.dtype) @ self.axes) * self.corrections
        corrected = scaled + along_axes.astype(self.axes.dtype) @ self.axes.T
        return corrected * self.scale

    def discard(self) -> None:
        """Do nothing, since this preconditioner is held in memory."""


def _sample_with_bias_column(design: Design) -> Array:
    """Return a dense design's first rows, with a column of ones for the bias."""
    count = max(min(MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES // design.width), MIN_SAMPLE_ROWS)
    parts = []
    for chunk in design.leading_chunks(count):
        features = chunk.features()[: count - chunk.start]
        parts.append(np.c_[features, np.ones(len(features), np.float32)])
    return np.concatenate(parts)


def _outlier_factors(rows: DenseOrSparse) -> Array:
    """Return a factor for each row that shortens outliers, and is 1 for the rest.

    An outlier would dominate XᵀX. Yet it ends far from the margin, where it adds nothing to the true Hessian.
    """
    squares = squared_norms(rows).astype(np.float64) + 1  # The 1 is the constant that the bias multiplies.
    return np.sqrt(np.minimum(OUTLIER_RATIO * np.median(squares) / squares, 1))


def _sum_column_squares(chunk: DesignChunk) -> Array:
    """Return the sum of squares of each column of a sparse chunk, with its outliers shortened."""
    features = chunk.features()
    return _outlier_factors(features) ** 2 @ features.power(2)
