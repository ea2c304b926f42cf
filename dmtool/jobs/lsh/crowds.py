"""Many variants of one text, just under the threshold of each other, fill large buckets even by their prefixes.

No key can part those, so each of their pairs is made cheap: it is met once, and settled by sketches.
"""

from dataclasses import replace

import numpy as np

from dmtool.jobs.lsh.buckets import CROWD, Part
from dmtool.jobs.lsh.sets import Sets
from dmtool.kernels.sketches import Sketches, fill_sketches
from dmtool.storage import Array, Scratch, Shared

BITS_PER_DIFFERENCE = 8  # With fewer, too many differences fall on one bit and cancel.
MAX_SKETCH_WORDS = 1024


def merge_large_buckets(scratch: Scratch, items: int, parts: list[Part]) -> list[Part]:
    """An item whose large buckets overlap much looks through the union of all large buckets instead."""
    is_member, work = np.zeros(items, bool), np.zeros(items, np.int64)
    for part in parts:
        members, lookers, sizes = _in_large_buckets(part)
        is_member[members] = True
        np.add.at(work, lookers, sizes)
    union = np.flatnonzero(is_member)
    is_moved = work > len(union)
    if not is_moved.any():
        return parts
    moved = np.flatnonzero(is_moved)
    extra = Part.of(scratch, union, np.array([len(union)]), moved, np.zeros(len(moved)))
    return [*(_unlinked(scratch, part, is_moved) for part in parts), extra]


def sketch_crowds(scratch: Scratch, sets: Sets, threshold: float, parts: list[Part]) -> Shared[Sketches]:
    hashes, starts, sizes = sets.load()
    rows = np.full(len(sizes), -1, np.int32)
    for part in parts:
        members, lookers, _ = _in_large_buckets(part)
        rows[members] = rows[lookers] = 0
    items = np.flatnonzero(rows == 0)
    rows[items], spare = np.arange(len(items)), sizes[items] * (1 - threshold) / (1 + threshold) + 1e-3
    words = int(2 * np.median(spare) * BITS_PER_DIFFERENCE / 64) if len(items) else 0
    bits = np.zeros((len(items), min(1 << words.bit_length(), MAX_SKETCH_WORDS)), np.uint64)
    if len(items):
        fill_sketches(hashes, starts, sizes, items, bits)
    return scratch.share(Sketches(rows, bits, spare))


def _in_large_buckets(part: Part) -> tuple[Array, Array, Array]:
    """Their members; the items that look in them; and the size of the bucket of each such look."""
    sizes = part.sizes.load()
    linked = sizes[part.link_buckets.load()]
    members = part.members.load()[np.repeat(sizes > CROWD, sizes)]
    return members, part.link_items.load()[linked > CROWD], linked[linked > CROWD].astype(np.int64)


def _unlinked(scratch: Scratch, part: Part, is_moved: Array) -> Part:
    items, buckets = part.link_items.load(), part.link_buckets.load()
    stays = ~is_moved[items] | (part.sizes.load()[buckets] <= CROWD)
    items_left, buckets_left = scratch.store(items[stays], buckets[stays])
    return replace(part, link_items=items_left, link_buckets=buckets_left)
