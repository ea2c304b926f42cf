"""A linear model's heaviest features, by name."""

import numpy as np

from dmtool.errors import require
from dmtool.io import Table
from dmtool.jobs.svm.model import Model


def explain(model: Model, top: int) -> Table:
    """A `weight` is that of the scaled feature, so weights can be compared. `per_unit` is in the input's own scale."""
    require(model.features.map is None, "only a linear model has a weight for each feature")
    require(top >= 1, "--top must be at least 1")
    scaling, columns = model.features.scaling, _column_names(model)
    table: dict[str, list[object]] = {"feature": [], "weight": [], "label": [], "per_unit": []}
    for label, weights in zip(model.classes[-len(model.bias) :], model.weights.T, strict=True):
        sizes = np.abs(weights)
        heaviest = np.flatnonzero(
            (sizes >= np.partition(sizes, -min(top, len(sizes)))[-min(top, len(sizes))]) & (sizes > 0)
        )
        for feature in heaviest[(-sizes[heaviest]).argsort(kind="stable")[:top]].tolist():
            block, place = divmod(feature, scaling.columns)
            name = (
                columns[place] if columns else str(place + 1 if scaling.used is None else scaling.used[place])
            )
            factor = scaling.scale[feature] if len(scaling.scale) else 1
            values = (
                _transformed_name(name, scaling.transforms[block : block + 1]),
                weights[feature],
                label,
                weights[feature] * factor,
            )
            for column, value in zip(table.values(), values, strict=True):
                column.append(value if isinstance(value, str) else float(f"{value:.6g}"))
    return table


def _column_names(model: Model) -> list[str]:
    """Of the input's features. None for sparse input, whose features go by their indices."""
    schema = model.schema
    if not schema or not schema.features or schema.is_list:
        return []
    names = list(schema.names or (f"column {column + 1}" for column in schema.features))
    return model.encoding.feature_names(names) if model.encoding else names


def _transformed_name(name: str, transforms: tuple[str, ...]) -> str:
    (transform,) = transforms or ("1",)
    return (
        name if transform == "1" else f"{transform}({name})" if transform.isalpha() else f"{name}^{transform}"
    )
