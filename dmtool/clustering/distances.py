"""Tables of squared distances in floating point, and the nearest targets by them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.distances import add_norms, add_squared_differences, nearest_exactly, nearest_few
from dmtool.kernels.jit import read_only

# A table of this many values stays in the processor's cache.
CHUNK_VALUES = 1 << 19

# Fewer rows would not repay a call, and more would gain nothing.
MIN_CHUNK_ROWS = 32
MAX_CHUNK_ROWS = 8192

# Every bound on an error includes this much, for squares that underflow in float32.
UNDERFLOW = 1e-36


class Nearest(NamedTuple):
    """What a search among centres found for each of n rows.

    Attributes:
        labels: The nearest centre, exactly.
        distances: The squared distance to it, in float64.
        candidates: The nearest few centres by rough distances, as an n × c array. It may have no columns.
        lower_bounds: An n × c array of distances, not squared. No candidate is nearer than its bound, and no other
            centre is nearer than the last bound. It has no columns unless bounds were asked for.
    """

    labels: Array
    distances: Array
    candidates: Array
    lower_bounds: Array

    def select(self, rows: Array | slice) -> "Nearest":
        """Return the results for some rows: views for a slice, and copies for an array of positions."""
        return Nearest(*(array[rows] for array in self))

    def replace_rows(self, rows: Array | slice, results: "Nearest") -> None:
        """Overwrite the results for some rows."""
        for array, values in zip(self, results, strict=True):
            array[rows] = values


class FloatTable:
    """Measures squared distances to fixed targets: in float32 by a matrix product, in float64 by differences.

    Attributes:
        target_count: The number of targets.
        chunk_rows: How many points to measure at a time.
    """

    def __init__(self, targets: Array) -> None:
        self._targets = targets
        self._is_float32 = targets.dtype == np.float32
        self.target_count = len(targets)
        self.chunk_rows = min(max(CHUNK_VALUES // max(targets.shape), MIN_CHUNK_ROWS), MAX_CHUNK_ROWS)

    def distances_from(self, points: Array) -> Array:
        """Return the squared distances, with a row for each point and a column for each target."""
        table, _ = self._measure(points)
        return table

    def find_nearest(self, points: Array, rows: Array, target_rows: Array, result: Nearest) -> None:
        """Fill `result` for the points. Close calls are settled by the original `rows` and `target_rows`."""
        table, norms = self._measure(points)

        rounding = float32_rounding(points.shape[1])

        # A target may truly be the nearest if its rough distance is within the limit, so those are measured exactly.
        least = table.min(axis=1).astype(np.float64)
        limits = least + rounding * (3 * norms + 2 * least) + UNDERFLOW
        nearest_exactly(
            read_only(rows), read_only(target_rows), table, limits, result.labels, result.distances
        )

        if result.candidates.size:
            result.candidates[:] = nearest_columns(table, result.candidates.shape[1])
        if result.lower_bounds.size:
            # `nearest_columns` overwrites a distance's lowest bits with its column, and may keep as few as 20 bits of
            # the mantissa to start with. So its order is off by less than this share.
            ignored_share = self.target_count * 2.0**-18
            rough = np.take_along_axis(table, result.candidates, axis=1)
            squares = rough * (1 - ignored_share - 2 * rounding) - 3 * rounding * norms[:, None] - UNDERFLOW
            result.lower_bounds[:] = np.sqrt(np.maximum(squares, 0))

    def _measure(self, points: Array) -> tuple[Array, Array]:
        """Return the table, and the points' squared lengths as far as they add to its rounding error."""
        norms = np.zeros(len(points))
        if self._is_float32:
            table = points @ self._target_columns
            add_norms(table, read_only(points), self._target_norms, norms)
        else:
            table = np.zeros((len(points), self.target_count))
            add_squared_differences(table, read_only(points), self._target_columns)
        return table, norms

    @cached_property
    def _target_columns(self) -> Array:
        """The targets as columns. In float32 they are multiplied by the -2 of |x|² - 2 x·c + |c|²."""
        if self._is_float32:
            return (-2 * self._targets).T
        return np.ascontiguousarray(self._targets.T)

    @cached_property
    def _target_norms(self) -> Array:
        return np.einsum("ij,ij->i", self._targets, self._targets)


def float32_rounding(dimensions: int) -> float:
    """Return the relative error of a float32 product: a few units in the last place, and more with each dimension.

    A squared distance d² from a point x to a target c errs by that share of |x|² + |c|². As |c|² is at most
    2·|x|² + 2·d², callers allow for that share of 3·|x|² + 2·d².
    """
    return 2e-7 * (8 + dimensions**0.5)


def nearest_columns(table: Array, count: int) -> Array:
    """Return the columns of the `count` smallest values in each row of a non-negative table, smallest first.

    Values that differ only in their lowest bits count as equal, and then the first column wins.
    """
    # Only the highest 32 bits of each value are compared. Of a little-endian float64, they are the second half.
    high_words = table.view(np.uint32)
    if table.itemsize == 8:
        high_words = high_words[:, 1::2]
    nearest = np.empty((len(table), min(count, table.shape[1])), np.int32)
    nearest_few(high_words, nearest)
    return nearest


def chunk_slices(count: int, size: int) -> list[slice]:
    """Cut `count` items into slices of `size`. The last may reach past the end."""
    return [slice(start, start + size) for start in range(0, count, size)]
