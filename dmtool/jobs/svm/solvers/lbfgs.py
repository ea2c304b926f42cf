"""Preconditioned L-BFGS (Nocedal, 1980).

Each scorer has a search of its own, but they move in step, so that one pass over the rows serves them all. For the
same reason there is no inner line search: a step that gains too little is shortened, and tried again in the next pass.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from dmtool.engine import Advance, Array
from dmtool.jobs.svm.kernels import HINGE
from dmtool.jobs.svm.solvers.objective import CurvaturePair, Objective, Solution
from dmtool.jobs.svm.solvers.preconditioners import Preconditioner

# The numbers in this module are rules of thumb, unless a comment names their source.

# Without --epochs, a search that never settles ends here.
MAX_EPOCHS = 1000

# Progress is judged over this many passes, since a single one may be spent on a rejected step.
PATIENCE = 5

# A longer history saves passes but takes memory. All the histories may hold about this many values, or 256 MB.
HISTORY_VALUES = 1 << 25
MIN_HISTORY = 3
MAX_HISTORY = 20

# Armijo's condition accepts a step that gains this share of what its slope promised. This is the textbook value.
SUFFICIENT_DECREASE = 1e-4
# A rejected step is shortened by a factor in this range, so that it neither vanishes nor stays nearly the same.
MIN_BACKTRACK = 0.05
MAX_BACKTRACK = 0.5
# Where the objective does not curve, nothing shows how far to go, so the last step is repeated this much longer.
FLAT_STEP_GROWTH = 4


@dataclass(frozen=True)
class _Smoothing:
    """A width over which the hinge's corner is rounded, and a factor on the tolerance at that width."""

    corner_width: float
    tolerance_factor: int


# L-BFGS needs a smooth loss. A very round hinge is quick to minimise, and gives the start for a sharper one. Neither
# is the true hinge, so neither repays full precision.
HINGE_SMOOTHINGS = (
    _Smoothing(corner_width=1.0, tolerance_factor=30),
    _Smoothing(corner_width=0.1, tolerance_factor=3),
)
NO_SMOOTHING = _Smoothing(corner_width=0.0, tolerance_factor=1)


@dataclass(frozen=True)
class _Evaluation:
    """One scorer's objective at some weights, its gradient, and that gradient times the preconditioner."""

    weights: Array
    value: float
    gradient: Array
    preconditioned: Array


@dataclass(frozen=True)
class Lbfgs:
    """The solver, for designs in one feature space.

    Attributes:
        preconditioner: An approximate inverse of the Hessian.
        max_epochs: The most passes that one call may make, or None for the default.
        advance: Is called after each pass, to show progress.
    """

    preconditioner: Preconditioner
    max_epochs: int | None
    advance: Advance

    def minimise(self, objective: Objective, tolerance: float, start: Solution | None = None) -> Solution:
        """Minimise an objective with an L2 penalty.

        Args:
            objective: What to minimise.
            tolerance: The search ends when a few passes together gain less than this share of the objective.
            start: The solution of a similar problem, whose weights and histories the search goes on with. Without
                it, the weights start at zero.
        """
        weights = start.weights if start else np.zeros(objective.shape)
        curve: list[tuple[int, float]] = []
        for smoothing in _smoothings(objective, is_warm_start=start is not None):
            histories = start.histories if start else _empty_histories(weights)
            evaluations = self._evaluate(objective, weights, smoothing)
            searches = [
                _ScorerSearch(evaluation, history)
                for evaluation, history in zip(evaluations, histories, strict=True)
            ]

            totals = [np.sum([evaluation.value for evaluation in evaluations])]
            converged = False
            while not converged and len(curve) < (self.max_epochs or MAX_EPOCHS):
                proposals = np.array([search.proposal() for search in searches])
                trials = self._evaluate(objective, proposals, smoothing)
                for search, trial in zip(searches, trials, strict=True):
                    search.accept_or_backtrack(trial)
                totals.append(sum(search.current.value for search in searches))
                curve.append((len(curve) + 1, float(totals[-1])))
                converged = _has_settled(searches, totals, tolerance * smoothing.tolerance_factor)
                self.advance()
            weights = np.array([search.current.weights for search in searches])
        return Solution(weights, curve, converged, histories)

    def _evaluate(self, objective: Objective, weights: Array, smoothing: _Smoothing) -> list[_Evaluation]:
        """Evaluate every scorer, in one pass over the rows."""
        values, gradients = objective.values_and_gradients(weights, smoothing.corner_width)
        preconditioned = self.preconditioner.apply(gradients)
        return [
            _Evaluation(weights[scorer], values[scorer], gradients[scorer], preconditioned[scorer])
            for scorer in range(len(weights))
        ]


