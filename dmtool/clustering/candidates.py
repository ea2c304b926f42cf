"""Each point's nearest few centres. Among thousands, it looks only in the groups of centres that lie nearest."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.index import CentreIndex
from dmtool.clustering.kernels import means_of, sums_of
from dmtool.clustering.points import Points
from dmtool.engine import Array, Engine, Stored, StoredObject, offsets_of
from dmtool.kernels.tiles import PANEL

LEAST_PROBES, MOST_PROBES = 3, 32
GROUPING_STEPS, CHOICES = 6, 8


@dataclass(frozen=True)
class _Groups:
    centres: Array  # A group after another, each the size of a panel.
    numbers: Array  # Their places before that.
    means: Array
    probes: int  # The groups that a point looks in. 0 for all.


def find_candidates(engine: Engine, points: Points, centres: Array, count: int, share: float = 1) -> Stored:
    """Looks at about this share of the centres."""
    panels = -(-len(centres) // PANEL)
    probes = min(max(round(share * panels), LEAST_PROBES), int(MOST_PROBES * 3 * share), MOST_PROBES)
    groups = _Groups(centres, np.arange(len(centres)), centres[:0], 0)
    if share < 1 and 2 * probes < panels:
        groups = _grouped(centres, panels, max(probes, LEAST_PROBES))
    found = engine.scratch.allocate((len(points), min(count, len(centres))), np.int32)
    shared = engine.scratch.store_object(groups)
    engine.run(
        partial(_find, shared, found), points.blocks(len(centres) // 2, groups.probes * PANEL or len(centres))
    )
    shared.discard()
    return found


def _grouped(centres: Array, count: int, probes: int) -> _Groups:
    """Lloyd's steps, with room for a panel in each group. Centres were seeded by region, so their order is a start."""
    labels, means = np.arange(len(centres), dtype=np.int32) // PANEL, centres[:count]
    room = np.bincount(labels)
    for step in range(GROUPING_STEPS + 1):
        if step:
            labels = _seated(CentreIndex(means).candidates(centres, CHOICES), room.copy())
        means = means_of(*sums_of(centres, np.ones(len(centres)), labels, count), means)
    numbers = labels.argsort(kind="stable")
    return _Groups(centres[numbers], numbers, means, probes)


def _seated(choices: Array, room: Array) -> Array:
    """Each gets its first choice that has room left, or else any."""
    labels = np.full(len(choices), -1, np.int32)
    for wishes in choices.T:
        waiting = np.flatnonzero(labels < 0)
        waiting = waiting[wishes[waiting].argsort(kind="stable")]
        wished = wishes[waiting]
        counts = np.bincount(wished, minlength=len(room))
        is_seated = np.arange(len(waiting)) - offsets_of(counts)[wished] < room[wished]
        labels[waiting[is_seated]] = wished[is_seated]
        room -= np.minimum(counts, room)
    labels[labels < 0] = np.arange(len(room)).repeat(room)
    return labels


def _find(shared: StoredObject[_Groups], found: Stored, block: Points) -> None:
    groups, parts = shared.load(), []
    index, coarse = CentreIndex(groups.centres), CentreIndex(groups.means)
    for _, rows, _ in block.chunks(index.chunk_rows):
        points = block.project(rows)
        probes = coarse.candidates(points, groups.probes) if groups.probes else None
        parts.append(index.candidates(points, found.shape[1], probes))
    found[block.rows].write(groups.numbers[np.concatenate(parts)])
