"""How well a model's predictions fit the true labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, spans
from dmtool.errors import require
from dmtool.features.dataset import Dataset
from dmtool.features.labels import Classes
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.one_vs_rest import best_classes, class_of_scorer
from dmtool.jobs.svm.predict import Predictor
from dmtool.jobs.svm.summaries import Accuracy

# In the log loss a probability counts as at least this, so that one sure mistake cannot make the mean infinite.
MIN_PROBABILITY = 1e-15

# A task that finds AUCs sorts about this many scores, or one scorer's if those are more. A rule of thumb.
AUC_TASK_SCORES = 1 << 20

# A message names at most this many labels.
MAX_NAMED_LABELS = 10


@dataclass(frozen=True)
class Evaluation:
    """A model's results on labelled rows.

    Attributes:
        labels: The model's classes, and then the `unknown_labels`.
        unknown_labels: The labels that these rows have, but that training never saw.
        confusion: The confusion matrix. Its entry (i, j) counts the rows of label i that were predicted as label j.
        auc: As in `Accuracy`.
        log_loss: As in `Accuracy`. It leaves out the rows of unknown labels.
    """

    labels: list[str]
    unknown_labels: list[str]
    confusion: Array
    auc: float | None
    log_loss: float | None

    def class_figures(self) -> dict[str, Array]:
        """Return each label's `rows`, `precision`, `recall` and `f1`. A share of no rows counts as 0."""
        right = self.confusion.diagonal()
        actual = self.confusion.sum(axis=1)
        predicted = self.confusion.sum(axis=0)
        return {
            "rows": actual,
            "precision": right / predicted.clip(1),
            "recall": right / actual.clip(1),
            "f1": 2 * right / (actual + predicted).clip(1),
        }

    def accuracy(self) -> Accuracy:
        """Return the figures of all the rows together."""
        figures = self.class_figures()
        accuracy = self.confusion.trace() / self.confusion.sum()
        balanced_accuracy = figures["recall"][figures["rows"] > 0].mean()
        return Accuracy(float(accuracy), float(balanced_accuracy), self.auc, self.log_loss)

    def notes(self) -> list[str]:
        """Return what the user should know about the labels."""
        if not self.unknown_labels:
            return []
        names = ", ".join(self.unknown_labels[:MAX_NAMED_LABELS])
        return [f"Rows with labels that training never saw count as wrong: {names}."]


def evaluate(engine: Engine, model: Model, dataset: Dataset, rows: Array | None = None) -> Evaluation:
    """Compare the model's predictions with a dataset's labels.

    Args:
        engine: Where to run.
        model: The model.
        dataset: Labelled rows, as `read_for_model` gives them.
        rows: If only some rows are meant, their numbers.
    """
    assert dataset.labels is not None
    spellings = dataset.labels.load()
    truth = Classes.of(spellings if rows is None else spellings[rows], known=model.classes)
    # The model's classes keep their numbers, and any labels that it does not know are numbered after them.
    known_count = len(model.classes)
    require(
        truth.codes.min() < known_count,
        f"no label, such as {truth.names[-1]!r}, is one of the model's: "
        f"{', '.join(model.classes[:MAX_NAMED_LABELS])}",
    )

    predictor = Predictor(model, dataset.matrix, rows)
    evaluate_span = partial(_evaluate_span, engine.scratch, predictor, truth.codes)
    parts = list(engine.map(evaluate_span, predictor.spans(), "Predicting"))

    predicted = np.concatenate([part.predicted for part in parts])
    size = len(truth.names)
    confusion = np.bincount(truth.codes * size + predicted, minlength=size**2).reshape(size, size)
    log_loss = None
    if model.calibration:
        log_loss = float(sum(part.log_loss for part in parts) / confusion[:known_count].sum())
    auc = _mean_auc(engine, [part.rankings for part in parts], truth.codes)
    return Evaluation(truth.names, truth.names[known_count:], confusion, auc, log_loss)


@dataclass(frozen=True)
class _SpanResult:
    """What one task finds of its rows.

    Attributes:
        predicted: Each row's predicted class, as int16, which is small to send.
        rankings: The values by which each scorer ranks the rows, of shape (scorers, rows).
        log_loss: The summed log loss of the rows whose labels the model knows.
    """

    predicted: Array
    rankings: Stored
    log_loss: float


def _evaluate_span(scratch: Scratch, predictor: Predictor, labels: Array, span: slice) -> _SpanResult:
    """Score one span of the rows, given the true classes of them all."""
    model = predictor.model
    scores = predictor.scores(span)
    rankings = scores
    log_loss = 0.0
    if model.calibration:
        probabilities = model.calibration.probabilities(scores)
        # Among several classes, a probability ranks better than a score, since it allows for the rival scores.
        if scores.shape[1] > 1:
            rankings = probabilities
        span_labels = labels[span]
        known_rows = np.flatnonzero(span_labels < len(model.classes))
        true_probabilities = probabilities[known_rows, span_labels[known_rows]]
        log_loss = float(-np.log(true_probabilities.clip(MIN_PROBABILITY)).sum())
    (stored_rankings,) = scratch.store(rankings.T)
    return _SpanResult(best_classes(scores).astype(np.int16), stored_rankings, log_loss)


def _mean_auc(engine: Engine, rankings: Sequence[Stored], labels: Array) -> float | None:
    """Return the mean AUC of the scorers that have rows on both sides, given each span's rankings."""
    scorers_per_task = AUC_TASK_SCORES // len(labels) + 1
    scorer_count = len(rankings[0])
    tasks = spans(scorer_count, least=scorers_per_task, most=scorers_per_task)
    aucs = []
    for task_aucs in engine.map(partial(_scorer_aucs, rankings, labels), tasks):
        aucs += task_aucs
    return float(np.mean(aucs)) if aucs else None


def _scorer_aucs(stored_rankings: Sequence[Stored], labels: Array, scorer_span: slice) -> list[float]:
    """Return for some scorers the chance that a row of their class outranks another row. A tie counts as a half."""
    rankings = list(Stored.load_all(stored_rankings))
    scorer_count = len(rankings[0])
    aucs = []
    for scorer in range(scorer_span.start, scorer_span.stop):
        values = np.concatenate([part[scorer] for part in rankings])
        is_positive = labels == class_of_scorer(scorer, scorer_count)
        positives = np.sort(values[is_positive])
        negatives = np.sort(values[~is_positive])
        if len(positives) and len(negatives):
            beaten = negatives.searchsorted(positives, "left").sum()
            beaten_or_tied = negatives.searchsorted(positives, "right").sum()
            aucs.append((beaten + beaten_or_tied) / (2 * len(positives) * len(negatives)))
    return aucs
