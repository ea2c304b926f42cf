"""Predictions for a pipe, as its rows arrive."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, StoredObject
from dmtool.io import Expected, Reading, Table
from dmtool.io.arrivals import Arrival, arrivals
from dmtool.jobs.svm.examples import Examples
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.predict import Prediction, Wanted
from dmtool.jobs.svm.training_set import Summary
from dmtool.options import Options


@dataclass(frozen=True)
class _Answer:
    tables: list[tuple[Table, Array]]  # Each with the places of its skipped rows.
    counts: Array
    reading: Reading | None
    notes: Sequence[str]


class StreamedPrediction:
    def __init__(self, engine: Engine, model: Model, options: Options) -> None:
        self.engine, self.model, self._options = engine, model, options
        self.counts, self._skipped = np.zeros(len(model.classes), int), 0
        self.reading: Reading | None = None
        self.notes: Sequence[str] = ()  # Those of the first piece that had any.

    def tables(self, wanted: Wanted) -> Iterator[tuple[Table, Array]]:
        """With the places of the skipped rows. All that has arrived is answered before more is waited for."""
        schema, engine = self.model.schema, self.engine
        expected = Expected(
            "vectors",
            self._options,
            (schema and schema.names) or (),
            columns=self.model.inputs.columns(self._options),
        )
        answer = partial(
            _answer, engine.scratch, engine.scratch.store_object(self.model), self._options, wanted
        )
        for pieces in arrivals(expected, engine.workers):
            for found in engine.map(answer, pieces) if len(pieces) > 1 else map(answer, pieces):
                self.counts, self.reading = self.counts + found.counts, self.reading or found.reading
                self.notes = self.notes or found.notes
                self._skipped += sum(len(gaps) for _, gaps in found.tables)
                yield from found.tables

    def summary(self) -> Summary:
        return Summary(
            int(self.counts.sum()), self.model.features.scaling.dimensions, len(self.counts), self._skipped
        )


def _answer(
    scratch: Scratch, shared: StoredObject[Model], options: Options, wanted: Wanted, piece: Arrival
) -> _Answer:
    model = shared.load()
    with tempfile.TemporaryDirectory(
        dir=scratch.folder
    ) as folder:  # So that scratch does not grow with the stream.
        engine, examples = (
            Engine(replace(scratch, folder=folder)),
            Examples(piece.splits, options, may_be_empty=True),
        )
        vectors = examples.read_for(engine, model.inputs, None)
        prediction = Prediction(engine, model, vectors, shared=shared)
        return _Answer(
            list(prediction.records(wanted).tables_and_gaps(engine)),
            prediction.counts,
            vectors.reading,
            vectors.notes,
        )
