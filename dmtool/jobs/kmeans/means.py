"""The mean row of each cluster, in the features as they were read."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, SparseRows, Stored, add
from dmtool.features.dataset import Dataset
from dmtool.features.matrices import AnyMatrix, load_rows, row_spans, width_of


@dataclass(frozen=True)
class ClusterMeans:
    """The clusters' weighted sums of rows, as a k × d array or SciPy matrix, and their total weights.

    Indexing gives a cluster's mean.
    """

    sums: Any
    weights: Array

    @classmethod
    def of(cls, engine: Engine, dataset: Dataset, first_index: int, labels: Stored, k: int) -> "ClusterMeans":
        """Sum the dataset's rows by their labels. A row with a negative label is left out."""
        matrix = dataset.matrix
        width = width_of(matrix, first_index)
        sum_block = partial(_sum_block, matrix, dataset.weights, width, first_index, labels, k)
        return cls(*engine.reduce(sum_block, add, row_spans(matrix), "Describing"))

    def __getitem__(self, cluster: int) -> Array:
        """Return one cluster's mean, or zeros if it is empty."""
        sums = self.sums[[cluster]]
        if not isinstance(sums, np.ndarray):
            sums = sums.toarray()
        return sums[0] / (self.weights[cluster] or 1)

    def to_array(self) -> Array:
        """Return all the means as a k × d array. An empty cluster gets the mean of all the rows."""
        means = np.array([self[cluster] for cluster in range(len(self.weights))])
        means[self.weights == 0] = self.weights @ means / self.weights.sum()
        return means


def _sum_block(
    matrix: AnyMatrix,
    all_weights: Stored | None,
    width: int,
    first_index: int,
    all_labels: Stored,
    k: int,
    span: slice,
) -> tuple[Any, Array]:
    from scipy.sparse import csr_array  # SciPy is slow to import.

    labels = all_labels[span].load()
    members = np.flatnonzero(labels >= 0)
    weights = np.ones(len(members)) if all_weights is None else all_weights[span].load()[members]
    membership = csr_array((weights, (labels[members], members)), shape=(k, len(labels)))

    rows = load_rows(matrix, span)
    if isinstance(rows, SparseRows):
        sums = membership @ rows.to_scipy(width + first_index)[:, first_index:]
    else:
        sums = membership @ rows
    return sums, membership.sum(axis=1)
