"""A linear model's weights for a reader: the heaviest ones by name, or all of them in the input's own scale."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dmtool.engine import Array
from dmtool.errors import require
from dmtool.io import Table
from dmtool.io.records import table_of
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.one_vs_rest import class_of_scorer

# The plain weights come in tables of this many lines. A sparse model may stand for billions, nearly all zeros.
LINES_PER_TABLE = 1 << 16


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
        can be compared with each other. `per_unit` is the same weight in the input's own scale.
    """
    _require_linear(model)
    require(top >= 1, "--top must be at least 1")
    scale = model.pipeline.scaler.scale
    column_names = _column_names(model)
    scorers = len(model.bias)

    lines = []
    for scorer in range(scorers):
        label = model.classes[class_of_scorer(scorer, scorers)]
        weights = model.weights[:, scorer]
        for feature in _largest(np.abs(weights), top):
            name = _feature_name(model, column_names, feature)
            per_unit = weights[feature] if scale is None else weights[feature] * scale[feature]
            lines.append(_NamedWeight(name, float(weights[feature]), label, float(per_unit)))
    return table_of(lines, "feature", "weight", "label", "per_unit")


def _require_linear(model: Model) -> None:
    require(model.map is None, "only a linear model has a weight for each feature")


def _largest(sizes: Array, count: int) -> list[int]:
    """Return the places of the `count` largest positive sizes, largest first, and in their own order if equal."""
    count = min(count, len(sizes))
    threshold = np.partition(sizes, -count)[-count]  # This spares a sort of millions of weights.
    candidates = np.flatnonzero((sizes >= threshold) & (sizes > 0))
    ranked = candidates[np.argsort(-sizes[candidates], kind="stable")]
    return ranked[:count].tolist()


def _column_names(model: Model) -> list[str] | None:
    """Return the names of the encoded columns, or None for vectors, whose columns go by their indices."""
    roles = model.pipeline.roles
    encoder = model.pipeline.encoder
    # Sparse rows have no feature columns, and a list column holds each row's whole vector under one name.
    if roles is None or not roles.features or roles.is_list:
        return None
    names = list(roles.names or (f"column {column + 1}" for column in roles.features))
    return encoder.feature_names(names) if encoder else names


def _feature_name(model: Model, column_names: list[str] | None, feature: int) -> str:
    """Return a feature's name, made of its column and its transform, such as `age`, `sqrt(age)` or `age^2`."""
    scaler = model.pipeline.scaler
    # The features come in blocks, one for each transform.
    block, column = divmod(feature, scaler.used_columns)
    if column_names:
        name = column_names[column]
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


@dataclass(frozen=True)
class PlainWeights:
    """A linear model with its shift and scale folded in, so that it applies to the transformed input as it is.

    Attributes:
        feature_count: The input's columns times the transforms. Each transform has a block of features.
        features: The ascending numbers, from 0, of the features that have weights. A sparse model has none for the
            indices that training never saw.
        weights: Shape (len(features), scorers).
        bias: Shape (scorers,).
    """

    feature_count: int
    features: Array
    weights: Array
    bias: Array

    @classmethod
    def of(cls, model: Model) -> "PlainWeights":
        """Fold a linear model's scaler into its weights."""
        _require_linear(model)
        scaler = model.pipeline.scaler
        weights = model.weights
        if scaler.scale is not None:
            weights = weights * scaler.scale[:, None]
        bias = model.bias.astype(float)
        if scaler.shift is not None:
            bias -= scaler.shift @ weights

        if scaler.used is None:
            features = np.arange(len(weights))
        else:
            block_starts = scaler.dimensions * np.arange(scaler.block_count)
            columns = np.asarray(scaler.used) - scaler.first_index
            features = (block_starts[:, None] + columns).reshape(-1)
        return cls(scaler.dimensions * scaler.block_count, features, weights, bias)

    def tables(self, bias_column: str) -> Iterator[Table]:
        """Yield a line for every feature, in the column `weights`, and last the bias, in the column given."""
        for start in range(0, self.feature_count, LINES_PER_TABLE):
            stop = min(start + LINES_PER_TABLE, self.feature_count)
            lines = np.zeros((stop - start, len(self.bias)))
            weighted = slice(*self.features.searchsorted([start, stop]))
            lines[self.features[weighted] - start] = self.weights[weighted]
            yield {"weights": lines}
        yield {bias_column: self.bias[None]}
