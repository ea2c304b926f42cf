"""Sorts a picture's images into variants. A variant is those that have one size and the same edits."""

from collections import Counter

import numpy as np

from dmtool.engine import Array, groups_of
from dmtool.jobs.imtrends.copies.compare import compare_all
from dmtool.jobs.imtrends.copies.edits import EDIT_NAMES, MARKED
from dmtool.jobs.imtrends.page.cards import JsonObject, cards_of, url_lists
from dmtool.jobs.imtrends.trends import Trends
from dmtool.kernels.hashing import combine

# A variant lists at most so many URLs, which keeps the page small.
MAX_VARIANT_URLS = 20


def variants_of(trends: Trends, cluster: int, members: Array) -> list[JsonObject]:
    """Return all the variants among a picture's rows, the commonest first.

    Each is the card of its first row, with its `count`, its `edits`, its URLs, and a `history`. In that,
    `(2, 7)` says that it has 7 images in the third of the folder's months.
    """
    edits = _edits_of(trends, members)
    by_variant = groups_of(_variant_keys(trends, members, edits))
    by_variant.sort(key=lambda positions: (-len(positions), positions[0]))
    month_places = trends.month_numbers().searchsorted(trends.images.rows.load()["month"][members])

    variants = cards_of(trends, members[[positions[0] for positions in by_variant]], cluster)
    urls = url_lists(trends, [members[positions] for positions in by_variant], MAX_VARIANT_URLS)
    for variant, positions, its_urls in zip(variants, by_variant, urls, strict=True):
        edit_bits = int(edits[positions[0]])
        variant["count"] = len(positions)
        variant["edits"] = [name for bit, name in EDIT_NAMES.items() if edit_bits & bit]
        variant["history"] = sorted(Counter(month_places[positions].tolist()).items())
        variant |= its_urls
    return variants


def _edits_of(trends: Trends, members: Array) -> Array:
    """Return the edits by which each of a picture's images differs from its centre. Hashes alone show none."""
    if trends.is_centre is None:  # Only `--method copies` chooses centres.
        return np.zeros(len(members), np.int64)
    rows = trends.images.rows.load()[members]
    descriptors = trends.images.descriptors.load()
    centre = trends.is_centre.load()[members].argmax()
    _, firsts, version_of_member = np.unique(rows["version"], return_index=True, return_inverse=True)
    _, edits = compare_all(descriptors[rows["descriptor"][centre]], descriptors[rows["descriptor"][firsts]])
    return edits[version_of_member]


def _variant_keys(trends: Trends, members: Array, edits: Array) -> Array:
    """Return a key for each of a picture's images, which is equal for those of one variant."""
    rows = trends.images.rows.load().take(members)
    # Almost every copy differs in a few bits of its hash. So that counts only to tell one caption from another.
    keys = np.where(edits & MARKED, rows[trends.grouping.hash], np.uint64(0))
    for values in (rows["width"], rows["height"], edits):
        combine(keys, values.astype(np.uint64))
    return keys
