"""JSON Lines. Each key of the records is a column."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dmtool.engine import Array, groups_of
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import LIST, MISSING, NUMBER, OBJECT, TEXT, Cells, Column
from dmtool.io.compression import format_suffix
from dmtool.io.formats.base import InputSpec, Sniffed, TextFormat
from dmtool.io.formats.lines import are_comments, read_lines
from dmtool.io.formats.number_cells import note_units
from dmtool.io.formats.text import TextSplit
from dmtool.io.formats.writing import TextOutputFormat
from dmtool.io.formatting import Table
from dmtool.io.schema import IDS, NUMBERS, OTHERS, VECTORS, Schema
from dmtool.io.sniff.numbers import with_marks_of_strings
from dmtool.io.sniff.sample import SAMPLE_LINES, Sample
from dmtool.io.sniff.types import column_type
from dmtool.io.sources import HEAD_BYTES
from dmtool.io.spark_vectors import are_spark_vectors
from dmtool.io.strings import Numbering, Strings, padded
from dmtool.kernels.bits import PADDING
from dmtool.kernels.json import COMMA, MAX_DEPTH, split_members, unescape

_JSON_START = re.compile(
    rb"""
    (?:\xef\xbb\xbf)?       # A byte order mark.
    (?:\s*\#.*\n)* \s*      # Comments.
    \{\s*["}]               # The start of an object.
    """,
    re.VERBOSE,
)

# A key at any depth, such as `"text":`.
_KEY = re.compile(rb'"([^"\\]{1,100})"\s*:')

_KIND_BY_FIRST_BYTE = np.full(256, NUMBER)
_KIND_BY_FIRST_BYTE[ord("n")] = MISSING
_KIND_BY_FIRST_BYTE[ord('"')] = TEXT
_KIND_BY_FIRST_BYTE[ord("[")] = LIST
_KIND_BY_FIRST_BYTE[ord("{")] = OBJECT

_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


class JsonLines(TextFormat, TextOutputFormat):
    """A JSON object a line."""

    name = "jsonl"
    title = "JSON Lines"
    suffixes = (".jsonl", ".ndjson", ".json")
    is_table = True
    has_keyed_records = True
    allows_nested_fields = True
    field_separator = ", "
    special_bytes = b'"\\'

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed | None:
        if not self.recognises(sample, spec):
            return None
        return Sniffed(self.sniff_keys(sample, spec))

    def recognises(self, sample: Sample, spec: InputSpec) -> bool:
        """Return whether --format, the file's first bytes or its name say that it is JSON Lines."""
        if spec.options.format:
            return spec.options.format == "jsonl"
        starts_with_object = bool(_JSON_START.match(sample.text[:HEAD_BYTES]))
        return starts_with_object or format_suffix(sample.name) in (".jsonl", ".ndjson")

    def sniff_keys(self, sample: Sample, spec: InputSpec) -> Schema:
        """Return the schema with a column for each key of the sampled records."""
        batch = decode_jsonl(padded(sample.text), Schema(sample.name, self))
        columns = list(batch.columns.values())
        types = "".join(map(_column_type, batch.schema.names or (), columns))
        schema = replace(batch.schema, types=types)

        numeric = [column for column, letter in zip(columns, types, strict=True) if letter == NUMBERS]
        number_strings = [string for column in numeric for string in _first_texts(column, TEXT)]
        if not number_strings:
            return schema
        has_fractions = any("." in number for column in numeric for number in _first_texts(column, NUMBER))
        return with_marks_of_strings(schema, number_strings, has_fractions, spec)

    def fingerprint(self, first_line: bytes, body: bytes, schema: Schema) -> object:
        return set(_KEY.findall(first_line))

    def read(self, split: TextSplit, request: Request, only: Array | None) -> Batch:
        return decode_jsonl(split.data(), split.schema, request.numbers, only)

    def spell_texts(self, texts: Strings) -> Strings:
        return Strings.side_by_side([super().spell_texts(texts)], ['"', '"'])

    def escape(self, text: str) -> str:
        return _to_json(text)[1:-1]

    def spell_value(self, value: object) -> str:
        return _to_json(value)

    def spell_matrix(self, matrix: Array) -> Strings:
        return Strings.side_by_side([super().spell_matrix(matrix)], ["[", "]"])

    def punctuation(self, names: Sequence[str]) -> list[str]:
        marks = []
        for place, name in enumerate(names):
            before_key = ", " if place else "{"
            marks.append(f"{before_key}{_to_json(name)}: ")
        return [*marks, "}\n"]

    def empty_record(self, table: Table) -> str:
        return _to_json(dict.fromkeys(table))


JSON_LINES = JsonLines()


class Members(NamedTuple):
    """What some JSON objects or lists hold, one level down.

    Attributes:
        offsets: Where each object's or list's members start among all the members, and then where they end.
        keys: Each member's key, if it is in an object.
        values: Each member's value.
        is_invalid: Which of the objects or lists are not valid JSON.
    """

    offsets: Array
    keys: "Json"
    values: "Json"
    is_invalid: Array


class Json(Cells):
    """A column of JSON values, as they are spelled. True and false count as numbers."""

    values: Strings

    def kinds(self) -> Array:
        return _KIND_BY_FIRST_BYTE[self.values.data[self.values.starts]]

    def texts(self) -> Strings:
        """Return a string's text, nothing for a null, and the spelling of anything else."""
        data, starts, ends = self.values.spans
        kinds = self.kinds()
        ends = np.where(kinds == MISSING, starts, ends)
        is_string = kinds == TEXT
        if not is_string.any():
            return Strings(data, starts, ends)
        quote_bytes = is_string.astype(np.int64)
        without_quotes = Strings(data, starts + quote_bytes, ends - quote_bytes)
        unescaped = np.empty(without_quotes.lengths.sum() + PADDING, np.uint8)
        return Strings.at(unescaped, unescape(*without_quotes.spans, unescaped))

    def items(self) -> tuple[Array, Column]:
        if (self.kinds() == TEXT).all():  # A string may spell a list, as a cell of CSV does.
            return super().items()
        members = self.members()
        return members.offsets, members.values

    def fields(self) -> dict[str, Column]:
        members = self[self.kinds() == OBJECT].members()
        return _by_key(members.keys, members.values)

    def merged(self, other: "Json") -> "Json":
        """Return this column with the values of `other`, which belong to other records of the same batch."""
        starts = np.append(self.values.starts, other.values.starts)
        ends = np.append(self.values.ends, other.values.ends)
        rows = np.append(self.rows, other.rows)
        return Json(rows, Strings(self.values.data, starts, ends))[rows.argsort()]

    def members(self) -> Members:
        """Split each value into its members."""
        # A value has at most one member more than it has commas.
        most_members = self.values.count(COMMA).sum() + len(self) + 1
        spans = np.empty((4, most_members), np.int64)
        offsets, is_invalid = split_members(*self.values.spans, spans)
        key_starts, key_ends, value_starts, value_ends = spans[:, : offsets[-1]]
        rows = np.repeat(self.rows, np.diff(offsets))
        keys = Json(rows, Strings(self.values.data, key_starts, key_ends))
        values = Json(rows, Strings(self.values.data, value_starts, value_ends))
        return Members(offsets, keys, values, is_invalid)


def decode_jsonl(
    data: Array, schema: Schema, numeric: Sequence[int] = (), only: Array | None = None
) -> Batch:
    """Return the good records of a text in JSON Lines, with a column for every key that they have.

    Args:
        data: The text, and then the padding that kernels need.
        schema: Has the keys that the sniffer saw. The batch's schema has any other keys after them.
        numeric: The columns to put in the batch's `numbers`, where whatever is no number is NaN.
        only: On a second reading, the offsets of the records to take.
    """
    batch = read_lines(data, schema, only)
    batch.keep(~are_comments(batch.records))

    _, keys, values, is_invalid = Json.of(batch.records).members()
    # A list or a lone value is valid JSON, but no record.
    for line in np.flatnonzero(data[batch.records.starts] != ord("{")):
        is_invalid[line] |= not batch.records.raw(line).lstrip().startswith(b"{")
    batch.reject(is_invalid, lambda line: _explain(batch.records.raw(line)))
    if is_invalid.any():
        is_in_valid_record = ~is_invalid[keys.rows]
        keys = keys[is_in_valid_record]
        values = values[is_in_valid_record]

    column_of = Numbering((name, column) for column, name in enumerate(schema.names or ()))
    batch.columns = {column_of[name]: column for name, column in _by_key(keys, values).items()}
    batch.schema = replace(schema, names=tuple(column_of), width=len(column_of))

    batch.numbers = np.full((len(batch), len(numeric)), np.nan)
    for place, number in enumerate(numeric):
        column = batch.columns.get(number)
        if column is not None:
            batch.numbers[column.rows, place] = _numbers(batch, number)
    batch.drop_bad()
    return batch


def _numbers(batch: Batch, place: int) -> Array:
    """Return the numbers of the column at this place. Those in strings have the schema's decimal mark."""
    schema = batch.schema
    column = batch.columns[place]
    numbers = column.numbers()
    is_string = column.kinds() == TEXT
    if not is_string.any():
        return numbers
    strings = column[is_string].texts()
    if schema.decimal != "." or schema.has_thousands:
        numbers[is_string] = Cells.of(strings).numbers(schema.decimal, schema.has_thousands)
    note_units(batch.tally, schema, place, strings[~np.isnan(numbers[is_string])])
    return numbers


def _by_key(keys: Json, values: Json) -> dict[str, Column]:
    """Gather the members of objects into a column for each key."""
    names, codes = keys.texts().categories()
    short_codes = codes.astype(np.min_scalar_type(len(names)))  # NumPy sorts short integers in linear time.
    columns: dict[str, Column] = {}
    for name, members in zip(names, groups_of(short_codes), strict=True):
        # If one object has a key twice, the last value counts.
        is_last_in_object = np.diff(values.rows[members], append=-1) != 0
        columns[name] = values[members[is_last_in_object]]
    return columns


def _column_type(name: str, column: Column) -> str:
    """Return the type of a key's column, from its first values."""
    present = np.flatnonzero(column.kinds() != MISSING)[:SAMPLE_LINES]
    values = column[present]
    kinds = set(values.kinds().tolist())
    if kinds == {LIST} and _are_mostly_numbers(values.items()[1]):
        return VECTORS
    if kinds == {OBJECT} and are_spark_vectors(values):
        return VECTORS
    if kinds <= {LIST, OBJECT}:
        return OTHERS

    # The nulls go back into the sample, as empty cells would be in CSV's, unless it would then hold only nulls.
    if present[0] < SAMPLE_LINES:
        values = column[np.arange(min(len(column), SAMPLE_LINES))]
    sampled_type = column_type(name, values.texts().tolist())
    if kinds == {NUMBER} and sampled_type != IDS:  # As text, true and false would be categories.
        return NUMBERS
    return sampled_type


def _first_texts(column: Column, kind: int) -> list[str]:
    """Return the texts of those of a column's first values that are of this kind."""
    places = np.flatnonzero(column.kinds()[:SAMPLE_LINES] == kind)
    return column[places].texts().tolist() if len(places) else []


def _are_mostly_numbers(items: Column) -> bool:
    """Return whether the items of some lists are flat, and over half of them are numbers."""
    if {LIST, OBJECT} & set(items.kinds().tolist()):
        return False
    return 2 * np.isfinite(items.numbers()).sum() > len(items)


def _explain(line: bytes) -> str:
    """Return why a line is no record, in the words of Python's parser where it has any."""
    try:
        value = json.loads(line)
    except (ValueError, RecursionError) as error:
        return f"not a JSON object on one line ({getattr(error, 'msg', error)})"
    if isinstance(value, dict):
        return f"nested over {MAX_DEPTH:,} deep"
    return "not a JSON object"
