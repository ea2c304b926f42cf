"""The evaluation of a regression: how far its predictions lie from the true numbers."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from dmtool.engine import Array, Engine
from dmtool.features.dataset import Dataset
from dmtool.features.label_cells import numbers_of
from dmtool.jobs.svm.evaluation.base import Evaluation, FoldEvaluations
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.predict import Predictor
from dmtool.jobs.svm.summaries import Errors
from dmtool.jobs.svm.tasks import Regression
from dmtool.jobs.svm.training_set import TrainingSet
from dmtool.jobs.svm.validation import ScoredFold
from dmtool.wording import counted

if TYPE_CHECKING:
    from dmtool.report import Page

# The charts show at most this many rows, evenly spaced, so that the report stays small.
MAX_DRAWN_ROWS = 1000

# A sentence gives an error to this many significant digits.
ERROR_DIGITS = 4
# Between these sizes it gives a whole number instead, which is easier to read than an exponent.
PLAIN_ERRORS = (1e3, 1e12)


@dataclass(frozen=True)
class RegressionEvaluation(Evaluation):
    """A regression's results on labelled rows.

    Attributes:
        row_count: The number of rows.
        errors: Their figures.
        true: The true numbers of a sample of them.
        predicted: The predictions for that sample.
    """

    row_count: int
    errors: Errors
    true: Array
    predicted: Array

    @classmethod
    def of(cls, true: Array, predicted: Array, weights: Array | None = None) -> "RegressionEvaluation":
        """Compare each row's prediction with its true number."""
        rmse = _root_mean_square(predicted - true, weights)
        mae = float(np.average(np.abs(predicted - true), weights=weights))
        r2 = None
        baseline_rmse = 0.0
        if true.min() < true.max():
            baseline_rmse = _root_mean_square(true - np.average(true, weights=weights), weights)
            ratio = rmse / baseline_rmse
            r2 = 1 - ratio * ratio  # A float's `**` would raise an error on overflow.
        sample = slice(None, None, math.ceil(len(true) / MAX_DRAWN_ROWS))
        errors = Errors(r2, rmse, mae, baseline_rmse)
        # The sample is copied, since a view would keep all the rows in memory.
        return cls(len(true), errors, true[sample].copy(), predicted[sample].copy())

    def figures(self) -> Errors:
        return self.errors

    def headline(self) -> dict[str, float | None]:
        return {name: value for name, value in asdict(self.errors).items() if name != "baseline_rmse"}

    def verdict(self, row_noun: str) -> str:
        errors = self.errors
        start = f"{counted(self.row_count, row_noun)} {'is' if self.row_count == 1 else 'are'} predicted with"
        sizes = f"an RMSE of {_spelled(errors.rmse)} and an MAE of {_spelled(errors.mae)}"
        if errors.r2 is None:
            return f"{start} {sizes}. There is no R², since the true numbers do not vary."
        sentence = f"{start} an R² of {errors.r2:.3f}, {sizes}."
        baseline = f"has an RMSE of {_spelled(errors.baseline_rmse)}"
        if errors.r2 <= 0:
            return f"{sentence} That is no better than always guessing their mean, which {baseline}."
        return f"{sentence} Always guessing their mean {baseline}."

    def draw(self, page: "Page", rows_name: str) -> None:
        from dmtool.jobs.svm import task_charts

        task_charts.draw_errors(page, self.true, self.predicted, self.row_count, rows_name)


def evaluate_regression(engine: Engine, model: Model, dataset: Dataset, rows: Array | None) -> Evaluation:
    """Compare a model's predictions with a dataset's numbers, or with those of some of its rows."""
    assert dataset.labels is not None
    true = numbers_of(dataset.labels.load())
    predictor = Predictor(model, dataset.matrix, rows)
    predicted = np.concatenate(
        list(engine.map(partial(predictor.apply, Model.decisions_for), predictor.spans(), "Predicting"))
    )
    return RegressionEvaluation.of(true if rows is None else true[rows], predicted)


def evaluate_regression_folds(data: TrainingSet, folds: Sequence[ScoredFold]) -> FoldEvaluations:
    """Evaluate each fold, and all of them together."""
    task = data.task
    assert isinstance(task, Regression) and data.dataset.labels is not None
    true = numbers_of(data.dataset.labels.load())

    def evaluation_of(fold: ScoredFold) -> Evaluation:
        return RegressionEvaluation.of(true[fold.rows], task.numbers(fold.scores), data.weights_of(fold.rows))

    return FoldEvaluations(
        evaluation_of(ScoredFold.concatenate(folds)), [evaluation_of(fold) for fold in folds]
    )


def _root_mean_square(values: Array, weights: Array | None) -> float:
    """Return the root of the mean square. The values are first divided by the largest, so that no square vanishes."""
    largest = float(np.abs(values).max())
    if not largest:
        return 0.0
    return largest * math.sqrt(np.average(np.square(values / largest), weights=weights))


def _spelled(error: float) -> str:
    smallest, largest = PLAIN_ERRORS
    return f"{error:,.0f}" if smallest <= error < largest else f"{error:.{ERROR_DIGITS}g}"
