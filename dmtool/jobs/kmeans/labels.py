"""Gives the rows to their nearest centres."""

from dmtool.clustering.assignment import Solution
from dmtool.clustering.driver import assign_to_centres
from dmtool.engine import Array, Engine, Stored
from dmtool.jobs.kmeans.rows import PreparedRows

# The label of a row that has no direction, or that was skipped.
NO_CLUSTER = -1

# A row without a direction is reported to lie at a right angle to the centres, which have length 1.
SQUARED_DISTANCE_AT_RIGHT_ANGLE = 2


def assign_rows(engine: Engine, rows: PreparedRows, centres: Array) -> Solution:
    """Give every row to its nearest centre, except those that have no direction."""
    solution = assign_to_centres(engine, rows.points, centres)
    if len(rows.without_direction):
        _overwrite(solution.labels, rows.without_direction, NO_CLUSTER)
        _overwrite(solution.distances, rows.without_direction, SQUARED_DISTANCE_AT_RIGHT_ANGLE)
    return solution


def _overwrite(stored: Stored, positions: Array, value: int) -> None:
    values = stored.load().copy()
    values[positions] = value
    stored.write(values)
