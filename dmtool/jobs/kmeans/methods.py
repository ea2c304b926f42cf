"""Finds the centres for one k, by the method that the user chose."""

from dataclasses import replace

from dmtool.clustering.assignment import Solution
from dmtool.clustering.dense.choose_projection import choose_projections
from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.driver import AnyPoints, fit_centres
from dmtool.clustering.fast.estimate import Unassigned, fit_quickly
from dmtool.engine import Array, Engine
from dmtool.errors import require
from dmtool.jobs.kmeans.lloyd import lloyd
from dmtool.jobs.kmeans.mappers import map_and_merge
from dmtool.jobs.kmeans.settings import Settings

# What a search gives: centres with each row's cluster, or only centres and a cost if it was a fast one.
FoundCentres = Solution | Unassigned


def find_centres(
    engine: Engine, points: AnyPoints, settings: Settings, k: int, initial_centres: Array | None = None
) -> FoundCentres:
    """Return k centres, none of them empty, with each row's cluster. Only the default method takes sparse points.

    Fast centres come without the rows' clusters.
    """
    if settings.effort == "fast":
        require(initial_centres is None, "--effort fast finds its own first centres; leave out --init")
        if unassigned := fit_quickly(engine, points, k, settings.seed):
            return unassigned

    if settings.method == "hartigan":
        solution = fit_centres(engine, points, k, settings.seed, initial_centres, settings.max_iter)
    else:
        assert isinstance(points, DensePoints)
        projections = choose_projections(points, k, settings.seed, initial_centres)
        projected = replace(points, projection=projections.full)
        method = lloyd if settings.method == "lloyd" else map_and_merge
        solution = method(engine, projected, settings, k, initial_centres)

    if isinstance(points, DensePoints):
        # Dense rows were counted beforehand, so enough of them are distinct.
        cause = "the rows lie too close together for their squared distances to tell them apart"
    else:
        cause = f"-k {k} is more than the number of distinct rows"
    require(not solution.has_empty_cluster, cause)
    return solution
