"""The reduce: items that share a key form a bucket, and any two in a bucket are candidates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine.base import Engine
from dmtool.engine.shuffle import Run, shuffle
from dmtool.kernels.buckets import count_links, fill_links
from dmtool.storage import Array, Scratch, Stored


@dataclass(frozen=True)
class Buckets:
    """The arrays that kernels/buckets.py describes."""

    members: Stored
    bounds: Stored
    link_offsets: Stored
    links: Stored
    later: Stored

    def load(self) -> tuple[Array, Array, Array, Array]:
        return self.members.load(), self.bounds.load(), self.link_offsets.load(), self.links.load()

    def candidates(self, start: int, stop: int) -> Array:
        """Which of these items are in any bucket, counted from `start`."""
        return np.flatnonzero(np.diff(self.link_offsets[start : stop + 1].load()))


def find_buckets(engine: Engine, runs: Sequence[Run], items: int) -> Buckets:
    parts = list(shuffle(engine, runs, partial(_store_buckets, engine.scratch), "Grouping"))
    (buckets,) = engine.map(partial(_link, engine.scratch, items), [parts])
    return buckets


def _store_buckets(scratch: Scratch, members: Array, sizes: Array) -> list[Stored]:
    return scratch.store(members.astype(np.int32), sizes.astype(np.int32))


def _link(scratch: Scratch, items: int, parts: list[list[Stored]]) -> Buckets:
    members = scratch.concatenate([part[0] for part in parts], np.int32)
    bounds = scratch.concatenate([*scratch.store(np.zeros(1)), *(part[1] for part in parts)], np.int64)
    sizes = bounds.load(writable=True)
    np.cumsum(sizes, out=sizes)
    link_offsets, later = np.zeros(items + 1, np.int64), np.zeros(items, np.int64)
    count_links(members.load(), bounds.load(), link_offsets, later)
    links = scratch.allocate(members.shape, np.int32 if len(bounds) < 2**31 else np.int64)
    fill_links(members.load(), bounds.load(), link_offsets, links.load(writable=True))
    stored_offsets, stored_later = scratch.store(link_offsets, later)
    return Buckets(members, bounds, stored_offsets, links, stored_later)
