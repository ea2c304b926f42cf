"""The method `lloyd`: k-means++, and then Lloyd's steps on all the rows."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.assignment import Solution
from dmtool.clustering.dense.assignment import DenseAssignment, StoredNearest
from dmtool.clustering.dense.index import CentreIndex, is_narrow
from dmtool.clustering.dense.points import Chunk, DensePoints
from dmtool.clustering.dense.samples import draw_coreset, size_within_memory
from dmtool.clustering.dense.seeding import seed_in_memory
from dmtool.clustering.distances import Nearest, chunk_slices
from dmtool.clustering.kernels import add_to_clusters
from dmtool.engine import Array, Engine, add
from dmtool.jobs.kmeans.kernels import UNDECIDED, follow_centres
from dmtool.jobs.kmeans.settings import Settings
from dmtool.kernels.distances import distances_to_labelled_centres
from dmtool.kernels.jit import read_only

# The limits in this module are rules of thumb.

# k-means++ reads its whole sample once for each centre, so the sample has at most this many rows.
MAX_SEEDING_ROWS = 1 << 18

# Each row keeps lower bounds on its distances to its nearest few centres. More bounds spare more distances, but take
# time to update. So a row gets one more bound for every so many of the centres' k × d values, within these limits.
CENTRE_VALUES_PER_BOUND = 512
MIN_BOUNDS = 2
MAX_BOUNDS = 8

# Tasks are sized on the assumption that a step is this many times as quick as a pass.
SPEEDUP_OF_STEPS = 4

# Only few rows are left undecided, so a step takes this many of the index's chunks at a time.
CHUNKS_PER_BATCH = 16

# Sizes are updated by differences, so that of an empty cluster may be a rounding error, up to this.
EMPTY_SIZE = 1e-9


def lloyd(
    engine: Engine, points: DensePoints, settings: Settings, k: int, initial_centres: Array | None
) -> Solution:
    """Move each centre to its cluster's mean and reassign the rows, until no centre moves (Lloyd, 1982).

    Bounds on the distances spare most of the work, and leave every step as the plain algorithm would make it. In few
    dimensions, keeping the bounds would cost more than it spares, and every row is measured in every step.

    Args:
        engine: Runs the steps.
        points: The rows, with a projection.
        settings: Gives the seed, and the most steps.
        k: The number of centres.
        initial_centres: Where to start, in place of k-means++.
    """
    if initial_centres is None:
        initial_centres = _seed_centres(engine, points, k, settings.seed)
    uses_bounds = not (points.dtype == np.float32 and is_narrow(k, points.dimensions))
    assignment = SteppedAssignment(engine, points, k, uses_bounds)
    assignment.update(initial_centres)
    assignment.fill_empty_clusters()

    # The last step is an exact pass, because the steps before it do not keep exact distances.
    centres = assignment.next_centres()
    with engine.progress("Lloyd's steps", settings.max_iter) as advance:
        for _ in range(settings.max_iter - 1):
            if np.array_equal(centres, assignment.centres):
                break
            assignment.step(centres)
            centres = assignment.next_centres()
            advance()
    centres_stood_still = np.array_equal(centres, assignment.centres)
    rows_stood_still = assignment.update_and_compare(centres)

    assignment.fill_empty_clusters()
    return assignment.finish(converged=centres_stood_still or rows_stood_still)


def _seed_centres(engine: Engine, points: DensePoints, k: int, seed: int) -> Array:
    """Run k-means++ on all the rows if they are few, and else on a coreset, which keeps the far ones."""
    # A coreset is drawn by the rows' costs under some rough centres. Here the origin serves as the only one.
    around_origin = DenseAssignment(engine, points, k=1)
    around_origin.update(points.origin[None])
    sample = draw_coreset(around_origin, size_within_memory(MAX_SEEDING_ROWS, k, points.dimensions), seed)
    around_origin.nearest.discard()

    with engine.progress("Seeding", None):
        seeds, _ = seed_in_memory(sample.matrix.load(), sample.load_weights(), k, np.random.default_rng(seed))
    sample.discard()
    return points.centres_for(points.origin + seeds)


class SteppedAssignment(DenseAssignment):
    """An assignment that follows small moves of the centres cheaply.

    A *pass* measures every row exactly, and sums the clusters anew. A *step* only updates the sums for the rows that
    change cluster.
    """

    def __init__(self, engine: Engine, points: DensePoints, k: int, uses_bounds: bool) -> None:
        bound_count = 0
        if uses_bounds:
            bound_count = min(MIN_BOUNDS + k * points.dimensions // CENTRE_VALUES_PER_BOUND, MAX_BOUNDS, k)
        super().__init__(engine, points, k, candidates=bound_count, with_bounds=uses_bounds)
        self._step_block = _step_with_bounds if uses_bounds else _step_without_bounds
        self._step_blocks = points.blocks(k, distances_per_row=k // SPEEDUP_OF_STEPS)
        # A step reads one set of results and writes the other, since a task that runs again needs its input whole.
        self._spare = StoredNearest.allocate(engine.scratch, len(points), bound_count, uses_bounds)

    def step(self, centres: Array) -> None:
        """Give every row to the nearest of `centres`, which must be `next_centres()`, and fill any empty cluster."""
        shifts = np.linalg.norm(centres - self.centres, axis=1)
        self._spare = self._spare.for_rewriting(self.engine.scratch)
        step = _Step(
            np.ascontiguousarray(centres, np.float64), shifts, before=self.nearest, after=self._spare
        )
        step_block = partial(self._step_block, step)
        sum_changes, size_changes, gain = self.engine.reduce(step_block, add, self._step_blocks)
        self._swap_results()

        # The cost falls once as the centres move to their means, and again as rows change cluster.
        self.total_cost = max(self.total_cost - self.promised_gain() - gain, 0)
        self.cost_history.append(self.total_cost)
        self.centres = centres
        self.sums = self.sums + sum_changes
        self.sizes = self.sizes + size_changes

        if self.sizes.min() < EMPTY_SIZE:
            self.update(centres)
            self.fill_empty_clusters()

    def update_and_compare(self, centres: Array) -> bool:
        """Make an exact pass, and return whether every row kept its cluster."""
        self._swap_results()  # The old labels become the spare ones, which the pass leaves alone.
        self.update(centres)
        return np.array_equal(self._spare.labels.load(), self.labels.load())

    def finish(self, converged: bool | None = None) -> Solution:
        self._spare.discard()
        return super().finish(converged)

    def _swap_results(self) -> None:
        self.nearest, self._spare = self._spare, self.nearest


@dataclass(frozen=True)
class _Step:
    """The new centres, how far each has moved, and the rows' results to read and to write."""

    centres: Array
    shifts: Array
    before: StoredNearest
    after: StoredNearest


