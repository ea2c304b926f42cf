"""The bounds that spare Lloyd's steps most of their distances (Hamerly, 2010; Drake and Hamerly, 2012)."""

import numpy as np

from dmtool.clustering.distances import Nearest
from dmtool.engine import Array
from dmtool.kernels.distances import squared_distance
from dmtool.kernels.jit import kernel

# A bound must hold by this factor, so that rounding cannot hide a nearer centre.
ROUNDING_MARGIN = 1 + 1e-9

# This label marks a row that must be measured against all the centres.
UNDECIDED = -1


@kernel
def follow_centres(rows: Array, centres: Array, shifts: Array, max_shift: float, nearest: Nearest) -> None:
    """Loosen each row's bounds by how far the centres moved, and measure only where the bounds then overlap.

    Args:
        rows: An n × d array.
        centres: The k × d centres after their move.
        shifts: How far each centre moved.
        max_shift: The largest of those shifts.
        nearest: What was known of the rows before the move. It is updated. Its distances are only upper bounds, except
            for the rows that are measured. A row that its candidates cannot settle gets the label `UNDECIDED`.
    """
    labels, distances, candidates, lower_bounds = nearest
    last = lower_bounds.shape[1] - 1  # The last bound covers all the centres that have none of their own.
    for row in range(len(rows)):
        current = labels[row]

        # Loosen the bounds. If the row's own centre is still surely the nearest, nothing is measured.
        upper_bound = np.sqrt(distances[row]) + shifts[current]
        distances[row] = upper_bound * upper_bound
        lower_bounds[row, last] -= max_shift
        nearest_other = lower_bounds[row, last]
        for rank in range(last):
            lower_bounds[row, rank] -= shifts[candidates[row, rank]]
            if candidates[row, rank] != current:
                nearest_other = min(nearest_other, lower_bounds[row, rank])
        if upper_bound * ROUNDING_MARGIN < nearest_other:
            continue

        # Measure the row's own centre, and each candidate that may be nearer. The first centre wins a tie.
        distances[row] = squared_distance(rows[row], centres[current])
        for rank in range(last):
            other = candidates[row, rank]
            if other != current and not np.sqrt(distances[row]) * ROUNDING_MARGIN < lower_bounds[row, rank]:
                distance = squared_distance(rows[row], centres[other])
                lower_bounds[row, rank] = np.sqrt(distance)
                if (distance, other) < (distances[row], labels[row]):
                    labels[row] = other
                    distances[row] = distance
        if not np.sqrt(distances[row]) * ROUNDING_MARGIN < lower_bounds[row, last]:
            labels[row] = UNDECIDED
