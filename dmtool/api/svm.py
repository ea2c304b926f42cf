"""Support vector machines.

The functions here share these arguments:

    rows: Paths, a data frame, an array or a SciPy sparse matrix.
    labels: The rows' labels, as an array, a column or a path. None means that a file or a frame of rows has them.
        For the task "multilabel", each is a list, or they are a matrix with a column of 0 and 1 for each label.
    weights: How much each row counts in training. A weight of 3 is like three copies.
    model: A model, or the path of a saved one.
    threshold: The probability from which a row gets the model's positive class, or each label of a multi-label model.
        None keeps the model's own rule.
    options: Where to run, and how to read the input.
    session: A running session to use. Without one, the call starts and ends its own.
"""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast, overload

from numpy.typing import ArrayLike

from dmtool.api.arrays import CHUNK_VALUES, answers_in_place, are_features
from dmtool.api.doubts import warn_of_doubts
from dmtool.api.inputs import (
    Path,
    Paths,
    as_arrow,
    is_frame,
    is_table,
    numbers,
    paths_in,
    vector_input,
)
from dmtool.api.new_rows import as_new_rows
from dmtool.api.outputs import open_writer
from dmtool.api.session import TABLE_OPTIONS, Session, session_for
from dmtool.api.svm_labels import label_type, labels_input
from dmtool.engine import Array
from dmtool.errors import ConvergenceWarning as ConvergenceWarning
from dmtool.errors import require
from dmtool.features.dataset import Dataset
from dmtool.features.matrices import AnyRows
from dmtool.features.read import Examples, read_unencoded
from dmtool.io import InputSpec, RecordWriter
from dmtool.io.arrivals import is_arriving_text
from dmtool.io.formats.catalog import VECTOR_FORMATS
from dmtool.io.output import STDOUT
from dmtool.io.sources import STDIN
from dmtool.jobs.svm import run
from dmtool.jobs.svm.evaluation.by_task import evaluate
from dmtool.jobs.svm.explain import heaviest_features
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.predict import (
    ExtraColumns,
    apply_to_all,
    read_for_model,
    write_predictions,
)
from dmtool.jobs.svm.results import (
    Explanation,
    Score,
    TrainedModel,
    Tuning,
)
from dmtool.jobs.svm.results import WrittenPredictions as WrittenPredictions
from dmtool.jobs.svm.settings import Settings, TaskName
from dmtool.jobs.svm.stream import stream_predictions
from dmtool.jobs.svm.summaries import FIGURES as FIGURES
from dmtool.jobs.svm.summaries import (
    Accuracy,
    Errors,
    SetAccuracy,
)
from dmtool.jobs.svm.summaries import Best as Best
from dmtool.jobs.svm.summaries import Convergence as Convergence
from dmtool.jobs.svm.summaries import Decision as Decision
from dmtool.jobs.svm.summaries import Summary as Summary
from dmtool.jobs.svm.tasks import TASKS
from dmtool.jobs.svm.thresholds import require_use_for_metric
from dmtool.jobs.svm.training_set import TrainingSet
from dmtool.jobs.svm.tune import best_trial, run_trials
from dmtool.jobs.svm.weights import PlainWeights as PlainWeights
from dmtool.options import Options

# These are what users call or get back. The names that are imported `as` themselves are for the command line.
__all__ = [
    "Accuracy",
    "Errors",
    "Explanation",
    "Model",
    "Score",
    "SetAccuracy",
    "Settings",
    "TrainedModel",
    "Tuning",
    "explain",
    "load",
    "predict",
    "probabilities",
    "save",
    "score",
    "scores",
    "train",
    "tune",
]


def __dir__() -> list[str]:
    return __all__


Rows = Paths | ArrayLike
Labels = Path | ArrayLike | Sequence[Collection[Any]] | None

_TRAINING_OPTIONS = (*TABLE_OPTIONS, "keep_labels", "weight_column", "group_column", "time_column")


