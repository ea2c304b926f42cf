"""Swaps, which leave a local optimum. Each merges two clusters, and uses the freed centre to split a third."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.clustering.dense.index import CentreIndex
from dmtool.clustering.dense.partition import DensePartition
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.dense.split_kernels import split_clusters
from dmtool.clustering.effort import DISTANCE_OVERHEAD
from dmtool.engine import Array, spans_by_work
from dmtool.kernels.distances import distances_to_labelled_centres
from dmtool.kernels.jit import read_only

# A cluster seeks its partner for a merge among this many of the nearest centres, of which its own is one.
MERGE_NEIGHBOURS = 5

# After each miss, gains and losses are ranked with this much more log-normal noise, so that other swaps get a turn.
NOISE_PER_MISS = 0.2

# A task splits clusters with about this many values in all, which it holds in memory.
MIN_TASK_VALUES = 1 << 21
MAX_TASK_VALUES = 1 << 22


class Swaps(NamedTuple):
    """Each point's label after some swaps, and the cost that they save at once, which may be negative."""

    labels: Array
    saving: float


class Merges(NamedTuple):
    """Each cluster's best partner, and the cost that merging the two would add."""

    partners: Array
    losses: Array


class _Splits(NamedTuple):
    """The cost that each cluster's best split would save, and for each point whether that split takes it away."""

    gains: Array
    is_split_off: Array


def plan_swaps(
    partition: DensePartition, rng: np.random.Generator, min_swaps: int = 0, misses: int = 0
) -> Swaps | None:
    """Pair the splits that gain most with the merges that lose least. No cluster takes part in two swaps.

    Args:
        partition: The clusters, which are left as they are.
        rng: Draws the noise.
        min_swaps: How many swaps to make even if they do not pay at once. All that do pay are made.
        misses: How many earlier attempts have failed.

    Returns:
        The result of the swaps, or None if there are none to make.
    """
    gains, is_split_off = _best_splits(partition)
    merges = cheapest_merges(partition.totals.means, partition.totals.sizes)
    k = len(gains)
    loss_noise, gain_noise = np.exp(NOISE_PER_MISS * misses * rng.standard_normal((2, k)))

    # These map a point's old label to its new one, for the points that stay and for those that are split off.
    label_if_staying = np.arange(k, dtype=np.int32)
    label_if_split_off = np.arange(k, dtype=np.int32)

    involved: set[int] = set()
    merge_order = iter(np.argsort(merges.losses * loss_noise))
    swap_count = 0
    saving = 0.0
    for split in np.argsort(-gains * gain_noise):
        if split in involved:
            continue
        involved.add(split)
        freed = _next_merge(merge_order, merges, involved)
        if freed is None or gains[split] == 0:
            break
        if swap_count >= min_swaps and gains[split] <= merges.losses[freed]:
            break

        partner = merges.partners[freed]
        involved.update((freed, partner))
        label_if_staying[freed] = partner
        label_if_split_off[freed] = partner
        label_if_split_off[split] = freed
        swap_count += 1
        saving = saving + gains[split] - merges.losses[freed]

    if swap_count == 0:
        return None
    old_labels = partition.labels
    return Swaps(np.where(is_split_off, label_if_split_off[old_labels], label_if_staying[old_labels]), saving)


def cheapest_merges(centres: Array, sizes: Array) -> Merges:
    """Find each cluster's best merge by Ward's formula: a·b / (a + b) times the centres' squared distance."""
    clusters = np.arange(len(centres))
    neighbours = CentreIndex(centres).candidates(centres, MERGE_NEIGHBOURS)
    centres = read_only(centres)
    distances = np.stack(
        [distances_to_labelled_centres(centres, centres, column.copy()) for column in neighbours.T], axis=1
    )

    cluster_sizes = sizes[:, None]
    neighbour_sizes = sizes[neighbours]
    # The floor keeps two empty clusters from dividing by 0, and so they merge for nothing.
    merged_sizes = np.maximum(cluster_sizes + neighbour_sizes, 1e-300)
    losses = distances * cluster_sizes * neighbour_sizes / merged_sizes
    losses[neighbours == clusters[:, None]] = np.inf
    return Merges(partners=neighbours[clusters, losses.argmin(axis=1)], losses=losses.min(axis=1))


def _next_merge(order: Iterator[int], merges: Merges, involved: set[int]) -> int | None:
    """Advance to the next cluster that can merge with its partner, because neither is `involved` in a swap."""
    for cluster in order:
        is_free = cluster not in involved and merges.partners[cluster] not in involved
        if is_free and merges.losses[cluster] < np.inf:
            return cluster
    return None


def _best_splits(partition: DensePartition) -> _Splits:
    points = partition.points
    members, starts = partition.members()
    # An empty cluster counts as one value, or the tasks would leave out those at the end.
    values = np.diff(starts) * (points.dimensions + DISTANCE_OVERHEAD) + 1
    tasks = spans_by_work(values, MIN_TASK_VALUES, MAX_TASK_VALUES)
    split = partial(_split_clusters, points, partition.totals.means, members, starts)
    parts = list(partition.engine.map(split, tasks))

    is_split_off = np.empty(len(points), bool)
    is_split_off[members] = np.concatenate([part.is_split_off for part in parts])
    return _Splits(np.concatenate([part.gains for part in parts]), is_split_off)


def _split_clusters(
    points: DensePoints, means: Array, members: Array, all_starts: Array, clusters: slice
) -> _Splits:
    """Return the best splits of some clusters, with their points in the order of `members`."""
    starts = all_starts[clusters.start : clusters.stop + 1]
    rows = members[starts[0] : starts[-1]]
    splits = _Splits(gains=np.zeros(len(starts) - 1), is_split_off=np.zeros(len(rows), bool))
    if len(rows):
        member_points, weights = points.take(rows)
        residuals = member_points - means[clusters].repeat(np.diff(starts), axis=0)
        split_clusters(residuals, weights, starts - starts[0], splits.gains, splits.is_split_off)
    return splits
