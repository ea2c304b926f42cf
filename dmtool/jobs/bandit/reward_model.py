"""A model of an arm's expected reward in a context, for the doubly robust estimate.

It is linear in the context. An arm's weights are the sum of three ridge regressions, each fitted to what the ones
before it leave unexplained: one for all arms, one on the arms' features, and one for each arm. They are cross-fitted:
even and odd events are the two *folds*, and each fold's rewards are predicted by the other's model.

Each regression is solved from `NormalEquations`, so one pass over the log serves them all. In the subscripts of
`einsum`, h is a fold, a is an arm, i and j are features of the context, and k and l are features of the arm.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, add, row_of_each_value
from dmtool.features.standard_scaling import standardise_outsized
from dmtool.jobs.bandit.kernels.contexts import (
    Translation,
    add_normal_equations,
    empty_context,
    predict_rewards,
)
from dmtool.jobs.bandit.logs.log import Log, LogChunk, StoredChunk
from dmtool.jobs.bandit.logs.sample import LogSample
from dmtool.jobs.bandit.scaling import PolicyScaling
from dmtool.kernels.jit import read_only

N_FOLDS = 2

# This is the row of the weights that hold for an arm of which nothing is known. It equals NO_ARM, so a pick that
# is none of the log's arms is predicted by this row too.
ANY_ARM = -1

# Each regression takes the best of these penalties. A coarse grid is enough, since a poor model adds no bias.
PENALTIES = (1.0, 30.0, 1000.0)

# Above this many arms × features², the model ignores the context. That bounds each task's matrices to 64 MiB.
MAX_GRAM_VALUES = 1 << 22

# Above this many features × arm features, the arms' features explain only a constant. It is a rule of thumb for time.
MAX_INTERACTIONS = 256


class NormalEquations(NamedTuple):
    """The sums over the events of each fold and arm, where x is an event's context with an intercept.

    Attributes:
        grams: At [fold, arm], the sum of xxᵀ.
        moments: At [fold, arm], the sum of reward·x.
    """

    grams: Array
    moments: Array

    def residual(self, weights: Array) -> "NormalEquations":
        """Return the equations for what these weights leave unexplained."""
        return NormalEquations(self.grams, self.moments - np.einsum("haij,haj->hai", self.grams, weights))


@dataclass(frozen=True)
class RewardModel:
    """A fitted model.

    Attributes:
        scaling: Standardises the context, and adds the intercept.
        weights: At [fold, arm], the weights that were fitted to that fold. The last arm is ANY_ARM.
    """

    scaling: PolicyScaling
    weights: Array

    def predict(self, chunk: LogChunk, arms: Array) -> Array:
        """Return each event's expected reward for its entry in `arms`, which may be ANY_ARM."""
        # The remainder turns ANY_ARM into the last row. A model that is the same for all arms has only two rows, which
        # are equal, and there it brings any arm into range.
        return self._predict(chunk, self.weights, arms % self.weights.shape[1])

    def predict_pool_means(self, chunk: LogChunk) -> Array:
        """Return each event's expected reward for an arm that is picked at random from its pool."""
        pools = chunk.pools
        owners = row_of_each_value(pools.offsets)
        sizes = np.diff(pools.offsets).clip(1)
        mean_weights = np.empty((N_FOLDS, len(sizes), self.scaling.dimensions))
        for fold in range(N_FOLDS):
            for column in range(self.scaling.dimensions):
                totals = np.bincount(owners, self.weights[fold, pools.arms, column], len(sizes))
                mean_weights[fold, :, column] = totals / sizes
        return self._predict(chunk, mean_weights, pools.codes)

    def _predict(self, chunk: LogChunk, weights: Array, rows: Array) -> Array:
        """Multiply each event's context by `weights[the other fold, rows[event]]`."""
        _, n_rows, size = weights.shape
        models = (1 - _folds(chunk)) * n_rows + rows
        flat_weights = read_only(np.ascontiguousarray(weights).reshape(-1, size))
        translation = _translation(self.scaling, chunk)
        return predict_rewards(
            chunk.events.read_only(), translation, empty_context(size), models, flat_weights
        )


