"""A trained model: all that prediction needs, and its file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmtool.encoding import Encoding, columns_like
from dmtool.engine import Array, SparseRows
from dmtool.io import Columns, Selection, Table
from dmtool.io.models import model_bytes, read_model
from dmtool.jobs.svm.calibration import Calibration
from dmtool.jobs.svm.design import Features
from dmtool.jobs.svm.kernels import row_scores
from dmtool.jobs.svm.maps import Fourier, Nystroem
from dmtool.jobs.svm.scaling import Scaling
from dmtool.kernels.jit import read_only
from dmtool.options import Options

FORMAT_VERSION = 2
_CSR_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Inputs:
    """What new rows must be like."""

    schema: Selection | None
    encoding: Encoding | None
    scaling: Scaling

    def columns(self, options: Options) -> Columns:
        return replace(columns_like(options, self.schema, self.encoding), known=None)


@dataclass(frozen=True)
class Model:
    features: Features
    weights: Array  # A column a class; with two classes, one column for the second.
    bias: Array
    classes: list[str]
    schema: Selection | None  # Of the training data.
    encoding: Encoding | None = None
    calibration: Calibration | None = None
    label_type: str | None = (
        None  # NumPy's name for it, if the labels were an array of numbers or truth values.
    )

    @classmethod
    def of(
        cls, features: Features, solved: Array, classes: list[str], schema: Selection | None, encoding: Encoding | None,
        calibration: Calibration,
    ) -> "Model":  # fmt: skip
        weights, map = solved[:, :-1].T, features.map
        if isinstance(map, Nystroem) and map.whitening is not None:
            weights, features = map.whitening @ weights, replace(features, map=replace(map, whitening=None))
        weights = np.array(weights, np.float32, order="F" if features.is_sparse else "C")
        return cls(
            features, weights, solved[:, -1].astype(np.float32), classes, schema, encoding, calibration
        )

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.schema, self.encoding, self.features.scaling)

    def scores(self, rows: Array | SparseRows) -> Array:
        if not self.features.is_sparse:
            return self.features.of(rows) @ self.weights + self.bias
        scaled, scores = self.features.scaling.sparse(rows), np.empty((len(self.bias), len(rows)), np.float32)
        matrix = read_only(scaled.values), read_only(scaled.indices), read_only(scaled.offsets)
        for weights, own in zip(self.weights.T, scores, strict=True):
            row_scores(*matrix, np.arange(len(rows)), read_only(weights), own)
        return scores.T + self.bias

    def plain_weights(self) -> tuple[Array, Array, Array]:
        """A linear model in the input's own scale: which features have weights, those weights, and the bias."""
        scaling = self.features.scaling
        weights = self.weights * scaling.scale[:, None] if len(scaling.scale) else self.weights
        bias = self.bias - scaling.shift @ weights if len(scaling.shift) else self.bias.astype(float)
        if scaling.used is None:
            return np.arange(len(weights)), weights, bias
        blocks = scaling.dimensions * np.arange(max(len(scaling.transforms), 1))[:, None]
        return (blocks + np.asarray(scaling.used) - scaling.first_index).reshape(-1), weights, bias

    def weight_tables(self, bias_name: str) -> Iterator[Table]:
        """A line a feature, then the bias. Columns that sparse data never had get zeros."""
        (places, weights, bias), scaling = self.plain_weights(), self.features.scaling
        total = scaling.dimensions * max(len(scaling.transforms), 1)
        for start in range(0, total, 1 << 16):
            lines = np.zeros((min(1 << 16, total - start), len(bias)))
            used = slice(*places.searchsorted([start, start + len(lines)]))
            lines[places[used] - start] = weights[used]
            yield {"weights": lines}
        yield {bias_name: bias[None]}

    def to_bytes(self) -> bytes:
        scaling, map = self.features.scaling, self.features.map
        about: dict[str, Any] = {
            "classes": self.classes,
            "schema": self.schema and self.schema.saved(),
            "dimensions": scaling.dimensions,
        }
        about |= {
            "transforms": scaling.transforms,
            "first_index": scaling.first_index,
            "label_type": self.label_type,
        }
        arrays = {
            "weights": self.weights,
            "bias": self.bias,
            "shift": scaling.shift,
            "scale": scaling.scale,
            "used": None if isinstance(scaling.used, range) else scaling.used,
        }
        about["is_sparse"] = scaling.used is not None
        if self.encoding:
            about["encoding"], more = self.encoding.saved()
            arrays |= more
        if self.calibration:
            about["slope"], arrays["offsets"] = self.calibration.slope, self.calibration.offsets
        if isinstance(map, Fourier):
            arrays |= {"frequencies": map.frequencies, "phases": map.phases}
        elif map:
            about["gamma"], arrays["norms"], arrays["projection"] = map.gamma, map.norms, map.projection
            is_dense = isinstance(map.landmarks, np.ndarray)
            arrays |= (
                {"landmarks": map.landmarks}
                if is_dense
                else {part: getattr(map.landmarks, part) for part in _CSR_PARTS}
            )
        return model_bytes("svm", FORMAT_VERSION, about, arrays)

    @classmethod
    def load(cls, path: str) -> "Model":
        with read_model(path, "svm", FORMAT_VERSION) as (about, arrays):
            every = range(about["first_index"], about["first_index"] + about["dimensions"])
            scaling = Scaling(
                about["dimensions"],
                tuple(about["transforms"]),
                arrays["shift"],
                arrays["scale"],
                arrays.get("used", every if about.get("is_sparse") else None),
                about["first_index"],
            )
            if "schema" in about:
                schema = about["schema"] and Selection.of_saved(about["schema"])
            else:  # Version 1 has only the features' names.
                schema = about["columns"] and Selection.of_features(scaling.dimensions, about["columns"])
            features = Features(scaling, _map(about, arrays, scaling.width))
            model = cls(
                features,
                np.asarray(arrays["weights"], np.float32, order="F" if features.is_sparse else "C"),
                arrays["bias"],
                about["classes"],
                schema,
                Encoding.of_saved(about["encoding"], arrays) if "encoding" in about else None,
                Calibration(about["slope"], arrays["offsets"]) if "slope" in about else None,
                about["label_type"],
            )
            scorers = len(model.classes) if len(model.classes) > 2 else 1
            is_fit = (model.weights.shape, model.bias.shape) == ((features.width, scorers), (scorers,))
            if not (is_fit and {len(scaling.shift), len(scaling.scale)} <= {0, scaling.width}):
                raise ValueError("its arrays do not fit together")
        return model


def _map(about: dict[str, Any], arrays: dict[str, Array], width: int) -> Nystroem | Fourier | None:
    if "phases" in arrays:
        return Fourier(arrays["frequencies"], arrays["phases"])
    if "gamma" not in about:
        return None
    if "landmarks" in arrays:
        return Nystroem(
            about["gamma"], arrays["landmarks"], arrays["norms"], projection=arrays.get("projection")
        )
    from scipy.sparse import csr_array

    landmarks = csr_array(tuple(arrays[part] for part in _CSR_PARTS), shape=(width, len(arrays["norms"])))
    landmarks.check_format()
    return Nystroem(about["gamma"], landmarks, arrays["norms"])


def best_classes(scores: Array) -> Array:
    return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.int64)
