"""The text files of word2vec and GloVe."""

import re

from dmtool.io.columns import as_number, is_number
from dmtool.io.formats.base import InputSpec, Sniffed
from dmtool.io.formats.table import TextTable
from dmtool.io.schema import CATEGORIES, NUMBERS, Schema
from dmtool.io.sniff.sample import Sample

# The share of sampled lines that must be a word and its vector. It is a rule of thumb, which leaves room for a few
# damaged lines, or for words with a space in them.
_LEAST_REGULAR_SHARE = 0.9

# How many of a vector's values are checked to be numbers. A few tell as much as hundreds would.
_CHECKED_VALUES = 8


class WordVectors(TextTable):
    """Lines of a word and its vector, parted by spaces. A word may be anything, even `"` or `#`.

    word2vec starts with a line that has the number of words and of dimensions. GloVe has no such line.
    """

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        if spec.options.header or spec.text_column:
            return None
        rows = _literal_rows(sample)
        has_counts = _starts_with_counts(rows)
        if has_counts:
            rows = rows[1:]
        if not _are_word_vectors(rows, has_counts):
            return None
        types = CATEGORIES + NUMBERS * (len(rows[0]) - 1)
        schema = Schema(sample.name, self, len(types), types=types, is_literal=True)
        return Sniffed(schema, sample.ends[0] if has_counts else 0)


WORD_VECTORS = WordVectors()


def _literal_rows(sample: Sample) -> list[list[str]]:
    """Return the words of each sampled line, with no regard for quotes and comments."""
    text = sample.text[: max(sample.ends, default=0)].decode(errors="replace").lstrip("\ufeff")
    lines = [line for line in re.split("[\r\n]", text) if line.strip()]
    return [re.split("[ \t]+", line.strip(" \t")) for line in lines]


def _starts_with_counts(rows: list[list[str]]) -> bool:
    """Return whether the first row is word2vec's, such as `71291 200` above vectors of 200 values."""
    if len(rows) < 2 or len(rows[0]) != 2:
        return False
    word_count, dimensions = rows[0]
    # With one dimension, the row would be as wide as the others, and might be a record.
    return word_count.isdecimal() and dimensions == str(len(rows[1]) - 1) and dimensions != "1"


def _are_word_vectors(rows: list[list[str]], has_counts: bool) -> bool:
    """Return whether the first row, and nearly every other, is a word and then two or more numbers."""
    if not rows or len(rows[0]) <= 2:
        return False
    first_word = rows[0][0]
    if is_number(first_word) and not has_counts:
        return False
    words = [row[0] for row in rows if len(row) == len(rows[0]) and _has_vector(row)]
    if words[:1] != [first_word] or len(words) < _LEAST_REGULAR_SHARE * len(rows):
        return False
    if has_counts:
        return True
    # A first column of labels would repeat, and one that is quoted throughout belongs to an ordinary table.
    are_distinct = len(set(words)) == len(words)
    are_quoted = all(word.startswith('"') for word in words)
    return len(words) > 2 and are_distinct and not are_quoted


def _has_vector(row: list[str]) -> bool:
    return all(as_number(cell) is not None for cell in row[1 : 1 + _CHECKED_VALUES])
