"""Fits centres to a dataset's rows, or assigns the rows to given centres."""

from dataclasses import replace

import numpy as np

from dmtool.clustering.assignment import Solution
from dmtool.clustering.driver import AnyPoints, assign_to_centres
from dmtool.engine import Array, Engine, Stored
from dmtool.errors import require
from dmtool.features.dataset import Dataset
from dmtool.features.pipeline import Pipeline
from dmtool.features.standard_scaling import standardise
from dmtool.jobs.kmeans.checks import require_centres_within_limit, require_enough_rows
from dmtool.jobs.kmeans.methods import find_centres
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.result import NO_CLUSTER, Clusters, Fitting, Trial
from dmtool.jobs.kmeans.rows import PreparedRows, prepare_rows
from dmtool.jobs.kmeans.settings import Metric, Settings
from dmtool.jobs.kmeans.silhouette import mean_silhouette
from dmtool.jobs.kmeans.space import Space, space_for

# A row without a direction is reported to lie at a right angle to the centres, which have length 1.
SQUARED_DISTANCE_AT_RIGHT_ANGLE = 2


def fit(engine: Engine, dataset: Dataset, settings: Settings, init: Model | None = None) -> Clusters:
    """Find centres that keep the mean squared distance from each row to its nearest centre low.

    Each k is fitted by the chosen method, which by default is Hartigan's (Hartigan and Wong, 1979). Of several k, the
    one with the highest silhouette is kept (Rousseeuw, 1987).

    Args:
        engine: Runs the tasks.
        dataset: The rows, with any weights.
        settings: What the user chose. It must give a k unless there is an `init`.
        init: Centres to continue from. Their metric and scaling are kept.

    Returns:
        The model, with each row's cluster in scratch.
    """
    space = _space_to_fit_in(engine, dataset, settings, init)
    ks = _ks_to_try(settings, init)
    initial_centres = None if init is None else space.centres_of(init)
    require_centres_within_limit(max(ks), space.dimensions, "-k")

    rows = prepare_rows(engine, dataset, space, settings.method)
    points = rows.points_of_positive_weight(engine)
    require_enough_rows(engine, points, max(ks))

    trials: list[Trial] = []
    if len(ks) == 1:
        solution = find_centres(engine, points, settings, ks[0], initial_centres)
    else:
        solution, trials = _best_of_several_k(engine, rows, points, settings)
    if len(points) < len(rows.points):
        solution = _extend_to_rows_of_zero_weight(engine, rows, solution)

    pipeline = Pipeline(dataset.roles, dataset.encoder, space.scaler)
    model = Model(space.scaler.invert(solution.centres), pipeline, space.metric)
    fitting = Fitting.of(settings, space, solution, trials)
    return Clusters(engine, dataset, rows, model, solution, fitting, tuple(trials))


def assign(engine: Engine, dataset: Dataset, model: Model, metric: Metric | None = None) -> Clusters:
    """Give each row to the model's nearest centre, after scaling it as the model's own rows were scaled.

    Args:
        engine: Runs the tasks.
        dataset: The rows, read with the model's pipeline.
        model: The centres.
        metric: How to compare rows, if the model does not say. It must not contradict the model.

    Returns:
        The same model, with each row's cluster in scratch.
    """
    space = space_for(dataset.matrix, model, metric)
    rows = prepare_rows(engine, dataset, space)
    solution = _assign_rows(engine, rows, space.centres_of(model))
    return Clusters(engine, dataset, rows, model, solution)


def _space_to_fit_in(engine: Engine, dataset: Dataset, settings: Settings, init: Model | None) -> Space:
    """Return the metric and the scaling. Under --scale, a scaler is fitted unless `init` brings one."""
    space = space_for(dataset.matrix, init, settings.metric)
    if settings.scale and not space.is_scaled:
        scaler = standardise(engine, dataset, space.dimensions, space.scaler.first_index)
        return replace(space, scaler=scaler)
    return space


def _ks_to_try(settings: Settings, init: Model | None) -> list[int]:
    """Return the numbers of centres to fit. Initial centres allow only their own."""
    if init is None:
        return settings.ks
    k = len(init.centres)
    given = ",".join(map(str, settings.ks))
    require(settings.ks in ([], [k]), f"--init has {k} centres, but -k is {given}")
    return [k]


def _best_of_several_k(
    engine: Engine, rows: PreparedRows, points: AnyPoints, settings: Settings
) -> tuple[Solution, list[Trial]]:
    """Fit each k, and return the solution with the highest silhouette and all the trials. The least k wins a tie."""
    trials = []
    best = None
    best_score = -np.inf
    for k in settings.ks:
        solution = find_centres(engine, points, settings, k)
        silhouette = mean_silhouette(engine, points, solution.labels.load(), k, settings.seed)
        trials.append(Trial(k, rows.mean_cost(solution.total_cost), silhouette))

        score = -np.inf if silhouette is None else silhouette
        if best is not None and score <= best_score:
            solution.discard()
            continue
        if best is not None:
            best.discard()
        best = solution
        best_score = score
    assert best is not None
    return best, trials


def _extend_to_rows_of_zero_weight(engine: Engine, rows: PreparedRows, fitted: Solution) -> Solution:
    """Assign all the rows to centres that were fitted to only some of them."""
    fitted.discard()
    solution = _assign_rows(engine, rows, fitted.centres)
    return replace(solution, cost_history=fitted.cost_history, converged=fitted.converged)


def _assign_rows(engine: Engine, rows: PreparedRows, centres: Array) -> Solution:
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
