"""Each policy's score for an arm."""

import math
from typing import Any, NamedTuple

from dmtool.engine import Array
from dmtool.jobs.bandit.kernels.ridge import Ridge, row_times
from dmtool.jobs.bandit.kernels.users import User
from dmtool.kernels.hashing import mix
from dmtool.kernels.jit import i64, inlined, summing_step, u64

LINUCB, HYBRID, LINTS, UCB1, EGREEDY, RANDOM = range(6)


class Folded(NamedTuple):
    """Hybrid's shared model as each arm sees it, and how many updates it had when that was worked out."""

    weights: Array
    inverse: Array
    updates: Array


class State(NamedTuple):
    per_arm: Ridge
    shared: Ridge  # Hybrid's one, over article ⊗ user.
    folded: Folded
    articles: Array
    rewards: Array  # Each arm's total.
    keys: Array  # Each arm's id, hashed.


class Visit(NamedTuple):
    """Room for what all the scores of one event share."""

    user: User
    cells: Array  # The user's xxᵀ: where each product is in a flat matrix, and its value.
    products: Array
    inverses: Array  # Each arm's M⁻¹, flat.
    dense: Array
    vector: Array


@summing_step
def score(
    state: State, policy: int, alpha: float, arm: Any, visit: Visit, count: int, draw: Any, plays: int
) -> float:
    """`count` is the number of the user's features, and `draw` the event's random bits."""
    if policy <= LINTS:
        mean, variance = _predict(state.per_arm, arm, visit, count)
        if policy == HYBRID:
            shared_mean, shared_variance = _predict_shared(state, arm, visit, count)
            mean, variance = mean + shared_mean, variance + shared_variance
        if policy == LINTS:  # Thompson sampling draws how far to explore.
            alpha *= _normal(mix(draw + state.keys[arm]))
        return linucb_score(mean, variance, alpha)
    return 0.0 if policy == RANDOM else ucb1_score(state, arm, plays if policy == UCB1 else 1)


@inlined
def linucb_score(mean: float, variance: float, alpha: float) -> float:
    """(M⁻¹b)·x + alpha × √(xᵀM⁻¹x)"""
    return mean + alpha * math.sqrt(max(variance, 0.0))


@inlined
def ucb1_score(state: State, arm: Any, plays: int) -> float:
    """mean reward + √(2 ln plays / the arm's plays)"""
    arm_plays = state.per_arm.updates[arm]
    if arm_plays == 0:
        return math.inf
    return state.rewards[arm] / arm_plays + math.sqrt(2 * math.log(plays) / arm_plays)


@inlined
def square(visit: Visit, count: int) -> None:
    """Lists xxᵀ once for all the arms. M⁻¹ is symmetric, so half of it is enough."""
    (columns, values, _), at = visit.user, u64(0)
    if count == len(columns):  # With every feature, all of it in order is quicker to multiply.
        for i in range(count):
            visit.dense[columns[i]] = values[i]
        for i in range(count):
            for j in range(count):
                visit.products[u64(i * count + j)] = visit.dense[i] * visit.dense[j]
        return
    for i in range(count):
        row, twice = columns[i] * u64(len(columns)), 2 * values[i]
        for j in range(i + 1):
            visit.cells[at], visit.products[at] = row + columns[j], twice * values[j]
            at += u64(1)
        visit.products[at - u64(1)] /= 2


@summing_step
def _predict(ridge: Ridge, arm: Any, visit: Visit, count: int) -> tuple[float, float]:
    """(M⁻¹b)·x and xᵀM⁻¹x"""
    mean, variance = 0.0, 0.0
    if count == len(visit.dense):
        for i in range(count):
            mean += ridge.weights[arm, i] * visit.dense[i]
        for at in range(count * count):
            variance += visit.inverses[arm, at] * visit.products[at]
        return mean, variance
    for i in range(count):
        mean += ridge.weights[arm, visit.user.columns[i]] * visit.user.values[i]
    for at in range(count * (count + 1) // 2):
        variance += visit.inverses[arm, visit.cells[at]] * visit.products[at]
    return mean, variance


@summing_step
def _predict_shared(state: State, arm: Any, visit: Visit, count: int) -> tuple[float, float]:
    """Algorithm 2 of Li et al. in short. With z = article ⊗ x, its z - BᵀA⁻¹x is u = article ⊗ A⁻¹x.

    So the shared model adds u·β to the mean, and u·A₀⁻¹u to the variance.
    """
    (columns, values, _), y, mean, variance = visit.user, visit.vector, 0.0, 0.0
    if state.folded.updates[arm] != state.shared.updates[0]:
        _fold(state, arm)
    for j in range(len(y)):
        y[j] = 0
    for i in range(count):
        value, column = values[i], columns[i]
        for j in range(len(y)):
            y[j] += state.per_arm.inverse[arm, column, j] * value
    for i in range(len(y)):
        mean += state.folded.weights[arm, i] * y[i]
        variance += y[i] * row_times(state.folded.inverse, arm, i, y)
    return mean, variance


@summing_step
def _fold(state: State, arm: Any) -> None:
    """Multiplies the article's features out of β and A₀⁻¹. Most are 0 where they are categories."""
    weights, inverse, size = state.folded.weights, state.folded.inverse, state.folded.weights.shape[1]
    for i in range(size):
        weights[arm, i] = 0
        for j in range(size):
            inverse[arm, i, j] = 0
    for a in range(state.articles.shape[1]):
        first = state.articles[arm, a]
        if first == 0:
            continue
        for i in range(size):
            weights[arm, i] += first * state.shared.weights[0, u64(a * size + i)]
        for b in range(a + 1):  # Only a quadratic form is taken of it, so the other half may go here too.
            product = first * state.articles[arm, b] * (1 + (b < a))
            if product != 0:
                for i in range(size):
                    for j in range(size):
                        inverse[arm, i, j] += (
                            product * state.shared.inverse[0, u64(a * size + i), u64(b * size + j)]
                        )
    state.folded.updates[arm] = state.shared.updates[0]


@inlined
def uniform(bits: Any) -> float:
    return (i64(bits >> u64(11)) + 0.5) / 2.0**53


@inlined
def _normal(bits: Any) -> float:
    return math.sqrt(-2 * math.log(uniform(bits))) * math.cos(2 * math.pi * uniform(mix(bits)))
