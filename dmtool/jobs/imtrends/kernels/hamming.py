"""Neighbours among 64-bit hashes, by multi-index hashing (Norouzi, Punjani and Fleet, 2012).

The bits are cut into chunks. Two hashes within the radius must be within a chunk's own, smaller radius in some
chunk, so a search need only visit the buckets whose keys are that near.
"""

from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import popcount
from dmtool.kernels.jit import i64, inlined, kernel, u64

UNCOVERED = 127  # As a distance to a centre.


class Index(NamedTuple):
    hashes: Array  # A row a chunk, in the order of its keys.
    ids: Array
    starts: Array  # Of each key's bucket.
    radii: Array
    probes: Array  # Pairs of a chunk and the bits to flip in its key, fewest first.
    key_bits: int
    radius: int


@inlined
def _key(index: Index, chunk: int, hash: Any) -> Any:
    return hash >> u64(chunk * index.key_bits) & (u64(1) << u64(index.key_bits)) - u64(1)


@inlined
def _is_new(index: Index, chunk: int, difference: Any) -> bool:
    """A pair is counted in the first chunk that can find it."""
    is_new = True
    for earlier in range(chunk):
        is_new &= popcount(_key(index, earlier, difference)) > index.radii[earlier]
    return is_new


@kernel
def fill_buckets(hashes: Array, shift: int, starts: Array, ordered: Array, ids: Array) -> None:
    """A counting sort by the key at `shift`."""
    mask = u64(len(starts) - 2)
    for hash in hashes:
        starts[hash >> u64(shift) & mask] += 1
    for key in range(1, len(starts)):
        starts[key] += starts[key - 1]
    for id in range(len(hashes)):
        key = hashes[id] >> u64(shift) & mask
        starts[key] -= 1
        ordered[starts[key]], ids[starts[key]] = hashes[id], id


@kernel
def count_neighbours(index: Index, probes: Array, weights: Array, counts: Array) -> None:
    """Adds to each hash's row of `counts` the number and the weight of the neighbours that these probes find."""
    radius = index.radius
    for probe in range(len(probes)):
        chunk, flip = probes[probe, 0], probes[probe, 1]
        hashes, ids, starts = index.hashes[chunk], index.ids[chunk], index.starts[chunk]
        for key in range(len(starts) - 1):
            if key ^ flip < key:
                continue
            first, last = u64(starts[u64(key ^ flip)]), u64(starts[u64((key ^ flip) + 1)])
            for a in range(u64(starts[key]), u64(starts[key + 1])):
                hash = hashes[a]
                for b in range(first if flip else a + u64(1), last):
                    if popcount(hash ^ hashes[b]) <= radius and _is_new(index, chunk, hash ^ hashes[b]):
                        for one, other in ((ids[a], ids[b]), (ids[b], ids[a])):
                            counts[one, 0] += 1
                            counts[one, 1] += weights[other]


@inlined
def _neighbours(index: Index, hash: Any, enough: int, found: Array) -> int:
    """Lists the ids within the radius. Knowing how many there are saves most of the probes."""
    count = 0
    for probe in range(len(index.probes)):
        chunk = index.probes[probe, 0]
        key = i64(_key(index, chunk, hash)) ^ index.probes[probe, 1]
        for at in range(u64(index.starts[chunk, key]), u64(index.starts[chunk, key + 1])):
            difference = hash ^ index.hashes[chunk, at]
            if popcount(difference) <= index.radius and _is_new(index, chunk, difference):
                found[count] = index.ids[chunk, at]
                count += 1
        if count >= enough:
            break
    return count


@kernel
def list_neighbours(index: Index, points: Array, counts: Array) -> Array:
    """The ids within the radius of each point, end to end. `counts` says how many each has."""
    found, filled = np.empty(counts.sum(), np.int32), 0
    for point in range(len(points)):
        if counts[point]:
            filled += _neighbours(index, points[point], counts[point], found[filled:])
    return found


@kernel
def group_around_centres(
    index: Index, hashes: Array, order: Array, counts: Array, listed: Array, offsets: Array,
    centres: Array, distances: Array,
) -> None:  # fmt: skip
    """In this order, each hash that no centre covers becomes one. Every other hash joins its nearest centre.

    Its neighbours are at `offsets` in `listed`, or else are searched for here.
    """
    found = np.empty(len(hashes), np.int32)
    for place, centre in enumerate(order):
        if distances[centre] == UNCOVERED:
            near = listed[offsets[place] : offsets[place + 1]]
            for other in (
                near if len(near) else found[: _neighbours(index, hashes[centre], counts[place], found)]
            ):
                distance = popcount(hashes[centre] ^ hashes[other])
                if distance < distances[other]:
                    centres[other], distances[other] = centre, distance


@kernel
def shift_to_means(index: Index, hashes: Array, weights: Array, points: Array, enough: Array) -> Array:
    """Mean shift's step: each bit becomes the weighted majority of the hashes in reach. A tie sets it."""
    found, moved, votes = np.empty(len(hashes), np.int32), points.copy(), np.empty(64, np.int64)
    for point in range(len(points)):
        count = _neighbours(index, points[point], enough[point], found)
        if count:
            votes[:], moved[point] = 0, 0
            for id in found[:count]:
                for bit in range(64):
                    votes[bit] += weights[id] if hashes[id] >> u64(bit) & u64(1) else -weights[id]
            for bit in range(64):
                moved[point] |= u64(votes[bit] >= 0) << u64(bit)
    return moved
