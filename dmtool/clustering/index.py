"""Finds the nearest centres: first by rounded bytes, and by floats for the points that those leave in doubt."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.codes import ERROR, SLACK, Codes, Panels, Visits, least_by_lane, settle_contenders
from dmtool.kernels.distances import (
    add_norms,
    add_squared_differences,
    nearest_exactly,
    nearest_few,
    own_distances,
)
from dmtool.kernels.jit import read_only
from dmtool.kernels.tiles import LEVELS, PANEL

CHUNK_VALUES = 1 << 19  # As many as stay in the processor's cache.
LEAST_DIMENSIONS, LEAST_CENTRES = 12, 48  # With fewer, rounding costs more than it saves.
BLUR = 0.25  # A rough order is of no use once the error may be this share of the distance.


class Nearest(NamedTuple):
    labels: Array
    distances: Array  # Squared, and exact.
    candidates: Array  # The nearest few, roughly.
    floors: Array  # No candidate is nearer than its floor, and no other centre than the last floor.


class CentreIndex:
    def __init__(self, centres: Array) -> None:
        self._floats = FloatTable(centres)
        is_worthwhile = len(centres) >= LEAST_CENTRES and centres.shape[1] >= LEAST_DIMENSIONS
        self._bytes = _ByteTable(centres) if centres.dtype == np.float32 and is_worthwhile else None
        self.chunk_rows = min(max(CHUNK_VALUES // 4 // centres.shape[1], 96), 384 if self._bytes else 8192)

    def candidates(self, points: Array, count: int, probes: Array | None = None) -> Array:
        """Each point's nearest few centres, roughly. `probes` may name the panels in which to look for each."""
        found = np.empty((len(points), min(count, self._floats.count)), np.int32)
        for span in _runs(len(points), self.chunk_rows):
            part, own = points[span], found[span]
            doubted = np.arange(len(part))
            if self._bytes:
                own[:], is_blurred = self._bytes.candidates(
                    part, own.shape[1], None if probes is None else probes[span]
                )
                doubted = self._doubted(is_blurred)
            for run in _runs(len(doubted), self._floats.chunk_rows):
                some = run if len(doubted) == len(part) else doubted[run]
                own[some] = few_of(self._floats.table(part[some]), count)
        return found

    def nearest(
        self, points: Array, rows: Array, centre_rows: Array, count: int = 0, has_floors: bool = False
    ) -> Nearest:
        """Exact by the original rows behind the points and the centres."""
        count, size = min(count, self._floats.count), len(points)
        found = Nearest(
            np.empty(size, np.int32),
            np.empty(size),
            np.empty((size, count), np.int32),
            np.empty((size, count * has_floors)),
        )
        doubted = np.arange(size)
        if self._bytes:
            self._bytes.find(points, rows, centre_rows, found)
            doubted = self._doubted(found.labels < 0)
        for run in _runs(len(doubted), self._floats.chunk_rows):
            some = run if len(doubted) == size else doubted[run]
            part = Nearest(*(array[some] for array in found))
            self._floats.find(points[some], rows[some], centre_rows, part)
            for array, values in zip(found, part, strict=True):
                array[some] = values
        return found

    def _doubted(self, is_doubted: Array) -> Array:
        if is_doubted.sum() > len(is_doubted) / 2 + 16:  # The detail is too fine for bytes.
            self._bytes = None
        return np.flatnonzero(is_doubted)


