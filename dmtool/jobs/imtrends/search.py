"""Finds given pictures in a folder of trends."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require
from dmtool.jobs.imtrends.copies.compare import DIFFERENT, compare_all, new_room
from dmtool.jobs.imtrends.hashing import hashes_of
from dmtool.jobs.imtrends.pictures import Picture
from dmtool.jobs.imtrends.settings import MAX_RADIUS
from dmtool.jobs.imtrends.store import Store
from dmtool.jobs.imtrends.table import descriptors_in

COLUMNS = ("month", "cluster", "count", "hosts", "distance", "url")


def search(store: Store, pictures: Sequence[Picture], radius: int | None) -> list[list[dict[str, Any]]]:
    """For each picture, month by month, the clusters that have a copy of it, the nearest first.

    The distance and the URL are those of the month's nearest copy; or, if it has none, the cluster's.
    """
    require(radius is None or 0 <= radius <= MAX_RADIUS, f"--radius must be from 0 to {MAX_RADIUS}")
    nearest: list[dict[tuple[int, str | None], tuple[int, str]]] = [{} for _ in pictures]
    for batch, all_distances in _distances(store, pictures, radius):
        for found, distances in zip(nearest, all_distances, strict=True):
            matches = (
                batch.select(["cluster", "month", "url"]).filter(distances != DIFFERENT).to_pydict().values()
            )
            for distance, cluster, month, url in zip(
                distances[distances != DIFFERENT].tolist(), *matches, strict=True
            ):
                for key in ((cluster, month), (cluster, None)):
                    if key not in found or distance < found[key][0]:
                        found[key] = distance, url
    clusters = [cluster for found in nearest for cluster, _ in found]
    groups = [
        group
        for batch in store.batches("groups", None, list(COLUMNS[:4]))
        for group in batch.filter(np.isin(batch["cluster"], clusters)).to_pylist()
    ]
    return [_history(groups, found) for found in nearest]


def _history(
    groups: list[dict[str, Any]], found: dict[tuple[int, str | None], tuple[int, str]]
) -> list[dict[str, Any]]:
    theirs = [group for group in groups if (group["cluster"], None) in found]
    theirs.sort(key=lambda group: (found[group["cluster"], None][0], group["cluster"]))
    matches = (
        found.get((group["cluster"], group["month"]), found[group["cluster"], None]) for group in theirs
    )
    return [
        group | {"distance": distance, "url": url}
        for group, (distance, url) in zip(theirs, matches, strict=True)
    ]


def _distances(
    store: Store, pictures: Sequence[Picture], radius: int | None
) -> Iterator[tuple[Any, list[Array]]]:
    """Batches of members, with their distances from each picture."""
    if store.about["method"] == "copies" and radius is None:
        for batch in store.batches("images", None, ["cluster", "month", "url", "descriptor"]):
            descriptors, is_described = descriptors_in(batch["descriptor"])
            found = np.empty((len(pictures), len(descriptors), 2), np.int64)
            for picture, distances in zip(pictures, found, strict=True):
                compare_all(np.asarray(picture.descriptor)[0], descriptors.copy(), new_room(), distances)
            yield batch.filter(is_described), list(found[..., 0])
        return
    hashes, reach = (
        getattr(hashes_of(pictures), store.about["hash"]),
        store.about["radius"] if radius is None else radius,
    )
    for batch in store.batches("members", None, ["cluster", "month", "url", "hash"]):
        bits = np.bitwise_count(batch["hash"].to_numpy() ^ hashes[:, None]).astype(int)
        yield batch, list(np.where(bits <= reach, bits, DIFFERENT))
