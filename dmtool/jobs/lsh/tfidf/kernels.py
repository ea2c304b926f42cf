"""The exact search for similar sparse vectors, by prefix filtering with ℓ₂ bounds (Anastasiu and Karypis, 2014).

Put a vector's grams in order, the rarest first. Its tail at a gram is the ℓ₂ norm of its weights from that gram
on. By Cauchy and Schwarz, that gram and all later ones add at most the product of two vectors' tails to their cosine.

So the threshold is split in two. The search adds up a pair's products only while the product of its tails is at least
the tail bound. What it leaves out is then under that bound, so the sum of a similar pair must make up the rest of the
threshold. Only pairs whose sums get that far are checked in full. Common grams come last, where tails are short, and
so their long lists of records are never read.

In the sums, weights and tails are rounded up to bytes, which can add candidates but never lose one.
"""

import math
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.bits import prefetch
from dmtool.kernels.jit import i64, inlined, kernel, u64

# The tail bound is this share of the threshold. With a higher one fewer products are added up, but more pairs must be
# checked in full. It is a rule of thumb, and changes no result.
TAIL_SHARE = 0.65

# A weight or a tail of 1 is stored as this byte.
BYTE_SCALE = 255

# A posting is 32 bits. From the highest, they are 255 minus its tail, its weight, and its item's number in the segment.
# So in ascending order, the longest tails come first.
MEMBER_BITS = 16
WEIGHT_SHIFT = MEMBER_BITS
TAIL_SHIFT = WEIGHT_SHIFT + 8
POSTING_BITS = 32

# A cosine is rounded to this many places, so that equal records get exactly 1.
COSINE_DIGITS = 12

# So many grams or counts fill one line of the processor's cache.
VALUES_PER_CACHE_LINE = 16


class TfidfVectors(NamedTuple):
    """The vectors of all the items. A weight is a count, times its gram's rarity, times its item's scale.

    Attributes:
        offsets: Where each item's values start in `grams` and `counts`, and where the last item's end.
        grams: The distinct grams of each item, in ascending order.
        counts: How often the item has each of those.
        scales: For each item, the factor that gives its vector the length 1.
        rarities: The inverse document frequency of each gram.
    """

    offsets: Array
    grams: Array
    counts: Array
    scales: Array
    rarities: Array


class Postings(NamedTuple):
    """The inverted index of one segment, whose items are its members.

    Attributes:
        first_place: The place of member 0.
        items: The item of each member.
        directory: Where each bucket's postings start, and where the last one's end. A gram's bucket is its lowest bits.
            Grams that share a bucket can only add to each other's sums.
        postings: The postings of all the buckets, which ascend within each.
    """

    first_place: int
    items: Array
    directory: Array
    postings: Array


class FoundPairs(NamedTuple):
    """Room for pairs: the place of each one's query, that of its match, and their cosine."""

    queries: Array
    matches: Array
    cosines: Array


@inlined
def _weight(vectors: TfidfVectors, item: int, at: int) -> float:
    return vectors.counts[u64(at)] * vectors.rarities[u64(vectors.grams[u64(at)])] * vectors.scales[u64(item)]


@inlined
def _rounded_up(value: float) -> int:
    return min(i64(value * BYTE_SCALE) + 1, BYTE_SCALE)


@kernel
def list_postings(
    vectors: TfidfVectors, items: Array, threshold: float, bucket_count: int, entries: Array
) -> int:
    """Write `bucket << POSTING_BITS | posting` for each indexed gram of these items, and return how many there are.

    It must stop at the same gram of an item as `_find_candidates` does, or pairs would be lost.
    """
    tail_bound = TAIL_SHARE * threshold
    count = 0
    for member, item in enumerate(items):
        squared_tail = 1.0
        for at in range(vectors.offsets[item], vectors.offsets[item + 1]):
            if squared_tail < tail_bound**2:
                break
            weight = _weight(vectors, item, at)
            bucket = i64(vectors.grams[at]) & (bucket_count - 1)
            # The tail is inverted, so that sorting puts the longest first.
            inverted_tail = BYTE_SCALE - _rounded_up(math.sqrt(squared_tail))
            posting = inverted_tail << TAIL_SHIFT | _rounded_up(weight) << WEIGHT_SHIFT | member
            entries[count] = bucket << POSTING_BITS | posting
            count += 1
            squared_tail -= weight**2
    return count


