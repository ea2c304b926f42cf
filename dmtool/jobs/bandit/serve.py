"""A saved policy at work: it answers requests, and learns from feedback."""

import functools
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import orjson

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.io import Batch, Request, Schema, Strings
from dmtool.io.formats.jsonl import decode_jsonl
from dmtool.io.formats.text import count_lines
from dmtool.io.output import append_to
from dmtool.io.strings import padded
from dmtool.jobs.bandit.kernels.play import CHOOSE, EVERY_MATCH, LEARN, NEVER
from dmtool.jobs.bandit.logs.events import Parsed, reject_faults, select, with_all_arms
from dmtool.jobs.bandit.logs.fields import USUAL_NAMES, find_roles
from dmtool.jobs.bandit.logs.log import Log
from dmtool.jobs.bandit.logs.read import known_as
from dmtool.jobs.bandit.logs.tables import arm_name, parse_table
from dmtool.jobs.bandit.policy import Articles, Policy
from dmtool.jobs.bandit.settings import Fields

SPARE_ARMS = 256

_OUTCOME_KEYS = {name for part in ("action", "reward", "propensity", "id") for name in USUAL_NAMES[part]}


@dataclass
class Served:
    events: int = 0
    skipped: int = 0


class Recommendation(NamedTuple):
    article: Any  # As the request's pool spells it.
    id: str | None = None  # These two only where requests are logged.
    propensity: float | None = None


class Recommender:
    def __init__(
        self, policy: Policy, articles: Articles, epsilon: float | None = None, log: str | None = None
    ) -> None:
        """`epsilon` is a share of random picks, in place of the policy's own. Each request is appended to `log`."""
        require(epsilon is None or 0 <= epsilon <= 1, "--epsilon must be from 0 to 1")
        self.served, self._policy, self._articles, self._log = Served(), policy, articles, log
        policy.epsilon = policy.epsilon if epsilon is None else epsilon
        self._stems = {name.partition("=")[0] for name in policy.vocabulary.features}
        self._required = {stem: place for place, stem in enumerate(policy.vocabulary.required)}
        if log is not None:
            append_to(log, b"")

    def answers(
        self, texts: Iterable[bytes], name: str, skip_bad: bool
    ) -> Iterator[list[Recommendation | None]]:
        """For each run of JSON lines, as it arrives. A skipped request gets None."""
        first_line = 1
        for text in texts:
            batch = decode_jsonl(padded(text), Schema(name, "jsonl"))
            parsed, tally = self._parse(batch), batch.closed()
            stop = tally.first_bad if not skip_bad else None
            answers: list[Recommendation | None] = [
                *self._choose(
                    batch, parsed, batch.is_good & (batch.positions < (stop[0] if stop else len(text)))
                )
            ]
            if stop:
                yield answers
                line = first_line + count_lines(text[: stop[0]])
                raise InputError(f"{name}, line {line}: {stop[1]} (--skip-bad skips such records)")
            self.served.events += len(answers)
            self.served.skipped += len(tally.bad)
            for place in tally.dropped:
                answers.insert(place, None)  # The caller waits for an answer even so.
            first_line += count_lines(text)
            yield answers

    def _parse(self, batch: Batch) -> Parsed:
        known = self._policy.vocabulary
        roles = find_roles(
            batch.schema, Fields(pool=self._pool_column(batch)), known.features, is_request=True
        )
        roles = replace(
            roles, parts={part: column for part, column in roles.parts.items() if part in ("pool", "id")}
        )
        parsed = parse_table(batch, Request(), roles, known.width, is_request=True)
        reject_faults(batch, parsed)
        stems, events = [name.partition("=")[0] for name in parsed.features], parsed.events
        rows = np.repeat(np.arange(len(batch)), np.diff(events.offsets))
        if known.features:
            is_familiar = np.array([stem in self._stems for stem in stems], bool)[events.features]
            example = known.features[0]
            batch.reject(
                np.bincount(rows, is_familiar, len(batch)) == 0,
                f"the request has none of the policy's features, such as {example!r}",
            )
        is_lacking = np.ones(
            (len(batch), len(known.required) + 1), bool
        )  # The last column takes all other features.
        is_lacking[rows, np.array([self._required.get(stem, -1) for stem in stems], int)[events.features]] = (
            False
        )
        batch.reject(
            np.asarray(is_lacking[:, :-1].any(axis=1)),
            lambda row: f"the request lacks the feature {known.required[is_lacking[row].argmax()]!r}",
        )
        return parsed

    def _pool_column(self, batch: Batch) -> str | None:
        name = self._policy.vocabulary.pool_column
        return name if name and batch.schema.named(name) else None

    def _choose(self, batch: Batch, parsed: Parsed, is_answered: Array) -> list[Recommendation]:
        policy, events = self._policy, select(parsed.events, is_answered)
        trained, arm_of = policy.vocabulary.arms, policy.numbers_of(parsed.arms, self._articles)
        names = dict(zip(arm_of.tolist(), parsed.arms, strict=True))
        if (events.pools < 0).any():
            events, arm_of = with_all_arms(events, arm_of, len(trained))
        translation = policy.scaling.translation(arm_of, policy.columns_of(parsed.features))
        pools = _cells(batch, self._pool_column(batch) or "pool", *USUAL_NAMES["pool"])[is_answered].tolist()
        ids = _cells(batch, *USUAL_NAMES["id"])[is_answered].tolist()
        ids = [id or os.urandom(16).hex() for id in ids] if self._log else ids
        # An id goes into the draw, so that even under one seed no two calls repeat it.
        ticks = policy.next_ticks(len(ids)) + Strings.of(ids).hashes().view(np.int64)
        chosen = policy.play(events, translation, np.arange(len(ids)), ticks, CHOOSE, NEVER)
        articles = [
            _as_spelled(names.get(arm) or trained[arm], pool)
            for arm, pool in zip(chosen.tolist(), pools, strict=True)
        ]
        if self._log is None:
            return list(map(Recommendation, articles))
        answers = list(
            map(Recommendation, articles, ids, policy.chances(events, translation, ticks, chosen).tolist())
        )
        requests = batch.records[is_answered].tolist()
        if _OUTCOME_KEYS.intersection(map(str.casefold, batch.schema.names or ())):
            requests = list(map(_without_outcome, requests))
        append_to(self._log, b"".join(map(_record, requests, answers)))
        return answers


