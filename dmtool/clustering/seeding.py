"""First centres: by greedy k-means++, which for a large k runs within each of √k regions."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.effort import FEW_CENTRES
from dmtool.clustering.index import CentreIndex, FloatTable
from dmtool.clustering.kernels import Totals, best_trial, hartigan_sweep, means_of, sums_of
from dmtool.clustering.partition import Partition
from dmtool.clustering.points import Points
from dmtool.engine import Array, Engine, StoredObject, offsets_of, spans_by_work
from dmtool.kernels.jit import read_only

SEEDING_ROWS_PER_CENTRE, LOCAL_ROWS_PER_CENTRE = 8, 32
LOCAL_SWEEPS, LOCAL_CANDIDATES = 3, 5


def seed(engine: Engine, points: Points, k: int, rng: np.random.Generator) -> Array:
    if k <= FEW_CENTRES:
        return kmeans_plus_plus(*points.take(_some(len(points), seeding_rows(k), rng)), k, rng)[0]
    count = math.isqrt(k)
    coarse = _local_centres(*points.take(_some(len(points), 128 * count, rng)), count, rng)
    regions = Partition.around(engine, points, coarse, 1)
    members, starts = members_of(regions.labels, count)
    shares = _apportion(regions.cluster_costs(), np.diff(starts), k)
    shared = engine.scratch.store_object((points, members, starts, shares))
    tasks = spans_by_work(shares * (shares + 100) * (points.dimensions + 32), 1 << 21, 1 << 62)
    centres = np.concatenate(
        list(engine.map(partial(_seed_regions, shared, int(rng.integers(1 << 62))), tasks))
    )
    for finished in (shared, regions, regions.candidates):
        finished.discard()
    return centres


def kmeans_plus_plus(points: Array, weights: Array, k: int, rng: np.random.Generator) -> tuple[Array, float]:
    """The centres and their cost."""
    table = FloatTable(points)
    chosen, cost = choose_seeds(lambda drawn: table.table(points[drawn]), points.dtype, weights, k, rng)
    return points[chosen], cost


def choose_seeds(
    distances_from: Callable[[Array], Array], dtype: Any, weights: Array, k: int, rng: np.random.Generator
) -> tuple[list[int], float]:
    """Each is the best of a few points drawn by weight × squared distance."""
    trials, closest = 2 + int(math.log(k)), np.full(len(weights), np.inf, dtype)
    chosen: list[int] = []
    chances: Array = weights.cumsum()
    for _ in range(k):
        drawn: Array = chances.searchsorted(rng.random(trials if chosen else 1) * chances[-1])
        chosen.append(drawn[best_trial(distances_from(drawn), read_only(weights), closest)])
        closest[chosen[-1]] = 0
        chances = (weights * closest).cumsum()
    return chosen, float(chances[-1])


def seeding_rows(k: int) -> int:
    return max(4096, 4 * k)


def members_of(labels: Array, k: int) -> tuple[Array, Array]:
    """The points in their clusters' order, and where each cluster starts."""
    return labels.astype(np.min_scalar_type(k)).argsort(kind="stable"), offsets_of(
        np.bincount(labels, minlength=k)
    )


def _some(count: int, size: int, rng: np.random.Generator) -> Array:
    return np.sort(rng.choice(count, min(size, count), replace=False))


def _apportion(costs: Array, sizes: Array, k: int) -> Array:
    """Centres for each region, in proportion to its cost: at least one, and at most one a point."""
    region = np.arange(len(sizes)).repeat(sizes)
    earlier = np.arange(len(region)) - offsets_of(sizes)[region]
    claims = np.divide(costs[region], earlier, out=np.full(len(region), np.inf), where=earlier > 0)
    return np.bincount(region[np.argpartition(-claims, min(k, len(region) - 1))[:k]], minlength=len(sizes))


def _seed_regions(
    shared: StoredObject[tuple[Points, Array, Array, Array]], entropy: int, regions: slice
) -> Array:
    points, members, starts, shares = shared.load()
    found = [np.empty((0, points.dimensions), points.dtype)]
    for region in regions.start + np.flatnonzero(shares[regions]):
        rng, own = np.random.default_rng([entropy, region]), members[starts[region] : starts[region + 1]]
        rows = own[_some(len(own), LOCAL_ROWS_PER_CENTRE * shares[region], rng)]
        found.append(_local_centres(*points.take(rows), int(shares[region]), rng))
    return np.concatenate(found)


def _local_centres(points: Array, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """k-means++ and a few sweeps, in memory."""
    some = _some(len(points), SEEDING_ROWS_PER_CENTRE * k + 64, rng)
    seeds = kmeans_plus_plus(points[some], weights[some], k, rng)[0]
    candidates = read_only(CentreIndex(seeds).candidates(points, LOCAL_CANDIDATES))
    labels = candidates[:, 0].copy()
    sums, sizes = sums_of(points, weights, labels, k)
    totals = Totals(means_of(sums, sizes, seeds), sums, sizes, np.empty(0))
    for _ in range(LOCAL_SWEEPS):
        hartigan_sweep(points, weights, candidates, labels, totals, False)
    return totals.means
