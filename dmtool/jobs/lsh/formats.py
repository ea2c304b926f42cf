"""The formats of a corpus, and how a file or a folder shows which one it has."""

import codecs
import re
from collections import Counter
from dataclasses import replace

import numpy as np

from dmtool.engine import Array
from dmtool.errors import InputError, require
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import Cells, is_number
from dmtool.io.compression import format_suffix
from dmtool.io.formats.base import Format, InputSpec, Sniffed
from dmtool.io.formats.columnar import COLUMNAR_FORMATS
from dmtool.io.formats.jsonl import JSON_LINES
from dmtool.io.formats.lines import ID_COLUMN, LINES, TEXT_COLUMN, LineFormat, are_empty_rows
from dmtool.io.formats.npy import NPY
from dmtool.io.formats.table import TextTable
from dmtool.io.formats.table_decoding import whole_rows_of
from dmtool.io.formats.text import TextSplit
from dmtool.io.formats.vecs import VECS_FORMATS
from dmtool.io.formats.wet import WET
from dmtool.io.schema import TEXTS, Schema
from dmtool.io.sniff.headers import NamedHeader, Rows, named_header
from dmtool.io.sniff.sample import Sample
from dmtool.io.sniff.separators import list_separators, lone_column_separator, shows_quoting, table_separator
from dmtool.io.strings import Strings
from dmtool.options import Options

# The separators of shingles are judged on this many lines, since the first few hundred may all be bare ids.
_SHINGLE_SAMPLE_LINES = 5000

# A file whose lines have more words than this on average is taken to hold phrases, and not ids or shingles. The number
# is a rule of thumb.
_MAX_WORDS_WITHOUT_PHRASES = 3

# In these patterns, [^\W\d_] is a letter of any script.
# The end of a sentence or clause, as in " the end. Then " or " at last,".
_SENTENCE_BREAK = re.compile(r" [^\W\d_]+ [^\W\d_]{2,}[.,!?]\W?(?: [^\W\d_]+ |$)")
# Three words at a line's start, as in "It was the".
_THREE_WORDS = re.compile(r"\W*[^\W\d_]+\W* \W*[^\W\d_]{2,}\W* \W*[^\W\d_]{2}")
# Two words in a row, as in "red fox".
_TWO_WORDS = re.compile(r"[^\W\d]{2}\W? [^\W\d]{2}")
# A column's name, such as "doc id", or the empty name of a column of row numbers.
_COLUMN_NAME = re.compile(r"|[^\W\d][\w .-]*")
_SEPARATOR = re.compile(r"[,;\t]")


class DocumentTable(TextTable):
    """A text table of documents. It has a header unless --no-header says not, and every column is read as text."""

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        if not self._recognises(sample, spec):
            return None
        if not sample.lines:
            return Sniffed(Schema(sample.name, self))

        has_header = spec.options.header is not False
        named = named_header(sample, spec.text_column) if has_header else None
        line, separator = named or NamedHeader(0, table_separator(sample))
        if separator in ("", " ") or (has_header and separator not in sample.lines[line]):
            separator = lone_column_separator(sample)
        rows = sample.rows(separator)
        if not has_header:
            return Sniffed(self._schema(sample, separator, width=_usual_cell_count(sample, separator)))

        if named is None and spec.options.header is None:
            _refuse_doubtful_header(rows, spec.text_column, sample.name)
        names = tuple(rows[line])
        schema = replace(
            self._schema(sample, separator, len(names)), names=names, heading=_heading(sample, line)
        )
        return Sniffed(schema, sample.ends[line])

    def fingerprint(self, first_line: bytes, body: bytes, schema: Schema) -> object:
        """Return None if the file has a header. That alone decides the schema, so the rows need not be compared."""
        return None if schema.names else super().fingerprint(first_line, body, schema)

    def _schema(self, sample: Sample, separator: str, width: int) -> Schema:
        return Schema(
            sample.name,
            self,
            width,
            types=TEXTS * width,
            separator=separator,
            shows_quoting=shows_quoting(sample, separator, width),
        )

    def _recognises(self, sample: Sample, spec: InputSpec) -> bool:
        """Return whether the user's options or the file's first lines say that it is a table."""
        named_format = spec.options.format
        if named_format in ("csv", "tsv"):
            return True
        if named_format:
            require(
                not spec.names_a_column, f"{sample.name}: the format {named_format} has no fields to name"
            )
            return False
        if spec.names_a_column or spec.options.header:
            return True
        suffix = format_suffix(sample.name)
        if suffix != ".txt" and named_header(sample, spec.text_column):
            return True
        return _looks_like_table(sample.lines, has_table_suffix=suffix in (".csv", ".tsv"))


class IdLines(LineFormat):
    """Lines that each have an id, the schema's separator, and then the record's content."""

    has_separator = True

    def read(self, split: TextSplit, request: Request, only: Array | None) -> Batch:
        batch = super().read(split, request, only)
        ids, contents = batch.records.first_cells(ord(split.schema.separator))
        batch.columns = {TEXT_COLUMN: Cells.of(contents), ID_COLUMN: Cells.of(ids)}
        unnamed = np.flatnonzero(ids.lengths == 0)
        batch.reject(unnamed[~are_empty_rows(batch.records[unnamed])], "the id is missing")
        batch.keep(ids.lengths > 0)
        return batch


class IdAndText(IdLines):
    """An id and a document on each line. Only --format chooses it."""

    name = "text"
    title = "an id and a text on each line"

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        if spec.options.format != "text":
            return None
        has_tabs = all("\t" in line for line in sample.lines)
        return Sniffed(Schema(sample.name, self, separator="\t" if has_tabs else " "))

    def fingerprint(self, first_line: bytes, body: bytes, schema: Schema) -> object:
        """Return whether the line has a tab. A file that agrees in this takes the same schema without being sniffed."""
        return b"\t" in first_line


