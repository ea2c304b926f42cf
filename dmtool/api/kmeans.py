"""Representative centres."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dmtool.api.session import Paths, Session, open_session, vector_input
from dmtool.engine import Array, Matrix
from dmtool.errors import require
from dmtool.io import Columns, Selection
from dmtool.io.vectors import Vectors, read_vectors
from dmtool.jobs.kmeans import run
from dmtool.jobs.kmeans.centres import centres_npy, centres_table, read_centres
from dmtool.jobs.kmeans.run import Clusters, Fitting, Summary
from dmtool.jobs.kmeans.settings import Settings
from dmtool.options import Options

__all__ = [
    "Clustering", "Clusters", "Fitting", "Settings", "Summary",
    "assign", "assign_in", "centres_npy", "centres_table", "fit", "fit_in",
]  # fmt: skip

Rows = Paths | ArrayLike


@dataclass(frozen=True)
class Clustering:
    centres: Array
    labels: Array  # -1 for a row that was skipped.
    squared_distances: Array
    cost: float
    schema: Selection | None = None  # The columns that the centres stand for.


def fit(
    rows: Rows, settings: Settings, options: Options = Options(), *, init: Rows | None = None
) -> Clustering:
    """Finds k centres, from scratch or from those of `init`.

    >>> fit([[0], [2], [10]], Settings(k=2)).cost
    0.6666666666666666
    """
    with open_session(options, rows, init) as session:
        return _copied(fit_in(session, rows, settings, init))


def assign(centres: Rows | Clustering, rows: Rows, options: Options = Options()) -> Clustering:
    """Gives each row to its nearest centre. Given the result of `fit`, it matches a table's columns by name.

    >>> assign([[0], [10]], [[9], [1]]).labels.tolist()
    [1, 0]
    """
    with open_session(options, centres, rows) as session:
        return _copied(assign_in(session, centres, rows))


def fit_in(session: Session, rows: Rows, settings: Settings, init: Rows | None = None) -> Clusters:
    require(settings.k or init is not None, "give the number of centres with -k")
    start, known = (None, None) if init is None else _centres(session, init)
    return run.fit(session.engine, _read_rows(session, rows, known), settings, start)


def assign_in(session: Session, centres: Rows | Clustering, rows: Rows) -> Clusters:
    given, known = _centres(session, centres)
    return run.assign(session.engine, _read_rows(session, rows, known), given)


def _read_rows(session: Session, rows: Rows, known: Selection | None) -> Vectors[Matrix]:
    columns = replace(Columns.of(session.options), known=known)
    return read_vectors(session.engine, vector_input(rows), session.options, columns)


def _centres(session: Session, centres: "Rows | Clustering") -> tuple[Array, Selection | None]:
    if isinstance(centres, Clustering):
        return centres.centres, centres.schema
    return read_centres(session.engine, vector_input(centres))


def _copied(found: Clusters) -> Clustering:
    gaps = found.vectors.dropped - np.arange(len(found.vectors.dropped))
    labels = np.insert(found.passes.labels.load(), gaps, -1)
    distances = np.insert(found.passes.distances.load(), gaps, np.nan)
    return Clustering(
        found.assignment.centres, labels, distances, found.summary().cost, found.vectors.selection
    )
