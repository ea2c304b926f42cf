"""The tables that a run writes: the centres, their representatives, their traits, and each row's cluster."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmtool.clustering.distances import FloatTable
from dmtool.engine import Array, SparseRows, Stored, spans
from dmtool.features.kept import KeptColumns
from dmtool.features.matrices import AnyMatrix, AnyRows, load_rows, row_spans
from dmtool.io import TASK_ROWS, Records, Table
from dmtool.io.formats.writing import OutputFormat
from dmtool.io.formatting import beside
from dmtool.io.records import table_of
from dmtool.io.schema import TEXTS
from dmtool.jobs.kmeans.explain import Profile
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.result import Clusters

# With more features than this, a column for each would be unwieldy, so a vector is written as one list. Words and
# categories are the exception, since nothing else would tell which is which.
MAX_NAMED_COLUMNS = 2000

# Finding the representatives costs little for each row, so its tasks are long.
MIN_SEARCHED_ROWS = 1 << 19
MAX_SEARCHED_ROWS = 1 << 21


def centre_columns(model: Model) -> dict[str, Array]:
    """Return the centres as a column for each feature, or nothing if the features cannot be told apart by name."""
    names = model.names or []
    if not _are_usable_names(names, is_limited=not model.pipeline.needs_table):
        return {}
    return dict(zip(names, model.centres.T, strict=True))


def centres_table(model: Model, format: OutputFormat) -> Table:
    """Return the centres as records of this output format, under the features' names if it can show them."""
    if not format.has_column_names:
        return {"center": model.centres}
    named = centre_columns(model)
    if format.has_keyed_records:
        return beside({"cluster": np.arange(len(model.centres)), "center": model.centres}, named)
    return named or {"center": model.centres}


def assignment_records(clusters: Clusters) -> Records:
    """Return a record for each row: its cluster, its distance, and the kept columns or else its id."""
    dataset = clusters.dataset
    carried = dataset.carried
    solution = clusters.solution
    is_cosine = clusters.rows.points.is_spherical
    make = partial(_assignment_table, solution.labels, solution.distances, is_cosine, carried)
    least_rows, most_rows = TASK_ROWS
    tasks = spans(len(dataset.matrix), least_rows, min(most_rows, carried.most_task_rows))
    return Records(make, tasks, dropped=dataset.dropped)


def representatives_table(clusters: Clusters, format: OutputFormat) -> Table:
    """Return each cluster's size and most central row, as records of this output format.

    The rows of a table with a header come as they were: in their own units, with their categories and their gaps.
    """
    dataset = clusters.dataset
    rows = representatives(clusters)
    numbers = clusters.solution.labels.load()[rows].astype(int)
    values = dataset.matrix.take(rows)
    named = _original_columns(clusters.model, values) | dict(
        zip(_text_names(clusters), dataset.texts_of(rows), strict=True)
    )
    # Dense features are also written as one list, in JSON Lines and wherever they have no named columns.
    has_list_of_values = not isinstance(values, SparseRows) and (format.has_keyed_records or not named)
    table = {
        "cluster": numbers,
        "size": clusters.row_counts()[numbers],
        "row": dataset.row_names(rows),
        "values": values if has_list_of_values else None,
    }
    return beside(table, named | dataset.kept.take(rows))


def profiles_table(described: Sequence[Profile]) -> Table:
    """Return a record for each trait of each cluster. A cluster without traits has one record, for its size."""
    records: list[_TraitRecord] = []
    for profile in described:
        for trait in profile.traits:
            records.append(
                _TraitRecord(profile.cluster, profile.size, trait.feature, trait.mean, trait.overall_mean)
            )
        if not profile.traits:
            records.append(_TraitRecord(profile.cluster, profile.size))
    return table_of(records, *_TraitRecord._fields)


class _TraitRecord(NamedTuple):
    cluster: int
    size: int
    feature: str | None = None
    mean: float | None = None
    overall_mean: float | None = None


