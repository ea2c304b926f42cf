"""What training minimises, as LIBLINEAR does: the penalty on the weights + C × the sum of the losses."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, get_args

import numpy as np

from dmtool.engine import Array, Engine, Stored, add
from dmtool.jobs.svm.design import Chunk, Design, Features, as_rows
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
    def of(cls, settings: Settings, sizes: Array, held_out: tuple[int, int] | None = None) -> "Problem":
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
    histories: Sequence[Any] = ()  # What L-BFGS has learnt of each scorer's curvature.


@dataclass(frozen=True)
class Fit:
    features: Features
    solution: Solution
    objective: float
    scores: Array  # Of some rows, as they would be had training not seen them.
    labels: Array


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

    def scores(self, weights: Array, most: int | None = None) -> tuple[Array, Array]:
        """And the labels: of the held-out rows if there are any, or else of all, or of about the first `most`."""
        self._weights.write(weights)
        chunks = [chunk for chunk in self.design.chunks if most is None or chunk.first < most]
        scores, labels = zip(
            *self.engine.map(partial(_scores, self.problem, self._weights), chunks), strict=True
        )
        return np.concatenate(scores)[:most], np.concatenate(labels)[:most]

    def margins(self, weights: Array) -> Array:
        self._weights.write(weights)
        return np.concatenate(
            list(self.engine.map(partial(_margins, self.problem, self._weights), self.design.chunks))
        )


def worst_margins(scores: Array, labels: Array) -> Array:
    """Each row's least, over the scorers."""
    classes = np.arange(scores.shape[1]) + (scores.shape[1] == 1)
    return np.where(labels[:, None] == classes, scores, -scores).min(axis=1)


def _scores(problem: Problem, stored: Stored, chunk: Chunk) -> tuple[Array, Array]:
    weights, rows = (
        stored.load(),
        np.flatnonzero(problem.is_held_out(chunk)) if problem.held_out else slice(None),
    )
    return chunk.features()[rows] @ weights[:, :-1].T + weights[:, -1], chunk.labels.load()[rows].copy()


def _margins(problem: Problem, stored: Stored, chunk: Chunk) -> Array:
    return worst_margins(*_scores(problem, stored, chunk))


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
