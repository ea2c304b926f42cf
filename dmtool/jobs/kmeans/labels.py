"""Gives the rows to their nearest centres."""

from dataclasses import replace
from functools import partial

from dmtool.clustering.assignment import Solution
from dmtool.clustering.driver import assign_to_centres
from dmtool.engine import Array, Engine, Scratch, Stored
from dmtool.jobs.kmeans.rows import PreparedRows

# The label of a row that has no direction, or that was skipped.
NO_CLUSTER = -1

# A row without a direction is reported to lie at a right angle to the centres, which have length 1.
SQUARED_DISTANCE_AT_RIGHT_ANGLE = 2


def assign_rows(engine: Engine, rows: PreparedRows, centres: Array) -> Solution:
    """Give every row to its nearest centre, except those that have no direction."""
    solution = assign_to_centres(engine, rows.points, centres)
    if not len(rows.without_direction):
        return solution
    overwritten = partial(_overwritten, engine.scratch, rows.without_direction)
    return replace(
        solution,
        labels=overwritten(solution.labels, NO_CLUSTER),
        distances=overwritten(solution.distances, SQUARED_DISTANCE_AT_RIGHT_ANGLE),
    )


def _overwritten(scratch: Scratch, positions: Array, stored: Stored, value: int) -> Stored:
    values = stored.load().copy()
    values[positions] = value
    stored = scratch.for_rewriting(stored)
    stored.write(values)
    return stored
