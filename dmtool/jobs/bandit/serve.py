"""A saved policy at work: it answers requests, and learns from feedback."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmtool.engine import offsets_of
from dmtool.errors import InputError, require
from dmtool.io import Batch, Request, Schema
from dmtool.io.formats.jsonl import decode_jsonl
from dmtool.io.formats.text import count_lines
from dmtool.io.sources import File, arriving_lines
from dmtool.io.strings import padded
from dmtool.jobs.bandit.kernels.policies import CHOOSE, LEARN
from dmtool.jobs.bandit.logs.events import Parsed, reject_faults, select, with_all_arms
from dmtool.jobs.bandit.logs.fields import find_roles
from dmtool.jobs.bandit.logs.read import Log
from dmtool.jobs.bandit.logs.tables import arm_name, parse_table
from dmtool.jobs.bandit.policy import Articles, Policy
from dmtool.jobs.bandit.settings import Fields
from dmtool.options import Options


@dataclass
class Served:
    events: int = 0
    skipped: int = 0


class Recommender:
    def __init__(self, policy: Policy, articles: Articles) -> None:
        self.served = Served()
        self._policy, self._articles, self._trained_arms = policy, articles, len(policy.vocabulary.arms)
        self._arms = {arm: number for number, arm in enumerate(policy.vocabulary.arms)}
        self._features = {name: number for number, name in enumerate(policy.vocabulary.features)}
        self._columns = {name.partition("=")[0] for name in self._features}

    def answers(self, path: str, options: Options) -> Iterator[list[Any]]:
        """The articles for the requests that have arrived, as those spell them. A skipped request gets None."""
        name, first_line = File.at(path).name, 1
        for text in arriving_lines(path, options.encoding):
            batch = decode_jsonl(padded(text), Schema(name, "jsonl"))
            answers, tally = self._choose(batch), batch.closed()
            for place in tally.dropped:
                answers.insert(place, None)  # The caller waits for an answer even so.
            if tally.first_bad and not options.skip_bad:
                yield answers[: tally.dropped[0]]
                line = first_line + count_lines(text[: tally.first_bad[0]])
                raise InputError(f"{name}, line {line}: {tally.first_bad[1]} (--skip-bad skips such records)")
            self.served.events += len(answers) - len(tally.bad)
            self.served.skipped += len(tally.bad)
            first_line += count_lines(text)
            yield answers

    def _choose(self, batch: Batch) -> list[Any]:
        known = self._policy.vocabulary
        roles = find_roles(batch.schema, Fields(), known.features, needed=())
        roles = replace(roles, parts={part: column for part, column in roles.parts.items() if part == "pool"})
        parsed = parse_table(batch, Request(), roles, known.width, keeps_zeros=True)
        reject_faults(batch, parsed)
        self._reject_strangers(batch, parsed)
        self._admit([arm for arm in parsed.arms if arm not in self._arms])
        events = select(parsed.events, batch.is_good)
        feature_of = np.array([self._features.get(name, -1) for name in parsed.features], np.int32)
        is_known = feature_of[events.features] >= 0  # Nothing was ever learnt of the others.
        events = events._replace(
            offsets=offsets_of(is_known)[events.offsets],
            features=events.features[is_known],
            values=events.values[is_known],
        )
        arm_of = np.array([self._arms[arm] for arm in parsed.arms], np.int32)
        if (events.pools < 0).any():
            events, arm_of = with_all_arms(events, arm_of, self._trained_arms)
        names = [
            self._policy.vocabulary.arms[arm] for arm in self._policy.play(events, arm_of, feature_of, CHOOSE)
        ]
        return list(map(_as_spelled, names, batch.texts(roles.parts.get("pool"))[batch.is_good].tolist()))

    def _reject_strangers(self, batch: Batch, parsed: Parsed) -> None:
        is_familiar = np.array([name.partition("=")[0] in self._columns for name in parsed.features], bool)
        familiar = np.diff(offsets_of(is_familiar[parsed.events.features])[parsed.events.offsets])
        if self._features:
            batch.reject(
                familiar == 0,
                f"the request has none of the policy's features, such as {next(iter(self._features))!r}",
            )

    def _admit(self, arms: list[str]) -> None:
        """An article that the policy has never seen starts fresh."""
        if arms:
            known = self._policy.vocabulary
            self._arms |= {arm: len(known.arms) + place for place, arm in enumerate(arms)}
            self._policy = self._policy.grown([*known.arms, *arms], known.features, self._articles)


def _as_spelled(name: str, pool: str) -> Any:
    """A number, if the request's pool has the article as one."""
    try:
        return next(id for id in json.loads(pool) if arm_name(str(id)) == name)
    except (ValueError, TypeError, StopIteration):  # The pool is no JSON list.
        return name


def update(policy: Policy, feedback: Log, articles: Articles) -> Policy:
    """Every event teaches. `feedback` must number its arms and features as the policy does."""
    known = policy.vocabulary
    require(
        None in (known.width, feedback.width) or known.width == feedback.width,
        f"the feedback has {feedback.width} user features, but the policy has {known.width}",
    )
    shares_features = any((feature_of < len(known.features)).any() for *_, feature_of in feedback)
    require(
        shares_features or not known.features,
        f"the feedback has none of the policy's features, such as {next(iter(known.features), '')!r}",
    )
    policy = policy.grown(feedback.arms, feedback.features, {**feedback.articles, **articles})
    for _, events, arm_of, feature_of in feedback:
        policy.play(events, arm_of, feature_of, LEARN)
    return policy
