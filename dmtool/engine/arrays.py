"""Index arithmetic on NumPy arrays, mostly for ragged ones.

A ragged array has rows of different lengths. It is kept as one flat array of values, and an array of offsets with
one more entry than there are rows: row i is `values[offsets[i] : offsets[i + 1]]`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def offsets_of(sizes: Array | Sequence[int]) -> Array:
    """Return the offsets of rows of these sizes. For sizes [2, 0, 1], they are [0, 2, 2, 3]."""
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def row_of_each_value(offsets: Array) -> Array:
    """Return the row that each value of a ragged array belongs to. For offsets [0, 2, 2, 3], that is [0, 0, 2]."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def take_ragged(offsets: Array, rows: Array) -> tuple[Array, Array]:
    """Select rows of a ragged array.

    Returns:
        The offsets of the selection, and the places of its values among the old values.
    """
    starts = offsets[rows]
    return take_spans(starts, offsets[rows + 1] - starts)


def take_spans(starts: Array, sizes: Array) -> tuple[Array, Array]:
    """Lay stretches of a flat array end to end, as the rows of a ragged array.

    Returns:
        The offsets of the ragged array, and the places of its values in the flat one.
    """
    offsets = offsets_of(sizes)
    shifts = np.repeat(starts - offsets[:-1], sizes)
    return offsets, shifts + np.arange(offsets[-1])


def groups_of(keys: Array) -> list[Array]:
    """Return, for each distinct key in ascending order, the ascending places at which it occurs."""
    if not len(keys):
        return []
    order = keys.argsort(kind="stable")
    group_starts = np.flatnonzero(np.diff(keys[order])) + 1
    return np.split(order, group_starts)
