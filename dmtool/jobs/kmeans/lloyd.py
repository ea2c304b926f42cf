"""k-means++, and then Lloyd's steps on all the rows."""

from functools import partial

import numpy as np

from dmtool.clustering.fit import coreset
from dmtool.clustering.index import CentreIndex, Nearest
from dmtool.clustering.kernels import add_to_clusters
from dmtool.clustering.passes import Assignment, Findings, Passes
from dmtool.clustering.points import Points
from dmtool.clustering.sampling import MAX_SAMPLE_BYTES
from dmtool.clustering.seeding import kmeans_plus_plus
from dmtool.engine import Array, Engine, Stored, add
from dmtool.jobs.kmeans.kernels import follow_centres
from dmtool.jobs.kmeans.settings import Settings
from dmtool.kernels.distances import own_distances
from dmtool.kernels.jit import read_only

MAX_SEEDING_ROWS = 1 << 18
BOUNDS = 8
BOUNDED_PRICE = 4  # A step with bounds costs a row about one in this many of its distances.


def lloyd(
    engine: Engine, points: Points, settings: Settings, k: int, start: Array | None
) -> tuple[Passes, Assignment, bool]:
    bounds = min(BOUNDS, k, 2 + k * points.dimensions // 512)  # Each costs as much as a few short distances.
    passes, spare = (
        Passes(engine, points, k, bounds, True),
        Findings.allocate(engine, len(points), bounds, True),
    )
    assignment = passes.without_empty_clusters(
        passes.assign(_seeds(passes, k, settings.seed) if start is None else start)
    )
    blocks, steps = points.blocks(k, k // BOUNDED_PRICE), 0
    with engine.progress("Lloyd's steps", settings.max_iter) as advance:
        while not (
            is_still := np.array_equal(centres := passes.next_centres(assignment), assignment.centres)
        ):
            if (steps := steps + 1) >= settings.max_iter:
                break
            passes.centres.write(centres)
            shifts = np.linalg.norm(centres - assignment.centres, axis=1)
            sums, sizes, gain = engine.reduce(
                partial(_step, passes.centres, shifts, passes.found, spare), add, blocks
            )
            passes.found, spare = (
                spare,
                passes.found,
            )  # They take turns, since a rerun task needs its input whole.
            passes.costs.append(cost := max(assignment.total_cost - passes.lloyd_gain(assignment) - gain, 0))
            assignment = Assignment(centres, assignment.sums + sums, assignment.sizes + sizes, cost)
            if assignment.sizes.min() < 1e-9:
                assignment = passes.without_empty_clusters(passes.assign(centres))
            advance()
    labels = passes.found.labels
    passes.found = spare
    assignment = passes.assign(centres)  # For exact distances.
    return passes, assignment, is_still or np.array_equal(labels.load(), spare.labels.load())


def _step(
    stored: Stored, shifts: Array, before: Findings, after: Findings, block: Points
) -> tuple[Array, Array, float]:
    """The changes in the sums and the sizes, and what the rows that move gain."""
    centres, origin, old_labels = stored.load(), read_only(block.origin), before.labels[block.rows].load()
    index, found = (
        CentreIndex(block.project(centres)),
        Nearest(*(own[block.rows].load().copy() for own in before)),
    )
    sums, sizes, gain = np.zeros(centres.shape), np.zeros(len(centres)), 0.0
    for span, rows, weights in block.chunks(16 * index.chunk_rows):
        own = Nearest(*(array[span] for array in found))
        follow_centres(rows, centres, read_only(shifts), shifts.max(), *own)
        unsure = np.flatnonzero(own.labels < 0)
        for at in range(0, len(unsure), index.chunk_rows):
            values = rows[some := unsure[at : at + index.chunk_rows]]
            again = index.nearest(block.project(values), values, centres, own.floors.shape[1], True)
            for array, new in zip(own, again, strict=True):
                array[some] = new
        moved = np.flatnonzero(own.labels != old_labels[span])
        values, homes = read_only(rows[moved]), old_labels[span][moved]
        gain += float((own_distances(values, centres, homes) - own.distances[moved]) @ weights[moved])
        for sign, labels in ((-1, homes), (1, own.labels[moved])):
            add_to_clusters(values, origin, read_only(sign * weights[moved]), labels, sums, sizes)
    after.write(block.rows, iter(found))
    return sums, sizes, gain


def _seeds(passes: Passes, k: int, seed: int) -> Array:
    """From all the rows if they fit in memory, and else from a coreset, which keeps the far ones."""
    engine, points = passes.engine, passes.points
    around_origin = Passes(engine, points, 1)
    size = max(min(MAX_SAMPLE_BYTES // (4 * points.dimensions), MAX_SEEDING_ROWS), 4 * k)
    sample = coreset(around_origin, around_origin.assign(points.origin[None]), size, seed)
    with engine.progress("Seeding", None):
        centres, _ = kmeans_plus_plus(
            sample.matrix.load(), sample.load_weights(), k, np.random.default_rng(seed)
        )
    return points.centres_of(points.origin + centres)
