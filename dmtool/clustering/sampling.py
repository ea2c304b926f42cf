"""Weighted samples that stand for all the rows."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from dmtool.clustering.effort import FEW_CENTRES
from dmtool.clustering.points import Points
from dmtool.clustering.space import Projection
from dmtool.engine import Array, Engine, Matrix, Stored, StoredObject, spans

SAMPLE_WORK = 1.6e9  # Multiplications in one pass over a sample.
MAX_SAMPLE_BYTES = 256 << 20
ROWS_PER_TASK = 8192
MAX_SCALES = 8
ALL_ROWS_PER_CENTRE = 100  # With fewer, a pass over a sample saves too little.


def sample_size(rows: int, k: int, width: int) -> int:
    """Enough rows to place k centres, and more where they are cheap beside a pass over all."""
    if k > FEW_CENTRES and rows <= ALL_ROWS_PER_CENTRE * k:
        return rows
    affordable = max(int(SAMPLE_WORK / (k * (width + 32))), rows // 32, 20 * k)
    return min(rows, max(min(affordable, max(400 * k, 50_000), MAX_SAMPLE_BYTES // (4 * width)), 4 * k))


def uniform_rows(count: int, size: int, rng: np.random.Generator) -> Array:
    """One row from each of `size` even stretches, so a sorted input is covered evenly."""
    bounds = np.arange(min(size, count) + 1) * count // min(size, count)
    return rng.integers(bounds[:-1], bounds[1:])


def by_importance(
    labels: Array,
    costs: Array,
    weights: Array,
    sizes: Array,
    ordinary_cost: float,
    size: int,
    rng: np.random.Generator,
) -> tuple[Array, Array]:
    """A coreset's rows and weights. Costly rows and those of small clusters are the likeliest to be drawn."""
    shares = costs / ordinary_cost + weights / (sizes[labels] * np.count_nonzero(sizes))
    chances = np.minimum(size * shares / 2, 1) if size < sizes.sum() else np.ones(len(labels))
    rows = np.flatnonzero(rng.random(len(labels)) < chances)
    return rows, weights[rows] / chances[rows]


def cost_of_ordinary_rows(distances: Callable[[], Iterable[Array]], size: int) -> float:
    """Leaves out the rows so far that a sample takes them anyway: one of them could hide all the others."""
    cost = np.inf
    for _ in range(MAX_SCALES):
        rest = sum(float(part[part <= 100 * cost / size].sum()) for part in distances())
        if not 0 < rest < cost / 2:
            break
        cost = rest
    return cost


def gather(
    engine: Engine, matrix: Matrix, projection: Projection, drawn: Iterable[tuple[Array, Array]]
) -> Points:
    """Stores the drawn rows as points of the projection."""
    rows, weights = map(np.concatenate, zip(*drawn, strict=True))
    width = matrix.dimensions if projection.axes is None else projection.axes.shape[1]
    points = engine.scratch.allocate((len(rows), width), projection.dtype)
    shared, step = engine.scratch.store_object((matrix, projection)), ROWS_PER_TASK * 512 // matrix.dimensions
    tasks = [(rows[span], points[span]) for span in spans(len(rows), step // 2, step)]
    engine.run(partial(_copy, shared), tasks, "Sampling")
    return Points.stored(points, engine.scratch.store(weights)[0])


def _copy(shared: StoredObject[tuple[Matrix, Projection]], task: tuple[Array, Stored]) -> None:
    (matrix, projection), (rows, target) = shared.load(), task
    target.write(projection.points(matrix.take(rows)))


def distinct_rows(engine: Engine, matrix: Matrix, enough: int) -> int:
    """Counts them, up to `enough`. The first few rows mostly settle it."""
    found = _distinct(enough, matrix[: 4 * enough + 1000])
    if len(found) < enough:
        step = (1 << 22) // matrix.dimensions
        for more in engine.map(partial(_distinct, enough), matrix.blocks(step, step), "Counting rows"):
            found |= more
            if len(found) >= enough:
                break
    return min(len(found), enough)


def _distinct(enough: int, block: Matrix) -> set[bytes]:
    found: set[bytes] = set()
    for _, rows in block.chunks(max((1 << 16) // block.dimensions, 1)):
        plain = rows + np.float64(0)  # -0 becomes 0.
        found.update(plain.view(f"V{8 * block.dimensions}").reshape(-1).tolist())
        if len(found) >= enough:
            break
    return found
