"""Greedy k-means++."""

import math

import numpy as np

from dmtool.clustering.kernels import best_trial
from dmtool.clustering.space import CentreIndex
from dmtool.engine import Array
from dmtool.kernels.jit import read_only


def kmeans_plus_plus(points: Array, weights: Array, k: int, rng: np.random.Generator) -> tuple[Array, float]:
    """The centres and their cost. Each is the best of a few points drawn by weight × squared distance."""
    index, trials = CentreIndex(points), 2 + int(math.log(k))
    closest = np.full(len(points), np.inf, points.dtype)
    chosen: list[int] = []
    chances: Array = weights.cumsum()
    for _ in range(k):
        drawn: Array = chances.searchsorted(rng.random(trials if chosen else 1) * chances[-1])
        chosen.append(drawn[best_trial(index.table(points[drawn]), read_only(weights), closest)])
        closest[chosen[-1]] = 0
        chances = (weights * closest).cumsum()
    return points[chosen], float(chances[-1])


def seed_on_sample(points: Array, weights: Array, k: int, rng: np.random.Generator) -> tuple[Array, float]:
    size = seeding_rows(k)
    some = np.sort(rng.choice(len(points), size, replace=False)) if len(points) > size else slice(None)
    return kmeans_plus_plus(points[some], weights[some], k, rng)


def seeding_rows(k: int) -> int:
    return max(4096, 4 * k)
