"""Labelled rows, dense or sparse."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.engine import Engine, Matrix, SparseMatrix
from dmtool.errors import InputError, require
from dmtool.io import Columns, Input, Selection, StringTable
from dmtool.io.labels import read_labels
from dmtool.io.schema import MAX_COLUMNS
from dmtool.io.vectors import AnyMatrix, Vectors, read_any_vectors
from dmtool.jobs.svm.scaling import Scaling
from dmtool.options import Options


@dataclass(frozen=True)
class Examples:
    rows: Input
    options: Options
    labels: Input | None = None  # If they stand apart.
    labels_name: str | None = None

    def read(self, engine: Engine) -> Vectors[AnyMatrix]:
        return self._read(engine, replace(Columns.of(self.options), is_labelled=True))

    def read_for(
        self, engine: Engine, schema: Selection | None, scaling: Scaling, is_labelled: bool | None
    ) -> Vectors[AnyMatrix]:
        """For a model with this schema and scaling."""
        dimensions = scaling.dimensions
        # LIBSVM's rows have no columns to be matched by.
        known = (
            schema
            if schema and schema.features
            else Selection.of_features(min(dimensions, MAX_COLUMNS), None)
        )
        columns = replace(
            Columns.of(self.options), is_labelled=is_labelled, known=known, first_index=scaling.first_index
        )
        vectors = self._read(engine, columns)
        if isinstance(vectors.matrix, SparseMatrix) and schema and schema.format != "libsvm":
            require(
                vectors.matrix.indices.load().min(initial=1) > 0,
                "the model was trained on a table, whose columns count from 1, but the input has index 0",
            )
        width = vectors.matrix.dimensions if isinstance(vectors.matrix, Matrix) else vectors.matrix.width
        # A LIBSVM file does not state its width, so the matrix that it came from may be wider.
        is_wider = (
            isinstance(vectors.matrix, SparseMatrix) and known is not schema and (width or 0) > dimensions
        )
        if width not in (None, dimensions) and not (is_wider and schema and schema.format == "libsvm"):
            label = "" if vectors.labels is None or self.labels else " beside its label"
            raise InputError(f"the input has {width} dimensions{label}, but the model has {dimensions}")
        return vectors

    def _read(self, engine: Engine, columns: Columns) -> Vectors[AnyMatrix]:
        if self.labels:
            require(not columns.label, "give --labels or --label-column, not both")
            columns = replace(
                columns, is_labelled=False, ignored=(self.labels_name,) if self.labels_name else ()
            )
        vectors = read_any_vectors(engine, self.rows, self.options, columns)
        if self.labels is None:
            return vectors
        records = len(vectors.matrix) + len(vectors.dropped)
        labels = read_labels(engine, self.labels, self.options, records)[
            np.delete(np.arange(records), vectors.dropped)
        ]
        return replace(vectors, labels=StringTable.of(engine, [labels.store(engine.scratch)]))
