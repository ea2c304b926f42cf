"""A built-in policy: what it has learnt, and its file."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require
from dmtool.io import Strings
from dmtool.io.models import model_bytes, read_model
from dmtool.jobs.bandit.kernels.policies import Events, Ridge, State, play
from dmtool.jobs.bandit.settings import LINEAR_POLICIES, POLICIES, Settings
from dmtool.kernels.jit import read_only

FORMAT_VERSION = 1
MAX_STATE_VALUES = 125_000_000
MAX_SHARED_FEATURES = 2048

Articles = Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Vocabulary:
    arms: list[str]
    features: list[str]
    article_features: list[str]
    width: int | None  # The length of the users' vectors, if they are plain lists.


class Policy:
    def __init__(self, settings: Settings, vocabulary: Vocabulary, articles: Articles) -> None:
        """One that knows nothing yet: M = I and b = 0."""
        self.settings, self.vocabulary, self.events_seen = settings, vocabulary, 0
        arms, is_linear = len(vocabulary.arms), settings.policy in LINEAR_POLICIES
        self._has_intercept = is_linear and (settings.intercept or not vocabulary.features)
        dimensions = is_linear * len(vocabulary.features) + self._has_intercept  # The intercept comes first.
        names = vocabulary.article_features if settings.policy == "hybrid" else []
        require(
            arms * dimensions**2 <= MAX_STATE_VALUES,
            f"{arms:,} articles × {dimensions:,}² features are over the limit of {MAX_STATE_VALUES:,}",
        )
        require(
            dimensions * len(names) <= MAX_SHARED_FEATURES,
            f"hybrid's {dimensions:,} × {len(names):,} shared features are over the limit of {MAX_SHARED_FEATURES:,}",
        )
        table = np.array(
            [[articles.get(arm, {}).get(name, 0.0) for name in names] for arm in vocabulary.arms]
        ).reshape(arms, len(names))
        keys = Strings.of(vocabulary.arms).hashes()
        self.state = State(
            _fresh(arms, dimensions), _fresh(1, dimensions * len(names)), table, np.zeros(arms), keys
        )

    def play(self, events: Events, arm_of: Array, feature_of: Array, mode: int) -> Array:
        settings = self.settings
        strength = settings.epsilon if settings.policy == "egreedy" else settings.alpha
        rule = POLICIES.index(settings.policy), float(strength), settings.seed, self.events_seen
        maps = read_only(arm_of), read_only(feature_of + self._has_intercept)
        self.events_seen += len(events.shown)
        return play(self.state, *rule, Events(*map(read_only, events)), *maps, self._has_intercept - 1, mode)

    def grown(self, arms: Sequence[str], features: Sequence[str], articles: Articles) -> "Policy":
        """With room for more arms and features, which must follow the known ones."""
        known, old = self.vocabulary, self.state
        settings = replace(self.settings, intercept=self._has_intercept)
        new = Policy(
            settings, Vocabulary(list(arms), list(features), known.article_features, known.width), articles
        )
        new.events_seen = self.events_seen
        for target, source in zip(
            (*new.state.per_arm, *new.state.shared, *new.state[2:4]),
            (*old.per_arm, *old.shared, *old[2:4]),
            strict=True,
        ):
            target[tuple(map(slice, source.shape))] = source
        return new

    def to_bytes(self) -> bytes:
        state, settings = self.state, self.settings
        about = {
            "policy": settings.policy,
            "alpha": settings.alpha,
            "epsilon": settings.epsilon,
            "intercept": self._has_intercept,
        }
        about |= {"events": self.events_seen, **asdict(self.vocabulary)}
        arrays = {"articles": state.articles, "rewards": state.rewards}
        for prefix, ridge in (("", state.per_arm), ("shared_", state.shared)):
            arrays |= {
                f"{prefix}gram": ridge.gram,
                f"{prefix}moment": ridge.moment,
                f"{prefix}updates": ridge.updates,
            }
        return model_bytes("bandit", FORMAT_VERSION, about, arrays)

    @classmethod
    def load(cls, path: str, seed: int) -> "Policy":
        with read_model(path, "bandit", FORMAT_VERSION) as (about, arrays):
            settings = Settings(
                about["policy"], about["alpha"], about["epsilon"], about["intercept"], seed=seed
            )
            policy = cls(
                settings,
                Vocabulary(about["arms"], about["features"], about["article_features"], about["width"]),
                {},
            )
            policy.events_seen, state = about["events"], policy.state
            state.articles[:], state.rewards[:] = arrays["articles"], arrays["rewards"]
            for prefix, ridge in (("", state.per_arm), ("shared_", state.shared)):
                ridge.gram[:], ridge.moment[:], ridge.updates[:] = (
                    arrays[prefix + name] for name in ("gram", "moment", "updates")
                )
                ridge.inverse[:] = np.linalg.pinv(ridge.gram, rtol=0, hermitian=True)
                ridge.weights[:] = np.einsum("aij,aj->ai", ridge.inverse, ridge.moment)
        return policy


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
