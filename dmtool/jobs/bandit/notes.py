"""What a replay tells the user beside its figures: what it assumed, and where the log falls short."""

from collections.abc import Iterator, Sequence

from dmtool.jobs.bandit.estimates import UNIFORM, Estimate
from dmtool.jobs.bandit.logging_policy.propensities import Logging
from dmtool.jobs.bandit.logs.log import Log
from dmtool.jobs.bandit.policy import Articles
from dmtool.jobs.bandit.replaying import Course
from dmtool.jobs.bandit.scoring import Scores
from dmtool.jobs.bandit.settings import LINEAR_POLICIES, POLICIES, Settings

SHORT_HORIZON = 200


def about_log(log: Log, logging: Logging, articles: Articles | None) -> Iterator[str]:
    yield from log.notes
    if not log.has_pools:
        yield f"The log has no pools, so all {len(log.arms):,} articles are on offer at every event."
    if logging.kind == "uniform":
        yield "The log is taken as uniform: each article in a pool had the same chance."
    if logging.kind == "estimated":
        yield (
            "The log is not uniform and has no propensities, so they are estimated from its features and order. "
            "If articles were chosen by something that the log lacks, the results are biased."
        )
    if withheld := logging.withheld:
        yield f"No policy is offered an article where the log hardly ever showed it: {_listed(withheld)}."
    if articles is not None and (missing := [arm for arm in log.arms if arm not in articles]):
        yield f"--articles lacks {len(missing):,} of the log's, such as {missing[0]!r}; their features are 0."


def about_scaling(course: Course, policies: Sequence[str], is_by_features: bool) -> Iterator[str]:
    scaling, features, changes = course.scaling, course.vocabulary.features, list[str]()
    if is_by_features:
        yield "Each article is shown only a few times, so linucb scores them by their features, as hybrid does."
    if set(policies) & set(LINEAR_POLICIES):
        changes += ["a constant feature is added"] * (scaling.has_intercept and bool(features))
        changes += [
            f"{_listed(names)} standardised" for names in [scaling.features.changed(features)] if names
        ]
    if set(policies) & set(POLICIES[:-1]) and scaling.reward.changed(["reward"]):
        changes.append("rewards are centred and scaled")
    if changes:
        yield f"For learning, {'; '.join(changes)}. --textbook takes the log as it is."


def about_policies(
    estimates: Sequence[Estimate], scores: Scores, policies: Sequence[Settings], horizon: int
) -> Iterator[str]:
    if horizon < SHORT_HORIZON and any(settings.kind == "learner" for settings in policies):
        yield f"The log is too small or too uneven to follow a learner past visitor {horizon:,}."
    for name in dict.fromkeys(estimate.policy for estimate in estimates if estimate.ctr is None):
        yield f"{name} never picked the logged article, so its click rate is unknown."
    if horizon >= SHORT_HORIZON and not 0.75 < (mean := scores.weighted[0, UNIFORM] / horizon) < 1.33:
        yield f"The weights average {mean:.2f}, not 1, so the log's propensities do not fit its pools."
    for estimate, weight in zip(estimates, scores.weighted[0], strict=False):
        share = estimate.judged or 1
        if share == 1 and horizon >= SHORT_HORIZON and 0 < weight < 0.7 * scores.weighted[0, UNIFORM]:
            share = weight / scores.weighted[0, UNIFORM]
        if share < 0.995:
            yield f"The log can judge only {share:.0%} of the picks of {estimate.policy}; its ctr is for those."


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:3])) + f" and {len(names) - 3:,} more" * (len(names) > 3)
