"""Each cluster's best split in two. `offsets` are points less their cluster's mean."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import f64, inlined, kernel, summing_step

BINS = 64
POWER_STEPS = 3


@kernel
def split_clusters(offsets: Array, weights: Array, starts: Array, gains: Array, is_split_off: Array) -> None:
    """Cuts each cluster across its longest axis, where that gains most."""
    axis, factors, bins = (
        np.empty(offsets.shape[1], offsets.dtype),
        np.empty(len(offsets)),
        np.empty((BINS, 2)),
    )
    for cluster in range(len(gains)):
        first, last = starts[cluster], starts[cluster + 1]
        own, weight, along = offsets[first:last], weights[first:last], factors[first:last]
        costliest = _costliest(own, weight)
        for step in range(POWER_STEPS + 1):
            for row in range(len(own)):
                along[row] = along[row] * weight[row] if step else f64(row == costliest)
            _set_direction(own, along, axis)
            _project(own, axis, along)
        spread = _best_cut(along, weight, bins, is_split_off[first:last])
        for row in range(len(own)):
            along[row] = weight[row] * is_split_off[first + row]
        gains[cluster] = _set_direction(own, along, axis) ** 2 * spread


@summing_step
def _costliest(offsets: Array, weights: Array) -> int:
    costliest, most = 0, 0.0
    for row in range(len(offsets)):
        length = offsets.dtype.type(0)
        for i in range(offsets.shape[1]):
            length += offsets[row, i] * offsets[row, i]
        if weights[row] * length > most:
            costliest, most = row, weights[row] * length
    return costliest


@summing_step
def _project(offsets: Array, axis: Array, along: Array) -> None:
    for row in range(len(offsets)):
        total = offsets.dtype.type(0)
        for i in range(len(axis)):
            total += offsets[row, i] * axis[i]
        along[row] = total


@summing_step
def _set_direction(offsets: Array, factors: Array, axis: Array) -> float:
    """Turns `axis` along the rows' weighted sum, and gives that sum's length."""
    largest, length = 1e-300, 0.0
    for factor in factors:
        largest = max(largest, abs(factor))
    for i in range(len(axis)):
        axis[i] = 0
    for row in range(len(offsets)):
        share = axis.dtype.type(factors[row] / largest)
        for i in range(len(axis)):
            axis[i] += share * offsets[row, i]
    for i in range(len(axis)):
        length += f64(axis[i]) * f64(axis[i])
    for i in range(len(axis)):
        axis[i] /= max(np.sqrt(length), 1e-300)
    return np.sqrt(length) * largest


@inlined
def _best_cut(along: Array, weights: Array, bins: Array, is_left: Array) -> float:
    """Marks one side. Gives 1/left + 1/right of their sizes, or 0 if there is no cut."""
    low, high, size = np.inf, -np.inf, 0.0
    for row in range(len(along)):
        low, high, size = min(low, along[row]), max(high, along[row]), size + weights[row]
    if not high > low:
        return 0.0
    for place in range(BINS):
        bins[place, 0] = bins[place, 1] = 0
    for row in range(len(along)):
        place = int((along[row] - low) / (high - low) * (BINS - 0.5))
        bins[place, 0] += weights[row]
        bins[place, 1] += weights[row] * along[row]
        along[row] = place
    left, moment, most, cut, spread = 0.0, 0.0, 0.0, 0, 0.0
    for place in range(BINS - 1):
        left, moment = left + bins[place, 0], moment + bins[place, 1]
        factor = 1 / left + 1 / max(size - left, 1e-12 * size)
        if moment * moment * factor > most:
            most, cut, spread = moment * moment * factor, place, factor
    for row in range(len(along)):
        is_left[row] = along[row] <= cut
    return spread