def fit_reward_model(
    engine: Engine, log: Log, sample: LogSample, arm_table: Array, *, is_per_arm: bool
) -> RewardModel:
    """Fit the model in one pass over a log.

    Args:
        engine: Runs the pass.
        log: The log.
        sample: Events from all over it, by which the context is standardised.
        arm_table: A row of features for each of the log's arms. It may have no columns.
        is_per_arm: If false, all arms get the same weights.
    """
    n_arms = len(log.arms) if is_per_arm else 1
    intercept_only = PolicyScaling.textbook(n_features=0, n_arm_features=0)
    scaling = replace(intercept_only, features=standardise_outsized(sample.features))
    if n_arms * scaling.dimensions**2 > MAX_GRAM_VALUES:
        scaling = intercept_only
    equations = NormalEquations(*engine.reduce(partial(_sum_chunk, scaling, n_arms), add, log.chunks))

    pooled = NormalEquations(*(sums.sum(axis=1, keepdims=True) for sums in equations))
    for_any_arm = _cross_validated(pooled, _solve_ridges)
    weights = np.repeat(for_any_arm, n_arms, axis=1)
    if is_per_arm:
        if arm_table.size:
            arm_features = standardise_outsized(arm_table.T).apply(arm_table)
            weights += _cross_validated(
                equations.residual(weights), partial(_solve_by_features, arm_features)
            )
        weights += _cross_validated(equations.residual(weights), _solve_ridges)
    return RewardModel(scaling, np.concatenate([weights, for_any_arm], axis=1))


def _cross_validated(equations: NormalEquations, solve: Callable[[NormalEquations, float], Array]) -> Array:
    """Return the weights that have the least squared error on the other fold. They may be all zeros."""
    candidates = [solve(equations, penalty) for penalty in PENALTIES]
    candidates.append(np.zeros(equations.moments.shape))
    other_grams = equations.grams[::-1]
    other_moments = equations.moments[::-1]
    # This leaves out the sum of the squared rewards, which is the same for all.
    errors = [
        np.einsum("hai,haij,haj->", weights, other_grams, weights) - 2 * (weights * other_moments).sum()
        for weights in candidates
    ]
    return candidates[int(np.argmin(errors))]


def _solve_ridges(equations: NormalEquations, penalty: float) -> Array:
    """Solve a separate ridge regression for each of the Gram matrices."""
    grams, moments = equations
    return np.linalg.solve(grams + penalty * np.eye(grams.shape[-1]), moments[..., None])[..., 0]


def _solve_by_features(arm_features: Array, equations: NormalEquations, penalty: float) -> Array:
    """Solve one ridge regression on arm's features ⊗ context, and return it as weights for each arm."""
    grams, moments = equations
    n_columns = grams.shape[-1]
    if n_columns * arm_features.shape[1] > MAX_INTERACTIONS:
        n_columns = 1  # That is the intercept.
    size = n_columns * arm_features.shape[1]

    gram = np.einsum(
        "ak,al,haij->hkilj", arm_features, arm_features, grams[..., :n_columns, :n_columns], optimize=True
    )
    moment = np.einsum("ak,hai->hki", arm_features, moments[..., :n_columns])
    shared = _solve_ridges(
        NormalEquations(gram.reshape(N_FOLDS, size, size), moment.reshape(N_FOLDS, size)), penalty
    )

    weights = np.zeros(moments.shape)
    weights[..., :n_columns] = arm_features @ shared.reshape(N_FOLDS, -1, n_columns)
    return weights


def _sum_chunk(scaling: PolicyScaling, n_arms: int, stored: StoredChunk) -> NormalEquations:
    """Return one chunk's equations. If `n_arms` is 1, all its arms count as that one."""
    chunk = stored.load()
    size = scaling.dimensions
    grams = np.zeros((N_FOLDS * n_arms, size, size))
    moments = np.zeros((N_FOLDS * n_arms, size))
    models = _folds(chunk) * n_arms + chunk.shown % n_arms
    translation = _translation(scaling, chunk)
    add_normal_equations(chunk.events.read_only(), translation, empty_context(size), models, grams, moments)
    return NormalEquations(grams.reshape(N_FOLDS, n_arms, size, size), moments.reshape(N_FOLDS, n_arms, size))


def _translation(scaling: PolicyScaling, chunk: LogChunk) -> Translation:
    """Return the model's view of a chunk. A model with only an intercept knows none of its features."""
    features = chunk.log_features
    if not scaling.features.dimensions:
        features = np.full(len(features), -1)
    return scaling.translation(chunk.log_arms, features)


def _folds(chunk: LogChunk) -> Array:
    return (chunk.first_event + np.arange(len(chunk))) % N_FOLDS
