"""Groups each month by one 64-bit hash of each image. These are all the methods but `copies`."""

from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, Engine, Matrix, Scratch, Stored, offsets_of
from dmtool.jobs.imtrends.months import MonthImages
from dmtool.jobs.imtrends.neighbours import mean_shift_groups, radius_groups
from dmtool.jobs.imtrends.settings import Grouping

# `--method kmeans` cuts a month into so many groups. A month with fewer images gets half as many groups as images.
KMEANS_GROUPS = 5000
# A month with more images is spread over the workers. A smaller one is a single task, which has less overhead.
MAX_IMAGES_IN_ONE_TASK = 200_000


class DistinctHashes(NamedTuple):
    """The distinct hashes of a month.

    Attributes:
        hashes: The hashes, in ascending order.
        hash_of_image: Which of them each of the month's images has.
        image_counts: How many images have each of them.
    """

    hashes: Stored
    hash_of_image: Stored
    image_counts: Stored


class HashGroups(NamedTuple):
    """The groups that a month's distinct hashes fall into.

    Attributes:
        group_of_hash: The group of each distinct hash. Groups are numbered from 0, with no gaps.
        representatives: The hash that stands for each group: its centre if it has one, or else its commonest.
        image_counts: How many images each group has.
    """

    group_of_hash: Stored
    representatives: Stored
    image_counts: Stored


class HashedMonth(NamedTuple):
    """A month's images, the distinct hashes among them, and the groups of those hashes."""

    images: MonthImages
    distinct: DistinctHashes
    groups: HashGroups


def group_months(engine: Engine, months: list[MonthImages], grouping: Grouping) -> list[HashedMonth]:
    """Group each month by itself: the small ones side by side, and then each large one on all the workers."""
    results = list(engine.map(partial(_group_if_small, engine.scratch, grouping), months, "Grouping"))
    hashed_months = []
    for month, (distinct, groups) in zip(months, results, strict=True):
        if groups is None:
            groups = _group(engine, grouping, distinct)
        hashed_months.append(HashedMonth(month, distinct, groups))
    return hashed_months


def label_hashes(engine: Engine, grouping: Grouping, hashes: Array, image_counts: Array) -> Array:
    """Group distinct hashes by the chosen method.

    Args:
        engine: Runs the tasks.
        grouping: The method, and its radius or seed.
        hashes: Distinct uint64 hashes.
        image_counts: How many images have each hash.

    Returns:
        For each hash, a label below the number of hashes that is equal within a group. Under `--method radius`, the
        label is the place of the group's centre.
    """
    if grouping.method == "exact":
        return np.arange(len(hashes))
    if grouping.method == "kmeans":
        return _kmeans_groups(engine, hashes, image_counts, grouping.seed)
    if grouping.method == "radius":
        return radius_groups(engine, hashes, image_counts, grouping.bits)
    return mean_shift_groups(engine, hashes, image_counts, grouping.bits)


def bits_of(hashes: Array) -> Array:
    """Return each hash as a row of 64 zeros and ones."""
    return np.unpackbits(np.ascontiguousarray(hashes).view(np.uint8).reshape(-1, 8), axis=1)


def _group_if_small(
    scratch: Scratch, grouping: Grouping, month: MonthImages
) -> tuple[DistinctHashes, HashGroups | None]:
    """Find a month's distinct hashes, and group them too unless that is too much work for one task."""
    hashes, hash_of_image, image_counts = np.unique(
        month.column("hash"), return_inverse=True, return_counts=True
    )
    distinct = DistinctHashes(*scratch.store(hashes, hash_of_image, image_counts))
    if len(month) > MAX_IMAGES_IN_ONE_TASK or grouping.method == "kmeans":
        return distinct, None
    inline_engine = Engine(scratch)  # This is a task already, so its own tasks run here, one after another.
    return distinct, _group(inline_engine, grouping, distinct)


def _group(engine: Engine, grouping: Grouping, distinct: DistinctHashes) -> HashGroups:
    """Group a month's distinct hashes, and find each group's size and the hash that stands for it."""
    hashes = distinct.hashes.load()
    image_counts = distinct.image_counts.load()
    labels = label_hashes(engine, grouping, hashes, image_counts)

    images_of_label = np.bincount(labels, image_counts).astype(np.int32)
    used_labels = np.flatnonzero(images_of_label)
    group_of_label = np.cumsum(images_of_label > 0, dtype=np.int32) - 1
    group_of_hash = group_of_label[labels]
    if grouping.method in ("radius", "exact"):  # These label a group by the place of its centre.
        representatives = used_labels
    else:
        representatives = _commonest(group_of_hash, image_counts, len(used_labels))
    return HashGroups(
        *engine.scratch.store(group_of_hash, hashes[representatives], images_of_label[used_labels])
    )


def _commonest(group_of_hash: Array, image_counts: Array, group_count: int) -> Array:
    """Return the place of each group's commonest hash. Of equally common ones, it is the first."""
    highest_counts = np.zeros(group_count, image_counts.dtype)
    np.maximum.at(highest_counts, group_of_hash, image_counts)
    tied = np.flatnonzero(image_counts == highest_counts[group_of_hash])
    places = np.full(group_count, len(group_of_hash))
    np.minimum.at(places, group_of_hash[tied], tied)
    return places


def _kmeans_groups(engine: Engine, hashes: Array, image_counts: Array, seed: int) -> Array:
    """Cluster the images by k-means, with each bit as a dimension, and return the label of each distinct hash."""
    # No other method waits for these imports.
    from dmtool.clustering.dense.points import DensePoints
    from dmtool.clustering.driver import fit_centres

    image_count = int(image_counts.sum())
    k = KMEANS_GROUPS if image_count >= KMEANS_GROUPS else max(image_count // 2, 1)
    if k >= len(hashes):
        return np.arange(len(hashes))
    bits = bits_of(np.repeat(hashes, image_counts)).astype(np.float32)
    vectors = Matrix.of(engine.scratch.store(bits), dimensions=64)
    # Knowing that no coordinate is larger than 1 lets k-means work in float32.
    labels = fit_centres(engine, DensePoints(vectors, largest=1.0), k, seed).labels.load()
    first_image_of_hash = offsets_of(image_counts)[:-1]
    return labels[first_image_of_hash]
