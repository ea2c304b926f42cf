"""The tables that a run writes: centres, representatives and each row's cluster."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, SparseRows, Stored, spans
from dmtool.io import TASK_ROWS, Records, StringTable, Table
from dmtool.io.formatting import beside
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.run import Clusters

MEMBER_ROWS = 1 << 19, 1 << 21
MOST_NAMES = 2000  # Wider centres are written as one list.


def centres_table(model: Model, format: str) -> Table:
    """A format that has names gets the features'."""
    names = model.names or ()
    is_named = len(set(names)) == len(names) <= MOST_NAMES
    named = dict(zip(names, model.centres.T, strict=False)) if is_named and format != "tsv" else {}
    if format == "jsonl":
        return beside({"cluster": np.arange(len(model.centres)), "center": model.centres}, named)
    return named or {"center": model.centres}


def assignments(clusters: Clusters) -> Records:
    """Each row's cluster and distance, as records."""
    vectors, solution = clusters.vectors, clusters.solution
    carried = vectors.kept or ({"id": vectors.ids} if vectors.ids else {})
    make = partial(
        _assignments, solution.labels, solution.distances, clusters.rows.points.is_spherical, carried
    )
    return Records(make, spans(len(vectors.matrix), *TASK_ROWS), dropped=vectors.dropped)


def representatives_table(clusters: Clusters, format: str) -> Table:
    """A named table's rows come as they were: in their own units, with their categories and their gaps."""
    vectors, model, rows = clusters.vectors, clusters.model, representatives(clusters)
    values, names = vectors.matrix.take(rows), model.schema and model.schema.names
    named: dict[str, Any] = {}
    if names and len(set(names)) == len(names) <= MOST_NAMES:
        named = (
            model.encoding.decode(values, names)
            if model.encoding
            else dict(zip(names, np.asarray(values).T, strict=True))
        )
    is_listed = not isinstance(values, SparseRows) and (format == "jsonl" or not named)
    table = {
        "cluster": np.arange(len(rows)),
        "size": clusters.sizes(),
        "row": vectors.row_names(rows),
        "values": values if is_listed else None,
    }
    return beside(table, named | {name: texts.load()[rows] for name, texts in vectors.kept.items()})


def representatives(clusters: Clusters) -> Array:
    """Each cluster's member that is nearest to its centre, of those that have a weight."""
    solution, weights, k = clusters.solution, clusters.rows.points.weights, len(clusters.model.centres)
    find = partial(_nearest_members, solution.labels, solution.distances, weights, k)
    return clusters.engine.reduce(find, _closer, spans(len(solution.labels), *MEMBER_ROWS))[0]


def _assignments(
    labels: Stored, distances: Stored, is_spherical: bool, carried: Mapping[str, StringTable], rows: slice
) -> tuple[Table, None]:
    squared = distances[rows].load()
    table = {"cosine_distance": squared / 2} if is_spherical else {"squared_distance": squared}
    columns = {name: texts.load()[rows] for name, texts in carried.items()}
    return beside({"cluster": labels[rows].load(), **table}, columns), None


def _nearest_members(
    labels: Stored, distances: Stored, weights: Stored | None, k: int, span: slice
) -> tuple[Array, Array]:
    rows = np.flatnonzero(weights[span].load()) if weights else np.arange(span.stop - span.start)
    own, squared, least = labels[span].load()[rows], distances[span].load()[rows], np.full(k, np.inf)
    np.minimum.at(least, own, squared)
    nearest, is_least = np.full(k, span.stop), squared == least[own]
    np.minimum.at(nearest, own[is_least], span.start + rows[is_least])
    return nearest, least


def _closer(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    """Of two rows for each centre, given with their distances."""
    return np.where(second[1] < first[1], second[0], first[0]), np.minimum(first[1], second[1])
