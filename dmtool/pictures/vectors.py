"""Two ways to describe a picture as a vector: a fingerprint to find its copies by, and its appearance to learn from.

Both start from the picture squashed to a small square, so that its size and its proportions play no part. Every
function takes many pictures at once. A *plane* is one value for each pixel of a square.
"""

import numpy as np

from dmtool.engine import Array
from dmtool.pictures import MIN_CONTRAST
from dmtool.pictures.pixels import LUMA_BLUE, LUMA_GREEN, LUMA_RED

SIDE = 32

# From RGB to luma and the two chromas, as in JPEG (ITU-R BT.601).
_TO_LUMA_AND_CHROMA = np.array(
    [[LUMA_RED, LUMA_GREEN, LUMA_BLUE], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]], np.float32
)

# The rows of the orthonormal DCT-II, and the frequency of each coefficient of a plane, in half waves across it.
_DCT = np.cos(np.pi * np.outer(np.arange(SIDE), np.arange(SIDE) + 0.5) / SIDE) * np.sqrt(2 / SIDE)
_DCT[0] /= np.sqrt(2)
_DCT = _DCT.astype(np.float32)
_FREQUENCIES = np.hypot(*np.indices((SIDE, SIDE))).astype(np.float32)

# The fingerprint's numbers were chosen by measuring, as docs/performance.md describes.
# It keeps the frequencies below these. Higher ones part captions better, but do not survive a small shift.
LUMA_FREQUENCIES = 11
EDGE_FREQUENCIES = 8
CHROMA_FREQUENCIES = 4
# A photograph's coefficients shrink as their frequency grows. Weighting them by this power of it lets detail count.
FREQUENCY_POWER = 0.75
# The edges' share of the squared length of the part without colour.
EDGE_SHARE = 0.4
# The chroma is at most this long beside that part. It then parts flags of one pattern, and yet a grey copy matches.
MAX_CHROMA_LENGTH = 0.22
# A square root would magnify noise. So it is straightened near zero: for steps between pixels, under so many levels,
# and for coefficients, under this share of their typical size.
NOISE_LEVELS = 0.1
NOISE_SHARE = 0.02

# The appearance has a grid of so many cells a side, and each cell counts its edges in so many directions.
CELLS = 6
DIRECTIONS = 8
# The edges are scaled to length 1, but as if they were at least this long, which is a vote of 1 in each cell. That
# keeps a blank picture's noise from passing for edges.
MIN_EDGE_LENGTH = CELLS
# The colours' weight beside the edges, which have length 1, for colours that run from 0 to 1.
COLOUR_WEIGHT = 0.2
# Saved models know their features by this number. Raise it, and keep the old way, if `appearances` ever changes.
APPEARANCE_VERSION = 1


def _is_kept(limit: int) -> Array:
    """Return which of a plane's lowest limit × limit coefficients are below that frequency, the mean aside."""
    frequencies = _FREQUENCIES[:limit, :limit]
    return (frequencies > 0) & (frequencies < limit)


FINGERPRINT_DIMENSIONS = int(
    _is_kept(LUMA_FREQUENCIES).sum()
    + 3 * _is_kept(EDGE_FREQUENCIES).sum()
    + 2 * _is_kept(CHROMA_FREQUENCIES).sum()
)
APPEARANCE_DIMENSIONS = CELLS * CELLS * (DIRECTIONS + 3)


def fingerprints(squares: Array) -> Array:
    """Return vectors whose cosine is near 1 for a picture and its resized, recompressed or recoloured copy.

    A fingerprint has the low frequencies of three things. The luma is what pHash takes the signs of (Zauner, 2010).
    The strengths of the edges survive a shift of a pixel or two. The chroma parts pictures that differ only in colour.
    Square roots keep a few large values, such as those of a frame or a plain background, from deciding alone.

    Args:
        squares: RGB bytes of shape (pictures, SIDE, SIDE, 3).

    Returns:
        A float32 row for each picture. That of a blank picture is all zeros.
    """
    planes = _luma_and_chroma(squares)
    luma = _low_frequencies(planes[:, :1], LUMA_FREQUENCIES, FREQUENCY_POWER)
    edges = _low_frequencies(_edge_planes(planes[:, 0]), EDGE_FREQUENCIES, power=0)
    chroma = _low_frequencies(planes[:, 1:], CHROMA_FREQUENCIES, FREQUENCY_POWER)

    # The chroma's length becomes its ratio to the luma's, but at most MAX_CHROMA_LENGTH. So faint colours count for
    # less. Otherwise the noise in a grey picture's chroma would count as much as a flag's colours.
    chroma /= np.maximum(_lengths(luma), _lengths(chroma) / MAX_CHROMA_LENGTH)
    luma = _evened_out(luma) * (1 - EDGE_SHARE) ** 0.5
    edges = _evened_out(edges) * EDGE_SHARE**0.5

    vectors = np.hstack([luma, edges, chroma])
    spans = np.ptp(np.moveaxis(squares, -1, 1).reshape(len(squares), 3, -1), axis=2)
    vectors[spans.max(axis=1) < MIN_CONTRAST] = 0
    return vectors


