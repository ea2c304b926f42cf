"""Passes over all the rows, as map and reduce."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.partition import means
from dmtool.clustering.space import CANDIDATES, Frame, Targets, few_of
from dmtool.engine.base import Engine
from dmtool.kernels.centres import add_to_clusters, hartigan_sweep
from dmtool.kernels.jit import read_only
from dmtool.storage import Array, Matrix, Stored

BLOCKS = 32
LEAST_WORK = 1 << 30  # Multiplications that repay a task.
MAX_BLOCK_ROWS = 1 << 20


@dataclass(frozen=True)
class Survey:
    """Some centres, and the clusters that all the rows form around them."""

    centres: Array
    sums: Array  # Of each row less the frame's origin.
    sizes: Array
    total_cost: float


@dataclass(frozen=True)
class _Rows:
    """What the last pass found for each row. A task fills its own stretch."""

    labels: Stored
    distances: Stored
    candidates: Stored | None


class Passes:
    def __init__(
        self, engine: Engine, matrix: Matrix, frame: Frame, k: int, for_hartigan: bool = False
    ) -> None:
        self.engine, self.matrix, self.frame = engine, matrix, frame
        least = max(LEAST_WORK // ((k + 32) * (matrix.dimensions + 32)), 4 * k)
        self.blocks = matrix.blocks(min(max(len(matrix) // BLOCKS + 1, least), MAX_BLOCK_ROWS))
        allocate, count = engine.scratch.allocate, len(matrix)
        self.labels, self.distances = allocate((count,), np.int32), allocate((count,), np.float64)
        self._candidates = allocate((count, min(k, CANDIDATES)), np.int32) if for_hartigan else None
        self._spare_labels = allocate((count * for_hartigan,), np.int32)
        self._clusters = allocate((k, matrix.dimensions), np.float64)
        self.costs: list[float] = []  # The mean, after each pass.

    def survey(self, centres: Array, phase: str = "") -> Survey:
        """Gives every row to its nearest centre, exactly."""
        rows = _Rows(self.labels, self.distances, self._candidates)
        self._clusters.write(centres)
        sums, sizes, cost = np.zeros(centres.shape), np.zeros(len(centres)), 0.0
        for part in self.engine.map(partial(_survey, self.frame, self._clusters, rows), self.blocks, phase):
            sums, sizes, cost = sums + part[0], sizes + part[1], cost + part[2]
        self.costs.append(cost / len(self.matrix))
        return Survey(centres, sums, sizes, cost)

    def means(self, survey: Survey) -> Array:
        return self.frame.origin + means(survey.sums, survey.sizes, survey.centres - self.frame.origin)

    def hartigan(self, survey: Survey) -> Survey:
        """Each block makes Hartigan's moves as if it were alone, and the reducer adds up the changes."""
        assert self._candidates
        self._clusters.write(self.means(survey) - self.frame.origin)
        move = partial(
            _move, self.frame, self._clusters, survey.sizes, self._candidates, self.labels, self._spare_labels
        )
        sums, sizes = survey.sums.copy(), survey.sizes.copy()
        promised = 0.0
        for changed, sum_changes, size_changes, gain in self.engine.map(move, self.blocks):
            sums[changed] += sum_changes
            sizes, promised = sizes + size_changes, promised + gain
        # Moves in different blocks can spoil each other, so the gain is checked against the new means.
        gained = min(promised, _explained(sums, sizes) - _explained(survey.sums, survey.sizes))
        cost = max(survey.total_cost - self.lloyd_gain(survey) - gained, 0)
        # Two arrays take turns, since a rerun task needs its input whole.
        self.labels, self._spare_labels = self._spare_labels, self.labels
        self.costs.append(cost / len(self.matrix))
        return Survey(self.means(Survey(survey.centres, sums, sizes, cost)), sums, sizes, cost)

    def lloyd_gain(self, survey: Survey) -> float:
        """What moving each centre to its cluster's mean would save."""
        return float(survey.sizes @ np.square(self.means(survey) - survey.centres).sum(axis=1))

    def without_empty_clusters(self, survey: Survey) -> Survey:
        """Moves idle centres, and so any duplicate, onto the farthest rows."""
        while len(idle := np.flatnonzero(survey.sizes == 0)) and survey.total_cost:
            farthest = self._farthest(len(idle))
            centres = survey.centres.copy()
            centres[idle[: len(farthest)]] = self.matrix.take(farthest)
            survey = self.survey(centres)
        return survey

    def by_block(self) -> Iterator[tuple[Matrix, Array, Array]]:
        """Each block with its labels and distances."""
        return ((b, self.labels[b.rows].load(), self.distances[b.rows].load()) for b in self.blocks)

    def _farthest(self, count: int) -> Array:
        """Rows at equal distances are mostly copies, so one stands for them all."""
        rows, distances = np.empty(0, np.int64), np.empty(0)
        for block, _, own in self.by_block():
            rows = np.append(rows, np.arange(block.rows.start, block.rows.stop))
            distances, firsts = np.unique(np.append(distances, own), return_index=True)
            rows, distances = rows[firsts][-count:], distances[-count:]
        return rows[distances > 0]


def _explained(sums: Array, sizes: Array) -> float:
    """The cost is the rows' squared norms less this."""
    return float(np.square(sums).sum(axis=1) @ (1 / np.maximum(sizes, 1)))


def _survey(
    frame: Frame, stored_centres: Stored, results: _Rows, block: Matrix
) -> tuple[Array, Array, float]:
    centres = stored_centres.load()
    targets = Targets(frame.points(centres))
    sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
    labels, distances, candidates = np.empty(len(block), np.int32), np.empty(len(block)), []
    for span, rows in block.chunks(targets.chunk_rows()):
        labels[span], distances[span], table = targets.nearest(frame.points(rows), rows, centres)
        add_to_clusters(
            read_only(rows), read_only(frame.origin), read_only(np.ones(len(rows))), labels[span], sums, sizes
        )
        if results.candidates:
            candidates.append(few_of(table))
    results.labels[block.rows].write(labels)
    results.distances[block.rows].write(distances)
    if results.candidates:
        results.candidates[block.rows].write(np.concatenate(candidates))
    return sums, sizes, float(distances.sum())


def _move(
    frame: Frame,
    stored_means: Stored,
    sizes: Array,
    candidates: Stored,
    before: Stored,
    after: Stored,
    block: Matrix,
) -> tuple[Array, Array, Array, float]:
    centres, first_sums = stored_means.load().astype(frame.dtype), stored_means.load() * sizes[:, None]
    sums, new_sizes, gain = first_sums.copy(), sizes.copy(), 0.0
    labels, nearby = before[block.rows].load().copy(), candidates[block.rows].load()
    for span, rows in block.chunks(max((1 << 15) // block.dimensions, 64)):
        points, weights = read_only(frame.points(rows)), read_only(np.ones(len(rows)))
        gain += hartigan_sweep(points, weights, nearby[span], labels[span], centres, sums, new_sizes)
    after[block.rows].write(labels)
    changed = np.flatnonzero((sums != first_sums).any(axis=1))
    return changed, sums[changed] - first_sums[changed], new_sizes - sizes, gain
