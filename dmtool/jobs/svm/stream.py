"""Predictions for a pipe, made as its rows arrive."""

import tempfile
from dataclasses import dataclass, replace
from functools import partial

from dmtool.engine import Array, Engine, Scratch, StoredObject
from dmtool.errors import require
from dmtool.features.read import Examples, input_spec_for
from dmtool.io import RecordWriter, Table
from dmtool.io.arrivals import Arrival, arrivals
from dmtool.io.sources import STDIN, STDIN_NAME
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.predict import ExtraColumns, PredictionTally, prediction_records, read_for_model
from dmtool.options import Options


def stream_predictions(
    engine: Engine, model: Model, options: Options, extras: ExtraColumns, output: RecordWriter
) -> PredictionTally:
    """Label the rows of standard input. All that has arrived is answered before more is waited for.

    Returns:
        The tally of the whole stream. Its notes are those of the first piece that had any.
    """
    # Each call of `engine.map` would send the model anew, so it is stored once for the whole stream.
    answer_piece = partial(_answer_piece, engine.scratch, engine.scratch.store_object(model), options, extras)
    input_spec = input_spec_for(Examples([STDIN], options), model.pipeline)

    total = PredictionTally.empty(model)
    for pieces in arrivals(input_spec, engine.workers):
        # A lone piece is answered here, since the trip to a worker would only delay it.
        answers = engine.map(answer_piece, pieces) if len(pieces) > 1 else map(answer_piece, pieces)
        for answer in answers:
            for table, gaps in answer.tables:
                output.write(table, gaps)
            total.rows += answer.tally.rows
            total.add_histogram(answer.tally.histogram)
            total.skipped += answer.tally.skipped
            total.reading = total.reading or answer.tally.reading
            total.notes = total.notes or answer.tally.notes
    require(total.rows or total.skipped, f"{STDIN_NAME}: no rows")
    return total


@dataclass(frozen=True)
class _Answer:
    """The predictions for one piece of the stream.

    Attributes:
        tables: The records. Each table comes with its gaps, which are the places where a bad record was skipped.
        tally: What became of the piece's rows.
    """

    tables: list[tuple[Table, Array]]
    tally: PredictionTally


def _answer_piece(
    scratch: Scratch,
    stored_model: StoredObject[Model],
    options: Options,
    extras: ExtraColumns,
    piece: Arrival,
) -> _Answer:
    """Read and label one piece, in a folder of its own so that the scratch folder does not grow with the stream."""
    model = stored_model.load()
    with tempfile.TemporaryDirectory(dir=scratch.folder) as folder:
        engine = Engine(replace(scratch, folder=folder))
        # With `is_labelled=None`, a column more than the model needs is taken for labels, and passed over.
        examples = Examples(piece.splits, options, is_labelled=None, may_be_empty=True)
        dataset = read_for_model(engine, examples, model.pipeline)
        records, tally = prediction_records(model, dataset, extras)
        return _Answer(list(records.tables_and_gaps(engine)), tally)
