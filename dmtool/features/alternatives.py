"""The ways in which each column of a table might be encoded, and the choice among them.

A column gives its features in *parts*. For example, a column of whole numbers has its NUMBER, and may have a category
for each VALUE, which become the POINTs of a curve if the number is a quantity. An alternative gives some of the parts a
*strength*, which is a factor for their features. So the strength 0 drops a part, and one below 1 regularises it more
than the rest. `backfitting` measures the alternatives.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dmtool.engine import Array, Engine, SparseRows, offsets_of
from dmtool.engine.cpus import usable_cpus
from dmtool.features.backfitting import Alternative, Chosen, Judge, JudgeMaker, choose
from dmtool.features.dates import parts_of
from dmtool.features.derived import POINT, VALUE, WORD, keys_of, shared_between
from dmtool.features.encoder import AnyVocabulary, Encoder
from dmtool.features.kinds import number_features, term_features
from dmtool.features.quantities import is_quantity
from dmtool.features.raw_table import RawTable
from dmtool.features.terms import FEW_CATEGORIES, Entries, Vocabulary
from dmtool.features.text import budget
from dmtool.features.text.counting import joined_texts
from dmtool.features.text.vocabulary import CHARACTER_NGRAMS, PLAIN_WORDS, WORD_PAIRS, TextVocabulary
from dmtool.io.schema import TEXTS

# These are the parts beside those that `derived` and `dates` name: the number itself, the flag of its gaps, and the
# terms of a column of categories or text.
NUMBER = "number"
GAP = "gap"
TERMS = "terms"
# These are the parts that a column of text may have beside its words. They record its encoding, and share the
# strength of its TERMS.
NGRAM_PARTS = {WORD_PAIRS: "pairs", CHARACTER_NGRAMS: "characters"}

# A category's feature is scaled by one of these. A smaller one draws the weights towards 0 as strongly as a further
# 1 / (2 × strength²) rows without any effect would. That mutes a rare surname, and hardly touches a common category.
# The best strength does not depend on the number of rows, so a sample can choose it for a large table.
STRENGTHS = (1.0, 0.3, 0.1)
# A text's features are scaled likewise. The second strength acts as C = 0.3 would, which suits noisy labels.
TEXT_STRENGTHS = (1.0, 0.55)

# These bound the time that choosing takes: the sample's rows, and its cells.
MAX_SAMPLE_ROWS = 40_000
MAX_SAMPLE_CELLS = 600_000

# Whether a column has only whole numbers is first asked of this many rows, so that real numbers need no sample.
GLANCED_ROWS = 64

# Each column of whole numbers is tried in several ways. A table with more of them, such as pixels, is left as it is.
MAX_TRIED_COLUMNS = 100

# For a kernel, which follows curves by itself, a number is measured as a broken line through this many points. Fewer
# would let categories win on a mere scale, where they cost the kernel its sense of which values are near.
KNOTS = 20

# This gives the strengths of parts, by their feature column and their name, such as (3, VALUE) or (0, HOUR).
Strengths = Mapping[tuple[int, str], float]


@dataclass(frozen=True)
class Choices:
    """What measuring has settled.

    Attributes:
        strengths: Those of the chosen parts. A part that is not listed is encoded as it would be without labels.
        most_ngrams: How many n-grams each block of a text's features may keep.
    """

    strengths: Strengths = field(default_factory=dict)
    most_ngrams: int = 0

    def text_encoding(self, feature: int) -> int:
        """Return the encoding of a feature column of text."""
        chosen = [encoding for encoding, part in NGRAM_PARTS.items() if (feature, part) in self.strengths]
        return max(chosen, default=PLAIN_WORDS)


def choose_encodings(engine: Engine, table: RawTable, encoder: Encoder, make_judge: JudgeMaker) -> Choices:
    """Measure the columns' alternatives on a sample.

    Args:
        engine: Counts the n-grams of the sample's texts, and says how many fits may run at once.
        table: The cells.
        encoder: Encodes them in the simplest way.
        make_judge: Draws the sample. It is not called if the table leaves nothing to choose.
    """
    whole_numbers = _columns_of_whole_numbers(table)
    has_many_categories = any(_has_many_categories(vocabulary) for vocabulary in encoder.vocabularies)
    if not (whole_numbers or table.dates or has_many_categories or TEXTS in table.kinds):
        return Choices()

    text_bytes = table.text_bytes()
    most_rows = min(
        MAX_SAMPLE_ROWS,
        MAX_SAMPLE_CELLS // len(table.kinds) + 1,
        budget.sample_rows(table.row_count, text_bytes),
    )
    judge = make_judge(most_rows)
    richest = budget.richest_encoding(judge, text_bytes)
    most_ngrams = budget.most_ngrams(judge, table.kinds.count(TEXTS))

    # Each part of a date's calendar counts as a column of its own here.
    sample = _Sample(table, encoder, judge)
    columns = []
    for number, feature in enumerate(number_features(table.kinds)):
        if feature in whole_numbers:
            columns.append(sample.whole_number_alternatives(feature, number))
        else:
            columns.append([_plain(sample.rows_of(*sample.number_entries(feature, number)))])
        if feature in table.dates:
            columns += [
                sample.calendar_alternatives(feature, number, part) for part in parts_of(table.dates[feature])
            ]
    for place, feature in enumerate(term_features(table.kinds)):
        if table.kinds[feature] == TEXTS:
            columns.append(sample.text_alternatives(engine, feature, place, richest, most_ngrams))
        else:
            columns.append(sample.category_alternatives(feature, place))

    open_columns = [alternatives for alternatives in columns if len(alternatives) > 1]
    if not open_columns:
        return Choices()
    if len(columns) > 1:
        # The columns without a choice are fitted as one, which is quicker, and better where they are correlated.
        settled = [alternatives[0].features for alternatives in columns if len(alternatives) == 1]
        columns = [[_plain(sample.side_by_side(settled))], *open_columns]

    strengths: dict[tuple[int, str], float] = {}
    for chosen in choose(judge, columns, threads=min(engine.workers, usable_cpus())):
        strengths.update(sample.with_quantity_as_curve(chosen))
    return Choices(strengths, most_ngrams)


def _plain(features: SparseRows) -> Alternative[Strengths]:
    """Return the alternative that has these features and changes nothing in the encoder."""
    return Alternative({}, complexity=0, features=features)


def _has_many_categories(vocabulary: AnyVocabulary) -> bool:
    return isinstance(vocabulary, Vocabulary) and len(vocabulary) > FEW_CATEGORIES


def _columns_of_whole_numbers(table: RawTable) -> set[int]:
    """Return the feature columns whose first numbers are whole, or none if there are too many to try."""
    features = number_features(table.kinds)
    if not features:
        return set()
    first_rows = table.numbers[:GLANCED_ROWS].load()
    has_fractions = (np.floor(first_rows) < first_rows).any(axis=0)  # A gap is NaN, and so has none.
    whole = {features[number] for number in np.flatnonzero(~has_fractions)} - set(table.dates)
    return whole if len(whole) <= MAX_TRIED_COLUMNS else set()


class _Sample:
    """The cells of a judge's rows, from which the alternatives' features are made."""

    def __init__(self, table: RawTable, encoder: Encoder, judge: Judge) -> None:
        self._table = table
        self._encoder = encoder
        self._judge = judge
        self._is_linear = judge.is_linear
        self._row_count = len(judge.rows)
        self._masks = table.masks_of(judge.rows)
        sizes = [
            len(batch) if mask is None else mask.sum()
            for batch, mask in zip(table.batches, self._masks, strict=True)
        ]
        self._first_rows = offsets_of(sizes)[:-1]
        self._numbers = (
            table.numbers.take(judge.rows) if encoder.number_count else np.empty((len(judge.rows), 0))
        )

    def whole_number_alternatives(self, feature: int, number: int) -> list[Alternative[Strengths]]:
        """A whole number may be an amount, a code, or both, as the number of a customer's products is."""
        as_number, *gaps_and_words = self.number_entries(feature, number)
        alternatives = [_plain(self.rows_of(as_number, *gaps_and_words))]

        rows, values = keys_of(self._numbers[:, number], VALUE)
        distinct, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
        # The number alone can give each of a few values any score.
        if len(distinct) <= (2 if self._is_linear else KNOTS):
            return alternatives
        # Values that never repeat teach nothing, and fractions after the first rows show that they are no codes.
        if counts.max() == 1 or (distinct % 1).any():
            return alternatives

        for strength in STRENGTHS:
            as_codes = Entries(rows, codes, np.full(len(rows), strength))
            codes_alone: Alternative[Strengths] = Alternative(
                {(feature, VALUE): strength, (feature, NUMBER): 0},
                complexity=1,
                features=self.rows_of(*gaps_and_words, as_codes),
            )
            codes_and_number: Alternative[Strengths] = Alternative(
                {(feature, VALUE): strength},
                complexity=2,
                features=self.rows_of(as_number, *gaps_and_words, as_codes),
            )
            alternatives += [codes_alone, codes_and_number]
        return alternatives

    def with_quantity_as_curve(self, chosen: Chosen[Strengths]) -> Strengths:
        """Return a column's chosen strengths. If its values got categories but are a quantity, they become a curve.

        That fits the values of training alike. The number is then always kept, to carry the trend beyond them.
        """
        feature = next((feature for feature, part in chosen.encoding if part == VALUE), None)
        if feature is None:
            return chosen.encoding
        number = number_features(self._table.kinds).index(feature)
        rows, values = keys_of(self._numbers[:, number], VALUE)
        goals = self._judge.residuals(self._judge.no_scores())
        residuals = self._judge.residuals(chosen.other_scores)
        if is_quantity(values, goals[:, rows], residuals[:, rows]):
            return {(feature, POINT): chosen.encoding[feature, VALUE]}
        return chosen.encoding

    def calendar_alternatives(self, feature: int, number: int, part: str) -> list[Alternative[Strengths]]:
        """The hour, the weekday and the month are always features, but are muted where they tell little."""
        rows, values = keys_of(self._numbers[:, number], part)
        distinct, codes = np.unique(values, return_inverse=True)
        strengths = STRENGTHS if len(distinct) > 1 else STRENGTHS[:1]
        return self._at_strengths((feature, part), Entries.of_ones(rows, codes), strengths)

    def category_alternatives(self, feature: int, place: int) -> list[Alternative[Strengths]]:
        """A few categories cannot be overfitted, so only many are muted."""
        strengths = STRENGTHS if _has_many_categories(self._encoder.vocabularies[place]) else STRENGTHS[:1]
        return self._at_strengths((feature, TERMS), self._term_entries(place), strengths)

    def text_alternatives(
        self, engine: Engine, feature: int, place: int, richest: int, most_ngrams: int
    ) -> list[Alternative[Strengths]]:
        """A text gives its words, and may add their pairs, and then the n-grams of its characters."""
        vocabulary = self._encoder.vocabularies[place]
        assert isinstance(vocabulary, TextVocabulary)
        texts = joined_texts(engine.scratch, self._table.texts(place, self._masks))
        alternatives: list[Alternative[Strengths]] = []
        for encoding in range(richest + 1):
            vocabulary = vocabulary.extended(engine, [texts], encoding, most_ngrams)
            rows = vocabulary.encode(texts.load())
            parts = [TERMS, *(part for added_by, part in NGRAM_PARTS.items() if added_by <= encoding)]
            for strength in TEXT_STRENGTHS:
                strengths = {(feature, part): strength for part in parts}
                features = replace(rows, values=rows.values * strength)
                alternatives.append(
                    Alternative(strengths, complexity=encoding, features=features, is_stretched=True)
                )
        return alternatives

    def number_entries(self, feature: int, number: int) -> list[Entries]:
        """Return what a column of numbers gives at the least: its number, a flag for its gaps, and its words."""
        column = self._numbers[:, number].astype(np.float64)
        gaps = np.flatnonzero(np.isnan(column))
        column[gaps] = self._encoder.fills[number]
        entries = [
            _standardised(column) if self._is_linear else _broken_line(column),
            Entries.of_ones(gaps, np.zeros_like(gaps)),
        ]
        for derived in self._encoder.derived:
            if derived.number == number and derived.part == WORD:
                by_batch = [derived.of_words(words) for words in self._table.words(feature, self._masks)]
                entries.append(self._joined(by_batch))
        return entries

    def rows_of(self, *blocks: Entries) -> SparseRows:
        """Return the sample's rows, with the features of these blocks side by side."""
        starts = offsets_of([int(block.features.max(initial=-1)) + 1 for block in blocks])
        rows = np.concatenate([block.rows for block in blocks], dtype=np.int64)
        features = np.concatenate(
            [start + block.features for start, block in zip(starts, blocks, strict=False)]
        )
        values = np.concatenate([block.values for block in blocks], dtype=np.float32)
        order = rows.argsort(kind="stable")
        offsets = offsets_of(np.bincount(rows, minlength=self._row_count))
        return SparseRows(values[order], features[order].astype(np.int32), offsets)

    def side_by_side(self, blocks: Sequence[SparseRows]) -> SparseRows:
        """Return the features of all these blocks, of which there may be none."""
        nothing = Entries(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))
        return self.rows_of(
            nothing, *(Entries(rows.row_of_each_value(), rows.indices, rows.values) for rows in blocks)
        )

    def _at_strengths(
        self, part: tuple[int, str], entries: Entries, strengths: Sequence[float]
    ) -> list[Alternative[Strengths]]:
        rows = self.rows_of(entries)
        return [
            Alternative({part: strength}, complexity=0, features=replace(rows, values=rows.values * strength))
            for strength in strengths
        ]

    def _term_entries(self, place: int) -> Entries:
        vocabulary = self._encoder.vocabularies[place]
        assert isinstance(vocabulary, Vocabulary)
        return self._joined(
            [
                vocabulary.encode(batch.terms[place].load().where(mask))
                for batch, mask in zip(self._table.batches, self._masks, strict=True)
            ]
        )

    def _joined(self, by_batch: Sequence[Entries]) -> Entries:
        """Join the entries of each batch's share of the sample."""
        return Entries(
            np.concatenate(
                [first + part.rows for first, part in zip(self._first_rows, by_batch, strict=True)]
            ),
            np.concatenate([part.features for part in by_batch]),
            np.concatenate([part.values for part in by_batch]),
        )


def _standardised(column: Array) -> Entries:
    """Return one feature with the mean 0 and the standard deviation 1, unless it is constant."""
    deviations = column - column.mean()
    rows = np.arange(len(column))
    return Entries(rows, np.zeros_like(rows), deviations / (deviations.std() or 1))


def _broken_line(column: Array) -> Entries:
    """Return the features of a broken line through at most KNOTS points."""
    knots = np.unique(column)
    if len(knots) > KNOTS:
        # Half of the knots are quantiles of the rows. The rest are those of the distinct values, to reach the tails.
        shares = np.linspace(0, 1, KNOTS // 2)
        knots = np.union1d(np.quantile(column, shares), np.quantile(knots, shares))
    return shared_between(knots, column)
