"""The lists of the inverted file: which one each vector is a member of, and which ones it probes.

A vector is a member of the list with the nearest centre. It probes each list whose centre is at most a margin farther
away than that, in squared distance. A pair is found if either of the two probes the other's list.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.clustering.dense.partition import DensePartition
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.dense.seeding import seed_centres
from dmtool.clustering.space import unit_rows
from dmtool.engine import Array, Engine, Scratch, Stored, spans
from dmtool.features.sampling import uniform_rows
from dmtool.jobs.lsh.cosine.directions import Directions
from dmtool.kernels.codes import Panels, rough_table
from dmtool.pairs.packing import pack

# The margin is set to find this share of TRIAL_PAIRS made-up pairs just at the threshold. That is a little over the 99%
# that the search promises, to allow for the chance in such a sample.
TRIAL_RECALL = 0.992
TRIAL_PAIRS = 4096
# There are this many lists for each square root of the number of vectors. More lists are shorter to search, but it
# takes longer to find those near a vector. This is a rule of thumb.
LISTS_PER_ROOT = 1.5
# The centres need only be rough, so k-means is brief: a sample of this many rows a list, a few sweeps over it, and a
# few nearby centres for each row to choose among. These are rules of thumb too.
SAMPLE_ROWS_PER_LIST = 24
KMEANS_SWEEPS = 3
KMEANS_CANDIDATES = 5
SAMPLE_ROWS_PER_TASK = 2048
# Distances to all the centres are worked out for this many rows at a time, which keeps their table small.
TABLE_ROWS = 384
# A vector of zeros has no direction, and is in no list.
NO_LIST = -1


@dataclass(frozen=True)
class Lists:
    """The centres of the lists, and how widely vectors probe them.

    Attributes:
        centres: The centres, rounded to bytes.
        count: The number of lists.
        margin: How much farther than its nearest centre a vector probes, in squared distance.
        recall_at_threshold: The share of made-up pairs just at the threshold that this margin finds.
        share_probed: About what share of all the members one vector is compared with.
    """

    centres: Panels
    count: int
    margin: float = 0.0
    recall_at_threshold: float = 1.0
    share_probed: float = 1.0

    @classmethod
    def single(cls, directions: Directions) -> "Lists":
        """Return one list for all the vectors, so that every pair is compared."""
        return cls(Panels.of(np.zeros((1, directions.matrix.dimensions), np.float32)), count=1)

    def excess_distances(self, points: Array) -> tuple[Array, Array]:
        """Return each point's nearest list, and a table of how much farther every list is, in squared distance.

        The table's width is rounded up to whole panels, and its spare columns are infinite.
        """
        table = rough_table(points, self.centres)
        nearest = table.argmin(axis=1)
        table -= table[np.arange(len(table)), nearest, None]
        return nearest, table

    def margins_needed(self, firsts: Array, seconds: Array) -> Array:
        """Return, for each pair of points, the least margin with which the search would find it."""
        margins = [np.empty(0)]
        for start in range(0, len(firsts), TABLE_ROWS):
            first_lists, first_excess = self.excess_distances(firsts[start : start + TABLE_ROWS])
            second_lists, second_excess = self.excess_distances(seconds[start : start + TABLE_ROWS])
            pairs = np.arange(len(first_lists))
            margins.append(np.minimum(first_excess[pairs, second_lists], second_excess[pairs, first_lists]))
        return np.concatenate(margins)


def learn_lists(
    engine: Engine, directions: Directions, side_size: int, threshold: float, rng: np.random.Generator
) -> Lists:
    """Find the lists' centres by k-means on a sample, and the margin that made-up pairs call for.

    Args:
        engine: Runs k-means.
        directions: The vectors of every side.
        side_size: The number of vectors on the smaller side, from which the number of lists follows.
        threshold: The least cosine of a pair.
        rng: Draws the samples and seeds k-means.
    """
    count = int(LISTS_PER_ROOT * math.sqrt(side_size))
    sample_items = uniform_rows(len(directions.matrix), SAMPLE_ROWS_PER_LIST * count, rng)
    partition = _cluster(engine, directions, sample_items, count, rng)
    lists = Lists(Panels.of(partition.totals.means), count)
    list_sizes = partition.totals.sizes
    partition.discard()

    vectors, turned = _pairs_at_threshold(directions, threshold, rng)
    needed = lists.margins_needed(directions.of_rows(vectors), directions.of_rows(turned))
    margin = float(np.quantile(needed, TRIAL_RECALL, method="higher"))

    _, excess = lists.excess_distances(directions.of_rows(vectors[:TABLE_ROWS]))
    is_probed = excess[:, :count] <= margin
    return replace(
        lists,
        margin=margin,
        recall_at_threshold=float(np.mean(needed <= margin)),
        share_probed=float(np.mean(is_probed @ list_sizes)) / len(sample_items),
    )


def _cluster(
    engine: Engine, directions: Directions, items: Array, count: int, rng: np.random.Generator
) -> DensePartition:
    """Run a brief k-means on the points of these items."""
    stored = engine.scratch.allocate((len(items), directions.matrix.dimensions), np.float32)
    tasks = spans(len(items), SAMPLE_ROWS_PER_TASK, SAMPLE_ROWS_PER_TASK)
    engine.run(partial(_write_points, directions), [(items[task], stored[task]) for task in tasks])

    sample = DensePoints.stored(stored)
    centres = seed_centres(engine, sample, count, rng)
    partition = DensePartition.around(engine, sample, centres, KMEANS_CANDIDATES)
    for _ in range(KMEANS_SWEEPS):
        partition.sweep()
    return partition


def _write_points(directions: Directions, task: tuple[Array, Stored]) -> None:
    items, target = task
    target.write(directions.take(items))


def _pairs_at_threshold(
    directions: Directions, threshold: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Make up pairs: a random item's direction, and the same turned towards another's as far as the threshold."""

    def random_directions() -> Array:
        items = rng.integers(len(directions.matrix), size=TRIAL_PAIRS)
        return unit_rows(directions.take(items) + directions.origin)

    vectors = random_directions()
    others = random_directions()
    perpendicular = unit_rows(others - vectors * np.einsum("ij,ij->i", vectors, others)[:, None])
    return vectors, threshold * vectors + math.sqrt(1 - threshold**2) * perpendicular