def train(
    rows: Rows,
    labels: Labels = None,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    weights: ArrayLike | None = None,
    test: Rows | None = None,
    test_labels: Labels = None,
    holdout: float | None = None,
    session: Session | None = None,
) -> TrainedModel:
    """Train a model, and score it on rows that it did not see, if any are given.

    Args:
        settings: The kind of model, and how to train it.
        test: Rows to score the model on.
        test_labels: Their labels, unless `test` has them.
        holdout: Instead of `test`, the share of each class to keep out of training and score the model on. With the
            options' `group_column` it is a share of the groups, and with `time_column` the latest rows.

    Returns:
        The model. Its `accuracy` has the figures of the test, and its `outcome` the settings that were chosen.

    >>> model = train([[0], [1], [8], [9]], ["low", "low", "high", "high"])
    >>> predict(model, [[10]]).tolist()
    ['high']
    """
    require(isinstance(settings, Settings), f"expected svm.Settings, not {settings!r}")
    require(test is not None or test_labels is None, "--test-labels needs --test")
    if test is not None and labels is not None:
        require(test_labels is not None, "--test with --labels needs --test-labels")
    if holdout is not None:
        require(0 < holdout < 1, "--holdout must be above 0 and under 1")
        require(test is None, "give --holdout or --test, not both")

    inputs = (rows, labels, test, test_labels)
    with session_for(session, options, *inputs, takes=_TRAINING_OPTIONS, has_light_rows=True) as running:
        engine = running.engine
        dataset = _read_training_rows(running, rows, labels, weights, settings.task)
        data = run.prepare(engine, dataset, settings, holdout or 0)
        require_use_for_metric(data)
        # The test rows are read first, so that a fault in them wastes no training.
        test_set = None
        if test is not None:
            # Test rows need no weights, and the model knows which of their columns are text.
            test_options = replace(running.options, weight_column=None, text_column=None)
            test_examples = _labelled_examples(
                replace(running, options=test_options), test, test_labels, settings.task
            )
            test_set = read_for_model(engine, test_examples, data.pipeline)

        training = _train_with_label_type(data, rows, labels)
        evaluation = None
        if test_set:
            evaluation = evaluate(engine, training.model, test_set)
        elif holdout:
            evaluation = evaluate(engine, training.model, data.dataset, data.held_out_rows)

    model = TrainedModel.of(training, evaluation, test_set)
    warn_of_doubts(model.outcome.notes)
    # Drawing the charts can take a running engine, and only the caller's own session outlives this call.
    return model if session else model.without_charts()


def tune(
    rows: Rows,
    labels: Labels = None,
    settings: Settings = Settings(),
    options: Options = Options(),
    *,
    weights: ArrayLike | None = None,
    c: Sequence[float] = (),
    gamma: Sequence[float] = (),
    folds: int = 5,
    refit: bool = False,
    session: Session | None = None,
) -> Tuning:
    """Choose among values of C and gamma by cross-validation.

    Args:
        settings: What all the trials share. Its `metric` says what ranks them.
        c: The values of C to try. The default is that of the settings, or else a range.
        gamma: The values of gamma to try. The default is that of the settings, or else three near `train`'s choice.
        folds: The number of folds.
        refit: Whether to go on and train on all the rows, with the best values.

    Returns:
        The `best_c`, the `best_gamma` and their `accuracy`, the `best` trial with all its `figures`, all the `trials`,
        and after a refit the `model`.

    >>> tuning = tune([[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1], c=[1, 10], folds=3, refit=True)
    >>> predict(tuning.model, [[10]]).tolist()
    [1]
    """
    cs = _values_to_try(c, settings.c)
    gammas = _values_to_try(gamma, settings.gamma)
    if gammas:
        settings = replace(settings, gamma=gammas[0])  # This spares the search for a default gamma.

    with session_for(session, options, rows, takes=_TRAINING_OPTIONS) as running:
        dataset = _read_training_rows(running, rows, labels, weights, settings.task)
        data = run.prepare(running.engine, dataset, settings)
        trials = run_trials(data, cs, gammas, folds)
        winner = best_trial(trials)
        training = None
        if refit:
            best_settings = replace(data.settings, c=winner.c, gamma=winner.gamma)
            training = _train_with_label_type(replace(data, settings=best_settings), rows, labels)
    tuning = Tuning.of(data, trials, winner, folds, training)
    warn_of_doubts(tuning.outcome.notes)
    return tuning


@overload
def predict(
    model: Model | Path,
    rows: Rows,
    options: Options = ...,
    *,
    threshold: float | None = ...,
    session: Session | None = ...,
) -> Array: ...


@overload
def predict(
    model: Model | Path,
    rows: Rows,
    options: Options = ...,
    *,
    output: Path | RecordWriter,
    labels: Labels = ...,
    scores: bool = ...,
    probabilities: bool = ...,
    threshold: float | None = ...,
    session: Session | None = ...,
) -> WrittenPredictions: ...


