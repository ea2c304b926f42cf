"""Greedy matching by the Suitor algorithm (Manne and Halappanavar, 2014).

Each item of the first side proposes to its best match that has no better suitor yet, and any suitor that it ousts
proposes again. That ends with the links that taking the best pair first would give, but needs no sort of the pairs.
"""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import kernel
from dmtool.pairs.packing import SECOND_BITS

NO_PAIR = -1


@kernel
def accept_proposals(pairs: Array, similarities: Array, accepted: Array) -> None:
    """Choose the links among some pairs. Of equally alike pairs, the earlier is the better.

    Args:
        pairs: The packed pairs, in ascending order.
        similarities: The similarity of each.
        accepted: NO_PAIR for every item. Each second item that gets a partner receives the position of their pair.
    """
    offsets = np.zeros(len(accepted) + 1, np.int64)
    best_similarities = np.zeros(len(accepted))
    for position in range(len(pairs)):
        first = pairs[position] >> SECOND_BITS
        offsets[first + 1] += 1
        best_similarities[first] = max(best_similarities[first], similarities[position])
    offsets = offsets.cumsum()

    # Any order gives the same links. With the best matches first, few suitors are ousted.
    for suitor in np.argsort(-best_similarities, kind="mergesort"):
        while True:
            chosen = NO_PAIR
            for position in range(offsets[suitor], offsets[suitor + 1]):
                if chosen == NO_PAIR or similarities[position] > similarities[chosen]:
                    rival = accepted[pairs[position] & ((1 << SECOND_BITS) - 1)]
                    # The two positions change sides, so that the earlier pair wins a tie.
                    if rival == NO_PAIR or (similarities[position], rival) > (similarities[rival], position):
                        chosen = position
            if chosen == NO_PAIR:
                break
            second = pairs[chosen] & ((1 << SECOND_BITS) - 1)
            ousted = accepted[second]
            accepted[second] = chosen
            if ousted == NO_PAIR:
                break
            suitor = pairs[ousted] >> SECOND_BITS