class _Changes:
    """What a block's moved rows change in the clusters' sums and sizes, and how much cost their moves save."""

    def __init__(self, centres: Array, origin: Array) -> None:
        self._centres = read_only(centres)
        self._origin = read_only(origin)
        self.sums = np.zeros(centres.shape)
        self.sizes = np.zeros(len(centres))
        self.gain = 0.0

    def add(self, chunk: Chunk, old_labels: Array, new_labels: Array) -> None:
        """Count those of a chunk's rows whose labels differ."""
        moved = np.flatnonzero(new_labels != old_labels)
        rows = read_only(chunk.rows[moved])
        weights = chunk.weights[moved]
        for labels, signed_weights in ((old_labels[moved], -weights), (new_labels[moved], weights)):
            add_to_clusters(rows, self._origin, read_only(signed_weights), labels, self.sums, self.sizes)
            self.gain -= float(distances_to_labelled_centres(rows, self._centres, labels) @ signed_weights)


def _step_without_bounds(step: _Step, block: DensePoints) -> tuple[Array, Array, float]:
    """Measure all of a block's rows anew, and return the sums, the sizes and the gain of their `_Changes`."""
    index = CentreIndex(block.project(step.centres), is_for_nearest_alone=True)
    old_labels = step.before.labels[block.span].load()
    new_labels = np.empty_like(old_labels)

    changes = _Changes(step.centres, block.origin)
    for chunk in block.chunks(CHUNKS_PER_BATCH * index.chunk_rows):
        labels = index.narrow_labels(chunk.rows, block.origin)
        close_calls = np.flatnonzero(labels < 0)
        doubtful_rows = chunk.rows[close_calls]
        labels[close_calls] = index.nearest(block.project(doubtful_rows), doubtful_rows, step.centres).labels
        changes.add(chunk, old_labels[chunk.positions], labels)
        new_labels[chunk.positions] = labels

    step.after.labels[block.span].write(new_labels)
    return changes.sums, changes.sizes, changes.gain


def _step_with_bounds(step: _Step, block: DensePoints) -> tuple[Array, Array, float]:
    """Do as `_step_without_bounds`, but measure only the rows that their bounds do not settle."""
    centres = read_only(step.centres)
    shifts = read_only(step.shifts)
    index = CentreIndex(block.project(centres))
    old_labels = step.before.labels[block.span].load()
    block_nearest = step.before.read(block.span)

    changes = _Changes(centres, block.origin)
    for chunk in block.chunks(CHUNKS_PER_BATCH * index.chunk_rows):
        nearest = block_nearest.select(chunk.positions)
        follow_centres(chunk.rows, centres, shifts, shifts.max(), nearest)
        _measure_undecided(block, index, centres, chunk.rows, nearest)
        changes.add(chunk, old_labels[chunk.positions], nearest.labels)

    step.after.write(block.span, block_nearest)
    return changes.sums, changes.sizes, changes.gain


def _measure_undecided(
    block: DensePoints, index: CentreIndex, centres: Array, rows: Array, nearest: Nearest
) -> None:
    """Measure the rows that their bounds could not settle against all the centres, which renews those bounds."""
    undecided = np.flatnonzero(nearest.labels == UNDECIDED)
    bound_count = nearest.lower_bounds.shape[1]
    for chunk in chunk_slices(len(undecided), index.chunk_rows):
        chunk_rows = rows[undecided[chunk]]
        measured = index.nearest(
            block.project(chunk_rows), chunk_rows, centres, bound_count, with_bounds=True
        )
        nearest.replace_rows(undecided[chunk], measured)
