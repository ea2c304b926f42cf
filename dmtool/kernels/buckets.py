"""Candidate pairs from buckets of items.

`members` holds the buckets' items end to end, ascending within each bucket, and `bounds` their offsets.
`links` holds each item's buckets, at `link_offsets`.
"""

from dmtool.kernels.jit import kernel
from dmtool.storage import Array


@kernel
def count_links(members: Array, bounds: Array, link_offsets: Array, later: Array) -> None:
    """Fills `link_offsets`, and `later`: how many items follow each one in its buckets."""
    for bucket in range(len(bounds) - 1):
        for at in range(bounds[bucket], bounds[bucket + 1]):
            link_offsets[members[at]] += 1
            later[members[at]] += bounds[bucket + 1] - at - 1
    for item in range(1, len(link_offsets)):
        link_offsets[item] += link_offsets[item - 1]


@kernel
def fill_links(members: Array, bounds: Array, link_offsets: Array, links: Array) -> None:
    """Fills each item's links from the back, which moves its offset from their end to their start."""
    for bucket in range(len(bounds) - 1):
        for at in range(bounds[bucket], bounds[bucket + 1]):
            link_offsets[members[at]] -= 1
            links[link_offsets[members[at]]] = bucket


@kernel
def list_candidates(
    members: Array, bounds: Array, link_offsets: Array, links: Array, start: int, stop: int, pairs: Array
) -> int:
    """Writes `a << 32 | b` for each item a in [start, stop) and later item b in its buckets, with repeats."""
    count = 0
    for item in range(start, stop):
        for link in range(link_offsets[item], link_offsets[item + 1]):
            at = bounds[links[link] + 1] - 1
            while members[at] != item:
                pairs[count] = item << 32 | members[at]
                count += 1
                at -= 1
    return count
