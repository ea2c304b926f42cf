"""A trained model: all that prediction needs, and the layout of its file."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.features.encoder import Encoder
from dmtool.features.matrices import AnyRows
from dmtool.features.pipeline import Pipeline
from dmtool.features.roles import ColumnRoles
from dmtool.features.scaler import Scaler
from dmtool.jobs.svm.calibration import Calibration
from dmtool.jobs.svm.feature_space import FeatureSpace
from dmtool.jobs.svm.kernels import row_scores
from dmtool.jobs.svm.linalg import DenseOrSparse, is_dense
from dmtool.jobs.svm.maps import Fourier, Nystroem
from dmtool.jobs.svm.one_vs_rest import best_classes
from dmtool.jobs.svm.tasks import Classification, Multilabel, Regression, Task
from dmtool.kernels.jit import read_only
from dmtool.store import Contents, Kind, SavedModel


def _migrate_from_version_1(contents: Contents) -> None:
    """Add the fields `schema` and `is_sparse`, which version 1 lacks.

    In place of a schema it has the columns' names. Its model is sparse exactly if it has the array `used`.
    """
    fields = contents.fields
    names = fields.pop("columns")
    fields["schema"] = ColumnRoles.of_features(fields["dimensions"], names).saved() if names else None
    fields["is_sparse"] = "used" in contents.arrays


def _migrate_from_version_2(contents: Contents) -> None:
    """Add the `task`. Every model of version 2 is a classifier, and has only its `classes`."""
    contents.fields["task"] = Classification(contents.fields.pop("classes")).saved()
    # It labels by the highest score, and does not know which of two classes was the rarer.
    contents.fields.update(positive_class=None, threshold=None)


@dataclass(frozen=True, repr=False)
class Model(SavedModel):
    """A trained model. A row's scores are its features × `weights` + `bias`.

    Attributes:
        pipeline: Turns the input's columns into scaled features.
        map: The kernel's feature map, which follows the pipeline, or None for a linear model.
        weights: Shape (features, scorers). The task says what each scorer stands for.
        bias: Shape (scorers,).
        task: What it predicts.
        calibration: Turns scores into probabilities. Regression has none, nor has a model of format version 1.
        label_type: NumPy's name for the labels' type, if they were given as numbers or truth values.
        positive_class: Of two classes, the one that a threshold is for. A model before format version 3 has none.
        threshold: The probability from which a row gets that class, or in a multi-label model each label. Without
            one, the highest score decides.
    """

    KIND = Kind("svm", 3, migrations={1: _migrate_from_version_1, 2: _migrate_from_version_2})

    pipeline: Pipeline
    map: Nystroem | Fourier | None
    weights: Array
    bias: Array
    task: Task
    calibration: Calibration | None = None
    label_type: str | None = None
    positive_class: int | None = None
    threshold: float | None = None

    @classmethod
    def from_weights(
        cls,
        pipeline: Pipeline,
        space: FeatureSpace,
        solved_weights: Array,
        task: Task,
        calibration: Calibration | None,
    ) -> Self:
        """Make a model of a solver's weights, which have a row for each scorer, with its bias last."""
        weights = solved_weights[:, :-1].T
        bias = solved_weights[:, -1].astype(np.float32)
        feature_map = space.map
        if isinstance(feature_map, Nystroem) and feature_map.whitening is not None:
            # Whitening is linear, so it is folded into the weights, and prediction does without it.
            weights = feature_map.whitening @ weights
            feature_map = replace(feature_map, whitening=None)
        # This makes a copy, since the solver's weights may lie in the scratch folder.
        weights = np.array(weights, np.float32, order=_weight_order(space))
        return cls(pipeline, feature_map, weights, bias, task, calibration)

    def __repr__(self) -> str:
        kernel = "linear" if self.map is None else "rbf"
        dimensions = self.pipeline.scaler.dimensions
        return (
            f"<svm model: {self.task.name}, {kernel}, {dimensions:,} features, {len(self.classes):,} classes>"
        )

    @property
    def classes(self) -> list[str]:
        """The labels, as training spelled them. Regression has none."""
        return self.task.classes

    @property
    def space(self) -> FeatureSpace:
        """The features that the weights belong to."""
        return FeatureSpace(self.pipeline.scaler, self.map)

    def scores(self, rows: AnyRows) -> Array:
        """Return the scores of rows that are encoded but not yet scaled, with the shape (rows, scorers)."""
        if not self.space.is_sparse:
            return self.space.apply(rows) @ self.weights + self.bias

        # A compiled loop multiplies the sparse rows, so that prediction need not wait for SciPy to be imported.
        scaled = self.pipeline.scaler.to_sparse_float32(rows)
        matrix = (read_only(scaled.values), read_only(scaled.indices), read_only(scaled.offsets))
        all_rows = np.arange(len(rows))
        products = np.empty((len(self.bias), len(rows)), np.float32)
        for scorer in range(len(self.bias)):
            row_scores(*matrix, all_rows, read_only(self.weights[:, scorer]), products[scorer])
        return products.T + self.bias

    def decisions_for(self, rows: AnyRows) -> Array:
        """Return what `decide` makes of the rows' scores."""
        return self.decide(self.scores(rows))

    def probabilities_for(self, rows: AnyRows) -> Array:
        """Return the rows' probabilities, with the shape (rows, classes)."""
        return self.task.probabilities(self.require_calibration(), self.scores(rows))

    def decide(self, scores: Array) -> Array:
        """Return the number of each row's class, or whether it has each of several labels, or its number."""
        if isinstance(self.task, Regression):
            return self.task.numbers(scores)
        if self.threshold is None:
            return best_classes(scores)
        is_reached = self.task.probabilities(self.require_calibration(), scores) >= self.threshold
        if self.positive_class is None:
            return is_reached
        return np.where(is_reached[:, self.positive_class], self.positive_class, 1 - self.positive_class)

    @property
    def threshold_score(self) -> float:
        """The threshold as a score. Above it, a row gets the second of two classes, or a label of several."""
        assert self.threshold is not None
        calibration = self.require_calibration()
        with np.errstate(divide="ignore"):
            log_odds = np.log(self.threshold) - np.log1p(-self.threshold)
        if self.positive_class == 0:
            log_odds = -log_odds
        first_offset, second_offset = calibration.offsets
        return float((log_odds + first_offset - second_offset) / calibration.slope)

    def with_threshold(self, threshold: float) -> Self:
        """Return the model with another threshold. In an older model of two classes, it is for the second."""
        require(0 <= threshold <= 1, "--threshold is a probability, and must be from 0 to 1")
        if isinstance(self.task, Multilabel):
            return replace(self, threshold=float(threshold))
        require(len(self.classes) == 2, "--threshold needs a model of two classes, or a multi-label one")
        require(self.calibration, "this model is older than --threshold; train it again")
        positive_class = 1 if self.positive_class is None else self.positive_class
        return replace(self, positive_class=positive_class, threshold=float(threshold))

    def with_likeliest_labels(self) -> Self:
        """Return a classifier with the same probabilities, whose highest score is that of the likeliest class."""
        calibration = self.require_calibration()
        shifts = calibration.offsets / calibration.slope
        if len(self.bias) == 1:  # Two classes share one score.
            shifts = np.diff(shifts)
        centred = Calibration(calibration.slope, np.zeros_like(calibration.offsets))
        return replace(self, bias=(self.bias + shifts).astype(np.float32), calibration=centred)

    def typed_classes(self) -> Array:
        """Return the classes as an array of the type that training's labels had."""
        names = np.array(self.classes)
        if self.label_type == "bool":
            return np.strings.lower(names) == "true"  # NumPy spells it with a capital, and Arrow without.
        return names.astype(self.label_type or str)

    def require_calibration(self) -> Calibration:
        """Return the calibration, and refuse a model that has none."""
        require(self.task.has_classes, "a model for regression gives no probabilities")
        if self.calibration is None:
            raise InputError("this model is older than --probabilities; train it again")
        return self.calibration

    def to_contents(self) -> Contents:
        """Return what the model's file holds."""
        roles = self.pipeline.roles
        scaler = self.pipeline.scaler
        contents = Contents(
            {
                "task": self.task.saved(),
                "schema": roles.saved() if roles else None,
                "dimensions": scaler.dimensions,
                "transforms": scaler.transforms,
                "first_index": scaler.first_index,
                "label_type": self.label_type,
                "positive_class": self.positive_class,
                "threshold": self.threshold,
                "is_sparse": scaler.is_sparse,
            }
        )
        contents.add_arrays(weights=self.weights, bias=self.bias)
        _add_scaler_arrays(contents, scaler)
        if self.pipeline.encoder:
            contents.fields["encoding"], encoder_arrays = self.pipeline.encoder.saved()
            contents.add_arrays(**encoder_arrays)
        if self.calibration:
            contents.fields["slope"] = self.calibration.slope
            contents.add_arrays(offsets=self.calibration.offsets)
        if self.map:
            _add_map(contents, self.map)
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        """Rebuild a model from what its file holds."""
        fields = contents.fields
        arrays = contents.arrays
        roles = ColumnRoles.of_saved(fields["schema"]) if fields["schema"] else None
        encoder = Encoder.of_saved(fields["encoding"], arrays) if "encoding" in fields else None
        calibration = Calibration(fields["slope"], arrays["offsets"]) if "slope" in fields else None
        scaler = _read_scaler(contents)
        space = FeatureSpace(scaler, _read_map(contents, scaler.width))

        # The compiled loops check no bounds, so a file whose shapes disagree must never reach them.
        task = Task.of_saved(fields["task"])
        scorers = task.scorer_count
        weights_fit = arrays["weights"].shape == (space.width, scorers) and arrays["bias"].shape == (scorers,)
        scaler_fits = all(len(arrays[name]) in (0, scaler.width) for name in ("shift", "scale"))
        if not (weights_fit and scaler_fits):
            raise ValueError("its arrays do not fit together")

        return cls(
            Pipeline(roles, encoder, scaler),
            space.map,
            np.asarray(arrays["weights"], np.float32, order=_weight_order(space)),
            arrays["bias"],
            task,
            calibration,
            fields["label_type"],
            fields["positive_class"],
            fields["threshold"],
        )


