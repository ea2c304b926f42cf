"""64-bit hashes of grey thumbnails. The first pixel or coefficient is the highest bit, as in imagehash."""

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import kernel, summing_kernel, u64

_COSINES = np.cos(np.pi / 64 * np.arange(8)[:, None] * (2 * np.arange(32) + 1))


@kernel
def average_hashes(thumbnails: Array) -> Array:
    """Each of 8×8 pixels against their mean."""
    hashes = np.zeros(len(thumbnails), np.uint64)
    for image in range(len(thumbnails)):
        total = 0
        for at in range(64):
            total += thumbnails[image, at // 8, at % 8]
        for at in range(64):
            hashes[image] = hashes[image] << u64(1) | u64(64 * thumbnails[image, at // 8, at % 8] > total)
    return hashes


@summing_kernel
def perceptual_hashes(thumbnails: Array) -> Array:
    """The top-left 8×8 of the DCT of 32×32 pixels, against their median."""
    hashes, rows, low = np.zeros(len(thumbnails), np.uint64), np.empty(32), np.empty(64)
    for image in range(len(thumbnails)):
        for u in range(8):
            for x in range(32):
                rows[x] = 0
            for y in range(32):
                for x in range(32):
                    rows[x] += _COSINES[u, y] * thumbnails[image, y, x]
            for v in range(8):
                total = 0.0
                for x in range(32):
                    total += _COSINES[v, x] * rows[x]
                # A symmetric picture's zeros must be exact.
                low[8 * u + v] = total if abs(total) > 1e-7 else 0
        for at in range(64):
            lower = 0
            for other in range(64):
                lower += low[other] < low[at]
            # Above the median: half of them are lower.
            hashes[image] = hashes[image] << u64(1) | u64(lower >= 32)
    return hashes
