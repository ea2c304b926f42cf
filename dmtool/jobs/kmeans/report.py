"""The charts of a kmeans run."""

import numpy as np

from dmtool.clustering.points import Points
from dmtool.clustering.sampling import uniform_rows
from dmtool.clustering.space import principal_plane
from dmtool.engine import Array
from dmtool.jobs.kmeans.output import centres_table
from dmtool.jobs.kmeans.run import Clusters
from dmtool.report import Page

SCATTER_ROWS = 3000
MOST_LISTED, MOST_COLUMNS = 40, 12


def draw(page: Page, clusters: Clusters) -> None:
    solution, points = clusters.solution, clusters.rows.points
    cost = "mean cosine distance" if points.is_spherical else "mean squared distance"
    for field, unit, caption in (
        ("silhouette", "silhouette", "Higher means that the clusters stand further apart."),
        ("cost", cost, "It falls as k grows, and less steeply once k is enough."),
    ):
        if curve := {t.k: value for t in clusters.trials if (value := getattr(t, field)) is not None}:
            with page.chart(
                f"{field.capitalize()} by k", f"{caption} The dashed line marks the k kept.", "k", unit
            ) as axes:
                axes.plot(list(curve), list(curve.values()), marker="o")
                axes.axvline(len(solution.centres), color="grey", linestyle="--")
                axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if clusters.fitting:
        with page.chart(
            "Cost by pass", "The centres have settled when the curve is flat.", "pass over all rows", cost
        ) as axes:
            axes.plot(
                range(1, len(solution.costs) + 1),
                list(map(clusters.rows.mean_cost, solution.costs)),
                marker=".",
            )
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if len(sizes := clusters.sizes()) <= MOST_LISTED:
        with page.chart("Cluster sizes", "The rows in each cluster.", "cluster", "rows") as axes:
            axes.bar(range(len(sizes)), sizes, width=0.7)
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    else:
        with page.chart(
            "Cluster sizes",
            "Each bar counts the clusters of about one size.",
            "rows in a cluster",
            "clusters",
        ) as axes:
            axes.hist(sizes, 20, rwidth=0.85)
    if isinstance(points, Points):
        with page.chart(
            "Rows and centres",
            "A sample of the rows, coloured by cluster, in the plane where they vary most. Crosses are centres.",
            "first principal component",
            "second principal component",
            4,
        ) as axes:
            rows = uniform_rows(len(points), SCATTER_ROWS, np.random.default_rng(0))
            plane = principal_plane(sample := points.matrix.take(rows))
            (x, y), (centre_x, centre_y) = plane(sample), plane(solution.centres[:SCATTER_ROWS])
            axes.scatter(x, y, c=solution.labels.load()[rows] % 20, cmap="tab20", s=7, linewidths=0)
            axes.scatter(centre_x, centre_y, color="black", marker="+", s=30, linewidths=1)
    _list_centres(page, clusters, sizes)


def _list_centres(page: Page, clusters: Clusters, sizes: Array) -> None:
    table = centres_table(clusters.model, "csv")
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_LISTED])
    centres = np.column_stack([np.asarray(column)[largest] for column in table.values()])
    names = (
        list(table)
        if len(table) == centres.shape[1]
        else [f"column {n + 1}" for n in range(centres.shape[1])]
    )
    columns = np.sort(np.argsort(-centres.std(axis=0), kind="stable")[:MOST_COLUMNS])
    caption = "In the input's own units."
    caption += f" These are the largest {len(largest)} of {len(sizes):,} clusters." * (
        len(sizes) > MOST_LISTED
    )
    caption += f" Of {len(names):,} columns, these differ most." * (len(names) > MOST_COLUMNS)
    rows = zip(largest.tolist(), sizes[largest].tolist(), *centres[:, columns].T.tolist(), strict=True)
    page.table("Centres", ["cluster", "rows", *(names[column] for column in columns)], list(rows), caption)
