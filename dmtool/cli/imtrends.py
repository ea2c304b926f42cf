"""dmtool imtrends"""

from collections import Counter
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from dmtool.cli.options import with_shared_options
from dmtool.jobs.imtrends.settings import (
    Dating,
    Grouping,
    Hash,
    Hashing,
    Method,
    Rank,
)

if TYPE_CHECKING:
    from dmtool.cli.run import Run
    from dmtool.formats.folder import TrendFolder
    from dmtool.jobs.imtrends.counting import Counts
    from dmtool.jobs.imtrends.hashing import Crawl
    from dmtool.jobs.imtrends.store import Store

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
Radius = Annotated[
    int | None, Option("--radius", "--bandwidth", metavar="BITS", help="Default: 8 for phash, 3 for ahash.")
]


@dataclass(frozen=True)
class HashOptions:
    date: Annotated[Dating, Option(help="crawl gives the crawl's date to undated images.")] = Hashing.date
    max_bytes: Annotated[int, Option(metavar="N", help="Drop larger files.")] = Hashing.max_bytes
    max_pixels: Annotated[int, Option(metavar="N", help="Drop larger pictures, undecoded.")] = (
        Hashing.max_pixels
    )
    min_size: Annotated[int, Option(metavar="N", help="Drop pictures with a shorter side.")] = (
        Hashing.min_size
    )
    full_decode: Annotated[bool, Option("--full-decode", help="Slower, with the very bits of imagehash.")] = (
        False
    )


@dataclass(frozen=True)
class GroupOptions:
    method: Annotated[Method, Option(help="How to group a month's hashes.")] = Grouping.method
    hash: Annotated[Hash, Option(help="Which hash.")] = Grouping.hash
    radius: Radius = None

    def settings(self, run: "Run") -> Grouping:
        return Grouping(self.method, self.hash, self.radius, run.options.seed).used()


@dataclass(frozen=True)
class Clusters:
    clusters: int


@dataclass(frozen=True)
class Found:
    matches: int


@app.command()
@with_shared_options
def build(run: "Run", paths: Crawls, hashing: HashOptions, grouping: GroupOptions) -> None:
    """Hash and cluster a crawl, and write FOLDER/index.html.

    \b
    Example:
      dmtool imtrends build crawl/*.warc.gz -o trends/
    """
    from dmtool.jobs.imtrends.counting import Counts
    from dmtool.jobs.imtrends.hashing import hash_crawl

    settings, groups = Hashing(**asdict(hashing)), grouping.settings(run)
    folder = run.start_folder(paths, [Counts, Clusters])
    _publish(run, folder, hash_crawl(run.engine, run.inputs(paths), settings), groups, settings)


@app.command("hash")
@with_shared_options
def hash_images(run: "Run", paths: Crawls, hashing: HashOptions) -> None:
    """Hash a crawl's images. -o saves a Parquet table; else it prints url, month, width, height, ahash and phash.

    \b
    Example:
      dmtool imtrends hash crawl/*.warc.gz -o hashes.parquet
    """
    from dmtool.formats.compression import format_suffix
    from dmtool.formats.crawls.table import IMAGE, month_names, write_table
    from dmtool.formats.records import TEXT_SUFFIXES
    from dmtool.jobs.imtrends.counting import Counts
    from dmtool.jobs.imtrends.hashing import hash_crawl

    settings = Hashing(**asdict(hashing))
    crawl = hash_crawl(run.start(paths, [Counts]), run.inputs(paths), settings)
    suffix = format_suffix(run.output)
    is_text = run.output == "-" or run.options.json or suffix in TEXT_SUFFIXES
    if suffix == ".parquet" or not is_text:
        write_table(run.file(), crawl.images)
    else:
        for places, rows in crawl.images.batches(IMAGE):
            hashes = {name: [f"{value:016x}" for value in rows[name].tolist()] for name in ("ahash", "phash")}
            run.records().write(
                url=crawl.images.urls.take(places),
                month=month_names(rows["month"]),
                width=rows["width"],
                height=rows["height"],
                **hashes,
            )
    _draw(run, crawl)
    run.finish(crawl.counts, settings, notes=_notes(crawl.counts))


