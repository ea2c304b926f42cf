"""Representative centres."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from dmtool.api.calls import Call, Options, Paths, calling
from dmtool.formats.columns import Columns
from dmtool.formats.vectors.read import Vectors, read_vectors
from dmtool.jobs.kmeans import clusters
from dmtool.jobs.kmeans.settings import Settings
from dmtool.storage import Array, Matrix

__all__ = ["Clustering", "Settings", "assign", "fit"]


@dataclass(frozen=True)
class Clustering:
    centres: Array
    labels: Array  # -1 for a row that was skipped.
    squared_distances: Array
    cost: float


def fit(
    rows: Paths | ArrayLike,
    settings: Settings,
    options: Options = Options(),
    *,
    init: Paths | ArrayLike | None = None,
) -> Clustering:
    with calling(options, rows, init) as call:
        start, vectors = (
            (None, read_vectors(call.engine, call.inputs(rows), call.columns))
            if init is None
            else _read(call, init, rows)
        )
        return _kept(clusters.fit(call.engine, vectors, settings, start))


def assign(centres: Paths | ArrayLike, rows: Paths | ArrayLike, options: Options = Options()) -> Clustering:
    with calling(options, centres, rows) as call:
        given, vectors = _read(call, centres, rows)
        return _kept(clusters.assign(call.engine, vectors, given))


def _read(call: Call, centres: Paths | ArrayLike, rows: Paths | ArrayLike) -> tuple[Array, Vectors[Matrix]]:
    given = read_vectors(call.engine, Call(call.engine, Options()).inputs(centres), Columns())
    vectors = read_vectors(call.engine, call.inputs(rows), replace(call.columns, names=given.names))
    return given.matrix.load().astype(float), vectors


def _kept(found: clusters.Clusters) -> Clustering:
    """Copied out of scratch, which ends with the call."""
    gaps = found.vectors.dropped - np.arange(len(found.vectors.dropped))
    labels = np.insert(found.passes.labels.load(), gaps, -1)
    distances = np.insert(found.passes.distances.load(), gaps, np.nan)
    return Clustering(found.survey.centres, labels, distances, found.summary().cost)
