"""Candidates, as buckets of items and links to them.

`members` holds the buckets' items end to end, ascending within each, and `bounds` their offsets. `links` holds,
at `link_offsets`, the buckets in which each item must look for its like.
"""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.lsh.kernels.sets import jaccard
from dmtool.jobs.lsh.kernels.sketches import Sketches, are_apart, share_a_band
from dmtool.kernels.components import root_of
from dmtool.kernels.jit import i64, kernel, u64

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
                other, at = members[at], at - 1
                if not are_apart(sketches, item, other) and share_a_band(sketches, item, other):
                    pairs[count], count = item << 32 | other, count + 1
    return count


@kernel
def join_components(candidates: Candidates, roots: Array, is_linked: Array, is_joined: Array) -> None:
    """By union-find, gives each item the root of its component, and marks those that are in any.

    At first each item is its own root. `is_joined` is room for a mark on each bucket.
    """
    members, bounds, link_offsets, links = candidates
    for item in range(len(roots)):
        for link in range(link_offsets[item], link_offsets[item + 1]):
            bucket = links[link]
            # Once a bucket's members are joined, the first stands for them all.
            for at in range(bounds[bucket], bounds[bucket] + 1 if is_joined[bucket] else bounds[bucket + 1]):
                a, b = root_of(roots, item), root_of(roots, i64(members[at]))
                roots[max(a, b)], is_linked[item], is_linked[members[at]] = min(a, b), True, True
            is_joined[bucket] = True
    for item in range(len(roots)):
        roots[item] = roots[roots[item]]  # A parent is an earlier item, whose root is known by now.


@kernel
def claim_duplicates(
    candidates: Candidates, sketches: Sketches, hashes: Array, starts: Array, sizes: Array, threshold: float,
    is_transitive: bool, order: Array, keepers: Array, similarities: Array,
) -> None:  # fmt: skip
    """Each item of `order` that nobody has claimed is kept, and claims the unclaimed ones that are like it.

    Claimed items are removed from `members`, so n copies cost n checks, not n².
    """
    members, bounds, link_offsets, links = candidates
    removed, checked_by = (
        np.zeros(len(bounds), np.int64),
        np.zeros(len(keepers), np.int64),
    )  # The latter from 1.
    waiting = np.zeros(len(keepers), np.int64)
    for keeper in order:
        if keepers[keeper] != UNSEEN:
            continue
        keepers[keeper], waiting[0], left = keeper, keeper, 1
        while left:
            item, left = waiting[left - 1], left - 1
            for bucket in links[link_offsets[item] : link_offsets[item + 1]]:
                end = u64(bounds[bucket])
                for at in range(end, u64(bounds[bucket + 1] - removed[bucket])):
                    other = members[at]
                    if keepers[u64(other)] != UNSEEN:
                        continue
                    members[end], end = other, end + u64(1)
                    if not are_apart(sketches, item, other) and checked_by[other] != item + 1:
                        checked_by[other] = item + 1
                        similarity = jaccard(hashes, starts, sizes, item, other, threshold)
                        if similarity >= threshold and share_a_band(sketches, item, other):
                            keepers[other], similarities[other] = keeper, similarity
                            waiting[left], left = other, left + is_transitive
                removed[bucket] = bounds[bucket + 1] - i64(end)
