"""The formats with a record a line. Some have an id and then text; the others are parsed further by their job."""

import codecs

import numpy as np

from dmtool.engine import Array
from dmtool.io.batch import Batch
from dmtool.io.columns import Cells
from dmtool.io.schema import Schema
from dmtool.io.sources import ENCODING_HINT
from dmtool.io.strings import Strings
from dmtool.kernels.bits import PADDING
from dmtool.kernels.jit import read_only
from dmtool.kernels.text import copy_unusual_blocks, find_lines

TEXT_COLUMN, ID_COLUMN = 0, 1
EMPTY_ROW = b' \t,;|"'  # All that a spreadsheet writes for one.

_AFTER_COMMENT_MARK = list(b"\0\t\n\r #-=")


def decode_lines(data: Array, schema: Schema, only: Array | None = None) -> Batch:
    batch = read_lines(data, schema, only)
    if schema.format == "vw":  # Its records span lines, so it must see the bad ones too.
        return batch
    lines = batch.records
    if schema.format in ("libsvm", "course", "yahoo", "cb"):
        batch.keep(data[lines.starts] != ord("#"))
    else:
        batch.keep(batch.is_good if schema.format == "lines" else ~are_comments(lines))
    batch.columns = {TEXT_COLUMN: Cells.of(batch.records)}
    if schema.format in ("text", "shingles"):
        ids, texts = batch.records.first_cells(ord(schema.separator))
        batch.columns = {TEXT_COLUMN: Cells.of(texts), ID_COLUMN: Cells.of(ids)}
        unnamed = np.flatnonzero(ids.lengths == 0)
        batch.reject(unnamed[~are_empty_rows(batch.records[unnamed])], "the id is missing")
        batch.keep(ids.lengths > 0)
    return batch


def read_lines(data: Array, schema: Schema, only: Array | None = None) -> Batch:
    """The lines that are not blank. Undecodable ones are marked as bad."""
    lines = lines_of(data)
    if only is not None:
        return Batch(schema, only, lines[lines.starts.searchsorted(only)])
    batch = Batch(schema, lines.starts, lines)
    reject_undecodable(batch)
    return batch


def lines_of(data: Array) -> Strings:
    return Strings(data, *find_lines(read_only(data)))


def reject_undecodable(batch: Batch) -> None:
    data, starts, ends = batch.records.spans
    if not _is_text(data[:-PADDING]):
        is_bad = [not _is_text(data[start:end]) for start, end in zip(starts, ends, strict=True)]
        batch.reject(np.array(is_bad, bool), f"undecodable text; {ENCODING_HINT}")


def are_comments(lines: Strings) -> Array:
    """`# note` and `#----` are comments; `#tag` may be an id."""
    is_comment = lines.data[lines.starts] == ord("#")
    if is_comment.any():
        is_comment[is_comment] = np.isin(lines.data[lines.starts[is_comment] + 1], _AFTER_COMMENT_MARK)
    return is_comment


def are_empty_rows(lines: Strings) -> Array:
    return np.array([not lines.raw(line).strip(EMPTY_ROW) for line in range(len(lines))], bool)


def _is_text(data: Array) -> bool:
    """UTF-8, with no NUL."""
    if data.view(np.int8).min(initial=1) > 0:
        return True
    blocks = np.empty(len(data) + 2 * PADDING, np.uint8)
    size = copy_unusual_blocks(read_only(data), blocks)  # Decoding is slow, so it gets no more than it must.
    try:
        return "\0" not in codecs.decode(blocks[:size].data, "utf-8")
    except UnicodeDecodeError:
        return False