@dataclass(frozen=True)
class SideBlock:
    """A block of one side's items.

    With two sides, each has its own lists around the same centres, and probes those of the other. The second side's
    lists are numbered on from the first's.

    Attributes:
        items: The block's items.
        first_member_list: The number of the first list of the block's own side.
        first_probed_list: The number of the first list of the side that it probes.
    """

    items: slice
    first_member_list: int
    first_probed_list: int


@dataclass(frozen=True)
class BlockProbes:
    """Which lists the items of one block are members of, and which they probe.

    Attributes:
        block: The block.
        nearest: Each item's nearest centre, or NO_LIST.
        probes: The packed pairs of a list and the place in the block of an item that probes it, in ascending order.
    """

    block: SideBlock
    nearest: Stored
    probes: Stored


def list_numbers(nearest: Array, first_list: int) -> Array:
    """Turn the numbers of centres into those of one side's lists."""
    return np.where(nearest == NO_LIST, nearest, nearest + first_list)


def find_probes(
    engine: Engine, directions: Directions, lists: Lists, sides: list[range]
) -> list[BlockProbes]:
    """Find the lists of every item of one side or two, a block at a time, in the order of the items."""
    first_lists = [number * lists.count for number in range(len(sides))]
    first_probed_lists = first_lists[::-1]  # Two sides probe each other's lists, and a lone side its own.
    blocks = [
        SideBlock(items, first_list, first_probed_list)
        for side, first_list, first_probed_list in zip(sides, first_lists, first_probed_lists, strict=True)
        for items in directions.blocks(side)
    ]
    return list(engine.map(partial(_probes_of_block, engine.scratch, directions, lists), blocks, "Routing"))


def _probes_of_block(scratch: Scratch, directions: Directions, lists: Lists, block: SideBlock) -> BlockProbes:
    all_nearest = []
    all_probes = []
    for span, rows in directions.matrix[block.items].chunks(TABLE_ROWS):
        nearest, excess = lists.excess_distances(directions.of_rows(rows))
        has_direction = np.asarray(rows.any(axis=1))
        all_nearest.append(np.where(has_direction, nearest, NO_LIST).astype(np.int32))

        probing_rows, centres = np.divmod(np.flatnonzero(excess <= lists.margin), excess.shape[1])
        probes = pack(block.first_probed_list + centres, span.start + probing_rows)
        all_probes.append(probes[has_direction[probing_rows]])
    return BlockProbes(
        block, *scratch.store(np.concatenate(all_nearest), np.sort(np.concatenate(all_probes)))
    )
