"""The space in which a model is linear: the input's columns scaled, and for a kernel model also mapped."""

from dataclasses import dataclass

from dmtool.features.matrices import AnyRows
from dmtool.features.scaler import Scaler
from dmtool.jobs.svm.linalg import DenseOrSparse
from dmtool.jobs.svm.maps import Fourier, Nystroem


@dataclass(frozen=True)
class FeatureSpace:
    """Turns rows as they were read into the features that a model has weights for.

    Attributes:
        scaler: The transforms, shift and scale that come first.
        map: The kernel's feature map, or None for a linear model.
    """

    scaler: Scaler
    map: Nystroem | Fourier | None = None

    @property
    def width(self) -> int:
        """The number of features."""
        return self.map.width if self.map else self.scaler.width

    @property
    def is_sparse(self) -> bool:
        """Whether `apply` gives sparse rows."""
        return self.map is None and self.scaler.is_sparse

    def apply(self, rows: AnyRows) -> DenseOrSparse:
        """Return the rows' features as float32, of shape (rows, width)."""
        scaled = self.scaler.to_float32(rows)
        return self.map.apply(scaled) if self.map else scaled
