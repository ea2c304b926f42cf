"""64-bit hashes of small grey squares: aHash, pHash, and the signs of a DCT."""

from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.jit import kernel, summing_kernel, summing_step, u64

# A hash has one bit for each of 8 × 8 pixels, or for each of the 8 × 8 lowest frequencies.
HASH_SIDE = 8
HASH_BITS = HASH_SIDE**2
# pHash is taken from a square of this side, as in the imagehash library.
PHASH_SIDE = 32

# A DCT coefficient this small is rounding noise. It is set to 0, so that a symmetric picture has a stable hash.
ROUNDING_NOISE = 1e-7


def dct_basis(samples: int) -> Array:
    """Return the lowest cosines of an unscaled DCT-II, as an array of shape (HASH_SIDE, samples)."""
    frequencies = np.arange(HASH_SIDE)[:, None]
    return np.cos(np.pi / samples * frequencies * (np.arange(samples) + 0.5))


_PHASH_BASIS = dct_basis(PHASH_SIDE)


@kernel
def average_hashes(squares: Array) -> Array:
    """Return the aHash of each 8 × 8 square: a bit is set where a pixel is brighter than the mean.

    The first pixel is the highest bit, as in imagehash.
    """
    hashes = np.zeros(len(squares), np.uint64)
    for image in range(len(squares)):
        total = 0
        for pixel in range(HASH_BITS):
            total += squares[image, pixel // HASH_SIDE, pixel % HASH_SIDE]
        for pixel in range(HASH_BITS):
            is_bright = HASH_BITS * squares[image, pixel // HASH_SIDE, pixel % HASH_SIDE] > total
            hashes[image] = hashes[image] << u64(1) | u64(is_bright)
    return hashes


@summing_kernel
def perceptual_hashes(squares: Array) -> Array:
    """Return the pHash of each 32 × 32 square: a bit is set where one of the lowest DCT terms is over their median.

    The first term is the highest bit, as in imagehash.
    """
    hashes = np.zeros(len(squares), np.uint64)
    row = np.empty(PHASH_SIDE)
    terms = np.empty(HASH_BITS)
    for image in range(len(squares)):
        for down in range(HASH_SIDE):
            # The DCT is separable: transform each column, and then the row that results.
            for x in range(PHASH_SIDE):
                row[x] = 0
            for y in range(PHASH_SIDE):
                for x in range(PHASH_SIDE):
                    row[x] += _PHASH_BASIS[down, y] * squares[image, y, x]
            for across in range(HASH_SIDE):
                term = 0.0
                for x in range(PHASH_SIDE):
                    term += _PHASH_BASIS[across, x] * row[x]
                terms[HASH_SIDE * down + across] = term if abs(term) > ROUNDING_NOISE else 0
        for at in range(HASH_BITS):
            lower_terms = 0
            for other in range(HASH_BITS):
                lower_terms += terms[other] < terms[at]
            is_over_median = lower_terms >= HASH_BITS // 2
            hashes[image] = hashes[image] << u64(1) | u64(is_over_median)
    return hashes


@summing_step
def dct_signs(square: Array, basis: Array, threshold: float, row: Array) -> Any:
    """Hash a square by the signs of its lowest DCT terms.

    Args:
        square: The grey values.
        basis: The `dct_basis` of the square's side.
        threshold: The value that a term must exceed to count as positive.
        row: Room to work in, as long as the square's side.

    Returns:
        A uint64 whose bit 8v + u stands for the frequency of u across and v down. Bit 0, the mean's, is never set.
    """
    bits = u64(0)
    for down in range(HASH_SIDE):
        for x in range(len(row)):
            row[x] = 0
        for y in range(len(row)):
            for x in range(len(row)):
                row[x] += basis[down, y] * square[y, x]
        for across in range(HASH_SIDE):
            term = 0.0
            for x in range(len(row)):
                term += basis[across, x] * row[x]
            bits |= u64(term > threshold) << u64(HASH_SIDE * down + across)
    return bits & ~u64(1)
