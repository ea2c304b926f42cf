"""Centres for one k by the chosen method, and each row's cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dmtool.clustering import fit as hartigan
from dmtool.clustering import sparse
from dmtool.clustering.passes import Passes
from dmtool.clustering.points import Points
from dmtool.clustering.space import Projection
from dmtool.clustering.sparse_points import SparsePoints
from dmtool.engine import Array, Engine, Stored
from dmtool.errors import require
from dmtool.jobs.kmeans.lloyd import lloyd
from dmtool.jobs.kmeans.mappers import map_and_merge
from dmtool.jobs.kmeans.settings import Settings


@dataclass(frozen=True)
class Solution:
    centres: Array
    labels: Stored
    distances: Stored  # Squared.
    total_cost: float
    costs: Sequence[float] = ()  # After each pass.
    converged: bool | None = None


def solve(
    engine: Engine,
    points: Points | SparsePoints,
    largest: float,
    settings: Settings,
    k: int,
    start: Array | None,
) -> Solution:
    converged = None
    if isinstance(points, SparsePoints):
        centres, costs, converged = sparse.fit(engine, points, k, settings.seed, start, settings.max_iter)
        found = assign(engine, points, largest, centres)
        require(
            np.bincount(found.labels.load(), minlength=k).all(),
            f"-k {k} is more than the number of distinct rows",
        )
        return replace(found, costs=[*costs, found.total_cost], converged=converged)
    if settings.method == "hartigan":
        passes, assignment, converged = hartigan.fit(
            engine, points, largest, k, settings.seed, start, settings.max_iter
        )
    else:
        points = replace(
            points, projection=hartigan.choose_projections(points.matrix, largest, k, settings.seed)[0]
        )
        if settings.method == "lloyd":
            passes, assignment, converged = lloyd(engine, points, settings, k, start)
        else:
            assignment = map_and_merge(passes := Passes(engine, points, k), settings, k, start)
        assignment = passes.without_empty_clusters(assignment)
    require(
        assignment.sizes.all(),
        "the rows lie too close together for their squared distances to tell them apart",
    )
    labels, distances, _, _ = passes.found
    return Solution(assignment.centres, labels, distances, assignment.total_cost, passes.costs, converged)


def assign(engine: Engine, points: Points | SparsePoints, largest: float, centres: Array) -> Solution:
    if isinstance(points, SparsePoints):
        return Solution(centres, *sparse.assign(engine, points, centres))
    projection = Projection.around(centres, max(largest, float(np.abs(centres).max())))
    passes = Passes(engine, replace(points, projection=projection), len(centres))
    cost = passes.assign(centres, "Assigning").total_cost
    return Solution(centres, passes.found.labels, passes.found.distances, cost)
