"""dmtool svm"""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from dmtool.cli.options import Paths, number_list, with_shared_options
from dmtool.cli.tables import Labelled
from dmtool.errors import require
from dmtool.jobs.svm.settings import (
    DEFAULT_FEATURES,
    ClassWeight,
    Kernel,
    Loss,
    Map,
    Penalty,
    Settings,
    Solver,
)

if TYPE_CHECKING:
    from dmtool.cli.run import Run
    from dmtool.jobs.svm.examples import Examples
    from dmtool.jobs.svm.model import Model
    from dmtool.jobs.svm.predict import Confusion

app = Typer(
    no_args_is_help=True,
    help="""Classify vectors with linear and kernel support vector machines.

    \b
    Example:
      dmtool svm train train.txt -o model.npz --kernel rbf --test test.txt
    """,
)
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model, as `train` saves it.")]


@dataclass(frozen=True)
class Learning:
    kernel: Annotated[Kernel, Option(help="A plane, or a curved boundary.")] = "linear"
    map: Annotated[Map | None, Option(help="How rbf makes its features. Default: nystroem.")] = None
    features: Annotated[
        int | None, Option(metavar="N", help=f"How many it makes. Default: {DEFAULT_FEATURES}.")
    ] = None
    loss: Annotated[Loss | None, Option(help="Default: hinge, or squared-hinge with rbf.")] = None
    penalty: Annotated[Penalty, Option(help="l1 sets weights to zero.")] = "l2"
    solver: Annotated[Solver | None, Option(help="Default: lbfgs, or sgd with l1.")] = None
    epochs: Annotated[
        int | None, Option(metavar="N", help="The most passes. Default: until it converges.")
    ] = None
    class_weight: Annotated[ClassWeight, Option(help="balanced makes every class count the same.")] = "none"
    transform: Annotated[
        str | None, Option(metavar="LIST", help="sqrt, log, abs or a power; 1,sqrt joins two.")
    ] = None
    scale: Annotated[bool, Option(help="Give all features the same range.")] = True


@app.command()
@with_shared_options
def train(
    run: "Run",
    paths: Paths,
    learning: Learning,
    table: Labelled,
    c: Annotated[
        float | None, Option("-C", metavar="X", help="The weight of errors. Default: 1, or chosen with rbf.")
    ] = None,
    gamma: Annotated[
        float | None, Option(metavar="X", help="Of exp(-gamma·distance²). Default: chosen.")
    ] = None,
    test: Annotated[str | None, Option(metavar="FILE", help="Score the model on these rows.")] = None,
    test_labels: Annotated[
        str | None, Option(metavar="FILE", help="Their labels, if they stand apart.")
    ] = None,
    weights: Annotated[
        str | None, Option(metavar="FILE", help="Also save a linear model as plain numbers.")
    ] = None,
) -> None:
    """Train a model, and save it with -o.

    \b
    Example:
      dmtool svm train train.txt -o model.npz --test test.txt
    """
    from dmtool.jobs.svm.predict import Accuracy, Prediction
    from dmtool.jobs.svm.train import Convergence, Summary, TrainingSet

    settings = Settings(**asdict(learning), c=c, gamma=gamma, seed=run.options.seed)
    require(run.options.output or test or weights, "name the model's file with -o")
    require(not weights or settings.kernel == "linear", "--weights needs --kernel linear")
    require(test or not test_labels, "--test-labels needs --test")
    require(test_labels or not (test and table.labels), "--test with --labels needs --test-labels")
    engine = run.start(
        [*paths, table.labels, test, test_labels],
        [Summary, Convergence, Accuracy if test else None],
        [weights],
    )
    data = TrainingSet(engine, _examples(run, paths, table, table.labels).read(engine), settings)
    training = data.train()
    if run.options.output:
        training.model.save(run.file())
    if weights:
        _write_weights(run, weights, training.model)
    confusion = None
    if test:
        rows = _examples(run, [test], table, test_labels).read_for(engine, training.model, True)
        confusion = Prediction(engine, training.model, rows).confusion()
    if page := run.page():
        from dmtool.report import svm as report

        report.learning_curve(page, training.curve)
        if confusion:
            report.confusion_matrix(page, confusion, " of the test rows")
        else:
            report.confusion_matrix(
                page, Prediction(engine, training.model, data.vectors).confusion(), " of the training rows"
            )
    done = training.convergence
    notes = (
        []
        if done.converged
        else [f"Training had not converged after {done.epochs} epochs; raise --epochs or lower -C."]
    )
    notes += _unknown_labels(training.model, confusion)
    run.finish(
        data.summary(),
        confusion and confusion.accuracy(),
        data.settings,
        done,
        notes=[data.vectors.note, *notes],
    )


