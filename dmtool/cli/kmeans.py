"""dmtool kmeans"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from dmtool.cli.options import Paths, with_shared_options
from dmtool.cli.tables import Table
from dmtool.errors import require
from dmtool.jobs.kmeans.settings import Method, Settings

if TYPE_CHECKING:
    from dmtool.cli.run import Run
    from dmtool.formats.vectors.read import Vectors
    from dmtool.jobs.kmeans.clusters import Clusters
    from dmtool.storage import Matrix

app = Typer(
    no_args_is_help=True,
    help="""Find representative centres of many vectors.

    \b
    Example:
      dmtool kmeans fit points.npy -k 200 -o centers.npy
    """,
)
Centres = Annotated[str, Argument(metavar="CENTRES", help="A k×d array, as `fit` writes it.")]


@app.command()
@with_shared_options
def fit(
    run: "Run",
    paths: Paths,
    table: Table,
    k: Annotated[int | None, Option("-k", metavar="N", help="The number of centres.")] = None,
    method: Annotated[Method, Option(help="How to find them.")] = Settings.method,
    max_iter: Annotated[
        int, Option(metavar="N", help="The most refining passes, or mini-batches.")
    ] = Settings.max_iter,
    init: Annotated[str | None, Option(metavar="FILE", help="Continue from these centres.")] = None,
    representatives: Annotated[
        str | None,
        Option(metavar="FILE", help="Save the row nearest to each centre, with its cluster's size."),
    ] = None,
) -> None:
    """Find k centres, and write them as .npy or as text.

    \b
    Example:
      dmtool kmeans fit points.npy -k 200 -o centers.npy
    """
    from dmtool.formats.compression import format_suffix
    from dmtool.formats.npy import write_npy
    from dmtool.jobs.kmeans import clusters

    require(k is not None or init, "give the number of centres with -k")
    engine = run.start([*paths, init], [clusters.Summary, clusters.Fitting], [representatives])
    given = _centres(run, init) if init else None
    start = None if given is None else given.matrix.load().astype(float)
    settings = Settings(
        len(start) if k is None and start is not None else k or 0, method, max_iter, run.options.seed
    )
    vectors = _vectors(run, paths, table, given.names if given else None)
    result = clusters.fit(engine, vectors, settings, start)
    centres, numbers = result.survey.centres, list(range(settings.k))
    if format_suffix(run.output) == ".npy":
        write_npy(run.file(), centres)
    else:
        run.records().write(cluster=numbers if run.options.json else None, center=centres)
    if representatives:
        rows = result.representatives()
        sizes, values = result.survey.sizes.astype(int), vectors.matrix.take(rows)
        run.records(representatives).write(
            cluster=numbers, size=sizes, row=vectors.row_names(rows), values=values
        )
    is_unfinished = result.fitting and result.fitting.converged is False
    notes = (
        [f"The centres had not converged after {max_iter} passes; raise --max-iter."] if is_unfinished else []
    )
    _finish(run, result, notes)


@app.command()
@with_shared_options
def assign(run: "Run", centres: Centres, paths: Paths, table: Table) -> None:
    """Print each row's cluster and squared distance. Its id follows, if it has one.

    \b
    Example:
      dmtool kmeans assign centers.npy points.npy
    """
    result = _assigned(run, centres, paths, table)
    records, ids = run.records(), result.vectors.ids
    for rows, labels, distances in result.assignments():
        records.write(cluster=labels, squared_distance=distances, id=None if ids is None else ids.take(rows))
    _finish(run, result)


@app.command()
@with_shared_options
def score(run: "Run", centres: Centres, paths: Paths, table: Table) -> None:
    """Print the cost: the mean squared distance to the nearest centre.

    \b
    Example:
      dmtool kmeans score centers.npy points.npy --require 'cost<20'
    """
    result = _assigned(run, centres, paths, table)
    run.records().write(cost=[result.summary().cost])
    _finish(run, result)


def _finish(run: "Run", result: "Clusters", notes: Sequence[str] = ()) -> None:
    if page := run.page():
        from dmtool.report.kmeans import draw

        draw(page, result)
    run.finish(result.summary(), result.fitting, notes=[result.vectors.note, *notes])


def _assigned(run: "Run", centres: str, paths: list[str], table: Table) -> "Clusters":
    from dmtool.jobs.kmeans import clusters

    engine = run.start([centres, *paths], [clusters.Summary])
    given = _centres(run, centres)
    return clusters.assign(
        engine, _vectors(run, paths, table, given.names), given.matrix.load().astype(float)
    )


def _vectors(run: "Run", paths: list[str], table: Table, names: tuple[str, ...] | None) -> "Vectors[Matrix]":
    from dmtool.formats.columns import Columns
    from dmtool.formats.vectors.read import read_vectors

    return read_vectors(
        run.engine, table.inputs(run, paths), Columns(table.columns, table.id_column, names=names)
    )


def _centres(run: "Run", path: str) -> "Vectors[Matrix]":
    from dmtool.formats.columns import Columns
    from dmtool.formats.inputs import Inputs
    from dmtool.formats.vectors.read import read_vectors

    return read_vectors(run.engine, Inputs((path,)), Columns())
