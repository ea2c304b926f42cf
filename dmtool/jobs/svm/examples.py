"""Labelled rows, dense or sparse."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine.base import Engine
from dmtool.errors import InputError, require
from dmtool.formats.columns import Columns
from dmtool.formats.inputs import Inputs
from dmtool.formats.labels import read_labels
from dmtool.formats.vectors.read import AnyMatrix, Vectors, read_any_vectors
from dmtool.jobs.svm.model import Model
from dmtool.storage import Matrix


@dataclass(frozen=True)
class Examples:
    inputs: Inputs
    columns: Columns = Columns()  # noqa: RUF009
    labels: str | None = None  # A file of their own.

    def read(self, engine: Engine) -> Vectors[AnyMatrix]:
        return self._read(engine, replace(self.columns, is_labelled=True))

    def read_for(self, engine: Engine, model: Model, is_labelled: bool | None) -> Vectors[AnyMatrix]:
        dimensions = model.features.scaling.dimensions
        vectors = self._read(
            engine, replace(self.columns, is_labelled=is_labelled, dimensions=dimensions, names=model.columns)
        )
        if isinstance(vectors.matrix, Matrix) and vectors.matrix.dimensions != dimensions:
            label = "" if vectors.labels is None or self.labels else " beside its label"
            raise InputError(
                f"the input has {vectors.matrix.dimensions} dimensions{label}, but the model has {dimensions}"
            )
        return vectors

    def _read(self, engine: Engine, columns: Columns) -> Vectors[AnyMatrix]:
        if self.labels:
            require(not columns.label, "give --labels or --label-column, not both")
            columns = replace(columns, is_labelled=False)
        vectors = read_any_vectors(engine, self.inputs, columns)
        if self.labels is None:
            return vectors
        records = len(vectors.matrix) + len(vectors.dropped)
        labels = read_labels(self.labels, self.inputs, records, engine.scratch)
        return replace(vectors, labels=labels.select(np.delete(np.arange(records), vectors.dropped)))
