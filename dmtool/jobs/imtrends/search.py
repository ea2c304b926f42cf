"""Finds given pictures in a folder of trends, by comparing each with every image there."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dmtool.engine import Array
from dmtool.jobs.imtrends.copies.compare import DIFFERENT, compare_all
from dmtool.jobs.imtrends.pictures import Picture, hashes_of
from dmtool.jobs.imtrends.saved_trends import SavedTrends
from dmtool.jobs.imtrends.settings import check_radius
from dmtool.jobs.imtrends.table import descriptors_in

_GROUP_COLUMNS = ("month", "cluster", "count", "hosts")
HISTORY_COLUMNS = (*_GROUP_COLUMNS, "distance", "url")
_IMAGE_COLUMNS = ("cluster", "month", "url")

# For one picture, a record with HISTORY_COLUMNS for each month of each cluster that has a copy of it.
History = list[dict[str, Any]]


class _Copy(NamedTuple):
    """An image that matches a wanted picture."""

    distance: int
    url: str


class _NearestCopies:
    """The nearest copies of one wanted picture so far. Of equally near ones, the first is kept.

    Attributes:
        of_cluster: The nearest copy in each cluster that has any.
        of_group: The nearest copy in each month of such a cluster, by cluster and month.
    """

    def __init__(self) -> None:
        self.of_cluster: dict[int, _Copy] = {}
        self.of_group: dict[tuple[int, str], _Copy] = {}

    def add(self, images: pa.RecordBatch, distances: Array) -> None:
        """Take note of those of a batch of images whose distance is not DIFFERENT."""
        is_copy = distances != DIFFERENT
        copies = images.select(_IMAGE_COLUMNS).filter(is_copy).to_pydict()
        for cluster, month, url, distance in zip(*copies.values(), distances[is_copy].tolist(), strict=True):
            copy = _Copy(distance, url)
            if distance < self.of_cluster.setdefault(cluster, copy).distance:
                self.of_cluster[cluster] = copy
            if distance < self.of_group.setdefault((cluster, month), copy).distance:
                self.of_group[cluster, month] = copy

    def history(self, groups: list[dict[str, Any]]) -> History:
        """Return those of the groups whose cluster has a copy, the nearest cluster first, each with its copy."""
        matching = [group for group in groups if group["cluster"] in self.of_cluster]
        matching.sort(key=lambda group: (self.of_cluster[group["cluster"]].distance, group["cluster"]))
        history = []
        for group in matching:
            copy = self.of_group.get((group["cluster"], group["month"]), self.of_cluster[group["cluster"]])
            history.append(group | {"distance": copy.distance, "url": copy.url})
        return history


def compares_hashes(trends: SavedTrends, radius: int | None) -> bool:
    """Return whether a search compares only hashes, so that the wanted pictures need no descriptors."""
    return radius is not None or trends.grouping.method != "copies"


def find_histories(trends: SavedTrends, pictures: Sequence[Picture], radius: int | None) -> list[History]:
    """Return the history of the clusters that have a copy of each picture.

    A record's `distance` and `url` are those of its month's nearest copy or, if that month has none, of its cluster's.

    Args:
        trends: The folder to search.
        pictures: The wanted pictures.
        radius: The most bits in which a copy's hash may differ. With None, copies are told as the folder told them.
    """
    if radius is not None:
        check_radius(radius)
    if compares_hashes(trends, radius):
        batches = _hash_distances(trends, pictures, trends.grouping.bits if radius is None else radius)
    else:
        batches = _descriptor_distances(trends, pictures)

    nearest = [_NearestCopies() for _ in pictures]
    for images, distances_by_picture in batches:
        for copies, distances in zip(nearest, distances_by_picture, strict=True):
            copies.add(images, distances)

    clusters = [cluster for copies in nearest for cluster in copies.of_cluster]
    groups = []
    for batch in trends.batches("groups", _GROUP_COLUMNS):
        groups += batch.filter(np.isin(batch["cluster"], clusters)).to_pylist()
    return [copies.history(groups) for copies in nearest]


def _descriptor_distances(
    trends: SavedTrends, pictures: Sequence[Picture]
) -> Iterator[tuple[pa.RecordBatch, list[Array]]]:
    """Yield batches of the folder's images, with their distances from each picture as `compare` gives them."""
    for batch in trends.batches("images", [*_IMAGE_COLUMNS, "descriptor"]):
        read_only_descriptors, is_described = descriptors_in(batch["descriptor"])
        # numba would compile the kernel again for a read-only array.
        descriptors = read_only_descriptors.copy()
        distances_by_picture = []
        for picture in pictures:
            assert picture.descriptor is not None
            distances, _ = compare_all(picture.descriptor[0], descriptors)
            distances_by_picture.append(distances)
        yield batch.filter(is_described), distances_by_picture


def _hash_distances(
    trends: SavedTrends, pictures: Sequence[Picture], radius: int
) -> Iterator[tuple[pa.RecordBatch, list[Array]]]:
    """Yield batches of the folder's images, with their distances from each picture in bits, or DIFFERENT."""
    hashes = getattr(hashes_of(pictures), trends.grouping.hash)
    for batch in trends.batches("members", [*_IMAGE_COLUMNS, "hash"]):
        bits = np.bitwise_count(batch["hash"].to_numpy() ^ hashes[:, None]).astype(int)
        yield batch, list(np.where(bits <= radius, bits, DIFFERENT))
