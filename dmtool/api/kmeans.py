"""Representative centres."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dmtool.api.inputs import Paths, numbers, vector_input
from dmtool.api.session import Session, open_session
from dmtool.encoding import Encoded, columns_like, read_encoded
from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.io import Columns
from dmtool.io.vectors import AnyMatrix, Vectors
from dmtool.jobs.kmeans import run
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.output import assignments, centres_table, representatives_table
from dmtool.jobs.kmeans.run import Clusters, Fitting, Summary, Trial
from dmtool.jobs.kmeans.settings import Metric, Settings
from dmtool.options import Options

__all__ = [
    "Clustering", "Clusters", "Fitting", "Model", "Settings", "Summary", "Trial",
    "assign", "assign_in", "assignments", "centres_table", "fit", "fit_in", "representatives_table",
]  # fmt: skip

Rows = Paths | ArrayLike


@dataclass(frozen=True)
class Clustering:
    centres: Array  # In the input's own units. `model.names` has a table's features.
    labels: Array  # -1 for a row that was skipped, or that has no direction.
    squared_distances: Array  # After any scaling. Under cosine, twice the cosine distance.
    cost: float
    model: Model  # Its `to_bytes()` is a file that `assign` and the command line open.
    trials: Sequence[Trial] = ()  # One for each k, if there were several.
    notes: Sequence[str] = ()


def fit(
    rows: Rows, settings: Settings, options: Options = Options(), *, init: Rows | Clustering | None = None,
    weights: ArrayLike | None = None,
) -> Clustering:  # fmt: skip
    """Finds k centres, from scratch or from those of `init`. Of several k, it keeps the one with the best silhouette.

    >>> fit([[0], [2], [10]], Settings(k=2)).cost
    0.6666666666666666
    >>> fit([[0], [4]], Settings(k=1), weights=[3, 1]).centres.tolist()
    [[1.0]]
    """
    with open_session(options, rows, init) as session:
        return _copied(fit_in(session, rows, settings, init, weights))


def assign(
    centres: Rows | Clustering, rows: Rows, options: Options = Options(), *, metric: Metric | None = None,
    weights: ArrayLike | None = None,
) -> Clustering:  # fmt: skip
    """Gives each row to its nearest centre. Given a model or the result of `fit`, it treats rows as `fit` did.

    >>> assign([[0], [10]], [[9], [1]]).labels.tolist()
    [1, 0]
    """
    with open_session(options, centres, rows) as session:
        return _copied(assign_in(session, centres, rows, Settings(metric=metric).metric, weights))


def fit_in(
    session: Session,
    rows: Rows,
    settings: Settings,
    init: Rows | Clustering | None = None,
    weights: ArrayLike | None = None,
) -> Clusters:
    """`fit` on a running session."""
    require(settings.ks or init is not None, "give the number of centres with -k")
    model = None if init is None else _model(session, init)
    return run.fit(session.engine, _read_rows(session, rows, model, weights), settings, model)


def assign_in(
    session: Session,
    centres: Rows | Clustering,
    rows: Rows,
    metric: Metric | None = None,
    weights: ArrayLike | None = None,
) -> Clusters:
    """`assign` on a running session."""
    model = _model(session, centres)
    return run.assign(session.engine, _read_rows(session, rows, model, weights).vectors, model, metric)


def _read_rows(session: Session, rows: Rows, model: Model | None, weights: ArrayLike | None) -> Encoded:
    columns, encoding = Columns.of(session.options), model.encoding if model else None
    if model:
        columns = replace(
            columns_like(session.options, model.schema, encoding),
            first_index=model.space.first_index if model.space else 1,
        )
    try:
        found = read_encoded(
            session.engine,
            vector_input(rows),
            session.options,
            columns,
            encoding,
            not model,
            fills_arrays=False,
        )
    except InputError as error:
        if model and model.has_lost_encoding:
            raise InputError(
                f"the centres have categories or gaps, which need a model: fit with -o NAME.npz ({error})"
            ) from None
        raise
    require(
        found.encoding or not encoding or encoding.is_plain,
        "the centres are of a table with categories, text or gaps, and need one",
    )
    vectors = (
        found.vectors if weights is None else _weighted(session, found.vectors, numbers(weights, "weights"))
    )
    require(vectors.weights is None or vectors.weights.load().any(), "every row has the weight 0")
    return replace(found, vectors=vectors)


def _weighted(session: Session, vectors: Vectors[AnyMatrix], weights: Array) -> Vectors[AnyMatrix]:
    count = len(vectors.matrix) + len(vectors.dropped)
    require(
        weights.shape == (count,), f"there are {count:,} rows, but the weights have the shape {weights.shape}"
    )
    require(np.isfinite(weights).all() and weights.min() >= 0, "a weight is no number from 0 up")
    return replace(
        vectors, weights=session.engine.scratch.store(np.delete(weights, vectors.dropped).astype(float))[0]
    )


def _model(session: Session, centres: Rows | Clustering) -> Model:
    return (
        centres.model
        if isinstance(centres, Clustering)
        else Model.read(session.engine, vector_input(centres))
    )


def _copied(found: Clusters) -> Clustering:
    gaps = found.vectors.dropped - np.arange(len(found.vectors.dropped))
    labels = np.insert(found.solution.labels.load(), gaps, -1)
    distances = np.insert(found.solution.distances.load(), gaps, np.nan)
    return Clustering(
        found.model.centres, labels, distances, found.summary().cost, found.model, found.trials, found.notes()
    )
