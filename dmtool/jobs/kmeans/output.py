"""The tables that a run writes: centres, representatives and each row's cluster."""

import functools
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering.index import CentreIndex
from dmtool.clustering.points import Points
from dmtool.clustering.sparse import SparsePoints
from dmtool.engine import Array, Shared, SparseRows, Stored, spans
from dmtool.io import TASK_ROWS, Records, StringTable, Table
from dmtool.io.formatting import beside
from dmtool.jobs.kmeans.methods import projected
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.run import Clusters

CHUNK_VALUES, MOST_CHUNK_ROWS = 1 << 20, 4096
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
    """The row nearest to each centre, of those that have a weight."""
    engine, rows, centres = clusters.engine, clusters.rows, clusters.solution.centres
    points, k, phase = rows.counting(engine), len(centres), "Finding representatives"
    if isinstance(points, SparsePoints):
        find = partial(_nearest_sparse_rows, points, engine.scratch.share(np.ascontiguousarray(centres.T)))
        nearest = engine.reduce(find, _closer, points.spans(k), phase)[0]
    else:
        blocks = projected(points, rows.largest, centres).blocks(k, k)
        nearest = engine.reduce(
            partial(_nearest_rows, engine.scratch.share(centres)), _closer, blocks, phase
        )[0]
    return nearest if rows.points.weights is None else np.flatnonzero(rows.points.weights.load())[nearest]


def _assignments(
    labels: Stored, distances: Stored, is_spherical: bool, carried: Mapping[str, StringTable], rows: slice
) -> tuple[Table, None]:
    squared = distances[rows].load()
    table = {"cosine_distance": squared / 2} if is_spherical else {"squared_distance": squared}
    columns = {name: texts.load()[rows] for name, texts in carried.items()}
    return beside({"cluster": labels[rows].load(), **table}, columns), None


def _nearest_rows(shared: Shared[Array], block: Points) -> tuple[Array, Array]:
    centres = shared.load()
    points = block.project(centres)

    def by_chunk() -> Iterator[tuple[Array, Array]]:
        for span, rows, _ in block.chunks(min(CHUNK_VALUES // block.dimensions + 1, MOST_CHUNK_ROWS)):
            found = CentreIndex(block.project(rows)).nearest(points, centres, rows.astype(np.float64))
            yield found.labels + np.int64(block.rows.start + span.start), found.distances

    return functools.reduce(_closer, by_chunk())


def _nearest_sparse_rows(points: SparsePoints, columns: Shared[Array], span: slice) -> tuple[Array, Array]:
    def by_run(first: int) -> Iterator[tuple[Array, Array]]:
        for table, _ in points.tables(span, columns.load()):
            yield first + table.argmin(axis=0), table.min(axis=0)
            first += len(table)

    return functools.reduce(_closer, by_run(span.start))


def _closer(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    """Of two rows for each centre, given with their distances."""
    return np.where(second[1] < first[1], second[0], first[0]), np.minimum(first[1], second[1])
