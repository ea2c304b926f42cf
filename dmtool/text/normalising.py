"""Unicode's compatibility decomposition (NFKD) and case folding, as tables for the kernels."""

import unicodedata
from array import array
from collections.abc import Callable

import numpy as np

from dmtool.io import Strings
from dmtool.io.scripts import UNSPACED_SCRIPTS
from dmtool.text.forms import (
    BLANK,
    KIND_BITS,
    LAST_CODE_POINT,
    LETTER,
    MARK,
    PUNCTUATION,
    STANDALONE,
    UNORDERED_MARK,
    NormalForms,
)
from dmtool.text.kernels import count_code_points

CODE_POINTS = LAST_CODE_POINT + 1
_ASCII_CODE_POINTS = 128

_HANGUL_TAILS = range(0x1160, 0x1200)  # These are the vowels and final consonants of decomposed syllables.
_ACCENTS = range(0x300, 0x370)  # These are the accents of Latin, Greek and Cyrillic letters.
_ZERO_WIDTH_SPACE = "\u200b"


class Normaliser:
    """One way to normalise text. Its table is filled as characters turn up, since most of Unicode never does."""

    def __init__(self, respell: Callable[[str], str]) -> None:
        """`respell` is given each decomposed and case-folded character, and returns what replaces it."""
        self._respell = respell
        self._spans = np.zeros((CODE_POINTS, 2), np.int32)
        self._entries = array("I")
        self._spellings: dict[int, str] = {}  # This is what each code point in the table becomes.

    def for_texts(self, texts: Strings) -> tuple[NormalForms, int]:
        """Return a table that covers these texts, and a bound on how many characters they become."""
        counts = np.zeros(CODE_POINTS, np.int32)
        distinct = np.empty(CODE_POINTS + 1, np.int32)
        distinct_count = count_code_points(*texts.spans, counts, distinct)
        beyond_ascii = distinct[:distinct_count]
        for code in {*range(_ASCII_CODE_POINTS), *beyond_ascii.tolist()}.difference(self._spellings):
            self._add_to_table(code)

        longest_ascii_form = np.diff(self._spans[:_ASCII_CODE_POINTS]).max(initial=1)
        form_lengths = np.diff(self._spans[beyond_ascii])[:, 0].astype(int)
        most_characters = texts.lengths.sum() * longest_ascii_form + counts[beyond_ascii] @ form_lengths
        return NormalForms(self._spans, np.array(self._entries, np.uint32)), int(most_characters)

    def normalised(self, texts: Strings) -> Strings:
        """Return the texts as the kernels see them, with a space for each blank."""
        self.for_texts(texts)
        return Strings.of(text.translate(self._spellings) for text in texts.tolist())

    def _add_to_table(self, code: int) -> None:
        # Case folding can undo a decomposition, so Unicode's caseless matching decomposes once more after it.
        folded = unicodedata.normalize("NFKD", chr(code)).casefold()
        decomposed = unicodedata.normalize("NFKD", folded)
        start = len(self._entries)
        spelling = ""
        for character in "".join(map(self._respell, decomposed)):
            kind = _kind_of(character)
            if kind is not None:
                self._entries.append((ord(character) << KIND_BITS) | kind)
                spelling += " " if kind == BLANK else character
        self._spans[code] = start, len(self._entries)
        self._spellings[code] = spelling


def _kind_of(character: str) -> int | None:
    """Return a character's kind, or None for one that only shapes the text, such as a soft hyphen."""
    category = unicodedata.category(character)
    code = ord(character)
    if category.startswith("Z") or category == "Cc" or character == _ZERO_WIDTH_SPACE:
        return BLANK
    if category == "Cf":
        return None
    if category.startswith("M") or code in _HANGUL_TAILS:
        return UNORDERED_MARK if unicodedata.combining(character) else MARK
    if category.startswith("P"):
        return PUNCTUATION
    if category.startswith(("L", "N")) and not any(code in script for script in UNSPACED_SCRIPTS):
        return LETTER
    return STANDALONE


def _respell_in_name(character: str) -> str:
    """Drop the blanks, punctuation and accents of a name. As in AT&T and C#, two signs do belong to it."""
    if character == "&":
        return "and"
    if character == "#":
        return character
    if _kind_of(character) in (BLANK, PUNCTUATION) or ord(character) in _ACCENTS or character in "®©":
        return ""
    return character


def _respell_in_words_of_name(character: str) -> str:
    """Do as `_respell_in_name`, but leave a blank wherever a word ends."""
    respelled = _respell_in_name(character)
    if _kind_of(character) in (BLANK, PUNCTUATION, STANDALONE):
        return f" {respelled} "
    return respelled


def _respell_in_record(character: str) -> str:
    """Do as `_respell_in_name`, but keep the blanks."""
    if _kind_of(character) == BLANK:
        return character
    return " and " if character == "&" else _respell_in_name(character)


def _respell_in_number(character: str) -> str:
    """Keep digits and the plus sign, and turn everything else into a blank."""
    return character if character.isdecimal() or character == "+" else " "


TEXT = Normaliser(lambda character: character)  # Ordinary text is only decomposed and case-folded.
NAMES = Normaliser(_respell_in_name)  # With this, "A.B. Café" and "ab cafe" are alike.
WORDS_OF_NAMES = Normaliser(_respell_in_words_of_name)  # With this, "A.B. Café" becomes "a b cafe".
RECORDS = Normaliser(_respell_in_record)  # With this, "A.B. Café" becomes "ab cafe".
DIGITS = Normaliser(_respell_in_number)  # With this, a text's only words are its numbers and plus signs.
