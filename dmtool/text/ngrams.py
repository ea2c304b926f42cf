"""N-grams of words or characters, as hashes."""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, offsets_of
from dmtool.io import Strings
from dmtool.text import kernels
from dmtool.text.kernels import CHARACTERS, WORDS, WORDS_AND_PUNCTUATION
from dmtool.text.normalising import TEXT, Normaliser

WHOLE = 1 << 40  # As n, it makes any document one shingle.


class Shingles(NamedTuple):
    hashes: Array  # In the input's order, and with its repeats.
    offsets: Array  # Of each item's.
    short: int = 0  # How many items are shorter than a shingle.


def character_ngrams(texts: Strings, n: int, normaliser: Normaliser = TEXT) -> Shingles:
    return _ngrams(*_units(texts, normaliser, CHARACTERS), n)


def spelled_words(texts: Strings) -> tuple[Array, Array, Strings]:
    """The words' hashes; each text's offset among them; and for each word the text from its start to the next one's."""
    normal, room = TEXT.for_texts(texts)
    hashes, starts, offsets = (
        np.empty(room, np.uint64),
        np.empty(room + 1, np.int64),
        np.zeros(len(texts) + 1, np.int64),
    )
    kernels.hash_units(*texts.spans, normal, WORDS, hashes, offsets, starts)
    ends = starts[1 : offsets[-1] + 1].copy()
    has_words = np.diff(offsets) > 0
    ends[offsets[1:][has_words] - 1] = texts.ends[has_words]
    return hashes[: offsets[-1]], offsets, Strings(texts.data, starts[: offsets[-1]], ends)


def word_ngrams(texts: Strings, n: int) -> Shingles:
    """A shorter document is one shingle, punctuation and all, since so little else tells it from the next."""
    normal, room = TEXT.for_texts(texts)
    hashes, offsets = np.empty(room, np.uint64), np.zeros(len(texts) + 1, np.int64)
    kernels.hash_words(*texts.spans, normal, hashes, offsets, kernels.Tokens.empty())
    short = np.flatnonzero((np.diff(offsets) < n) & (texts.lengths > 0))
    hashes, offsets, _ = _ngrams(hashes, offsets, n)
    if not len(short):
        return Shingles(hashes, offsets)
    wholes, sizes = whole_hashes(texts[short], TEXT, WORDS_AND_PUNCTUATION), np.diff(offsets)
    short, wholes = short[wholes != 0], wholes[wholes != 0]
    if len(wordless := short[sizes[short] == 0]):
        hashes, sizes[wordless] = np.insert(hashes, offsets[wordless], 0), 1
        offsets = offsets_of(sizes)
    hashes[offsets[short]] = wholes
    return Shingles(hashes, offsets, len(short))


def _units(texts: Strings, normaliser: Normaliser, unit: int) -> tuple[Array, Array]:
    normal, room = normaliser.for_texts(texts)
    hashes, offsets = np.empty(room, np.uint64), np.zeros(len(texts) + 1, np.int64)
    kernels.hash_units(*texts.spans, normal, unit, hashes, offsets, None)
    return hashes, offsets


def _ngrams(hashes: Array, offsets: Array, n: int) -> Shingles:
    sizes = np.diff(offsets)
    kernels.roll(hashes, offsets, n, np.uint64(pow(kernels.STEP, n, 2**64)))
    return Shingles(hashes[: offsets[-1]], offsets, int(np.count_nonzero(sizes[sizes < n])))


def whole_hashes(texts: Strings, normaliser: Normaliser, unit: int) -> Array:
    """One hash for each text; 0 for one with no units."""
    hashes, offsets, _ = _ngrams(*_units(texts, normaliser, unit), WHOLE)
    wholes = np.zeros(len(texts), np.uint64)
    wholes[np.diff(offsets) > 0] = hashes
    return wholes
