"""Bandit policies. Each is a score for an arm; the highest wins, and a hash of the event and arm breaks ties."""

import math
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.hashing import mix
from dmtool.kernels.jit import i64, inlined, kernel, summing_kernel, u64

LINUCB, HYBRID, LINTS, UCB1, EGREEDY, RANDOM = range(6)
# Replay, with or without the exact choice where it is no match; or just learn.
MATCHES_ONLY, CHOOSE, LEARN = range(3)
REFRESH_UPDATES = 4096
NO_MATCH = -1

User = tuple[Array, Array, int]  # Sparse features: their columns, their values, and how many there are.
Spare = tuple[Array, Array]  # Room to work in: a vector for an arm's model, and one for the shared model.


class Ridge(NamedTuple):
    """Ridge regressions, one to each first index: M, b, and the cached M⁻¹ and M⁻¹b."""

    gram: Array
    moment: Array
    inverse: Array
    weights: Array
    updates: Array


class State(NamedTuple):
    per_arm: Ridge
    shared: Ridge  # Hybrid's one, over user ⊗ article.
    articles: Array
    rewards: Array  # Each arm's total.
    keys: Array  # Each arm's id, hashed.


class Events(NamedTuple):
    """Event e has the features at offsets[e:e+2], and the arms at pool_offsets[pools[e]:pools[e]+2]."""

    times: Array
    shown: Array
    rewards: Array
    propensities: Array
    pools: Array
    pool_offsets: Array
    pool_arms: Array
    offsets: Array
    features: Array
    values: Array


@summing_kernel
def play(
    state: State, policy: int, strength: float, seed: int, first: int, events: Events, arm_of: Array, feature_of: Array,
    intercept: int, mode: int,
) -> Array:  # fmt: skip
    """The arm chosen at each event. An event teaches only where that is the logged arm.

    `arm_of` and `feature_of` turn the events' numbers into the state's.
    """
    chosen, dimensions = np.full(len(events.shown), NO_MATCH, np.int32), state.per_arm.moment.shape[1]
    columns, values, place_of = (
        np.empty(dimensions, np.uint64),
        np.empty(dimensions),
        np.zeros(dimensions, np.int64),
    )
    x, y, u, v = (
        np.empty(dimensions),
        np.empty(dimensions),
        np.empty(state.shared.moment.shape[1]),
        np.empty(state.shared.moment.shape[1]),
    )
    plays, salt = state.per_arm.updates.sum(), mix(u64(seed) + u64(0x9E3779B97F4A7C15))
    for event in range(len(chosen)):
        count = _gather(events, event, feature_of, intercept, columns, values, place_of) if dimensions else 0
        shown, event_hash = (
            arm_of[events.shown[event]] if events.shown[event] >= 0 else NO_MATCH,
            mix(salt + u64(first + event)),
        )
        best = shown
        if mode != LEARN:
            rule = RANDOM if policy == EGREEDY and _uniform(event_hash) < strength else policy
            most = (
                -np.inf
                if shown < 0
                else _score(state, rule, strength, shown, (columns, values, count), event_hash, plays, (y, u))
            )
            for at in range(
                events.pool_offsets[events.pools[event]], events.pool_offsets[events.pools[event] + 1]
            ):
                arm = arm_of[events.pool_arms[u64(at)]]
                if arm == shown:
                    continue
                score = _score(
                    state, rule, strength, arm, (columns, values, count), event_hash, plays, (y, u)
                )
                if (
                    best < 0
                    or score > most
                    or (
                        score == most
                        and mix(event_hash ^ state.keys[arm]) > mix(event_hash ^ state.keys[best])
                    )
                ):
                    best, most = arm, score
                    # One better arm settles it, so most events need only a few scores.
                    if mode == MATCHES_ONLY:
                        break
        chosen[event] = best
        if best == shown:
            x[:] = 0
            for i in range(count):
                x[columns[i]] = values[i]
            _learn(state, policy, i64(shown), x, events.rewards[event], y, u, v)
            plays += 1
    return chosen


