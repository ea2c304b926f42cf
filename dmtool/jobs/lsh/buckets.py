"""The reduce: items that share a key form a bucket, in which each of them must look for its like."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.engine.shuffle import shuffle
from dmtool.engine.storage import Array, Scratch, Stored, offsets_of
from dmtool.jobs.lsh.kernels.buckets import Candidates, count_links, fill_links
from dmtool.jobs.lsh.signing import Block

CROWD = 128  # In a larger bucket, checking every pair would be quadratic.


@dataclass(frozen=True)
class Join:
    """The items that look for their like, and those that can be found. They are the same but with --against."""

    queries: range
    indexed: range

    @property
    def items(self) -> int:
        return max(self.queries.stop, self.indexed.stop)


@dataclass(frozen=True)
class Buckets:
    """Some buckets, and links from items to them."""

    members: Stored
    sizes: Stored
    link_items: Stored
    link_buckets: Stored

    @classmethod
    def of(cls, scratch: Scratch, *arrays: Array) -> "Buckets":
        return cls(*scratch.store(*(array.astype(np.int32) for array in arrays)))


@dataclass(frozen=True)
class Links:
    """All the buckets, and for each item those in which it must look."""

    arrays: list[Stored]
    work: Stored  # For each item, the members that it must look at.

    def load(self) -> Candidates:
        return Candidates(*Stored.load_all(self.arrays))


def bucket_by_bands(
    engine: Engine, blocks: list[Block], join: Join, is_exact: bool
) -> tuple[list[Buckets], Stored, Stored]:
    """The buckets; a mark for each item in any; and one for each in a crowd, whose buckets are left out.

    An exact search has no bands, and treats all its items as one crowd.
    """
    if is_exact:
        (everything,) = engine.scratch.store(np.ones(join.items, bool))
        return [], everything, everything
    runs = [run for block in blocks for run in block.signed.band_runs]
    found = list(shuffle(engine, runs, partial(_reduce_bands, engine.scratch, join), "Grouping"))
    ((candidates, crowded),) = engine.map(partial(_marks, engine.scratch, join.items), [found])
    return [buckets for buckets, _ in found], candidates, crowded


def link(engine: Engine, parts: list[Buckets], items: int) -> Links:
    members = engine.concatenate([part.members for part in parts], np.int32)
    (links,) = engine.map(partial(_link, engine.scratch, items, members), [parts], "Linking")
    return links


def _reduce_bands(scratch: Scratch, join: Join, items: Array, sizes: Array) -> tuple[Buckets, Stored]:
    groups, is_crowded = np.repeat(np.arange(len(sizes)), sizes), np.repeat(sizes > CROWD, sizes)
    is_query, is_indexed = _within(items, join.queries), _within(items, join.indexed)
    is_crowded &= _meets(groups, is_query, is_indexed, len(sizes))[groups]
    return _buckets(scratch, items, groups, len(sizes), is_query & ~is_crowded, is_indexed), scratch.store(
        items[is_crowded].astype(np.int32)
    )[0]


def reduce_prefixes(scratch: Scratch, join: Join, rows: Array, sizes: Array) -> list[Buckets]:
    """A pair needs the shingle in one short prefix at least. That keeps a shared boilerplate from making candidates."""
    items, is_short, groups = rows >> 1, rows & 1 == 0, np.repeat(np.arange(len(sizes)), sizes)
    is_query, is_indexed = _within(items, join.queries), _within(items, join.indexed)
    build = partial(_buckets, scratch, items, groups, len(sizes))
    return [build(is_query & is_short, is_indexed), build(is_query & ~is_short, is_indexed & is_short)]


def _buckets(
    scratch: Scratch, items: Array, groups: Array, count: int, is_query: Array, is_indexed: Array
) -> Buckets:
    is_useful = _meets(groups, is_query, is_indexed, count)
    is_query, is_indexed, buckets = (
        is_query & is_useful[groups],
        is_indexed & is_useful[groups],
        is_useful.cumsum() - 1,
    )
    sizes = np.bincount(groups[is_indexed], minlength=count)[is_useful]
    return Buckets.of(scratch, items[is_indexed], sizes, items[is_query], buckets[groups[is_query]])


def _meets(groups: Array, is_query: Array, is_indexed: Array, count: int) -> Array:
    """Which groups have both sides."""
    return (np.bincount(groups[is_query], minlength=count) > 0) & (
        np.bincount(groups[is_indexed], minlength=count) > 0
    )


def _within(items: Array, span: range) -> Array:
    return (items >= span.start) & (items < span.stop)


def _marks(scratch: Scratch, items: int, found: list[tuple[Buckets, Stored]]) -> list[Stored]:
    candidates, crowded = np.zeros((2, items), bool)
    for part, crowd in found:
        candidates[part.members.load()] = candidates[part.link_items.load()] = crowded[crowd.load()] = True
    return scratch.store(candidates | crowded, crowded)


def _link(scratch: Scratch, items: int, members: Stored, parts: list[Buckets]) -> Links:
    sizes = list(Stored.load_all([part.sizes for part in parts]))
    bounds = offsets_of(np.concatenate([np.empty(0, int), *sizes]))
    link_offsets, work = np.zeros(items + 1, np.int64), np.zeros(items, np.int64)
    for part in parts:
        count_links(part.link_items.load(), part.link_buckets.load(), part.sizes.load(), link_offsets, work)
    np.cumsum(link_offsets, out=link_offsets)
    links = scratch.allocate((link_offsets[-1],), np.int32 if len(bounds) < 2**31 else np.int64)
    filled = links.load(writable=True)
    for part, first in zip(parts, offsets_of([len(part.sizes) for part in parts]), strict=False):
        fill_links(part.link_items.load(), part.link_buckets.load(), first, link_offsets, filled)
    stored_bounds, stored_offsets, stored_work = scratch.store(bounds, link_offsets, work)
    return Links([members, stored_bounds, stored_offsets, links], stored_work)
