"""Chooses a mapper for each layout of file in an input, and holds later files to the columns of the first."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Scratch
from dmtool.errors import InputError, require
from dmtool.features.cells import COLUMNS_HINT, column_kinds
from dmtool.features.choice import ColumnChoice, assign_roles
from dmtool.features.dates import DateForm, date_forms
from dmtool.features.embedding.source import Embedding
from dmtool.features.encoder import Encoder
from dmtool.features.label_cells import LabelKind
from dmtool.features.label_check import check_first_column, refuse_id_as_label
from dmtool.features.mappers import (
    StoredBatch,
    TableMapper,
    VectorMapper,
    map_libsvm,
    map_scipy_rows,
    map_scipy_rows_to_dense,
    vector_cells,
)
from dmtool.features.roles import ColumnRoles, guessed_id_columns
from dmtool.features.sourced import SourceMapper, embedded_roles, picture_roles
from dmtool.features.terms import FEW_CATEGORIES
from dmtool.io import Mapper, Request, Schema, Split, by_batch
from dmtool.io.schema import CATEGORIES, DATES, MAX_COLUMNS, NUMBERS, TEXTS, TYPE_NAMES, quoted_column
from dmtool.io.times import DateOrder


@dataclass(frozen=True)
class ReadPlan:
    """How an input is to be read.

    Attributes:
        choice: The columns that the user names, and those that a model knows.
        encoder: A model's encoder, by which a table is read.
        embedding: What makes all the features, from a table's texts, if anything does.
        fits_encoder: Whether to fit an encoder to a table. With neither, a table must hold numbers alone.
        is_measured: Whether labels will show what each column is worth. Dates are then features, words may stand among
            numbers, and ids are checked. Without labels, any of these could swamp the other columns.
        fills_arrays: Whether a NaN in an array, such as an .npy, is a gap to fill. Otherwise it is a bad record.
        text_heading: The name of a column of text. The line that has it is the header, and shows the separator.
        first_index: The sparse index that the first column of a SciPy matrix gets.
        is_dense: Whether sparse input is made dense.
        is_piece: Whether the input is one piece of a stream, all of whose pieces must be read alike.
        label_kind: What the labels are read as, or None if any are only passed over.
        kept_labels: The labels that look like gaps, but are classes.
    """

    choice: ColumnChoice
    encoder: Encoder | None = None
    embedding: Embedding | None = None
    fits_encoder: bool = False
    is_measured: bool = False
    fills_arrays: bool = True
    text_heading: str = ""
    first_index: int = 1
    is_dense: bool = False
    is_piece: bool = False
    label_kind: LabelKind | None = None
    kept_labels: Collection[str] = ()

    @property
    def takes_pictures(self) -> bool:
        """Whether features may be made from pictures. Only bare numbers, such as centres, are made dense."""
        return not (self.is_dense or self.embedding)


class Planner:
    """Plans the reading of one input. `scan` calls `mapper_for` with the first split of each schema.

    Attributes:
        roles: Those of the first file's columns, once it has been planned.
        dimensions: The first file's number of feature columns, or its vectors' length. It is 0 for LIBSVM's lines.
        kinds: How each feature column is encoded. It is empty if the input is not read as a table to encode.
        dates: For each feature column whose numbers are dates, how it writes them.
        categorical_features: The places among the first file's feature columns of those that --categorical names.
        kept_names: The names of the columns that are copied to the output.
    """

    def __init__(self, scratch: Scratch, plan: ReadPlan) -> None:
        self._scratch = scratch
        self._plan = plan
        # Unlike the plan's choice, this one comes to know the first file's roles, unless a model has given some.
        self._choice = plan.choice
        self.roles: ColumnRoles | None = None
        self.dimensions = 0
        self.kinds = ""
        self.dates: Mapping[int, DateForm] = {}
        self._time_order: DateOrder = ""
        self._mixed_features: Collection[int] = ()
        self.categorical_features: list[int] = []
        self.kept_names: list[str] = []

    def mapper_for(self, split: Split) -> Mapper[StoredBatch] | None:
        """Return the mapper for all the splits that have this one's schema, or None if they have no columns."""
        schema = split.schema
        if schema.format.is_sparse:
            require(
                not self._choice.names_any_column,
                f"{schema.source}: a sparse format has no columns to choose",
            )
            require(not self._plan.embedding, f"{schema.source} has no text to embed")
            known = self._choice.known
            require(not (known and known.source), f"{schema.source} has no pictures, which are the features")
            if schema.format.has_own_indices:
                return self._plan_libsvm(schema)
            return self._plan_scipy_matrix(schema)
        if not schema.width:
            return None
        if self._plan.takes_pictures and (roles := picture_roles(schema, self._choice)):
            return self._plan_source(split, roles)
        return self._plan_columns(split)

    def _plan_columns(self, split: Split) -> Mapper[StoredBatch]:
        """Plan a file whose features are its columns, or the lists in one of them."""
        schema = split.schema
        choice = self._choice
        forms = self._readable_dates(split)
        roles = assign_roles(schema, replace(choice, dates=tuple(forms)))
        require(
            not self._plan.is_measured or roles.weight not in roles.features,
            "--weight-column is no feature, and cannot be among --columns or --text-column",
        )
        label_kind = self._plan.label_kind
        if label_kind and not (choice.label or choice.known):
            refuse_id_as_label(schema, roles, choice)
            if label_kind == "class":
                check_first_column(split, roles)
        if self._plan.embedding:
            self._require_header_of_text(schema)
            return self._plan_source(split, embedded_roles(schema, choice, roles, self._plan.embedding))

        are_features_named = bool(self._plan.choice.features or self._plan.choice.known)
        takes_every_column = not (are_features_named or roles.is_list)
        if takes_every_column and self.roles:
            self._refuse_new_columns(schema, roles)
        kept = self._kept_columns(schema)
        time_order = self._order_of_times(split, roles)

        if roles.is_list:
            dimensions = _first_vector_length(split, roles)
        else:
            dimensions = len(roles.features)
            _require_distinct_names(schema, roles)
            self._settle_kinds(split, roles, forms)

        # Only a table that is to be encoded has a kind for each feature column. Any other must hold plain vectors.
        is_encoded = not roles.is_list and len(self.kinds) == dimensions
        self._settle_categorical(schema, roles, self.kinds if is_encoded else "")
        if is_encoded:
            table = TableMapper(
                self._scratch,
                roles,
                kept,
                takes_every_column,
                label_kind,
                self.kinds,
                self._dates_in(split, roles),
                self._mixed_features,
                self._ids_to_check(schema, roles),
                kept_labels=self._plan.kept_labels,
                time_order=time_order,
            )
            request = table.request(schema)
            mapper = by_batch(request, partial(table.map, request))
        else:
            if not roles.is_list:
                _require_numbers(schema, roles)
            vectors = VectorMapper(
                self._scratch,
                roles,
                kept,
                takes_every_column,
                label_kind,
                dimensions,
                self._plan.first_index,
                kept_labels=self._plan.kept_labels,
                time_order=time_order,
            )
            mapper = by_batch(vectors.request(), vectors.map)
        self._admit(schema, roles, dimensions)
        return mapper

    def _plan_source(self, split: Split, roles: ColumnRoles) -> Mapper[StoredBatch]:
        assert roles.source is not None
        schema = split.schema
        self._settle_categorical(schema, roles, kinds="")
        mapper = SourceMapper(
            self._scratch,
            roles,
            self._kept_columns(schema),
            takes_every_column=False,
            label_kind=self._plan.label_kind,
            kept_labels=self._plan.kept_labels,
            time_order=self._order_of_times(split, roles),
        )
        self._admit(schema, roles, roles.source.dimensions)
        return by_batch(mapper.request(), mapper.map)

    def _plan_libsvm(self, schema: Schema) -> Mapper[StoredBatch]:
        require(
            not self._plan.is_dense,
            f"{schema.source} is in LIBSVM's sparse format, but must be a dense table",
        )
        self._admit(schema, ColumnRoles([], label=0, format=schema.format.name), dimensions=0)
        return by_batch(
            Request(), partial(map_libsvm, self._scratch, self._plan.label_kind, self._plan.kept_labels)
        )

    def _plan_scipy_matrix(self, schema: Schema) -> Mapper[StoredBatch]:
        width = schema.sparse_width
        require(
            not self._choice.is_labelled,
            f"{schema.source}: a sparse matrix has no labels in it; give them with --labels",
        )
        if not self._plan.is_dense:
            self._admit(schema, ColumnRoles([], format=schema.format.name), width)
            return by_batch(Request(), partial(map_scipy_rows, self._scratch, self._plan.first_index))

        require(
            width <= MAX_COLUMNS, f"{schema.source}: {width:,} columns are over the limit of {MAX_COLUMNS:,}"
        )
        self._admit(schema, ColumnRoles.of_features(width), width)
        return by_batch(Request(), partial(map_scipy_rows_to_dense, self._scratch))

    def _readable_dates(self, split: Split) -> dict[int, DateForm]:
        """Return how the first file writes each column of dates that may be a feature."""
        schema = split.schema
        if not self._plan.is_measured or self.roles or DATES not in schema.types:
            return {}
        named = {*self._choice.text_columns(schema), *self._choice.categorical_columns(schema)}
        named.update(schema.named(*schema.index))
        columns = [
            column for column, kind in enumerate(schema.types) if kind == DATES and column not in named
        ]
        return date_forms(split, columns)

    def _dates_in(self, split: Split, roles: ColumnRoles) -> Mapping[int, DateForm]:
        """Return how this file writes each feature of dates: as it shows, or else as the model or the first file."""
        if self.roles is None and self._plan.encoder is None:
            return self.dates  # They come from this very file.
        # A piece that could overrule the model would leave the next to read 03/04/2024 the other way round.
        features = [
            feature
            for feature, form in self.dates.items()
            if form == "" or (form != "time of day" and not self._plan.is_piece)
        ]
        shown = date_forms(split, [roles.features[feature] for feature in features])
        forms = dict(self.dates)
        for feature in features:
            forms[feature] = _order_in(shown.get(roles.features[feature])) or forms[feature]
        return forms

    def _order_of_times(self, split: Split, roles: ColumnRoles) -> DateOrder:
        """Return the order of day and month in the column of times: as this file shows it, or else an earlier one."""
        if roles.time is not None and split.schema.types[roles.time : roles.time + 1] == DATES:
            shown = date_forms(split, [roles.time]).get(roles.time)
            self._time_order = _order_in(shown) or self._time_order
        return self._time_order

    def _ids_to_check(self, schema: Schema, roles: ColumnRoles) -> dict[str, int]:
        """Return the columns that only their names and first rows have shown to be ids, by their names."""
        choice = self._plan.choice
        # Text that is the only feature is read as text. Another feature beside it would end that.
        has_text_alone = TEXTS in self.kinds and not choice.text
        if not self._plan.is_measured or choice.features or has_text_alone or not schema.names:
            return {}
        # The default id is checked like any other. One that the user has named is not.
        taken = {column for column, role in roles.by_column().items() if role != "id" or choice.id}
        return {schema.names[column]: column for column in guessed_id_columns(schema) if column not in taken}

    def _settle_kinds(self, split: Split, roles: ColumnRoles, forms: Mapping[int, DateForm]) -> None:
        """Take the columns' kinds from the model's encoder, or else from the first file and its columns of dates."""
        schema = split.schema
        encoder = self._plan.encoder
        if encoder is not None:
            self._take_kinds_from_model(schema, roles, encoder)
            return
        may_encode = self._plan.fills_arrays or not schema.format.is_array
        if self._plan.fits_encoder and may_encode and not self.kinds:
            self._take_kinds_from_file(split, roles, forms)

    def _take_kinds_from_file(self, split: Split, roles: ColumnRoles, forms: Mapping[int, DateForm]) -> None:
        schema = split.schema
        text_columns = self._choice.text_columns(schema)
        categorical = set(self._choice.categorical_columns(schema))
        if not (text_columns or categorical):
            text_columns = _texts_beside_codes(split, roles.features)
        self.kinds = column_kinds(schema, roles.features, text_columns, categorical, forms)
        self.dates = {
            feature: forms[column] for feature, column in enumerate(roles.features) if column in forms
        }
        self._mixed_features = range(len(self.kinds)) if self._plan.is_measured else ()

    def _take_kinds_from_model(self, schema: Schema, roles: ColumnRoles, encoder: Encoder) -> None:
        if len(roles.features) != len(encoder.kinds):
            # Where each column gave one feature, the job's own check of the width has the better message.
            require(
                encoder.width == len(encoder.kinds),
                f"{schema.source} has {len(roles.features)} features, but the model has {len(encoder.kinds)}",
            )
            return

        self.kinds = encoder.kinds
        self.dates = encoder.dates
        self._mixed_features = encoder.mixed_features
        if self.kinds == TEXTS:
            self._require_header_of_text(schema)

    def _require_header_of_text(self, schema: Schema) -> None:
        """Refuse bare lines for a model of text alone, since a comma in one would pass for a separator."""
        is_bare = schema.format.cells_are_text and not schema.names
        if is_bare and self._plan.choice.known and self._plan.text_heading and not self._choice.features:
            raise InputError(
                f"{schema.source} needs a header that names the column {self._plan.text_heading!r}"
            )

    def _settle_categorical(self, schema: Schema, roles: ColumnRoles, kinds: str) -> None:
        """Note the features that --categorical names, and refuse a column that will not be encoded as categories."""
        if not self._choice.categorical:
            return
        feature_of = {column: feature for feature, column in enumerate(roles.features)}
        features = []
        for column in self._choice.categorical_columns(schema):
            where = f"--categorical: {quoted_column(schema, column)} of {schema.source}"
            require(column in feature_of, f"{where} is not among the features")
            require(kinds, f"{where} is read as part of a vector")
            require(kinds[feature_of[column]] == CATEGORIES, f"{where} does not hold categories in the model")
            features.append(feature_of[column])
        self.categorical_features = self.categorical_features or features

    def _refuse_new_columns(self, schema: Schema, roles: ColumnRoles) -> None:
        """Refuse a later file with a column that would have been a feature, had the first file had it."""
        if not schema.names:
            return
        used = roles.by_column()
        for column in assign_roles(schema, replace(self._choice, known=None)).features:
            require(
                column in used,
                f"{schema.source} has a column {schema.names[column]!r} that the files before it lack{COLUMNS_HINT}",
            )

    def _kept_columns(self, schema: Schema) -> list[int]:
        """Return this file's columns to copy to the output, in the order that the first file had them."""
        kept = self._choice.kept_columns(schema)
        self.kept_names = self.kept_names or list(kept)
        require(
            set(kept) == set(self.kept_names),
            f"--keep-columns: {schema.source} has other columns than the files before it",
        )
        return [kept[name] for name in self.kept_names]

    def _admit(self, schema: Schema, roles: ColumnRoles, dimensions: int) -> None:
        """Remember the first file's roles, and refuse a later file whose rows cannot stand beside its rows."""
        if self.roles is None:
            self.roles = roles
            self.dimensions = dimensions
            self._choice = replace(self._choice, known=self._choice.known or roles)

        name = schema.source
        first = self.roles
        require(
            bool(roles.features) == bool(first.features), f"{name}: sparse and dense files cannot be mixed"
        )
        require(
            dimensions == self.dimensions,
            f"{name} has {dimensions} dimensions, where the files before it have {self.dimensions}",
        )
        require(
            (roles.id is None) == (first.id is None) and (roles.label is None) == (first.label is None),
            f"{name} and the files before it do not all have an id or label column",
        )


