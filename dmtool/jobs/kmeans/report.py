"""The charts and the table in the report of a kmeans run."""

import numpy as np
from matplotlib.axes import Axes

from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.space import principal_plane
from dmtool.engine import Array
from dmtool.features.sampling import uniform_rows
from dmtool.jobs.kmeans.output import centre_columns
from dmtool.jobs.kmeans.result import Clusters
from dmtool.report import Page

# These limits keep the page small and legible.
MAX_SCATTERED_POINTS = 3000
MAX_LISTED_CLUSTERS = 40
MAX_LISTED_COLUMNS = 12
HISTOGRAM_BINS = 20

# Clusters take turns at the colours of this map.
COLOUR_MAP = "tab20"
COLOURS = 20


def draw(page: Page, clusters: Clusters) -> None:
    """Draw how the centres were found, how large the clusters are, and where they lie."""
    points = clusters.rows.points
    cost_unit = "mean cosine distance" if points.is_spherical else "mean squared distance"
    row_counts = clusters.row_counts()

    if clusters.trials:
        _draw_trials(page, clusters, cost_unit)
    if clusters.fitting:
        _draw_cost_by_pass(page, clusters, cost_unit)
    _draw_sizes(page, row_counts)
    if isinstance(points, DensePoints):
        _draw_scatter(page, clusters, points)
    _list_centres(page, clusters, row_counts)


def _draw_trials(page: Page, clusters: Clusters, cost_unit: str) -> None:
    kept_k = len(clusters.model.centres)

    def draw_by_k(title: str, caption: str, unit: str, value_by_k: dict[int, float]) -> None:
        with page.chart(title, f"{caption} The dashed line marks the k kept.", "k", unit) as axes:
            axes.plot(list(value_by_k), list(value_by_k.values()), marker="o")
            axes.axvline(kept_k, color="grey", linestyle="--")
            _use_whole_ticks(axes)

    silhouettes = {trial.k: trial.silhouette for trial in clusters.trials if trial.silhouette is not None}
    if silhouettes:
        caption = "Higher means that the clusters stand further apart."
        draw_by_k("Silhouette by k", caption, "silhouette", silhouettes)
    costs = {trial.k: trial.cost for trial in clusters.trials}
    draw_by_k("Cost by k", "It falls as k grows, and less steeply once k is enough.", cost_unit, costs)


def _draw_cost_by_pass(page: Page, clusters: Clusters, cost_unit: str) -> None:
    costs = [clusters.rows.mean_cost(total) for total in clusters.solution.cost_history]
    caption = "The centres have settled when the curve is flat."
    with page.chart("Cost by pass", caption, "pass over all rows", cost_unit) as axes:
        axes.plot(range(1, len(costs) + 1), costs, marker=".")
        _use_whole_ticks(axes)


def _draw_sizes(page: Page, row_counts: Array) -> None:
    """Draw a bar for each cluster, or a histogram if there are too many for that."""
    if len(row_counts) <= MAX_LISTED_CLUSTERS:
        with page.chart("Cluster sizes", "The rows in each cluster.", "cluster", "rows") as axes:
            axes.bar(range(len(row_counts)), row_counts, width=0.7)
            _use_whole_ticks(axes)
    else:
        caption = "Each bar counts the clusters of about one size."
        with page.chart("Cluster sizes", caption, "rows in a cluster", "clusters") as axes:
            axes.hist(row_counts, HISTOGRAM_BINS, rwidth=0.85)


def _draw_scatter(page: Page, clusters: Clusters, points: DensePoints) -> None:
    rows = uniform_rows(len(points), MAX_SCATTERED_POINTS, np.random.default_rng(0))
    sample = points.matrix.take(rows)
    coordinates = principal_plane(sample)
    row_x, row_y = coordinates(sample)
    centre_x, centre_y = coordinates(clusters.solution.centres[:MAX_SCATTERED_POINTS])
    colours = clusters.solution.labels.load()[rows] % COLOURS

    with page.chart(
        "Rows and centres",
        "A sample of the rows, coloured by cluster, in the plane where they vary most. Crosses are centres.",
        "first principal component",
        "second principal component",
        height=4,
    ) as axes:
        axes.scatter(row_x, row_y, c=colours, cmap=COLOUR_MAP, s=7, linewidths=0)
        axes.scatter(centre_x, centre_y, color="black", marker="+", s=30, linewidths=1)


def _list_centres(page: Page, clusters: Clusters, row_counts: Array) -> None:
    """List the centres of the largest clusters, in the columns where they differ most."""
    k, dimensions = clusters.model.centres.shape
    names = list(centre_columns(clusters.model))
    if not names:
        names = ["center"] if dimensions == 1 else [f"column {column + 1}" for column in range(dimensions)]

    listed_clusters = _positions_of_largest(row_counts, MAX_LISTED_CLUSTERS)
    centres = clusters.model.centres[listed_clusters]
    listed_columns = _positions_of_largest(centres.std(axis=0), MAX_LISTED_COLUMNS)

    caption = "In the input's own units."
    if k > MAX_LISTED_CLUSTERS:
        caption += f" These are the largest {len(listed_clusters)} of {k:,} clusters."
    if dimensions > MAX_LISTED_COLUMNS:
        caption += f" Of {dimensions:,} columns, these differ most."

    header = ["cluster", "rows", *(names[column] for column in listed_columns)]
    table = [
        [int(cluster), int(row_counts[cluster]), *centre[listed_columns].tolist()]
        for cluster, centre in zip(listed_clusters, centres, strict=True)
    ]
    page.table("Centres", header, table, caption)


def _positions_of_largest(values: Array, count: int) -> Array:
    """Return the positions of the `count` largest values, in ascending order. The first wins a tie."""
    return np.sort(np.argsort(-values, kind="stable")[:count])


def _use_whole_ticks(axes: Axes) -> None:
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
