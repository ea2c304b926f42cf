"""The hot loops of k-means. A cluster is kept as the float64 sum and the total weight of its points."""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.distances import squared_distance
from dmtool.kernels.jit import i64, inlined, kernel, read_only, summing_kernel

# A point is alone in its cluster if the cluster's size is at most this many times its weight. It then stays.
MAX_SIZE_RATIO_IF_ALONE = 1 + 1e-9

# A point moves only if the price of joining is below this share of the price of staying, so that rounding cannot
# swing it to and fro. `_price` defines both.
MAX_PRICE_RATIO = 1 - 1e-6

# A sparse distance is a difference of squares, and errs by about this share of the row's squared length.
SPARSE_ROUNDING = 1e-12


class DenseTotals(NamedTuple):
    """The state of k clusters of dense points.

    Attributes:
        means: The k × d means, in the points' precision.
        sums: The k × d weighted sums of the points.
        sizes: Each cluster's total weight.
        resultants: The length of each cluster's sum of rows, if the centres are spherical. Otherwise it is empty.
    """

    means: Array
    sums: Array
    sizes: Array
    resultants: Array


class SparseTotals(NamedTuple):
    """The state of k clusters of sparse rows. `sparse/points.py` explains light and heavy columns.

    Attributes:
        light_sums: The d × k weighted sums, with zeros for the heavy columns. One feature's sums lie together.
        heavy_sums: The k × h weighted sums of the heavy columns.
        sizes: Each cluster's total weight.
        light_norms: The squared length of each cluster's light sum.
        resultants: The length of each cluster's sum of rows, if the centres are spherical. Otherwise it is empty.
    """

    light_sums: Array
    heavy_sums: Array
    sizes: Array
    light_norms: Array
    resultants: Array


class SweptRows(NamedTuple):
    """Sparse rows as a kernel takes them: the light columns in CSR form, and the heavy ones as an n × h array."""

    values: Array
    indices: Array
    offsets: Array
    heavy: Array


def cluster_sums(points: Array, weights: Array, labels: Array, k: int) -> tuple[Array, Array]:
    """Return the k × d weighted sums and the k sizes of the clusters, for points in memory."""
    dimensions = points.shape[1]
    sums = np.zeros((k, dimensions))
    sizes = np.zeros(k)
    origin = np.zeros(dimensions)
    add_to_clusters(read_only(points), read_only(origin), read_only(weights), labels, sums, sizes)
    return sums, sizes


def cluster_means(sums: Array, sizes: Array, if_empty: Array) -> Array:
    """Return each cluster's mean in the dtype of `if_empty`, whose row an empty cluster keeps."""
    return np.divide(sums, sizes[:, None], out=if_empty.copy(), where=sizes[:, None] > 0, casting="unsafe")


@summing_kernel
def add_to_clusters(
    rows: Array, origin: Array, weights: Array, labels: Array, sums: Array, sizes: Array
) -> None:
    """Add each weighted row, less the origin, to its cluster's sum, and its weight to the cluster's size."""
    for row in range(len(rows)):
        total = sums[labels[row]]
        weight = weights[row]
        sizes[labels[row]] += weight
        for i in range(len(total)):
            total[i] += weight * (rows[row, i] - origin[i])


@summing_kernel
def best_trial(table: Array, weights: Array, closest: Array) -> int:
    """Return the trial centre that would leave the least cost, and lower `closest` as if it were added.

    Args:
        table: The squared distances, with a row for each trial and a column for each point.
        weights: The points' weights.
        closest: Each point's squared distance to the nearest centre so far.
    """
    best = 0
    least_cost = np.inf
    for trial in range(len(table)):
        cost = 0.0
        for point in range(len(closest)):
            cost += weights[point] * min(closest[point], table[trial, point])
        if cost < least_cost:
            best = trial
            least_cost = cost
    for point in range(len(closest)):
        closest[point] = min(closest[point], table[best, point])
    return best


@inlined
def _new_resultant(resultant: float, size: float, weight: float, distance: float) -> float:
    """Return the length of a cluster's sum once a row of length 1 joins, at this squared distance from its mean.

    With a negative weight, the row leaves. For a sum s of size W, and a row x of weight w at the squared distance d²
    from s/W, this uses |s + w·x|² = (W + w)·(|s|²/W + w) - W·w·d².
    """
    square = (size + weight) * (resultant * resultant / size + weight) - size * weight * distance
    return np.sqrt(max(square, 0.0))


@inlined
def _price(distance: float, weight: float, cluster: int, sizes: Array, resultants: Array) -> float:
    """Return what a point adds to a cluster's cost, for each unit of its weight w.

    Unlike Lloyd's step, this counts the shift of the mean. At the squared distance d² from the mean of a cluster of
    size W, the price of joining is W/(W + w)·d². For the point's own cluster, pass -w, which gives the price of
    staying, W/(W - w)·d².

    A spherical cluster costs 2·(W - resultant) in all, so there the price follows from the change in the resultant.
    """
    size = sizes[cluster]
    if len(resultants) == 0 or size == 0:
        return distance * size / (size + weight)
    growth = _new_resultant(resultants[cluster], size, weight, distance) - resultants[cluster]
    return 2 - 2 * growth / weight


