"""k-means on sparse rows: k-means++, and Hartigan's moves. A row costs its values times k, however wide it is."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.kernels import SparseTotals, means_of, sparse_sweep, sums_of
from dmtool.clustering.sampling import uniform_rows
from dmtool.clustering.seeding import choose_seeds, seeding_rows
from dmtool.clustering.space import unit_rows
from dmtool.clustering.sparse_points import Parted, SparsePoints
from dmtool.engine import Array, Engine, Scratch, SparseMatrix, Stored, StoredObject
from dmtool.kernels.jit import read_only

SPREAD_WORK = 1 << 28
STARTS_WORK, MOST_STARTS, START_SWEEPS = 1 << 26, 8, 12
TOLERANCE = 5e-6  # Words leave most of the cost, whatever the centres.


def assign(engine: Engine, points: SparsePoints, centres: Array) -> tuple[Stored, Stored, float]:
    """Each row's nearest centre and its squared distance, and the total cost."""
    labels, distances = (engine.scratch.allocate((len(points),), dtype) for dtype in (np.int32, np.float64))
    shared = engine.scratch.store_object(points.parted(centres).transposed())
    cost = sum(
        engine.map(
            partial(_assign, points, shared, labels, distances), points.spans(len(centres)), "Assigning"
        )
    )
    shared.discard()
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
    sample = replace(points, matrix=matrix, weights=engine.scratch.store(points.take(rows)[1])[0])
    work = k * (len(matrix.values) + 4 * (matrix.width or 0))
    seeds = rng.integers(1 << 62, size=min(max(STARTS_WORK // work, 1), MOST_STARTS)).tolist()
    starts = engine.map(partial(_start, engine.scratch, sample, k), enumerate(seeds), "Searching")
    return min(starts, key=lambda start: start[1])[0].load()


def _start(scratch: Scratch, sample: SparsePoints, k: int, task: tuple[int, int]) -> tuple[Stored, float]:
    """Every other one is from random labels, which suit words better than k-means++ does."""
    engine, (number, seed), (rows, weights) = Engine(scratch), task, sample.take(slice(0, len(sample)))
    rng, transposed = np.random.default_rng(seed), rows.transposed()
    chosen, _ = choose_seeds(lambda drawn: rows[drawn].distances_to(transposed), np.float64, weights, k, rng)
    centres = sample.joined(rows.light[chosen].toarray(), rows.heavy[chosen])
    labels = rng.permutation(len(sample)) % k if number % 2 else assign(engine, sample, centres)[0].load()
    centres = _descend(engine, sample, labels.astype(np.int32), centres, START_SWEEPS)[0]
    return scratch.store(centres)[0], assign(engine, sample, centres)[2]


def _descend(
    engine: Engine, points: SparsePoints, labels: Array, centres: Array, max_sweeps: int
) -> tuple[Array, list[float], bool]:
    spans = points.spans(len(centres))
    totals, cost = _totals(points, spans, labels, len(centres))
    costs, is_settled = [cost], False
    while len(costs) <= max_sweeps and not is_settled:
        gain = sum(
            _sweep(points, rows, labels, totals, False)
            for rows in _movers(engine, points, spans, labels, totals)
        )
        costs.append(max(costs[-1] - gain, 0))
        is_settled = bool(gain <= TOLERANCE * costs[-1])
    centres = means_of(points.joined(totals.sums.T, totals.heavy_sums), totals.sizes, centres)
    return unit_rows(centres) if points.is_spherical else centres, costs, is_settled


def _totals(points: SparsePoints, spans: list[slice], labels: Array, k: int) -> tuple[SparseTotals, float]:
    """And their cost."""
    sums, heavy_sums, sizes, cost = (
        np.zeros((points.matrix.width or 0, k)),
        np.zeros((k, len(points.heavy))),
        np.zeros(k),
        0.0,
    )
    for span in spans:
        (rows, weights), own = points.take(span), labels[span]
        owners = np.arange(len(rows)).repeat(np.diff(rows.light.indptr))
        np.add.at(
            sums.reshape(-1),
            rows.light.indices * np.int64(k) + own[owners],
            rows.light.data * weights[owners],
        )
        more_sums, more_sizes = sums_of(rows.heavy, weights, own, k)
        heavy_sums, sizes, cost = (
            heavy_sums + more_sums,
            sizes + more_sizes,
            cost + float(rows.norms @ weights),
        )
    squares = np.einsum("ij,ij->j", sums, sums)
    totals = SparseTotals(
        sums, heavy_sums, sizes, squares, np.sqrt(squares) if points.is_spherical else np.empty(0)
    )
    if points.is_spherical:
        return totals, 2 * (sizes - totals.resultants).sum()
    cost, means = cost - squares[sizes > 0] @ (1 / sizes[sizes > 0]), means_of(heavy_sums, sizes, heavy_sums)
    for span in spans if len(points.heavy) else ():
        rows, weights = points.take(span)
        cost += np.square(rows.heavy - means[labels[span]]).sum(axis=1) @ weights
    return totals, cost


def _assign(
    points: SparsePoints, centres: StoredObject[Parted], labels: Stored, distances: Stored, span: slice
) -> float:
    found = [
        (table.argmin(axis=1), table.min(axis=1), own) for table, own in points.tables(span, centres.load())
    ]
    nearest, least, weights = map(np.concatenate, zip(*found, strict=True))
    labels[span].write(nearest)
    distances[span].write(least)
    return float(least @ weights)


def _movers(
    engine: Engine, points: SparsePoints, spans: list[slice], labels: Array, totals: SparseTotals
) -> Iterator[Array]:
    """Runs of rows to try. Where there are many, the workers pick those that would move."""
    if len(points.matrix.values) * len(totals.sizes) < SPREAD_WORK:
        yield from (np.arange(span.start, span.stop) for span in spans)
        return
    shared = engine.scratch.store_object((labels, totals))
    yield from filter(len, engine.map(partial(_propose, points, shared), spans))
    shared.discard()


def _propose(points: SparsePoints, shared: StoredObject[Any], span: slice) -> Array:
    labels, totals = shared.load_private()
    rows = np.arange(span.start, span.stop)
    before = labels[rows]
    _sweep(points, rows, labels, totals, True)
    return rows[labels[rows] != before]


def _sweep(points: SparsePoints, rows: Array, labels: Array, totals: SparseTotals, is_dry_run: bool) -> float:
    (parted, weights), own = points.take(rows), labels[rows]
    values, indices, offsets = map(read_only, (parted.light.data, parted.light.indices, parted.light.indptr))
    gain = sparse_sweep(values, indices, offsets, parted.heavy, read_only(weights), own, totals, is_dry_run)
    labels[rows] = own
    return gain
