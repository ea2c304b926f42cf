"""Points parted into clusters, and Hartigan's descent over them.

Among many points, the workers propose moves, and the client makes those that still pay when their turn comes.
So every move lowers the cost, however many blocks there are.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.candidates import find_candidates
from dmtool.clustering.kernels import Totals, add_to_clusters, hartigan_sweep, means_of
from dmtool.clustering.points import Points
from dmtool.engine import Array, Engine, Stored, StoredObject, add
from dmtool.kernels.distances import own_distances
from dmtool.kernels.jit import read_only

SPREAD_WORK = (
    1 << 25
)  # Multiplications in a sweep. With fewer, the client sweeps alone, which gains more a sweep.
SWEEP_PRICE = 24  # A candidate's distance takes as long as this many in a table.


class Partition:
    def __init__(
        self, engine: Engine, points: Points, labels: Array, means: Array, candidates: Stored,
        found: tuple[Array, Array] | None = None,
    ) -> None:  # fmt: skip
        """An empty cluster keeps the mean given. `found` has the sums and the sizes, if they are known."""
        self.engine, self.points, self.candidates = engine, points, candidates
        self._is_spread = len(points) * points.dimensions * candidates.shape[1] >= SPREAD_WORK
        self._blocks = points.blocks(len(means), SWEEP_PRICE * candidates.shape[1])
        self._published, self._own = (engine.scratch.allocate((len(points),), np.int32) for _ in range(2))
        self.labels = self._own.load(writable=True)
        self.labels[:] = labels
        sums, sizes = found or self._add_up(partial(_sums, len(means)))
        resultants = np.empty(0)
        if points.is_spherical:
            resultants = np.linalg.norm(sums + sizes[:, None] * points.origin, axis=1)
        self.totals = Totals(
            means_of(sums, sizes, means.astype(points.dtype)), sums.copy(), sizes.copy(), resultants
        )
        self.cost = 0.0

    @classmethod
    def around(
        cls, engine: Engine, points: Points, centres: Array, count: int, share: float = 1
    ) -> "Partition":
        """Each point goes to its nearest centre, and has `count` candidates."""
        candidates = find_candidates(engine, points, centres, count, share)
        return cls(engine, points, candidates.load()[:, 0], centres, candidates)

    def cluster_costs(self) -> Array:
        """Around the means."""
        return self._add_up(_costs, self.totals.means)[0]

    def measured(self) -> "Partition":
        _, _, sizes, resultants = self.totals
        self.cost = float(2 * (sizes - resultants).sum() if len(resultants) else self.cluster_costs().sum())
        return self

    def centre_rows(self) -> Array:
        means, sums, sizes, _ = self.totals
        return self.points.centres_of(self.points.origin + means_of(sums, sizes, means.astype(np.float64)))

    def refresh(self, share: float) -> None:
        """The nearest few change as the centres move."""
        centres = (self.centre_rows() - self.points.origin).astype(self.points.dtype)
        self.candidates = find_candidates(self.engine, self.points, centres, self.candidates.shape[1], share)

    def sweep(self) -> float:
        """Gives the gain."""
        gain = 0.0
        if self._is_spread:
            shared = self._share(self.totals._replace(sums=np.empty((0, 0))))
            propose = partial(_on_block, partial(_propose, self.candidates), self._published, shared)
            for rows, targets in self.engine.map(propose, self._blocks):
                if len(rows):
                    labels = self.labels[rows]
                    gain += hartigan_sweep(
                        *self.points.take(rows), read_only(targets), labels, self.totals, False
                    )
                    self.labels[rows] = labels
            shared.discard()
        else:
            gain = _sweep(self.candidates, self.points, self.labels, self.totals, False)
        self.cost -= gain
        return gain

    def discard(self) -> None:
        for stored in (self._published, self._own):
            stored.discard()

    def _add_up(self, function: Callable[[Points, Array, Any], Any], value: Any = None) -> Any:
        if not self._is_spread:
            return function(self.points, self.labels, value)
        shared = self._share(value)
        total = self.engine.reduce(partial(_on_block, function, self._published, shared), add, self._blocks)
        shared.discard()
        return total

    def _share(self, value: Any) -> StoredObject[Any]:
        self._published.write(self.labels)
        return self.engine.scratch.store_object(value)


def _on_block(
    function: Callable[[Points, Array, Any], Any], labels: Stored, shared: StoredObject[Any], block: Points
) -> Any:
    return function(block, labels[block.rows].load().copy(), shared.load_private())


def _sums(k: int, block: Points, labels: Array, _: None) -> tuple[Array, Array]:
    sums, sizes, origin = np.zeros((k, block.dimensions)), np.zeros(k), read_only(block.origin)
    for span, rows, weights in block.chunks(len(block) if block.projection is None else 4096):
        add_to_clusters(rows, origin, weights, labels[span], sums, sizes)
    return sums, sizes


def _costs(block: Points, labels: Array, means: Array) -> tuple[Array]:
    costs = [
        weights * own_distances(block.project(rows), read_only(means), labels[span])
        for span, rows, weights in block.chunks()
    ]
    return (np.bincount(labels, np.concatenate(costs), len(means)),)


def _sweep(candidates: Stored, block: Points, labels: Array, totals: Totals, is_dry_run: bool) -> float:
    nearby = candidates[block.rows].load()
    return sum(
        hartigan_sweep(block.project(rows), weights, nearby[span], labels[span], totals, is_dry_run)
        for span, rows, weights in block.chunks()
    )


def _propose(candidates: Stored, block: Points, labels: Array, totals: Totals) -> tuple[Array, Array]:
    """The rows that would move, and where to."""
    wished = labels.copy()
    _sweep(candidates, block, wished, totals, True)
    rows = np.flatnonzero(wished != labels)
    return rows + block.rows.start, wished[rows, None]
