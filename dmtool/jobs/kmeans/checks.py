"""Refuses a k that the rows or the memory cannot bear."""

from functools import partial

import numpy as np

from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.driver import AnyPoints
from dmtool.engine import Engine, Matrix
from dmtool.errors import require
from dmtool.jobs.kmeans.settings import MAX_CENTRE_VALUES

# The first few rows usually include k distinct ones, so the client looks at those before it starts any task.
FIRST_ROWS_PER_CENTRE = 4
EXTRA_FIRST_ROWS = 1000

# A task reads about this many values. It checks after each chunk whether it can stop.
TASK_VALUES = 1 << 22
CHUNK_VALUES = 1 << 16


def require_centres_within_limit(k: int, dimensions: int, name_of_k: str) -> None:
    """Refuse centres that would take too much memory, since every task holds them all."""
    require(
        k * dimensions <= MAX_CENTRE_VALUES,
        f"{name_of_k} × dimensions is over the limit of {MAX_CENTRE_VALUES:,}",
    )


def require_enough_rows(engine: Engine, points: AnyPoints, k: int) -> None:
    """Refuse a k that would leave a centre empty or repeated. Repeated sparse rows show only after fitting."""
    require(k <= len(points), f"-k {k} is more than the number of rows, {len(points):,}")
    if isinstance(points, DensePoints):
        distinct = _count_distinct_rows(engine, points.matrix, enough=k)
        require(distinct >= k, f"-k {k} is more than the number of distinct rows, {distinct:,}")


def _count_distinct_rows(engine: Engine, matrix: Matrix, enough: int) -> int:
    """Count the distinct rows, and stop once there are `enough`."""
    distinct = _distinct_rows(enough, matrix[: FIRST_ROWS_PER_CENTRE * enough + EXTRA_FIRST_ROWS])
    if len(distinct) >= enough:
        return len(distinct)

    task_rows = TASK_VALUES // matrix.dimensions
    blocks = matrix.blocks(task_rows, task_rows)
    for in_block in engine.map(partial(_distinct_rows, enough), blocks, "Counting rows"):
        distinct |= in_block
        if len(distinct) >= enough:
            break
    return len(distinct)


def _distinct_rows(enough: int, block: Matrix) -> set[bytes]:
    """Return the bytes of the block's distinct rows, or of at least `enough` of them."""
    distinct: set[bytes] = set()
    for _, rows in block.chunks(max(CHUNK_VALUES // block.dimensions, 1)):
        canonical = rows + np.float64(0)  # This gives float64, and turns -0 into 0.
        rows_as_bytes = canonical.view(f"V{8 * block.dimensions}").reshape(-1)
        distinct.update(rows_as_bytes.tolist())
        if len(distinct) >= enough:
            break
    return distinct
