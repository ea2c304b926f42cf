"""What training minimises, and what a solver gives back.

As in LIBLINEAR (Fan et al., 2008), each scorer minimises the penalty on its weights + C × the sum of the rows' losses.
The penalty is ½‖w‖² or ‖w‖₁, and the bias counts as one more weight. Where the features are kernel values, the
penalty is ½ w·Kw instead, with K the landmarks' kernel matrix.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, add
from dmtool.jobs.svm.design import Design, DesignChunk, csr_arrays
from dmtool.jobs.svm.feature_space import FeatureSpace
from dmtool.jobs.svm.kernels import HINGE, LOG, SQUARED_HINGE, add_gradients
from dmtool.jobs.svm.one_vs_rest import ScoredRows
from dmtool.jobs.svm.settings import Settings
from dmtool.jobs.svm.splitting import Fold

LOSS_CODES = {"hinge": HINGE, "squared-hinge": SQUARED_HINGE, "log": LOG}

# This is added to the kernel matrix's diagonal. Rounding in float32 can otherwise give the matrix a negative
# eigenvalue, along which the objective would fall for ever. A rule of thumb.
KERNEL_JITTER = 1e-4


@dataclass(frozen=True)
class Problem:
    """The terms of the objective, apart from the rows.

    Attributes:
        loss: The loss, as one of the codes in `kernels.py`.
        is_l1: Whether the penalty is L1 rather than L2.
        c: The weight of the losses against the penalty.
        class_costs: The weight of a row of each class.
        held_out: The fold whose rows do not count, if there is one.
    """

    loss: int
    is_l1: bool
    c: float
    class_costs: Array
    held_out: Fold | None = None

    @classmethod
    def of(cls, settings: Settings, class_sizes: Array, held_out: Fold | None = None) -> "Problem":
        """Return the problem that completed settings describe, for classes of these numbers of rows."""
        assert settings.loss is not None and settings.c is not None
        if settings.class_weight == "balanced":
            class_costs = class_sizes.mean() / class_sizes
        else:
            class_costs = np.ones(len(class_sizes))
        is_l1 = settings.penalty == "l1"
        return cls(LOSS_CODES[settings.loss], is_l1, settings.c, class_costs, held_out)

    def held_out_rows(self, chunk: DesignChunk) -> Array:
        """Return the places in the chunk of the rows that are held out."""
        if self.held_out is None:
            return np.empty(0, np.intp)
        return np.flatnonzero(self.held_out.contains(chunk.start + np.arange(len(chunk))))

    def row_costs(self, chunk: DesignChunk) -> Array:
        """Return the weight of each of the chunk's rows, without C. It is 0 for a row that is held out."""
        costs = self.class_costs[chunk.labels.load()]
        costs[self.held_out_rows(chunk)] = 0
        return costs


@dataclass(frozen=True)
class CurvaturePair:
    """One step of L-BFGS and the change that it made in the gradient, which together measure the Hessian.

    Attributes:
        step: The change in one scorer's weights.
        gradient_change: The change in the gradient.
        preconditioned_change: The change in the preconditioned gradient.
        curvature: The dot product of `gradient_change` and `step`.
    """

    step: Array
    gradient_change: Array
    preconditioned_change: Array
    curvature: float


@dataclass(frozen=True)
class Solution:
    """The weights at which a solver stopped.

    Attributes:
        weights: Shape (scorers, features + 1), with each scorer's bias last.
        curve: The learning curve, as pairs of an epoch and the objective then, summed over the scorers. The dual
            solver records the dual objective, which rises towards the minimum.
        converged: Whether the objective settled before the limit on epochs.
        histories: From L-BFGS, each scorer's latest steps, which a later run can start with.
    """

    weights: Array
    curve: list[tuple[int, float]]
    converged: bool
    histories: Sequence[deque[CurvaturePair]] = ()


@dataclass(frozen=True)
class Fit:
    """A solution on all the training rows, with all else that a model is made from.

    Attributes:
        space: The features that the weights belong to.
        solution: The weights, and how they were reached.
        objective: The objective at those weights, summed over the scorers.
        calibration_rows: Some rows, scored as they would be if training had not seen them.
    """

    space: FeatureSpace
    solution: Solution
    objective: float
    calibration_rows: ScoredRows


