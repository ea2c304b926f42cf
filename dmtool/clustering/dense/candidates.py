"""Each point's nearest few centres, which are the clusters that a sweep tries for it.

Among thousands of centres, a point looks only in the few groups of centres whose means lie nearest. Each group is one
panel of the byte distances, and looking in one is a *probe*.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.dense.index import CentreIndex
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.kernels import cluster_means, cluster_sums
from dmtool.engine import Array, Engine, Stored, offsets_of
from dmtool.kernels.tiles import PANEL

# Fewer probes would miss the neighbours across a group's border.
MIN_PROBES = 3

# A point probes a share of the groups, but groups beyond this number do not count, so that the probes stop growing
# with k. Whatever the share, it makes at most MAX_PROBES.
MAX_GROUPS_COUNTED = 96
MAX_PROBES = 32

# The centres are grouped by this many of Lloyd's steps, in which each centre tries this many of its nearest groups.
GROUPING_STEPS = 6
GROUP_CHOICES = 8


@dataclass(frozen=True)
class _CentreGroups:
    """Centres in groups of one panel each.

    Attributes:
        centres: The centres, one group after another.
        original_numbers: The number that each had before they were reordered.
        means: Each group's mean.
        probes: How many groups a point looks in, or 0 for all.
    """

    centres: Array
    original_numbers: Array
    means: Array
    probes: int


def find_candidates(
    engine: Engine, points: DensePoints, centres: Array, count: int, probed_share: float = 1
) -> Stored:
    """Find each point's nearest few centres by rough distances.

    Args:
        engine: Runs the search.
        points: The n points.
        centres: The k centres, as points.
        count: How many to find for each point. At most k are found.
        probed_share: About what share of the centres a point should be measured against.

    Returns:
        An n × count array of int32, nearest first, which the caller must discard.
    """
    k = len(centres)
    groups = _plan_probes(centres, probed_share)
    candidates = engine.scratch.allocate((len(points), min(count, k)), np.int32)
    distances_per_row = groups.probes * PANEL if groups.probes else k
    # Halving k allows these tasks half as many rows for each centre as those of a pass need.
    blocks = points.blocks(k // 2, distances_per_row)
    engine.run(partial(_find_in_block, groups, candidates), blocks)
    return candidates


def _plan_probes(centres: Array, probed_share: float) -> _CentreGroups:
    """Group the centres if probing would skip more than half of them, and else leave them as they are."""
    group_count = math.ceil(len(centres) / PANEL)
    probes = max(round(probed_share * group_count), MIN_PROBES)
    probes = min(probes, int(MAX_GROUPS_COUNTED * probed_share), MAX_PROBES)
    if probed_share < 1 and 2 * probes < group_count:
        return _group_centres(centres, group_count, max(probes, MIN_PROBES))
    return _CentreGroups(centres, np.arange(len(centres)), means=centres[:0], probes=0)


def _group_centres(centres: Array, group_count: int, probes: int) -> _CentreGroups:
    """Cluster the centres by Lloyd's steps, with room for one panel in each group."""
    weights = np.ones(len(centres))

    # The centres were seeded region by region, so their order is a good first grouping.
    labels = np.arange(len(centres), dtype=np.int32) // PANEL
    capacities = np.bincount(labels)
    means = cluster_means(*cluster_sums(centres, weights, labels, group_count), centres[:group_count])
    for _ in range(GROUPING_STEPS):
        choices = CentreIndex(means).candidates(centres, GROUP_CHOICES)
        labels = _assign_within_capacity(choices, capacities)
        means = cluster_means(*cluster_sums(centres, weights, labels, group_count), means)

    order = labels.argsort(kind="stable")
    return _CentreGroups(centres[order], order, means, probes)


def _assign_within_capacity(choices: Array, capacities: Array) -> Array:
    """Give each centre the first of its `choices` of group that has room left, or else any group that has."""
    room = capacities.copy()
    labels = np.full(len(choices), -1, np.int32)
    for choice in choices.T:
        waiting = np.flatnonzero(labels < 0)
        waiting = waiting[choice[waiting].argsort(kind="stable")]
        wanted_groups = choice[waiting]
        demand = np.bincount(wanted_groups, minlength=len(room))

        place_in_queue = np.arange(len(waiting)) - offsets_of(demand)[wanted_groups]
        is_admitted = place_in_queue < room[wanted_groups]
        labels[waiting[is_admitted]] = wanted_groups[is_admitted]
        room -= np.minimum(demand, room)
    labels[labels < 0] = np.arange(len(room)).repeat(room)
    return labels


def _find_in_block(groups: _CentreGroups, candidates: Stored, block: DensePoints) -> None:
    centre_index = CentreIndex(groups.centres)
    group_index = CentreIndex(groups.means)
    parts = []
    for chunk in block.chunks(centre_index.chunk_rows):
        points = block.project(chunk.rows)
        probes = group_index.candidates(points, groups.probes) if groups.probes else None
        parts.append(centre_index.candidates(points, candidates.shape[1], probes))
    candidates[block.span].write(groups.original_numbers[np.concatenate(parts)])
