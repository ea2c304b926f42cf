"""The kernels of the search for candidates: they make keys, cast votes, and check the candidates with most votes.

A version has a hash for each of its blobs, and one for its whole picture. Each hash has a key for each band of its
bits. A key's id is its place in an array of shape (versions, MAX_BLOBS + 1, BANDS).
"""

from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.imtrends.copies.compare import DIFFERENT, Workspace
from dmtool.jobs.imtrends.copies.descriptor import COLOUR_CELLS, GREY_CELLS, MAX_BLOBS
from dmtool.jobs.imtrends.copies.placement import MAX_BLOB_BITS, MIRROR_BITS
from dmtool.jobs.imtrends.copies.versions import Versions, distance_between
from dmtool.jobs.imtrends.kernels.image_hashes import HASH_BITS, HASH_SIDE, dct_basis, dct_signs
from dmtool.kernels.bits import popcount
from dmtool.kernels.hashing import mix
from dmtool.kernels.jit import i64, inlined, kernel, summing_kernel, u64

# The bands are cut from the BANDED_BITS lowest frequencies, which change least in a copy. Each band leaves out a
# different third of them, so two hashes that differ in one such bit still share a band.
BANDS = 3
BANDED_BITS = 24
# The whole picture's hash comes after those of the blobs.
WHOLE_PICTURE = MAX_BLOBS
KEYS_PER_VERSION = (MAX_BLOBS + 1) * BANDS

# A term of the whole picture's DCT counts as positive only above this. A symmetric graphic has many terms near 0,
# whose signs are noise. A term is a sum over all the cells, so this is a fifth of a grey level for each.
MIN_POSITIVE_TERM = GREY_CELLS**2 / 5
_GREY_CELLS_BASIS = dct_basis(GREY_CELLS)

# A hash is compared with so many on either side of it in its bucket, which keeps a crowded bucket's work linear.
BUCKET_REACH = 128
# It votes for the nearest of those, and for the second nearest.
VOTES_PER_KEY = 2
# A blob's vote is divided by 1, plus 1 for every so many like hashes within its reach. Otherwise a blob that many
# pictures share, such as a letter of a caption, would outvote the picture's own.
CROWD_STEP = 4
# There are 16 grey cells for each colour cell, and each colour cell has two values. This gives both equal weight.
COLOUR_CELL_WEIGHT = 8

# A vote is one word: the voter in the high bits, then the candidate, and the weight in the low bits.
CANDIDATE_BITS = 29
WEIGHT_BITS = 5
MAX_WEIGHT = 2**WEIGHT_BITS - 1

# A voter is compared with at most MAX_COMPARISONS candidates, and stops at MAX_LINKS copies. A few links are enough
# to hold a group together, and each comparison is costly.
MAX_COMPARISONS = 16
MAX_LINKS = 4

# While a hash looks for the nearest, each candidate is one word, with its distance above its version.
_VERSION_BITS = 32
_VERSION_MASK = 2**_VERSION_BITS - 1
_NO_CANDIDATE = 1 << 62


def _band_masks() -> Array:
    """Return the bits of each band, as a mask."""

    def squared_frequency(bit: int) -> int:
        down, across = divmod(bit, HASH_SIDE)
        return down**2 + across**2

    banded_bits = sorted(range(1, HASH_BITS), key=squared_frequency)[:BANDED_BITS]
    masks = []
    for band in range(BANDS):
        left_out = banded_bits[band::BANDS]
        masks.append(sum(1 << bit for bit in banded_bits if bit not in left_out))
    return np.array(masks, np.uint64)


_BAND_MASKS = _band_masks()


class Buckets(NamedTuple):
    """Groups of equal keys, end to end.

    Attributes:
        key_ids: The id of each key.
        hashes: The hash that each key was cut from.
        sizes: The number of keys in each bucket.
    """

    key_ids: Array
    hashes: Array
    sizes: Array


@summing_kernel
def fill_keys(versions: Versions, keys: Array, whole_hashes: Array) -> None:
    """Fill in each version's row of `keys`, and the hash of its whole picture."""
    cells = np.empty((GREY_CELLS, GREY_CELLS))
    row = np.empty(GREY_CELLS)
    for version in range(len(versions.places)):
        descriptor = versions.descriptors[versions.places[version]]
        for i in range(GREY_CELLS):
            for j in range(GREY_CELLS):
                cells[i, j] = descriptor.grey[i, j]
        whole_hashes[version] = dct_signs(cells, _GREY_CELLS_BASIS, MIN_POSITIVE_TERM, row)
        for band in range(BANDS):
            # Each band of each kind of hash has its own salt, so that only like meets like in a bucket.
            whole_salt = mix(u64(band + 1))
            blob_salt = mix(u64(band + 1 + BANDS))
            whole_bits = whole_hashes[version] & _BAND_MASKS[band]
            keys[version, WHOLE_PICTURE * BANDS + band] = mix(whole_salt ^ whole_bits)
            for blob in range(descriptor.blob_count):
                blob_bits = _facing_one_way(descriptor.hashes[blob], band) & _BAND_MASKS[band]
                keys[version, blob * BANDS + band] = mix(blob_salt ^ blob_bits)


