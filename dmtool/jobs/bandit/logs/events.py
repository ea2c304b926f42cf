"""What every parser makes of a batch of records, and the operations on events that they share."""

import unicodedata
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dmtool.engine import Array, Scratch, SparseRows, Stored, offsets_of
from dmtool.io import Batch, Numbering
from dmtool.io.columns import is_number
from dmtool.jobs.bandit.kernels.events import LARGEST_VALUE, NO_WEIGHTS, EventArrays, outside_pool
from dmtool.jobs.bandit.logs.encoder import RawFeatures

# This is the pool code of an event that lists no pool, and so has all the log's arms on offer.
NO_POOL = -1

# This is the hash of an empty id.
NO_ID = 0

# The fields of some `EventArrays` by name, as they lie in scratch.
StoredEvents = dict[str, Stored]

# Every parser gives these types, so that each kernel is compiled once.
_DTYPES = {
    "times": np.float64,
    "shown": np.int32,
    "rewards": np.float64,
    "propensities": np.float64,
    "pool_codes": np.int32,
    "pool_offsets": np.int64,
    "pool_arms": np.int32,
    "feature_offsets": np.int64,
    "features": np.int32,
    "values": np.float64,
    "weights": np.float64,
}


@dataclass(frozen=True)
class ParsedBatch:
    """An event for each record of a batch.

    A serving log's record has no reward yet, which is NaN. A record of feedback has no shown arm, which is NO_ARM.

    Attributes:
        events: The events, by the batch's numbers for arms and features.
        arms: The name of each of those arms.
        features: What each of those features stands for.
        width: The length of the contexts, if they are plain lists of numbers.
        arm_features: The features that the records give their arms.
        required: The features, and the columns of categories, that every event has a value for.
        ids: The hash of each record's id, or NO_ID. It is None if the batch has no column of ids.
        policy_columns: For each policy that is a column: its probabilities, or its choices as places in `choices`.
        choices: The names of the arms that such policies choose. The log may never offer some of them.
        time_fault: If the batch has a column of times that cannot be read, what is wrong with it.
        has_unconfirmed_ids: Whether nothing says that the ids are the events', and not visitors'; see event_ids.py.
    """

    events: EventArrays
    arms: list[str]
    features: RawFeatures
    width: int | None = None
    arm_features: dict[str, dict[str, float]] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    ids: Array | None = None
    policy_columns: dict[str, Array] = field(default_factory=dict)
    choices: list[str] = field(default_factory=list)
    time_fault: str | None = None
    has_unconfirmed_ids: bool = False


def make_events(**arrays: ArrayLike) -> EventArrays:
    """Build events from a list or an array for each of their fields, with the types that the kernels take."""
    arrays.setdefault("weights", NO_WEIGHTS)
    return EventArrays(**{name: np.ascontiguousarray(arrays[name], dtype) for name, dtype in _DTYPES.items()})


def store_events(scratch: Scratch, events: EventArrays) -> StoredEvents:
    """Write events to scratch."""
    return dict(zip(events._fields, scratch.store(*events), strict=True))


def load_events(stored: StoredEvents) -> EventArrays:
    """Map stored events into memory, read-only."""
    return EventArrays._make(Stored.load_all([stored[name] for name in EventArrays._fields]))


def contexts_of(events: EventArrays) -> SparseRows:
    """Return the events' contexts as a sparse matrix."""
    return SparseRows(events.values, events.features, events.feature_offsets)


def with_contexts(events: EventArrays, contexts: SparseRows) -> EventArrays:
    """Return the same events with other contexts."""
    return events._replace(
        feature_offsets=contexts.offsets, features=contexts.indices, values=contexts.values
    )


def reject_bad_events(batch: Batch, parsed: ParsedBatch) -> None:
    """Mark the batch's records that break a rule which holds for logs of every layout."""
    events = parsed.events
    batch.reject(
        outside_pool(events.shown, events.pool_codes, events.pool_offsets, events.pool_arms),
        lambda event: f"the shown article {parsed.arms[events.shown[event]]!r} is not in the event's pool",
    )
    batch.reject(np.isinf(events.propensities), "the propensity is missing or not a number")
    batch.reject(
        (events.propensities <= 0) | (events.propensities > 1),
        lambda event: f"the propensity {events.propensities[event]} is outside (0, 1]",
    )

    # Each comparison with the limit is false for NaN too.
    lacks_reward = ~(np.abs(events.rewards) < LARGEST_VALUE)
    if parsed.ids is not None:
        may_get_feedback = (parsed.ids != NO_ID) & np.isnan(events.rewards) & (events.shown >= 0)
        lacks_reward &= ~may_get_feedback
    batch.reject(lacks_reward, "the reward is missing or not finite")

    largest = max(events.values.max(initial=0), -events.values.min(initial=0))
    if not largest < LARGEST_VALUE:
        bad_values = np.flatnonzero(~(np.abs(events.values) < LARGEST_VALUE))
        bad_events = events.feature_offsets.searchsorted(bad_values, "right") - 1
        batch.reject(bad_events, "a feature is missing or not finite")


