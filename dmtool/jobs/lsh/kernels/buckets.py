"""Candidates, as buckets of items and links to them.

`members` holds the buckets' items end to end, ascending within each, and `bounds` their offsets. `links` holds,
at `link_offsets`, the buckets in which each item must look for its like.
"""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.lsh.kernels.sets import jaccard
from dmtool.jobs.lsh.kernels.sketches import Sketches, are_apart
from dmtool.kernels.jit import i64, inlined, kernel, u64

UNSEEN = -1


class Candidates(NamedTuple):
    members: Array
    bounds: Array
    link_offsets: Array
    links: Array


@kernel
def list_candidates(candidates: Candidates, sketches: Sketches, start: int, stop: int, pairs: Array) -> int:
    """Writes `a << 32 | b` for each item a in [start, stop) and later item b in its buckets, with repeats."""
    members, bounds, link_offsets, links = candidates
    count = 0
    for item in range(start, stop):
        for bucket in links[link_offsets[item] : link_offsets[item + 1]]:
            at = bounds[bucket + 1] - 1
            while at >= bounds[bucket] and members[at] > item:
                pairs[count] = item << 32 | members[at]
                count, at = count + (not are_apart(sketches, item, members[at])), at - 1
    return count


@inlined
def _root(parents: Array, item: int) -> int:
    while parents[item] != item:
        parents[item] = item = parents[parents[item]]
    return item


@kernel
def components(candidates: Candidates) -> tuple[Array, Array]:
    """The items that have a link or can be reached by one, and for each the root of its component, by union-find."""
    members, bounds, link_offsets, links = candidates
    parents, is_joined = np.arange(len(link_offsets) - 1), np.zeros(len(bounds), np.bool_)
    is_linked = np.zeros(len(parents), np.bool_)
    for item in range(len(parents)):
        for bucket in links[link_offsets[item] : link_offsets[item + 1]]:
            # Once a bucket's members are joined, the first stands for them all.
            for other in members[
                bounds[bucket] : bounds[bucket] + 1 if is_joined[bucket] else bounds[bucket + 1]
            ]:
                a, b = _root(parents, item), _root(parents, i64(other))
                parents[max(a, b)], is_linked[item], is_linked[other] = min(a, b), True, True
            is_joined[bucket] = True
    items = np.flatnonzero(is_linked)
    roots = np.empty(len(items), np.int64)
    for place in range(len(items)):
        roots[place] = _root(parents, items[place])
    return items, roots


@kernel
def claim_duplicates(
    candidates: Candidates, sketches: Sketches, hashes: Array, starts: Array, sizes: Array, threshold: float,
    is_transitive: bool, first: int, keepers: Array, similarities: Array,
) -> None:  # fmt: skip
    """From `first` on, each item that nobody has claimed is kept, and claims the unclaimed ones that are like it.

    Claimed items are removed from `members`, so n copies cost n checks, not n².
    """
    members, bounds, link_offsets, links = candidates
    ends = bounds[1:].copy()
    checked_by, waiting = np.full(len(keepers), UNSEEN, np.int32), np.empty(len(keepers), np.int32)
    for keeper in range(first, len(keepers)):
        if keepers[keeper] != UNSEEN:
            continue
        keepers[keeper], waiting[0], left = keeper, keeper, 1
        while left:
            item, left = waiting[left - 1], left - 1
            for bucket in links[link_offsets[item] : link_offsets[item + 1]]:
                end = u64(bounds[bucket])
                for at in range(end, u64(ends[bucket])):
                    other = members[at]
                    if keepers[u64(other)] != UNSEEN:
                        continue
                    members[end], end = other, end + u64(1)
                    if not are_apart(sketches, item, other) and checked_by[other] != item:
                        checked_by[other] = item
                        similarity = jaccard(hashes, starts, sizes, item, other, threshold)
                        if similarity >= threshold:
                            keepers[other], similarities[other] = keeper, similarity
                            waiting[left], left = other, left + is_transitive
                ends[bucket] = end
