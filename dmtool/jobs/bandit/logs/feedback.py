"""Joins the requests in a serving log with their rewards, which come as feedback with the same ids."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored
from dmtool.errors import require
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
from dmtool.jobs.bandit.settings import MissingFeedback
from dmtool.kernels.hashing import combine
from dmtool.wording import counted

# This stands in place of the reward of an answer that was followed by another answer to the same request.
SUPERSEDED = -np.inf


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

    def load_ids(self) -> Array:
        """Return each event's hashed id, or NO_ID if it has none."""
        return np.full(self.n_events, NO_ID, np.uint64) if self.ids is None else self.ids.load()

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
    """Batches whose events have their rewards, the number of records that were left out, and notes on that."""

    batches: list[StoredEventBatch]
    skipped: int = 0
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class JoinRules:
    """What becomes of the records that a join cannot settle.

    Attributes:
        missing_feedback: Whether a request without feedback has a reward of zero, or is left out.
        keeps_unsettled: Whether to keep such a request with the reward NaN instead, and the earlier answers to a
            retried one with SUPERSEDED. `update` needs that, since its policy may know more of them than this input.
        skip_bad: Whether to go on if no feedback belongs to any request.
        has_empty_file: Whether one of the files has no records, and so is feedback that lists no click.
    """

    missing_feedback: MissingFeedback = "zero"
    keeps_unsettled: bool = False
    skip_bad: bool = False
    has_empty_file: bool = False


class _Records(NamedTuple):
    """The id and the reward of each record that names an article, and whether it is only feedback even so."""

    ids: Array
    rewards: Array
    is_feedback: Array


def join_feedback(
    engine: Engine, batches: Sequence[StoredEventBatch], source: str, rules: JoinRules
) -> JoinedLog:
    """Give each request the reward of the feedback with its id. An ordinary log passes through as it is.

    Of several answers to one request, the last is the one that the visitor saw. Of several rewards, the last counts.

    Args:
        engine: Rewrites the batches.
        batches: All the batches of all the files.
        source: What messages call the input.
        rules: What becomes of the requests that have no feedback.
    """
    with_events = [batch for batch in batches if batch.n_events]
    if not any(batch.n_waiting or batch.n_feedback for batch in batches):
        return JoinedLog([_with_timed_ids(engine.scratch, batch) for batch in with_events])

    records = _read_records(with_events)
    is_request = np.isnan(records.rewards)
    feedback_ids, feedback_rewards = _all_feedback(records, batches)
    can_get_feedback = (records.ids != NO_ID) & ~records.is_feedback
    last_events = _last_of_each_id(records.ids, np.flatnonzero(can_get_feedback))

    # Give out the rewards. `rewarded` and `claimed` are the places of the shared ids among the events and the feedback.
    last_feedback = _last_of_each_id(feedback_ids, np.arange(len(feedback_ids)))
    _, rewarded, claimed = np.intersect1d(
        records.ids[last_events], feedback_ids[last_feedback], assume_unique=True, return_indices=True
    )
    rewards = records.rewards.copy()
    rewards[last_events[rewarded]] = feedback_rewards[last_feedback[claimed]]
    n_unclaimed = len(last_feedback) - len(claimed)

    missing_feedback = rules.missing_feedback
    if not len(claimed):
        missing_feedback = _without_any_join(source, records, n_unclaimed, rules)

    # Settle the requests that got none.
    is_superseded = is_request.copy()
    is_superseded[last_events] = False
    rewards[is_superseded] = SUPERSEDED
    is_unanswered = np.isnan(rewards)
    is_kept = ~records.is_feedback
    if not rules.keeps_unsettled:
        rewards[is_unanswered] = 0
        is_kept &= ~is_superseded
    # A policy remembers what --missing-feedback leaves out, but nothing of what --skip-bad does.
    remembers_skipped = rules.keeps_unsettled and rules.missing_feedback == "skip"
    if missing_feedback == "skip" and not remembers_skipped:
        is_kept &= ~is_unanswered

    ends = np.cumsum([batch.n_events for batch in with_events])[:-1]
    tasks = list(zip(with_events, np.split(rewards, ends), np.split(is_kept, ends), strict=True))
    joined = engine.map(partial(_rewrite_batch, engine.scratch), tasks)

    n_unanswered = int(is_unanswered.sum())
    return JoinedLog(
        [batch for batch in joined if batch.n_events],
        skipped=n_unclaimed + (n_unanswered if missing_feedback == "skip" else 0),
        notes=list(_notes(missing_feedback, n_unanswered, int(is_superseded.sum()), n_unclaimed)),
    )