def _weight_order(space: FeatureSpace) -> Literal["C", "F"]:
    """Return the weights' layout. Sparse rows are scored one scorer at a time, which needs contiguous columns."""
    return "F" if space.is_sparse else "C"


def _add_scaler_arrays(contents: Contents, scaler: Scaler) -> None:
    """Add an absent shift or scale as an empty array, and the used indices only if some are unused."""
    contents.add_arrays(
        shift=np.zeros(0) if scaler.shift is None else scaler.shift,
        scale=np.zeros(0) if scaler.scale is None else scaler.scale,
        used=None if isinstance(scaler.used, range) else scaler.used,
    )


def _read_scaler(contents: Contents) -> Scaler:
    """Rebuild the scaler from the file's fields, and from what `_add_scaler_arrays` added."""
    fields = contents.fields
    arrays = contents.arrays
    first_index = fields["first_index"]
    used: Array | range | None = arrays.get("used")
    if used is None and fields["is_sparse"]:
        # A sparse model that uses every index does not list them.
        used = range(first_index, first_index + fields["dimensions"])
    return Scaler(
        fields["dimensions"],
        shift=arrays["shift"] if len(arrays["shift"]) else None,
        scale=arrays["scale"] if len(arrays["scale"]) else None,
        multiplies=True,  # The saved scale holds factors, and not divisors.
        transforms=tuple(fields["transforms"]),
        used=used,
        first_index=first_index,
    )


