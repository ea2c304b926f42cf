"""Phase 2: each month's images are grouped, and then a picture's groups are joined across the months."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmtool.clustering import fit as kmeans
from dmtool.engine.base import Engine
from dmtool.engine.matrix import Matrix
from dmtool.engine.storage import Array, Scratch, Stored, groups_of, offsets_of
from dmtool.jobs.imtrends.neighbours import mean_shift_groups, radius_groups
from dmtool.jobs.imtrends.settings import Grouping
from dmtool.jobs.imtrends.table import IMAGE, Images

KMEANS_CLUSTERS = 5000
LARGE_MONTH = 200_000  # Such a month is spread over the workers; a smaller one is a single task.

# One picture in one month. Its members are `count` rows of the trends' `members`, from `first`.
GROUP = np.dtype(
    [
        ("hash", "u8"),
        *((name, "i4") for name in ("month", "cluster", "count", "hosts", "rising", "row", "first")),
    ]
)

_MEMBER = np.dtype([("hash", "u8"), ("host", "u8"), ("area", "i8"), ("row", "i4")])


class Month(NamedTuple):
    number: int
    groups: slice


@dataclass(frozen=True)
class Trends:
    images: Images
    settings: Grouping
    months: list[Month]
    groups: Stored  # By month.
    members: Stored
    clusters: int


def find_trends(engine: Engine, images: Images, settings: Grouping) -> Trends:
    by_month = _by_month(engine, images, settings.hash)
    firsts = offsets_of([sum(map(len, pieces)) for pieces in by_month.values()])
    members = engine.scratch.allocate((firsts[-1],), np.int32)
    tasks = list(zip(by_month, by_month.values(), firsts.tolist(), strict=False))
    is_large = (np.diff(firsts) > LARGE_MONTH) | (settings.method == "kmeans")
    small = [task for task, large in zip(tasks, is_large, strict=True) if not large]
    done = iter(
        list(engine.map(partial(_group_month, Engine(engine.scratch), settings, members), small, "Grouping"))
    )
    parts = [
        _group_month(engine, settings, members, task) if large else next(done)
        for task, large in zip(tasks, is_large, strict=True)
    ]
    bounds = offsets_of(list(map(len, parts))).tolist()
    months = list(map(Month, by_month, map(slice, bounds, bounds[1:])))
    groups = engine.concatenate(parts, GROUP)
    radius = 0 if settings.method == "exact" or len(months) < 2 else settings.bits
    clusters = _follow(engine, groups.load(writable=True), radius)
    _set_rises(groups.load(writable=True), clusters)
    return Trends(images, settings, months, groups, members, clusters)


def label(engine: Engine, settings: Grouping, hashes: Array, counts: Array) -> Array:
    """A group for each of some distinct hashes."""
    if settings.method == "exact":
        return np.arange(len(hashes))
    if settings.method == "kmeans":
        return _kmeans(engine, settings.seed, hashes, counts)
    return (radius_groups if settings.method == "radius" else mean_shift_groups)(
        engine, hashes, counts, settings.bits
    )


def _by_month(engine: Engine, images: Images, hash: str) -> dict[int, list[Stored]]:
    by_month = defaultdict(list)
    for pieces in engine.map(partial(_sort_by_month, engine.scratch, images, hash), images.tasks()):
        for month, piece in pieces.items():
            by_month[month].append(piece)
    return dict(sorted(by_month.items()))


def _sort_by_month(scratch: Scratch, images: Images, hash: str, span: slice) -> dict[int, Stored]:
    places, rows = images.chosen(span, IMAGE)
    columns = rows[hash], rows["host"], rows["width"].astype(np.int64) * rows["height"], places
    members, groups = np.rec.fromarrays(columns, _MEMBER).view(np.ndarray), groups_of(rows["month"])
    return dict(
        zip(
            (int(rows["month"][group[0]]) for group in groups),
            scratch.store(*map(members.take, groups)),
            strict=True,
        )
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
    engine: Engine, settings: Grouping, members: Stored, task: tuple[int, list[Stored], int]
) -> Stored:
    month, pieces, first_member = task
    rows = np.concatenate(list(Stored.load_all(pieces)))
    hashes, codes, counts = np.unique(rows["hash"], return_inverse=True, return_counts=True)
    labels = label(engine, settings, hashes, counts)
    # The commonest version first, at its largest.
    order = np.lexsort((-rows["area"], codes, -counts[codes], labels[codes]))
    labels, rows = labels[codes][order], rows[order]
    members[first_member:].write(rows["row"])
    firsts = np.flatnonzero(np.diff(labels, prepend=-1))
    groups = np.zeros(len(firsts), GROUP)
    groups["month"], groups["row"], groups["first"] = month, rows["row"][firsts], first_member + firsts
    groups["count"] = np.diff(firsts, append=len(labels))
    groups["hash"] = hashes[labels[firsts] if settings.method == "radius" else codes[order[firsts]]]
    hosts = np.unique(rows["host"], return_inverse=True)[1]
    pairs = np.sort(np.repeat(np.arange(len(firsts)), groups["count"]) << 32 | hosts)
    groups["hosts"] = np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] >> 32)
    return engine.scratch.store(groups)[0]


def _follow(engine: Engine, groups: Array, radius: int) -> int:
    """Numbers the pictures, the commonest first. Groups whose centres are near show one picture, but one a month."""
    if not len(groups):
        return 0
    hashes, codes = np.unique(groups["hash"], return_inverse=True)
    pictures: Any = codes.astype(np.int32)
    codes = pictures
    if radius:
        weights = np.bincount(codes, groups["count"]).astype(np.int32)
        pictures = radius_groups(engine, hashes, weights, radius)[codes]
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
