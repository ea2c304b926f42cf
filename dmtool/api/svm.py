"""Support vector machines. Rows are paths, a data frame, an array or a SciPy sparse matrix."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dmtool.api.inputs import Path, Paths, as_arrow, is_frame, paths_in, vector_input
from dmtool.api.session import Session, open_session
from dmtool.engine import Array
from dmtool.errors import require
from dmtool.io import IN_MEMORY, Expected, Input, Table, whole_file
from dmtool.io.arrivals import is_arriving_text
from dmtool.io.formats.npy import split_array
from dmtool.io.sources import STDIN
from dmtool.jobs.svm import run
from dmtool.jobs.svm import tune as tuning
from dmtool.jobs.svm.evaluation import Accuracy, Confusion
from dmtool.jobs.svm.examples import Examples
from dmtool.jobs.svm.explain import explain as explain_weights
from dmtool.jobs.svm.model import Inputs, Model
from dmtool.jobs.svm.predict import Prediction, Wanted
from dmtool.jobs.svm.run import Convergence, Training
from dmtool.jobs.svm.settings import Settings
from dmtool.jobs.svm.stream import StreamedPrediction
from dmtool.jobs.svm.training_set import Summary, TrainingSet
from dmtool.jobs.svm.tune import Best, Trial
from dmtool.options import Options

__all__ = [
    "Accuracy", "Best", "Confusion", "Convergence", "Model", "Prediction", "Settings", "Summary", "Wanted", "explain",
    "load", "predict", "predict_in", "probabilities", "refit", "save", "score", "stream_in",
    "train", "train_in", "tune", "tune_in",
]  # fmt: skip

Rows = Paths | ArrayLike
Labels = Path | ArrayLike | None  # None where a file of rows has them.


def train(
    rows: Rows, labels: Labels = None, settings: Settings = Settings(), options: Options = Options()
) -> Model:
    """Trains a classifier.

    >>> model = train([[0], [1], [8], [9]], ["low", "low", "high", "high"])
    >>> predict(model, [[10]]).tolist()
    ['high']
    """
    with open_session(options, rows) as session:
        training, _ = train_in(session, rows, labels, settings)
    if not training.convergence.converged:
        warnings.warn("training had not converged; raise epochs or lower c", RuntimeWarning, stacklevel=2)
    schema = training.model.schema
    if labels is None and is_frame(rows) and schema and schema.label is not None:
        labels = as_arrow(rows)[schema.label]
    kind = (
        np.dtype(str) if labels is None or isinstance(labels, str | os.PathLike) else _as_array(labels).dtype
    )
    return replace(training.model, label_type=kind.name if kind.kind in "biuf" else None)


def tune(
    rows: Rows, labels: Labels = None, settings: Settings = Settings(), options: Options = Options(),
    *, c: Sequence[float] = (), gamma: Sequence[float] = (), folds: int = 5,
) -> Best:  # fmt: skip
    """Chooses among values of C and gamma by cross-validation."""
    with open_session(options, rows) as session:
        return tune_in(session, rows, labels, settings, c, gamma, folds)[2]


def predict(model: Model, rows: Rows, options: Options = Options()) -> Array:
    """Labels of the type that training had: strings, unless they were an array of numbers or truth values."""
    require(not options.skip_bad, "skip_bad would put the labels out of line with the rows")
    classes = np.array(model.classes)
    classes = classes == "True" if model.label_type == "bool" else classes.astype(model.label_type or str)
    with open_session(options, rows) as session:
        return classes[predict_in(session, model, rows, None, needs_labels=False).classes()]


def probabilities(model: Model, rows: Rows, options: Options = Options()) -> Array:
    """Calibrated, with a column for each of `model.classes`.

    >>> model = train([[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1])
    >>> probabilities(model, [[0], [9]]).argmax(axis=1).tolist()
    [0, 1]
    """
    require(not options.skip_bad, "skip_bad would put the probabilities out of line with the rows")
    Wanted(probabilities=True).check(model)
    with open_session(options, rows) as session:
        return predict_in(session, model, rows, None, needs_labels=False).probabilities()


def explain(model: Model, top: int = 20) -> Table:
    """A linear model's heaviest features for each class, as the columns `feature`, `weight`, `label` and `per_unit`."""
    return explain_weights(model, top)


def score(model: Model, rows: Rows, labels: Labels = None, options: Options = Options()) -> Accuracy:
    """The share of these rows that the model gets right."""
    with open_session(options, rows) as session:
        return predict_in(session, model, rows, labels).confusion().accuracy()


def save(model: Model, path: Path) -> None:
    """Writes the model as the command line does."""
    with whole_file(path) as output:
        output.write(model.to_bytes())


def load(path: Path) -> Model:
    """Opens a model that `save` or the command line wrote."""
    return Model.load(os.fspath(path))


def train_in(
    session: Session,
    rows: Rows,
    labels: Labels,
    settings: Settings,
    test: Rows | None = None,
    test_labels: Labels = None,
    holdout: float | None = None,
) -> tuple[Training, Prediction | None]:
    """The test rows are read first, so that a fault in them wastes no training."""
    require(holdout is None or 0 < holdout < 1, "--holdout must be above 0 and under 1")
    require(holdout is None or test is None, "give --holdout or --test, not both")
    engine = session.engine
    data = TrainingSet.of(engine, _examples(session, rows, labels).read(engine), settings, holdout or 0)
    inputs = Inputs(data.vectors.selection, data.encoding, data.scaling)
    test_rows = None if test is None else _examples(session, test, test_labels).read_for(engine, inputs, True)
    training = run.train(data)
    if holdout:
        return training, Prediction(engine, training.model, data.vectors, data.held_out)
    return training, Prediction(engine, training.model, test_rows) if test_rows else None


def refit(data: TrainingSet, best: Best) -> Training:
    """On all the rows, with what `tune_in` chose."""
    return run.train(replace(data, settings=replace(data.settings, c=best.best_c, gamma=best.best_gamma)))


def stream_in(session: Session, model: Model, paths: Sequence[str]) -> StreamedPrediction | None:
    """None unless the rows are text that arrives on standard input."""
    is_streamed = list(paths) == [STDIN] and is_arriving_text(Expected("vectors", session.options))
    return StreamedPrediction(session.engine, model, session.options) if is_streamed else None


def tune_in(
    session: Session,
    rows: Rows,
    labels: Labels,
    settings: Settings,
    c: Sequence[float],
    gamma: Sequence[float],
    folds: int,
) -> tuple[TrainingSet, list[Trial], Best]:
    """`tune` on a running session."""
    cs = list(map(float, c)) or ([settings.c] if settings.c else [])
    gammas = list(map(float, gamma)) or ([settings.gamma] if settings.gamma else [])
    settings = replace(settings, gamma=gammas[0] if gammas else None)
    data = TrainingSet.of(session.engine, _examples(session, rows, labels).read(session.engine), settings)
    return data, *tuning.tune(data, cs, gammas, folds)


def predict_in(
    session: Session, model: Model, rows: Rows, labels: Labels, needs_labels: bool = True
) -> Prediction:
    """`predict` on a running session, whose result is read in pieces."""
    # A table to predict may have labels to spare. An array never has.
    is_labelled = needs_labels or (None if paths_in(rows) or is_frame(rows) else False)
    vectors = _examples(session, rows, labels, needs_labels).read_for(
        session.engine, model.inputs, is_labelled
    )
    return Prediction(session.engine, model, vectors)


def _examples(session: Session, rows: Any, labels: Labels, needs_labels: bool = True) -> Examples:
    has_labels = labels is not None or paths_in(rows) or is_frame(rows)
    require(has_labels or not needs_labels, "rows in memory need their labels beside them")
    name = getattr(labels, "name", None)  # A column of labels may still be in its table.
    given = None if labels is None else _labels_input(labels)
    return Examples(
        vector_input(rows),
        session.options,
        given,
        name if isinstance(name, str) and is_frame(labels) else None,
    )


def _labels_input(labels: Labels) -> Input:
    if isinstance(labels, str | os.PathLike):
        return [os.fspath(labels)]
    require(not isinstance(labels, Settings), "the labels come before the settings; write settings=...")
    return partial(split_array, _as_array(labels), IN_MEMORY)


def _as_array(labels: Any) -> Array:
    array = np.asarray(labels)
    if array.dtype == object:  # As pandas has them. None is a gap.
        array = np.array(
            [
                "" if label is None or str(label) in ("nan", "<NA>") else label
                for label in array.reshape(-1).tolist()
            ]
        )
    return array.astype(str) if array.dtype == object else array
