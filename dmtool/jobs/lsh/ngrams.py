"""Turns the text of records into hashed shingles."""

import numpy as np

from dmtool.io import Schema, Strings
from dmtool.jobs.lsh.formats import holds_shingles
from dmtool.jobs.lsh.settings import Settings
from dmtool.kernels.text import hash_tokens
from dmtool.text.kernels import WORDS
from dmtool.text.ngrams import (
    Shingles,
    character_ngrams,
    character_ngrams_within_words,
    whole_hashes,
    word_ngrams,
)
from dmtool.text.normalising import DIGITS, NAMES, RECORDS

# Shingles may take eight times the memory of their text. So only one of a machine's workers at a time may work on
# more text than this.
LARGE_TEXT_BYTES = 32 << 20


def shingles_of(texts: Strings, schema: Schema, settings: Settings) -> Shingles:
    """Return the shingles of each text: its tokens if the file lists shingles, or else its n-grams."""
    if holds_shingles(schema.format):
        return _listed_shingles(texts, schema.list_separator)
    unit, n = settings.shingling()
    if unit == "word":
        return word_ngrams(texts, n)
    if settings.preset == "names":
        return _shingles_of_names(texts, n, settings)
    if settings.preset == "records":
        return character_ngrams_within_words(texts, n, RECORDS)
    return character_ngrams(texts, n)


def _listed_shingles(texts: Strings, separator: str) -> Shingles:
    """Hash each token of each list."""
    max_tokens = (texts.lengths + 1).sum() // 2  # A token and its separator take two bytes at least.
    hashes = np.empty(max_tokens, np.uint64)
    offsets = hash_tokens(*texts.spans, ord(separator), hashes)
    return Shingles(hashes[: offsets[-1]], offsets)


def _shingles_of_names(texts: Strings, n: int, settings: Settings) -> Shingles:
    """Shingle names by their characters, without blanks, punctuation or accents."""
    shingles = character_ngrams(texts, n, NAMES)
    # A name's numbers are mixed into all its shingles, so that "Model 13" and "Model 14" share none. Containment cannot
    # do that, since the longer text may have more numbers.
    if settings.measure in (None, "jaccard"):
        number_hashes = whole_hashes(texts, DIGITS, WORDS)
        shingles.hashes[:] ^= number_hashes.repeat(np.diff(shingles.offsets))
    return shingles
