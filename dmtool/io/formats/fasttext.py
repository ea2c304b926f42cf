"""fastText's lines, such as `__label__spam Win a prize`, as a table with the columns `label` and `text`."""

import re

import numpy as np

from dmtool.engine import Array
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import Cells, is_number
from dmtool.io.formats.base import InputSpec, Sniffed, TextFormat
from dmtool.io.formats.lines import read_lines
from dmtool.io.formats.text import TextSplit
from dmtool.io.schema import CATEGORIES, TEXTS, Schema
from dmtool.io.sniff.sample import Sample
from dmtool.io.strings import Strings
from dmtool.kernels.text import SPACE

_PREFIX = b"__label__"

# A label, with the blanks after it. It counts only where it starts a word.
_LABEL = re.compile(_PREFIX + rb"(?P<name>[^\0- ]+)[ \t]*")

# What the sniffer takes for a label. With one of these marks in it, the word is rather the start of a row of CSV.
_LABEL_WORD = re.compile(r'(?<!\S)__label__[^\s,;|"]+,?(?!\S)')

_CELL_SEPARATOR = re.compile(r"[,;|\t]")


class FastText(TextFormat):
    """A text a line. A word that starts with `__label__` is a label of the line, wherever it stands."""

    name = "fasttext"
    title = "fastText's lines"
    is_table = True
    has_label_words = True

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        has_labels = _have_labels(sample.lines)
        if spec.options.format:
            is_fasttext = spec.options.format == "fasttext"
        else:
            # A model that was trained on such lines is given them without labels too.
            is_expected = spec.model_format == self.name and not _has_header(sample.lines)
            is_fasttext = has_labels or is_expected
        if not is_fasttext:
            return None
        # The table has a column `label` only if the job needs it, or if --keep-columns may name it.
        if spec.needs_labels or (has_labels and spec.options.keep_columns):
            return Sniffed(Schema(sample.name, self, 2, ("label", "text"), CATEGORIES + TEXTS))
        return Sniffed(Schema(sample.name, self, 1, ("text",), TEXTS))

    def fingerprint(self, first_line: bytes, body: bytes, schema: Schema) -> object:
        return _PREFIX in first_line, super().fingerprint(first_line, body, schema)

    def read(self, split: TextSplit, request: Request, only: Array | None) -> Batch:
        batch = read_lines(split.data(), split.schema, only)
        batch.drop_bad()
        texts, labels, label_rows = _separate_labels(batch.records)
        (text_column,) = split.schema.named("text")
        batch.columns = {text_column: Cells.of(texts)}

        for label_column in split.schema.named("label"):
            batch.columns[label_column] = Cells(label_rows, labels)
        return batch


FASTTEXT = FastText()


def _separate_labels(lines: Strings) -> tuple[Strings, Strings, Array]:
    """Return each line's text, all the labels without their prefix, and the line of each label.

    A label at the start of a line is cut off its text. Any other is overwritten with spaces, in a copy.
    """
    spans = [(*label.span(), label.end("name")) for label in _LABEL.finditer(lines.data.data)]
    starts, ends, name_ends = np.array(spans if len(lines) else [], np.int64).reshape(-1, 3).T
    rows = lines.starts.searchsorted(starts, "right") - 1

    # The buffer also has the lines that were left out, whose labels belong to no row.
    is_in_line = (rows >= 0) & (starts < lines.ends[rows])
    starts_line = starts == lines.starts[rows]
    is_label = is_in_line & (starts_line | (lines.data[starts - 1] <= SPACE))

    text_starts = lines.starts.copy()
    text_starts[rows[starts_line]] = ends[starts_line]
    text = lines.data.copy()
    is_within_text = is_label & ~starts_line
    for start, end in zip(starts[is_within_text].tolist(), ends[is_within_text].tolist(), strict=True):
        text[start:end] = SPACE

    labels = Strings(lines.data, starts[is_label] + len(_PREFIX), name_ends[is_label])
    return Strings(text, text_starts, lines.ends), labels, rows[is_label]


def _have_labels(lines: list[str]) -> bool:
    """Return whether most lines have a label, and they are no table that merely spells its labels so."""
    labelled = [line for line in lines if _LABEL_WORD.search(line)]
    if 2 * len(labelled) <= len(lines):
        return False
    has_header = lines[0] != labelled[0] and bool(_CELL_SEPARATOR.search(lines[0]))
    has_words = any(not is_number(word) for line in labelled for word in _LABEL_WORD.sub("", line).split())
    return has_words and not has_header


def _has_header(lines: list[str]) -> bool:
    """Return whether the first line heads a table that has a column `text`."""
    cells = _CELL_SEPARATOR.split(lines[0]) if lines else []
    return "text" in (cell.strip(' "').casefold() for cell in cells)
