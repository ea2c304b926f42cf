"""Rousseeuw's silhouette: how much nearer a row is to its own cluster than to the next, from -1 to 1."""

from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.index import FloatTable
from dmtool.clustering.points import Points
from dmtool.clustering.sampling import uniform_rows
from dmtool.clustering.sparse_points import SparsePoints
from dmtool.engine import Array, Engine, StoredObject, add, spans

SAMPLE_ROWS, ROWS_PER_CLUSTER = 4096, 16
TABLE_VALUES = 1 << 21


def silhouette(
    engine: Engine, points: Points | SparsePoints, labels: Array, k: int, seed: int
) -> float | None:
    """The weighted mean over an even sample, which is the same for each small k."""
    rows = uniform_rows(len(points), max(SAMPLE_ROWS, ROWS_PER_CLUSTER * k), np.random.default_rng(seed))
    rows = rows[labels[rows].argsort(kind="stable")]
    _, starts, clusters = np.unique(labels[rows], return_index=True, return_inverse=True)
    if len(starts) < 2:
        return None
    sample: Any
    sample, weights = points.take(rows)
    if isinstance(points, Points):
        sample = sample - np.median(sample[:: len(rows) // 256 + 1], axis=0)
        is_wide = sample.shape[1] > 32
        sample = (sample / (np.abs(sample).max() or 1)).astype(np.float32 if is_wide else np.float64)
    shared = engine.scratch.store_object((sample, weights, clusters, starts))
    judged, step = np.arange(len(rows))[:: -(-len(rows) // SAMPLE_ROWS)], max(TABLE_VALUES // len(rows), 64)
    tasks = [judged[span] for span in spans(len(judged), step, step)]
    total, weight = engine.reduce(partial(_widths, shared, points.is_spherical), add, tasks)
    shared.discard()
    return float(total / weight)


def _widths(shared: StoredObject[Any], is_spherical: bool, rows: Array) -> tuple[float, float]:
    sample, weights, clusters, starts = shared.load()
    is_dense, places, own = isinstance(sample, np.ndarray), np.arange(len(rows)), clusters[rows]
    squares = (
        FloatTable(sample).table(sample[rows]) if is_dense else sample[rows].distances_to(sample.transposed())
    )
    squares[places, rows] = 0
    sums = np.add.reduceat((squares if is_spherical else np.sqrt(squares)) * weights, starts, axis=1)
    sizes, has_company = np.add.reduceat(weights, starts), np.bincount(clusters)[own] > 1
    inner = sums[places, own] / np.maximum(sizes[own] - weights[rows], 1e-300)
    sums[places, own] = np.inf
    outer = (sums / sizes).min(axis=1)
    widths = np.where(has_company, (outer - inner) / np.maximum(np.maximum(inner, outer), 1e-300), 0)
    return float(widths @ weights[rows]), weights[rows].sum()
