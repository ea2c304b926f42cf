"""A model at work on new rows, and its score where they have labels."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Shared
from dmtool.errors import require
from dmtool.io import Records, Strings, StringTable, Table
from dmtool.io.labels import Classes
from dmtool.io.vectors import AnyMatrix, Vectors
from dmtool.jobs.svm.design import CHUNK_VALUES
from dmtool.jobs.svm.model import Model, best_classes
from dmtool.jobs.svm.run import Summary


@dataclass(frozen=True)
class Accuracy:
    accuracy: float
    balanced_accuracy: float


@dataclass(frozen=True)
class Confusion:
    labels: list[str]  # The model's classes, then any that only these rows have.
    counts: Array  # True classes down, predicted ones across.
    unknown: list[str]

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
        return Accuracy(float(self.counts.trace() / rows.sum()), float(recall[rows > 0].mean()))


class Prediction:
    def __init__(self, engine: Engine, model: Model, vectors: Vectors[AnyMatrix]) -> None:
        self.engine, self.model, self.vectors = engine, model, vectors
        self.counts = np.zeros(len(model.classes), int)  # The rows given to each class so far.
        self._shared = engine.scratch.share((model, vectors.matrix))
        step = min(model.features.chunk_rows(vectors.matrix), CHUNK_VALUES // len(model.classes))
        self._tasks = [
            slice(at, min(at + step, len(vectors.matrix))) for at in range(0, len(vectors.matrix), step)
        ]

    def summary(self) -> Summary:
        dimensions = self.model.features.scaling.dimensions
        return Summary(
            len(self.vectors.matrix), dimensions, len(self.model.classes), len(self.vectors.dropped)
        )

    def records(self, with_scores: bool) -> Records:
        make = partial(_predictions, self._shared, self.vectors.ids, with_scores)
        return Records(make, self._tasks, "Predicting", self.counts.__iadd__, self.vectors.dropped)

    def classes(self) -> Array:
        """Each row's, as a place among the model's."""
        return np.concatenate(
            list(self.engine.map(partial(_classes, self._shared), self._tasks, "Predicting"))
        )

    def confusion(self) -> Confusion:
        assert self.vectors.labels is not None
        known = self.model.classes
        true = Classes.of(self.vectors.labels.load(), known)
        require(
            true.codes.min() < len(known),
            f"no label, such as {true.names[-1]!r}, is one of the model's: {', '.join(known[:10])}",
        )
        size = len(true.names)
        counts = np.bincount(true.codes * size + self.classes(), minlength=size**2).reshape(size, size)
        return Confusion(true.names, counts, true.names[len(known) :])


def _classes(shared: Shared[tuple[Model, AnyMatrix]], rows: slice) -> Array:
    model, matrix = shared.load()
    return best_classes(model.scores(matrix.take(np.arange(rows.start, rows.stop)))).astype(np.int16)


def _predictions(
    shared: Shared[tuple[Model, AnyMatrix]], ids: StringTable | None, with_scores: bool, rows: slice
) -> tuple[Table, Array]:
    model, matrix = shared.load()
    scores = model.scores(matrix.take(np.arange(rows.start, rows.stop)))
    classes = best_classes(scores)
    table = {
        "label": Strings.of(model.classes)[classes],
        "scores": scores.astype(float).round(6) if with_scores else None,
        "id": ids and ids.load()[rows],
    }
    return table, np.bincount(classes, minlength=len(model.classes))
