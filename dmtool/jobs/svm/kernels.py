"""Linear classifiers: their losses, gradients and stochastic steps, one class against the rest.

Rows come as `values`, `indices` and `offsets`, as in a CSR matrix; dense rows have None for `indices`. A row of
`weights` scores one class, and ends with the bias. With two classes there is one row, for the second.
"""

import math
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import prefetch
from dmtool.kernels.jit import f32, inlined, kernel, summing_kernel, summing_step, u64

HINGE, SQUARED_HINGE, LOG = range(3)
BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8
DENSE_SHRINK_ROWS = 16
ROWS_AHEAD, VALUES_PER_CACHE_LINE = 2, 16


@inlined
def loss_and_slope(loss: int, rounding: float, margin: float) -> tuple[float, float]:
    """The hinge's corner is a parabola over a width of `rounding`."""
    short = max(1 - margin, 0.0)
    if loss == SQUARED_HINGE:
        return short * short, -2 * short
    if loss == LOG:
        return max(-margin, 0.0) + math.log1p(math.exp(-abs(margin))), -1 / (1 + math.exp(min(margin, 50.0)))
    if short < rounding:
        return short * short / (2 * rounding), -short / rounding
    return short - rounding / 2, -1.0 if short else 0.0


@inlined
def _sign(label: int, scorer: int, scorers: int) -> float:
    return 1.0 if label == scorer + (scorers == 1) else -1.0


@inlined
def _column(indices: Array | None, start: int, i: int) -> Any:
    if indices is None:
        return u64(i)
    return u64(indices[u64(start + i)])


@summing_step
def _dot(values: Array, indices: Array | None, start: int, end: int, weights: Array) -> Any:
    total = weights.dtype.type(0)
    for i in range(end - start):
        total += values[u64(start + i)] * weights[_column(indices, start, i)]
    return total


@summing_step
def _squared_length(values: Array, start: int, end: int) -> Any:
    total = values.dtype.type(0)
    for at in range(start, end):
        total += values[u64(at)] * values[u64(at)]
    return total


@summing_step
def _add(values: Array, indices: Array | None, start: int, end: int, factor: float, weights: Array) -> None:
    scale = weights.dtype.type(factor)
    for i in range(end - start):
        weights[_column(indices, start, i)] += scale * values[u64(start + i)]
    weights[-1] += scale


@summing_kernel
def add_gradients(
    values: Array, indices: Array | None, offsets: Array, labels: Array, costs: Array, loss: int, rounding: float,
    scores: Array, gradients: Array,
) -> Array:  # fmt: skip
    """Adds each row's gradient, times its cost, and gives the summed losses. Rows past the margin take no work."""
    losses = np.zeros(len(scores))
    for row in range(len(labels)):
        for scorer in range(len(scores)):
            sign = _sign(labels[row], scorer, len(scores))
            value, slope = loss_and_slope(loss, rounding, sign * scores[scorer, row])
            losses[scorer] += costs[row] * value
            if slope * costs[row]:
                _add(
                    values,
                    indices,
                    offsets[row],
                    offsets[row + 1],
                    sign * slope * costs[row],
                    gradients[scorer],
                )
    return losses


@summing_kernel
def sgd_epoch(
    values: Array, indices: Array | None, offsets: Array, labels: Array, costs: Array, loss: int, is_l1: bool,
    order: Array, step: float, penalty_rates: Array, weights: Array,
) -> None:  # fmt: skip
    """Proximal SGD. A weight feels the penalty only in rows that have its column, so rare ones get higher rates."""
    period = DENSE_SHRINK_ROWS if indices is None else 1
    for turn, row in enumerate(order):
        start, end = offsets[row], offsets[row + 1]
        for scorer in range(len(weights)):
            class_weights, sign = weights[scorer], _sign(labels[row], scorer, len(weights))
            margin = sign * (_dot(values, indices, start, end, class_weights) + class_weights[-1])
            slope = loss_and_slope(loss, 0.0, margin)[1]
            if slope * costs[row]:
                # A far-out row is moved no further than it needs, or it would throw the weights off.
                enough = (max(1 - margin, 1.0) if loss == LOG else 1 - margin) / (
                    _squared_length(values, start, end) + 1
                )
                _add(
                    values, indices, start, end, sign * min(-step * slope * costs[row], enough), class_weights
                )
            if turn % period == 0:
                reach = step * min(period, len(order) - turn)
                for i in range(end - start):
                    column = _column(indices, start, i)
                    class_weights[column] = _shrunk(
                        class_weights[column], reach * penalty_rates[column], is_l1
                    )
                class_weights[-1] = _shrunk(class_weights[-1], reach * penalty_rates[-1], is_l1)


