"""Ridge regressions that learn an event at a time."""

from typing import Any, NamedTuple

from dmtool.engine import Array
from dmtool.kernels.jit import kernel, summing_kernel, summing_step, u64

REFRESH_UPDATES = 4096


class Ridge(NamedTuple):
    """Ridge regressions, one to each first index: M, b, and the cached M⁻¹ and M⁻¹b."""

    gram: Array
    moment: Array
    inverse: Array
    weights: Array
    updates: Array


@summing_kernel
def update(ridge: Ridge, which: int, x: Array, target: float, weight: float, y: Array) -> float:
    """M += weight·xxᵀ and b += weight·target·x, with M⁻¹ by Sherman and Morrison.

    Leaves the old M⁻¹x in `y`, and gives 1 + weight·x·y.
    """
    size, model, spread, error = len(x), u64(which), 1.0, target
    for i in range(size):
        y[i] = 0
    for i in range(size):
        value = x[i]
        if value != 0:
            error -= ridge.weights[model, i] * value
            ridge.moment[model, i] += weight * target * value
            for j in range(size):
                y[j] += value * ridge.inverse[model, i, j]
            for j in range(size):
                ridge.gram[model, i, j] += weight * value * x[j]
    for i in range(size):
        spread += weight * x[i] * y[i]
    for i in range(size):
        step = weight / spread * y[i]
        ridge.weights[model, i] += step * error
        for j in range(size):
            ridge.inverse[model, i, j] -= step * y[j]
    ridge.updates[model] += 1
    if ridge.updates[model] % REFRESH_UPDATES == 0 or spread > 1e6:  # Before rounding errors can add up.
        _invert(ridge.gram[model], ridge.inverse[model])
        for i in range(size):
            ridge.weights[model, i] = row_times(ridge.inverse, model, i, ridge.moment[model])
    return spread


@summing_step
def row_times(matrices: Array, which: Any, row: int, vector: Array) -> float:
    total = 0.0
    for j in range(len(vector)):
        total += matrices[which, u64(row), j] * vector[j]
    return total


@kernel
def _invert(matrix: Array, inverse: Array) -> None:
    """Gauss-Jordan. The matrix is the identity plus squares, so no pivot is under 1."""
    size = len(matrix)
    for i in range(size):
        for j in range(size):
            inverse[i, j] = matrix[i, j]
    for pivot in range(size):
        scale, inverse[pivot, pivot] = 1 / max(inverse[pivot, pivot], 1.0), 1
        for j in range(size):
            inverse[pivot, j] *= scale
        for i in range(size):
            if i != pivot:
                factor, inverse[i, pivot] = inverse[i, pivot], 0
                for j in range(size):
                    inverse[i, j] -= factor * inverse[pivot, j]
