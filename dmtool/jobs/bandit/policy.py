"""A built-in policy: what it has learnt, and its file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require
from dmtool.io import Strings
from dmtool.io.models import model_bytes, read_model
from dmtool.jobs.bandit.kernels.play import Rule, Teaching, chances, play
from dmtool.jobs.bandit.kernels.ridge import Ridge
from dmtool.jobs.bandit.kernels.scores import Folded, State, Visit
from dmtool.jobs.bandit.kernels.users import Events, Translation, new_user
from dmtool.jobs.bandit.logs.log import Log
from dmtool.jobs.bandit.scaling import Scaling, Units
from dmtool.jobs.bandit.settings import LINEAR_POLICIES, POLICIES, Settings

FORMAT_VERSION = 2
MAX_STATE_VALUES = 125_000_000
MAX_SHARED_FEATURES = 2048

Articles = Mapping[str, Mapping[str, float]]
_UNITS = ("features", "articles", "reward")


@dataclass(frozen=True)
class Vocabulary:
    arms: list[str]
    features: list[str]
    article_features: list[str]
    width: int | None  # The length of the users' vectors, if they are plain lists.
    required: list[str] = field(
        default_factory=list
    )  # What every user had: numbers, and columns of categories.
    pool_column: str | None = None  # As the log named it.

    def table(self, arms: Sequence[str], articles: Articles) -> Array:
        """The arms' features, a row each."""
        names = self.article_features
        rows = [[articles.get(arm, {}).get(name, 0.0) for name in names] for arm in arms] if names else []
        return np.array(rows).reshape(len(arms), len(names))