@inlined
def _gather(
    events: Events,
    event: int,
    feature_of: Array,
    intercept: int,
    columns: Array,
    values: Array,
    place_of: Array,
) -> int:
    """The user's features by the state's numbers. Repeats add up."""
    count = 0
    if intercept >= 0:
        columns[0], values[0], place_of[intercept], count = intercept, 1, 0, 1
    for at in range(events.offsets[event], events.offsets[event + 1]):
        column = u64(feature_of[events.features[u64(at)]])
        if place_of[column] < count and columns[place_of[column]] == column:
            values[place_of[column]] += events.values[u64(at)]
        else:
            columns[count], values[count], place_of[column], count = (
                column,
                events.values[u64(at)],
                count,
                count + 1,
            )
    return count


@inlined
def _score(
    state: State,
    policy: int,
    strength: float,
    arm: Any,
    user: User,
    event_hash: Any,
    plays: int,
    spare: Spare,
) -> float:
    if policy == RANDOM:
        return 0.0
    if policy in (UCB1, EGREEDY):
        return ucb1_score(state, u64(arm), plays if policy == UCB1 else 1)
    if policy == HYBRID:
        return hybrid_score(state, u64(arm), user, strength, spare)
    if policy == LINTS:  # Thompson sampling draws how far to explore.
        strength *= _normal(mix(event_hash + state.keys[u64(arm)]))
    return linucb_score(state.per_arm, u64(arm), user, strength)


@inlined
def ucb1_score(state: State, arm: Any, plays: int) -> float:
    """mean reward + √(2 ln plays / the arm's plays)"""
    if state.per_arm.updates[arm] == 0:
        return np.inf
    return state.rewards[arm] / state.per_arm.updates[arm] + math.sqrt(
        2 * math.log(plays) / state.per_arm.updates[arm]
    )


@inlined
def linucb_score(ridge: Ridge, arm: Any, user: User, alpha: float) -> float:
    """(M⁻¹b)·x + alpha × √(xᵀM⁻¹x)"""
    mean, variance = _predict(ridge, arm, user)
    return mean + alpha * math.sqrt(max(variance, 0.0))


@inlined
def hybrid_score(state: State, arm: Any, user: User, alpha: float, spare: Spare) -> float:
    """As LinUCB, with the shared model's mean u·β and variance u·A₀⁻¹u added, for the u of `_outer`."""
    (columns, values, count), (y, u) = user, spare
    mean, variance = _predict(state.per_arm, arm, user)
    for j in range(len(y)):
        y[j] = 0
        for i in range(count):
            y[j] += state.per_arm.inverse[arm, columns[i], j] * values[i]
    _outer(y, state.articles, arm, u)
    for i in range(len(u)):
        mean += state.shared.weights[0, i] * u[i]
    return mean + alpha * math.sqrt(max(variance + _quadratic(state.shared.inverse, u), 0.0))


@inlined
def _predict(ridge: Ridge, arm: Any, user: User) -> tuple[float, float]:
    """(M⁻¹b)·x and xᵀM⁻¹x. M⁻¹ is symmetric, so half of it is enough."""
    (columns, values, count), mean, variance = user, 0.0, 0.0
    for i in range(count):
        row = 0.0
        for j in range(i):
            row += ridge.inverse[arm, columns[i], columns[j]] * values[j]
        variance += values[i] * (2 * row + ridge.inverse[arm, columns[i], columns[i]] * values[i])
        mean += ridge.weights[arm, columns[i]] * values[i]
    return mean, variance


@summing_kernel
def _quadratic(matrices: Array, u: Array) -> float:
    """u·Mu for the first matrix. Four rows share each pass over u."""
    total, size = 0.0, len(u)
    for i in range(0, size, 4):
        a, b, c, d = u64(i), u64(min(i + 1, size - 1)), u64(min(i + 2, size - 1)), u64(min(i + 3, size - 1))
        ua, ub, uc, ud = u[a], u[b] * (i + 1 < size), u[c] * (i + 2 < size), u[d] * (i + 3 < size)
        for j in range(size):
            total += u[j] * (
                ua * matrices[0, a, j]
                + ub * matrices[0, b, j]
                + uc * matrices[0, c, j]
                + ud * matrices[0, d, j]
            )
    return total


