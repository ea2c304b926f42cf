"""A decision tree that parts events by context and time, wherever the log chose its articles differently."""

import heapq
import math
from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.bandit.logging_policy.tally import excess, tally
from dmtool.jobs.bandit.logs.log import Chunk, Pools
from dmtool.jobs.bandit.logs.sample import CIRCUMSTANCES, Sample, contexts_of

BINS = 16
LEAST_EVENTS, MOST_EVENTS = 50, 1 << 15  # Of a stratum; and those of it that are looked at.
MOST_SUMMED, SUMMED_ARMS = 256, 4
MOST_STRATA = 512
MOST_CELLS = 1 << 21  # Strata × arms.
FIRST_SURPRISE = 4.0  # The first cut says that a log is not uniform, so it takes more evidence.


@dataclass(frozen=True)
class Hints:
    """Contexts that are worked out, since cuts in one feature at a time would hardly find them."""

    directions: Array  # Sums of features that predict the commonest arms, and the reward.
    popularity: Array  # Of each arm. A logging policy often shows its favourite of the pool.

    @classmethod
    def of(cls, sample: Sample, arms: int) -> "Hints":
        counts = tally(sample.shown, sample.pools, None, (1, arms))
        popularity, features = counts.shown[0] / (counts.expected[0] + 1), sample.features
        if not 1 < len(features) <= MOST_SUMMED:
            return cls(np.empty((0, len(features))), popularity)
        commonest = np.argsort(-counts.shown[0], kind="stable")[: min(arms - 1, SUMMED_ARMS)]
        centred = (features - features.mean(axis=1, keepdims=True)) / (
            spreads := features.std(axis=1, keepdims=True) + 1e-99
        )
        targets = np.vstack([sample.shown == commonest[:, None], sample.rewards])
        weights = np.linalg.solve(centred @ centred.T + np.eye(len(features)), centred @ targets.T)
        return cls((weights / spreads * (spreads > 1e-90)).T, popularity)

    def added_to(self, contexts: Array, pools: Pools) -> Array:
        favourites = np.zeros(len(pools.offsets))
        np.maximum.at(favourites, pools.owners(), self.popularity[pools.arms])
        sums = self.directions @ contexts[CIRCUMSTANCES:] if len(self.directions) else contexts[:0]
        return np.vstack([contexts, favourites[pools.codes], sums.astype(np.float32)])


@dataclass(frozen=True)
class Strata:
    """Cut i takes from its parent stratum the events whose context is above a value, and they become stratum i + 1."""

    cuts: list[tuple[int, int, float]]  # The parent, the row of the contexts, and the value.
    hints: Hints | None = None

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def of(self, chunk: Chunk) -> Array:
        strata = np.zeros(len(chunk), int)
        if self.hints and self.cuts:
            plain = CIRCUMSTANCES + self.hints.directions.shape[1]
            rows = np.array([row for _, row, _ in self.cuts if row < plain], int)
            rows = np.arange(plain) if len(self.hints.directions) else np.unique(rows)
            contexts = self.hints.added_to(contexts_of(chunk, np.arange(len(chunk)), rows), chunk.pools)
            for new, (parent, row, value) in enumerate(self.cuts, 1):
                place = rows.searchsorted(row) + max(row - plain, 0)
                strata[(strata == parent) & (contexts[place] > value)] = new
        return strata


def find_strata(sample: Sample, arms: int) -> Strata:
    """The most telling cut first."""
    hints = Hints.of(sample, arms)
    sample = replace(sample, contexts=hints.added_to(sample.contexts, sample.pools))
    members, cuts = [np.arange(len(sample))], list[tuple[int, int, float]]()
    waiting: list[tuple[float, int, int, float]] = []

    def consider(stratum: int, surprise: float) -> None:
        evidence, row, value = _best_cut(sample, members[stratum], arms, surprise)
        if evidence > 0:
            heapq.heappush(waiting, (-evidence, stratum, row, value))

    if 4 * arms < len(sample):  # Else there is too little to go by.
        consider(
            0, FIRST_SURPRISE + hints.directions.shape[1] / 4 * bool(len(hints.directions))
        )  # Sums fit noise too.
    while waiting and len(members) < min(MOST_STRATA, MOST_CELLS // arms):
        _, parent, row, value = heapq.heappop(waiting)
        is_above = sample.contexts[row, members[parent]] > value
        members.append(members[parent][is_above])
        members[parent] = members[parent][~is_above]
        cuts.append((parent, row, value))
        consider(parent, 0)
        consider(len(members) - 1, 0)
    return Strata(cuts, hints)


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
