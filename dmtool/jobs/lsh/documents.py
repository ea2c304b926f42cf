"""Where a record has its text, its id, its vector and its priority, and how those are taken from a batch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.features.pictures import BYTES, FINGERPRINT, PIXELS, PictureSource, picture_field
from dmtool.features.roles import find_column
from dmtool.io import Batch, Request, Schema, Strings
from dmtool.io.columns import LIST, MISSING, OBJECT, Column
from dmtool.io.fields import Field
from dmtool.io.formats.lines import ID_COLUMN, TEXT_COLUMN
from dmtool.io.schema import NUMBERS
from dmtool.jobs.lsh.priorities import priorities_by_field, priorities_by_length
from dmtool.jobs.lsh.settings import BY_SHARD, Settings
from dmtool.jobs.lsh.tfidf.cells import tidy_cells

# The documents of an index bring their own priorities, in this column.
PRIORITY_COLUMN = -1
# This many of a text field's first values are looked at, to see whether it really holds vectors.
SAMPLED_VALUES = 20
# Lists of numbers count as vectors only if they are this long on average, since shorter ones may be prices or versions.
# Both numbers are rules of thumb.
MIN_VECTOR_LENGTH = 3


class Documents(NamedTuple):
    """The good records of a batch.

    Attributes:
        texts: Each record's text, which is empty for a vector that has none.
        ids: Each record's id. An empty one stands for the record's position.
        priorities: Each record's priority for --keep, or None if the first is preferred. A record whose priority is NaN
            is never a keeper.
    """

    texts: Strings
    ids: Strings
    priorities: Array | None


@dataclass(frozen=True)
class RecordFields:
    """Which parts of the records of one schema are read, and as what.

    Attributes:
        settings: The settings that chose them.
        texts: The fields that are joined into the text.
        ids: The fields that are joined into the id.
        vector: The field that holds the vector, or that `source` makes it from, if one does.
        source: What makes the vectors, if the records hold pictures.
        size: The size that --keep goes by, such as `pixels`, if it is one that the source measures.
        priority: The field that --keep goes by, if any.
        numbers: The columns that together are the vector, as all those of an array are.
    """

    settings: Settings
    texts: list[Field] = field(default_factory=list)
    ids: list[Field] = field(default_factory=list)
    vector: Field | None = None
    source: PictureSource | None = None
    size: str = ""
    priority: Field | None = None
    numbers: range = range(0)

    @classmethod
    def find(cls, schema: Schema, settings: Settings) -> "RecordFields":
        """Find the fields that the settings name or imply, and refuse a schema that lacks any."""
        if schema.format.is_array:
            return cls._of_array(schema, settings)
        if not schema.format.is_table:
            return cls._of_plain_text(schema, settings)
        if not schema.width:  # The file has no records, and so shows no fields.
            return cls(settings)
        if picture := compared_pictures(schema, settings):
            return cls._of_pictures(schema, settings, picture)
        return cls(
            settings,
            ids=_id_fields(schema, settings),
            texts=_text_fields(schema, settings),
            vector=_vector_field(schema, settings),
            priority=_priority_field(schema, settings),
        )

    @classmethod
    def to_read_again(cls, schema: Schema, settings: Settings) -> "RecordFields":
        """Find the fields for a second reading, which needs no priorities.

        Vectors then have a text only if --text-field names one.
        """
        # New settings choose their banding again, which takes a millisecond. So they are made only if they differ.
        if settings.keep != "first":
            settings = replace(settings, keep="first")
        return cls.find(schema, settings)

    @classmethod
    def _of_array(cls, schema: Schema, settings: Settings) -> "RecordFields":
        """Present an array as records that have a vector and nothing else."""
        source = schema.source
        require(not settings.reads_text, f"{source} holds vectors, which cannot be compared with text")
        require(settings.keep == "first", f"--keep {settings.keep}: {source} has no text and no fields")
        require(set(schema.types) == {NUMBERS}, f"{source}: expected rows of numbers")
        return cls(settings, numbers=range(schema.width))

    @classmethod
    def _of_pictures(cls, schema: Schema, settings: Settings, picture: Field) -> "RecordFields":
        """Present pictures as a source of vectors. --keep may go by their sizes, unless a field has that name."""
        require(
            not settings.reads_text,
            f"{schema.source} holds pictures, which cannot be compared with text",
        )
        has_texts = bool(settings.text_field) and not schema.format.holds_pictures
        size = ""
        if settings.keep == "longest" and not has_texts:
            size = BYTES
        elif settings.keep_field.lower() in (PIXELS, BYTES) and not schema.named(settings.keep_field):
            size = settings.keep_field.lower()
        return cls(
            settings,
            ids=_id_fields(schema, settings),
            texts=_text_fields(schema, settings) if has_texts else [],
            vector=picture,
            source=FINGERPRINT,
            size=size,
            priority=None if size else _priority_field(schema, settings),
        )

    @classmethod
    def _of_plain_text(cls, schema: Schema, settings: Settings) -> "RecordFields":
        """Present lines or whole files, whose readers give a text and perhaps an id in fixed columns."""
        source = schema.source
        require(
            settings.reads_text,
            f"{source} holds no vectors or pictures: it is read as text, without fields",
        )
        require(not settings.keep_field, f"--keep {settings.keep}: {source} has no fields")
        ids = [] if settings.id_field == BY_SHARD else [Field("id", ID_COLUMN)]
        return cls(settings, texts=[Field("text", TEXT_COLUMN)], ids=ids)

    @property
    def roles(self) -> dict[int, str]:
        """The role of each column that is read, as the summary names it. Of a column's roles, the last one counts."""
        roles = dict.fromkeys(self.numbers, "feature")
        if self.priority:
            roles[self.priority.column] = "priority"
        if self.vector:
            roles[self.vector.column] = self.compared_role
        roles |= {id_field.column: "id" for id_field in self.ids}
        roles |= {text_field.column: "text" for text_field in self.texts}
        return roles

    @property
    def compared_role(self) -> str:
        """What messages call the part of a record that is compared."""
        if self.source:
            return self.source.role
        return "text" if self.settings.reads_text else "vector"

    @property
    def request(self) -> Request:
        """What a split must decode."""
        columns = [column for column in self.roles if column not in self.numbers]
        return Request(numbers=self.numbers, columns=columns)

    def documents_in(self, batch: Batch, sizes: Mapping[str, Array] | None = None) -> Documents:
        """Reject the batch's records that lack a field, drop all the bad ones, and return the rest.

        `sizes` are what the source of vectors has measured of each record.
        """
        settings = self.settings
        is_id_named = bool(settings.id_field)
        texts = [self._text_in(batch, text_field) for text_field in self.texts]
        ids = [id_field.texts(batch, numbers_are_text=True, is_needed=is_id_named) for id_field in self.ids]
        if is_id_named and ids and batch.schema.format.has_keyed_records:
            batch.reject(ids[0].lengths == 0, f"the field {settings.id_field!r} is missing")
        priorities = self._given_priorities(batch)
        if self.size and sizes:
            priorities = -sizes[self.size] if settings.keep.startswith("min") else sizes[self.size]

        # The columns above still have the bad records, so the marks are taken before the batch drops those.
        is_good = batch.is_good
        batch.drop_bad()
        joined_texts = _joined(texts, "\n", len(is_good))[is_good]
        joined_ids = _joined(ids, ",", len(is_good))[is_good]
        if priorities is not None:
            priorities = priorities[is_good]
        elif settings.keep != "first":
            priorities = priorities_by_length(joined_texts)
        return Documents(joined_texts, joined_ids, priorities)

    def refuse_vectors_as_text(self, batch: Batch) -> None:
        """Refuse a --text-field that holds vectors, whose digits would be made into shingles."""
        if not self.settings.text_field:
            return
        for text_field in self.texts:
            require(
                not _holds_vectors(text_field.column_in(batch)),
                f"{batch.schema.source}: {text_field.name!r} holds vectors, not text; "
                f"give {self.settings.flag_for('vector')} {text_field.name}",
            )

    def _text_in(self, batch: Batch, text_field: Field) -> Strings:
        if self.settings.preset != "records":
            return text_field.texts(batch, numbers_are_text=bool(self.settings.embed))
        # Records often have numbers and gaps. But a nested path that is missing may well be misspelt.
        return tidy_cells(text_field.texts(batch, numbers_are_text=True, is_needed=bool(text_field.keys)))

    def _given_priorities(self, batch: Batch) -> Array | None:
        """Return the priorities that the records themselves hold, if they do."""
        if self.priority:
            return priorities_by_field(
                batch, self.priority, is_highest_best=self.settings.keep.startswith("max")
            )
        if PRIORITY_COLUMN in batch.columns:
            return batch.columns[PRIORITY_COLUMN].numbers()
        return None


