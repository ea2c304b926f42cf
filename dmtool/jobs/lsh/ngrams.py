"""From documents to hashed shingles."""

import unicodedata
from array import array
from bisect import bisect

import numpy as np

from dmtool.engine import Array
from dmtool.io import Schema, Strings
from dmtool.jobs.lsh.kernels import shingles
from dmtool.jobs.lsh.kernels.shingles import BLANK, FREE_MARK, KIND_BITS, LETTER, LONER, MARK, PUNCTUATION
from dmtool.jobs.lsh.settings import DEFAULT_NGRAM, Settings
from dmtool.kernels.text import hash_tokens

LARGE_BYTES = 32 << 20  # Of one task's text, whose shingles may take eight times as much.
CODE_POINTS = 0x110000
# Where the scripts written without spaces start and end: Thai and Lao, Myanmar, Khmer, Tai, Han and kana, and so on.
_UNSPACED = (
    0xE00, 0xF00, 0x1000, 0x10A0, 0x1780, 0x1800, 0x1950, 0x19E0, 0x1A20, 0x1AB0, 0x1B00, 0x1B80,
    0x2E80, 0xA4D0, 0xA980, 0xA9E0, 0x20000, 0x40000,
)  # fmt: skip
_HANGUL_TAILS = range(0x1160, 0x1200)  # The vowel and final consonant of a decomposed syllable.
_ZERO_WIDTH_SPACE = "\u200b"


def shingles_of(texts: Strings, schema: Schema, settings: Settings) -> tuple[Array, Array]:
    """The hashes, in the input's order and with its repeats, and each item's offset."""
    if schema.format != "shingles":
        return ngrams(texts, settings.unit or "word", settings.ngram or DEFAULT_NGRAM)
    hashes = np.empty((texts.lengths + 1).sum() // 2, np.uint64)
    offsets = hash_tokens(*texts.spans, ord(schema.list_separator), hashes)
    return hashes[: offsets[-1]], offsets


def ngrams(texts: Strings, unit: str, n: int) -> tuple[Array, Array]:
    spans = texts.spans
    counts = np.zeros(CODE_POINTS, np.int32)
    used = shingles.count_code_points(*spans, counts)
    table, entries = _NORMALISER.knowing(used.tolist())
    hashes = np.empty(texts.lengths.sum() + counts[used] @ np.diff(table[used])[:, 0].astype(int), np.uint64)
    offsets = shingles.hash_ngrams(
        *spans, table, entries, shingles.CHARACTERS if unit == "char" else shingles.WORDS, n, hashes
    )
    return hashes[: offsets[-1]], offsets


class _Normaliser:
    """NFKD and case folding as a table for the kernel, filled as characters turn up."""

    def __init__(self) -> None:
        self._spans, self._entries, self._known = np.zeros((CODE_POINTS, 2), np.int32), array("I"), set[int]()

    def knowing(self, codes: list[int]) -> tuple[Array, Array]:
        for code in {*range(128), *codes} - self._known:
            folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(code)).casefold())
            start = len(self._entries)
            self._entries.extend(
                ord(part) << KIND_BITS | kind for part in folded if (kind := _kind(part)) is not None
            )
            self._spans[code] = start, len(self._entries)
            self._known.add(code)
        return self._spans, np.array(self._entries, np.uint32)


def _kind(character: str) -> int | None:
    """None for what only shapes the text, such as a soft hyphen."""
    category, code = unicodedata.category(character), ord(character)
    if category[0] == "Z" or category == "Cc" or character == _ZERO_WIDTH_SPACE:
        return BLANK
    if category == "Cf":
        return None
    if category[0] == "M" or code in _HANGUL_TAILS:
        return FREE_MARK if unicodedata.combining(character) else MARK
    if category[0] == "P":
        return PUNCTUATION
    return LETTER if category[0] in "LN" and not bisect(_UNSPACED, code) % 2 else LONER


_NORMALISER = _Normaliser()
