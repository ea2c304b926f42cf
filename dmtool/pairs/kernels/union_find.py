"""Union-find with path halving (Tarjan and van Leeuwen, 1984).

`parents` is a forest with a tree for each component. A parent is never higher than its child, so the root of a tree
is its lowest item.
"""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import i64, inlined, kernel


@inlined
def find_root(parents: Array, item: int) -> int:
    """Return the root of the item's tree, and halve the path to it on the way."""
    while parents[item] != item:
        grandparent = i64(parents[parents[item]])
        parents[item] = grandparent
        item = grandparent
    return item


@inlined
def union(parents: Array, first: int, second: int) -> bool:
    """Join the trees of two items, and return whether they were apart."""
    first_root = find_root(parents, first)
    second_root = find_root(parents, second)
    parents[max(first_root, second_root)] = min(first_root, second_root)
    return first_root != second_root


@kernel
def join_pairs(parents: Array, firsts: Array, seconds: Array) -> Array:
    """Join each pair in turn, and mark those that were still apart."""
    was_apart = np.empty(len(firsts), np.bool_)
    for pair in range(len(firsts)):
        was_apart[pair] = union(parents, firsts[pair], seconds[pair])
    return was_apart


@kernel
def find_roots(parents: Array, items: Array) -> Array:
    """Return the root of each item's tree."""
    roots = np.empty(len(items), np.int64)
    for place in range(len(items)):
        roots[place] = find_root(parents, items[place])
    return roots
