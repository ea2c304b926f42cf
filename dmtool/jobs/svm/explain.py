"""A linear model's heaviest features, by name."""

from dataclasses import dataclass

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require
from dmtool.io import Table
from dmtool.io.records import table_of
from dmtool.jobs.svm.model import Model


@dataclass(frozen=True)
class _NamedWeight:
    """One line of `heaviest_features`."""

    feature: str
    weight: float
    label: str
    per_unit: float


def heaviest_features(model: Model, top: int) -> Table:
    """List each scorer's `top` largest weights by magnitude, leaving out zeros.

    Returns:
        The columns `feature`, `weight`, `label` and `per_unit`. A `weight` is that of the scaled feature, so weights
        can be compared with each other. `per_unit` is the same weight in the input's own scale. In regression both
        are in the label's unit.
    """
    require_linear(model)
    require(top >= 1, "--top must be at least 1")
    scale = model.pipeline.scaler.scale
    names = model.pipeline.column_names
    _, score_unit = model.task.score_origin_and_unit

    lines = []
    for scorer, label in enumerate(model.task.scorer_names):
        weights = model.weights[:, scorer].astype(float) * score_unit
        for feature in _largest(np.abs(weights), top):
            name = feature_name(model, names, feature)
            per_unit = weights[feature] if scale is None else weights[feature] * scale[feature]
            lines.append(_NamedWeight(name, float(weights[feature]), label, float(per_unit)))
    return table_of(lines, "feature", "weight", "label", "per_unit")


def require_linear(model: Model) -> None:
    """Refuse a kernel model."""
    require(model.map is None, "only a linear model has a weight for each feature")


def _largest(sizes: Array, count: int) -> list[int]:
    """Return the places of the `count` largest positive sizes, largest first, and in their own order if equal."""
    count = min(count, len(sizes))
    threshold = np.partition(sizes, -count)[-count]  # This spares a sort of millions of weights.
    candidates = np.flatnonzero((sizes >= threshold) & (sizes > 0))
    ranked = candidates[np.argsort(-sizes[candidates], kind="stable")]
    return ranked[:count].tolist()


def feature_name(model: Model, names: list[str] | None, feature: int) -> str:
    """Return a feature's name, made of its column and its transform, such as `age`, `sqrt(age)` or `age^2`."""
    scaler = model.pipeline.scaler
    # The features come in blocks, one for each transform.
    block, column = divmod(feature, scaler.used_columns)
    if names:
        name = names[column]
    elif scaler.used is None:
        name = str(column + 1)
    else:
        name = str(scaler.used[column])

    transform = scaler.transforms[block] if scaler.transforms else "1"
    if transform == "1":
        return name
    if transform.isalpha():
        return f"{transform}({name})"
    return f"{name}^{transform}"
