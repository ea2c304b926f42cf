"""The steps of the default k-means in which dense and sparse rows differ."""

from abc import ABC, abstractmethod
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from dmtool.clustering.assignment import Assignment
from dmtool.clustering.effort import Effort
from dmtool.clustering.hartigan import Partition
from dmtool.engine import Engine


class HasCost(Protocol):
    """The result of a search, as far as the driver needs to know it."""

    @property
    def cost(self) -> float: ...


AssignmentType = TypeVar("AssignmentType", bound=Assignment)
Sample = TypeVar("Sample")
Result = TypeVar("Result", bound=HasCost)


class Strategy(ABC, Generic[AssignmentType, Sample, Result]):
    """How to find k good centres for some points. The driver calls the methods in the order that they have here.

    A strategy that asks for several starts is sent to tasks, and its results are sent back, so both must be small.
    """

    @property
    @abstractmethod
    def effort(self) -> Effort:
        """How long to refine on all the rows."""

    @abstractmethod
    def new_assignment(self, engine: Engine) -> AssignmentType:
        """Return an assignment of all the rows that has had no pass yet."""

    @abstractmethod
    def draw_sample(self, engine: Engine, rng: np.random.Generator) -> Sample:
        """Return a uniform sample of the rows to search."""

    @abstractmethod
    def start_seeds(self, sample: Sample, rng: np.random.Generator) -> list[int]:
        """Return a random seed for each search of the sample that is worth its time."""

    @abstractmethod
    def search(self, engine: Engine, sample: Sample, start_number: int, seed: int) -> Result:
        """Seed k clusters in the sample, and improve them. Starts are numbered from 0."""

    @abstractmethod
    def extend_to_all_rows(
        self, best: Result, assignment: AssignmentType, rng: np.random.Generator
    ) -> Partition[Any]:
        """Return a partition of all the rows that follows the best search. Any pass goes through `assignment`."""
