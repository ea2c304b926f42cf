"""Phase 2: each month's images are grouped."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from dmtool.clustering import fit as kmeans
from dmtool.clustering.points import Points
from dmtool.engine import Array, Engine, Matrix, Scratch, Stored, groups_of, offsets_of
from dmtool.jobs.imtrends.following import follow
from dmtool.jobs.imtrends.neighbours import mean_shift_groups, radius_groups
from dmtool.jobs.imtrends.settings import Grouping
from dmtool.jobs.imtrends.table import IMAGE, Images

KMEANS_CLUSTERS = 5000
LARGE_MONTH = 200_000  # Such a month is spread over the workers; a smaller one is a single task.

_FIGURES = ("month", "cluster", "count", "hosts", "rising", "row", "first")
# One picture in one month. Its members are `count` rows of the trends' `members`, from `first`.
GROUP = np.dtype([("hash", "u8"), *((name, "i4") for name in _FIGURES)])
_MEMBER = np.dtype([("hash", "u8"), ("host", "u8"), ("area", "i8"), ("row", "i4")])


class _Versions(NamedTuple):
    """A month's images, and the distinct hashes among them."""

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


def find_trends(engine: Engine, images: Images, settings: Grouping) -> Trends:
    by_month = _by_month(engine, images, settings.hash)
    firsts = offsets_of([sum(map(len, pieces)) for pieces in by_month.values()]).tolist()
    members = engine.scratch.allocate((firsts[-1],), np.int32)
    versions = list(
        engine.map(partial(_find_versions, engine.scratch, settings), by_month.values(), "Grouping")
    )
    labels = [found.labels or _label(engine, settings, found) for found in versions]
    tasks = list(zip(by_month, versions, labels, firsts, strict=False))
    groups = list(engine.map(partial(_make_groups, engine.scratch, settings, members), tasks))
    radius = 0 if settings.method == "exact" or len(groups) < 2 else settings.bits
    groups, clusters = follow(engine, groups, radius)
    bounds = offsets_of(list(map(len, groups))).tolist()
    months = list(map(Month, by_month, map(slice, bounds, bounds[1:])))
    return Trends(images, settings, months, engine.concatenate(groups, GROUP), members, clusters)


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
    return kmeans.fit(engine, Points(vectors), 1.0, k, seed)[0].found.labels.load()[offsets_of(counts)[:-1]]


def bits_of(hashes: Array) -> Array:
    return np.unpackbits(np.ascontiguousarray(hashes).view(np.uint8).reshape(-1, 8), axis=1)


def _find_versions(scratch: Scratch, settings: Grouping, pieces: list[Stored]) -> _Versions:
    """A small month is also labelled here. The client spreads a large one over the workers."""
    hashes = np.concatenate([piece["hash"] for piece in Stored.load_all(pieces)])
    distinct, codes, counts = scratch.store(*np.unique(hashes, return_inverse=True, return_counts=True))
    found, is_large = (
        _Versions(pieces, distinct, codes, counts),
        len(hashes) > LARGE_MONTH or settings.method == "kmeans",
    )
    return found if is_large else found._replace(labels=_label(Engine(scratch), settings, found))


def _label(engine: Engine, settings: Grouping, versions: _Versions) -> Stored:
    return engine.scratch.store(label(engine, settings, versions.hashes.load(), versions.counts.load()))[0]


def _make_groups(
    scratch: Scratch, settings: Grouping, members: Stored, task: tuple[int, _Versions, Stored, int]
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
    groups["hash"] = hashes[labels[firsts] if settings.method == "radius" else codes[order[firsts]]]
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
