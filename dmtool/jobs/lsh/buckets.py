"""The reduce of a search by Jaccard: items that share a key form a bucket, in which they look for their matches."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, offsets_of, spans
from dmtool.engine.shuffle import shuffle
from dmtool.jobs.lsh.corpus import CorpusBlock
from dmtool.jobs.lsh.kernels.buckets import BucketGraph
from dmtool.jobs.lsh.matchers import Join
from dmtool.pairs.packing import firsts_of, pack, pairs_of_items, unpack

# A bucket with more items than this is a crowd, in which checking every pair would take quadratic time. Its items go by
# their prefixes instead, which costs a count of their shingles. The size is a rule of thumb, and changes no result.
CROWD_SIZE = 128
# Each task of `link_items` reads a stretch of every reducer's links, so it needs about this many to be worth starting.
MIN_TASK_LINKS = 1 << 17
# An item and a bucket are sorted as one word, in which the bucket has this many bits. All the reducers together may
# have more buckets than the 32 bits of `pack` can number, and an item needs only 30.
_BUCKET_BITS = 33


@dataclass(frozen=True)
class ReducerBuckets:
    """The buckets that one reducer made, which are numbered from 0.

    Attributes:
        members: The items that can be found in each bucket, end to end.
        sizes: The number of members in each bucket.
        links: The packed pairs of an item and a bucket that it must look in, in ascending order.
    """

    members: Stored
    sizes: Stored
    links: Stored

    @classmethod
    def store(cls, scratch: Scratch, members: Array, sizes: Array, links: Array) -> "ReducerBuckets":
        """Write buckets to scratch. The links may be in any order."""
        return cls(*scratch.store(members.astype(np.int32), sizes.astype(np.int32), np.sort(links)))


@dataclass(frozen=True)
class BandBuckets:
    """What banding found.

    Attributes:
        buckets: Each reducer's buckets, without the crowds.
        is_candidate: A mark for each item that is in any bucket or crowd.
        is_crowded: A mark for each item that is in a crowd.
    """

    buckets: list[ReducerBuckets]
    is_candidate: Stored
    is_crowded: Stored


@dataclass(frozen=True)
class StoredBucketGraph:
    """A handle to the `BucketGraph` of all the reducers' buckets. `work` counts the members that each item looks at."""

    members: Stored
    member_offsets: Stored
    links: Stored
    link_offsets: Stored
    work: Stored

    def load(self) -> BucketGraph:
        arrays = [self.members, self.member_offsets, self.links, self.link_offsets]
        return BucketGraph(*Stored.load_all(arrays))


class KeyGroups:
    """One reducer's groups of items that share a key.

    An entry is one item in one group. Every array here, and every mask that a method takes, has a value for each entry.

    Attributes:
        items: The item of each entry.
        groups: The group of each entry.
        is_query: Whether the item looks for matches.
        is_target: Whether the item can be found.
    """

    def __init__(self, items: Array, sizes: Array, join: Join) -> None:
        self.items = items
        self.groups = np.repeat(np.arange(len(sizes)), sizes)
        self.is_query = (items >= join.queries.start) & (items < join.queries.stop)
        self.is_target = (items >= join.targets.start) & (items < join.targets.stop)
        self._group_count = len(sizes)

    def have_both(self, is_looking: Array, is_member: Array) -> Array:
        """Return a mark for each group that has an entry of both kinds."""
        return (self._count(is_looking) > 0) & (self._count(is_member) > 0)

    def store_buckets(self, scratch: Scratch, is_looking: Array, is_member: Array) -> ReducerBuckets:
        """Make a bucket of each group that has both an entry to look in it and one to be found there.

        Args:
            scratch: Where to store the buckets.
            is_looking: Whether the entry's item gets a link to the bucket, and so looks for matches in it.
            is_member: Whether the entry's item is put in the bucket, and so can be found there.
        """
        is_bucket = self.have_both(is_looking, is_member)
        bucket_of_group = is_bucket.cumsum() - 1
        is_in_bucket = is_bucket[self.groups]
        is_looking = is_looking & is_in_bucket
        is_member = is_member & is_in_bucket
        links = pack(self.items[is_looking], bucket_of_group[self.groups[is_looking]])
        return ReducerBuckets.store(scratch, self.items[is_member], self._count(is_member)[is_bucket], links)

    def _count(self, is_counted: Array) -> Array:
        return np.bincount(self.groups[is_counted], minlength=self._group_count)


class _ReducedBands(NamedTuple):
    """One reducer's buckets, and the items of its crowds."""

    buckets: ReducerBuckets
    crowded_items: Stored