class _ScorerSearch:
    """One scorer's search: where it stands, the step that it will try next, and its latest steps."""

    def __init__(self, start: _Evaluation, history: deque[CurvaturePair]) -> None:
        self.current = start
        self.history = history
        self.step = self._quasi_newton_step()
        # The objective cannot fall below zero, so a first step that promises more than that is too long.
        promised_gain = max(-self.slope(), 1e-300)  # At the minimum itself it is 0.
        self.step *= min(1, start.value / promised_gain)

    def proposal(self) -> Array:
        """Return the weights to evaluate next."""
        return self.current.weights + self.step

    def slope(self) -> float:
        """Return the change in the objective that the gradient predicts for the next step."""
        return float(self.current.gradient @ self.step)

    def accept_or_backtrack(self, trial: _Evaluation) -> None:
        """Move to the evaluated proposal if it gains enough, and otherwise shorten the step."""
        # An overflow makes the value NaN, which fails this test too.
        if trial.value <= self.current.value + SUFFICIENT_DECREASE * self.slope():
            self._accept(trial)
        else:
            self._backtrack(trial)

    def _backtrack(self, trial: _Evaluation) -> None:
        """Shorten the step to the minimum of the parabola that fits both values and the slope."""
        slope = self.slope()
        second_derivative = 2 * (trial.value - self.current.value - slope)
        if 0 < second_derivative < np.inf:
            self.step *= np.clip(-slope / second_derivative, MIN_BACKTRACK, MAX_BACKTRACK)
        else:
            self.step *= MIN_BACKTRACK

    def _accept(self, trial: _Evaluation) -> None:
        """Take the step, remember what it showed of the curvature, and choose the next one."""
        gradient_change = trial.gradient - self.current.gradient
        preconditioned_change = trial.preconditioned - self.current.preconditioned
        curvature = gradient_change @ self.step
        is_curved = curvature > 0 and gradient_change @ preconditioned_change > 0
        if is_curved:
            self.history.append(CurvaturePair(self.step, gradient_change, preconditioned_change, curvature))

        self.current = trial
        if not is_curved and self.slope() < 0:
            self.step = FLAT_STEP_GROWTH * self.step
        else:
            self.step = self._quasi_newton_step()

    def _quasi_newton_step(self) -> Array:
        """Return the step that the two-loop recursion gives, starting from the preconditioner as inverse Hessian.

        The preconditioner is linear. So the first loop updates the gradient and its preconditioned twin side by
        side, and need not apply the preconditioner again.
        """
        gradient = self.current.gradient.copy()
        direction = self.current.preconditioned.copy()
        alphas = []
        for pair in reversed(self.history):
            alpha = pair.step @ gradient / pair.curvature
            gradient -= alpha * pair.gradient_change
            direction -= alpha * pair.preconditioned_change
            alphas.append(alpha)

        if self.history:
            latest = self.history[-1]
            direction *= latest.curvature / (latest.gradient_change @ latest.preconditioned_change)

        for pair, alpha in zip(self.history, reversed(alphas), strict=True):
            beta = pair.gradient_change @ direction / pair.curvature
            direction += (alpha - beta) * pair.step

        if direction @ self.current.gradient > 0:
            return -direction
        # Rounding errors have spoilt the direction, but a step against the preconditioned gradient leads downhill.
        return -self.current.preconditioned


def _smoothings(objective: Objective, is_warm_start: bool) -> tuple[_Smoothing, ...]:
    """Return the versions of the loss to minimise, one after another."""
    if objective.problem.loss != HINGE:
        return (NO_SMOOTHING,)
    if is_warm_start:
        return HINGE_SMOOTHINGS[-1:]
    return HINGE_SMOOTHINGS


def _empty_histories(weights: Array) -> list[deque[CurvaturePair]]:
    """Return a history for each scorer, as long as memory allows. Each entry holds three vectors."""
    length = int(np.clip(HISTORY_VALUES // (3 * weights.size), MIN_HISTORY, MAX_HISTORY))
    return [deque(maxlen=length) for _ in weights]


def _has_settled(searches: list[_ScorerSearch], totals: list[float], tolerance: float) -> bool:
    """Return whether the latest passes gained little, and the next steps promise little.

    `totals` has the objective, summed over the scorers, at the start and after each pass.
    """
    if len(totals) <= PATIENCE:
        return False
    gained = totals[-1 - PATIENCE] - totals[-1]
    promised = -sum(search.slope() for search in searches)
    return bool(max(gained, promised) <= tolerance * totals[-1])
