"""How often each group of events showed each arm, beside how often it was expected to."""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.logs.log import Pools

SMALL_VARIANCE = 0.25  # Added to a count's, so that one rare arm cannot decide a test.
LEAST_DEVIATION = 0.02  # Propensities that are off by less change no result.


class Tally(NamedTuple):
    """Each is a matrix of groups by arms."""

    shown: Array
    expected: Array
    offered: Array


def tally(
    shown: Array, pools: Pools, groups: Array | None, shape: tuple[int, int], strengths: Array | None = None
) -> Tally:
    """Within a pool, an arm's chance follows its group's strength for it. By default all are equal.

    Without `groups`, the events are one.
    """
    grouped, cells, chances = chances_in(pools, groups, shape[1], strengths)
    offers, size = (
        np.bincount(grouped.codes, minlength=len(grouped.offsets))[grouped.owners()],
        shape[0] * shape[1],
    )
    counts = (
        np.bincount(shown if groups is None else groups * shape[1] + shown, minlength=size),
        np.bincount(cells, offers * chances, size),
        np.bincount(cells, offers, size),
    )
    return Tally(*(count.reshape(shape) for count in counts))


def chances_in(
    pools: Pools, groups: Array | None, arms: int, strengths: Array | None
) -> tuple[Pools, Array, Array]:
    """The pools of each group; and for each arm in those, its cell in a matrix of groups by arms, and its chance."""
    grouped, group_of = (
        (pools, np.zeros(len(pools.offsets), int)) if groups is None else pools.by_group(groups)
    )
    owners = grouped.owners()
    cells = group_of[owners] * arms + grouped.arms
    weights = np.ones(len(cells)) if strengths is None else strengths.reshape(-1)[cells]
    return grouped, cells, weights / np.bincount(owners, weights).clip(1e-300)[owners]


def excess(deviations: Array, variances: Array, events: int, surprise: float) -> Array:
    """Pearson's χ² over the last axis, less what chance could give: that is above 0 at most e^-surprise of the time.

    The bound is Laurent and Massart's (2000).
    """
    chi_squared = (deviations**2 / (variances + SMALL_VARIANCE)).sum(axis=-1)
    freedom = (variances / (variances + SMALL_VARIANCE)).sum(axis=-1)
    by_chance = np.maximum(2 * np.sqrt(freedom * surprise) + 2 * surprise, LEAST_DEVIATION**2 * events)
    return chi_squared - freedom - by_chance
