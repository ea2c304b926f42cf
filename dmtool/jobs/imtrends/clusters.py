"""Phase 2: images are grouped into pictures, and counted by month."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dmtool.clustering import fit as kmeans
from dmtool.clustering.points import Points
from dmtool.engine import Array, Engine, Matrix, Scratch, Stored, groups_of, offsets_of
from dmtool.engine.storage import take_spans
from dmtool.jobs.imtrends.copies.groups import group_copies
from dmtool.jobs.imtrends.following import follow, rises
from dmtool.jobs.imtrends.hosts import find_hosts
from dmtool.jobs.imtrends.neighbours import mean_shift_groups, radius_groups
from dmtool.jobs.imtrends.settings import Grouping
from dmtool.jobs.imtrends.table import GROUPED, IMAGE, Images

KMEANS_CLUSTERS = 5000
LARGE_MONTH = 200_000  # Such a month is spread over the workers; a smaller one is a single task.

_FIGURES = ("month", "cluster", "count", "hosts", "rising", "row", "first")
# One picture in one month. Its members are `count` rows of the trends' `members`, from `first`.
GROUP = np.dtype([("hash", "u8"), *((name, "i4") for name in _FIGURES)])
_MEMBER = np.dtype([("key", "u8"), ("hash", "u8"), ("host", "u8"), ("area", "i8"), ("row", "i4")])


class _Versions(NamedTuple):
    """A month's images, and the distinct keys among them: their hashes, or their clusters above their versions."""

    members: list[Stored]
    hashes: Stored
    codes: Stored
    counts: Stored
    labels: Stored | None = None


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
    hosts: Stored  # Of each row.
    centres: Stored | None = None  # For copies: whether each row is a version at a centre.

    def members_of(self, groups: Array) -> Array:
        return self.members.load()[take_spans(groups["first"], groups["count"])[1]]

    def grouped(self) -> Array:
        """Each row's GROUPED."""
        grouped, groups = np.zeros(len(self.images.rows), GROUPED), self.groups.load()
        grouped["cluster"] = -1
        grouped["cluster"][self.members.load()] = np.repeat(groups["cluster"], groups["count"])
        grouped["is_centre"] = False if self.centres is None else self.centres.load()
        return grouped


def find_trends(engine: Engine, images: Images, settings: Grouping, is_added: bool = False) -> Trends:
    """If a crawl `is_added` to a folder, the rows from there keep their clusters."""
    hosts, table = find_hosts(engine, images), images.rows.load()
    if settings.method != "copies":
        trends = _by_hashes(engine, images, settings, hosts)
        if not is_added:
            return trends
    rows, keys, centres = np.flatnonzero(table["state"] == IMAGE), np.zeros(len(table), np.uint64), None
    if settings.method == "copies":
        pictures, versions = group_copies(engine, images, rows)
        centres = engine.scratch.store(np.isin(np.arange(len(table)), rows[versions == 0]))[0]
    else:
        pictures, versions = trends.grouped()["cluster"][rows], table[settings.hash][rows] % 4_294_967_291
    clusters = _numbered(pictures, table["cluster"][rows])
    keys[rows] = clusters.astype(np.uint64) << np.uint64(32) | versions.astype(np.uint64)
    months, members = _tabulate(engine, images, settings, hosts, *engine.scratch.store(keys))
    count = int(clusters.max(initial=-1)) + 1
    return _trends(
        engine,
        images,
        settings,
        months,
        rises(engine, list(months.values()), count),
        members,
        count,
        hosts,
        centres,
    )


def _by_hashes(engine: Engine, images: Images, settings: Grouping, hosts: Stored) -> Trends:
    """Each month is grouped by itself, and then its groups are followed through the months."""
    months, members = _tabulate(engine, images, settings, hosts, None)
    radius = 0 if settings.method == "exact" or len(months) < 2 else settings.bits
    groups, clusters = follow(engine, list(months.values()), radius)
    return _trends(engine, images, settings, months, groups, members, clusters, hosts)


def _trends(
    engine: Engine,
    images: Images,
    settings: Grouping,
    months: Iterable[int],
    groups: list[Stored],
    *rest: Any,
) -> Trends:
    bounds = offsets_of(list(map(len, groups))).tolist()
    listed = list(map(Month, months, map(slice, bounds, bounds[1:])))
    return Trends(images, settings, listed, engine.concatenate(groups, GROUP), *rest)


def _numbered(pictures: Array, earlier: Array) -> Array:
    """Each image's cluster. A picture takes that of most of its earlier images. New ones follow, by size."""
    totals, is_old = np.bincount(pictures), earlier >= 0
    pairs, counts = np.unique(pictures[is_old].astype(np.int64) << 32 | earlier[is_old], return_counts=True)
    pairs, numbers = pairs[np.argsort(counts, kind="stable")], np.full(len(totals), -1)
    numbers[pairs >> 32] = pairs & 0xFFFFFFFF
    new = np.flatnonzero((totals > 0) & (numbers < 0))
    numbers[new[np.argsort(-totals[new], kind="stable")]] = earlier.max(initial=-1) + 1 + np.arange(len(new))
    return np.where(is_old, earlier, numbers[pictures])


