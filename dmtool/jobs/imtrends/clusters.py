"""Groups a crawl's images into pictures, numbers the pictures, and counts them by month."""

import numpy as np

from dmtool.engine import Array, Engine, Stored, offsets_of
from dmtool.jobs.imtrends.copies.groups import CENTRE_VERSION, group_copies
from dmtool.jobs.imtrends.following import follow_through_months
from dmtool.jobs.imtrends.hash_groups import HashedMonth, group_months
from dmtool.jobs.imtrends.hosts import find_hosts
from dmtool.jobs.imtrends.images import Images
from dmtool.jobs.imtrends.months import MonthImages, split_by_month
from dmtool.jobs.imtrends.rows import IMAGE, NO_CLUSTER
from dmtool.jobs.imtrends.settings import Grouping
from dmtool.jobs.imtrends.tabulating import MonthTables, tabulate_clusters, tabulate_hash_groups
from dmtool.jobs.imtrends.trends import GROUP, Assignment, Month, Trends
from dmtool.pairs.packing import pack, unpack

# A 64-bit hash becomes the 32-bit number of a version as its remainder by this, the largest prime below 2³². Unlike
# the low half of the hash, that remainder depends on all its bits.
VERSION_MODULUS = 4_294_967_291


def find_trends(engine: Engine, images: Images, grouping: Grouping, *, is_adding: bool = False) -> Trends:
    """Group the images that count into pictures, and tabulate each picture's images and hosts by month.

    Args:
        engine: Runs the tasks.
        images: The crawl.
        grouping: How to group, with no default left open.
        is_adding: Whether the crawl includes the rows of an earlier folder, which must keep their clusters.
    """
    hosts = find_hosts(engine, images)
    months = split_by_month(engine, images, grouping.hash, hosts)
    is_centre = None
    if grouping.method == "copies":
        tables, is_centre = _by_copies(engine, images, months)
    else:
        tables = _by_hashes(engine, images, months, grouping, is_adding)

    bounds = offsets_of([len(groups) for groups in tables.groups]).tolist()
    return Trends(
        images=images,
        grouping=grouping,
        months=[Month(month.number, slice(*bounds[place : place + 2])) for place, month in enumerate(months)],
        groups=engine.concatenate(tables.groups, GROUP),
        members=tables.members,
        cluster_count=tables.cluster_count,
        hosts=hosts,
        is_centre=is_centre,
    )


def _by_copies(engine: Engine, images: Images, months: list[MonthImages]) -> tuple[MonthTables, Stored]:
    """Group all the months at once by their descriptors. Return the tables, and which rows are centres."""
    places = np.flatnonzero(images.rows.load()["state"] == IMAGE)
    assignment = group_copies(engine, images, places)
    is_centre = np.zeros(len(images.rows), bool)
    is_centre[places] = assignment.versions == CENTRE_VERSION
    tables = _number_and_tabulate(engine, images, months, places, assignment)
    (stored_is_centre,) = engine.scratch.store(is_centre)
    return tables, stored_is_centre


def _by_hashes(
    engine: Engine, images: Images, months: list[MonthImages], grouping: Grouping, is_adding: bool
) -> MonthTables:
    """Group each month by its hashes, and then follow its groups through the other months."""
    hashed_months = group_months(engine, months, grouping)
    # With a radius of 0, only groups with equal hashes are joined, and no neighbours are searched for.
    radius = 0 if grouping.method == "exact" or len(months) < 2 else grouping.bits
    pictures, picture_count = follow_through_months(engine, [month.groups for month in hashed_months], radius)
    if not is_adding:
        return tabulate_hash_groups(engine, hashed_months, pictures, picture_count)

    # Earlier images keep their clusters, wherever this grouping has put them. So the months' groups are not final,
    # and serve only to say which picture each image shows.
    rows = images.rows.load()
    places = np.flatnonzero(rows["state"] == IMAGE)
    assignment = Assignment(
        pictures=_picture_of_each_row(len(rows), hashed_months, pictures)[places],
        versions=rows[grouping.hash][places] % VERSION_MODULUS,
    )
    return _number_and_tabulate(engine, images, months, places, assignment)


def _picture_of_each_row(row_count: int, months: list[HashedMonth], pictures: list[Stored]) -> Array:
    """Spread the picture of each month's groups over the rows of their images."""
    picture_of_row = np.full(row_count, NO_CLUSTER, np.int32)
    for month, picture_of_group in zip(months, pictures, strict=True):
        group_of_image = month.groups.group_of_hash.load()[month.distinct.hash_of_image.load()]
        picture_of_row[month.images.column("row")] = picture_of_group.load()[group_of_image]
    return picture_of_row


def _number_and_tabulate(
    engine: Engine, images: Images, months: list[MonthImages], places: Array, assignment: Assignment
) -> MonthTables:
    """Give clusters to the rows at `places`, which the assignment describes, and tabulate them."""
    clusters = _number_pictures(assignment.pictures, images.rows.load()["cluster"][places])
    keys = np.zeros(len(images.rows), np.int64)
    keys[places] = pack(clusters, assignment.versions.astype(np.int64))
    cluster_count = int(clusters.max(initial=NO_CLUSTER)) + 1
    return tabulate_clusters(engine, months, *engine.scratch.store(keys), cluster_count=cluster_count)


def _number_pictures(pictures: Array, earlier_clusters: Array) -> Array:
    """Return the cluster of each image, given its picture, and its earlier cluster or NO_CLUSTER.

    An earlier image keeps its cluster. A new one takes the cluster that most earlier images of its picture have.
    Pictures with no earlier image get the next numbers, the commonest first.
    """
    image_counts = np.bincount(pictures)
    cluster_of_picture = np.full(len(image_counts), NO_CLUSTER)

    # A picture's earlier images may be in several clusters. Of the values that NumPy assigns to one index the last
    # stays, so the pairs of a picture and a cluster are sorted with the commonest last.
    is_earlier = earlier_clusters != NO_CLUSTER
    pairs, pair_counts = np.unique(
        pack(pictures[is_earlier], earlier_clusters[is_earlier]), return_counts=True
    )
    earlier_pictures, their_clusters = unpack(pairs[np.argsort(pair_counts, kind="stable")])
    cluster_of_picture[earlier_pictures] = their_clusters

    new_pictures = np.flatnonzero((image_counts > 0) & (cluster_of_picture == NO_CLUSTER))
    commonest_first = new_pictures[np.argsort(-image_counts[new_pictures], kind="stable")]
    next_cluster = earlier_clusters.max(initial=NO_CLUSTER) + 1
    cluster_of_picture[commonest_first] = next_cluster + np.arange(len(new_pictures))
    return np.where(is_earlier, earlier_clusters, cluster_of_picture[pictures])