def _read_records(batches: Sequence[StoredEventBatch]) -> _Records:
    """Gather the records that name an article, and find those among them that only report on a request."""
    ids = [np.empty(0, np.uint64)]
    rewards = [np.empty(0)]
    lacks_propensity = [np.empty(0, bool)]
    for batch in batches:
        ids.append(batch.load_ids())
        rewards.append(batch.events["rewards"].load())
        lacks_propensity.append(np.isnan(batch.events["propensities"].load()))
    all_ids = np.concatenate(ids)
    all_rewards = np.concatenate(rewards)

    # Any record with a reward is feedback if a request has its id, even one that repeats the request's article.
    is_request = np.isnan(all_rewards)
    is_feedback = np.isin(all_ids, all_ids[is_request])
    if any(batch.n_waiting and batch.n_with_propensity for batch in batches):
        # Requests have propensities, so a record without one is feedback even if its request is not in this log.
        is_feedback |= (all_ids != NO_ID) & np.concatenate(lacks_propensity)
    return _Records(all_ids, all_rewards, is_feedback & ~is_request)


def _all_feedback(records: _Records, batches: Sequence[StoredEventBatch]) -> tuple[Array, Array]:
    """Return the ids and the rewards of the feedback that names an article, and then those of the bare feedback."""
    bare = [batch.feedback for batch in batches if batch.feedback is not None]
    ids = [records.ids[records.is_feedback], *(feedback.ids.load() for feedback in bare)]
    rewards = [records.rewards[records.is_feedback], *(feedback.rewards.load() for feedback in bare)]
    return np.concatenate(ids), np.concatenate(rewards)


def _last_of_each_id(ids: Array, places: Array) -> Array:
    """Return, for each distinct id at these places, the last of the places that have it."""
    backwards = places[::-1]
    _, firsts = np.unique(ids[backwards], return_index=True)
    return backwards[firsts]


def _without_any_join(source: str, records: _Records, n_unclaimed: int, rules: JoinRules) -> MissingFeedback:
    """Return what becomes of the requests if no feedback belongs to any, or refuse an input that lacks a part."""
    n_requests = int(np.isnan(records.rewards).sum())
    # A whole event has both its article and its reward in one record, as in an ordinary log.
    has_whole_events = (~records.is_feedback).sum() > n_requests
    if has_whole_events and rules.skip_bad:
        return "skip"

    if n_unclaimed:
        message = f"{source}: no reward has the id of a request"
        require(n_requests, f"{message}; give the log of `recommend --log` too, or --action-column")
        require(rules.skip_bad, f"{message}; give the log that has them too (--skip-bad leaves them out)")
    elif has_whole_events:
        require(
            rules.has_empty_file or rules.missing_feedback == "skip",
            f"{source}: {n_requests:,} events have no reward (--skip-bad skips such records)",
        )
    else:
        require(rules.has_empty_file, f"{no_such_column(source, 'reward')}, or add a file of feedback")
    return rules.missing_feedback


def _notes(
    missing_feedback: MissingFeedback, n_unanswered: int, n_superseded: int, n_unclaimed: int
) -> Iterator[str]:
    if n_unanswered:
        fate = "count as no click" if missing_feedback == "zero" else "are left out"
        yield f"Requests without feedback {fate}: {n_unanswered:,} in this input."
    if n_superseded:
        yield f"A request that was retried counts once, with its last answer: {n_superseded:,} were repeats."
    if n_unclaimed:
        yield (
            f"Left out {counted(n_unclaimed, 'reward')} whose ids no request has. "
            "A late click counts only together with the log that has its request."
        )


def timed_ids(batch: StoredEventBatch) -> Array:
    """Return the events' ids. If a row has both a time and a reward, its time is hashed into its id.

    Such events are no copies if their times differ, even if their id is only the visitor's. A request is another
    matter, since its retry comes at a later time.
    """
    ids = batch.load_ids()
    times = batch.events["times"].load()
    is_timed = (ids != NO_ID) & np.isfinite(times) & ~np.isnan(batch.events["rewards"].load())
    if not is_timed.any():
        return ids
    with_times = ids.copy()
    combine(with_times, times.view(np.uint64).copy())
    return np.where(is_timed, with_times, ids)


def _with_timed_ids(scratch: Scratch, batch: StoredEventBatch) -> StoredEventBatch:
    """Return the batch with its `timed_ids` in place of the plain ones."""
    if batch.ids is None:
        return batch
    return replace(batch, ids=scratch.store(timed_ids(batch))[0])


def _rewrite_batch(scratch: Scratch, task: tuple[StoredEventBatch, Array, Array]) -> StoredEventBatch:
    """Store a batch anew, with these rewards, and with only the events that the mask keeps."""
    batch, rewards, is_kept = task
    parsed = _with_timed_ids(scratch, batch).load()
    joined = replace(parsed, events=parsed.events._replace(rewards=rewards))
    return StoredEventBatch.store(scratch, keep_events(joined, is_kept))
