"""The one-pass methods: each mapper boils its block down to weighted points, and the reducer clusters them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.fit import solve
from dmtool.clustering.partition import Partition, means
from dmtool.clustering.passes import Assignment, Passes
from dmtool.clustering.sampling import Sample, by_importance, cost_of_ordinary_rows, sample_size, uniform_rows
from dmtool.clustering.seeding import kmeans_plus_plus, seeding_rows
from dmtool.clustering.space import CentreIndex, Projection
from dmtool.engine import Array, Matrix, Scratch, Stored
from dmtool.jobs.kmeans.settings import Settings

FEW_MAPPERS = 16  # Longer blocks give better centres, so only a large input gets more.
BATCH_ROWS = 1024
STARTS = 5


@dataclass(frozen=True)
class Mapper:
    projection: Projection
    settings: Settings
    k: int
    total_rows: int
    start: Array | None

    def minibatch(self, block: Matrix, rng: np.random.Generator) -> tuple[Array, Array]:
        """Sculley's mini-batch k-means: each centre is the running mean of the points that it has won."""
        starts = (self._seeds(block, rng) for _ in range(STARTS))
        centres = (
            min(starts, key=lambda start: start[1])[0]
            if self.start is None
            else self.projection.points(self.start)
        )
        sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
        batch_rows = max(BATCH_ROWS, 2 * len(centres))
        for _ in range(min(self.settings.max_iter, 50 + 2 * len(block) // batch_rows)):
            points = self.projection.points(block.take(uniform_rows(len(block), batch_rows, rng)))
            batch = Partition(points, np.ones(len(points)), centres)
            sums, sizes = sums + batch.sums, sizes + batch.sizes
            centres = means(sums, sizes, centres)
        sums, sizes = np.zeros(centres.shape), np.zeros(len(centres))
        for points in self._chunks(block, CentreIndex(centres)):
            chunk = Partition(points, np.ones(len(points)), centres)
            sums, sizes = sums + chunk.sums, sizes + chunk.sizes
        return means(sums, sizes, centres)[sizes > 0], sizes[sizes > 0]

    def coreset(self, block: Matrix, rng: np.random.Generator) -> tuple[Array, Array]:
        """Rows drawn by their sensitivity under rough centres."""
        centres = self._seeds(block, rng)[0]
        index, labels, distances = CentreIndex(centres), [], []
        for points in self._chunks(block, index):
            table = index.table(points)
            labels.append(table.argmin(axis=1))
            distances.append(table.min(axis=1).astype(np.float64))
        label, distance = np.concatenate(labels), np.concatenate(distances)
        size = sample_size(self.total_rows, self.k, block.dimensions) * len(block) // self.total_rows
        cost = cost_of_ordinary_rows(lambda: [distance], size + 64)
        rows, weights = by_importance(label, distance, np.bincount(label), cost, size + 64, rng)
        return self.projection.points(block.take(rows)), weights

    def _seeds(self, block: Matrix, rng: np.random.Generator) -> tuple[Array, float]:
        """Every start sees the same sample, so that their costs compare."""
        rows = uniform_rows(len(block), seeding_rows(self.k), np.random.default_rng(self.settings.seed))
        return kmeans_plus_plus(self.projection.points(block.take(rows)), np.ones(len(rows)), self.k, rng)

    def _chunks(self, block: Matrix, index: CentreIndex) -> Iterator[Array]:
        return (self.projection.points(rows) for _, rows in block.chunks(4 * index.chunk_rows()))


def map_and_merge(passes: Passes, settings: Settings, k: int, start: Array | None) -> Assignment:
    """Merges by clustering. Averaging the mappers' centres by index would mix unrelated clusters."""
    engine, matrix = passes.engine, passes.matrix
    mapper = Mapper(passes.projection, settings, k, len(matrix), start)
    summarise = mapper.minibatch if settings.method == "minibatch" else mapper.coreset
    blocks = matrix.blocks(max(min(len(matrix) // FEW_MAPPERS + 1, 1 << 16), 75 * k, 15_000), 1 << 22)
    parts = list(engine.map(partial(_store, engine.scratch, summarise, settings.seed), blocks, "Mapping"))
    points = engine.concatenate([part[0] for part in parts], passes.projection.dtype)
    sample = Sample(points, engine.concatenate([part[1] for part in parts], np.float64))
    return passes.assign(solve(engine, passes.projection, sample, k, settings.seed, start), "Assigning")


def _store(
    scratch: Scratch,
    summarise: Callable[[Matrix, np.random.Generator], tuple[Array, Array]],
    seed: int,
    block: Matrix,
) -> list[Stored]:
    return scratch.store(*summarise(block, np.random.default_rng([seed, block.first_row])))
