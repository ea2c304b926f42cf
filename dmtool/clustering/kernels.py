"""The steps of k-means. A cluster is the float64 sum and total weight of its points."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.distances import squared_distance
from dmtool.kernels.jit import kernel, summing_kernel


@summing_kernel
def add_to_clusters(
    rows: Array, origin: Array, weights: Array, labels: Array, sums: Array, sizes: Array
) -> None:
    for row in range(len(rows)):
        total, weight = sums[labels[row]], weights[row]
        sizes[labels[row]] += weight
        for i in range(len(total)):
            total[i] += weight * (rows[row, i] - origin[i])


@summing_kernel
def best_trial(table: Array, weights: Array, closest: Array) -> int:
    """The trial centre that would leave the least cost. Lowers `closest` to match."""
    best, least = 0, np.inf
    for trial in range(len(table)):
        cost = 0.0
        for point in range(len(closest)):
            cost += weights[point] * min(closest[point], table[trial, point])
        if cost < least:
            best, least = trial, cost
    for point in range(len(closest)):
        closest[point] = min(closest[point], table[best, point])
    return best


@kernel
def hartigan_sweep(
    points: Array, weights: Array, candidates: Array, labels: Array, centres: Array, sums: Array, sizes: Array
) -> float:
    """Moves each point to the candidate cluster that lowers the cost most, and gives the total gain.

    Unlike Lloyd's step, it counts the shift of both means: a point of weight w costs w·W/(W - w)·d² where it
    is, and w·W/(W + w)·d² where it could go.
    """
    gain = 0.0
    for row in range(len(points)):
        point, weight, home = points[row], weights[row], labels[row]
        if sizes[home] <= weight * (1 + 1e-9):
            continue
        staying = squared_distance(point, centres[home]) * sizes[home] / (sizes[home] - weight)
        best, least = home, staying * (1 - 1e-6)  # Rounding must not swing a point to and fro.
        for other in candidates[row]:
            if other != home:
                moving = squared_distance(point, centres[other]) * sizes[other] / (sizes[other] + weight)
                if moving < least:
                    best, least = other, moving
        if best != home:
            labels[row] = best
            gain += weight * (staying - least)
            for cluster, change in ((home, -weight), (best, weight)):
                sizes[cluster] += change
                total, centre, share = sums[cluster], centres[cluster], 1 / sizes[cluster]
                for i in range(len(point)):
                    total[i] += change * point[i]
                    centre[i] = total[i] * share
    return gain
