"""Weighted points in memory, parted into clusters, and Hartigan's descent over them."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.kernels import add_to_clusters, hartigan_sweep
from dmtool.clustering.sampling import Sample
from dmtool.clustering.space import CANDIDATES, CentreIndex
from dmtool.engine import Array, Engine, Shared, Stored, add, spans
from dmtool.kernels.distances import own_distances
from dmtool.kernels.jit import read_only

SWEEPS_PER_REFRESH = 8
MAX_REFRESHES = 12
LEAST_WORK = 1 << 30  # Multiplications that repay a task.
SPREAD_VALUES = 1 << 24  # A smaller sample is swept in one piece, which gains more a sweep.


class Partition:
    cost: float

    def __init__(self, points: Array, weights: Array, centres: Array, labels: Array | None = None) -> None:
        """Without labels, each point goes to its nearest centre. An empty cluster keeps the centre given."""
        self.points, self.weights = read_only(points), read_only(weights)
        self.labels = CentreIndex(centres).candidates(points, 1).reshape(-1) if labels is None else labels
        self.sums, self.sizes = np.zeros(centres.shape), np.zeros(len(centres))
        origin = read_only(np.zeros(points.shape[1]))
        add_to_clusters(self.points, origin, self.weights, self.labels, self.sums, self.sizes)
        self.centres = means(self.sums, self.sizes, centres)
        self._measured()

    def descend(self, workers: "Workers", tolerance: float, to_beat: float = np.inf) -> "Partition":
        """Sweeps until one gains under this share of the cost, or until `to_beat` is out of reach."""
        for _ in range(MAX_REFRESHES):
            candidates = read_only(workers.candidates(self.centres))
            for _ in range(SWEEPS_PER_REFRESH):
                self.cost -= (gain := self._sweep(workers, candidates))
                if gain <= tolerance * self.cost or self.cost - 10 * gain > to_beat:
                    return self._measured()
        return self._measured()

    def _measured(self) -> "Partition":
        self.cost = float(own_distances(self.points, self.centres, self.labels) @ self.weights)
        return self

    def _sweep(self, workers: "Workers", candidates: Array) -> float:
        if self.points.size < SPREAD_VALUES:
            return hartigan_sweep(
                self.points, self.weights, candidates, self.labels, self.centres, self.sums, self.sizes
            )
        before = explained(self.sums, self.sizes)
        labels, sum_changes, size_changes = workers.sweep(candidates, self)
        self.labels, self.sums, self.sizes = (
            np.concatenate(labels),
            self.sums + sum_changes,
            self.sizes + size_changes,
        )
        self.centres = means(self.sums, self.sizes, self.centres)
        return explained(self.sums, self.sizes) - before


@dataclass(frozen=True)
class Workers:
    """The steps of a descent that spread over the workers."""

    engine: Engine
    sample: Sample

    def candidates(self, centres: Array, count: int = CANDIDATES) -> Array:
        points, index = self.sample.points, self.engine.scratch.share(CentreIndex(centres))
        least = LEAST_WORK // ((len(centres) + 32) * (points.shape[1] + 32))
        tasks = [points[span] for span in spans(len(points), least, len(points))]
        found = np.concatenate(list(self.engine.map(partial(_nearest_few, index, count), tasks)))
        index.discard()
        return found

    def sweep(self, candidates: Array, p: Partition) -> tuple[list[Array], Array, Array]:
        """Each block makes its moves as if it were alone. Gives their labels, and the changes in the sums and sizes."""
        state = self.engine.scratch.share((candidates, p.labels, p.centres, p.sums, p.sizes))
        tasks = spans(len(candidates), 20 * len(p.centres), len(candidates))
        found = self.engine.reduce(partial(_sweep_block, self.sample, state), add, tasks)
        state.discard()
        return found


def explained(sums: Array, sizes: Array) -> float:
    """The cost is the rows' squared norms less this."""
    return float(np.square(sums).sum(axis=1) @ (1 / np.maximum(sizes, 0.5)))


def _nearest_few(index: Shared[CentreIndex], count: int, points: Stored) -> Array:
    return index.load().candidates(points.load(), count)


def _sweep_block(sample: Sample, state: Shared[Any], span: slice) -> tuple[list[Array], Array, Array]:
    candidates, labels, *before = state.load()
    labels, (centres, sums, sizes) = labels[span].copy(), (array.copy() for array in before)
    hartigan_sweep(
        sample.points[span].load(),
        sample.weights[span].load(),
        candidates[span],
        labels,
        centres,
        sums,
        sizes,
    )
    return [labels], sums - before[1], sizes - before[2]


def means(sums: Array, sizes: Array, otherwise: Array) -> Array:
    return np.divide(sums, sizes[:, None], out=otherwise.copy(), where=sizes[:, None] > 0, casting="unsafe")
