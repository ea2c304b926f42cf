"""Finds each month's most copied pictures in a web crawl, and answers questions about them.

There is a function for each command: `build`, `hash`, `cluster`, `top`, `members` and `search`. `hashes` and `group`
work on pictures and hashes that are in memory.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from dmtool.api.doubts import warn_of_doubts
from dmtool.api.imtrends_group import group
from dmtool.api.inputs import Path, Paths, paths_in
from dmtool.api.outputs import open_output, open_writer
from dmtool.api.session import Session, session_for
from dmtool.engine import Array
from dmtool.errors import name_arguments, require, without_secrets
from dmtool.io import Output, RecordWriter
from dmtool.io.formats.catalog import output_format
from dmtool.io.output import STDOUT, refuse_overwriting
from dmtool.jobs.imtrends import outcomes, queries
from dmtool.jobs.imtrends.counting import Counts as Counts
from dmtool.jobs.imtrends.crawl import files_read as files_read
from dmtool.jobs.imtrends.folder import TrendFolder, open_folder
from dmtool.jobs.imtrends.outcomes import ClusterFigures as ClusterFigures
from dmtool.jobs.imtrends.outcomes import SearchFigures as SearchFigures
from dmtool.jobs.imtrends.pictures import hashes_of
from dmtool.jobs.imtrends.results import Clustering, Crawl
from dmtool.jobs.imtrends.run import cluster_crawl, hash_crawl, hashing_for, read_crawl
from dmtool.jobs.imtrends.saved_trends import ColumnLists, SavedTrends
from dmtool.jobs.imtrends.saved_trends import Summary as Summary
from dmtool.jobs.imtrends.search import HISTORY_COLUMNS, History, Search
from dmtool.jobs.imtrends.settings import Grouping, Hash, Hashing, Rank
from dmtool.jobs.imtrends.table import printed_records, write_table
from dmtool.options import Options
from dmtool.outcome import Outcome
from dmtool.pictures.given import GivenPicture, refuse_lone_picture

# These are what users call or get back. The names that are imported `as` themselves are for the command line.
__all__ = [
    "Built",
    "Grouping",
    "Hashed",
    "Hashing",
    "Histories",
    "Listing",
    "TrendFolder",
    "build",
    "cluster",
    "group",
    "hash",
    "hashes",
    "members",
    "open_folder",
    "search",
    "top",
]


def __dir__() -> list[str]:
    return __all__


name_arguments({"--add-to": "add"})


@dataclass(frozen=True)
class Hashed(Counts):
    """What a crawl held, with the run's `outcome`."""

    outcome: Outcome = field(repr=False, compare=False)


@dataclass(frozen=True)
class Built(Counts):
    """What a crawl held, and what it was grouped into.

    Attributes:
        clusters: The number of pictures in the folder.
        added: The number of new images, if they were added to a folder that had some.
        outcome: The run's summary.
    """

    clusters: int
    added: int | None
    outcome: Outcome = field(repr=False, compare=False)


class Listing(list[dict[str, Any]]):
    """Records from a folder of trends, each as a dict, with the call's `outcome`."""

    outcome: Outcome


class Histories(list[History]):
    """The history of each picture that was searched for.

    Attributes:
        pictures: The name of each of those pictures, which is its path if it has one.
        outcome: The call's summary.
    """

    pictures: list[str]
    outcome: Outcome


def build(
    crawls: Paths,
    folder: Path | TrendFolder,
    hashing: Hashing = Hashing(),
    grouping: Grouping = Grouping(),
    options: Options = Options(),
    *,
    add: bool = False,
    session: Session | None = None,
) -> Built:
    """Hash a crawl's images, group them into pictures, and write a folder of trends with its page.

    Args:
        crawls: WARC, ARC, WACZ, tar or Parquet files, image files, or folders of these.
        folder: The folder to write. If it comes from `open_folder`, the caller commits it.
        hashing: What counts as an image, and how it is dated.
        grouping: How images are grouped into pictures.
        options: Where to run, and how to read.
        add: Whether to keep the folder's images and their clusters. For an open folder, give this to `open_folder`.
            Without it, a folder that has been added to is refused.
        session: A session to run on, in place of a new one.
    """
    with _folder_to_write(folder, add=add) as target, session_for(session, options, crawls) as session:
        hashing = hashing_for(hashing, grouping, target.earlier)
        paths = _crawl_paths(crawls)
        crawl = hash_crawl(session.engine, paths, hashing, session.options, target)
        outcomes.require_pictures(crawl, paths)
        clustering = cluster_crawl(session.engine, crawl, grouping, target)
        return _built(crawl, hashing, clustering, target)


