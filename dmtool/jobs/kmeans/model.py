"""Saved centres, which remember how rows are read, scaled and compared."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dmtool.encoding import Encoding
from dmtool.engine import Array, Engine
from dmtool.errors import require_version
from dmtool.io import Columns, Input, Selection
from dmtool.io.formats.npy import npy_bytes
from dmtool.io.models import is_model, model_bytes, read_model
from dmtool.io.sources import reading
from dmtool.io.vectors import read_vectors
from dmtool.jobs.kmeans.rows import Space
from dmtool.options import Options

KIND, NPY_KIND, FORMAT_VERSION = "kmeans", "kmeans centres", 1


@dataclass(frozen=True)
class Model:
    centres: Array  # In the input's own units.
    space: Space | None = None  # Plain centres do not say.
    schema: Selection | None = None
    encoding: Encoding | None = None

    @property
    def names(self) -> list[str] | None:
        """Of the features, if the table had a header."""
        if not (names := self.schema and self.schema.names):
            return None
        return self.encoding.feature_names(names) if self.encoding else list(names)

    @property
    def is_plain(self) -> bool:
        """Whether its numbers are all that `assign` needs."""
        is_changed = self.space and (self.space.is_spherical or self.space.scale is not None)
        return not is_changed and (not self.encoding or self.encoding.is_plain)

    @property
    def has_lost_encoding(self) -> bool:
        return not self.encoding and any(re.search(r"=| is missing$", name) for name in self.names or ())

    def to_bytes(self) -> bytes:
        about, arrays = self._saved()
        return model_bytes(KIND, FORMAT_VERSION, about, {"centres": self.centres, **arrays})

    def to_npy(self) -> bytes:
        """A plain array; and after it all the rest as JSON, if there is more to say."""
        schema, is_zero_based = self.schema, self.space and not self.space.first_index
        has_columns = schema and (schema.header or schema.features not in ([], list(range(schema.width))))
        if self.is_plain and not (has_columns or is_zero_based):
            return npy_bytes(self.centres)
        about, arrays = self._saved()
        about["arrays"] = {name: [a.dtype.str, a.tolist()] for name, a in arrays.items() if a is not None}
        return npy_bytes(self.centres, {"kind": NPY_KIND, "format_version": FORMAT_VERSION, **about})

    @classmethod
    def read(cls, engine: Engine, given: Input) -> "Model":
        """From a model, or from centres in any format of vectors."""
        if not callable(given) and len(given) == 1 and is_model(given[0]):
            with read_model(given[0], KIND, FORMAT_VERSION) as (about, arrays):
                return cls._of_saved(arrays["centres"], about, arrays)
        found = read_vectors(engine, given, Options(), Columns())
        centres, names = found.matrix.load().astype(float), found.selection and found.selection.names
        assert found.reading
        with reading(found.reading.schema.source):
            about = json.loads(found.reading.schema.about or "{}")
            if about.get("kind") == NPY_KIND:
                require_version("the file of centres", about["format_version"], FORMAT_VERSION)
                arrays = {name: np.array(values, dtype) for name, (dtype, values) in about["arrays"].items()}
                return cls._of_saved(centres, about, arrays)
        if (header := found.reading.schema.names or ())[:2] == ("cluster", "center") and len(
            header
        ) == 2 + centres.shape[1]:
            names = tuple(
                re.sub(r"^input_(?=(cluster|center)$)", "", name) for name in header[2:]
            )  # As JSON Lines has them.
        is_named = names and not all(re.fullmatch(r"center(_\d+)?", name) for name in names)
        return cls(
            centres, None, Selection.of_features(centres.shape[1], names or None) if is_named else None
        )

    def _saved(self) -> tuple[dict[str, Any], dict[str, Array | None]]:
        space = self.space or Space()
        encoding, arrays = self.encoding.saved() if self.encoding else (None, {})
        about = {"metric": space.metric, "first_index": space.first_index, "encoding": encoding}
        return about | {"schema": self.schema and self.schema.saved()}, arrays | {
            "shift": space.shift,
            "scale": space.scale,
        }

    @classmethod
    def _of_saved(cls, centres: Array, about: Mapping[str, Any], arrays: Mapping[str, Array]) -> "Model":
        space = Space(about["metric"], arrays.get("shift"), arrays.get("scale"), about["first_index"])
        if space.to_points(centres).ndim != 2 or space.metric not in ("euclidean", "cosine"):
            raise ValueError("its parts do not fit together")
        schema = about["schema"] and Selection.of_saved(about["schema"])
        return cls(centres, space, schema, about["encoding"] and Encoding.of_saved(about["encoding"], arrays))
