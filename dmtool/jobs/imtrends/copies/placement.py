"""How one picture lies on another: by their blobs, or by their frames."""

import math
from typing import Any, NamedTuple

from dmtool.engine import Array
from dmtool.jobs.imtrends.copies.descriptor import STEPS_AN_OCTAVE
from dmtool.kernels.bits import popcount
from dmtool.kernels.jit import inlined, summing_step, u64

MIRROR = 0xAAAAAAAAAAAAAAAA  # The bits of a blob's hash that a mirror flips.
BLOB_BITS = 12  # Those that may differ.
MOST_PAIRS = 64
PLACE_ERROR, SCALE_ERROR = 0.03, 0.25  # In sides, and in octaves.


class Placement(NamedTuple):
    """The point (x, y) of one picture, from -½ to ½, is at (across·x + right, down·y + low) in the other."""

    across: float  # Negative for a mirror.
    right: float
    down: float
    low: float


@summing_step
def place_by_blobs(first: Any, second: Any, pairs: Array) -> tuple[int, Placement]:
    """The most pairs of like blobs that agree on one scale, shift and mirror, and the placement that fits them."""
    count, stretches = (
        0,
        (2 ** (first.aspect / (2 * STEPS_AN_OCTAVE)), 2 ** (second.aspect / (2 * STEPS_AN_OCTAVE))),
    )
    for i in range(first.count):
        for j in range(second.count):
            bits = first.hashes[i] ^ second.hashes[j]
            if min(popcount(bits), popcount(bits ^ u64(MIRROR))) > BLOB_BITS:
                continue
            for sign in (1.0, -1.0):
                if popcount(bits ^ u64(MIRROR) if sign < 0 else bits) <= BLOB_BITS and count < MOST_PAIRS:
                    pairs[count, 0] = sign * (first.blobs[i, 0] / 255 - 0.5) * stretches[0]
                    pairs[count, 1] = (first.blobs[i, 1] / 255 - 0.5) / stretches[0]
                    pairs[count, 2] = (second.blobs[j, 0] / 255 - 0.5) * stretches[1]
                    pairs[count, 3] = (second.blobs[j, 1] / 255 - 0.5) / stretches[1]
                    pairs[count, 4] = (1.0 * first.blobs[i, 2] - second.blobs[j, 2]) / STEPS_AN_OCTAVE
                    pairs[count, 5], count = sign, count + 1
    most, best = 0, (1.0, 0.0, 0.0, 1.0)
    for pair in range(count):
        scale, sign = 2 ** pairs[pair, 4], pairs[pair, 5]
        right, low = pairs[pair, 2] - scale * pairs[pair, 0], pairs[pair, 3] - scale * pairs[pair, 1]
        agreeing = 0
        for slack in (2.0, 1.0):  # One blob's scale is rough, so the first round is lenient.
            agreeing, scale, right, low = _fit(pairs, count, sign, scale, right, low, slack * PLACE_ERROR)
        if agreeing > most:
            most, best = agreeing, (scale, right, low, sign)
        if 3 * most > 2 * count:
            break
    scale, right, low, sign = best
    ratio = stretches[0] / stretches[1]
    return most, Placement(sign * scale * ratio, right / stretches[1], scale / ratio, low * stretches[1])


@inlined
def _fit(
    pairs: Array, count: int, sign: float, scale: float, right: float, low: float, error: float
) -> tuple[int, float, float, float]:
    """Least squares on the pairs that are near this placement. Their scales weigh in a little."""
    n, x, y, u, v, squares, products, octaves, expected = (
        0,
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
        math.log2(scale),
    )
    for k in range(count):
        miss = (scale * pairs[k, 0] + right - pairs[k, 2]) ** 2 + (
            scale * pairs[k, 1] + low - pairs[k, 3]
        ) ** 2
        if pairs[k, 5] == sign and miss < error**2 * scale and abs(pairs[k, 4] - expected) < SCALE_ERROR:
            n, x, y, u, v = n + 1, x + pairs[k, 0], y + pairs[k, 1], u + pairs[k, 2], v + pairs[k, 3]
            squares += pairs[k, 0] ** 2 + pairs[k, 1] ** 2
            products, octaves = (
                products + pairs[k, 0] * pairs[k, 2] + pairs[k, 1] * pairs[k, 3],
                octaves + pairs[k, 4],
            )
    if not n:
        return 0, scale, right, low
    pull = 0.002 * n
    scale = (products - (x * u + y * v) / n + pull * 2 ** (octaves / n)) / (
        squares - (x * x + y * y) / n + pull
    )
    return n, max(scale, 0.01), (u - scale * x) / n, (v - scale * y) / n


@inlined
def inverse(p: Placement) -> Placement:
    return Placement(1 / p.across, -p.right / p.across, 1 / p.down, -p.low / p.down)


@inlined
def place_by_frames(first: Any, second: Any, sign: float) -> Placement:
    """As if the two files, with their margins, showed the same."""
    a, b = first.margins, second.margins
    width, height = 256.0 - b[0] - b[2], 256.0 - b[1] - b[3]
    right, low = (sign * (1.0 * a[0] - a[2]) - b[0] + b[2]) / 2, (1.0 * a[1] - a[3] - b[1] + b[3]) / 2
    return Placement(
        sign * (256.0 - a[0] - a[2]) / width, right / width, (256.0 - a[1] - a[3]) / height, low / height
    )


@inlined
def distance(p: Placement, q: Placement) -> float:
    """How far apart the two may put a point."""
    return max(
        abs(p.across - q.across) / 2 + abs(p.right - q.right), abs(p.down - q.down) / 2 + abs(p.low - q.low)
    )
