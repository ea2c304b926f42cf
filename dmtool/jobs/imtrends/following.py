"""Follows each picture through the months, when each month has been grouped by its hashes alone."""

from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored
from dmtool.jobs.imtrends.hash_groups import HashGroups
from dmtool.jobs.imtrends.neighbours import radius_groups
from dmtool.pairs.packing import is_run_start, pack, seconds_of


def follow_through_months(engine: Engine, months: list[HashGroups], radius: int) -> tuple[list[Stored], int]:
    """Decide which groups of different months show one picture, by grouping the hashes that stand for them.

    Args:
        engine: Runs the tasks.
        months: The groups of each month.
        radius: The most bits in which a group's hash may differ from its picture's centre.

    Returns:
        For each month, the picture of each of its groups; and the number of pictures. They are numbered from the
        commonest, and none has two groups in one month.
    """
    if not months:
        return [], 0
    scratch = engine.scratch
    distinct_hashes = _distinct_hashes(scratch, months)

    # To begin with, each distinct hash is a picture, which is known by the hash's place.
    pictures = list(engine.map(partial(_places_among, scratch, distinct_hashes), months))
    if radius:
        weights = _images_by_picture(months, pictures, len(distinct_hashes))
        (centres,) = scratch.store(radius_groups(engine, distinct_hashes.load(), weights, radius))
        tasks = list(zip(months, pictures, strict=True))
        pictures = list(engine.map(partial(_move_to_centres, scratch, centres), tasks))

    # `_move_to_centres` may number a picture up to twice as high as there are hashes.
    totals = _images_by_picture(months, pictures, 2 * len(distinct_hashes))
    used = np.flatnonzero(totals).astype(np.int32)
    commonest_first = seconds_of(np.sort(pack(-totals[used], used)))
    numbers = np.empty(len(totals), np.int32)
    numbers[commonest_first] = np.arange(len(used), dtype=np.int32)
    return list(engine.map(partial(_renumber, scratch, numbers), pictures)), len(used)


def _distinct_hashes(scratch: Scratch, months: list[HashGroups]) -> Stored:
    """Return the hashes that stand for the groups of any month, in ascending order."""
    hashes = np.concatenate(list(Stored.load_all([month.representatives for month in months])))
    hashes.sort()
    return scratch.store(hashes[is_run_start(hashes)])[0]


def _images_by_picture(months: list[HashGroups], pictures: list[Stored], picture_limit: int) -> Array:
    """Return the images of each picture over all the months, given the picture of each month's groups."""
    totals = np.zeros(picture_limit, np.int32)
    for month, picture_of_group in zip(months, pictures, strict=True):
        np.add.at(totals, picture_of_group.load(), month.image_counts.load())
    return totals


def _places_among(scratch: Scratch, distinct_hashes: Stored, month: HashGroups) -> Stored:
    """Return the place of each group's hash among the sorted hashes of all the months."""
    places = distinct_hashes.load().searchsorted(month.representatives.load())
    return scratch.store(places.astype(np.int32))[0]


def _move_to_centres(scratch: Scratch, centres: Stored, task: tuple[HashGroups, Stored]) -> Stored:
    """Return the picture of each of a month's groups, which as a rule is the centre of its hash.

    Groups that their own month kept apart must stay apart. So of those that share a centre, all but the largest get
    a picture of their own, with a number beyond those of the centres.
    """
    month, stored_places = task
    hash_places = stored_places.load()
    pictures = centres.load()[hash_places]
    order = np.lexsort((-month.image_counts.load(), pictures))
    smaller_groups = order[~is_run_start(pictures[order])]
    pictures[smaller_groups] = len(centres) + hash_places[smaller_groups]
    return scratch.store(pictures)[0]


def _renumber(scratch: Scratch, numbers: Array, pictures: Stored) -> Stored:
    return scratch.store(numbers[pictures.load()])[0]
