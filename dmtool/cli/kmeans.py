"""The commands of `dmtool kmeans`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from dmtool.cli.options import TABLE_FIELDS, Paths, Without, as_option, command, number_list
from dmtool.errors import require
from dmtool.jobs.kmeans.settings import DEFAULT_TOP, K_FLAG, METRIC_FLAG, Metric, Settings
from dmtool.options import VectorFormat

if TYPE_CHECKING:
    from dmtool.cli.run import Run

app = Typer(
    no_args_is_help=True,
    help="""Find representative centres of many vectors.

    \b
    Example:
      dmtool kmeans fit points.npy -k 200 -o centers.npy
    """,
)
Centres = Annotated[str, Argument(metavar="CENTRES", help="A model or a k×d array, as `fit` writes them.")]
MetricOption = Annotated[Metric | None, as_option(METRIC_FLAG, "metric")]


@app.command()
@command(*TABLE_FIELDS, "text_column", "weight_column", "keep_columns", formats=VectorFormat)
def fit(
    run: "Run",
    paths: Paths,
    settings: Annotated[Settings, Without("k")],
    k: Annotated[str | None, as_option(K_FLAG)] = None,
    init: Annotated[str | None, Option(metavar="FILE", help="Continue from these centres.")] = None,
    representatives: Annotated[
        str | None,
        Option(metavar="FILE", help="Save each cluster's most central row, with its size."),
    ] = None,
) -> None:
    """Find k centres, and write them as a model (.npz), as .npy or as a table.
    With several k, it prints the k, cost and silhouette of each, and -o gets the best.

    \b
    Example:
      dmtool kmeans fit points.npy -k 200 -o centers.npy
    """
    from dmtool.api import kmeans
    from dmtool.io.compression import format_suffix
    from dmtool.io.output import STDOUT
    from dmtool.io.records import table_of

    settings = replace(settings, k=number_list(k, "-k"))  # type: ignore[arg-type]  # Settings refuses fractions.
    require(
        representatives or not run.options.keep_columns,
        "--keep-columns needs --representatives here; `assign` gives every row",
    )
    suffix = format_suffix(run.output)
    saves_model = suffix in (".npy", ".npz")
    prints_trials = len(settings.ks) > 1
    # The trials take standard output, so a table of centres is then written only to a file.
    writes_table = not saves_model and not (prints_trials and run.output == STDOUT)
    other_outputs = [representatives]
    if prints_trials and run.output != STDOUT:
        other_outputs.append(STDOUT)

    summaries = [kmeans.Summary, kmeans.Fitting]
    session = run.start(
        [*paths, init], summaries, other_outputs, kmeans.files_read, has_own_format=saves_model
    )
    table_output = run.writer() if writes_table else None
    result = kmeans.fit(paths, settings, init=init, output=table_output, session=session)

    if prints_trials:
        run.write(table_of(result.trials, "k", "cost", "silhouette"), STDOUT)
    if saves_model:
        run.file().write(result.model.to_bytes() if suffix == ".npz" else result.model.to_npy())
    if representatives:
        run.write(result.representatives(run.writer(representatives).format), representatives)
    run.finish(result.outcome)


@app.command()
@command(*TABLE_FIELDS, "keep_columns", formats=VectorFormat)
def assign(run: "Run", centres: Centres, paths: Paths, metric: MetricOption = None) -> None:
    """Print each row's cluster and its squared or cosine distance. Its id or the kept columns follow.

    \b
    Example:
      dmtool kmeans assign centers.npy points.npy
    """
    from dmtool.api import kmeans

    session = run.start([centres, *paths], [kmeans.Summary], list_folder=kmeans.files_read)
    result = kmeans.assign(centres, paths, metric=metric, session=session)
    run.write(result.records())
    run.finish(result.outcome)


@app.command()
@command(*TABLE_FIELDS, "weight_column", formats=VectorFormat)
def score(run: "Run", centres: Centres, paths: Paths, metric: MetricOption = None) -> None:
    """Print the cost: the mean squared or cosine distance to the nearest centre.

    \b
    Example:
      dmtool kmeans score centers.npy points.npy --require 'cost<20'
    """
    from dmtool.api import kmeans

    session = run.start([centres, *paths], [kmeans.Summary], list_folder=kmeans.files_read)
    result = kmeans.score(centres, paths, metric=metric, session=session)
    run.write({"cost": [result.cost]})
    run.finish(result.outcome)


@app.command()
@command(*TABLE_FIELDS, "weight_column", formats=VectorFormat)
def explain(
    run: "Run",
    centres: Centres,
    paths: Paths,
    top: Annotated[int, Option(metavar="N", help="The most features for each cluster.")] = DEFAULT_TOP,
    metric: MetricOption = None,
) -> None:
    """Print the features or words that set each cluster apart.
    A line has the cluster, its size, a feature, and that feature's mean there and over all the rows.

    \b
    Example:
      dmtool kmeans explain model.npz customers.csv --top 3
    """
    from dmtool.api import kmeans

    session = run.start([centres, *paths], [kmeans.Summary], list_folder=kmeans.files_read)
    result = kmeans.explain(centres, paths, top=top, metric=metric, session=session)
    run.write(result.table())
    run.finish(result.outcome)
