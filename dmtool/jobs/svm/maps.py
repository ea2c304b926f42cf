"""Feature maps, under which a linear model acts like one with the RBF kernel exp(-gamma·|x - y|²)."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require
from dmtool.jobs.svm.linalg import (
    DenseOrSparse,
    dense_product,
    densify_if_faster,
    invert_cholesky_factor,
    is_dense,
    squared_norms,
)

# A map may hold this many float32 values, which is a gigabyte.
MAX_MAP_VALUES = 250_000_000

# The kernel's exponent is clipped here, because far smaller values are subnormal in float32, and slow.
MIN_EXPONENT = -50

# This is added to the diagonal before whitening, since landmarks that nearly coincide make the kernel matrix
# singular. A larger value blurs the kernel more. A rule of thumb.
WHITENING_RIDGE = 1e-3

# Rows are projected onto the principal axes that hold this share of their variance. With fewer columns than the
# range below, distances are cheap already, and with more the axes are costly to find. All are rules of thumb.
KEPT_VARIANCE = 0.97
MIN_PROJECTED_COLUMNS = 200
MAX_PROJECTED_COLUMNS = 2048


@dataclass(frozen=True)
class Nystroem:
    """The Nyström map (Williams and Seeger, 2001): a row becomes its kernel values with some landmark rows.

    Attributes:
        gamma: The kernel's parameter.
        landmarks: The landmarks as columns, of shape (dimensions, landmarks), after any projection.
        squared_norms: Each landmark's squared length.
        whitening: If given, the kernel values are multiplied by this square matrix. See `whitened`.
        projection: If given, rows are multiplied by this matrix before their distances are taken.
    """

    gamma: float
    landmarks: DenseOrSparse
    squared_norms: Array
    whitening: Array | None = None
    projection: Array | None = None

    @classmethod
    def at(cls, landmark_rows: DenseOrSparse, gamma: float, projection: Array | None = None) -> "Nystroem":
        """Return the map whose landmarks are these scaled rows."""
        if projection is not None:
            landmark_rows = landmark_rows @ projection
        landmark_rows = densify_if_faster(landmark_rows)
        require(
            landmark_rows.size <= MAX_MAP_VALUES,
            f"--features × dimensions is over the limit of {MAX_MAP_VALUES:,}",
        )
        columns = landmark_rows.T
        landmarks = np.ascontiguousarray(columns) if is_dense(columns) else columns.tocsr()
        return cls(gamma, landmarks, squared_norms(landmark_rows), projection=projection)

    @property
    def width(self) -> int:
        """The number of features that the map makes, which is one for each landmark."""
        return len(self.squared_norms)

    def squared_distances(self, rows: DenseOrSparse) -> Array:
        """Return each scaled row's squared distance to each landmark. Rounding can make one slightly negative."""
        if self.projection is not None:
            rows = rows @ self.projection
        distances = dense_product(-2 * rows, self.landmarks)
        distances += self.squared_norms
        distances += squared_norms(rows)[:, None]
        return distances

    def apply(self, rows: DenseOrSparse) -> Array:
        """Return the features of scaled rows, of shape (rows, width)."""
        # The array is large, so each step works in place.
        features = self.squared_distances(rows)
        features *= np.float32(-self.gamma)
        features.clip(MIN_EXPONENT, 0, out=features)
        np.exp(features, out=features)
        if self.whitening is None:
            return features
        return features @ self.whitening

    def whitened(self, landmark_rows: DenseOrSparse) -> "Nystroem":
        """Return a map under which the dot product of two rows approximates their kernel value.

        The kernel's penalty is then the plain squared length of the weights, as the stochastic solvers need.

        Args:
            landmark_rows: The rows that this map was made `at`.
        """
        matrix = np.asfortranarray(self.apply(landmark_rows) + WHITENING_RIDGE * np.eye(self.width))
        invert_cholesky_factor(matrix)
        return replace(self, whitening=matrix.astype(np.float32))


@dataclass(frozen=True)
class Fourier:
    """Random Fourier features (Rahimi and Recht, 2007): x becomes sqrt(2 / width)·cos(x·frequencies + phases).

    Attributes:
        frequencies: Normal draws of variance 2·gamma, of shape (dimensions, width).
        phases: Uniform draws from 0 to 2π, of shape (width,).
    """

    frequencies: Array
    phases: Array

    @classmethod
    def drawn(cls, dimensions: int, width: int, gamma: float, rng: np.random.Generator) -> "Fourier":
        """Draw a map from `dimensions` scaled columns to `width` features."""
        require(
            dimensions * width <= MAX_MAP_VALUES,
            f"--features × dimensions is over the limit of {MAX_MAP_VALUES:,}; "
            "--map nystroem keeps sparse data sparse",
        )
        frequencies = rng.standard_normal((dimensions, width), np.float32)
        frequencies *= np.float32(np.sqrt(2 * gamma))
        phases = rng.uniform(0, 2 * np.pi, width).astype(np.float32)
        return cls(frequencies, phases)

    @property
    def width(self) -> int:
        """The number of features that the map makes."""
        return len(self.phases)

    def apply(self, rows: DenseOrSparse) -> Array:
        """Return the features of scaled rows, of shape (rows, width)."""
        features = dense_product(rows, self.frequencies)
        features += self.phases
        np.cos(features, out=features)
        features *= np.float32(np.sqrt(2 / self.width))
        return features


def fit_projection(sample: Array) -> Array | None:
    """Find the principal axes that hold nearly all of a dense sample's variance, to make distances cheaper.

    Returns:
        The axes as columns, or None unless they are at most half as many as the sample's columns.
    """
    columns = sample.shape[1]
    if not MIN_PROJECTED_COLUMNS <= columns <= MAX_PROJECTED_COLUMNS:
        return None
    centred = sample - sample.mean(axis=0)
    variances, axes = np.linalg.eigh(centred.T @ centred)  # The variances come in ascending order.
    explained = variances[::-1].cumsum()
    kept = int(explained.searchsorted(KEPT_VARIANCE * variances.sum())) + 1
    if 2 * kept > columns:
        return None
    return np.ascontiguousarray(axes[:, -kept:])
