"""The evaluation of a classifier: its figures, and what they mean in plain words."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.errors import Doubt
from dmtool.io import Table
from dmtool.jobs.svm.evaluation.base import MAX_NAMED_LABELS, Evaluation, printed_label_table
from dmtool.jobs.svm.evaluation.confusions import ConfusionCounts
from dmtool.jobs.svm.evaluation.ranking import RankingFigures
from dmtool.jobs.svm.predict import PRINTED_DECIMALS
from dmtool.jobs.svm.summaries import Accuracy
from dmtool.wording import counted

if TYPE_CHECKING:
    from dmtool.report import Page

# A summary spells out the confusion matrix of at most this many labels, which is a million numbers.
MAX_SUMMARY_LABELS = 1000

# A gain in accuracy of fewer standard errors than this may be luck. It is the one-sided bound of 95% confidence.
CLEAR_GAIN_ERRORS = 1.645

# The accuracy says little of a class that the commonest outnumbers by more than this, so the verdict speaks of it too.
RARE_CLASS_FACTOR = 2

# A share is given to one decimal of a per cent, or to as many as this where that tells it from the baseline.
MAX_PERCENT_DECIMALS = 4


class Guess(NamedTuple):
    """The best that can be done without looking at the features.

    Attributes:
        label: The commonest class of the rows, among those that the model knows.
        gain_error: The standard error of the model's gain in accuracy over always giving that class.
    """

    label: int
    gain_error: float

    @classmethod
    def of(
        cls,
        true: Array,
        predicted: Array,
        class_count: int,
        weights: Array | None = None,
        groups: Array | None = None,
    ) -> "Guess":
        """Compare a model's predictions with the guess, by McNemar's test (1947).

        The rows of one group tend to be right or wrong together. So the error is at least what the spread of the gain
        over the groups shows (Liang and Zeger, 1986).
        """
        label = int(np.bincount(true, weights)[:class_count].argmax())
        shares = np.full(len(true), 1 / len(true)) if weights is None else weights / weights.sum()
        # A row gains its share if only the model is right, and loses it if only the guess is.
        is_model_right = predicted == true
        is_guess_right = true == label
        gains = shares * (is_model_right.astype(np.int8) - is_guess_right)
        variance = gains @ gains
        if groups is not None and groups.min() < groups.max():
            variance = max(variance, _variance_over_groups(gains, shares, groups))
        return cls(label, float(np.sqrt(variance)))


@dataclass(frozen=True)
class ClassEvaluation(Evaluation):
    """A classifier's results on labelled rows.

    Attributes:
        labels: The model's classes, and then the `unknown_labels`.
        counts: How many rows of each label were predicted as each other one.
        guess: What the model has to beat.
        positive_class: Of two classes, the one that precision, recall and F1 are about. With more, it is None.
        ranking: The AUC and the average precision, as in `Accuracy`.
        log_loss: As in `Accuracy`. It leaves out the rows of unknown labels.
        unknown_labels: The labels that these rows have, but that training never saw.
        has_threshold: Whether a threshold gave the labels, rather than the sign of the score.
    """

    labels: list[str]
    counts: ConfusionCounts
    guess: Guess
    positive_class: int | None
    ranking: RankingFigures
    log_loss: float | None = None
    unknown_labels: tuple[str, ...] = ()
    has_threshold: bool = False

    @property
    def confusion(self) -> Array:
        """The confusion matrix. Its entry (i, j) counts the rows of label i that were predicted as label j."""
        return self.counts.matrix_rows()

    def class_figures(self) -> dict[str, Array]:
        """Return each label's `rows`, `precision`, `recall` and `f1`."""
        return self.counts.class_figures()

    def figures(self) -> Accuracy:
        counts = self.counts
        by_class = self.class_figures()
        has_rows = by_class["rows"] > 0
        if self.positive_class is None:
            # A class that has no rows, but that some were wrongly given, counts too.
            averaged = np.flatnonzero(has_rows | (counts.predicted_weights() > 0))
        else:
            averaged = np.array([self.positive_class])
        return Accuracy(
            accuracy=counts.share(counts.is_right),
            baseline_accuracy=counts.share(counts.true == self.guess.label),
            balanced_accuracy=float(by_class["recall"][has_rows].mean()),
            auc=self.ranking.auc,
            average_precision=self.ranking.average_precision,
            precision=float(by_class["precision"][averaged].mean()),
            recall=float(by_class["recall"][averaged].mean()),
            f1=float(by_class["f1"][averaged].mean()),
            log_loss=self.log_loss,
        )

    def headline(self) -> dict[str, float | None]:
        return {"accuracy": round(self.figures().accuracy, PRINTED_DECIMALS)}

    @property
    def label_names(self) -> list[str]:
        return self.labels

    def label_table(self, labels: slice) -> Table:
        table = printed_label_table(self.labels, self.class_figures(), labels)
        return {**table, "predicted": self.counts.matrix_rows(labels)}

    def details(self) -> dict[str, Any]:
        confusion = self.confusion.tolist() if len(self.labels) <= MAX_SUMMARY_LABELS else None
        return {"labels": self.labels, "confusion": confusion}

    def verdict(self, row_noun: str) -> str:
        figures = self.figures()
        accuracy, baseline = _percentages_apart(figures.accuracy, figures.baseline_accuracy)
        guess = f"guessing {self.labels[self.guess.label]!r}"
        sentences = [f"{accuracy} of {counted(int(self.counts.rows.sum()), row_noun)} are labelled right."]

        gain = figures.accuracy - figures.baseline_accuracy
        if gain <= 0:
            sentences.append(f"That is no better than always {guess}, which gets {baseline}.")
        elif gain < CLEAR_GAIN_ERRORS * self.guess.gain_error:
            sentences.append(
                f"That is no better than always {guess} ({baseline}), within the margin of error."
            )
        else:
            sentences.append(f"Always {guess} gets {baseline}.")
        return " ".join([*sentences, *self._verdict_on_rare_class()])

    def notes(self) -> list[str]:
        notes: list[str] = []
        if self.unknown_labels:
            names = ", ".join(self.unknown_labels[:MAX_NAMED_LABELS])
            notes.append(Doubt(f"Rows with labels that training never saw count as wrong: {names}."))
        if self._misses_rare_class():
            notes.append("To find more of a rare class, train with --metric f1 or --class-weight balanced.")
        return notes

    def draw(self, page: "Page", rows_name: str) -> None:
        from dmtool.jobs.svm import report

        report.draw_confusions(page, self.labels, self.counts, rows_name)

    def _rare_class(self) -> int | None:
        """Return the class with the fewest of these rows, if it is much outnumbered. Of two, it may have none."""
        known_count = len(self.labels) - len(self.unknown_labels)
        weights = self.counts.actual_weights()[:known_count]
        candidates = np.flatnonzero(weights) if known_count > 2 else np.arange(2)
        rarest = int(candidates[weights[candidates].argmin()])
        is_outnumbered = RARE_CLASS_FACTOR * weights[rarest] < weights.max()
        return rarest if is_outnumbered else None

    def _verdict_on_rare_class(self) -> list[str]:
        """Give the recall and the precision of a rare class, or else of the class that a threshold is for."""
        label = self._rare_class()
        subject = "The rare class" if len(self.labels) == 2 else "The rarest class"
        if label is None and self.has_threshold:
            label = self.positive_class
            subject = "The class"
        if label is None:
            return []

        figures = {name: column[label] for name, column in self.class_figures().items()}
        if not figures["rows"]:
            return [f"None of these rows is of the class {self.labels[label]!r}."]
        subject += f" {self.labels[label]!r} ({counted(int(figures['rows']), 'row')})"
        if not self.counts.predicted_weights()[label]:
            return [f"{subject} is never predicted, so its recall and precision are 0."]
        return [
            f"{subject} has a recall of {figures['recall']:.1%} and a precision of {figures['precision']:.1%}."
        ]

    def _misses_rare_class(self) -> bool:
        """Return whether the rare one of two classes is missed more often than found, and no threshold is set."""
        if self.has_threshold or self.positive_class is None or self.positive_class != self._rare_class():
            return False
        figures = self.class_figures()
        return bool(figures["rows"][self.positive_class] and figures["recall"][self.positive_class] < 0.5)


def _variance_over_groups(gains: Array, shares: Array, groups: Array) -> float:
    """Return the variance of the summed gain if only whole groups are independent, which is the cluster-robust one."""
    distinct_groups, group_of_row = np.unique(groups, return_inverse=True)
    group_count = len(distinct_groups)
    expected_gains = shares * gains.sum()
    deviations = np.bincount(group_of_row, gains - expected_gains)
    return float(deviations @ deviations * group_count / (group_count - 1))


def _percentages_apart(first: float, second: float) -> tuple[str, str]:
    """Spell two shares with as few decimals as tell them apart, as with 99.91% and 99.87%."""
    for decimals in range(1, MAX_PERCENT_DECIMALS + 1):
        spellings = f"{first:.{decimals}%}", f"{second:.{decimals}%}"
        if first == second or spellings[0] != spellings[1]:
            break
    return spellings
