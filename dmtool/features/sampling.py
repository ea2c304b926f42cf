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


def rows_by_weight(weights: Array, places: Array) -> Array:
    """Draw a row from each of some equal stretches of the total weight. A heavy row may be drawn several times.

    `places` says, from 0 to 1, where in each stretch to draw.
    """
    running_totals = weights.cumsum()
    marks = (np.arange(len(places)) + places) * (running_totals[-1] / len(places))
    return running_totals.searchsorted(marks).clip(max=len(weights) - 1)
