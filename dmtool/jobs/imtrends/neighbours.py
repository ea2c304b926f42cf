"""Groups distinct hashes by Hamming distance, in far less than quadratic time. kernels/hamming.py has the index."""

import itertools
import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, offsets_of, spans, task_count
from dmtool.jobs.imtrends.kernels.hamming import (
    CentreCandidates,
    HammingIndex,
    count_neighbours,
    group_around_centres,
    list_neighbours,
    shift_to_means,
)
from dmtool.pairs.keeping import no_verdicts
from dmtool.pairs.kernels.keeping import UNDECIDED
from dmtool.pairs.key_table import sort_by_cell

# A key has at most so many bits, which keeps a chunk's table of buckets within 16 MB.
MAX_KEY_BITS = 22
# Mean shift stops after so many steps, in case some points never settle. It is a rule of thumb.
MAX_SHIFTS = 20

# Centres are chosen in at most MAX_WAVES waves, of about MIN_WAVE_HASHES or more. More waves list fewer neighbours in
# vain, but the workers wait between waves. Both are rules of thumb.
MAX_WAVES = 32
MIN_WAVE_HASHES = 1 << 14
# A hash with more neighbours than this lies in a dense clump, where one centre will cover the rest. Listing the
# neighbours of all of them beforehand would be quadratic.
MAX_LISTED_NEIGHBOURS = 64

# The least and the most work in a task: probes times hashes when counting, and hashes when listing or shifting.
COUNTING_TASK_PROBES = (1 << 23, 1 << 28)
LISTING_TASK_HASHES = (1 << 11, 1 << 14)
SHIFTING_TASK_HASHES = (1 << 12, 1 << 15)

# Rough costs in nanoseconds, by which the index is planned. They affect only its speed, and never its answers.
PROBE_COST = 2000
PROBE_COST_PER_BUCKET = 4
PROBE_COST_PER_HASH = 2
PROBE_COST_PER_PAIR = 1 / 4
SORTING_COST_PER_HASH = 30

# Bit n of a hash moves to bit n times this, modulo 64. Any odd stride is a permutation, and this one sends adjacent
# bits far apart.
SCATTER_STRIDE = 27


def radius_groups(engine: Engine, hashes: Array, weights: Array, radius: int) -> Array:
    """Return the place of each hash's centre, which is within the radius of it.

    Args:
        engine: Runs the tasks.
        hashes: Distinct uint64 hashes.
        weights: How many images each stands for. The heaviest neighbourhoods get centres first.
        radius: The most bits in which a hash may differ from its centre.
    """
    return Neighbourhoods(engine, _scatter_bits(hashes), weights, radius).centres()


def mean_shift_groups(engine: Engine, hashes: Array, weights: Array, bandwidth: int) -> Array:
    """Return a label for each hash, which is equal for those that mean shift takes to one mode.

    Modes within the bandwidth of each other count as one, as in scikit-learn. The arguments are those of
    `radius_groups`.
    """
    mode_of_hash = Neighbourhoods(engine, _scatter_bits(hashes), weights, bandwidth).modes()
    modes, codes = np.unique(mode_of_hash, return_inverse=True)
    return Neighbourhoods(engine, modes, np.bincount(codes, weights), bandwidth).centres()[codes]


