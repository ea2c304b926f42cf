"""Neighbours among 64-bit hashes, by multi-index hashing (Norouzi, Punjani and Fleet, 2012).

The bits are cut into chunks, and each chunk is the key of one table of buckets. Two hashes within the radius must
be within a smaller radius in at least one chunk, so a search need only visit the buckets whose keys are that near.
"""

from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import popcount
from dmtool.kernels.jit import i64, inlined, kernel, u64
from dmtool.pairs.kernels.keeping import Verdicts, claim, keep_if_undecided

# `Verdicts` keeps similarities, so a distance is subtracted from this. A hash with no centre yet has a similarity of
# 0, which even a centre at a distance of 64 then beats.
SIMILARITY_OF_EQUALS = 65


class HammingIndex(NamedTuple):
    """One table of buckets for each chunk of the hashes' bits. A hash's id is its place in the indexed array.

    Attributes:
        hashes: For each chunk, all the hashes in the order of their keys. The shape is (chunks, hashes).
        ids: The id of each of `hashes`.
        bucket_starts: For each chunk, where each key's bucket starts, and where the last one ends.
        chunk_radii: The radius to search each chunk within. Any two neighbours are within it in at least one chunk.
        probes: Rows of a chunk and the bits to flip in its key, with the fewest flips first.
        key_bits: The width of a chunk.
        radius: The most bits in which two neighbours may differ.
    """

    hashes: Array
    ids: Array
    bucket_starts: Array
    chunk_radii: Array
    probes: Array
    key_bits: int
    radius: int


class CentreCandidates(NamedTuple):
    """Hashes that may become centres, in the order in which they get the chance.

    Attributes:
        ids: The candidates.
        neighbour_counts: How many hashes lie within the radius of each, itself included.
        listed: The neighbours of some of the candidates, end to end.
        offsets: Where each candidate's neighbours start in `listed`. Those that have none there are searched for.
    """

    ids: Array
    neighbour_counts: Array
    listed: Array
    offsets: Array


@kernel
def count_neighbours(index: HammingIndex, probes: Array, weights: Array, totals: Array) -> None:
    """Add to each hash's row of `totals` the number, and the weight, of the other hashes that these probes find."""
    radius = index.radius
    for probe in range(len(probes)):
        chunk = probes[probe, 0]
        flips = probes[probe, 1]
        hashes = index.hashes[chunk]
        ids = index.ids[chunk]
        starts = index.bucket_starts[chunk]
        for key in range(len(starts) - 1):
            other_key = key ^ flips
            if other_key < key:  # Each pair of buckets is joined once, from its lower key.
                continue
            other_start = u64(starts[u64(other_key)])
            other_stop = u64(starts[u64(other_key + 1)])
            for at in range(u64(starts[key]), u64(starts[key + 1])):
                hash = hashes[at]
                # Without flips a bucket is joined with itself, so a hash meets only those after it.
                for other_at in range(other_start if flips else at + u64(1), other_stop):
                    difference = hash ^ hashes[other_at]
                    if popcount(difference) <= radius and _is_first_to_find(index, chunk, difference):
                        for id, other_id in ((ids[at], ids[other_at]), (ids[other_at], ids[at])):
                            totals[id, 0] += 1
                            totals[id, 1] += weights[other_id]


@kernel
def list_neighbours(index: HammingIndex, points: Array, neighbour_counts: Array) -> Array:
    """Return the ids within the radius of each point, end to end. A point whose count is given as 0 is left out."""
    ids = np.empty(neighbour_counts.sum(), np.int32)
    filled = 0
    for point in range(len(points)):
        if neighbour_counts[point]:
            filled += _find_neighbours(index, points[point], neighbour_counts[point], ids[filled:])
    return ids


@kernel
def group_around_centres(
    index: HammingIndex, hashes: Array, candidates: CentreCandidates, verdicts: Verdicts
) -> None:
    """Make a centre of each candidate that no centre covers yet, and give it the hashes that it is nearest to.

    Args:
        index: The index of the hashes.
        hashes: The hashes, by id.
        candidates: The hashes that may become centres.
        verdicts: Each hash's centre so far, as its keeper. They are updated.
    """
    searched = np.empty(len(hashes), np.int32)
    for place, centre in enumerate(candidates.ids):
        if not keep_if_undecided(verdicts, centre):
            continue
        neighbours = candidates.listed[candidates.offsets[place] : candidates.offsets[place + 1]]
        if not len(neighbours):
            count = _find_neighbours(index, hashes[centre], candidates.neighbour_counts[place], searched)
            neighbours = searched[:count]
        for neighbour in neighbours:
            similarity = SIMILARITY_OF_EQUALS - popcount(hashes[centre] ^ hashes[neighbour])
            if similarity > verdicts.similarities[neighbour]:
                claim(verdicts, centre, neighbour, similarity)


@kernel
def shift_to_means(
    index: HammingIndex, hashes: Array, weights: Array, points: Array, max_neighbours: Array
) -> Array:
    """Return the points after one step of mean shift.

    Each bit becomes the weighted majority of the hashes within the radius, and a tie sets it. `max_neighbours` is
    an upper bound on the number of those hashes, for each point.
    """
    neighbours = np.empty(len(hashes), np.int32)
    shifted = points.copy()
    votes = np.empty(64, np.int64)
    for point in range(len(points)):
        count = _find_neighbours(index, points[point], max_neighbours[point], neighbours)
        if not count:
            continue
        votes[:] = 0
        for id in neighbours[:count]:
            for bit in range(64):
                votes[bit] += weights[id] if hashes[id] >> u64(bit) & u64(1) else -weights[id]
        shifted[point] = 0
        for bit in range(64):
            shifted[point] |= u64(votes[bit] >= 0) << u64(bit)
    return shifted


@inlined
def _find_neighbours(index: HammingIndex, hash: Any, max_count: int, ids: Array) -> int:
    """Write the ids within the radius of a hash into `ids`, and return their number.

    The search stops once it has `max_count`. Where that is the true number, most probes are saved.
    """
    count = 0
    for probe in range(len(index.probes)):
        chunk = index.probes[probe, 0]
        key = i64(_key(index, chunk, hash)) ^ index.probes[probe, 1]
        for at in range(u64(index.bucket_starts[chunk, key]), u64(index.bucket_starts[chunk, key + 1])):
            difference = hash ^ index.hashes[chunk, at]
            if popcount(difference) <= index.radius and _is_first_to_find(index, chunk, difference):
                ids[count] = index.ids[chunk, at]
                count += 1
        if count >= max_count:
            break
    return count


@inlined
def _key(index: HammingIndex, chunk: int, bits: Any) -> Any:
    """Return one chunk of 64 bits."""
    key_mask = (u64(1) << u64(index.key_bits)) - u64(1)
    return bits >> u64(chunk * index.key_bits) & key_mask


@inlined
def _is_first_to_find(index: HammingIndex, chunk: int, difference: Any) -> bool:
    """Return whether no earlier chunk finds two hashes that differ in these bits, so that a pair counts once."""
    is_first = True
    for earlier in range(chunk):
        is_first &= popcount(_key(index, earlier, difference)) > index.chunk_radii[earlier]
    return is_first
