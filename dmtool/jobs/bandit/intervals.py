"""95% intervals: for a rate, and for the difference and the ratio of two."""

import math
from typing import NamedTuple

Z = 1.959964


class Interval(NamedTuple):
    value: float
    low: float
    high: float


def wilson(mean: float, variance: float, ess: float, lowest: float, highest: float) -> Interval:
    """Wilson's interval, for as many plain trials as would have this variance (Korn and Graubard, 1998)."""
    span = highest - lowest
    share = min(max((mean - lowest) / span, 0), 1)
    is_told = variance > 1e-12 * span**2 / ess and 0 < share < 1
    trials = share * (1 - share) * span**2 / variance if is_told else ess
    centre = (share + Z**2 / (2 * trials)) / (1 + Z**2 / trials)
    reach = Z * math.sqrt(share * (1 - share) / trials + (Z / (2 * trials)) ** 2) / (1 + Z**2 / trials)
    low, high = lowest + span * max(centre - reach, 0), lowest + span * min(centre + reach, 1)
    return Interval(mean, min(low, mean), max(high, mean))


def difference(first: Interval, second: Interval, correlation: float) -> Interval:
    """Newcombe's interval for paired data (1998), which is made from the two rates' own."""

    def reach(one: float, other: float) -> float:
        return math.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))

    value = first.value - second.value
    below = reach(first.value - first.low, second.high - second.value)
    return Interval(value, value - below, value + reach(first.high - first.value, second.value - second.low))


def ratio(first: Interval, second: Interval, correlation: float) -> Interval:
    """The same on a log scale. Both rates must be from 0, and the second's interval above 0."""
    if not first.low > 0:
        return Interval(first.value / second.value, 0.0, first.high / second.low)
    logs = (Interval(*map(math.log, rate)) for rate in (first, second))
    _, low, high = map(math.exp, difference(next(logs), next(logs), correlation))
    return Interval(first.value / second.value, low, high)


def student(freedom: int, level: float = 0.95) -> float:
    """How many estimated standard errors an interval must reach."""
    from scipy.special import stdtrit  # It is slow to import.

    return float(stdtrit(freedom, (1 + level) / 2))
