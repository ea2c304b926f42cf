"""The vectors at length 1, and the few of their dimensions that are enough to tell most pairs apart."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dmtool.clustering.space import unit_rows
from dmtool.engine import Array, Matrix, spans
from dmtool.jobs.lsh.cosine.kernels import centre_directions
from dmtool.kernels.codes import ERROR, Panels, rough_table
from dmtool.kernels.jit import read_only

# When work is shared out, handling a row at all counts as this many more dimensions. It is a rule of thumb.
ROW_OVERHEAD = 32
# These are the least and the most values in a block of queries. The most take 16 MiB as float32.
BLOCK_VALUES = 1 << 19, 1 << 22
# Each block has to read all the lists, so fewer blocks are cheaper. Blocks are therefore as large as they may be, if
# that still gives more than this many tasks.
ENOUGH_BLOCKS = 8
# Scattered rows are fetched this many at a time, since touching one also brings the file's nearby pages into memory.
ROWS_AT_ONCE = 512
# The origin only has to lie among the directions, so the mean of about this many rows is enough.
ORIGIN_ROWS = 256

# The screening dimensions are chosen by trying fewer and fewer of them on all the pairs of this many rows.
TRIAL_ROWS = 2048
# Each trial has about 0.8 of the dimensions of the one before, and none has under 32.
MIN_SCREENING_DIMENSIONS = 32
SCREENING_SHRINKAGE = 0.8
# Costs are counted in units of one dimension of one rounded distance. Comparing a pair costs this much beside its
# dimensions.
PAIR_COST = 24
# An exact check costs this much. Both costs are rules of thumb, which decide the time and never the result.
CHECK_COST = 50_000


def distance_at(cosine: float) -> float:
    """Return the Euclidean distance between two vectors of length 1 that have this cosine."""
    return math.sqrt(2 - 2 * cosine)


@dataclass(frozen=True)
class Directions:
    """Gives each item's point: its vector at length 1, less an origin.

    Attributes:
        matrix: The vectors as they were read, a row an item.
        origin: About the mean direction. Moving it to zero changes no distance, and makes rounding to bytes finer.
        screening: The dimensions that candidates are found by, or None for all. A distance in some dimensions alone is
            a lower bound on the whole distance, so no pair is lost.
    """

    matrix: Matrix
    origin: Array
    screening: Array | None = None

    @classmethod
    def of(cls, matrix: Matrix) -> "Directions":
        """Return the directions of a matrix's rows, with no screening."""
        sample = matrix.take(np.arange(0, len(matrix), len(matrix) // ORIGIN_ROWS + 1))
        return cls(matrix, unit_rows(sample.astype(float)).sum(axis=0) / max(len(sample), 1))

    @property
    def row_work(self) -> int:
        """What one row counts for when work is shared out."""
        return self.matrix.dimensions + ROW_OVERHEAD

    def blocks(self, items: range) -> list[slice]:
        """Cut a range of items into blocks, each of which is one task's queries."""
        least, most = (values // self.row_work + 1 for values in BLOCK_VALUES)
        if len(items) > ENOUGH_BLOCKS * most:
            least = most
        tasks = spans(len(items), least, most)
        return [slice(items.start + task.start, items.start + task.stop) for task in tasks]

    def of_rows(self, rows: Array) -> Array:
        """Return the float32 points of some vectors."""
        points = np.empty(rows.shape, np.float32)
        centre_directions(read_only(rows), read_only(self.origin), points)
        return points

    def take(self, items: Array) -> Array:
        """Return the float32 points of some items, which may be in any order."""
        points = np.empty((len(items), self.matrix.dimensions), np.float32)
        order = items.argsort()
        for start in range(0, len(items), ROWS_AT_ONCE):
            places = order[start : start + ROWS_AT_ONCE]
            points[places] = self.of_rows(self.matrix.take(items[places]))
        return points

    def screened(self, points: Array) -> Array:
        """Return the points in the screening dimensions alone."""
        return points if self.screening is None else points.take(self.screening, axis=1)

    def with_screening(
        self, threshold: float, share_compared: float, rng: np.random.Generator
    ) -> "Directions":
        """Choose how many of the dimensions that vary most to screen by, so that the search costs least.

        Fewer dimensions make each comparison quicker, but let more pairs through to the exact check.

        Args:
            threshold: The least cosine of a pair.
            share_compared: The share of all pairs that the search will compare.
            rng: Draws the rows for the trial.
        """
        sample = self.take(rng.integers(len(self.matrix), size=TRIAL_ROWS))
        by_variance = (-sample.var(axis=0)).argsort()

        def cost_of(width: int) -> float:
            points = sample.take(by_variance[:width], axis=1)
            panels = Panels.of(points)
            max_rounding_error = float(panels.facts[:, ERROR].max())
            radius = distance_at(threshold) + 2 * max_rounding_error
            share_checked = np.mean(rough_table(points, panels) <= radius**2)
            return share_compared * (width + PAIR_COST) + CHECK_COST * share_checked

        width = best_width = self.matrix.dimensions
        best_cost = cost_of(width)
        while True:
            width = int(SCREENING_SHRINKAGE * width) // 8 * 8  # It is rounded down to a multiple of 8.
            if width < MIN_SCREENING_DIMENSIONS:
                break
            cost = cost_of(width)
            if cost > best_cost:
                break
            if cost < best_cost:
                best_width = width
                best_cost = cost
        return replace(self, screening=np.sort(by_variance[:best_width]))
