"""dmtool kmeans"""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from dmtool.cli.options import TABLE, Paths, command
from dmtool.jobs.kmeans.settings import Settings
from dmtool.options import VectorFormat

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
Centres = Annotated[str, Argument(metavar="CENTRES", help="A k×d array, as `fit` writes it.")]


@app.command()
@command(*TABLE, formats=VectorFormat)
def fit(
    run: "Run",
    paths: Paths,
    settings: Settings,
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
    from dmtool.api import kmeans as api
    from dmtool.io.compression import format_suffix

    is_array = format_suffix(run.output) == ".npy"
    session = run.start([*paths, init], [api.Summary, api.Fitting], [representatives], is_saved=is_array)
    found = api.fit_in(session, paths, settings, init)
    centres = found.assignment.centres
    numbers = list(range(len(centres)))
    if is_array:
        run.file().write(api.centres_npy(centres, found.vectors.selection))
    else:
        run.write(api.centres_table(centres, found.vectors.selection, run.writer().format))
    if representatives:
        rows, vectors, sizes = found.representatives(), found.vectors, found.assignment.sizes.astype(int)
        table = {
            "cluster": numbers,
            "size": sizes,
            "row": vectors.row_names(rows),
            "values": vectors.matrix.take(rows),
        }
        run.write(table, representatives)
    _finish(run, found)


@app.command()
@command(*TABLE, formats=VectorFormat)
def assign(run: "Run", centres: Centres, paths: Paths) -> None:
    """Print each row's cluster and squared distance. Its id follows, if it has one.

    \b
    Example:
      dmtool kmeans assign centers.npy points.npy
    """
    found = _assigned(run, centres, paths)
    run.write(found.assignments())
    _finish(run, found)


@app.command()
@command(*TABLE, formats=VectorFormat)
def score(run: "Run", centres: Centres, paths: Paths) -> None:
    """Print the cost: the mean squared distance to the nearest centre.

    \b
    Example:
      dmtool kmeans score centers.npy points.npy --require 'cost<20'
    """
    found = _assigned(run, centres, paths)
    run.write({"cost": [found.summary().cost]})
    _finish(run, found)


def _assigned(run: "Run", centres: str, paths: list[str]) -> "Clusters":
    from dmtool.api import kmeans as api

    return api.assign_in(run.start([centres, *paths], [api.Summary]), centres, paths)


def _finish(run: "Run", found: "Clusters") -> None:
    if page := run.page():
        from dmtool.jobs.kmeans.report import draw

        draw(page, found)
    run.finish(found.summary(), found.fitting, notes=found.notes(), read_as={"input": found.vectors.reading})
