"""What training minimises, and what a solver gives back.

As in LIBLINEAR (Fan et al., 2008), each scorer minimises the penalty on its weights + C × the sum of the rows' losses.
The penalty is ½‖w‖² or ‖w‖₁, and the bias counts as one more weight. Where the features are kernel values, the
penalty is ½ w·Kw instead, with K the landmarks' kernel matrix. Each loss is multiplied by its row's weight.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, add
from dmtool.jobs.svm.design import CHUNK_VALUES, Design, DesignChunk
from dmtool.jobs.svm.feature_space import FeatureSpace
from dmtool.jobs.svm.kernels import HINGE, LOG, SQUARED_HINGE, add_gradients, replace_by_slopes
from dmtool.jobs.svm.linalg import csr_arrays, is_dense
from dmtool.jobs.svm.one_vs_rest import ScoredRows, best_classes, class_of_scorer
from dmtool.jobs.svm.splitting import Fold
from dmtool.jobs.svm.tasks import Regression, Task
from dmtool.jobs.svm.training_set import TrainingSet
from dmtool.kernels.jit import read_only

LOSS_CODES = {
    "hinge": HINGE,
    "squared-hinge": SQUARED_HINGE,
    "log": LOG,
    "epsilon-insensitive": HINGE,
    "squared-epsilon-insensitive": SQUARED_HINGE,
}

# This is added to the kernel matrix's diagonal. Rounding in float32 can otherwise give the matrix a negative
# eigenvalue, along which the objective would fall for ever. A rule of thumb.
KERNEL_JITTER = 1e-4

# A chunk is scored by one tile of scorers at a time, so that the scores stay in the processor's cache. A tile is a run
# of at least this many scorers, but for the last.
MIN_TILE_SCORERS = 32
# With more scorers than one tile, and dense rows no wider than this, a product of matrices sums the gradients sooner
# than `add_gradients` does, although that skips the rows beyond the margin.
MAX_NARROW_WIDTH = 64
# Rows that count for nothing are left out of that product if they are over this share. All three are rules of thumb.
MIN_SKIPPED_SHARE = 0.5


@dataclass(frozen=True)
class Problem:
    """The terms of the objective, apart from the rows.

    Attributes:
        loss: The loss, as one of the codes in `kernels.py`.
        is_l1: Whether the penalty is L1 rather than L2.
        c: The weight of the losses against the penalty. It is the settings' C times the rows' mean weight,
            since `weights_of` divides each row's weight by that mean.
        class_costs: The weight of a row of each class, or None if the classes are not weighted.
        epsilon: In regression, the largest error that costs nothing, in standard deviations. Otherwise None.
        held_out: A fold of the design's rows, if only those that it trains on are to count.
    """

    loss: int
    is_l1: bool
    c: float
    class_costs: Array | None
    epsilon: float | None
    held_out: Fold | None = None

    @classmethod
    def of(cls, data: TrainingSet) -> "Problem":
        """Return the problem that a training set's completed settings describe."""
        settings = data.settings
        assert settings.loss is not None and settings.c is not None
        class_costs = None
        if settings.class_weight == "balanced":
            sizes = data.class_sizes
            mean_size = sizes[sizes > 0].mean()
            # A class may have no training row.
            class_costs = mean_size / np.where(sizes > 0, sizes, mean_size)
        epsilon = None
        if isinstance(data.task, Regression):
            epsilon = (settings.epsilon or 0) / data.task.scale
        is_l1 = settings.penalty == "l1"
        c = settings.c * data.mean_weight
        return cls(LOSS_CODES[settings.loss], is_l1, c, class_costs, epsilon)

    def costs(self, labels: Array, weights: Array | None) -> Array:
        """Return the weight of each row's loss, without C, given the rows' labels and their `weights_of`."""
        costs = np.ones(len(labels)) if self.class_costs is None else self.class_costs[labels]
        return costs if weights is None else costs * weights

    def row_costs(self, chunk: DesignChunk) -> Array:
        """Return the weight of each of the chunk's rows, without C. It is 0 for a row that is held out."""
        costs = self.costs(chunk.labels.load(), None if chunk.weights is None else chunk.weights.load())
        if self.held_out:
            costs[~self.held_out.is_trained(chunk.positions)] = 0
        return costs


