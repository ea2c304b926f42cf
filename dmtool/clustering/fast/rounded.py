"""k-means for a few hundred centres, on rows in memory that are rounded to bytes once and never read again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.dense.projection import Projection
from dmtool.clustering.distances import chunk_slices
from dmtool.clustering.fast.kernels import UNASSIGNED, cheapest_centres, move_rows
from dmtool.engine import Array
from dmtool.kernels.codes import ERROR, NORM, SCALE, Codes, Panels
from dmtool.kernels.jit import read_only
from dmtool.kernels.tiles import OFFSET, PANEL, TILE_ROWS

# Rows are read and rounded this many values at a time, which stay in the processor's cache.
CACHED_VALUES = 1 << 17

# The seeds are drawn in this many rounds, from this many rows for each centre.
SEEDING_ROUNDS = 8
SEEDING_ROWS_PER_CENTRE = 12

# The centres follow their clusters after each batch, which has this many rows for each centre.
BATCH_ROWS_PER_CENTRE = 8
MIN_BATCH_ROWS = 512


def projected_chunks(points: DensePoints, rows: Array, projection: Projection) -> Iterator[Array]:
    """Yield the rows at these ascending positions as float32 points, a few at a time."""
    return map(
        projection.to_points, points.matrix.take_in_chunks(rows, CACHED_VALUES // points.dimensions + 1)
    )


@dataclass(frozen=True)
class RoundedRows:
    """Rows less an origin among them, as codes, and their weights."""

    origin: Array
    codes: Codes
    weights: Array

    @classmethod
    def of(cls, points: DensePoints, rows: Array, weights: Array, projection: Projection) -> "RoundedRows":
        """Round the rows at these positions, which get these weights."""
        codes = Codes.of_chunks(projected_chunks(points, rows, projection), len(rows), points.dimensions)
        return cls(projection.origin, codes, read_only(weights))

    def __len__(self) -> int:
        return len(self.weights)

    def points(self, rows: Array) -> Array:
        """Return some of the rounded rows as float32, less the origin."""
        codes = self.codes.words[rows].view(np.int8)[:, : len(self.origin)]
        return (codes - np.float32(OFFSET)) * self.codes.facts[rows, SCALE, None]

    def rounding_cost(self) -> float:
        """Return the weighted sum of the squared distances between the rows and their rounded forms."""
        return float(self.weights @ np.square(self.codes.facts[:, ERROR], dtype=float))

    def nearest(self, rows: Array, centres: Array) -> tuple[Array, Array]:
        """Return each row's nearest centre and its squared distance. The centres are float32, less the origin."""
        ones = np.ones(len(centres))
        return self.cheapest(rows, centres, ones, ones, np.full(len(self), UNASSIGNED, np.int32))

    def cheapest(
        self, rows: Array, centres: Array, joining: Array, staying: Array, labels: Array
    ) -> tuple[Array, Array]:
        """Return the cheapest centre for each of the rows, and its price. `cheapest_centres` has the arguments."""
        by_panel = np.ones((math.ceil(len(centres) / PANEL), PANEL), np.float32)
        by_panel.reshape(-1)[: len(centres)] = joining
        choices = np.zeros(len(rows), np.int32)
        prices = np.full(len(rows), np.inf, np.float32)
        with_spares = np.concatenate([rows, np.zeros(TILE_ROWS, np.int64)])
        panels = Panels.of(centres)
        cheapest_centres(
            self.codes, with_spares, panels, by_panel, staying.astype(np.float32), labels, choices, prices
        )
        return choices, prices


def cluster_rounded(rows: RoundedRows, k: int, sweeps: int, rng: np.random.Generator) -> tuple[Array, float]:
    """Return at most k centres, less the origin, and about the cost that they leave. Too few rows give fewer.

    This is Hartigan's method in batches: all the rows of a batch choose their clusters at once, by the prices that
    `clustering/kernels.py` explains, and only then do the centres move. Each row chooses `sweeps` times.
    """
    order = rng.permutation(len(rows))
    seeds = _draw_seeds(rows, order[: SEEDING_ROWS_PER_CENTRE * k], k, rng)
    labels = np.full(len(rows), UNASSIGNED, np.int32)
    sums = np.zeros((len(seeds), len(rows.origin)), np.float32)
    sizes = np.zeros(len(seeds))
    code_bytes = rows.codes.words.view(np.int8)

    def move(batch: Array, choices: Array) -> None:
        move_rows(code_bytes, rows.codes.facts, rows.weights, batch, choices, labels, sums, sizes)

    def means() -> Array:
        return sums / sizes[:, None].astype(np.float32)

    # Each seed starts a cluster, and the last row never leaves one, so none is ever empty.
    move(seeds, np.arange(len(seeds), dtype=np.int32))
    batch_rows = max(BATCH_ROWS_PER_CENTRE * k, MIN_BATCH_ROWS)
    batches = [np.sort(order[chunk]) for chunk in chunk_slices(len(rows), batch_rows)]
    # Hartigan's factors are n / (n + w) and n / (n - w), with the mean weight as w. A floor keeps a row that is alone
    # from dividing by zero. The cost that is returned is the sum of these prices in the last sweep.
    weight = rows.weights.mean()
    cost = 0.0
    for _ in range(sweeps):
        cost = 0.0
        for batch in batches:
            joining = sizes / (sizes + weight)
            staying = sizes / np.maximum(sizes - weight, weight)
            choices, prices = rows.cheapest(batch, means(), joining, staying, labels)
            move(batch, choices)
            cost += float(prices @ rows.weights[batch])
    return means(), cost


def _draw_seeds(rows: RoundedRows, candidates: Array, k: int, rng: np.random.Generator) -> Array:
    """Return the numbers of at most k distinct rows, drawn as by k-means++ but many at a time (Bahmani, 2012)."""
    # Only one of a row's copies may be a seed. A random sum of its codes and its scale tells a row from others.
    scale_bits = rows.codes.facts[candidates, SCALE].view(np.int32)
    factors = rng.integers(1 << 62, size=rows.codes.words.shape[1])
    _, firsts = np.unique(rows.codes.words[candidates] @ factors + scale_bits, return_index=True)
    candidates = candidates[np.sort(firsts)]
    k = min(k, len(candidates))

    # The first round goes by the distances from the origin. That is no seed, so the round then replaces them.
    distances = rows.codes.facts[candidates, NORM].astype(float)
    is_free = np.ones(len(candidates), bool)
    for count in np.diff(np.linspace(0, k, min(SEEDING_ROUNDS, k) + 1).astype(int)):
        # The least values of Exp(1) / rate are a sample without replacement, in proportion to the rates.
        rates = rows.weights[candidates] * distances + np.finfo(np.float32).tiny
        clocks = np.where(is_free, rng.exponential(size=len(candidates)) / rates, np.inf)
        drawn = np.argpartition(clocks, count - 1)[:count]
        is_first_round = is_free.all()
        is_free[drawn] = False
        _, to_drawn = rows.nearest(candidates, rows.points(candidates[drawn]))
        distances = to_drawn if is_first_round else np.minimum(distances, to_drawn)
    return candidates[~is_free]