def update(policy: Policy, feedback: Log, articles: Articles) -> Policy:
    """Every event teaches."""
    policy.require_features(feedback, "the policy")
    known, arms = policy.vocabulary, known_as(feedback, policy.vocabulary.arms)
    names = (
        list(dict.fromkeys(old + new))
        for old, new in ((known.arms, arms), (known.features, feedback.features))
    )
    policy = policy.grown(next(names), next(names), {**feedback.articles, **articles})
    numbers, columns = policy.numbers_of(arms, {}), policy.columns_of(feedback.features)
    for chunk in feedback:
        translation = policy.scaling.translation(numbers[chunk.arm_of], columns[chunk.feature_of])
        policy.play(
            chunk.events,
            translation,
            np.arange(len(chunk)),
            policy.next_ticks(len(chunk)),
            LEARN,
            EVERY_MATCH,
        )
    return policy


def _cells(batch: Batch, *names: str) -> Strings:
    return batch.texts(next(iter(batch.schema.named(*names)), None))


def _without_outcome(request: str) -> str:
    return json.dumps(
        {key: value for key, value in json.loads(request).items() if key.casefold() not in _OUTCOME_KEYS}
    )


def _record(request: str, answer: Recommendation) -> bytes:
    """The request's own fields stay as they are spelled."""
    article = (
        json.dumps(answer.article).encode()
        if isinstance(answer.article, int | float)
        else orjson.dumps(answer.article)
    )
    fields = request.strip()[1:-1].strip().encode()
    return b'{"id": %s, %s"action": %s, "propensity": %a}\n' % (
        orjson.dumps(answer.id),
        fields and fields + b", ",
        article,
        answer.propensity,
    )


@functools.lru_cache(1 << 14)
def _as_spelled(name: str, pool: str) -> Any:
    """A number, if the request's pool has the article as one."""
    try:
        return next(id for id in json.loads(pool) if arm_name(str(id)) == name)
    except (ValueError, TypeError, StopIteration):  # The pool is no JSON list.
        return name
