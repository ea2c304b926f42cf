"""Samples of rows, from which statistics are estimated."""

import numpy as np

from dmtool.engine import Array


def uniform_rows(count: int, size: int, rng: np.random.Generator) -> Array:
    """Draw `size` of `count` row numbers, in ascending order, or all of them if there are no more.

    One row comes from each of `size` equal stretches, so that a sorted input is covered evenly.
    """
    size = min(size, count)
    bounds = np.arange(size + 1) * count // size
    return rng.integers(bounds[:-1], bounds[1:])