def with_default_pool(events: EventArrays, arm_numbers: Array, n_arms: int) -> tuple[EventArrays, Array]:
    """Give the events that list no pool a pool of all the arms.

    Args:
        events: The events.
        arm_numbers: The number that a log or a policy has for each of the events' arms.
        n_arms: The number of arms that the log or the policy has.

    Returns:
        The events, and `arm_numbers` extended by the arms of the new pool.
    """
    all_arms = np.arange(n_arms, dtype=np.int32)
    new_pool = np.int32(len(events.pool_offsets) - 1)
    completed = events._replace(
        pool_codes=np.where(events.pool_codes == NO_POOL, new_pool, events.pool_codes),
        pool_offsets=np.append(events.pool_offsets, events.pool_offsets[-1] + n_arms),
        pool_arms=np.append(events.pool_arms, len(arm_numbers) + all_arms),
    )
    return completed, np.append(arm_numbers, all_arms)


def weights_of(events: EventArrays) -> Array:
    """Return the number of visitors that each event stands for."""
    return events.weights if len(events.weights) else np.ones(len(events.shown))


def select_events(events: EventArrays, is_kept: Array) -> EventArrays:
    """Return the events that a mask keeps. The numbers of their arms, pools and features stay as they are."""
    return with_contexts(events, contexts_of(events)[is_kept])._replace(
        times=events.times[is_kept],
        shown=events.shown[is_kept],
        rewards=events.rewards[is_kept],
        propensities=events.propensities[is_kept],
        pool_codes=events.pool_codes[is_kept],
        weights=events.weights[is_kept] if len(events.weights) else events.weights,
    )


def keep_events(parsed: ParsedBatch, is_kept: Array) -> ParsedBatch:
    """Drop the other events from a parsed batch, together with the arms and features that only they had."""
    if is_kept.all():
        return parsed
    events = select_events(parsed.events, is_kept)

    pool_sizes = np.diff(events.pool_offsets)
    is_pool_used = np.isin(np.arange(len(pool_sizes)), events.pool_codes)
    pool_arms = events.pool_arms[np.repeat(is_pool_used, pool_sizes)]
    used_arms, arm_codes = np.unique(np.append(events.shown, pool_arms), return_inverse=True)
    used_features, feature_codes = np.unique(events.features, return_inverse=True)
    events = events._replace(
        shown=arm_codes[: len(events.shown)],
        pool_offsets=offsets_of(np.where(is_pool_used, pool_sizes, 0)),
        pool_arms=arm_codes[len(events.shown) :],
        features=feature_codes,
    )
    return replace(
        parsed,
        events=make_events(**events._asdict()),
        arms=[parsed.arms[arm] for arm in used_arms],
        features=replace(parsed.features, names=[parsed.features.names[used] for used in used_features]),
        ids=None if parsed.ids is None else parsed.ids[is_kept],
        policy_columns={policy: column[is_kept] for policy, column in parsed.policy_columns.items()},
    )


def reward_for(cost: Any) -> Any:
    """Return the reward that stands for a cost, or those for an array of costs."""
    return 0 - cost  # Plain negation would turn a cost of 0 into -0.0.


def with_composed_names(parsed: ParsedBatch) -> ParsedBatch:
    """Give the arms' names Unicode's composed form, and merge the arms that differ only in their form."""
    if all(map(str.isascii, parsed.arms)):
        return parsed
    arms = Numbering()
    numbers = arms.of(map(_composed, parsed.arms))
    events = parsed.events._replace(
        shown=numbers[parsed.events.shown], pool_arms=numbers[parsed.events.pool_arms]
    )
    arm_features = {_composed(arm): features for arm, features in parsed.arm_features.items()}
    return replace(parsed, events=events, arms=list(arms), arm_features=arm_features)


def arm_name(spelling: str) -> str:
    """Return the name of the arm with this id, which is the same for all the ways in which a table may spell it."""
    if not spelling.isascii():
        # No-break spaces and zero-width spaces around an id are no part of it.
        spelling = _composed(spelling.strip("\u00a0\u200b"))
    return without_float_suffix(spelling)


def without_float_suffix(spelling: str) -> str:
    """Return 7 for 7.0, which is how a table that has passed through floats spells an id or a category."""
    if spelling.endswith(".0") and is_number(spelling):
        return spelling.removesuffix(".0") or "0"
    return spelling


def _composed(name: str) -> str:
    """Return a name with each accent and its letter as one character. Some systems write them as two."""
    return unicodedata.normalize("NFC", name)
