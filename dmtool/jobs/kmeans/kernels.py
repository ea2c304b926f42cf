"""The bounds that spare Lloyd's steps most of their distances (Hamerly 2010, Drake and Hamerly 2012)."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.distances import squared_distance
from dmtool.kernels.jit import kernel

SAFETY = 1 + 1e-9


@kernel
def follow_centres(
    rows: Array, centres: Array, shifts: Array, farthest: float, labels: Array, distances: Array, candidates: Array,
    floors: Array,
) -> None:  # fmt: skip
    """Loosens each row's bounds by how far the centres moved, and measures only where they then overlap.

    `distances` are upper bounds. A row that needs all the centres gets the label -1.
    """
    last = floors.shape[1] - 1
    for row in range(len(rows)):
        home = labels[row]
        floors[row, last] -= farthest
        reach, least = np.sqrt(distances[row]) + shifts[home], floors[row, last]
        for place in range(last):
            floors[row, place] -= shifts[candidates[row, place]]
            if candidates[row, place] != home:
                least = min(least, floors[row, place])
        distances[row] = reach * reach
        if reach * SAFETY < least:
            continue
        distances[row] = squared_distance(rows[row], centres[home])
        for place in range(last):
            other = candidates[row, place]
            if other != home and not np.sqrt(distances[row]) * SAFETY < floors[row, place]:
                distance = squared_distance(rows[row], centres[other])
                floors[row, place] = np.sqrt(distance)
                if (distance, other) < (distances[row], labels[row]):
                    labels[row], distances[row] = other, distance
        if not np.sqrt(distances[row]) * SAFETY < floors[row, last]:
            labels[row] = -1
