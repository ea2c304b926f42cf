"""The space in which rows and centres are compared: their width, their scaling and the metric."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.clustering.space import unit_rows
from dmtool.engine import Array, Matrix, SparseMatrix
from dmtool.errors import require
from dmtool.features.matrices import AnyMatrix
from dmtool.features.scaler import Scaler
from dmtool.jobs.kmeans.checks import require_centres_within_limit
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.settings import Metric


@dataclass(frozen=True)
class Space:
    """Turns features into the points that are clustered by Euclidean distance.

    Under cosine, points have length 1. Their squared distance is then twice their cosine distance.
    """

    metric: Metric
    scaler: Scaler

    @property
    def dimensions(self) -> int:
        return self.scaler.dimensions

    @property
    def is_spherical(self) -> bool:
        """Whether points have length 1."""
        return self.metric == "cosine"

    @property
    def is_scaled(self) -> bool:
        return self.scaler.scale is not None

    @property
    def changes_rows(self) -> bool:
        """Whether points differ from the features that they come from."""
        return self.is_spherical or self.is_scaled

    def to_points(self, rows: Array) -> Array:
        """Return the points for dense rows of features."""
        scaled = self.scaler.apply(rows)
        return unit_rows(scaled) if self.is_spherical else scaled

    def centres_of(self, model: Model) -> Array:
        """Return the model's centres as points. They are 0 in any columns that the model never saw."""
        unseen_columns = self.dimensions - model.centres.shape[1]
        points = self.to_points(np.pad(model.centres, ((0, 0), (0, unseen_columns))))
        if self.is_spherical:
            require(points.any(axis=1).all(), "a centre is all zeros, and has no direction")
        return points


def space_for(matrix: AnyMatrix, model: Model | None, metric: Metric | None) -> Space:
    """Return the space for these rows, and check that they suit the model.

    Args:
        matrix: The rows of features.
        model: Any centres that the rows are to be compared with. Their metric and scaling are kept.
        metric: The user's choice, if any.
    """
    has_own_width = isinstance(matrix, Matrix) or matrix.width is not None  # LIBSVM's rows have none.

    # A fitted model says whether sparse indices count from 0 or 1. Without one, LIBSVM's rows show it themselves.
    first_index = 1
    if model is not None and model.metric is not None:
        require(metric in (None, model.metric), f"the centres were fitted with --metric {model.metric}")
        metric = model.metric
        first_index = model.pipeline.scaler.first_index
    elif isinstance(matrix, SparseMatrix) and not has_own_width:
        first_index = matrix.first_index
    metric = metric or "euclidean"
    width = _width(matrix, first_index)

    if model is None:
        require(width > 0, "no row has any feature")
        return Space(metric, Scaler(width, first_index=first_index))

    k, model_width = model.centres.shape
    if has_own_width:
        require(width == model_width, f"the centres have {model_width} dimensions, but the input has {width}")
    require_centres_within_limit(k, width, "k")
    scaler = model.pipeline.scaler.widened(max(width, model_width))
    return Space(metric, replace(scaler, first_index=first_index))


def _width(matrix: AnyMatrix, first_index: int) -> int:
    """Return the number of columns, where sparse indices count from `first_index`."""
    if isinstance(matrix, Matrix):
        return matrix.dimensions
    require(matrix.first_index >= first_index, "the centres' indices count from 1, but the input has index 0")
    return matrix.width or matrix.last_index + 1 - first_index
