"""From policies' weights for the events to their click rates, and how sure those are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.intervals import Interval, Z, difference, ratio, student, wilson
from dmtool.jobs.bandit.scaling import Rewards

# Repeats learn from the same clicks, so some of their luck does not average out: this share of their variance, and at
# most this share of the noise's. Both come from simulated sites whose true rates are known.
SHARED_LUCK, MOST_SHARED_LUCK = 0.15, 0.5
LOGGED, UNIFORM = -2, -1  # These two follow the user's policies in every array.


@dataclass(frozen=True)
class Estimate:
    """A policy's figures. Those that the log cannot give are None."""

    policy: str
    matches: int
    clicks: float
    ctr: float | None = None
    ctr_low: float | None = None
    ctr_high: float | None = None
    lift: float | None = None
    lift_low: float | None = None
    lift_high: float | None = None
    gain: float | None = None
    gain_low: float | None = None
    gain_high: float | None = None
    ips: float | None = None
    snips: float | None = None
    dr: float | None = None
    ess: float | None = None
    judged: float | None = None  # The share of its picks that the log can judge.


class Sums(NamedTuple):
    """Over events, with w a policy's weight for one and r its reward."""

    weighted: Array  # [k, policy]: the sum of w·rᵏ, for k up to 2.
    paired: Array  # [k, policy, other]: the sum of w·w′·rᵏ.

    @classmethod
    def of(cls, weights: Array, rewards: Array) -> "Sums":
        rewarded = np.flatnonzero(rewards != 0)  # Most events have none.
        w, r = weights[:, rewarded], rewards[rewarded]
        wr = w * r
        weighted = weights.sum(axis=1), wr.sum(axis=1), wr @ r
        return cls(np.array(weighted), np.array([weights @ weights.T, wr @ w.T, wr @ wr.T]))


class Rates:
    """The policies' click rates. They vary with the noise in the log's clicks, and with the luck of learning."""

    def __init__(
        self, sums: Sums, rewards: Rewards, repeats: Sequence[Sequence[float]], unjudged: Sequence[float] = ()
    ) -> None:
        """`repeats` has each policy's rate in each of its runs, if it has several; `unjudged` a share of its picks."""
        self.unjudged = dict(enumerate(unjudged))
        totals = np.where(sums.weighted[0] > 0, sums.weighted[0], np.nan)
        self.values, self.rewards = (rates := sums.weighted[1] / totals), rewards
        self.ess = totals**2 / sums.paired[0].diagonal()
        ww, wwr, wwrr = sums.paired
        noise = (wwrr - np.add.outer(rates, rates) * wwr + np.outer(rates, rates) * ww) / np.outer(
            totals, totals
        )
        # That is too hopeful while heavy weights have met no click. The variance at equal spread makes up for it.
        found, even = noise.diagonal().clip(0), (sums.weighted[2] / totals - rates**2).clip(0) / self.ess
        widening = np.sqrt((found + even + np.maximum(found, even)) / 3 / found.clip(1e-300))
        self._runs = max(map(len, repeats))
        luck = np.zeros((len(rates), self._runs))
        for policy, runs in enumerate(repeats):
            luck[policy, : len(runs)] = np.nan_to_num(np.array(runs) - rates[policy]) * (len(runs) > 1)
        self._noise = noise * np.outer(widening, widening)
        self._luck = luck @ luck.T / max(self._runs * (self._runs - 1), 1)
        if self._luck.any():  # On a skewed log, each repeat is taught by other events.
            most = MOST_SHARED_LUCK * np.sqrt(self.ess[UNIFORM] / self.ess[LOGGED]) * self._noise.diagonal()
            self._noise += np.diag(np.minimum(SHARED_LUCK * self._runs * self._luck.diagonal(), most))
        reach = student(self._runs - 1) / Z if self._luck.any() else 1
        self._covariance = self._noise + reach**2 * self._luck

    def interval(self, policy: int) -> Interval | None:
        if np.isnan(self.values[policy]):
            return None
        lowest, highest = min(self.rewards.lowest, 0), max(self.rewards.highest, 0)
        figures = self.values[policy], self._covariance[policy, policy], self.ess[policy]
        rate, variance, ess = map(float, figures)
        highest, unjudged = highest if highest > lowest else 1, self.unjudged.get(policy, 0)
        _, low, high = wilson(rate, variance, ess, lowest, highest)
        # The picks that the log cannot judge might earn anything.
        return Interval(rate, low + unjudged * (lowest - low), high + unjudged * (highest - high))

    def gain(self, policy: int, baseline: int) -> Interval | None:
        first, second = self.interval(policy), self.interval(baseline)
        if first and policy == baseline:
            return Interval(0.0, 0.0, 0.0)
        return first and second and difference(first, second, self._correlation(policy, baseline))

    def lift(self, policy: int) -> Interval | None:
        first, second = self.interval(policy), self.interval(UNIFORM)
        if not (first and second and second.low > 0 and self.rewards.lowest >= 0):
            return None
        return ratio(first, second, self._correlation(policy, UNIFORM))

    def differ(self, policy: int, other: int, pairs: int) -> bool:
        """Whether the two are further apart than any of so many pairs would be by chance, 19 times in 20."""
        signs, both, level = np.array([1, -1]), np.ix_([policy, other], [policy, other]), 1 - 0.05 / pairs
        reaches = student(10**6, level), student(max(2 * self._runs - 2, 1), level)
        covariance = reaches[0] ** 2 * self._noise[both] + reaches[1] ** 2 * self._luck[both]
        return bool((self.values[policy] - self.values[other]) ** 2 > signs @ covariance @ signs)

    def _correlation(self, policy: int, other: int) -> float:
        product = self._covariance[policy, policy] * self._covariance[other, other]
        return min(float(self._covariance[policy, other] / np.sqrt(product)), 1.0) if product > 0 else 0.0