@dataclass(frozen=True)
class Objective:
    """A problem on a design. Each method makes one pass over the chunks, with weights shaped as `shape` says."""

    engine: Engine
    design: Design
    problem: Problem

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the weights: a row for each scorer, with its bias last."""
        return self.design.scorer_count, self.design.width + 1

    def values_and_gradients(self, weights: Array, corner_width: float = 0.0) -> tuple[Array, Array]:
        """Return each scorer's objective and its gradient.

        An L1 penalty is not differentiable, so it is left out of the gradient.

        Args:
            weights: Where to evaluate the objective.
            corner_width: The width over which the hinge's corner is rounded.
        """
        landmark_count = self.design.landmark_count
        if self.problem.is_l1:
            penalty_gradients = np.zeros(self.shape)
            penalties = np.abs(weights).sum(axis=1)
        else:
            # The gradient of ½‖w‖² is w. The weights of landmarks, if there are any, have (K + jitter)·w instead. Only
            # the jitter's part is added here, and `_sum_losses` adds Kw.
            penalty_gradients = weights.copy()
            penalty_gradients[:, :landmark_count] *= KERNEL_JITTER
            penalties = (penalty_gradients * weights).sum(axis=1) / 2

        sum_losses = partial(_sum_losses, self.problem, corner_width, landmark_count, _as_float32(weights))
        losses, loss_gradients = self.engine.reduce(sum_losses, add, self.design.chunks)
        return penalties + losses, penalty_gradients + loss_gradients

    def total(self, weights: Array) -> float:
        """Return the objective, summed over the scorers."""
        values, _ = self.values_and_gradients(weights)
        return float(values.sum())

    def held_out_scores(self, weights: Array) -> ScoredRows:
        """Score the rows of the problem's held-out fold."""
        score = partial(_score_held_out, self.problem, _as_float32(weights))
        return ScoredRows.concatenate(self.engine.map(score, self.design.chunks))

    def scores(self, weights: Array, rows: int) -> ScoredRows:
        """Score the design's first `rows` rows."""
        score = partial(_score_chunk, _as_float32(weights))
        return ScoredRows.concatenate(self.engine.map(score, self.design.leading_chunks(rows))).head(rows)

    def worst_margins(self, weights: Array) -> Array:
        """Return each row's smallest margin, without ever holding all the rows' scores."""
        margins = self.engine.map(partial(_worst_margins, _as_float32(weights)), self.design.chunks)
        return np.concatenate(list(margins))


def _as_float32(weights: Array) -> Array:
    """Return the weights in the features' type, so that no product converts a whole chunk to float64."""
    return np.ascontiguousarray(weights, np.float32)


def _score_chunk(weights: Array, chunk: DesignChunk, rows: Array | slice = slice(None)) -> ScoredRows:
    """Score all of a chunk's rows, or those at some places in it."""
    scores = chunk.features()[rows] @ weights[:, :-1].T + weights[:, -1]
    # The labels are copied, since a view would keep their file open.
    return ScoredRows(scores, chunk.labels.load()[rows].copy())


def _score_held_out(problem: Problem, weights: Array, chunk: DesignChunk) -> ScoredRows:
    return _score_chunk(weights, chunk, problem.held_out_rows(chunk))


def _worst_margins(weights: Array, chunk: DesignChunk) -> Array:
    return _score_chunk(weights, chunk).worst_margins()


def _sum_losses(
    problem: Problem, corner_width: float, landmark_count: int, weights: Array, chunk: DesignChunk
) -> tuple[Array, Array]:
    """Return one chunk's share of each scorer's objective, and of its gradient."""
    features = chunk.features()
    products = weights[:, :-1] @ features.T
    scores = np.ascontiguousarray(products + weights[:, -1:])
    costs = problem.c * problem.row_costs(chunk)
    gradients = np.zeros(weights.shape, np.float32)
    values = add_gradients(
        *csr_arrays(features), chunk.labels.load(), costs, problem.loss, corner_width, scores, gradients
    )

    # A landmark's features are its row of K, so its product is an entry of Kw. The penalty ½ w·Kw and its gradient
    # Kw therefore cost next to nothing here.
    if chunk.start < landmark_count:
        kernel_products = products[:, : landmark_count - chunk.start].astype(np.float64)
        span = slice(chunk.start, chunk.start + kernel_products.shape[1])
        values += (kernel_products * weights[:, span]).sum(axis=1) / 2
        gradients[:, span] += kernel_products
    return values, gradients
