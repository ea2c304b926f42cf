"""Greedy keeping: in order of preference, an item stays unless one that has stayed is like it.

The kept items form a maximal independent set of the similar pairs. So each dropped item is itself like its keeper, and
chains of similar items never merge.

A search that can list each item's matches calls `keep_listed`. One that would meet too many pairs that way finds the
matches of kept items alone, in a kernel of its own that calls `keep_if_undecided` and `claim`.
"""

from typing import Any, NamedTuple

from dmtool.engine import Array
from dmtool.kernels.jit import inlined, kernel

UNDECIDED = -1


class Verdicts(NamedTuple):
    """What has been decided about each item.

    Attributes:
        keepers: The item that stands for each one: itself if it is kept, another if it is dropped, or UNDECIDED.
        similarities: How alike each dropped item is to the one that claimed it.
    """

    keepers: Array
    similarities: Array


@inlined
def is_undecided(verdicts: Verdicts, item: int) -> bool:
    """Return whether the item has been neither kept nor claimed."""
    return verdicts.keepers[item] == UNDECIDED


@inlined
def keep_if_undecided(verdicts: Verdicts, item: int) -> bool:
    """Keep the item unless it has a verdict. Return whether it was kept now, and so may claim others."""
    if not is_undecided(verdicts, item):
        return False
    verdicts.keepers[item] = item
    return True


@inlined
def claim(verdicts: Verdicts, keeper: int, item: int, similarity: Any) -> None:
    """Drop the item in favour of the keeper."""
    verdicts.keepers[item] = keeper
    verdicts.similarities[item] = similarity


@kernel
def keep_listed(
    verdicts: Verdicts, items: Array, offsets: Array, matches: Array, similarities: Array, is_complete: Array
) -> None:
    """Decide each item in turn: its first match that is kept claims it, and if there is none it is kept.

    An item stays undecided if an undecided match comes first, or if its list is cut short and has no kept match.

    Args:
        verdicts: The verdicts so far, which are added to.
        items: The undecided items, the most preferred first.
        offsets: Where each of those items' lists starts in `matches`, and where the last one ends.
        matches: For each item, the similar items that are preferred to it, the most preferred first.
        similarities: The similarity of each of `matches`.
        is_complete: Whether each item's list has all such matches, and not only the first few.
    """
    for place in range(len(items)):
        may_be_kept = is_complete[place]
        for at in range(offsets[place], offsets[place + 1]):
            match = matches[at]
            if is_undecided(verdicts, match):
                may_be_kept = False
                break
            if verdicts.keepers[match] == match:
                claim(verdicts, match, items[place], similarities[at])
                break
        if may_be_kept:
            keep_if_undecided(verdicts, items[place])
