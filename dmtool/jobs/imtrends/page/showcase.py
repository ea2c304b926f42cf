"""Gathers what the page shows: each leading picture with its variants, and each month's cards and charts.

The keys of the dicts here are those that the page's scripts read.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np

from dmtool.clustering.space import principal_plane
from dmtool.engine import Array, Engine, batched, groups_of
from dmtool.jobs.imtrends.dates import month_name
from dmtool.jobs.imtrends.hash_groups import bits_of
from dmtool.jobs.imtrends.page.cards import JsonObject, cards_of, give_thumbnails, url_lists
from dmtool.jobs.imtrends.page.periods import TOP, find_leaders, host_returns
from dmtool.jobs.imtrends.page.thumbnails import Originals, cluster_of_thumbnail
from dmtool.jobs.imtrends.page.variants import variants_of
from dmtool.jobs.imtrends.settings import Rank
from dmtool.jobs.imtrends.trends import Month, Trends, best_groups

# A picture lists at most so many URLs, which keeps the page small.
MAX_URLS = 100
# A month's scatter plot has so many of the best pictures by each ranking, and so many distinct hashes of each.
SCATTER_PICTURES = 10
SCATTER_POINTS = 40

PICTURES_PER_TASK = 32


@dataclass(frozen=True)
class Showcase:
    """The page's data, ready to be written as JSON.

    Attributes:
        months: The figures, cards and charts of each month.
        pictures: The `id`, `history` and `details` of each picture that has a page of its own.
        how_dated: A sentence that says where the months come from.
        missing_thumbnails: How many thumbnails could be neither made nor replaced by another of their picture.
    """

    months: list[JsonObject]
    pictures: list[JsonObject]
    how_dated: str
    missing_thumbnails: int


def make_showcase(engine: Engine, trends: Trends, originals: Originals, folder: Path) -> Showcase:
    """Gather the page's data, and write its thumbnails into `folder`."""
    leaders = find_leaders(engine, trends)
    # A picture that had a page in the folder that is being added to keeps it, so that links to it go on working.
    earlier_clusters = [cluster_of_thumbnail(path.name) for path in originals.earlier_thumbnails]
    all_groups = trends.groups.load()
    groups = all_groups[np.isin(all_groups["cluster"], [*leaders.clusters, *earlier_clusters])]
    groups_by_picture = [groups[places] for places in groups_of(groups["cluster"])]

    pictures = []
    tasks = batched(groups_by_picture, PICTURES_PER_TASK)
    for batch in engine.map(partial(_describe_pictures, trends), tasks):
        pictures += batch
    months = list(engine.map(partial(_describe_month, trends), trends.months))
    for month, left_out in zip(months, leaders.largest_left_out.tolist(), strict=True):
        month["leftOut"] = left_out

    cards = [card for month in months for card in month["cards"].values()]
    for picture in pictures:
        cards += [*picture["details"]["variants"], *picture["details"]["cards"].values()]
    missing_thumbnails = give_thumbnails(engine, trends, originals, cards, folder)
    return Showcase(months, pictures, trends.images.how_dated(), missing_thumbnails)


def _describe_pictures(trends: Trends, groups_by_picture: list[Array]) -> list[JsonObject]:
    """Describe some pictures, each from its groups.

    A picture's history has a list for each of its months: the month's place, its images, and then pairs of a
    `last_months` and a `host_counts`, as `HostReturns` defines them.
    """
    trends = trends.kept_mapped()
    place_of_month = {month.number: place for place, month in enumerate(trends.months)}
    returns = host_returns(trends, np.concatenate(groups_by_picture))
    pairs_of = defaultdict[tuple[int, int], list[int]](list)
    for cluster, place, last_place, host_count in np.column_stack(returns).tolist():
        pairs_of[cluster, place] += [last_place, host_count]

    pictures = []
    for groups in groups_by_picture:
        cluster = int(groups["cluster"][0])
        history = []
        for month, image_count in groups[["month", "count"]].tolist():
            place = place_of_month[month]
            history.append([place, image_count, *pairs_of[cluster, place]])
        pictures.append({"id": cluster, "history": history, "details": _details_of(trends, groups)})
    return pictures


def _details_of(trends: Trends, groups: Array) -> JsonObject:
    """Return a picture's hosts, its variants, some of its URLs, and a card for the place of each of its months."""
    cluster = int(groups["cluster"][0])
    members = trends.members_of(groups[np.argsort(-groups["count"], kind="stable")])
    month_places = trends.month_numbers().searchsorted(groups["month"]).tolist()
    (urls,) = url_lists(trends, [members], MAX_URLS)
    return {
        "hosts": len(np.unique(trends.hosts.load()[members])),
        "variants": variants_of(trends, cluster, members),
        "cards": dict(zip(month_places, cards_of(trends, groups["example"], cluster), strict=True)),
        **urls,
    }


def _describe_month(trends: Trends, month: Month) -> JsonObject:
    """Return a month's figures, the cards of its best pictures, and the data of its two charts."""
    groups = trends.groups[month.groups].load()
    rankings = [best_groups(groups, rank, TOP) for rank in get_args(Rank)]
    with_cards = groups[np.unique(np.concatenate(rankings))]
    plotted = groups[np.unique(np.concatenate([ranking[:SCATTER_PICTURES] for ranking in rankings]))]
    cards = cards_of(trends, with_cards["example"], with_cards["cluster"])
    # These count the groups of 1 image, of 2 or 3, of 4 to 7, and so on.
    size_histogram = np.bincount(np.log2(groups["count"]).astype(int))
    return {
        "name": month_name(month.number),
        "images": int(groups["count"].sum()),
        "clusters": len(groups),
        "mostCopies": int(groups["count"].max()),
        "sizes": size_histogram.tolist(),
        "scatter": dict(zip(plotted["cluster"].tolist(), _scatter(trends, plotted), strict=True)),
        "cards": dict(zip(with_cards["cluster"].tolist(), cards, strict=True)),
    }


def _scatter(trends: Trends, groups: Array) -> list[list[list[float]]]:
    """Return the points of each group: its commonest hashes on the principal plane of their bits, with their counts."""
    hashes = trends.images.rows.load()[trends.grouping.hash]
    bits_by_group = []
    counts_by_group = []
    for place in range(len(groups)):
        distinct, counts = np.unique(hashes[trends.members_of(groups[place : place + 1])], return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:SCATTER_POINTS]
        bits_by_group.append(bits_of(distinct[commonest]).astype(float))
        counts_by_group.append(counts[commonest])
    project = principal_plane(np.concatenate(bits_by_group))
    return [
        np.column_stack([project(bits).T.round(2), counts]).tolist()
        for bits, counts in zip(bits_by_group, counts_by_group, strict=True)
    ]
