"""The commands of `dmtool svm`. Each imports the API only when it runs, so that --help stays quick."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from dmtool.cli.options import TABLE_FIELDS, Paths, Without, command, number_list
from dmtool.errors import require
from dmtool.jobs.svm.settings import Settings
from dmtool.options import VectorFormat

if TYPE_CHECKING:
    from dmtool.cli.run import Run

app = Typer(
    no_args_is_help=True,
    help="""Predict classes, numbers or sets of labels with linear and kernel support vector machines.

    \b
    Example:
      dmtool svm train train.txt -o model.npz --kernel rbf --test test.txt
    """,
)
ModelPath = Annotated[str, Argument(metavar="MODEL", help="A model, as `train` saves it.")]
Labels = Annotated[
    str | None, Option(metavar="FILE", help="A file of labels, as text or .npy, if the input has none.")
]
Threshold = Annotated[
    float | None,
    Option(
        metavar="T",
        help="Give the positive class, or each label, from this probability on. Default: the model's own rule.",
    ),
]

# These fields of Options are flags of the commands that train.
TRAINING_FIELDS = (
    *TABLE_FIELDS,
    "label_column",
    "keep_labels",
    "text_column",
    "weight_column",
    "group_column",
    "time_column",
)


@app.command()
@command(*TRAINING_FIELDS, formats=VectorFormat)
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
        str | None,
        Option(metavar="FILE", help="Also save a linear model's weights; a .csv names each feature."),
    ] = None,
) -> None:
    """Train a model, and save it with -o.

    \b
    Example:
      dmtool svm train train.txt -o model.npz --test test.txt
    """
    from dmtool.api import svm as api

    is_tested = bool(test) or holdout is not None
    require(run.flags.output or is_tested or weights, "name the model's file with -o")
    require(not weights or settings.kernel == "linear", "--weights needs --kernel linear")
    summaries = [
        api.Summary,
        api.Convergence,
        api.Decision,
        api.FIGURES[settings.task] if is_tested else None,
    ]
    session = run.start([*paths, labels, test, test_labels], summaries, [weights], has_own_format=True)

    model = api.train(
        paths, labels, settings, test=test, test_labels=test_labels, holdout=holdout, session=session
    )

    if run.flags.output:
        run.file().write(model.to_bytes())
    if weights:
        plain = api.PlainWeights.of(model)
        weights_format = run.writer(weights).format
        if weights_format.holds_one_table:
            tables = plain.named_tables()
        else:
            # The bias is the last record. JSON can give it a key of its own, but plain text has no keys.
            tables = plain.tables("bias" if weights_format.has_keyed_records else "weights")
        for table in tables:
            run.write(table, weights)
    run.finish(model.outcome)


@app.command()
@command(*TABLE_FIELDS, "label_column", "keep_columns", formats=VectorFormat)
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
    threshold: Threshold = None,
) -> None:
    """Print each row's label, labels or number. Labels in the input are ignored.

    \b
    Example:
      dmtool svm predict model.npz test.txt --scores
    """
    from dmtool.api import svm as api

    session = run.start([model, *paths, labels], [api.Summary, api.Decision])
    written = api.predict(
        model,
        paths,
        output=run.writer(),
        labels=labels,
        scores=scores,
        probabilities=probabilities,
        threshold=threshold,
        session=session,
    )
    run.finish(written.outcome)


@app.command()
@command(*TABLE_FIELDS, "label_column", formats=VectorFormat)
def score(
    run: "Run", model: ModelPath, paths: Paths, labels: Labels = None, threshold: Threshold = None
) -> None:
    """Print the accuracy. Then for each class: label, rows, precision, recall, F1, and its confusion matrix row.
    A multi-label model has its micro-F1 first, and a regression only its R², RMSE and MAE.

    \b
    Example:
      dmtool svm score model.npz test.txt --require 'accuracy>=0.9'
    """
    from dmtool.api import svm as api

    session = run.start([model, *paths, labels], [api.Summary, api.Decision, *api.FIGURES.values()])
    result = api.score(model, paths, labels, threshold=threshold, session=session)
    output_format = run.writer().format
    has_classes = bool(result.summary.classes)
    # The headline has other columns than the classes do, so a format that holds only one table goes without it.
    if not (output_format.holds_one_table and has_classes):
        # Where no header says what a number is, a word before it does.
        run.write(result.headline_table(is_named=not output_format.has_column_names))
    if has_classes:
        run.write(result.class_records())
    run.finish(result.outcome)


@app.command()
@command(*TRAINING_FIELDS, formats=VectorFormat)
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
    """Choose C and gamma by cross-validation. Prints C, gamma, the --metric and its standard error for each trial.
    With -o NAME.npz, it also trains on all the rows with the best values, and saves that model.

    \b
    Example:
      dmtool svm tune train.txt --kernel rbf -C 0.1,1,10
    """
    from dmtool.api import svm as api
    from dmtool.io.compression import format_suffix

    cs = number_list(c, "-C")
    gammas = number_list(gamma, "--gamma")
    # If -o names a model, the trials go to standard output.
    saves_model = format_suffix(run.output) == ".npz"
    trials_output = "-" if saves_model else None
    summaries = [api.Summary, api.Best, api.Decision, api.FIGURES[settings.task]]
    session = run.start([*paths, labels], summaries, [trials_output], has_own_format=saves_model)

    tuning = api.tune(
        paths, labels, settings, c=cs, gamma=gammas, folds=folds, refit=saves_model, session=session
    )
    run.write(tuning.table(), trials_output)
    if tuning.model:
        run.file().write(tuning.model.to_bytes())
    run.finish(tuning.outcome)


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
    explanation = api.explain(model, top)
    run.write(explanation)
    run.finish(explanation.outcome)
