"""Centres, with what they remember of how rows are read, scaled and compared, and the files that hold them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self, get_args

from dmtool.engine import Array, Engine, Matrix
from dmtool.features.dataset import Dataset
from dmtool.features.encoder import Encoder
from dmtool.features.pipeline import Pipeline
from dmtool.features.read import Examples, read_dense_numbers
from dmtool.features.roles import ColumnRoles
from dmtool.features.scaler import Scaler
from dmtool.io import Input
from dmtool.io.formats.npy import npy_bytes
from dmtool.io.schema import TEXTS
from dmtool.io.sources import blaming_input
from dmtool.jobs.kmeans.settings import Metric
from dmtool.options import Options
from dmtool.store import Contents, Kind, SavedModel, is_model_file, npy_with_trailer, read_trailer
from dmtool.transform_names import transform_names

# An .npy of centres may carry the rest of its model in a trailer of this kind.
TRAILER_KIND = Kind("kmeans centres", 2)

# The names that a table of centres gives its columns when the features have none.
_PLACEHOLDER_NAME = re.compile(r"center(_\d+)?")

# What the name of an encoded feature has, as in "plan=pro" or "age is missing".
_MARK_OF_ENCODING = re.compile(r"=| is missing$")

# JSON Lines starts each centre with these fields. A feature with such a name is written with a prefix.
_LEADING_FIELDS = ("cluster", "center")
_PREFIXED_FIELDS = {f"input_{name}": name for name in _LEADING_FIELDS}


@dataclass(frozen=True, repr=False)
class Model(SavedModel):
    """Centres, and all that it takes to assign new rows to them.

    Attributes:
        coordinates: The centres after any transforms or topics, but not scaled, with a row of float64 for each. A
            model's file has them under the name "centres". Without either, they are the same as `centres`.
        pipeline: How the training rows became features, and how those were scaled after any transforms.
        metric: How rows were compared. It is None for bare centres, which do not say how they were fitted.
        transforms: The names of the transforms that `transform_numbers` applies before the scaling.
        means: With transforms, each cluster's mean row in the input's own units.
        topics: The words × components array that texts are projected onto, if they are.
    """

    # From version 2 on, there may be a source of vectors, transforms or topics. Version 1 needs no change.
    KIND = Kind("kmeans", 2)

    coordinates: Array
    pipeline: Pipeline
    metric: Metric | None
    transforms: tuple[str, ...] = ()
    means: Array | None = None
    topics: Array | None = None

    @classmethod
    def of_bare_centres(cls, centres: Array, names: Sequence[str] | None = None) -> Self:
        """Return the model of a k × d array, of which at most the columns' names are known."""
        dimensions = centres.shape[1]
        roles = ColumnRoles.of_features(dimensions, names) if names else None
        return cls(centres, Pipeline(roles, encoder=None, scaler=Scaler(dimensions)), metric=None)

    @classmethod
    def read(cls, engine: Engine, source: Input) -> Self:
        """Read a saved model, or centres in any dense format of vectors."""
        paths = () if callable(source) else source
        if len(paths) == 1 and is_model_file(paths[0]):
            return cls.load(paths[0])

        table = read_dense_numbers(engine, Examples(source, Options()))
        assert isinstance(table.matrix, Matrix)
        assert table.reading is not None
        centres = table.matrix.load().astype(float)
        schema = table.reading.schema
        with blaming_input(schema.source):
            contents = read_trailer(TRAILER_KIND, schema.about, "the file of centres")
            if contents is not None:
                contents.arrays.setdefault("centres", centres)
                return cls.from_contents(contents)
        return cls.of_bare_centres(centres, _feature_names_in(table, schema.names or (), centres.shape[1]))

    def __repr__(self) -> str:
        features = self.pipeline.scaler.dimensions
        return f"<kmeans model: {self.k:,} centres, {features:,} features, {self.metric or 'euclidean'}>"

    @property
    def k(self) -> int:
        """The number of centres."""
        return len(self.coordinates)

    @cached_property
    def centres(self) -> Array:
        """A k × d array of float64, in the input's own units. For text, each centre has a weight for each word."""
        if self.means is not None:
            return self.means
        return self.coordinates if self.topics is None else self.coordinates @ self.topics.T

    @property
    def names(self) -> list[str] | None:
        """The names of the features, if the training table had a header or has text."""
        encoder = self.pipeline.encoder
        if encoder is not None and TEXTS in encoder.kinds:
            return self.pipeline.column_names
        return self.pipeline.feature_names

    @property
    def is_plain(self) -> bool:
        """Whether the centres' numbers are all that `assign` needs."""
        is_scaled = self.pipeline.scaler.scale is not None
        return not (
            is_scaled
            or self.transforms
            or self.metric == "cosine"
            or self.pipeline.needs_table
            or self.pipeline.embedding
        )

    @property
    def has_lost_encoder(self) -> bool:
        """Whether some features are named like `plan=pro`, but the encoder that made them was not saved."""
        if self.pipeline.encoder is not None:
            return False
        return any(_MARK_OF_ENCODING.search(name) for name in self.names or ())

    def to_npy(self) -> bytes:
        """Return an .npy file of the centres. If they alone do not say enough, a trailer has the rest."""
        is_zero_based = self.pipeline.scaler.first_index == 0
        has_decimal_comma = self.pipeline.roles is not None and self.pipeline.roles.decimal == ","
        if self.is_plain and not (is_zero_based or has_decimal_comma or self._chooses_columns()):
            return npy_bytes(self.centres)
        contents = self.to_contents()
        if self.centres is self.coordinates:  # The array before the trailer holds them already.
            del contents.arrays["centres"]
        return npy_with_trailer(TRAILER_KIND, self.centres, contents)

    def to_contents(self) -> Contents:
        roles = self.pipeline.roles
        encoder = self.pipeline.encoder
        scaler = self.pipeline.scaler
        encoder_fields, encoder_arrays = (None, {}) if encoder is None else encoder.saved()
        contents = Contents(
            {
                "metric": self.metric or "euclidean",
                "first_index": scaler.first_index,
                "transforms": self.transforms,
                "encoding": encoder_fields,
                "schema": None if roles is None else roles.saved(),
            }
        )
        contents.add_arrays(
            centres=self.coordinates, **encoder_arrays, shift=scaler.shift, scale=scaler.scale
        )
        contents.add_arrays(means=self.means, topics=self.topics)
        return contents

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        fields = contents.fields
        arrays = contents.arrays
        centres = arrays["centres"]
        shift = arrays.get("shift")
        scale = arrays.get("scale")
        topics = arrays.get("topics")
        has_sound_topics = topics is None or (topics.shape[1:] == centres.shape[1:] and scale is None)
        # A model has either no scaling, or both a shift and a scale for every column.
        scaling_shapes = [part.shape for part in (shift, scale) if part is not None]
        has_sound_scaling = scaling_shapes in ([], [centres.shape[1:], centres.shape[1:]])
        if (
            centres.ndim != 2
            or not (has_sound_scaling and has_sound_topics)
            or fields["metric"] not in get_args(Metric)
        ):
            raise ValueError("its parts do not fit together")

        roles = ColumnRoles.of_saved(fields["schema"]) if fields["schema"] else None
        encoder = Encoder.of_saved(fields["encoding"], arrays) if fields["encoding"] else None
        width = centres.shape[1] if topics is None else len(topics)
        pipeline = Pipeline(roles, encoder, Scaler(width, shift, scale, first_index=fields["first_index"]))
        transforms = transform_names(",".join(fields.get("transforms", ())))
        return cls(centres, pipeline, fields["metric"], transforms, arrays.get("means"), topics)

    def _chooses_columns(self) -> bool:
        """Return whether new rows are matched by name, or only some of their columns are features."""
        roles = self.pipeline.roles
        if roles is None:
            return False
        takes_all_columns = roles.features in ([], list(range(roles.width)))
        return bool(roles.header) or not takes_all_columns


def _feature_names_in(table: Dataset, header: Sequence[str], dimensions: int) -> Sequence[str] | None:
    """Return the features' names in a table of centres, or None if it has only placeholders."""
    names = table.roles.names if table.roles else None
    # Centres that were written as JSON Lines have their named features after the leading fields.
    leading = len(_LEADING_FIELDS)
    if tuple(header[:leading]) == _LEADING_FIELDS and len(header) == leading + dimensions:
        names = tuple(_PREFIXED_FIELDS.get(name, name) for name in header[leading:])
    if not names or all(_PLACEHOLDER_NAME.fullmatch(name) for name in names):
        return None
    return names
