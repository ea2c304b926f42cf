"""A linear model in the input's own scale, as --weights writes it, so that it can be used without dmtool."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.features.encoder import Encoder
from dmtool.features.text.vocabulary import TextVocabulary
from dmtool.io import Strings, Table
from dmtool.jobs.svm.explain import feature_name, require_linear
from dmtool.jobs.svm.model import Model
from dmtool.jobs.svm.tasks import Classification

# The weights come in tables of about this many. A sparse model may stand for billions, nearly all zeros.
WEIGHTS_PER_TABLE = 1 << 18

# These name the lines that follow the features.
BIAS = "(bias)"
THRESHOLD = "(threshold)"


@dataclass(frozen=True)
class PlainWeights:
    """A linear model with its shifts and scales folded in, so that it applies to the transformed input as it is.

    Attributes:
        model: The model.
        feature_count: The input's columns times the transforms. Each transform has a block of features.
        features: The ascending numbers, from 0, of the features that have weights. A sparse model has none for the
            indices that training never saw.
        weights: Shape (len(features), scorers). In regression they give the prediction in the label's own unit.
        bias: Shape (scorers,).
    """

    model: Model
    feature_count: int
    features: Array
    weights: Array
    bias: Array

    @classmethod
    def of(cls, model: Model) -> "PlainWeights":
        """Fold a linear model's scaler into its weights."""
        require_linear(model)
        scaler = model.pipeline.scaler
        shift, scale = model.task.score_origin_and_unit
        weights = model.weights.astype(float) * scale
        if scaler.scale is not None:
            weights *= scaler.scale[:, None]
        bias = model.bias.astype(float) * scale + shift
        if scaler.shift is not None:
            bias -= scaler.shift @ weights

        if scaler.used is None:
            features = np.arange(len(weights))
        else:
            block_starts = scaler.dimensions * np.arange(scaler.block_count)
            columns = np.asarray(scaler.used) - scaler.first_index
            features = (block_starts[:, None] + columns).reshape(-1)
        return cls(model, scaler.dimensions * scaler.block_count, features, weights, bias)

    def tables(self, bias_column: str) -> Iterator[Table]:
        """Yield a line for every feature, in the column `weights`, and last the bias, in the column given."""
        for span in self._spans(self.feature_count):
            lines = np.zeros((span.stop - span.start, len(self.bias)))
            weighted = slice(*self.features.searchsorted([span.start, span.stop]))
            lines[self.features[weighted] - span.start] = self.weights[weighted]
            yield {"weights": lines}
        yield {bias_column: self.bias[None]}

    def named_tables(self) -> Iterator[Table]:
        """Yield a line for each feature that has weights, then the BIAS, and last the THRESHOLD of a model with one.

        Beside its name and its weights, a line has what else it takes to work out the feature from a table's cell.
        """
        model = self.model
        names = model.pipeline.column_names
        encoder = model.pipeline.encoder
        details = _feature_details(encoder) if encoder else {}
        for span in self._spans(len(self.weights)):
            features = np.arange(span.start, span.stop)
            feature_names = [feature_name(model, names, feature) for feature in features.tolist()]
            # The transforms of a column share its details.
            columns = features % model.pipeline.scaler.used_columns
            span_details = {name: values[columns] for name, values in details.items()}
            yield {**self._lines(feature_names, self.weights[span]), **span_details}

        last_lines = {BIAS: self.bias}
        if model.threshold is not None:
            last_lines[THRESHOLD] = np.full(len(self.bias), model.threshold_score)
        last_weights = np.array(list(last_lines.values()))
        no_details = dict.fromkeys(details, np.zeros(len(last_lines)))
        yield {**self._lines(list(last_lines), last_weights), **no_details}

    def _lines(self, names: list[str], weights: Array) -> Table:
        """Return some features' names and weights. The class that a weight speaks for heads it, or stands beside it."""
        task = self.model.task
        table: dict[str, Any] = {"feature": Strings.of(names)}
        if not task.has_classes:
            table["weight"] = weights[:, 0]
        elif isinstance(task, Classification) and task.scorer_count == 1:
            table["weight"] = weights[:, 0]
            table["label"] = Strings.of(task.scorer_names * len(names))
        else:
            table |= {
                f"weight_{label}": column for label, column in zip(task.scorer_names, weights.T, strict=True)
            }
        return table

    def _spans(self, line_count: int) -> Iterator[slice]:
        step = max(WEIGHTS_PER_TABLE // len(self.bias), 1)
        for start in range(0, line_count, step):
            yield slice(start, min(start + step, line_count))


def _feature_details(encoder: Encoder) -> dict[str, Array]:
    """Return each feature's `fill` if any is a number, and its `idf` if any is a term of text. The others have 0."""
    details = {}
    if encoder.number_count:
        details["fill"] = np.pad(encoder.fills.astype(float), (0, encoder.width - encoder.number_count))
    idf = np.zeros(encoder.width)
    # The vocabularies' features follow the numbers and the flags of their gaps.
    start = encoder.number_count + len(encoder.flagged)
    for vocabulary in encoder.vocabularies:
        if isinstance(vocabulary, TextVocabulary):
            idf[start : start + len(vocabulary)] = np.concatenate([block.idf for block in vocabulary.blocks])
        start += len(vocabulary)
    if idf.any():
        details["idf"] = idf
    return details
