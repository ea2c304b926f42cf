"""A decision tree that parts events by context and time, wherever the log chose its articles differently."""

import heapq
import math
from dataclasses import dataclass

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.logging_policy.tally import excess, tally
from dmtool.jobs.bandit.logs.log import Chunk, Pools
from dmtool.jobs.bandit.logs.sample import Sample, contexts_of

BINS = 16
LEAST_EVENTS, MOST_EVENTS = 50, 1 << 15  # Of a stratum; and those of it that are looked at.
MOST_STRATA = 512
MOST_CELLS = 1 << 21  # Strata × arms.
FIRST_SURPRISE = 4.0  # The first cut says that a log is not uniform, so it takes more evidence.


@dataclass(frozen=True)
class Strata:
    """Cut i takes from its parent stratum the events whose context is above a value, and they become stratum i + 1."""

    cuts: list[tuple[int, int, float]]  # The parent, the row of the contexts, and the value.

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def of(self, chunk: Chunk) -> Array:
        strata, rows = np.zeros(len(chunk), int), np.unique([row for _, row, _ in self.cuts])
        contexts = contexts_of(chunk, np.arange(len(chunk)), rows) if self.cuts else np.empty(0)
        for new, (parent, row, value) in enumerate(self.cuts, 1):
            strata[(strata == parent) & (contexts[rows.searchsorted(row)] > value)] = new
        return strata


def find_strata(sample: Sample, arms: int) -> Strata:
    """The most telling cut first."""
    members, cuts = [np.arange(len(sample))], list[tuple[int, int, float]]()
    waiting: list[tuple[float, int, int, float]] = []

    def consider(stratum: int, surprise: float) -> None:
        evidence, row, value = _best_cut(sample, members[stratum], arms, surprise)
        if evidence > 0:
            heapq.heappush(waiting, (-evidence, stratum, row, value))

    if 4 * arms < len(sample):  # Else there is too little to go by.
        consider(0, FIRST_SURPRISE)
    while waiting and len(members) < min(MOST_STRATA, MOST_CELLS // arms):
        _, parent, row, value = heapq.heappop(waiting)
        is_above = sample.contexts[row, members[parent]] > value
        members.append(members[parent][is_above])
        members[parent] = members[parent][~is_above]
        cuts.append((parent, row, value))
        consider(parent, 0)
        consider(len(members) - 1, 0)
    return Strata(cuts)


def _best_cut(sample: Sample, members: Array, arms: int, surprise: float) -> tuple[float, int, float]:
    """If a cut does not matter, an arm's showings fall below it as its offers do."""
    members = members[:: -(-len(members) // MOST_EVENTS)]
    best, shown = (0.0, 0, 0.0), sample.shown[members]
    pools = Pools(sample.pools.codes[members], sample.pools.offsets, sample.pools.arms)
    candidates = {
        row: edges for row, values in enumerate(sample.contexts) if len(edges := _edges(values[members]))
    }
    surprise += math.log(sum(map(len, candidates.values())) + 1)
    for row, edges in candidates.items():
        bins = (sample.contexts[row, members] > edges[:, None]).sum(axis=0, dtype=np.uint8).astype(int)
        counts = tally(shown, pools, bins, (len(edges) + 1, arms))
        below, expected = counts.shown.cumsum(axis=0), counts.expected.cumsum(axis=0)
        shares, total, sizes = expected[:-1] / expected[-1].clip(1e-300), below[-1], below[:-1].sum(axis=1)
        evidence = excess(below[:-1] - total * shares, total * shares * (1 - shares), len(members), surprise)
        evidence[np.minimum(sizes, len(members) - sizes) < LEAST_EVENTS] = 0
        best = max(best, (float(evidence.max()), row, float(edges[evidence.argmax()])))
    return best


def _edges(values: Array) -> Array:
    """Up to BINS values that have some of the others above them."""
    some = np.sort(values[:: len(values) // 1024 + 1])
    edges = np.unique(some[len(some) * np.arange(BINS) // BINS])
    return edges[edges < values.max()] if len(values) >= 2 * LEAST_EVENTS else edges[:0]
