"""Fits centres to a dataset's rows, or assigns the rows to given centres."""

from dataclasses import replace

import numpy as np

from dmtool.clustering.assignment import Solution
from dmtool.clustering.driver import AnyPoints, assign_to_centres
from dmtool.clustering.fast.estimate import Unassigned
from dmtool.engine import Engine
from dmtool.errors import require
from dmtool.features.dataset import Dataset
from dmtool.features.pipeline import Pipeline
from dmtool.features.standard_scaling import standardise
from dmtool.features.transformed_numbers import transform_numbers
from dmtool.jobs.kmeans.checks import require_centres_within_limit, require_enough_rows
from dmtool.jobs.kmeans.labels import assign_rows
from dmtool.jobs.kmeans.means import ClusterMeans
from dmtool.jobs.kmeans.methods import FoundCentres, find_centres
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.result import Clusters, Fitting, Trial
from dmtool.jobs.kmeans.rows import PreparedRows, prepare_rows
from dmtool.jobs.kmeans.settings import Metric, Settings
from dmtool.jobs.kmeans.silhouette import mean_silhouette
from dmtool.jobs.kmeans.space import Space, first_index_for, space_for
from dmtool.jobs.kmeans.topics import fit_topics
from dmtool.transform_names import transform_names


def fit(engine: Engine, dataset: Dataset, settings: Settings, init: Model | None = None) -> Clusters:
    """Find centres that keep the mean squared distance from each row to its nearest centre low.

    Each k is fitted by the chosen method, which by default is Hartigan's (Hartigan and Wong, 1979). Of several k, the
    one with the highest silhouette is kept (Rousseeuw, 1987).

    Args:
        engine: Runs the tasks.
        dataset: The rows, with any weights.
        settings: What the user chose. It must give a k unless there is an `init`.
        init: Centres to continue from. Their metric, transforms and any scaling are kept. Unscaled ones may be
            scaled with --scale.

    Returns:
        The model, with each row's cluster in scratch.
    """
    transforms = _transforms_to_apply(settings, init)
    first_index = first_index_for(dataset.matrix, init)
    features = transform_numbers(engine, dataset, transforms, first_index)
    space = space_for(features, first_index, init, settings.metric)
    space = _with_topics_or_scaling(engine, features, space, settings, init, transforms)
    ks = _ks_to_try(settings, init)
    initial_centres = None if init is None else space.centres_of(init)
    require_centres_within_limit(max(ks), space.dimensions, "-k")

    rows = prepare_rows(engine, features, space, settings.method)
    points = rows.points_of_positive_weight(engine)
    require_enough_rows(engine, points, max(ks))

    trials: list[Trial] = []
    if len(ks) == 1:
        found = find_centres(engine, points, settings, ks[0], initial_centres)
    else:
        found, trials = _best_of_several_k(engine, rows, points, settings)
    if isinstance(found, Solution) and len(points) < len(rows.points):
        found = _extend_to_rows_of_zero_weight(engine, rows, found)

    pipeline = Pipeline(dataset.roles, dataset.encoder, space.scaler)
    model = Model(space.scaler.invert(found.centres), pipeline, space.metric, transforms, topics=space.topics)
    fitting = Fitting.of(settings, model, found, trials)
    clusters = Clusters(engine, dataset, rows, model, found, fitting, tuple(trials))
    if not transforms:
        return clusters
    # A mean of logarithms says little to a reader, so transformed centres are shown by their clusters' plain means.
    means = ClusterMeans.of(engine, dataset, first_index, clusters.solution.labels, model.k)
    return replace(clusters, model=replace(model, means=means.to_array()))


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
    first_index = first_index_for(dataset.matrix, model)
    features = transform_numbers(engine, dataset, model.transforms, first_index)
    space = space_for(features, first_index, model, metric)
    rows = prepare_rows(engine, features, space)
    solution = assign_rows(engine, rows, space.centres_of(model))
    return Clusters(engine, dataset, rows, model, solution)


def _transforms_to_apply(settings: Settings, init: Model | None) -> tuple[str, ...]:
    """Return the names of the transforms. Initial centres allow only their own."""
    transforms = transform_names(settings.transform)
    if init is None:
        return transforms
    fitted_with = f"--transform {','.join(init.transforms)}" if init.transforms else "no --transform"
    require(transforms in ((), init.transforms), f"the centres were fitted with {fitted_with}")
    return init.transforms


def _with_topics_or_scaling(
    engine: Engine,
    features: Dataset,
    space: Space,
    settings: Settings,
    init: Model | None,
    transforms: tuple[str, ...],
) -> Space:
    """Fit the topics of words, or the scaling of numbers, where they are wanted and `init` has not settled them."""
    encoder = features.encoder
    if encoder is not None and encoder.has_only_words:
        if init is None and space.is_spherical:
            return replace(space, topics=fit_topics(features, settings.components, settings.seed))
        return space

    if space.is_scaled:
        require(settings.scale is not False, "the centres were fitted with --scale")
        return space
    # Numbers beside categories have no unit in common with them.
    is_mixed = encoder is not None and encoder.has_terms and encoder.number_count > 0
    should_scale = (is_mixed and init is None) if settings.scale is None else settings.scale
    if not should_scale:
        return space
    scaler = standardise(engine, features, space.dimensions, space.scaler.first_index, transforms)
    return replace(space, scaler=scaler)


def _ks_to_try(settings: Settings, init: Model | None) -> list[int]:
    """Return the numbers of centres to fit. Initial centres allow only their own."""
    if init is None:
        return settings.ks
    k = init.k
    given = ",".join(map(str, settings.ks))
    require(settings.ks in ([], [k]), f"--init has {k} centres, but -k is {given}")
    return [k]


def _best_of_several_k(
    engine: Engine, rows: PreparedRows, points: AnyPoints, settings: Settings
) -> tuple[FoundCentres, list[Trial]]:
    """Fit each k, and return the centres with the highest silhouette and all the trials. The least k wins a tie."""
    trials = []
    best: FoundCentres | None = None
    best_score = -np.inf
    for k in settings.ks:
        found = find_centres(engine, points, settings, k)
        solution = found if isinstance(found, Solution) else assign_to_centres(engine, points, found.centres)
        silhouette = mean_silhouette(engine, points, solution.labels.load(), k, settings.seed)
        trials.append(Trial(k, rows.mean_cost(solution.total_cost), silhouette))
        if isinstance(found, Unassigned):
            solution.discard()
            found = Unassigned(found.centres, solution.total_cost, is_estimate=False)

        score = -np.inf if silhouette is None else silhouette
        loser: FoundCentres | None = found
        if best is None or score > best_score:
            loser = best
            best = found
            best_score = score
        if isinstance(loser, Solution):
            loser.discard()
    assert best is not None
    return best, trials


def _extend_to_rows_of_zero_weight(engine: Engine, rows: PreparedRows, fitted: Solution) -> Solution:
    """Assign all the rows to centres that were fitted to only some of them."""
    fitted.discard()
    solution = assign_rows(engine, rows, fitted.centres)
    return replace(solution, cost_history=fitted.cost_history, converged=fitted.converged)
