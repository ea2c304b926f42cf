"""Plain operations on pixels."""

import math
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import f32, i64, inlined, summing_kernel, u32, u64

NEARLY_WHITE, FAINTEST = 235, 1 / 8

i32: Any = np.int32
_LANCZOS_STEPS = 1024
_LANCZOS = np.prod(
    np.sinc(np.arange(3 * _LANCZOS_STEPS + 1) / _LANCZOS_STEPS / np.array([[1], [3]])), axis=0
).astype("f4")


@summing_kernel
def flattened(rgba: Array, factor: int) -> Array:
    """Shrinks words of RGBA by a whole factor, onto a white page. What is nearly white was made for a dark one."""
    (rows, columns), light, visible = rgba.shape, 0.0, 0.0
    height, width = -(-rows // factor), -(-columns // factor)
    sums, line = np.zeros((height, width, 4), np.float32), np.empty((4, columns), np.float32)
    red, green, blue, cover = line[0], line[1], line[2], line[3]
    for y in range(height):
        for x in range(columns):
            red[x] = green[x] = blue[x] = cover[x] = 0
        bottom = min(y * factor + factor, rows)
        for row in range(u64(y * factor), u64(bottom)):
            for x in range(columns):
                word = rgba[row, x]
                alpha = f32(i32(word >> u32(24)))
                red[x] += alpha * f32(i32(word & u32(255)))
                green[x] += alpha * f32(i32(word >> u32(8) & u32(255)))
                blue[x] += alpha * f32(i32(word >> u32(16) & u32(255)))
                cover[x] += alpha
        for x in range(width):
            end, r, g, b, a = min(x * factor + factor, columns), f32(0), f32(0), f32(0), f32(0)
            share, at = f32(1 / 255) / f32((end - x * factor) * (bottom - y * factor)), u64(x * factor)
            while at < u64(end):
                r, g, b, a, at = r + red[at], g + green[at], b + blue[at], a + cover[at], at + u64(1)
            sums[y, x, 0], sums[y, x, 1], sums[y, x, 2], sums[y, x, 3] = (
                r * share,
                g * share,
                b * share,
                a * share,
            )
            if a * share >= FAINTEST:
                light, visible = light + (0.299 * r + 0.587 * g + 0.114 * b), visible + a
    page, seen = f32(0 if light > NEARLY_WHITE * visible else 255), np.empty((height, width, 3), np.uint8)
    for y in range(height):
        for x in range(width):
            behind = page * (f32(1) - sums[y, x, 3]) + f32(0.5)
            for band in range(3):
                seen[y, x, band] = i32(sums[y, x, band] + behind)
    return seen


@summing_kernel
def lanczos(pixels: Array, right: float, bottom: float, side: int) -> Array:
    """Grey or RGB, up to these edges, as a grey square. Pillow gives nearly the same, in five times as long."""
    height, width, bands = pixels.shape
    grey, flat = np.empty(height * width, np.float32), pixels.reshape(-1)
    if bands == 1:
        for at in range(len(grey)):
            grey[at] = flat[at]
    else:
        for at in range(len(grey)):
            grey[at] = luma(f32(flat[u64(3 * at)]), f32(flat[u64(3 * at + 1)]), f32(flat[u64(3 * at + 2)]))
    square = _lanczos_down(_lanczos_down(grey.reshape(height, width), bottom, side), right, side)
    rounded = np.empty((side, side, 1), np.uint8)
    for y in range(side):
        for x in range(side):
            rounded[y, x, 0] = i32(square[y, x] + f32(0.5))
    return rounded


@summing_kernel
def _lanczos_down(plane: Array, end: float, count: int) -> Array:
    """Resamples the rows, and gives the result transposed."""
    result, row = np.empty((plane.shape[1], count), np.float32), np.empty(plane.shape[1], np.float32)
    stretch = max(end / count, 1.0)
    for new in range(count):
        middle, total = (new + 0.5) * end / count, f32(0)
        for x in range(len(row)):
            row[x] = 0
        for y in range(
            max(int(middle - 3 * stretch + 0.5), 0), min(int(middle + 3 * stretch + 0.5), len(plane))
        ):
            weight = _LANCZOS[u64(min(abs(y + 0.5 - middle) / stretch, 3) * _LANCZOS_STEPS + 0.5)]
            total += weight
            for x in range(len(row)):
                row[x] += weight * plane[u64(y), x]
        for x in range(len(row)):
            result[x, new] = min(max(row[x] / total, f32(0)), f32(255))
    return result


@inlined
def luma(red: Any, green: Any, blue: Any) -> Any:
    return f32(0.299) * red + f32(0.587) * green + f32(0.114) * blue


@summing_kernel
def resampled(
    plane: Array, left: float, top: float, right: float, bottom: float, height: int, width: int
) -> Array:
    """Each new pixel is the mean of its part of the box. A part is at least one old pixel wide."""
    return _down(_down(plane, top, bottom, height), left, right, width)


@summing_kernel
def _down(plane: Array, start: float, end: float, count: int) -> Array:
    """Resamples the rows, and gives the result transposed."""
    result, row = np.empty((plane.shape[1], count), np.float32), np.empty(plane.shape[1], np.float32)
    step = (end - start) / count
    for new in range(count):
        middle, reach = start + (new + 0.5) * step, max(step, 1.0) / 2
        low, high = max(middle - reach, start), min(middle + reach, end)
        for x in range(len(row)):
            row[x] = 0
        for y in range(int(low), min(int(high) + 1, len(plane))):
            weight = f32((min(y + 1, high) - max(y, low)) / (high - low))
            for x in range(len(row)):
                row[x] += weight * plane[u64(y), x]
        for x in range(len(row)):
            result[x, new] = row[x]
    return result


@summing_kernel
def blur(plane: Array, sigma: float, blurred: Array) -> None:
    """Gaussian, with the edges continued. Each pass runs over the whole padded plane, as one long row."""
    (height, width), reach = plane.shape, int(2.7 * sigma + 0.5)
    weights, total, stride = np.empty(reach + 1, np.float32), -1.0, width + 2 * reach
    for tap in range(reach + 1):
        weights[tap] = math.exp(-0.5 * (tap / sigma) ** 2)
        total += 2 * weights[tap]
    padded, once = np.empty((height + 2 * reach) * stride, np.float32), np.empty(height * stride, np.float32)
    for y in range(height + 2 * reach):
        row, line = plane[min(max(y - reach, 0), height - 1)], padded[y * stride : (y + 1) * stride]
        for x in range(reach):
            line[x], line[u64(reach + width + x)] = row[0], row[width - 1]
        for x in range(width):
            line[u64(reach + x)] = row[x]
    _convolve(padded, weights, stride, once)
    _convolve(once, weights, i64(1), padded[: len(once) - 2 * reach])
    for y in range(height):
        for x in range(width):
            blurred[y, x] = padded[u64(y * stride + x)] * f32(1 / total**2)


@summing_kernel
def _convolve(values: Array, weights: Array, step: int, result: Array) -> None:
    middle = (len(weights) - 1) * step
    for at in range(len(result)):
        result[at] = values[u64(middle + at)]
    for tap in range(1, len(weights)):
        before, after, weight = values[middle - tap * step :], values[middle + tap * step :], weights[tap]
        for at in range(len(result)):
            result[at] += weight * (before[at] + after[at])


@inlined
def between(plane: Array, x: float, y: float) -> float:
    """Bilinear, where pixel (0, 0) has its middle at (0, 0). The edges continue."""
    x, y = min(max(x, 0.0), plane.shape[1] - 1.001), min(max(y, 0.0), plane.shape[0] - 1.001)
    column, row = int(x), int(y)
    right, low, i, j = x - column, y - row, u64(row), u64(column)
    upper = plane[i, j] * (1 - right) + plane[i, j + u64(1)] * right
    return (
        upper * (1 - low) + (plane[i + u64(1), j] * (1 - right) + plane[i + u64(1), j + u64(1)] * right) * low
    )
