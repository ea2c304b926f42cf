"""Ways to keep rows out of training: a holdout, and the folds of cross-validation."""

from dataclasses import dataclass

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require


@dataclass(frozen=True)
class Fold:
    """One of `count` folds. It has every `count`-th of the shuffled training rows, from position `index` on."""

    index: int
    count: int

    @property
    def positions(self) -> slice:
        """The fold's positions in the shuffled order."""
        return slice(self.index, None, self.count)

    def contains(self, positions: Array) -> Array:
        """Return whether each of these positions in the shuffled order is in the fold."""
        return positions % self.count == self.index


def all_folds(count: int) -> list[Fold]:
    """Return the folds of a `count`-fold cross-validation."""
    return [Fold(index, count) for index in range(count)]


def stratified_holdout(shuffled_rows: Array, labels: Array, share: float) -> tuple[Array, Array]:
    """Hold out a share of each class, as nearly as its size allows, but never all of it.

    Args:
        shuffled_rows: The numbers of all the rows, in random order.
        labels: Each row's class, in input order.
        share: The share to hold out, from 0 to under 1.

    Returns:
        The rows to train on, still shuffled, and the held-out rows, in input order.
    """
    if share == 0:
        return shuffled_rows, shuffled_rows[:0]

    # Go through the rows class by class, and take one whenever the rounded quota goes up.
    rows_by_class = shuffled_rows[labels[shuffled_rows].argsort(kind="stable")]
    quotas = np.floor(np.arange(len(rows_by_class) + 1) * share + 0.5)
    is_held_out = np.diff(quotas) > 0

    # A class that would lose all its rows gets its first one back.
    sorted_labels = labels[rows_by_class]
    class_starts = np.flatnonzero(np.diff(sorted_labels, prepend=-1))
    rows_left = np.bincount(sorted_labels, weights=~is_held_out)
    is_held_out[class_starts[rows_left == 0]] = False

    require(is_held_out.any(), f"--holdout {share} of {len(shuffled_rows)} rows leaves none to test on")
    held_out = np.sort(rows_by_class[is_held_out])
    return shuffled_rows[~np.isin(shuffled_rows, held_out)], held_out
