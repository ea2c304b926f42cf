"""A picture's strongest difference-of-Gaussian blobs (Lowe, 2004), each with a hash of the patch around it."""

import math
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.imtrends.copies.descriptor import BLOBS, STEPS_AN_OCTAVE
from dmtool.jobs.imtrends.kernels.pixels import between, blur
from dmtool.kernels.jit import f32, i64, inlined, summing_kernel, summing_step, u64

FIRST_SCALE = 1.3  # In pixels.
LEVELS = 3  # To an octave.
OCTAVES = 2
LEAST_CONTRAST = 0.35
MOST_STRETCH = 15  # Of one curvature over the other. Along an edge, a blob has no sure place.
PATCH, PATCH_SAMPLES = 9.0, 12  # A patch's side in scales, and in samples.
CROWDING = 0.12  # A share of the picture's side.
MOST_FOUND = 400

_COSINES = np.cos(np.pi / PATCH_SAMPLES * np.arange(8)[:, None] * (np.arange(PATCH_SAMPLES) + 0.5))


@summing_kernel
def find_blobs(grey: Array, descriptors: Array) -> None:
    """Adds them to the first of the descriptors."""
    (height, width), descriptor = grey.shape, descriptors[0]
    spaces = np.empty((OCTAVES, LEVELS + 3, height * width), np.float32)
    found, count = np.empty((MOST_FOUND, 6)), i64(0)  # Across, down, scale, strength, octave and level.
    for octave in range(OCTAVES):
        space = _octave(spaces, octave, height, width)
        if octave:
            finer = _octave(spaces, octave - 1, height, width)[LEVELS]
            for y in range(space.shape[1]):
                for x in range(space.shape[2]):
                    above = finer[2 * y, 2 * x] + finer[2 * y, 2 * x + 1]
                    below = finer[2 * y + 1, 2 * x] + finer[2 * y + 1, 2 * x + 1]
                    space[0, y, x] = (above + below) / 4
        else:
            blur(grey, math.sqrt(FIRST_SCALE**2 - 0.25), space[0])
        for level in range(1, LEVELS + 3):
            blur(
                space[level - 1],
                FIRST_SCALE * 2 ** (level / LEVELS) * math.sqrt(1 - 4 ** (-1 / LEVELS)),
                space[level],
            )
        count = _extrema(space, octave, found, count)

    side, patch = math.sqrt(height * width), np.empty((PATCH_SAMPLES + 1, PATCH_SAMPLES))
    descriptor.count = min(count, BLOBS)
    for place in range(descriptor.count):
        best = _take_strongest(found, count, side * CROWDING)
        x, y, scale, octave_of, level_of = (
            found[best, 0],
            found[best, 1],
            found[best, 2],
            found[best, 4],
            found[best, 5],
        )
        plane, shrink = _octave(spaces, int(octave_of), height, width)[int(level_of)], 2**-octave_of
        descriptor.hashes[place] = _patch_hash(
            plane, x * shrink - 0.5, y * shrink - 0.5, scale * shrink, patch
        )
        descriptor.blobs[place, 0], descriptor.blobs[place, 1] = 255 * x / width + 0.5, 255 * y / height + 0.5
        descriptor.blobs[place, 2] = STEPS_AN_OCTAVE * math.log2(side / scale) + 0.5


@summing_kernel
def _octave(spaces: Array, octave: int, height: int, width: int) -> Array:
    height, width = height >> octave, width >> octave
    return spaces[octave].reshape(-1)[: (LEVELS + 3) * height * width].reshape(LEVELS + 3, height, width)


@summing_kernel
def _extrema(space: Array, octave: int, found: Array, count: int) -> int:
    """Adds the peaks and pits of the differences between levels."""
    _, height, width = space.shape
    dog, is_peak = np.empty((LEVELS + 2, height, width), np.float32), np.empty(width, np.bool_)
    for level in range(LEVELS + 2):
        for y in range(height):
            for x in range(width):
                dog[level, y, x] = space[level + 1, y, x] - space[level, y, x]
    for level in range(LEVELS, 0, -1):
        margin = int(1.5 * FIRST_SCALE * 2 ** (level / LEVELS))
        for y in range(margin, height - margin):
            above, row, below = dog[level, y - 1], dog[level, y], dog[level, y + 1]
            for x in range(width - 2):  # A quick test of four neighbours, in vectors.
                left, value, right, up, down = row[x], row[x + 1], row[x + 2], above[x + 1], below[x + 1]
                is_peak[x + 1] = (abs(value) > f32(LEAST_CONTRAST)) & (
                    ((value > left) & (value >= right) & (value > up) & (value >= down))
                    | ((value < left) & (value <= right) & (value < up) & (value <= down))
                )
            for x in range(margin, width - margin):
                if is_peak[u64(x)] and count < len(found) and _is_extreme(dog, level, y, x):
                    count += _refine(dog, octave, level, y, x, found[count])
    return count


