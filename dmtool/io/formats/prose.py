"""A text on each line, as a table with one column. Its commas and quotes are only text."""

import re
from collections import Counter

from dmtool.engine import Array
from dmtool.errors import require
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import Cells
from dmtool.io.compression import format_suffix
from dmtool.io.formats.base import InputSpec, Sniffed, TextFormat
from dmtool.io.formats.lines import read_lines
from dmtool.io.formats.text import TextSplit
from dmtool.io.schema import TEXTS, Schema
from dmtool.io.sniff.sample import Sample
from dmtool.io.sources import STDIN_NAME

# In prose a space follows a comma. In a table, the next cell does.
_TIGHT_SEPARATOR = re.compile(r"\t|[,;|](?=\S)")
# Two words in a row, as in "red fox". [^\W\d_] is a letter of any script.
_TWO_WORDS = re.compile(r"[^\W\d_] [^\W\d_]")
_NUMBER = re.compile(r"[-+]?[\d.]+")


class ProseLines(TextFormat):
    """A .txt file or a pipe whose lines are prose, or that is given to a model which was fitted to such lines."""

    name = "prose"
    title = "a text on each line"
    is_table = True

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        options = spec.options
        is_table_by_options = options.format or options.header or options.text_column or options.columns
        is_plain_text = format_suffix(sample.name) == ".txt" or sample.name == STDIN_NAME
        if is_table_by_options or not is_plain_text or not sample.lines:
            return None

        # A model of one column of text takes these lines for that column, whatever it is called.
        name = spec.text_column or "text"
        cells = _TIGHT_SEPARATOR.split(sample.lines[0].strip().casefold())
        has_header = name.casefold() in (cell.strip('"') for cell in cells)
        is_for_model = spec.model_format == self.name
        if (has_header and options.header is None) or not (is_for_model or _are_prose(sample.lines)):
            return None
        first_line = sample.lines[0].strip()
        require(
            " " in first_line or is_for_model or options.header is False,
            f"{sample.name}: its first line, {first_line[:40]!r}, may be a header or a text; "
            "give --header or --no-header",
        )
        return Sniffed(Schema(sample.name, self, 1, (name,), TEXTS))

    def read(self, split: TextSplit, request: Request, only: Array | None) -> Batch:
        batch = read_lines(split.data(), split.schema, only)
        batch.drop_bad()
        batch.columns = {0: Cells.of(batch.records)}
        return batch


PROSE_LINES = ProseLines()


def _are_prose(lines: list[str]) -> bool:
    """Return whether these lines look like prose, and not a table."""
    if _are_separated(lines):
        return False
    phrases = sum(bool(_TWO_WORDS.search(line)) for line in lines)
    words = " ".join(lines).split()
    numbers = sum(bool(_NUMBER.fullmatch(word)) for word in words)
    # Columns that are parted by spaces give every line as many words, and some of those are numbers.
    is_aligned = len({len(line.split()) for line in lines}) == 1 and numbers >= len(lines) - 1 > 0
    return 2 * phrases > len(lines) and 2 * numbers < len(words) and not is_aligned


def _are_separated(lines: list[str]) -> bool:
    """Return whether most lines have some separator equally often, and with no space after it."""
    separated = [line for line in lines if _TIGHT_SEPARATOR.search(line)]
    counts = Counter(len(_TIGHT_SEPARATOR.findall(line)) for line in separated)
    return 2 * max(counts.values(), default=0) > len(lines)
