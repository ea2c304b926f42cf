"""Turns the two texts of a pair into HTML, with their differences or their shared passage marked."""

import difflib
import re
from collections.abc import Iterator
from html import escape
from typing import NamedTuple

import numpy as np

# These are Thai, Lao and the scripts of East Asia, which have no spaces between words.
_UNSPACED = r"\u0e00-\u0eff\u2e80-\ua4cf"
# A word is one character of those scripts, or up to 40 others. It keeps the white space that follows it.
_WORD = re.compile(rf"[{_UNSPACED}]\s*|[^\s{_UNSPACED}]{{1,40}}\s*")

# The time of difflib grows with the square of the words, so a passage is cut to this many.
MAX_PASSAGE_WORDS = 2000
# For the same reason, two whole texts are compared in a limited number of windows. The report says how many words were
# left out.
MAX_WINDOWS = 20
WINDOW_WORDS = 1000
# This many words are shown on either side of what is marked.
CONTEXT_WORDS = 12
# A passage is located in a longer text by its runs of this many words.
LOCATING_WORDS = 3
ELLIPSIS = "[…]"


class _Stretch(NamedTuple):
    """Some words of one text and some of the other, which are either the same words or take each other's place."""

    is_equal: bool
    in_first: slice
    in_second: slice


def mark_passage(part: str, whole: str) -> tuple[str, str]:
    """Return both texts as HTML, with the words that they share marked. The whole is cut to where the part lies."""
    part_words = _words_of(part)
    left_out = len(part_words) - MAX_PASSAGE_WORDS
    part_words = part_words[:MAX_PASSAGE_WORDS]
    whole_words = _words_of(whole)
    bare_part = _bare(part_words)
    bare_whole = _bare(whole_words)

    densest = _densest_place(bare_part, bare_whole)
    start = max(densest - CONTEXT_WORDS, 0)
    stop = densest + len(part_words) + CONTEXT_WORDS
    shown_words = whole_words[start:stop]

    part_html = ""
    whole_html = f"{ELLIPSIS} " if start > 0 else ""
    for stretch in _compare(bare_part, bare_whole[start:stop]):
        part_html += _html(part_words[stretch.in_first], is_marked=stretch.is_equal)
        whole_html += _html(shown_words[stretch.in_second], is_marked=stretch.is_equal)
    if stop < len(whole_words):
        whole_html += ELLIPSIS
    return part_html + _note_on_left_out(left_out), whole_html


def mark_differences(first: str, second: str, *, is_ordered: bool) -> tuple[str, str]:
    """Return both texts as HTML, with their differences marked, and long stretches that they share cut short.

    Unless `is_ordered`, the texts are lists of shingles, and are shown as sorted sets.
    """
    first_words = _words_of(first)
    second_words = _words_of(second)
    if not is_ordered:
        first_words = sorted({f"{word.strip()} " for word in first_words})
        second_words = sorted({f"{word.strip()} " for word in second_words})

    stripped_first = [word.strip() for word in first_words]
    stripped_second = [word.strip() for word in second_words]
    stretches = list(_compare_in_windows(stripped_first, stripped_second))

    first_html = "".join(_difference_html(first_words[s.in_first], is_equal=s.is_equal) for s in stretches)
    second_html = "".join(_difference_html(second_words[s.in_second], is_equal=s.is_equal) for s in stretches)
    first_html += _note_on_left_out(len(first_words) - stretches[-1].in_first.stop)
    second_html += _note_on_left_out(len(second_words) - stretches[-1].in_second.stop)
    return first_html, second_html


def _words_of(text: str) -> list[str]:
    return _WORD.findall(f"{text} ")


def _bare(words: list[str]) -> list[str]:
    """Return the words without their case, punctuation and white space."""
    return [re.sub(r"\W", "", word.casefold()) for word in words]


def _densest_place(part: list[str], whole: list[str]) -> int:
    """Return where the part most likely starts in the whole.

    A window as long as the part slides over the whole, and the one with the most of the part's runs of words wins.
    """
    if not 0 < len(part) < len(whole):
        return 0
    width = min(len(part), LOCATING_WORDS)
    runs = {tuple(part[at : at + width]) for at in range(len(part))}
    is_hit = [tuple(whole[at : at + width]) in runs for at in range(len(whole))]
    hits_before = np.cumsum([0, *is_hit])
    return int((hits_before[len(part) :] - hits_before[: -len(part)]).argmax())


def _compare(
    first: list[str], second: list[str], first_start: int = 0, second_start: int = 0
) -> list[_Stretch]:
    """Align two lists of words with difflib. The lists start at these places in their texts."""
    opcodes = difflib.SequenceMatcher(None, first, second, autojunk=False).get_opcodes()
    return [
        _Stretch(
            change == "equal",
            slice(first_start + first_from, first_start + first_to),
            slice(second_start + second_from, second_start + second_to),
        )
        for change, first_from, first_to, second_from, second_to in opcodes
    ]


def _compare_in_windows(first: list[str], second: list[str]) -> Iterator[_Stretch]:
    """Align two long lists of words from their start, passing over equal words without difflib's help."""
    i = 0
    j = 0
    for _ in range(MAX_WINDOWS):
        same = _common_start(first[i:], second[j:])
        yield _Stretch(is_equal=True, in_first=slice(i, i + same), in_second=slice(j, j + same))
        i += same
        j += same

        stretches = _compare(first[i : i + WINDOW_WORDS], second[j : j + WINDOW_WORDS], i, j)
        if max(len(first) - i, len(second) - j) <= WINDOW_WORDS:
            yield from stretches
            return
        stretches = _up_to_longest_match(stretches)
        yield from stretches
        i = stretches[-1].in_first.stop
        j = stretches[-1].in_second.stop


def _common_start(first: list[str], second: list[str]) -> int:
    """Return the number of words that two lists both start with."""
    for place, (word, other_word) in enumerate(zip(first, second, strict=False)):
        if word != other_word:
            return place
    return min(len(first), len(second))


def _up_to_longest_match(stretches: list[_Stretch]) -> list[_Stretch]:
    """Drop what follows a window's longest match, since it may match words beyond the window."""
    matches = [
        (stretch.in_first.stop - stretch.in_first.start, place)
        for place, stretch in enumerate(stretches)
        if stretch.is_equal
    ]
    if not matches:
        return stretches
    _, longest = max(matches)
    return stretches[: longest + 1]


def _difference_html(words: list[str], *, is_equal: bool) -> str:
    """Mark words that differ. Of equal ones, leave out the middle if it is longer than the context at either end."""
    if is_equal and len(words) > 3 * CONTEXT_WORDS:
        words = [*words[:CONTEXT_WORDS], f"{ELLIPSIS} ", *words[-CONTEXT_WORDS:]]
    return _html(words, is_marked=not is_equal)


def _html(words: list[str], *, is_marked: bool) -> str:
    text = escape("".join(words))
    return f"<mark>{text}</mark>" if is_marked and text else text


def _note_on_left_out(words: int) -> str:
    if words <= 0:
        return ""
    return f" <i>[{words:,} more words are not compared here]</i>"
