"""The charts of a kmeans run."""

import numpy as np

from dmtool.clustering.points import Points
from dmtool.clustering.sampling import uniform_rows
from dmtool.clustering.space import principal_plane
from dmtool.jobs.kmeans.run import Clusters
from dmtool.report import Page

SCATTER_ROWS = 3000


def draw(page: Page, clusters: Clusters) -> None:
    solution, points = clusters.solution, clusters.rows.points
    cost = "mean cosine distance" if points.is_spherical else "mean squared distance"
    for title, unit, field in (("Silhouette by k", "silhouette", "silhouette"), ("Cost by k", cost, "cost")):
        if curve := {t.k: value for t in clusters.trials if (value := getattr(t, field)) is not None}:
            with page.chart(title, "k (the dashed line marks the one kept)", unit) as axes:
                axes.plot(list(curve), list(curve.values()), marker="o")
                axes.axvline(len(solution.centres), color="grey", linestyle="--")
                axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if clusters.fitting:
        with page.chart("Cost by pass", "pass over all rows", cost) as axes:
            axes.plot(
                range(1, len(solution.costs) + 1),
                list(map(clusters.rows.mean_cost, solution.costs)),
                marker=".",
            )
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    with page.chart("Cluster sizes", "clusters, largest first", "rows") as axes:
        axes.stairs(np.sort(clusters.sizes())[::-1], fill=True)
    if isinstance(points, Points):
        with page.chart(
            "A sample of the rows, and the centres", "first principal component", "second", 6
        ) as axes:
            rows = uniform_rows(len(points), SCATTER_ROWS, np.random.default_rng(0))
            plane = principal_plane(sample := points.matrix.take(rows))
            (x, y), (centre_x, centre_y) = plane(sample), plane(solution.centres[:SCATTER_ROWS])
            axes.scatter(x, y, c=solution.labels.load()[rows] % 20, cmap="tab20", s=7, linewidths=0)
            axes.scatter(centre_x, centre_y, color="black", marker="+", s=30, linewidths=1)
