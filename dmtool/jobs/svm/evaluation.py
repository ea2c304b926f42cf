"""How well predictions fit the true labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Stored, spans

TASK_SCORES = 1 << 20


@dataclass(frozen=True)
class Accuracy:
    accuracy: float
    balanced_accuracy: float
    auc: float | None  # None if the rows have only one class.
    log_loss: float | None  # None for a model that has no probabilities.


@dataclass(frozen=True)
class Confusion:
    labels: list[str]  # The model's classes, then any that only these rows have.
    counts: Array  # True classes down, predicted ones across.
    unknown: list[str]
    auc: float | None
    log_loss: float | None

    def notes(self) -> list[str]:
        return [
            f"Rows with labels that training never saw count as wrong: {', '.join(self.unknown[:10])}."
        ] * bool(self.unknown)

    def figures(self) -> tuple[Array, Array, Array, Array]:
        """Each class's rows, precision, recall and F1."""
        right, rows, predicted = self.counts.diagonal(), self.counts.sum(axis=1), self.counts.sum(axis=0)
        return rows, right / predicted.clip(1), right / rows.clip(1), 2 * right / (rows + predicted).clip(1)

    def accuracy(self) -> Accuracy:
        rows, _, recall, _ = self.figures()
        log_loss = None if self.log_loss is None else float(self.log_loss)
        return Accuracy(
            float(self.counts.trace() / rows.sum()), float(recall[rows > 0].mean()), self.auc, log_loss
        )


def mean_auc(engine: Engine, parts: Sequence[Stored], labels: Stored) -> float | None:
    """Of each class against the rest. A part has a row of scores for each class, or with two for the second."""
    tasks = spans(len(parts[0]), *[TASK_SCORES // len(labels) + 1] * 2)
    areas = [area for found in engine.map(partial(_areas, parts, labels), tasks) for area in found]
    return float(np.mean(areas)) if areas else None


def _areas(parts: Sequence[Stored], stored_labels: Stored, scorers: slice) -> list[float]:
    """The chance that a row of the class outranks one that is not, with a tie as a half."""
    labels, loaded, areas = stored_labels.load(), list(Stored.load_all(parts)), []
    for scorer in range(scorers.start, scorers.stop):
        scores, is_own = (
            np.concatenate([part[scorer] for part in loaded]),
            labels == scorer + (len(parts[0]) == 1),
        )
        own, others = np.sort(scores[is_own]), np.sort(scores[~is_own])
        if len(own) and len(others):
            beaten = others.searchsorted(own).sum() + others.searchsorted(own, "right").sum()
            areas.append(beaten / (2 * len(own) * len(others)))
    return areas
