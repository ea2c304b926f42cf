"""Rough inverses of the objective's Hessian, which save L-BFGS most of its passes."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.space import principal_axes
from dmtool.engine import Array, Engine, Stored
from dmtool.jobs.svm.cholesky import Inverse
from dmtool.jobs.svm.design import Chunk, Design
from dmtool.jobs.svm.maps import squared_norms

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

    engine: Engine
    inverse: Inverse
    stiffness: float
    bias_stiffness: float

    @classmethod
    def of(cls, engine: Engine, design: Design, c: float) -> "Falkon":
        size, stiffness = design.landmarks, CURVATURE * c * design.rows / design.landmarks
        kernel, chunks = (
            engine.scratch.allocate((size, size), np.float32),
            [c for c in design.chunks if c.first < size],
        )
        engine.run(partial(_fill_kernel, kernel, max(DAMPING / stiffness, 1e-6 * size)), chunks)
        inverse = Inverse.of(engine, kernel)
        kernel.discard()
        return cls(engine, inverse, stiffness, 1 + CURVATURE * c * design.rows)

    def __call__(self, gradients: Array) -> Array:
        solved = self.inverse.times(self.engine, self.inverse.times(self.engine, gradients[:, :-1]))
        return np.c_[solved / self.stiffness, gradients[:, -1] / self.bias_stiffness]


@dataclass(frozen=True)
class Spectral:
    """Evens out the columns, and in dense data also the directions of most variance."""

    scale: Array
    axes: Array
    changes: Array

    @classmethod
    def of(cls, engine: Engine, design: Design, c: float) -> "Spectral":
        stiffness = CURVATURE * c * design.rows
        first = design.chunks[0].features()
        if not isinstance(first, np.ndarray):
            squares = engine.reduce(_column_squares, np.add, design.chunks)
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


def _column_squares(chunk: Chunk) -> Array:
    table = chunk.features()
    return _tamed(table) ** 2 @ table.power(2)


def _fill_kernel(kernel: Stored, damping: float, chunk: Chunk) -> None:
    rows = chunk.features()[: len(kernel) - chunk.first].copy()
    rows.flat[chunk.first :: len(kernel) + 1] += damping
    kernel[chunk.first :].write(rows)


@contextmanager
def preconditioner(engine: Engine, design: Design, c: float) -> Iterator[Callable[[Array], Array]]:
    if design.landmarks:
        yield (falkon := Falkon.of(engine, design, c))
        falkon.inverse.discard()
    else:
        yield Spectral.of(engine, design, c)
