"""dmtool svm"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from dmtool.cli.options import TABLE, Paths, Without, command, number_list
from dmtool.errors import require
from dmtool.jobs.svm.settings import Settings
from dmtool.options import VectorFormat
from dmtool.wording import counted

if TYPE_CHECKING:
    from dmtool.api.svm import Confusion
    from dmtool.cli.run import Run

app = Typer(
    no_args_is_help=True,
    help="""Classify vectors with linear and kernel support vector machines.

    \b
    Example:
      dmtool svm train train.txt -o model.npz --kernel rbf --test test.txt
    """,
)
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model, as `train` saves it.")]
Labels = Annotated[
    str | None, Option(metavar="FILE", help="A file of labels, as text or .npy, if the input has none.")
]
reads_examples = command(*TABLE, "label_column", formats=VectorFormat)
learns_examples = command(*TABLE, "label_column", "text_column", formats=VectorFormat)


@app.command()
@learns_examples
def train(
    run: "Run",
    paths: Paths,
    settings: Settings,
    labels: Labels = None,
    test: Annotated[str | None, Option(metavar="FILE", help="Score the model on these rows.")] = None,
    test_labels: Annotated[str | None, Option(metavar="FILE", help="A file of labels for --test.")] = None,
    holdout: Annotated[
        float | None,
        Option(metavar="SHARE", help="Keep this share of each class out of training, and score on it."),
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
    from dmtool.api import svm as api

    require(run.flags.output or test or holdout is not None or weights, "name the model's file with -o")
    require(not weights or settings.kernel == "linear", "--weights needs --kernel linear")
    require(test or not test_labels, "--test-labels needs --test")
    require(test_labels or not (test and labels), "--test with --labels needs --test-labels")
    summaries = api.Summary, api.Convergence, api.Accuracy if test or holdout else None
    session = run.start([*paths, labels, test, test_labels], summaries, [weights], is_saved=True)
    training, tested = api.train_in(session, paths, labels, settings, test, test_labels, holdout)
    model, data = training.model, training.data
    if run.flags.output:
        run.file().write(model.to_bytes())
    for table in (
        model.weight_tables("bias" if run.writer(weights).format == "jsonl" else "weights") if weights else ()
    ):
        run.write(table, weights)
    confusion = tested.confusion() if tested else None
    if page := run.page():
        from dmtool.jobs.svm import report

        report.learning_curve(page, training.curve)
        shown = confusion or api.Prediction(run.engine, model, data.vectors).confusion()
        report.confusion_matrix(page, shown, f" of the {'test' if tested else 'training'} rows")
    notes = [
        *training.notes(),
        *(tested.notes if tested and test else ()),
        *(confusion.notes() if confusion else ()),
    ]
    summary = data.summary()
    result = f"Trained on {counted(summary.rows, 'row')} of {summary.classes:,} classes"
    run.old_finish(
        f"{result}; {_right(confusion, 'held-out row' if holdout else 'test row')}."
        if confusion
        else f"{result}.",
        summary,
        confusion and confusion.accuracy(),
        data.settings,
        {"held_out_rows": len(data.held_out)} if holdout else None,
        training.convergence,
        notes=notes,
        read_as={"input": data.vectors.reading, "test": tested.vectors.reading if tested and test else None},
    )


@app.command()
@command(*TABLE, "label_column", "keep_columns", formats=VectorFormat)
def predict(
    run: "Run",
    model: ModelPath,
    paths: Paths,
    labels: Labels = None,
    scores: Annotated[
        bool, Option("--scores", help="Add each class's score, or with two classes the second's.")
    ] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add each class's calibrated probability.")
    ] = False,
) -> None:
    """Print each row's label. Labels in the input are ignored.

    \b
    Example:
      dmtool svm predict model.npz test.txt --scores
    """
    from dmtool.api import svm as api

    session = run.start([model, *paths, labels], [api.Summary])
    loaded, wanted = api.load(model), api.Wanted(scores, probabilities)
    wanted.check(loaded)
    prediction: Any = api.stream_in(session, loaded, paths) if run.output == "-" and not labels else None
    if prediction:
        for table, gaps in prediction.tables(wanted):
            run.writer().write(table, gaps)
    else:
        prediction = api.predict_in(session, loaded, paths, labels, needs_labels=False)
        run.write(prediction.records(wanted))
    if page := run.page():
        from dmtool.jobs.svm.report import predicted_classes

        predicted_classes(page, prediction.model.classes, prediction.counts.tolist())
    run.old_finish(
        f"Labelled {counted(prediction.summary().rows, 'row')}.",
        prediction.summary(),
        {"labels": prediction.model.classes},
        notes=prediction.notes,
        read_as={"input": prediction.reading},
    )


@app.command()
@reads_examples
def score(run: "Run", model: ModelPath, paths: Paths, labels: Labels = None) -> None:
    """Print the accuracy. Then for each class: label, rows, precision, recall, F1, and its confusion matrix row.

    \b
    Example:
      dmtool svm score model.npz test.txt --require 'accuracy>=0.9'
    """
    from dmtool.api import svm as api

    session = run.start([model, *paths, labels], [api.Summary, api.Accuracy])
    prediction = api.predict_in(session, api.load(model), paths, labels)
    confusion = prediction.confusion()
    accuracy, figures = confusion.accuracy(), (column.round(6) for column in confusion.figures())
    if (format := run.writer().format) in ("tsv", "jsonl"):  # The others hold one table.
        run.write(
            {"name": ["accuracy"] if format == "tsv" else None, "accuracy": [round(accuracy.accuracy, 6)]}
        )
    by_class = dict(zip(("rows", "precision", "recall", "f1"), figures, strict=True))
    run.write({"label": confusion.labels, **by_class, "predicted": confusion.counts})
    if page := run.page():
        from dmtool.jobs.svm.report import confusion_matrix

        confusion_matrix(page, confusion)
    tables = {"labels": confusion.labels, "confusion": confusion.counts.tolist()}
    run.old_finish(
        f"{_right(confusion, 'row')}.",
        prediction.summary(),
        accuracy,
        tables,
        notes=[*prediction.notes, *confusion.notes()],
        read_as={"input": prediction.vectors.reading},
    )


@app.command()
@learns_examples
def tune(
    run: "Run",
    paths: Paths,
    settings: Annotated[Settings, Without("c", "gamma")],
    labels: Labels = None,
    c: Annotated[
        str | None, Option("-C", metavar="LIST", help="The values of C to try, such as 0.1,1,10.")
    ] = None,
    gamma: Annotated[
        str | None,
        Option(metavar="LIST", help="The values of gamma to try. Default: three near the chosen one."),
    ] = None,
    folds: Annotated[int, Option(metavar="N", help="The number of folds in cross-validation.")] = 5,
) -> None:
    """Choose C and gamma by cross-validation. Prints C, gamma, accuracy and its standard error for each trial.
    With -o NAME.npz, it also trains on all the rows with the best values, and saves that model.

    \b
    Example:
      dmtool svm tune train.txt --kernel rbf -C 0.1,1,10
    """
    from dmtool.api import svm as api
    from dmtool.io.compression import format_suffix
    from dmtool.io.records import table_of

    cs, gammas = number_list(c, "-C"), number_list(gamma, "--gamma")
    is_saved = format_suffix(run.output) == ".npz"
    session = run.start([*paths, labels], [api.Summary, api.Best], ["-"] * is_saved, is_saved=is_saved)
    data, trials, best = api.tune_in(session, paths, labels, settings, cs, gammas, folds)
    run.write(table_of(trials, "c", "gamma", "accuracy", "error"), "-" if is_saved else None)
    training = api.refit(data, best) if is_saved else None
    if training:
        run.file().write(training.model.to_bytes())
    if page := run.page():
        from dmtool.jobs.svm import report

        report.trials(page, trials)
    used = {key: value for key, value in asdict(data.settings).items() if key not in ("c", "gamma")}
    notes = (
        [] if all(trial.converged for trial in trials) else ["Some trials had not converged; raise --epochs."]
    )
    notes += training.notes() if training else data.vectors.notes
    chosen = f"C = {best.best_c:g}" + (f" with gamma = {best.best_gamma:g}" if best.best_gamma else "")
    result = (
        f"{chosen} is the best of {counted(len(trials), 'trial')}, with an accuracy of {best.accuracy:.1%}."
    )
    run.old_finish(result, data.summary(), best, used, notes=notes, read_as={"input": data.vectors.reading})


@app.command()
@command()
def explain(
    run: "Run",
    model: ModelPath,
    top: Annotated[int, Option(metavar="N", help="How many features to print for each class.")] = 20,
) -> None:
    """Print a linear model's heaviest features. Columns: feature, weight, label and per_unit.

    \b
    Example:
      dmtool svm explain model.npz --top 10
    """
    from dmtool.api import svm as api

    run.start([model], [])
    loaded = api.load(model)
    run.write(api.explain(loaded, top))
    run.old_finish(
        f"The model weighs {counted(loaded.features.width, 'feature')}.",
        {"features": loaded.features.width, "classes": len(loaded.classes)},
    )


def _right(confusion: "Confusion", row: str) -> str:
    return f"{confusion.accuracy().accuracy:.1%} of {counted(int(confusion.counts.sum()), row)} are labelled right"