@inlined
def _is_extreme(dog: Array, level: int, y: int, x: int) -> bool:
    """Among its neighbours in the level, and those straight above and below it."""
    value = dog[level, y, x]
    is_extreme = (value - dog[level - 1, y, x]) * value >= 0 and (value - dog[level + 1, y, x]) * value > 0
    for dy in (-1, 1):
        for dx in (-1, 1):
            is_extreme &= (value - dog[level, y + dy, x + dx]) * value >= 0
    return is_extreme


@inlined
def _refine(dog: Array, octave: int, level: int, y: int, x: int, blob: Array) -> bool:
    """Fits a parabola for the exact place and scale. Gives whether the blob is sound."""
    plane, value = dog[level], dog[level, y, x]
    xx, yy = plane[y, x - 1] + plane[y, x + 1] - 2 * value, plane[y - 1, x] + plane[y + 1, x] - 2 * value
    xy = (plane[y + 1, x + 1] + plane[y - 1, x - 1] - plane[y + 1, x - 1] - plane[y - 1, x + 1]) / 4
    determinant = xx * yy - xy * xy
    if determinant * (MOST_STRETCH + 1) ** 2 <= MOST_STRETCH * (xx + yy) ** 2:
        return False
    dx, dy = (plane[y, x + 1] - plane[y, x - 1]) / 2, (plane[y + 1, x] - plane[y - 1, x]) / 2
    finer, coarser = dog[level - 1, y, x], dog[level + 1, y, x]
    across = x + 0.5 + min(max((xy * dy - yy * dx) / determinant, -1), 1)
    down = y + 0.5 + min(max((xy * dx - xx * dy) / determinant, -1), 1)
    scale = FIRST_SCALE * 2 ** ((level + (finer - coarser) / (2 * (finer + coarser - 2 * value))) / LEVELS)
    # A patch that leaves the picture will differ in a copy that is cut otherwise.
    room = min(min(across, plane.shape[1] - across), min(down, plane.shape[0] - down)) / (PATCH / 2 * scale)
    blob[0], blob[1], blob[2] = across * 2**octave, down * 2**octave, scale * 2**octave
    blob[3], blob[4], blob[5] = math.sqrt(abs(value) * blob[2]) * min(room, 1) ** 2, octave, level
    return True


@inlined
def _take_strongest(found: Array, count: int, crowding: float) -> int:
    """Its neighbours then count for less, so that a caption's letters cannot take every place."""
    best = 0
    for blob in range(count):
        best = blob if found[blob, 3] > found[best, 3] else best
    for blob in range(count):
        if (found[blob, 0] - found[best, 0]) ** 2 + (found[blob, 1] - found[best, 1]) ** 2 < crowding**2:
            found[blob, 3] *= 0.75
    found[best, 3] = -1
    return best


@summing_step
def _patch_hash(plane: Array, x: float, y: float, scale: float, patch: Array) -> Any:
    step, middle = PATCH * scale / PATCH_SAMPLES, (PATCH_SAMPLES - 1) / 2
    for i in range(PATCH_SAMPLES):
        for j in range(PATCH_SAMPLES):
            patch[i, j] = between(plane, x + (j - middle) * step, y + (i - middle) * step)
    return dct_signs(patch, _COSINES, 0.0, patch[PATCH_SAMPLES])


@summing_step
def dct_signs(patch: Array, cosines: Array, least: float, row: Array) -> Any:
    """Bit 8v + u says that the coefficient at u across and v down is over `least`. Bit 0 is unused.

    `row` is room for one.
    """
    bits = u64(0)
    for v in range(8):
        for x in range(len(row)):
            row[x] = 0
        for y in range(len(row)):
            for x in range(len(row)):
                row[x] += cosines[v, y] * patch[y, x]
        for u in range(8):
            total = 0.0
            for x in range(len(row)):
                total += cosines[u, x] * row[x]
            bits |= u64(total > least) << u64(8 * v + u)
    return bits & ~u64(1)