def predict(
    model: Model | Path,
    rows: Rows,
    options: Options = Options(),
    *,
    output: Path | RecordWriter | None = None,
    labels: Labels = None,
    scores: bool = False,
    probabilities: bool = False,
    threshold: float | None = None,
    session: Session | None = None,
) -> Array | WrittenPredictions:
    """Label each row.

    Args:
        output: Where to write a record for each row, piece by piece, instead of returning the labels. Text that is
            piped to standard input is answered on standard output as it arrives.
        labels: The true labels, if they are kept apart from the rows. They do not affect the predictions. Giving them
            says that no column of the rows is to be passed over as a label.
        scores: Whether each record of the output also has the row's scores.
        probabilities: Whether each record of the output also has each class's probability.

    Returns:
        The labels, as strings unless training's were numbers or truth values in memory. A multi-label model gives
        a list for each row, and a regression a float. With an output, it returns instead how many rows got each class.
    """
    inputs = [model, rows, labels]
    model = _loaded(model, threshold)
    if output is None:
        require(not scores and not probabilities, "--scores and --probabilities need an output to write to")
    if probabilities:
        model.require_calibration()
    require(
        not scores or model.task.has_classes,
        "--scores adds nothing to a regression, whose score is its prediction",
    )
    if output is None:
        decisions = _applied(model, Model.decisions_for, rows, options, session, labels)
        return model.task.values(decisions, model.typed_classes())

    extras = ExtraColumns(scores, probabilities)
    takes = (*TABLE_OPTIONS, "keep_columns")

    with (
        open_writer(output, inputs, options) as writer,
        session_for(session, options, rows, takes=takes) as running,
    ):
        engine = running.engine
        assert writer is not None
        if labels is None and _is_live_pipe(running, rows, writer):
            tally = stream_predictions(engine, model, running.options, extras, writer)
        else:
            dataset = _read_new_rows(running, model, rows, labels)
            tally = write_predictions(engine, model, dataset, extras, writer)
    warn_of_doubts(tally.notes)
    return WrittenPredictions.of(model, tally)


def probabilities(
    model: Model | Path, rows: Rows, options: Options = Options(), *, session: Session | None = None
) -> Array:
    """Return each row's calibrated probabilities, with a column for each of the model's `classes`.

    >>> model = train([[0], [1], [2], [7], [8], [9]], [0, 0, 0, 1, 1, 1])
    >>> probabilities(model, [[0], [9]]).argmax(axis=1).tolist()
    [0, 1]
    """
    model = _loaded(model)
    model.require_calibration()
    return _applied(model, Model.probabilities_for, rows, options, session)


def scores(
    model: Model | Path, rows: Rows, options: Options = Options(), *, session: Session | None = None
) -> Array:
    """Return each row's raw scores, with a column for each class. Two classes share one, which is for the second."""
    return _applied(_loaded(model), Model.scores, rows, options, session)


def score(
    model: Model | Path,
    rows: Rows,
    labels: Labels = None,
    options: Options = Options(),
    *,
    threshold: float | None = None,
    session: Session | None = None,
) -> Score:
    """Compare the model's predictions with the true labels.

    Returns:
        The figures of `Accuracy`, such as `accuracy`, `f1` and `auc`, and in `evaluation` the confusion matrix. A
        multi-label model has those of `SetAccuracy`, and a regression those of `Errors`.
    """
    model = _loaded(model, threshold)
    with session_for(session, options, rows, takes=TABLE_OPTIONS) as running:
        examples = _labelled_examples(running, rows, labels, model.task.name)
        examples = replace(examples, known_classes=model.classes)
        dataset = read_for_model(running.engine, examples, model.pipeline)
        result = Score.of(model, dataset, evaluate(running.engine, model, dataset))
    warn_of_doubts(result.notes)
    return result


def explain(model: Model | Path, top: int = 20) -> Explanation:
    """List a linear model's `top` heaviest features for each class. That reads no rows, so it needs no session.

    Returns:
        The columns `feature`, `weight`, `label` and `per_unit`. A `weight` is that of the scaled feature, so weights
        can be compared. `per_unit` is in the input's own scale.
    """
    model = _loaded(model)
    return Explanation.of(model, heaviest_features(model, top))


def save(model: Model | Tuning, path: Path) -> None:
    """Write the model as the command line does."""
    _loaded(model).save(path)


def load(path: Path) -> Model:
    """Open a model that `save` or the command line wrote."""
    return Model.load(path)


