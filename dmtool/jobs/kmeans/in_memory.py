"""Labels dense rows in memory by a model, where that takes less time than handing the rows to workers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from dmtool.clustering.dense.index import CentreIndex, is_narrow
from dmtool.clustering.dense.projection import MAX_FLOAT32_VALUE, Projection
from dmtool.clustering.distances import FloatTable
from dmtool.engine import Array
from dmtool.errors import require
from dmtool.features.matrices import largest_magnitude
from dmtool.jobs.kmeans.kernels import UNDECIDED
from dmtool.jobs.kmeans.labels import NO_CLUSTER
from dmtool.jobs.kmeans.model import Model
from dmtool.jobs.kmeans.space import Space

# Up to this many multiplications, a plain table of distances is quicker than making an index. Up to the second number,
# it is still quicker than a session.
TINY_WORK = 1 << 18
SMALL_WORK = 1 << 24


def cheap_labeller(model: Model, row_count: int) -> Callable[[Array], Array] | None:
    """Return a function that labels rows of features as `assign` does, or None if so many are work for the engine.

    The function refuses rows that it cannot measure safely, such as those with a NaN.
    """
    if model.transforms:
        return None
    space = Space(model.metric or "euclidean", model.pipeline.scaler)
    centres = space.centres_of(model)
    work = row_count * centres.size
    if work > TINY_WORK and is_narrow(*centres.shape):
        projection = Projection.around(centres, largest_magnitude(centres))
        if projection.dtype == np.float32:
            index = CentreIndex(projection.to_points(centres), is_for_nearest_alone=True)
            return partial(_labels, space, partial(index.narrow_labels, origin=projection.origin), centres)
    return partial(_labels, space, None, centres) if work <= SMALL_WORK else None


def _labels(
    space: Space, rough_labels: Callable[[Array], Array] | None, centres: Array, rows: Array
) -> Array:
    """Label the rows by `rough_labels`, if given, and measure in float64 those to which it gives none."""
    if space.changes_rows:
        _require_sound(rows)
        rows = space.to_points(rows)
    labels = rough_labels(rows) if rough_labels else np.full(len(rows), UNDECIDED, np.int32)
    is_doubtful = labels == UNDECIDED
    doubtful_rows = rows[is_doubtful].astype(float)
    _require_sound(doubtful_rows)
    labels[is_doubtful] = FloatTable(centres).distances_from(doubtful_rows).argmin(axis=1)
    if space.is_spherical:
        labels[~rows.any(axis=1)] = NO_CLUSTER
    return labels


def _require_sound(rows: Array) -> None:
    require(largest_magnitude(rows) < MAX_FLOAT32_VALUE, "a value is NaN or very large")
