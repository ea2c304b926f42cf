"""Gets pairs, duplicates or links from the records' vectors.

Lists often have thousands of equal records, such as "unknown". Only the list of all pairs has to compare those with
each other. Links and transitive clusters settle them first, by their fingerprints, and a search against another side
drops that side's repeats. The greedy search needs neither, since only the records that it keeps are queries.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored
from dmtool.jobs.lsh.many_pairs import warn_if_many
from dmtool.jobs.lsh.matchers import Join, ListedPairs
from dmtool.jobs.lsh.tfidf.postings import IndexedLineUp, Segment
from dmtool.jobs.lsh.tfidf.vectors import StoredVectors
from dmtool.kernels.hashing import factorise
from dmtool.pairs.components import Components
from dmtool.pairs.keeping import duplicates_in, keep_one_per_component, no_verdicts
from dmtool.pairs.kernels.keeping import UNDECIDED, Verdicts
from dmtool.pairs.links import link_best_first
from dmtool.pairs.matches import Matches, StoredMatches
from dmtool.pairs.packing import is_run_start, pack
from dmtool.pairs.sorting import MatchRun, merge_matches, spill_matches

# Links are sought at these cosines before the threshold itself. A search at a high cosine is far quicker, and the
# records that it links take no part in the next. Since the best matches come first anyway, no link changes.
LINK_STAGES = (0.8, 0.55)


@dataclass(frozen=True)
class TfidfMatcher(ListedPairs):
    """Finds the duplicates among records. Its `pairs` are empty unless pairs or links were wanted.

    Attributes:
        vectors: The vectors of all the items.
        join: The input's items, and those that they are matched with.
        threshold: The least cosine of a pair.
        priorities: Each item's priority for --keep, or None if the first is preferred.
        is_transitive: Whether chains of pairs form one cluster.
    """

    vectors: StoredVectors
    join: Join
    threshold: float
    priorities: Stored | None
    is_transitive: bool

    def duplicates(self, engine: Engine) -> Matches:
        """Return a pair for each dropped item, with its keeper first."""
        inputs = _items_with_grams(self.vectors, self.join.queries)
        if self.join.targets != self.join.queries:
            return self._best_on_other_side(engine, inputs).in_order()
        if self.priorities is not None:
            inputs = inputs[(-self.priorities.load()[inputs]).argsort(kind="stable")]
        if self.is_transitive:
            return self._keep_one_per_component(engine, inputs).in_order()
        return self._keep_greedily(engine, inputs).in_order()

    def _best_on_other_side(self, engine: Engine, inputs: Array) -> Matches:
        """Pair each of the input's items that has a match with its best one."""
        # The other side's items are the queries here, so that each of the input's can take its best claim.
        others = _items_with_grams(self.vectors, self.join.targets)
        others = others[_first_equal(self.vectors, others) == np.arange(len(others))]
        items = np.append(others, inputs)
        line_up = IndexedLineUp.build(engine, self.vectors, items, self.threshold, first_findable=len(others))
        verdicts = no_verdicts(len(items))
        _claim_in_segments(engine, line_up, np.arange(len(others)), line_up.segments, verdicts, "Checking")
        return line_up.as_items(duplicates_in(verdicts))

    def _keep_greedily(self, engine: Engine, items: Array) -> Matches:
        """Keep each item in turn, unless it is like one that was kept. It then goes to the most alike of those.

        Only kept items look for matches, so a crowd's pairs are never listed. A segment is decided in one task, and
        then its keepers claim their matches in all the later ones at once.
        """
        line_up = IndexedLineUp.build(engine, self.vectors, items, self.threshold)
        verdicts = no_verdicts(len(items))
        with engine.progress("Checking", len(line_up.segments)) as advance:
            for number, segment in enumerate(line_up.segments):
                places = np.arange(segment.places.start, segment.places.stop)
                is_dropped = verdicts.keepers[places] != UNDECIDED
                (claims,) = engine.map(partial(_claims_within, line_up, segment), [is_dropped])
                _take_better_claims(verdicts, claims)
                keepers = places[verdicts.keepers[places] == UNDECIDED]
                _claim_in_segments(engine, line_up, keepers, line_up.segments[number + 1 :], verdicts)
                advance()
        return line_up.as_items(duplicates_in(verdicts))

    def _keep_one_per_component(self, engine: Engine, items: Array) -> Matches:
        """Keep the first of the items in each chain of pairs."""
        first_equal = _first_equal(self.vectors, items)
        is_copy = first_equal != np.arange(len(items))
        copies = Matches(items[first_equal[is_copy]], items[is_copy], np.ones(is_copy.sum()))

        line_up = IndexedLineUp.build(engine, self.vectors, items[~is_copy], self.threshold)
        tasks = line_up.query_tasks(np.arange(len(line_up.items)))
        spanning = list(engine.map(partial(_spanning_matches, line_up), tasks, "Checking"))
        # The items without n-grams are in no pair, so their ranks do not matter.
        preferred_first = np.append(items, np.setdiff1d(self.join.queries, items)).astype(np.int64)
        return duplicates_in(keep_one_per_component([*spanning, copies], ranks=preferred_first.argsort()))


def find_all_pairs(engine: Engine, vectors: StoredVectors, join: Join, threshold: float) -> StoredMatches:
    """Find every pair, and leave them in scratch in input order."""
    queries = _items_with_grams(vectors, join.queries)
    others = None if join.targets == join.queries else _items_with_grams(vectors, join.targets)
    return _pairs_among(engine, vectors, queries, others, threshold)


