"""Replay: an event counts, and teaches, only when the policy picks the logged article. Each run is one task."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from dmtool.engine.base import Engine
from dmtool.errors import require
from dmtool.formats.logs.read import Log
from dmtool.jobs.bandit.custom import CustomPolicy
from dmtool.jobs.bandit.estimates import Estimate, Estimator
from dmtool.jobs.bandit.policy import Articles, Policy, Vocabulary, common_features
from dmtool.jobs.bandit.settings import Settings
from dmtool.kernels.policies import CHOOSE, MATCHES_ONLY
from dmtool.storage import Array, Shared


@dataclass(frozen=True)
class Summary:
    events: int
    skipped: int
    articles: int
    features: int
    logging: str

    @classmethod
    def of(cls, log: Log, settings: Settings) -> "Summary":
        logging = "propensities" if log.has_propensities and settings.use_propensities else "uniform"
        return cls(log.count, log.skipped, len(log.arms), len(log.features), logging)


@dataclass(frozen=True)
class Replay:
    estimate: Estimate
    periods: Array
    mean_weight: float
    saved: bytes | None


def replay(
    engine: Engine, log: Log, articles: Articles | None, runs: Sequence[Settings], is_saved: bool = False
) -> list[Replay]:
    """`articles` takes the place of any features that the log gives them."""
    described = log.articles if articles is None else articles
    if any(run.policy == "hybrid" for run in runs):
        require(
            common_features(described),
            "hybrid needs the articles' features, and the log has none; give --articles",
        )
    require(
        articles is None or not articles.keys().isdisjoint(log.arms),
        f"--articles has none of the log's ids, such as {log.arms[0]!r}",
    )
    return list(
        engine.map(
            partial(_replay, engine.scratch.share((log, described)), os.getcwd(), is_saved), runs, "Replaying"
        )
    )


def _replay(shared: Shared[tuple[Log, Articles]], folder: str, is_saved: bool, settings: Settings) -> Replay:
    log, articles = shared.load()
    # Articles that the log never offers are kept too: a saved policy may be asked about them.
    arms = list(dict.fromkeys([*log.arms, *articles]))
    vocabulary = Vocabulary(arms, log.features, common_features(articles), log.width)
    policy = (
        CustomPolicy(os.path.join(folder, settings.policy), settings.seed, vocabulary, articles)
        if settings.is_custom
        else Policy(settings, vocabulary, articles)
    )
    estimator = Estimator(
        log, log.has_propensities and settings.use_propensities, settings.policy == "random"
    )
    for first, events, arm_of, feature_of in log:
        chosen = policy.play(events, arm_of, feature_of, CHOOSE if estimator.is_corrected else MATCHES_ONLY)
        estimator.add(first, events, arm_of, chosen)
    file = io.BytesIO()
    if is_saved and isinstance(policy, Policy):
        policy.save(file)
    return Replay(
        estimator.estimate(settings.policy),
        estimator.periods,
        estimator.mean_weight(),
        file.getvalue() or None,
    )
