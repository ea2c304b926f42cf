"""Parallel SGD and Adam, by iterative parameter mixing (McDonald, Hall and Mann, 2010).

In each round, every mapper trains a copy of the weights on its part of the rows, and the reducer averages the copies.
"""

import math
from dataclasses import dataclass

import numpy as np

from dmtool.engine import Advance, Array, Stored, add, task_count
from dmtool.jobs.svm.design import Design, DesignChunk
from dmtool.jobs.svm.kernels import adam_epoch, sgd_epoch
from dmtool.jobs.svm.linalg import csr_arrays, is_dense, squared_norms
from dmtool.jobs.svm.solvers.objective import Objective, Problem, Solution

# This is the default of Kingma and Ba (2015). The other numbers in this module are rules of thumb.
ADAM_FIRST_STEP = 1e-3

# In regression every row pulls at the weights to the end, so plain steps start this many times shorter.
REGRESSION_STEP_DIVISOR = 16

# A mapper takes about this many steps in a round, so that a round repays its averaging and its evaluation.
STEPS_PER_ROUND = 40_000
# An average of many copies moves no further than one copy does. So a mapper is added for every MIN_MAPPER_ROWS rows
# only until there are FEW_MAPPERS. After that, each must have rows enough to fill its round with one epoch.
FEW_MAPPERS = 8
MIN_MAPPER_ROWS = 10_000
# Very large inputs get as many mappers as it takes to give none more rows than this.
MAX_MAPPER_ROWS = 1_000_000

# A run of a given number of epochs is cut into about this many rounds, if it can be, so that its step can adapt.
MIN_ROUNDS = 20
# Without --epochs, a run that never settles ends after this many rounds.
MAX_ROUNDS = 300

# A run has settled when PATIENCE rounds together gain less than TOLERANCE of the objective. One that has gained
# nothing at all may only have too long a step, so it gets MAX_FRUITLESS_ROUNDS.
PATIENCE = 6
TOLERANCE = 1e-3
MAX_FRUITLESS_ROUNDS = 30

# A round that ends at this multiple of the best objective has diverged. It is undone, and the step is cut hard.
DIVERGENCE_RATIO = 2
DIVERGED_STEP_DIVISOR = 8

# With L1, weights under these shares of a scorer's largest one are tried as zeros, the boldest cut first.
PRUNING_SHARES = (0.1, 0.03, 0.01, 0.003, 0.001)


