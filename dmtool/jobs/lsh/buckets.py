"""The reduce: items that share a key form a bucket, in which each of them must look for its like."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, offsets_of, spans
from dmtool.engine.shuffle import shuffle
from dmtool.jobs.lsh.corpus import Block
from dmtool.jobs.lsh.kernels.buckets import Candidates

LEAST_LINKS = 1 << 17  # That repay a task.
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
    links: Stored  # Each is item << 32 | bucket, in ascending order.

    @classmethod
    def of(
        cls, scratch: Scratch, members: Array, sizes: Array, items: Array, buckets: Array | int
    ) -> "Buckets":
        return cls(
            *scratch.store(members.astype(np.int32), sizes.astype(np.int32), np.sort(items << 32 | buckets))
        )

    def linked(self) -> tuple[Array, Array]:
        """Each link's item and bucket."""
        links = self.links.load()
        return links >> 32, links & 0xFFFFFFFF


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
    runs = [run for block in blocks for run in block.mapped.result]
    found = list(shuffle(engine, runs, partial(_reduce_bands, engine.scratch, join), "Grouping"))
    ((candidates, crowded),) = engine.map(partial(_marks, engine.scratch, join.items), [found])
    return [buckets for buckets, _ in found], candidates, crowded


def link(engine: Engine, parts: list[Buckets], items: int) -> Links:
    """Turns the links of all the parts round, into a list for each item."""
    scratch, firsts = engine.scratch, offsets_of([len(part.sizes) for part in parts])
    members, sizes = (
        engine.concatenate([getattr(p, name) for p in parts], np.int32) for name in ("members", "sizes")
    )
    shared = scratch.store_object(([part.links for part in parts], firsts, sizes))
    tasks = spans(items, items * LEAST_LINKS // (sum(len(part.links) for part in parts) + 1), items)
    found = list(engine.map(partial(_link, scratch, shared), tasks, "Linking"))
    links, counts, work = (
        engine.concatenate([part[column] for part in found], np.int64) for column in range(3)
    )
    return Links([members, *scratch.store(offsets_of(sizes.load()), offsets_of(counts.load())), links], work)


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
        candidates[part.members.load()] = candidates[part.links.load() >> 32] = crowded[crowd.load()] = True
    return scratch.store(candidates | crowded, crowded)


def _link(
    scratch: Scratch, shared: StoredObject[tuple[list[Stored], Array, Stored]], items: slice
) -> list[Stored]:
    """For some items: their buckets end to end, how many each has, and how many members those have."""
    parts, firsts, sizes = shared.load()
    pieces = [
        links[slice(*links.searchsorted([items.start << 32, items.stop << 32]))]
        for links in Stored.load_all(parts)
    ]
    links = np.concatenate([np.empty(0, int), *pieces])
    owners, buckets = (
        (links >> 32) - items.start,
        (links & 0xFFFFFFFF) + firsts[:-1].repeat(list(map(len, pieces))),
    )
    counts = np.bincount(owners, minlength=items.stop - items.start)
    work = np.bincount(owners, sizes.load()[buckets], len(counts))
    return scratch.store(np.sort(owners << 33 | buckets) & (1 << 33) - 1, counts, work.astype(np.int64))