@dataclass(frozen=True)
class CurvaturePairs:
    """A step of L-BFGS for each of some scorers, and the change in its gradient, which together measure the Hessian.

    Attributes:
        steps: The change in each scorer's weights.
        gradient_changes: The change in each gradient.
        preconditioned_changes: The change in each preconditioned gradient.
        curvatures: The dot products of `gradient_changes` and `steps`. Where a step showed no curvature, this is
            infinite, so that the pair has no effect.
        scales: For each scorer, the factor on the preconditioner that fits its latest step that showed any.
    """

    steps: Array
    gradient_changes: Array
    preconditioned_changes: Array
    curvatures: Array
    scales: Array


@dataclass(frozen=True)
class Solution:
    """The weights at which a solver stopped.

    Attributes:
        weights: Shape (scorers, features + 1), with each scorer's bias last.
        curve: The learning curve, as pairs of an epoch and the objective then, summed over the scorers. The dual
            solver records the dual objective, which rises towards the minimum.
        converged: Whether the objective settled before the limit on epochs.
        histories: From L-BFGS, the latest steps of each group of scorers, which a later run can start with.
    """

    weights: Array
    curve: list[tuple[int, float]]
    converged: bool
    histories: Sequence[deque[CurvaturePairs]] = ()


@dataclass(frozen=True)
class Fit:
    """A solution on all the training rows, with all else that a model is made from.

    Attributes:
        space: The features that the weights belong to.
        solution: The weights, and how they were reached.
        objective: The objective at those weights, summed over the scorers.
        calibration_rows: Some rows, scored as they would be if training had not seen them. Regression has none.
    """

    space: FeatureSpace
    solution: Solution
    objective: float
    calibration_rows: ScoredRows | None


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

    def held_out_scores(self, weights: Array, rows: int) -> ScoredRows:
        """Score the first `rows` rows of the problem's held-out fold, or all if it has fewer."""
        assert self.problem.held_out is not None
        positions = np.flatnonzero(self.problem.held_out.is_tested())
        return self._scores_at(weights, positions[:rows])

    def scores(self, weights: Array, rows: int) -> ScoredRows:
        """Score the design's first `rows` rows, or all if it has fewer."""
        return self._scores_at(weights, np.arange(min(rows, self.design.row_count)))

    def _scores_at(self, weights: Array, positions: Array) -> ScoredRows:
        score = partial(_score_positions, _as_float32(weights), positions)
        return ScoredRows.concatenate(self.engine.map(score, self.design.leading_chunks(positions[-1] + 1)))

    def held_out_classes(self, weights: Array) -> Array:
        """Return the best class of each row of the problem's held-out fold, without ever holding all their scores."""
        assert self.problem.held_out is not None
        predict = partial(_best_classes, self.problem.held_out, _as_float32(weights))
        return np.concatenate(list(self.engine.map(predict, self.design.chunks)))

    def worst_margins(self, weights: Array) -> Array:
        """Return each row's smallest margin, without ever holding all the rows' scores."""
        worst_margins = partial(_worst_margins, self.design.task, _as_float32(weights))
        margins = self.engine.map(worst_margins, self.design.chunks)
        return np.concatenate(list(margins))


def _as_float32(weights: Array) -> Array:
    """Return the weights in the features' type, so that no product converts a whole chunk to float64."""
    return np.ascontiguousarray(weights, np.float32)


