"""Each row's nearest centre, as exact passes over all the rows find it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.clustering.hartigan import Partition
from dmtool.engine import Array, Engine, Stored


@dataclass(frozen=True)
class Solution:
    """Final centres, and the clusters that all the rows form around them.

    Attributes:
        centres: A k × d array of float64.
        labels: The number of each row's nearest centre, as int32.
        distances: Each row's squared distance to that centre.
        total_cost: The weighted sum of those distances.
        cost_history: The total cost after each pass or sweep over all the rows.
        converged: Whether the centres had settled, or None if the method has no such test.
        has_empty_cluster: Whether some centre is the nearest to no row.
    """

    centres: Array
    labels: Stored
    distances: Stored
    total_cost: float
    cost_history: Sequence[float]
    converged: bool | None
    has_empty_cluster: bool

    def discard(self) -> None:
        """Free the labels and the distances."""
        self.labels.discard()
        self.distances.discard()


class Assignment(ABC):
    """The latest centres, and each row's nearest one. Every `update` overwrites what the last one found.

    Attributes:
        engine: Runs the passes.
        centres: The k × d centres of the latest pass.
        total_cost: The cost of those centres.
        cost_history: The total cost after each pass so far. Whoever sweeps between passes adds those costs too.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.centres: Array = np.empty((0, 0))
        self.total_cost = np.inf
        self.cost_history: list[float] = []

    def update(self, centres: Array, phase: str = "") -> None:
        """Give every row to its nearest centre, exactly. A named phase shows its progress."""
        self.centres = centres
        self.total_cost = self._assign_rows(phase)
        self.cost_history.append(self.total_cost)

    def finish(self, converged: bool | None = None) -> Solution:
        """Return the latest pass as a solution, which takes over the labels and the distances."""
        return Solution(
            centres=self.centres,
            labels=self.labels,
            distances=self.distances,
            total_cost=self.total_cost,
            cost_history=self.cost_history,
            converged=converged,
            has_empty_cluster=self._has_empty_cluster(),
        )

    @property
    @abstractmethod
    def labels(self) -> Stored:
        """The number of each row's nearest centre."""

    @property
    @abstractmethod
    def distances(self) -> Stored:
        """Each row's squared distance to its nearest centre."""

    @abstractmethod
    def partition(self) -> Partition[Any]:
        """Return the clusters of the latest pass, ready for Hartigan's moves."""

    @abstractmethod
    def fill_empty_clusters(self) -> None:
        """Move any centre that has no rows, where sweeps would not give it some by themselves."""

    @abstractmethod
    def promised_gain(self) -> float:
        """Return the cost that further sweeps are sure to save, as far as the latest pass shows."""

    @abstractmethod
    def _assign_rows(self, phase: str) -> float:
        """Make a pass with `self.centres`, and return the total cost."""

    @abstractmethod
    def _has_empty_cluster(self) -> bool:
        """Return whether the latest pass left a centre without rows."""
