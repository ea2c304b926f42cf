"""The steps of k-means. A cluster is the float64 sum and total weight of its points."""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.distances import squared_distance
from dmtool.kernels.jit import i64, inlined, kernel, read_only, summing_kernel


class Totals(NamedTuple):
    means: Array  # In the points' precision.
    sums: Array
    sizes: Array
    resultants: Array  # The length of each cluster's sum of rows. Empty unless the centres are spherical.


class SparseTotals(NamedTuple):
    sums: Array  # A column a cluster, with zeros for the heavy features.
    heavy_sums: Array  # A row a cluster.
    sizes: Array
    squares: Array  # The squared lengths of `sums`.
    resultants: Array


def sums_of(points: Array, weights: Array, labels: Array, k: int) -> tuple[Array, Array]:
    """Of points in memory: each cluster's sum and size."""
    sums, sizes = np.zeros((k, points.shape[1])), np.zeros(k)
    add_to_clusters(
        read_only(points), read_only(np.zeros(points.shape[1])), read_only(weights), labels, sums, sizes
    )
    return sums, sizes


def means_of(sums: Array, sizes: Array, otherwise: Array) -> Array:
    return np.divide(sums, sizes[:, None], out=otherwise.copy(), where=sizes[:, None] > 0, casting="unsafe")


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


@inlined
def _new_resultant(resultant: float, size: float, weight: float, distance: float) -> float:
    """Once a row of length 1 joins, at this squared distance from the mean. It leaves if its weight is negative."""
    return np.sqrt(
        max((size + weight) * (resultant * resultant / size + weight) - size * weight * distance, 0.0)
    )


@inlined
def _price(distance: float, weight: float, cluster: int, sizes: Array, resultants: Array) -> float:
    """What a point adds to a cluster's cost, for each unit of its weight w.

    Unlike Lloyd's step, it counts the shift of the mean: W/(W + w)·d² to join, and W/(W - w)·d² to stay.
    """
    size = sizes[cluster]
    if not (len(resultants) and size):
        return distance * size / (size + weight)
    return (
        2 - 2 * (_new_resultant(resultants[cluster], size, weight, distance) - resultants[cluster]) / weight
    )


@kernel
def hartigan_sweep(
    points: Array, weights: Array, candidates: Array, labels: Array, totals: Totals, is_dry_run: bool
) -> float:
    """Moves each point to the candidate cluster that lowers the cost most, and gives the total gain.

    A dry run changes the labels alone, so each point chooses as if it were the only one to move.
    """
    means, sums, sizes, resultants = totals
    gain = 0.0
    for row in range(len(points)):
        point, weight, home = points[row], weights[row], labels[row]
        if sizes[home] <= weight * (1 + 1e-9):
            continue
        home_distance = best_distance = squared_distance(point, means[home])
        staying = _price(home_distance, -weight, home, sizes, resultants)
        best, least = home, staying * (1 - 1e-6)  # Rounding must not swing a point to and fro.
        for other in candidates[row]:
            if other != home:
                distance = squared_distance(point, means[other])
                moving = _price(distance, weight, other, sizes, resultants)
                if moving < least:
                    best, least, best_distance = other, moving, distance
        labels[row] = best
        if best != home and not is_dry_run:
            gain += weight * (staying - least)
            for cluster, change, distance in ((home, -weight, home_distance), (best, weight, best_distance)):
                if len(resultants):
                    before, size = resultants[cluster], sizes[cluster]
                    resultants[cluster] = _new_resultant(before, size, change, distance) if size else change
                sizes[cluster] += change
                total, mean, share = sums[cluster], means[cluster], 1 / sizes[cluster]
                for i in range(len(point)):
                    total[i] += change * point[i]
                    mean[i] = total[i] * share
    return gain


@summing_kernel
def sparse_sweep(
    values: Array, indices: Array, offsets: Array, heavy: Array, weights: Array, labels: Array, totals: SparseTotals,
    is_dry_run: bool,
) -> float:  # fmt: skip
    """The same for sparse rows, among all clusters."""
    sums, heavy_sums, sizes, squares, resultants = totals
    products, gain = np.empty(len(sizes)), 0.0
    for row in range(len(labels)):
        weight, home, norm = weights[row], i64(labels[row]), 0.0
        if sizes[home] <= weight * (1 + 1e-9):
            continue
        for cluster in range(len(sizes)):
            products[cluster] = 0
        for at in range(offsets[row], offsets[row + 1]):
            value, column = values[at], sums[indices[at]]
            norm += value * value
            for cluster in range(len(sizes)):
                products[cluster] += value * column[cluster]
        best, least, staying = home, np.inf, 0.0
        for cluster in range(len(sizes)):
            share = 1 / sizes[cluster] if sizes[cluster] else 0.0
            distance = max(norm - (2 * products[cluster] - squares[cluster] * share) * share, 0.0)
            for i in range(heavy.shape[1]):
                distance += (heavy[row, i] - heavy_sums[cluster, i] * share) ** 2
            price = _price(distance, -weight if cluster == home else weight, cluster, sizes, resultants)
            if cluster == home:
                staying = price
            elif price < least:
                best, least = cluster, price
        if not least < staying * (1 - 1e-6) - 1e-12 * norm:
            continue
        labels[row] = best
        gain += weight * (staying - least)
        if not is_dry_run:
            for cluster, change in ((home, -weight), (best, weight)):
                sizes[cluster] += change
                squares[cluster] = max(
                    squares[cluster] + change * (2 * products[cluster] + change * norm), 0.0
                )
                if len(resultants):
                    resultants[cluster] = np.sqrt(squares[cluster])
                for at in range(offsets[row], offsets[row + 1]):
                    sums[indices[at], cluster] += change * values[at]
                for i in range(heavy.shape[1]):
                    heavy_sums[cluster, i] += change * heavy[row, i]
    return gain
