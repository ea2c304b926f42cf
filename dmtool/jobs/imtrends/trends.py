"""The result of grouping, and how it is ranked. The package's docstring defines image, picture, cluster and group."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Stored, take_spans
from dmtool.jobs.imtrends.images import Images
from dmtool.jobs.imtrends.rows import GROUPED_ROW, NO_CLUSTER
from dmtool.jobs.imtrends.settings import Grouping

GROUP = np.dtype(
    [
        ("hash", "u8"),  # The hash that stands for the group.
        ("month", "i4"),
        ("cluster", "i4"),
        ("count", "i4"),  # The number of its images.
        ("hosts", "i4"),  # The number of distinct hosts that they come from.
        ("rising", "i4"),  # Its gain in images since the crawl's previous month that is not empty.
        ("example", "i4"),  # The row that stands for it: its commonest version, at its largest.
        ("first_member", "i4"),  # Where its rows start in `Trends.members`.
    ]
)


class Assignment(NamedTuple):
    """Which picture each image shows.

    Attributes:
        pictures: A number that is equal for the images of one picture. It is not yet the picture's cluster.
        versions: A number below 2³² that is equal for images that look the same. Of versions that are equally common
            in a month, the lowest stands for the picture.
    """

    pictures: Array
    versions: Array


class Month(NamedTuple):
    """A month that has images: its number, and the span of `Trends.groups` that it has."""

    number: int
    groups: slice


@dataclass(frozen=True)
class Trends:
    """A crawl's images, grouped into pictures and counted by month.

    Attributes:
        images: The crawl.
        grouping: How it was grouped, with no default left open.
        months: The months that have images, in order.
        groups: An array of GROUP, month by month.
        members: The rows of each group, end to end.
        cluster_count: The number of clusters.
        hosts: A hash of each row's host.
        is_centre: Whether each row has the descriptor of its picture's centre. Only `--method copies` has this.
    """

    images: Images
    grouping: Grouping
    months: list[Month]
    groups: Stored
    members: Stored
    cluster_count: int
    hosts: Stored
    is_centre: Stored | None

    def kept_mapped(self) -> "Trends":
        """Return the same trends for a task that looks up many pictures; see `Stored.kept_mapped`."""
        urls = self.images.urls
        images = replace(
            self.images,
            rows=self.images.rows.kept_mapped(),
            urls=replace(urls, data=urls.data.kept_mapped(), offsets=urls.offsets.kept_mapped()),
        )
        return replace(
            self, images=images, members=self.members.kept_mapped(), hosts=self.hosts.kept_mapped()
        )

    def month_numbers(self) -> Array:
        """Return the numbers of the months that have images. A month's place is its position among these."""
        return np.array([month.number for month in self.months], int)

    def members_of(self, groups: Array) -> Array:
        """Return the rows of some groups, end to end."""
        _, places = take_spans(groups["first_member"], groups["count"])
        return self.members.load()[places]

    def grouped_rows(self) -> Array:
        """Return a GROUPED_ROW for each row of the crawl."""
        groups = self.groups.load()
        grouped = np.zeros(len(self.images.rows), GROUPED_ROW)
        grouped["cluster"] = NO_CLUSTER
        grouped["cluster"][self.members.load()] = np.repeat(groups["cluster"], groups["count"])
        if self.is_centre is not None:
            grouped["is_centre"] = self.is_centre.load()
        return grouped


def best_groups(groups: Array, rank: str, limit: int) -> Array:
    """Return the places of the best groups, the best first.

    Ties go to the group with more hosts, then to that with more images, and then to the lower cluster.

    Args:
        groups: A structured array that has the fields `cluster`, `count`, `hosts` and `rising`.
        rank: The field to rank by.
        limit: The most places to return.
    """
    # A month may have millions of groups, so only those that can be among the best are sorted.
    if len(groups) > limit:
        least_figure = np.partition(groups[rank], -limit)[-limit]
        places = np.flatnonzero(groups[rank] >= least_figure)
    else:
        places = np.arange(len(groups))
    order = np.lexsort(
        (groups["cluster"][places], -groups["count"][places], -groups["hosts"][places], -groups[rank][places])
    )
    return places[order[:limit]]
