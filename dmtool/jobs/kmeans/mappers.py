"""The methods `minibatch` and `coreset`: mappers summarise their blocks, and the reducer clusters the summaries."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.assignment import Solution
from dmtool.clustering.dense.assignment import DenseAssignment
from dmtool.clustering.dense.index import CentreIndex
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.dense.samples import (
    CopiedPoints,
    ImportanceSampler,
    cost_without_outliers,
    sample_size,
)
from dmtool.clustering.dense.seeding import seed_in_memory
from dmtool.clustering.dense.strategy import centres_from_sample
from dmtool.clustering.kernels import cluster_means, cluster_sums
from dmtool.clustering.seeding import seeding_sample_size
from dmtool.engine import Array, Engine, Scratch, Stored, spans
from dmtool.features.sampling import uniform_rows
from dmtool.jobs.kmeans.settings import Settings
from dmtool.kernels.distances import distances_to_labelled_centres
from dmtool.kernels.jit import read_only

# The limits in this module are rules of thumb.

# Longer blocks give better centres, so there are more than a few mappers only once each has ample rows.
FEW_MAPPERS = 16
AMPLE_BLOCK_ROWS = 1 << 16

# A block is at least this long, and long enough to place k centres. The upper limit bounds a mapper's memory.
MIN_BLOCK_ROWS = 15_000
MIN_BLOCK_ROWS_PER_CENTRE = 75
MAX_BLOCK_ROWS = 1 << 22

# Mini-batches cannot mend a poor start, so a mapper takes the best of this many.
STARTS = 5

# A mini-batch has at least this many rows, and enough to reach most centres.
MIN_BATCH_ROWS = 1024
BATCH_ROWS_PER_CENTRE = 2

# A mapper draws enough batches to see its block this many times, and a few more, which a short block needs.
EPOCHS = 2
EXTRA_BATCHES = 50

# A mapper's last pass sums this many of the index's chunks at a time, since each sum starts with k × d zeros.
CHUNKS_PER_SUM = 4

# A block's coreset has this many rows more than its share of the whole, so that none is tiny.
EXTRA_CORESET_ROWS = 64


def map_and_merge(
    engine: Engine, points: DensePoints, settings: Settings, k: int, initial_centres: Array | None
) -> Solution:
    """Summarise each block as a few weighted points, and cluster the union of those.

    Averaging the mappers' centres by their numbers would not do, since it would mix unrelated clusters.

    Args:
        engine: Runs the mappers.
        points: The rows, with a projection.
        settings: Gives the kind of summary, the seed, and the most mini-batches.
        k: The number of centres.
        initial_centres: Where the mini-batches and the reducer start, in place of k-means++.
    """
    summariser = _Summariser(settings, k, len(points), initial_centres)
    summarise = partial(_store_summary, engine.scratch, summariser)
    summaries = list(engine.map(summarise, _blocks(points, k), "Mapping"))
    all_points, all_weights = zip(*summaries, strict=True)
    union = CopiedPoints.stored(
        engine.concatenate(all_points, points.dtype), engine.concatenate(all_weights, np.float64)
    )
    centres = centres_from_sample(engine, points, union, k, settings.seed, initial_centres)
    union.discard()

    assignment = DenseAssignment(engine, points, k)
    assignment.update(centres, "Assigning")
    assignment.fill_empty_clusters()
    return assignment.finish()


def _blocks(points: DensePoints, k: int) -> list[DensePoints]:
    preferred_rows = min(len(points) // FEW_MAPPERS + 1, AMPLE_BLOCK_ROWS)
    min_rows = max(preferred_rows, MIN_BLOCK_ROWS_PER_CENTRE * k, MIN_BLOCK_ROWS)
    return [points[span] for span in spans(len(points), min_rows, MAX_BLOCK_ROWS)]


@dataclass(frozen=True)
class _Summariser:
    """The two ways to summarise a block. Each returns some points and their weights."""

    settings: Settings
    k: int
    total_rows: int
    initial_centres: Array | None

    def by_minibatch(self, block: DensePoints, rng: np.random.Generator) -> tuple[Array, Array]:
        """Run mini-batch k-means (Sculley, 2010), in which a centre is the running mean of the points it has won."""
        if self.initial_centres is None:
            starts = (self._seed(block, rng) for _ in range(STARTS))
            centres, _ = min(starts, key=lambda centres_and_cost: centres_and_cost[1])
        else:
            centres = block.project(self.initial_centres)

        batch_rows = max(MIN_BATCH_ROWS, BATCH_ROWS_PER_CENTRE * len(centres))
        batches = min(EPOCHS * len(block) // batch_rows + EXTRA_BATCHES, self.settings.max_iter)
        running = _RunningSums(centres.shape)
        for _ in range(batches):
            points, weights = block.take(uniform_rows(len(block), batch_rows, rng))
            running.add(CentreIndex(centres), points, weights)
            centres = cluster_means(running.sums, running.sizes, centres)

        # One pass over the whole block gives each centre its true weight.
        index = CentreIndex(centres)
        final = _RunningSums(centres.shape)
        for _, rows, weights in block.chunks(CHUNKS_PER_SUM * index.chunk_rows):
            final.add(index, block.project(rows), weights)
        has_rows = final.sizes > 0
        return cluster_means(final.sums, final.sizes, centres)[has_rows], final.sizes[has_rows]

    def by_coreset(self, block: DensePoints, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw points by their importance under the centres of k-means++."""
        seeds, _ = self._seed(block, rng)
        index = CentreIndex(seeds)
        labels = np.empty(len(block), np.int32)
        distances = np.empty(len(block))
        for positions, rows, _ in block.chunks(index.chunk_rows):
            points = block.project(rows)
            labels[positions] = index.rough_labels(points)
            distances[positions] = distances_to_labelled_centres(points, read_only(seeds), labels[positions])
        weights = block.load_weights()
        costs = weights * distances

        total_size = sample_size(self.total_rows, self.k, block.dimensions)
        size = total_size * len(block) // self.total_rows + EXTRA_CORESET_ROWS
        ordinary_cost = cost_without_outliers(lambda: [costs], size)
        sampler = ImportanceSampler(size, np.bincount(labels, weights), ordinary_cost)
        drawn, drawn_weights = sampler.draw(labels, costs, weights, rng)
        drawn_points, _ = block.take(drawn)
        return drawn_points, drawn_weights

    def _seed(self, block: DensePoints, rng: np.random.Generator) -> tuple[Array, float]:
        """Return centres by k-means++, and their cost. Every call sees the same sample, so that the costs compare."""
        rows = uniform_rows(
            len(block), seeding_sample_size(self.k), np.random.default_rng(self.settings.seed)
        )
        points, weights = block.take(rows)
        return seed_in_memory(points, weights, self.k, rng)


class _RunningSums:
    """The weighted sum and the total weight of the points that each centre has won so far."""

    def __init__(self, centres_shape: tuple[int, ...]) -> None:
        self.sums = np.zeros(centres_shape)
        self.sizes = np.zeros(centres_shape[0])

    def add(self, index: CentreIndex, points: Array, weights: Array) -> None:
        """Add each point to its nearest centre in the index."""
        sums, sizes = cluster_sums(points, weights, index.rough_labels(points), len(self.sizes))
        self.sums += sums
        self.sizes += sizes


def _store_summary(scratch: Scratch, summariser: _Summariser, block: DensePoints) -> list[Stored]:
    """Summarise a block, and return its stored points and weights."""
    settings = summariser.settings
    rng = np.random.default_rng([settings.seed, block.span.start])
    summarise = summariser.by_minibatch if settings.method == "minibatch" else summariser.by_coreset
    points, weights = summarise(block, rng)
    return scratch.store(points, weights)
