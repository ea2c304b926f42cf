"""A model at work on new rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Matrix
from dmtool.errors import InputError, require
from dmtool.features.dataset import Dataset
from dmtool.features.kept import KeptColumns
from dmtool.features.matrices import AnyMatrix, AnyRows, take_rows
from dmtool.features.pipeline import Pipeline
from dmtool.features.read import Examples, read_dataset
from dmtool.features.roles import ColumnRoles
from dmtool.features.scaler import require_indices_from_one
from dmtool.io import Reading, Records, RecordWriter, Strings, Table
from dmtool.io.formats.libsvm import LIBSVM
from dmtool.io.formatting import beside
from dmtool.io.schema import MAX_COLUMNS
from dmtool.jobs.svm.design import CHUNK_VALUES, rows_per_chunk
from dmtool.jobs.svm.model import Model

# Scores and probabilities are printed to this many decimals, which is about all that float32 knows of them.
PRINTED_DECIMALS = 6


def read_for_model(engine: Engine, examples: Examples, pipeline: Pipeline) -> Dataset:
    """Read rows as a model's training rows were read, and refuse them if they are not alike."""
    roles = pipeline.roles
    dimensions = pipeline.scaler.dimensions
    if roles and roles.features:
        dataset = read_dataset(engine, examples, pipeline)
    else:
        # The model knows no columns, since it was trained on sparse rows. If the new rows are a table, that must have
        # a column for each dimension, and no table is wider than MAX_COLUMNS.
        plain_roles = ColumnRoles.of_features(min(dimensions, MAX_COLUMNS))
        dataset = read_dataset(engine, examples, replace(pipeline, roles=plain_roles))
    require(
        dataset.encoder or not pipeline.needs_table,
        "the model was trained on a table with categories, text or gaps, and needs one",
    )

    matrix = dataset.matrix
    if isinstance(matrix, Matrix):
        width = matrix.dimensions
    else:
        # A LIBSVM file does not state its width, so new rows in that format always fit.
        width = matrix.width or dimensions
        if roles and roles.format == LIBSVM.name:
            # The training rows' true width is unknown too, so wider rows are accepted.
            width = min(width, dimensions)
        elif roles:
            # The model was trained on a table, whose first column has the index 1 in sparse rows.
            require_indices_from_one(matrix.first_index)
    if width != dimensions:
        has_label_column = dataset.labels is not None and examples.labels is None
        label_remark = " beside its label" if has_label_column else ""
        raise InputError(f"the input has {width} dimensions{label_remark}, but the model has {dimensions}")
    return dataset


@dataclass(frozen=True)
class Predictor:
    """A model and the stored rows to apply it to. Each task calls one of its methods on a span of those rows.

    Attributes:
        model: The model.
        matrix: The rows, as `read_for_model` gives them.
        rows: If only some rows are meant, their numbers. Spans then count among these.
    """

    model: Model
    matrix: AnyMatrix
    rows: Array | None = None

    def spans(self, most_rows: int = CHUNK_VALUES) -> list[slice]:
        """Cut the rows into tasks, in which neither the features nor the scores take much memory."""
        count = len(self.matrix) if self.rows is None else len(self.rows)
        most_scored_rows = CHUNK_VALUES // self.model.task.output_count
        step = min(rows_per_chunk(self.matrix, self.model.space), most_scored_rows, most_rows)
        return [slice(start, min(start + step, count)) for start in range(0, count, step)]

    def apply(self, method: Callable[[Model, AnyRows], Array], span: slice) -> Array:
        """Return what a method of the model gives for the span's rows."""
        rows = np.arange(span.start, span.stop) if self.rows is None else self.rows[span]
        return method(self.model, take_rows(self.matrix, rows))

    def scores(self, span: slice) -> Array:
        """Return the span's scores, of shape (rows, scorers)."""
        return self.apply(Model.scores, span)


def apply_to_all(
    engine: Engine, model: Model, method: Callable[[Model, AnyRows], Array], dataset: Dataset
) -> Array:
    """Return what a method of the model gives for each row."""
    predictor = Predictor(model, dataset.matrix)
    return np.concatenate(list(engine.map(partial(predictor.apply, method), predictor.spans(), "Predicting")))


@dataclass(frozen=True)
class ExtraColumns:
    """What a row's record has between its label and the columns that it carries over from the input."""

    scores: bool = False
    probabilities: bool = False


@dataclass
class PredictionTally:
    """What became of the rows that were labelled.

    Attributes:
        rows: How many they are.
        histogram: How many got each class, as `Task.histogram` counts them.
        skipped: How many records were skipped as bad.
        reading: How the input was read.
        notes: What the user should know of its columns.
    """

    rows: int
    histogram: Array
    skipped: int
    reading: Reading | None
    notes: list[str]

    @classmethod
    def empty(cls, model: Model) -> "PredictionTally":
        """Return the tally of no rows."""
        no_decisions = model.decide(np.zeros((0, model.task.scorer_count), np.float32))
        return cls(0, model.task.histogram(no_decisions), skipped=0, reading=None, notes=[])

    def add_histogram(self, histogram: Array) -> None:
        """Add the counts of some more rows."""
        self.histogram += histogram


def write_predictions(
    engine: Engine, model: Model, dataset: Dataset, extras: ExtraColumns, output: RecordWriter
) -> PredictionTally:
    """Write a record for each of the input's, in pieces that the workers make. A skipped one gets an empty record."""
    records, tally = prediction_records(model, dataset, extras)
    output.write_records(engine, records)
    return tally


def prediction_records(
    model: Model, dataset: Dataset, extras: ExtraColumns
) -> tuple[Records, PredictionTally]:
    """Return the records of the predictions, and a tally that fills up as they are made."""
    carried = dataset.carried
    histogram = PredictionTally.empty(model).histogram
    tally = PredictionTally(
        len(dataset.matrix), histogram, len(dataset.dropped), dataset.reading, list(dataset.notes)
    )

    predictor = Predictor(model, dataset.matrix)
    make_table = partial(_prediction_table, predictor, extras, carried)
    tasks = predictor.spans(most_rows=carried.most_task_rows)
    records = Records(make_table, tasks, "Predicting", tally.add_histogram, dataset.dropped)
    return records, tally


def _prediction_table(
    predictor: Predictor, extras: ExtraColumns, carried: KeptColumns, span: slice
) -> tuple[Table, Array]:
    """Return one span's records, and the histogram of its predictions."""
    model = predictor.model
    scores = predictor.scores(span)
    decisions = model.decide(scores)

    table: dict[str, Strings | Array] = {"label": model.task.spelled(decisions)}
    if extras.scores:
        table["scores"] = scores.astype(float).round(PRINTED_DECIMALS)
    if extras.probabilities:
        probabilities = model.task.probabilities(model.require_calibration(), scores).round(PRINTED_DECIMALS)
        for name, column in zip(model.classes, probabilities.T, strict=True):
            table[f"probability_{name}"] = column

    return beside(table, carried.take(span)), model.task.histogram(decisions)
