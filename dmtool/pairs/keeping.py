"""Chooses which of several similar items stays. `kernels/keeping.py` describes the greedy rule."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from dmtool.engine import Array, offsets_of
from dmtool.pairs.components import Components
from dmtool.pairs.kernels.keeping import UNDECIDED, Verdicts, keep_listed
from dmtool.pairs.matches import Matches
from dmtool.pairs.packing import pack

# A search may list only some of an item's matches. The item's horizon is then the rank below which none is missing.
# This is the horizon of an item whose matches are all known. It is higher than any rank.
NO_HORIZON = np.iinfo(np.int32).max


def no_verdicts(count: int, similarity_type: DTypeLike = np.float64) -> Verdicts:
    """Return the verdicts of `count` items that are all still undecided."""
    return Verdicts(np.full(count, UNDECIDED, np.int32), np.zeros(count, similarity_type))


def duplicates_in(verdicts: Verdicts) -> Matches:
    """Return a pair for each dropped item, in their order. Its keeper is first, and the item itself is second."""
    keepers = verdicts.keepers
    dropped = np.flatnonzero((keepers != UNDECIDED) & (keepers != np.arange(len(keepers))))
    return Matches(keepers[dropped].astype(np.int64), dropped, verdicts.similarities[dropped])


def keep_one_per_component(batches: Iterable[Matches], ranks: Array) -> Verdicts:
    """Keep the most preferred item of each chain of pairs. `ranks` has each item's place in the order of preference.

    A dropped item need not be like its keeper, so its similarity is that of one of the pairs that link it in.
    """
    similarities = np.zeros(len(ranks))
    # The components join ranks and not items, so that each one's root is the rank of its keeper.
    components = Components(len(ranks))
    for matches in batches:
        components.join(ranks[matches.firsts], ranks[matches.seconds])
        similarities[matches.firsts] = matches.similarities
        similarities[matches.seconds] = matches.similarities
    item_of_rank = ranks.argsort()
    return Verdicts(item_of_rank[components.roots()[ranks]], similarities)


def keep_greedily(verdicts: Verdicts, matches: Matches, ranks: Array, horizons: Array) -> None:
    """Decide as many of the undecided items as these matches allow.

    If no item has a horizon, all are decided. Otherwise the caller finds more matches for those that are left, and
    calls again.

    Args:
        verdicts: The verdicts so far, which are added to.
        matches: Similar pairs, in any order and either way round. They may repeat.
        ranks: Each item's place in the order of preference, from 0.
        horizons: For each item, the rank below which none of its matches is missing, or NO_HORIZON.
    """
    is_undecided = verdicts.keepers == UNDECIDED
    items = np.flatnonzero(is_undecided)
    items = items[ranks[items].argsort()]

    is_first_preferred = ranks[matches.firsts] < ranks[matches.seconds]
    preferred = np.where(is_first_preferred, matches.firsts, matches.seconds)
    others = np.where(is_first_preferred, matches.seconds, matches.firsts)

    # A match beyond the horizon is no use, since a missing one might come before it.
    useful = np.flatnonzero(is_undecided[others] & (ranks[preferred] < horizons[others]))
    useful = useful[pack(ranks[others[useful]], ranks[preferred[useful]]).argsort()]
    offsets = offsets_of(np.bincount(others[useful], minlength=len(ranks))[items])
    is_complete = horizons[items] == NO_HORIZON
    keep_listed(verdicts, items, offsets, preferred[useful], matches.similarities[useful], is_complete)
