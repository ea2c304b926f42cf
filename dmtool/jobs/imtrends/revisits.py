"""Finds the original of each revisit, which is a record that says only that a response was seen before."""

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.imtrends.dates import NO_MONTH
from dmtool.jobs.imtrends.rows import IGNORED, WAITING_STATES, keys_of
from dmtool.pairs.packing import pack, seconds_of

NOT_FOUND = -1

# A revisit takes these fields from its original. It keeps its own URL and, if it has one, its own month.
FIELDS_OF_ORIGINAL = (
    "width",
    "height",
    "bytes",
    "ahash",
    "phash",
    "descriptor",
    "version",
    "source",
    "offset",
    "record",
    "state",
)
# Revisits that agree in these fields are one record, which the inputs have several times.
SAME_REVISIT = ("month", "url", "digest", "time", "crawl_month")


def resolve_revisits(rows: Array) -> None:
    """Make each revisit count as its original does. One whose original is missing goes on waiting for it.

    The rows are changed in place.
    """
    is_revisit = np.isin(rows["state"], WAITING_STATES)
    revisits = np.flatnonzero(is_revisit)
    if not len(revisits):
        return
    originals = _find_originals(rows, is_revisit)
    is_found = originals != NOT_FOUND

    # Where the inputs have one unresolved revisit several times, only the first goes on waiting.
    waiting = revisits[~is_found]
    _, firsts = np.unique(keys_of(rows[waiting], SAME_REVISIT), return_index=True)
    rows["state"][np.delete(waiting, firsts)] = IGNORED

    revisits = revisits[is_found]
    originals = originals[is_found]
    for field in FIELDS_OF_ORIGINAL:
        rows[field][revisits] = rows[field][originals]
    is_undated = rows["month"][revisits] == NO_MONTH
    rows["month"][revisits[is_undated]] = rows["month"][originals[is_undated]]


def _find_originals(rows: Array, is_revisit: Array) -> Array:
    """Return the row of each revisit's original, or NOT_FOUND.

    It is found by the payload's digest. Where either side has none, it is the response that the revisited URL had
    at the time that the revisit refers to.
    """
    revisits = np.flatnonzero(is_revisit)
    responses = np.flatnonzero(~is_revisit)
    digests = rows["digest"]
    by_digest = _latest_with_key(digests[responses], responses, digests[revisits], revisits)

    # A response comes before the revisits that refer to its time. Rows with no times at all keep their order.
    has_times = rows["time"].any()
    rows_in_time = np.lexsort((is_revisit, rows["time"])) if has_times else np.arange(len(rows))
    time_ranks = np.argsort(rows_in_time)
    found_ranks = _latest_with_key(
        rows["url"][responses], time_ranks[responses], rows["refers_to"][revisits], time_ranks[revisits]
    )
    by_url = np.where(found_ranks == NOT_FOUND, NOT_FOUND, rows_in_time[found_ranks])

    # Where `by_url` is NOT_FOUND it indexes the last row, which is harmless, since either choice is then NOT_FOUND.
    lacks_digest = (digests[revisits] == 0) | (digests[by_url] == 0)
    return np.where((by_digest == NOT_FOUND) & lacks_digest, by_url, by_digest)


def _latest_with_key(keys: Array, positions: Array, wanted_keys: Array, asking_positions: Array) -> Array:
    """Look up keys among items that lie in a sequence.

    Args:
        keys: The key of each item. A key of 0 stands for none, and is never found.
        positions: The position of each item.
        wanted_keys: The keys to look up.
        asking_positions: The position from which each of them is looked up.

    Returns:
        For each wanted key, the last earlier position that has it, or else the first later one, or else NOT_FOUND.
    """
    if not len(keys):
        return np.full(len(wanted_keys), NOT_FOUND)
    distinct_keys, codes = np.unique(keys, return_inverse=True)
    wanted_codes = distinct_keys.searchsorted(wanted_keys).clip(max=len(distinct_keys) - 1)
    is_present = (distinct_keys[wanted_codes] == wanted_keys) & (wanted_keys != 0)

    # The items are sorted by key and then by position. If no earlier item has the wanted key, `last_earlier` lies
    # among the items of a lower key, and so `first_with_key` is the larger.
    items = np.sort(pack(codes, positions))
    last_earlier = items.searchsorted(pack(wanted_codes, asking_positions)) - 1
    first_with_key = items.searchsorted(pack(wanted_codes, 0))
    nearest = items[np.maximum(last_earlier, first_with_key)]
    return np.where(is_present, seconds_of(nearest), NOT_FOUND)
