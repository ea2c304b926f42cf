"""The closing sentence, the figures and the notes of each command."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from dmtool.errors import Doubt, InputError
from dmtool.io.scan import name_of
from dmtool.jobs.imtrends.counting import Counts
from dmtool.jobs.imtrends.layout import PAGE
from dmtool.jobs.imtrends.results import Clustering, Crawl
from dmtool.jobs.imtrends.saved_trends import SavedTrends
from dmtool.jobs.imtrends.settings import Hashing
from dmtool.outcome import Outcome
from dmtool.wording import counted

if TYPE_CHECKING:
    from dmtool.report import Page


@dataclass(frozen=True)
class ClusterFigures:
    """The figures that grouping adds to a summary: the pictures, and any images that were added to a folder."""

    clusters: int
    added: int | None


@dataclass(frozen=True)
class SearchFigures:
    """The figure that a search adds to a summary: the images of all the clusters that it found."""

    matches: int


def require_pictures(crawl: Crawl, paths: Sequence[str]) -> None:
    """Refuse an input that has no picture that counts, and say what was dropped.

    A picture that was dropped only because an earlier folder has it counts, so adding an archive twice is no error.
    """
    counts = crawl.counts
    if crawl.new_images > 0 or counts.dropped.repeated > 0:
        return

    message = f"{name_of(paths)}: no pictures among {counted(counts.records, 'record')}"
    reasons = [f"{count:,} as {reason}" for reason, count in asdict(counts.dropped).items() if count]
    if reasons:
        message += f"; dropped {', '.join(reasons)}"
    raise InputError(". ".join([message, *_crawl_notes(crawl)]))


def hashing_outcome(crawl: Crawl, hashing: Hashing) -> Outcome:
    """Return the outcome of `hash`."""
    return Outcome.of(
        f"Hashed {counted(crawl.counts.images, 'image')}{_and_dropped(crawl.counts)}.",
        crawl.counts,
        hashing,
        notes=_crawl_notes(crawl),
        read_as={"crawl": crawl.reading},
        draw=partial(_draw_crawl, crawl),
    )


def clustering_outcome(
    crawl: Crawl, hashing: Hashing | None, clustering: Clustering, folder: Path
) -> Outcome:
    """Return the outcome of `build`, or that of `cluster`, which has no settings for hashing."""
    totals = _pictures_among_images(clustering.clusters, crawl.counts.images)
    if clustering.added is None:
        sentence = f"Found {totals}{_and_dropped(crawl.counts)}."
    else:
        sentence = f"Added {counted(clustering.added, 'image')}, for {totals}."

    notes = _crawl_notes(crawl)
    if clustering.lacked_descriptors:
        notes.append(
            Doubt(
                "Some images have only hashes, so all are grouped by --method radius. Hash them again to find copies."
            )
        )
    if clustering.missing_thumbnails:
        blanks = counted(clustering.missing_thumbnails, "thumbnail is", "thumbnails are")
        notes.append(f"{blanks} blank, for want of the unchanged original.")
    notes.append(f"The page is {folder / PAGE}")
    return Outcome.of(
        sentence,
        crawl.counts,
        ClusterFigures(clustering.clusters, clustering.added),
        hashing or {"month_by": crawl.images.month_by},
        clustering.grouping,
        notes=notes,
        read_as={"crawl": crawl.reading},
        draw=partial(_draw_crawl, crawl),
    )


def listing_outcome(trends: SavedTrends) -> Outcome:
    """Return the outcome of `top` or `members`, which describes the whole folder."""
    summary = trends.summary
    return Outcome.of(
        f"The folder has {_pictures_among_images(summary.clusters, summary.images)}.",
        summary,
        draw=partial(_draw_months, "images", trends.images_by_month),
    )


def search_outcome(
    trends: SavedTrends, images_of_group: Mapping[tuple[str, int], int], unusable: int
) -> Outcome:
    """Return the outcome of `search`.

    Args:
        trends: The folder that was searched.
        images_of_group: The number of images of each month and cluster that was found.
        unusable: How many of the given pictures were skipped.
    """
    notes: list[str] = []
    if unusable:
        notes.append(Doubt(f"Skipped {counted(unusable, 'given picture')} that could not be used."))

    copies_by_month: Counter[str] = Counter()
    for (month, _), count in sorted(images_of_group.items()):
        copies_by_month[month] += count

    copies = copies_by_month.total()
    return Outcome.of(
        f"Found {counted(copies, 'copy', 'copies')}." if copies else "The crawl has no such picture.",
        trends.summary,
        SearchFigures(copies),
        notes=notes,
        draw=partial(_draw_months, "copies", copies_by_month),
    )


def _pictures_among_images(pictures: int, images: int) -> str:
    return f"{counted(pictures, 'picture')} among {counted(images, 'image')}"


def _and_dropped(counts: Counts) -> str:
    """Return the clause that says how many records were dropped, or nothing if none was."""
    dropped = sum(astuple(counts.dropped))
    return f", and dropped {dropped:,} more" if dropped else ""


def _crawl_notes(crawl: Crawl) -> list[str]:
    """Suggest `--date crawl` if most new images were dropped as undated, and the input says when it was crawled."""
    is_mostly_undated = crawl.counts.dropped.undated > crawl.new_images
    if not is_mostly_undated or crawl.images.month_by == "crawl":
        return []
    if crawl.images.month_by == "exif":
        return ["Most images have no date in their EXIF; --date crawl dates them by the crawl."]
    has_crawl_dates = crawl.images.rows.load()["time"].any()
    if has_crawl_dates:
        return ["Most images have no date; --date crawl dates them by the crawl."]
    return []


def _draw_crawl(crawl: Crawl, page: "Page") -> None:
    from dmtool.jobs.imtrends import report  # Matplotlib is slow to import.

    report.draw_crawl(page, crawl)


def _draw_months(unit: str, counts: Mapping[str, int], page: "Page") -> None:
    from dmtool.jobs.imtrends import report  # Matplotlib is slow to import.

    report.draw_months(page, unit, counts)
