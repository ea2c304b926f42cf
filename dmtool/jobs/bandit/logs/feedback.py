"""Joins the requests in a serving log with their rewards, which come as feedback with the same ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored
from dmtool.errors import InputError, require
from dmtool.jobs.bandit.kernels.events import EventArrays
from dmtool.jobs.bandit.logs.columns import no_such_column
from dmtool.jobs.bandit.logs.events import (
    NO_ID,
    NO_POOL,
    ParsedBatch,
    StoredEvents,
    keep_events,
    load_events,
    store_events,
)

# Feedback with a smaller share of zeros than this is taken for a list of the clicks alone. It is a rule of thumb.
MAX_ZEROS_AMONG_CLICKS = 0.1

# This is the place among the requests of an id that none of them has.
NO_REQUEST = -1


class StoredFeedback(NamedTuple):
    """The hashed ids and the rewards of the records that have nothing else."""

    ids: Stored
    rewards: Stored


@dataclass(frozen=True)
class StoredEventBatch:
    """A parsed batch whose arrays lie in scratch.

    Attributes:
        header: The parsed batch without its arrays, which leaves the names of its arms and features.
        events: Its events.
        ids: Their hashed ids, if they have any.
        policy_columns: The column of each policy that is one.
        n_with_propensity: The number of events that have a propensity.
        n_waiting: The number of events that have no reward yet.
        lacks_pools: Whether any event lists no pool.
        feedback: The batch's records of bare feedback, which are no events.
    """

    header: ParsedBatch
    events: StoredEvents
    ids: Stored | None
    policy_columns: dict[str, Stored]
    n_with_propensity: int
    n_waiting: int
    lacks_pools: bool
    feedback: StoredFeedback | None = None

    @classmethod
    def store(cls, scratch: Scratch, parsed: ParsedBatch) -> "StoredEventBatch":
        """Write a parsed batch to scratch."""
        events = parsed.events
        no_events = EventArrays._make(array[:0].copy() for array in events)
        return cls(
            header=replace(parsed, events=no_events, ids=None, policy_columns={}),
            events=store_events(scratch, events),
            ids=None if parsed.ids is None else scratch.store(parsed.ids)[0],
            policy_columns={name: scratch.store(column)[0] for name, column in parsed.policy_columns.items()},
            n_with_propensity=int(np.isfinite(events.propensities).sum()),
            n_waiting=int(np.isnan(events.rewards).sum()),
            lacks_pools=bool((events.pool_codes == NO_POOL).any()),
        )

    def load(self) -> ParsedBatch:
        """Map the batch back into memory."""
        return replace(
            self.header,
            events=load_events(self.events),
            ids=None if self.ids is None else self.ids.load(),
            policy_columns={name: column.load() for name, column in self.policy_columns.items()},
        )

    @property
    def n_events(self) -> int:
        return len(self.events["shown"])

    @property
    def n_feedback(self) -> int:
        return 0 if self.feedback is None else len(self.feedback.ids)

    def __len__(self) -> int:
        """Return the number of good records, which is what `scan` counts."""
        return self.n_events + self.n_feedback


@dataclass(frozen=True)
class JoinedLog:
    """Batches in which every event has its reward, the number of records that were left out, and notes on that."""

    batches: list[StoredEventBatch]
    skipped: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Requests:
    """The events that were logged without a reward.

    Attributes:
        ids: Their hashed ids, in ascending order.
        rewards: Their rewards as far as feedback has given them. A request that keeps NaN is left out.
        have_propensities: Whether they were logged with propensities.
    """

    ids: Array
    rewards: Array
    have_propensities: bool

    def find(self, ids: Array) -> Array:
        """Return the place of the request with each of these ids, or NO_REQUEST."""
        if not len(self.ids):
            return np.full(len(ids), NO_REQUEST)
        places = self.ids.searchsorted(ids)
        return np.where(self.ids.take(places, mode="clip") == ids, places, NO_REQUEST)


def join_feedback(
    engine: Engine, batches: Sequence[StoredEventBatch], source: str, *, skip_bad: bool
) -> JoinedLog:
    """Give each served request the reward of its feedback. An ordinary log passes through as it is.

    Args:
        engine: Rewrites the batches.
        batches: All the batches of all the files.
        source: What messages call the input.
        skip_bad: Whether to leave out the events that have no reward when there is no feedback for any.
    """
    with_events = [batch for batch in batches if batch.n_events]
    if not any(batch.n_waiting or batch.n_feedback for batch in batches):
        return JoinedLog(with_events)

    # Any record with a reward is feedback if a request has its id, even one that repeats the request's article.
    ids, rewards = _ids_and_rewards(batches)
    is_request = np.isnan(rewards)
    requests = _Requests(
        ids=np.sort(ids[is_request]),
        rewards=np.full(is_request.sum(), np.nan),
        have_propensities=any(batch.n_waiting and batch.n_with_propensity for batch in batches),
    )
    places = np.where(is_request, NO_REQUEST, requests.find(ids))
    is_feedback = places != NO_REQUEST
    # If a request has several records of feedback, the last one counts.
    requests.rewards[places[is_feedback]] = rewards[is_feedback]

    notes = []
    if is_feedback.any():
        require(np.diff(requests.ids).all(), f"{source}: several requests have the same id")
        notes += _settle_unanswered(requests)
    else:
        n_bare_feedback = sum(batch.n_feedback for batch in batches)
        has_whole_events = (~is_request).sum() > n_bare_feedback
        if not (skip_bad and has_whole_events):
            raise InputError(_explain_no_join(source, len(requests.ids), n_bare_feedback, has_whole_events))

    rewritten = engine.map(partial(_join_batch, engine.scratch, requests), with_events)
    joined = [batch for batch in rewritten if batch.n_events]
    skipped = sum(map(len, batches)) - sum(map(len, joined)) - int(is_feedback.sum())
    n_unclaimed = skipped - int(np.isnan(requests.rewards).sum())
    if n_unclaimed:
        notes.append(f"Left out {n_unclaimed:,} rewards whose ids no request has.")
    return JoinedLog(joined, skipped, notes)


def _ids_and_rewards(batches: Sequence[StoredEventBatch]) -> tuple[Array, Array]:
    """Return the id and the reward of every event that has an id, and then those of all the bare feedback."""
    stored = [(batch.ids, batch.events["rewards"]) for batch in batches if batch.ids is not None]
    stored += [batch.feedback for batch in batches if batch.feedback is not None]
    ids = np.concatenate(list(Stored.load_all([ids for ids, _ in stored])))
    rewards = np.concatenate(list(Stored.load_all([rewards for _, rewards in stored])))
    return ids, rewards


def _settle_unanswered(requests: _Requests) -> list[str]:
    """Decide what becomes of the requests that have no feedback, and return a note if there are any.

    Feedback with hardly any zeros lists only the clicks, so those requests had none. Feedback that reports misses too
    has simply not arrived for them.
    """
    is_unanswered = np.isnan(requests.rewards)
    if not is_unanswered.any():
        return []
    if np.mean(requests.rewards[~is_unanswered] == 0) < MAX_ZEROS_AMONG_CLICKS:
        requests.rewards[is_unanswered] = 0
        fate = "count as no click"
    else:
        fate = "are left out, since the feedback reports misses too"
    return [f"{is_unanswered.sum():,} requests have no feedback, and {fate}."]


def _explain_no_join(source: str, n_requests: int, n_bare_feedback: int, has_whole_events: bool) -> str:
    """Return the refusal for an input in which no feedback belongs to any request."""
    if n_bare_feedback:
        message = f"{source}: no reward has the id of a request"
        if not n_requests:
            message += "; give the log of `recommend --log` too, or --action-column"
        return message
    if has_whole_events:
        return f"{source}: {n_requests:,} events have no reward (--skip-bad skips such records)"
    return f"{no_such_column(source, 'reward')}, or add a file of feedback"


def _join_batch(scratch: Scratch, requests: _Requests, batch: StoredEventBatch) -> StoredEventBatch:
    """Store a batch anew, with its requests' rewards, and without its feedback and its unanswered requests."""
    parsed = batch.load()
    if parsed.ids is None:
        return batch
    places = requests.find(parsed.ids)
    has_request_id = places != NO_REQUEST
    rewards = parsed.events.rewards.copy()
    is_request = has_request_id & np.isnan(rewards)
    rewards[is_request] = requests.rewards[places[is_request]]

    is_feedback = has_request_id & ~is_request
    if requests.have_propensities:
        # Then a record without a propensity is feedback, even if its request is not in this log.
        is_feedback |= (parsed.ids != NO_ID) & np.isnan(parsed.events.propensities)
    joined = replace(parsed, events=parsed.events._replace(rewards=rewards))
    return StoredEventBatch.store(scratch, keep_events(joined, ~is_feedback & ~np.isnan(rewards)))
