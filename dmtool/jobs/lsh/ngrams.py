"""From documents to hashed shingles."""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, offsets_of
from dmtool.io import Schema, Strings
from dmtool.jobs.lsh.kernels import shingles
from dmtool.jobs.lsh.kernels.shingles import CHARACTERS, WORDS_AND_PUNCTUATION
from dmtool.jobs.lsh.normalising import DIGITS, NAMES, TEXT, Normaliser
from dmtool.jobs.lsh.settings import Settings
from dmtool.kernels.text import hash_tokens

LARGE_BYTES = 32 << 20  # Of one task's text, whose shingles may take eight times as much.
WHOLE = 1 << 40  # As n, it makes any document one shingle.


class Shingles(NamedTuple):
    hashes: Array  # In the input's order, and with its repeats.
    offsets: Array  # Of each item's.
    short: int = 0  # How many items are shorter than a shingle.


def shingles_of(texts: Strings, schema: Schema, settings: Settings) -> Shingles:
    if schema.format == "shingles":
        hashes = np.empty((texts.lengths + 1).sum() // 2, np.uint64)
        offsets = hash_tokens(*texts.spans, ord(schema.list_separator), hashes)
        return Shingles(hashes[: offsets[-1]], offsets)
    unit, n = settings.shingling()
    if unit == "word":
        return word_ngrams(texts, n)
    if settings.preset != "names":
        return _ngrams(*_units(texts, TEXT, CHARACTERS), n)
    found = _ngrams(*_units(texts, NAMES, CHARACTERS), n)
    if settings.measure in (None, "jaccard"):  # Names with other numbers get other shingles.
        found.hashes[:] ^= _whole(texts, DIGITS, CHARACTERS).repeat(np.diff(found.offsets))
    return found


def word_ngrams(texts: Strings, n: int) -> Shingles:
    """A shorter document is one shingle, punctuation and all, since so little else tells it from the next."""
    normal, room = TEXT.for_texts(texts)
    hashes, offsets = np.empty(room, np.uint64), np.zeros(len(texts) + 1, np.int64)
    shingles.hash_words(*texts.spans, normal, hashes, offsets, shingles.Tokens.empty())
    short = np.flatnonzero((np.diff(offsets) < n) & (texts.lengths > 0))
    hashes, offsets, _ = _ngrams(hashes, offsets, n)
    if not len(short):
        return Shingles(hashes, offsets)
    wholes, sizes = _whole(texts[short], TEXT, WORDS_AND_PUNCTUATION), np.diff(offsets)
    short, wholes = short[wholes != 0], wholes[wholes != 0]
    if len(wordless := short[sizes[short] == 0]):
        hashes, sizes[wordless] = np.insert(hashes, offsets[wordless], 0), 1
        offsets = offsets_of(sizes)
    hashes[offsets[short]] = wholes
    return Shingles(hashes, offsets, len(short))


def _units(texts: Strings, normaliser: Normaliser, unit: int) -> tuple[Array, Array]:
    normal, room = normaliser.for_texts(texts)
    hashes, offsets = np.empty(room, np.uint64), np.zeros(len(texts) + 1, np.int64)
    shingles.hash_units(*texts.spans, normal, unit, hashes, offsets)
    return hashes, offsets


def _ngrams(hashes: Array, offsets: Array, n: int) -> Shingles:
    sizes = np.diff(offsets)
    shingles.roll(hashes, offsets, n, np.uint64(pow(shingles.STEP, n, 2**64)))
    return Shingles(hashes[: offsets[-1]], offsets, int(np.count_nonzero(sizes[sizes < n])))


def _whole(texts: Strings, normaliser: Normaliser, unit: int) -> Array:
    """One hash for each text; 0 for one with no units."""
    hashes, offsets, _ = _ngrams(*_units(texts, normaliser, unit), WHOLE)
    wholes = np.zeros(len(texts), np.uint64)
    wholes[np.diff(offsets) > 0] = hashes
    return wholes
