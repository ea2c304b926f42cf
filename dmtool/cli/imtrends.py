"""dmtool imtrends"""

from collections import Counter
from dataclasses import astuple, dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option, Typer

from dmtool.cli.options import as_option, command
from dmtool.errors import require, without_secrets
from dmtool.jobs.imtrends.settings import RADIUS, Grouping, Hashing, Rank
from dmtool.wording import counted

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
    list[str], Argument(metavar="INPUT", help="WARC, ARC, WACZ or tar files, or folders of images.")
]
Folder = Annotated[
    str, Argument(metavar="FOLDER", help="A folder of trends, as `build` or `cluster` writes it.")
]
Month = Annotated[str | None, Option(metavar="YYYY-MM", help="The month to list. Default: every month.")]
AddTo = Annotated[
    str | None,
    Option(metavar="FOLDER", help="Add to this folder of trends, keeping its pictures and their numbers."),
]


@dataclass(frozen=True)
class Clusters:
    clusters: int
    added: int | None


@dataclass(frozen=True)
class Found:
    matches: int


@app.command()
@command()
def build(run: "Run", paths: Crawls, hashing: Hashing, grouping: Grouping, add_to: AddTo = None) -> None:
    """Hash and cluster a crawl, and write FOLDER/index.html.

    \b
    Example:
      dmtool imtrends build crawl/*.warc.gz -o trends/
    """
    from dmtool.api import imtrends as api

    folder, earlier = _start_folder(run, paths, add_to)
    hashing = api.hashing_for(hashing, grouping, earlier)
    _publish(run, folder, api.hash_in(run.session, paths, hashing, earlier), grouping, hashing)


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

    suffix = format_suffix(run.output)
    is_table = suffix == ".parquet" or not (run.output == "-" or run.flags.json or suffix in FORMATS)
    hashing = hashing if is_table else replace(hashing, hashes_only=True)  # No more is printed.
    crawl = api.hash_in(
        run.start(paths, [api.Counts], files_read=api.files_read, is_saved=True), paths, hashing
    )
    if is_table:
        api.write_table(run.engine, crawl.images, run.file())
    else:
        run.write(crawl.images.records())
    _draw(run, crawl)
    run.old_finish(
        f"Hashed {counted(crawl.counts.images, 'image')}{_dropped(crawl)}.",
        crawl.counts,
        hashing,
        notes=crawl.notes(),
        read_as={"crawl": crawl.reading},
    )


@app.command()
@command()
def cluster(
    run: "Run",
    paths: Annotated[list[str], Argument(metavar="TABLE", help="Tables of hashes, as `hash` writes them.")],
    grouping: Grouping,
    add_to: AddTo = None,
) -> None:
    """Cluster tables of hashes, and write FOLDER/index.html.

    \b
    Example:
      dmtool imtrends cluster old.parquet new.parquet -o trends/
    """
    from dmtool.api import imtrends as api

    folder, earlier = _start_folder(run, paths, add_to)
    _publish(run, folder, api.read_crawl(run.engine, paths, run.options, earlier), grouping)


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
    cluster: Annotated[int | None, Option(metavar="N", help="The cluster to list. Default: all.")] = None,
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
    images: Annotated[
        list[str], Argument(metavar="IMAGE", help="The pictures to look for, or folders of them.")
    ],
    radius: Annotated[int | None, as_option(RADIUS)] = None,
) -> None:
    """Print pictures' histories. Columns: month, cluster, count, hosts, distance, url; and, of several, picture.

    \b
    Example:
      dmtool imtrends search trends/ photo.jpg
    """
    from dmtool.api import imtrends as api

    store = _open(run, folder, *images)
    images = api.pictures_in(images, run.options)
    found = zip(images, api.search(folder, images, radius), strict=True)
    rows: list[dict[str, Any]] = [
        row | {"picture": without_secrets(image)} for image, history in found for row in history
    ]
    history = {
        column: [row[column] for row in rows]
        for column in (*api.SEARCH_COLUMNS, *["picture"] * (len(images) > 1))
    }
    run.write(history)
    counts: Counter[str] = Counter()
    for month, _, count in sorted({(row["month"], row["cluster"], row["count"]) for row in rows}):
        counts[month] += count
    _finish_query(run, store, "Copies per month", counts, Found(counts.total()))


def _start_folder(run: "Run", paths: list[str], add_to: str | None) -> tuple["TrendFolder", "Store | None"]:
    from dmtool.api import imtrends as api
    from dmtool.locations import is_url

    require((run.output != "-") != bool(add_to), "name the output folder with -o, or else with --add-to")
    name, run.output = add_to or run.output, "-"
    require(not is_url(name), f"cannot write {name}: outputs must be local")
    run.start(paths, [api.Counts, Clusters], files_read=api.files_read)
    folder, earlier = api.open_folder(run, name, bool(add_to))
    run.before_commit = folder.commit
    return folder, earlier


def _publish(
    run: "Run", folder: "TrendFolder", crawl: "Crawl", grouping: Grouping, hashing: Hashing | None = None
) -> None:
    from dmtool.api import imtrends as api

    published = api.publish(run.engine, crawl, grouping, folder)
    _draw(run, crawl)
    notes = [*crawl.notes(), *published.notes, f"The page is {folder.path / 'index.html'}"]
    found = f"{counted(published.clusters, 'picture')} among {counted(crawl.counts.images, 'image')}"
    run.old_finish(
        f"Found {found}{_dropped(crawl)}."
        if published.added is None
        else f"Added {counted(published.added, 'image')}, for {found}.",
        crawl.counts,
        Clusters(published.clusters, published.added),
        hashing,
        published.grouping,
        notes=notes,
        read_as={"crawl": crawl.reading},
    )


def _dropped(crawl: "Crawl") -> str:
    count = sum(astuple(crawl.counts.dropped))
    return f", and dropped {count:,}" * bool(count)


def _draw(run: "Run", crawl: "Crawl") -> None:
    if page := run.page():
        from dmtool.jobs.imtrends.report import draw

        draw(page, crawl)


def _open(run: "Run", folder: str, *images: str) -> "Store":
    from dmtool.api import imtrends as api

    run.start([folder, *images], [api.Summary, Found if images else None])
    return api.Store(folder)


def _finish_query(
    run: "Run", store: "Store", title: str, counts: dict[str, int], found: Found | None = None
) -> None:
    if page := run.page():
        from dmtool.jobs.imtrends.report import by_month

        by_month(page, title, counts)
    summary = store.summary()
    result = (
        f"The folder has {counted(summary.clusters, 'picture')} among {counted(summary.images, 'image')}."
    )
    if found:
        result = (
            f"Found {counted(found.matches, 'copy', 'copies')}."
            if found.matches
            else "The crawl has no such picture."
        )
    run.old_finish(result, summary, found)