@app.command()
@with_shared_options
def predict(
    run: "Run",
    model: ModelPath,
    paths: Paths,
    table: Labelled,
    scores: Annotated[
        bool, Option("--scores", help="Add each class's score, or with two classes the second's.")
    ] = False,
) -> None:
    """Print each row's label. Labels in the input are ignored.

    \b
    Example:
      dmtool svm predict model.npz test.txt --scores
    """
    import numpy as np

    from dmtool.jobs.svm.model import Model, best_classes
    from dmtool.jobs.svm.predict import Prediction
    from dmtool.jobs.svm.train import Summary

    engine = run.start([model, *paths, table.labels], [Summary])
    trained = Model.load(model)
    prediction = Prediction(
        engine, trained, _examples(run, paths, table, table.labels).read_for(engine, trained, None)
    )
    records, ids = run.records(), prediction.vectors.ids
    labels, counts = np.array(trained.classes, object), np.zeros(len(trained.classes), int)
    for rows, found in prediction.batches():
        classes = best_classes(found)
        counts += np.bincount(classes, minlength=len(counts))
        records.write(
            label=labels[classes],
            scores=found.astype(float).round(6) if scores else None,
            id=None if ids is None else ids.take(rows),
        )
    if page := run.page():
        from dmtool.report.svm import predicted_classes

        predicted_classes(page, trained.classes, counts.tolist())
    run.finish(prediction.summary(), {"labels": trained.classes})


@app.command()
@with_shared_options
def score(run: "Run", model: ModelPath, paths: Paths, table: Labelled) -> None:
    """Print the accuracy. Then for each class: label, rows, precision, recall, F1, and its confusion matrix row.

    \b
    Example:
      dmtool svm score model.npz test.txt --require 'accuracy>=0.9'
    """
    from dmtool.jobs.svm.model import Model
    from dmtool.jobs.svm.predict import Accuracy, Prediction
    from dmtool.jobs.svm.train import Summary

    engine = run.start([model, *paths, table.labels], [Summary, Accuracy])
    trained = Model.load(model)
    prediction = Prediction(
        engine, trained, _examples(run, paths, table, table.labels).read_for(engine, trained, True)
    )
    confusion = prediction.confusion()
    rows, precision, recall, f1 = (column.round(6) for column in confusion.figures())
    records, accuracy = run.records(), confusion.accuracy()
    records.write(name=None if run.options.json else ["accuracy"], accuracy=[round(accuracy.accuracy, 6)])
    records.write(
        label=confusion.labels,
        rows=rows,
        precision=precision,
        recall=recall,
        f1=f1,
        predicted=confusion.counts,
    )
    if page := run.page():
        from dmtool.report.svm import confusion_matrix

        confusion_matrix(page, confusion)
    tables = {"labels": confusion.labels, "confusion": confusion.counts.tolist()}
    run.finish(prediction.summary(), accuracy, tables, notes=_unknown_labels(trained, confusion))


@app.command()
@with_shared_options
def tune(
    run: "Run",
    paths: Paths,
    learning: Learning,
    table: Labelled,
    c: Annotated[str | None, Option("-C", metavar="LIST", help="Values to try, such as 0.1,1,10.")] = None,
    gamma: Annotated[
        str | None, Option(metavar="LIST", help="Values to try. Default: three near the chosen one.")
    ] = None,
    folds: Annotated[int, Option(metavar="N", help="Folds of cross-validation.")] = 5,
) -> None:
    """Choose C and gamma by cross-validation. Prints C, gamma, accuracy and its standard error for each trial.

    \b
    Example:
      dmtool svm tune train.txt --kernel rbf -C 0.1,1,10
    """
    from dmtool.jobs.svm import tune as tuning
    from dmtool.jobs.svm.train import Summary, TrainingSet

    cs, gammas = number_list(c, "-C"), number_list(gamma, "--gamma")
    settings = Settings(**asdict(learning), gamma=gammas[0] if gammas else None, seed=run.options.seed)
    engine = run.start([*paths, table.labels], [Summary, tuning.Best])
    data = TrainingSet(engine, _examples(run, paths, table, table.labels).read(engine), settings)
    trials, best = tuning.tune(data, cs, gammas, folds)
    run.records().write_rows(trials, "c", "gamma", "accuracy", "error")
    if page := run.page():
        from dmtool.report import svm as report

        report.trials(page, trials)
    used = {key: value for key, value in asdict(data.settings).items() if key not in ("c", "gamma")}
    notes = (
        [] if all(trial.converged for trial in trials) else ["Some trials had not converged; raise --epochs."]
    )
    run.finish(data.summary(), best, used, notes=notes)


def _examples(run: "Run", paths: list[str], table: Labelled, labels: str | None) -> "Examples":
    from dmtool.formats.columns import Columns
    from dmtool.jobs.svm.examples import Examples

    return Examples(
        table.inputs(run, paths), Columns(table.columns, table.id_column, table.label_column), labels
    )


def _write_weights(run: "Run", name: str, model: "Model") -> None:
    """A line a feature, then the bias. Columns that sparse data never had get zeros."""
    import numpy as np

    places, weights, bias = model.plain_weights()
    scaling, records = model.features.scaling, run.records(name)
    total = scaling.dimensions * max(len(scaling.transforms), 1)
    for start in range(0, total, 1 << 16):
        lines = np.zeros((min(1 << 16, total - start), len(bias)))
        own = slice(*places.searchsorted([start, start + len(lines)]))
        lines[places[own] - start] = weights[own]
        records.write(weights=lines)
    records.write(bias=bias[None])


def _unknown_labels(model: "Model", confusion: "Confusion | None") -> list[str]:
    unknown = confusion.labels[len(model.classes) :] if confusion else []
    return (
        [f"Rows with labels that training never saw count as wrong: {', '.join(unknown[:10])}."]
        if unknown
        else []
    )
