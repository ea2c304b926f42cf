"""The job's two phases: a crawl becomes hashes, and hashes become a folder of trends."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial

from dmtool.engine import Engine
from dmtool.errors import require
from dmtool.io import Reading, scan
from dmtool.io.formats.warc import Archive
from dmtool.jobs.imtrends.clusters import find_trends
from dmtool.jobs.imtrends.copies.groups import are_described
from dmtool.jobs.imtrends.counting import SAME_FILE, SAME_PICTURE, Counts, settle
from dmtool.jobs.imtrends.crawl import split_crawl
from dmtool.jobs.imtrends.folder import TrendFolder
from dmtool.jobs.imtrends.hashing import hash_split
from dmtool.jobs.imtrends.page import write_page
from dmtool.jobs.imtrends.settings import Grouping, Hashing
from dmtool.jobs.imtrends.showcase import showcase
from dmtool.jobs.imtrends.store import Store, write_tables
from dmtool.jobs.imtrends.table import Images, Part, read_tables
from dmtool.jobs.imtrends.thumbnails import Originals
from dmtool.options import Options


@dataclass(frozen=True)
class Crawl:
    images: Images
    counts: Counts
    originals: Originals
    reading: Reading | None = None
    earlier: Store | None = None  # The folder that it is added to. Its images are among these.

    def notes(self) -> list[str]:
        is_mostly_undated = self.counts.dropped.undated > self.counts.images and bool(
            self.images.rows.load()["time"].any()
        )
        return ["Most images have no date; --date crawl dates them by the crawl."] * is_mostly_undated


@dataclass(frozen=True)
class Published:
    clusters: int
    added: int | None  # Images, if they were added to a folder.
    grouping: Grouping
    notes: list[str]


def hash_crawl(
    engine: Engine, paths: Sequence[str], settings: Hashing, options: Options, earlier: Store | None = None
) -> Crawl:
    splits = split_crawl(engine, paths, options.include)
    hashed = scan(
        engine, splits, lambda _: partial(hash_split, engine.scratch, settings), options.skip_bad, "Hashing"
    )
    archives: dict[tuple[str, str], Archive] = {}
    for split in splits:
        archives |= getattr(split, "archives", {})
    crawl = _crawl(engine, hashed.parts, Originals(archives), earlier, hashed.skipped)
    return replace(crawl, reading=hashed.reading({}) if hashed.splits else None)


def read_crawl(
    engine: Engine, tables: Sequence[str], options: Options, earlier: Store | None = None
) -> Crawl:
    """From tables of hashes that earlier runs saved."""
    return _crawl(engine, read_tables(engine, tables, options), Originals({}, tables), earlier, 0)


def publish(engine: Engine, crawl: Crawl, settings: Grouping, folder: TrendFolder) -> Published:
    """Groups the crawl, and makes the folder's tables and page ready for its `commit`."""
    used, notes = grouping_for(settings, crawl.earlier), []
    if used.method == "copies" and not are_described(crawl.images):
        require(
            not crawl.earlier,
            f"{folder.path} is grouped by copies, so it needs tables made without --hashes-only",
        )
        used = replace(used, method="radius")
        notes.append(
            "Some images have only hashes, so all are grouped by --method radius. Hash them again to find copies."
        )
    trends = find_trends(engine, crawl.images, used, crawl.earlier is not None)
    write_tables(engine, trends, folder.staging)
    shown = showcase(engine, trends, crawl.originals, folder.staging)
    months = {month["name"]: month["images"] for month in shown.months}
    figures = {"images": crawl.counts.images, "clusters": trends.clusters, "months": months}
    folder.seal(write_page(shown, folder.staging), asdict(used) | figures)
    if shown.missing_thumbnails:
        notes.append(
            f"{shown.missing_thumbnails:,} thumbnails are blank, since their files have moved or changed."
        )
    added = crawl.counts.images - crawl.earlier.summary().images if crawl.earlier else None
    return Published(trends.clusters, added, used, notes)


def grouping_for(settings: Grouping, earlier: Store | None) -> Grouping:
    """A folder that is added to keeps its own."""
    if earlier is None:
        return settings.used()
    kept = earlier.grouping()
    is_same = settings.method in (None, kept.method) and settings.radius in (None, kept.radius)
    require(
        is_same and settings.hash in ("phash", kept.hash),
        f"the folder was grouped with --method {kept.method} --hash {kept.hash} --radius {kept.radius}, "
        "and --add-to keeps that",
    )
    return kept


def _crawl(
    engine: Engine, parts: list[Part], originals: Originals, earlier: Store | None, skipped: int
) -> Crawl:
    images = Images.joined(engine, (earlier.parts(engine) if earlier else []) + parts)
    identities: list[Sequence[str]] = [SAME_PICTURE]
    if earlier or len(originals.tables) > 1:
        rows = images.rows.load()
        knows_bytes = rows["bytes"][rows["cluster"] >= 0].all()  # Those from a folder of version 1 have none.
        identities.append([field for field in SAME_FILE if knows_bytes or field != "bytes"])
    counts = settle(engine, images, sum(map(len, parts)), skipped, identities)
    return Crawl(
        images, counts, replace(originals, kept=earlier.thumbnails() if earlier else []), None, earlier
    )