def hash(
    crawls: Paths,
    output: Path | Output,
    hashing: Hashing = Hashing(),
    options: Options = Options(),
    *,
    as_json: bool = False,
    session: Session | None = None,
) -> Hashed:
    """Hash a crawl's images, and save a table of hashes for `cluster`.

    Args:
        crawls: WARC, ARC, WACZ, tar or Parquet files, image files, or folders of these.
        output: The Parquet file to write. If it is standard output, or is named like a text file such as .tsv, it
            gets only each image's `url`, `month`, `width`, `height`, `ahash` and `phash`.
        hashing: What counts as an image, how it is dated, and how much is kept of it.
        options: Where to run, and how to read.
        as_json: Whether to write those few columns as JSON Lines, unless the output is named .parquet.
        session: A session to run on, in place of a new one.
    """
    paths = _crawl_paths(crawls)
    with (
        open_output(output, [paths], options, files_read) as file,
        session_for(session, options, crawls) as session,
    ):
        is_text = _wants_text(file, as_json=as_json)
        if is_text:
            hashing = replace(hashing, hashes_only=True)
        crawl = hash_crawl(session.engine, paths, hashing, session.options)
        if not crawl.images.has_revisits:  # Their originals may be in another table.
            outcomes.require_pictures(crawl, paths)
        if is_text:
            writer = RecordWriter(file, as_json)
            writer.write_records(session.engine, printed_records(crawl.images))
            writer.close()
        else:
            write_table(session.engine, crawl.images, file)
        return Hashed(**vars(crawl.counts), outcome=outcomes.hashing_outcome(crawl, hashing))


def cluster(
    tables: Paths,
    folder: Path | TrendFolder,
    grouping: Grouping = Grouping(),
    options: Options = Options(),
    *,
    add: bool = False,
    session: Session | None = None,
) -> Built:
    """Do as `build` does, from the tables of hashes that `hash` has saved. The other arguments are those of `build`."""
    require(paths_in(tables), "expected the paths of tables of hashes")
    with _folder_to_write(folder, add=add) as target, session_for(session, options, tables) as session:
        crawl = read_crawl(session.engine, paths_in(tables), session.options, target)
        outcomes.require_pictures(crawl, paths_in(tables))
        clustering = cluster_crawl(session.engine, crawl, grouping, target)
        return _built(crawl, None, clustering, target)


def top(
    folder: Path,
    month: str | None = None,
    rank: Rank = "count",
    limit: int = 10,
    *,
    output: Path | RecordWriter | None = None,
) -> Listing:
    """List the best pictures of a month, or of every month.

    Args:
        folder: A folder of trends.
        month: The month, as YYYY-MM. By default, each month is listed in turn.
        rank: Whether to rank by copies, by distinct hosts, or by the gain in copies.
        limit: How many pictures to list for each month.
        output: Where to write the records. They are then not returned.

    Returns:
        The `month`, `cluster`, `count`, `hosts` and `rising` of each picture, and the `url`, `width` and `height` of
        its commonest copy.
    """
    trends = SavedTrends(os.fspath(folder))
    with open_writer(output, [folder]) as writer:
        return _listing(trends, trends.top(month, rank, limit), writer)


def members(
    folder: Path,
    month: str | None = None,
    cluster: int | None = None,
    *,
    output: Path | RecordWriter | None = None,
) -> Listing:
    """List the `url`, `month` and `cluster` of the images in a folder of trends.

    Args:
        folder: A folder of trends.
        month: The only month to list, as YYYY-MM.
        cluster: The only cluster to list.
        output: Where to write the records, a batch at a time. They are then neither held in memory nor returned.
    """
    trends = SavedTrends(os.fspath(folder))
    with open_writer(output, [folder]) as writer:
        return _listing(trends, trends.members(month, cluster), writer)


