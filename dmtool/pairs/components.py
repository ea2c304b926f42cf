"""Connected components: the groups of items that chains of pairs connect."""

import numpy as np

from dmtool.engine import Array, offsets_of, spans_by_work
from dmtool.kernels.jit import read_only
from dmtool.pairs.kernels.union_find import find_roots, join_pairs
from dmtool.pairs.packing import is_run_start, pack, unpack


class Components:
    """The components of `count` items, which start apart and are joined a batch of pairs at a time.

    Attributes:
        parents: The union-find forest. A kernel that meets its pairs one by one can call `union` on it.
    """

    def __init__(self, count: int) -> None:
        self.parents = np.arange(count, dtype=np.int32)

    def join(self, firsts: Array, seconds: Array) -> Array:
        """Join the two items of each pair in turn. Return a mark on each pair that joined two components."""
        return join_pairs(self.parents, _as_items(firsts), _as_items(seconds))

    def are_apart(self, firsts: Array, seconds: Array) -> Array:
        """Return a mark on each pair whose items lie in different components."""
        return find_roots(self.parents, _as_items(firsts)) != find_roots(self.parents, _as_items(seconds))

    def roots(self) -> Array:
        """Return, for each item, the lowest item of its component."""
        return find_roots(self.parents, _as_items(np.arange(len(self.parents))))


def split_by_component(
    items: Array, roots: Array, work: Array, task_work: tuple[int, int]
) -> tuple[Array, list[slice]]:
    """Cut items into tasks of whole components.

    What is chosen within one component cannot affect another, so such tasks can choose side by side.

    Args:
        items: The items to share out.
        roots: The root of every item's component, indexed by item.
        work: How much work every item is, indexed by item.
        task_work: The least and the most work for a task. A single component may exceed the most.

    Returns:
        The items, sorted by their root and then by their number, and the span of those that each task takes.
    """
    sorted_roots, sorted_items = unpack(np.sort(pack(roots[items], items)))
    bounds = np.append(np.flatnonzero(is_run_start(sorted_roots)), len(items))
    component_work = np.diff(offsets_of(work[sorted_items])[bounds])
    tasks = spans_by_work(component_work, *task_work)
    return sorted_items, [slice(int(bounds[task.start]), int(bounds[task.stop])) for task in tasks]


def _as_items(items: Array) -> Array:
    """Give every array of items one type, so that each kernel is compiled only once."""
    return read_only(np.ascontiguousarray(items, np.int64))
