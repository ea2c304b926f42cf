"""The escape from local optima: merge the clusters that matter least, and split those that gain most."""

from functools import partial

import numpy as np

from dmtool.clustering.partition import LEAST_WORK, Partition, Workers
from dmtool.clustering.sampling import Sample
from dmtool.clustering.seeding import seed_on_sample
from dmtool.clustering.space import CentreIndex
from dmtool.engine import Array, Engine, Shared, offsets_of, spans_by_work
from dmtool.kernels.distances import own_distances
from dmtool.kernels.jit import read_only

TOLERANCE = 1e-4
WORK = 6e9  # Multiplications to spend on swaps that are not sure to pay.
MAX_ROUNDS = 60
MAX_MISSES = 4


def search(
    engine: Engine, sample: Sample, k: int, rng: np.random.Generator, start: Array | None = None
) -> Array:
    """Good centres for a weighted sample."""
    points, weights = sample.points.load(), sample.weights.load()
    centres = seed_on_sample(points, weights, k, rng)[0] if start is None else start
    workers = Workers(engine, sample)
    best = Partition(points, weights, centres, workers.candidates(centres, 1)[:, 0]).descend(
        workers, 3 * TOLERANCE
    )
    chances = min(WORK / (len(points) * (k + 100) * (points.shape[1] + 32)) + 1, MAX_ROUNDS)
    count, misses = max(k // 10, 1), 0
    for _ in range(MAX_ROUNDS):
        swapped, is_sure = _swapped(
            best,
            _splits(engine, sample, best),
            count if chances >= 1 and misses < MAX_MISSES else 0,
            misses,
            rng,
        )
        if swapped is None:
            break
        chances -= not is_sure
        swapped.descend(workers, TOLERANCE, best.cost)
        if swapped.cost > best.cost * (1 - TOLERANCE):
            count, misses = max(count // 2, 1), misses + (count == 1)
            if is_sure:
                break
        best = min(best, swapped, key=lambda partition: partition.cost)
    return best.centres


def cheapest_merges(centres: Array, sizes: Array) -> tuple[Array, Array]:
    """Each cluster's partner, and by Ward's formula what merging the two would add to the cost."""
    neighbours = CentreIndex(centres).candidates(centres)
    distances = [own_distances(read_only(centres), centres, column.copy()) for column in neighbours.T]
    own, other = sizes[:, None], sizes[neighbours]
    losses = np.stack(distances, axis=1) * own * other / np.maximum(own + other, 1e-300)
    losses[neighbours == np.arange(len(centres))[:, None]] = np.inf
    return neighbours[np.arange(len(centres)), losses.argmin(axis=1)], losses.min(axis=1)


def _swapped(
    partition: Partition, splits: list[tuple[float, Array]], count: int, misses: int, rng: np.random.Generator
) -> tuple[Partition | None, bool]:
    """Makes every swap that pays at once, and others up to `count` that may pay after a descent."""
    k = len(partition.centres)
    gains = np.array([gain for gain, _ in splits])
    partners, losses = cheapest_merges(partition.centres, partition.sizes)
    noise = np.exp(0.2 * misses * rng.standard_normal((2, k)))  # After a miss, try something else.

    labels, made, profit = partition.labels.copy(), 0, 0.0
    new_label = np.tile(
        np.arange(k, dtype=np.int32), 2
    )  # The second half is for the rows that are split off.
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
        new_label[freed], labels[splits[split][1]] = partners[freed], k + freed
        made, profit = made + 1, profit + gains[split] - losses[freed]
    is_sure = profit > 3 * TOLERANCE * partition.cost
    if not (made and (count or is_sure)):
        return None, False
    return Partition(partition.points, partition.weights, partition.centres, new_label[labels]), is_sure


def _splits(engine: Engine, sample: Sample, partition: Partition) -> list[tuple[float, Array]]:
    """Each cluster's best split."""
    sizes = np.bincount(partition.labels, minlength=len(partition.centres))
    members = partition.labels.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")
    shared = engine.scratch.share((partition.centres, members, offsets_of(sizes)))
    tasks = spans_by_work(sizes * (partition.points.shape[1] + 32) + 30_000, LEAST_WORK // 256, 1 << 62)
    found = [
        split for splits in engine.map(partial(_split_clusters, sample, shared), tasks) for split in splits
    ]
    shared.discard()
    return found


def _split_clusters(
    sample: Sample, shared: Shared[tuple[Array, Array, Array]], clusters: slice
) -> list[tuple[float, Array]]:
    (centres, members, starts), points, weights = shared.load(), sample.points.load(), sample.weights.load()
    by_cluster = (
        (centres[c], members[starts[c] : starts[c + 1]]) for c in range(clusters.start, clusters.stop)
    )
    return [_best_split(points[rows] - centre, weights[rows], rows) for centre, rows in by_cluster]


def _best_split(offsets: Array, weights: Array, rows: Array) -> tuple[float, Array]:
    """Cuts a cluster across its longest axis. Gives the gain, and the rows on one side."""
    lengths = np.einsum("ij,ij->i", offsets, offsets)
    if len(rows) < 2 or not lengths.any():
        return 0.0, rows

    def weighted_sum(factors: Array) -> Array:
        return (factors / np.abs(factors).max()).astype(offsets.dtype) @ offsets

    axis = offsets[(lengths * weights).argmax()]
    for _ in range(3):
        axis = weighted_sum(offsets @ axis * weights)
    along = offsets @ axis / np.abs(axis).max()
    order = along.argsort()
    left, right = weights[order].cumsum()[:-1], weights[order][::-1].cumsum()[-2::-1]
    spread = 1 / left + 1 / right
    cut = int(((weights * along)[order].cumsum()[:-1] ** 2 * spread).argmax())
    side = order[: cut + 1]
    moment = weights[side] @ offsets[side]
    return float(moment @ moment * spread[cut]), rows[side]
