"""Links each version of a picture to a few of its copies, in linear time.

Three overlapping bands of each blob's hash go through the shuffle. Within a bucket, a blob votes for the versions
with the nearest hashes, and the versions with most votes are compared. The hash of the whole picture votes too.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, spans
from dmtool.engine.shuffle import Run, shuffle, spill
from dmtool.jobs.imtrends.copies.blobs import dct_signs
from dmtool.jobs.imtrends.copies.compare import DIFFERENT, Room, compare, new_room
from dmtool.jobs.imtrends.copies.descriptor import BLOBS, CELLS, COLOUR_CELLS
from dmtool.jobs.imtrends.copies.placement import BLOB_BITS, MIRROR
from dmtool.kernels.bits import popcount
from dmtool.kernels.hashing import mix
from dmtool.kernels.jit import i64, inlined, kernel, summing_kernel, u64

BANDS, WHOLE = 3, BLOBS  # The whole picture's hash follows those of its blobs.
KEYS = BANDS * (BLOBS + 1)
REACH = 128  # A hash is compared with this many on either side, in its bucket's order.
VOTE_BITS = 5
MOST_COMPARED, ENOUGH_LINKS = 16, 4
TASK_VERSIONS = 1 << 10, 1 << 13

# Low frequencies change least in a copy. Each band has two thirds of the lowest 24.
_SUREST = sorted(range(1, 64), key=lambda bit: ((bit % 8) ** 2 + (bit // 8) ** 2, bit))[:24]
_MASKS = np.array(
    [sum(1 << bit for i, bit in enumerate(_SUREST) if i % BANDS != band) for band in range(BANDS)], "u8"
)
_COSINES = np.cos(np.pi / CELLS * np.arange(8)[:, None] * (np.arange(CELLS) + 0.5))
_NEARLY_ZERO = CELLS**2 / 5  # A symmetric graphic has many such coefficients, whose signs are noise.


class Versions(NamedTuple):
    """The distinct descriptors, the commonest first."""

    descriptors: Stored  # Those of all the rows.
    places: Stored  # Of each version among them.

    def load(self) -> tuple[Array, Array]:
        return self.descriptors.load(), self.places.load()


def find_links(engine: Engine, versions: Versions, is_wanted: Array) -> Array:
    """Pairs of versions that are one picture. Only the wanted ones look for copies."""
    scratch, tasks = engine.scratch, spans(len(versions.places), *TASK_VERSIONS)
    wholes, (wanted,) = scratch.allocate((len(is_wanted),), np.uint64), scratch.store(is_wanted)
    runs = list(engine.map(partial(_spill_keys, scratch, versions, wholes), tasks))
    votes = list(shuffle(engine, runs, partial(_vote, scratch, versions, wholes, wanted), "Finding copies"))
    links = engine.map(partial(_link, versions, votes), tasks, "Comparing")
    return np.concatenate([np.empty((0, 2), np.int32), *links])


def _spill_keys(scratch: Scratch, versions: Versions, wholes: Stored, span: slice) -> Run:
    descriptors, places = versions.descriptors.load(), versions.places[span].load()
    keys, hashes = np.zeros((len(places), KEYS), np.uint64), np.empty(len(places), np.uint64)
    _fill_keys(descriptors, places, keys, hashes)
    wholes[span].write(hashes)
    used = np.flatnonzero(keys)
    return spill(scratch, keys.reshape(-1)[used], used, keys.size)


def _vote(
    scratch: Scratch, versions: Versions, wholes: Stored, wanted: Stored, records: Array, sizes: Array
) -> Stored:
    """Ascending words of a version, the one that it votes for, and the vote's weight."""
    descriptors, places = versions.load()
    hashes, buckets = (
        _hashes_of(descriptors, places, wholes.load(), records),
        np.repeat(np.arange(len(sizes)), sizes),
    )
    # A crowded bucket is in the order of the remaining bits, so that it acts as many smaller ones.
    order = np.argsort(
        buckets.astype(np.uint64) << np.uint64(40) | hashes.byteswap() >> np.uint64(24), kind="stable"
    )
    votes = np.empty(2 * len(records), np.uint64)
    votes = votes[
        : _cast_votes(descriptors, places, wanted.load(), records[order], hashes[order], sizes, votes)
    ]
    votes.sort()
    return scratch.store(votes)[0]


def _link(versions: Versions, stored: Sequence[Stored], span: slice) -> Array:
    bounds = np.array([span.start, span.stop], np.uint64) << np.uint64(29 + VOTE_BITS)
    pieces = (votes[slice(*votes.searchsorted(bounds))] for votes in Stored.load_all(stored))
    votes, links = (
        np.sort(np.concatenate([bounds[:0], *pieces])),
        np.empty((ENOUGH_LINKS * (span.stop - span.start), 2), np.int32),
    )
    firsts = np.flatnonzero(np.diff(pairs := (votes >> np.uint64(VOTE_BITS)).astype(np.int64), prepend=-1))
    weights = (
        np.add.reduceat((votes & np.uint64(2**VOTE_BITS - 1)).astype(np.int64), firsts)
        if len(firsts)
        else firsts
    )
    pairs = pairs[firsts][np.lexsort((-weights, pairs[firsts] >> 29))]
    return links[: _compare_best(*versions.load(), pairs >> 29, pairs & 2**29 - 1, new_room(), links)]


