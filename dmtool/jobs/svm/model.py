"""A trained model: all that prediction needs, and its file."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.io import Selection, Table
from dmtool.io.models import model_bytes, read_model
from dmtool.jobs.svm.design import Features
from dmtool.jobs.svm.maps import Fourier, Nystroem
from dmtool.jobs.svm.scaling import Scaling

FORMAT_VERSION = 2
_CSR_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Model:
    features: Features
    weights: Array  # A column a class; with two classes, one column for the second.
    bias: Array
    classes: list[str]
    schema: Selection | None  # Of the training data.
    label_type: str | None = (
        None  # NumPy's name for it, if the labels were an array of numbers or truth values.
    )

    @classmethod
    def of(cls, features: Features, solved: Array, classes: list[str], schema: Selection | None) -> "Model":
        weights, map = solved[:, :-1].T, features.map
        if isinstance(map, Nystroem) and map.whitening is not None:
            weights, features = map.whitening @ weights, replace(features, map=replace(map, whitening=None))
        return cls(
            features,
            np.ascontiguousarray(weights, np.float32),
            solved[:, -1].astype(np.float32),
            classes,
            schema,
        )

    def scores(self, rows: Any) -> Array:
        return self.features.of(rows) @ self.weights + self.bias

    def plain_weights(self) -> tuple[Array, Array, Array]:
        """A linear model in the input's own scale: which features have weights, those weights, and the bias."""
        scaling = self.features.scaling
        weights = self.weights * scaling.scale[:, None]
        if scaling.used is None:
            return np.arange(len(weights)), weights, self.bias - scaling.shift @ weights
        blocks = scaling.dimensions * np.arange(max(len(scaling.transforms), 1))[:, None]
        return (blocks + scaling.used - scaling.first_index).reshape(-1), weights, self.bias.astype(float)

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
            "used": scaling.used,
        }
        if isinstance(map, Fourier):
            arrays |= {"frequencies": map.frequencies, "phases": map.phases}
        elif map:
            about["gamma"], arrays["norms"] = map.gamma, map.norms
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
            scaling = Scaling(
                about["dimensions"],
                tuple(about["transforms"]),
                arrays["shift"],
                arrays["scale"],
                arrays.get("used"),
                about["first_index"],
            )
            if "schema" in about:
                schema = about["schema"] and Selection.of_saved(about["schema"])
            else:  # Version 1 has only the features' names.
                schema = about["columns"] and Selection.of_features(scaling.dimensions, about["columns"])
            model = cls(
                Features(scaling, _map(about, arrays)),
                arrays["weights"],
                arrays["bias"],
                about["classes"],
                schema,
                about["label_type"],
            )
            scorers = len(model.classes) if len(model.classes) > 2 else 1
            inputs = scaling.dimensions if scaling.used is None else len(scaling.used)
            expected = (model.features.width, scorers), (scorers,), inputs * max(len(scaling.transforms), 1)
            if (model.weights.shape, model.bias.shape, len(scaling.scale)) != expected:
                raise ValueError("its arrays do not fit together")
        return model


def _map(about: dict[str, Any], arrays: dict[str, Array]) -> Nystroem | Fourier | None:
    if "phases" in arrays:
        return Fourier(arrays["frequencies"], arrays["phases"])
    if "gamma" not in about:
        return None
    if "landmarks" in arrays:
        return Nystroem(about["gamma"], arrays["landmarks"], arrays["norms"])
    from scipy.sparse import csr_array

    landmarks = csr_array(
        tuple(arrays[part] for part in _CSR_PARTS), shape=(len(arrays["scale"]), len(arrays["norms"]))
    )
    landmarks.check_format()
    return Nystroem(about["gamma"], landmarks, arrays["norms"])


def best_classes(scores: Array) -> Array:
    return scores.argmax(axis=1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(np.int64)
