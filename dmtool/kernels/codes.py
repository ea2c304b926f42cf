"""Vectors rounded to bytes. Their distances are several times as quick as float32's, and err by a known bound."""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.distances import squared_distance
from dmtool.kernels.jit import f32, f64, i64, kernel, read_only, summing_kernel, u32
from dmtool.kernels.tiles import GROUP, LEVELS, OFFSET, PANEL, SEGMENT, TILE_ROWS, fill_tile, keep_least

SLACK = 1e-4  # Far more than float32's own rounding.
SEGMENT_LENGTH = 176  # Rounding adds at most 4, and 180² fits 16 bits.
# A vector's facts: its codes' unit, their squared length, how far off they are, and what that adds to the former.
SCALE, NORM, ERROR, GROWTH = range(4)


class Codes(NamedTuple):
    words: Array  # int32 [row, group]: four bytes each.
    facts: Array

    @classmethod
    def of(cls, points: Array) -> "Codes":
        codes, facts = _rounded(points, 1, OFFSET - 1, OFFSET)
        return cls(read_only(codes.view(np.int32)), read_only(facts))


class Panels(NamedTuple):
    """Columns, 64 to a panel."""

    words: Array  # int32 [panel, group, column]
    sums: (
        Array  # int32 [panel, segment, column]: two shorts, the sums of the groups' first and last two codes.
    )
    facts: Array  # [panel, fact, column], with the scale times -2.

    @classmethod
    def of(cls, points: Array) -> "Panels":
        codes, facts = _rounded(points, PANEL, 127, 0)
        facts[:, SCALE] *= -2
        facts[len(points) :, NORM] = np.inf
        parts = codes.view(np.int32), _half_sums(codes).view(np.int32), facts
        return cls(
            *(read_only(part.reshape(len(codes) // PANEL, PANEL, -1).swapaxes(1, 2).copy()) for part in parts)
        )


class Visits(NamedTuple):
    """Which rows to measure against each panel: rows[starts[panel] : stops[panel]]."""

    rows: Array  # With spare ones at the end, since a tile is always whole.
    starts: Array
    stops: Array

    @classmethod
    def of_all(cls, rows: int, panels: int) -> "Visits":
        return cls(np.arange(rows + TILE_ROWS) % rows, np.zeros(panels, np.int64), np.full(panels, rows))

    @classmethod
    def of_probes(cls, probes: Array, panels: int) -> "Visits":
        """From each row's panels."""
        order = probes.astype(np.min_scalar_type(panels)).argsort(axis=None, kind="stable")
        counts = np.bincount(probes.reshape(-1), minlength=panels)
        stops = counts.cumsum()
        return cls(np.pad(order // probes.shape[1], (0, TILE_ROWS)), stops - counts, stops)


def _rounded(points: Array, multiple: int, largest: int, offset: int) -> tuple[Array, Array]:
    count, width = len(points) + -len(points) % multiple, points.shape[1] + -points.shape[1] % GROUP
    codes, facts = np.full((count, width), offset, np.int8), np.zeros((count, 4), np.float32)
    _round(read_only(points), largest, offset, codes, facts)
    return codes, facts


@summing_kernel
def _round(points: Array, largest: int, offset: int, codes: Array, facts: Array) -> None:
    width = points.shape[1]
    for row in range(len(points)):
        point, highest, longest = points[row], u32(0), f32(0)
        for bits in range(width):
            highest = max(highest, f32(abs(point[bits])).view(np.uint32))  # Integer maxima vectorise.
        for start in range(0, width, SEGMENT):
            part, length = point[start : start + SEGMENT], f32(0)
            for i in range(len(part)):
                length += part[i] * part[i]
            longest = max(longest, length)
        scale = f32(max(u32(highest).view(np.float32) / largest, np.sqrt(longest) / SEGMENT_LENGTH, 1e-18))
        inverse, norm, error, growth = f32(1) / scale, f32(0), f32(0), f32(0)
        for i in range(width):
            exact = point[i] * inverse
            code = np.rint(exact)
            codes[row, i] = np.int32(code + f32(offset))
            norm += code * code
            error += (code - exact) ** 2
            growth += (code - exact) * (code + exact)
        facts[row, SCALE], facts[row, NORM] = scale, norm * scale * scale
        facts[row, ERROR], facts[row, GROWTH] = np.sqrt(error) * scale, growth * scale * scale


@kernel
def _half_sums(codes: Array) -> Array:
    sums = np.zeros((len(codes), 2 * -(-codes.shape[1] // SEGMENT)), np.int16)
    for row in range(len(codes)):
        for i in range(0, codes.shape[1], 2):
            sums[row, i // SEGMENT * 2 + i // 2 % 2] += codes[row, i] + codes[row, i + 1]
    return sums


@kernel
def least_by_lane(codes: Codes, columns: Panels, visits: Visits, tag_bits: int, least: Array) -> None:
    """For each row and each of the 64 lanes, its three smallest distances, with their panels as the low bits."""
    tile, kept_bits = np.empty((TILE_ROWS, PANEL), np.float32), u32(0x7FFFFFFF >> tag_bits << tag_bits)
    (words, facts), (panels, sums, panel_facts), (rows, starts, stops) = codes, columns, visits
    for panel in range(len(panels)):
        for first in range(starts[panel], stops[panel], TILE_ROWS):
            fill_tile(words, facts, rows, first, panels, sums, panel_facts, panel, tile)
            for place in range(min(TILE_ROWS, stops[panel] - first)):
                keep_least(tile, place, kept_bits, u32(panel), least, rows[first + place])


def rough_table(points: Array, columns: Panels) -> Array:
    """All the squared distances. Those past the last column are infinite."""
    table = np.empty((len(points), PANEL * len(columns.words)), np.float32)
    _fill_table(Codes.of(points), columns, Visits.of_all(len(points), 0).rows, table)
    return table


@kernel
def _fill_table(codes: Codes, columns: Panels, rows: Array, table: Array) -> None:
    (words, facts), (panels, sums, panel_facts), tile = (
        codes,
        columns,
        np.empty((TILE_ROWS, PANEL), np.float32),
    )
    for panel in range(len(panels)):
        for first in range(0, len(table), TILE_ROWS):
            fill_tile(words, facts, rows, first, panels, sums, panel_facts, panel, tile)
            for place in range(min(TILE_ROWS, len(table) - first)):
                target = table[first + place, panel * PANEL :]
                for lane in range(PANEL):
                    target[lane] = tile[place, lane]


@kernel
def settle_contenders(
    rows: Array, centres: Array, facts: Array, centre_facts: Array, least: Array, tag_bits: int, limits: Array,
    labels: Array, distances: Array,
) -> None:  # fmt: skip
    """Measures in float64 each centre that may be nearer than the one in `labels`. The first wins a tie.

    None is past the row's limit. A product is off by at most each vector's error times the other's length, which rules
    out more. A row with too many left gets the label -1.
    """
    tags = u32((1 << tag_bits) - 1)
    for row in range(len(rows)):
        keys, limit, left = least[row], f32(limits[row]).view(np.uint32) | tags, len(centres) // 8 + 8
        first, length = labels[row], np.sqrt(f64(facts[row, NORM]))
        for place in range(LEVELS * PANEL):
            if keys[place] > limit:
                continue
            panel, lane = i64(keys[place] & tags), place % PANEL
            error = centre_facts[panel, ERROR, lane]
            margin = facts[row, ERROR] * (np.sqrt(centre_facts[panel, NORM, lane]) + error) + length * error
            margin = (
                2 * margin + facts[row, GROWTH] + centre_facts[panel, GROWTH, lane] + SLACK * length * length
            )
            start = panel * PANEL + lane
            stop = start + (
                u32(keys[place] & ~tags).view(np.float32) <= (distances[row] + margin) * (1 + SLACK) + 1e-36
            )
            if place >= (LEVELS - 1) * PANEL and lane + LEVELS * PANEL < len(
                centres
            ):  # A full lane may hide more.
                start, stop = lane, len(centres)
            for centre in range(start, min(stop, len(centres)), PANEL):
                if centre != first and (left := left - 1) >= 0:
                    distance = squared_distance(rows[row], centres[centre])
                    if (distance, centre) < (distances[row], labels[row]):
                        labels[row], distances[row] = centre, distance
        if left < 0:
            labels[row] = -1