@dataclass(frozen=True)
class StochasticDescent:
    """The solver.

    Attributes:
        is_adam: Whether to take Adam's steps rather than plain ones.
        max_epochs: The most passes over the rows, or None for the default.
        seed: Decides the order in which each mapper visits its rows.
        advance: Is called after each round, to show progress.
    """

    is_adam: bool
    max_epochs: int | None
    seed: int
    advance: Advance

    def minimise(self, objective: Objective) -> Solution:
        """Minimise the objective from weights of zero, and return the best weights that any round reached.

        The step is halved after each round that gains nothing.
        """
        engine = objective.engine
        design = objective.design
        parts = design.partition(_mapper_count(design.row_count))
        epochs_per_round = math.ceil(STEPS_PER_ROUND * len(parts) / design.row_count)
        if self.max_epochs:
            epochs_per_round = min(epochs_per_round, self.max_epochs // MIN_ROUNDS + 1)
        last_epoch = self.max_epochs or epochs_per_round * MAX_ROUNDS

        column_counts, squared_length_sum = engine.reduce(_measure_chunk, add, design.chunks)
        (penalty_rates,) = engine.scratch.store(_penalty_rates(design, objective.problem, column_counts))
        typical_squared_length = squared_length_sum / design.row_count + 1  # The 1 is for the bias.
        # A plain step of this size moves a typical row's score by half of its loss's slope.
        first_step = ADAM_FIRST_STEP if self.is_adam else 0.5 / typical_squared_length
        if not (self.is_adam or design.task.has_classes):
            first_step /= REGRESSION_STEP_DIVISOR

        # The state's first layer is the weights. Adam adds the two moments of their gradients.
        state = np.zeros((3 if self.is_adam else 1, *objective.shape))
        value = _total_or_overflow(objective, state[0])
        best_state = state
        best_value = value
        curve = [(0, best_value)]
        step = first_step
        epoch = 0
        converged = False
        while not converged and epoch < last_epoch:
            # The step also falls towards zero at the last epoch, so that a run that is cut short ends calmly.
            step = min(step, first_step * (1 - epoch / last_epoch) ** 2)
            epochs = range(epoch, min(epoch + epochs_per_round, last_epoch))
            this_round = _Round(
                objective.problem, self.is_adam, state, penalty_rates, step, epochs, self.seed
            )
            # The copies are averaged, each weighted by its mapper's number of rows.
            state = engine.reduce(this_round.train, np.add, parts) / design.row_count
            epoch = epochs.stop

            previous_value = value
            value = _total_or_overflow(objective, state[0])
            if value < best_value:
                best_state = state
                best_value = value
            if not value < DIVERGENCE_RATIO * best_value:  # This holds for NaN too.
                state = best_state
                value = best_value
                step /= DIVERGED_STEP_DIVISOR
            elif value >= previous_value:
                step /= 2

            curve.append((epoch, best_value))
            converged = _has_settled([total for _, total in curve])
            self.advance()

        weights = best_state[0]
        if objective.problem.is_l1:
            weights = _prune(objective, weights)
        return Solution(weights, curve[1:], converged)


@dataclass(frozen=True)
class _Round:
    """What all the mappers of one round share. `sgd_epoch` and `adam_epoch` describe the arrays."""

    problem: Problem
    is_adam: bool
    state: Array
    penalty_rates: Stored
    step: float
    epochs: range
    seed: int

    def train(self, chunks: list[DesignChunk]) -> Array:
        """Train a copy of the state on one mapper's chunks, and return it multiplied by their number of rows."""
        state = self.state.copy()
        penalty_rates = self.penalty_rates.load()
        row_count = sum(len(chunk) for chunk in chunks)
        rng = np.random.default_rng([self.seed, self.epochs.start, chunks[0].start])
        steps_taken = self.epochs.start * row_count
        for _ in self.epochs:
            for index in rng.permutation(len(chunks)):
                chunk = chunks[index]
                order = rng.permutation(len(chunk))
                shared_arguments = (
                    *csr_arrays(chunk.features()),
                    chunk.labels.load(),
                    self.problem.row_costs(chunk),
                    self.problem.loss,
                    self.problem.epsilon,
                    self.problem.is_l1,
                    order,
                    self.step,
                    penalty_rates,
                )
                if self.is_adam:
                    adam_epoch(*shared_arguments, state, steps_taken)
                else:
                    sgd_epoch(*shared_arguments, state[0])
                steps_taken += len(chunk)
        return state * row_count


def _mapper_count(rows: int) -> int:
    """Return how many copies of the weights to train in each round."""
    mappers = rows // MIN_MAPPER_ROWS + 1
    if mappers < FEW_MAPPERS:
        return mappers
    return max(FEW_MAPPERS, task_count(rows, STEPS_PER_ROUND, MAX_MAPPER_ROWS))


def _measure_chunk(chunk: DesignChunk) -> tuple[Array, float]:
    """Return how many rows have each column, and a sum of the rows' squared lengths that outliers do not sway."""
    features = chunk.features()
    width = features.shape[1]
    squared_length_sum = float(np.median(squared_norms(features))) * len(chunk)
    if is_dense(features):
        return np.full(width, len(chunk)), squared_length_sum
    return np.bincount(features.indices, minlength=width), squared_length_sum


def _penalty_rates(design: Design, problem: Problem, column_counts: Array) -> Array:
    """Spread each weight's penalty over the rows that have its column. Every row has the bias's.

    The steps minimise the objective divided by C, so the penalty is divided by C too.
    """
    rows_per_weight = np.append(np.maximum(column_counts, 1), design.row_count)
    return 1 / (problem.c * rows_per_weight)


def _total_or_overflow(objective: Objective, weights: Array) -> float:
    """Return the objective without a warning if it overflows, as it may after too long a step."""
    with np.errstate(over="ignore", invalid="ignore"):
        return objective.total(weights)


def _has_settled(best_values: list[float]) -> bool:
    """Return whether to stop, given the best objective at the start and after each round."""
    has_gained = best_values[-1] < best_values[0]
    rounds_needed = PATIENCE if has_gained else MAX_FRUITLESS_ROUNDS
    if len(best_values) <= rounds_needed:
        return False
    return best_values[-1 - PATIENCE] - best_values[-1] <= TOLERANCE * best_values[-1]


def _prune(objective: Objective, weights: Array) -> Array:
    """Zero the small weights if the objective hardly suffers. Noise and averaging keep them from L1's exact zeros."""
    limit = _total_or_overflow(objective, weights) * (1 + TOLERANCE)
    sizes = np.abs(weights)
    largest = sizes.max(axis=1, keepdims=True)
    for share in PRUNING_SHARES:
        pruned = np.where(sizes < largest * share, 0, weights)
        if _total_or_overflow(objective, pruned) <= limit:
            return pruned
    return weights
