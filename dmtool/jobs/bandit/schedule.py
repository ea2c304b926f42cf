"""The order in which one repeat of a replay meets the events."""

from collections.abc import Iterator

import numpy as np

from dmtool.engine import Array
from dmtool.engine.storage import take_spans
from dmtool.jobs.bandit.logging_policy.census import Census
from dmtool.jobs.bandit.logs.log import Log

WINDOWS_A_LIFETIME = 4


def window_for(log: Log, census: Census) -> int:
    """The stretch within which events may change places. It is short where articles come and go."""
    lifetime = census.lifetime()
    is_steady = (
        lifetime > 0.9 * log.count or lifetime <= 2 * census.most_offers
    )  # Or none lives to be learnt.
    return log.count if is_steady else max(lifetime // WINDOWS_A_LIFETIME, 1)


def visits(log: Log, window: int, turn: float) -> Iterator[tuple[int, Array]]:
    """Parts of the log, each with some of its events. Every window starts `turn` of the way in, and wraps around.

    So the repeats learn their first lessons from different events, and each sees a log as likely as the real one.
    """
    starts = np.arange(0, log.count, window)
    ends = np.minimum(starts + window, log.count)
    middles, firsts = (
        starts + ((ends - starts) * turn).astype(int),
        np.array([part.first for part in log.parts]),
    )
    cuts = np.unique(np.concatenate([starts, middles, firsts]))
    sizes, windows = np.diff(cuts, append=log.count), cuts // window
    order = np.lexsort((cuts, cuts < middles[windows], windows))
    cuts, sizes = cuts[order], sizes[order]
    parts = firsts.searchsorted(cuts, "right") - 1
    for pieces in np.split(np.arange(len(cuts)), np.flatnonzero(np.diff(parts)) + 1):
        part = int(parts[pieces[0]])
        yield part, take_spans(cuts[pieces] - firsts[part], sizes[pieces])[1]
