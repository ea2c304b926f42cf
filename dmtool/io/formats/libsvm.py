"""LIBSVM's lines, `label index:value index:value ...`, as sparse rows that keep the file's own indices."""

import math
import re
from itertools import pairwise

import numpy as np

from dmtool.engine import Array, SparseRows, row_of_each_value
from dmtool.io.batch import Batch
from dmtool.io.formats.base import InputSpec, Sniffed
from dmtool.io.formats.lines import LineFormat, start_with_hash
from dmtool.io.schema import Schema
from dmtool.io.sniff.sample import Sample
from dmtool.io.strings import Strings
from dmtool.kernels.libsvm import MAX_INDEX, parse_pairs

# What the sniffer takes for a pair, such as `12:0.5` or `qid:3`, but not the time `12:30:05`.
_PAIR_LIKE = re.compile(r"(\d+|qid):[^:,;]+")
# What follows a date is a time of day, as in `yes,2024-01-31 12:30`.
_ENDS_IN_DATE = re.compile(r"\d[-/.]\d\d?[-/.]\d+$")
_LINE_OF_ONE_PAIR = re.compile(r"\s*\d+:\S+\s*")

_VALID_PAIR = re.compile(
    r"0*(?P<index>[0-9]{1,10}):(?P<value>[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?)"
)

# A word ends at a blank or at a comment.
_WORD = re.compile(rb"[^\0- #]+")


class Libsvm(LineFormat):
    """The sparse format of LIBSVM and SVMlight. `decode_pairs` parses a batch of its lines."""

    name = "libsvm"
    title = "LIBSVM's sparse rows"
    is_sparse = True
    has_own_indices = True

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        named_format = spec.options.format
        is_libsvm = named_format == "libsvm" if named_format else _have_pairs(sample.lines)
        return Sniffed(Schema(sample.name, self)) if is_libsvm else None

    def are_comments(self, lines: Strings) -> Array:
        return start_with_hash(lines)


LIBSVM = Libsvm()


def decode_pairs(batch: Batch, largest: float) -> tuple[SparseRows, Strings]:
    """Parse a batch of LIBSVM's lines, and mark the bad ones.

    Args:
        batch: The lines.
        largest: The largest size that a value may have.

    Returns:
        Each line's row, with its indices in ascending order, and each line's label. Bad lines have them too.
    """
    lines = batch.records
    # Even a malformed pair is a word, which takes at least a byte and the space after it.
    most_pairs = lines.lengths.sum() // 2 + len(lines)
    indices = np.empty(most_pairs, np.int32)
    values = np.empty(most_pairs)
    pair_starts = np.empty(most_pairs, np.int32)
    label_spans = np.zeros((2, len(lines)), np.int64)
    offsets = np.zeros(len(lines) + 1, np.int64)
    is_ascending = parse_pairs(*lines.spans, indices, values, pair_starts, label_spans, offsets)
    indices = indices[: offsets[-1]]
    values = values[: offsets[-1]]

    # The kernel leaves NaN for any pair that it is unsure of, and Python looks at those again.
    faults: dict[int, str] = {}
    is_nan_or_too_large = ~(np.abs(values) <= largest)
    doubtful_pairs = np.flatnonzero(is_nan_or_too_large)
    doubtful_lines = offsets.searchsorted(doubtful_pairs, "right") - 1
    for pair, line in zip(doubtful_pairs, doubtful_lines.tolist(), strict=True):
        word = _word_at(lines.data, int(pair_starts[pair]))
        indices[pair], values[pair] = _parse_pair(word)
        if not abs(values[pair]) <= largest:
            fault = f"expected index:value, with a finite value and an index under 2³¹, not {word[:40]!r}"
            faults.setdefault(line, fault)

    if not is_ascending:
        # One sort orders every row, with a pair's line in the upper half of its key and its index in the lower.
        keys = row_of_each_value(offsets) << 32 | indices
        order = keys.argsort(kind="stable")
        keys = keys[order]
        indices = indices[order]
        values = values[order]
        for repeated_key in keys[1:][keys[1:] == keys[:-1]].tolist():
            line, index = divmod(repeated_key, 1 << 32)
            faults.setdefault(line, f"the index {index} is repeated")

    batch.reject(np.array(list(faults), int), faults.__getitem__)
    return SparseRows(values, indices, offsets), Strings(lines.data, *label_spans)


def _have_pairs(lines: list[str]) -> bool:
    """Return whether most of the two words that follow each line's label look like `index:value`."""
    words = []
    time_count = 0
    for line in lines:
        first_words = line.partition("#")[0].split(maxsplit=3)[:3]
        words += first_words[1:]
        time_count += sum(
            bool(_ENDS_IN_DATE.search(before) and _PAIR_LIKE.fullmatch(word))
            for before, word in pairwise(first_words)
        )
    if not words:  # No line has a second word, but each may be a lone pair with no label.
        return any(_LINE_OF_ONE_PAIR.fullmatch(line) for line in lines)
    pair_count = sum(bool(_PAIR_LIKE.fullmatch(word)) for word in words) - time_count
    return 2 * pair_count > len(words)


def _word_at(data: Array, start: int) -> str:
    """Return the word that starts at an offset."""
    word = _WORD.match(data.data, start)
    return word[0].decode(errors="replace") if word else ""


def _parse_pair(word: str) -> tuple[int, float]:
    """Return the index and the value of `index:value`. The value is NaN if the word is no such pair."""
    pair = _VALID_PAIR.fullmatch(word)
    if pair is None or int(pair["index"]) > MAX_INDEX:
        return 0, math.nan
    return int(pair["index"]), float(pair["value"])
