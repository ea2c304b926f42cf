"""What every log reader makes of a split."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from dmtool.formats.lines import Tally
from dmtool.formats.strings import Numbering
from dmtool.kernels.events import in_own_pool
from dmtool.kernels.policies import Events
from dmtool.storage import Array, Scratch, Shared, offsets_of

LARGEST_VALUE = 1e100
_DTYPES = Events(*map(np.dtype, ["f8", "i4", "f8", "f8", "i4", "i8", "i4", "i8", "i4", "f8"]))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Part:
    """Events, numbered by the split's own lists of arms and features.

    A time or propensity of NaN is one that the log lacks. Pools of -1 stand for all the log's arms.
    """

    events: Shared[Events]
    count: int
    arms: list[str]
    features: list[str]
    tally: Tally
    with_propensity: int
    width: int | None = None  # The length of the users' vectors, if they are plain lists.
    articles: dict[str, dict[str, float]] = field(default_factory=dict)


def checked_part(
    scratch: Scratch, events: Events, numbers: Array, tally: Tally, arms: list[str], features: list[str]
) -> Part:
    """Rejects the events that break a rule of every log. `numbers` says where each stands in its split."""
    events = typed(events)
    is_outside = np.zeros(len(numbers), bool)
    if len(events.pool_offsets) > 1 and events.pools.min(initial=0) >= 0:
        is_outside = ~in_own_pool(events.shown, events.pools, events.pool_offsets, events.pool_arms)
    has_bad_value = np.zeros(len(numbers), bool)
    has_bad_value[
        events.offsets.searchsorted(np.flatnonzero(~(np.abs(events.values) < LARGEST_VALUE)), "right") - 1
    ] = True
    faults = {
        "the shown article is missing": events.shown == (arms.index("") if "" in arms else -1),
        "the shown article {arm!r} is not in the event's pool": is_outside,
        "the propensity {propensity} is outside (0, 1]": (events.propensities <= 0)
        | (events.propensities > 1),
        "the reward is missing or not finite": ~(np.abs(events.rewards) < LARGEST_VALUE),
        "a feature is missing or not finite": has_bad_value,
    }
    is_good = np.ones(len(numbers), bool)
    for cause, is_bad in faults.items():
        if len(bad := np.flatnonzero(is_bad & is_good)):
            tally.reject(
                numbers[bad],
                cause.format(arm=arms[events.shown[bad[0]]], propensity=events.propensities[bad[0]]),
            )
            is_good[bad] = False
    if not is_good.all():
        events, arms, features = _without_unused(select(events, is_good), arms, features)
    return Part(
        scratch.share(events),
        len(events.shown),
        arms,
        features,
        tally,
        int(np.isfinite(events.propensities).sum()),
    )


def typed(events: Events) -> Events:
    return Events(*(np.ascontiguousarray(array, dtype) for array, dtype in zip(events, _DTYPES, strict=True)))


def select(events: Events, which: Array) -> Events:
    counts = np.diff(events.offsets)
    own = {
        name: getattr(events, name)[which] for name in ("times", "shown", "rewards", "propensities", "pools")
    }
    kept = np.repeat(which, counts)
    return events._replace(
        **own, offsets=offsets_of(counts[which]), features=events.features[kept], values=events.values[kept]
    )


def _without_unused(
    events: Events, arms: list[str], features: list[str]
) -> tuple[Events, list[str], list[str]]:
    """A skipped event must leave no arm or feature behind."""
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
    return typed(events), [arms[arm] for arm in used_arms], [features[feature] for feature in used_features]


class EventList:
    """Collects events one by one, for the layouts that Python parses."""

    def __init__(self) -> None:
        self.arms, self.features = Numbering(), Numbering()
        self._pools: dict[tuple[str, ...], int] = {}
        self._rows: list[tuple[float, ...]] = []
        self._features: list[int] = []
        self._values: list[float] = []

    def add(
        self, number: int, user: Mapping[str, float], shown: str | None, reward: float, pool: Iterable[str] | None,
        propensity: float = np.nan, time: float = np.nan,
    ) -> None:  # fmt: skip
        place = -1 if pool is None else self._pools.setdefault(tuple(pool), len(self._pools))
        self._features += map(self.features.__getitem__, user)
        self._values += user.values()
        self._rows.append(
            (number, time, -1 if shown is None else self.arms[shown], reward, propensity, place, len(user))
        )

    def arrays(self) -> tuple[Events, Array]:
        """The events, and where each stands in its split."""
        numbers, *columns, counts = np.array(self._rows, float).reshape(-1, 7).T
        pools = pool_arrays(list(self._pools), self.arms)
        sparse = offsets_of(counts.astype(int)), np.array(self._features), np.array(self._values)
        return typed(Events._make([*columns, *pools, *sparse])), numbers.astype(int)

    def part(self, scratch: Scratch, tally: Tally) -> Part:
        return checked_part(scratch, *self.arrays(), tally, list(self.arms), list(self.features))


def pool_arrays(pools: Sequence[Sequence[str]], arms: Numbering) -> tuple[Array, Array]:
    return offsets_of(list(map(len, pools))), np.array(
        [arms[arm] for pool in pools for arm in pool], np.int32
    )
