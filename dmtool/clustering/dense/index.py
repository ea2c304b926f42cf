"""Finds the nearest centres: first by rounded bytes, and then by floats for the points that those leave in doubt."""

import numpy as np

from dmtool.clustering.dense.byte_table import ByteTable
from dmtool.clustering.distances import (
    CHUNK_VALUES,
    MAX_CHUNK_ROWS,
    UNDERFLOW,
    FloatTable,
    Nearest,
    chunk_slices,
    float32_rounding,
    nearest_columns,
)
from dmtool.engine import Array
from dmtool.kernels.distances import distances_to_labelled_centres
from dmtool.kernels.jit import read_only
from dmtool.kernels.narrow import narrow_centres, nearest_in_few_dimensions

# With fewer dimensions or centres, rounding the points to bytes costs more than it saves.
MIN_BYTE_DIMENSIONS = 12
MIN_BYTE_CENTRES = 48

# Up to these limits, `kernels/narrow.py` is the quickest. Comparing a distance counts as so many more dimensions.
MAX_NARROW_DIMENSIONS = 64
MAX_NARROW_WORK = 1 << 15
NARROW_OVERHEAD = 6
NARROW_CHUNK_ROWS = 4096

# A chunk's points share the cache with their rows and their distances, so they get a quarter of it.
CHUNK_POINT_VALUES = CHUNK_VALUES // 4
MIN_CHUNK_ROWS = 96
MAX_BYTE_CHUNK_ROWS = 384

# Bytes are given up once they leave half of a chunk in doubt, and this many points more. The margin keeps a tiny
# chunk from deciding that.
DOUBT_MARGIN = 16


def is_narrow(k: int, dimensions: int) -> bool:
    """Return whether measuring a float32 point against all k centres is quicker than any way of sparing some."""
    return dimensions <= MAX_NARROW_DIMENSIONS and k * (dimensions + NARROW_OVERHEAD) <= MAX_NARROW_WORK


class CentreIndex:
    """Finds which of some fixed centres are nearest to any points.

    Attributes:
        chunk_rows: How many points to ask about at a time.
    """

    def __init__(self, centres: Array, is_for_nearest_alone: bool = False) -> None:
        """Index k × d centres, which are points of the same projection and precision as those to be asked about.

        An index that will never be asked for candidates may be quicker, if it is told so.
        """
        k, dimensions = centres.shape
        self._floats = FloatTable(centres)
        self._bytes: ByteTable | None = None
        self._narrow: tuple[Array, Array] | None = None
        if is_for_nearest_alone and centres.dtype == np.float32 and is_narrow(k, dimensions):
            self._narrow = narrow_centres(centres)
            self.chunk_rows = NARROW_CHUNK_ROWS
            return
        if centres.dtype == np.float32 and k >= MIN_BYTE_CENTRES and dimensions >= MIN_BYTE_DIMENSIONS:
            self._bytes = ByteTable(centres)
        max_rows = MAX_BYTE_CHUNK_ROWS if self._bytes else MAX_CHUNK_ROWS
        self.chunk_rows = min(max(CHUNK_POINT_VALUES // dimensions, MIN_CHUNK_ROWS), max_rows)

    def rough_labels(self, points: Array) -> Array:
        """Return each point's nearest centre by rough distances."""
        return self.candidates(points, 1).reshape(-1)

    def candidates(self, points: Array, count: int, probes: Array | None = None) -> Array:
        """Return each point's nearest few centres by rough distances, nearest first.

        Args:
            points: An n × d array.
            count: How many centres to find for each point. At most k are found.
            probes: For each point, the panels of 64 consecutive centres that it is enough to look in.
        """
        count = min(count, self._floats.target_count)
        candidates = np.empty((len(points), count), np.int32)
        for chunk in chunk_slices(len(points), self.chunk_rows):
            chunk_probes = None if probes is None else probes[chunk]
            self._fill_candidates(points[chunk], chunk_probes, candidates[chunk])
        return candidates

    def nearest(
        self, points: Array, rows: Array, centre_rows: Array, candidates: int = 0, with_bounds: bool = False
    ) -> Nearest:
        """Find each point's nearest centre, exactly.

        Args:
            points: An n × d array.
            rows: The original rows behind the points, by which close calls are settled in float64.
            centre_rows: The original rows behind the centres.
            candidates: How many of the nearest centres to list too.
            with_bounds: Whether to give a lower bound on the distance to each of those.
        """
        count = min(candidates, self._floats.target_count)
        result = Nearest(
            labels=np.empty(len(points), np.int32),
            distances=np.empty(len(points)),
            candidates=np.empty((len(points), count), np.int32),
            lower_bounds=np.empty((len(points), count if with_bounds else 0)),
        )
        is_doubtful = None
        if self._narrow:
            result.labels[:] = self.narrow_labels(points, np.zeros(points.shape[1]))
            result.distances[:] = distances_to_labelled_centres(
                read_only(rows), read_only(centre_rows), result.labels
            )
            is_doubtful = result.labels < 0
        elif self._bytes:
            self._bytes.find_nearest(points, rows, centre_rows, result)
            is_doubtful = result.labels < 0
        for chunk in self._chunks_for_floats(len(points), is_doubtful):
            chunk_result = result.select(chunk)
            self._floats.find_nearest(points[chunk], rows[chunk], centre_rows, chunk_result)
            result.replace_rows(chunk, chunk_result)
        return result

    def narrow_labels(self, rows: Array, origin: Array) -> Array:
        """Return the nearest centre of each row less the origin, or -1 for a close call. The index must be narrow."""
        assert self._narrow is not None
        labels = np.empty(len(rows), np.int32)
        rounding = float32_rounding(rows.shape[1])
        nearest_in_few_dimensions(
            read_only(rows), read_only(origin), *self._narrow, rounding, UNDERFLOW, labels
        )
        return labels

    def _fill_candidates(self, points: Array, probes: Array | None, candidates: Array) -> None:
        count = candidates.shape[1]
        is_doubtful = None
        if self._bytes:
            candidates[:], is_doubtful = self._bytes.candidates(points, count, probes)
        for chunk in self._chunks_for_floats(len(points), is_doubtful):
            candidates[chunk] = nearest_columns(self._floats.distances_from(points[chunk]), count)

    def _chunks_for_floats(self, count: int, is_doubtful: Array | None) -> list[slice] | list[Array]:
        """Return chunks of the points that bytes left in doubt, or of all `count` points if bytes were not tried.

        If most are in doubt, the detail is too fine for bytes, and the index stops using them.
        """
        size = self._floats.chunk_rows
        if is_doubtful is None:
            return chunk_slices(count, size)
        doubtful = np.flatnonzero(is_doubtful)
        if len(doubtful) > count / 2 + DOUBT_MARGIN:
            self._bytes = None
        return [doubtful[chunk] for chunk in chunk_slices(len(doubtful), size)]
