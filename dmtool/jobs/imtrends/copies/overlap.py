"""How two pictures' cells agree, once one is laid on the other."""

from typing import Any, NamedTuple

from dmtool.engine import Array
from dmtool.jobs.imtrends.copies.descriptor import CELLS, COLOUR_CELLS
from dmtool.jobs.imtrends.copies.placement import Placement
from dmtool.jobs.imtrends.kernels.pixels import between
from dmtool.kernels.jit import f32, f64, i64, inlined, summing_step, u64

CAPTION_BAND = 0.2  # Of the overlap's height, at its top and at its foot.
GAINS = 0.6, 1.6


class Overlap(NamedTuple):
    share: float  # Of the first picture.
    gain: float  # Of the first's contrast over the second's.
    alike: float  # The share of its cells that have texture, agree all round, and are outside the bands for captions.
    unlike: float  # The share that differ, outside those bands.
    unlike_in_bands: float
    worst_error: float  # In units of what resampling explains. A cell differs if its error is over 1.
    mean_error: float  # With none taken as over 1.


@summing_step
def overlap(first: Any, second: Any, p: Placement, is_exact: bool, room: Array) -> Overlap:
    """On the first's cells. `is_exact` says that they are the second's too, so that nothing is lost to resampling."""
    left, right = _span(p.across, p.right)
    top, bottom = _span(p.down, p.low)
    height, width = bottom - top, right - left
    if min(height, width) < 6:
        return Overlap(0.0, 1.0, 0.0, 1.0, 0.0, 1.0, 1.0)
    mine, theirs, errors, excess = room[0], room[1], room[2], room[3]
    for i in range(height):
        y = _cell(p.down, p.low, top + i, CELLS)
        for j in range(width):
            mine[i, j] = first.grey[u64(top + i), u64(left + j)]
            theirs[i, j] = between(second.grey, _cell(p.across, p.right, left + j, CELLS), y)
    gain, shift = _fit_levels(mine, theirs, height, width)
    for i in range(height):
        for j in range(width):
            is_burnt = theirs[i, j] > f32(248)  # It may have been any brighter.
            theirs[i, j] = min(max(f32(gain) * theirs[i, j] + f32(shift), f32(0)), f32(255))
            theirs[i, j] = max(theirs[i, j], mine[i, j]) if is_burnt else theirs[i, j]
            errors[i, j] = mine[i, j] - theirs[i, j]

    worst, mean = 0.0, 0.0
    for i in range(height):
        up, down = u64(max(i - 1, 0)), u64(min(i + 1, height - 1))
        for j in range(width):
            back, on = u64(max(j - 1, 0)), u64(min(j + 1, width - 1))
            slopes = (
                _slope(mine, up, u64(i), down, back, u64(j), on),
                _slope(theirs, up, u64(i), down, back, u64(j), on),
            )
            error, slope = errors[i, j], min(slopes[0], slopes[1])
            if is_exact:
                excess[i, j] = abs(error) / (f32(5) + f32(0.06) * slope)
            else:
                error = (
                    f32(2) * error + errors[up, j] + errors[down, j] + errors[i, back] + errors[i, on]
                ) / f32(6)
                excess[i, j] = abs(error) / (f32(5) + f32(0.12) * slope)
            worst, mean = max(worst, excess[i, j]), mean + min(excess[i, j], 1) / (height * width)

    alike, unlike, in_bands, band = 0, 0, 0, round(CAPTION_BAND * height)
    for i in range(height):
        up, down = u64(max(i - 1, 0)), u64(min(i + 1, height - 1))
        for j in range(width):
            if i < band or i >= height - band:
                in_bands += excess[i, j] > 1
            elif excess[i, j] > 1:
                unlike += 1
            elif first.grey[u64(top + i), u64(left + j)] & 1:
                beside = max(excess[i, u64(max(j - 1, 0))], excess[i, u64(min(j + 1, width - 1))])
                alike += max(max(excess[up, j], excess[down, j]), beside) <= 1
    cells = height * width
    return Overlap(cells / CELLS**2, gain, alike / cells, unlike / cells, in_bands / cells, worst, mean)


@summing_step
def colour_errors(first: Any, second: Any, p: Placement, gain: float) -> tuple[float, float]:
    """The mean and the largest distance in Cb and Cr."""
    total, worst, count = 0.0, 0.0, 0
    for i in range(COLOUR_CELLS):
        y = _cell(p.down, p.low, i, COLOUR_CELLS)
        for j in range(COLOUR_CELLS):
            x = _cell(p.across, p.right, j, COLOUR_CELLS)
            if min(x, y) > -0.3 and max(x, y) < COLOUR_CELLS - 0.7:
                error = 0.0
                for band in range(2):
                    theirs = between(second.colour[:, :, band], x, y)
                    error += min(
                        abs(first.colour[i, j, band] - theirs), abs(first.colour[i, j, band] - gain * theirs)
                    )
                total, worst, count = total + error, max(worst, error), count + 1
    return total / max(count, 1), worst


@inlined
def saturation(descriptor: Any) -> int:
    most = 0
    for i in range(COLOUR_CELLS):
        for j in range(COLOUR_CELLS):
            most = max(most, abs(i64(descriptor.colour[i, j, 0])), abs(i64(descriptor.colour[i, j, 1])))
    return most


@inlined
def _cell(scale: float, shift: float, cell: int, cells: int) -> float:
    return (scale * ((cell + 0.5) / cells - 0.5) + shift + 0.5) * cells - 0.5


@inlined
def _span(scale: float, shift: float) -> tuple[int, int]:
    """The cells that lie within the other picture."""
    start, stop = 0, CELLS
    while start < stop and not -0.2 < _cell(scale, shift, start, CELLS) < CELLS - 0.8:
        start += 1
    while stop > start and not -0.2 < _cell(scale, shift, stop - 1, CELLS) < CELLS - 0.8:
        stop -= 1
    return start, stop


@inlined
def _slope(plane: Array, up: Any, i: Any, down: Any, back: Any, j: Any, on: Any) -> Any:
    value = plane[i, j]
    return max(abs(plane[up, j] - value), abs(plane[down, j] - value)) + max(
        abs(plane[i, back] - value), abs(plane[i, on] - value)
    )


@summing_step
def _fit_levels(mine: Array, theirs: Array, height: int, width: int) -> tuple[float, float]:
    """The change of contrast and brightness, from the cells that fit one and are not burnt out."""
    gain, shift = f32(1), f32(0)
    for spread in (f32(20), f32(10), f32(5)):
        n = x = y = xx = xy = f32(0)
        for i in range(height):
            for j in range(width):
                a, b = mine[i, j], theirs[i, j]
                miss = (a - gain * b - shift) / spread
                weight = f32(max(a, b) < f32(250)) / ((f32(1) + miss * miss) * (f32(1) + miss * miss))
                n, x, y, xx, xy = (
                    n + weight,
                    x + weight * b,
                    y + weight * a,
                    xx + weight * b * b,
                    xy + weight * a * b,
                )
        if n > 4:
            pull = f32(30) * n  # Where all is one shade, the gain stays 1.
            gain = f32(min(max((xy - x * y / n + pull) / (xx - x * x / n + pull), GAINS[0]), GAINS[1]))
            shift = (y - gain * x) / n
    return f64(gain), f64(shift)
