"""Rough inverses of the objective's Hessian, which save L-BFGS most of its passes."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.clustering.space import principal_axes
from dmtool.engine.threads import thread_map
from dmtool.jobs.svm.cholesky import Cholesky
from dmtool.jobs.svm.design import Chunk, Design
from dmtool.jobs.svm.maps import squared_norms
from dmtool.storage import Array

CURVATURE = 0.2  # A loss's second derivative, averaged over rows, most of which lie past the margin.
DAMPING = 0.5
OUTLIER = 25
AXES = 512
SAMPLE_VALUES = 1 << 25


@dataclass(frozen=True)
class Falkon:
    """For kernel values (Rudi, Carratino and Rosasco, 2017).

    The landmarks are a sample of the rows, so the Hessian is about a·K² + K, and that about a·(K + δ)².
    """

    factor: Cholesky
    threads: int
    stiffness: float
    bias_stiffness: float

    @classmethod
    def of(cls, design: Design, c: float, threads: int) -> "Falkon":
        size = design.landmarks
        kernel = np.empty((size, size), np.float32)
        for first, rows in design.first_rows(size):
            kernel[first : first + len(rows)] = rows
        stiffness = CURVATURE * c * design.rows / size
        kernel.flat[:: size + 1] += max(DAMPING / stiffness, 1e-6 * size)
        with thread_map(threads) as map:
            return cls(Cholesky(kernel, map), threads, stiffness, 1 + CURVATURE * c * design.rows)

    def __call__(self, gradients: Array) -> Array:
        with thread_map(self.threads) as map:
            solved = self.factor.solve(self.factor.solve(gradients[:, :-1], map), map)
        return np.c_[solved / self.stiffness, gradients[:, -1] / self.bias_stiffness]


@dataclass(frozen=True)
class Spectral:
    """Evens out the columns, and in dense data also the directions of most variance."""

    scale: Array
    axes: Array
    changes: Array

    @classmethod
    def of(cls, design: Design, c: float) -> "Spectral":
        stiffness = CURVATURE * c * design.rows
        first = design.chunks[0].features()
        if not isinstance(first, np.ndarray):
            squares = sum(_tamed(table) ** 2 @ table.power(2) for table in map(Chunk.features, design.chunks))
            scale = 1 / np.sqrt(1 + stiffness * np.append(squares / design.rows, 1))
            return cls(scale, np.zeros((len(scale), 0), np.float32), np.zeros(0))
        count = max(min(8192, SAMPLE_VALUES // design.width), 16)
        sample = np.concatenate(
            [np.c_[rows, np.ones(len(rows), np.float32)] for _, rows in design.first_rows(count)]
        )
        sample *= _tamed(sample)[:, None].astype(np.float32)
        scale = 1 / np.sqrt(
            1 + stiffness * np.einsum("ij,ij->j", sample, sample, dtype=np.float64) / len(sample)
        )
        sample *= (scale * np.sqrt(stiffness / len(sample))).astype(np.float32)
        if design.width <= 2 * AXES:
            values, axes = np.linalg.eigh(sample.T @ sample + np.diag(scale**2))
            return cls(scale, axes, 1 / values.clip(1e-6) - 1)
        axes = principal_axes(sample, min(AXES, len(sample)) // 2, np.random.default_rng(0))
        values = np.square(sample @ axes).sum(axis=0) + scale**2 @ np.square(axes)
        return cls(scale, axes, np.minimum(values.min() / values, 1) - 1)

    def __call__(self, gradients: Array) -> Array:
        scaled = gradients * self.scale
        along = scaled.astype(self.axes.dtype) @ self.axes * self.changes
        return (scaled + along.astype(self.axes.dtype) @ self.axes.T) * self.scale


def _tamed(rows: Any) -> Array:
    """A factor for each row, which shortens the outliers. They end far past the margin, where nothing bends."""
    squares = squared_norms(rows).astype(np.float64) + 1
    return np.sqrt(np.minimum(OUTLIER * np.median(squares) / squares, 1))


def preconditioner(design: Design, c: float, threads: int) -> Falkon | Spectral:
    return Falkon.of(design, c, threads) if design.landmarks else Spectral.of(design, c)
