"""The scaler, which is the pipeline's last step: any transforms, and then a shift and a scale for each feature.

standard_scaling.py and range_scaling.py have the ways of fitting one.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmtool.engine import Array, SparseRows, offsets_of
from dmtool.errors import require
from dmtool.features.dense_kernels import shift_and_multiply
from dmtool.features.matrices import AnyRows, largest_magnitude
from dmtool.features.sparse_kernels import spell_out
from dmtool.features.transforms import transform, transform_columns
from dmtool.kernels.jit import read_only

# Dense rows are scaled this many values at a time, so that the temporary arrays stay in the processor's cache.
CACHED_VALUES = 1 << 15

# A larger feature is refused, since its square must fit in a float32.
LARGEST_FLOAT32_FEATURE = 1e15


@dataclass(frozen=True)
class Scaler:
    """Turns each feature x into (x - shift) / scale.

    Attributes:
        dimensions: The number of columns of the rows that go in.
        shift: What is subtracted from each feature, or None for nothing.
        scale: What each feature is then divided by, or None for nothing.
        multiplies: Whether `scale` holds factors instead, as a saved SVM does. The two round differently, so a
            model must keep the form that it was fitted with.
        transforms: The names of the transforms. Each gives a block of features, one for each used column.
        used: For sparse rows, the indices that become features, in order. Training saw no others. None means that
            the features are dense.
        first_index: The sparse index of the first column, which is 0 or 1.
    """

    dimensions: int
    shift: Array | None = None
    scale: Array | None = None
    multiplies: bool = False
    transforms: tuple[str, ...] = ()
    used: Array | range | None = None
    first_index: int = 1

    @classmethod
    def neutral(cls, dimensions: int) -> "Scaler":
        """Return a scaler that changes nothing, and yet has a shift and a scale for each column."""
        return cls(dimensions, np.zeros(dimensions), np.ones(dimensions))

    @property
    def is_sparse(self) -> bool:
        """Whether the features that come out are sparse."""
        return self.used is not None

    @property
    def used_columns(self) -> int:
        """The number of input columns that become features."""
        return self.dimensions if self.used is None else len(self.used)

    @property
    def block_count(self) -> int:
        """The number of features that each used column gives."""
        return max(len(self.transforms), 1)

    @property
    def width(self) -> int:
        """The number of features that come out."""
        return self.used_columns * self.block_count

    def apply(self, rows: Array) -> Array:
        """Transform, shift and scale dense rows."""
        if self.transforms:
            rows = transform_columns(rows, self.transforms)
        return self.apply_to_values(rows, slice(None))

    def apply_to_values(self, values: Array, features: Array | slice) -> Array:
        """Shift and scale values that are already transformed, given the place from 0 of each one's feature."""
        if self.shift is not None:
            values = values - self.shift[features]
        if self.scale is not None:
            values = values * self.scale[features] if self.multiplies else values / self.scale[features]
        return values

    def invert(self, features: Array) -> Array:
        """Undo the scale and the shift of dense features."""
        if self.scale is not None:
            features = features / self.scale if self.multiplies else features * self.scale
        if self.shift is not None:
            features = features + self.shift
        return features

    def widened(self, dimensions: int) -> "Scaler":
        """Return the scaler for rows that have more columns at their end, which it leaves as they are."""
        padding = (0, dimensions - self.dimensions)
        shift = None if self.shift is None else np.pad(self.shift, padding)
        scale = None if self.scale is None else np.pad(self.scale, padding, constant_values=1)
        return replace(self, dimensions=dimensions, shift=shift, scale=scale)

    def to_float32(self, rows: AnyRows) -> Any:
        """Return float32 features: a SciPy matrix if training's were sparse, and else an array.

        The rows themselves may be dense or sparse either way.
        """
        if self.is_sparse:
            matrix = self.to_sparse_float32(rows).to_scipy(self.width).copy()
            matrix.eliminate_zeros()
            matrix.sort_indices()
            return matrix

        rows = self._as_dense(rows)[:, : self.dimensions]
        features = np.empty((len(rows), self.width), np.float32)
        if self.multiplies and self.shift is not None and self.scale is not None and not self.transforms:
            rows = read_only(np.ascontiguousarray(rows))
            largest = shift_and_multiply(rows, read_only(self.shift), read_only(self.scale), features)
            _require_float32_range(np.array(largest))
            return features

        step = CACHED_VALUES // self.width + 1
        with np.errstate(over="ignore", invalid="ignore"):
            for start in range(0, len(rows), step):
                chunk = slice(start, start + step)
                features[chunk] = self.apply(rows[chunk])
                _require_float32_range(features[chunk])
        return features

    def to_sparse_float32(self, rows: AnyRows) -> SparseRows:
        """Return sparse float32 features, with indices from 0. A value at an unused index becomes a zero."""
        if isinstance(rows, np.ndarray):
            rows = self._as_sparse(rows)
        values, features = self._among_used(rows)
        offsets = rows.offsets

        with np.errstate(over="ignore", invalid="ignore"):
            if self.transforms:
                # Each value is followed in its row by its other transforms, whose features lie a block apart.
                values = np.stack([transform(values, name) for name in self.transforms], axis=1).reshape(-1)
                block_starts = self.used_columns * np.arange(self.block_count, dtype=np.int32)
                features = (features[:, None] + block_starts).reshape(-1)
                offsets = self.block_count * offsets
            values = self.apply_to_values(values, features).astype(np.float32)
            _require_float32_range(values)
        return SparseRows(values, features, offsets)

    def transformed(self, rows: AnyRows) -> Array:
        """Return dense rows that are transformed, but not shifted or scaled. Any further columns are dropped."""
        return transform_columns(self._as_dense(rows)[:, : self.dimensions], self.transforms)

    def _as_dense(self, rows: AnyRows) -> Array:
        """Spell out sparse rows, without the indices that training never saw."""
        if isinstance(rows, np.ndarray):
            return rows
        require_indices_from_one(int(rows.indices.min(initial=1)))
        dense = np.zeros((len(rows), self.dimensions))
        spell_out(read_only(rows.values), read_only(rows.indices), read_only(rows.offsets), dense)
        return dense

    def _as_sparse(self, rows: Array) -> SparseRows:
        """List the non-zeros of dense rows, and also the zeros of the leading columns, which a shift will change."""
        is_listed = rows != 0
        if self.shift is not None:
            last_shifted = np.flatnonzero(self.shift[: self.used_columns]).max(initial=-1)
            is_listed[:, : last_shifted + 1] = True
        row_numbers, columns = np.nonzero(is_listed)
        return SparseRows(
            rows[row_numbers, columns].astype(float),
            (columns + self.first_index).astype(np.int32),
            offsets_of(np.bincount(row_numbers, minlength=len(rows))),
        )

    def _among_used(self, rows: SparseRows) -> tuple[Array, Array]:
        """Return the values and their places among the used indices. Any other index gives a zero at place 0.

        No table by index is made, so memory does not grow with the highest index.
        """
        assert self.used is not None
        if isinstance(self.used, range):
            places = rows.indices - np.int32(self.used.start)
            is_used = places.view(np.uint32) < len(self.used)  # As unsigned, a negative place is too large.
        else:
            places = self.used.searchsorted(rows.indices).astype(np.int32)
            is_used = self.used.take(places, mode="clip") == rows.indices
        if is_used.all():
            return rows.values, places
        return np.where(is_used, rows.values, 0), np.where(is_used, places, 0)


def require_indices_from_one(lowest_index: int) -> None:
    """Refuse sparse rows with the index 0 for a model of a table, where they would be off by one column."""
    require(
        lowest_index > 0,
        "the model was trained on a table, whose columns count from 1, but the input has index 0",
    )


def _require_float32_range(features: Array) -> None:
    require(
        largest_magnitude(features) < LARGEST_FLOAT32_FEATURE,
        f"a feature is over {LARGEST_FLOAT32_FEATURE:g} after its --transform and any scaling",
    )
