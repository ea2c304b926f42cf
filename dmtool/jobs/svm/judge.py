"""Measures features for `features/backfitting.py`, by a linear SVM's loss on training rows that it did not see.

The loss is the squared hinge for classes and labels, and the squared error for numbers. Unlike accuracy, it shows a
small gain, and shows it also where one class is rare.
"""

import numpy as np

from dmtool.engine import Array, SparseRows
from dmtool.jobs.svm.judge_kernels import by_feature, descend
from dmtool.jobs.svm.splitting import Splitter
from dmtool.jobs.svm.tasks import Task

# A fold holds out one part in this many. All the folds are used if the sample is small, and else only the first ones.
FOLDS = 4

# These two bound the time of a trial: the number of scorers that are fitted, and rows × scorers × folds.
MAX_SCORERS = 16
MAX_SCORES = 120_000

# This weighs the penalty against the losses as C = 1 does, which is about the default for features of 0 and 1.
PENALTY = 0.5

# A fit ends when an epoch lowers the objective by less than this much for each row. Comparisons need no finer one.
TOLERANCE = 1e-4
MAX_EPOCHS = 10

# A column's share is its part of the scores. Newton's method finds the best scale for it in this many steps.
STRETCHING_STEPS = 5


class SvmJudge:
    """The `Judge` of `features/backfitting.py`, which describes its methods.

    It fits a model for each fold and each scorer. Scores and all the other arrays of rows have the shape
    (models, rows), and a model leaves a row out by giving it the cost 0.
    """

    def __init__(
        self,
        task: Task,
        labels: Array,
        weights: Array | None,
        splitter: Splitter,
        shuffled_rows: Array,
        is_linear: bool,
        most_rows: int,
    ) -> None:
        """Draw the sample.

        Args:
            task: What is predicted.
            labels: The label of each of the input's rows, in the task's form.
            weights: How much each of those rows counts, if they differ.
            splitter: Keeps groups together, or holds out the latest rows, as the user's own test does.
            shuffled_rows: The numbers of the training rows, in random order.
            is_linear: Whether the model that will be trained is linear.
            most_rows: The size of the sample, if there are so many rows.
        """
        fitted_scorers = min(task.scorer_count, MAX_SCORERS)
        sample = shuffled_rows[: min(most_rows, MAX_SCORES // fitted_scorers)]
        # The splitter needs the sample shuffled, but a judge's rows are in ascending order.
        ascending = sample.argsort()
        self.rows = sample[ascending]
        self.is_linear = is_linear
        self.scorer_count = task.scorer_count

        goals = _goals_of_commonest(task, labels[self.rows])
        folds = splitter.folds(sample, FOLDS)[: MAX_SCORES // goals.size]
        row_weights = np.ones(len(sample))
        if weights is not None:
            row_weights = weights[self.rows] / weights[self.rows].mean()

        def costs_by_model(mask_by_fold: list[Array]) -> Array:
            costs_by_fold = np.array(mask_by_fold)[:, ascending] * row_weights
            return np.repeat(costs_by_fold, len(goals), axis=0).astype(np.float32)

        self._goals = np.tile(goals, (len(folds), 1))
        # In regression an error costs on either side, which the sign 0 stands for.
        self._signs = self._goals if task.has_classes else np.zeros_like(self._goals)
        self._training_costs = costs_by_model([fold.is_trained() for fold in folds])
        self._testing_costs = costs_by_model([fold.is_tested() for fold in folds])

        # The losses are summed within each group, since only whole groups are independent.
        self._tested = np.flatnonzero(self._testing_costs.any(axis=0))
        units = self._tested if splitter.groups is None else splitter.groups[self.rows[self._tested]]
        _, self._unit_of_tested = np.unique(units, return_inverse=True)

    def no_scores(self) -> Array:
        return np.zeros_like(self._goals)

    def fit(self, features: SparseRows, other_scores: Array) -> Array:
        width = int(features.indices.max(initial=-1)) + 1
        matrix = by_feature(
            features.values.astype(np.float32),
            features.indices.astype(np.int32),
            features.offsets.astype(np.int64),
            width,
        )
        weights = np.zeros((len(self._goals), 1 + width), np.float32)
        unexplained = self._goals - other_scores
        residuals = unexplained.copy()
        for _ in range(MAX_EPOCHS):
            gain = descend(*matrix, self._signs, self._training_costs, PENALTY, weights, residuals)
            if gain < TOLERANCE * residuals.size:
                break
        return unexplained - residuals

    def stretched(self, share: Array, other_scores: Array) -> Array:
        if not self._signs.any():
            return share  # In regression, the scores are the predictions.
        # One factor and one offset serve all the models, so that they cannot overfit the held-out rows.
        deviations = share - share.mean(axis=1, keepdims=True)
        is_tested = self._testing_costs > 0
        directions = np.stack([deviations[is_tested], np.ones(np.count_nonzero(is_tested))])
        unexplained = (self._goals - other_scores - share)[is_tested]
        costs = self._testing_costs[is_tested]
        signs = self._signs[is_tested]

        # These are the multiples of the two directions that are added to the share.
        changes = np.zeros(2)
        for _ in range(STRETCHING_STEPS):
            residuals = unexplained - changes @ directions
            is_within_margin = residuals * signs >= 0
            weighted = directions * costs * is_within_margin
            curvature = weighted @ directions.T + PENALTY * np.eye(2)
            changes += np.linalg.solve(curvature, weighted @ residuals - PENALTY * changes)
        stretch, offset = changes
        return share + stretch * deviations + offset

    def residuals(self, scores: Array) -> Array:
        residuals = self._goals - scores
        is_within_margin = residuals * self._signs >= 0
        return residuals * is_within_margin  # A row beyond its margin has no loss.

    def losses(self, scores: Array) -> Array:
        row_losses = (self._testing_costs * np.square(self.residuals(scores))).sum(axis=0)
        return np.bincount(self._unit_of_tested, row_losses[self._tested])


def _goals_of_commonest(task: Task, labels: Array) -> Array:
    """Return the goals, of shape (scorers, rows), for the MAX_SCORERS scorers whose classes have the most rows."""
    starts = range(0, task.scorer_count, MAX_SCORERS)
    goals = np.empty((0, len(labels)), np.float32)
    for start in starts:  # There may be thousands of scorers, so only a few are spelled out at a time.
        goals = np.concatenate([goals, task.goals(labels, slice(start, start + MAX_SCORERS)).T])
        commonest_first = np.argsort(-goals.sum(axis=1), kind="stable")
        goals = goals[commonest_first[:MAX_SCORERS]]
    return goals
