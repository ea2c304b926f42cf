"""The expected reward of an article for a user, for doubly robust estimates.

It is linear in the user's features. The weights are those of all articles, plus what the article's features explain,
plus the article's own. Even and odd events each get the model of the others, so none predicts its own reward.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine
from dmtool.engine.base import add
from dmtool.jobs.bandit.kernels.users import Events, Translation, add_squares, new_user, predict
from dmtool.jobs.bandit.logs.log import Chunk, Log, Part
from dmtool.jobs.bandit.scaling import Scaling, Units
from dmtool.kernels.jit import read_only

PENALTIES = (1.0, 30.0, 1000.0)
MOST_VALUES = 1 << 22  # Articles × features². Above it, articles differ only by a constant.
MOST_SHARED = 256  # User features × article features. Above it, an article's explain only a constant.


@dataclass(frozen=True)
class RewardModel:
    scaling: Scaling
    weights: Array  # For each half and article. The last row is for any article.

    def of_arms(self, chunk: Chunk, arms: Array) -> Array:
        """An arm of -1 stands for any."""
        return self._predict(chunk, arms % self.weights.shape[1], self.weights)

    def of_pools(self, chunk: Chunk) -> Array:
        """For a pick at random."""
        pools, owners = chunk.pools, chunk.pools.owners()
        sizes = np.diff(pools.offsets).clip(1)
        means = [
            [np.bincount(owners, w[pools.arms], len(sizes)) / sizes for w in half.T] for half in self.weights
        ]
        return self._predict(chunk, pools.codes, np.array(means).transpose(0, 2, 1))

    def _predict(self, chunk: Chunk, rows: Array, weights: Array) -> Array:
        flat = read_only(np.ascontiguousarray(weights).reshape(-1, weights.shape[2]))
        models = (1 - _halves(chunk)) * weights.shape[1] + rows
        return predict(*_inputs(self.scaling, chunk), new_user(flat.shape[1]), models, flat)


def fit_rewards(engine: Engine, log: Log, features: Units, articles: Array, is_per_arm: bool) -> RewardModel:
    """`articles` has a row of features for each arm. Unless `is_per_arm`, all arms have the same weights."""
    arms = len(log.arms) if is_per_arm else 1
    scaling = replace(Scaling.textbook(0, 0), features=features)
    if arms * scaling.dimensions**2 > MOST_VALUES:
        scaling = Scaling.textbook(0, 0)
    grams, moments = engine.reduce(partial(_squares, scaling, arms), add, log.parts)
    for_any = _best_fit(grams.sum(axis=1, keepdims=True), moments.sum(axis=1, keepdims=True), _per_arm)
    weights = np.repeat(for_any, arms, axis=1)
    described = Units.fitting(articles.T)(articles[:arms])
    for fit in [partial(_by_features, described)] * bool(articles.size) + [_per_arm] if is_per_arm else []:
        weights += _best_fit(grams, moments - np.einsum("haij,haj->hai", grams, weights), fit)
    return RewardModel(scaling, np.concatenate([weights, for_any], axis=1))


def _best_fit(grams: Array, moments: Array, fit: Callable[[Array, Array, float], Array]) -> Array:
    """With the penalty under which each half's weights do best on the other half. No weights at all may be best."""
    fits = [fit(grams, moments, penalty) for penalty in PENALTIES] + [0 * moments]
    errors = [np.einsum("hai,haij,haj->", w, grams[::-1], w) - 2 * (w * moments[::-1]).sum() for w in fits]
    return fits[int(np.argmin(errors))]


def _per_arm(grams: Array, moments: Array, penalty: float) -> Array:
    return np.linalg.solve(grams + penalty * np.eye(grams.shape[-1]), moments[..., None])[..., 0]


def _by_features(articles: Array, grams: Array, moments: Array, penalty: float) -> Array:
    """One regression on article ⊗ user, as each arm's weights."""
    used = grams.shape[-1] if grams.shape[-1] * articles.shape[1] <= MOST_SHARED else 1
    size, weights = used * articles.shape[1], np.zeros(moments.shape)
    gram = np.einsum("ak,al,haij->hkilj", articles, articles, grams[..., :used, :used], optimize=True)
    moment = np.einsum("ak,hai->hki", articles, moments[..., :used])
    shared = _per_arm(gram.reshape(2, size, size), moment.reshape(2, size), penalty)
    weights[..., :used] = articles @ shared.reshape(2, -1, used)
    return weights


def _squares(scaling: Scaling, arms: int, part: Part) -> tuple[Array, Array]:
    chunk, size = part.load(), scaling.dimensions
    grams, moments = np.zeros((2 * arms, size, size)), np.zeros((2 * arms, size))
    add_squares(
        *_inputs(scaling, chunk), new_user(size), _halves(chunk) * arms + chunk.shown % arms, grams, moments
    )
    return grams.reshape(2, arms, size, size), moments.reshape(2, arms, size)


def _inputs(scaling: Scaling, chunk: Chunk) -> tuple[Events, Translation]:
    features = chunk.feature_of if scaling.dimensions > 1 else np.full(len(chunk.feature_of), -1)
    return chunk.events.read_only(), scaling.translation(chunk.arm_of, features)


def _halves(chunk: Chunk) -> Array:
    return (chunk.first + np.arange(len(chunk))) % 2
