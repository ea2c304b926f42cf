"""The one sniffer: from a file's first bytes to its schema."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from dmtool.errors import require
from dmtool.io.columns import LIST, MISSING, NUMBER, OBJECT, Column
from dmtool.io.compression import format_suffix
from dmtool.io.formats.jsonl import decode_jsonl
from dmtool.io.schema import IDS, LABEL_NAMES, NUMBERS, OTHERS, VECTORS, Schema
from dmtool.io.selection import Columns
from dmtool.io.sniff.sample import SAMPLE_LINES, Sample
from dmtool.io.sniff.tables import named_header, table_of_texts, table_of_values, table_of_words
from dmtool.io.sniff.types import column_type
from dmtool.io.sources import BINARY_MAGICS, HEAD_BYTES
from dmtool.io.strings import padded
from dmtool.options import Options

_TELLING_SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv", ".txt")
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?(?:\s*#.*\n)*\s*(\[\s*)?\{\s*["}]')
_YAHOO_EVENT = re.compile(rb"^(\xef\xbb\xbf)?\d+[ \t]+\S+[ \t]+\S+[ \t]*\|[uU]ser", re.MULTILINE)
_VW_EVENT = re.compile(
    rb"^(\xef\xbb\xbf)?(shared[ \t]*\||(\d+ )*\S*:\S+:[\d.eE-]+( \d+)*[ \t]+\S*\|)", re.MULTILINE
)
_CB_EVENT = re.compile(r"[\d ]*\d:\S+:[^|]*\|")
_EVENT_START = re.compile(r'\s*"?[\d.]+"?[\s,;]+"?(id-)?[-+.\d]')
_SENTENCE_BREAK = re.compile(r" [^\W\d_]+ [^\W\d_]{2,}[.,!?]\W?(?: [^\W\d_]+ |$)")
_COUNTING = re.compile(rb"\W?0\W1(\W2|\s*$)")
_JSON_KEY = re.compile(rb'"([^"\\]{1,100})"\s*:')
_SIGNS_OF_NUMBERS = re.compile(rb"[-+.\d]+(?:[eE][-+]?\d+)?")
_WORD = re.compile(rb'"[^"]*"|[^\s,;|]+(?: [^\s,;|]+)*')
_NOT_MARKS = bytes(set(range(256)) - set(b'\t ,;|"#:[{'))


@dataclass(frozen=True)
class Expected:
    """What a job reads, which settles what a file's bytes leave open."""

    records: Literal["vectors", "documents", "events", "labels", "rows", "parquet"]
    options: Options
    names: tuple[str, ...] = ()  # A line that has one of these is a header.
    is_table: bool = False  # The user has named a column.
    columns: Columns = field(default_factory=Columns)  # They choose among the arrays of an .npz.


@dataclass(frozen=True)
class Layout:
    """A text file's schema, and enough to tell quickly that another file shares it."""

    schema: Schema
    preamble: bytes  # All before the first record.
    outline: object

    def fits(self, head: bytes, name: str) -> bool:
        outline = _outline(head, len(self.preamble), name, self.schema)
        return not head or (head.startswith(self.preamble) and outline == self.outline)


def binary_format(head: bytes, expected: Expected) -> str | None:
    if expected.options.format in ("npy", "npz", "parquet"):
        return expected.options.format
    format = next((format for magic, format in BINARY_MAGICS.items() if head.startswith(magic)), None)
    readers = {"npy": ("vectors", "labels", "documents"), "npz": ("vectors", "labels")}
    return None if format in readers and expected.records not in readers[format] else format


def sniff(text: bytes, name: str, expected: Expected) -> Layout:
    """`text` is a file's first whole lines, in UTF-8."""
    sample, format = Sample.of(text, name), expected.options.format
    if expected.records == "parquet":  # The job refuses it in its own words.
        return Layout(Schema(name, "lines"), b"", None)
    json_start = _JSON_START.match(text[:HEAD_BYTES])
    require(
        format or not (json_start and json_start[1]),
        f"{name}: a JSON array; `jq -c '.[]'` makes it JSON Lines",
    )
    if format in ("jsonl", "dsjson") or (
        not format and (json_start or format_suffix(name) in (".jsonl", ".ndjson"))
    ):
        schema, start = _json_lines(sample), 0
    else:
        by_job = {"vectors": _vectors, "documents": _documents, "events": _events, "labels": _labels}
        schema, start = by_job.get(expected.records, _table)(sample, expected)
    is_lent = bool(sample.lines) and text[start - 1 : start] in b"\r\n"
    return Layout(schema, text[:start], _outline(text, start, name, schema) if is_lent else None)


