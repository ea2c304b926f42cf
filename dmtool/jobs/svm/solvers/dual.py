"""Dual coordinate descent with shrinking (Hsieh et al., 2008), as in LIBLINEAR, for wide sparse rows.

The method visits one row after another, so it cannot be spread over the rows. Each scorer is a task instead.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np

from dmtool.engine import Array, SparseMatrix, Stored, spans_by_work
from dmtool.errors import require
from dmtool.features.matrices import load_rows
from dmtool.features.scaler import Scaler
from dmtool.jobs.svm.calibration import calibration_folds, most_calibration_rows
from dmtool.jobs.svm.feature_space import FeatureSpace
from dmtool.jobs.svm.kernels import SQUARED_HINGE, dual_epoch, row_scores
from dmtool.jobs.svm.one_vs_rest import ScoredRows, class_of_scorer
from dmtool.jobs.svm.settings import Settings
from dmtool.jobs.svm.solvers.objective import Fit, Problem, Solution
from dmtool.jobs.svm.splitting import Fold
from dmtool.jobs.svm.tasks import Task
from dmtool.jobs.svm.training_set import TrainingSet
from dmtool.kernels.jit import read_only

# A descent has converged when its projected gradients lie this close together. The value is LIBLINEAR's.
TOLERANCE = 0.1
# Without --epochs, a descent that never settles ends here.
MAX_EPOCHS = 1000
# A first solution only has to score rows about right, and to give the final one its start. A rule of thumb.
ROUGH_TOLERANCE = 1.0

# A regression's errors may all be smaller than the tolerance. So that is divided by this factor for as long as the
# objective may still be over its minimum by this share. Both are rules of thumb.
TIGHTENING_FACTOR = 3
MAX_DUALITY_GAP = 0.01

# A task scales this many values: enough to repay a task, and few enough to take little memory. A rule of thumb.
MIN_TASK_VALUES = 1 << 18
MAX_TASK_VALUES = 1 << 20

# From this many values on, a lone scorer's descent takes long enough to repay a second task. A rule of thumb.
MIN_VALUES_FOR_TWO_TASKS = 1 << 24


@dataclass(frozen=True)
class SparseDesign:
    """All the input's rows, scaled, as one CSR matrix in the scratch folder. Any row can be reached at once.

    Attributes:
        values: The matrix's values, in input order.
        indices: Their columns.
        offsets: Where each row's values start, and where the last row's end.
        labels: Each row's label.
        weights: How much each row counts, or None if all count the same.
        training_rows: The numbers of the rows to train on, shuffled.
        width: The number of features.
        task: What is to be predicted from them.
    """

    values: Stored
    indices: Stored
    offsets: Stored
    labels: Stored
    weights: Stored | None
    training_rows: Stored
    width: int
    task: Task

    @property
    def scorer_count(self) -> int:
        """The number of scorers to train on it."""
        return self.task.scorer_count

    @classmethod
    def of(cls, data: TrainingSet) -> "SparseDesign":
        """Scale and store the training set's rows, which must be sparse."""
        require(data.is_sparse, "--solver dual needs text or a sparse format, and these rows are dense")
        assert isinstance(data.matrix, SparseMatrix)
        scratch = data.engine.scratch
        # Each of the input's values gives one value for each transform.
        offsets = data.matrix.offsets.load() * data.scaler.block_count
        values = scratch.allocate((offsets[-1],), np.float32)
        indices = scratch.allocate((offsets[-1],), np.int32)
        stored_offsets, labels, training_rows = scratch.store(offsets, data.labels, data.rows)
        row_weights = data.weights_of(slice(None))
        weights = None if row_weights is None else scratch.store(row_weights)[0]
        design = cls(
            values, indices, stored_offsets, labels, weights, training_rows, data.scaler.width, data.task
        )

        spans = spans_by_work(np.diff(offsets), MIN_TASK_VALUES, MAX_TASK_VALUES)
        data.engine.run(
            partial(_write_scaled_rows, design, data.matrix, data.scaler), spans, "Making features"
        )
        return design


def _write_scaled_rows(design: SparseDesign, matrix: SparseMatrix, scaler: Scaler, span: slice) -> None:
    """Scale a run of the matrix's rows, and write them to their place in the design."""
    scaled = scaler.to_sparse_float32(load_rows(matrix, span))
    start = int(design.offsets[span].load()[0])
    design.values[start:].write(scaled.values)
    design.indices[start:].write(scaled.indices)


