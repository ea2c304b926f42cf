"""Decides which rows count: a revisit as its original, and a URL with one picture once a month."""

from dataclasses import dataclass

import numpy as np

from dmtool.formats.crawls.records import NO_MONTH
from dmtool.formats.crawls.table import IMAGE, REASONS, REVISIT, UNTYPED_REVISIT, Images
from dmtool.kernels.hashing import combine
from dmtool.storage import Array

_FROM_ORIGINAL = ("width", "height", "bytes", "ahash", "phash", "source", "offset", "record", "state")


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


@dataclass(frozen=True)
class Counts:
    records: int
    images: int
    months: int
    skipped: int
    dropped: Dropped


def settle(images: Images, records: int, skipped: int = 0) -> Counts:
    """Changes the rows in place."""
    rows = images.rows.load(writable=True)
    states, months = rows["state"], rows["month"]
    _resolve_revisits(rows)
    undated = np.flatnonzero((states == IMAGE) & (months == NO_MONTH))
    months[undated] = rows["crawl_month"][undated]
    states[undated[months[undated] == NO_MONTH]] = REASONS.index("undated")

    keys = months.astype(np.uint64)
    for field in ("url", "phash", "ahash"):
        combine(keys, rows[field])
    kept = np.flatnonzero(states == IMAGE)
    keys = keys[kept]
    order = keys.argsort(kind="stable")
    keys.sort()
    states[kept[order[1:][keys[1:] == keys[:-1]]]] = REASONS.index("repeated")

    reasons = np.bincount(states[states >= 0], minlength=len(REASONS))
    reasons[REASONS.index("no_original")] = np.count_nonzero(states == REVISIT)
    by_month = np.bincount(months[states == IMAGE])
    dropped = Dropped(**dict(zip(REASONS, reasons.tolist(), strict=True)))
    return Counts(records, int(by_month.sum()), int(np.count_nonzero(by_month)), skipped, dropped)


def _resolve_revisits(rows: Array) -> None:
    """By the payload's digest. Where either side lacks one, by the latest earlier response from the URL referred to."""
    is_revisit = np.isin(rows["state"], (REVISIT, UNTYPED_REVISIT))
    revisits = np.flatnonzero(is_revisit)
    if not len(revisits):
        return
    originals, digests = np.flatnonzero(~is_revisit), rows["digest"]
    found = _latest(digests[originals], originals, digests[revisits], revisits)
    by_url = _latest(rows["url"][originals], originals, rows["refers_to"][revisits], revisits)
    is_uncheckable = (digests[revisits] == 0) | (digests[by_url] == 0)
    found = np.where((found < 0) & is_uncheckable, by_url, found)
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