def _score_in_pieces(weights: Array, chunk: DesignChunk, rows: Array | slice) -> Iterator[ScoredRows]:
    """Score the rows at some places in a chunk, in at least one piece, and in more if their scores are many."""
    features = chunk.features()[rows]
    labels = chunk.labels.load()[rows]
    row_weights = None if chunk.weights is None else chunk.weights.load()[rows]
    step = max(CHUNK_VALUES // len(weights), 1)
    for start in range(0, max(len(labels), 1), step):
        piece = slice(start, start + step)
        scores = features[piece] @ weights[:, :-1].T + weights[:, -1]
        yield ScoredRows(scores, labels[piece], None if row_weights is None else row_weights[piece])


def _score_positions(weights: Array, positions: Array, chunk: DesignChunk) -> ScoredRows:
    """Score those of the design's rows at these ascending positions that lie in the chunk."""
    start, stop = positions.searchsorted([chunk.start, chunk.start + len(chunk)])
    return ScoredRows.concatenate(_score_in_pieces(weights, chunk, positions[start:stop] - chunk.start))


def _best_classes(fold: Fold, weights: Array, chunk: DesignChunk) -> Array:
    rows = np.flatnonzero(fold.is_tested(chunk.positions))
    return np.concatenate([best_classes(piece.scores) for piece in _score_in_pieces(weights, chunk, rows)])


def _worst_margins(task: Task, weights: Array, chunk: DesignChunk) -> Array:
    pieces = _score_in_pieces(weights, chunk, slice(None))
    return np.concatenate([task.worst_margins(piece.scores, piece.labels) for piece in pieces])


def _sum_losses(
    problem: Problem, corner_width: float, landmark_count: int, weights: Array, chunk: DesignChunk
) -> tuple[Array, Array]:
    """Return one chunk's share of each scorer's objective, and of its gradient."""
    features = chunk.features()
    labels = chunk.labels.load()
    costs = problem.c * problem.row_costs(chunk)
    width = features.shape[1]
    is_narrow = is_dense(features) and width <= MAX_NARROW_WIDTH and not landmark_count
    has_label_sets = labels.ndim == 2
    if is_narrow and len(weights) > MIN_TILE_SCORERS and not has_label_sets:
        return _sum_narrow_losses(features, labels, costs, problem.loss, corner_width, weights)

    rows = csr_arrays(features)
    values = np.empty(len(weights))
    gradients = np.zeros(weights.shape, np.float32)
    # Each tile reads all the features, so wider rows get larger tiles.
    tile_size = max(min(width, CHUNK_VALUES // len(chunk)), MIN_TILE_SCORERS)
    for first_scorer in range(0, len(weights), tile_size):
        tile = slice(first_scorer, first_scorer + tile_size)
        first_class = first_scorer if has_label_sets else class_of_scorer(first_scorer, len(weights))
        products = weights[tile, :-1] @ features.T
        scores = np.ascontiguousarray(products + weights[tile, -1:])
        values[tile] = add_gradients(
            *rows,
            labels,
            costs,
            problem.loss,
            corner_width,
            first_class,
            problem.epsilon,
            scores,
            gradients[tile],
        )

        # A landmark's features are its row of K, so its product is an entry of Kw. The penalty ½ w·Kw and its gradient
        # Kw therefore cost next to nothing here.
        if chunk.start < landmark_count:
            kernel_products = products[:, : landmark_count - chunk.start].astype(np.float64)
            span = slice(chunk.start, chunk.start + kernel_products.shape[1])
            values[tile] += (kernel_products * weights[tile, span]).sum(axis=1) / 2
            gradients[tile, span] += kernel_products
    return values, gradients


def _sum_narrow_losses(
    features: Array, labels: Array, costs: Array, loss: int, corner_width: float, weights: Array
) -> tuple[Array, Array]:
    """Return the summed losses and their gradients for many scorers of a few dense features, by matrix products."""
    rows = np.c_[features, np.ones(len(features), np.float32)]  # The bias multiplies a constant 1.
    columns = np.ascontiguousarray(rows.T)
    tile_of_row = labels // MIN_TILE_SCORERS
    values = np.empty(len(weights))
    gradients = np.empty(weights.shape, np.float32)
    for tile_number, first_scorer in enumerate(range(0, len(weights), MIN_TILE_SCORERS)):
        tile = slice(first_scorer, first_scorer + MIN_TILE_SCORERS)
        scores = weights[tile] @ columns

        # Under the hinge losses, a row counts for nothing if it lies beyond the margin of all the tile's scorers.
        counted: Array | slice = slice(None)
        is_negative_for_all = tile_of_row != tile_number
        is_beyond = is_negative_for_all & (scores.max(axis=0) <= -1)
        if loss != LOG and is_beyond.mean() > MIN_SKIPPED_SHARE:
            counted = np.flatnonzero(~is_beyond)
            scores = scores.take(counted, axis=1)

        values[tile] = replace_by_slopes(
            read_only(labels[counted]), costs[counted], loss, corner_width, first_scorer, scores
        )
        gradients[tile] = scores @ rows[counted]
    return values, gradients
