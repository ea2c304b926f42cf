"""The escape from local optima: merge the clusters that matter least, and split those that gain most."""

from functools import partial

import numpy as np

from dmtool.clustering.effort import FEW_CENTRES, Effort
from dmtool.clustering.index import CentreIndex
from dmtool.clustering.partition import Partition
from dmtool.clustering.points import LEAST_WORK, Points
from dmtool.clustering.seeding import members_of, seed
from dmtool.clustering.split_kernels import split_clusters
from dmtool.engine import Array, Engine, StoredObject, spans_by_work
from dmtool.kernels.distances import own_distances
from dmtool.kernels.jit import read_only

WORK = 6e9  # Multiplications to spend on swaps that are not sure to pay.
MAX_ROUNDS = 60
MAX_MISSES = 4
SWEEPS_PER_REFRESH = 8
MAX_SWEEPS = 96
EARLY_SWEEPS = 2
PARTNERS = 5


def search(
    engine: Engine, points: Points, k: int, rng: np.random.Generator, start: Array | None = None
) -> Partition:
    """A good partition. It takes memory for each point, so they are mostly a sample."""
    effort = Effort.of(len(points), k, points.dimensions)
    centres = seed(engine, points, k, rng) if start is None else start
    best, profit = Partition.around(engine, points, centres, effort.candidates, effort.shares[0]), np.inf
    for share in effort.shares[1:]:
        for _ in range(EARLY_SWEEPS):
            best.sweep()
        labels, profit = _swapped(best, *_splits(best), 0, 0, rng)
        if labels is not None:
            best.discard()
            best = Partition(engine, points, labels, best.totals.means, best.candidates)
        best.refresh(share)
    descend(best.measured(), effort, 6 * effort.sweep_tolerance)
    if profit < 6 * effort.pass_tolerance * best.cost:
        return best
    chances = min(
        WORK / (len(points) * (k + 100) * (points.dimensions + 32)) + (k <= FEW_CENTRES), MAX_ROUNDS
    )
    count, misses, tolerance = max(k // 10, 1), 0, 2 * effort.sweep_tolerance
    for _ in range(MAX_ROUNDS):
        gambles = count if chances >= 1 and misses < MAX_MISSES else 0
        labels, profit = _swapped(best, *_splits(best), gambles, misses, rng)
        is_sure = profit > 6 * effort.pass_tolerance * best.cost
        if labels is None or not (gambles or is_sure):
            break
        chances -= not is_sure
        swapped = Partition(engine, points, labels, best.totals.means, best.candidates).measured()
        swapped.refresh(effort.shares[-1])
        descend(swapped, effort, tolerance, best.cost)
        is_miss = swapped.cost > best.cost * (1 - tolerance)
        best, worse = sorted((best, swapped), key=lambda partition: partition.cost)
        worse.discard()
        if is_miss:
            count, misses = max(count // 2, 1), misses + (count == 1)
            if is_sure:
                break
    return best


def descend(partition: Partition, effort: Effort, tolerance: float, to_beat: float = np.inf) -> None:
    """Sweeps until one gains under this share of the cost, or until `to_beat` is out of reach."""
    for sweeps in range(1, MAX_SWEEPS):
        gain = partition.sweep()
        if gain <= tolerance * partition.cost or partition.cost - 10 * gain > to_beat:
            break
        if sweeps % SWEEPS_PER_REFRESH == 0 and gain > effort.pass_tolerance * partition.cost:
            partition.refresh(effort.shares[-1])
    partition.measured()


def cheapest_merges(centres: Array, sizes: Array) -> tuple[Array, Array]:
    """Each cluster's partner, and by Ward's formula what merging the two would add to the cost."""
    neighbours = CentreIndex(centres).candidates(centres, PARTNERS)
    distances = [
        own_distances(read_only(centres), read_only(centres), column.copy()) for column in neighbours.T
    ]
    own, other = sizes[:, None], sizes[neighbours]
    losses = np.stack(distances, axis=1) * own * other / np.maximum(own + other, 1e-300)
    losses[neighbours == np.arange(len(centres))[:, None]] = np.inf
    return neighbours[np.arange(len(centres)), losses.argmin(axis=1)], losses.min(axis=1)


def _swapped(
    partition: Partition, gains: Array, is_split_off: Array, count: int, misses: int, rng: np.random.Generator
) -> tuple[Array | None, float]:
    """Makes every swap that pays at once, and others up to `count`. Gives the labels, and what they save at once."""
    k = len(gains)
    partners, losses = cheapest_merges(partition.totals.means, partition.totals.sizes)
    noise = np.exp(0.2 * misses * rng.standard_normal((2, k)))  # After a miss, try something else.

    made, profit = 0, 0.0
    new_label = np.tile(
        np.arange(k, dtype=np.int32), (2, 1)
    )  # The second row is for points that are split off.
    touched: set[int] = set()
    merges = (
        c
        for c in np.argsort(losses * noise[0])
        if touched.isdisjoint((c, partners[c])) and losses[c] < np.inf
    )
    for split in np.argsort(-gains * noise[1]):
        if split in touched:
            continue
        touched.add(split)
        freed = next(merges, None)
        if freed is None or not gains[split] or (made >= count and gains[split] <= losses[freed]):
            break
        touched |= {freed, partners[freed]}
        new_label[:, freed], new_label[1, split] = partners[freed], freed
        made, profit = made + 1, profit + gains[split] - losses[freed]
    return new_label[is_split_off.view(np.uint8), partition.labels] if made else None, profit


def _splits(partition: Partition) -> tuple[Array, Array]:
    """What each cluster's best split gains, and the points on one side of it."""
    engine, points, means = partition.engine, partition.points, partition.totals.means
    members, starts = members_of(partition.labels, len(means))
    shared = engine.scratch.store_object((points, means, members, starts))
    tasks = spans_by_work(
        np.diff(starts) * (points.dimensions + 32) + 1, LEAST_WORK // 512, LEAST_WORK // 256
    )
    gains, sides = map(np.concatenate, zip(*engine.map(partial(_split_clusters, shared), tasks), strict=True))
    shared.discard()
    is_split_off = np.empty(len(points), bool)
    is_split_off[members] = sides
    return gains, is_split_off


def _split_clusters(
    shared: StoredObject[tuple[Points, Array, Array, Array]], clusters: slice
) -> tuple[Array, Array]:
    points, means, members, starts = shared.load()
    starts = starts[clusters.start : clusters.stop + 1]
    gains, is_split_off = np.zeros(len(starts) - 1), np.zeros(starts[-1] - starts[0], bool)
    if len(is_split_off):
        own, weights = points.take(members[starts[0] : starts[-1]])
        offsets = own - means[clusters].repeat(np.diff(starts), axis=0)
        split_clusters(offsets, weights, starts - starts[0], gains, is_split_off)
    return gains, is_split_off
