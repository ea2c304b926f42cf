"""Refuses a log that would be misread if its column `id` named visitors, and not events.

An id, with its row's time if there is one, names one event. But a column that is only headed `id` may be meant for the
visitor, and no data can show that: a visitor who comes back looks just like an event that is given again. So the id of
a row that has its own article and reward is *unconfirmed*, unless the heading or --id-column says that it is the
event's. Such a row counts as learnt already only in the unchanged start of a log that has grown.

The ids of served requests need no confirming, since the user joins feedback to them by those ids.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Scratch, Stored
from dmtool.errors import require
from dmtool.jobs.bandit.logs.events import NO_ID
from dmtool.jobs.bandit.logs.feedback import StoredEventBatch, timed_ids
from dmtool.wording import counted

_HOW_TO_SETTLE = (
    "If the column 'id' names visitors, give --id-column none, and a row is learnt whenever it is given. "
    "If it names events, give --id-column id, and each event counts once"
)


def store_unconfirmed_ids(scratch: Scratch, batches: Sequence[StoredEventBatch]) -> Stored | None:
    """Store the log's unconfirmed ids, as its events have them after the join with feedback. It may have none."""
    id_arrays = [
        timed_ids(batch)[_has_reward(batch)] for batch in batches if batch.header.has_unconfirmed_ids
    ]
    if not id_arrays:
        return None
    ids = np.concatenate(id_arrays)
    # A row with a reward is no event but feedback if a request has its id.
    is_unconfirmed = (ids != NO_ID) & ~np.isin(ids, _request_ids(batches))
    if not is_unconfirmed.any():
        return None
    return scratch.store(ids[is_unconfirmed])[0]


class Recognition(NamedTuple):
    """What a policy remembers of some events. Each field is a mask of them.

    Attributes:
        is_known: Whether it remembers the event.
        is_unchanged: Whether it remembers the event with the reward that this has now.
        is_latest: Whether the event is the last one that it has met.
    """

    is_known: Array
    is_unchanged: Array
    is_latest: Array


def refuse_taking_rows_for_others(
    ids: Array, recognition: Recognition, unconfirmed_ids: Stored | None
) -> None:
    """Refuse to teach a policy a log in which an unconfirmed id repeats, or belongs to an event that it knows.

    Args:
        ids: The ids of all the log's events that have one, in the log's order.
        recognition: What the policy remembers of those events.
        unconfirmed_ids: What `store_unconfirmed_ids` returned for the log.
    """
    if unconfirmed_ids is None:
        return
    is_unconfirmed = np.isin(ids, unconfirmed_ids.load())
    n_repeats = int(is_unconfirmed.sum()) - len(np.unique(ids[is_unconfirmed]))
    require(
        not n_repeats,
        f"an earlier row's id comes again in {counted(n_repeats, 'row')}, and no time tells them apart. "
        f"{_HOW_TO_SETTLE}",
    )
    of_unconfirmed = Recognition._make(mask[is_unconfirmed] for mask in recognition)
    n_known = int(of_unconfirmed.is_known.sum())
    require(
        not n_known or _has_only_grown(of_unconfirmed),
        f"the policy has already learnt {counted(n_known, 'row')} with the same id, article and features, "
        f"but this is not just an earlier log with rows added. {_HOW_TO_SETTLE}",
    )


def _has_only_grown(recognition: Recognition) -> bool:
    """Return whether a log repeats known rows as they were, and has new ones only from where the policy left off.

    Visitors who come back are scattered among the new ones, and do not all click as they did before.
    """
    n_known = int(recognition.is_known.sum())
    has_new_rows = n_known < len(recognition.is_known)
    starts_unchanged = recognition.is_unchanged[:n_known].all()
    return bool(starts_unchanged and (not has_new_rows or recognition.is_latest[n_known - 1]))


def refuse_taking_events_for_feedback(batches: Sequence[StoredEventBatch], source: str) -> None:
    """Refuse a log in which a row lacks its reward, and shares an unconfirmed id with a row that has one.

    The join would take the first for a request, and all the visitor's other events for mere feedback on it. Only a row
    that lacks the propensity which its request has, as every request of `recommend` does, is plainly feedback.
    """
    unconfirmed = [batch for batch in batches if batch.header.has_unconfirmed_ids]
    if not any(batch.n_waiting for batch in unconfirmed):
        return
    ids = np.concatenate([batch.load_ids() for batch in unconfirmed])
    has_reward = np.concatenate([_has_reward(batch) for batch in unconfirmed])
    has_propensity = np.concatenate([~np.isnan(batch.events["propensities"].load()) for batch in unconfirmed])

    is_taken_for_feedback = has_reward & np.isin(ids, ids[~has_reward])
    is_plainly_feedback = ~has_propensity & np.isin(ids, ids[~has_reward & has_propensity])
    require(
        not (is_taken_for_feedback & ~is_plainly_feedback).any(),
        f"{source}: a row without a reward has the id of a row with one. {_HOW_TO_SETTLE}",
    )


def _request_ids(batches: Sequence[StoredEventBatch]) -> Array:
    """Return the ids of the rows that have no reward yet."""
    id_arrays = [batch.load_ids()[~_has_reward(batch)] for batch in batches if batch.n_waiting]
    return np.concatenate([np.empty(0, np.uint64), *id_arrays])


def _has_reward(batch: StoredEventBatch) -> Array:
    return ~np.isnan(batch.events["rewards"].load())
