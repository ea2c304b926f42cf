"""The one-pass methods: each mapper boils its block down to weighted points, and the reducer clusters them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.fit import solve
from dmtool.clustering.index import CentreIndex
from dmtool.clustering.kernels import means_of, sums_of
from dmtool.clustering.passes import Assignment, Passes
from dmtool.clustering.points import Points
from dmtool.clustering.sampling import by_importance, cost_of_ordinary_rows, sample_size, uniform_rows
from dmtool.clustering.seeding import kmeans_plus_plus, seeding_rows
from dmtool.engine import Array, Scratch, Stored, spans
from dmtool.jobs.kmeans.settings import Settings
from dmtool.kernels.distances import own_distances
from dmtool.kernels.jit import read_only

FEW_MAPPERS = 16  # Longer blocks give better centres, so only a large input gets more.
BATCH_ROWS = 1024
STARTS = 5


@dataclass(frozen=True)
class Mapper:
    settings: Settings
    k: int
    total_rows: int
    start: Array | None

    def minibatch(self, block: Points, rng: np.random.Generator) -> tuple[Array, Array]:
        """Sculley's mini-batch k-means: each centre is the running mean of the points that it has won."""
        starts = (self._seeds(block, rng) for _ in range(STARTS))
        centres = (
            min(starts, key=lambda start: start[1])[0] if self.start is None else block.project(self.start)
        )
        sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
        batch_rows = max(BATCH_ROWS, 2 * len(centres))
        for _ in range(min(self.settings.max_iter, 50 + 2 * len(block) // batch_rows)):
            _add_to_nearest(
                CentreIndex(centres), *block.take(uniform_rows(len(block), batch_rows, rng)), sums, sizes
            )
            centres = means_of(sums, sizes, centres)
        sums, sizes, index = np.zeros(centres.shape), np.zeros(len(centres)), CentreIndex(centres)
        for _, rows, weights in block.chunks(4 * index.chunk_rows):
            _add_to_nearest(index, block.project(rows), weights, sums, sizes)
        return means_of(sums, sizes, centres)[sizes > 0], sizes[sizes > 0]

    def coreset(self, block: Points, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows drawn by their sensitivity under rough centres."""
        centres = read_only(self._seeds(block, rng)[0])
        index, found = CentreIndex(centres), []
        for _, rows, weights in block.chunks(index.chunk_rows):
            labels = index.candidates(points := block.project(rows), 1).reshape(-1)
            found.append((labels, weights * own_distances(points, centres, labels), weights))
        labels, costs, weights = map(np.concatenate, zip(*found, strict=True))
        size = sample_size(self.total_rows, self.k, block.dimensions) * len(block) // self.total_rows + 64
        cost = cost_of_ordinary_rows(lambda: [costs], size)
        rows, weights = by_importance(labels, costs, weights, np.bincount(labels, weights), cost, size, rng)
        return block.take(rows)[0], weights

    def _seeds(self, block: Points, rng: np.random.Generator) -> tuple[Array, float]:
        """Every start sees the same sample, so that their costs compare."""
        rows = uniform_rows(len(block), seeding_rows(self.k), np.random.default_rng(self.settings.seed))
        return kmeans_plus_plus(*block.take(rows), self.k, rng)


def map_and_merge(passes: Passes, settings: Settings, k: int, start: Array | None) -> Assignment:
    """Merges by clustering. Averaging the mappers' centres by index would mix unrelated clusters."""
    engine, points = passes.engine, passes.points
    mapper = Mapper(settings, k, len(points), start)
    summarise = mapper.minibatch if settings.method == "minibatch" else mapper.coreset
    least = max(min(len(points) // FEW_MAPPERS + 1, 1 << 16), 75 * k, 15_000)
    blocks = [points[span] for span in spans(len(points), least, 1 << 22)]
    parts = list(engine.map(partial(_store, engine.scratch, summarise, settings.seed), blocks, "Mapping"))
    merged, weights = zip(*parts, strict=True)
    sample = Points.stored(engine.concatenate(merged, points.dtype), engine.concatenate(weights, np.float64))
    return passes.assign(solve(passes, sample, k, settings.seed, start), "Assigning")


def _add_to_nearest(index: CentreIndex, points: Array, weights: Array, sums: Array, sizes: Array) -> None:
    more_sums, more_sizes = sums_of(points, weights, index.candidates(points, 1).reshape(-1), len(sizes))
    sums += more_sums
    sizes += more_sizes


def _store(
    scratch: Scratch,
    summarise: Callable[[Points, np.random.Generator], tuple[Array, Array]],
    seed: int,
    block: Points,
) -> list[Stored]:
    return scratch.store(*summarise(block, np.random.default_rng([seed, block.rows.start])))
