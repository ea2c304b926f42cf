"""Whether two descriptors are of one picture: lay one on the other, and check all of their overlap.

A copy either agrees everywhere, or agrees in so much fine detail that the rest can only have been written over.
The thresholds come from real photographs, flags, icons and screenshots; tests/benchmarks/copies.py measures them.
"""

import math
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.imtrends.copies.descriptor import CELLS, STEPS_AN_OCTAVE
from dmtool.jobs.imtrends.copies.overlap import colour_errors, overlap, saturation
from dmtool.jobs.imtrends.copies.placement import (
    MOST_PAIRS,
    Placement,
    distance,
    inverse,
    place_by_blobs,
    place_by_frames,
)
from dmtool.kernels.jit import i64, inlined, summing_kernel, summing_step

DIFFERENT = -1
EDITS = MIRRORED, CROPPED, FRAMED, GREY, MARKED = 1, 2, 4, 8, 16
EDIT_NAMES = "mirrored", "cropped", "framed", "grey", "written on"

SAME_SHAPE = 0.1  # In octaves of width over height.
SAME_PLACE = 0.02
LEAST_OVERLAP = 0.33, 0.5  # Of the picture that shows more, and of the other.
CLEAN = 3.5  # No cell of a clean copy is off by more, in units of what resampling explains.
GREYISH = 2

Room = tuple[Array, Array]


def new_room() -> Room:
    return np.empty((MOST_PAIRS, 6)), np.empty((4, CELLS, CELLS), np.float32)


@summing_kernel
def compare(original: Any, copy: Any, room: Room) -> tuple[int, int]:
    """How far the copy is from the original, from 0 to 100, or DIFFERENT; and its EDITS."""
    blobs, by_blobs = place_by_blobs(original, copy, room[0])
    by_frames = place_by_frames(original, copy, -1.0 if blobs >= 2 and by_blobs.across < 0 else 1.0)
    has_same_shape = abs(_shape(original) - _shape(copy)) < SAME_SHAPE
    is_whole = has_same_shape and (blobs >= 2 or _might_agree(original, copy))
    while is_whole or blobs >= 2:  # First by the frames, and then by the blobs.
        found = _check(original, copy, by_frames if is_whole else by_blobs, blobs, is_whole, room[1])
        if found[0] != DIFFERENT or not is_whole or distance(by_blobs, by_frames) < SAME_PLACE:
            return found
        is_whole = False
    return DIFFERENT, 0


@summing_step
def _check(
    original: Any, copy: Any, p: Placement, blobs: int, is_whole: bool, room: Array
) -> tuple[int, int]:
    is_mirrored, zoom = p.across < 0, abs(p.across * p.down)
    is_exact = is_whole and distance(p, Placement(-1.0 if is_mirrored else 1.0, 0.0, 1.0, 0.0)) < 1e-6
    wider, closer, laid = (original, copy, p) if zoom >= 1 else (copy, original, inverse(p))
    found = overlap(wider, closer, laid, is_exact, room)
    shares = found.share, min(found.share * max(zoom, 1 / zoom), 1.0)
    if shares[0] < LEAST_OVERLAP[0] or shares[1] < LEAST_OVERLAP[1] or found.mean_error > 0.55:
        return DIFFERENT, 0

    has_detail = min(original.count, copy.count) > 0
    is_greyed = has_detail and min(saturation(original), saturation(copy)) <= GREYISH
    colour_error, worst_colour = (0.0, 0.0) if is_greyed else colour_errors(wider, closer, laid, found.gain)
    is_clean = found.worst_error < CLEAN and found.unlike + found.unlike_in_bands < 0.15
    is_clean &= worst_colour < (16 if is_exact else 45) and colour_error < (
        4 if is_exact or found.alike < 0.08 else 12
    )
    if is_mirrored or not is_whole:  # Plain shapes fit each other in many ways.
        is_clean &= found.alike >= (0.2 if blobs < 3 else 0.07 if blobs < (16 if is_mirrored else 8) else 0.0)
    is_marked = has_detail and colour_error < 12 and found.alike >= (0.07 if blobs >= 4 else 0.2)
    is_marked &= found.unlike + 0.2 * found.unlike_in_bands <= 0.75 * found.alike
    if not (is_clean or is_marked):
        return DIFFERENT, 0

    of_original, of_copy = shares if zoom >= 1 else (shares[1], shares[0])
    has_bars = copy.margins[0] + copy.margins[1] > original.margins[0] + original.margins[1] + 8
    edits = MIRRORED * is_mirrored + MARKED * (found.worst_error > 2 * CLEAN)
    edits += GREY * (saturation(copy) <= GREYISH < saturation(original) // 3)
    if not is_whole:
        edits += CROPPED * (of_original < 0.9 and not has_bars) + FRAMED * (of_copy < 0.9 or has_bars)
    return round(100 * (1 - shares[0] * (1 - found.unlike - found.unlike_in_bands))), edits


@inlined
def _shape(descriptor: Any) -> float:
    """log₂ of width over height, with the margins."""
    m = descriptor.margins
    return descriptor.aspect / STEPS_AN_OCTAVE + math.log2((256.0 - m[1] - m[3]) / (256.0 - m[0] - m[2]))


@inlined
def _might_agree(first: Any, second: Any) -> bool:
    """A quick look, which most pairs fail."""
    near = 0
    for i in range(CELLS):
        for j in range(CELLS):
            near += abs(i64(first.grey[i, j]) - i64(second.grey[i, j])) < 40
    return 3 * near > 2 * CELLS**2


@summing_kernel
def compare_all(original: Any, copies: Array, room: Room, found: Array) -> None:
    for place in range(len(copies)):
        found[place, 0], found[place, 1] = compare(original, copies[place], room)