def _outline(head: bytes, start: int, name: str, schema: Schema) -> object:
    """What two files with one preamble must also share: the signs from which the sniffer drew its schema."""
    suffix, body = format_suffix(name), head[start : start + HEAD_BYTES]
    line = body.partition(b"\n")[0]
    if schema.format == "jsonl":
        signs: object = set(_JSON_KEY.findall(line))
    elif schema.format in ("lines", "text"):
        signs = b"\t" in line and schema.format == "text"
    elif schema.heading:
        signs = None
    elif schema.format == "csv":  # Where the words are, and which marks the numbers may have.
        words = _WORD.sub(b"a", _SIGNS_OF_NUMBERS.sub(b"", line)).rstrip()
        marks = [mark in body for mark in (b'"' if schema.separator == "," else b",.")]
        signs = words, marks, bool(_COUNTING.match(line))  # pandas' header 0,1,2 looks like a record.
    else:
        signs = set(line[:200].translate(None, _NOT_MARKS))
    return suffix in _TELLING_SUFFIXES and suffix, signs


def _json_lines(sample: Sample) -> Schema:
    batch = decode_jsonl(padded(sample.text), Schema(sample.name, "jsonl"))
    types = []
    for name, whole in zip(batch.schema.names or (), batch.columns.values(), strict=True):
        column = whole[np.flatnonzero(whole.kinds() != MISSING)[:SAMPLE_LINES]]
        kinds = set(column.kinds().tolist())
        if kinds == {LIST} and _are_numbers(column.items()[1]):
            types.append(VECTORS)
        else:
            types.append(column_type(name, column.texts().tolist()) if kinds - {LIST, OBJECT} else OTHERS)
        if kinds == {NUMBER} and types[-1] != IDS:  # True and false are numbers too.
            types[-1] = NUMBERS
    return replace(batch.schema, types="".join(types))


def _are_numbers(items: Column) -> bool:
    """Most decide, as in a column."""
    return not {LIST, OBJECT} & set(items.kinds().tolist()) and 2 * np.isfinite(items.numbers()).sum() > len(
        items
    )


def _table(sample: Sample, expected: Expected) -> tuple[Schema, int]:
    return table_of_values(sample, expected.options, expected.columns.prose)


def _vectors(sample: Sample, expected: Expected) -> tuple[Schema, int]:
    is_sparse = expected.options.format == "libsvm" or (
        not expected.options.format and _is_libsvm(sample.lines)
    )
    if is_sparse:
        return Schema(sample.name, "libsvm"), 0
    return (not (expected.options.header or expected.columns.prose) and table_of_words(sample)) or _table(
        sample, expected
    )


def _labels(sample: Sample, expected: Expected) -> tuple[Schema, int]:
    """A table with a column of them, or else a label a line."""
    schema, start = _table(sample, expected)
    is_table = schema.width > 1 and (schema.separator != " " or schema.named(*LABEL_NAMES, "y"))
    return (schema, start) if is_table else (Schema(sample.name, "labels", 1), 0)


def _documents(sample: Sample, expected: Expected) -> tuple[Schema, int]:
    """Lists of shingles are what is left, so whatever looks like something else is kept from passing for them."""
    format, suffix, text_field = expected.options.format, format_suffix(sample.name), expected.names[0]
    is_table = not format and (
        expected.is_table
        or (suffix != ".txt" and named_header(sample, text_field))
        or _is_table(sample.lines, suffix)
    )
    if is_table or format in ("csv", "tsv"):
        return table_of_texts(sample, text_field)
    require(not expected.is_table, f"{sample.name}: the format {format} has no fields to name")
    if format:
        has_tabs = format == "text" and all("\t" in line for line in sample.lines)
        return Schema(sample.name, format, separator="\t" if has_tabs else " "), 0
    require(
        not _is_prose(sample.lines),
        f"{sample.name} looks like prose; give --format lines for a document a line, or else text or shingles",
    )
    after_id, between = Sample.of(
        sample.text, sample.name, 5000
    ).list_separators()  # The first may all be bare ids.
    return Schema(sample.name, "shingles", separator=after_id, list_separator=between), 0


