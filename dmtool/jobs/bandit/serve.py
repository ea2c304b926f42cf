"""A saved policy at work: it answers requests, and can log them so that they can be judged and learnt from later."""

import functools
import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import orjson

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.io import Batch, Schema, Strings
from dmtool.io.formats.jsonl import JSON_LINES, decode_jsonl
from dmtool.io.formats.text import count_lines
from dmtool.io.output import append_to
from dmtool.io.strings import padded
from dmtool.jobs.bandit.kernels.play import ACCEPT_NONE, CHOOSE
from dmtool.jobs.bandit.logs.columns import USUAL_NAMES
from dmtool.jobs.bandit.logs.events import NO_POOL, arm_name, select_events, with_default_pool
from dmtool.jobs.bandit.logs.log import ArmFeatures
from dmtool.jobs.bandit.policy import Policy
from dmtool.jobs.bandit.requests import EncodedRequests, RequestReader

# A policy is loaded with room for this many unknown arms, so that a request seldom makes it copy its state.
SPARE_ARMS = 256

# A request is logged without these keys, since they would be read as those that the log adds, or as its reward.
_RESERVED_KEYS = {name for role in ("action", "reward", "propensity", "id") for name in USUAL_NAMES[role]}

# This is the length of the id that a logged request gets if it has none.
NEW_ID_BYTES = 16


@dataclass
class Served:
    """The number of records that were answered or learnt from, and the number that were skipped."""

    events: int = 0
    skipped: int = 0


class Recommendation(NamedTuple):
    """The answer to one request.

    Attributes:
        article: The chosen article, as the request's pool spells it, which may be as a number.
        id: The id to send its feedback with, if requests are logged.
        propensity: The probability with which the article was chosen, if requests are logged.
    """

    article: str | int | float
    id: str | None = None
    propensity: float | None = None


class PolicyServer:
    """Answers requests that come as JSON Lines.

    Attributes:
        served: The counts of the requests so far.
    """

    def __init__(
        self,
        policy: Policy,
        arm_features: ArmFeatures,
        epsilon: float | None = None,
        log_path: str | None = None,
    ) -> None:
        """Get ready to serve.

        Args:
            policy: The policy, which learns nothing here.
            arm_features: The features of the arms that the policy does not know.
            epsilon: A share of random picks, in place of the policy's.
            log_path: A file to which each request is appended, with its id, its article and its propensity.
        """
        if epsilon is not None:
            require(0 <= epsilon <= 1, "--epsilon must be from 0 to 1")
            policy.epsilon = epsilon
        if log_path is not None:
            append_to(log_path, b"")  # A log that cannot be written is refused before any request is read.
        self.served = Served()
        self._policy = policy
        self._arm_features = arm_features
        self._log_path = log_path
        self._reader = RequestReader(policy.schema)

    def answer(
        self, texts: Iterable[bytes], source: str, *, skip_bad: bool
    ) -> Iterator[list[Recommendation | None]]:
        """Yield the answers to each piece of text as soon as it arrives.

        Args:
            texts: Pieces of JSON Lines, each of whole lines.
            source: What a message calls the input.
            skip_bad: Whether a bad request gets None for an answer. Its sender waits for one even so.

        Raises:
            InputError: At a bad request, unless `skip_bad`. The requests before it have been answered.
        """
        first_line = 1
        for text in texts:
            batch = decode_jsonl(padded(text), Schema(source, JSON_LINES))
            requests = self._reader.read(batch)
            tally = batch.final_tally()
            if tally.first_bad and not skip_bad:
                position, cause = tally.first_bad
                yield list(self._recommend(batch, requests, batch.is_good & (batch.positions < position)))
                line = first_line + count_lines(text[:position])
                raise InputError(f"{source}, line {line}: {cause} (--skip-bad skips such records)")

            answers: list[Recommendation | None] = list(self._recommend(batch, requests, batch.is_good))
            self.served.events += len(answers)
            self.served.skipped += len(tally.bad)
            for place in tally.dropped:  # Each skipped request gets None at its place among the answers.
                answers.insert(place, None)
            first_line += count_lines(text)
            yield answers

    def _recommend(self, batch: Batch, requests: EncodedRequests, is_answered: Array) -> list[Recommendation]:
        """Choose an arm for each of the marked requests, and log them if there is a log."""
        policy = self._policy
        known_arms = policy.schema.arms
        events = select_events(requests.events, is_answered)
        policy_arms = policy.number_arms(requests.arms, self._arm_features)
        # The requests may list arms that the policy does not know, so their names are kept by the borrowed numbers.
        listed_arms = dict(zip(policy_arms.tolist(), requests.arms, strict=True))
        if (events.pool_codes == NO_POOL).any():
            events, policy_arms = with_default_pool(events, policy_arms, len(known_arms))
        translation = policy.scaling.translation(policy_arms, requests.policy_features)

        ids = requests.ids[is_answered].tolist()
        if self._log_path is not None:
            ids = [request_id or os.urandom(NEW_ID_BYTES).hex() for request_id in ids]
        # The id goes into the random draw, so that two processes with the same seed do not explore in step.
        ticks = policy.next_ticks(len(ids)) + Strings.of(ids).hashes().view(np.int64)
        chosen = policy.play(events, translation, np.arange(len(ids)), ticks, CHOOSE, ACCEPT_NONE)

        articles = [
            _as_spelled_in(pool, listed_arms.get(arm) or known_arms[arm])
            for arm, pool in zip(chosen.tolist(), requests.pools[is_answered].tolist(), strict=True)
        ]
        if self._log_path is None:
            return [Recommendation(article) for article in articles]

        propensities = policy.propensities(events, translation, ticks, chosen).tolist()
        answers = list(map(Recommendation, articles, ids, propensities))
        records = batch.records[is_answered].tolist()
        if _RESERVED_KEYS.intersection(name.casefold() for name in batch.schema.names or ()):
            records = [_without_reserved_keys(record) for record in records]
        append_to(self._log_path, b"".join(map(_log_line, records, answers)))
        return answers


def _without_reserved_keys(request: str) -> str:
    members = json.loads(request).items()
    return json.dumps({key: value for key, value in members if key.casefold() not in _RESERVED_KEYS})


def _log_line(request: str, answer: Recommendation) -> bytes:
    """Return a request's line of the log. Its members are copied as text, and so stay as they are spelled."""
    members = request.strip()[1:-1].strip().encode()  # This is what stands between the braces.
    if members:
        members += b", "
    # orjson is quicker, but cannot write an integer of more than 64 bits.
    is_text = isinstance(answer.article, str)
    article = orjson.dumps(answer.article) if is_text else json.dumps(answer.article).encode()
    request_id = orjson.dumps(answer.id)
    # In bytes, %a gives the `repr`, which for a float is valid JSON with all its digits.
    return b'{"id": %s, %s"action": %s, "propensity": %a}\n' % (
        request_id,
        members,
        article,
        answer.propensity,
    )


@functools.lru_cache(1 << 14)
def _as_spelled_in(pool: str, arm: str) -> str | int | float:
    """Return the item of a JSON list that names this arm, or the arm's name if the pool is no such list."""
    try:
        return next(item for item in json.loads(pool) if arm_name(str(item)) == arm)
    except (ValueError, TypeError, StopIteration):
        return arm
