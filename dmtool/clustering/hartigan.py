"""Hartigan's method: move one point at a time to another cluster, whenever that lowers the cost.

The method is serial by nature, since each move shifts two means. Among many points, the workers therefore only
propose moves, and the client makes those that still pay when their turn comes. So every move lowers the cost,
however many blocks there are. Blocks that moved their points independently would undo each other's moves.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from dmtool.engine import Advance, Array, Engine, Stored, StoredObject

Block = TypeVar("Block")


class Moves(NamedTuple):
    """The rows that a worker proposes to move, and the cluster that each would go to."""

    rows: Array
    targets: Array

    @classmethod
    def between(cls, labels: Array, wanted_labels: Array, first_row: int) -> "Moves":
        """Return the differences between two labellings of the block that starts at `first_row`."""
        changed = np.flatnonzero(wanted_labels != labels)
        return cls(first_row + changed, wanted_labels[changed])


class Descent(NamedTuple):
    """The cost after each of some sweeps, and whether the last one gained too little to go on."""

    costs: list[float]
    has_settled: bool


class Partition(ABC, Generic[Block]):
    """Points divided into clusters, whose sums and sizes follow every move.

    Attributes:
        engine: Runs the proposals.
        labels: Each point's cluster, as int32.
        cost: The total cost. Each sweep subtracts its gain, so rounding errors add up in it.
    """

    def __init__(self, engine: Engine, labels: Array, blocks: Sequence[Block], uses_workers: bool) -> None:
        """Start from a copy of `labels`. If the partition `uses_workers`, each of the `blocks` is a task."""
        self.engine = engine
        self.cost = 0.0
        self._blocks = blocks
        self._uses_workers = uses_workers

        # The client's labels are mapped from scratch, so that they take no private memory. Workers read a second
        # copy, which stands still while the client makes its moves.
        self._client_labels = engine.scratch.allocate((len(labels),), np.int32)
        self._worker_labels = engine.scratch.allocate((len(labels),), np.int32)
        self.labels = self._client_labels.load(writable=True)
        self.labels[:] = labels

    def sweep(self) -> float:
        """Try to move each point once, and return how much the cost fell."""
        gain = self._sweep_with_workers() if self._uses_workers else self._sweep_alone()
        self.cost -= gain
        return gain

    def descend(
        self, max_sweeps: int, tolerance: float, advance: Advance = lambda records=0: None
    ) -> Descent:
        """Sweep until a sweep gains at most the share `tolerance` of the cost. Call `advance` after each."""
        costs: list[float] = []
        for _ in range(max_sweeps):
            gain = self.sweep()
            costs.append(max(self.cost, 0))
            advance()
            if gain <= tolerance * costs[-1]:
                return Descent(costs, has_settled=True)
        return Descent(costs, has_settled=False)

    def discard(self) -> None:
        """Free the partition's files in scratch."""
        self._client_labels.discard()
        self._worker_labels.discard()

    def _sweep_with_workers(self) -> float:
        # The client changes the clusters' totals while later tasks are still to run. A task that ran in the client's
        # own process would see those changes, and a worker would not. So all tasks read a stored snapshot.
        snapshot = self.engine.scratch.store_object(self._proposer(self._publish_labels()))
        proposals = self.engine.map(partial(_propose, snapshot), self._blocks)
        gain = sum(self._try_moves(moves) for moves in proposals if len(moves.rows))
        snapshot.discard()
        return gain

    def _publish_labels(self) -> Stored:
        """Return the present labels in a file that workers can read."""
        self._worker_labels.write(self.labels)
        return self._worker_labels

    @abstractmethod
    def centres(self) -> Array:
        """Return the best centre for each cluster, as a k × d array of float64."""

    @abstractmethod
    def _sweep_alone(self) -> float:
        """Sweep in the client, and return the gain."""

    @abstractmethod
    def _proposer(self, labels: Stored) -> Callable[[Block], Moves]:
        """Return the task that finds the moves in a block, each as if it were the only one."""

    @abstractmethod
    def _try_moves(self, moves: Moves) -> float:
        """Make those of the moves that still pay, and return the gain."""


def _propose(snapshot: StoredObject[Callable[[Block], Moves]], block: Block) -> Moves:
    # A private mapping keeps the totals writable, so workers use the same compiled kernel as the client.
    propose = snapshot.load_private()
    return propose(block)