def _events(sample: Sample, expected: Expected) -> tuple[Schema, int]:
    """The course's layout is what is left."""
    head, format = sample.text[:HEAD_BYTES], expected.options.format
    format = format or ("r6a" if _YAHOO_EVENT.search(head) else "vw" if _VW_EVENT.search(head) else None)
    if format == "vw":  # In --cb_adf text, at most every other line has a label.
        lines = [line for line in sample.lines if line[:1] != "#"]
        is_cb = 3 * sum(bool(_CB_EVENT.match(line)) for line in lines) > 2 * len(lines)
        return Schema(sample.name, "cb" if is_cb else format), 0
    if format in (None, "csv"):
        schema, start = _table(sample, expected)
        is_named = (
            expected.is_table or schema.named(*expected.names) or (schema.names and schema.separator != " ")
        )
        has_spread_pool = any(
            re.fullmatch(r"(?i)pool.?(id.?)?(\d+|\.\.\.|…)", name) for name in schema.names or ()
        )
        if format or (is_named and not has_spread_pool):
            return schema, start
    titles = next((place for place, line in enumerate(sample.lines) if _EVENT_START.match(line)), 0)
    titles *= not any(line.lstrip()[0].isdigit() for line in sample.lines[:titles])
    start = sample.ends[titles - 1] if titles else 0
    if format in ("r6a", "r6b"):
        return Schema(sample.name, "yahoo"), start
    events = "\n".join(sample.lines[titles:])
    separator = ";" if ";" in events else sample[titles:].list_separators()[0].replace("\t", " ")
    decimal = "," if separator != "," and events.count(",") > events.count(".") else "."
    return Schema(sample.name, "course", separator=separator, decimal=decimal), start


def _is_libsvm(lines: list[str]) -> bool:
    words = [word for line in lines for word in line.partition("#")[0].split(None, 3)[1:3]]
    votes = sum(bool(re.fullmatch(r"(\d+|qid):[^:,;]+", word)) for word in words)
    return 2 * votes > len(words) or (
        not words and any(re.fullmatch(r"\s*\d+:\S+\s*", line) for line in lines)
    )


def _is_table(lines: list[str], suffix: str) -> bool:
    if len(lines) < 2:
        return False
    names, rest = re.split(r"[,;\t]", lines[0].replace('"', "").strip().lower()), "\n".join(lines[1:])
    is_named_so = suffix in (".csv", ".tsv")
    if len(names) == 1:
        is_heading = is_named_so and not re.search(r"\d", names[0])
        return is_heading and (len(rest.split()) > 3 * len(lines[1:]) or not re.search(r"[ \t,;|]", rest))
    is_header = all(re.fullmatch(r"|[^\W\d][\w .-]*", name) for name in names) and not re.search(
        r"\d", names[0]
    )
    has_phrases = re.search(r"[^\W\d]{2}\W? [^\W\d]{2}", rest) or len(rest.split()) > 3 * len(lines[1:])
    is_regular = all(len(re.findall(r"[,;\t]", line)) == len(names) - 1 for line in lines[1:])
    return bool(is_header and (has_phrases or is_regular) and (is_named_so or "id" in names))


def _is_prose(lines: list[str]) -> bool:
    """Most lines start with a word where an id would be, and go on in words; and they read as sentences."""
    if 2 * sum(len(_SENTENCE_BREAK.findall(line)) > 1 for line in lines) > len(lines):  # Perhaps after an id.
        return True
    worded = [
        line.strip() for line in lines if re.match(r"\W*[^\W\d_]+\W* \W*[^\W\d_]{2,}\W* \W*[^\W\d_]{2}", line)
    ]
    firsts = [line.split()[0] for line in worded]
    sentences = sum(
        line[-1] in ".!?" or (first.istitle() and len(first) > 1)
        for line, first in zip(worded, firsts, strict=True)
    )
    return 2 * len(worded) > len(lines) and (2 * sentences > len(worded) or len(set(firsts)) < len(firsts))
