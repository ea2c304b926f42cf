"""Works out what each event of a log has to teach a policy, given the requests that the policy remembers."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.kernels.lessons import request_keys
from dmtool.jobs.bandit.logs.event_ids import Recognition, refuse_taking_rows_for_others
from dmtool.jobs.bandit.logs.events import NO_ID
from dmtool.jobs.bandit.logs.feedback import SUPERSEDED
from dmtool.jobs.bandit.logs.log import Log
from dmtool.jobs.bandit.memory import UNKNOWN_REQUEST, as_remembered
from dmtool.jobs.bandit.policy import Lessons, Policy
from dmtool.jobs.bandit.settings import MissingFeedback


@dataclass
class Taught:
    """What a log has taught a policy.

    Attributes:
        events: The number of events that were new to it.
        corrected: The number of requests that it had learnt otherwise, as before a late click.
        known: The number of events that it had learnt already, from an earlier log or from this one.
        skipped: The number of records that were left out.
    """

    events: int = 0
    corrected: int = 0
    known: int = 0
    skipped: int = 0


class LogLessons(NamedTuple):
    """The lessons of a whole log, the time on the policy's clock after them, and their counts."""

    lessons: Lessons
    end_time: int
    taught: Taught


def remember_log(policy: Policy, log: Log, missing_feedback: MissingFeedback) -> LogLessons:
    """Enter a log's requests into the policy's memory, and return the lessons that it must then be taught.

    A request takes its time on the policy's clock when it is first met, even if it is not taught then. So the policy
    ends the same, however a growing log and its feedback are cut into updates.

    Args:
        policy: The policy, whose memory is changed. It must know all the log's arms.
        log: The events, whose rewards may be NaN for no feedback, or SUPERSEDED.
        missing_feedback: What a request without feedback means, unless the policy has a reward for it already.
    """
    memory = policy.memory
    rewards = np.concatenate([chunk.events["rewards"].load() for chunk in log.chunks])
    events_with_ids, ids, all_keys = _keys_of(policy, log)
    keys, firsts, request_of_event = np.unique(all_keys, return_index=True, return_inverse=True)
    first_events = events_with_ids[firsts]
    places = memory.find(keys)
    is_known = places != UNKNOWN_REQUEST

    # Each event without an id takes the next time, and so does the first event of each new request.
    is_new = np.ones(len(rewards), bool)
    is_new[events_with_ids] = False
    is_new[first_events[~is_known]] = True
    times = policy.now + is_new.cumsum()
    end_time = int(times[-1])
    times[first_events[is_known]] = memory.times[places[is_known]]

    # Compare the reward that each request was taught with and the one that it should have. NaN is not being taught.
    before = np.full(len(keys), np.nan)
    before[is_known] = memory.rewards[places[is_known]]
    after = _settled_rewards(rewards[events_with_ids], request_of_event, before, missing_feedback)
    recognition = Recognition(
        is_known=is_known[request_of_event],
        is_unchanged=(after == before)[request_of_event],
        is_latest=places[request_of_event] == len(memory.keys) - 1,
    )
    refuse_taking_rows_for_others(ids, recognition, log.unconfirmed_ids)

    # An event without an id is taught as it is. A request's whole change goes to its first event, whose count is 1 if
    # the request is taught only now, -1 if it is taken back, and otherwise 0.
    counts = is_new.astype(np.int8)
    counts[first_events] = np.isnan(before).astype(np.int8) - np.isnan(after)
    differences = np.where(is_new, rewards, 0)
    differences[first_events] = np.nan_to_num(after) - np.nan_to_num(before)

    # The memory gets the settled rewards, and the new requests in the order of their times.
    memory.rewards[places[is_known]] = as_remembered(after[is_known])
    new_requests = np.flatnonzero(~is_known)
    new_requests = new_requests[first_events[new_requests].argsort()]
    memory.extend(keys[new_requests], after[new_requests], times[first_events[new_requests]])

    changed = np.flatnonzero((counts != 0) | (differences != 0))
    n_taught = int((counts > 0).sum())
    n_left_out = int(((rewards[events_with_ids] == SUPERSEDED) | np.isnan(after)[request_of_event]).sum())
    # Those that were taken back are among the left out already.
    n_taught_or_corrected = int((counts[changed] >= 0).sum())
    taught = Taught(
        events=n_taught,
        corrected=len(changed) - n_taught,
        known=len(rewards) - n_left_out - n_taught_or_corrected,
    )
    return LogLessons(
        Lessons(changed, counts[changed], differences[changed], times[changed]), end_time, taught
    )


def _settled_rewards(
    given: Array, request_of_event: Array, before: Array, missing_feedback: MissingFeedback
) -> Array:
    """Return the reward that each request should be taught with, from those that its events have in the log."""
    after = np.full(len(before), SUPERSEDED)
    is_current = given != SUPERSEDED
    after[request_of_event[is_current]] = given[is_current]  # Of a request's events, the last counts.

    # Feedback that an earlier update had may be gone from this one's input, so the lack of it takes nothing back.
    after = np.where(np.isnan(after), before, after)
    if missing_feedback == "zero":
        after[np.isnan(after)] = 0
    after[after == SUPERSEDED] = np.nan
    # A reward that differs from the remembered one only by the memory's rounding is no correction.
    return np.where(as_remembered(after) == before, before, after)


def _keys_of(policy: Policy, log: Log) -> tuple[Array, Array, Array]:
    """Return the places in the log of the events that have an id, those ids, and the keys of `RequestMemory`."""
    arm_hashes = policy.state.arm_hashes[policy.number_arms(log.arms, {})]
    places = []
    event_ids = []
    keys = []
    for stored in log.chunks:
        if stored.ids is None:
            continue
        chunk = stored.load()
        ids = stored.ids.load()
        has_id = ids != NO_ID
        chunk_keys = request_keys(
            chunk.events.read_only(),
            np.array(ids),
            arm_hashes[chunk.log_arms],
            chunk.log_features.astype(np.int32),
            policy.memory.n_key_features,
        )
        places.append(chunk.first_event + np.flatnonzero(has_id))
        event_ids.append(ids[has_id])
        keys.append(chunk_keys[has_id])
    return np.concatenate(places), np.concatenate(event_ids), np.concatenate(keys)