def fit_dual(data: TrainingSet) -> Fit:
    """Train a linear model of sparse rows under any loss but the log loss."""
    design = SparseDesign.of(data)
    folds = calibration_folds(data.splitter, data.rows) if data.task.has_classes else []
    problem = Problem.of(data)
    # The weights of many wide scorers are too large for messages, so each task writes its own row here.
    weights = data.engine.scratch.allocate((design.scorer_count, design.width + 1), np.float32)
    if design.scorer_count == 1 and folds and len(design.values) >= MIN_VALUES_FOR_TWO_TASKS:
        results = [_train_beside_calibration(data, design, problem, folds, weights)]
    else:
        train_scorer = partial(_train_scorer, design, problem, data.settings, folds, weights)
        results = list(data.engine.map(train_scorer, range(design.scorer_count), "Training"))

    curve = _summed_curve([result.curve for result in results])
    solution = Solution(weights.load(), curve, converged=all(result.converged for result in results))
    calibration_rows = None
    if folds:
        scores = np.stack([result.calibration_scores for result in results], axis=1)
        rows = _rows_of(data, folds)[: len(scores)]
        calibration_rows = ScoredRows(scores, data.labels[rows], data.weights_of(rows))
    objective = sum(result.objective for result in results)
    return Fit(FeatureSpace(data.scaler), solution, objective, calibration_rows)


def cross_validate_dual(
    data: TrainingSet, design: SparseDesign, folds: Sequence[Fold], keeps_scores: bool
) -> tuple[Array, bool]:
    """Score each fold by a model that is trained without it, with the training set's settings.

    Returns:
        The scores of one fold after another, or without `keeps_scores` their best classes, and whether every descent
        converged.
    """
    validate_scorer = partial(_validate_scorer, design, Problem.of(data), data.settings, folds)
    results = data.engine.map(validate_scorer, range(design.scorer_count), "Cross-validating")
    if keeps_scores:
        columns, convergence = zip(*results, strict=True)
        return np.stack(columns, axis=1), all(convergence)

    # Only each row's best score so far is kept. A lone scorer has to beat 0, which stands for the first class.
    row_count = len(_rows_of(data, folds))
    predicted = np.zeros(row_count, np.int64)
    best_scores = np.full(row_count, 0 if design.scorer_count == 1 else -np.inf, np.float32)
    all_converged = True
    for scorer, (scores, converged) in enumerate(results):
        predicted[scores > best_scores] = class_of_scorer(scorer, design.scorer_count)
        np.maximum(best_scores, scores, out=best_scores)
        all_converged &= converged
    return predicted, all_converged


def _rows_of(data: TrainingSet, folds: Sequence[Fold]) -> Array:
    """Return the numbers of the folds' rows, one fold after another."""
    return np.concatenate([data.rows[fold.is_tested()] for fold in folds])


def _summed_curve(curves: list[list[float]]) -> list[tuple[int, float]]:
    """Add up the scorers' learning curves. A scorer that stopped early keeps its last value."""
    # The curves differ in length, so each is turned into its gains, which are 0 once it has ended.
    gains = [np.diff(curve, prepend=0) for curve in curves]
    gain_by_epoch = [sum(epoch_gains) for epoch_gains in zip_longest(*gains, fillvalue=0)]
    return list(enumerate(np.cumsum(gain_by_epoch).tolist(), start=1))


@dataclass(frozen=True)
class _TrainedScorer:
    """What the task of one scorer reports.

    Attributes:
        calibration_scores: The scores of the calibration folds' first rows, under solutions that did not see them.
        curve: The dual objective after each epoch of the final descent.
        objective: The primal objective at the end.
        converged: Whether the final descent converged.
    """

    calibration_scores: Array
    curve: list[float]
    objective: float
    converged: bool


def _train_scorer(
    design: SparseDesign,
    problem: Problem,
    settings: Settings,
    folds: Sequence[Fold],
    weights: Stored,
    scorer: int,
) -> _TrainedScorer:
    """Score the calibration folds by rough solutions, then train on all the rows and write the scorer's weights."""
    descent = _CoordinateDescent(design, problem, settings, scorer)
    calibration_scores = descent.calibration_scores(folds)
    # The final descent goes on from the last rough one. With --epochs it starts anew, to have no more than those.
    if settings.epochs:
        descent.reset()
    converged = descent.run(descent.training_rows, TOLERANCE)
    weights[scorer:].write(descent.weights)  # This fills only the slice's first row.
    return _TrainedScorer(
        calibration_scores, descent.curve, descent.primal_objective(descent.training_rows), converged
    )


def _train_beside_calibration(
    data: TrainingSet, design: SparseDesign, problem: Problem, folds: Sequence[Fold], weights: Stored
) -> _TrainedScorer:
    """Do as `_train_scorer` for a lone scorer, but in two tasks, so that a second core has work.

    The final descent then starts from zero. That takes a few more epochs, but fewer than the rough descent has.
    """
    train = partial(_train_scorer, design, problem, data.settings, [], weights, scorer=0)
    calibrate = partial(_calibrate_scorer, design, problem, data.settings, folds, scorer=0)
    tasks: list[Callable[[], Any]] = [train, calibrate]
    trained, calibration_scores = data.engine.map(operator.call, tasks, "Training")
    return replace(trained, calibration_scores=calibration_scores)


def _calibrate_scorer(
    design: SparseDesign, problem: Problem, settings: Settings, folds: Sequence[Fold], scorer: int
) -> Array:
    return _CoordinateDescent(design, problem, settings, scorer).calibration_scores(folds)