class ShingleLists(IdLines):
    """An id and a set of shingles on each line. Text that fits no other format is read so, unless it is prose."""

    name = "shingles"
    title = "an id and its shingles on each line"

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        if spec.options.format == "shingles":
            return Sniffed(Schema(sample.name, self))
        if spec.options.format:
            return None
        require(
            not _looks_like_prose(sample.lines),
            f"{sample.name} looks like prose; give --format lines for a document a line, or else text or shingles",
        )
        marks = list_separators(Sample.of(sample.text, sample.name, _SHINGLE_SAMPLE_LINES))
        return Sniffed(
            Schema(sample.name, self, separator=marks.after_id, list_separator=marks.between_items)
        )


DOCUMENT_TABLE = DocumentTable()
ID_AND_TEXT = IdAndText()
SHINGLES = ShingleLists()
CORPUS_FORMATS = (
    NPY,
    *VECS_FORMATS,
    *COLUMNAR_FORMATS,
    WET,
    JSON_LINES,
    DOCUMENT_TABLE,
    ID_AND_TEXT,
    SHINGLES,
    LINES,
)

# The formats in which an index keeps its records, by the names that its manifest has for them.
SAVED_FORMATS = {format.name: format for format in (ID_AND_TEXT, SHINGLES)}


def corpus_spec(options: Options, text_field: str, names_a_field: bool) -> InputSpec:
    """Return what the sniffer needs to know to read a corpus.

    Args:
        options: The user's options.
        text_field: The name of the first field that is compared, by which a table's header is found.
        names_a_field: Whether the user has named any field, so that the corpus must be a table.
    """
    return InputSpec(
        options,
        CORPUS_FORMATS,
        text_column=text_field,
        names_a_column=names_a_field,
        needs_column_types=False,
    )


def holds_shingles(format: Format) -> bool:
    """Return whether a format's records are ready-made sets of shingles, and not texts to be cut into them."""
    return isinstance(format, ShingleLists)


def _usual_cell_count(sample: Sample, separator: str) -> int:
    """Return how many cells most of the sampled records have, empty ones included."""
    rows = whole_rows_of(Strings.of(sample.lines), separator)
    ((count, _),) = Counter(map(len, rows)).most_common(1)
    return count


def _refuse_doubtful_header(rows: Rows, text_field: str, name: str) -> None:
    """Refuse a table whose text is named by its column's number, unless the first row is plainly a header.

    It is one if it has a name such as `id`, or a word above a column of numbers.
    """
    first_row, *rows_below = rows
    is_named_by_number = text_field.removeprefix("-").isdecimal() and text_field not in first_row
    if not is_named_by_number:
        return
    for column, heading in enumerate(first_row):
        cells_below = [row[column] for row in rows_below if len(row) > column]
        is_above_numbers = bool(cells_below) and all(map(is_number, cells_below))
        if heading.lower() in ("id", "text") or (is_above_numbers and heading.isidentifier()):
            return
    raise InputError(f"{name}: its first row may be a header or a record; give --header or --no-header")


def _heading(sample: Sample, line: int) -> bytes:
    """Return a header as an output should repeat it: after the file's byte order mark, and with a line break."""
    heading = sample.text[sample.starts[line] : sample.ends[line]]
    if sample.text.startswith(codecs.BOM_UTF8):
        heading = codecs.BOM_UTF8 + heading
    if not heading.endswith((b"\r", b"\n")):
        heading += b"\n"
    return heading


def _looks_like_table(lines: list[str], *, has_table_suffix: bool) -> bool:
    """Return whether lines are a table, though no header names the text field.

    The user is then told that the field is missing, where otherwise the rows would silently be read as shingles.
    """
    if len(lines) < 2:
        return False
    names = _SEPARATOR.split(lines[0].replace('"', "").strip().lower())
    if re.search(r"\d", names[0]):  # That is a record's id, such as doc1.
        return False
    records = lines[1:]
    body = "\n".join(records)
    is_wordy = len(body.split()) > _MAX_WORDS_WITHOUT_PHRASES * len(records)
    if len(names) == 1:
        has_single_words = not re.search(r"[ \t,;|]", body)
        return has_table_suffix and (is_wordy or has_single_words)

    is_header = all(_COLUMN_NAME.fullmatch(name) for name in names)
    has_phrases = is_wordy or bool(_TWO_WORDS.search(body))
    is_regular = all(len(_SEPARATOR.findall(record)) == len(names) - 1 for record in records)
    return is_header and (has_phrases or is_regular) and (has_table_suffix or "id" in names)


def _looks_like_prose(lines: list[str]) -> bool:
    """Return whether most lines read as sentences, so that their first words would be mistaken for ids."""
    # Several clauses show prose even after an id.
    with_clauses = sum(len(_SENTENCE_BREAK.findall(line)) > 1 for line in lines)
    if 2 * with_clauses > len(lines):
        return True

    worded_lines = [line.strip() for line in lines if _THREE_WORDS.match(line)]
    if 2 * len(worded_lines) <= len(lines):
        return False
    # Shingles may be words too. But their lines seldom start with a capital or end as a sentence does, and their first
    # words, being ids, never repeat.
    first_words = [line.split()[0] for line in worded_lines]
    sentences = sum(
        line[-1] in ".!?" or (first_word.istitle() and len(first_word) > 1)
        for line, first_word in zip(worded_lines, first_words, strict=True)
    )
    return 2 * sentences > len(worded_lines) or len(set(first_words)) < len(first_words)
