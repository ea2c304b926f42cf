"""Hierarchical k-means: a sample is cut into regions, and each region's rows are clustered in one task."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.dense.projection import MEDIAN_ROWS, Projection
from dmtool.clustering.dense.seeding import apportion
from dmtool.clustering.effort import FEW_CENTRES
from dmtool.clustering.fast.rounded import RoundedRows, cluster_rounded, projected_chunks
from dmtool.engine import Array, Engine, Scratch, Stored, offsets_of, spans
from dmtool.features.sampling import uniform_rows
from dmtool.kernels.codes import Codes
from dmtool.kernels.jit import read_only

# Above `FEW_CENTRES`, a region has about this many. More would give a lower cost, since fewer clusters would lie at a
# border, but every row is measured against all the centres of its region.
CENTRES_PER_REGION = 160

# The sample has this many rows for each centre, and at least this many in all.
ROWS_PER_CENTRE = 256
MIN_SAMPLE_ROWS = 1 << 14

# Every row chooses its cluster this many times. Within a region, more sweeps would gain less than its borders lose.
SWEEPS = 5
SWEEPS_IN_REGION = 2

# These are the least and the most values for a task that sorts rows into regions.
TASK_VALUES = 1 << 22, 1 << 24

# If rounding the rows costs more than this share of what the clusters do, their detail is too fine for bytes.
MAX_ROUNDING_SHARE = 0.1


class _Clustered(NamedTuple):
    """Some centres, about the cost that they leave, and the cost of having rounded the rows."""

    centres: Array
    cost: float
    rounding_cost: float


class _SortedBlock(NamedTuple):
    """One task's rows in the order of their regions. Each is rounded less its region's centre.

    Attributes:
        words: Their `Codes.words`.
        facts: Their `Codes.facts`.
        weights: Their weights.
        offsets: Where each region's rows start, and where the last one's end.
        costs: Each region's weighted sum of squared distances to its centre.
    """

    words: Stored
    facts: Stored
    weights: Stored
    offsets: Array
    costs: Array


def fast_centres(engine: Engine, points: DensePoints, k: int, seed: int) -> Array | None:
    """Return k distinct centres, or None if bytes cannot tell enough of the rows apart."""
    rng = np.random.default_rng(seed)
    typical_rows = points.matrix.take(uniform_rows(len(points), MEDIAN_ROWS, rng))
    projection = Projection.around(typical_rows, points.largest)
    if projection.dtype != np.float32:
        return None

    if k <= FEW_CENTRES:
        with engine.progress("Searching", None):
            found = _cluster_sample(points, projection, k, rng)
    else:
        found = _cluster_by_region(engine, points, projection, k, rng)

    centres = points.centres_for(found.centres)
    has_k_distinct = len({centre.tobytes() for centre in centres}) == k
    return centres if has_k_distinct and found.rounding_cost <= MAX_ROUNDING_SHARE * found.cost else None


def _draw_sample(points: DensePoints, k: int, rng: np.random.Generator) -> tuple[Array, Array]:
    return points.weighted_sample(max(ROWS_PER_CENTRE * k, MIN_SAMPLE_ROWS), rng)


def _cluster_sample(
    points: DensePoints, projection: Projection, k: int, rng: np.random.Generator
) -> _Clustered:
    """Find a few hundred centres at most, in this process."""
    return _cluster(RoundedRows.of(points, *_draw_sample(points, k, rng), projection), k, SWEEPS, rng)


def _cluster(rows: RoundedRows, k: int, sweeps: int, rng: np.random.Generator) -> _Clustered:
    centres, cost = cluster_rounded(rows, k, sweeps, rng)
    return _Clustered(rows.origin + centres, cost, rows.rounding_cost())


def _cluster_by_region(
    engine: Engine, points: DensePoints, projection: Projection, k: int, rng: np.random.Generator
) -> _Clustered:
    """Find the regions' centres, share the k centres among the regions by their costs, and cluster each."""
    region_centres = _cluster_sample(points, projection, math.ceil(k / CENTRES_PER_REGION), rng).centres

    sample, weights = _draw_sample(points, k, rng)
    least_rows, most_rows = (values // points.dimensions for values in TASK_VALUES)
    tasks = [(sample[span], weights[span]) for span in spans(len(sample), least_rows, most_rows)]
    sort_block = partial(_sort_into_regions, engine.scratch, points, projection, region_centres)
    blocks = list(engine.map(sort_block, tasks, "Sampling"))

    row_counts = np.diff(np.sum([block.offsets for block in blocks], axis=0))
    centre_counts = apportion(np.sum([block.costs for block in blocks], axis=0), row_counts, k)
    # The largest regions go first, so that no slow task is left for the end.
    regions = (-row_counts * centre_counts).argsort(kind="stable")[: np.count_nonzero(centre_counts)]
    seed = int(rng.integers(1 << 62))
    cluster_region = partial(_cluster_region, blocks, region_centres, centre_counts, seed)
    results = list(engine.map(cluster_region, regions.tolist(), "Searching"))

    centres, costs, rounding_costs = zip(*results, strict=True)
    return _Clustered(np.concatenate(centres), sum(costs), sum(rounding_costs))


def _sort_into_regions(
    scratch: Scratch, points: DensePoints, projection: Projection, centres: Array, task: tuple[Array, Array]
) -> _SortedBlock:
    """Give each of some rows to the nearest region, and store them rounded. They are not read again."""
    centre_points = projection.to_points(centres)
    rows, weights = task
    labels = []
    distances = []

    def offsets_from_centres(chunk: Array) -> Array:
        rounded = RoundedRows(projection.origin, Codes.of(chunk), np.ones(len(chunk)))
        chunk_labels, chunk_distances = rounded.nearest(np.arange(len(chunk)), centre_points)
        labels.append(chunk_labels)
        distances.append(chunk_distances)
        chunk -= centre_points[chunk_labels]
        return chunk

    chunks = projected_chunks(points, rows, projection)
    codes = Codes.of_chunks(map(offsets_from_centres, chunks), len(rows), points.dimensions)
    all_labels = np.concatenate(labels)
    order = all_labels.argsort(kind="stable")
    words, facts, stored_weights = scratch.store(codes.words[order], codes.facts[order], weights[order])
    offsets = offsets_of(np.bincount(all_labels, minlength=len(centres)))
    costs = np.bincount(all_labels, np.concatenate(distances) * weights, len(centres))
    return _SortedBlock(words, facts, stored_weights, offsets, costs)


def _cluster_region(
    blocks: list[_SortedBlock], region_centres: Array, centre_counts: Array, seed: int, region: int
) -> _Clustered:
    def joined(arrays: list[Stored]) -> Array:
        parts = [
            stored[block.offsets[region] : block.offsets[region + 1]]
            for stored, block in zip(arrays, blocks, strict=True)
        ]
        return read_only(np.concatenate(list(Stored.load_all(parts))))

    codes = Codes(joined([block.words for block in blocks]), joined([block.facts for block in blocks]))
    rows = RoundedRows(region_centres[region], codes, joined([block.weights for block in blocks]))
    return _cluster(rows, int(centre_counts[region]), SWEEPS_IN_REGION, np.random.default_rng([seed, region]))
