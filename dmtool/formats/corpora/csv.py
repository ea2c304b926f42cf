"""CSV and TSV with a header, whose texts may span lines."""

import codecs
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dmtool.errors import require
from dmtool.formats.columns import Header
from dmtool.formats.corpora.documents import Collection, Documents, Fields, Spans
from dmtool.formats.layout import Layout, is_number
from dmtool.formats.lines import Lines, Tally, is_text
from dmtool.formats.splits import ENCODING_HINT, MAX_LINE_BYTES, Split, Text
from dmtool.formats.strings import Strings
from dmtool.kernels.bits import PADDING
from dmtool.kernels.quoted import (
    CELLS,
    END,
    ID_END,
    ID_START,
    LINE,
    START,
    TEXT_END,
    TEXT_START,
    find_records,
)
from dmtool.kernels.text import CR, LF, SPACE
from dmtool.storage import Array, Scratch

MAX_TITLE_LINES = 10


def find_header(text: Text, fields: Fields) -> tuple[int, Layout] | None:
    """The line that names the text's column, and how it is parted."""
    sample, wanted = Lines(text.first).sample(), (fields.text or "text").casefold()
    for place, line in enumerate(sample[:MAX_TITLE_LINES]):
        for layout in map(Layout, "\t,;|"):
            names = tuple(layout.cells(line))
            if wanted in map(str.casefold, names) and not any(map(is_number, names)):
                rows, column = (
                    list(map(layout.cells, sample)),
                    [name.casefold() for name in names].index(wanted),
                )
                if not _is_a_record(rows, place, column):
                    return place, replace(layout, width=len(names), names=names)
    return None


def _is_a_record(rows: list[list[str]], place: int, column: int) -> bool:
    """One that merely has `text` for a category: a full row stands above it, and its column is of single words."""
    below = [row[column] for row in rows[place + 1 :] if len(row) > column]
    is_under_a_row = any(len(row) == len(rows[place]) for row in rows[:place])
    return is_under_a_row and 2 * sum(cell.isascii() and " " not in cell for cell in below) >= len(below)


def csv_collection(text: Text, fields: Fields, scratch: Scratch) -> Collection:
    lines = Lines(text.first)
    if not len(lines):
        return Collection("csv", text.name, [], _Reader(ord(","), 0, 0, -1).read)
    widest = max(map(Layout, ",\t;|"), key=lambda layout: len(layout.cells(lines.text(0))))
    place, layout = find_header(text, fields) or (
        0,
        replace(widest, names=tuple(widest.cells(lines.text(0)))),
    )
    assert layout.names is not None
    text_column, id_column = fields.find(Header(text.name, len(layout.names), layout.names))
    # One column has none.
    separator = ord(layout.separator) if layout.separator in lines.text(place) else 0xFF
    reader = _Reader(separator, len(layout.names), text_column, -1 if id_column is None else id_column)
    start, end = lines.starts[place], lines.ends[place]
    heading = (
        lines.data[start : end + 1 + (lines.data[end : end + 2].tobytes() == b"\r\n")]
        .tobytes()
        .replace(b"\0", b"\n")
    )
    heading = codecs.BOM_UTF8 * (lines.data[:3].tobytes() == codecs.BOM_UTF8) + heading
    pieces = _whole_records(text, reader, int(start), int(lines.numbers[place]), scratch)
    return Collection("csv", text.name, pieces, reader.read, reader.records, heading)


