"""A saved policy at work: it answers requests, and can log them so that they can be judged and learnt from later."""

import copy
import functools
import json
import numbers
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.io import Batch, Numbering, Schema, Strings
from dmtool.io.appending import append_lines
from dmtool.io.formats.jsonl import JSON_LINES, decode_jsonl
from dmtool.io.formats.text import count_lines
from dmtool.io.strings import padded
from dmtool.jobs.bandit.kernels.events import LARGEST_VALUE
from dmtool.jobs.bandit.kernels.play import ACCEPT_NONE, CHOOSE
from dmtool.jobs.bandit.logs.encode import require_few_features
from dmtool.jobs.bandit.logs.events import NO_POOL, arm_name, select_events, with_default_pool
from dmtool.jobs.bandit.logs.log import ArmFeatures
from dmtool.jobs.bandit.logs.serving_log import RESERVED_KEYS, log_line, without_reserved_keys
from dmtool.jobs.bandit.plain_requests import PlainRequestEncoder, SingleRequest
from dmtool.jobs.bandit.policy import Policy
from dmtool.jobs.bandit.policy_schema import PolicySchema
from dmtool.jobs.bandit.requests import EncodedRequests, RequestReader, as_json, as_json_lines
from dmtool.jobs.bandit.served_file import ServedFile
from dmtool.jobs.bandit.single_events import SingleEventPlayer

# This is the length of the id that a logged request gets if it has none.
NEW_ID_BYTES = 16

# Up to this many dicts are answered one by one. It is a rule of thumb: a batch costs less for each request, but as
# much as a hundred of them or more to set up.
MAX_SINGLE_REQUESTS = 100

# The numbers of the arms in this many pools are remembered.
MAX_CACHED_POOLS = 256


