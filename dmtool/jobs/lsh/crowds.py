"""Many variants of one text, just under the threshold of each other, fill large buckets even by their prefixes.

No key can part those, so each of their pairs is made cheap: it is met once, and settled by sketches.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, spans_by_work
from dmtool.jobs.lsh.buckets import CROWD, Buckets
from dmtool.jobs.lsh.kernels.minhash import band_keys
from dmtool.jobs.lsh.kernels.sketches import Sketches, fill_sketches
from dmtool.jobs.lsh.prefixes import TASK_SHINGLES
from dmtool.jobs.lsh.sets import Sets
from dmtool.jobs.lsh.settings import Settings

BITS_PER_DIFFERENCE = 8  # With fewer, too many differences fall on one bit and cancel.
MAX_SKETCH_WORDS = 1024


def thin_crowds(
    engine: Engine, crowds: list[list[Buckets]], sets: Sets, crowded: Stored, settings: Settings
) -> tuple[list[Buckets], StoredObject[Sketches]]:
    merged = engine.map(partial(_merge_large_buckets, engine.scratch, len(sets.sizes)), crowds)
    buckets = [part for parts in merged for part in parts]
    is_signed = crowded.load() & bool(crowds and not settings.exact)
    tasks = spans_by_work(sets.sizes.load() * is_signed, *TASK_SHINGLES) if is_signed.any() else []
    keys = list(engine.map(partial(_keys, engine.scratch, sets, crowded, settings), tasks))
    (sketches,) = engine.map(
        partial(_sketch, engine.scratch, sets, settings.least_similarity, crowded, keys), [buckets]
    )
    return buckets, sketches


def _keys(scratch: Scratch, sets: Sets, crowded: Stored, settings: Settings, span: slice) -> Stored:
    """Those of the crowded items' bands."""
    (hashes, starts, sizes), banding = sets.load(), settings.banding
    items = span.start + np.flatnonzero(crowded[span].load())
    keys = band_keys(
        hashes, starts[items], starts[items] + sizes[items], banding.bands, banding.rows, settings.seed
    )
    return scratch.store(keys.astype(np.uint32))[0]


def _merge_large_buckets(scratch: Scratch, items: int, parts: list[Buckets]) -> list[Buckets]:
    """An item whose large buckets overlap much looks through the union of all large buckets instead."""
    is_member, work = np.zeros(items, bool), np.zeros(items, np.int64)
    for part in parts:
        members, queries, sizes = _in_large_buckets(part)
        is_member[members] = True
        np.add.at(work, queries, sizes)
    union = np.flatnonzero(is_member)
    is_moved = work > len(union)
    if not is_moved.any():
        return parts
    moved = np.flatnonzero(is_moved)
    extra = Buckets.of(scratch, union, np.array([len(union)]), moved, 0)
    return [*(_unlinked(scratch, part, is_moved) for part in parts), extra]


def _sketch(
    scratch: Scratch, sets: Sets, threshold: float, crowded: Stored, keys: list[Stored], parts: list[Buckets]
) -> StoredObject[Sketches]:
    hashes, starts, sizes = sets.load()
    rows = np.full(len(sizes), -1, np.int32)
    for part in parts:
        members, queries, _ = _in_large_buckets(part)
        rows[members] = rows[queries] = 0
    items = np.flatnonzero(rows == 0)
    rows[items], spare = np.arange(len(items)), sizes[items] * (1 - threshold) / (1 + threshold) + 1e-3
    words = int(2 * np.median(spare) * BITS_PER_DIFFERENCE / 64) if len(items) else 0
    bits = np.zeros((len(items), min(1 << words.bit_length(), MAX_SKETCH_WORDS)), np.uint64)
    if len(items):
        fill_sketches(hashes, starts, sizes, items, bits)
    key_rows, all_keys = np.full(len(sizes), -1, np.int32), np.zeros((0, 0), np.uint32)
    if keys:
        all_keys = np.concatenate(list(Stored.load_all(keys)))
        key_rows[crowded.load()] = np.arange(len(all_keys))
    return scratch.store_object(Sketches(rows, bits, spare, key_rows, all_keys))


def _in_large_buckets(part: Buckets) -> tuple[Array, Array, Array]:
    """Their members; the items that look in them; and the size of the bucket of each such look."""
    sizes, (items, buckets) = part.sizes.load(), part.linked()
    members, is_large = part.members.load()[np.repeat(sizes > CROWD, sizes)], sizes[buckets] > CROWD
    return members, items[is_large], sizes[buckets[is_large]].astype(np.int64)


def _unlinked(scratch: Scratch, part: Buckets, is_moved: Array) -> Buckets:
    items, buckets = part.linked()
    stays = ~is_moved[items] | (part.sizes.load()[buckets] <= CROWD)
    return replace(part, links=scratch.store(part.links.load()[stays])[0])
