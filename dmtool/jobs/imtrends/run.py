"""The job's two phases: a crawl becomes hashes, and hashes become a folder of trends."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import partial

from dmtool.engine import Engine
from dmtool.io import Reading, scan
from dmtool.io.formats.warc import Archive
from dmtool.jobs.imtrends.clusters import find_trends
from dmtool.jobs.imtrends.counting import Counts, settle
from dmtool.jobs.imtrends.crawl import ArchiveRanges, split_crawl
from dmtool.jobs.imtrends.folder import TrendFolder
from dmtool.jobs.imtrends.hashing import hash_split
from dmtool.jobs.imtrends.page import write_page
from dmtool.jobs.imtrends.settings import Grouping, Hashing
from dmtool.jobs.imtrends.showcase import Originals, showcase
from dmtool.jobs.imtrends.store import write_tables
from dmtool.jobs.imtrends.table import Images, read_tables
from dmtool.options import Options


@dataclass(frozen=True)
class Crawl:
    images: Images
    counts: Counts
    originals: Originals
    reading: Reading | None = None

    def notes(self) -> list[str]:
        is_mostly_undated = self.counts.dropped.undated > self.counts.images
        return ["Most images have no date; --date crawl dates them by the crawl."] * is_mostly_undated


@dataclass(frozen=True)
class Published:
    clusters: int
    missing_thumbnails: int

    def notes(self) -> list[str]:
        note = f"{self.missing_thumbnails:,} thumbnails are blank, since their files have moved or changed."
        return [note] * bool(self.missing_thumbnails)


def hash_crawl(engine: Engine, paths: Sequence[str], settings: Hashing, options: Options) -> Crawl:
    splits = split_crawl(engine, paths, options.include)
    hashed = scan(
        engine, splits, lambda _: partial(hash_split, engine.scratch, settings), options.skip_bad, "Hashing"
    )
    images = Images.joined(engine, hashed.parts)
    counts = settle(engine, images, sum(map(len, hashed.parts)), hashed.skipped)
    archives: dict[tuple[str, str], Archive] = {}
    for split in splits:
        archives |= split.archives if isinstance(split, ArchiveRanges) else {}
    return Crawl(images, counts, Originals(archives), hashed.reading({}) if hashed.splits else None)


def read_crawl(engine: Engine, tables: Sequence[str], options: Options) -> Crawl:
    """From tables of hashes that earlier runs saved."""
    images = read_tables(engine, tables, options)
    return Crawl(images, settle(engine, images, len(images.rows)), Originals({}, tables))


def publish(engine: Engine, crawl: Crawl, settings: Grouping, folder: TrendFolder) -> Published:
    """Groups the crawl, and makes the folder's tables and page ready for its `commit`."""
    trends = find_trends(engine, crawl.images, settings)
    write_tables(engine, trends, folder.staging)
    shown = showcase(engine, trends, crawl.originals, folder.staging)
    months = {month["name"]: month["images"] for month in shown.months}
    figures = {"images": crawl.counts.images, "clusters": trends.clusters, "months": months}
    folder.seal(write_page(shown, folder.staging), asdict(settings.used()) | figures)
    return Published(trends.clusters, shown.missing_thumbnails)