def representatives(clusters: Clusters) -> Array:
    """Return the position of each cluster's row nearest its centre. A row of weight 0 is never chosen.

    A cluster that has no other rows is left out. Only given or fast centres can leave one so.
    """
    solution = clusters.solution
    k = len(solution.centres)
    find = partial(_nearest_members, solution.labels, solution.distances, clusters.rows.points.weights, k)
    tasks = spans(len(solution.labels), MIN_SEARCHED_ROWS, MAX_SEARCHED_ROWS)
    nearest = clusters.engine.reduce(find, _nearer_members, tasks)
    return nearest.rows[np.isfinite(nearest.distances)]


def distances_to_all_centres(clusters: Clusters) -> Array:
    """Return each row's Euclidean distance to every centre, in the space in which they are compared."""
    points = clusters.rows.points.matrix
    measure = partial(_distances, points, clusters.solution.centres)
    return np.concatenate(list(clusters.engine.map(measure, row_spans(points))))


def _distances(points: AnyMatrix, centres: Array, span: slice) -> Array:
    rows = load_rows(points, span)
    if isinstance(rows, SparseRows):
        sparse = rows.to_scipy(centres.shape[1])
        squared = sparse.power(2).sum(axis=1)[:, None] - 2 * (sparse @ centres.T) + (centres**2).sum(axis=1)
    else:
        squared = FloatTable(centres).distances_from(rows.astype(float))
    return np.sqrt(np.maximum(squared, 0))


def _are_usable_names(names: Sequence[str], is_limited: bool = True) -> bool:
    if is_limited and len(names) > MAX_NAMED_COLUMNS:
        return False
    return 0 < len(set(names)) == len(names)


def _text_names(clusters: Clusters) -> list[str]:
    """Return the name of each column of text. Columns that were embedded are one, which is called `text`."""
    pipeline = clusters.model.pipeline
    if pipeline.encoder is None or pipeline.roles is None:
        return ["text"] * len(clusters.dataset.texts)
    names = pipeline.roles.shown_names
    return [name for name, kind in zip(names, pipeline.encoder.kinds, strict=True) if kind == TEXTS]


def _original_columns(model: Model, values: AnyRows) -> dict[str, Any]:
    """Turn rows of features back into the table's columns, or return nothing if those have no usable names."""
    roles = model.pipeline.roles
    if roles is None or roles.names is None or not _are_usable_names(roles.names):
        return {}
    if model.pipeline.encoder is not None:
        return model.pipeline.encoder.decode(values, roles.names)
    return dict(zip(roles.names, np.asarray(values).T, strict=True))


def _assignment_table(
    labels: Stored, distances: Stored, is_cosine: bool, carried: KeptColumns, rows: slice
) -> tuple[Table, None]:
    """Return the table for some rows. `Records` also expects figures about it, and there are none."""
    table = {"cluster": labels[rows].load()}
    if is_cosine:
        table["cosine_distance"] = distances[rows].load() / 2
    else:
        table["squared_distance"] = distances[rows].load()
    return beside(table, carried.take(rows)), None


class _Members(NamedTuple):
    """One row for each cluster, and its squared distance, which is infinite if the cluster has had no row yet."""

    rows: Array
    distances: Array


def _nearest_members(
    all_labels: Stored, all_distances: Stored, weights: Stored | None, k: int, span: slice
) -> _Members:
    """Return each cluster's nearest row within the span. The first row wins a tie."""
    eligible = np.arange(span.stop - span.start)
    if weights is not None:
        eligible = eligible[weights[span].load() > 0]
    labels = all_labels[span].load()[eligible]
    distances = all_distances[span].load()[eligible]

    least = np.full(k, np.inf)
    np.minimum.at(least, labels, distances)
    is_nearest = distances == least[labels]
    rows = np.full(k, span.stop)
    np.minimum.at(rows, labels[is_nearest], span.start + eligible[is_nearest])
    return _Members(rows, least)


def _nearer_members(first: _Members, second: _Members) -> _Members:
    rows = np.where(second.distances < first.distances, second.rows, first.rows)
    return _Members(rows, np.minimum(first.distances, second.distances))