def find_links(engine: Engine, vectors: StoredVectors, join: Join, threshold: float) -> StoredMatches:
    """Give each item of two sides at most one partner on the other, the best matches first."""
    inputs = _items_with_grams(vectors, join.queries)
    others = _items_with_grams(vectors, join.targets)
    links = _link_equal_records(vectors, inputs, others)
    for least_cosine in [*(stage for stage in LINK_STAGES if stage > threshold), threshold]:
        inputs = inputs[~np.isin(inputs, links.firsts)]
        others = others[~np.isin(others, links.seconds)]
        pairs = _pairs_among(engine, vectors, inputs, others, least_cosine)
        more_links = link_best_first(engine, pairs.load, pairs.tasks(), join.item_count)
        links = Matches.concatenate([links, more_links])
    return links.in_order().store(engine.scratch)


def _pairs_among(
    engine: Engine, vectors: StoredVectors, queries: Array, others: Array | None, threshold: float
) -> StoredMatches:
    """Find the pairs of one of these items and one of the others, or if there are no others, of two of these."""
    if others is None:
        line_up = IndexedLineUp.build(engine, vectors, queries, threshold)
    else:
        items = np.append(queries, others)
        line_up = IndexedLineUp.build(engine, vectors, items, threshold, first_findable=len(queries))

    runs: list[MatchRun] = []
    found = 0
    tasks = line_up.query_tasks(np.arange(len(queries)))
    for task_runs in engine.map(partial(_spill_matches, engine.scratch, line_up), tasks, "Checking"):
        runs += task_runs
        found += sum(map(len, task_runs))
        warn_if_many(engine, found)
    return merge_matches(engine, runs)


def _spill_matches(scratch: Scratch, line_up: IndexedLineUp, queries: Array) -> list[MatchRun]:
    return spill_matches(scratch, map(line_up.as_items, line_up.matches(queries)))


def _spanning_matches(line_up: IndexedLineUp, queries: Array) -> Matches:
    """Return just enough of the queries' matches to connect what all of them do."""
    components = Components(len(line_up.items))
    parts = [
        matches[components.join(matches.firsts, matches.seconds)] for matches in line_up.matches(queries)
    ]
    return line_up.as_items(Matches.concatenate(parts))


def _claim_in_segments(
    engine: Engine,
    line_up: IndexedLineUp,
    keepers: Array,
    segments: list[Segment],
    verdicts: Verdicts,
    phase: str = "",
) -> None:
    """Let the keepers at these places claim their matches in these segments. The verdicts are by place too."""
    tasks = [(queries, segment) for queries in line_up.query_tasks(keepers) for segment in segments]
    for claims in engine.map(partial(_claims_in_segment, line_up), tasks, phase):
        _take_better_claims(verdicts, claims)


def _claims_in_segment(line_up: IndexedLineUp, task: tuple[Array, Segment]) -> Matches:
    keepers, segment = task
    return _best_claims(line_up.matches(keepers, [segment]))


def _claims_within(line_up: IndexedLineUp, segment: Segment, is_dropped: Array) -> Matches:
    return _best_claims(line_up.matches_of_keepers(segment, is_dropped))


def _best_claims(batches: Iterable[Matches]) -> Matches:
    """Return for each second item its most alike first one, or of equally alike ones the earliest."""
    best = Matches.concatenate([])
    for batch in batches:
        claims = Matches.concatenate([best, batch])
        claims = claims[np.lexsort((claims.firsts, -claims.similarities, claims.seconds))]
        best = claims[is_run_start(claims.seconds)]
    return best


def _take_better_claims(verdicts: Verdicts, claims: Matches) -> None:
    """Give each second item to its first one, unless an earlier claim on it was at least as alike."""
    better = claims[claims.similarities > verdicts.similarities[claims.seconds]]
    verdicts.keepers[better.seconds] = better.firsts
    verdicts.similarities[better.seconds] = better.similarities


def _items_with_grams(vectors: StoredVectors, items: range) -> Array:
    """Return those of a range of items that can match anything."""
    return items.start + np.flatnonzero(vectors.sizes()[items.start : items.stop])


def _first_equal(vectors: StoredVectors, items: Array) -> Array:
    """Return, for each of the items, the position among them of the first that has the same n-grams."""
    first_positions, codes = factorise(vectors.fingerprints.load()[items])
    return first_positions[codes]


def _link_equal_records(vectors: StoredVectors, inputs: Array, others: Array) -> Matches:
    """Link the first of each side's equal records, then the second of each, and so on."""
    groups = _first_equal(vectors, np.append(inputs, others))
    input_keys = _numbered_within_groups(groups[: len(inputs)])
    other_keys = _numbered_within_groups(groups[len(inputs) :])
    _, input_positions, other_positions = np.intersect1d(input_keys, other_keys, return_indices=True)
    return Matches(inputs[input_positions], others[other_positions], np.ones(len(input_positions)))


def _numbered_within_groups(groups: Array) -> Array:
    """Pack each member's group with the number of that group's members before it."""
    order = groups.argsort(kind="stable")
    sorted_groups = groups[order]
    members_before = np.empty(len(groups), np.int64)
    members_before[order] = np.arange(len(groups)) - sorted_groups.searchsorted(sorted_groups)
    return pack(groups, members_before)
