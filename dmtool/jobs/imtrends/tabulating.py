"""Makes each month's table of groups: how many images and hosts a picture has there, and how much it has risen."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, offsets_of
from dmtool.jobs.imtrends.hash_groups import HashedMonth
from dmtool.jobs.imtrends.months import MonthImages
from dmtool.jobs.imtrends.trends import GROUP
from dmtool.pairs.packing import firsts_of, is_run_start, pack


class MonthTables(NamedTuple):
    """The groups of all the months.

    Attributes:
        groups: An array of GROUP for each month.
        members: The rows of all the groups, end to end.
        cluster_count: The number of clusters.
    """

    groups: list[Stored]
    members: Stored
    cluster_count: int


class _MonthVersions(NamedTuple):
    """How one month's images fall into versions, and those into groups.

    Attributes:
        version_of_image: The version of each of the month's images.
        image_counts: The number of images of each version.
        labels: For each version, a number that is equal within a group. Groups are listed in its order.
    """

    version_of_image: Array
    image_counts: Array
    labels: Array


def tabulate_clusters(
    engine: Engine, months: list[MonthImages], keys: Stored, *, cluster_count: int
) -> MonthTables:
    """Tabulate images whose clusters are known. `keys` has each row's cluster and version, as a packed pair."""
    members, first_members = _allocate_members(engine.scratch, months)
    tasks = list(zip(months, first_members, strict=True))
    groups = list(engine.map(partial(_tabulate_by_keys, engine.scratch, members, keys), tasks, "Grouping"))
    return MonthTables(_with_rises(engine, groups), members, cluster_count)


def tabulate_hash_groups(
    engine: Engine, months: list[HashedMonth], clusters: list[Stored], cluster_count: int
) -> MonthTables:
    """Tabulate the groups that each month's hashes fall into. `clusters` has each month's cluster for each group."""
    members, first_members = _allocate_members(engine.scratch, [month.images for month in months])
    tasks = list(zip(months, clusters, first_members, strict=True))
    groups = list(engine.map(partial(_tabulate_by_hashes, engine.scratch, members), tasks))
    return MonthTables(_with_rises(engine, groups), members, cluster_count)


def _allocate_members(scratch: Scratch, months: list[MonthImages]) -> tuple[Stored, list[int]]:
    """Return room for the members of all the groups, and where each month's start in it."""
    *first_members, total = offsets_of([len(month) for month in months]).tolist()
    return scratch.allocate((total,), np.int32), first_members


def _tabulate_by_keys(
    scratch: Scratch, members: Stored, keys: Stored, task: tuple[MonthImages, int]
) -> Stored:
    month, first_member = task
    distinct_keys, version_of_image, image_counts = np.unique(
        keys.load()[month.column("row")], return_inverse=True, return_counts=True
    )
    versions = _MonthVersions(version_of_image, image_counts, firsts_of(distinct_keys).astype(np.int32))
    return scratch.store(_tabulate(month, versions, members, first_member))[0]


def _tabulate_by_hashes(scratch: Scratch, members: Stored, task: tuple[HashedMonth, Stored, int]) -> Stored:
    month, clusters, first_member = task
    versions = _MonthVersions(
        version_of_image=month.distinct.hash_of_image.load(),
        image_counts=month.distinct.image_counts.load(),
        labels=month.groups.group_of_hash.load(),
    )
    groups = _tabulate(month.images, versions, members, first_member)
    groups["cluster"] = clusters.load()
    groups["hash"] = month.groups.representatives.load()
    return scratch.store(groups)[0]


def _tabulate(month: MonthImages, versions: _MonthVersions, members: Stored, first_member: int) -> Array:
    """Return a month's groups, with their labels as their clusters, and write their rows into `members`."""
    images = month.load()
    version_of_image = versions.version_of_image
    labels = versions.labels[version_of_image]
    # Within a group, the commonest version comes first, and within a version the largest image.
    order = np.lexsort((-images["area"], version_of_image, -versions.image_counts[version_of_image], labels))
    images = images[order]
    labels = labels[order]
    members[first_member:].write(images["row"])

    starts = np.flatnonzero(is_run_start(labels))
    groups = np.zeros(len(starts), GROUP)
    groups["month"] = month.number
    groups["cluster"] = labels[starts]
    groups["count"] = np.diff(starts, append=len(images))
    groups["hosts"] = _count_distinct(images["host"], groups["count"])
    groups["hash"] = images["hash"][starts]
    groups["example"] = images["row"][starts]
    groups["first_member"] = first_member + starts
    return groups


def _count_distinct(values: Array, group_sizes: Array) -> Array:
    """Return the number of distinct values in each of some groups, which lie end to end."""
    _, codes = np.unique(values, return_inverse=True)
    pairs = np.sort(pack(np.repeat(np.arange(len(group_sizes)), group_sizes), codes))
    return np.bincount(firsts_of(pairs[is_run_start(pairs)]))


def _with_rises(engine: Engine, months: list[Stored]) -> list[Stored]:
    """Return each month's groups with their `rising` filled in."""
    if not months:
        return []
    no_groups = months[0][:0]
    tasks = list(zip([no_groups, *months[:-1]], months, strict=True))
    return list(engine.map(partial(_month_with_rises, engine.scratch), tasks))


def _month_with_rises(scratch: Scratch, previous_and_current: tuple[Stored, Stored]) -> Stored:
    previous, groups = Stored.load_all(previous_and_current)
    _, now, before = np.intersect1d(groups["cluster"], previous["cluster"], return_indices=True)
    groups = groups.copy()
    groups["rising"] = groups["count"]
    groups["rising"][now] -= previous["count"][before]
    return scratch.store(groups)[0]