def _whole_records(
    text: Text, reader: "_Reader", start: int, titles: int, scratch: Scratch
) -> Iterator[Split]:
    """Cuts the splits anew: only a reader from the very start can tell which line breaks are inside quotes."""
    waiting, is_first = np.empty(0, np.uint8), True
    for split in text.splits():
        data = split.read()
        data = np.concatenate(
            [np.full(titles, LF, np.uint8), data[start:]] if split.is_first else [waiting, data]
        )
        records = reader.find(data)[0]
        cut = int(records[-1, END]) if len(records) else 0
        waiting = data[cut:-PADDING]
        require(
            len(waiting) <= MAX_LINE_BYTES,
            f"{text.name}: a quote is not closed within {MAX_LINE_BYTES >> 20} MiB",
        )
        if cut:
            yield Split(
                text.name, scratch.store(data[:cut])[0].path, 0, cut, is_first, is_first * (titles + 1)
            )
            is_first = False
    if len(waiting):
        yield Split(text.name, scratch.store(waiting)[0].path, 0, len(waiting), is_first)


@dataclass(frozen=True)
class _Reader:
    separator: int
    width: int
    text_column: int
    id_column: int

    def find(self, data: Array) -> tuple[Array, int]:
        return find_records(data, self.separator, self.text_column, self.id_column)

    def read(self, split: Split, numbers: Array | None) -> Documents:
        data = split.read()
        records, lines = self.find(data)
        tally = Tally(split.name, split.is_first, lines)
        if not len(records):
            tally.reject([0], "a quote is never closed")
        records = records[(records[:, CELLS] > 0) & (records[:, LINE] >= split.skip_lines)]
        lone = np.flatnonzero(records[:, CELLS] == 1)
        is_blank = [data[start:end].max() <= SPACE for start, end in records[lone, :2].tolist()]
        records = np.delete(records, lone[is_blank], axis=0)
        if numbers is not None:
            records = records[records[:, LINE].searchsorted(numbers)]
        raw, is_clean = data.tobytes(), is_text(data[:-PADDING])
        is_ragged = (records[:, CELLS] > self.width) | (
            records[:, CELLS] <= max(self.text_column, self.id_column)
        )
        is_garbled = np.array(
            [not (is_clean or is_text(data[start:end])) for start, end in records[:, :2].tolist()], bool
        )
        if self.separator == ord("\t") and self.width > 1:
            is_joined = np.array(
                [self._joins_rows(raw[start:end]) for start, end in records[:, :2].tolist()], bool
            )
            if is_joined.any():
                tally.reject(records[is_joined, LINE], "a quote joins lines that each look like a whole row")
                records, is_ragged, is_garbled = (
                    records[~is_joined],
                    is_ragged[~is_joined],
                    is_garbled[~is_joined],
                )
        if is_ragged.any():
            tally.reject(
                records[is_ragged, LINE],
                f"{records[is_ragged, CELLS][0]} columns, where the header has {self.width}",
            )
        if (is_garbled & ~is_ragged).any():
            tally.reject(records[is_garbled & ~is_ragged, LINE], f"undecodable text; {ENCODING_HINT}")
        records = records[~(is_ragged | is_garbled)]
        texts, ids = (
            Strings.of_bytes([_unquoted(raw[start:end]) for start, end in records[:, columns].tolist()])
            for columns in ([TEXT_START, TEXT_END], [ID_START, ID_END])
        )
        return Documents(Spans.of(texts), ids, records[:, LINE], tally)

    def _joins_rows(self, record: bytes) -> bool:
        """TSV is often written with no quoting, and then a text may start with a quote that a later one ends."""
        lines = record.splitlines()
        return len(lines) > 1 and all(line.count(b"\t") == self.width - 1 for line in lines if line)

    def records(self, split: Split, numbers: Array) -> Spans:
        data = split.read()
        records = self.find(data)[0]
        starts, ends = records[records[:, LINE].searchsorted(numbers)][:, [START, END]].T.copy()
        is_unended = ~np.isin(data[ends - 1], (LF, CR))
        data[ends[is_unended]] = LF
        return Spans(data, starts, ends + is_unended)


def _unquoted(cell: bytes) -> bytes:
    return (
        cell[1:-1].replace(b'""', b'"') if len(cell) > 1 and cell[0] == cell[-1] == ord('"') else cell.strip()
    )