@kernel
def dense_sweep(
    points: Array, weights: Array, candidates: Array, labels: Array, totals: DenseTotals, is_dry_run: bool
) -> float:
    """Move each point to the candidate cluster that lowers the cost most, and return the total gain.

    Args:
        points: An n × d array.
        weights: The points' weights.
        candidates: An n × c array of the clusters that each point may move to.
        labels: Each point's cluster. It is updated.
        totals: The state of all the clusters. It is updated after each move.
        is_dry_run: Change the labels alone, so that each point chooses as if it were the only one to move.
    """
    means, sums, sizes, resultants = totals
    gain = 0.0
    for row in range(len(points)):
        point = points[row]
        weight = weights[row]
        current = labels[row]
        if sizes[current] <= weight * MAX_SIZE_RATIO_IF_ALONE:
            continue

        current_distance = squared_distance(point, means[current])
        price_of_staying = _price(current_distance, -weight, current, sizes, resultants)
        best = current
        best_distance = current_distance
        best_price = price_of_staying * MAX_PRICE_RATIO
        for other in candidates[row]:
            if other != current:
                distance = squared_distance(point, means[other])
                price = _price(distance, weight, other, sizes, resultants)
                if price < best_price:
                    best = other
                    best_distance = distance
                    best_price = price

        labels[row] = best
        if best == current or is_dry_run:
            continue

        gain += weight * (price_of_staying - best_price)
        leaving = (current, -weight, current_distance)
        joining = (best, weight, best_distance)
        for cluster, change, distance in (leaving, joining):
            if len(resultants):
                if sizes[cluster]:
                    resultants[cluster] = _new_resultant(
                        resultants[cluster], sizes[cluster], change, distance
                    )
                else:
                    resultants[cluster] = change
            sizes[cluster] += change
            total = sums[cluster]
            mean = means[cluster]
            inverse_size = 1 / sizes[cluster]
            for i in range(len(point)):
                total[i] += change * point[i]
                mean[i] = total[i] * inverse_size
    return gain


@summing_kernel
def sparse_sweep(
    rows: SweptRows, weights: Array, labels: Array, totals: SparseTotals, is_dry_run: bool
) -> float:
    """Move each sparse row to whichever cluster lowers the cost most, and return the total gain.

    The arguments are as for `dense_sweep`. A row takes work in proportion to its values times k, however wide it is.
    """
    values, indices, offsets, heavy = rows
    light_sums, heavy_sums, sizes, light_norms, resultants = totals
    products = np.empty(len(sizes))
    distances = np.empty(len(sizes))
    prices = np.empty(len(sizes))
    inverse_sizes = np.zeros(len(sizes))  # It stays 0 for an empty cluster.
    for cluster in range(len(sizes)):
        if sizes[cluster]:
            inverse_sizes[cluster] = 1 / sizes[cluster]
    gain = 0.0
    for row in range(len(labels)):
        weight = weights[row]
        current = i64(labels[row])
        norm = 0.0
        if sizes[current] <= weight * MAX_SIZE_RATIO_IF_ALONE:
            continue

        # Multiply the row by every cluster's sum.
        for cluster in range(len(sizes)):
            products[cluster] = 0
        for position in range(offsets[row], offsets[row + 1]):
            value = values[position]
            feature_sums = light_sums[indices[position]]
            norm += value * value
            for cluster in range(len(sizes)):
                products[cluster] += value * feature_sums[cluster]

        # Price every cluster. Each of these loops does one simple thing, so that it vectorises.
        for cluster in range(len(sizes)):
            inverse_size = inverse_sizes[cluster]
            distance = norm - (2 * products[cluster] - light_norms[cluster] * inverse_size) * inverse_size
            distances[cluster] = max(distance, 0.0)
        for i in range(heavy.shape[1]):
            for cluster in range(len(sizes)):
                distances[cluster] += (heavy[row, i] - heavy_sums[cluster, i] * inverse_sizes[cluster]) ** 2
        price_of_staying = _price(distances[current], -weight, current, sizes, resultants)
        price_to_beat = price_of_staying * MAX_PRICE_RATIO - SPARSE_ROUNDING * norm
        cheaper_clusters = 0
        for cluster in range(len(sizes)):
            prices[cluster] = _price(distances[cluster], weight, cluster, sizes, resultants)
            cheaper_clusters += (prices[cluster] < price_to_beat) & (cluster != current)
        if not cheaper_clusters:
            continue

        # Move the row.
        prices[current] = np.inf
        best = i64(prices.argmin())
        labels[row] = best
        gain += weight * (price_of_staying - prices[best])
        if not is_dry_run:
            for cluster, change in ((current, -weight), (best, weight)):
                sizes[cluster] += change
                inverse_sizes[cluster] = 1 / sizes[cluster]
                new_norm = light_norms[cluster] + change * (2 * products[cluster] + change * norm)
                light_norms[cluster] = max(new_norm, 0.0)
                if len(resultants):
                    resultants[cluster] = np.sqrt(light_norms[cluster])
                for position in range(offsets[row], offsets[row + 1]):
                    light_sums[indices[position], cluster] += change * values[position]
                for i in range(heavy.shape[1]):
                    heavy_sums[cluster, i] += change * heavy[row, i]
    return gain
