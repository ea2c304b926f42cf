"""The charts of a kmeans run."""

import numpy as np

from dmtool.clustering.sampling import uniform_rows
from dmtool.clustering.space import principal_plane
from dmtool.jobs.kmeans.run import Clusters
from dmtool.report import Page

SCATTER_ROWS = 3000


def draw(page: Page, clusters: Clusters) -> None:
    passes, assignment = clusters.passes, clusters.assignment
    if clusters.fitting:
        with page.chart("Cost by pass", "pass over all rows", "mean squared distance") as axes:
            axes.plot(range(1, len(passes.costs) + 1), passes.costs, marker=".")
            axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    with page.chart("Cluster sizes", "clusters, largest first", "rows") as axes:
        axes.stairs(np.sort(assignment.sizes)[::-1], fill=True)
    with page.chart(
        "A sample of the rows, and the centres", "first principal component", "second", 6
    ) as axes:
        rows = uniform_rows(len(passes.matrix), SCATTER_ROWS, np.random.default_rng(0))
        points = passes.matrix.take(rows)
        plane = principal_plane(points)
        (x, y), (centre_x, centre_y) = plane(points), plane(assignment.centres[:SCATTER_ROWS])
        axes.scatter(x, y, c=passes.labels.load()[rows] % 20, cmap="tab20", s=7, linewidths=0)
        axes.scatter(centre_x, centre_y, color="black", marker="+", s=30, linewidths=1)
