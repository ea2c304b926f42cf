"""A model at work on new rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject
from dmtool.errors import require
from dmtool.io import Records, Strings, StringTable, Table
from dmtool.io.formatting import beside
from dmtool.io.labels import Classes
from dmtool.io.vectors import AnyMatrix, Vectors
from dmtool.jobs.svm.design import CHUNK_VALUES
from dmtool.jobs.svm.evaluation import Confusion, mean_auc
from dmtool.jobs.svm.model import Model, best_classes
from dmtool.jobs.svm.training_set import Summary

LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class Wanted:
    """What a row's record has beside its label."""

    scores: bool = False
    probabilities: bool = False

    def check(self, model: Model) -> None:
        require(
            model.calibration or not self.probabilities,
            "this model is older than --probabilities; train it again",
        )


@dataclass(frozen=True)
class _Source:
    model: StoredObject[Model]
    matrix: StoredObject[AnyMatrix]
    rows: Stored | None

    def scores(self, span: slice) -> tuple[Model, Array]:
        model, rows = (
            self.model.load(),
            np.arange(span.start, span.stop) if self.rows is None else self.rows[span].load(),
        )
        return model, model.scores(self.matrix.load().take(rows))


class Prediction:
    def __init__(
        self, engine: Engine, model: Model, vectors: Vectors[AnyMatrix], rows: Array | None = None,
        shared: StoredObject[Model] | None = None,
    ) -> None:  # fmt: skip
        """For all the rows, or for some. The model may be `shared` already."""
        self.engine, self.model, self.vectors, self._rows = engine, model, vectors, rows
        self.reading, self.notes = vectors.reading, vectors.notes
        self.counts = np.zeros(len(model.classes), int)  # The rows given to each class so far.
        scratch, count = engine.scratch, len(vectors.matrix if rows is None else rows)
        stored = None if rows is None else scratch.store(rows)[0]
        self._source = _Source(
            shared or scratch.store_object(model), scratch.store_object(vectors.matrix), stored
        )
        step = min(model.features.chunk_rows(vectors.matrix), CHUNK_VALUES // len(model.classes))
        self._tasks = [slice(at, min(at + step, count)) for at in range(0, count, step)]

    def summary(self) -> Summary:
        dimensions = self.model.features.scaling.dimensions
        return Summary(
            len(self.vectors.matrix), dimensions, len(self.model.classes), len(self.vectors.dropped)
        )

    def records(self, wanted: Wanted) -> Records:
        make = partial(_predictions, self._source, self.vectors.ids, self.vectors.kept, wanted)
        return Records(make, self._tasks, "Predicting", self.counts.__iadd__, self.vectors.dropped)

    def classes(self) -> Array:
        """Each row's, as a place among the model's."""
        return np.concatenate(
            list(self.engine.map(partial(_classes, self._source), self._tasks, "Predicting"))
        )

    def probabilities(self) -> Array:
        return np.concatenate(
            list(self.engine.map(partial(_probabilities, self._source), self._tasks, "Predicting"))
        )

    def confusion(self) -> Confusion:
        assert self.vectors.labels is not None
        known, labels = self.model.classes, self.vectors.labels.load()
        true = Classes.of(labels if self._rows is None else labels[self._rows], known)
        require(
            true.codes.min() < len(known),
            f"no label, such as {true.names[-1]!r}, is one of the model's: {', '.join(known[:10])}",
        )
        (codes,), size = self.engine.scratch.store(true.codes), len(true.names)
        judge = partial(_judged, self.engine.scratch, self._source, codes)
        classes, ranked, losses = zip(*self.engine.map(judge, self._tasks, "Predicting"), strict=True)
        counts = np.bincount(true.codes * size + np.concatenate(classes), minlength=size**2).reshape(
            size, size
        )
        log_loss = sum(losses) / counts[: len(known)].sum() if self.model.calibration else None
        return Confusion(
            true.names, counts, true.names[len(known) :], mean_auc(self.engine, ranked, codes), log_loss
        )


def _classes(source: _Source, span: slice) -> Array:
    return best_classes(source.scores(span)[1]).astype(np.int16)


def _probabilities(source: _Source, span: slice) -> Array:
    model, scores = source.scores(span)
    assert model.calibration
    return model.calibration.probabilities(scores)


def _judged(scratch: Scratch, source: _Source, codes: Stored, span: slice) -> tuple[Array, Stored, float]:
    """The rows' classes; what each class ranks them by; and the summed log loss of those whose label is known."""
    (model, scores), true = source.scores(span), codes[span].load()
    ranked, loss = scores, 0.0
    if model.calibration:
        chances, known = model.calibration.probabilities(scores), np.flatnonzero(true < len(model.classes))
        ranked = chances if scores.shape[1] > 1 else scores
        loss = float(-np.log(chances[known, true[known]].clip(LEAST_PROBABILITY)).sum())
    return best_classes(scores).astype(np.int16), scratch.store(ranked.T)[0], loss


def _predictions(
    source: _Source, ids: StringTable | None, kept: Mapping[str, StringTable], wanted: Wanted, span: slice
) -> tuple[Table, Array]:
    model, scores = source.scores(span)
    classes = best_classes(scores)
    table = {
        "label": Strings.of(model.classes)[classes],
        "scores": scores.astype(float).round(6) if wanted.scores else None,
    }
    if wanted.probabilities and model.calibration:
        chances = model.calibration.probabilities(scores).round(6)
        table |= {
            f"probability_{name}": column for name, column in zip(model.classes, chances.T, strict=True)
        }
    carried = kept or ({"id": ids} if ids else {})
    columns = {name: texts.load()[span] for name, texts in carried.items()}
    return beside(table, columns), np.bincount(classes, minlength=len(model.classes))
