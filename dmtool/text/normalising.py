"""NFKD and case folding, as tables for the kernels. A table is filled as characters turn up."""

import unicodedata
from array import array
from bisect import bisect
from collections.abc import Callable

import numpy as np

from dmtool.io import Strings
from dmtool.text.kernels import (
    BLANK,
    FREE_MARK,
    KIND_BITS,
    LETTER,
    LONER,
    MARK,
    PUNCTUATION,
    Normal,
    count_code_points,
)

CODE_POINTS = 0x110000
# Where the scripts written without spaces start and end: Thai and Lao, Myanmar, Khmer, Tai, Han and kana, and so on.
_UNSPACED = (
    0xE00, 0xF00, 0x1000, 0x10A0, 0x1780, 0x1800, 0x1950, 0x19E0, 0x1A20, 0x1AB0, 0x1B00, 0x1B80,
    0x2E80, 0xA4D0, 0xA980, 0xA9E0, 0x20000, 0x40000,
)  # fmt: skip
_HANGUL_TAILS = range(0x1160, 0x1200)  # The vowel and final consonant of a decomposed syllable.
_ACCENTS = range(0x300, 0x370)  # Of Latin, Greek and Cyrillic letters.
_ZERO_WIDTH_SPACE = "\u200b"


class Normaliser:
    def __init__(self, respell: Callable[[str], str]) -> None:
        """`respell` changes or drops a normalised character."""
        self._respell = respell
        self._spans, self._entries, self._known = np.zeros((CODE_POINTS, 2), np.int32), array("I"), set[int]()

    def for_texts(self, texts: Strings) -> tuple[Normal, int]:
        """The table, and the most characters that these texts can become."""
        counts, distinct = np.zeros(CODE_POINTS, np.int32), np.empty(CODE_POINTS + 1, np.int32)
        used = distinct[: count_code_points(*texts.spans, counts, distinct)]
        for code in {*range(128), *used.tolist()} - self._known:
            self._learn(code)
        lengths = np.diff(self._spans[used])[:, 0].astype(int)
        room = texts.lengths.sum() * np.diff(self._spans[:128]).max(initial=1) + counts[used] @ lengths
        return Normal(self._spans, np.array(self._entries, np.uint32)), int(room)

    def _learn(self, code: int) -> None:
        folded = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(code)).casefold())
        start = len(self._entries)
        for character in "".join(map(self._respell, folded)):
            if (kind := _kind(character)) is not None:
                self._entries.append(ord(character) << KIND_BITS | kind)
        self._spans[code] = start, len(self._entries)
        self._known.add(code)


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


def _in_a_name(character: str) -> str:
    if character in "&#":  # As in AT&T and C#, they are part of it.
        return "and" if character == "&" else character
    is_decoration = (
        _kind(character) in (BLANK, PUNCTUATION) or ord(character) in _ACCENTS or character in "®©"
    )
    return "" if is_decoration else character


TEXT = Normaliser(str)
NAMES = Normaliser(_in_a_name)
DIGITS = Normaliser(lambda character: character if character.isdecimal() or character == "+" else " ")
