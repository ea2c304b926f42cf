"""Each cluster's best split in two. A *residual* is a point less its cluster's mean."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import f64, inlined, kernel, summing_step

# A cut is sought between this many even bins along the axis, which spares sorting the points.
BINS = 64

# A rough axis will do, since Hartigan's moves mend the cut afterwards.
POWER_STEPS = 3

# This stands in for a divisor of 0.
TINY = 1e-300


@kernel
def split_clusters(
    residuals: Array, weights: Array, starts: Array, gains: Array, is_split_off: Array
) -> None:
    """Cut each cluster across its principal axis, at the place where that gains most.

    Args:
        residuals: An n × d array, in order of cluster.
        weights: The points' weights.
        starts: Where each cluster starts among the points, and where the last one ends.
        gains: Receives the cost that each cluster's split saves.
        is_split_off: Receives which side of its cluster's cut each point is on.
    """
    axis = np.empty(residuals.shape[1], residuals.dtype)
    all_scores = np.empty(len(residuals))
    bins = np.empty((BINS, 2))
    for cluster in range(len(gains)):
        start = starts[cluster]
        stop = starts[cluster + 1]
        members = residuals[start:stop]
        member_weights = weights[start:stop]
        # One array serves two ends: `_set_axis` reads each point's factor from it, and `_project` overwrites that
        # with the point's position along the axis.
        scores = all_scores[start:stop]

        # Find the axis by power iteration, starting from the direction of the costliest point.
        costliest = _costliest(members, member_weights)
        for step in range(POWER_STEPS + 1):
            for row in range(len(members)):
                if step > 0:
                    scores[row] *= member_weights[row]
                elif row == costliest:
                    scores[row] = 1.0
                else:
                    scores[row] = 0.0
            _set_axis(members, scores, axis)
            _project(members, axis, scores)

        # A split gains |the sum of one side's residuals|² · (1/left + 1/right), in all dimensions together.
        inverse_sizes = _best_cut(scores, member_weights, bins, is_split_off[start:stop])
        # With these factors, `_set_axis` returns the length of that sum. The axis is no longer needed.
        for row in range(len(members)):
            scores[row] = member_weights[row] if is_split_off[start + row] else 0.0
        gains[cluster] = _set_axis(members, scores, axis) ** 2 * inverse_sizes


@summing_step
def _costliest(residuals: Array, weights: Array) -> int:
    """Return the position of the point that adds most to the cost."""
    costliest = 0
    highest_cost = 0.0
    for row in range(len(residuals)):
        norm = residuals.dtype.type(0)
        for i in range(residuals.shape[1]):
            norm += residuals[row, i] * residuals[row, i]
        if weights[row] * norm > highest_cost:
            costliest = row
            highest_cost = weights[row] * norm
    return costliest


@summing_step
def _project(residuals: Array, axis: Array, positions: Array) -> None:
    """Write each residual's position along the axis."""
    for row in range(len(residuals)):
        total = residuals.dtype.type(0)
        for i in range(len(axis)):
            total += residuals[row, i] * axis[i]
        positions[row] = total


@summing_step
def _set_axis(residuals: Array, factors: Array, axis: Array) -> float:
    """Make `axis` the direction of the sum of each residual times its factor, and return that sum's length."""
    # The factors are scaled to at most 1, so that the sum cannot overflow in float32.
    largest = TINY
    norm = 0.0
    for factor in factors:
        largest = max(largest, abs(factor))
    for i in range(len(axis)):
        axis[i] = 0
    for row in range(len(residuals)):
        scaled_factor = axis.dtype.type(factors[row] / largest)
        for i in range(len(axis)):
            axis[i] += scaled_factor * residuals[row, i]
    for i in range(len(axis)):
        norm += f64(axis[i]) * f64(axis[i])
    for i in range(len(axis)):
        axis[i] /= max(np.sqrt(norm), TINY)
    return np.sqrt(norm) * largest


@inlined
def _best_cut(positions: Array, weights: Array, bins: Array, is_left: Array) -> float:
    """Mark the points left of the best cut. Return 1/left + 1/right of the sides' sizes, or 0 if there is no cut.

    Each position is overwritten with the number of its bin. `bins` is room for each bin's total weight, in column 0,
    and for its moment, which is the weighted sum of its positions, in column 1.
    """
    low = np.inf
    high = -np.inf
    size = 0.0
    for row in range(len(positions)):
        low = min(low, positions[row])
        high = max(high, positions[row])
        size += weights[row]
    if not high > low:
        return 0.0

    for number in range(BINS):
        bins[number, 0] = 0
        bins[number, 1] = 0
    for row in range(len(positions)):
        # Half a bin less keeps the highest position within the last bin.
        number = int((positions[row] - low) / (high - low) * (BINS - 0.5))
        bins[number, 0] += weights[row]
        bins[number, 1] += weights[row] * positions[row]
        positions[row] = number

    left_size = 0.0
    left_moment = 0.0
    best_gain = 0.0
    best_bin = 0
    best_inverse_sizes = 0.0
    for number in range(BINS - 1):
        left_size += bins[number, 0]
        left_moment += bins[number, 1]
        right_size = max(size - left_size, 1e-12 * size)  # Rounding must not make it 0 or less.
        inverse_sizes = 1 / left_size + 1 / right_size
        gain = left_moment * left_moment * inverse_sizes
        if gain > best_gain:
            best_gain = gain
            best_bin = number
            best_inverse_sizes = inverse_sizes

    for row in range(len(positions)):
        is_left[row] = positions[row] <= best_bin
    return best_inverse_sizes
