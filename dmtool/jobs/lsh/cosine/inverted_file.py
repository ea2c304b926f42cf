"""Builds the inverted file, and measures on a sample what share of the pairs it finds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Matrix, Stored, StoredObject
from dmtool.jobs.lsh.cosine.directions import Directions
from dmtool.jobs.lsh.cosine.lists import NO_LIST, BlockProbes, Lists, find_probes, learn_lists, list_numbers
from dmtool.jobs.lsh.cosine.queries import NO_QUOTA, Queries
from dmtool.jobs.lsh.cosine.segments import NO_RANK, ListSegment, store_segments
from dmtool.jobs.lsh.matchers import Join, Recall
from dmtool.jobs.lsh.settings import COSINE_RECALL, Settings
from dmtool.pairs.matches import Matches
from dmtool.pairs.packing import pack

# If comparing every pair takes fewer multiplications than this, as for about 10,000 embeddings, then that is done.
# Learning lists would save little there. It is a rule of thumb.
CHEAP_SEARCH = 4e10
# Recall is measured by comparing this many items with all the others.
SAMPLE_ITEMS = 1024
# While too many of their pairs are missed, more items are drawn, in up to this many rounds in all.
MAX_SAMPLE_ROUNDS = 6
# This quota of candidates for each sampled item keeps a crowd of copies from filling the sample.
SAMPLE_QUOTA = 64
# A round that finds more pairs than this counts an evenly spaced choice of them.
MAX_SAMPLE_PAIRS = 8192
# A sample is only an estimate, so it must beat the promised recall by this much. This and the next two are rules of
# thumb.
RECALL_LEEWAY = 0.004
# Fewer misses than this may be chance, and only call for a larger sample.
MIN_MISSES_TO_WIDEN = 3
# A margin that has to widen is set to find this share of the sample, so that the next one is likely to pass.
WIDENED_RECALL = 0.999
# A member takes at least this many candidates from each block of queries.
MIN_MEMBER_QUOTA = 2


@dataclass(frozen=True)
class InvertedFile:
    """The vectors in their lists, and the lists that each of them probes.

    Attributes:
        directions: The vectors of every side.
        threshold: The least cosine of a pair.
        ranks: Each item's place in the order of preference. Of two that are alike, the lower one stays.
        list_count: The number of lists, on both sides together.
        blocks: The probes of each block of items. A block is one task of the search.
        segments: The members of the lists.
    """

    directions: Directions
    threshold: float
    ranks: Stored
    list_count: int
    blocks: Sequence[BlockProbes]
    segments: Sequence[StoredObject[ListSegment]] = ()

    def item_lists(self) -> Array:
        """Return the list that each item belongs in, or NO_LIST."""
        all_nearest = Stored.load_all([probes.nearest for probes in self.blocks])
        parts = [
            list_numbers(nearest, probes.block.first_member_list)
            for probes, nearest in zip(self.blocks, all_nearest, strict=True)
        ]
        return np.concatenate([np.empty(0, np.int32), *parts])

    def with_members(self, engine: Engine, is_member: Array) -> "InvertedFile":
        """Return the file with only the marked items in its lists. All the items still probe them."""
        lists = self.item_lists()
        members = np.flatnonzero(is_member & (lists != NO_LIST))
        segments = store_segments(
            engine, self.directions, members, lists[members], self.ranks.load()[members]
        )
        return replace(self, segments=segments)

    def queries(self, probes: BlockProbes, quota: int = NO_QUOTA) -> Queries:
        """Return one block's items, ready to search. Each takes at least `quota` candidates, if it has so many."""
        items = probes.block.items
        return Queries(
            directions=self.directions,
            threshold=self.threshold,
            items=np.arange(items.start, items.stop),
            rows=self.directions.matrix[items].load(),
            ranks=self.ranks[items].load(),
            own_lists=list_numbers(probes.nearest.load(), probes.block.first_probed_list),
            probes=probes.probes.load(),
            query_quota=quota,
            # A member gets a new quota in every block.
            member_quota=max(quota // len(self.blocks), MIN_MEMBER_QUOTA),
        )


def build_inverted_file(
    engine: Engine, matrix: Matrix, join: Join, settings: Settings, priorities: Stored | None
) -> tuple[InvertedFile, Recall]:
    """Divide the vectors into lists, and settle how widely they probe.

    Args:
        engine: Runs the tasks.
        matrix: The vectors of every side, the input's first.
        join: Which items look for which.
        settings: The threshold, the seed, and whether no pair may be missed.
        priorities: Each item's priority for --keep, or None if the first is preferred.

    Returns:
        The file, and what share of the pairs a search of it finds.
    """
    directions = Directions.of(matrix)
    threshold = settings.least_similarity
    rng = np.random.default_rng(settings.seed)
    sides = [join.queries] if join.queries == join.targets else [join.queries, join.targets]
    smaller_size = min(len(side) for side in sides)
    is_cheap = len(join.queries) * len(join.targets) * directions.row_work < CHEAP_SEARCH
    # With a very small side, the sample alone would be half of comparing every pair.
    is_exact = settings.exact or is_cheap or smaller_size < 2 * SAMPLE_ITEMS

    lists = Lists.single(directions)
    if not is_exact:
        lists = learn_lists(engine, directions, smaller_size, threshold, rng)
    if not is_cheap:
        directions = directions.with_screening(threshold, lists.share_probed, rng)
    (ranks,) = engine.scratch.store(_ranks(join, priorities))
    blocks = find_probes(engine, directions, lists, sides)
    file = InvertedFile(directions, threshold, ranks, lists.count * len(sides), blocks)

    if is_exact:
        # With a single list, the queries find all the targets, so the reverse is not needed.
        is_target = np.arange(len(matrix)) >= join.targets.start
        return file.with_members(engine, is_target), Recall()

    file = file.with_members(engine, np.ones(len(matrix), bool))
    margin, recall = _measure_recall(engine, file, lists, len(join.queries), rng)
    if margin > lists.margin:
        file = replace(file, blocks=find_probes(engine, directions, replace(lists, margin=margin), sides))
    return file, recall


def _ranks(join: Join, priorities: Stored | None) -> Array:
    """Rank the items by their priority, or else by their order, in which another side comes before the input."""
    if priorities is None:
        # The targets start at 0, unless they are another side. That side is then moved to the front.
        order = np.roll(np.arange(join.item_count), -join.targets.start)
    else:
        order = (-priorities.load()).argsort(kind="stable")
    ranks = np.empty(join.item_count, np.int32)
    ranks[order] = np.arange(join.item_count)
    return ranks


def _measure_recall(
    engine: Engine, file: InvertedFile, lists: Lists, query_count: int, rng: np.random.Generator
) -> tuple[float, Recall]:
    """Return a margin that finds enough of a sample's true pairs, and the share of them that it finds.

    If the margin misses too many it is widened, and is then judged on a new sample alone.
    """
    margin = lists.margin
    needed = np.empty(0)  # The least margin that would find each of the sample's pairs.
    for round_number in range(1, MAX_SAMPLE_ROUNDS + 1):
        pairs = _sample_true_pairs(engine, file, lists, query_count, rng)
        firsts = file.directions.take(pairs.firsts)
        seconds = file.directions.take(pairs.seconds)
        needed = np.append(needed, lists.margins_needed(firsts, seconds))
        misses = np.count_nonzero(needed > margin)
        is_enough = misses <= (1 - COSINE_RECALL - RECALL_LEEWAY) * len(needed)
        if is_enough or round_number == MAX_SAMPLE_ROUNDS:
            break
        if misses >= MIN_MISSES_TO_WIDEN:
            margin = float(np.quantile(needed, WIDENED_RECALL, method="higher"))
            needed = np.empty(0)

    measured = float(1 - misses / len(needed)) if len(needed) else None
    return margin, Recall(lists.recall_at_threshold, measured, len(needed))


def _sample_true_pairs(
    engine: Engine, file: InvertedFile, lists: Lists, query_count: int, rng: np.random.Generator
) -> Matches:
    """Draw some of the input's items, and find their matches by probing every list."""
    items = np.sort(rng.choice(query_count, SAMPLE_ITEMS, replace=False))
    first_list = file.blocks[0].block.first_probed_list
    search_segment = partial(
        _search_whole_segment,
        replace(file, blocks=(), segments=()),
        range(first_list, first_list + lists.count),
        items,
        file.directions.matrix.take(items),
    )
    matches = Matches.concatenate(engine.map(search_segment, file.segments, "Sampling"))
    matches = matches[matches.firsts != matches.seconds]
    return matches[:: len(matches) // MAX_SAMPLE_PAIRS + 1]


def _search_whole_segment(
    file: InvertedFile, probed_lists: range, items: Array, rows: Array, segment: StoredObject[ListSegment]
) -> Matches:
    """Compare the sampled items with all the members of one segment that are in the probed lists."""
    lists = np.intersect1d(segment.load().panel_lists, probed_lists)
    has_direction = rows.any(axis=1)
    queries = Queries(
        directions=file.directions,
        threshold=file.threshold,
        items=items,
        rows=rows,
        # An item takes the members of lower rank as its candidates. With the highest rank that is not NO_RANK, and no
        # list of its own, it takes them all.
        ranks=np.full(len(items), NO_RANK - 1, np.int32),
        own_lists=np.full(len(items), NO_LIST, np.int32),
        probes=pack(lists[:, None], np.flatnonzero(has_direction)).reshape(-1),
        query_quota=SAMPLE_QUOTA,
        member_quota=0,
    )
    return queries.matches([segment], file.list_count)
