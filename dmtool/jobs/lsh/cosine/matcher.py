"""Searches an inverted file for all its pairs, or only for the items that cleaning drops."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.clustering.space import unit_rows
from dmtool.engine import Array, Engine, Scratch
from dmtool.jobs.lsh.cosine.inverted_file import InvertedFile
from dmtool.jobs.lsh.cosine.lists import BlockProbes
from dmtool.jobs.lsh.cosine.queries import ROUNDING, Candidates, Horizons
from dmtool.jobs.lsh.many_pairs import MANY_PAIRS, warn_if_many
from dmtool.jobs.lsh.matchers import ListedPairs
from dmtool.pairs.components import Components
from dmtool.pairs.keeping import NO_HORIZON, duplicates_in, keep_greedily, keep_one_per_component, no_verdicts
from dmtool.pairs.kernels.keeping import UNDECIDED, Verdicts
from dmtool.pairs.matches import Matches, StoredMatches
from dmtool.pairs.packing import unpack
from dmtool.pairs.sorting import MatchRun, merge_matches, spill_matches

# Each item first takes this many candidates, and those that are left undecided take this many times more in each later
# round. A higher quota lists more of a crowd's pairs, and a lower one needs more rounds. Neither changes the result.
FIRST_QUOTA = 32
QUOTA_GROWTH = 16
# If no more pairs than this were listed, the duplicates are chosen from them in memory, which spares a second search.
MAX_PAIRS_IN_MEMORY = 1 << 21

# The number of pairs is forecast by comparing this many of the input's items with as many that they may match.
FORECAST_ITEMS = 256
# If fewer pairs than this are found among those, that may be chance, and says nothing.
MIN_FORECAST_PAIRS = 100


@dataclass(frozen=True)
class CosineMatcher(ListedPairs):
    """Finds the pairs or the duplicates among vectors.

    Attributes:
        has_pairs: Whether all the pairs were wanted. If not, `pairs` is empty.
        file: The vectors in their lists.
        input_size: The number of the input's items, which come first. Those of another side are never dropped.
        is_transitive: Whether chains of pairs form one cluster.
    """

    has_pairs: bool
    file: InvertedFile
    input_size: int
    is_transitive: bool

    @classmethod
    def search(
        cls,
        engine: Engine,
        file: InvertedFile,
        input_size: int,
        *,
        is_transitive: bool,
        wants_all_pairs: bool,
    ) -> "CosineMatcher":
        """Find all the pairs now, if they are wanted. Duplicates are found when they are asked for."""
        pairs = _all_pairs(engine, file, input_size) if wants_all_pairs else StoredMatches.of([])
        return cls(pairs, wants_all_pairs, file, input_size, is_transitive)

    def duplicates(self, engine: Engine) -> Matches:
        """Return a pair for each dropped item, with its keeper first."""
        verdicts = self._keep_one_per_component(engine) if self.is_transitive else self._keep_greedily(engine)
        return duplicates_in(verdicts).in_order()

    def _keep_greedily(self, engine: Engine) -> Verdicts:
        """Decide the items in rounds.

        An item's first few matches mostly settle it, so a crowd's pairs are never listed. Items that are left undecided
        look again, for more matches, among those that have not been dropped.
        """
        file = self.file
        ranks = file.ranks.load()
        items = np.arange(len(ranks))
        verdicts = no_verdicts(len(ranks))
        verdicts.keepers[self.input_size :] = items[self.input_size :]
        if self.has_pairs and len(self.pairs) <= MAX_PAIRS_IN_MEMORY:
            keep_greedily(verdicts, self.pairs.load(), ranks, np.full(len(ranks), NO_HORIZON))
            return verdicts

        quota = FIRST_QUOTA
        while UNDECIDED in verdicts.keepers:
            is_undecided = verdicts.keepers == UNDECIDED
            is_kept = verdicts.keepers == items
            if quota > FIRST_QUOTA:  # After the first round, the dropped items leave the lists.
                file = file.with_members(engine, is_undecided | is_kept)
            matches, horizons = _first_matches(engine, file, is_undecided, is_kept, quota)
            keep_greedily(verdicts, matches, ranks, horizons)
            quota *= QUOTA_GROWTH
        return verdicts

    def _keep_one_per_component(self, engine: Engine) -> Verdicts:
        spanning = engine.map(partial(_spanning_matches, self.file), self.file.blocks, "Checking")
        return keep_one_per_component(spanning, self.file.ranks.load())


def _all_pairs(engine: Engine, file: InvertedFile, input_size: int) -> StoredMatches:
    """Find every pair, and leave them in scratch in input order."""
    warn_if_many(engine, _forecast_pairs(file, input_size))
    runs: list[MatchRun] = []
    found = 0
    for block_runs in engine.map(partial(_spill_all_matches, engine.scratch, file), file.blocks, "Checking"):
        runs += block_runs
        found += sum(map(len, block_runs))
        warn_if_many(engine, found / 2)  # Each item of a pair may have found the other.
    return merge_matches(engine, runs)


def _forecast_pairs(file: InvertedFile, input_size: int) -> float:
    """Estimate the number of pairs from a sample, before the search. Return 0 unless they may be a flood."""
    matrix = file.directions.matrix
    other_size = len(matrix) - input_size
    possible_pairs = input_size * other_size if other_size else input_size * (input_size - 1) // 2
    if possible_pairs < MANY_PAIRS:
        return 0
    rng = np.random.default_rng(0)  # The sample changes no result, so it need not follow the run's seed.
    firsts = rng.integers(input_size, size=FORECAST_ITEMS)
    seconds = rng.integers(input_size if other_size else 0, len(matrix), size=FORECAST_ITEMS)
    cosines = unit_rows(matrix.take(firsts).astype(float)) @ unit_rows(matrix.take(seconds).astype(float)).T
    is_pair = (cosines >= file.threshold - ROUNDING) & (firsts[:, None] != seconds)
    if is_pair.sum() < MIN_FORECAST_PAIRS:
        return 0
    return float(is_pair.mean()) * possible_pairs


def _spill_all_matches(scratch: Scratch, file: InvertedFile, block: BlockProbes) -> list[MatchRun]:
    queries = file.queries(block)
    batches = queries.candidates(file.segments, file.list_count)
    return spill_matches(scratch, (queries.checked(candidates).lower_first() for candidates in batches))


def _first_matches(
    engine: Engine, file: InvertedFile, is_undecided: Array, is_kept: Array, quota: int
) -> tuple[Matches, Array]:
    """Return some matches of the undecided items, and for each item the rank below which none is missing."""
    has_undecided = np.zeros(file.list_count + 1, bool)  # The last place is for NO_LIST, which is -1.
    has_undecided[file.item_lists()[is_undecided]] = True
    search_block = partial(_first_matches_of_block, file, is_undecided, is_kept, has_undecided, quota)

    parts = []
    horizons = np.full(len(is_undecided), NO_HORIZON)
    for matches, block_horizons in engine.map(search_block, file.blocks, "Checking"):
        parts.append(matches)
        np.minimum.at(horizons, block_horizons.items, block_horizons.ranks)
    return Matches.concatenate(parts), horizons


def _first_matches_of_block(
    file: InvertedFile,
    is_undecided: Array,
    is_kept: Array,
    has_undecided: Array,
    quota: int,
    block: BlockProbes,
) -> tuple[Matches, Horizons]:
    """Search with one block's undecided items, and with its kept ones in the lists that have an undecided member."""
    queries = file.queries(block, quota)
    lists, places = unpack(queries.probes)
    items = queries.items[places]
    queries.probes = queries.probes[is_undecided[items] | (is_kept[items] & has_undecided[lists])]
    matches = queries.matches(file.segments, file.list_count)
    return matches, queries.horizons()


def _spanning_matches(file: InvertedFile, block: BlockProbes) -> Matches:
    """Return just enough of a block's matches to connect what all of them do."""
    queries = file.queries(block)
    components = Components(len(file.ranks))
    parts = []
    for places, members in queries.candidates(file.segments, file.list_count):
        are_apart = components.are_apart(queries.items[places], members)
        matches = queries.checked(Candidates(places[are_apart], members[are_apart]))
        parts.append(matches[components.join(matches.firsts, matches.seconds)])
    return Matches.concatenate(parts)
