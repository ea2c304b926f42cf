"""Scalar quantisation: each value of a vector is rounded to one byte, which is called its code.

Distances between such vectors are several times as quick as those of float32. They are rough, but they err by a known
bound, so they can rule out most candidates before any exact distance is measured. tiles.py computes them.

Beside its codes, each vector has four float32 numbers, which are called its facts:

- SCALE: the length of one step of its codes. The rounded vector is its codes times this.
- NORM: the squared length of the rounded vector.
- ERROR: the distance between the rounded vector and the true one.
- GROWTH: how much rounding has added to the squared length. It may be negative.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.distances import squared_distance
from dmtool.kernels.dot_products import GROUP
from dmtool.kernels.jit import f32, f64, i64, inlined, kernel, read_only, summing_kernel, u32
from dmtool.kernels.tiles import LEVELS, OFFSET, PANEL, SEGMENT, TILE_ROWS, fill_tile, keep_least
from dmtool.kernels.tiles import NORM as NORM
from dmtool.kernels.tiles import SCALE as SCALE

ERROR = 2
GROWTH = 3
_FACT_COUNT = 4

# Bounds are widened by this share, to cover the rounding of float32, which is about a thousand times smaller.
SLACK = 1e-4
# Bounds are also widened by this amount, since float32 loses its relative precision near zero.
_UNDERFLOW_SLACK = 1e-36

# No segment of a vector's codes may be longer than this. Rounding 64 dimensions adds at most 4 to the length, so a dot
# product over a segment is at most 180², which fits 16 bits.
SEGMENT_LENGTH = 176

_LEAST_SCALE = 1e-18  # It keeps the scale of a zero vector invertible, and its square within float32.

# Once a row has measured an eighth of the centres and eight more, `settle_contenders` gives up on it. It is a rule of
# thumb for where measuring centres one by one stops being cheaper than the caller's table of them all.
_CENTRES_PER_MEASUREMENT = 8
_EXTRA_MEASUREMENTS = 8


class Codes(NamedTuple):
    """Vectors that serve as the rows of tiles.

    Attributes:
        words: Shape (rows, groups), int32. Each word has the codes of four dimensions, raised by `OFFSET`.
        facts: Shape (rows, 4).
    """

    words: Array
    facts: Array

    @classmethod
    def of(cls, points: Array) -> "Codes":
        """Round float32 vectors."""
        # Once raised, the codes run from 1 to 127, so they mean the same as signed bytes and as unsigned ones.
        codes, facts = _rounded(points, rows=len(points), largest_code=OFFSET - 1, offset=OFFSET)
        return cls(read_only(codes.view(np.int32)), read_only(facts))

    @classmethod
    def of_chunks(cls, chunks: Iterable[Array], count: int, dimensions: int) -> "Codes":
        """Round `count` float32 vectors that come a few at a time."""
        words = np.empty((count, _round_up(dimensions, GROUP) // GROUP), np.int32)
        facts = np.empty((count, _FACT_COUNT), np.float32)
        start = 0
        for points in chunks:
            rows = slice(start, start + len(points))
            words[rows], facts[rows] = cls.of(points)
            start = rows.stop
        return cls(read_only(words), read_only(facts))


class Panels(NamedTuple):
    """Vectors that serve as the columns of tiles, 64 to a panel. Those that fill the last panel are infinitely far.

    Attributes:
        words: Shape (panels, groups, 64), int32. Each word has the codes of four dimensions.
        sums: Shape (panels, segments, 64), int32. Each entry is two 16-bit sums over the groups of a segment: that of
            their first two codes, and that of their last two.
        facts: Shape (panels, 4, 64). The scale is multiplied by -2, as the formula of the distance needs it.
    """

    words: Array
    sums: Array
    facts: Array

    @classmethod
    def of(cls, points: Array) -> "Panels":
        """Round float32 vectors."""
        codes, facts = _rounded(points, rows=_round_up(len(points), PANEL), largest_code=127, offset=0)
        facts[:, SCALE] *= -2
        facts[len(points) :, NORM] = np.inf
        sums = _segment_sums(codes)
        return cls(_by_panel(codes.view(np.int32)), _by_panel(sums.view(np.int32)), _by_panel(facts))


class Visits(NamedTuple):
    """Which rows to measure against each panel. They are `rows[starts[panel] : stops[panel]]`.

    A tile is always computed whole, so `rows` ends with `TILE_ROWS` spare entries.
    """

    rows: Array
    starts: Array
    stops: Array

    @classmethod
    def of_all(cls, rows: int, panels: int) -> "Visits":
        """Have every one of so many rows visit every one of so many panels."""
        return cls(np.arange(rows + TILE_ROWS) % rows, np.zeros(panels, np.int64), np.full(panels, rows))

    @classmethod
    def of_probes(cls, probes: Array, panels: int) -> "Visits":
        """Have row i visit the panels `probes[i]`, of which there are `panels` in all."""
        narrow_probes = probes.astype(np.min_scalar_type(panels))  # NumPy sorts narrow integers by radix.
        order = narrow_probes.argsort(axis=None, kind="stable")
        rows = order // probes.shape[1]
        counts = np.bincount(probes.reshape(-1), minlength=panels)
        stops = counts.cumsum()
        return cls(np.pad(rows, (0, TILE_ROWS)), stops - counts, stops)


def _round_up(count: int, multiple: int) -> int:
    return count + (-count % multiple)


def _by_panel(array: Array) -> Array:
    """Turn an array with a row for each vector into one of shape (panels, values, 64)."""
    return read_only(array.reshape(len(array) // PANEL, PANEL, -1).swapaxes(1, 2).copy())


def _rounded(points: Array, rows: int, largest_code: int, offset: int) -> tuple[Array, Array]:
    """Return the codes and the facts of the points, filled up with zeros to so many rows and to whole groups."""
    codes = np.full((rows, _round_up(points.shape[1], GROUP)), offset, np.int8)
    facts = np.zeros((rows, _FACT_COUNT), np.float32)
    _round(read_only(points), largest_code, offset, codes, facts)
    return codes, facts


@summing_kernel
def _round(points: Array, largest_code: int, offset: int, codes: Array, facts: Array) -> None:
    """Round each point, at the finest scale that keeps both its codes and its segments within their limits."""
    width = points.shape[1]
    for row in range(len(points)):
        point = points[row]
        largest_bits = u32(0)
        most_squared_length = f32(0)
        for dimension in range(width):
            # The bits of non-negative floats sort as integers do, and a maximum of integers vectorises.
            largest_bits = max(largest_bits, f32(abs(point[dimension])).view(np.uint32))
        for start in range(0, width, SEGMENT):
            segment = point[start : start + SEGMENT]
            squared_length = f32(0)
            for i in range(len(segment)):
                squared_length += segment[i] * segment[i]
            most_squared_length = max(most_squared_length, squared_length)
        largest_value = u32(largest_bits).view(np.float32)
        scale = f32(
            max(largest_value / largest_code, np.sqrt(most_squared_length) / SEGMENT_LENGTH, _LEAST_SCALE)
        )

        # These sums are in steps of the codes, until they are scaled below.
        inverse_scale = f32(1) / scale
        squared_norm = f32(0)
        squared_error = f32(0)
        growth = f32(0)
        for i in range(width):
            exact = point[i] * inverse_scale
            code = np.rint(exact)
            codes[row, i] = np.int32(code + f32(offset))
            squared_norm += code * code
            squared_error += (code - exact) ** 2
            growth += (code - exact) * (code + exact)
        facts[row, SCALE] = scale
        facts[row, NORM] = squared_norm * scale * scale
        facts[row, ERROR] = np.sqrt(squared_error) * scale
        facts[row, GROWTH] = growth * scale * scale


@kernel
def _segment_sums(codes: Array) -> Array:
    """Return, for each vector and each segment, the two sums that `Panels.sums` describes."""
    segments = (codes.shape[1] + SEGMENT - 1) // SEGMENT
    sums = np.zeros((len(codes), 2 * segments), np.int16)
    for row in range(len(codes)):
        for segment in range(segments):
            values = codes[row, segment * SEGMENT : (segment + 1) * SEGMENT]
            first_halves = np.int16(0)
            second_halves = np.int16(0)
            for i in range(len(values)):
                # Both sums take a value or a zero, so that the loop vectorises.
                is_in_first_half = i % GROUP < 2
                first_halves = np.int16(first_halves + values[i] * is_in_first_half)
                second_halves = np.int16(second_halves + values[i] * (not is_in_first_half))
            sums[row, 2 * segment] = first_halves
            sums[row, 2 * segment + 1] = second_halves
    return sums


def rough_table(points: Array, columns: Panels) -> Array:
    """Return the rough squared distance from each point to each column. Those past the last column are infinite."""
    table = np.empty((len(points), PANEL * len(columns.words)), np.float32)
    rows = Visits.of_all(len(points), panels=0).rows  # Only the row numbers and their spares are needed.
    _fill_table(Codes.of(points), columns, rows, table)
    return table


@kernel
def _fill_table(codes: Codes, columns: Panels, rows: Array, table: Array) -> None:
    row_words, row_facts = codes
    panel_words, panel_sums, panel_facts = columns
    tile = np.empty((TILE_ROWS, PANEL), np.float32)
    for panel in range(len(panel_words)):
        for first in range(0, len(table), TILE_ROWS):
            fill_tile(row_words, row_facts, rows, first, panel_words, panel_sums, panel_facts, panel, tile)
            for place in range(min(TILE_ROWS, len(table) - first)):
                target = table[first + place, panel * PANEL :]
                for lane in range(PANEL):
                    target[lane] = tile[place, lane]


@kernel
def least_by_lane(codes: Codes, columns: Panels, visits: Visits, tag_bits: int, least: Array) -> None:
    """Find, for each row and each of the 64 lanes, the three panels whose column in that lane is nearest.

    Args:
        codes: The rows.
        columns: The columns.
        visits: Which rows to measure against each panel.
        tag_bits: How many bits it takes to number the panels.
        least: Shape (rows, LEVELS * PANEL), uint32, with all bits set at first. Receives the keys that
            `tiles.keep_least` describes: the bits of a rough distance, with its panel in the lowest `tag_bits`.
    """
    row_words, row_facts = codes
    panel_words, panel_sums, panel_facts = columns
    rows, starts, stops = visits
    tile = np.empty((TILE_ROWS, PANEL), np.float32)
    # A key keeps neither the bits that the tag replaces nor the sign, since a distance may round below zero.
    kept_bits = u32(0x7FFFFFFF >> tag_bits << tag_bits)
    for panel in range(len(panel_words)):
        for first in range(starts[panel], stops[panel], TILE_ROWS):
            fill_tile(row_words, row_facts, rows, first, panel_words, panel_sums, panel_facts, panel, tile)
            for place in range(min(TILE_ROWS, stops[panel] - first)):
                keep_least(tile, place, kept_bits, u32(panel), least, rows[first + place])


@kernel
def settle_contenders(
    rows: Array,
    centres: Array,
    facts: Array,
    centre_facts: Array,
    least: Array,
    tag_bits: int,
    limits: Array,
    labels: Array,
    distances: Array,
) -> None:
    """Find each row's nearest centre exactly, by measuring every centre that its rough distance does not rule out.

    Those centres are the row's contenders.

    Args:
        rows: The points.
        centres: The centres, as float64.
        facts: `Codes.facts` of the rows.
        centre_facts: `Panels.facts` of the centres.
        least: What `least_by_lane` found.
        tag_bits: As given to `least_by_lane`.
        limits: For each row, the rough distance above which a centre cannot be the nearest.
        labels: Each row's nearest centre so far, which this corrects. The first one wins a tie. A row that has too
            many contenders gets -1, and is left to the caller.
        distances: The exact squared distance to the centre in `labels`, which this keeps up to date.
    """
    tag_mask = u32((1 << tag_bits) - 1)
    for row in range(len(rows)):
        keys = least[row]
        highest_key = f32(limits[row]).view(np.uint32) | tag_mask
        measurements_left = len(centres) // _CENTRES_PER_MEASUREMENT + _EXTRA_MEASUREMENTS
        first_label = labels[row]
        row_length = np.sqrt(f64(facts[row, NORM]))
        for place in range(LEVELS * PANEL):
            if keys[place] > highest_key:
                continue
            panel = i64(keys[place] & tag_mask)
            lane = place % PANEL
            rough_distance = u32(keys[place] & ~tag_mask).view(np.float32)
            margin = _most_excess(facts, row, row_length, centre_facts, panel, lane)

            # The contenders are the centres in range(start, stop, PANEL).
            is_last_level = place >= (LEVELS - 1) * PANEL
            has_more_centres_than_levels = lane + LEVELS * PANEL < len(centres)
            if is_last_level and has_more_centres_than_levels:
                # Even the last key of this lane is within the limit, so those that were not kept may be too.
                start = lane
                stop = len(centres)
            elif rough_distance <= (distances[row] + margin) * (1 + SLACK) + _UNDERFLOW_SLACK:
                start = panel * PANEL + lane
                stop = min(start + 1, len(centres))
            else:
                continue

            for centre in range(start, stop, PANEL):
                if centre == first_label:
                    continue
                measurements_left -= 1
                if measurements_left >= 0:
                    distance = squared_distance(rows[row], centres[centre])
                    if (distance, centre) < (distances[row], labels[row]):
                        labels[row] = centre
                        distances[row] = distance
        if measurements_left < 0:
            labels[row] = -1


@inlined
def _most_excess(
    facts: Array, row: int, row_length: float, centre_facts: Array, panel: int, lane: int
) -> Any:
    """Return by how much the rough squared distance from a row to a centre can exceed the true one.

    Each squared length is off by its growth. By the Cauchy-Schwarz inequality, the dot product is off by at most
    each vector's error times the other's length.
    """
    centre_error = centre_facts[panel, ERROR, lane]
    centre_length = np.sqrt(centre_facts[panel, NORM, lane]) + centre_error
    product_error = facts[row, ERROR] * centre_length + row_length * centre_error
    excess = 2 * product_error + facts[row, GROWTH] + centre_facts[panel, GROWTH, lane]
    return excess + SLACK * row_length * row_length