class Neighbourhoods:
    """An index of distinct hashes, which knows how many neighbours each has within a radius.

    Attributes:
        neighbour_counts: For each hash, the number of other hashes within the radius.
        neighbour_weights: The total weight of those.
    """

    def __init__(self, engine: Engine, hashes: Array, weights: Array, radius: int) -> None:
        self._engine = engine
        # Many maps use the index, so it is stored once for all of them.
        self._stored = engine.scratch.store_object(_build_index(engine, hashes, weights, radius))
        probes = self._stored.load().probes
        tasks = min(task_count(len(probes) * len(hashes), *COUNTING_TASK_PROBES), len(probes))
        probes_of_tasks = [probes[task::tasks].copy() for task in range(tasks)]
        totals = np.zeros((len(hashes), 2), np.int32)
        for found in engine.map(
            partial(_count_in_task, engine.scratch, self._stored), probes_of_tasks, "Grouping"
        ):
            ids, more = found.load()
            totals[ids] += more
            found.discard()
        self.neighbour_counts = totals[:, 0]
        self.neighbour_weights = totals[:, 1]

    def centres(self) -> Array:
        """Return the place of each hash's nearest centre.

        In order of the weight of their neighbourhoods, the hashes that no centre covers yet become centres.
        """
        stored = self._stored.load()
        index = stored.load_index()
        with_neighbours = np.flatnonzero(self.neighbour_counts)
        weights = stored.weights[with_neighbours]
        neighbourhood_weights = weights + self.neighbour_weights[with_neighbours]
        # Of equally heavy neighbourhoods, the one around the heavier hash comes first.
        heaviest_first = with_neighbours[np.lexsort((-weights, -neighbourhood_weights))]

        # The choice is sequential, but the search for neighbours is not. So before each wave of choices, the workers
        # list the neighbours of the hashes that may still become centres.
        verdicts = no_verdicts(len(stored.hashes), np.int8)
        wave_count = min(len(heaviest_first) // MIN_WAVE_HASHES + 1, MAX_WAVES)
        for wave in np.array_split(heaviest_first, wave_count):
            uncovered = wave[verdicts.keepers[wave] == UNDECIDED]
            candidates = self._list_candidates(stored.hashes, uncovered)
            group_around_centres(index, stored.hashes, candidates, verdicts)

        centres = verdicts.keepers
        isolated = np.flatnonzero(centres == UNDECIDED)
        centres[isolated] = isolated
        return centres

    def modes(self) -> Array:
        """Return the point that mean shift, with a flat kernel, takes each hash to."""
        points = self._stored.load().hashes.copy()
        moving = np.flatnonzero(self.neighbour_counts)
        # Points that have met go on as one, so each step shifts only the distinct starts.
        starts = points[moving]
        start_of_point = np.arange(len(moving))
        max_neighbours = self.neighbour_counts[moving] + 1
        for _ in range(MAX_SHIFTS):
            if not len(moving):
                break
            tasks = [
                (starts[span], max_neighbours[span]) for span in spans(len(starts), *SHIFTING_TASK_HASHES)
            ]
            ends = np.concatenate(list(self._engine.map(partial(_shift_in_task, self._stored), tasks)))
            points[moving] = ends[start_of_point]
            has_moved = ends != starts
            moving = moving[has_moved[start_of_point]]
            starts, start_of_point = np.unique(points[moving], return_inverse=True)
            # A point that has moved may have any number of neighbours.
            max_neighbours = np.full(len(starts), len(points), np.int32)
        return points

    def _list_candidates(self, hashes: Array, ids: Array) -> CentreCandidates:
        """Have the workers list the neighbours of these hashes, apart from those that have very many."""
        counts = self.neighbour_counts[ids] + 1
        listed_counts = np.where(counts <= MAX_LISTED_NEIGHBOURS, counts, 0)
        tasks = [(hashes[ids[span]], listed_counts[span]) for span in spans(len(ids), *LISTING_TASK_HASHES)]
        lists = self._engine.map(partial(_list_in_task, self._stored), tasks)
        listed = np.concatenate([np.empty(0, np.int32), *lists])
        return CentreCandidates(ids, counts, listed, offsets_of(listed_counts))


class _Plan(NamedTuple):
    """How to cut hashes into chunks: the bits of each chunk, and the radius to search each within."""

    key_bits: int
    chunk_radii: list[int]


class _ChunkTables(NamedTuple):
    """The three large arrays of a `HammingIndex`, in scratch, where a task fills each chunk's row."""

    hashes: Stored
    ids: Stored
    bucket_starts: Stored


@dataclass(frozen=True)
class _IndexedHashes:
    """Hashes with their weights, and the parts of their `HammingIndex`."""

    hashes: Array
    weights: Array
    tables: _ChunkTables
    chunk_radii: Array
    probes: Array
    key_bits: int
    radius: int

    def load_index(self) -> HammingIndex:
        """Map the tables into memory, and return the index as kernels take it."""
        return HammingIndex(
            hashes=self.tables.hashes.load(),
            ids=self.tables.ids.load(),
            bucket_starts=self.tables.bucket_starts.load(),
            chunk_radii=self.chunk_radii,
            probes=self.probes,
            key_bits=self.key_bits,
            radius=self.radius,
        )


def _build_index(engine: Engine, hashes: Array, weights: Array, radius: int) -> _IndexedHashes:
    """Plan an index of the hashes, and have the workers fill a table for each chunk."""
    scratch = engine.scratch
    plan = _cheapest_plan(len(hashes), radius)
    chunks = len(plan.chunk_radii)
    tables = _ChunkTables(
        hashes=scratch.allocate((chunks, len(hashes)), np.uint64),
        ids=scratch.allocate((chunks, len(hashes)), np.int32),
        bucket_starts=scratch.allocate((chunks, 2**plan.key_bits + 1), np.int32),
    )
    engine.run(partial(_fill_chunk, hashes, plan.key_bits, tables), range(chunks))
    return _IndexedHashes(
        hashes=hashes,
        weights=weights.astype(np.int32),
        tables=tables,
        chunk_radii=np.array(plan.chunk_radii),
        probes=_probes_of(plan),
        key_bits=plan.key_bits,
        radius=radius,
    )


def _cheapest_plan(hash_count: int, radius: int) -> _Plan:
    """Return the plan that should find all the neighbours among so many hashes in the least time."""
    plans = []
    for chunks in range(1, radius + 2):
        # These radii, each plus 1, add up to radius + 1. So two hashes that are beyond the radius of every chunk are
        # beyond the whole radius too, and no pair is missed.
        chunk_radii = [(radius - chunk) // chunks for chunk in range(chunks)]
        max_key_bits = min(64 // chunks, MAX_KEY_BITS)
        plans += [_Plan(key_bits, chunk_radii) for key_bits in range(max_key_bits + 1)]
    return min(plans, key=partial(_cost, hash_count))


def _cost(hash_count: int, plan: _Plan) -> float:
    """Estimate the nanoseconds that it takes to build an index and to count every hash's neighbours."""
    buckets = 2**plan.key_bits
    probes = sum(
        math.comb(plan.key_bits, flips) for radius in plan.chunk_radii for flips in range(radius + 1)
    )
    cost_of_probe = (
        PROBE_COST_PER_BUCKET * buckets
        + PROBE_COST_PER_HASH * hash_count
        + PROBE_COST_PER_PAIR * (hash_count**2 / buckets)
        + PROBE_COST
    )
    return probes * cost_of_probe + len(plan.chunk_radii) * SORTING_COST_PER_HASH * hash_count


def _probes_of(plan: _Plan) -> Array:
    """Return a row of a chunk and a mask for each way of flipping a key's bits, with the fewest flips first."""
    probes = []
    for flips in range(max(plan.chunk_radii) + 1):
        for chunk, radius in enumerate(plan.chunk_radii):
            if flips > radius:
                continue
            for flipped_bits in itertools.combinations(range(plan.key_bits), flips):
                probes.append((chunk, sum(1 << bit for bit in flipped_bits)))
    return np.array(probes)


def _scatter_bits(hashes: Array) -> Array:
    """Permute the bits of each hash, which changes no distance.

    The bits of a picture's low frequencies go together. Left in one chunk, they would crowd a few of its buckets.
    """
    # A table says where the bits go for each of the 8 places of a byte and each of its 256 values.
    new_positions = np.arange(64, dtype=np.uint64) * SCATTER_STRIDE % 64
    moved_bits = np.uint64(1) << new_positions
    byte_values = np.arange(256, dtype=np.uint64)
    bits_of_byte_values = (byte_values >> np.arange(8, dtype=np.uint64)[:, None]) & 1
    moved_bytes = moved_bits.reshape(8, 8) @ bits_of_byte_values

    hash_bytes = np.ascontiguousarray(hashes).view(np.uint8).reshape(-1, 8)
    scattered = np.zeros(len(hashes), np.uint64)
    for place in range(8):
        scattered |= moved_bytes[place][hash_bytes[:, place]]
    return scattered


def _fill_chunk(hashes: Array, key_bits: int, tables: _ChunkTables, chunk: int) -> None:
    """Sort the hashes into the buckets of one chunk."""
    # `sort_by_cell` takes a key from the highest bits of a word, so the chunk is shifted up to there.
    bits_above_chunk = 64 - (chunk + 1) * key_bits
    bucket_starts, ids = sort_by_cell(hashes << np.uint64(bits_above_chunk), 2**key_bits)
    tables.hashes[chunk:].write(hashes[ids])
    tables.ids[chunk:].write(ids)
    tables.bucket_starts[chunk:].write(bucket_starts)


def _count_in_task(
    scratch: Scratch, stored: StoredObject[_IndexedHashes], probes: Array
) -> StoredObject[tuple[Array, Array]]:
    """Return the ids of the hashes for which these probes find neighbours, and the number and the weight of those.

    Most hashes get none from any one task, so this is far smaller than a row for every hash.
    """
    indexed = stored.load()
    totals = np.zeros((len(indexed.hashes), 2), np.int32)
    count_neighbours(indexed.load_index(), probes, indexed.weights, totals)
    ids = np.flatnonzero(totals[:, 0])
    return scratch.store_object((ids.astype(np.int32), totals.take(ids, axis=0)))


def _list_in_task(stored: StoredObject[_IndexedHashes], task: tuple[Array, Array]) -> Array:
    """Return the neighbours of some hashes, end to end."""
    points, neighbour_counts = task
    return list_neighbours(stored.load().load_index(), points, neighbour_counts)


def _shift_in_task(stored: StoredObject[_IndexedHashes], task: tuple[Array, Array]) -> Array:
    """Return some points after one step of mean shift."""
    points, max_neighbours = task
    indexed = stored.load()
    return shift_to_means(indexed.load_index(), indexed.hashes, indexed.weights, points, max_neighbours)
