"""The cards, charts and table in the report of a kmeans run."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D

from dmtool.clustering.dense.points import DensePoints
from dmtool.clustering.space import principal_plane
from dmtool.engine import Array
from dmtool.features.sampling import uniform_rows
from dmtool.jobs.kmeans.cards import card_of, shown_traits
from dmtool.jobs.kmeans.explain import Profile, profiles
from dmtool.jobs.kmeans.labels import NO_CLUSTER
from dmtool.jobs.kmeans.result import Clusters
from dmtool.report import Page

# These limits keep the page small and legible.
MAX_SCATTERED_POINTS = 3000
MAX_LISTED_CLUSTERS = 40
MAX_LISTED_COLUMNS = 12
RANKED_TRAITS = 50
HISTOGRAM_BINS = 20

# The largest clusters get a colour each: first the strong shades of this map, and then its pale ones. The map's greys
# are left out, since all the smaller clusters are grey.
_SHADES = [to_hex(colormaps["tab20"](place)) for place in range(20) if place not in (14, 15)]
COLOURS = _SHADES[::2] + _SHADES[1::2] + ["#393b79", "#637939"]
GREY = "#b8bfc9"
LEGEND_COLUMNS = 7


def draw(page: Page, clusters: Clusters) -> None:
    """Draw what each cluster is, where the clusters lie, and how the centres were found."""
    points = clusters.rows.points
    cost_unit = "mean cosine distance" if points.is_spherical else "mean squared distance"
    row_counts = clusters.row_counts()

    coloured = _positions_of_largest(row_counts, len(COLOURS))
    colours = np.full(len(row_counts), GREY)
    colours[coloured] = COLOURS[: len(coloured)]
    described = profiles(clusters, RANKED_TRAITS, _positions_of_largest(row_counts, MAX_LISTED_CLUSTERS))

    _draw_cards(page, clusters, described, colours)
    if isinstance(points, DensePoints):
        _draw_scatter(page, clusters, points, colours)
    _draw_sizes(page, row_counts, colours)
    if clusters.trials:
        _draw_trials(page, clusters, cost_unit)
    if clusters.fitting and clusters.fitting.passes:
        _draw_cost_by_pass(page, clusters, cost_unit)
    _list_centres(page, clusters, described)


def _draw_cards(page: Page, clusters: Clusters, described: list[Profile], colours: Array) -> None:
    caption = "Each card has what sets a cluster apart from all the rows, and the rows nearest its centre."
    if not clusters.dataset.is_text:
        caption += " A row's values come in the order of the card's table."
    if len(described) < clusters.model.k:
        caption += f" These are the largest {len(described)} of {clusters.model.k:,} clusters."
    cards = [card_of(clusters, profile, colours[profile.cluster]) for profile in described]
    page.cards("Clusters", caption, cards)


def _draw_trials(page: Page, clusters: Clusters, cost_unit: str) -> None:
    kept_k = clusters.model.k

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
        # A curve that barely falls must look flat, and not be stretched to the chart's height.
        axes.set_ylim(0.98 * min(costs), 1.02 * max(costs) or 1)
        _use_whole_ticks(axes)


def _draw_sizes(page: Page, row_counts: Array, colours: Array) -> None:
    """Draw a bar for each cluster, or a histogram if there are too many for that."""
    if len(row_counts) <= MAX_LISTED_CLUSTERS:
        with page.chart("Cluster sizes", "The rows in each cluster.", "cluster", "rows") as axes:
            axes.bar(range(len(row_counts)), row_counts, width=0.7, color=colours)
            _use_whole_ticks(axes)
    else:
        caption = "Each bar counts the clusters of about one size."
        with page.chart("Cluster sizes", caption, "rows in a cluster", "clusters") as axes:
            axes.hist(row_counts, HISTOGRAM_BINS, rwidth=0.85)


def _draw_scatter(page: Page, clusters: Clusters, points: DensePoints, colours: Array) -> None:
    rows = uniform_rows(len(points), MAX_SCATTERED_POINTS, np.random.default_rng(0))
    sample = points.matrix.take(rows)
    coordinates = principal_plane(sample)
    row_x, row_y = coordinates(sample)
    centre_x, centre_y = coordinates(clusters.solution.centres[:MAX_SCATTERED_POINTS])
    labels = clusters.solution.labels.load()[rows]
    row_colours = np.where(labels == NO_CLUSTER, GREY, colours[labels])

    entries = {str(cluster): colours[cluster] for cluster in np.flatnonzero(colours != GREY)}
    if GREY in row_colours:
        entries["other"] = GREY
    markers = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in entries.values()]

    with page.chart(
        "Rows and centres",
        "A sample of the rows, coloured by cluster, in the plane where they vary most. Crosses are centres.",
        "first principal component",
        "second principal component",
        height=4.6,
    ) as axes:
        axes.scatter(row_x, row_y, c=row_colours, s=7, linewidths=0)
        axes.scatter(centre_x, centre_y, color="black", marker="+", s=30, linewidths=1)
        axes.figure.legend(
            markers,
            list(entries),
            title="cluster",
            loc="outside lower center",
            ncols=LEGEND_COLUMNS,
            handletextpad=0,
            columnspacing=0.3,
            fontsize="small",
        )


def _list_centres(page: Page, clusters: Clusters, described: list[Profile]) -> None:
    """List the centres of the clusters that have cards, in the columns that those cards name."""
    traits = [trait for profile in described for trait in shown_traits(profile) if not trait.is_word]
    traits.sort(key=lambda trait: -abs(trait.difference))
    name_by_place = {trait.place: trait.feature for trait in traits}
    if not name_by_place:
        return
    centres = clusters.model.centres
    # LIBSVM's rows may have columns that the centres never saw.
    places = sorted([place for place in name_by_place if place < centres.shape[1]][:MAX_LISTED_COLUMNS])

    caption = "In the input's own units."
    if len(places) < centres.shape[1]:
        caption += f" Of {centres.shape[1]:,} columns, these set the clusters apart most."
    header = ["cluster", "rows", *(name_by_place[place] for place in places)]
    table = [
        [profile.cluster, profile.size, *centres[profile.cluster, places].tolist()] for profile in described
    ]
    page.table("Centres", header, table, caption)


def _positions_of_largest(values: Array, count: int) -> Array:
    """Return the positions of the `count` largest values, in ascending order. The first wins a tie."""
    return np.sort(np.argsort(-values, kind="stable")[:count])


def _use_whole_ticks(axes: Axes) -> None:
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
