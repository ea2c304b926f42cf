"""What training minimises, as LIBLINEAR does: the penalty on the weights + C × the sum of the losses."""

from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np

from dmtool.engine import Array, Engine, Stored, add
from dmtool.jobs.svm.design import Chunk, Design, as_rows
from dmtool.jobs.svm.kernels import add_gradients
from dmtool.jobs.svm.settings import Loss, Settings

JITTER = 1e-4  # Rounding can leave a kernel matrix a little short of positive.


@dataclass(frozen=True)
class Problem:
    loss: int
    is_l1: bool
    c: float
    class_costs: Array
    held_out: tuple[int, int] | None = None  # A fold, and the number of folds.

    @classmethod
    def of(cls, settings: Settings, design: Design, held_out: tuple[int, int] | None = None) -> "Problem":
        sizes = design.class_sizes
        costs = sizes.mean() / sizes if settings.class_weight == "balanced" else np.ones(len(sizes))
        assert settings.c
        return cls(get_args(Loss).index(settings.loss), settings.penalty == "l1", settings.c, costs, held_out)

    def is_held_out(self, chunk: Chunk) -> Array:
        fold, folds = self.held_out or (-1, 1)
        return (chunk.first + np.arange(len(chunk))) % folds == fold

    def costs(self, chunk: Chunk) -> Array:
        return self.class_costs[chunk.labels.load()] * ~self.is_held_out(chunk)


@dataclass(frozen=True)
class Solution:
    weights: Array  # A row a scorer, with the bias last.
    curve: list[tuple[int, float]]  # The objective, by epoch.
    converged: bool


class Objective:
    """Each call is one map and reduce over the chunks."""

    def __init__(self, engine: Engine, design: Design, problem: Problem) -> None:
        self.engine, self.design, self.problem = engine, design, problem
        self.shape = design.scorers, design.width + 1
        self._weights = engine.scratch.allocate(self.shape, np.float32)

    def __call__(self, weights: Array, rounding: float = 0.0) -> tuple[Array, Array]:
        """Each scorer's objective and its gradient. The latter leaves out an L1 penalty."""
        landmarks = self.design.landmarks
        self._weights.write(weights)
        gradients = np.zeros(self.shape) if self.problem.is_l1 else weights.copy()
        gradients[:, :landmarks] *= JITTER  # The landmarks' rows add their penalty.
        values = np.abs(weights).sum(axis=1) if self.problem.is_l1 else (gradients * weights).sum(axis=1) / 2
        sum_chunk = partial(_sums, self.problem, rounding, landmarks, self._weights)
        losses, loss_gradients = self.engine.reduce(sum_chunk, add, self.design.chunks)
        return values + losses, gradients + loss_gradients

    def shortfalls(self, weights: Array) -> Array:
        """How far each row is from the margin on its worst side, up to 1, times its class's weight."""
        self._weights.write(weights)
        return np.concatenate(
            list(self.engine.map(partial(_shortfalls, self.problem, self._weights), self.design.chunks))
        )


def _shortfalls(problem: Problem, stored: Stored, chunk: Chunk) -> Array:
    weights = stored.load()
    classes = np.arange(len(weights)) + (len(weights) == 1)
    margins = (chunk.features() @ weights[:, :-1].T + weights[:, -1]) * np.where(
        chunk.labels.load()[:, None] == classes, 1, -1
    )
    return (1 - margins.min(axis=1)).clip(0, 1) * problem.costs(chunk)


def _sums(
    problem: Problem, rounding: float, landmarks: int, stored: Stored, chunk: Chunk
) -> tuple[Array, Array]:
    weights, table = stored.load(), chunk.features()
    products, gradients = weights[:, :-1] @ table.T, np.zeros(weights.shape, np.float32)
    scores, costs = np.ascontiguousarray(products + weights[:, -1:]), problem.c * problem.costs(chunk)
    values = add_gradients(
        *as_rows(table), chunk.labels.load(), costs, problem.loss, rounding, scores, gradients
    )
    if chunk.first < landmarks:  # The kernel's penalty is w·Kw / 2, and these rows are rows of K.
        kernel_products = products[:, : landmarks - chunk.first].astype(np.float64)
        span = slice(chunk.first, chunk.first + kernel_products.shape[1])
        values += (kernel_products * weights[:, span]).sum(axis=1) / 2
        gradients[:, span] += kernel_products
    return values, gradients
