"""dmtool kmeans"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from dmtool.cli.options import TABLE, Paths, Without, as_option, command, number_list
from dmtool.errors import require
from dmtool.jobs.kmeans.settings import METRIC, K, Metric, Settings
from dmtool.options import VectorFormat
from dmtool.wording import counted

if TYPE_CHECKING:
    from dmtool.api.kmeans import Clusters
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
MetricOption = Annotated[Metric | None, as_option(METRIC, "metric")]


@app.command()
@command(*TABLE, "text_column", "weight_column", "keep_columns", formats=VectorFormat)
def fit(
    run: "Run",
    paths: Paths,
    settings: Annotated[Settings, Without("k")],
    k: Annotated[str | None, as_option(K)] = None,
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
    from dmtool.api import kmeans as api
    from dmtool.io.compression import format_suffix
    from dmtool.io.records import table_of

    settings, suffix = replace(settings, k=number_list(k, "-k")), format_suffix(run.output)  # type: ignore[arg-type]
    is_saved, is_search = suffix in (".npy", ".npz"), len(settings.ks) > 1
    require(
        representatives or not run.options.keep_columns,
        "--keep-columns needs --representatives here; `assign` gives every row",
    )
    writes = [representatives, *["-"] * (is_search and run.output != "-")]
    found = api.fit_in(
        run.start([*paths, init], [api.Summary, api.Fitting], writes, is_saved=is_saved),
        paths,
        settings,
        init,
    )
    model, note = found.model, None
    if is_search:
        run.write(table_of(found.trials, "k", "cost", "silhouette"), "-")
    if is_saved:
        run.file().write(model.to_bytes() if suffix == ".npz" else model.to_npy())
    elif not (is_search and run.output == "-"):
        run.write(api.centres_table(model, run.writer().format))
        note = (
            None
            if model.is_plain
            else "A table of centres lacks their metric, scaling and encoding; for `assign`, save -o NAME.npz."
        )
    if representatives:
        run.write(api.representatives_table(found, run.writer(representatives).format), representatives)
    _finish(run, found, note)


@app.command()
@command(*TABLE, "keep_columns", formats=VectorFormat)
def assign(run: "Run", centres: Centres, paths: Paths, metric: MetricOption = None) -> None:
    """Print each row's cluster and its squared or cosine distance. Its id or the kept columns follow.

    \b
    Example:
      dmtool kmeans assign centers.npy points.npy
    """
    from dmtool.api.kmeans import assignments

    found = _assigned(run, centres, paths, metric)
    run.write(assignments(found))
    _finish(run, found)


@app.command()
@command(*TABLE, "weight_column", formats=VectorFormat)
def score(run: "Run", centres: Centres, paths: Paths, metric: MetricOption = None) -> None:
    """Print the cost: the mean squared or cosine distance to the nearest centre.

    \b
    Example:
      dmtool kmeans score centers.npy points.npy --require 'cost<20'
    """
    found = _assigned(run, centres, paths, metric)
    run.write({"cost": [found.summary().cost]})
    _finish(run, found)


def _assigned(run: "Run", centres: str, paths: list[str], metric: Metric | None) -> "Clusters":
    from dmtool.api import kmeans as api

    return api.assign_in(run.start([centres, *paths], [api.Summary]), centres, paths, metric)


def _finish(run: "Run", found: "Clusters", note: str | None = None) -> None:
    if page := run.page():
        from dmtool.jobs.kmeans.report import draw

        draw(page, found)
    summary = found.summary()
    clusters = (
        f"{counted(summary.rows, 'row')} in {counted(summary.k, 'cluster')}, at a cost of {summary.cost:.6g}."
    )
    run.old_finish(
        f"Put {clusters}",
        summary,
        found.fitting,
        notes=[*found.notes(), note],
        read_as={"input": found.vectors.reading},
    )