def compared_pictures(schema: Schema, settings: Settings) -> Field | None:
    """Return the field of pictures, if those are what is compared.

    Raises:
        InputError: If a table has both pictures and a `text`, and the user has named neither. Going by the captions
            would drop different pictures, and going by the pictures would drop different texts.
    """
    picture_flag = settings.flag_for("picture")
    if schema.format.holds_pictures or settings.picture_field:
        return picture_field(schema, settings.picture_field, picture_flag)
    if settings.vector_field or settings.text_field or settings.embed:
        return None
    pictures = picture_field(schema, None, picture_flag)
    if pictures is not None and settings.reads_text and schema.named("text"):
        raise InputError(
            f"{schema.source} has both texts and pictures; "
            f"give {settings.flag_for('text')} text or {picture_flag} {pictures.name}"
        )
    return pictures


def _id_fields(schema: Schema, settings: Settings) -> list[Field]:
    """Return the fields that --id-field names, or else any column that is headed `id`."""
    flag = settings.flag_for("id")
    if settings.id_field == BY_SHARD:
        return []
    if settings.id_field:
        return Field.find_all(schema, settings.id_field, flag)
    column = find_column(schema, None, flag, usual_names=["id"])
    return [] if column is None else [Field("id", column)]


def _text_fields(schema: Schema, settings: Settings) -> list[Field]:
    """Return the fields that --text-field names, or else `text`. Vectors need a text only for --keep longest."""
    if not settings.reads_text and not settings.text_field and settings.keep != "longest":
        return []
    fields = Field.find_all(schema, settings.text_field or "text", settings.flag_for("text"))
    # Many chats share one long system prompt, which would make them all alike.
    return [replace(text_field, skips_system_turns=True) for text_field in fields]


