"""One pass over a log: its rewards, its propensities, and when each arm was on offer."""

import math
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch
from dmtool.jobs.bandit.kernels.play import Teaching
from dmtool.jobs.bandit.logging_policy.tally import Tally, tally
from dmtool.jobs.bandit.logs.log import Log, Part
from dmtool.jobs.bandit.scaling import Rewards

BINS_AN_OCTAVE, OCTAVES = 32, 64  # Of propensities.
OUTLIERS = 10
RARE_SHARE = 0.05  # Of the pairs of a visitor and an article, those that may have less than the acceptance.


@dataclass(frozen=True)
class Census:
    parts: list[Part]  # Where the log was taken as uniform: with those propensities.
    tally: Tally
    inverse_propensities: Array  # Each arm's sum, over its showings.
    reward_powers: Array  # The sums of the rewards to the powers 0, 1 and 2.
    fractions: int  # Rewards that are not whole.
    bin_events: Array  # For each bin of propensities.
    bin_shares: Array  # The sum of 1 / pool size.
    least_propensities: Array
    least_reward: float
    least_first: Array  # Each arm's first event on offer.
    most_last: Array
    most_reward: float
    most_offers: int

    def merged(self, other: "Census") -> "Census":
        def merge(name: str) -> Any:
            mine, theirs = getattr(self, name), getattr(other, name)
            if name == "tally":
                return Tally(*map(np.add, mine, theirs))
            extreme = {"least": np.minimum, "most": np.maximum}.get(name.partition("_")[0])
            return extreme(mine, theirs) if extreme else mine + theirs

        return Census(*(merge(field.name) for field in fields(self)))

    def rewards(self) -> Rewards:
        mean, mean_square = self.reward_powers[1:] / self.reward_powers[0]
        spread = math.sqrt(max(mean_square - mean**2, 0)) * (self.most_reward > self.least_reward)
        return Rewards(
            float(self.least_reward), float(self.most_reward), float(mean), spread, not self.fractions
        )

    def teaching(self) -> Teaching:
        """The floor keeps a few tiny propensities from deciding a result; its other bound is Ionides' (2008).

        The acceptance is the least propensity that is not rare. It is the share of events that a learner lives through.
        """
        used = np.flatnonzero(self.bin_events)[::-1]
        least, events = self.least_propensities[used], self.bin_events[used].cumsum()
        ordinary = least[events.searchsorted(min(OUTLIERS, events[-1] // 100), "right")]
        floor = max(ordinary / 2, 1 / (self.most_offers * math.sqrt(events[-1])))
        pairs = (self.bin_shares[used] / np.maximum(least, floor)).cumsum()
        return Teaching(float(max(least[pairs.searchsorted(RARE_SHARE * pairs[-1])], floor)), float(floor))

    def lifetime(self) -> int:
        """For how many events the article of a typical offer is around."""
        spans, offers = (self.most_last - self.least_first + 1).clip(0), self.tally.offered[0]
        order = spans.argsort()
        return int(spans[order[offers[order].cumsum().searchsorted(offers.sum() / 2)]])


def census_of(engine: Engine, log: Log, is_uniform: bool = False) -> Census:
    count = partial(_count, engine.scratch if is_uniform else None, len(log.arms))
    return engine.reduce(count, Census.merged, log.parts)


def _count(scratch: Scratch | None, arms: int, part: Part) -> Census:
    """With `scratch`, the log is taken as uniform."""
    chunk = part.load()
    pools, rewards, sizes = chunk.pools, chunk.events.rewards, np.diff(chunk.pools.offsets).clip(1)
    propensities = (1 / sizes)[pools.codes] if scratch else chunk.events.propensities
    if scratch:  # Then pools stand for their events.
        distinct, events = 1 / sizes, np.bincount(pools.codes, minlength=len(sizes))
        shares = events / sizes
    else:
        distinct, events, shares = propensities, np.ones(len(chunk), int), (1 / sizes)[pools.codes]
    size, is_judged = BINS_AN_OCTAVE * OCTAVES, (distinct <= 1) & (events > 0)
    bins, least = (
        (-BINS_AN_OCTAVE * np.log2(distinct[is_judged])).clip(0, size - 1).astype(int),
        np.ones(size),
    )
    np.minimum.at(least, bins, distinct[is_judged])
    per_bin = (np.bincount(bins, weights[is_judged], size) for weights in (events, shares))

    changes, owners = np.flatnonzero(np.diff(pools.codes, prepend=-1, append=-1)), pools.owners()
    ends = []
    for extreme, start, places in ((np.minimum, 2**62, changes[:-1]), (np.maximum, -1, changes[1:] - 1)):
        of_pools, of_arms = np.full(len(pools.offsets), start), np.full(arms, start)
        extreme.at(of_pools, pools.codes[places], chunk.first + places)
        extreme.at(of_arms, pools.arms, of_pools[owners])
        ends.append(of_arms)
    return Census(
        [part.changed(scratch, propensities=propensities)] if scratch else [],
        tally(chunk.shown, pools, None, (1, arms)),
        np.zeros(arms) if scratch else np.bincount(chunk.shown, 1 / propensities, arms),
        np.array([len(rewards), rewards.sum(), rewards @ rewards]),
        int(np.count_nonzero(rewards != rewards.round())),
        next(per_bin),
        next(per_bin),
        least,
        rewards.min(),
        ends[0],
        ends[1],
        rewards.max(),
        sizes.max(),
    )
