"""95% confidence intervals: for a rate, and for the difference and the ratio of two rates."""

import functools
import math
from typing import NamedTuple

import numpy as np

# A two-sided 95% interval of a normal distribution reaches this many standard deviations.
Z = 1.959964

# A variance that is less than this share of the largest possible one is a rounding error.
NEGLIGIBLE_VARIANCE = 1e-12

# `student` integrates by Simpson's rule over 1,000 stretches. These weights add up to 1.
_SIMPSON_WEIGHTS = np.array([1, *[4, 2] * 499, 4, 1]) / 3000
_NEWTON_STEPS = 25


class Interval(NamedTuple):
    """An estimate, with the ends of its 95% interval."""

    value: float
    low: float
    high: float


def wilson(mean: float, variance: float, ess: float, lowest: float, highest: float) -> Interval:
    """Return Wilson's interval, for as many plain trials as would have this variance (Korn and Graubard, 1998).

    Args:
        mean: The estimated rate.
        variance: The variance of that estimate.
        ess: The effective sample size. It is the number of trials where the variance tells nothing, as with no clicks.
        lowest: The lowest possible reward.
        highest: The highest possible reward.
    """
    span = highest - lowest
    share = min(max((mean - lowest) / span, 0), 1)
    is_variance_informative = variance > NEGLIGIBLE_VARIANCE * span**2 / ess and 0 < share < 1
    trials = share * (1 - share) * span**2 / variance if is_variance_informative else ess

    centre = (share + Z**2 / (2 * trials)) / (1 + Z**2 / trials)
    reach = Z * math.sqrt(share * (1 - share) / trials + (Z / (2 * trials)) ** 2) / (1 + Z**2 / trials)
    low = lowest + span * max(centre - reach, 0)
    high = lowest + span * min(centre + reach, 1)
    return Interval(mean, min(low, mean), max(high, mean))


def difference(first: Interval, second: Interval, correlation: float) -> Interval:
    """Return the interval of first - second, by Newcombe's method for paired data (1998).

    It is made from the two rates' intervals and the correlation of their estimates.
    """

    def combined(one: float, other: float) -> float:
        return math.sqrt(max(one**2 + other**2 - 2 * correlation * one * other, 0))

    value = first.value - second.value
    below = combined(first.value - first.low, second.high - second.value)
    above = combined(first.high - first.value, second.value - second.low)
    return Interval(value, value - below, value + above)


def ratio(first: Interval, second: Interval, correlation: float) -> Interval:
    """Return the interval of first / second, as that of the difference of their logarithms.

    Neither rate may be negative, and the second's interval must lie above 0.
    """
    value = first.value / second.value
    if not first.low > 0:
        return Interval(value, 0.0, first.high / second.low)
    log_ratio = difference(_logarithm(first), _logarithm(second), correlation)
    return Interval(value, math.exp(log_ratio.low), math.exp(log_ratio.high))


@functools.cache
def student(degrees_of_freedom: int, level: float = 0.95) -> float:
    """Return how many estimated standard errors a two-sided interval must reach, by Student's t distribution.

    SciPy has this as `stdtrit`, but importing it would add a third to a short run. With t = √ν·tan θ, the density of θ
    is a multiple of cos θ to the power ν − 1. Newton's method finds the angle within which that has the wanted mass.
    """
    half_degrees = degrees_of_freedom / 2
    multiple = 2 * math.exp(math.lgamma(half_degrees + 0.5) - math.lgamma(half_degrees)) / math.sqrt(math.pi)
    angle = 0.0
    for _ in range(_NEWTON_STEPS):
        densities = multiple * np.cos(np.linspace(0, angle, len(_SIMPSON_WEIGHTS))) ** (
            degrees_of_freedom - 1
        )
        mass = angle * float(densities @ _SIMPSON_WEIGHTS)
        angle += (level - mass) / float(densities[-1])
    return math.sqrt(degrees_of_freedom) * math.tan(angle)


def _logarithm(rate: Interval) -> Interval:
    return Interval(*map(math.log, rate))
