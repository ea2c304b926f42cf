"""Common Crawl's WET files. Each is a WARC whose `conversion` records hold the plain text of web pages."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dmtool.engine import Array, Scratch
from dmtool.errors import require
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import Cells
from dmtool.io.formats.base import BinaryFormat, InputSpec
from dmtool.io.formats.sequential import Cutter, SequentialSplit
from dmtool.io.formats.warc import READ_BYTES, read_header
from dmtool.io.schema import CATEGORIES, DATES, IDS, TEXTS, Schema
from dmtool.io.sources import BLOCK_BYTES, Source
from dmtool.io.splits import Split
from dmtool.io.strings import Strings
from dmtool.kernels.bits import PADDING

# This follows the block of every record.
RECORD_END = b"\r\n\r\n"

_FIRST_LINE = re.compile(rb"WARC/[01]\.\d+\r?\n")
_BETWEEN_RECORDS = re.compile(rb"[\s\0]*")
_LENGTH = re.compile(r"[0-9]{1,18}")

# The first column has the text. These follow it, each with the field of the header that it holds. A record's id is
# not its URL, since a crawl may fetch one URL twice.
_TEXT_COLUMN = 0
_FIELD_OF_COLUMN = {
    "id": "warc-record-id",
    "url": "warc-target-uri",
    "date": "warc-date",
    "language": "warc-identified-content-language",
}
_TYPE_OF_COLUMN = {"text": TEXTS, "id": IDS, "date": DATES}


@dataclass(frozen=True)
class WetRecord:
    """Where one record lies in some bytes.

    Attributes:
        start: The offset of its first line.
        block_start: The offset of its block, which follows the header's blank line.
        end: The offset past its block.
        fields: Its header, by names in lower case.
    """

    start: int
    block_start: int
    end: int
    fields: dict[str, str]

    @property
    def is_text(self) -> bool:
        """Whether it holds a page's text. The only other kind is the `warcinfo` that describes a file."""
        return self.fields.get("warc-type") == "conversion"


class Wet(BinaryFormat):
    """A table of the pages' texts and their headers' fields."""

    name = "wet"
    title = "a WET file"
    suffixes = (".wet",)
    is_table = True

    def recognises(self, head: bytes) -> bool:
        """Take any WARC, so that one of another kind is refused for what it is."""
        return bool(_FIRST_LINE.match(head))

    def split_file(
        self, scratch: Scratch, source: Source, spec: InputSpec, may_join: bool
    ) -> Iterator[Split]:
        cutter = Cutter(source.name, source.blocks(BLOCK_BYTES), source.path)
        schema = None
        warcinfo = b""
        has_more = True
        while has_more:
            has_more = cutter.read_more()
            records = list(_whole_records(cutter.waiting, source.name, cutter.next_record))
            texts = [record for record in records if record.is_text]
            # The schema waits for the first text, unless the file has none.
            if not records or (has_more and not texts and schema is None):
                continue
            if schema is None:
                schema = _schema_of(texts, source.name)
                if not records[0].is_text:
                    warcinfo = cutter.waiting[: records[0].end] + RECORD_END
            yield cutter.cut(scratch, WetSplit, schema, records[-1].end, len(texts), warcinfo=warcinfo)
        require(
            _BETWEEN_RECORDS.fullmatch(cutter.waiting),
            f"{source.name}, record {cutter.next_record}: the file is cut off",
        )


WET = Wet()


@dataclass(frozen=True)
class WetSplit(SequentialSplit):
    """Some whole records of a WET file.

    Attributes:
        warcinfo: The record with which the file describes itself, for a job that writes the records out again.
    """

    warcinfo: bytes = b""

    def text_records(self, content: bytes, only: Array | None = None) -> list[WetRecord]:
        """Return the records of text in the split's bytes, or `only` those at some positions."""
        find_records = partial(_whole_records, content, self.shards[0].name, self.shards[0].first or 1)
        if only is None:
            return [record for record in find_records() if record.is_text]
        return [next(find_records(position)) for position in only.tolist()]

    def content(self) -> bytes:
        """Return the split's bytes."""
        return self.data()[:-PADDING].tobytes()

    def records_before(self, position: int) -> int:
        return len(self.text_records(self.content()[:position]))

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        data = self.data()
        content = data[:-PADDING].tobytes()
        records = self.text_records(content, only)
        spans = [(record.start, record.block_start, record.end) for record in records]
        starts, block_starts, ends = np.array(spans, np.int64).reshape(-1, 3).T.copy()

        batch = Batch(self.schema, starts, Strings(data, starts, ends))
        for column in request.columns:
            if column == _TEXT_COLUMN:
                values = Strings(data, block_starts, ends)
            else:
                name = (self.schema.names or ())[column]
                field = _FIELD_OF_COLUMN.get(name, name)
                values = Strings.of(record.fields.get(field, "") for record in records)
            batch.columns[column] = Cells.of(values)
        if only is None:
            is_bad = [not _is_utf8(content[record.block_start : record.end]) for record in records]
            batch.reject(np.array(is_bad, bool), "its text is not UTF-8")
        yield batch


def _whole_records(content: bytes, name: str, number: int, start: int = 0) -> Iterator[WetRecord]:
    """Yield the records that lie whole in some bytes, and refuse any that is damaged or has no place in a WET file.

    Args:
        content: The bytes.
        name: The file's name, for messages.
        number: The number in that file of the first record of text, for messages.
        start: The offset at which to start.
    """
    stream = io.BytesIO(content)
    read_line = partial(stream.readline, READ_BYTES)
    while True:
        padding = _BETWEEN_RECORDS.match(content, start)
        assert padding is not None, "the pattern also matches no bytes"
        start = stream.seek(padding.end())
        first_line = read_line()
        if stream.tell() == len(content):
            return
        where = f"{name}, record {number}"
        require(
            _FIRST_LINE.match(first_line),
            f"{where}: damaged (it does not start where the Content-Length of the record before says)",
        )
        try:
            fields = read_header(read_line, must_be_whole=True)
        except EOFError:
            require(stream.tell() == len(content), f"{where}: damaged (a line of its header does not end)")
            return

        kind = fields.get("warc-type")
        require(
            kind in ("conversion", "warcinfo"),
            f"{where}: its WARC-Type is {kind!r}; text is read only from WET files, whose records are 'conversion'",
        )
        length = fields.get("content-length", "")
        require(_LENGTH.fullmatch(length), f"{where}: damaged (it has no Content-Length)")
        record = WetRecord(start, stream.tell(), stream.tell() + int(length), fields)
        if record.end > len(content):
            return
        yield record
        number += record.is_text
        start = record.end


def _schema_of(texts: Sequence[WetRecord], name: str) -> Schema:
    """Return the schema with the usual columns, and one for each other field of the first record of text."""
    usual_names = ["text", *_FIELD_OF_COLUMN]
    taken = {*usual_names, *_FIELD_OF_COLUMN.values()}
    other_names = [field for field in texts[0].fields if field not in taken] if texts else []
    names = (*usual_names, *other_names)
    types = "".join(_TYPE_OF_COLUMN.get(column, CATEGORIES) for column in names)
    # The header's fields only describe a page. They are marked as the table's index, so that they are no features
    # unless the user names them.
    return Schema(name, WET, len(names), names, types, index=names[1:])


def _is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True