def _vector_field(schema: Schema, settings: Settings) -> Field | None:
    if settings.reads_text:
        return None
    flag = settings.flag_for("vector")
    require(
        settings.vector_field,
        f"{schema.source}: {flag} names the field that holds its vectors, "
        f"or {settings.flag_for('picture')} its pictures",
    )
    fields = Field.find_all(schema, settings.vector_field or "", flag)
    require(len(fields) == 1, f"{flag}: expected one field")
    return fields[0]


def _priority_field(schema: Schema, settings: Settings) -> Field | None:
    if not settings.keep_field:
        return None
    fields = Field.find_all(schema, settings.keep_field, "--keep")
    require(len(fields) == 1, f"--keep {settings.keep}: expected one field")
    return fields[0]


def _joined(columns: list[Strings], separator: str, count: int) -> Strings:
    """Join each of `count` records' values in these columns, of which there may be none."""
    return Strings.separated(columns, separator) if columns else Strings.empty(count)


def _holds_vectors(column: Column) -> bool:
    """Return whether a column's first values are flat lists of finite numbers, some of which have fractions.

    Lists of whole numbers alone do not count, since they may be the numbers of tokens.
    """
    sample = column[np.flatnonzero(column.kinds() != MISSING)[:SAMPLED_VALUES]]
    if not len(sample) or OBJECT in sample.kinds():
        return False
    _, items = sample.items()
    if np.isin(items.kinds(), (LIST, OBJECT)).any():
        return False
    numbers = items.numbers()
    if len(numbers) < MIN_VECTOR_LENGTH * len(sample) or not np.isfinite(numbers).all():
        return False
    return bool((numbers % 1).any())
