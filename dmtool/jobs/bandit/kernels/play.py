"""A policy meets events. The highest score wins, and a hash of the event and the arm breaks ties."""

import math
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.kernels.ridge import update
from dmtool.jobs.bandit.kernels.scores import HYBRID, LINTS, RANDOM, State, Visit, score, square, uniform
from dmtool.jobs.bandit.kernels.users import Events, Translation, gather
from dmtool.kernels.hashing import mix
from dmtool.kernels.jit import i64, inlined, summing_kernel, u64

# Replay, with or without the exact choice where it is no match; or take every event as a match.
MATCHES_ONLY, CHOOSE, LEARN = range(3)
NO_MATCH = -1
THOMPSON_DRAWS = 500


class Rule(NamedTuple):
    policy: int
    alpha: float
    epsilon: float  # The share of random picks.
    seed: int
    reward_shift: float
    reward_factor: float


class Teaching(NamedTuple):
    """Rejection sampling: on average, a match teaches acceptance / max(propensity, floor) times."""

    acceptance: float
    floor: float


EVERY_MATCH, NEVER = Teaching(1.0, 1.0), Teaching(0.0, 1.0)


@summing_kernel
def play(
    state: State, rule: Rule, teaching: Teaching, mode: int, events: Events, translation: Translation,
    order: Array, ticks: Array, visit: Visit,
) -> Array:  # fmt: skip
    """The arm chosen at each event of `order`. An event's random draws follow from its tick."""
    chosen, plays = np.full(len(order), NO_MATCH, np.int32), _plays(state)
    x, shared_x = np.empty(len(visit.vector)), np.empty((2, state.shared.moment.shape[1]))
    lead = 0  # Where in its pool the last better arm was. It is likely to be better again.
    for step in range(len(order)):
        event, draw = order[step], _draw(rule, ticks[step])
        propensity = events.propensities[u64(event)]
        if propensity > 1:  # Its article is withheld.
            continue
        count = gather(events, event, translation, visit.user) if len(x) else 0
        best = shown = i64(
            translation.arms[events.shown[u64(event)]] if events.shown[u64(event)] >= 0 else NO_MATCH
        )
        if mode != LEARN:
            square(visit, count)
            policy, most = RANDOM if uniform(draw) < rule.epsilon else rule.policy, -math.inf
            start = events.pool_offsets[u64(events.pools[u64(event)])]
            size = events.pool_offsets[u64(events.pools[u64(event)] + 1)] - start
            place = lead - 1 if lead < size else -1
            for turn in range(-(shown >= 0), size):  # The shown arm comes first.
                arm = shown
                if turn >= 0:
                    place = place + 1 if place + 1 < size else 0
                    arm = i64(translation.arms[u64(events.pool_arms[u64(start + place)])])
                    if arm == shown:
                        continue
                found = score(state, policy, rule.alpha, u64(arm), visit, count, draw, plays)
                if (
                    turn < 0
                    or best < 0
                    or found > most
                    or (found == most and _wins_tie(state, draw, arm, best))
                ):
                    best, most = arm, found
                    if mode == MATCHES_ONLY and turn >= 0:  # One better arm settles it.
                        lead = place
                        break
        chosen[step] = best
        if best == shown:
            reward = (events.rewards[u64(event)] - rule.reward_shift) * rule.reward_factor
            for _ in range(_lessons(teaching, propensity, draw)):
                _learn(state, rule.policy, shown, visit, count, reward, x, shared_x)
                plays += 1
    return chosen


@summing_kernel
def chances(
    state: State,
    rule: Rule,
    events: Events,
    translation: Translation,
    ticks: Array,
    visit: Visit,
    chosen: Array,
) -> Array:
    """The probability with which the policy picks each event's `chosen` arm. Thompson sampling's is by draws."""
    found, plays = np.empty(len(chosen)), _plays(state)
    draws = THOMPSON_DRAWS if rule.policy == LINTS else 1
    for event in range(len(chosen)):
        count = gather(events, event, translation, visit.user) if len(visit.vector) else 0
        square(visit, count)
        start, end = events.pool_offsets[events.pools[event]], events.pool_offsets[events.pools[event] + 1]
        draw, wins, listed = _draw(rule, ticks[event]), 0.0, 0
        for _ in range(draws):  # The first draw is the real one, so the estimate is never 0.
            most, ties, is_best, listed = -math.inf, 0, False, 0
            for at in range(start, end):
                arm = translation.arms[events.pool_arms[at]]
                value = score(state, rule.policy, rule.alpha, u64(arm), visit, count, draw, plays)
                if value > most:
                    most, ties, is_best = value, 0, False
                ties, is_best = ties + (value == most), is_best or (value == most and arm == chosen[event])
                listed += arm == chosen[event]
            wins, draw = wins + is_best / ties, mix(draw)
        found[event] = min(listed * ((1 - rule.epsilon) * wins / draws + rule.epsilon / (end - start)), 1.0)
    return found


@inlined
def _plays(state: State) -> int:
    total = 0
    for plays in state.per_arm.updates:  # numba's own sum would import SciPy.
        total += plays
    return total


@inlined
def _lessons(teaching: Teaching, propensity: float, draw: Any) -> int:
    floored = propensity if propensity > teaching.floor else teaching.floor
    return i64(teaching.acceptance / floored + uniform(mix(~draw)))


@inlined
def _draw(rule: Rule, tick: int) -> Any:
    return mix(mix(u64(rule.seed) + u64(0x9E3779B97F4A7C15)) + u64(tick))


@inlined
def _wins_tie(state: State, draw: Any, arm: int, other: int) -> bool:
    return mix(draw ^ state.keys[u64(arm)]) > mix(draw ^ state.keys[u64(other)])


@inlined
def _learn(
    state: State, policy: int, arm: int, visit: Visit, count: int, reward: float, x: Array, shared_x: Array
) -> None:
    state.rewards[arm] += reward
    surprise, y = reward, visit.vector
    for i in range(len(x)):
        x[i] = 0
    for i in range(count):
        x[visit.user.columns[i]] = visit.user.values[i]
        surprise -= state.per_arm.weights[arm, visit.user.columns[i]] * visit.user.values[i]
    spread = update(state.per_arm, arm, x, reward, 1.0, y)
    if policy == HYBRID:  # In terms of u = article ⊗ A⁻¹x, the shared model's update has rank one.
        for a in range(state.articles.shape[1]):
            for i in range(len(y)):
                shared_x[0, u64(a * len(y) + i)] = state.articles[arm, a] * y[i]
        update(state.shared, i64(0), shared_x[0], surprise, 1 / spread, shared_x[1])