@inlined
def _find_candidates(
    vectors: TfidfVectors,
    item: int,
    segment: Postings,
    tail_bound: float,
    sums: Array,
    start: int,
    goal: int,
    candidates: Array,
) -> int:
    """List the members whose sums with this item climb from `start` to `goal`, and return how many there are.

    No sum is above `start` at first, and none is left above `goal`. So the next query can start from this one's goal,
    and the sums never need to be cleared.
    """
    postings = segment.postings
    bucket_mask = len(segment.directory) - 2  # The directory has one entry more than it has buckets.
    count = 0
    squared_tail = 1.0
    for at in range(vectors.offsets[item], vectors.offsets[item + 1]):
        if squared_tail < tail_bound**2:
            break
        weight = _weight(vectors, item, at)
        weight_byte = _rounded_up(weight)
        least_tail_byte = i64(BYTE_SCALE * tail_bound / math.sqrt(squared_tail))
        # Postings from this value on have tails too short to reach the bound.
        first_too_short = (BYTE_SCALE - least_tail_byte + 1) << TAIL_SHIFT
        squared_tail -= weight**2

        bucket = u64(vectors.grams[u64(at)] & bucket_mask)
        for position in range(u64(segment.directory[bucket]), u64(segment.directory[bucket + u64(1)])):
            posting = i64(postings[position])
            if posting >= first_too_short:
                break
            member = u64(posting & ((1 << MEMBER_BITS) - 1))
            before = max(sums[member], start)
            after = before + weight_byte * (posting >> WEIGHT_SHIFT & BYTE_SCALE)
            if after >= goal:
                after = goal
                candidates[u64(count)] = member
                count += before < goal
            sums[member] = after
    return count


@inlined
def _keep_later(
    vectors: TfidfVectors, segment: Postings, place: int, candidates: Array, candidate_count: int
) -> int:
    """Keep the candidates that come after this place, and return how many. Their vectors are fetched meanwhile."""
    count = 0
    for member in candidates[:candidate_count]:
        if segment.first_place + member > place:
            candidates[count] = member
            count += 1
            first_value = vectors.offsets[u64(segment.items[u64(member)])]
            for at in (first_value, min(first_value + VALUES_PER_CACHE_LINE, len(vectors.grams) - 1)):
                prefetch(vectors.grams, at)
                prefetch(vectors.counts, at)
    return count


@inlined
def _cosine(vectors: TfidfVectors, factors: Array, other: int) -> float:
    """Return an item's cosine with a query. `factors` has the query's weight times the rarity, for every gram."""
    total = 0.0
    for at in range(u64(vectors.offsets[u64(other)]), u64(vectors.offsets[u64(other + 1)])):
        total += factors[u64(vectors.grams[at])] * vectors.counts[at]
    return np.rint(total * vectors.scales[u64(other)] * 10.0**COSINE_DIGITS) / 10.0**COSINE_DIGITS


@kernel
def list_matches(
    vectors: TfidfVectors,
    line_up: Array,
    queries: Array,
    segment: Postings,
    threshold: float,
    is_dropped: Array,
    factors: Array,
    found: FoundPairs,
) -> tuple[int, int]:
    """List the queries' matches in one segment, for as long as `found` has room for a match with every member.

    Args:
        vectors: The vectors of all the items.
        line_up: The item at each place.
        queries: The places of the queries, in ascending order.
        segment: Where to look.
        threshold: The least cosine of a pair.
        is_dropped: Empty for a plain search. For greedy deduplication it has a mark for each member, and is updated.
            A marked query is then passed over, and each match is marked.
        factors: A zero for each gram, which is zero again afterwards.
        found: Receives the pairs.

    Returns:
        How many of the queries are done, and how many pairs they have.
    """
    member_count = len(segment.items)
    sums = np.zeros(member_count, np.int64)
    candidates = np.empty(member_count + 1, np.int64)
    tail_bound = TAIL_SHARE * threshold
    needed_sum = max(i64((threshold - tail_bound) * BYTE_SCALE**2), 1)
    is_deduplicating = len(is_dropped) > 0

    pair_count = 0
    for number, place in enumerate(queries):
        if pair_count + member_count > len(found.cosines):
            return number, pair_count
        if is_deduplicating and is_dropped[place - segment.first_place]:
            continue
        item = line_up[place]
        start = number * needed_sum
        count = _find_candidates(
            vectors, item, segment, tail_bound, sums, start, start + needed_sum, candidates
        )
        count = _keep_later(vectors, segment, place, candidates, count)
        if count == 0:
            continue

        for at in range(vectors.offsets[item], vectors.offsets[item + 1]):
            gram = vectors.grams[at]
            factors[gram] = _weight(vectors, item, at) * vectors.rarities[gram]
        for member in candidates[:count]:
            cosine = _cosine(vectors, factors, segment.items[member])
            if cosine >= threshold:
                found.queries[pair_count] = place
                found.matches[pair_count] = segment.first_place + member
                found.cosines[pair_count] = cosine
                pair_count += 1
                if is_deduplicating:
                    is_dropped[member] = True
        for at in range(vectors.offsets[item], vectors.offsets[item + 1]):
            factors[vectors.grams[at]] = 0
    return len(queries), pair_count
