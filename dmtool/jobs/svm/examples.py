"""Labelled rows, dense or sparse."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.encoding import Encoded, read_encoded
from dmtool.engine import Engine, Matrix, SparseMatrix
from dmtool.errors import InputError, require
from dmtool.io import Columns, Input, Selection, StringTable
from dmtool.io.labels import read_labels
from dmtool.io.schema import MAX_COLUMNS
from dmtool.io.vectors import AnyMatrix, Vectors
from dmtool.jobs.svm.model import Inputs
from dmtool.options import Options


@dataclass(frozen=True)
class Examples:
    rows: Input
    options: Options
    labels: Input | None = None  # If they stand apart.
    labels_name: str | None = None
    may_be_empty: bool = False

    def read(self, engine: Engine) -> Encoded:
        return self._read(engine, replace(Columns.of(self.options), is_labelled=True), None)

    def read_for(self, engine: Engine, inputs: Inputs, is_labelled: bool | None) -> Vectors[AnyMatrix]:
        schema, scaling, dimensions = inputs.schema, inputs.scaling, inputs.scaling.dimensions
        # LIBSVM's rows have no columns to be matched by.
        known = (
            schema
            if schema and schema.features
            else Selection.of_features(min(dimensions, MAX_COLUMNS), None)
        )
        columns = replace(
            inputs.columns(self.options),
            is_labelled=is_labelled,
            known=known,
            first_index=scaling.first_index,
        )
        encoded = self._read(engine, columns, inputs)
        vectors, is_plain = (
            encoded.vectors,
            not inputs.encoding or inputs.encoding.is_plain,
        )
        require(
            encoded.encoding or is_plain,
            "the model was trained on a table with categories, text or gaps, and needs one",
        )
        if isinstance(vectors.matrix, SparseMatrix) and schema and schema.format != "libsvm":
            require(
                vectors.matrix.first_index > 0,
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

    def _read(self, engine: Engine, columns: Columns, inputs: Inputs | None) -> Encoded:
        if self.labels:
            require(not columns.label, "give --labels or --label-column, not both")
            columns = replace(
                columns, is_labelled=False, ignored=(self.labels_name,) if self.labels_name else ()
            )
        known = inputs.encoding if inputs else None
        encoded = read_encoded(
            engine, self.rows, self.options, columns, known, inputs is None, self.may_be_empty
        )
        if self.labels is None:
            return encoded
        vectors = encoded.vectors
        records = len(vectors.matrix) + len(vectors.dropped)
        labels = read_labels(engine, self.labels, self.options, records)[
            np.delete(np.arange(records), vectors.dropped)
        ]
        return replace(
            encoded, vectors=replace(vectors, labels=StringTable.of(engine, [labels.store(engine.scratch)]))
        )
