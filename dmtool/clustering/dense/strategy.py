"""The search for centres among dense rows: one thorough search of a large sample, and a check for what it missed."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.clustering.dense.assignment import DenseAssignment
from dmtool.clustering.dense.choose_projection import choose_projections
from dmtool.clustering.dense.partition import DensePartition
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.dense.projection import Projection
from dmtool.clustering.dense.samples import CopiedPoints, copy_points, draw_coreset, sample_size
from dmtool.clustering.dense.search import local_search
from dmtool.clustering.dense.swaps import cheapest_merges
from dmtool.clustering.effort import Effort
from dmtool.clustering.strategy import Strategy
from dmtool.engine import Array, Engine
from dmtool.features.sampling import uniform_rows

# Rows with fewer values than this in all are projected once into a copy, and not again in every sweep.
MAX_COPIED_VALUES = 1 << 23

# A cluster of so few sampled rows is tiny. If more than this share are, the centres have fitted the sample's noise.
TINY_CLUSTER_ROWS = 2
MAX_TINY_SHARE = 0.02

# A row that costs this many times the mean is an outlier, and may deserve a centre.
OUTLIER_FACTOR = 10

# The search is repeated with the outliers at most so often, and only while each repeat brings the cost below this
# share of what it was.
MAX_OUTLIER_SEARCHES = 3
WORTHWHILE_COST_SHARE = 0.9


@dataclass(frozen=True)
class DenseStrategy(Strategy[DenseAssignment, DensePoints, DensePartition]):
    """Finds k centres for dense points.

    Attributes:
        points: All the rows, with a projection that keeps their dimensions.
        k: The number of centres.
        seed: Decides the random draws of every search.
        search_projection: The projection of the sample, which may have fewer dimensions.
    """

    points: DensePoints
    k: int
    seed: int
    search_projection: Projection

    @classmethod
    def of(cls, points: DensePoints, k: int, seed: int, initial_centres: Array | None) -> "DenseStrategy":
        """Choose the projections for rows that have none yet."""
        projections = choose_projections(points, k, seed, initial_centres)
        return cls(replace(points, projection=projections.full), k, seed, projections.search)

    @property
    def effort(self) -> Effort:
        return Effort.for_dense(len(self.points), self.k, self.points.dimensions)

    def new_assignment(self, engine: Engine) -> DenseAssignment:
        return DenseAssignment(engine, self.points, self.k, self.effort.candidates)

    def draw_sample(self, engine: Engine, rng: np.random.Generator) -> DensePoints:
        """Return a projected copy of some rows, or the points themselves if a copy would be all of them and large."""
        points = self.points
        projection = self.search_projection
        size = sample_size(len(points), self.k, projection.dimensions)
        is_everything = size == len(points) and projection.axes is None
        if is_everything and size * projection.dimensions >= MAX_COPIED_VALUES:
            return points
        rows = uniform_rows(len(points), size, rng)
        return copy_points(engine, points.matrix, projection, rows, points.load_weights()[rows])

    def start_seeds(self, sample: DensePoints, rng: np.random.Generator) -> list[int]:
        """Return one seed. Swaps mend the poor parts of a local optimum, where a restart would lose the good too."""
        return [self.seed]

    def search(self, engine: Engine, sample: DensePoints, start_number: int, seed: int) -> DensePartition:
        return local_search(engine, sample, self.k, seed)

    def extend_to_all_rows(
        self, best: DensePartition, assignment: DenseAssignment, rng: np.random.Generator
    ) -> DensePartition:
        """Go on from the search, which saw the rows themselves, a copy of them all, or a true sample."""
        if best.points is self.points:
            return best
        if len(best.points) == len(self.points):
            return self._carry_over(best)

        if self._has_fitted_noise(best):
            best = self._search_fresh_sample(best, rng)
        centres = self.search_projection.to_rows(best.centres())
        _discard_with_sample(best)

        assignment.update(self.points.centres_for(centres), "Assigning")
        self._search_with_outliers(assignment)
        assignment.fill_empty_clusters()
        return assignment.partition()

    def _carry_over(self, best: DensePartition) -> DensePartition:
        """Keep the labels and the candidates of a search that saw a copy of every row, which spares a pass."""
        centres = self.search_projection.to_rows(best.centres())
        partition = best.moved_to(self.points, old_means=centres - self.points.origin)
        _discard_sample(best.points)
        partition.measure_cost()
        return partition

    def _has_fitted_noise(self, partition: DensePartition) -> bool:
        """Return whether many centres sit on a row or two, which in many dimensions pays only within the sample."""
        row_counts = np.bincount(partition.labels, minlength=self.k)
        return bool(np.mean(row_counts <= TINY_CLUSTER_ROWS) > MAX_TINY_SHARE)

    def _search_fresh_sample(self, earlier: DensePartition, rng: np.random.Generator) -> DensePartition:
        """Continue on a new sample. Centres that fitted noise win few of its rows, so swaps move them elsewhere."""
        engine = earlier.engine
        _discard_with_sample(earlier)
        sample = self.draw_sample(engine, rng)
        with engine.progress("Searching", None):
            return local_search(engine, sample, self.k, self.seed, earlier.totals.means)

    def _search_with_outliers(self, assignment: DenseAssignment) -> None:
        """Search again with the rare, far rows that a uniform sample misses, and keep the better centres."""
        size = sample_size(len(self.points), self.k, self.points.dimensions)
        for attempt in range(MAX_OUTLIER_SEARCHES):
            if not _outliers_deserve_a_centre(assignment):
                return
            old_centres = assignment.centres
            old_cost = assignment.total_cost

            coreset = draw_coreset(assignment, size, self.seed + attempt)
            centres = centres_from_sample(
                assignment.engine, self.points, coreset, self.k, self.seed, old_centres
            )
            coreset.discard()
            assignment.update(centres)

            if assignment.total_cost > old_cost:
                assignment.update(old_centres)
                return
            if assignment.total_cost > WORTHWHILE_COST_SHARE * old_cost:
                return


def centres_from_sample(
    engine: Engine, points: DensePoints, sample: DensePoints, k: int, seed: int, initial_centres: Array | None
) -> Array:
    """Search a weighted sample of the projected `points`, and return k centres.

    Neither `initial_centres` nor the result is projected.
    """
    initial_points = None if initial_centres is None else points.project(initial_centres)
    with engine.progress("Searching", None):
        partition = local_search(engine, sample, k, seed, initial_points)
    centres = points.centres_for(points.origin + partition.centres())
    partition.discard()
    return centres


def _outliers_deserve_a_centre(assignment: DenseAssignment) -> bool:
    """Return whether the outliers cost more than it would to free a centre by the cheapest merge."""
    points = assignment.points
    limit = OUTLIER_FACTOR * assignment.total_cost / len(points)
    outlier_cost = sum(costs[costs > limit].sum() for costs in assignment.row_costs())
    merges = cheapest_merges(points.project(assignment.centres), assignment.sizes)
    return bool(outlier_cost > merges.losses.min())


def _discard_with_sample(partition: DensePartition) -> None:
    partition.discard()
    _discard_sample(partition.points)


def _discard_sample(sample: DensePoints) -> None:
    if isinstance(sample, CopiedPoints):
        sample.discard()
