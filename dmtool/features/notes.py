"""Tells the user what became of a table's columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from dmtool.engine import Array
from dmtool.errors import Doubt
from dmtool.features.derived import POINT, VALUE, WORD
from dmtool.features.encoder import Encoder
from dmtool.features.kinds import number_features, term_features
from dmtool.features.roles import ColumnRoles
from dmtool.features.text.vocabulary import CHARACTER_NGRAMS, WORD_PAIRS, TextVocabulary
from dmtool.io import Schema
from dmtool.io.schema import DATES, IDS, column_name
from dmtool.wording import abridged

MAX_LISTED_COLUMNS = 8

# A few new rows may well all have new categories or gaps, so a note needs more such cells than this.
FEW_UNSEEN_CELLS = 10

_ADDED_TERMS = {WORD_PAIRS: "pairs of words", CHARACTER_NGRAMS: "pairs of words and runs of characters"}


@dataclass(frozen=True)
class Surprises:
    """How some rows differ from those that an encoder was fitted to.

    Attributes:
        unseen: For each feature column, the number of cells with a category or a code that training never saw.
        gaps: For each feature column, the number of its gaps.
    """

    unseen: Array
    gaps: Array

    def __add__(self, other: "Surprises") -> "Surprises":
        return Surprises(self.unseen + other.unseen, self.gaps + other.gaps)


def encoded_roles(roles: ColumnRoles, encoder: Encoder) -> dict[int, str]:
    """Return each column's role for the summary, now that the encoder has shown which are text or unused."""
    by_column = roles.by_column()
    for column, vocabulary in zip(_term_columns(roles, encoder), encoder.vocabularies, strict=True):
        if not len(vocabulary):
            by_column[column] = "unused"
        else:
            by_column[column] = "text" if isinstance(vocabulary, TextVocabulary) else "feature"
    return by_column


def _is_index(schema: Schema, column: int) -> bool:
    """Return whether Arrow has made a column of a pandas index without a name, which the user never saw as one."""
    return bool(schema.names and schema.names[column].startswith("__index_level_"))


def notes_on_left_out(schema: Schema, roles: ColumnRoles, uses_dates: bool) -> list[str]:
    """Return notes on the ids and the dates that are no features by default."""
    by_column = roles.by_column()
    left_out = [
        column
        for column in range(schema.width)
        if by_column.get(column) in (None, "id")
        and column not in schema.blank
        and not _is_index(schema, column)
    ]
    ids = [column for column in left_out if column == roles.id or schema.types[column] == IDS]
    dates = [column for column in left_out if schema.types[column] == DATES and column not in ids]

    notes: list[str] = []
    if dates:
        hint = (
            " To be features, they must show their year and month, as 2024-01-31 does." if uses_dates else ""
        )
        notes.append(Doubt(f"Left out as dates: {_names(schema, dates)}.{hint}"))
    if ids:
        notes.append(f"Left out as ids: {_names(schema, ids)}.")
    return notes


def notes_on_fitting(schema: Schema, roles: ColumnRoles, encoder: Encoder) -> list[str]:
    """Return notes on the feature columns that gave nothing, and on those that were not read as they may seem to be."""
    by_column = encoded_roles(roles, encoder)
    seldom_repeated = [column for column in _term_columns(roles, encoder) if by_column[column] == "unused"]
    numbers = [roles.features[feature] for feature in number_features(encoder.kinds)]
    codes = [numbers[derived.number] for derived in encoder.derived if derived.part == VALUE]
    curves = [numbers[derived.number] for derived in encoder.derived if derived.part == POINT]
    mixed = [numbers[derived.number] for derived in encoder.derived if derived.part == WORD]
    filled = [numbers[number] for number in encoder.flagged if numbers[number] not in mixed]

    notes: list[str] = []
    if seldom_repeated:
        notes.append(
            Doubt(
                f"Left out, since their values seldom repeat: {_names(schema, seldom_repeated)}. "
                "--text-column uses a column's words."
            )
        )
    if codes:
        notes.append(f"Numbers act as categories, since that predicts better: {_names(schema, codes)}.")
    if curves:
        notes.append(f"Numbers follow a curve, since that predicts better: {_names(schema, curves)}.")
    notes += _notes_on_ngrams(schema, roles, encoder)
    if mixed:
        notes.append(
            Doubt(
                f"Words among numbers or dates were read as gaps, and as categories: {_names(schema, mixed)}."
            )
        )
    if filled:
        notes.append(note_on_filled_gaps([column_name(schema, column) for column in filled]))
    return notes


def _notes_on_ngrams(schema: Schema, roles: ColumnRoles, encoder: Encoder) -> list[str]:
    """Return notes on the columns of text that give more than their words."""
    encodings = {
        column: vocabulary.encoding
        for column, vocabulary in zip(_term_columns(roles, encoder), encoder.vocabularies, strict=True)
        if isinstance(vocabulary, TextVocabulary)
    }
    notes: list[str] = []
    for encoding, terms in _ADDED_TERMS.items():
        columns = [column for column in encodings if encodings[column] == encoding]
        if columns:
            notes.append(f"Text also gives {terms}, since that predicts better: {_names(schema, columns)}.")
    return notes


def note_on_filled_gaps(column_names: Sequence[str]) -> str:
    """Return the note that these columns of numbers had gaps."""
    return f"Gaps were filled with the median, and flagged: {abridged(column_names, MAX_LISTED_COLUMNS)}."


def notes_on_new_rows(
    schema: Schema, roles: ColumnRoles, encoder: Encoder, surprises: Surprises, row_count: int
) -> list[str]:
    """Return notes on the columns in which most cells have a category that training never saw, or all are empty."""
    many = max(row_count / 2, FEW_UNSEEN_CELLS)
    unseen_counts = zip(roles.features, surprises.unseen, strict=True)
    unseen = [column for column, count in unseen_counts if count > many]
    by_column = encoded_roles(roles, encoder)
    empty = [
        column
        for column, count in zip(roles.features, surprises.gaps, strict=True)
        if count == row_count > FEW_UNSEEN_CELLS and by_column[column] != "unused"
    ]

    notes: list[str] = []
    if unseen:
        notes.append(Doubt(f"Most values are ones that training never saw, in: {_names(schema, unseen)}."))
    if empty:
        notes.append(Doubt(f"The model uses columns that are empty in every row: {_names(schema, empty)}."))
    return notes


def _term_columns(roles: ColumnRoles, encoder: Encoder) -> list[int]:
    """Return the table's columns of categories and text, in the order of the encoder's vocabularies."""
    return [roles.features[feature] for feature in term_features(encoder.kinds)]


def _names(schema: Schema, columns: Sequence[int]) -> str:
    return abridged([column_name(schema, column) for column in columns], MAX_LISTED_COLUMNS)
