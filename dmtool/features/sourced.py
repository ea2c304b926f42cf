"""Reads a table whose features all come from a source of vectors: from its pictures, or from its texts' embeddings."""

from dataclasses import dataclass, replace

import numpy as np

from dmtool.errors import InputError, require
from dmtool.features.choice import ColumnChoice, assign_roles
from dmtool.features.embedding.source import Embedding
from dmtool.features.mappers import ColumnMapper, SideNumbers, StoredBatch, texts_in
from dmtool.features.matrices import largest_magnitude
from dmtool.features.pictures import APPEARANCE, PictureSource, picture_field
from dmtool.features.roles import ColumnRoles
from dmtool.io import Batch, Request, Schema, Strings
from dmtool.io.fields import Field
from dmtool.io.schema import LABEL_NAMES, NUMBERS, PICTURES, TEXTS, VECTORS

LARGEST_IN_UNIT_VECTOR = 1.0


def picture_roles(schema: Schema, choice: ColumnChoice) -> ColumnRoles | None:
    """Return the roles of a table whose features are made from its pictures, or None if they are not."""
    known = choice.known
    if not _reads_pictures(schema, choice):
        return None
    require(
        not (choice.features or choice.text),
        "pictures are the only features; leave out --columns and --text-column",
    )
    require(
        known is None or known.source == APPEARANCE,
        f"{schema.source} holds pictures, but the model, or the file before it, has other features",
    )
    name = choice.picture
    if known and not name and (column_name := _known_name(schema, known, known.features[0])):
        name = ".".join([column_name, *known.keys])
    field = picture_field(schema, name, "--picture-column")
    if field is None:
        raise InputError(f"{schema.source} has no pictures, which are the features; see --picture-column")

    # Columns are matched by their names alone, so a model of a folder also takes a table, and the reverse.
    is_labelled = bool(choice.is_labelled)
    label = choice.label or (_known_name(schema, known, known.label) if known and is_labelled else None)
    require(
        label or not is_labelled or schema.named(*LABEL_NAMES),
        f"{schema.source}: the pictures have no labels; put each class in a folder of its own, or give --label-column",
    )
    id_name = choice.id or (_known_name(schema, known, known.id) if known else None)
    choice = replace(
        choice, features=field.name, id=id_name, label=label, is_labelled=is_labelled, known=None
    )
    return replace(assign_roles(schema, choice), is_list=True, source=APPEARANCE)


def embedded_roles(
    schema: Schema, choice: ColumnChoice, roles: ColumnRoles, embedding: Embedding
) -> ColumnRoles:
    """Narrow a table's roles down to the columns of text that are embedded, which then give all the features."""
    require(not choice.picture, "give --embed or --picture-column, not both")
    require(not schema.format.is_array, f"{schema.source} has no text to embed")
    texts = choice.text_columns(schema)
    require(
        not (texts and choice.features) or set(texts) == set(roles.features),
        "with --embed, the texts are the only features; leave out --columns",
    )
    if not texts and not (choice.features or choice.known):
        texts = _evident_texts(schema, roles.features)
    texts = texts or roles.features
    require(
        any(schema.types[column] not in (VECTORS, PICTURES) for column in texts),
        f"{schema.source} has no text to embed",
    )
    return replace(roles, features=texts, is_list=False, source=embedding)


def _evident_texts(schema: Schema, features: list[int]) -> list[int]:
    """Return the columns to embed if the user names none: all if they are all text, or else one named `text`."""
    types = {schema.types[column] for column in features}
    if types == {TEXTS} or (len(features) == 1 and types != {NUMBERS}):
        return features
    named = [column for column in schema.named("text") if column in features]
    require(named, f"{schema.source}: --embed needs --text-column, to name the text")
    return named


def _reads_pictures(schema: Schema, choice: ColumnChoice) -> bool:
    """Return whether pictures are the features. A table's are by default, unless it has ready vectors too."""
    if choice.picture or schema.format.holds_pictures:
        return True
    if choice.known:
        return choice.known.source == APPEARANCE
    return PICTURES in schema.types and VECTORS not in schema.types and not (choice.features or choice.text)


def _known_name(schema: Schema, known: ColumnRoles, column: int | None) -> str | None:
    """Return the name of one of the known table's columns, if this table has a column of that name."""
    if column is None or not known.header or not schema.named(known.header[column]):
        return None
    return known.header[column]


@dataclass(frozen=True)
class SourceMapper(ColumnMapper):
    """Reads the columns from which the roles' source makes the features."""

    def request(self) -> Request:
        return Request(columns=[*self.roles.features, *self.side_columns])

    def map(self, batch: Batch) -> StoredBatch:
        side = self.check_side_columns(batch)
        if isinstance(self.roles.source, PictureSource):
            return self._describe_pictures(batch, side, self.roles.source)
        return self._store_texts(batch, side)

    def _store_texts(self, batch: Batch, side: SideNumbers) -> StoredBatch:
        """Keep each record's joined text, which is embedded once all have been read."""
        columns = [texts_in(batch, column) for column in self.roles.features]
        texts = Strings.separated(columns, "\n")[batch.is_good]
        batch.numbers = np.empty((len(batch), 0), np.float32)
        batch.stored = None
        stored = self.store_good_records(batch, LARGEST_IN_UNIT_VECTOR, side)
        return replace(stored, texts=texts.store(self.scratch))

    def _describe_pictures(self, batch: Batch, side: SideNumbers, source: PictureSource) -> StoredBatch:
        """Make each record's features of its picture. A record that has none is bad."""
        (column,) = self.roles.features
        field = Field((batch.schema.names or ())[column], column, self.roles.keys)
        made = source.vectors(self.scratch, batch, field)
        batch.reject(made.is_missing, f"the {source.role} is missing")
        batch.numbers = made.vectors
        return self.store_good_records(batch, largest_magnitude(made.vectors), side)
