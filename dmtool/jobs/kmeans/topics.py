"""Latent semantic analysis (Deerwester and others, 1990), which projects texts onto a few mixtures of words.

Words that occur together share a component, so two texts can be near without sharing a word. A centre then needs only
a number for each component, and not one for each word.
"""

from dataclasses import replace

import numpy as np

from dmtool.clustering.space import leading_axes
from dmtool.engine import Array, SparseMatrix
from dmtool.features.dataset import Dataset
from dmtool.features.sampling import uniform_rows

# The components are found from a sample with about this many values, which is some 20,000 web pages.
SAMPLE_VALUES = 1 << 22
MAX_SAMPLE_ROWS = 200_000


def fit_topics(dataset: Dataset, count: int, seed: int) -> Array | None:
    """Return a words × count array with orthonormal columns, or None if the texts span no more dimensions anyway."""
    matrix = dataset.matrix
    assert isinstance(matrix, SparseMatrix) and matrix.width is not None
    weights = np.ones(len(matrix)) if dataset.weights is None else dataset.weights.load()
    counted_rows = np.flatnonzero(weights)
    if not 0 < count < min(len(counted_rows), matrix.width):
        return None

    rng = np.random.default_rng(seed)
    values_per_row = len(matrix.values) // len(matrix) + 1
    size = min(SAMPLE_VALUES // values_per_row, MAX_SAMPLE_ROWS)
    rows = counted_rows[uniform_rows(len(counted_rows), size, rng)]
    sample = matrix.take(rows)

    # The components depend on the rows' squares, so a weight enters by its root.
    factors = np.sqrt(weights[rows] / weights[rows].max())
    values = (sample.values * factors[sample.row_of_each_value()]).astype(np.float32)
    sample = replace(sample, values=values, indices=sample.indices - np.int32(1))
    return leading_axes(sample.to_scipy(matrix.width), count, rng)
