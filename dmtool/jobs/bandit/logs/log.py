"""A log that has been read: parts in scratch, each numbered by its own lists of arms and features."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dmtool.engine import Array, Scratch, Stored
from dmtool.engine.storage import take_ragged
from dmtool.io import Reading
from dmtool.jobs.bandit.kernels.users import Events
from dmtool.jobs.bandit.logs.events import with_all_arms
from dmtool.kernels.hashing import encode

UNKNOWN_ARM = -1


@dataclass(frozen=True)
class Chunk:
    """A part, loaded. Its properties use the log's numbers for arms."""

    first: int  # The number of events before it.
    events: Events
    arm_of: Array
    feature_of: Array

    def __len__(self) -> int:
        return len(self.events.shown)

    @cached_property
    def shown(self) -> Array:
        return self.arm_of.take(self.events.shown)

    @cached_property
    def pools(self) -> "Pools":
        return Pools(self.events.pools, self.events.pool_offsets, self.arm_of[self.events.pool_arms])


@dataclass(frozen=True)
class Pools:
    """Each event's pool, among the distinct ones."""

    codes: Array
    offsets: Array
    arms: Array

    @cached_property
    def sizes(self) -> Array:
        """Of each event's."""
        return np.diff(self.offsets).take(self.codes)

    def owners(self) -> Array:
        """The distinct pool of each of the `arms`."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def by_group(self, groups: Array) -> tuple["Pools", Array]:
        """The same pools, made distinct for each group of events; and the group of each distinct one."""
        firsts, codes = encode(groups.astype(np.uint64) << np.uint64(32) | self.codes.astype(np.uint64))
        offsets, places = take_ragged(self.offsets, self.codes[firsts])
        return Pools(codes, offsets, self.arms[places]), groups[firsts]


@dataclass(frozen=True)
class Part:
    first: int
    arrays: list[Stored]  # Those of its `Events`.
    arm_of: Array  # The log's number for each of its arms.
    feature_of: Array
    all_arms: int  # How many arms an event with no pool has on offer. 0 if all have pools.
    targets: dict[str, Stored] = field(
        default_factory=dict
    )  # Each policy's column: its arms, or its chances.

    def __len__(self) -> int:
        return len(self.arrays[0])

    def load(self) -> Chunk:
        events, arm_of = Events._make(Stored.load_all(self.arrays)), self.arm_of
        if self.all_arms:
            events, arm_of = with_all_arms(events, arm_of, self.all_arms)
        return Chunk(self.first, events, arm_of, self.feature_of)

    def changed(self, scratch: Scratch, **arrays: Array) -> "Part":
        """With some of its events' arrays replaced."""
        stored = dict(zip(arrays, scratch.store(*arrays.values()), strict=True))
        return replace(self, arrays=list(Events._make(self.arrays)._replace(**stored)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Log:
    parts: list[Part]
    skipped: int
    arms: list[str]
    features: list[str]
    required: list[str]  # What every user has: numbers, and columns of categories.
    articles: dict[str, dict[str, float]]  # Their features, where the log itself has them.
    has_propensities: bool
    width: int | None
    reading: Reading
    notes: list[str]

    @property
    def pool_column(self) -> str | None:
        names = self.reading.schema.names or ()
        return next((names[c] for c, role in self.reading.roles.items() if role == "pool" and names), None)

    @property
    def count(self) -> int:
        return self.parts[-1].first + len(self.parts[-1])

    @property
    def has_pools(self) -> bool:
        return not all(part.all_arms for part in self.parts)

    def __iter__(self) -> Iterator[Chunk]:
        return map(Part.load, self.parts)
