"""First centres for dense points. k-means++ takes k rounds, so for a large k it runs within each of √k regions."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.dense.index import CentreIndex
from dmtool.clustering.dense.partition import DensePartition
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.distances import FloatTable
from dmtool.clustering.effort import CANDIDATES_AMONG_FEW, DISTANCE_OVERHEAD, FEW_CENTRES
from dmtool.clustering.kernels import DenseTotals, cluster_means, cluster_sums, dense_sweep
from dmtool.clustering.seeding import kmeans_plus_plus, seeding_sample_size
from dmtool.engine import Array, Engine, offsets_of, spans_by_work
from dmtool.kernels.jit import read_only

# Seeding works on samples: of this many points for each region to find the regions, and then, within a region, of
# this many points for each of its centres.
POINTS_PER_REGION = 128
POINTS_PER_CENTRE = 32

# Of such a sample, k-means++ sees only this many points for each centre, plus the extra ones. A few sweeps over the
# whole sample then improve its centres.
SEEDING_POINTS_PER_CENTRE = 8
EXTRA_SEEDING_POINTS = 64
QUICK_SWEEPS = 3

# Seeding m centres takes time in proportion to m · (m + CENTRE_OVERHEAD) · dimensions. A task has at least
# MIN_TASK_WORK of that.
CENTRE_OVERHEAD = 100
MIN_TASK_WORK = 1 << 21


def seed_centres(engine: Engine, points: DensePoints, k: int, rng: np.random.Generator) -> Array:
    """Return k first centres, as a k × d array of points."""
    if k > FEW_CENTRES:
        return _seed_by_region(engine, points, k, rng)
    sample, weights = points.take(_random_rows(len(points), seeding_sample_size(k), rng))
    centres, _ = seed_in_memory(sample, weights, k, rng)
    return centres


def seed_in_memory(points: Array, weights: Array, k: int, rng: np.random.Generator) -> tuple[Array, float]:
    """Return k of the n × d points as centres, by k-means++, and the total cost that they leave."""
    table = FloatTable(points)
    seeds = kmeans_plus_plus(
        lambda trials: table.distances_from(points[trials]), points.dtype, weights, k, rng
    )
    return points[seeds.chosen], seeds.cost


@dataclass(frozen=True)
class _Regions:
    """Points divided into regions, each of which is to get some of the centres.

    Attributes:
        points: All the points.
        members: Their positions in order of region.
        starts: Where each region starts among the members, and where the last one ends.
        centre_counts: How many centres each region gets.
        seed: Together with a region's number, this decides its random draws.
    """

    points: DensePoints
    members: Array
    starts: Array
    centre_counts: Array
    seed: int


def _seed_by_region(engine: Engine, points: DensePoints, k: int, rng: np.random.Generator) -> Array:
    """Cluster the points into √k regions, share the centres among those, and seed each on its own."""
    region_count = math.isqrt(k)
    sample, weights = points.take(_random_rows(len(points), POINTS_PER_REGION * region_count, rng))
    region_centres = _quick_centres(sample, weights, region_count, rng)

    partition = DensePartition.around(engine, points, region_centres, candidates=1)
    members, starts = partition.members()
    centre_counts = apportion(partition.cluster_costs(), np.diff(starts), k)
    partition.discard()

    regions = _Regions(points, members, starts, centre_counts, seed=int(rng.integers(1 << 62)))
    work = centre_counts * (centre_counts + CENTRE_OVERHEAD) * (points.dimensions + DISTANCE_OVERHEAD)
    no_limit = 1 << 62
    tasks = spans_by_work(work, MIN_TASK_WORK, no_limit)
    return np.concatenate(list(engine.map(partial(_seed_regions, regions), tasks)))


def apportion(costs: Array, point_counts: Array, k: int) -> Array:
    """Share k centres among regions in proportion to their costs: at least one each, and at most one a point.

    This is the method of highest averages. A region that has m centres claims another with its cost divided by m,
    and the k highest claims win.
    """
    claimants = np.arange(len(point_counts)).repeat(point_counts)
    centres_held = np.arange(len(claimants)) - offsets_of(point_counts)[claimants]
    claims = np.full(len(claimants), np.inf)
    np.divide(costs[claimants], centres_held, out=claims, where=centres_held > 0)
    highest = np.argpartition(-claims, min(k, len(claims) - 1))[:k]
    return np.bincount(claimants[highest], minlength=len(point_counts))


def _seed_regions(regions: _Regions, numbers: slice) -> Array:
    """Return the centres of the regions with these numbers."""
    points = regions.points
    centres = [np.empty((0, points.dimensions), points.dtype)]
    for region in range(numbers.start, numbers.stop):
        k = int(regions.centre_counts[region])
        if k == 0:
            continue
        rng = np.random.default_rng([regions.seed, region])
        members = regions.members[regions.starts[region] : regions.starts[region + 1]]
        sample, weights = points.take(members[_random_rows(len(members), POINTS_PER_CENTRE * k, rng)])
        centres.append(_quick_centres(sample, weights, k, rng))
    return np.concatenate(centres)


def _quick_centres(points: Array, weights: Array, k: int, rng: np.random.Generator) -> Array:
    """Return k centres for points in memory, by k-means++ and a few sweeps."""
    rows = _random_rows(len(points), SEEDING_POINTS_PER_CENTRE * k + EXTRA_SEEDING_POINTS, rng)
    seeds, _ = seed_in_memory(points[rows], weights[rows], k, rng)

    candidates = read_only(CentreIndex(seeds).candidates(points, CANDIDATES_AMONG_FEW))
    labels = candidates[:, 0].copy()
    sums, sizes = cluster_sums(points, weights, labels, k)
    totals = DenseTotals(cluster_means(sums, sizes, seeds), sums, sizes, resultants=np.empty(0))
    for _ in range(QUICK_SWEEPS):
        dense_sweep(points, weights, candidates, labels, totals, is_dry_run=False)
    return totals.means


def _random_rows(count: int, size: int, rng: np.random.Generator) -> Array:
    """Return up to `size` distinct positions below `count`, in ascending order."""
    return np.sort(rng.choice(count, min(size, count), replace=False))
