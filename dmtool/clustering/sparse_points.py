"""Sparse rows to cluster, and their distances.

Those come from |x|² + |c|² - 2 x·c, in which one large column, such as a time, would drown all the others. So such
heavy columns are taken out, and measured by plain differences.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.index import CHUNK_VALUES, FloatTable
from dmtool.engine import Array, Engine, SparseMatrix, Stored, spans, spans_by_work

LEAST_WORK, MOST_VALUES = 1 << 26, 1 << 24
HEAVY, MOST_HEAVY = 1e3, 64  # A heavy column has a value this many times a small one.
SAMPLE_VALUES = 4096


@dataclass(frozen=True)
class Parted:
    light: Any  # A SciPy matrix or an array, with zeros in the heavy columns.
    heavy: Array
    norms: Array  # Of the light part, squared.

    def __len__(self) -> int:
        return len(self.norms)

    def __getitem__(self, rows: Array | slice) -> "Parted":
        return Parted(self.light[rows], self.heavy[rows], self.norms[rows])

    def transposed(self) -> "Parted":
        """To measure others against."""
        is_dense = isinstance(self.light, np.ndarray)
        return Parted(
            np.ascontiguousarray(self.light.T) if is_dense else self.light.T.tocsr(), self.heavy, self.norms
        )

    def distances_to(self, transposed: "Parted") -> Array:
        """Squared."""
        products = self.light @ transposed.light
        products = products if isinstance(products, np.ndarray) else products.toarray()
        table = np.maximum(self.norms[:, None] + transposed.norms - 2 * products, 0)
        return table + FloatTable(transposed.heavy).table(self.heavy) if self.heavy.size else table


@dataclass(frozen=True)
class SparsePoints:
    matrix: SparseMatrix  # Its indices count from 0.
    weights: Stored | None = None
    is_spherical: bool = False
    heavy: Array = field(default_factory=lambda: np.empty(0, int))

    def __len__(self) -> int:
        return len(self.matrix)

    def take(self, rows: Array | slice) -> tuple[Parted, Array]:
        """And their weights."""
        rows = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        weights = np.ones(len(rows)) if self.weights is None else self.weights.load()[rows]
        light, heavy = self.matrix.take(rows).to_scipy(self.matrix.width or 0), np.empty((len(rows), 0))
        if len(self.heavy):
            heavy = np.ascontiguousarray(light[:, self.heavy].toarray())
            light.data = np.where(np.isin(light.indices, self.heavy), 0, light.data)
        owners = np.arange(len(rows)).repeat(np.diff(light.indptr))
        return Parted(light, heavy, np.bincount(owners, light.data**2, len(rows))), weights

    def parted(self, centres: Array) -> Parted:
        light = centres.copy()
        light[:, self.heavy] = 0
        return Parted(light, centres.take(self.heavy, axis=1), np.einsum("ij,ij->i", light, light))

    def joined(self, light: Array, heavy: Array) -> Array:
        light[:, self.heavy] = heavy
        return light

    def spans(self, k: int) -> list[slice]:
        return spans_by_work(np.diff(self.matrix.offsets.load()) + 8, LEAST_WORK // (k + 8), MOST_VALUES)

    def tables(self, span: slice, transposed: Parted) -> Iterator[tuple[Array, Array]]:
        """For runs of these rows: their squared distances to some centres, and their weights."""
        (rows, weights), step = self.take(span), CHUNK_VALUES // len(transposed) + 1
        for at in range(0, len(rows), step):
            yield rows[at : at + step].distances_to(transposed), weights[at : at + step]


def heavy_columns(engine: Engine, matrix: SparseMatrix, largest: float) -> Array:
    count = len(matrix.values)
    sizes = np.abs(matrix.values.take(np.arange(0, count, count // SAMPLE_VALUES + 1)))
    if not sizes.any() or largest <= (limit := HEAVY * np.quantile(sizes[sizes > 0], 0.05)):
        return np.empty(0, int)
    peaks = engine.reduce(partial(_peaks, matrix), np.maximum, spans(count, MOST_VALUES // 4, MOST_VALUES))
    columns = np.flatnonzero(peaks > limit)
    return np.sort(columns[(-peaks[columns]).argsort()[:MOST_HEAVY]])


def _peaks(matrix: SparseMatrix, span: slice) -> Array:
    peaks = np.zeros(matrix.width or 0)
    np.maximum.at(peaks, matrix.indices[span].load()[:, 0], np.abs(matrix.values[span].load()[:, 0]))
    return peaks
