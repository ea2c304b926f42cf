"""The order in which one repeat of a replay meets the events.

A learner's result depends on which events it happens to learn from first. So the log is cut into windows, and each
repeat rotates every window by another amount. Each repeat then sees a log that is as likely as the real one.
"""

from collections.abc import Iterator

import numpy as np

from dmtool.engine import Array, take_spans
from dmtool.jobs.bandit.logging_policy.census import Census
from dmtool.jobs.bandit.logs.log import Log

# Where arms come and go, an event moves by at most this part of an arm's life, so that arms still arrive in order.
# Arms that stay for more than STEADY_SHARE of the log do not count as coming and going. Both are rules of thumb.
WINDOWS_PER_LIFETIME = 4
STEADY_SHARE = 0.9


def window_size(log: Log, census: Census) -> int:
    """Return the number of consecutive events that may change places. It is the whole log unless arms come and go."""
    lifetime = census.median_lifetime()
    arms_stay = lifetime > STEADY_SHARE * log.n_events
    # An arm is shown about once in as many events as its pool has arms. One that lives to be shown only twice expires
    # too soon to be learnt, so the order in which such arms arrive need not be kept.
    arms_expire_at_once = lifetime <= 2 * census.largest_pool
    if arms_stay or arms_expire_at_once:
        return log.n_events
    return max(lifetime // WINDOWS_PER_LIFETIME, 1)


def rotated_order(log: Log, window: int, rotation: float) -> Iterator[tuple[int, Array]]:
    """Yield all the events once, as pairs of a chunk's number and some places in that chunk.

    Args:
        log: The log.
        window: The number of events in each window.
        rotation: Each window is entered this share of the way in, and wraps around to its start.
    """
    window_starts = np.arange(0, log.n_events, window)
    window_ends = np.minimum(window_starts + window, log.n_events)
    entry_points = window_starts + ((window_ends - window_starts) * rotation).astype(int)
    chunk_starts = np.array([chunk.first_event for chunk in log.chunks])

    # Cut the log into stretches that each lie in one chunk, in one window, and on one side of its entry point.
    starts = np.unique(np.concatenate([window_starts, entry_points, chunk_starts]))
    sizes = np.diff(starts, append=log.n_events)
    windows = starts // window
    is_before_entry = starts < entry_points[windows]

    # Take the windows in turn, and in each the stretches before its entry point last.
    order = np.lexsort((starts, is_before_entry, windows))
    starts = starts[order]
    sizes = sizes[order]

    # Stretches that follow each other in the same chunk are yielded together, so that it is loaded once for them.
    chunks = chunk_starts.searchsorted(starts, "right") - 1
    for stretches in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(chunks)) + 1):
        chunk = int(chunks[stretches[0]])
        _, places = take_spans(starts[stretches] - chunk_starts[chunk], sizes[stretches])
        yield chunk, places
