"""Support vector machines. Rows are paths, an array or a SciPy sparse matrix."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg  # Loaded before the engine starts, which then holds its BLAS to one thread too.
import scipy.sparse
from numpy.typing import ArrayLike

from dmtool.api.calls import Call, Options, Path, Paths, calling, paths_in
from dmtool.errors import require
from dmtool.formats.columns import Columns
from dmtool.formats.labels import read_labels
from dmtool.formats.output import whole_file
from dmtool.formats.vectors.libsvm import SparseMatrix
from dmtool.formats.vectors.read import AnyMatrix, Vectors
from dmtool.jobs.svm import tune as tuning
from dmtool.jobs.svm.examples import Examples
from dmtool.jobs.svm.model import Model, best_classes
from dmtool.jobs.svm.predict import Accuracy, Prediction
from dmtool.jobs.svm.settings import Settings
from dmtool.jobs.svm.train import TrainingSet
from dmtool.storage import Array

__all__ = ["Model", "Settings", "load", "predict", "save", "score", "train", "tune"]

Rows = Paths | ArrayLike
Labels = Path | ArrayLike | None  # None where a file of rows has them.


def train(
    rows: Rows, labels: Labels = None, settings: Settings = Settings(), options: Options = Options()
) -> Model:
    with calling(options, rows) as call:
        training = TrainingSet(call.engine, _read(call, rows, labels), settings).train()
    if not training.convergence.converged:
        warnings.warn("training had not converged; raise epochs or lower c", RuntimeWarning, stacklevel=2)
    kind = (
        np.dtype(str) if labels is None or isinstance(labels, str | os.PathLike) else _as_array(labels).dtype
    )
    return replace(training.model, label_type=kind.name if kind.kind in "biuf" else None)


def tune(
    rows: Rows, labels: Labels = None, settings: Settings = Settings(), options: Options = Options(),
    *, c: Sequence[float] = (), gamma: Sequence[float] = (), folds: int = 5,
) -> tuning.Best:  # fmt: skip
    cs = list(map(float, c)) or ([settings.c] if settings.c else [])
    gammas = list(map(float, gamma)) or ([settings.gamma] if settings.gamma else [])
    with calling(options, rows) as call:
        return tuning.tune(TrainingSet(call.engine, _read(call, rows, labels), settings), cs, gammas, folds)[
            1
        ]


def predict(model: Model, rows: Rows, options: Options = Options()) -> Array:
    """Labels of the type that training had: strings, unless they were an array of numbers or truth values."""
    require(not options.skip_bad, "skip_bad would put the labels out of line with the rows")
    classes = np.array(model.classes)
    classes = classes == "True" if model.label_type == "bool" else classes.astype(model.label_type or str)
    with calling(options, rows) as call:
        batches = Prediction(call.engine, model, _read(call, rows, None, model, needs_labels=False)).batches()
        return np.concatenate([classes[best_classes(scores)] for _, scores in batches])


def score(model: Model, rows: Rows, labels: Labels = None, options: Options = Options()) -> Accuracy:
    with calling(options, rows) as call:
        return Prediction(call.engine, model, _read(call, rows, labels, model)).confusion().accuracy()


def save(model: Model, path: Path) -> None:
    with whole_file(os.fspath(path)) as file:
        model.save(file)


def load(path: Path) -> Model:
    return Model.load(os.fspath(path))


def _read(
    call: Call, rows: Any, labels: Labels, model: Model | None = None, needs_labels: bool = True
) -> Vectors[AnyMatrix]:
    require(
        labels is not None or paths_in(rows) or not needs_labels,
        "rows in memory need their labels beside them",
    )
    path = None if labels is None else _labels_file(call, labels)
    if scipy.sparse.issparse(rows):
        matrix = SparseMatrix.of(call.engine.scratch, rows)
        expected = model.features.scaling.dimensions if model else matrix.width
        require(
            matrix.width == expected, f"the data has {matrix.width} dimensions, but the model has {expected}"
        )
        require(call.columns == Columns(), "choose a sparse matrix's columns before passing it")
        found = (
            None if path is None else read_labels(path, call.inputs(path), len(matrix), call.engine.scratch)
        )
        return Vectors(matrix, None, None, found, 0, np.empty(0, int))
    examples = Examples(call.inputs(rows), call.columns, path)
    if model is None:
        return examples.read(call.engine)
    # A file to predict may have labels to spare. An array never has.
    return examples.read_for(call.engine, model, needs_labels or (None if paths_in(rows) else False))


def _labels_file(call: Call, labels: Labels) -> str:
    if isinstance(labels, str | os.PathLike):
        return os.fspath(labels)
    require(not isinstance(labels, Settings), "the labels come before the settings; write settings=...")
    return call.saved(_as_array(labels))


def _as_array(labels: Any) -> Array:
    array = np.asarray(labels)
    if array.dtype == object:  # As pandas has them. None is a gap.
        array = np.array(["" if label is None else label for label in array.reshape(-1).tolist()])
    return array.astype(str) if array.dtype == object else array