def appearances(squares: Array) -> Array:
    """Return vectors of which way the edges run in each part of a picture, and of that part's colour.

    The first is a histogram of oriented gradients (Dalal and Triggs, 2005). The argument is as for `fingerprints`.
    """
    planes = _luma_and_chroma(squares)
    down, across = np.gradient(planes[:, 0], axis=(1, 2))
    angles = np.arange(DIRECTIONS, dtype=np.float32)[:, None, None] * np.float32(2 * np.pi / DIRECTIONS)
    along_each = across[:, None] * np.cos(angles) + down[:, None] * np.sin(angles)

    # A gradient votes for the two directions that it lies between, and more for the nearer one. A vote is what its
    # projection on a direction has over its projection on one that is a whole step away, so the other six get none.
    one_step_away = np.hypot(down, across)[:, None] * np.float32(np.cos(2 * np.pi / DIRECTIONS))
    votes = np.maximum(along_each - one_step_away, 0)
    edges = np.sqrt(_cell_means(votes))
    edges /= np.maximum(_lengths(edges), np.float32(MIN_EDGE_LENGTH))
    colours = _cell_means(planes) * np.float32(COLOUR_WEIGHT / 255)
    return np.hstack([edges, colours])


def _luma_and_chroma(squares: Array) -> Array:
    """Return planes of shape (pictures, 3, SIDE, SIDE), of which the first is the luma."""
    channels = np.moveaxis(squares, -1, 1).reshape(len(squares), 3, -1).astype(np.float32)
    return (_TO_LUMA_AND_CHROMA @ channels).reshape(-1, 3, SIDE, SIDE)


def _edge_planes(luma: Array) -> Array:
    """Return three planes: the edges' mean strength, upright less level, and one diagonal less the other."""
    down, across = np.gradient(luma, axis=(1, 2))
    steps = np.stack([across, down, (across + down) * 0.5**0.5, (across - down) * 0.5**0.5])
    upright, level, rising, falling = _softened_root(np.abs(steps), NOISE_LEVELS)
    return np.stack([(upright + level + rising + falling) / 4, upright - level, rising - falling], axis=1)


def _low_frequencies(planes: Array, limit: int, power: float) -> Array:
    """Return each picture's DCT coefficients below a frequency, weighted by a power of theirs, as one row."""
    is_kept = _is_kept(limit)
    coefficients = _DCT[:limit] @ planes @ _DCT[:limit].T
    weights = _FREQUENCIES[:limit, :limit][is_kept] ** power
    return (coefficients[:, :, is_kept] * weights).reshape(len(planes), -1)


def _evened_out(rows: Array) -> Array:
    """Return the signed square roots of some rows' values, as rows of length 1."""
    typical_size = _lengths(rows) / rows.shape[1] ** 0.5
    roots = _softened_root(rows, NOISE_SHARE * typical_size)
    return roots / _lengths(roots)


def _softened_root(values: Array, noise: Array | float) -> Array:
    """Return about the signed square root of the values that are well above the noise, and less for the others."""
    return values / np.sqrt(np.abs(values) + noise)


def _lengths(rows: Array) -> Array:
    """Return the length of each row, as a column. None is quite zero, so that a row can be divided by it."""
    return np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), np.float32(1e-6))


def _cell_means(planes: Array) -> Array:
    """Return the mean of each plane in each cell, as one row a picture. Cells overlap, so a shift changes it gently."""
    middles = (np.arange(CELLS) + 0.5) * SIDE / CELLS
    weights = np.maximum(1 - np.abs(np.arange(SIDE) + 0.5 - middles[:, None]) * CELLS / SIDE, 0)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    return (weights @ planes @ weights.T).reshape(len(planes), -1)
