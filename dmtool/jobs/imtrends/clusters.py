"""Phase 2: each month's images are grouped, and then a picture's groups are joined across the months."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from dmtool.clustering import fit as kmeans
from dmtool.engine.base import Engine, Map
from dmtool.formats.crawls.table import IMAGE, Images
from dmtool.jobs.imtrends.neighbours import mean_shift_groups, radius_groups
from dmtool.jobs.imtrends.settings import Grouping
from dmtool.storage import Array, Matrix, Scratch, Stored, offsets_of

KMEANS_CLUSTERS = 5000
LARGE_MONTH = 200_000  # Such a month is spread over the workers; a smaller one is a single task.

# One picture in one month. Its members are `count` rows of the trends' `members`, from `first`.
GROUP = np.dtype(
    [
        ("hash", "u8"),
        *((name, "i4") for name in ("month", "cluster", "count", "hosts", "rising", "row", "first")),
    ]
)

Labelling = Callable[[Array, Array], Array]  # Distinct hashes and their counts, to a label for each.


@dataclass(frozen=True)
class Trends:
    images: Images
    settings: Grouping
    groups: Stored  # By month.
    members: Stored
    clusters: int

    def by_month(self) -> list[Array]:
        groups = self.groups.load()
        return np.split(groups, np.flatnonzero(np.diff(groups["month"])) + 1) if len(groups) else []


def find_trends(engine: Engine, images: Images, settings: Grouping) -> Trends:
    rows, scratch = images.rows.load(), engine.scratch
    kept = np.flatnonzero(rows["state"] == IMAGE).astype(np.int32)
    sizes = np.bincount(rows["month"][kept])
    (by_month,) = scratch.store(kept[rows["month"][kept].astype(np.int16).argsort(kind="stable")])
    bounds = offsets_of(sizes[sizes > 0]).tolist()
    months = list(map(slice, bounds, bounds[1:]))
    members = scratch.allocate(by_month.shape, np.int32)
    del kept

    def grouper(label: Labelling) -> Callable[[slice], Stored]:
        return partial(_group_month, scratch, images.rows, settings, label, by_month, members)

    is_large = [settings.method == "kmeans" or month.stop - month.start > LARGE_MONTH for month in months]
    small = [month for month, large in zip(months, is_large, strict=True) if not large]
    done = iter(list(engine.map(grouper(partial(_labels, map, scratch, settings)), small, "Grouping")))
    spread = grouper(labelling(engine, settings))
    parts = [spread(month) if large else next(done) for month, large in zip(months, is_large, strict=True)]
    groups = scratch.concatenate(parts, GROUP)
    radius = 0 if settings.method == "exact" or len(months) < 2 else settings.bits
    trends = Trends(images, settings, groups, members, _follow(engine, groups.load(writable=True), radius))
    _set_rises(groups.load(writable=True), trends.clusters)
    return trends


def labelling(engine: Engine, settings: Grouping) -> Labelling:
    """One that spreads its work over the engine."""
    if settings.method == "kmeans":
        return partial(_kmeans, engine, settings.seed)
    return partial(_labels, partial(engine.map, phase="Grouping"), engine.scratch, settings)


def _labels(map: Map, scratch: Scratch, settings: Grouping, hashes: Array, counts: Array) -> Array:
    if settings.method == "exact":
        return np.arange(len(hashes))
    return (radius_groups if settings.method == "radius" else mean_shift_groups)(
        map, scratch, hashes, counts, settings.bits
    )


def _kmeans(engine: Engine, seed: int, hashes: Array, counts: Array) -> Array:
    """Each bit is a dimension."""
    k = KMEANS_CLUSTERS if counts.sum() >= KMEANS_CLUSTERS else max(int(counts.sum()) // 2, 1)
    if k >= len(hashes):
        return np.arange(len(hashes))
    vectors = Matrix.of(engine.scratch.store(bits_of(np.repeat(hashes, counts)).astype(np.float32)), 64)
    return kmeans.fit(engine, vectors, 1.0, k, seed)[0].labels.load()[offsets_of(counts)[:-1]]


def bits_of(hashes: Array) -> Array:
    return np.unpackbits(np.ascontiguousarray(hashes).view(np.uint8).reshape(-1, 8), axis=1)


def _group_month(
    scratch: Scratch,
    stored: Stored,
    settings: Grouping,
    label: Labelling,
    by_month: Stored,
    members: Stored,
    month: slice,
) -> Stored:
    rows, places = stored.load(), by_month[month].load()
    hashes, codes, counts = np.unique(rows[settings.hash][places], return_inverse=True, return_counts=True)
    labels = label(hashes, counts)
    areas = rows["width"][places].astype(np.int64) * rows["height"][places]
    # The commonest version first, at its largest.
    order = np.lexsort((-areas, codes, -counts[codes], labels[codes]))
    labels, places = labels[codes][order], places[order]
    members[month].write(places)

    firsts = np.flatnonzero(np.diff(labels, prepend=-1))
    groups = np.zeros(len(firsts), GROUP)
    groups["month"], groups["row"], groups["first"] = (
        rows["month"][places[0]],
        places[firsts],
        month.start + firsts,
    )
    groups["count"] = np.diff(firsts, append=len(labels))
    groups["hash"] = hashes[labels[firsts] if settings.method == "radius" else codes[order[firsts]]]
    hosts = np.unique(rows["host"][places], return_inverse=True)[1]
    pairs = np.sort(np.repeat(np.arange(len(firsts)), groups["count"]) << 32 | hosts)
    groups["hosts"] = np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] >> 32)
    return scratch.store(groups)[0]


def _follow(engine: Engine, groups: Array, radius: int) -> int:
    """Numbers the pictures, the commonest first. Groups whose centres are near show one picture, but one a month."""
    if not len(groups):
        return 0
    hashes, codes = np.unique(groups["hash"], return_inverse=True)
    pictures: Any = codes.astype(np.int32)
    codes = pictures
    if radius:
        weights = np.bincount(codes, groups["count"]).astype(np.int32)
        pictures = radius_groups(
            partial(engine.map, phase="Following"), engine.scratch, hashes, weights, radius
        )[codes]
        bounds = [0, *(np.flatnonzero(np.diff(groups["month"])) + 1), len(groups)]
        for month in map(slice, bounds, bounds[1:]):
            order = np.lexsort((-groups["count"][month], pictures[month]))
            lesser = order[1:][np.diff(pictures[month][order]) == 0]
            pictures[month][lesser] = len(hashes) + codes[month][lesser]
    del hashes, codes
    totals = np.bincount(pictures, groups["count"]).astype(np.int32)
    numbers = np.empty(len(totals), np.int32)
    numbers[(-totals).argsort(kind="stable")] = np.arange(len(totals), dtype=np.int32)
    groups["cluster"] = numbers[pictures]
    return int(np.count_nonzero(totals))


def _set_rises(groups: Array, clusters: int) -> None:
    """The gain in count over the last month that has any images."""
    counts, before = np.zeros(clusters, np.int32), groups[:0]
    for month in np.split(groups, np.flatnonzero(np.diff(groups["month"])) + 1):
        month["rising"] = month["count"] - counts[month["cluster"]]
        counts[before["cluster"]] = 0
        counts[month["cluster"]], before = month["count"], month


def top(groups: Array, rank: str, count: int) -> Array:
    """The places of the best groups. Ties go to the one with more hosts or copies, and then to the commoner picture."""
    least = np.partition(groups[rank], -count)[-count] if len(groups) > count else -(2**31)
    near = np.flatnonzero(groups[rank] >= least)
    keys = (groups["cluster"][near], -groups["count"][near], -groups["hosts"][near], -groups[rank][near])
    return near[np.lexsort(keys)[:count]]
