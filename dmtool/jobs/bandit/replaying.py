"""Replay: a policy goes through the log, and learns only where it picks the logged article. Each run is one task."""

import os
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Scratch, Stored, StoredObject
from dmtool.jobs.bandit.custom import CustomPolicy
from dmtool.jobs.bandit.kernels.play import EVERY_MATCH, MATCHES_ONLY, Teaching
from dmtool.jobs.bandit.logs.log import Chunk, Log
from dmtool.jobs.bandit.policy import Articles, Policy, Vocabulary
from dmtool.jobs.bandit.scaling import Scaling
from dmtool.jobs.bandit.schedule import visits
from dmtool.jobs.bandit.scoring import PERIODS, by_period, weights_of
from dmtool.jobs.bandit.settings import Settings


@dataclass(frozen=True)
class Course:
    """What all the runs over one log share."""

    log: Log
    vocabulary: Vocabulary
    articles: Articles
    scaling: Scaling
    teaching: Teaching
    withheld: list[str]
    window: int
    repeats: int
    folder: str  # The client's, for the paths of policy files.


class Task(NamedTuple):
    settings: Settings
    repeat: int = 0
    is_saved: bool = False


class Run(NamedTuple):
    """Its arrays are listed by each part's first event."""

    matches: dict[int, list[Stored]]
    choices: dict[int, Stored]  # Those of a policy file that does not learn.
    periods: Array  # Each period's weighted rewards, and weights.
    saved: bytes | None

    @property
    def rate(self) -> float:
        rewards, weights = self.periods.sum(axis=1)
        return rewards / weights if weights else np.nan


def replay_once(scratch: Scratch, shared: StoredObject[Course], task: Task) -> Run:
    course = shared.load()
    log, settings = course.log, replace(task.settings, seed=(task.settings.seed + task.repeat) % 2**63)
    policy = (
        CustomPolicy(
            os.path.join(course.folder, settings.policy),
            settings.seed,
            course.vocabulary,
            course.articles,
            course.withheld,
        )
        if settings.kind == "file"
        else Policy(settings, course.vocabulary, course.articles, course.scaling)
    )
    is_fixed = isinstance(policy, CustomPolicy) and not policy.learns
    teaching = (
        EVERY_MATCH if task.is_saved or is_fixed else course.teaching
    )  # A saved policy should know all it can.
    matches, choices, periods = defaultdict[int, list[Stored]](list), {}, np.zeros((2, PERIODS))
    for number, order in visits(log, course.window, task.repeat / course.repeats):
        chunk, before = log.parts[number].load(), policy.events_seen
        chosen = _play(policy, chunk, order, teaching)
        steps = np.flatnonzero(chosen == chunk.arm_of.take(chunk.events.shown.take(order)))
        places = order[steps]
        weights = weights_of(course.teaching, chunk.events.propensities[places])
        periods += by_period(before + steps, log.count, weights, chunk.events.rewards[places])
        matches[chunk.first] += scratch.store(places.astype(np.int32))
        if is_fixed:
            (choices[chunk.first],) = scratch.store(chosen)
    saved = policy.to_bytes() if task.is_saved and isinstance(policy, Policy) else None
    return Run(matches, choices, periods, saved)


def _play(policy: Policy | CustomPolicy, chunk: Chunk, order: Array, teaching: Teaching) -> Array:
    if isinstance(policy, CustomPolicy):
        return policy.play(chunk, order, weights_of(teaching, chunk.events.propensities))
    translation = policy.scaling.translation(chunk.arm_of, chunk.feature_of)
    return policy.play(
        chunk.events, translation, order, policy.next_ticks(len(order)), MATCHES_ONLY, teaching
    )
