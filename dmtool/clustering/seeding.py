"""Greedy k-means++, for any points whose distances can be measured."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from dmtool.clustering.kernels import best_trial
from dmtool.engine import Array
from dmtool.kernels.jit import read_only

# Seeding measures its whole sample for each centre, so the sample is small, but has a few rows for each.
MIN_SEEDING_ROWS = 4096
SEEDING_ROWS_PER_CENTRE = 4


class Seeds(NamedTuple):
    """The positions of the points that were chosen as centres, and the total cost that they leave."""

    chosen: list[int]
    cost: float


def kmeans_plus_plus(
    distances_from: Callable[[Array], Array],
    dtype: DTypeLike,
    weights: Array,
    k: int,
    rng: np.random.Generator,
) -> Seeds:
    """Choose k of the points as first centres, by k-means++ (Arthur and Vassilvitskii, 2007).

    Points are drawn in proportion to weight × squared distance from the centres so far. This is the greedy variant:
    it draws 2 + ln k trials for each centre, and keeps the one that lowers the cost most.

    Args:
        distances_from: Takes the positions of m points, and returns their m × n squared distances to all points.
        dtype: The type of those distances.
        weights: The weight of each of the n points.
        k: The number of centres.
        rng: Makes the draws.
    """
    trials_per_centre = 2 + int(math.log(k))
    closest = np.full(len(weights), np.inf, dtype)  # Each point's squared distance to its nearest centre.
    cumulative_chances: Array = weights.cumsum()
    chosen: list[int] = []
    for _ in range(k):
        draws = rng.random(trials_per_centre if chosen else 1)
        trials: Array = cumulative_chances.searchsorted(draws * cumulative_chances[-1])
        best = trials[best_trial(distances_from(trials), read_only(weights), closest)]
        chosen.append(best)
        closest[best] = 0  # Rounding must not leave a chosen point any chance of being drawn again.
        cumulative_chances = (weights * closest).cumsum()
    return Seeds(chosen, float(cumulative_chances[-1]))


def seeding_sample_size(k: int) -> int:
    """Return how many rows to choose k seeds from."""
    return max(MIN_SEEDING_ROWS, SEEDING_ROWS_PER_CENTRE * k)
