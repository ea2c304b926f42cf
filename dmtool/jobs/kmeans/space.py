"""The space in which rows and centres are compared: their width, their scaling, any topics and the metric."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.clustering.space import unit_rows
from dmtool.engine import Array, SparseMatrix
from dmtool.errors import require
from dmtool.features.dataset import Dataset
from dmtool.features.matrices import AnyMatrix, states_its_width, width_of
from dmtool.features.scaler import Scaler
from dmtool.jobs.kmeans.checks import require_centres_within_limit
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.settings import Metric


@dataclass(frozen=True)
class Space:
    """Turns features into the points that are clustered by Euclidean distance.

    Under cosine, points have length 1. Their squared distance is then twice their cosine distance.

    Attributes:
        metric: How points are compared.
        scaler: Scales the features, after any transforms.
        topics: The words × components array that texts are projected onto, if they are.
    """

    metric: Metric
    scaler: Scaler
    topics: Array | None = None

    @property
    def dimensions(self) -> int:
        """The number of dimensions that a point has."""
        return self.scaler.dimensions if self.topics is None else self.topics.shape[1]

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
        """Return the points for dense rows of features, or of components if there are topics."""
        scaled = self.scaler.apply(rows)
        return unit_rows(scaled) if self.is_spherical else scaled

    def centres_of(self, model: Model) -> Array:
        """Return the model's centres as points. They are 0 in any columns that the model never saw."""
        unseen_columns = self.dimensions - model.coordinates.shape[1]
        centres = (
            np.pad(model.coordinates, ((0, 0), (0, unseen_columns))) if unseen_columns else model.coordinates
        )
        points = self.to_points(centres)
        if self.is_spherical:
            require(points.any(axis=1).all(), "a centre is all zeros, and has no direction")
        return points


def first_index_for(matrix: AnyMatrix, model: Model | None) -> int:
    """Return whether sparse indices count from 0 or 1. A fitted model says so, or else LIBSVM's rows show it."""
    first_index = 1
    if model is not None and model.metric is not None:
        first_index = model.pipeline.scaler.first_index
    elif isinstance(matrix, SparseMatrix) and matrix.width is None:
        first_index = matrix.first_index
    if isinstance(matrix, SparseMatrix):
        require(
            matrix.first_index >= first_index, "the centres' indices count from 1, but the input has index 0"
        )
    return first_index


def space_for(dataset: Dataset, first_index: int, model: Model | None, metric: Metric | None) -> Space:
    """Return the space for these rows, and check that they suit the model.

    Args:
        dataset: The rows of features, after any transforms.
        first_index: The sparse index of their first column.
        model: Any centres that the rows are to be compared with. Their metric, scaling and topics are kept.
        metric: The user's choice, if any.
    """
    if model is not None and model.metric is not None:
        require(metric in (None, model.metric), f"the centres were fitted with --metric {model.metric}")
        metric = model.metric
    # A text's length says little of its topic, so texts are compared by their direction.
    metric = metric or ("cosine" if dataset.is_text else "euclidean")
    matrix = dataset.matrix
    width = width_of(matrix, first_index)

    if model is None:
        require(width > 0, "no row has any feature")
        return Space(metric, Scaler(width, first_index=first_index))

    model_width = model.pipeline.scaler.dimensions
    if states_its_width(matrix):
        require(width == model_width, f"the centres have {model_width} dimensions, but the input has {width}")
    scaler = model.pipeline.scaler.widened(max(width, model_width))
    space = Space(metric, replace(scaler, first_index=first_index), model.topics)
    require_centres_within_limit(model.k, space.dimensions, "k")
    return space
