"""What training minimises, as LIBLINEAR does: the penalty on the weights + C × the sum of the losses."""

from dataclasses import dataclass
from functools import partial
from typing import get_args

import numpy as np

from dmtool.engine.base import Map
from dmtool.jobs.svm.design import Chunk, Design, as_rows
from dmtool.jobs.svm.settings import Loss, Settings
from dmtool.kernels.margins import add_gradients
from dmtool.storage import Array, Scratch, Stored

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
    """Each call is one map and reduce over the blocks."""

    def __init__(self, map: Map, scratch: Scratch, design: Design, problem: Problem) -> None:
        self.map, self.scratch, self.design, self.problem = map, scratch, design, problem
        self.shape = design.scorers, design.width + 1
        self._weights = scratch.allocate(self.shape, np.float32)

    def __call__(self, weights: Array, rounding: float = 0.0) -> tuple[Array, Array]:
        """Each scorer's objective and its gradient. The latter leaves out an L1 penalty."""
        landmarks = self.design.landmarks
        self._weights.write(weights)
        gradients = np.zeros(self.shape) if self.problem.is_l1 else weights.copy()
        gradients[:, :landmarks] *= JITTER  # The landmarks' own rows add their penalty.
        values = np.abs(weights).sum(axis=1) if self.problem.is_l1 else (gradients * weights).sum(axis=1) / 2
        for value, gradient in self.map(
            partial(_sums, self.problem, rounding, landmarks, self._weights), self.design.blocks()
        ):
            values += value
            gradients += gradient
        return values, gradients

    def shortfalls(self, weights: Array) -> Array:
        """How far each row is from the margin on its worst side, up to 1, times its class's weight."""
        self._weights.write(weights)
        return np.concatenate(
            list(self.map(partial(_shortfalls, self.problem, self._weights), self.design.chunks))
        )


def _shortfalls(problem: Problem, stored: Stored, chunk: Chunk) -> Array:
    weights = stored.load()
    classes = np.arange(len(weights)) + (len(weights) == 1)
    margins = (chunk.features() @ weights[:, :-1].T + weights[:, -1]) * np.where(
        chunk.labels.load()[:, None] == classes, 1, -1
    )
    return (1 - margins.min(axis=1)).clip(0, 1) * problem.costs(chunk)


def _sums(
    problem: Problem, rounding: float, landmarks: int, stored: Stored, block: list[Chunk]
) -> tuple[Array, Array]:
    weights = stored.load()
    values, gradients = np.zeros(len(weights)), np.zeros(weights.shape, np.float32)
    for chunk in block:
        table, gradient = chunk.features(), np.zeros(weights.shape, np.float32)
        products = weights[:, :-1] @ table.T
        scores, costs = np.ascontiguousarray(products + weights[:, -1:]), problem.c * problem.costs(chunk)
        values += add_gradients(
            *as_rows(table), chunk.labels.load(), costs, problem.loss, rounding, scores, gradient
        )
        if chunk.first < landmarks:  # The kernel's penalty is w·Kw / 2, and these rows are rows of K.
            own = products[:, : landmarks - chunk.first].astype(np.float64)
            span = slice(chunk.first, chunk.first + own.shape[1])
            values += (own * weights[:, span]).sum(axis=1) / 2
            gradient[:, span] += own
        gradients += gradient
    return values, gradients