def _tabulate(
    engine: Engine, images: Images, settings: Grouping, hosts: Stored, keys: Stored | None
) -> tuple[dict[int, Stored], Stored]:
    """Each month's groups, and the members of them all. Without `keys`, the groups are found by the hashes."""
    by_month = defaultdict(list)
    for pieces in engine.map(
        partial(_sort_by_month, engine.scratch, images, settings.hash, hosts, keys), images.tasks()
    ):
        for month, piece in pieces.items():
            by_month[month].append(piece)
    months = sorted(by_month)
    firsts = offsets_of([sum(map(len, by_month[month])) for month in months]).tolist()
    members, by_hashes = engine.scratch.allocate((firsts[-1],), np.int32), settings if keys is None else None
    find = partial(_find_versions, engine.scratch, by_hashes)
    versions = list(engine.map(find, [by_month[month] for month in months], "Grouping"))
    labels = [found.labels or _label(engine, settings, found) for found in versions]
    make = partial(_make_groups, engine.scratch, keys is None and settings.method == "radius", members)
    return dict(
        zip(months, engine.map(make, list(zip(months, versions, labels, firsts, strict=False))), strict=True)
    ), members


def label(engine: Engine, settings: Grouping, hashes: Array, counts: Array) -> Array:
    """A group for each of some distinct hashes."""
    if settings.method == "exact":
        return np.arange(len(hashes))
    if settings.method == "kmeans":
        return _kmeans(engine, settings.seed, hashes, counts)
    return (radius_groups if settings.method == "radius" else mean_shift_groups)(
        engine, hashes, counts, settings.bits
    )


def _sort_by_month(
    scratch: Scratch, images: Images, hash: str, hosts: Stored, keys: Stored | None, span: slice
) -> dict[int, Stored]:
    places, rows = images.chosen(span, IMAGE)
    areas = rows["width"].astype(np.int64) * rows["height"]
    columns = (
        rows[hash] if keys is None else keys.load()[places],
        rows[hash],
        hosts.load()[places],
        areas,
        places,
    )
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
    return kmeans.fit(engine, Points(vectors), 1.0, k, seed)[0].found.labels.load()[offsets_of(counts)[:-1]]


def bits_of(hashes: Array) -> Array:
    return np.unpackbits(np.ascontiguousarray(hashes).view(np.uint8).reshape(-1, 8), axis=1)


def _find_versions(scratch: Scratch, by_hashes: Grouping | None, pieces: list[Stored]) -> _Versions:
    """A small month is also labelled here. The client spreads a large one over the workers."""
    keys = np.concatenate([piece["key"] for piece in Stored.load_all(pieces)])
    distinct, codes, counts = scratch.store(*np.unique(keys, return_inverse=True, return_counts=True))
    found = _Versions(pieces, distinct, codes, counts)
    if by_hashes is None:
        return found._replace(labels=scratch.store((distinct.load() >> np.uint64(32)).astype(np.int32))[0])
    is_large = len(keys) > LARGE_MONTH or by_hashes.method == "kmeans"
    return found if is_large else found._replace(labels=_label(Engine(scratch), by_hashes, found))


def _label(engine: Engine, settings: Grouping, versions: _Versions) -> Stored:
    return engine.scratch.store(label(engine, settings, versions.hashes.load(), versions.counts.load()))[0]


def _make_groups(
    scratch: Scratch, are_labels_centres: bool, members: Stored, task: tuple[int, _Versions, Stored, int]
) -> Stored:
    month, versions, stored_labels, first_member = task
    rows = np.concatenate(list(Stored.load_all(versions.members)))
    hashes, codes, counts, labels = Stored.load_all([*versions[1:4], stored_labels])
    # The commonest version first, at its largest.
    order = np.lexsort((-rows["area"], codes, -counts[codes], labels[codes]))
    labels, rows = labels[codes][order], rows[order]
    members[first_member:].write(rows["row"])
    firsts = np.flatnonzero(np.diff(labels, prepend=-1))
    groups = np.zeros(len(firsts), GROUP)
    groups["month"], groups["row"], groups["first"] = month, rows["row"][firsts], first_member + firsts
    groups["count"] = np.diff(firsts, append=len(labels))
    groups["cluster"] = labels[firsts]
    groups["hash"] = hashes[labels[firsts]] if are_labels_centres else rows["hash"][firsts]
    hosts = np.unique(rows["host"], return_inverse=True)[1]
    pairs = np.sort(np.repeat(np.arange(len(firsts)), groups["count"]) << 32 | hosts)
    groups["hosts"] = np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] >> 32)
    return scratch.store(groups)[0]


def top(groups: Array, rank: str, count: int) -> Array:
    """The places of the best groups. Ties go to the one with more hosts or copies, and then to the commoner picture."""
    least = np.partition(groups[rank], -count)[-count] if len(groups) > count else -(2**31)
    near = np.flatnonzero(groups[rank] >= least)
    keys = (groups["cluster"][near], -groups["count"][near], -groups["hosts"][near], -groups[rank][near])
    return near[np.lexsort(keys)[:count]]
