"""What the summary and the report need of the pairs, which themselves may be too many to hold."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.pairs.matches import Matches
from dmtool.pairs.packing import firsts_of, pack

# A pair's level is its similarity in whole per cent, from 0 to this.
SIMILARITY_BINS = 100
# The report shows this many pairs.
SHOWN_EXAMPLES = 16
# Each task offers examples from about this many of its pairs, evenly spaced, which keeps the choice cheap.
EXAMPLE_CHOICES = 4096
# This odd number is 2³¹ divided by the golden ratio, so its multiples spread evenly.
SCATTERING_FACTOR = 1_327_217_885


class ExamplePair(NamedTuple):
    """Two items for the report to show, and their similarity."""

    first: int
    second: int
    similarity: float


@dataclass
class PairStatistics:
    """How alike some pairs are.

    Attributes:
        histogram: How many pairs each level has.
        examples: A few pairs of each level, no two of which there have the same first item.
    """

    histogram: Array = field(default_factory=lambda: np.zeros(SIMILARITY_BINS + 1, np.int64))
    examples: Matches = field(default_factory=lambda: Matches.concatenate([]))

    @classmethod
    def of(cls, matches: Matches) -> "PairStatistics":
        """Return the statistics of some pairs."""
        levels = level_of(matches.similarities)
        histogram = np.bincount(levels, minlength=SIMILARITY_BINS + 1)
        # Even spacing could miss a level that has few pairs, so all the pairs of such a level are offered too.
        step = len(matches) // EXAMPLE_CHOICES + 1
        is_offered = (histogram <= step)[levels]
        is_offered[::step] = True
        return cls(histogram, _few_of_each_level(matches[is_offered]))

    @property
    def count(self) -> int:
        """The number of pairs."""
        return int(self.histogram.sum())

    def add(self, later: "PairStatistics") -> None:
        """Take in the statistics of more pairs."""
        self.histogram += later.histogram
        self.examples = _few_of_each_level(Matches.concatenate([self.examples, later.examples]))

    def spread_examples(self) -> list[ExamplePair]:
        """Choose examples at evenly spaced similarities, and return them with the most alike first."""
        similarities = self.examples.similarities
        if not len(similarities):
            return []
        is_free = np.ones(len(similarities), bool)
        count = min(SHOWN_EXAMPLES, len(similarities))
        for wanted in np.linspace(similarities.min(), similarities.max(), count):
            is_free[np.where(is_free, np.abs(similarities - wanted), np.inf).argmin()] = False
        chosen = self.examples[~is_free]
        chosen = chosen[(-chosen.similarities).argsort(kind="stable")]
        return list(
            map(ExamplePair, chosen.firsts.tolist(), chosen.seconds.tolist(), chosen.similarities.tolist())
        )


def level_of(similarities: Any) -> Any:
    """Return the level of a similarity, or of each in an array."""
    # The small term keeps a product such as 0.29 × 100 from falling into the level below.
    return (np.asarray(similarities) * SIMILARITY_BINS + 1e-9).astype(int)


def _few_of_each_level(matches: Matches) -> Matches:
    """Keep as many pairs of each level as the report shows in all, since it may have no others."""
    levels = level_of(matches.similarities)
    # A sorted input has one topic at its start, so the items are taken in a fixed, scattered order.
    scattered = matches.firsts.astype(np.int64) * SCATTERING_FACTOR % (1 << 31)
    keys, positions = np.unique(pack(levels, scattered), return_index=True)
    sorted_levels = firsts_of(keys)
    earlier_in_level = np.arange(len(keys)) - sorted_levels.searchsorted(sorted_levels)
    return matches[positions[earlier_in_level < SHOWN_EXAMPLES]]
