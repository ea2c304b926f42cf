"""One pass that weighs every event for every policy, so that their rates can be compared pair by pair."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, StoredObject
from dmtool.engine.base import add
from dmtool.jobs.bandit.estimates import LOGGED, UNIFORM, Sums
from dmtool.jobs.bandit.judged import Judged
from dmtool.jobs.bandit.kernels.events import outside_pool
from dmtool.jobs.bandit.kernels.play import Teaching
from dmtool.jobs.bandit.logs.log import Log, Part
from dmtool.jobs.bandit.reward_model import RewardModel

PERIODS = 50


class Scores(NamedTuple):
    """The arrays after the first two have a value for each policy."""

    weighted: Array
    paired: Array
    matches: Array
    clicks: Array
    unjudged: Array  # Events at which it picks an article that the log does not offer.
    inverse: Array  # The sums of the plain inverse-propensity weights, of the rewards under them, and of dr's terms.
    periods: Array  # Each period's weighted rewards, and weights.

    @property
    def sums(self) -> Sums:
        return Sums(self.weighted, self.paired)


def score_log(
    engine: Engine, log: Log, teaching: Teaching, policies: Sequence[Judged], model: RewardModel | None
) -> Scores:
    shared = engine.scratch.store_object((policies, model))
    return Scores(*engine.reduce(partial(_score, shared, teaching, log.count), add, log.parts, "Scoring"))


def weights_of(teaching: Teaching, propensities: Array) -> Array:
    """Of matches. They are 1 throughout a uniform log with pools of one size."""
    return teaching.acceptance / np.maximum(propensities, teaching.floor)


def by_period(places: Array, events: int, weights: Array, rewards: Array) -> Array:
    periods = places * PERIODS // events
    return np.array(
        [np.bincount(periods, weights * rewards, PERIODS), np.bincount(periods, weights, PERIODS)]
    )


def _score(
    shared: StoredObject[tuple[Sequence[Judged], RewardModel | None]],
    teaching: Teaching,
    events: int,
    part: Part,
) -> Scores:
    (policies, model), chunk = shared.load(), part.load()
    rewards, propensities, count = chunk.events.rewards, chunk.events.propensities, len(policies)
    of_match, weights = weights_of(teaching, propensities), np.empty((count + 2, len(chunk)))
    weights[LOGGED], weights[UNIFORM] = 1, of_match / chunk.pools.sizes.clip(1)
    matches, clicks, unjudged, inverse, periods = (
        *np.zeros((3, count)),
        np.zeros((3, count)),
        np.zeros((count, 2, PERIODS)),
    )
    for place, policy in enumerate(policies):
        picks = policy.picks(part, chunk)
        weights[place] = picks.shares * of_match
        matches[place], clicks[place] = picks.matches.sum(), picks.matches @ rewards
        if picks.arms is not None:
            arms, pools = picks.arms.astype(np.int32), chunk.pools
            unjudged[place] = (outside_pool(arms, pools.codes, pools.offsets, pools.arms) | (arms < 0)) @ (
                of_match > 0
            ).astype(int)
        counted = np.flatnonzero(picks.shares != 0)
        periods[place] = by_period(chunk.first + counted, events, weights[place, counted], rewards[counted])
        if model:
            plain, (of_shown, of_choices) = picks.shares / propensities, picks.expected(model, chunk)
            correction = weights[place] @ (rewards - of_shown) / teaching.acceptance
            inverse[:, place] = plain.sum(), plain @ rewards, of_choices.sum() + correction
    return Scores(*Sums.of(weights, rewards), matches, clicks, unjudged, inverse, periods)
