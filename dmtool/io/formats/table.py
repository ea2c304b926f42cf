"""Text tables: CSV, TSV and their like. They are read with any separator, and written as CSV."""

import re
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import is_number
from dmtool.io.formats import text as text_files
from dmtool.io.formats.base import InputSpec, Sniffed, TextFormat
from dmtool.io.formats.table_decoding import decode_table
from dmtool.io.formats.table_records import TableText, WantedCells, parse_table
from dmtool.io.formats.writing import TableWriter, TextOutputFormat, TextWriter, field_names, with_escapes
from dmtool.io.formatting import Table
from dmtool.io.output import Output
from dmtool.io.schema import Schema
from dmtool.io.sniff.sample import Sample
from dmtool.io.sniff.tables import sniff_table
from dmtool.io.sources import after_last_line
from dmtool.io.strings import Strings, padded

_SEPARATOR_NAMES = {
    ",": "commas",
    ";": "semicolons",
    "\t": "tabs",
    "|": "bars",
    " ": "spaces",
}

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = "=+-@\t\r"

# Matches up to the end of the last record that has a quoted cell, as in `...some text",42\n`.
_LAST_QUOTED_RECORD = re.compile(
    rb"""
    .* [^",;|\t\r\n]              # A byte of a cell's text, so what follows cannot open a cell.
    "(?:"")*                      # An odd run of quotes must then close the cell,
    (?: [,;|\t][^"\n]* | \r )?    # and if no later cell is quoted,
    \n                            # the record ends at the next line break.
    """,
    re.DOTALL | re.VERBOSE,
)

# With the numbers taken out and each phrase made `a`, the line `3.5,New York,7` is left as `,a,`.
_NUMBER_LIKE = re.compile(rb"[-+.\d]+(?:[eE][-+]?\d+)?")
_PHRASE = re.compile(rb'"[^"]*"|[^\s,;|]+(?: [^\s,;|]+)*')

# The start of pandas' header `0,1,2`, which would otherwise look like any other file's first record.
_COUNTING_HEADER = re.compile(rb"\W?0\W1(\W2|\s*$)")


class TextTable(TextFormat, TextOutputFormat):
    """Lines of cells with one separator. A cell may be quoted as in RFC 4180, and may then hold line breaks."""

    name = "csv"
    suffixes = (".csv",)
    is_table = True
    cells_are_text = True
    has_separator = True
    holds_one_table = True
    field_separator = ","
    special_bytes = b'",'

    def describe(self, schema: Schema) -> str:
        header = "a header" if schema.names else "no header"
        if not schema.separator:
            return f"one column with {header}"
        return f"a table with {header}, separated by {_SEPARATOR_NAMES[schema.separator]}"

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        """Take any text for a table. A subclass may take less."""
        return self.sniff_columns(sample, spec)

    def sniff_columns(self, sample: Sample, spec: InputSpec) -> Sniffed:
        """Return the layout that the sampled text has if it is a table."""
        return sniff_table(self, sample, spec)

    def fingerprint(self, first_line: bytes, body: bytes, schema: Schema) -> object:
        """Return where the first record has words, and which marks the numbers may have."""
        word_places = _PHRASE.sub(b"a", _NUMBER_LIKE.sub(b"", first_line)).rstrip()
        # Between commas, a number can have a comma of its own only inside quotes.
        telling_marks = b'"' if schema.separator == "," else b",."
        has_marks = [mark in body for mark in telling_marks]
        return word_places, has_marks, bool(_COUNTING_HEADER.match(first_line))

    def find_cut(self, block: bytes) -> int:
        """Guess where a record ends.

        Only a reader from the file's start knows whether a quote is open, so `TextSplit.resumed` mends a wrong guess.
        """
        tail = max(len(block) - text_files.PROBE_BYTES, 0)
        if block.find(b'"', tail) >= 0:
            quoted_record = _LAST_QUOTED_RECORD.match(block, tail)
            if quoted_record:
                return quoted_record.end()
        return after_last_line(block)

    def whole_records(self, text: bytes, schema: Schema) -> int:
        size = after_last_line(text)
        if b'"' not in text:
            return size
        lines = TableText(padded(text[:size]), file_ends=[], max_quoted_bytes=text_files.MAX_LINE_BYTES)
        open_record = parse_table(lines, schema, WantedCells(numbers=[], texts=[], least_cells=0)).stop
        return size if open_record is None else open_record

    def read(self, split: text_files.TextSplit, request: Request, only: Array | None) -> Batch:
        text = TableText(split.data(), split.file_ends, text_files.MAX_LINE_BYTES)
        batch = decode_table(text, split.schema, request)
        batch.keep(batch.is_good if only is None else np.isin(batch.positions, only))
        return batch

    def open_writer(self, output: Output, first_table: Table) -> TableWriter:
        names = field_names(first_table)
        header = ",".join(map(self.escape, names))
        output.write(f"{header}\n".encode())
        return TextWriter(self, output, has_protected_cells=any(map(_is_formula, names)))

    def protects_cells(self, table: Table) -> bool:
        return any(map(_has_formula, table.values()))

    def spell_texts(self, texts: Strings, separator: str = ",") -> Strings:
        """Return packed texts as the cells of a table with this separator."""
        special_counts = self.count_special_bytes(texts)
        if separator != ",":
            special_counts += texts.count(ord(separator))
        special_counts += _start_like_formulas(texts)
        return with_escapes(texts, special_counts, partial(self.escape, separator=separator))

    def escape(self, text: str, separator: str = ",") -> str:
        if _is_formula(text):
            text = f"'{text}"
        if any(mark in text for mark in f'{separator}"\r\n'):
            doubled = text.replace('"', '""')
            return f'"{doubled}"'
        return text

    def empty_record(self, table: Table) -> str:
        # With one column the line would be blank, and readers of CSV skip blank lines.
        return super().empty_record(table) or '""'


CSV = TextTable()


def protection_note(output_name: str, remedy: str) -> str:
    """Return the note for an output in which some cells have been protected. `remedy` says how to avoid that."""
    return f"In {output_name}, cells that a spreadsheet would run as formulas start with an added '. {remedy}"


def _has_formula(column: Any) -> bool:
    """Return whether a column, of any of the kinds that a table may have, has a cell that would run as a formula."""
    if column is None or isinstance(column, np.ndarray):  # An array holds numbers.
        return False
    if not isinstance(column, Strings):
        return any(_is_formula(str(value)) for value in column)
    suspects = column[_start_like_formulas(column)]
    if not len(suspects):
        return False
    distinct, _ = suspects.categories()
    return any(map(_is_formula, distinct))


def _is_formula(text: str) -> bool:
    return text.startswith(tuple(_FORMULA_STARTS)) and not is_number(text)


def _start_like_formulas(texts: Strings) -> Array:
    """Return which texts start as a formula does. Some of them may be numbers."""
    return np.isin(texts.data[texts.starts], list(_FORMULA_STARTS.encode())) & (texts.lengths > 0)
