"""k-means on sparse rows: k-means++, and Hartigan's moves. A row costs its values times k, however wide it is."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.index import CHUNK_VALUES
from dmtool.clustering.kernels import means_of, sparse_sweep
from dmtool.clustering.sampling import uniform_rows
from dmtool.clustering.seeding import choose_seeds, seeding_rows
from dmtool.clustering.space import unit_rows
from dmtool.engine import Array, Engine, Scratch, Shared, SparseMatrix, Stored, spans_by_work
from dmtool.kernels.jit import read_only

LEAST_WORK, MOST_VALUES = 1 << 26, 1 << 24
SPREAD_WORK = 1 << 28
STARTS_WORK, MOST_STARTS, START_SWEEPS = 1 << 26, 8, 12
TOLERANCE = 5e-6  # Words leave most of the cost, whatever the centres.


@dataclass(frozen=True)
class SparsePoints:
    matrix: SparseMatrix  # Its indices count from 0.
    weights: Stored | None = None
    is_spherical: bool = False

    def __len__(self) -> int:
        return len(self.matrix)

    def take(self, rows: Array | slice) -> tuple[Any, Array]:
        """As a SciPy matrix, and their weights."""
        rows = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        weights = np.ones(len(rows)) if self.weights is None else self.weights.load()[rows]
        return self.matrix.take(rows).to_scipy(self.matrix.width or 0), weights

    def spans(self, k: int) -> list[slice]:
        return spans_by_work(np.diff(self.matrix.offsets.load()) + 8, LEAST_WORK // (k + 8), MOST_VALUES)

    def tables(self, span: slice, columns: Array) -> Iterator[tuple[Array, Array]]:
        """For runs of these rows: their squared distances to some dense columns, and their weights."""
        (rows, weights), step = self.take(span), CHUNK_VALUES // columns.shape[1] + 1
        norms = np.einsum("ij,ij->j", columns, columns)
        for at in range(0, len(weights), step):
            run = rows[at : at + step]
            yield np.maximum(_norms(run)[:, None] + norms - 2 * (run @ columns), 0), weights[at : at + step]


def distances_between(rows: Any, others: Any) -> Array:
    """Squared."""
    return np.maximum(_norms(rows)[:, None] + _norms(others) - 2 * (rows @ others.T).toarray(), 0)


def assign(engine: Engine, points: SparsePoints, centres: Array) -> tuple[Stored, Stored, float]:
    """Each row's nearest centre and its squared distance, and the total cost."""
    labels, distances = (engine.scratch.allocate((len(points),), dtype) for dtype in (np.int32, np.float64))
    columns = engine.scratch.share(np.ascontiguousarray(centres.T))
    cost = sum(
        engine.map(
            partial(_assign, points, columns, labels, distances), points.spans(len(centres)), "Assigning"
        )
    )
    columns.discard()
    return labels, distances, cost


def fit(
    engine: Engine, points: SparsePoints, k: int, seed: int, start: Array | None, max_sweeps: int
) -> tuple[Array, list[float], bool]:
    """The centres, the total cost after each sweep, and whether it converged."""
    centres = _best_start(engine, points, k, np.random.default_rng(seed)) if start is None else start
    labels = assign(engine, points, centres)[0].load().copy()
    with engine.progress("Refining", None):
        return _descend(engine, points, labels, centres, max_sweeps)


