"""What every measure's search offers: its similar pairs, and the duplicates that a clean corpus would drop."""

from dataclasses import dataclass
from typing import Protocol

from dmtool.engine import Engine
from dmtool.pairs.matches import Matches, StoredMatches


@dataclass(frozen=True)
class Join:
    """Which items look for matches, and which can be found. Within a single corpus, the two are the same.

    Attributes:
        queries: The items that look for matches.
        targets: The items that can be found.
    """

    queries: range
    targets: range

    @property
    def item_count(self) -> int:
        """The number of items on all sides."""
        return max(self.queries.stop, self.targets.stop)


class PairSource(Protocol):
    """Gives pairs, a task at a time. It is sent to the workers."""

    def tasks(self) -> list[slice]:
        """Return the tasks that together give every pair, in input order."""

    def similar_pairs(self, task: slice, /) -> Matches:
        """Return the pairs of one task."""


class Matcher(PairSource, Protocol):
    """The result of a search, from which either its pairs or its duplicates can be had."""

    def duplicates(self, engine: Engine) -> Matches:
        """Return a pair for each dropped item, with its keeper first. They are in the order of the keepers."""


@dataclass(frozen=True)
class ListedPairs:
    """Pairs that are handed out from scratch. It is the base of the matchers that find all their pairs first."""

    pairs: StoredMatches

    def tasks(self) -> list[slice]:
        return self.pairs.tasks()

    def similar_pairs(self, task: slice, /) -> Matches:
        return self.pairs.load(task)


@dataclass(frozen=True)
class Recall:
    """What share of the pairs a search among vectors finds. The defaults are those of one that compares every pair.

    Attributes:
        at_threshold: The share that it finds of made-up pairs just at the threshold.
        measured: The share that it finds of a sample's true pairs, or None if the sample has none.
        sampled_pairs: The number of those true pairs, or None if no sample was needed.
    """

    at_threshold: float = 1.0
    measured: float | None = 1.0
    sampled_pairs: int | None = None
