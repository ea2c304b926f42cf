"""Squared Euclidean distances, and the nearest centres by them."""

from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import f32, f64, kernel, summing_kernel, u32


@summing_kernel
def squared_distance(a: Array, b: Array) -> Any:
    """In the precision of `b`."""
    total = b.dtype.type(0)
    for i in range(len(b)):
        total += (a[i] - b[i]) * (a[i] - b[i])
    return total


@kernel
def subtract(rows: Array, origin: Array, moved: Array) -> None:
    for row in range(len(rows)):
        for i in range(len(origin)):
            moved[row, i] = rows[row, i] - origin[i]


@summing_kernel
def add_norms(table: Array, points: Array, target_norms: Array, point_norms: Array) -> None:
    """Turns -2 x·c into |x - c|², and leaves each |x|² in `point_norms`."""
    for row in range(len(points)):
        norm = f32(0)
        for i in range(points.shape[1]):
            norm += points[row, i] * points[row, i]
        point_norms[row] = norm
        for target in range(len(target_norms)):
            table[row, target] = abs(table[row, target] + target_norms[target] + norm)


@summing_kernel
def add_squared_differences(table: Array, points: Array, targets_transposed: Array) -> None:
    for row in range(len(points)):
        for i in range(points.shape[1]):
            value = points[row, i]
            for target in range(table.shape[1]):
                table[row, target] += (value - targets_transposed[i, target]) ** 2


@kernel
def nearest_few(bits: Array, nearest: Array) -> None:
    """The columns of each row's smallest distances, given as the high bits of non-negative floats.

    Such bits sort as integers do. With the column in place of the lowest ones, each pick is one vector minimum.
    """
    mask = u32(1)
    while mask < bits.shape[1] - 1:
        mask = u32(2 * mask + 1)
    keys = np.empty(bits.shape[1], np.uint32)
    for row in range(len(bits)):
        for column in range(len(keys)):
            keys[column] = bits[row, column] & ~mask | u32(column)
        floor = u32(0)
        for rank in range(nearest.shape[1]):
            least = u32(0xFFFFFFFF)
            for column in range(len(keys)):
                least = min(least, u32(keys[column] - floor))  # Keys under the floor wrap round.
            nearest[row, rank] = u32(least + floor) & mask
            floor = u32(least + floor + 1)


@kernel
def nearest_exactly(
    rows: Array, centres: Array, table: Array, limits: Array, labels: Array, distances: Array
) -> None:
    """Measures in float64 each centre whose rough distance is within the row's limit. The first wins a tie."""
    for row in range(len(rows)):
        distances[row] = np.inf
        for centre in range(len(centres)):
            if not table[row, centre] > limits[row]:
                distance = squared_distance(rows[row], centres[centre])
                if distance < distances[row]:
                    labels[row], distances[row] = centre, distance


@kernel
def own_distances(points: Array, centres: Array, labels: Array) -> Array:
    distances = np.empty(len(points))
    for row in range(len(points)):
        distances[row] = f64(squared_distance(points[row], centres[labels[row]]))
    return distances
