"""Links two lists one to one: the best pair first, then the best of those whose items are both still free."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from dmtool.engine import Engine, Scratch, Stored
from dmtool.pairs.kernels.links import NO_PAIR, accept_proposals
from dmtool.pairs.matches import Matches
from dmtool.pairs.packing import pack, unpack


def link_best_first(
    engine: Engine, pairs_of_task: Callable[[slice], Matches], tasks: Sequence[slice], item_count: int
) -> Matches:
    """Return the links among some pairs, in the pairs' order.

    The pairs stay in scratch, so memory grows only with the items.

    Args:
        engine: Runs the tasks.
        pairs_of_task: Gives one task's pairs. Each has an item of the first side first, and one of the other second.
        tasks: The tasks that together give all the pairs, which must ascend by their first item and then their second.
        item_count: The number of items on both sides.
    """
    parts = list(engine.map(partial(_store_pairs, engine.scratch, pairs_of_task), tasks, "Linking"))
    pairs = engine.concatenate([pairs for pairs, _ in parts], np.int64)
    similarities = engine.concatenate([similarities for _, similarities in parts], np.float64)
    (links,) = engine.map(partial(_choose_links, pairs, similarities), [item_count])
    pairs.discard()
    similarities.discard()
    return links


def _store_pairs(scratch: Scratch, pairs_of_task: Callable[[slice], Matches], task: slice) -> list[Stored]:
    matches = pairs_of_task(task)
    return scratch.store(pack(matches.firsts, matches.seconds), matches.similarities)


def _choose_links(stored_pairs: Stored, stored_similarities: Stored, item_count: int) -> Matches:
    if not len(stored_pairs):
        return Matches.concatenate([])
    pairs = stored_pairs.load()
    similarities = stored_similarities.load()
    accepted = np.full(item_count, NO_PAIR)
    accept_proposals(pairs, similarities, accepted)
    positions = np.sort(accepted[accepted != NO_PAIR])
    return Matches(*unpack(pairs[positions]), similarities[positions])