@inlined
def _outer(y: Array, articles: Array, arm: Any, u: Array) -> None:
    """Algorithm 2 of Li et al. in short. With z = x ⊗ article, its z - BᵀA⁻¹x is u = A⁻¹x ⊗ article.

    So the score's mean is x·A⁻¹b + u·β, its variance is x·A⁻¹x + u·A₀⁻¹u, and A₀'s update has rank one.
    """
    for i in range(len(y)):
        for j in range(articles.shape[1]):
            u[u64(i * articles.shape[1] + j)] = y[i] * articles[arm, j]


@inlined
def _learn(
    state: State, policy: int, arm: int, x: Array, reward: float, y: Array, u: Array, v: Array
) -> None:
    state.rewards[arm] += reward
    surprise = reward
    for i in range(len(x)):
        surprise -= state.per_arm.weights[arm, i] * x[i]
    spread = _update(state.per_arm, arm, x, reward, 1.0, y)
    if policy == HYBRID:
        _outer(y, state.articles, arm, u)
        _update(state.shared, i64(0), u, surprise, 1 / spread, v)


@summing_kernel
def _update(ridge: Ridge, which: int, x: Array, target: float, weight: float, y: Array) -> float:
    """M += weight·xxᵀ and b += weight·target·x, with M⁻¹ by Sherman and Morrison.

    Leaves the old M⁻¹x in `y`, and gives 1 + weight·x·y.
    """
    gram, inverse, spread = ridge.gram[which], ridge.inverse[which], 1.0
    _multiply(inverse, x, y)
    for i in range(len(x)):
        spread += weight * x[i] * y[i]
        ridge.moment[which, i] += weight * target * x[i]
    for i in range(len(x)):
        for j in range(len(x)):
            gram[i, j] += weight * x[i] * x[j]
            inverse[i, j] -= weight / spread * y[i] * y[j]
    ridge.updates[which] += 1
    if ridge.updates[which] % REFRESH_UPDATES == 0 or spread > 1e6:  # Before rounding errors can add up.
        _invert(gram, inverse)
    _multiply(inverse, ridge.moment[which], ridge.weights[which])
    return spread


@inlined
def _multiply(matrix: Array, vector: Array, product: Array) -> None:
    for i in range(len(vector)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        product[i] = total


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


@inlined
def _uniform(bits: Any) -> float:
    return (i64(bits >> u64(11)) + 0.5) / 2.0**53


@inlined
def _normal(bits: Any) -> float:
    return math.sqrt(-2 * math.log(_uniform(bits))) * math.cos(2 * math.pi * _uniform(mix(bits)))


@kernel
def reward_model(
    events: Events, arm_of: Array, chosen: Array, is_uniform: bool, totals: Array, counts: Array
) -> tuple[Array, Array]:
    """For doubly robust estimates: the expected reward of each event's shown arm, and of the policy's choice.

    An arm's expectation is its mean over earlier events only, drawn towards the log's, which sits last in `totals`.
    """
    of_shown, of_policy = np.empty(len(chosen)), np.zeros(len(chosen))
    for event in range(len(chosen)):
        prior, shown = totals[-1] / max(counts[-1], 1), arm_of[events.shown[event]]
        of_shown[event] = _expected(totals, counts, shown, prior)
        start, end = events.pool_offsets[events.pools[event]], events.pool_offsets[events.pools[event] + 1]
        if is_uniform:
            for at in range(start, end):
                of_policy[event] += _expected(totals, counts, arm_of[events.pool_arms[at]], prior) / (
                    end - start
                )
        else:
            of_policy[event] = _expected(totals, counts, chosen[event], prior)
        totals[shown], counts[shown] = totals[shown] + events.rewards[event], counts[shown] + 1
        totals[-1], counts[-1] = totals[-1] + events.rewards[event], counts[-1] + 1
    return of_shown, of_policy


@inlined
def _expected(totals: Array, counts: Array, arm: int, prior: float) -> float:
    return (totals[arm] + 100 * prior) / (counts[arm] + 100)