@app.command()
@with_shared_options
def cluster(
    run: "Run",
    paths: Annotated[list[str], Argument(metavar="TABLE", help="As `hash` writes them.")],
    grouping: GroupOptions,
) -> None:
    """Cluster tables of hashes, and write FOLDER/index.html.

    \b
    Example:
      dmtool imtrends cluster old.parquet new.parquet -o trends/
    """
    from dmtool.jobs.imtrends.counting import Counts
    from dmtool.jobs.imtrends.hashing import read_crawl

    settings = grouping.settings(run)
    folder = run.start_folder(paths, [Counts, Clusters])
    _publish(run, folder, read_crawl(run.engine, paths), settings)


@app.command()
@with_shared_options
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
        run.records().write(**columns)
    _finish_query(run, store, "Images per month", store.about["months"])


@app.command()
@with_shared_options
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
        run.records().write(**columns)
    _finish_query(run, store, "Images per month", store.about["months"])


@app.command()
@with_shared_options
def search(
    run: "Run",
    folder: Folder,
    image: Annotated[str, Argument(metavar="IMAGE", help="The picture to look for.")],
    radius: Radius = None,
) -> None:
    """Print a picture's history. Columns: month, cluster, count, hosts, distance and url.

    \b
    Example:
      dmtool imtrends search trends/ photo.jpg
    """
    from dmtool.formats.source import open_source
    from dmtool.jobs.imtrends.hashing import usable_picture

    store = _open(run, folder, image)
    with open_source(image) as source:
        history = store.history(
            usable_picture(source.read(Hashing.max_bytes), source.name, Hashing()), radius
        )
    run.records().write(**history)
    counts: Counter[str] = Counter()
    for month, count in sorted(zip(history["month"], history["count"], strict=True)):
        counts[month] += count
    _finish_query(run, store, "Copies per month", counts, Found(counts.total()))


def _publish(
    run: "Run", folder: "TrendFolder", crawl: "Crawl", settings: Grouping, hashing: Hashing | None = None
) -> None:
    from dmtool.report.trends import publish

    published, notes = publish(run.engine, crawl, settings, folder), _notes(crawl.counts)
    _draw(run, crawl)
    if published.missing_thumbnails:
        notes.append(
            f"{published.missing_thumbnails:,} thumbnails are blank, since their files have moved or changed."
        )
    notes.append(f"The page is {folder.path / 'index.html'}")
    run.finish(crawl.counts, Clusters(published.clusters), hashing, settings, notes=notes)


def _draw(run: "Run", crawl: "Crawl") -> None:
    if page := run.page():
        from dmtool.formats.crawls.table import IMAGE, month_names
        from dmtool.report import imtrends as report

        months = Counter(
            name for _, rows in crawl.images.batches(IMAGE) for name in month_names(rows["month"])
        )
        report.by_month(page, "Images per month", dict(sorted(months.items())))
        report.dropped(page, asdict(crawl.counts.dropped))


def _notes(counts: "Counts") -> list[str]:
    is_mostly_undated = counts.dropped.undated > counts.images
    return ["Most images have no date; --date crawl dates them by the crawl."] if is_mostly_undated else []


def _open(run: "Run", folder: str, image: str | None = None) -> "Store":
    from dmtool.jobs.imtrends.store import Store, Summary

    run.start([folder, image], [Summary, Found if image else None])
    return Store(folder)


def _finish_query(
    run: "Run", store: "Store", title: str, counts: dict[str, int], found: Found | None = None
) -> None:
    if page := run.page():
        from dmtool.report.imtrends import by_month

        by_month(page, title, counts)
    run.finish(
        store.summary(),
        found,
        notes=["The crawl has no such picture." if found and not found.matches else None],
    )
