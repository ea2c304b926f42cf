"""Squared Euclidean distances between vectors of floats, and the nearest centres by them.

A `table` has a row for each point, and a column for each target or centre.
"""

from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import f32, f64, kernel, summing_kernel, u32


@summing_kernel
def squared_distance(a: Array, b: Array) -> Any:
    """Return the squared distance between two vectors, summed in at least the precision of `b`."""
    total = b.dtype.type(0)
    for i in range(len(b)):
        total += (a[i] - b[i]) * (a[i] - b[i])
    return total


@kernel
def subtract(rows: Array, origin: Array, moved: Array) -> None:
    """Fill `moved` with each row minus the origin. It may be of another type, and no temporary array is made."""
    for row in range(len(rows)):
        for i in range(len(origin)):
            moved[row, i] = rows[row, i] - origin[i]


@summing_kernel
def add_norms(table: Array, points: Array, target_norms: Array, point_norms: Array) -> None:
    """Turn a table of -2 x·c, which is a matrix product, into the table of |x - c|², in place.

    Args:
        table: -2 x·c for each point x and each target c.
        points: The points x.
        target_norms: |c|² for each target.
        point_norms: Receives |x|² for each point.
    """
    for row in range(len(points)):
        norm = f32(0)
        for i in range(points.shape[1]):
            norm += points[row, i] * points[row, i]
        point_norms[row] = norm
        for target in range(len(target_norms)):
            # Rounding may leave a distance just below zero.
            table[row, target] = abs(table[row, target] + target_norms[target] + norm)


@summing_kernel
def add_squared_differences(table: Array, points: Array, targets_transposed: Array) -> None:
    """Add to the table the squared distance from each point to each column of `targets_transposed`."""
    for row in range(len(points)):
        for i in range(points.shape[1]):
            value = points[row, i]
            for target in range(table.shape[1]):
                table[row, target] += (value - targets_transposed[i, target]) ** 2


@kernel
def nearest_few(bits: Array, nearest: Array) -> None:
    """Find the columns of the few smallest distances in each row of a table.

    The bits of non-negative floats sort as integers do. With the column written over the lowest bits, each pick is
    therefore one integer minimum, which vectorises. Distances that differ only in those bits count as equal.

    Args:
        bits: The highest 32 bits of each distance, as uint32.
        nearest: Receives, for each row, as many columns as it has room for, from the nearest on.
    """
    column_mask = u32(1)
    while column_mask < bits.shape[1] - 1:
        column_mask = u32(2 * column_mask + 1)
    keys = np.empty(bits.shape[1], np.uint32)
    for row in range(len(bits)):
        for column in range(len(keys)):
            keys[column] = (bits[row, column] & ~column_mask) | u32(column)
        floor = u32(0)  # The keys below this have been picked.
        for rank in range(nearest.shape[1]):
            least = u32(0xFFFFFFFF)
            for column in range(len(keys)):
                least = min(least, u32(keys[column] - floor))  # A key below the floor wraps round, and loses.
            nearest[row, rank] = u32(least + floor) & column_mask
            floor = u32(least + floor + 1)


@kernel
def nearest_exactly(
    rows: Array, centres: Array, table: Array, limits: Array, labels: Array, distances: Array
) -> None:
    """Find each row's nearest centre exactly, among those that a table of rough distances does not rule out.

    Args:
        rows: The points.
        centres: The centres, as float64.
        table: The rough squared distance from each row to each centre.
        limits: For each row, the rough distance above which a centre cannot be the nearest.
        labels: Receives each row's nearest centre. The first one wins a tie.
        distances: Receives the squared distance to that centre.
    """
    for row in range(len(rows)):
        distances[row] = np.inf
        for centre in range(len(centres)):
            if table[row, centre] > limits[row]:
                continue
            distance = squared_distance(rows[row], centres[centre])
            if distance < distances[row]:
                labels[row] = centre
                distances[row] = distance


@kernel
def distances_to_labelled_centres(points: Array, centres: Array, labels: Array) -> Array:
    """Return the squared distance from each point to the centre that its label names, as float64."""
    distances = np.empty(len(points))
    for row in range(len(points)):
        distances[row] = f64(squared_distance(points[row], centres[labels[row]]))
    return distances