def _order_in(form: DateForm | None) -> DateOrder:
    """Return the order of day and month that a column's form gives, if it gives any."""
    return "" if form is None or form == "time of day" else form


def _texts_beside_codes(split: Split, features: list[int]) -> list[int]:
    """Return the columns of text, if all the other features are codes that never repeat, and so give nothing."""
    types = split.schema.types
    texts = [column for column in features if types[column] == TEXTS]
    codes = [column for column in features if types[column] == CATEGORIES]
    if not (texts and codes) or len(texts) + len(codes) < len(features):
        return []
    batch = next(split.batches(Request(columns=codes)))
    never_repeat = all(len(np.unique(batch.texts(column).hashes())) == len(batch) for column in codes)
    return texts if never_repeat and len(batch) > FEW_CATEGORIES else []


def _first_vector_length(split: Split, roles: ColumnRoles) -> int:
    """Return the length of the first vector that is not empty."""
    for batch in split.batches(Request(columns=roles.features)):
        lengths = vector_cells(roles, batch).lengths
        if lengths.any():
            return int(lengths[lengths > 0][0])
    raise InputError(f"{split.schema.source}: the lists of its first rows are all empty")


def _require_distinct_names(schema: Schema, roles: ColumnRoles) -> None:
    """Only a text table's columns are read by their place, so in any other format the names must differ."""
    names = roles.names or ()
    require(
        schema.format.cells_are_text or len(set(names)) == len(names),
        f"{schema.source}: two columns have the same name",
    )


def _require_numbers(schema: Schema, roles: ColumnRoles) -> None:
    """Refuse a feature column of another type. In a text table, each bad cell is instead reported with its line."""
    first_partition = schema.width - schema.partitions
    for column in roles.features:
        is_parsed_from_text = schema.format.cells_are_text and column < first_partition
        if schema.types[column] != NUMBERS and not is_parsed_from_text:
            name = repr(schema.names[column]) if schema.names else column + 1
            raise InputError(
                f"{schema.source}: column {name} is of the type {TYPE_NAMES[schema.types[column]]}, "
                f"not real numbers{COLUMNS_HINT}"
            )
