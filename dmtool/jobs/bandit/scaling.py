"""LinUCB's formulas assume clicks, features near 1 in size, and a constant among them. This makes a log so."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.kernels.users import Translation
from dmtool.jobs.bandit.logs.sample import Sample
from dmtool.kernels.jit import read_only

PLAIN_SIZES = 0.05, 10  # A feature whose largest value is between these stays as it is.
REWARD_SPREAD = 0.1  # At the default alpha, an article's bonus is then two standard errors.
SPAN_EVENTS = 4096


@dataclass(frozen=True)
class Units:
    """A model takes (value - shift) / scale of each column."""

    shift: Array
    scale: Array

    @classmethod
    def plain(cls, columns: int) -> "Units":
        return cls(np.zeros(columns), np.ones(columns))

    @classmethod
    def fitting(cls, columns: Array) -> "Units":
        """Standardises the columns, a row of `columns` each, whose values are far from 1 in size."""
        units, largest = cls.plain(len(columns)), np.abs(columns).max(axis=1, initial=0)
        for column in np.flatnonzero(
            (largest > PLAIN_SIZES[1]) | ((largest < PLAIN_SIZES[0]) & (largest > 0))
        ):
            if np.ptp(values := columns[column]):
                units.shift[column], units.scale[column] = values.mean(), values.std()
            else:
                units.scale[column] = largest[column]
        return units

    def __call__(self, rows: Array) -> Array:
        return (rows - self.shift) / self.scale

    def widened(self, columns: int) -> "Units":
        more = Units.plain(columns - len(self.shift))
        return Units(np.append(self.shift, more.shift), np.append(self.scale, more.scale))

    def changed(self, names: Sequence[str]) -> list[str]:
        return [
            name
            for name, shift, scale in zip(names, self.shift, self.scale, strict=True)
            if shift or scale != 1
        ]


@dataclass(frozen=True)
class Scaling:
    has_intercept: bool
    features: Units
    articles: Units
    reward: Units

    @classmethod
    def textbook(cls, features: int, article_features: int, has_intercept: bool = False) -> "Scaling":
        return cls(
            has_intercept or not features,
            Units.plain(features),
            Units.plain(article_features),
            Units.plain(1),
        )

    @classmethod
    def fitting(cls, sample: Sample, rewards: "Rewards", articles: Array, has_intercept: bool) -> "Scaling":
        """Changes only what the log needs changed."""
        features = Units.fitting(sample.features)
        users = features(sample.features[:, :: len(sample) // SPAN_EVENTS + 1].T)
        lacks_constant = not _spans_a_constant(users)
        scaling = cls(has_intercept or lacks_constant, features, Units.fitting(articles.T), Units.plain(1))
        is_like_clicks = PLAIN_SIZES[0] <= max(-rewards.lowest, rewards.highest) <= 1
        is_standard = bool(features.shift.any() or (lacks_constant and users.min(initial=0) < 0))
        if (is_like_clicks and not is_standard) or not rewards.spread:
            return scaling
        return replace(
            scaling, reward=Units(np.array([rewards.mean]), np.array([rewards.spread / REWARD_SPREAD]))
        )

    @property
    def dimensions(self) -> int:
        return self.has_intercept + len(self.features.shift)

    def translation(self, arms: Array, features: Array) -> Translation:
        """Given the model's number for each of the events' arms and features. The intercept is column 0."""
        base = np.append(np.ones(int(self.has_intercept)), self.features(np.zeros(1)))
        columns = np.where(features < 0, -1, features + self.has_intercept).astype(np.int32)
        factors = 1 / np.append(self.features.scale, 1)[features]
        return Translation(*map(read_only, (arms, columns, factors, np.flatnonzero(base), base[base != 0])))


@dataclass(frozen=True)
class Rewards:
    """Those of a whole log."""

    lowest: float
    highest: float
    mean: float
    spread: float
    are_whole: bool


def _spans_a_constant(users: Array) -> bool:
    """As a constant column does, or the categories of one column, or shares that add up to 1."""
    if not users.size:
        return False
    gram = users.T @ users
    weights = np.linalg.solve(gram + np.eye(len(gram)) * 1e-6 * len(users), users.sum(axis=0))
    return bool(np.mean((users @ weights - 1) ** 2) < 1e-3)
