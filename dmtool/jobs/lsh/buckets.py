"""The reduce: items that share a key form a bucket, in which each of them must look for its like."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.engine.shuffle import Run, shuffle
from dmtool.kernels.buckets import Candidates, count_links, fill_links
from dmtool.storage import Array, Scratch, Stored, offsets_of

CROWD = 128  # In a larger bucket, checking every pair would be quadratic.


@dataclass(frozen=True)
class Sides:
    """The items that look, and those that can be found. They are the same but with --against."""

    looking: range
    listed: range


@dataclass(frozen=True)
class Part:
    """Some buckets, and links from items to them."""

    members: Stored
    sizes: Stored
    link_items: Stored
    link_buckets: Stored

    @classmethod
    def of(cls, scratch: Scratch, *arrays: Array) -> "Part":
        return cls(*scratch.store(*(array.astype(np.int32) for array in arrays)))


@dataclass(frozen=True)
class Buckets:
    arrays: list[Stored]
    work: Stored  # For each item, the members that it must look at.

    def load(self) -> Candidates:
        return Candidates(*(array.load() for array in self.arrays))


def band_buckets(
    engine: Engine, runs: Sequence[Run], sides: Sides, items: int
) -> tuple[list[Part], Stored, Stored]:
    """The buckets, a mark for each item in any, and one for each in a crowd, whose buckets are left out."""
    found = list(shuffle(engine, runs, partial(_reduce_bands, engine.scratch, sides), "Grouping"))
    ((involved, crowded),) = engine.map(partial(_marks, engine.scratch, items), [found])
    return [part for part, _ in found], involved, crowded


def prefix_buckets(engine: Engine, runs: Sequence[Run], sides: Sides) -> list[list[Part]]:
    """Those that short prefixes look in, and those that the rest of a prefix does."""
    found = shuffle(engine, runs, partial(_reduce_prefixes, engine.scratch, sides), "Grouping")
    return [list(parts) for parts in zip(*found, strict=True)]


def linked(engine: Engine, parts: list[Part], items: int) -> Buckets:
    (buckets,) = engine.map(partial(_link, engine.scratch, items), [parts], "Linking")
    return buckets


def _reduce_bands(scratch: Scratch, sides: Sides, items: Array, sizes: Array) -> tuple[Part, Stored]:
    groups, is_crowded = np.repeat(np.arange(len(sizes)), sizes), np.repeat(sizes > CROWD, sizes)
    looks, is_listed = _within(items, sides.looking), _within(items, sides.listed)
    is_crowded &= _meets(groups, looks, is_listed, len(sizes))[groups]
    return _part(scratch, items, groups, len(sizes), looks & ~is_crowded, is_listed), scratch.store(
        items[is_crowded].astype(np.int32)
    )[0]


def _reduce_prefixes(scratch: Scratch, sides: Sides, rows: Array, sizes: Array) -> list[Part]:
    """A pair needs the shingle in one short prefix at least. That keeps a shared boilerplate from making candidates."""
    items, is_short, groups = rows >> 1, rows & 1 == 0, np.repeat(np.arange(len(sizes)), sizes)
    looks, is_listed = _within(items, sides.looking), _within(items, sides.listed)
    build = partial(_part, scratch, items, groups, len(sizes))
    return [build(looks & is_short, is_listed), build(looks & ~is_short, is_listed & is_short)]


def _part(scratch: Scratch, items: Array, groups: Array, count: int, looks: Array, is_listed: Array) -> Part:
    is_useful = _meets(groups, looks, is_listed, count)
    looks, is_listed, buckets = (
        looks & is_useful[groups],
        is_listed & is_useful[groups],
        is_useful.cumsum() - 1,
    )
    sizes = np.bincount(groups[is_listed], minlength=count)[is_useful]
    return Part.of(scratch, items[is_listed], sizes, items[looks], buckets[groups[looks]])


def _meets(groups: Array, looks: Array, is_listed: Array, count: int) -> Array:
    """Which groups have both sides."""
    return (np.bincount(groups[looks], minlength=count) > 0) & (
        np.bincount(groups[is_listed], minlength=count) > 0
    )


def _within(items: Array, span: range) -> Array:
    return (items >= span.start) & (items < span.stop)


def _marks(scratch: Scratch, items: int, found: list[tuple[Part, Stored]]) -> list[Stored]:
    involved, crowded = np.zeros((2, items), bool)
    for part, crowd in found:
        involved[part.members.load()] = involved[part.link_items.load()] = crowded[crowd.load()] = True
    return scratch.store(involved | crowded, crowded)


def _link(scratch: Scratch, items: int, parts: list[Part]) -> Buckets:
    members = scratch.concatenate([part.members for part in parts], np.int32)
    bounds = scratch.concatenate([*scratch.store(np.zeros(1)), *(part.sizes for part in parts)], np.int64)
    sizes = bounds.load(writable=True)
    np.cumsum(sizes, out=sizes)
    link_offsets, work = np.zeros(items + 1, np.int64), np.zeros(items, np.int64)
    for part in parts:
        count_links(part.link_items.load(), part.link_buckets.load(), part.sizes.load(), link_offsets, work)
    np.cumsum(link_offsets, out=link_offsets)
    links = scratch.allocate((link_offsets[-1],), np.int32 if len(bounds) < 2**31 else np.int64)
    filled = links.load(writable=True)
    for part, first in zip(parts, offsets_of([len(part.sizes) for part in parts]), strict=False):
        fill_links(part.link_items.load(), part.link_buckets.load(), first, link_offsets, filled)
    stored_offsets, stored_work = scratch.store(link_offsets, work)
    return Buckets([members, bounds, stored_offsets, links], stored_work)
