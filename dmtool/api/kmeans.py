"""k-means: find representative centres of many vectors, and give rows to them."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from numbers import Integral

from numpy.typing import ArrayLike

from dmtool.api.arrays import answers_in_place, are_features
from dmtool.api.inputs import Path, Paths, collected, numbers, vector_input
from dmtool.api.kmeans_results import Clustering, Explanation, Score, clustering_of
from dmtool.api.new_rows import as_new_rows
from dmtool.api.outputs import open_writer
from dmtool.api.session import TABLE_OPTIONS, Session, session_for
from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.features.dataset import Dataset
from dmtool.features.read import Examples, read_dataset
from dmtool.features.read import files_read as files_read
from dmtool.io import RecordWriter
from dmtool.jobs.kmeans import run
from dmtool.jobs.kmeans.explain import Profile, Trait, profiles
from dmtool.jobs.kmeans.in_memory import cheap_labeller
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.output import centres_table, distances_to_all_centres
from dmtool.jobs.kmeans.result import Fitting as Fitting
from dmtool.jobs.kmeans.result import Summary as Summary
from dmtool.jobs.kmeans.result import Trial
from dmtool.jobs.kmeans.settings import DEFAULT_TOP, Metric, Settings
from dmtool.options import Options
from dmtool.outcome import Outcome

# These are what users call or get back. The names that are imported `as` themselves are for the command line.
__all__ = [
    "Clustering",
    "Explanation",
    "Model",
    "Profile",
    "Score",
    "Settings",
    "Trait",
    "Trial",
    "assign",
    "distances",
    "explain",
    "fit",
    "load",
    "predict",
    "save",
    "score",
]


def __dir__() -> list[str]:
    return __all__


Rows = Paths | ArrayLike

_SCORING_OPTIONS = (*TABLE_OPTIONS, "weight_column")
_ASSIGNING_OPTIONS = (*_SCORING_OPTIONS, "keep_columns")


Centres = Rows | Clustering | Model


def fit(
    rows: Rows,
    settings: Settings | int | Sequence[int] = Settings(),
    options: Options = Options(),
    *,
    init: Centres | None = None,
    weights: ArrayLike | None = None,
    output: Path | RecordWriter | None = None,
    session: Session | None = None,
) -> Clustering:
    """Find k centres. Of several k, keep the one with the best silhouette.

    Args:
        rows: Paths, a data frame, an array or a SciPy sparse matrix, with a row for each vector.
        settings: The number of centres, and how to find them. A number, or several, stands for k.
        options: Where to run, and how to read the rows.
        init: Centres to continue from, in any form that `assign` takes. They settle k.
        weights: How much each row counts. A weight of 3 is like three copies.
        output: Where to write the centres as a table, if anywhere.
        session: A running session to use, in place of a new one.

    Returns:
        The centres, and each row's cluster.

    >>> fit([[0], [2], [10]], Settings(k=2)).cost
    0.6666666666666666
    >>> fit([[0], [4]], Settings(k=1), weights=[3, 1]).centres.tolist()
    [[1.0]]
    """
    if not isinstance(settings, Settings):
        require(
            isinstance(settings, Integral | range | list | tuple),
            f"expected k or kmeans.Settings, not {settings!r}",
        )
        settings = Settings(k=settings)
    require(settings.ks or init is not None, "give the number of centres with -k")
    with (
        open_writer(output, [rows, init], options, files_read) as writer,
        _session_with(init, rows, options, session, _ASSIGNING_OPTIONS) as running,
    ):
        initial_model = None if init is None else _as_model(running, init)
        rows = collected(rows)  # The result reads the ids too, and a lazy frame should be computed once.
        dataset = _read_rows(running, rows, initial_model, weights)
        clusters = run.fit(running.engine, dataset, settings, initial_model)

        notes = clusters.notes()
        if writer is not None:
            writer.write(centres_table(clusters.model, writer.format))
            if not clusters.model.is_plain:
                notes.append(
                    "A table of centres lacks their metric, scaling and encoding; for `assign`, save -o NAME.npz."
                )
        return clustering_of(clusters, rows, notes, keeps_session=session is not None)


def assign(
    centres: Centres,
    rows: Rows,
    options: Options = Options(),
    *,
    metric: Metric | None = None,
    weights: ArrayLike | None = None,
    session: Session | None = None,
) -> Clustering:
    """Give each row to its nearest centre.

    Args:
        centres: A k × d array, or a file of centres. Given a model, its file or the result of `fit`, the rows are
            read, scaled and compared as they were in `fit`.
        rows: Paths, a data frame, an array or a SciPy sparse matrix, with a row for each vector.
        options: Where to run, and how to read the rows.
        metric: How to compare rows with centres that do not say. The default is "euclidean".
        weights: How much each row counts in the cost.
        session: A running session to use, in place of a new one.

    Returns:
        The same centres, and each row's cluster.

    >>> assign([[0], [10]], [[9], [1]]).labels.tolist()
    [1, 0]
    """
    metric = Settings(metric=metric).metric  # This refuses an unknown metric.
    with _session_with(centres, rows, options, session, _ASSIGNING_OPTIONS) as running:
        model = _as_model(running, centres)
        new_rows = as_new_rows(collected(rows), model.pipeline)
        dataset = _read_rows(running, new_rows, model, weights)
        clusters = run.assign(running.engine, dataset, model, metric)
        return clustering_of(clusters, new_rows, clusters.notes(), keeps_session=session is not None)


def predict(
    centres: Centres, rows: Rows, options: Options = Options(), *, session: Session | None = None
) -> Array:
    """Return only each row's cluster, which for an array is much quicker than `assign`. The arguments are the same.

    >>> import numpy as np
    >>> predict(fit([[0, 0], [1, 0], [9, 9]], 2), np.array([[0, 1], [1, 1]])).std().item()
    0.0
    """
    model = centres.model if isinstance(centres, Clustering) else centres
    if isinstance(model, Model) and session is None:
        data = as_new_rows(rows, model.pipeline)
        if are_features(data, model.pipeline, options) and (labeller := cheap_labeller(model, len(data))):
            labels = answers_in_place(labeller, data, options.workers)
            if labels is not None:
                return labels
    return assign(centres, rows, options, session=session).labels


def distances(
    centres: Centres, rows: Rows, options: Options = Options(), *, session: Session | None = None
) -> Array:
    """Return each row's distance to every centre, after any scaling. The arguments are `assign`'s.

    >>> distances([[0, 0], [3, 0]], [[0, 4]]).tolist()
    [[4.0, 5.0]]
    """
    with _session_with(centres, rows, options, session, TABLE_OPTIONS) as running:
        require(not running.options.skip_bad, "skip_bad would put the distances out of line with the rows")
        return distances_to_all_centres(assign(centres, rows, session=running).stored_clusters)


def save(model: Model | Clustering, path: Path) -> None:
    """Write the model as the command line does for a name that ends in .npz."""
    (model.model if isinstance(model, Clustering) else model).save(path)


def load(path: Path) -> Model:
    """Open a model, or any file of centres."""
    with session_for(None, Options(workers=1)) as session:
        return _as_model(session, path)


def score(
    centres: Centres,
    rows: Rows,
    options: Options = Options(),
    *,
    metric: Metric | None = None,
    weights: ArrayLike | None = None,
    session: Session | None = None,
) -> Score:
    """Return the cost of the centres on these rows, and load no result for each row. The arguments are `assign`'s.

    >>> score([[0], [10]], [[9], [3]]).cost
    5.0
    """
    with _session_with(centres, rows, options, session, _SCORING_OPTIONS) as running:
        assigned = assign(centres, rows, metric=metric, weights=weights, session=running)
    return Score(assigned.cost, _lasting(assigned.outcome, session))


def explain(
    centres: Centres,
    rows: Rows,
    options: Options = Options(),
    *,
    top: int = DEFAULT_TOP,
    metric: Metric | None = None,
    weights: ArrayLike | None = None,
    session: Session | None = None,
) -> Explanation:
    """Say which `top` features set each cluster apart from all these rows. The other arguments are `assign`'s.

    >>> (trait,) = explain([[0, 5], [10, 5]], [[1, 5], [9, 5]]).clusters[0].traits
    >>> trait.feature, trait.mean, trait.overall_mean
    ('column 1', 1.0, 5.0)
    """
    require(top >= 1, "--top must be at least 1")
    with _session_with(centres, rows, options, session, _SCORING_OPTIONS) as running:
        assigned = assign(centres, rows, metric=metric, weights=weights, session=running)
        described = profiles(assigned.stored_clusters, top)
    return Explanation(described, _lasting(assigned.outcome, session))


def _session_with(
    centres: Centres | None, rows: Rows, options: Options, session: Session | None, takes: Collection[str]
) -> AbstractContextManager[Session]:
    """Return the session of a call, as `session_for` does."""
    model = centres.model if isinstance(centres, Clustering) else centres
    has_source = isinstance(model, Model) and model.pipeline.has_source
    return session_for(session, options, centres, rows, takes=takes, has_light_rows=not has_source)


def _lasting(outcome: Outcome, callers_session: Session | None) -> Outcome:
    """Return the outcome without its report, unless the caller has a session in which that can still be drawn."""
    return outcome if callers_session else replace(outcome, draw=None)


def _as_model(session: Session, centres: Centres) -> Model:
    if isinstance(centres, Clustering):
        return centres.model
    if isinstance(centres, Model):
        return centres
    return Model.read(session.engine, vector_input(centres))


def _read_rows(session: Session, rows: Rows, model: Model | None, weights: ArrayLike | None) -> Dataset:
    """Read the rows as features. Given a model, they are read in the same way as its training rows."""
    weights = None if weights is None else numbers(weights, "weights")
    # Gaps in a table are filled, but a NaN in an array makes its row a bad record.
    examples = Examples(
        vector_input(rows),
        session.options,
        weights=weights,
        fills_arrays=False,
        takes_documents=True,
        content_words_only=True,
    )
    if model is None:
        return read_dataset(session.engine, examples)

    try:
        dataset = read_dataset(session.engine, examples, model.pipeline)
    except InputError as error:
        if not model.has_lost_encoder:
            raise
        raise InputError(
            f"the centres have categories or gaps, which need a model: fit with -o NAME.npz ({error})"
        ) from None
    if model.pipeline.needs_table:
        require(
            dataset.encoder is not None,
            "the centres are of a table with categories, text or gaps, and need one",
        )
    return dataset
