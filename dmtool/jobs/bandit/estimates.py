"""From a policy's choices to its click rate, with an interval."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.kernels.policies import Events, reward_model
from dmtool.jobs.bandit.logs.read import Log
from dmtool.kernels.jit import read_only

Z = 1.959964
PERIODS = 50


@dataclass(frozen=True)
class Estimate:
    """None where nothing matched."""

    policy: str
    matches: int
    clicks: float
    ctr: float | None
    ctr_low: float | None
    ctr_high: float | None
    lift: float | None
    ips: float | None
    snips: float | None
    dr: float | None
    ess: float | None


class Estimator:
    """Plain replay weighs each match by 1. Corrected replay weighs it by the policy's chance over the log's."""

    def __init__(self, log: Log, is_corrected: bool, is_uniform: bool) -> None:
        self.events, self.is_corrected = log.count, is_corrected
        self._is_uniform = is_uniform  # Then the policy's chances are known, which beats its draws.
        self._sums: Counter[str] = Counter()
        self._model = np.zeros(len(log.arms) + 1), np.zeros(len(log.arms) + 1)
        self._range = 0.0, 0.0
        self.periods = np.zeros((2, PERIODS))  # Each one's weighted rewards, and weights.

    def add(self, first: int, events: Events, arm_of: Array, chosen: Array) -> None:
        is_match, rewards = chosen == arm_of[events.shown], events.rewards
        uniform = (1 / np.diff(events.pool_offsets).clip(1))[events.pools]
        weights, baseline = is_match, uniform
        if self.is_corrected:
            baseline = uniform / events.propensities
            weights = baseline if self._is_uniform else is_match / events.propensities
            of_shown, of_policy = reward_model(
                Events(*map(read_only, events)), read_only(arm_of), chosen, self._is_uniform, *self._model
            )
            self._sums.update(dr=of_policy.sum() + weights @ (rewards - of_shown))
        counted = np.flatnonzero(weights)
        w, r = weights[counted].astype(float), rewards[counted]
        self._sums.update(
            matches=is_match.sum(),
            clicks=rewards[is_match].sum(),
            baseline=baseline.sum(),
            baseline_r=baseline @ rewards,
        )
        self._sums.update(
            w=w.sum(), wr=w @ r, wrr=w @ (r * r), ww=w @ w, wwr=w * w @ r, wwrr=(w * r) @ (w * r)
        )
        self._range = min(self._range[0], rewards.min()), max(self._range[1], rewards.max())
        periods = (first + counted) * PERIODS // self.events
        self.periods += np.bincount(periods, w * r, PERIODS), np.bincount(periods, w, PERIODS)

    def mean_weight(self) -> float:
        """Of a uniform policy. Far from 1, the propensities do not fit the pools."""
        return self._sums["baseline"] / self.events if self.is_corrected else 1.0

    def estimate(self, policy: str) -> Estimate:
        sums = {name: float(value) for name, value in self._sums.items()}
        clicks = int(sums["clicks"]) if sums["clicks"].is_integer() else sums["clicks"]
        if not sums["w"]:
            return Estimate(policy, 0, 0, None, None, None, None, None, None, None, None)
        rate, ess, random = (
            sums["wr"] / sums["w"],
            sums["w"] ** 2 / sums["ww"],
            sums["baseline_r"] / sums["baseline"],
        )
        variance = (sums["wwrr"] - 2 * rate * sums["wwr"] + rate**2 * sums["ww"]) / sums["w"] ** 2
        # That is too hopeful while heavy weights have met no click. The variance at equal spread makes up for it.
        even = (sums["wrr"] / sums["w"] - rate**2) / ess
        variance = (variance + even + max(variance, even)) / 3
        lowest, highest = self._range
        low, high = wilson(rate, variance, ess, float(lowest), float(highest if highest > lowest else 1))
        lift = rate / random if random > 0 and lowest >= 0 else None
        if not self.is_corrected:
            return Estimate(
                policy, int(sums["matches"]), clicks, rate, low, high, lift, None, None, None, None
            )
        return Estimate(
            policy,
            int(sums["matches"]),
            clicks,
            rate,
            low,
            high,
            lift,
            sums["wr"] / self.events,
            rate,
            sums["dr"] / self.events,
            ess,
        )


def wilson(mean: float, variance: float, ess: float, lowest: float, highest: float) -> tuple[float, float]:
    """Wilson's 95% interval, for as many plain trials as would have this variance (Korn and Graubard, 1998)."""
    span = highest - lowest
    share = min(max((mean - lowest) / span, 0), 1)
    trials = (
        share * (1 - share) * span**2 / variance
        if variance > 1e-12 * span**2 / ess and 0 < share < 1
        else ess
    )
    centre = (share + Z**2 / (2 * trials)) / (1 + Z**2 / trials)
    reach = Z * math.sqrt(share * (1 - share) / trials + (Z / (2 * trials)) ** 2) / (1 + Z**2 / trials)
    return min(lowest + span * max(centre - reach, 0), mean), max(
        lowest + span * min(centre + reach, 1), mean
    )