class FloatTable:
    """Squared distances to some targets: in float32 by a matrix product, in float64 by plain differences."""

    def __init__(self, targets: Array) -> None:
        self._targets, self._is_rough, self.count = targets, targets.dtype == np.float32, len(targets)
        self.chunk_rows = min(max(CHUNK_VALUES // max(targets.shape), 32), 8192)

    def table(self, points: Array) -> Array:
        return self._measure(points)[0]

    def find(self, points: Array, rows: Array, target_rows: Array, found: Nearest) -> None:
        table, norms = self._measure(points)
        least, rounding = table.min(axis=1).astype(np.float64), 2e-7 * (8 + points.shape[1] ** 0.5)
        limits = least + rounding * (3 * norms + 2 * least) + 1e-36
        nearest_exactly(read_only(rows), read_only(target_rows), table, limits, found.labels, found.distances)
        if found.candidates.size:
            found.candidates[:] = few_of(table, found.candidates.shape[1])
        if found.floors.size:
            # `few_of` ignores the bits that hold a column.
            lowered = np.take_along_axis(table, found.candidates, 1) * (
                1 - self.count * 2.0**-18 - 2 * rounding
            )
            found.floors[:] = np.sqrt(np.maximum(lowered - 3 * rounding * norms[:, None] - 1e-36, 0))

    @cached_property
    def _prepared(self) -> tuple[Array, Array]:
        targets = self._targets
        return (-2 * targets).T if self._is_rough else np.ascontiguousarray(targets.T), np.einsum(
            "ij,ij->i", targets, targets
        )

    def _measure(self, points: Array) -> tuple[Array, Array]:
        norms, (transposed, target_norms) = np.zeros(len(points)), self._prepared
        if self._is_rough:
            table = points @ transposed
            add_norms(table, read_only(points), target_norms, norms)
        else:
            table = np.zeros((len(points), self.count))
            add_squared_differences(table, read_only(points), transposed)
        return table, norms


class _ByteTable:
    """A rounded distance has two bounds on its error. By the triangle inequality, it is off by at most the two
    vectors' errors, which suits near centres. By Cauchy and Schwarz, their product is off by at most each one's
    error times the other's length, which suits far ones.
    """

    def __init__(self, centres: Array) -> None:
        self._panels = Panels.of(centres)
        self._tag_bits = (len(self._panels.words) - 1).bit_length()
        _, norms, errors, growths = (
            self._panels.facts.swapaxes(0, 1).reshape(4, -1)[:, : len(centres)].astype(float)
        )
        self._error, self._growth, self._length = errors.max(), growths.max(), (np.sqrt(norms) + errors).max()
        self._share = min(
            (errors / np.sqrt(norms + 1e-37)).max(), 1 - 1e-9
        )  # It holds even if one lies far out.

    def candidates(self, points: Array, count: int, probes: Array | None) -> tuple[Array, Array]:
        """And which points' are blurred."""
        facts, _, candidates, keys = self._survey(points, count, probes)
        return candidates, facts[:, ERROR] > BLUR * np.sqrt(keys[:, -1].view(np.float32))

    def find(self, points: Array, rows: Array, centre_rows: Array, found: Nearest) -> None:
        """A point in doubt gets the label -1."""
        count = found.candidates.shape[1]
        facts, least, candidates, keys = self._survey(points, max(count, 1))
        found.labels[:], found.candidates[:] = candidates[:, 0], candidates[:, :count]
        rows, centre_rows = read_only(rows), read_only(centre_rows)
        found.distances[:] = own_distances(rows, centre_rows, found.labels)
        _, norms, errors, growths = facts.T.astype(float)
        lengths, rounding = np.sqrt(norms), SLACK * norms + 1e-36
        margins = growths + self._growth + 2 * (errors * self._length + lengths * self._error)
        reach = np.sqrt(found.distances) + errors
        reach = np.minimum(reach + self._error, (reach + self._share * lengths) / (1 - self._share))
        limits = (1 + SLACK) * np.minimum(reach**2, found.distances + margins) + rounding
        settle_contenders(
            rows,
            centre_rows,
            facts,
            self._panels.facts,
            least,
            self._tag_bits,
            limits,
            found.labels,
            found.distances,
        )
        if found.floors.size:
            keys[:, -1] = np.minimum(keys[:, -1], least[:, -PANEL:].min(axis=1))  # A full lane may hide more.
            ignored = max(self._tag_bits, 8)
            squares = np.maximum((keys.T >> ignored << ignored).view(np.float32) * (1 - SLACK) - rounding, 0)
            rough = np.sqrt(squares)
            near = rough - errors - np.minimum(self._error, self._share * (rough + lengths))
            found.floors[:] = np.maximum(near, np.sqrt(np.maximum(squares - margins, 0))).T

    def _survey(
        self, points: Array, count: int, probes: Array | None = None
    ) -> tuple[Array, Array, Array, Array]:
        codes, panels = Codes.of(points), len(self._panels.words)
        visits = Visits.of_all(len(points), panels) if probes is None else Visits.of_probes(probes, panels)
        least = np.full((len(points), LEVELS * PANEL), 0xFFFFFFFF, np.uint32)
        least_by_lane(codes, self._panels, visits, self._tag_bits, least)
        places = few_of(least, count)
        keys = np.take_along_axis(least, places, 1)
        candidates = (keys & (1 << self._tag_bits) - 1).view(np.int32) * PANEL + places % PANEL
        return codes.facts, least, candidates, keys


def few_of(table: Array, count: int) -> Array:
    nearest = np.empty((len(table), min(count, table.shape[1])), np.int32)
    nearest_few(table.view(np.uint32) if table.itemsize == 4 else table.view(np.uint32)[:, 1::2], nearest)
    return nearest


def _runs(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]