def _validate_scorer(
    design: SparseDesign, problem: Problem, settings: Settings, folds: Sequence[Fold], scorer: int
) -> tuple[Array, bool]:
    return _CoordinateDescent(design, problem, settings, scorer).score_folds(folds, TOLERANCE)


class _CoordinateDescent:
    """The state of one scorer's descent.

    Attributes:
        training_rows: The numbers of the rows to train on, shuffled.
        weights: The present weights, with the bias last.
        curve: The dual objective after each epoch of the latest run. It rises towards the primal one's minimum.
    """

    def __init__(self, design: SparseDesign, problem: Problem, settings: Settings, scorer: int) -> None:
        self.training_rows = design.training_rows.load()
        self._matrix = (design.values.load(), design.indices.load(), design.offsets.load())
        self._width = design.width
        self._scorer_count = design.scorer_count
        self._max_epochs = settings.epochs or MAX_EPOCHS
        self._is_squared = problem.loss == SQUARED_HINGE
        self._epsilon = problem.epsilon

        labels = design.labels.load()
        self._goals = np.array(design.task.goals(labels, slice(scorer, scorer + 1))[:, 0])
        self._costs = problem.c * problem.costs(
            labels, None if design.weights is None else design.weights.load()
        )
        self._rng = np.random.default_rng([settings.seed, class_of_scorer(scorer, design.scorer_count)])
        self.curve: list[float] = []
        self.reset()

    def reset(self) -> None:
        """Go back to weights of zero."""
        self.weights: Array = np.zeros(self._width + 1, np.float32)
        self._alphas: Array = np.zeros(len(self._goals))
        self._dual_objective = 0.0

    def calibration_scores(self, folds: Sequence[Fold]) -> Array:
        """Return the scores of the folds' first rows, under rough solutions that did not see them."""
        fold_scores, _ = self.score_folds(folds, ROUGH_TOLERANCE)
        return fold_scores[: most_calibration_rows(self._scorer_count)].copy()

    def score_folds(self, folds: Sequence[Fold], tolerance: float) -> tuple[Array, bool]:
        """Train from zero without each fold in turn. Return their scores end to end, and whether all converged."""
        fold_scores = [np.empty(0, np.float32)]  # There may be no folds.
        all_converged = True
        for fold in folds:
            self.reset()
            trained_rows, tested_rows = fold.split(self.training_rows)
            all_converged &= self.run(trained_rows, tolerance)
            fold_scores.append(self._scores(tested_rows))
        return np.concatenate(fold_scores), all_converged

    def run(self, rows: Array, tolerance: float) -> bool:
        """Descend on these rows from the present state, and return whether that converged.

        Shrinking drops the rows that seem settled at a bound. Once the rest have converged, all come back for a check.
        """
        self.curve = []
        active = rows
        lower_cutoff = -np.inf
        upper_cutoff = np.inf
        for _ in range(self._max_epochs):
            has_all_rows = len(active) == len(rows)
            active = self._rng.permutation(active)
            active_count, lowest_gradient, highest_gradient, gain = dual_epoch(
                *self._matrix,
                self._goals,
                self._costs,
                self._is_squared,
                self._epsilon,
                self._alphas,
                self.weights,
                active,
                lower_cutoff,
                upper_cutoff,
            )
            self._dual_objective += gain
            self.curve.append(self._dual_objective)

            if highest_gradient - lowest_gradient > tolerance:
                active = active[:active_count]
                lower_cutoff = lowest_gradient if lowest_gradient < 0 else -np.inf
                upper_cutoff = highest_gradient if highest_gradient > 0 else np.inf
            else:
                if has_all_rows:
                    if self._epsilon is None or self._has_small_gap(rows):
                        return True
                    tolerance /= TIGHTENING_FACTOR
                active = rows
                lower_cutoff = -np.inf
                upper_cutoff = np.inf
        return False

    def _has_small_gap(self, rows: Array) -> bool:
        """Return whether the primal objective is near the dual one. The minimum lies between them."""
        return self._dual_objective >= (1 - MAX_DUALITY_GAP) * self.primal_objective(rows)

    def primal_objective(self, rows: Array) -> float:
        """Return the penalty + the weighted losses of these rows, at the present weights."""
        scores = self._scores(rows)
        if self._epsilon is None:
            shortfalls = 1 - self._goals[rows] * scores
        else:
            shortfalls = np.abs(self._goals[rows] - scores) - self._epsilon
        shortfalls = shortfalls.clip(0).astype(float)
        losses = shortfalls**2 if self._is_squared else shortfalls
        penalty = np.einsum("i,i", self.weights, self.weights, dtype=float) / 2
        return penalty + self._costs[rows] @ losses

    def _scores(self, rows: Array) -> Array:
        """Return these rows' scores at the present weights."""
        scores = np.empty(len(rows), np.float32)
        # numba compiles a loop anew for a strided or read-only array. A copy of `rows` has the type that `Model.scores`
        # passes, so one compilation serves both.
        row_scores(*self._matrix, np.array(rows), read_only(self.weights), scores)
        return scores + self.weights[-1]
