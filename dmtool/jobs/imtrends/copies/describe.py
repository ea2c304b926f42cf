"""From a picture's pixels to its descriptor."""

import math
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.imtrends.copies.blobs import find_blobs
from dmtool.jobs.imtrends.copies.descriptor import CELLS, COLOUR_CELLS, DESCRIPTOR, STEPS_AN_OCTAVE
from dmtool.jobs.imtrends.kernels.pixels import luma, resampled
from dmtool.kernels.jit import f32, inlined, summing_kernel, u64

SIDE = 80  # Blobs are looked for in this many pixels squared.
ICON_SIDE = 49  # A smaller picture gets no blobs, and so matches only as a whole.
BAR_NOISE, LEAST_BAR = 10, 0.08
LEAST_SHADING = 32  # Nor does a silhouette: b is no copy of d, nor n of ñ.
CELL_PIXELS = 4
ROUGH = 2.5  # A pixel's difference from its neighbours, summed.


def describe(rgb: Array, right_edge: float, lower_edge: float, side: int) -> Array:
    """An array of one descriptor. `side` is the picture's shorter one at full size.

    The last pixels of a shrunk picture may be only part of one, so its edges are given.
    """
    descriptors = np.zeros(1, DESCRIPTOR)
    if (grey := _fill_picture(rgb, right_edge, lower_edge, side, descriptors)).size:
        find_blobs(grey, descriptors)
    return descriptors


@summing_kernel
def _fill_picture(rgb: Array, right_edge: float, lower_edge: float, side: int, descriptors: Array) -> Array:
    """All but the blobs. Gives the pixels in which to look for those, if any."""
    descriptor, (height, width, _) = descriptors[0], rgb.shape
    planes = _ycbcr(rgb)
    if side >= ICON_SIDE:
        top, bottom = _inside_bars(planes[0], 0, width)
        left, right = _inside_bars(planes[0].T, top, bottom)
        # In 256ths, so that two pictures with the same margins have their cells in the same places.
        for place, margin in enumerate((left / width, top / height, 1 - right / width, 1 - bottom / height)):
            descriptor.margins[place] = min(math.ceil(256 * margin), 250 - descriptor.margins[place ^ 2])
    margins = descriptor.margins
    x, y = right_edge * margins[0] / 256, lower_edge * margins[1] / 256
    box = x, y, right_edge * (1 - margins[2] / 256), lower_edge * (1 - margins[3] / 256)
    aspect = min(max((box[2] - x) / (box[3] - y), 1 / 15), 15)
    descriptor.aspect = round(STEPS_AN_OCTAVE * math.log2(aspect))

    _fill_cells(resampled(planes[0], *box, CELLS * CELL_PIXELS, CELLS * CELL_PIXELS), descriptor)
    for band in range(2):
        colour = resampled(planes[band + 1], *box, COLOUR_CELLS, COLOUR_CELLS)
        for i in range(COLOUR_CELLS):
            for j in range(COLOUR_CELLS):
                descriptor.colour[i, j, band] = min(round(colour[i, j]), 127)
    if side >= ICON_SIDE and _shading(planes[0], *box) >= LEAST_SHADING:
        rows, columns = round(SIDE / 2 / math.sqrt(aspect)), round(SIDE / 2 * math.sqrt(aspect))
        return resampled(planes[0], *box, 2 * rows, 2 * columns)
    return np.empty((0, 0), np.float32)


@summing_kernel
def _ycbcr(rgb: Array) -> Array:
    height, width, _ = rgb.shape
    pixels, planes = rgb.reshape(-1), np.empty((3, height * width), np.float32)
    for at in range(height * width):
        red, green, blue = (
            f32(pixels[u64(3 * at)]),
            f32(pixels[u64(3 * at + 1)]),
            f32(pixels[u64(3 * at + 2)]),
        )
        grey = luma(red, green, blue)
        planes[0, at], planes[1, at], planes[2, at] = (
            grey,
            f32(0.564) * (blue - grey),
            f32(0.713) * (red - grey),
        )
    return planes.reshape(3, height, width)


@inlined
def _inside_bars(grey: Array, start: int, end: int) -> tuple[int, int]:
    """The rows between two plain bars of one shade, as in a letterbox.

    A flag's stripes and an emblem's ground are no bars: what lies between bars has detail, and runs along them.
    """
    shade, first, stop = grey[0, start], 0, len(grey)
    while first < stop and not _off_shade(grey, first, start, end, shade):
        first += 1
    while stop > first and not _off_shade(grey, stop - 1, start, end, shade):
        stop -= 1
    if min(first, len(grey) - stop) < LEAST_BAR * len(grey) or stop - first < 8:
        return 0, len(grey)
    middle, first, stop = (first + stop) // 2, first + 1, stop - 1
    along = min(_off_shade(grey, first + 1, start, end, shade), _off_shade(grey, stop - 2, start, end, shade))
    is_boxed = (
        5 * along >= 3 * (end - start) and _off_shade(grey, middle, start, end, grey[middle, start]) > 0
    )
    return (first, stop) if is_boxed else (0, len(grey))


@inlined
def _off_shade(grey: Array, row: int, start: int, end: int, shade: float) -> int:
    count = 0
    for x in range(u64(start), u64(end)):
        count += abs(grey[u64(row), x] - shade) > BAR_NOISE
    return count


@summing_kernel
def _fill_cells(grey: Array, descriptor: Any) -> None:
    """A cell has texture if most of its pixels are rough. In a drawing, only those at an edge are."""
    size = len(grey)
    sums, rough = np.empty(size, np.float32), np.empty(size, np.int32)
    for i in range(CELLS):
        for x in range(size):
            sums[x], rough[x] = 0, 0
        for y in range(i * CELL_PIXELS, (i + 1) * CELL_PIXELS):
            above, row, below = grey[max(y - 1, 0)], grey[y], grey[min(y + 1, size - 1)]
            for x in range(size):
                sums[x] += row[x]
            for x in range(size - 2):
                twice = f32(2) * row[x + 1]
                rough[x + 1] += abs(row[x] + row[x + 2] - twice) + abs(
                    above[x + 1] + below[x + 1] - twice
                ) > f32(ROUGH)
        for j in range(CELLS):
            mean, count = 0.0, 0
            for x in range(j * CELL_PIXELS, (j + 1) * CELL_PIXELS):
                mean, count = mean + sums[x] / CELL_PIXELS**2, count + rough[x]
            has_texture = 3 * count >= 2 * CELL_PIXELS**2
            descriptor.grey[i, j] = min(2 * int(mean / 2), 254) + has_texture


@inlined
def _shading(grey: Array, left: float, top: float, right: float, bottom: float) -> int:
    """The percentage of the ink that is neither the darkest shade nor the lightest."""
    darkest, lightest, dark, light, start, end = f32(255), f32(0), 0, 0, u64(left), u64(right)
    for y in range(u64(top), u64(bottom)):
        for x in range(start, end):
            darkest, lightest = min(darkest, grey[y, x]), max(lightest, grey[y, x])
    near = (lightest - darkest) / f32(8)
    for y in range(u64(top), u64(bottom)):
        for x in range(start, end):
            dark, light = dark + (grey[y, x] < darkest + near), light + (grey[y, x] > lightest - near)
    shaded = (int(bottom) - int(top)) * (int(right) - int(left)) - dark - light
    return 100 * shaded // max(shaded + min(dark, light), 1)
