"""What every log reader makes of a split."""

from dataclasses import dataclass, field, replace

import numpy as np

from dmtool.engine import Array, offsets_of
from dmtool.io import Batch
from dmtool.jobs.bandit.kernels.events import outside_pool
from dmtool.jobs.bandit.kernels.users import Events

LARGEST_VALUE = 1e100
_DTYPES = Events(*map(np.dtype, ["f8", "i4", "f8", "f8", "i4", "i8", "i4", "i8", "i4", "f8"]))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Parsed:
    """An event for each record of a batch, numbered by the batch's own lists of arms and features.

    A time or propensity of NaN is one that the log lacks. Pools of -1 stand for all the log's arms.
    """

    events: Events
    arms: list[str]
    features: list[str]
    width: int | None = None  # The length of the users' vectors, if they are plain lists.
    articles: dict[str, dict[str, float]] = field(default_factory=dict)
    required: frozenset[str] = frozenset()  # What every user has: numbers, and columns of categories.
    ids: Array | None = None  # Hashed, with 0 for none.
    targets: dict[str, Array] = field(
        default_factory=dict
    )  # Policies' chances, or their places in `choices`.
    choices: list[str] = field(default_factory=list)


def reject_faults(batch: Batch, parsed: Parsed) -> None:
    """Marks the events that break a rule of every log. One with an id may get its reward from feedback."""
    events, arms = parsed.events, parsed.arms
    is_waiting = np.zeros(len(batch), bool)
    if parsed.ids is not None:
        is_waiting = (parsed.ids != 0) & np.isnan(events.rewards) & (events.shown >= 0)
    is_outside = outside_pool(events.shown, events.pools, events.pool_offsets, events.pool_arms)
    batch.reject(
        is_outside, lambda e: f"the shown article {arms[events.shown[e]]!r} is not in the event's pool"
    )
    is_impossible = (events.propensities <= 0) | (events.propensities > 1)
    batch.reject(
        is_impossible, lambda event: f"the propensity {events.propensities[event]} is outside (0, 1]"
    )
    batch.reject(
        ~(np.abs(events.rewards) < LARGEST_VALUE) & ~is_waiting, "the reward is missing or not finite"
    )
    if not max(events.values.max(initial=0), -events.values.min(initial=0)) < LARGEST_VALUE:
        bad_values = np.flatnonzero(~(np.abs(events.values) < LARGEST_VALUE))
        batch.reject(
            events.offsets.searchsorted(bad_values, "right") - 1, "a feature is missing or not finite"
        )


def with_all_arms(events: Events, arm_of: Array, arms: int) -> tuple[Events, Array]:
    """Gives every arm as the pool of the events that have none."""
    filled = events._replace(
        pools=np.where(events.pools < 0, np.int32(len(events.pool_offsets) - 1), events.pools),
        pool_offsets=np.append(events.pool_offsets, events.pool_offsets[-1] + arms),
        pool_arms=np.append(events.pool_arms, len(arm_of) + np.arange(arms, dtype=np.int32)),
    )
    return filled, np.append(arm_of, np.arange(arms, dtype=np.int32))


def typed(events: Events) -> Events:
    return Events(*(np.ascontiguousarray(array, dtype) for array, dtype in zip(events, _DTYPES, strict=True)))


def select(events: Events, which: Array) -> Events:
    counts = np.diff(events.offsets)
    per_event = {
        name: getattr(events, name)[which] for name in ("times", "shown", "rewards", "propensities", "pools")
    }
    kept = np.repeat(which, counts)
    return events._replace(
        **per_event,
        offsets=offsets_of(counts[which]),
        features=events.features[kept],
        values=events.values[kept],
    )


def only_good(parsed: Parsed, is_good: Array) -> Parsed:
    """A skipped event must leave no arm or feature behind."""
    if is_good.all():
        return parsed
    events = select(parsed.events, is_good)
    sizes = np.diff(events.pool_offsets)
    is_used = np.isin(np.arange(len(sizes)), events.pools)
    used_arms, codes = np.unique(
        np.append(events.shown, events.pool_arms[np.repeat(is_used, sizes)]), return_inverse=True
    )
    used_features, feature_codes = np.unique(events.features, return_inverse=True)
    shown, pool_arms = np.split(codes, [len(events.shown)])
    events = events._replace(
        shown=shown, pool_arms=pool_arms, pool_offsets=offsets_of(sizes * is_used), features=feature_codes
    )
    arms, features = [parsed.arms[arm] for arm in used_arms], [parsed.features[f] for f in used_features]
    ids, targets = (
        None if parsed.ids is None else parsed.ids[is_good],
        {k: v[is_good] for k, v in parsed.targets.items()},
    )
    return replace(parsed, events=typed(events), arms=arms, features=features, ids=ids, targets=targets)
