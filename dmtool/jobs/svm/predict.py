"""A model at work on new rows, and its score where they have labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.formats.labels import Classes
from dmtool.formats.vectors.read import AnyMatrix, Vectors
from dmtool.jobs.svm.design import CHUNK_VALUES
from dmtool.jobs.svm.model import Model, best_classes
from dmtool.jobs.svm.train import Summary
from dmtool.storage import Array, Shared


@dataclass(frozen=True)
class Accuracy:
    accuracy: float
    balanced_accuracy: float


@dataclass(frozen=True)
class Confusion:
    labels: list[str]  # The model's classes, then any that only these rows have.
    counts: Array  # True classes down, predicted ones across.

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

    def summary(self) -> Summary:
        dimensions = self.model.features.scaling.dimensions
        return Summary(
            len(self.vectors.matrix), dimensions, len(self.model.classes), len(self.vectors.dropped)
        )

    def batches(self) -> Iterator[tuple[Array, Array]]:
        """Rows and their scores."""
        matrix = self.vectors.matrix
        step = min(self.model.features.chunk_rows(matrix), CHUNK_VALUES // len(self.model.classes))
        spans = [range(start, min(start + step, len(matrix))) for start in range(0, len(matrix), step)]
        scores = self.engine.map(
            partial(_scores, self.engine.scratch.share((self.model, matrix))), spans, "Predicting"
        )
        return zip(map(np.array, spans), scores, strict=True)

    def confusion(self) -> Confusion:
        assert self.vectors.labels is not None
        known = self.model.classes
        classes = Classes.of(self.vectors.labels, known)
        require(
            classes.codes.min() < len(known),
            f"no label, such as {classes.names[-1]!r}, is one of the model's: {', '.join(known[:10])}",
        )
        counts = np.zeros((len(classes.names),) * 2, np.int64)
        for rows, scores in self.batches():
            np.add.at(counts, (classes.codes[rows], best_classes(scores)), 1)
        return Confusion(classes.names, counts)


def _scores(shared: Shared[tuple[Model, AnyMatrix]], rows: range) -> Array:
    model, matrix = shared.load()
    return model.scores(matrix.take(np.arange(rows.start, rows.stop)))
