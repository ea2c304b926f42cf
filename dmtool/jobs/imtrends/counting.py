"""Decides which rows count: a revisit as its original, and a URL with one picture once a month."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, add
from dmtool.engine.shuffle import Run, shuffle, spill
from dmtool.jobs.imtrends.dates import MONTHS, NO_MONTH
from dmtool.jobs.imtrends.table import IMAGE, NO_IMAGE, REASONS, REVISIT, UNTYPED_REVISIT, Images
from dmtool.kernels.hashing import combine

_FROM_ORIGINAL = (
    "width", "height", "bytes", "ahash", "phash", "descriptor", "version", "source", "offset", "record", "state",
)  # fmt: skip
SAME_PICTURE = "url", "phash", "ahash", "month"
SAME_FILE = (
    "url",
    "bytes",
    "width",
    "height",
    "month",
)  # For rows that were hashed by other settings or releases.


@dataclass(frozen=True)
class Dropped:
    too_many_bytes: int
    too_many_pixels: int
    undecodable: int
    svg: int
    tiny: int
    blank: int
    undated: int
    repeated: int
    no_original: int
    partial: int
    unsuccessful: int
    screenshot: int


@dataclass(frozen=True)
class Counts:
    records: int
    images: int
    months: int
    skipped: int
    dropped: Dropped


def settle(
    engine: Engine,
    images: Images,
    records: int,
    skipped: int = 0,
    identities: Sequence[Sequence[str]] = (SAME_PICTURE,),
) -> Counts:
    """Changes the rows in place. Of rows that agree in all the fields of an identity, the first counts."""
    if images.has_revisits:
        _resolve_revisits(images.rows.load(writable=True))
    for fields in identities:
        runs = list(engine.map(partial(_date, engine.scratch, images.rows, fields), images.tasks()))
        repeated = np.concatenate(
            [np.empty(0, int), *shuffle(engine, runs, partial(_repeats, images.rows, fields))]
        )
        images.rows.load(writable=True)["state"][repeated] = REASONS.index("repeated")
    reasons, months = engine.reduce(
        _count, add, [images.rows[span] for span in images.tasks()] or [images.rows]
    )
    dropped = Dropped(**dict(zip(REASONS, reasons.tolist(), strict=True)))
    return Counts(records, int(months.sum()), int(np.count_nonzero(months)), skipped, dropped)


def _date(scratch: Scratch, stored: Stored, fields: Sequence[str], span: slice) -> Run:
    """Gives the undated their crawl's month, if any, and spills a key for each image. A second run changes nothing."""
    rows = stored[span].load()
    if len(undated := np.flatnonzero((rows["state"] == IMAGE) & (rows["month"] == NO_MONTH))):
        rows = rows.copy()
        rows["month"][undated] = rows["crawl_month"][undated]
        rows["state"][undated[rows["month"][undated] == NO_MONTH]] = REASONS.index("undated")
        stored[span].write(rows)
    kept = np.flatnonzero(rows["state"] == IMAGE)
    return spill(scratch, _keys(rows, fields)[kept], kept, len(rows))


def _keys(rows: Array, fields: Sequence[str]) -> Array:
    keys = rows["month"].astype(np.uint64)
    for field in fields:
        combine(keys, rows[field].astype(np.uint64))
    return keys


def _repeats(stored: Stored, fields: Sequence[str], places: Array, sizes: Array) -> Array:
    """The shuffle compares only part of each key, so the whole is checked here."""
    rows = stored.load()[places]
    is_first = np.isin(np.arange(len(rows)), np.unique(_keys(rows, fields), return_index=True)[1])
    return places[~is_first & (rows["cluster"] < 0)]  # A folder loses none that it has.


def _count(stored: Stored) -> tuple[Array, Array]:
    """The rows dropped for each reason, and the images of each month."""
    states, months = (stored.load()[field] for field in ("state", "month"))
    reasons = np.bincount(states[states >= 0], minlength=len(REASONS))
    reasons[REASONS.index("no_original")] = np.count_nonzero(states == REVISIT)
    return reasons, np.bincount(months[states == IMAGE], minlength=MONTHS)


def _resolve_revisits(rows: Array) -> None:
    """By the payload's digest. Where either side lacks one, by the URL and the time referred to."""
    is_revisit = np.isin(rows["state"], (REVISIT, UNTYPED_REVISIT))
    revisits = np.flatnonzero(is_revisit)
    if not len(revisits):
        return
    originals, digests = np.flatnonzero(~is_revisit), rows["digest"]
    turns = np.argsort(
        in_time := np.lexsort((is_revisit, rows["time"])) if rows["time"].any() else np.arange(len(rows))
    )
    found = _latest(digests[originals], originals, digests[revisits], revisits)
    by_url = _latest(rows["url"][originals], turns[originals], rows["refers_to"][revisits], turns[revisits])
    by_url = np.where(by_url < 0, -1, in_time[by_url])
    is_uncheckable = (digests[revisits] == 0) | (digests[by_url] == 0)
    found = np.where((found < 0) & is_uncheckable, by_url, found)
    waiting = revisits[found < 0]
    firsts = np.unique(_keys(rows[waiting], ("url", "digest", "time", "crawl_month")), return_index=True)[1]
    again = np.delete(waiting, firsts)
    rows["state"][again] = np.where(rows["state"][again] == REVISIT, REASONS.index("no_original"), NO_IMAGE)
    revisits, found = revisits[found >= 0], found[found >= 0]
    for field in _FROM_ORIGINAL:
        rows[field][revisits] = rows[field][found]
    is_undated = rows["month"][revisits] == NO_MONTH
    rows["month"][revisits[is_undated]] = rows["month"][found[is_undated]]


def _latest(keys: Array, places: Array, wanted: Array, asking: Array) -> Array:
    """For each wanted key: the last place before the asker's that has it, else the first after, else -1."""
    if not len(keys):
        return np.full(len(wanted), -1)
    distinct, codes = np.unique(keys, return_inverse=True)
    wanted_codes = distinct.searchsorted(wanted).clip(max=len(distinct) - 1)
    ordered = np.sort(codes << 32 | places)
    at = np.maximum(
        ordered.searchsorted(wanted_codes << 32 | asking) - 1, ordered.searchsorted(wanted_codes << 32)
    )
    return np.where((distinct[wanted_codes] == wanted) & (wanted != 0), ordered[at] & 0xFFFFFFFF, -1)
