"""Judges policies on a log: settle its propensities, replay the learners, and score them all."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Stored
from dmtool.errors import require
from dmtool.jobs.bandit import judged
from dmtool.jobs.bandit.custom import learns
from dmtool.jobs.bandit.estimates import LOGGED, UNIFORM, Estimate, Rates
from dmtool.jobs.bandit.logging_policy.propensities import Logging, settle
from dmtool.jobs.bandit.logs.log import Log
from dmtool.jobs.bandit.logs.read import known_as
from dmtool.jobs.bandit.logs.sample import Sample, sample_of
from dmtool.jobs.bandit.notes import about_log, about_policies, about_scaling
from dmtool.jobs.bandit.policy import MAX_SHARED_FEATURES, Articles, Policy, Vocabulary, common_features
from dmtool.jobs.bandit.replaying import Course, Run, Task, replay_once
from dmtool.jobs.bandit.reward_model import fit_rewards
from dmtool.jobs.bandit.scaling import Scaling, Units
from dmtool.jobs.bandit.schedule import window_for
from dmtool.jobs.bandit.scoring import Scores, score_log
from dmtool.jobs.bandit.settings import Comparison, Settings

FEWEST_REPEATS, MOST_REPEATS = 8, 32
FEWEST_SHOWINGS = 20  # Of the mean article.
REPEATED_VALUES = 10_000_000  # Events × features that all the repeats of a small log may take together.


@dataclass(frozen=True)
class Summary:
    events: int
    skipped: int
    articles: int
    features: int
    logging: str
    logged_ctr: float
    baseline: str
    horizon: int  # The visitors that a learner's replay stands for.
    repeats: int


@dataclass(frozen=True)
class Replays:
    log: Log
    summary: Summary
    estimates: list[Estimate]
    rates: Rates
    periods: list[Array]  # For each policy: each period's weighted rewards, and weights.
    notes: list[str]
    saved: bytes | None


def replay(
    engine: Engine, log: Log, articles: Articles | None, policies: Sequence[Settings],
    comparison: Comparison, models: Mapping[str, Policy], is_saved: bool = False,
) -> Replays:  # fmt: skip
    """`articles` takes the place of any features that the log gives them. A baseline policy is among the `policies`."""
    described, names = _described(log, articles, policies), [settings.policy for settings in policies]
    sample = sample_of(engine, log)
    logging = settle(engine, log, sample, policies[0].use_propensities)
    is_by_features = "linucb" in names and articles is None and _needs_features(log, policies[0])
    policies = [
        replace(s, policy="hybrid") if is_by_features and s.policy == "linucb" else s for s in policies
    ]
    course = _course(logging, sample, described, policies, comparison.repeats)

    runs, saved = _replay_all(engine, course, policies, is_saved)
    scores = _score_all(engine, logging, course, sample, policies, runs, models)
    rates = Rates(
        scores.sums,
        logging.census.rewards(),
        [[run.rate for run in each] for each in runs],
        (scores.unjudged / log.count).tolist(),
    )

    baseline = {**{name: place for place, name in enumerate(names)}, "logged": LOGGED, "random": UNIFORM}
    estimates = [
        _estimate(name, place, rates, scores, baseline[comparison.baseline], log.count)
        for place, name in enumerate(names)
    ]
    summary = Summary(
        log.count,
        log.skipped,
        len(log.arms),
        len(log.features),
        logging.kind,
        float(rates.values[LOGGED]),
        comparison.baseline,
        logging.horizon,
        max(1, *map(len, runs)),
    )
    periods = [
        np.sum([run.periods for run in each], axis=0) if each else scores.periods[i]
        for i, each in enumerate(runs)
    ]
    notes = [
        *about_log(log, logging, articles),
        *about_scaling(course, [settings.policy for settings in policies], is_by_features),
        *about_policies(estimates, scores, policies, summary.horizon),
    ]
    return Replays(log, summary, estimates, rates, periods, notes, saved)


def _described(log: Log, articles: Articles | None, policies: Sequence[Settings]) -> Articles:
    described = log.articles if articles is None else articles
    require(
        all(settings.policy != "hybrid" for settings in policies) or common_features(described),
        "hybrid needs the articles' features, and the log has none; give --articles",
    )
    require(
        articles is None or not articles.keys().isdisjoint(log.arms),
        f"--articles has none of the log's ids, such as {log.arms[0]!r}",
    )
    return described


def _needs_features(log: Log, settings: Settings) -> bool:
    """Whether the log describes its articles, and shows each too rarely for more than its features to be learnt."""
    shared = len(common_features(log.articles)) * (len(log.features) + 1)
    is_fleeting = len(log.arms) > 100 and log.count < FEWEST_SHOWINGS * len(log.arms)
    return is_fleeting and 0 < shared <= MAX_SHARED_FEATURES and not _is_textbook(log, settings)


def _is_textbook(log: Log, settings: Settings) -> bool:
    return settings.textbook or log.reading.schema.format in ("course", "yahoo")


def _course(
    logging: Logging, sample: Sample, articles: Articles, policies: Sequence[Settings], repeats: int | None
) -> Course:
    log, settings = logging.log, policies[0]
    # Articles that the log never offers are kept too: a saved policy may be asked about them.
    arms = list(dict.fromkeys([*log.arms, *articles]))
    vocabulary = Vocabulary(
        arms, log.features, common_features(articles), log.width, log.required, log.pool_column
    )
    if _is_textbook(log, settings):
        scaling = Scaling.textbook(len(log.features), len(vocabulary.article_features), settings.intercept)
    else:
        table = vocabulary.table(list(articles), articles)
        scaling = Scaling.fitting(sample, logging.census.rewards(), table, settings.intercept)
    is_slow = any(each.policy == "hybrid" or each.kind == "file" for each in policies)
    affordable = 0 if is_slow else REPEATED_VALUES // (log.count * scaling.dimensions)
    repeats = repeats or min(max(affordable, FEWEST_REPEATS), MOST_REPEATS)
    window = window_for(log, logging.census)
    return Course(
        log, vocabulary, articles, scaling, logging.teaching, logging.withheld, window, repeats, os.getcwd()
    )


def _replay_all(
    engine: Engine, course: Course, policies: Sequence[Settings], is_saved: bool
) -> tuple[list[list[Run]], bytes | None]:
    """Each policy's runs, of which one that is fixed needs none; and the first policy's file."""
    counts = [
        (course.repeats if learns(each.policy) else 1)
        if each.kind == "file"
        else course.repeats * (each.kind == "learner")
        for each in policies
    ]
    tasks = [
        Task(settings, repeat)
        for settings, count in zip(policies, counts, strict=True)
        for repeat in range(count)
    ]
    tasks += [Task(policies[0], is_saved=True)] * is_saved
    runs = iter(
        list(
            engine.map(
                partial(replay_once, engine.scratch, engine.scratch.store_object(course)), tasks, "Replaying"
            )
        )
    )
    return [[next(runs) for _ in range(count)] for count in counts], next(runs).saved if is_saved else None


def _score_all(
    engine: Engine, logging: Logging, course: Course, sample: Sample, policies: Sequence[Settings],
    runs: list[list[Run]], models: Mapping[str, Policy],
) -> Scores:  # fmt: skip
    log, is_corrected, all_judged = logging.log, logging.kind != "uniform", list[judged.Judged]()
    for settings, its_runs in zip(policies, runs, strict=True):
        name = settings.policy
        if its_runs and (choices := its_runs[0].choices):
            log = replace(
                log, parts=[replace(p, targets=p.targets | {name: choices[p.first]}) for p in log.parts]
            )
            all_judged.append(judged.Chosen(name))
        elif its_runs:
            matches = defaultdict[int, list[Stored]](list)
            for first, places in (item for run in its_runs for item in run.matches.items()):
                matches[first] += places
            all_judged.append(judged.Replayed(engine.scratch.store_object(matches), len(its_runs)))
        elif settings.kind in ("column", "probability"):
            all_judged.append(judged.Chosen(name) if settings.kind == "column" else judged.Chances(name))
        else:
            policy = models.get(name) or Policy(settings, course.vocabulary, {})
            if name in models:
                policy.require_features(log, name)
            arms = policy.numbers_of(known_as(log, policy.vocabulary.arms), course.articles)
            shared = engine.scratch.store_object((policy, arms, policy.columns_of(log.features)))
            all_judged.append(
                judged.Frozen(shared) if name in models else judged.Random(shared, is_corrected)
            )

    kinds, model = set(map(type, all_judged)), None
    if is_corrected or kinds - {judged.Replayed, judged.Random}:
        is_per_arm, table = (
            bool(kinds - {judged.Replayed, judged.Chances}),
            course.vocabulary.table(log.arms, course.articles),
        )
        model = fit_rewards(engine, log, Units.fitting(sample.features), table, is_per_arm)
    return score_log(engine, log, course.teaching, all_judged, model)


def _estimate(name: str, policy: int, rates: Rates, scores: Scores, baseline: int, events: int) -> Estimate:
    clicks = float(scores.clicks[policy])
    estimate = Estimate(
        name, round(scores.matches[policy]), round(clicks) if rates.rewards.are_whole else clicks
    )
    if not (ctr := rates.interval(policy)):
        return estimate
    figures: dict[str, Any] = {"judged": 1 - rates.unjudged[policy]}
    for key, found in (("ctr", ctr), ("lift", rates.lift(policy)), ("gain", rates.gain(policy, baseline))):
        figures |= dict(zip((key, f"{key}_low", f"{key}_high"), found or (), strict=False))
    weights, rewards, robust = scores.inverse[:, policy].tolist()
    if weights:
        figures |= {"ips": rewards / events, "snips": rewards / weights, "dr": robust / events}
        figures["ess"] = float(rates.ess[policy])
    return replace(estimate, **figures)