@summing_kernel
def _fill_keys(descriptors: Array, places: Array, keys: Array, wholes: Array) -> None:
    cells, row = np.empty((CELLS, CELLS)), np.empty(CELLS)
    for version in range(len(places)):
        descriptor = descriptors[places[version]]
        for i in range(CELLS):
            for j in range(CELLS):
                cells[i, j] = descriptor.grey[i, j]
        wholes[version] = dct_signs(cells, _COSINES, _NEARLY_ZERO, row)
        for band in range(BANDS):
            keys[version, WHOLE * BANDS + band] = mix(mix(u64(band + 1)) ^ wholes[version] & _MASKS[band])
            for blob in range(descriptor.count):
                bits = _facing_one_way(descriptor.hashes[blob], band) & _MASKS[band]
                keys[version, blob * BANDS + band] = mix(mix(u64(band + 1 + BANDS)) ^ bits)


@inlined
def _facing_one_way(hash: Any, band: int) -> Any:
    """The same for a blob and its mirror image, if their bands agree."""
    mirrored = hash ^ u64(MIRROR)
    return hash if hash & _MASKS[band] < mirrored & _MASKS[band] else mirrored


@kernel
def _hashes_of(descriptors: Array, places: Array, wholes: Array, records: Array) -> Array:
    hashes = np.empty(len(records), np.uint64)
    for at in range(len(records)):
        version, blob = records[at] // KEYS, records[at] % KEYS // BANDS
        hashes[at] = wholes[version]
        if blob != WHOLE:
            hashes[at] = _facing_one_way(descriptors[places[version]].hashes[blob], records[at] % BANDS)
    return hashes


@kernel
def _cast_votes(
    descriptors: Array,
    places: Array,
    is_wanted: Array,
    records: Array,
    hashes: Array,
    sizes: Array,
    votes: Array,
) -> int:
    """Each hash votes for the two nearest. A blob that many share, such as a caption's, has little weight."""
    count, end = 0, 0
    for size in sizes:
        start, end = end, end + size
        for at in range(start, end):
            version, is_whole = records[at] // KEYS, records[at] % KEYS // BANDS == WHOLE
            if not is_wanted[version]:
                continue
            best, second, crowd, hash = i64(1) << 62, i64(1) << 62, 0, hashes[at]
            for other in range(u64(max(start, at - REACH)), u64(min(end, at + REACH))):
                bits = popcount(hash ^ hashes[other])
                if bits <= BLOB_BITS and records[other] // KEYS != version:
                    rival = records[other] // KEYS
                    if is_whole:  # Look-alikes have equal hashes, so their pixels decide.
                        bits = _cell_distance(descriptors[places[version]], descriptors[places[rival]])
                    found, crowd = bits << 32 | rival, crowd + 1
                    best, second = min(best, found), min(second, max(best, found))
            for found in (best, second):
                if found < 1 << 62:
                    weight = (
                        2**VOTE_BITS - 1
                        if is_whole
                        else 1 + 2 * (BLOB_BITS + 2 - (found >> 32)) // (1 + crowd // 4)
                    )
                    votes[count], count = (
                        (version << 29 | found & 0xFFFFFFFF) << VOTE_BITS | weight,
                        count + 1,
                    )
    return count


@inlined
def _cell_distance(first: Any, second: Any) -> int:
    total = 0
    for i in range(CELLS):
        for j in range(CELLS):
            total += abs(i64(first.grey[i, j]) - i64(second.grey[i, j]))
    for i in range(COLOUR_CELLS):
        for j in range(COLOUR_CELLS):
            for band in range(2):
                total += 8 * abs(i64(first.colour[i, j, band]) - i64(second.colour[i, j, band]))
    return total


@kernel
def _compare_best(
    descriptors: Array, places: Array, voters: Array, rivals: Array, room: Room, links: Array
) -> int:
    """Each voter's rivals come with the most votes first."""
    count = compared = linked = 0
    for at in range(len(voters)):
        if at and voters[at] != voters[at - 1]:
            compared = linked = 0
        if compared < MOST_COMPARED and linked < ENOUGH_LINKS:
            compared += 1
            if (
                compare(descriptors[places[voters[at]]], descriptors[places[rivals[at]]], room)[0]
                != DIFFERENT
            ):
                links[count, 0], links[count, 1] = voters[at], rivals[at]
                count, linked = count + 1, linked + 1
    return count
