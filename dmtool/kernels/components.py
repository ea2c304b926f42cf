"""Connected components, by union-find."""

# SHIM: dmtool.pairs.components and dmtool.pairs.kernels.union_find replace this module.

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import inlined, kernel


@inlined
def root_of(parents: Array, item: int) -> int:
    while parents[item] != item:
        parents[item] = item = parents[parents[item]]
    return item


@kernel
def components(count: int, links: Array) -> Array:
    """For each item, the lowest of those that the links join it to."""
    roots = np.empty(count, np.int64)
    for item in range(count):
        roots[item] = item
    for link in range(len(links)):
        first, second = root_of(roots, links[link, 0]), root_of(roots, links[link, 1])
        roots[max(first, second)] = min(first, second)
    for item in range(count):
        roots[item] = root_of(roots, item)
    return roots
