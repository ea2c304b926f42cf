"""The formats with a record a line, and the steps with which every text format finds its lines."""

from __future__ import annotations

import codecs
from typing import TYPE_CHECKING

import numpy as np

from dmtool.engine import Array
from dmtool.io.batch import Batch, Request
from dmtool.io.columns import Cells
from dmtool.io.formats.base import InputSpec, Sniffed, TextFormat
from dmtool.io.schema import Schema
from dmtool.io.sources import ENCODING_HINT
from dmtool.io.strings import Strings
from dmtool.kernels.bits import PADDING
from dmtool.kernels.jit import read_only
from dmtool.kernels.text import copy_unusual_blocks, find_lines

if TYPE_CHECKING:  # These modules are built on this one.
    from dmtool.io.formats.text import TextSplit
    from dmtool.io.sniff.sample import Sample

# The column under which a batch of lines has their text.
TEXT_COLUMN = 0
# Any ids are in this column, in the formats that have no columns of their own.
ID_COLUMN = 1

# All the bytes that a spreadsheet may write for an empty row.
EMPTY_ROW = b' \t,;|"'

# A `#` starts a comment if one of these bytes follows it. The NUL is the padding after a text's last line.
_AFTER_COMMENT_MARK = list(b"\0\t\n\r #-=")


class LineFormat(TextFormat):
    """A format with a record a line. A batch has the lines as they are, for its job to parse."""

    def read(self, split: TextSplit, request: Request, only: Array | None) -> Batch:
        batch = read_lines(split.data(), split.schema, only)
        batch.keep(~self.are_comments(batch.records))
        batch.columns = {TEXT_COLUMN: Cells.of(batch.records)}
        return batch

    def are_comments(self, lines: Strings) -> Array:
        """Return which lines are comments, and so no records."""
        return are_comments(lines)


class PlainLines(LineFormat):
    """Any text at all. Each line that is not blank is a record."""

    name = "lines"
    title = "a text on each line"

    def sniff(self, sample: Sample, spec: InputSpec) -> Sniffed:
        return Sniffed(Schema(sample.name, self))

    def fingerprint(self, first_line: bytes, body: bytes, schema: Schema) -> object:
        return None

    def are_comments(self, lines: Strings) -> Array:
        return np.zeros(len(lines), bool)


LINES = PlainLines()


def read_lines(data: Array, schema: Schema, only: Array | None = None) -> Batch:
    """Return a batch whose records are the lines that are not blank, with the undecodable ones marked as bad.

    Args:
        data: The text, and then the padding that kernels need.
        schema: The batch's schema.
        only: On a second reading, the offsets of the lines to take, which are known to be good.
    """
    lines = lines_of(data)
    if only is not None:
        return Batch(schema, only, lines[lines.starts.searchsorted(only)])
    batch = Batch(schema, lines.starts, lines)
    reject_undecodable(batch)
    return batch


def lines_of(data: Array) -> Strings:
    """Return the lines of a padded text that are not blank, without their breaks."""
    return Strings(data, *find_lines(read_only(data)))


def reject_undecodable(batch: Batch) -> None:
    """Mark as bad the records that are not UTF-8, or that hold a NUL."""
    data, starts, ends = batch.records.spans
    if _is_text(data[:-PADDING]):
        return
    is_bad = [not _is_text(data[start:end]) for start, end in zip(starts, ends, strict=True)]
    batch.reject(np.array(is_bad, bool), f"undecodable text; {ENCODING_HINT}")


def start_with_hash(lines: Strings) -> Array:
    """Return which lines start with `#`. Where a record must start with a number, all of those are comments."""
    return lines.data[lines.starts] == ord("#")


def are_comments(lines: Strings) -> Array:
    """Return which lines are comments, such as `# note` and `#----`. `#tag` is none, since it may be an id."""
    is_comment = start_with_hash(lines)
    if is_comment.any():
        second_bytes = lines.data[lines.starts[is_comment] + 1]
        is_comment[is_comment] = np.isin(second_bytes, _AFTER_COMMENT_MARK)
    return is_comment


def are_empty_rows(lines: Strings) -> Array:
    """Return which lines hold nothing but separators and quotes. This is slow, so ask it of few lines."""
    return np.array([not lines.raw(line).strip(EMPTY_ROW) for line in range(len(lines))], bool)


def _is_text(data: Array) -> bool:
    """Return whether the bytes are UTF-8 with no NUL."""
    # As signed bytes, all of ASCII but NUL is positive, and every other byte is negative.
    is_ascii = data.view(np.int8).min(initial=1) > 0
    if is_ascii:
        return True
    # Decoding is slow, so it gets only the blocks that are not plain ASCII.
    blocks = np.empty(len(data) + 2 * PADDING, np.uint8)
    size = copy_unusual_blocks(read_only(data), blocks)
    try:
        return "\0" not in codecs.decode(blocks[:size].data, "utf-8")
    except UnicodeDecodeError:
        return False