@inlined
def _shrunk(weight: float, penalty: float, is_l1: bool) -> float:
    return weight - min(max(weight, -penalty), penalty) if is_l1 else weight / (1 + penalty)


@summing_kernel
def adam_epoch(
    values: Array, indices: Array | None, offsets: Array, labels: Array, costs: Array, loss: int, is_l1: bool,
    order: Array, step: float, penalty_rates: Array, state: Array, taken: int,
) -> None:  # fmt: skip
    """Adam (Kingma and Ba, 2015), on the columns that each row has. `state` is the weights and their two moments."""
    for turn, row in enumerate(order):
        start, end, time = offsets[row], offsets[row + 1], float(min(taken + turn + 1, 50_000))
        rate = step * math.sqrt(1 - BETA_2**time) / (1 - BETA_1**time)
        for scorer in range(state.shape[1]):
            class_weights, first, second = state[0, scorer], state[1, scorer], state[2, scorer]
            sign = _sign(labels[row], scorer, state.shape[1])
            slope = loss_and_slope(
                loss, 0.0, sign * (_dot(values, indices, start, end, class_weights) + class_weights[-1])
            )[1]
            slope *= sign * costs[row]
            for i in range(end - start):
                _adam_step(
                    class_weights,
                    first,
                    second,
                    _column(indices, start, i),
                    slope * values[u64(start + i)],
                    penalty_rates,
                    is_l1,
                    rate,
                )
            _adam_step(
                class_weights, first, second, u64(len(class_weights) - 1), slope, penalty_rates, is_l1, rate
            )


@inlined
def _adam_step(
    class_weights: Array,
    first: Array,
    second: Array,
    at: Any,
    slope: float,
    penalty_rates: Array,
    is_l1: bool,
    rate: float,
) -> None:
    weight = class_weights[at]
    slope += penalty_rates[at] * (math.copysign(weight != 0, weight) if is_l1 else weight)
    first[at] = mean = BETA_1 * first[at] + (1 - BETA_1) * slope
    second[at] = square = BETA_2 * second[at] + (1 - BETA_2) * slope * slope
    class_weights[at] = weight - rate * mean / (math.sqrt(square) + EPSILON)


@summing_kernel
def dual_epoch(
    values: Array, indices: Array, offsets: Array, signs: Array, costs: Array, is_squared: bool, alphas: Array,
    weights: Array, active: Array, lowest_before: float, highest_before: float,
) -> tuple[int, float, float, float]:  # fmt: skip
    """Sets each active row's alpha to its best value, and keeps weights = Σ alpha × sign × row.

    A row at a bound whose gradient lies beyond all of the last epoch's is left out of `active`. Gives how many stay,
    the extremes of the projected gradient, and the dual objective's gain.
    """
    count, lowest, highest, gain = 0, np.inf, -np.inf, 0.0
    for turn in range(len(active)):
        row, later = active[turn], active[min(turn + ROWS_AHEAD, len(active) - 1)]
        for at in range(
            offsets[later], offsets[later + 1], VALUES_PER_CACHE_LINE
        ):  # Shuffled rows lie far apart.
            prefetch(values, at)
            prefetch(indices, at)
        start, end, alpha = offsets[row], offsets[row + 1], alphas[row]
        ridge, most = (0.5 / costs[row], np.inf) if is_squared else (0.0, costs[row])
        gradient = signs[row] * (_dot(values, indices, start, end, weights) + weights[-1]) - 1 + ridge * alpha
        if (alpha == 0 and gradient > highest_before) or (alpha == most and gradient < lowest_before):
            continue
        active[count], count = row, count + 1
        projected = min(gradient, 0.0) if alpha == 0 else max(gradient, 0.0) if alpha == most else gradient
        lowest, highest = min(lowest, projected), max(highest, projected)
        if projected:
            curvature = _squared_length(values, start, end) + 1 + ridge
            alphas[row] = min(max(alpha - gradient / curvature, 0.0), most)
            change = alphas[row] - alpha
            gain -= change * (gradient + change * curvature / 2)
            _add(values, indices, start, end, change * signs[row], weights)
    return count, lowest, highest, gain


@kernel
def row_scores(
    values: Array, indices: Array, offsets: Array, rows: Array, weights: Array, scores: Array
) -> None:
    """For one scorer, without its bias."""
    for place, row in enumerate(rows):
        total = f32(0)
        for at in range(u64(offsets[row]), u64(offsets[row + 1])):
            total += values[at] * weights[u64(indices[at])]
        scores[place] = total
