"""From a record to its hashed shingles."""

import numpy as np

from dmtool.io import Schema, Strings
from dmtool.jobs.lsh.settings import Settings
from dmtool.kernels.text import hash_tokens
from dmtool.text.kernels import WORDS
from dmtool.text.ngrams import Shingles, character_ngrams, whole_hashes, word_ngrams
from dmtool.text.normalising import DIGITS, NAMES

LARGE_BYTES = 32 << 20  # Of one task's text, whose shingles may take eight times as much.


def shingles_of(texts: Strings, schema: Schema, settings: Settings) -> Shingles:
    if schema.format == "shingles":
        hashes = np.empty((texts.lengths + 1).sum() // 2, np.uint64)
        offsets = hash_tokens(*texts.spans, ord(schema.list_separator), hashes)
        return Shingles(hashes[: offsets[-1]], offsets)
    unit, n = settings.shingling()
    if unit == "word":
        return word_ngrams(texts, n)
    if settings.preset != "names":
        return character_ngrams(texts, n)
    found = character_ngrams(texts, n, NAMES)
    if settings.measure in (None, "jaccard"):  # Names with other numbers get other shingles.
        found.hashes[:] ^= whole_hashes(texts, DIGITS, WORDS).repeat(np.diff(found.offsets))
    return found
