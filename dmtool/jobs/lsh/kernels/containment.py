"""Finds the sets that lie within others, between a held side and one that streams past.

Call the set that must lie within another the part. If the whole has a share t of the part's n elements, then it has at
least k of any n(1 - t) + k of them. So a part is looked for by only that many, its rarest, and no pair is missed.
"""

from typing import Any, NamedTuple

from dmtool.engine import Array
from dmtool.jobs.lsh.kernels.sets import least_shared, share_within, sort_set
from dmtool.kernels.jit import i64, inlined, kernel, u64

HITS_NEEDED = 3  # The k above. One common phrase then makes no candidate.
LONG_LIST = 128
SPREAD = 0x9E3779B97F4A7C15  # A key is a hash times this, since the hashes that are chosen tend to be low.
# Which pairs are wanted: all, or for each item of one side only the earliest of the other.
ALL, ONE_FOR_STREAMED, ONE_FOR_HELD = range(3)
_SETTLED = 1 << 40


class Postings(NamedTuple):
    """The held items that have each key."""

    records: Array  # A key's high bits above an item, in ascending order.
    item_bits: int
    directory: Array  # The offset of each of some even ranges of keys.
    present: Array  # A bit for each of many more such ranges, which is set if it has a record.


class Held(NamedTuple):
    postings: Postings
    hashes: Array
    starts: Array
    sizes: Array
    is_part: bool


class Tallies(NamedTuple):
    """One task's room to work in, at first all zeros."""

    last_streamed: Array  # For each held item, the last streamed one that hit it, from 1.
    hits: Array  # And how often.
    skips: Array  # At the start of each list, how many of its items are known to have their match.
    lists: Array  # The start and the end of each list that a streamed item hit.


@inlined
def _range_of(key: Any, ranges: int) -> Any:
    return (key >> u64(32)) * u64(ranges) >> u64(32)


@kernel
def fill_directory(postings: Postings) -> None:
    """Counts each range's records, in the place after its own."""
    for record in postings.records:
        postings.directory[_range_of(record, len(postings.directory) - 1) + u64(1)] += 1
        bit = _range_of(record, 64 * len(postings.present))
        postings.present[bit >> u64(6)] |= u64(1) << (bit & u64(63))


@inlined
def _first_at_least(records: Array, low: int, high: int, value: Any) -> int:
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if records[u64(middle)] < value else (low, middle)
    return low


@inlined
def _list_hits(postings: Postings, hashes: Array, lists: Array) -> int:
    """Notes the list of each hash that has one, and gives their number."""
    count, item_mask = 0, (u64(1) << u64(postings.item_bits)) - u64(1)
    for hash in hashes:
        key = hash * u64(SPREAD)
        bit = _range_of(key, 64 * len(postings.present))
        if postings.present[bit >> u64(6)] >> (bit & u64(63)) & u64(1):
            cell = _range_of(key, len(postings.directory) - 1)
            limit = postings.directory[cell + u64(1)]
            start = _first_at_least(postings.records, postings.directory[cell], limit, key & ~item_mask)
            end = _first_at_least(postings.records, start, limit, key | item_mask)
            lists[count, 0], lists[count, 1] = start, end
            count += end > start
    return count


@kernel
def find_within(
    held: Held, hashes: Array, offsets: Array, sizes: Array, table: Array, threshold: float, wanted: int, first: int,
    tallies: Tallies, pairs: Array, shares: Array,
) -> tuple[int, int]:  # fmt: skip
    """Writes `streamed << 32 | held` and its share, from the `first` streamed item on, for as long as there is room.

    Gives the next item and the number of pairs. An item of negative size is sorted only once it has a candidate.
    """
    postings, count = held.postings, 0
    last_streamed, hits, skips, lists = tallies
    for streamed in range(first, len(sizes)):
        if count + len(hits) > len(pairs):
            return streamed, count
        start, end = offsets[streamed], offsets[streamed + 1]
        left = hit_lists = _list_hits(
            postings, hashes[start : end if sizes[streamed] < 0 else start + sizes[streamed]], lists
        )
        if not held.is_part:  # The elements that no held item has are the rarest.
            least = least_shared(sizes[streamed], threshold)
            left = 0 if hit_lists < least else hit_lists - least + min(least, HITS_NEEDED)
        earliest, longest = len(hits), 1
        while left:  # Shorter lists first.
            for hit in range(hit_lists):
                list_start, list_end = lists[hit, 0], lists[hit, 1]
                if not (left and longest // 4 < list_end - list_start <= longest):
                    continue
                left -= 1
                for at in range(list_start + skips[list_start], list_end):
                    item = i64(postings.records[at] & (u64(1) << u64(postings.item_bits)) - u64(1))
                    if item >= earliest:
                        break
                    if last_streamed[item] == _SETTLED:
                        skips[list_start] += at == list_start + skips[list_start]
                        continue
                    hits[item] = hits[item] + 1 if last_streamed[item] == streamed + 1 else 1
                    last_streamed[item] = streamed + 1
                    least = least_shared(held.sizes[item] if held.is_part else sizes[streamed], threshold)
                    # A long list is one of copies, whose first is likely to end the search.
                    if hits[item] < (1 if longest > LONG_LIST else min(least, HITS_NEEDED)):
                        continue
                    hits[item] = -_SETTLED
                    if sizes[streamed] < 0:
                        sizes[streamed] = sort_set(hashes, start, end, table)
                    own, other = (
                        hashes[start : start + sizes[streamed]],
                        held.hashes[held.starts[item] :][: held.sizes[item]],
                    )
                    share = (
                        share_within(other, own, threshold)
                        if held.is_part
                        else share_within(own, other, threshold)
                    )
                    if share >= threshold:
                        count -= earliest < len(hits)
                        pairs[count], shares[count], count = streamed << 32 | item, share, count + 1
                        earliest = item if wanted == ONE_FOR_STREAMED else earliest
                        last_streamed[item] = _SETTLED if wanted == ONE_FOR_HELD else streamed + 1
            longest *= 4
    return len(sizes), count