@dataclass
class Served:
    """The number of requests that were answered, and the number that were skipped."""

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
    """Answers requests with the policy in a file, or with whichever replaces it there. Threads may share it.

    Attributes:
        served: The counts of the requests so far.
    """

    def __init__(
        self,
        file: ServedFile,
        describe_arms: Callable[[PolicySchema], ArmFeatures],
        epsilon: float | None = None,
        log_path: str | None = None,
    ) -> None:
        """Get ready to serve.

        Args:
            file: Has the policy.
            describe_arms: Returns the features of the arms that a policy may not know, as it encodes them.
            epsilon: A share of random picks, in place of the policy's.
            log_path: A file to which each request is appended, with its id, its article and its propensity.
        """
        require(epsilon is None or 0 <= epsilon <= 1, "--epsilon must be from 0 to 1")
        self.served = Served()
        self._file = file
        self._describe_arms = describe_arms
        self._epsilon = epsilon
        self._log_path = log_path
        self._lock = threading.Lock()
        self._has_unsaved_lessons = False
        policy = file.load()
        self._arm_features = describe_arms(policy.schema)
        self._use(policy)
        if log_path is not None:
            append_lines(log_path, b"")  # A log that cannot be written is refused before any request is read.

    def answer_dicts(self, requests: Sequence[Mapping[str, Any]]) -> list[Recommendation]:
        """Return the answers to a Python caller's requests, which are the same as for their JSON Lines."""
        if len(requests) <= MAX_SINGLE_REQUESTS:
            with self._lock:
                self._follow_file()
                encoded = [plain for request in requests if (plain := self._encoder.encode(request))]
                if len(encoded) == len(requests):
                    answers = list(map(self._recommend_one, encoded))
                    if self._log_path is not None:
                        self._log([as_json(without_reserved_keys(request)) for request in requests], answers)
                    self.served.events += len(answers)
                    return answers
        pieces = self.answer([as_json_lines(requests)], "the requests", skip_bad=False)
        return [answer for answers in pieces for answer in answers if answer is not None]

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
            with self._lock:
                self._follow_file()
                requests = self._reader.read(batch)
                tally = batch.final_tally()
                fault = None if skip_bad else tally.first_bad
                # A fault is the position and the cause of the first bad request. Those before it are still answered.
                is_answered = batch.is_good & (batch.positions < fault[0]) if fault else batch.is_good
                answers: list[Recommendation | None] = list(self._recommend(batch, requests, is_answered))
                self.served.events += len(answers)
            if fault:
                yield answers
                position, cause = fault
                line = first_line + count_lines(text[:position])
                raise InputError(f"{source}, line {line}: {cause} (--skip-bad skips such records)")

            with self._lock:
                self.served.skipped += len(tally.bad)
            for place in tally.dropped:  # Each skipped request gets None at its place among the answers.
                answers.insert(place, None)
            first_line += count_lines(text)
            yield answers

    def learn(self, request: Mapping[str, Any], article: str | float | Recommendation, reward: float) -> None:
        """Teach the policy in memory what an article has earned. It gains any new article and categories."""
        request_id = None
        if isinstance(article, Recommendation):
            article, request_id, _ = article
        arm = _arm_named(article)
        reward = _as_reward(reward)

        with self._lock:
            self._follow_file()
            encoded = self._encode(request)
            if encoded.new_categories:
                features = [*self._policy.schema.features, *dict.fromkeys(encoded.new_categories)]
                require_few_features(features)
                self._use(self._policy.grown(replace(self._policy.schema, features=features), {}))
                encoded = self._encode(request)
            if request_id:
                encoded = encoded._replace(id=request_id)

            number = self._policy.number_of(arm)
            if number is None:
                number = self._policy.add_arm(arm, self._arm_features)
                self._known_pool.cache_clear()
            self._player().learn(encoded, number, reward)
            self._has_unsaved_lessons = True

    def save(self, path: str) -> None:
        """Write the policy, with all that it has learnt here, to a file."""
        with self._lock:
            self._follow_file()
            self._file.save(self._policy, path)
            if self._file.is_at(path):
                self._has_unsaved_lessons = False

    def copy_of_policy(self) -> Policy:
        """Return the policy as it stands, with all that it has learnt here."""
        with self._lock:
            self._follow_file()
            return copy.deepcopy(self._policy)

    def _use(self, policy: Policy) -> None:
        if self._epsilon is not None:
            policy.epsilon = self._epsilon
        self._policy = policy
        self._reader = RequestReader(policy.schema)
        self._encoder = PlainRequestEncoder(policy.schema)
        self._single_player = SingleEventPlayer(policy)
        self._known_pool = functools.lru_cache(MAX_CACHED_POOLS)(self._number_known_pool)

    def _follow_file(self) -> None:
        """Take up a policy that has replaced this one in its file, unless that would lose what was learnt here."""
        policy = None if self._has_unsaved_lessons else self._file.load_if_replaced()
        if policy is None:
            return
        old, new = self._policy.schema, policy.schema
        if (new.article_features, new.article_gaps) != (old.article_features, old.article_gaps):
            self._arm_features = self._describe_arms(new)
        # The draws follow from this count, and must not start again where they have been.
        policy.events_seen = max(policy.events_seen, self._policy.events_seen)
        self._use(policy)

    def _player(self) -> SingleEventPlayer:
        if self._single_player.state is not self._policy.state:  # The policy has made room for more arms.
            self._single_player = SingleEventPlayer(self._policy)
        return self._single_player

    def _encode(self, request: Mapping[str, Any]) -> SingleRequest:
        return self._encoder.encode(request) or self._reader.read_one(request)

    def _number_known_pool(self, pool: tuple[str | int, ...] | None) -> Array | None:
        """Return the policy's numbers for a pool's articles, or None unless it knows them all."""
        if pool is None:
            return np.arange(len(self._policy.schema.arms), dtype=np.int32)
        arms = [self._policy.number_of(arm_name(str(article))) for article in pool]
        return None if None in arms else np.array(arms, np.int32)

    def _recommend_one(self, request: SingleRequest) -> Recommendation:
        pool = request.pool
        arms = self._known_pool(pool)
        if arms is None:
            names = Numbering()
            places = names.of(arm_name(str(article)) for article in pool or ())
            arms = self._policy.number_arms(list(names), self._arm_features)[places]

        request_id = request.id
        if self._log_path is not None:
            request_id = request_id or os.urandom(NEW_ID_BYTES).hex()
        player = self._player()
        chosen = player.choose(request, arms, request_id)
        article = self._policy.schema.arms[chosen] if pool is None else pool[arms.tolist().index(chosen)]
        if self._log_path is None:
            return Recommendation(article)
        return Recommendation(article, request_id, player.propensity(chosen))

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
        if RESERVED_KEYS.intersection(name.casefold() for name in batch.schema.names or ()):
            records = [json.dumps(without_reserved_keys(json.loads(record))) for record in records]
        self._log(records, answers)
        return answers

    def _log(self, records: Sequence[str], answers: Sequence[Recommendation]) -> None:
        """Log requests. It comes before they are answered, so that none is answered and then lost."""
        assert self._log_path is not None
        lines = (log_line(record, *answer) for record, answer in zip(records, answers, strict=True))
        append_lines(self._log_path, b"".join(lines))


def _arm_named(article: Any) -> str:
    is_id = type(article) in (str, int) or isinstance(article, str | numbers.Real)
    arm = arm_name(str(article)) if is_id else ""
    if not arm or article != article:  # Only NaN differs from itself.
        raise InputError(f"expected the id of an article, and not {article!r}")
    return arm


def _as_reward(reward: Any) -> float:
    is_number = type(reward) in (int, float) or isinstance(reward, numbers.Real | np.bool_)
    if not is_number or not abs(reward) < LARGEST_VALUE:
        raise InputError(f"the reward {reward!r} is not a finite number")
    return float(reward)


@functools.lru_cache(1 << 14)
def _as_spelled_in(pool: str, arm: str) -> str | int | float:
    """Return the item of a JSON list that names this arm, or the arm's name if the pool is no such list."""
    try:
        return next(item for item in json.loads(pool) if arm_name(str(item)) == arm)
    except (ValueError, TypeError, StopIteration):
        return arm
