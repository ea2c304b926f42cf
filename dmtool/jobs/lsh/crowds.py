"""Makes the pairs of a crowd cheap, where not even prefixes can part its items.

Many variants of one text, just under the threshold of each other, fill large buckets whatever the key. So each of
their pairs is met only once, and most are settled by comparing two short sketches.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, spans_by_work
from dmtool.jobs.lsh.buckets import CROWD_SIZE, ReducerBuckets
from dmtool.jobs.lsh.kernels.minhash import band_keys
from dmtool.jobs.lsh.kernels.sketches import NO_ROW, Sketches, fill_sketches
from dmtool.jobs.lsh.prefixes import TASK_SHINGLES
from dmtool.jobs.lsh.sets import StoredSets
from dmtool.jobs.lsh.settings import Settings
from dmtool.pairs.packing import pack, unpack

# A sketch has this many bits for each element in which a similar pair may differ. With fewer, too many differences fall
# on one bit and cancel, and with more, comparing takes longer. It is a rule of thumb, and changes no result.
BITS_PER_DIFFERENCE = 8
# This keeps the sketches of long documents to 8 KiB each.
MAX_SKETCH_WORDS = 1024
# This is added to the differences that a pair may have, so that rounding never rules out one just at the threshold.
_ROUNDING = 1e-3


def merge_large_buckets(
    engine: Engine, kinds: list[list[ReducerBuckets]], item_count: int
) -> list[ReducerBuckets]:
    """Return the prefix buckets as one list, changed so that no item meets the same members again and again.

    Args:
        engine: Runs a task for each kind.
        kinds: The two lists of buckets that `bucket_by_prefixes` gives. Each is merged by itself.
        item_count: The number of items on all sides.
    """
    merged = engine.map(partial(_merge_large_buckets, engine.scratch, item_count), kinds)
    return [part for parts in merged for part in parts]


def _merge_large_buckets(
    scratch: Scratch, item_count: int, parts: list[ReducerBuckets]
) -> list[ReducerBuckets]:
    """Let each item whose large buckets overlap much look through the union of all large buckets instead."""
    is_in_union = np.zeros(item_count, bool)
    work = np.zeros(item_count, np.int64)
    for part in parts:
        is_in_union[_members_of_large_buckets(part)] = True
        items, sizes = _links_to_large_buckets(part)
        np.add.at(work, items, sizes)

    union = np.flatnonzero(is_in_union)
    # An item moves to the union if that has fewer members than its own large buckets have in all.
    is_moved = work > len(union)
    if not is_moved.any():
        return parts
    union_bucket = ReducerBuckets.store(
        scratch, union, np.array([len(union)]), pack(np.flatnonzero(is_moved), 0)
    )
    return [*(_without_large_links(scratch, part, is_moved) for part in parts), union_bucket]


def sketch_crowds(
    engine: Engine, buckets: list[ReducerBuckets], sets: StoredSets, crowded: Stored, settings: Settings
) -> StoredObject[Sketches]:
    """Sketch the items of the prefix buckets that are still large, and sign all the crowded items again.

    Args:
        engine: Runs the tasks.
        buckets: The buckets that the crowded items' prefixes gave.
        sets: The sets of the crowded items, at least.
        crowded: A mark for each item that is in a crowd.
        settings: The threshold and the banding.
    """
    keys = []
    if buckets and not settings.exact:
        sizes = np.where(crowded.load(), sets.sizes.load(), 0)
        sign = partial(_store_band_keys, engine.scratch, sets, crowded, settings)
        keys = list(engine.map(sign, spans_by_work(sizes, *TASK_SHINGLES)))
    sketch = partial(_store_sketches, engine.scratch, sets, settings.least_similarity, crowded, keys)
    (sketches,) = engine.map(sketch, [buckets])
    return sketches


def _store_band_keys(
    scratch: Scratch, sets: StoredSets, crowded: Stored, settings: Settings, span: slice
) -> Stored:
    """Store the band keys of the crowded items in a range, cut to 32 bits."""
    hashes, starts, sizes = sets.load()
    items = span.start + np.flatnonzero(crowded[span].load())
    banding = settings.banding
    ends = starts[items] + sizes[items]
    keys = band_keys(hashes, starts[items], ends, banding.bands, banding.rows, settings.seed)
    return scratch.store(keys.astype(np.uint32))[0]


def _store_sketches(
    scratch: Scratch,
    sets: StoredSets,
    threshold: float,
    crowded: Stored,
    stored_keys: list[Stored],
    parts: list[ReducerBuckets],
) -> StoredObject[Sketches]:
    """Sketch every item that is in a large bucket or looks in one, and store that with the band keys."""
    needs_sketch = np.zeros(len(sets), bool)
    for part in parts:
        needs_sketch[_members_of_large_buckets(part)] = True
        needs_sketch[_links_to_large_buckets(part)[0]] = True
    items = np.flatnonzero(needs_sketch)
    sketch_rows = np.full(len(sets), NO_ROW, np.int32)
    sketch_rows[items] = np.arange(len(items))

    # Two similar sets differ in at most (|A| + |B|)(1 − t) / (1 + t) elements. This is one set's term of that sum.
    max_unshared = sets.sizes.load()[items] * (1 - threshold) / (1 + threshold) + _ROUNDING
    bits = np.zeros((len(items), _sketch_words(max_unshared)), np.uint64)
    if len(items):  # Most runs have no crowd, and need not load the kernel.
        fill_sketches(sets.load(), items, bits)

    key_rows = np.full(len(sets), NO_ROW, np.int32)
    keys = np.zeros((0, 0), np.uint32)
    if stored_keys:
        keys = np.concatenate(list(Stored.load_all(stored_keys)))
        key_rows[crowded.load()] = np.arange(len(keys))
    return scratch.store_object(Sketches(sketch_rows, bits, max_unshared, key_rows, keys))


def _sketch_words(max_unshared: Array) -> int:
    """Return how many 64-bit words a sketch needs for a typical pair, as a power of two."""
    if not len(max_unshared):
        return 1
    typical_differences = 2 * np.median(max_unshared)  # Each set of a pair adds its own term.
    words = int(typical_differences * BITS_PER_DIFFERENCE / 64)
    return min(1 << words.bit_length(), MAX_SKETCH_WORDS)


def _members_of_large_buckets(part: ReducerBuckets) -> Array:
    sizes = part.sizes.load()
    return part.members.load()[np.repeat(sizes > CROWD_SIZE, sizes)]


def _links_to_large_buckets(part: ReducerBuckets) -> tuple[Array, Array]:
    """Return the item of each link to a large bucket, and the size of that bucket."""
    items, buckets = unpack(part.links.load())
    sizes = part.sizes.load()[buckets]
    is_large = sizes > CROWD_SIZE
    return items[is_large], sizes[is_large].astype(np.int64)


def _without_large_links(scratch: Scratch, part: ReducerBuckets, is_moved: Array) -> ReducerBuckets:
    """Return the buckets without the moved items' links to large ones."""
    links = part.links.load()
    items, buckets = unpack(links)
    stays = ~is_moved[items] | (part.sizes.load()[buckets] <= CROWD_SIZE)
    return replace(part, links=scratch.store(links[stays])[0])
