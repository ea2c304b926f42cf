"""Replay: an event counts, and teaches, only when the policy picks the logged article. Each run is one task."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from dmtool.engine import Array, Engine, Shared
from dmtool.errors import require
from dmtool.jobs.bandit.custom import CustomPolicy
from dmtool.jobs.bandit.estimates import Estimate, Estimator
from dmtool.jobs.bandit.kernels.policies import CHOOSE, MATCHES_ONLY
from dmtool.jobs.bandit.logs.read import Log
from dmtool.jobs.bandit.policy import Articles, Policy, Vocabulary, common_features
from dmtool.jobs.bandit.settings import Settings


@dataclass(frozen=True)
class Summary:
    events: int
    skipped: int
    articles: int
    features: int
    logging: str


@dataclass(frozen=True)
class Replay:
    estimate: Estimate
    periods: Array
    mean_weight: float
    saved: bytes | None


@dataclass(frozen=True)
class Replays:
    log: Log
    articles: Articles | None
    is_corrected: bool
    runs: list[Replay]

    def summary(self) -> Summary:
        log = self.log
        return Summary(
            log.count,
            log.skipped,
            len(log.arms),
            len(log.features),
            "propensities" if self.is_corrected else "uniform",
        )

    def notes(self) -> list[str]:
        """What was assumed of the log."""
        log, notes = self.log, list[str]()
        if not log.has_pools:
            notes.append(
                f"The log has no pools, so all {len(log.arms):,} articles are on offer at every event."
            )
        if not self.is_corrected:
            notes.append("The log is taken as uniform: each article in a pool had the same chance.")
        if self.articles is not None and (missing := [arm for arm in log.arms if arm not in self.articles]):
            notes.append(
                f"--articles lacks {len(missing):,} of the log's, such as {missing[0]!r}; their features are 0."
            )
        if not 0.75 < self.runs[0].mean_weight < 1.33:
            notes.append(
                f"The weights average {self.runs[0].mean_weight:.2f}, not 1, so ips and dr are off: "
                "the log's policy could not show every article in its pools."
            )
        unmatched = dict.fromkeys(run.estimate.policy for run in self.runs if run.estimate.ctr is None)
        return notes + [
            f"{policy} never picked the logged article, so its click rate is unknown." for policy in unmatched
        ]


def replay(
    engine: Engine, log: Log, articles: Articles | None, runs: Sequence[Settings], is_saved: bool = False
) -> Replays:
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
    replay_one = partial(_replay, engine.scratch.share((log, described)), os.getcwd(), is_saved)
    is_corrected = log.has_propensities and runs[0].use_propensities
    return Replays(log, articles, is_corrected, list(engine.map(replay_one, runs, "Replaying")))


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
    saved = policy.to_bytes() if is_saved and isinstance(policy, Policy) else None
    return Replay(estimator.estimate(settings.policy), estimator.periods, estimator.mean_weight(), saved)