def _add_map(contents: Contents, feature_map: Nystroem | Fourier) -> None:
    """Add a feature map. Sparse landmarks are saved as the three arrays of their CSR matrix."""
    if isinstance(feature_map, Fourier):
        contents.add_arrays(frequencies=feature_map.frequencies, phases=feature_map.phases)
        return
    contents.fields["gamma"] = feature_map.gamma
    contents.add_arrays(norms=feature_map.squared_norms, projection=feature_map.projection)
    landmarks = feature_map.landmarks
    if is_dense(landmarks):
        contents.add_arrays(landmarks=landmarks)
    else:
        contents.add_arrays(data=landmarks.data, indices=landmarks.indices, indptr=landmarks.indptr)


def _read_map(contents: Contents, scaled_width: int) -> Nystroem | Fourier | None:
    """Return the file's feature map, whose kind shows in which arrays there are."""
    arrays = contents.arrays
    if "phases" in arrays:
        return Fourier(arrays["frequencies"], arrays["phases"])
    if "gamma" not in contents.fields:
        return None

    landmarks: DenseOrSparse
    if "landmarks" in arrays:
        landmarks = arrays["landmarks"]
    else:
        from scipy.sparse import csr_array  # SciPy is slow to import.

        parts = (arrays["data"], arrays["indices"], arrays["indptr"])
        landmarks = csr_array(parts, shape=(scaled_width, len(arrays["norms"])))
        landmarks.check_format()
        landmarks = landmarks.sorted_indices()  # `dense_product` relies on their order.
    return Nystroem(contents.fields["gamma"], landmarks, arrays["norms"], projection=arrays.get("projection"))
