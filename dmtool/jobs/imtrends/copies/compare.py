"""Decides whether two descriptors are of one picture: it lays one on the other, and checks all of their overlap.

There are two kinds of copy. A clean copy agrees everywhere. A marked copy agrees in so much fine detail that the rest
can only have been written over, by a caption or a watermark.

The package's docstring says how the thresholds were chosen, and `Overlap` explains the measures that they apply to.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.jobs.imtrends.copies.descriptor import GREY_CELLS, LEFT, STEPS_PER_OCTAVE, TOP
from dmtool.jobs.imtrends.copies.overlap import (
    WORK_PLANES,
    Overlap,
    colour_errors,
    measure_overlap,
    saturation,
)
from dmtool.jobs.imtrends.copies.placement import (
    BLOB_PAIR_COLUMNS,
    MAX_BLOB_PAIRS,
    Placement,
    displacement,
    inner_height,
    inner_width,
    inverse,
    place_by_blobs,
    place_by_frames,
)
from dmtool.kernels.jit import i64, inlined, summing_kernel, summing_step

# The distance between two pictures that are not copies. That between copies is from 0 to 100.
DIFFERENT = -1

# The edits that a copy may have, as bits, and what the page calls them.
MIRRORED = 1
CROPPED = 2
FRAMED = 4
GREY = 8
MARKED = 16
EDIT_NAMES = {MIRRORED: "mirrored", CROPPED: "cropped", FRAMED: "framed", GREY: "grey", MARKED: "written on"}

# Which placements are tried.

# One pair of like blobs always agrees with itself, so a placement by blobs needs at least so many.
MIN_AGREEING_BLOBS = 2
# Two files are laid frame on frame only if their aspect ratios differ by less than this, in octaves. It allows for
# the rounding of a thumbnail's sides, but not for a stretch.
MAX_SHAPE_DIFFERENCE = 0.1
# Without agreeing blobs, they also need more than MIN_ROUGHLY_EQUAL_CELLS that differ by less than ROUGHLY_EQUAL grey
# levels. That spares most pairs of different pictures the full check.
ROUGHLY_EQUAL = 40
MIN_ROUGHLY_EQUAL_CELLS = 2 * GREY_CELLS**2 // 3
# A placement by blobs that is within this share of a side of one that has failed is not worth checking.
SAME_PLACEMENT = 0.02
# A placement this near to the identity, or to a plain mirror, differs from it only by rounding.
ALIGNED_PLACEMENT = 1e-6

# What every copy needs.

# The overlap covers at least these shares of the picture that shows more and of the one that shows less. Otherwise
# pictures that merely share a logo or a corner would be copies.
MIN_SHARE_OF_WIDE = 0.33
MIN_SHARE_OF_CLOSE = 0.5
# A higher mean error means that the pictures are a little off all over, as look-alikes are.
MAX_MEAN_ERROR = 0.55
# A picture of at most this saturation is grey. The allowance is for JPEG's noise.
MAX_GREY_SATURATION = 2

# What a clean copy needs.

# No cell has this error. One that does may be all that tells two letters or two dialogs apart.
MAX_CLEAN_ERROR = 3.5
# Less than this share of the cells differ at all, which guards against many small differences.
MAX_CLEAN_DIFFERING = 0.15
# No colour cell has this error, which tells apart flags that differ in one stripe. Colour cells are coarse, so
# resampling them at an edge costs much, and grids that are not aligned are allowed more.
MAX_ALIGNED_COLOUR_ERROR = 16
MAX_RESAMPLED_COLOUR_ERROR = 45
# The mean colour error is under the strict limit, which tells apart graphics that differ only in tint. The loose
# limit is for resampled pictures whose shared texture, of at least TEXTURE_FOR_LOOSE_COLOUR, vouches for them.
STRICT_MEAN_COLOUR_ERROR = 4
LOOSE_MEAN_COLOUR_ERROR = 12
TEXTURE_FOR_LOOSE_COLOUR = 0.08

# How much shared texture a copy needs. The more blobs agree, the less it needs.

MUCH_TEXTURE = 0.2
SOME_TEXTURE = 0.07
# Plain shapes fit each other in many ways, once they may be moved or mirrored. So such a clean copy needs much
# texture, unless enough blobs agree. With so many of them it needs only some texture, or none at all.
CLEAN_BLOBS_WITH_SOME_TEXTURE = 3
CLEAN_BLOBS_WITHOUT_TEXTURE = 8
# A mirrored one needs more still, since different signs are often each other's mirror images, as arrows are.
MIRRORED_BLOBS_WITHOUT_TEXTURE = 16
# A marked copy needs much texture, or some texture and so many blobs. Blobs alone might be those of a shared caption.
MARKED_BLOBS_WITH_SOME_TEXTURE = 4

# What else a marked copy needs.

# Its differing cells are at most this many for each cell of shared texture, which tells apart pictures that share only
# a background.
MAX_DIFFERING_PER_TEXTURE = 0.75
# A differing cell counts only this much in the caption bands, where writing is to be expected.
CAPTION_BAND_WEIGHT = 0.2

# How a copy's edits are named. These decide nothing about whether it is a copy.

# It is written on if a cell has a larger error than this, which is well beyond any clean copy's.
MIN_MARK_ERROR = 2 * MAX_CLEAN_ERROR
# It was made grey only if the original's saturation is at least this, and so plainly not grey itself.
MIN_COLOURFUL_SATURATION = 3 * (MAX_GREY_SATURATION + 1)
# It has gained bars if its left and top margins exceed the original's by more than this, in 256ths of a side.
MIN_ADDED_MARGINS = 8
# It is cropped, or framed, if the overlap is less than this share of the original, or of itself. A whole picture
# may lose a row and a column of cells to rounding.
NEARLY_WHOLE = 0.9


class Comparison(NamedTuple):
    """The verdict on a possible copy.

    Attributes:
        distance: The percentage of the wider view that the two pictures do not share, or DIFFERENT.
        edits: The bits of EDIT_NAMES that the copy has.
    """

    distance: int
    edits: int


class Workspace(NamedTuple):
    """The arrays that `compare` works in, so that it allocates nothing."""

    blob_pairs: Array
    cell_planes: Array


class _Attempt(NamedTuple):
    """One way of laying the original on the copy.

    Attributes:
        placement: Where the original's points lie in the copy.
        is_by_frames: Whether the two files are taken to coincide. Otherwise the placement is that of the blobs.
        agreeing_blobs: How many pairs of blobs agree on the placement by blobs.
    """

    placement: Placement
    is_by_frames: bool
    agreeing_blobs: int


def new_workspace() -> Workspace:
    """Return a workspace, which serves any number of comparisons in one thread."""
    return Workspace(
        blob_pairs=np.empty((MAX_BLOB_PAIRS, BLOB_PAIR_COLUMNS)),
        cell_planes=np.empty((WORK_PLANES, GREY_CELLS, GREY_CELLS), np.float32),
    )


def compare_all(original: Any, copies: Array) -> tuple[Array, Array]:
    """Compare one descriptor with an array of them, and return the distance and the edits of each."""
    distances = np.empty(len(copies), np.int64)
    edits = np.empty(len(copies), np.int64)
    _compare_all(original, copies, new_workspace(), distances, edits)
    return distances, edits


@summing_kernel
def _compare_all(original: Any, copies: Array, workspace: Workspace, distances: Array, edits: Array) -> None:
    for place in range(len(copies)):
        distances[place], edits[place] = compare(original, copies[place], workspace)


@summing_kernel
def compare(original: Any, copy: Any, workspace: Workspace) -> Comparison:
    """Compare two descriptors: first frame on frame, and if that fails, as their blobs say."""
    agreeing_blobs, by_blobs = place_by_blobs(original, copy, workspace.blob_pairs)
    blobs_agree = agreeing_blobs >= MIN_AGREEING_BLOBS
    mirror = -1.0 if blobs_agree and by_blobs.x_scale < 0 else 1.0
    by_frames = place_by_frames(original, copy, mirror)
    has_same_shape = abs(_file_aspect(original) - _file_aspect(copy)) < MAX_SHAPE_DIFFERENCE
    is_by_frames = has_same_shape and (blobs_agree or _are_roughly_equal(original, copy))

    # Try the placement by frames, if it is worth trying, and then the one by blobs, unless it is much the same. This
    # is a loop because `_check` is large and is inlined, so calling it in two places would compile slowly.
    while is_by_frames or blobs_agree:
        attempt = _Attempt(by_frames if is_by_frames else by_blobs, is_by_frames, agreeing_blobs)
        comparison = _check(original, copy, attempt, workspace.cell_planes)
        if comparison.distance != DIFFERENT:
            return comparison
        if not is_by_frames or displacement(by_blobs, by_frames) < SAME_PLACEMENT:
            break
        is_by_frames = False
    return Comparison(DIFFERENT, 0)


@summing_step
def _check(original: Any, copy: Any, attempt: _Attempt, cell_planes: Array) -> Comparison:
    """Judge whether two descriptors are copies under one placement."""
    placement = attempt.placement
    mirror = -1.0 if placement.x_scale < 0 else 1.0
    identity = Placement(mirror, 0.0, 1.0, 0.0)
    is_aligned = attempt.is_by_frames and displacement(placement, identity) < ALIGNED_PLACEMENT

    # The copy shows the scene this many times as large, by area.
    zoom = abs(placement.x_scale * placement.y_scale)
    if zoom >= 1:
        wide, close = original, copy
        wide_on_close = placement
    else:
        wide, close = copy, original
        wide_on_close = inverse(placement)

    overlap = measure_overlap(wide, close, wide_on_close, is_aligned, cell_planes)
    share_of_wide = overlap.share
    share_of_close = min(overlap.share * max(zoom, 1 / zoom), 1.0)
    if share_of_wide < MIN_SHARE_OF_WIDE or share_of_close < MIN_SHARE_OF_CLOSE:
        return Comparison(DIFFERENT, 0)
    if overlap.mean_error > MAX_MEAN_ERROR:
        return Comparison(DIFFERENT, 0)

    # A grey copy is excused its colours, unless the pictures are icons or silhouettes, which may differ in no more.
    both_have_blobs = min(original.blob_count, copy.blob_count) > 0
    if both_have_blobs and min(saturation(original), saturation(copy)) <= MAX_GREY_SATURATION:
        mean_colour_error = worst_colour_error = 0.0
    else:
        mean_colour_error, worst_colour_error = colour_errors(wide, close, wide_on_close, overlap.gain)

    is_clean_copy = (
        _has_clean_cells(overlap)
        and _has_clean_colours(overlap, mean_colour_error, worst_colour_error, is_aligned)
        and overlap.shared_texture >= _texture_needed_when_clean(attempt)
    )
    is_marked_copy = (
        both_have_blobs
        and mean_colour_error < LOOSE_MEAN_COLOUR_ERROR
        and _differs_only_by_marks(overlap, attempt.agreeing_blobs)
    )
    if not (is_clean_copy or is_marked_copy):
        return Comparison(DIFFERENT, 0)

    share_of_original = share_of_wide if zoom >= 1 else share_of_close
    share_of_copy = share_of_close if zoom >= 1 else share_of_wide
    edits = _edits_of_content(original, copy, placement, overlap)
    if not attempt.is_by_frames:
        edits |= _edits_of_frame(original, copy, share_of_original, share_of_copy)
    share_in_common = share_of_wide * (1 - overlap.differing_inside - overlap.differing_in_bands)
    return Comparison(round(100 * (1 - share_in_common)), edits)


@inlined
def _has_clean_cells(overlap: Overlap) -> bool:
    """Return whether the grey cells agree everywhere."""
    differing = overlap.differing_inside + overlap.differing_in_bands
    return overlap.worst_error < MAX_CLEAN_ERROR and differing < MAX_CLEAN_DIFFERING


@inlined
def _has_clean_colours(overlap: Overlap, mean_error: float, worst_error: float, is_aligned: bool) -> bool:
    """Return whether the colour cells agree everywhere."""
    if is_aligned:
        return worst_error < MAX_ALIGNED_COLOUR_ERROR and mean_error < STRICT_MEAN_COLOUR_ERROR
    if overlap.shared_texture < TEXTURE_FOR_LOOSE_COLOUR:
        return worst_error < MAX_RESAMPLED_COLOUR_ERROR and mean_error < STRICT_MEAN_COLOUR_ERROR
    return worst_error < MAX_RESAMPLED_COLOUR_ERROR and mean_error < LOOSE_MEAN_COLOUR_ERROR


@inlined
def _texture_needed_when_clean(attempt: _Attempt) -> float:
    """Return how much shared texture it takes to trust that a clean fit is no accident."""
    is_mirrored = attempt.placement.x_scale < 0
    if attempt.is_by_frames and not is_mirrored:
        return 0.0  # Nothing was moved to make the pictures fit.
    if attempt.agreeing_blobs < CLEAN_BLOBS_WITH_SOME_TEXTURE:
        return MUCH_TEXTURE
    enough_blobs = MIRRORED_BLOBS_WITHOUT_TEXTURE if is_mirrored else CLEAN_BLOBS_WITHOUT_TEXTURE
    if attempt.agreeing_blobs < enough_blobs:
        return SOME_TEXTURE
    return 0.0


@inlined
def _differs_only_by_marks(overlap: Overlap, agreeing_blobs: int) -> bool:
    """Return whether the pictures share so much texture that the cells that differ must have been written over."""
    texture_needed = SOME_TEXTURE if agreeing_blobs >= MARKED_BLOBS_WITH_SOME_TEXTURE else MUCH_TEXTURE
    if overlap.shared_texture < texture_needed:
        return False
    differing = overlap.differing_inside + CAPTION_BAND_WEIGHT * overlap.differing_in_bands
    return differing <= MAX_DIFFERING_PER_TEXTURE * overlap.shared_texture


@inlined
def _edits_of_content(original: Any, copy: Any, placement: Placement, overlap: Overlap) -> int:
    """Return which of MIRRORED, MARKED and GREY a copy is."""
    edits = 0
    if placement.x_scale < 0:
        edits |= MIRRORED
    if overlap.worst_error > MIN_MARK_ERROR:
        edits |= MARKED
    if saturation(copy) <= MAX_GREY_SATURATION and saturation(original) >= MIN_COLOURFUL_SATURATION:
        edits |= GREY
    return edits


@inlined
def _edits_of_frame(original: Any, copy: Any, share_of_original: float, share_of_copy: float) -> int:
    """Return which of CROPPED and FRAMED a copy is, given the share of each picture that their overlap covers."""
    original_margins = original.margins[LEFT] + original.margins[TOP]
    copy_margins = copy.margins[LEFT] + copy.margins[TOP]
    if copy_margins > original_margins + MIN_ADDED_MARGINS:
        return FRAMED  # Cutting off the bars may have cut into the picture too, which is no crop.
    edits = 0
    if share_of_original < NEARLY_WHOLE:
        edits |= CROPPED
    if share_of_copy < NEARLY_WHOLE:
        edits |= FRAMED
    return edits


@inlined
def _file_aspect(descriptor: Any) -> float:
    """Return log₂ of the width over the height of a whole file, margins and all."""
    inner_aspect: float = descriptor.aspect / STEPS_PER_OCTAVE
    return inner_aspect + math.log2(inner_height(descriptor) / inner_width(descriptor))


@inlined
def _are_roughly_equal(first: Any, second: Any) -> bool:
    """Return whether two descriptors pass a quick comparison of their grey cells, which most pairs fail."""
    roughly_equal_cells = 0
    for i in range(GREY_CELLS):
        for j in range(GREY_CELLS):
            roughly_equal_cells += abs(i64(first.grey[i, j]) - i64(second.grey[i, j])) < ROUGHLY_EQUAL
    return roughly_equal_cells > MIN_ROUGHLY_EQUAL_CELLS
