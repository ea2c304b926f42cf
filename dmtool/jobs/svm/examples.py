"""Labelled rows, dense or sparse."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Engine, Matrix, SparseMatrix
from dmtool.errors import InputError, require
from dmtool.io import Columns, Input, StringTable
from dmtool.io.labels import read_labels
from dmtool.io.vectors import AnyMatrix, Vectors, read_any_vectors
from dmtool.jobs.svm.model import Model
from dmtool.options import Options


@dataclass(frozen=True)
class Examples:
    rows: Input | SparseMatrix
    options: Options
    labels: Input | None = None  # If they stand apart.

    def read(self, engine: Engine) -> Vectors[AnyMatrix]:
        return self._read(engine, replace(Columns.of(self.options), is_labelled=True))

    def read_for(self, engine: Engine, model: Model, is_labelled: bool | None) -> Vectors[AnyMatrix]:
        dimensions = model.features.scaling.dimensions
        vectors = self._read(
            engine,
            replace(
                Columns.of(self.options), is_labelled=is_labelled, dimensions=dimensions, names=model.columns
            ),
        )
        width = vectors.matrix.dimensions if isinstance(vectors.matrix, Matrix) else vectors.matrix.width
        if width not in (None, dimensions):
            label = "" if vectors.labels is None or self.labels else " beside its label"
            raise InputError(f"the input has {width} dimensions{label}, but the model has {dimensions}")
        return vectors

    def _read(self, engine: Engine, columns: Columns) -> Vectors[AnyMatrix]:
        if self.labels:
            require(not columns.label, "give --labels or --label-column, not both")
            columns = replace(columns, is_labelled=False)
        if isinstance(self.rows, SparseMatrix):
            require(
                not (columns.features or columns.id), "choose a sparse matrix's columns before passing it"
            )
            vectors = Vectors[AnyMatrix](self.rows, 0, np.empty(0, int))
        else:
            vectors = read_any_vectors(engine, self.rows, self.options, columns)
        if self.labels is None:
            return vectors
        records = len(vectors.matrix) + len(vectors.dropped)
        labels = read_labels(engine, self.labels, self.options, records)[
            np.delete(np.arange(records), vectors.dropped)
        ]
        return replace(vectors, labels=StringTable.of(engine, [labels.store(engine.scratch)]))
