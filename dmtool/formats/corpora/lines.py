"""The formats with a record a line: an id and shingles, an id and text, text alone, and JSON Lines."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from dmtool.formats.columns import Header
from dmtool.formats.corpora.documents import Collection, Documents, Fields, Spans
from dmtool.formats.jsonl import parse_object
from dmtool.formats.lines import Lines
from dmtool.formats.splits import Split, Text
from dmtool.formats.strings import Strings
from dmtool.kernels.tables import first_cells
from dmtool.kernels.text import CR, LF
from dmtool.storage import Array


def line_collection(text: Text, kind: str, fields: Fields, is_guessed: bool) -> Collection:
    first, separator, read = Lines(text.first), " ", None
    if kind == "jsonl":
        read = _JsonReader.for_lines(first, fields).read
    elif kind == "text":
        read = _NamedReader("\t" if all("\t" in line for line in first.sample()) else " ").read
    elif kind == "shingles":
        after_id, separator = _separators(first) if is_guessed else (" ", " ")
        read = _NamedReader(after_id).read
    return Collection(kind, text.name, text.splits(), read or _read_plain, _records, separator=separator)


def _lines(split: Split, numbers: Array | None, has_comments: bool = True) -> Lines:
    lines = Lines(split, is_known_good=numbers is not None)
    if numbers is not None:
        lines.keep(lines.numbers.searchsorted(numbers))
    elif has_comments:
        lines.drop_comments()
    return lines


def _records(split: Split, numbers: Array) -> Spans:
    """With their own line breaks."""
    lines = _lines(split, numbers)
    data, ends = lines.data, lines.ends
    data[ends[data[ends] == 0]] = LF  # The last line may have none.
    return Spans(data, lines.starts, ends + 1 + ((data[ends] == CR) & (data[ends + 1] == LF)))


def _read_plain(split: Split, numbers: Array | None) -> Documents:
    lines = _lines(split, numbers, has_comments=False)
    return Documents(
        Spans(lines.data, lines.starts, lines.ends), Strings.of([""] * len(lines)), lines.numbers, lines.tally
    )


@dataclass(frozen=True)
class _NamedReader:
    after_id: str

    def read(self, split: Split, numbers: Array | None) -> Documents:
        lines = _lines(split, numbers)
        starts, ends, rests = first_cells(lines.data, lines.starts, lines.ends, ord(self.after_id))
        unnamed = np.flatnonzero(ends == starts).tolist()
        # The others are a spreadsheet's empty rows.
        if bad := [line for line in unnamed if lines.text(line).strip(' \t,;|"')]:
            lines.tally.reject(lines.numbers[bad], "the id is missing")
        named = np.flatnonzero(ends > starts)
        ids = Strings.from_spans(lines.data, starts[named], ends[named])
        return Documents(Spans(lines.data, rests, lines.ends)[named], ids, lines.numbers[named], lines.tally)


def _separators(lines: Lines) -> tuple[str, str]:
    """The mark after a shingle list's id, and the one between its shingles."""
    lines.drop_comments()
    lines.keep(np.argsort(lines.starts - lines.ends, kind="stable")[: len(lines) // 2 + 1])  # No bare ids.
    cut = [
        found
        for line in lines.sample()
        if (found := re.match(r'("[^"]*"|[^\s,;|]*)([\s,;|])(.*)', line.strip()))
    ]
    if all("\t" in found[0] for found in cut) and any(found[2] != "\t" for found in cut):
        return "\t", _list_mark([found[0].split("\t", 1)[1] for found in cut])
    for mark in ",;|":
        if 2 * sum(found[2] == mark for found in cut) > len(cut):
            return mark, mark
    return " ", _list_mark([found[3] for found in cut])


def _list_mark(rests: list[str]) -> str:
    """A comma where the shingles are a list such as `1,2,3` or `[1, 2, 3]`."""
    lists = [rest.count(",") > 1 and all(word.endswith(",") for word in rest.split()[:-1]) for rest in rests]
    return "," if 2 * sum(lists) > len(lists) else " "


@dataclass(frozen=True)
class _JsonReader:
    text: str
    id: str
    needs_id: bool

    @classmethod
    def for_lines(cls, lines: Lines, fields: Fields) -> "_JsonReader":
        """Finds how the file spells the two keys."""
        keys: dict[str, Any] = {}
        for line in lines.sample():
            with suppress(ValueError):
                keys |= parse_object(line)
        if not keys:
            return cls(fields.text or "text", fields.id or "id", bool(fields.id))
        text, id = fields.find(Header(lines.tally.name, len(keys), names := tuple(keys)))
        return cls(names[text], "id" if id is None else names[id], bool(fields.id))

    def read(self, split: Split, numbers: Array | None) -> Documents:
        lines, texts, ids = _lines(split, numbers), [], []
        keys = {"text": self.text, "id": self.id if self.id != self.text else "\0"}
        decode = msgspec.json.Decoder(
            msgspec.defstruct("Record", [("text", str), ("id", str | int | None, None)], rename=keys)
        ).decode
        view, is_good = lines.data.data, np.ones(len(lines), bool)
        for line, (start, end) in enumerate(zip(lines.starts.tolist(), lines.ends.tolist(), strict=True)):
            try:
                text, id = self._fields(decode, view[start:end])
                texts.append(text)
                ids.append(id)
            except ValueError as error:
                lines.tally.reject([lines.numbers[line]], str(error))
                is_good[line] = False
        return Documents(Spans.of(Strings.of(texts)), Strings.of(ids), lines.numbers[is_good], lines.tally)

    def _fields(self, decode: Any, line: memoryview) -> tuple[str, str]:
        try:
            record = decode(line)  # The usual record, with no object made of its other fields.
            text, id = record.text, record.id
        except (msgspec.DecodeError, RecursionError):
            record = parse_object(line.tobytes())
            if self.text not in record or not isinstance(record[self.text], str | None):
                raise ValueError(
                    f"the field {self.text!r} is {'not text' if self.text in record else 'missing'}"
                ) from None
            text, id = record[self.text] or "", record.get(self.id)
        if id is None and self.needs_id:
            raise ValueError(f"the field {self.id!r} is missing")
        return text, "" if id is None else str(id)