@kernel
def hashes_of_keys(versions: Versions, whole_hashes: Array, key_ids: Array) -> Array:
    """Return the hash that each of these keys was cut from."""
    hashes = np.empty(len(key_ids), np.uint64)
    for at in range(len(key_ids)):
        version = _version_of(key_ids[at])
        blob = _blob_of(key_ids[at])
        if blob == WHOLE_PICTURE:
            hashes[at] = whole_hashes[version]
        else:
            descriptor = versions.descriptors[versions.places[version]]
            hashes[at] = _facing_one_way(descriptor.hashes[blob], key_ids[at] % BANDS)
    return hashes


@kernel
def cast_votes(versions: Versions, is_voter: Array, buckets: Buckets, votes: Array) -> int:
    """Let each voter's hashes vote for the versions with the nearest hashes in their buckets.

    The votes are written to `votes`, and their number is returned.
    """
    descriptors, places = versions
    key_ids = buckets.key_ids
    hashes = buckets.hashes
    count = 0
    bucket_end = 0
    for size in buckets.sizes:
        bucket_start = bucket_end
        bucket_end += size
        for at in range(bucket_start, bucket_end):
            voter = _version_of(key_ids[at])
            if not is_voter[voter]:
                continue
            is_whole_picture = _blob_of(key_ids[at]) == WHOLE_PICTURE
            hash = hashes[at]
            nearest = second_nearest = i64(_NO_CANDIDATE)
            like_hashes = 0
            reach_start = max(bucket_start, at - BUCKET_REACH)
            reach_end = min(bucket_end, at + BUCKET_REACH)
            for other in range(u64(reach_start), u64(reach_end)):
                distance = popcount(hash ^ hashes[other])
                if distance > MAX_BLOB_BITS:
                    continue
                version = _version_of(key_ids[other])
                if version == voter:
                    continue
                if is_whole_picture:  # Look-alikes have equal hashes, so their cells decide which is nearest.
                    distance = _cell_distance(descriptors[places[voter]], descriptors[places[version]])
                candidate = distance << _VERSION_BITS | version
                like_hashes += 1
                # These two lines keep the two smallest candidates so far.
                second_nearest = min(second_nearest, max(nearest, candidate))
                nearest = min(nearest, candidate)

            for candidate in (nearest, second_nearest):
                if candidate == _NO_CANDIDATE:
                    continue
                distance = candidate >> _VERSION_BITS
                weight = MAX_WEIGHT if is_whole_picture else _blob_weight(distance, like_hashes)
                pair = voter << CANDIDATE_BITS | candidate & _VERSION_MASK
                votes[count] = pair << WEIGHT_BITS | weight
                count += 1
    return count


@kernel
def link_best_candidates(
    versions: Versions, voters: Array, candidates: Array, workspace: Workspace, links: Array
) -> int:
    """Compare each voter with its candidates, write the copies to `links`, and return their number.

    The pairs come sorted by voter, and each voter's candidates with the most votes first.
    """
    count = 0
    comparisons_of_voter = 0
    links_of_voter = 0
    for at in range(len(voters)):
        if at and voters[at] != voters[at - 1]:
            comparisons_of_voter = 0
            links_of_voter = 0
        if comparisons_of_voter >= MAX_COMPARISONS or links_of_voter >= MAX_LINKS:
            continue
        comparisons_of_voter += 1
        if distance_between(versions, voters[at], candidates[at], workspace) != DIFFERENT:
            links[count, 0] = voters[at]
            links[count, 1] = candidates[at]
            count += 1
            links_of_voter += 1
    return count


@inlined
def _version_of(key_id: int) -> int:
    return key_id // KEYS_PER_VERSION


@inlined
def _blob_of(key_id: int) -> int:
    """Return which blob of its version a key belongs to, or WHOLE_PICTURE."""
    return key_id % KEYS_PER_VERSION // BANDS


@inlined
def _facing_one_way(hash: Any, band: int) -> Any:
    """Return a blob's hash or its mirror image's, whichever is less within a band, so that both get one key."""
    mirrored = hash ^ u64(MIRROR_BITS)
    return hash if hash & _BAND_MASKS[band] < mirrored & _BAND_MASKS[band] else mirrored


@inlined
def _blob_weight(differing_bits: int, like_hashes: int) -> int:
    """Return the weight of a blob's vote, from 1 to just under MAX_WEIGHT. A near, rare hash weighs the most."""
    # Nearness runs from 4, for the farthest hash that is still alike, to 28 for an equal one. So a blob's vote always
    # weighs less than that of a whole picture.
    nearness = 2 * (MAX_BLOB_BITS + 2 - differing_bits)
    return 1 + nearness // (1 + like_hashes // CROWD_STEP)


@inlined
def _cell_distance(first: Any, second: Any) -> int:
    """Return the weighted sum of the absolute differences between two descriptors' cells."""
    total = 0
    for i in range(GREY_CELLS):
        for j in range(GREY_CELLS):
            total += abs(i64(first.grey[i, j]) - i64(second.grey[i, j]))
    for i in range(COLOUR_CELLS):
        for j in range(COLOUR_CELLS):
            for channel in range(2):
                difference = i64(first.colour[i, j, channel]) - i64(second.colour[i, j, channel])
                total += COLOUR_CELL_WEIGHT * abs(difference)
    return total
