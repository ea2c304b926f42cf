"""Preconditioned L-BFGS. Each class has its own search, and one pass over the data serves them all."""

import itertools
from collections import deque
from collections.abc import Callable

import numpy as np

from dmtool.engine import Advance, Array
from dmtool.jobs.svm.kernels import HINGE
from dmtool.jobs.svm.objective import Objective, Solution

MAX_EPOCHS = 1000
HISTORY_VALUES = 1 << 25
PATIENCE = 5
# L-BFGS needs a smooth loss, and a rounder corner gives a quick start. The rounder it is, the less precision pays.
HINGE_ROUNDINGS = {1.0: 30, 0.1: 3}

History = deque[tuple[Array, Array, Array, float]]


class _Search:
    """One class's state. A step is taken if it gains enough, and else shortened for the next pass."""

    def __init__(
        self, weights: Array, value: float, gradient: Array, preconditioned: Array, history: History
    ) -> None:
        self.weights, self.value, self.gradient, self.preconditioned = (
            weights,
            value,
            gradient,
            preconditioned,
        )
        self.history = history
        self.step = self._direction()
        # The objective cannot fall below zero.
        self.step *= min(1, value / max(float(-self.step @ gradient), 1e-300))

    def observe(self, value: float, gradient: Array, preconditioned: Array) -> None:
        slope = self.gradient @ self.step
        if not value <= self.value + 1e-4 * slope:
            bend = 2 * (value - self.value - slope)
            self.step *= np.clip(-slope / bend, 0.05, 0.5) if 0 < bend < np.inf else 0.05
            return
        change = gradient - self.gradient
        if (curvature := change @ self.step) > 0 and change @ (preconditioned - self.preconditioned) > 0:
            self.history.append((self.step, change, preconditioned - self.preconditioned, curvature))
            is_flat = False
        else:
            is_flat = True
        self.weights, self.value, self.gradient, self.preconditioned = (
            self.weights + self.step,
            value,
            gradient,
            preconditioned,
        )
        self.step = 4 * self.step if is_flat and gradient @ self.step < 0 else self._direction()

    def _direction(self) -> Array:
        """The two-loop recursion. The preconditioner is linear, so its results are combined, not made anew."""
        plain, preconditioned, shares = self.gradient.copy(), self.preconditioned.copy(), []
        for step, change, preconditioned_change, curvature in reversed(self.history):
            shares.append(step @ plain / curvature)
            plain -= shares[-1] * change
            preconditioned -= shares[-1] * preconditioned_change
        if self.history:
            _, change, preconditioned_change, curvature = self.history[-1]
            preconditioned *= curvature / (change @ preconditioned_change)
        for step, change, _, curvature in self.history:
            preconditioned += (shares.pop() - change @ preconditioned / curvature) * step
        return -preconditioned if preconditioned @ self.gradient > 0 else -self.preconditioned


def lbfgs(
    objective: Objective,
    precondition: Callable[[Array], Array],
    tolerance: float,
    epochs: int | None,
    advance: Advance,
    start: Solution | None = None,
) -> Solution:
    """Stops when a few passes together gain less than `tolerance` of the objective."""
    weights, settled = start.weights if start else np.zeros(objective.shape), False
    curve: list[tuple[int, float]] = []
    memory = int(np.clip(HISTORY_VALUES // (3 * weights.size), 3, 20))
    roundings = tuple(HINGE_ROUNDINGS) if objective.problem.loss == HINGE else (0.0,)
    for rounding in roundings[-1:] if start else roundings:
        values, gradients = objective(weights, rounding)
        histories = start.histories if start else [History(maxlen=memory) for _ in weights]
        states = zip(weights, values, gradients, precondition(gradients), histories, strict=True)
        searches = list(itertools.starmap(_Search, states))
        totals, settled = [values.sum()], False
        enough = tolerance * HINGE_ROUNDINGS.get(rounding, 1)
        while not settled and len(curve) < (epochs or MAX_EPOCHS):
            values, gradients = objective(
                np.array([search.weights + search.step for search in searches]), rounding
            )
            for search, *found in zip(searches, values, gradients, precondition(gradients), strict=True):
                search.observe(*found)
            totals.append(sum(search.value for search in searches))
            curve.append((len(curve) + 1, float(totals[-1])))
            promised = -sum(search.gradient @ search.step for search in searches)
            gained = totals[-1 - PATIENCE] - totals[-1] if len(totals) > PATIENCE else np.inf
            settled = bool(max(gained, promised) <= enough * totals[-1])
            advance()
        weights = np.array([search.weights for search in searches])
    return Solution(weights, curve, settled, histories)
