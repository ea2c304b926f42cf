"""Decides which rows count as images. A revisit counts as its original, and a URL's picture counts once a month."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, add
from dmtool.engine.shuffle import SortedRun, shuffle, spill
from dmtool.jobs.imtrends.dates import MONTH_LIMIT, NO_MONTH
from dmtool.jobs.imtrends.file_identity import drop_repeated_files
from dmtool.jobs.imtrends.images import Images
from dmtool.jobs.imtrends.revisits import resolve_revisits
from dmtool.jobs.imtrends.rows import DROPPED_AS, IMAGE, REVISIT, Dropped, is_new, keys_of

# An image repeats an earlier one of its month if they agree in all of one of these sets of fields. The last two
# are 0 for a crawled image. They keep apart files that only share a name, which file_identity.py then judges.
SAME_PICTURE = ("month", "url", "phash", "ahash", "path", "file_key")
# Other settings or another release may give one file slightly different hashes, so across runs its size decides too.
SAME_FILE = ("month", "bytes", "width", "height", "url", "path", "file_key")


@dataclass(frozen=True)
class Counts:
    """What a crawl held.

    Attributes:
        records: The records that were read, of any kind.
        images: The images that count, with those of a folder that is being added to.
        months: The months that have such images.
        skipped: The damaged records that `--skip-bad` passed over.
        dropped: What might have been an image but does not count, by reason.
    """

    records: int
    images: int
    months: int
    skipped: int
    dropped: Dropped


def decide_what_counts(engine: Engine, images: Images, *, is_from_several_runs: bool) -> None:
    """Resolve the revisits, date the undated, and drop the repeats. The rows are changed in place.

    Args:
        engine: Runs the tasks.
        images: The crawl.
        is_from_several_runs: Whether its rows may have been hashed by different settings or releases.
    """
    identities: list[Sequence[str]] = [SAME_PICTURE]
    if is_from_several_runs:
        identities.append(_known_file_fields(images.rows.load()))
    if images.has_revisits:
        resolve_revisits(images.rows.load(writable=True))
    _date_the_undated(images.rows.load(writable=True))
    for identity in identities:
        _drop_repeats(engine, images, identity)
    drop_repeated_files(images)


def count_images(engine: Engine, images: Images, *, records: int, skipped: int) -> Counts:
    """Count the rows in each state. The numbers of records that were read and skipped are passed through."""
    tasks = [images.rows[span] for span in images.tasks()] or [images.rows]
    by_reason, by_month = engine.reduce(_count_states, add, tasks)
    return Counts(
        records=records,
        images=int(by_month.sum()),
        months=int(np.count_nonzero(by_month)),
        skipped=skipped,
        dropped=Dropped(*by_reason.tolist()),
    )


def _known_file_fields(rows: Array) -> Sequence[str]:
    """Return SAME_FILE, but without `bytes` when adding to a folder of version 1, which recorded no file sizes."""
    if rows["bytes"][~is_new(rows)].all():
        return SAME_FILE
    return [field for field in SAME_FILE if field != "bytes"]


def _date_the_undated(rows: Array) -> None:
    """Give undated images their crawl's month, or else drop them."""
    undated = np.flatnonzero((rows["month"] == NO_MONTH) & (rows["state"] == IMAGE))
    rows["month"][undated] = rows["crawl_month"][undated]
    still_undated = undated[rows["month"][undated] == NO_MONTH]
    rows["state"][still_undated] = DROPPED_AS["undated"]


def _drop_repeats(engine: Engine, images: Images, identity: Sequence[str]) -> None:
    """Of the images that agree in all the fields of an identity, drop all but the first."""
    runs = list(engine.map(partial(_spill_keys, engine.scratch, images.rows, identity), images.tasks()))
    repeats = shuffle(engine, runs, partial(_find_repeats, images.rows, identity))
    places = np.concatenate([np.empty(0, int), *repeats])
    images.rows.load(writable=True)["state"][places] = DROPPED_AS["repeated"]


def _spill_keys(scratch: Scratch, all_rows: Stored, identity: Sequence[str], span: slice) -> SortedRun:
    """Spill a key for each image of a span."""
    rows = all_rows[span].load()
    places = np.flatnonzero(rows["state"] == IMAGE)
    # These places count within the span. The shuffle turns them into places among all the rows.
    return spill(scratch, keys_of(rows, identity)[places], places, row_count=len(rows))


def _find_repeats(all_rows: Stored, identity: Sequence[str], places: Array, _group_sizes: Array) -> Array:
    """Return those of the rows that the shuffle brought together which repeat an earlier one."""
    rows = all_rows.load()[places]
    # The shuffle compares only a part of each key, so the whole is compared here.
    _, firsts = np.unique(keys_of(rows, identity), return_index=True)
    # Only a new row may be dropped. A folder that is added to loses none of its images.
    is_new_repeat = is_new(rows)
    is_new_repeat[firsts] = False
    return places[is_new_repeat]


def _count_states(stored_rows: Stored) -> tuple[Array, Array]:
    """Return the number of rows that were dropped for each reason, and the number of images in each month."""
    rows = stored_rows.load()
    states = rows["state"]
    by_reason = np.bincount(states[states >= 0], minlength=len(DROPPED_AS))
    # No row has this reason as its state, since a revisit is saved and may find its original in a later run.
    by_reason[DROPPED_AS["no_original"]] = np.count_nonzero(states == REVISIT)
    by_month = np.bincount(rows["month"][states == IMAGE], minlength=MONTH_LIMIT)
    return by_reason, by_month
