"""A log that a Python caller holds as arrays. It is read as a table, like any other log with columns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dmtool.engine import Array
from dmtool.errors import require


@dataclass(frozen=True)
class Events:
    """A log in memory. Each attribute has an entry for each event.

    Attributes:
        users: A row of features for the visitor.
        actions: The id of the article that was shown.
        rewards: What it earned, such as 1 for a click and 0 for none.
        propensities: The probability with which it was shown. Without them, they are uniform or estimated.
        pools: The ids of the articles on offer. Without them, all the log's articles were.
    """

    users: ArrayLike
    actions: ArrayLike
    rewards: ArrayLike
    propensities: ArrayLike | None = None
    pools: Sequence[Sequence[int | str]] | None = None


def as_columns(events: Events, as_numbers: Callable[[Any, str], Array]) -> dict[str, Any]:
    """Return the events as the columns of a table, under the usual names.

    Args:
        events: The events.
        as_numbers: Takes one of their attributes and its name for messages, and returns it as an array of numbers.
    """
    import pyarrow as pa  # It is slow to import.

    users = as_numbers(events.users, "users").astype(float)
    require(users.ndim == 2 and users.size, "users must have a row of features for each event")
    columns = {
        "user": pa.FixedSizeListArray.from_arrays(users.reshape(-1), users.shape[1]),
        "action": np.asarray(events.actions),
        "reward": as_numbers(events.rewards, "rewards").astype(float),
    }
    if events.propensities is not None:
        columns["propensity"] = as_numbers(events.propensities, "propensities")
    if events.pools is not None:
        columns["pool"] = [np.atleast_1d(pool) for pool in events.pools]

    for column in columns.values():
        is_scalar = isinstance(column, np.ndarray) and column.ndim == 0
        require(not is_scalar and len(column) == len(users), "the events' arrays differ in length")
    return columns
