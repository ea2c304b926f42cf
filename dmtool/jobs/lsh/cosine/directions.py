"""The vectors at length 1, and the few of their dimensions that are enough to tell most pairs apart."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dmtool.clustering.space import unit_rows
from dmtool.engine import Array, Matrix, spans
from dmtool.jobs.lsh.cosine.kernels import centre_directions
from dmtool.kernels.codes import ERROR, Panels, rough_table
from dmtool.kernels.jit import read_only

BLOCK_VALUES = 1 << 19, 1 << 22
TAKEN_ROWS = 512  # At a time, since each maps its neighbours in the file too.
TRIAL_ROWS, LEAST_SCREEN = 2048, 32
PAIR_PRICE, CHECK_PRICE = (
    24,
    50_000,
)  # In dimensions of a rounded distance: a pair's overhead, and an exact check.


@dataclass(frozen=True)
class Directions:
    """Every item's vector at length 1, less an origin that makes rounding cheaper."""

    matrix: Matrix
    origin: Array
    screen: Array | None = None  # A distance in these dimensions alone is a lower bound on the whole.

    @classmethod
    def of(cls, matrix: Matrix) -> "Directions":
        rows = matrix.take(np.arange(0, len(matrix), len(matrix) // 256 + 1))
        return cls(matrix, unit_rows(rows.astype(float)).sum(axis=0) / max(len(rows), 1))

    def blocks(self, items: range) -> list[slice]:
        least, most = (values // (self.matrix.dimensions + 32) + 1 for values in BLOCK_VALUES)
        return [
            slice(items.start + span.start, items.start + span.stop)
            for span in spans(len(items), most if len(items) > 8 * most else least, most)
        ]

    def of_rows(self, rows: Array) -> Array:
        points = np.empty(rows.shape, np.float32)
        centre_directions(read_only(rows), read_only(self.origin), points)
        return points

    def take(self, items: Array) -> Array:
        points, order = np.empty((len(items), self.matrix.dimensions), np.float32), items.argsort()
        for at in range(0, len(items), TAKEN_ROWS):
            points[order[at : at + TAKEN_ROWS]] = self.of_rows(
                self.matrix.take(items[order[at : at + TAKEN_ROWS]])
            )
        return points

    def screened(self, points: Array) -> Array:
        return points if self.screen is None else points.take(self.screen, axis=1)

    def with_screen(self, threshold: float, compared: float, rng: np.random.Generator) -> "Directions":
        """The one that costs least, where this share of all pairs is compared."""
        points = self.take(rng.integers(len(self.matrix), size=TRIAL_ROWS))
        by_variance, costs, width = (
            (-points.var(axis=0)).argsort(),
            dict[int, float](),
            self.matrix.dimensions,
        )
        while width >= LEAST_SCREEN or not costs:
            panels = Panels.of(own := points.take(by_variance[:width], axis=1))
            reach = math.sqrt(2 - 2 * threshold) + 2 * float(panels.facts[:, ERROR].max())
            costs[width] = compared * (width + PAIR_PRICE) + CHECK_PRICE * np.mean(
                rough_table(own, panels) <= reach**2
            )
            if costs[width] > min(costs.values()):
                break
            width = int(0.8 * width) // 8 * 8
        return replace(self, screen=np.sort(by_variance[: min(costs, key=costs.__getitem__)]))
