"""Parallel SGD and Adam: in each round the mappers train on their blocks, and the reducer averages their weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.engine import Advance, Array, Stored, add, task_count
from dmtool.jobs.svm.design import Chunk, as_rows
from dmtool.jobs.svm.kernels import adam_epoch, sgd_epoch
from dmtool.jobs.svm.maps import squared_norms
from dmtool.jobs.svm.objective import Objective, Problem, Solution

ADAM_STEP = 1e-3
FEW_MAPPERS, ROWS_PER_MAPPER = 8, (10_000, 1_000_000)  # More mappers only where each can fill its round.
STEPS_PER_ROUND = 40_000
MAX_ROUNDS = 300
PATIENCE = 6
TOLERANCE = 1e-3


@dataclass(frozen=True)
class _Round:
    problem: Problem
    state: Stored  # The weights, and for Adam their two moments.
    penalty_rates: Stored
    step: float
    epochs: range
    seed: int

    def train(self, block: list[Chunk]) -> Array:
        """The state that the block leads to, times its rows."""
        state, penalty_rates, problem = self.state.load().copy(), self.penalty_rates.load(), self.problem
        rng = np.random.default_rng([self.seed, self.epochs.start, block[0].first])
        taken = self.epochs.start * sum(map(len, block))
        for _ in self.epochs:
            for chunk in (block[index] for index in rng.permutation(len(block))):
                rows = *as_rows(chunk.features()), chunk.labels.load(), problem.costs(chunk)
                order = rng.permutation(len(chunk))
                if len(state) == 1:
                    sgd_epoch(*rows, problem.loss, problem.is_l1, order, self.step, penalty_rates, state[0])
                else:
                    adam_epoch(
                        *rows, problem.loss, problem.is_l1, order, self.step, penalty_rates, state, taken
                    )
                taken += len(order)
        return state * sum(map(len, block))


def stochastic(
    objective: Objective, is_adam: bool, epochs: int | None, seed: int, advance: Advance
) -> Solution:
    """The step shrinks whenever a round gains nothing. It ends when a few rounds together gain almost nothing."""
    design, problem, engine = objective.design, objective.problem, objective.engine
    few = min(FEW_MAPPERS, design.rows // ROWS_PER_MAPPER[0] + 1)
    blocks = design.blocks(
        few if few < FEW_MAPPERS else max(few, task_count(design.rows, STEPS_PER_ROUND, ROWS_PER_MAPPER[1]))
    )
    per_round = min(-(-STEPS_PER_ROUND * len(blocks) // design.rows), (epochs or 10**9) // 20 + 1)
    last_epoch = epochs or per_round * MAX_ROUNDS
    counts, squares = engine.reduce(_column_counts, add, design.chunks)
    (penalty_rates,) = engine.scratch.store(1 / (problem.c * np.append(np.maximum(counts, 1), design.rows)))
    first_step = step = ADAM_STEP if is_adam else 0.5 / (squares / design.rows + 1)

    state: Any = np.zeros((3 if is_adam else 1, *objective.shape))
    stored = engine.scratch.allocate(state.shape, state.dtype)
    best, curve, settled = state, [(0, _value(objective, state[0]))], False
    latest = curve[0][1]
    while not settled and (done := curve[-1][0]) < last_epoch:
        stored.write(state)
        step = min(step, first_step * (1 - done / last_epoch) ** 2)  # A run cut short must still end calmly.
        turn = _Round(
            problem, stored, penalty_rates, step, range(done, min(done + per_round, last_epoch)), seed
        )
        state = engine.reduce(turn.train, np.add, blocks) / design.rows
        before, latest, least = latest, _value(objective, state[0]), curve[-1][1]
        if latest < least:
            best, least = state, latest
        if not latest < 2 * least:
            state, latest, step = best, least, step / 8
        elif latest >= before:
            step /= 2
        curve.append((turn.epochs.stop, least))
        has_started = least < curve[0][1] or len(curve) > 5 * PATIENCE
        settled = (
            has_started and len(curve) > PATIENCE and curve[-1 - PATIENCE][1] - least <= TOLERANCE * least
        )
        advance()
    return Solution(_pruned(objective, best[0]) if problem.is_l1 else best[0], curve[1:], settled)


def _value(objective: Objective, weights: Array) -> float:
    with np.errstate(over="ignore", invalid="ignore"):  # Too long a step may overflow.
        return float(objective(weights)[0].sum())


def _pruned(objective: Objective, weights: Array) -> Array:
    """Noise keeps weights from the exact zero that L1 wants for them."""
    cuts = (
        np.abs(weights).max(axis=1, keepdims=True) * np.array([0.1, 0.03, 0.01, 0.003, 0.001])[:, None, None]
    )
    limit = _value(objective, weights) * (1 + TOLERANCE)
    options = (np.where(np.abs(weights) < cut, 0, weights) for cut in cuts)
    return next((option for option in options if _value(objective, option) <= limit), weights)


def _column_counts(chunk: Chunk) -> tuple[Array, float]:
    """How many rows have each column, and the rows' median squared length times their number."""
    table = chunk.features()
    is_dense = isinstance(table, np.ndarray)
    counts = (
        np.full(table.shape[1], len(chunk))
        if is_dense
        else np.bincount(table.indices, minlength=table.shape[1])
    )
    return counts, float(np.median(squared_norms(table))) * len(chunk)