def search(
    folder: Path,
    pictures: Iterable[GivenPicture],
    radius: int | None = None,
    options: Options = Options(),
    *,
    output: Path | RecordWriter | None = None,
    session: Session | None = None,
) -> Histories:
    """Find the clusters that have a copy of each of some pictures.

    Args:
        folder: A folder of trends.
        pictures: Pictures as `hashes` takes them, or folders of image files.
        radius: If it is given, pictures are compared by their hashes alone, which may differ in this many bits.
        options: Which of a folder's files to read, and whether to leave out pictures that cannot be used.
        output: Where to write the records, as they are found. They are then neither held in memory nor returned. If
            there are several pictures, each record names its `picture`.
        session: A session to run on, in place of a new one.

    Returns:
        For each picture, a record for each month of each such cluster: `month`, `cluster`, `count` and `hosts`, and
        the `distance` and `url` of the nearest copy.
    """
    trends = SavedTrends(os.fspath(folder))
    refuse_lone_picture(pictures)
    histories = Histories()
    histories.pictures = []
    images_of_group = {}  # A group that several of the pictures match is counted once.
    given = 0
    unusable = 0
    with open_writer(output, [folder]) as writer, session_for(session, options) as session:
        folder_search = Search(session.engine, trends, radius)
        hashing = Hashing(hashes_only=folder_search.compares_hashes)
        listed = _not_overwritten(queries.with_folders_listed(pictures, session.options), output)
        skip_bad = session.options.skip_bad
        for batch in queries.decoded_batches(session.engine, listed, hashing, skip_bad=skip_bad):
            given += len(batch)
            usable = [(name, picture) for name, picture in batch if picture is not None]
            unusable += len(batch) - len(usable)
            names = [without_secrets(name) for name, _ in usable]
            found = list(folder_search.histories([picture for _, picture in usable]))
            for record in chain.from_iterable(found):
                images_of_group[record["month"], record["cluster"]] = record["count"]
            if writer is None:
                histories += found
                histories.pictures += names
            elif any(found):  # An empty table would not show the types of its columns.
                writer.write(_history_columns(found, names if given > 1 else None))
        require(unusable < given or not given, "none of the given pictures can be used")
        if writer is not None and not images_of_group:
            writer.write(_history_columns([], [] if given > 1 else None))
    histories.outcome = outcomes.search_outcome(trends, images_of_group, unusable)
    warn_of_doubts(histories.outcome.notes)
    return histories


def hashes(pictures: Iterable[GivenPicture], hash: Hash = "phash", hashing: Hashing = Hashing()) -> Array:
    """Return a uint64 hash of each picture.

    Args:
        pictures: The paths of image files, their bytes, or arrays of uint8 pixels in grey, RGB or RGBA.
        hash: Which hash to return.
        hashing: How to decode the pictures.
    """
    require(hash in ("phash", "ahash"), "hash must be phash or ahash")
    refuse_lone_picture(pictures)
    decoded = queries.decode_given(pictures, replace(hashing, hashes_only=True))
    return getattr(hashes_of(decoded), hash)


def _crawl_paths(crawls: Paths) -> tuple[str, ...]:
    paths = paths_in(crawls)
    require(paths, "expected the paths of archives or folders")
    return paths


@contextmanager
def _folder_to_write(folder: Path | TrendFolder, *, add: bool) -> Iterator[TrendFolder]:
    """Yield a folder to write. One that is opened here is committed when the block ends well."""
    if isinstance(folder, TrendFolder):
        require(not add, "give `add` to open_folder, since the folder is open already")
        yield folder
        return
    with open_folder(folder, add=add) as opened:
        yield opened
        opened.commit()


def _wants_text(output: Output, *, as_json: bool) -> bool:
    """Return whether an output gets the few printed columns, and not the table. Its suffix decides first."""
    named_format = output_format(output.name)
    if named_format is not None:
        return not named_format.is_columnar
    return as_json or output.name == STDOUT


def _built(crawl: Crawl, hashing: Hashing | None, clustering: Clustering, folder: TrendFolder) -> Built:
    outcome = outcomes.clustering_outcome(crawl, hashing, clustering, folder.path)
    warn_of_doubts(outcome.notes)
    return Built(**vars(crawl.counts), clusters=clustering.clusters, added=clustering.added, outcome=outcome)


def _listing(trends: SavedTrends, batches: Iterable[ColumnLists], output: RecordWriter | None) -> Listing:
    """Write batches of records to the output, or collect them if there is none."""
    listing = Listing()
    for columns in batches:
        if output is not None:
            output.write(columns)
        else:
            listing.extend(
                dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)
            )
    listing.outcome = outcomes.listing_outcome(trends)
    return listing


def _not_overwritten(
    pictures: Iterable[GivenPicture], output: Path | RecordWriter | None
) -> Iterator[GivenPicture]:
    """Yield the pictures, and refuse one whose file the output would replace."""
    for picture in pictures:
        if isinstance(output, str | os.PathLike) and isinstance(picture, str | os.PathLike):
            refuse_overwriting([os.fspath(picture)], [os.fspath(output)])
        yield picture


def _history_columns(histories: list[History], names: list[str] | None) -> ColumnLists:
    """Return the records of some histories as one table. If their pictures' names are given, it has those too."""
    columns = {
        name: [record[name] for history in histories for record in history] for name in HISTORY_COLUMNS
    }
    if names is not None:
        columns["picture"] = [name for name, history in zip(names, histories, strict=True) for _ in history]
    return columns
