"""dmtool imtrends"""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from dmtool.cli.options import as_option, command
from dmtool.errors import require
from dmtool.jobs.imtrends.settings import RADIUS, Grouping, Hashing, Rank

if TYPE_CHECKING:
    from dmtool.api.imtrends import Crawl, Store, TrendFolder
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
    list[str], Argument(metavar="INPUT", help="WARC, ARC or WACZ files, or folders of images.")
]
Folder = Annotated[str, Argument(metavar="FOLDER", help="As `build` or `cluster` writes it.")]
Month = Annotated[str | None, Option(metavar="YYYY-MM", help="Default: every month.")]


@dataclass(frozen=True)
class Clusters:
    clusters: int


@dataclass(frozen=True)
class Found:
    matches: int


@app.command()
@command()
def build(run: "Run", paths: Crawls, hashing: Hashing, grouping: Grouping) -> None:
    """Hash and cluster a crawl, and write FOLDER/index.html.

    \b
    Example:
      dmtool imtrends build crawl/*.warc.gz -o trends/
    """
    from dmtool.api import imtrends as api

    folder = _start_folder(run, paths)
    _publish(run, folder, api.hash_in(run.session, paths, hashing), grouping, hashing)


@app.command("hash")
@command()
def hash_images(run: "Run", paths: Crawls, hashing: Hashing) -> None:
    """Hash a crawl's images. -o saves a Parquet table; else it prints url, month, width, height, ahash and phash.

    \b
    Example:
      dmtool imtrends hash crawl/*.warc.gz -o hashes.parquet
    """
    from dmtool.api import imtrends as api
    from dmtool.io.compression import format_suffix
    from dmtool.io.records import FORMATS

    crawl = api.hash_in(
        run.start(paths, [api.Counts], files_read=api.files_read, is_saved=True), paths, hashing
    )
    suffix = format_suffix(run.output)
    is_text = run.output == "-" or run.flags.json or suffix in FORMATS
    if suffix == ".parquet" or not is_text:
        api.write_table(run.engine, crawl.images, run.file())
    else:
        run.write(crawl.images.records())
    _draw(run, crawl)
    run.finish(crawl.counts, hashing, notes=crawl.notes(), read_as={"crawl": crawl.reading})


@app.command()
@command()
def cluster(
    run: "Run",
    paths: Annotated[list[str], Argument(metavar="TABLE", help="As `hash` writes them.")],
    grouping: Grouping,
) -> None:
    """Cluster tables of hashes, and write FOLDER/index.html.

    \b
    Example:
      dmtool imtrends cluster old.parquet new.parquet -o trends/
    """
    from dmtool.api import imtrends as api

    folder = _start_folder(run, paths)
    _publish(run, folder, api.read_crawl(run.engine, paths, run.options), grouping)


@app.command()
@command()
def top(
    run: "Run",
    folder: Folder,
    month: Month = None,
    rank: Annotated[Rank, Option(help="By copies, by distinct hosts, or by the gain in copies.")] = "count",
    limit: Annotated[int, Option("--limit", "-n", metavar="N", help="Pictures a month.")] = 10,
) -> None:
    """Print each month's top pictures. Columns: month, cluster, count, hosts, rising, url, width and height.

    \b
    Example:
      dmtool imtrends top trends/ --month 2014-03 --rank hosts
    """
    store = _open(run, folder)
    for columns in store.top(month, rank, limit):
        run.write(columns)
    _finish_query(run, store, "Images per month", store.about["months"])


@app.command()
@command()
def members(
    run: "Run",
    folder: Folder,
    month: Month = None,
    cluster: Annotated[int | None, Option(metavar="N", help="Default: all.")] = None,
) -> None:
    """Print each image's url, month and cluster.

    \b
    Example:
      dmtool imtrends members trends/ --cluster 0
    """
    store = _open(run, folder)
    for columns in store.members(month, cluster):
        run.write(columns)
    _finish_query(run, store, "Images per month", store.about["months"])


@app.command()
@command()
def search(
    run: "Run",
    folder: Folder,
    image: Annotated[str, Argument(metavar="IMAGE", help="The picture to look for.")],
    radius: Annotated[int | None, as_option(RADIUS)] = None,
) -> None:
    """Print a picture's history. Columns: month, cluster, count, hosts, distance and url.

    \b
    Example:
      dmtool imtrends search trends/ photo.jpg
    """
    from dmtool.api import imtrends as api

    store = _open(run, folder, image)
    history = api.history(store, image, radius)
    run.write(history)
    counts: Counter[str] = Counter()
    for month, count in sorted(zip(history["month"], history["count"], strict=True)):
        counts[month] += count
    _finish_query(run, store, "Copies per month", counts, Found(counts.total()))


def _start_folder(run: "Run", paths: list[str]) -> "TrendFolder":
    from dmtool.api import imtrends as api
    from dmtool.locations import is_url

    require(run.output != "-", "name the output folder with -o")
    require(not is_url(run.output), f"cannot write {run.output}: outputs must be local")
    name, run.output = run.output, "-"
    run.start(paths, [api.Counts, Clusters], files_read=api.files_read)
    folder = run.enter_context(api.TrendFolder(name))
    run.before_commit = folder.commit
    return folder


def _publish(
    run: "Run", folder: "TrendFolder", crawl: "Crawl", grouping: Grouping, hashing: Hashing | None = None
) -> None:
    from dmtool.api import imtrends as api

    published = api.publish(run.engine, crawl, grouping, folder)
    _draw(run, crawl)
    notes = [*crawl.notes(), *published.notes(), f"The page is {folder.path / 'index.html'}"]
    run.finish(
        crawl.counts,
        Clusters(published.clusters),
        hashing,
        grouping.used(),
        notes=notes,
        read_as={"crawl": crawl.reading},
    )


def _draw(run: "Run", crawl: "Crawl") -> None:
    if page := run.page():
        from dmtool.jobs.imtrends.report import draw

        draw(page, crawl)


def _open(run: "Run", folder: str, image: str | None = None) -> "Store":
    from dmtool.api import imtrends as api

    run.start([folder, image], [api.Summary, Found if image else None])
    return api.Store(folder)


def _finish_query(
    run: "Run", store: "Store", title: str, counts: dict[str, int], found: Found | None = None
) -> None:
    if page := run.page():
        from dmtool.jobs.imtrends.report import by_month

        by_month(page, title, counts)
    run.finish(
        store.summary(),
        found,
        notes=["The crawl has no such picture." if found and not found.matches else None],
    )
