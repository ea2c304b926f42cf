"""The hashes of the words, characters and n-grams of many texts at once."""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, offsets_of
from dmtool.io import Strings
from dmtool.text import kernels
from dmtool.text.kernels import CHARACTERS, WORDS_AND_PUNCTUATION
from dmtool.text.normalising import TEXT, Normaliser

_LONGER_THAN_ANY_TEXT = 1 << 40  # With this as n, every text is a single n-gram.


class Shingles(NamedTuple):
    """The hashed n-grams of some items, as a ragged array.

    Attributes:
        hashes: The uint64 hashes, in the order of the text and with its repeats.
        offsets: The offsets of each item's hashes.
        short: How many items are too short for one full n-gram, without being empty.
    """

    hashes: Array
    offsets: Array
    short: int = 0


class LocatedWords(NamedTuple):
    """The words of some texts, as a ragged array.

    Attributes:
        hashes: The uint64 hash of each word.
        offsets: The offsets of each text's words.
        starts: Where each word starts in the texts' buffer.
    """

    hashes: Array
    offsets: Array
    starts: Array


def character_ngrams(texts: Strings, n: int, normaliser: Normaliser = TEXT) -> Shingles:
    """Hash every run of n characters in each text. A shorter text is one n-gram."""
    hashes, offsets = _hash_units(texts, normaliser, CHARACTERS)
    return ngrams_of_units(hashes, offsets, n)


def character_ngrams_within_words(texts: Strings, n: int, normaliser: Normaliser) -> Shingles:
    """Hash every run of n characters in each word, with a blank added at both its ends. A shorter word is one n-gram.

    The order of the words then makes no difference. A word here is whatever lies between blanks.
    """
    hashes, offsets = _hash_units(texts, normaliser, CHARACTERS)
    padded = np.empty(2 * offsets[-1] + 2 * len(texts), np.uint64)
    word_offsets, first_words = kernels.pad_words(hashes, offsets, padded)
    ngrams = ngrams_of_units(padded, word_offsets, n)
    return Shingles(ngrams.hashes, ngrams.offsets[first_words])


def hashed_words(texts: Strings) -> Shingles:
    """Hash the words of each text, with spare room after the last. An operator between two numbers is a word."""
    forms, most_units = TEXT.for_texts(texts)
    hashes = np.empty(most_units, np.uint64)
    offsets = np.zeros(len(texts) + 1, np.int64)
    tokens = kernels.TokenBuffer.empty()
    kernels.hash_words(*texts.spans, forms, hashes, offsets, tokens, places=None, has_operators=True)
    return Shingles(hashes, offsets)


def word_ngrams(texts: Strings, n: int) -> Shingles:
    """Hash every run of n words in each text.

    A shorter text is one n-gram, which includes its punctuation, since so little else tells it from other texts.
    """
    hashes, offsets, _ = hashed_words(texts)
    short_rows = np.flatnonzero((np.diff(offsets) < n) & (texts.lengths > 0))
    hashes, offsets, _ = ngrams_of_units(hashes, offsets, n)
    if not len(short_rows):
        return Shingles(hashes, offsets)

    # Hash the short texts again, with their punctuation. Those that are only blanks stay without an n-gram.
    short_hashes = whole_hashes(texts[short_rows], TEXT, WORDS_AND_PUNCTUATION)
    is_visible = short_hashes != 0
    short_rows = short_rows[is_visible]

    # A text of punctuation alone has no n-gram yet that could be replaced, so it needs room for one.
    sizes = np.diff(offsets)
    wordless_rows = short_rows[sizes[short_rows] == 0]
    if len(wordless_rows):
        hashes = np.insert(hashes, offsets[wordless_rows], 0)
        sizes[wordless_rows] = 1
        offsets = offsets_of(sizes)
    hashes[offsets[short_rows]] = short_hashes[is_visible]
    return Shingles(hashes, offsets, len(short_rows))


def whole_hashes(texts: Strings, normaliser: Normaliser, unit: int) -> Array:
    """Return one uint64 hash for each text, made of all its units in their order. A text without any gets 0."""
    unit_hashes, unit_offsets = _hash_units(texts, normaliser, unit)
    shingles = ngrams_of_units(unit_hashes, unit_offsets, _LONGER_THAN_ANY_TEXT)
    hashes = np.zeros(len(texts), np.uint64)
    hashes[np.diff(shingles.offsets) > 0] = shingles.hashes
    return hashes


def located_words(texts: Strings, *, has_operators: bool) -> LocatedWords:
    """Hash the words of each text, and also find where each word starts.

    If `has_operators`, an operator between two numbers is a word too.
    """
    forms, most_units = TEXT.for_texts(texts)
    hashes = np.empty(most_units, np.uint64)
    starts = np.empty(most_units, np.int64)
    offsets = np.zeros(len(texts) + 1, np.int64)
    kernels.hash_words(
        *texts.spans, forms, hashes, offsets, kernels.TokenBuffer.empty(), starts, has_operators=has_operators
    )
    count = offsets[-1]
    return LocatedWords(hashes[:count], offsets, starts[:count])


def _hash_units(texts: Strings, normaliser: Normaliser, unit: int) -> tuple[Array, Array]:
    """Return the hashes of the texts' words or characters, with spare room at their end, and their offsets."""
    forms, most_units = normaliser.for_texts(texts)
    hashes = np.empty(most_units, np.uint64)
    offsets = np.zeros(len(texts) + 1, np.int64)
    kernels.hash_units(*texts.spans, forms, unit, hashes, offsets, None)
    return hashes, offsets


def ngrams_of_units(hashes: Array, offsets: Array, n: int) -> Shingles:
    """Turn the hashes of units into those of n-grams. Both arrays are overwritten."""
    unit_counts = np.diff(offsets)
    short_count = int(np.count_nonzero((unit_counts > 0) & (unit_counts < n)))
    kernels.roll_ngrams(hashes, offsets, n, np.uint64(pow(kernels.NGRAM_BASE, n, 2**64)))
    return Shingles(hashes[: offsets[-1]], offsets, short_count)
