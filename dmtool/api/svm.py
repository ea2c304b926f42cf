"""Support vector machines. Rows are paths, an array or a SciPy sparse matrix."""

import os
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import scipy.linalg  # Loaded before the engine starts, which then holds its BLAS to one thread too.
import scipy.sparse
from numpy.typing import ArrayLike

from dmtool.api.calls import Call, Options, Path, Paths, calling, paths_in
from dmtool.errors import require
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
    return training.model


def tune(
    rows: Rows, labels: Labels = None, settings: Settings = Settings(), options: Options = Options(),
    *, c: Sequence[float] = (), gamma: Sequence[float] = (), folds: int = 5,
) -> tuning.Best:  # fmt: skip
    with calling(options, rows) as call:
        return tuning.tune(TrainingSet(call.engine, _read(call, rows, labels), settings), c, gamma, folds)[1]


def predict(model: Model, rows: Rows, options: Options = Options()) -> Array:
    """Integers if all the classes are, and else strings."""
    classes = np.array(model.classes)
    with suppress(ValueError, OverflowError):
        classes = classes.astype(np.int64)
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
    array = np.asarray(labels)
    if array.dtype == object:
        array = np.where(array == None, "", array).astype(str)  # noqa: E711
    return call.saved(array)
