"""Fast centres. Their cost is estimated, since assigning every row would take longer than the fit."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.driver import AnyPoints, assign_to_centres
from dmtool.clustering.fast.regions import fast_centres
from dmtool.engine import Array, Engine

# The cost is estimated from this many rows, which puts it within about 1% unless a few far rows hold much of it. With
# no more rows than this in all, the full search is quick too.
SAMPLE_ROWS = 4096


@dataclass(frozen=True)
class Unassigned:
    """Centres to which the rows have not been given.

    Attributes:
        centres: A k × d array of float64.
        total_cost: The weighted sum of the rows' squared distances to their nearest centres.
        is_estimate: Whether that sum is estimated from a sample.
    """

    centres: Array
    total_cost: float
    is_estimate: bool = True


def fit_quickly(engine: Engine, points: AnyPoints, k: int, seed: int) -> Unassigned | None:
    """Find k centres, or return None if the rows are sparse, few, or too fine for bytes, and need the full search."""
    if not isinstance(points, DensePoints) or len(points) <= SAMPLE_ROWS:
        return None
    centres = fast_centres(engine, points, k, seed)
    if centres is None:
        return None

    # This sample is independent of the one that the centres were fitted to, which it may overlap.
    rows, weights = points.weighted_sample(SAMPLE_ROWS, np.random.default_rng([seed, SAMPLE_ROWS]))
    stored = engine.scratch.store(points.matrix.take(rows), weights)
    sample = replace(DensePoints.stored(*stored), largest=points.largest)
    # Sending the centres to the workers would take longer than measuring so few rows here.
    solution = assign_to_centres(Engine(engine.scratch), sample, centres)
    solution.discard()
    return Unassigned(centres, solution.total_cost)
