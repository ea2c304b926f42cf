"""Follows each picture through the months. Groups whose centres are near show one picture, but one a month."""

from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored
from dmtool.jobs.imtrends.neighbours import radius_groups


def follow(engine: Engine, months: list[Stored], radius: int) -> tuple[list[Stored], int]:
    """Gives the months' groups with their `cluster` and `rising`, and the number of clusters. The commonest is 0."""
    if not months:
        return [], 0
    scratch, counts = engine.scratch, np.concatenate([groups["count"] for groups in Stored.load_all(months)])
    hashes = np.sort(np.concatenate([groups["hash"] for groups in Stored.load_all(months)]))
    (distinct,) = scratch.store(hashes[np.append(True, hashes[1:] != hashes[:-1])])
    pictures = list(engine.map(partial(_codes, scratch, distinct), months))
    if radius:
        weights = np.bincount(np.concatenate(list(Stored.load_all(pictures))), counts).astype(np.int32)
        (centres,) = scratch.store(radius_groups(engine, distinct.load(), weights, radius))
        pictures = list(
            engine.map(partial(_pictures, scratch, centres), list(zip(months, pictures, strict=True)))
        )
    totals = np.bincount(np.concatenate(list(Stored.load_all(pictures))), counts).astype(np.int64)
    seen, numbers = np.flatnonzero(totals), np.empty(len(totals), np.int32)
    numbers[np.sort(-totals[seen] << 32 | seen) & 0xFFFFFFFF] = np.arange(len(seen), dtype=np.int32)
    return _with_rises(engine, months, pictures, numbers), len(seen)


def rises(engine: Engine, months: list[Stored], clusters: int) -> list[Stored]:
    """For groups that have their `cluster` already."""
    pictures = engine.scratch.store(*(groups["cluster"] for groups in Stored.load_all(months)))
    return _with_rises(engine, months, pictures, np.arange(clusters)) if months else []


def _with_rises(engine: Engine, months: list[Stored], pictures: list[Stored], numbers: Array) -> list[Stored]:
    current = list(zip(months, pictures, strict=True))
    tasks = list(zip([(months[0][:0], pictures[0][:0]), *current], current, strict=False))
    return list(engine.map(partial(_numbered, engine.scratch, engine.scratch.store(numbers)[0]), tasks))


def _codes(scratch: Scratch, hashes: Stored, groups: Stored) -> Stored:
    return scratch.store(hashes.load().searchsorted(groups.load()["hash"]).astype(np.int32))[0]


def _pictures(scratch: Scratch, centres: Stored, month: tuple[Stored, Stored]) -> Stored:
    """Of a month's groups that share a centre, all but the largest get pictures of their own."""
    groups, codes = Stored.load_all(month)
    pictures = centres.load()[codes]
    order = np.lexsort((-groups["count"], pictures))
    lesser = order[1:][np.diff(pictures[order]) == 0]
    pictures[lesser] = len(centres) + codes[lesser]
    return scratch.store(pictures)[0]


def _numbered(
    scratch: Scratch, numbers: Stored, task: tuple[tuple[Stored, Stored], tuple[Stored, Stored]]
) -> Stored:
    """`rising` is the gain in count over the last month that has any images."""
    earlier, earlier_pictures, groups, pictures = Stored.load_all([*task[0], *task[1]])
    groups, (_, now, then) = groups.copy(), np.intersect1d(pictures, earlier_pictures, return_indices=True)
    groups["cluster"], groups["rising"] = numbers.load()[pictures], groups["count"]
    groups["rising"][now] -= earlier["count"][then]
    return scratch.store(groups)[0]
