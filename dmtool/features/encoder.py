"""The encoder: what was learnt of a table's columns, and the features that it makes of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dmtool.engine import Array, SparseRows, offsets_of
from dmtool.features.dates import DateForm, unit_of
from dmtool.features.derived import WORD, DerivedCategories
from dmtool.features.gaps import gap_feature_name
from dmtool.features.kinds import number_features, term_features, term_kinds
from dmtool.features.matrices import AnyRows
from dmtool.features.sparse_blocks import side_by_side
from dmtool.features.terms import Entries, Terms, Vocabulary
from dmtool.features.text.vocabulary import TextVocabulary
from dmtool.io import Strings
from dmtool.io.schema import NUMBERS, TEXTS

AnyVocabulary = Vocabulary | TextVocabulary


@dataclass(frozen=True)
class Encoder:
    """Turns a table's cells into features: the numbers, the flags of their gaps, the terms, and the derived categories.

    The features come in that order. `features/kinds.py` says how the columns are counted.

    Attributes:
        kinds: A letter for each feature column, which is NUMBERS, CATEGORIES or TEXTS.
        fills: For each column of numbers, the value that stands in for a gap.
        flagged: The places among the columns of numbers of those that had gaps in training.
        vocabularies: One for each column of categories or text.
        is_sparse: Whether the rows are sparse. Their indices then count from 1, as LIBSVM's do, and every row
            lists all the numbers, zeros too, so that a scaler can shift them.
        dates: For each feature column whose numbers are dates, how it writes them.
        derived: The categories that columns of numbers give.
        strengths: A factor for each feature, if measuring has chosen any. The scaler applies them, and is saved with
            them, so an encoder that was loaded has none.
    """

    kinds: str
    fills: Array
    flagged: Array
    vocabularies: Sequence[AnyVocabulary] = ()
    is_sparse: bool = False
    dates: Mapping[int, DateForm] = field(default_factory=dict)
    derived: Sequence[DerivedCategories] = ()
    strengths: Array | None = None

    @property
    def number_count(self) -> int:
        """The number of columns of numbers, which are the first features."""
        return len(self.fills)

    @property
    def width(self) -> int:
        """The number of features."""
        return self._first_term + sum(map(len, self.vocabularies)) + sum(map(len, self.derived))

    @property
    def mixed_features(self) -> list[int]:
        """The places among the feature columns of those that may have words among their numbers."""
        features = number_features(self.kinds)
        return [features[derived.number] for derived in self.derived if derived.part == WORD]

    @property
    def is_plain(self) -> bool:
        """Whether the features are just the columns of numbers."""
        return self.width == self.number_count

    @property
    def has_terms(self) -> bool:
        """Whether some features are categories or words."""
        return any(map(len, self.vocabularies))

    @property
    def has_only_words(self) -> bool:
        """Whether every feature is a term of a text."""
        return bool(self.word_mask().all())

    @property
    def _first_term(self) -> int:
        return self.number_count + len(self.flagged)

    def term_mask(self) -> Array:
        """Return a mark for each feature that is a category or a term of a text."""
        return np.arange(self.width) >= self._first_term

    def word_mask(self) -> Array:
        """Return a mark for each feature that is a term of a text."""
        is_word = np.zeros(self.width, bool)
        first_term = self._first_term
        for vocabulary in self.vocabularies:
            is_word[first_term : first_term + len(vocabulary)] = isinstance(vocabulary, TextVocabulary)
            first_term += len(vocabulary)
        return is_word

    def encode(self, numbers: Array, terms: Sequence[Any], words: Mapping[int, Terms]) -> AnyRows:
        """Return a batch's features.

        Args:
            numbers: Its numbers, with NaN for gaps and words.
            terms: For each other column, the `Terms` of its categories or the `Strings` of its text.
            words: The words among the numbers, by the place among those columns of any that has some.
        """
        is_gap = np.isnan(numbers)
        filled = np.where(is_gap, self.fills.astype(numbers.dtype), numbers)
        if self.is_plain:
            return filled

        gap_rows, flags = np.nonzero(is_gap[:, self.flagged])
        blocks: list[Entries | SparseRows] = [Entries.of_ones(gap_rows, flags)]
        blocks += [
            vocabulary.encode(cells) for vocabulary, cells in zip(self.vocabularies, terms, strict=True)
        ]
        blocks += [categories.encode(numbers, filled, words) for categories in self.derived]
        widths = [len(self.flagged), *map(len, self.vocabularies), *map(len, self.derived)]
        if self.is_sparse:
            return _sparse_rows(filled, blocks, widths)

        rows = np.zeros((len(filled), self.width))
        rows[:, : self.number_count] = filled
        for entries, first_feature in zip(blocks, self.number_count + offsets_of(widths), strict=False):
            assert isinstance(entries, Entries)  # A table with text is always sparse.
            rows[entries.rows, first_feature + entries.features] = entries.values
        return rows

    def decode(self, rows: AnyRows, column_names: Sequence[str]) -> dict[str, Any]:
        """Return each column's cells, as far as the features tell them. Text and unused columns are left out."""
        if isinstance(rows, SparseRows):
            features = rows.to_scipy(self.width + 1)[:, 1:]  # The sparse indices count from 1.
            numbers_and_flags = features[:, : self._first_term].toarray()
        else:
            features = numbers_and_flags = rows
        flag_of = {number: self.number_count + flag for flag, number in enumerate(self.flagged.tolist())}

        cells: dict[str, Any] = {}
        numbers = iter(range(self.number_count))
        vocabularies = iter(self.vocabularies)
        first_term = self._first_term
        for name, kind in zip(column_names, self.kinds, strict=True):
            if kind == NUMBERS:
                number = next(numbers)
                cells[name] = numbers_and_flags[:, number]
                if number in flag_of:  # A filled gap becomes None again.
                    was_gap = numbers_and_flags[:, flag_of[number]]
                    cells[name] = np.ma.array(cells[name], mask=was_gap).tolist()
                continue

            vocabulary = next(vocabularies)
            if len(vocabulary) and isinstance(vocabulary, Vocabulary):
                one_hot = features[:, first_term : first_term + len(vocabulary)]
                cells[name] = _categories_of(one_hot, vocabulary)
            first_term += len(vocabulary)
        return cells

    def feature_names(self, column_names: Sequence[str]) -> list[str]:
        """Return the features' names, such as `age`, `age is missing`, `city=Oslo` and `text:hello`."""
        features = number_features(self.kinds)
        number_names = [column_names[feature] for feature in features]
        names = [
            f"{name} in {unit_of(self.dates[feature])}" if feature in self.dates else name
            for feature, name in zip(features, number_names, strict=True)
        ]
        names += [gap_feature_name(number_names[number]) for number in self.flagged]

        for feature, vocabulary in zip(term_features(self.kinds), self.vocabularies, strict=True):
            names += vocabulary.feature_names(column_names[feature])
        for derived in self.derived:
            names += derived.feature_names(number_names[derived.number])
        return names

    def saved(self) -> tuple[dict[str, Any], dict[str, Array | None]]:
        """Return what a model's file holds of the encoder: a part for its JSON, and arrays by name."""
        arrays: dict[str, Array | None] = {"fills": self.fills, "flagged": self.flagged}
        for place, vocabulary in enumerate(self.vocabularies):
            arrays |= vocabulary.saved(f"terms_{place}")

        about: dict[str, Any] = {"kinds": self.kinds, "is_sparse": self.is_sparse}
        if self.dates:
            about["dates"] = list(self.dates.items())
        if self.derived:
            about["derived"] = [derived.about() for derived in self.derived]
            arrays |= {f"derived_{index}": derived.keys for index, derived in enumerate(self.derived)}
        return about, arrays

    @classmethod
    def of_saved(cls, about: Mapping[str, Any], arrays: Mapping[str, Array]) -> "Encoder":
        """Rebuild an encoder from what `saved` returned."""
        kinds = about["kinds"]
        vocabularies: list[AnyVocabulary] = [
            (TextVocabulary if kind == TEXTS else Vocabulary).of_saved(arrays, f"terms_{place}")
            for place, kind in enumerate(term_kinds(kinds))
        ]
        derived = [
            DerivedCategories(keys=arrays[f"derived_{index}"], **fields)
            for index, fields in enumerate(about.get("derived", ()))
        ]
        dates = dict(about.get("dates", ()))
        return cls(
            kinds, arrays["fills"], arrays["flagged"], vocabularies, about["is_sparse"], dates, derived
        )


def _sparse_rows(numbers: Array, others: Sequence[Entries | SparseRows], widths: Sequence[int]) -> SparseRows:
    """Join the numbers, which are the first features of every row, with blocks of these widths."""
    row_count, number_count = numbers.shape
    columns = np.tile(np.arange(number_count, dtype=np.int32), row_count)
    blocks = [SparseRows(numbers.astype(float).reshape(-1), columns, number_count * np.arange(row_count + 1))]
    blocks += [block.as_rows(row_count) if isinstance(block, Entries) else block for block in others]
    return side_by_side(blocks, [number_count, *widths], first_index=1)


def _categories_of(one_hot: Any, vocabulary: Vocabulary) -> Strings:
    """Return the category that each dense or sparse one-hot row stands for, or nothing for a row of zeros."""
    places_from_one = one_hot @ np.arange(1, len(vocabulary) + 1)
    return Strings.of(["", *vocabulary.names.tolist()])[places_from_one.astype(int)]