def _best_start(engine: Engine, points: SparsePoints, k: int, rng: np.random.Generator) -> Array:
    """Of a few descents on a sample."""
    rows = uniform_rows(len(points), seeding_rows(k), rng)
    matrix = SparseMatrix.of(engine, [points.matrix.take(rows).store(engine.scratch)], points.matrix.width)
    sample = SparsePoints(matrix, engine.scratch.store(points.take(rows)[1])[0], points.is_spherical)
    work = k * (len(matrix.values) + 4 * (matrix.width or 0))
    seeds = rng.integers(1 << 62, size=min(max(STARTS_WORK // work, 1), MOST_STARTS)).tolist()
    starts = engine.map(partial(_start, engine.scratch, sample, k), enumerate(seeds), "Searching")
    return min(starts, key=lambda start: start[1])[0].load()


def _start(scratch: Scratch, sample: SparsePoints, k: int, task: tuple[int, int]) -> tuple[Stored, float]:
    """Every other one is from random labels, which suit words better than k-means++ does."""
    engine, (number, seed) = Engine(scratch), task
    centres = _seeds(*sample.take(slice(0, len(sample))), k, rng := np.random.default_rng(seed))
    labels = rng.permutation(len(sample)) % k if number % 2 else assign(engine, sample, centres)[0].load()
    centres, costs, _ = _descend(engine, sample, labels.astype(np.int32), centres, START_SWEEPS)
    return scratch.store(centres)[0], costs[-1]


def _descend(
    engine: Engine, points: SparsePoints, labels: Array, centres: Array, max_sweeps: int
) -> tuple[Array, list[float], bool]:
    k, norm = len(centres), 0.0
    sums, sizes, spans = np.zeros((centres.shape[1], k)), np.zeros(k), points.spans(k)
    for span in spans:
        rows, weights = points.take(span)
        owners = np.arange(len(weights)).repeat(np.diff(rows.indptr))
        np.add.at(
            sums.reshape(-1), rows.indices * np.int64(k) + labels[span][owners], rows.data * weights[owners]
        )
        sizes += np.bincount(labels[span], weights, k)
        norm += _norms(rows) @ weights
    squares = np.einsum("ij,ij->j", sums, sums)
    resultants = np.sqrt(squares) if points.is_spherical else np.empty(0)
    costs = [
        2 * (sizes - resultants).sum()
        if points.is_spherical
        else norm - squares[sizes > 0] @ (1 / sizes[sizes > 0])
    ]
    totals, is_settled = (sums, sizes, squares, resultants), False
    while len(costs) <= max_sweeps and not is_settled:
        gain = sum(
            _sweep(points, rows, labels, totals, False)
            for rows in _movers(engine, points, spans, labels, totals)
        )
        costs.append(max(costs[-1] - gain, 0))
        is_settled = bool(gain <= TOLERANCE * costs[-1])
    centres = means_of(sums.T, sizes, centres)
    return unit_rows(centres) if points.is_spherical else centres, costs, is_settled


def _seeds(rows: Any, weights: Array, k: int, rng: np.random.Generator) -> Array:
    columns, norms = rows.T.tocsr(), _norms(rows)

    def distances_from(drawn: Array) -> Array:
        return np.maximum(norms[drawn, None] + norms - 2 * (rows[drawn] @ columns).toarray(), 0)

    return rows[choose_seeds(distances_from, np.float64, weights, k, rng)[0]].toarray()


def _norms(rows: Any) -> Array:
    return rows.power(2).sum(axis=1)


def _assign(
    points: SparsePoints, columns: Shared[Array], labels: Stored, distances: Stored, span: slice
) -> float:
    found = [
        (table.argmin(axis=1), table.min(axis=1), own) for table, own in points.tables(span, columns.load())
    ]
    nearest, least, weights = map(np.concatenate, zip(*found, strict=True))
    labels[span].write(nearest)
    distances[span].write(least)
    return float(least @ weights)


def _movers(
    engine: Engine, points: SparsePoints, spans: list[slice], labels: Array, totals: Any
) -> Iterator[Array]:
    """Runs of rows to try. Where there are many, the workers pick those that would move."""
    if len(points.matrix.values) * len(totals[1]) < SPREAD_WORK:
        yield from (np.arange(span.start, span.stop) for span in spans)
        return
    shared = engine.scratch.share((labels, totals))
    yield from filter(len, engine.map(partial(_propose, points, shared), spans))
    shared.discard()


def _propose(points: SparsePoints, shared: Shared[Any], span: slice) -> Array:
    labels, totals = shared.load_private()
    rows = np.arange(span.start, span.stop)
    before = labels[rows]
    _sweep(points, rows, labels, totals, True)
    return rows[labels[rows] != before]


def _sweep(points: SparsePoints, rows: Array, labels: Array, totals: Any, is_dry_run: bool) -> float:
    (matrix, weights), own = points.take(rows), labels[rows]
    arrays: Any = [read_only(array) for array in (matrix.data, matrix.indices, matrix.indptr, weights)]
    gain = sparse_sweep(*arrays, own, *totals, is_dry_run)  # type: ignore[call-arg]
    labels[rows] = own
    return gain