def bucket_by_bands(engine: Engine, blocks: list[CorpusBlock], join: Join, *, is_exact: bool) -> BandBuckets:
    """Bring together the items that share a band key.

    Args:
        engine: Runs the shuffle.
        blocks: The signed blocks of every side, in the order of their items.
        join: Which items look for which.
        is_exact: Whether no pair may be missed. There are then no bands, and all the items count as one crowd.
    """
    if is_exact:
        (everything,) = engine.scratch.store(np.ones(join.item_count, bool))
        return BandBuckets([], is_candidate=everything, is_crowded=everything)

    runs = [run for block in blocks for run in block.mapped.result]
    reduced = list(shuffle(engine, runs, partial(_reduce_bands, engine.scratch, join), "Grouping"))
    (band_buckets,) = engine.map(partial(_mark_items, engine.scratch, join.item_count), [reduced])
    return band_buckets


def _reduce_bands(scratch: Scratch, join: Join, items: Array, sizes: Array) -> _ReducedBands:
    """Make buckets of one reducer's groups, and set the crowds aside."""
    entries = KeyGroups(items, sizes, join)
    is_crowd = (sizes > CROWD_SIZE) & entries.have_both(entries.is_query, entries.is_target)
    is_crowded = is_crowd[entries.groups]
    buckets = entries.store_buckets(scratch, entries.is_query & ~is_crowded, entries.is_target)
    (crowded_items,) = scratch.store(items[is_crowded].astype(np.int32))
    return _ReducedBands(buckets, crowded_items)


def _mark_items(scratch: Scratch, item_count: int, reduced: list[_ReducedBands]) -> BandBuckets:
    """Mark the items that any reducer has in a bucket or in a crowd."""
    is_in_bucket = np.zeros(item_count, bool)
    is_crowded = np.zeros(item_count, bool)
    for buckets, crowded_items in reduced:
        is_in_bucket[buckets.members.load()] = True
        is_in_bucket[firsts_of(buckets.links.load())] = True
        is_crowded[crowded_items.load()] = True
    marks = scratch.store(is_in_bucket | is_crowded, is_crowded)
    return BandBuckets([part.buckets for part in reduced], *marks)


class _ItemLinks(NamedTuple):
    """The buckets that a range of items look in.

    Attributes:
        buckets: The numbers of each item's buckets, end to end.
        bucket_counts: How many buckets each item has.
        member_counts: How many members each item's buckets have in all.
    """

    buckets: Stored
    bucket_counts: Stored
    member_counts: Stored


def link_items(engine: Engine, parts: list[ReducerBuckets], item_count: int) -> StoredBucketGraph:
    """Number the buckets of all the reducers in one series, and list for each item those that it must look in."""
    members = engine.concatenate([part.members for part in parts], np.int32)
    sizes = engine.concatenate([part.sizes for part in parts], np.int32)

    link_count = sum(len(part.links) for part in parts)
    min_task_items = item_count * MIN_TASK_LINKS // (link_count + 1)
    tasks = spans(item_count, min_task_items, item_count)
    linked = list(engine.map(partial(_link_range, engine.scratch, parts, sizes), tasks, "Linking"))

    links = engine.concatenate([part.buckets for part in linked], np.int64)
    bucket_counts = engine.concatenate([part.bucket_counts for part in linked], np.int64)
    work = engine.concatenate([part.member_counts for part in linked], np.int64)
    member_offsets, link_offsets = engine.scratch.store(
        offsets_of(sizes.load()), offsets_of(bucket_counts.load())
    )
    return StoredBucketGraph(members, member_offsets, links, link_offsets, work)


def _link_range(scratch: Scratch, parts: list[ReducerBuckets], sizes: Stored, items: slice) -> _ItemLinks:
    """Gather the links of a range of items from every reducer."""
    pieces = pairs_of_items([part.links for part in parts], items)
    linking_items, buckets = unpack(np.concatenate([np.empty(0, np.int64), *pieces]))
    first_buckets = offsets_of([len(part.sizes) for part in parts])[:-1]
    buckets += first_buckets.repeat([len(piece) for piece in pieces])

    rows = linking_items - items.start
    bucket_counts = np.bincount(rows, minlength=items.stop - items.start)
    member_counts = np.bincount(rows, sizes.load()[buckets], len(bucket_counts)).astype(np.int64)
    sorted_links = np.sort(rows << _BUCKET_BITS | buckets)
    buckets_by_item = sorted_links & ((1 << _BUCKET_BITS) - 1)
    return _ItemLinks(*scratch.store(buckets_by_item, bucket_counts, member_counts))
