"""The short forms in which a caller may give a model one row, or its only column."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from dmtool.api.inputs import as_arrow, is_column, is_series, is_table, paths_in
from dmtool.features.pipeline import Pipeline


def as_new_rows(data: Any, pipeline: Pipeline) -> Any:
    """Return any short form as a dict or a 2-D array, and all other data as it is.

    The model's own width settles what a flat sequence means: a column if the model has only one, and else a row.
    """
    names = (pipeline.roles.names if pipeline.roles else None) or ()
    if is_series(data):
        return _from_series(data, names)
    if _is_row_of_one_vector(data, pipeline):
        return [data]
    # A single value is the same as a row and as a column.
    if not _is_flat(data) or len(data) != _column_count(pipeline) or len(data) == 1:
        return data
    if names and pipeline.needs_table:
        return dict(zip(names, data, strict=True))
    return np.asarray(data)[None]


def _from_series(series: Any, names: Sequence[str]) -> Any:
    """A pandas Series whose labels are the model's columns is a row, as `frame.iloc[0]` gives it."""
    if names and hasattr(series, "iloc") and all(name in series.index for name in names):
        return series.to_dict()
    if len(names) == 1:
        return {names[0]: as_arrow(series)[0]}
    return series


def _is_row_of_one_vector(data: Any, pipeline: Pipeline) -> bool:
    """Return whether `data` is like {"vector": [1, 2]}, for a model whose one column holds each row's whole vector."""
    roles = pipeline.roles
    if not (isinstance(data, Mapping) and roles and roles.header and roles.is_list):
        return False
    cells = data.get(roles.header[roles.features[0]])
    return isinstance(cells, list | tuple | np.ndarray) and len(cells) > 0 and isinstance(cells[0], Real)


def _column_count(pipeline: Pipeline) -> int:
    """Return how many cells a row has, before they are encoded."""
    return len(pipeline.roles.features) if pipeline.roles and pipeline.encoder else pipeline.scaler.dimensions


def _is_flat(data: Any) -> bool:
    """Return whether `data` is a sequence of single values, and not of paths or records."""
    if isinstance(data, np.ndarray):
        return data.ndim == 1 and data.dtype.kind in "biuf"
    is_sequence = isinstance(data, list | tuple) and not paths_in(data) and not is_table(data)
    return is_sequence and len(data) > 0 and not is_column(data[0])
