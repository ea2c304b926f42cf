"""The search for centres among sparse rows: several short descents on a small sample."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dmtool.clustering.effort import Effort
from dmtool.clustering.seeding import kmeans_plus_plus, seeding_sample_size
from dmtool.clustering.sparse.assignment import SparseAssignment
from dmtool.clustering.sparse.partition import SparsePartition
from dmtool.clustering.sparse.points import SparsePoints, SparseTable
from dmtool.clustering.strategy import Strategy
from dmtool.engine import Array, Engine, SparseMatrix, Stored
from dmtool.features.sampling import uniform_rows

# There are as many starts as can each sweep once within this much work, up to a limit.
WORK_FOR_STARTS = 1 << 26
MAX_STARTS = 8

# A start need only show how good its local optimum is, since the best one is refined anyway.
SWEEPS_PER_START = 12

# Each value of the dense centres counts as this much work, since a start copies and sums them several times.
WORK_PER_CENTRE_VALUE = 4


class SampleCentres(NamedTuple):
    """The centres that one start found, and their cost on the sample."""

    centres: Stored
    cost: float


@dataclass(frozen=True)
class SparseStrategy(Strategy[SparseAssignment, SparsePoints, SampleCentres]):
    """Finds k centres for sparse points."""

    points: SparsePoints
    k: int

    @property
    def effort(self) -> Effort:
        return Effort.for_sparse()

    def new_assignment(self, engine: Engine) -> SparseAssignment:
        return SparseAssignment(engine, self.points)

    def draw_sample(self, engine: Engine, rng: np.random.Generator) -> SparsePoints:
        points = self.points
        rows = uniform_rows(len(points), seeding_sample_size(self.k), rng)
        stored_rows = points.matrix.take(rows).store(engine.scratch)
        (weights,) = engine.scratch.store(points.weights_of(rows))
        return replace(
            points, matrix=SparseMatrix.of(engine, [stored_rows], points.dimensions), weights=weights
        )

    def start_seeds(self, sample: SparsePoints, rng: np.random.Generator) -> list[int]:
        work = self.k * (len(sample.matrix.values) + WORK_PER_CENTRE_VALUE * sample.dimensions)
        starts = min(max(WORK_FOR_STARTS // work, 1), MAX_STARTS)
        return rng.integers(1 << 62, size=starts).tolist()

    def search(self, engine: Engine, sample: SparsePoints, start_number: int, seed: int) -> SampleCentres:
        """Descend from k-means++, or on every other start from random labels, which suit texts better."""
        rng = np.random.default_rng(seed)
        seeds = _seed_centres(sample, self.k, rng)
        assignment = SparseAssignment(engine, sample)
        if start_number % 2 == 0:
            assignment.update(seeds)
            partition = assignment.partition()
        else:
            random_labels = rng.permutation(len(sample)) % self.k
            partition = SparsePartition(engine, sample, random_labels, seeds)

        partition.descend(SWEEPS_PER_START, self.effort.sweep_tolerance)
        centres = partition.centres()
        partition.discard()

        assignment.update(centres)
        solution = assignment.finish()
        solution.discard()
        (stored_centres,) = engine.scratch.store(centres)
        return SampleCentres(stored_centres, solution.total_cost)

    def extend_to_all_rows(
        self, best: SampleCentres, assignment: SparseAssignment, rng: np.random.Generator
    ) -> SparsePartition:
        assignment.update(best.centres.load(), "Assigning")
        return assignment.partition()


def _seed_centres(sample: SparsePoints, k: int, rng: np.random.Generator) -> Array:
    """Return k of the sample's rows as dense centres, by k-means++."""
    rows, weights = sample.take(slice(0, len(sample)))
    table = SparseTable(rows)
    seeds = kmeans_plus_plus(lambda trials: table.distances_from(rows[trials]), np.float64, weights, k, rng)
    return sample.join_columns(rows.light[seeds.chosen].toarray(), rows.heavy[seeds.chosen])