class Policy:
    def __init__(
        self, settings: Settings, vocabulary: Vocabulary, articles: Articles, scaling: Scaling | None = None,
        spare_arms: int = 0,
    ) -> None:  # fmt: skip
        """One that knows nothing yet: M = I and b = 0. Spare arms are for `numbers_of` to lend."""
        features, described = len(vocabulary.features), len(vocabulary.article_features)
        self.settings, self.vocabulary, self.events_seen = settings, vocabulary, 0
        self.scaling = scaling or Scaling.textbook(features, described, settings.intercept)
        self.epsilon = settings.epsilon if settings.policy == "egreedy" else 0.0
        self._numbers = {arm: number for number, arm in enumerate(vocabulary.arms)}
        arms, is_hybrid = len(vocabulary.arms), settings.policy == "hybrid"
        size = self.scaling.dimensions * (settings.policy in LINEAR_POLICIES)
        require(
            arms * size**2 <= MAX_STATE_VALUES,
            f"{arms:,} articles × {size:,}² features are over the limit of {MAX_STATE_VALUES:,}",
        )
        require(
            size * described * is_hybrid <= MAX_SHARED_FEATURES,
            f"hybrid's {size:,} × {described:,} shared features are over the limit of {MAX_SHARED_FEATURES:,}",
        )
        room, folded = arms + spare_arms, size * is_hybrid
        self.state = State(
            _fresh(room, size),
            _fresh(1, folded * described),
            Folded(np.zeros((room, folded)), np.zeros((room, folded, folded)), np.full(room, -1)),
            np.zeros((room, described * is_hybrid)),
            np.zeros(room),
            np.zeros(room, np.uint64),
        )
        self._seat(0, vocabulary.arms, articles)

    def play(
        self,
        events: Events,
        translation: Translation,
        order: Array,
        ticks: Array,
        mode: int,
        teaching: Teaching,
    ) -> Array:
        """The arm chosen at each event of `order`."""
        return play(
            self.state,
            self._rule(),
            teaching,
            mode,
            events.read_only(),
            translation,
            order,
            ticks,
            self._visit(),
        )

    def chances(self, events: Events, translation: Translation, ticks: Array, chosen: Array) -> Array:
        return chances(
            self.state, self._rule(), events.read_only(), translation, ticks, self._visit(), chosen
        )

    def next_ticks(self, count: int) -> Array:
        self.events_seen += count
        return np.arange(self.events_seen - count, self.events_seen)

    def numbers_of(self, arms: Sequence[str], articles: Articles) -> Array:
        """An unseen arm borrows a spare one until the next call. So it must not be taught."""
        known, unseen = len(self._numbers), [arm for arm in arms if arm not in self._numbers]
        if known + len(unseen) > len(self.state.keys):
            self.state = self.grown(self.vocabulary.arms, self.vocabulary.features, {}, 2 * len(unseen)).state
        self._seat(known, unseen, articles)
        borrowed = {arm: known + place for place, arm in enumerate(unseen)}
        return np.array([borrowed.get(arm, self._numbers.get(arm)) for arm in arms], np.int32)

    def columns_of(self, features: Sequence[str]) -> Array:
        """-1 for a feature of which nothing was ever learnt."""
        numbers = {name: number for number, name in enumerate(self.vocabulary.features)}
        return np.array([numbers.get(name, -1) for name in features], np.int32)

    def require_features(self, log: Log, name: str) -> None:
        known, present = (
            self.vocabulary,
            {*log.required, *(feature.partition("=")[0] for feature in log.features)},
        )
        require(
            None in (known.width, log.width) or known.width == log.width,
            f"the log has {log.width} user features, but {name} has {known.width}",
        )
        is_alien = present.isdisjoint(feature.partition("=")[0] for feature in known.features)
        lacking = [
            feature for feature in known.required if feature not in present
        ] + known.features * is_alien
        require(not lacking, f"{name} needs the feature {''.join(lacking[:1])!r}, which the log lacks")

    def grown(
        self, arms: Sequence[str], features: Sequence[str], articles: Articles, spare_arms: int = 0
    ) -> "Policy":
        """With room for more arms and features, which must follow the known ones."""
        vocabulary = replace(self.vocabulary, arms=list(arms), features=list(features))
        scaling = replace(self.scaling, features=self.scaling.features.widened(len(features)))
        new = Policy(self.settings, vocabulary, articles, scaling, spare_arms)
        new.events_seen = self.events_seen
        for target, source in zip(new._learnt(), self._learnt(), strict=True):
            target[tuple(map(slice, source.shape))] = source
        return new

    def to_bytes(self) -> bytes:
        settings, scaling = self.settings, self.scaling
        about = {"policy": settings.policy, "alpha": settings.alpha, "epsilon": settings.epsilon}
        about |= {"intercept": scaling.has_intercept, "events": self.events_seen, **asdict(self.vocabulary)}
        arrays = {name: array.reshape(shape) for name, (array, shape) in self._saved().items()}
        for name in _UNITS:
            arrays |= {f"{name}_{part}": array for part, array in vars(getattr(scaling, name)).items()}
        return model_bytes("bandit", FORMAT_VERSION, about, arrays)

    @classmethod
    def load(cls, path: str, seed: int, spare_arms: int = 0) -> "Policy":
        with read_model(path, "bandit", FORMAT_VERSION) as (about, arrays):
            settings = Settings(
                about["policy"], about["alpha"], about["epsilon"], about["intercept"], seed=seed
            )
            names = about["arms"], about["features"], about["article_features"]
            listed = about["features"] if about["width"] else []
            vocabulary = Vocabulary(
                *names,
                about["width"],
                about.get("required", [n for n in listed if n.isdigit()]),
                about.get("pool_column"),
            )
            scaling = None  # Version 1 has none.
            if "reward_scale" in arrays:
                units = (Units(arrays[f"{name}_shift"], arrays[f"{name}_scale"]) for name in _UNITS)
                scaling = Scaling(about["intercept"], *units)
            policy = cls(settings, vocabulary, {}, scaling, spare_arms)
            policy.events_seen = about["events"]
            for name, (array, _) in policy._saved().items():
                array[:] = arrays[name].reshape(array.shape)
            for ridge in policy.state[:2]:
                taught = np.flatnonzero(ridge.updates)
                ridge.inverse[taught] = np.linalg.pinv(ridge.gram[taught], rtol=0, hermitian=True)
                ridge.weights[:] = np.einsum("aij,aj->ai", ridge.inverse, ridge.moment)
        return policy

    def _seat(self, first: int, arms: Sequence[str], articles: Articles) -> None:
        state, seats = self.state, slice(first, first + len(arms))
        state.keys[seats], state.folded.updates[seats] = Strings.of(arms).hashes(), -1
        if self.settings.policy == "hybrid":
            is_described = np.array([arm in articles for arm in arms], bool)[:, None]
            state.articles[seats] = (
                self.scaling.articles(self.vocabulary.table(arms, articles)) * is_described
            )

    def _learnt(self) -> list[Array]:
        """Views of the state, in which each axis is one of arms or of features. A user's come before an article's."""
        state, arms = self.state, len(self.vocabulary.arms)
        outer = state.articles.shape[1], state.folded.weights.shape[1]
        gram, moment, inverse, weights, updates = state.shared
        matrices = [matrix.reshape(outer * 2).transpose(1, 0, 3, 2) for matrix in (gram, inverse)]
        vectors = [vector.reshape(outer).T for vector in (moment, weights)]
        per_arm = [array[:arms] for array in (*state.per_arm, state.articles, state.rewards)]
        return [*per_arm, matrices[0], vectors[0], matrices[1], vectors[1], updates]

    def _saved(self) -> dict[str, tuple[Array, tuple[int, ...]]]:
        """Those views that the file holds, each with its shape there."""
        names = [*Ridge._fields, "articles", "rewards", *(f"shared_{name}" for name in Ridge._fields)]
        shapes: dict[str, Any] = {
            f"shared_{name}": array.shape for name, array in self.state.shared._asdict().items()
        }
        return {
            name: (array, shapes.get(name, array.shape))
            for name, array in zip(names, self._learnt(), strict=True)
            if not name.endswith(("inverse", "weights"))
        }

    def _rule(self) -> Rule:
        settings, reward = self.settings, self.scaling.reward
        strengths = float(settings.alpha), float(self.epsilon)
        return Rule(
            POLICIES.index(settings.policy), *strengths, settings.seed, reward.shift[0], 1 / reward.scale[0]
        )

    def _visit(self) -> Visit:
        size = self.state.per_arm.moment.shape[1]
        half = size * (size + 1) // 2
        inverses = self.state.per_arm.inverse.reshape(len(self.state.keys), size**2)
        return Visit(
            new_user(size), np.empty(half, np.uint64), np.empty(size**2), inverses, *np.empty((2, size))
        )


def common_features(articles: Articles) -> list[str]:
    """Those of two articles or more. One article's stray feature could share nothing."""
    counts = Counter(name for features in articles.values() for name in features)
    return sorted(
        (name for name, count in counts.items() if count >= min(2, len(articles))), key=natural_order
    )


def natural_order(name: str) -> tuple[int, str]:
    return (len(name), name) if name.isdigit() else (1 << 30, name)


def _fresh(count: int, dimensions: int) -> Ridge:
    identities = np.tile(np.eye(dimensions), (count, 1, 1))
    return Ridge(
        identities,
        np.zeros((count, dimensions)),
        identities.copy(),
        np.zeros((count, dimensions)),
        np.zeros(count, np.int64),
    )
