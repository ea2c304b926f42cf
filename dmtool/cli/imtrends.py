"""The commands of `dmtool imtrends`. Each imports the API only when it runs, which keeps --help quick."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from dmtool.cli.options import as_option, command, with_wildcards_expanded
from dmtool.errors import require
from dmtool.jobs.imtrends.settings import RADIUS_FLAG, Grouping, Hashing, Rank

if TYPE_CHECKING:
    from dmtool.api.imtrends import TrendFolder
    from dmtool.cli.run import Run

app = Typer(
    no_args_is_help=True,
    help="""Find each month's hottest images in a web crawl, and show them in a page.

    \b
    Example:
      dmtool imtrends build crawl/*.warc.gz -o trends/
    """,
)
Crawls = Annotated[
    list[str],
    Argument(
        metavar="INPUT",
        callback=with_wildcards_expanded,
        help="WARC, ARC, WACZ, tar or Parquet files, or folders of images.",
    ),
]
Folder = Annotated[
    str, Argument(metavar="FOLDER", help="A folder of trends, as `build` or `cluster` writes it.")
]
Month = Annotated[str | None, Option(metavar="YYYY-MM", help="The month to list. Default: every month.")]
AddTo = Annotated[
    str | None,
    Option(metavar="FOLDER", help="Add to this folder of trends, keeping its pictures and their numbers."),
]


@app.command()
@command()
def build(run: "Run", paths: Crawls, hashing: Hashing, grouping: Grouping, add_to: AddTo = None) -> None:
    """Hash and cluster a crawl, and write FOLDER/index.html.

    \b
    Example:
      dmtool imtrends build crawl/*.warc.gz -o trends/
    """
    from dmtool.api import imtrends

    folder = _start_with_folder(run, paths, add_to)
    run.finish(imtrends.build(paths, folder, hashing, grouping, session=run.session).outcome)


@app.command("hash")
@command()
def hash_images(run: "Run", paths: Crawls, hashing: Hashing) -> None:
    """Hash a crawl's images. -o saves a Parquet table; else it prints url, month, width, height, ahash and phash.

    \b
    Example:
      dmtool imtrends hash crawl/*.warc.gz -o hashes.parquet
    """
    from dmtool.api import imtrends

    session = run.start(paths, [imtrends.Counts], list_folder=imtrends.files_read, has_own_format=True)
    run.finish(imtrends.hash(paths, run.file(), hashing, as_json=run.flags.json, session=session).outcome)


@app.command()
@command()
def cluster(
    run: "Run",
    paths: Annotated[
        list[str],
        Argument(
            metavar="TABLE", callback=with_wildcards_expanded, help="Tables of hashes, as `hash` writes them."
        ),
    ],
    grouping: Grouping,
    add_to: AddTo = None,
) -> None:
    """Cluster tables of hashes, and write FOLDER/index.html.

    \b
    Example:
      dmtool imtrends cluster old.parquet new.parquet -o trends/
    """
    from dmtool.api import imtrends

    folder = _start_with_folder(run, paths, add_to)
    run.finish(imtrends.cluster(paths, folder, grouping, session=run.session).outcome)


@app.command()
@command()
def top(
    run: "Run",
    folder: Folder,
    month: Month = None,
    rank: Annotated[
        Rank, Option(help="Rank by copies, by distinct hosts, or by the gain in copies.")
    ] = "count",
    limit: Annotated[
        int, Option("--limit", "-n", metavar="N", help="How many pictures to print for each month.")
    ] = 10,
) -> None:
    """Print each month's top pictures. Columns: month, cluster, count, hosts, rising, url, width and height.

    \b
    Example:
      dmtool imtrends top trends/ --month 2014-03 --rank hosts
    """
    from dmtool.api import imtrends

    run.start([folder], [imtrends.Summary])
    run.finish(imtrends.top(folder, month, rank, limit, output=run.writer()).outcome)


@app.command()
@command()
def members(
    run: "Run",
    folder: Folder,
    month: Month = None,
    cluster: Annotated[int | None, Option(metavar="N", help="The cluster to list. Default: all.")] = None,
) -> None:
    """Print each image's url, month and cluster.

    \b
    Example:
      dmtool imtrends members trends/ --cluster 0
    """
    from dmtool.api import imtrends

    run.start([folder], [imtrends.Summary])
    run.finish(imtrends.members(folder, month, cluster, output=run.writer()).outcome)


@app.command()
@command()
def search(
    run: "Run",
    folder: Folder,
    images: Annotated[
        list[str],
        Argument(
            metavar="IMAGE",
            callback=with_wildcards_expanded,
            help="The pictures to look for, or folders of them.",
        ),
    ],
    radius: Annotated[int | None, as_option(RADIUS_FLAG)] = None,
) -> None:
    """Print pictures' histories. Columns: month, cluster, count, hosts, distance, url; and, of several, picture.

    \b
    Example:
      dmtool imtrends search trends/ photo.jpg
    """
    from dmtool.api import imtrends

    session = run.start([folder, *images], [imtrends.Summary, imtrends.SearchFigures])
    run.finish(imtrends.search(folder, images, radius, output=run.writer(), session=session).outcome)


def _start_with_folder(run: "Run", paths: list[str], add_to: str | None) -> "TrendFolder":
    """Start a run whose output is a folder of trends, which appears only once its other outputs are ready."""
    from dmtool.api import imtrends
    from dmtool.io.output import STDOUT

    has_output = run.output != STDOUT
    has_exactly_one_folder = has_output != bool(add_to)
    require(has_exactly_one_folder, "name the output folder with -o, or else with --add-to")
    name = add_to or run.output
    run.output = STDOUT  # Otherwise the run would take the folder for a file of records.
    run.start(paths, [imtrends.Counts, imtrends.ClusterFigures], list_folder=imtrends.files_read)
    folder = run.enter_context(imtrends.open_folder(name, add=bool(add_to)))
    run.before_commit = folder.commit
    run.gated_folder = add_to
    return folder
