"""The space in which distances are worked out: near the origin, and in float32 where that is safe."""

from dataclasses import dataclass

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.distances import subtract
from dmtool.kernels.jit import read_only

# The origin need only lie among the rows, so the median of this many will do.
MEDIAN_ROWS = 256

# float32 holds about 1e-38 to 1e38. Between these limits, sums of squares fit with room to spare.
MAX_FLOAT32_VALUE = 1e15
MIN_FLOAT32_SPREAD = 1e-12


@dataclass(frozen=True)
class Projection:
    """Turns rows into points.

    Attributes:
        origin: The row that becomes the point 0, in float64.
        dtype: The points' precision.
        axes: A d × m array of orthonormal columns to project onto, or None to keep all d dimensions.
    """

    origin: Array
    dtype: type[np.float32] | type[np.float64]
    axes: Array | None = None

    @classmethod
    def around(cls, rows: Array, largest: float, prefers_float32: bool = True) -> "Projection":
        """Return a projection whose origin is the median of `rows`.

        The mean would not do, since a few far rows can drag it away from all the others.

        Args:
            rows: Some typical rows.
            largest: The largest magnitude of any value that will be projected.
            prefers_float32: Whether to use float32 if the values allow it.
        """
        rows = rows[:: len(rows) // MEDIAN_ROWS + 1].astype(np.float64)
        origin = np.sort(rows, axis=0)[len(rows) // 2]
        fits_float32 = largest < MAX_FLOAT32_VALUE and np.abs(rows - origin).mean() > MIN_FLOAT32_SPREAD
        return cls(origin, np.float32 if prefers_float32 and fits_float32 else np.float64)

    @property
    def dimensions(self) -> int:
        """The number of dimensions that a point has."""
        return len(self.origin) if self.axes is None else self.axes.shape[1]

    def to_points(self, rows: Array) -> Array:
        """Return the points for n × d rows."""
        shifted = np.empty(rows.shape, self.dtype)
        subtract(read_only(rows), read_only(self.origin), shifted)
        return shifted if self.axes is None else shifted @ self.axes

    def to_rows(self, points: Array) -> Array:
        """Return the rows for some points. In the dimensions that were dropped, they lie at the origin."""
        shifted = points if self.axes is None else points @ self.axes.T
        return self.origin + shifted
