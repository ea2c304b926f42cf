"""Weighted points in memory, parted into clusters, and Hartigan's descent over them."""

from collections.abc import Callable

import numpy as np

from dmtool.clustering.kernels import add_to_clusters, hartigan_sweep
from dmtool.clustering.space import CentreIndex
from dmtool.engine.storage import Array
from dmtool.kernels.distances import own_distances
from dmtool.kernels.jit import read_only

SWEEPS_PER_REFRESH = 8
MAX_REFRESHES = 12


class Partition:
    def __init__(self, points: Array, weights: Array, centres: Array, labels: Array | None = None) -> None:
        """Without labels, each point goes to its nearest centre. An empty cluster keeps the centre given."""
        self.points, self.weights = read_only(points), read_only(weights)
        self.labels = CentreIndex(centres).candidates(points, 1).reshape(-1) if labels is None else labels
        self.sums, self.sizes = np.zeros(centres.shape), np.zeros(len(centres))
        origin = read_only(np.zeros(points.shape[1]))
        add_to_clusters(self.points, origin, self.weights, self.labels, self.sums, self.sizes)
        self.centres = means(self.sums, self.sizes, centres)
        self.cost = float(self.distances() @ self.weights)

    def distances(self) -> Array:
        return own_distances(self.points, self.centres, self.labels)

    def descend(
        self, candidates_of: Callable[[Array], Array], tolerance: float, to_beat: float = np.inf
    ) -> "Partition":
        """Sweeps until one gains under this share of the cost, or until `to_beat` is out of reach."""
        for _ in range(MAX_REFRESHES):
            candidates = read_only(candidates_of(self.centres))
            if any(self._sweep_settles(candidates, tolerance, to_beat) for _ in range(SWEEPS_PER_REFRESH)):
                break
        self.cost = float(self.distances() @ self.weights)
        return self

    def _sweep_settles(self, candidates: Array, tolerance: float, to_beat: float) -> bool:
        gain = hartigan_sweep(
            self.points, self.weights, candidates, self.labels, self.centres, self.sums, self.sizes
        )
        self.cost -= gain
        return gain <= tolerance * self.cost or self.cost - 10 * gain > to_beat


def means(sums: Array, sizes: Array, otherwise: Array) -> Array:
    return np.divide(sums, sizes[:, None], out=otherwise.copy(), where=sizes[:, None] > 0, casting="unsafe")
