"""Cuts Vowpal Wabbit's text into its words, so that Python has to look at each distinct word only once."""

from typing import NamedTuple

import numpy as np

from dmtool.engine import Array
from dmtool.kernels.hashing import hash_bytes, mix
from dmtool.kernels.jit import inlined, kernel, u64
from dmtool.kernels.numbers import POINT, parse_float_before
from dmtool.kernels.text import COLON, SPACE

BAR = ord("|")


class Words(NamedTuple):
    """The words of some texts of features, such as `user age:31 city:paris |page sport`.

    A word's *stem* is the word without any plain number: `age`, `city:paris` and `sport`.

    Attributes:
        offsets: The offsets of each text's words.
        namespaces: Shape (2, words). The start and the end of the namespace that each word is in. It may be empty.
        stems: Shape (2, words). The start and the end of each stem.
        numbers: The number after each stem, or 1 if there is none.
        keys: A hash of each word's namespace and stem.
    """

    offsets: Array
    namespaces: Array
    stems: Array
    numbers: Array
    keys: Array


@kernel
def find_bars(data: Array, starts: Array, ends: Array) -> Array:
    """Return where each line has its first bar, or else where it ends."""
    bars = np.empty(len(starts), np.int64)
    for line in range(len(starts)):
        at = starts[line]
        while at < ends[line] and data[u64(at)] != BAR:
            at += 1
        bars[line] = at
    return bars


@kernel
def find_words(data: Array, starts: Array, ends: Array) -> Words:
    """Return the words of texts that each start just after a bar. A word that touches a bar is a namespace."""
    most_words = _count_blanks(data, starts, ends)  # A blank comes before every word but a namespace.
    offsets = np.zeros(len(starts) + 1, np.int64)
    namespaces = np.empty((2, most_words), np.int64)
    stems = np.empty((2, most_words), np.int64)
    numbers = np.empty(most_words)
    keys = np.empty(most_words, np.uint64)

    count = 0
    for text in range(len(starts)):
        at = starts[text]
        end = ends[text]
        while at < end:
            namespace_start = at
            namespace_end = _end_of_word(data, at, end)
            namespace_key = u64(0)
            if namespace_end > namespace_start:
                # Mixing it once more keeps `a b` from having the key of `b a`.
                namespace_key = mix(hash_bytes(data, namespace_start, namespace_end))

            at = namespace_end
            while at < end and data[u64(at)] != BAR:
                if data[u64(at)] <= SPACE:
                    at += 1
                    continue
                word_end = _end_of_word(data, at, end)
                stem_end, number = _split_off_number(data, at, word_end)
                namespaces[0, count] = namespace_start
                namespaces[1, count] = namespace_end
                stems[0, count] = at
                stems[1, count] = stem_end
                numbers[count] = number
                keys[count] = namespace_key ^ hash_bytes(data, at, stem_end)
                count += 1
                at = word_end
            at += 1  # This passes the bar.
        offsets[text + 1] = count
    return Words(offsets, namespaces[:, :count], stems[:, :count], numbers[:count], keys[:count])


@kernel
def add_up_repeats(offsets: Array, features: Array, values: Array, n_features: int) -> None:
    """Merge the values of a feature that a row has more than once, in place. The rows move up to stay end to end."""
    latest_places = np.full(n_features, -1, np.int64)
    count = 0
    start = 0
    for row in range(len(offsets) - 1):
        new_start = count
        end = offsets[row + 1]
        for at in range(start, end):
            feature = features[at]
            if latest_places[feature] >= new_start:
                values[latest_places[feature]] += values[at]
                continue
            latest_places[feature] = count
            features[count] = feature
            values[count] = values[at]
            count += 1
        offsets[row + 1] = count
        start = end


@inlined
def _count_blanks(data: Array, starts: Array, ends: Array) -> int:
    count = 0
    for text in range(len(starts)):
        for at in range(starts[text], ends[text]):
            count += data[u64(at)] <= SPACE
    return count


@inlined
def _end_of_word(data: Array, at: int, end: int) -> int:
    while at < end and data[u64(at)] > SPACE and data[u64(at)] != BAR:
        at += 1
    return at


@inlined
def _split_off_number(data: Array, start: int, end: int) -> tuple[int, float]:
    """Return where a word's stem ends, and its number. A word without a name and a plain number is all stem."""
    colon = start
    while colon < end and data[u64(colon)] != COLON:
        colon += 1
    if start < colon < end:
        number, number_end = parse_float_before(data, colon + 1, end, POINT)
        if number_end == end and not np.isnan(number):
            return colon, number
    return end, 1.0
