"""Chooses between banding and the exact search by prefixes, by estimating the cost of both from a sample.

A low threshold needs many short bands, which bring many unlike items together. Prefixes are then quicker if the
records have rare shingles, as names and addresses do, and far slower if they have none, as in prose by characters.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, offsets_of, take_spans
from dmtool.io import Split
from dmtool.jobs.lsh.banding import MAX_BANDS, SHORT_BAND_ROWS
from dmtool.jobs.lsh.buckets import CROWD_SIZE
from dmtool.jobs.lsh.documents import RecordFields
from dmtool.jobs.lsh.kernels.minhash import band_keys
from dmtool.jobs.lsh.kernels.prefixes import count_shingles, list_prefixes
from dmtool.jobs.lsh.kernels.sets import SortedSets
from dmtool.jobs.lsh.ngrams import shingles_of
from dmtool.jobs.lsh.sets import as_sets
from dmtool.jobs.lsh.settings import Settings
from dmtool.jobs.lsh.sides import Side, readable_twice
from dmtool.kernels.hashing import factorise
from dmtool.kernels.jit import read_only

# A side's sample has at most this many records, and at most this many bytes of text.
SAMPLE_RECORDS = 2048
SAMPLE_BYTES = 4 << 20
# Fewer items than this have so few pairs that either method is quick, and so they are not tried.
MIN_ITEMS = 5000

# These costs are in units of one meeting of two items by their prefixes. They were measured, and those of the bands
# were then rounded up, so that a close call goes to the method that misses nothing.
BAND_MEETING_COST = 6
BAND_KEY_COST = 2
STORED_SHINGLE_COST = 1


class _SideSample(NamedTuple):
    """The sets of some of a side's records, end to end, and about how many records the side has."""

    hashes: Array
    sizes: Array
    item_count: float


def with_quicker_method(engine: Engine, sides: Sequence[Side]) -> list[Side]:
    """Return the sides of a search by Jaccard, whose settings are now exact if that should be quicker.

    A banding that the user has chosen is obeyed, and one of a few long bands is always quick.
    """
    settings = sides[0].settings
    if settings.exact or settings.bands or settings.rows:
        return list(sides)
    if settings.banding.bands <= MAX_BANDS and settings.banding.rows > SHORT_BAND_ROWS:
        return list(sides)

    sides = [replace(side, splits=list(readable_twice(engine, side).splits)) for side in sides]
    sample_tasks = []
    for side in sides:
        splits = [split for split in side.splits if split.schema.format.has_records]
        # Only a file's first split is sure to start at a record. The largest such one shows the most.
        sampled = max((split for split in splits if split.shards[0].is_start), key=lambda split: split.size)
        times_larger = sum(split.size for split in splits) / max(sampled.size, 1)
        sample_tasks.append((sampled, side.settings, times_larger))
    samples = list(engine.map(_sample_side, sample_tasks))
    (is_exact,) = engine.map(partial(_are_prefixes_quicker, settings), [samples])
    return [replace(side, settings=replace(side.settings, exact=is_exact)) for side in sides]


def _sample_side(task: tuple[Split, Settings, float]) -> _SideSample:
    """Draw records from the first batch of a split, given how many times larger than that split its side is."""
    split, settings, times_larger = task
    fields = RecordFields.to_read_again(split.schema, settings)
    batches = split.batches(fields.request)
    texts = fields.documents_in(next(batches)).texts
    record_count = len(texts) + sum(map(len, batches))

    rng = np.random.default_rng(settings.seed)
    rows = rng.permutation(np.flatnonzero(texts.lengths <= SAMPLE_BYTES))[:SAMPLE_RECORDS]
    rows = rows[texts.lengths[rows].cumsum() <= SAMPLE_BYTES]
    shingles = shingles_of(texts[rows], split.schema, settings)
    sizes = as_sets(shingles.hashes, shingles.offsets)
    _, places = take_spans(shingles.offsets[:-1], sizes)
    return _SideSample(shingles.hashes[places], sizes[sizes > 0], record_count * times_larger)


def _are_prefixes_quicker(settings: Settings, samples: list[_SideSample]) -> bool:
    """Estimate the work of both methods, from how often each brings two of the sampled items together."""
    item_counts = [sample.item_count for sample in samples]
    item_count = sum(item_counts)
    sizes = np.concatenate([sample.sizes for sample in samples])
    if item_count < MIN_ITEMS or len(sizes) < 4:
        return False
    hashes = np.concatenate([sample.hashes for sample in samples])
    sets = SortedSets(read_only(hashes), read_only(offsets_of(sizes)[:-1]), read_only(sizes))
    pair_count = item_counts[0] * item_counts[1] if len(samples) == 2 else item_count**2 / 2

    cost_of_prefixes = STORED_SHINGLE_COST * sizes.mean() * item_count
    cost_of_prefixes += _prefix_meetings_per_pair(sets, settings.least_similarity) * pair_count

    companions = _band_companions(sets, settings) / len(sizes)
    cost_of_bands = BAND_KEY_COST * settings.banding.bands * item_count
    cost_of_bands += BAND_MEETING_COST * companions.sum(axis=1).mean() * pair_count
    # The items in crowded buckets go by their prefixes as well.
    crowded_share = (companions * item_count > CROWD_SIZE).any(axis=1).mean()
    cost_of_bands += crowded_share * cost_of_prefixes
    return bool(cost_of_prefixes < cost_of_bands)


def _band_companions(sets: SortedSets, settings: Settings) -> Array:
    """Return, for each item and band, how many other items have the same key."""
    banding = settings.banding
    ends = sets.starts + sets.sizes
    keys = band_keys(sets.hashes, sets.starts.copy(), ends, banding.bands, banding.rows, settings.seed)
    _, buckets = factorise(keys.reshape(-1))
    return np.bincount(buckets)[buckets].reshape(keys.shape) - 1


def _prefix_meetings_per_pair(sets: SortedSets, threshold: float) -> float:
    # One half of the sample says which shingles are rare, and the other shows how often those meet. Within one half,
    # the rarest would be just those that meet nothing.
    counted = np.arange(0, len(sets.sizes), 2)
    listed = np.arange(1, len(sets.sizes), 2)
    counts = np.full(2 * len(sets.hashes), 2, np.uint32)  # `list_prefixes` skips shingles counted once.
    count_shingles(sets, counted, counts)
    shingles = np.empty(len(sets.hashes), np.uint64)
    rows = np.empty(len(sets.hashes), np.int64)
    count = list_prefixes(sets, listed, read_only(counts), threshold, shingles, rows)

    _, buckets, bucket_sizes = np.unique(shingles[:count], return_inverse=True, return_counts=True)
    # `list_prefixes` writes twice the item, plus 1 for a shingle past the short prefix.
    is_in_short_prefix = rows[:count] % 2 == 0
    return float((bucket_sizes[buckets[is_in_short_prefix]] - 1).sum() / len(listed) ** 2)