def _applied(
    model: Model,
    apply: Callable[[Model, AnyRows], Array],
    rows: Rows,
    options: Options,
    session: Session | None,
    labels: Labels = None,
) -> Array:
    """Return what a method of the model gives for all the rows, with an entry for each."""
    data = as_new_rows(rows, model.pipeline)
    if session is None and labels is None and are_features(data, model.pipeline, options):
        # A kernel gives each row many more features, which is work for the workers unless the rows are few.
        is_cheap = model.map is None or len(data) * model.space.width <= CHUNK_VALUES
        answers = answers_in_place(partial(apply, model), data, options.workers) if is_cheap else None
        if answers is not None:
            return answers

    is_light = not model.pipeline.has_source
    with session_for(session, options, data, labels, takes=TABLE_OPTIONS, has_light_rows=is_light) as running:
        require(not running.options.skip_bad, "skip_bad would put the answers out of line with the rows")
        dataset = _read_new_rows(running, model, data, labels)
        answers = apply_to_all(running.engine, model, apply, dataset)
    warn_of_doubts(dataset.notes)
    return answers


def _loaded(model: Model | Tuning | Path, threshold: float | None = None) -> Model:
    if isinstance(model, Tuning):
        require(model.model is not None, "this tuning has no model; give refit=True")
        model = cast(Model, model.model)
    require(
        isinstance(model, Model | str | os.PathLike), "expected a model of svm, or its path, before the rows"
    )
    loaded = model if isinstance(model, Model) else load(model)
    return loaded if threshold is None else loaded.with_threshold(threshold)


def _values_to_try(listed: Sequence[float], setting: float | None) -> list[float]:
    """Return the listed values, or else the setting's. No values at all leave the choice to `run_trials`."""
    values = [float(value) for value in listed]
    if not values and setting is not None:
        return [setting]
    return values


def _is_live_pipe(session: Session, rows: Rows, writer: RecordWriter) -> bool:
    """Return whether text arrives on standard input, from a program that may be waiting for the answers."""
    if paths_in(rows) != (STDIN,) or writer.output.name != STDOUT:
        return False
    return is_arriving_text(InputSpec(session.options, VECTOR_FORMATS))


def _may_hold_labels(rows: Rows) -> bool:
    """Return whether the rows come as files or as a frame. An array holds nothing but features."""
    return bool(paths_in(rows)) or is_table(rows)


def _labelled_examples(session: Session, rows: Rows, labels: Labels, task: TaskName) -> Examples:
    require(labels is not None or _may_hold_labels(rows), "rows in memory need their labels beside them")
    return _examples(session, rows, labels, task, is_labelled=True)


def _read_training_rows(
    session: Session, rows: Rows, labels: Labels, weights: ArrayLike | None, task: TaskName
) -> Dataset:
    examples = _labelled_examples(session, rows, labels, task)
    if weights is not None:
        examples = replace(examples, weights=numbers(weights, "weights"))
    return read_unencoded(session.engine, examples)


def _read_new_rows(session: Session, model: Model, rows: Rows, labels: Labels = None) -> Dataset:
    """Read rows to predict. If a file or a frame still has its column of labels, that is passed over."""
    # None leaves it to the reader, which finds labels if there is a column more than the model needs.
    is_labelled = None if _may_hold_labels(rows) else False
    examples = _examples(session, rows, labels, model.task.name, is_labelled)
    examples = replace(examples, known_classes=model.classes)
    return read_for_model(session.engine, examples, model.pipeline)


def _examples(
    session: Session, rows: Rows, labels: Labels, task: TaskName, is_labelled: bool | None
) -> Examples:
    """Describe the caller's rows and labels to the reader."""
    examples = Examples(vector_input(rows), session.options, is_labelled, label_kind=TASKS[task].label_kind)
    if labels is None:
        return examples
    # A column of labels may still be in the frame that it was taken from, where it must not become a feature.
    name = getattr(labels, "name", None)
    labels_name = name if is_frame(labels) and isinstance(name, str) else None
    return replace(examples, labels=labels_input(labels, task), labels_name=labels_name)


def _train_with_label_type(data: TrainingSet, rows: Rows, labels: Labels) -> run.Training:
    """Train a model. If the caller's labels are numbers or truth values, its predictions will have their type."""
    training = run.train(data)

    roles = data.dataset.roles
    if labels is None and is_table(rows) and roles and roles.label is not None:
        labels = as_arrow(rows)[roles.label]
    return replace(training, model=replace(training.model, label_type=label_type(labels, data.task.name)))
