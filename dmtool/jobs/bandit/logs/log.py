"""A log that has been read: chunks of events in scratch, and the names that their numbers stand for.

Chunks are parsed in parallel, so each numbers its arms and features for itself. They are not rewritten afterwards.
Instead each has a table from its numbers to those of the whole log.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dmtool.engine import Array, Scratch, Stored, take_ragged
from dmtool.io import Reading
from dmtool.jobs.bandit.kernels.events import EventArrays
from dmtool.jobs.bandit.logs.encoder import FeatureEncoder, RawFeatures
from dmtool.jobs.bandit.logs.events import StoredEvents, load_events, weights_of, with_default_pool
from dmtool.kernels.hashing import factorise

# The features of arms: for each arm's name, the value of each feature that it has.
ArmFeatures = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Pools:
    """The pools of some events. Events that have the same pool share one *distinct* pool.

    Attributes:
        codes: The distinct pool of each event.
        offsets: Distinct pool p holds `arms[offsets[p]:offsets[p + 1]]`.
        arms: The arms of all the distinct pools, end to end, by the log's numbers.
    """

    codes: Array
    offsets: Array
    arms: Array

    @cached_property
    def sizes(self) -> Array:
        """The size of each event's pool."""
        return np.diff(self.offsets).take(self.codes)

    def of_events(self, events: Array) -> "Pools":
        """Return the pools of some of the events."""
        return Pools(self.codes[events], self.offsets, self.arms)

    def split_by_group(self, groups: Array) -> tuple["Pools", Array]:
        """Return the same pools with none shared between groups of events, and the group of each distinct pool.

        Distinct pools that no event has are dropped.
        """
        group_and_pool = groups.astype(np.uint64) << np.uint64(32) | self.codes.astype(np.uint64)
        first_events, codes = factorise(group_and_pool)
        offsets, places = take_ragged(self.offsets, self.codes[first_events])
        return Pools(codes, offsets, self.arms[places]), groups[first_events]


@dataclass(frozen=True)
class LogChunk:
    """Some consecutive events of a log, in memory.

    Attributes:
        first_event: The number of events in the log before these.
        events: The events, by the chunk's numbers for arms and features.
        log_arms: The log's number for each of the chunk's arms.
        log_features: The log's number for each of the chunk's features.
    """

    first_event: int
    events: EventArrays
    log_arms: Array
    log_features: Array

    def __len__(self) -> int:
        return len(self.events.shown)

    @cached_property
    def shown(self) -> Array:
        """The arm that each event showed, by the log's numbers."""
        return self.log_arms.take(self.events.shown)

    @cached_property
    def weights(self) -> Array:
        """The number of visitors that each event stands for, which is 1 unless only a sample was logged."""
        return weights_of(self.events)

    @cached_property
    def pools(self) -> Pools:
        """The events' pools, by the log's numbers."""
        return Pools(self.events.pool_codes, self.events.pool_offsets, self.log_arms[self.events.pool_arms])


@dataclass(frozen=True)
class StoredChunk:
    """A chunk in scratch, which is small enough to send as a task. See `LogChunk` for the first four attributes.

    Attributes:
        default_pool_size: The number of arms on offer at an event that lists no pool, which is all the log's. It is 0
            if every event of the chunk lists one.
        policy_columns: For each fixed policy that is known event by event, under its name: its chosen arms by the
            log's numbers, or its probabilities of picking the shown arms.
        ids: The hash of each event's id, or NO_ID. It is None if the chunk has no column of ids.
    """

    first_event: int
    events: StoredEvents
    log_arms: Array
    log_features: Array
    default_pool_size: int
    policy_columns: dict[str, Stored] = field(default_factory=dict)
    ids: Stored | None = None

    def __len__(self) -> int:
        return len(self.events["shown"])

    @property
    def has_weights(self) -> bool:
        """Whether any event stands for more than one visitor."""
        return len(self.events["weights"]) > 0

    def load(self) -> LogChunk:
        """Map the events into memory, and give each of them a pool."""
        events = load_events(self.events)
        log_arms = self.log_arms
        if self.default_pool_size:
            events, log_arms = with_default_pool(events, log_arms, self.default_pool_size)
        return LogChunk(self.first_event, events, log_arms, self.log_features)

    def with_arrays(self, scratch: Scratch, **arrays: Array) -> "StoredChunk":
        """Store new values for some fields of the `EventArrays`, and return the chunk that has them."""
        stored = dict(zip(arrays, scratch.store(*arrays.values()), strict=True))
        return replace(self, events=self.events | stored)


@dataclass(frozen=True)
class Log:
    """A whole log, in the order of its events. Iterating over it loads one chunk after another.

    Attributes:
        chunks: Its events.
        arms: The name of each arm. An arm's number is its place here.
        encoder: Has the names of the features, and knows how the gaps among them were filled.
        raw_features: Until the log is encoded, what each chunk's features stand for.
        required: The features, and the columns of categories, that every event has a value for.
        width: The length of the contexts, if they are plain lists of numbers.
        arm_features: The features that the log itself gives its arms.
        has_propensities: Whether the log records them.
        skipped: The number of records that were left out.
        reading: How the files were read, for the summary.
        notes: What the user should know about that.
        has_costs: Whether the log records costs. The events' rewards are then minus those.
        unconfirmed_ids: Those of the events' ids that may be visitors', if there are any; see event_ids.py.
    """

    chunks: list[StoredChunk]
    arms: list[str]
    encoder: FeatureEncoder
    raw_features: list[RawFeatures]
    required: list[str]
    width: int | None
    arm_features: ArmFeatures
    has_propensities: bool
    skipped: int
    reading: Reading
    notes: list[str]
    has_costs: bool = False
    unconfirmed_ids: Stored | None = None

    @property
    def features(self) -> list[str]:
        """The name of each feature. A feature's number is its place here."""
        return self.encoder.names

    @property
    def n_events(self) -> int:
        last = self.chunks[-1]
        return last.first_event + len(last)

    @property
    def has_pools(self) -> bool:
        """Whether the log lists pools. It counts as having none if each chunk has an event without one."""
        return not all(chunk.default_pool_size for chunk in self.chunks)

    @property
    def pool_column(self) -> str | None:
        """The name of the column that lists the pools, if there is one."""
        names = self.reading.schema.names
        for column, role in self.reading.roles.items():
            if role == "pool" and names:
                return names[column]
        return None

    def __iter__(self) -> Iterator[LogChunk]:
        return map(StoredChunk.load, self.chunks)
