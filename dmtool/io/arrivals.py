"""Standard input as whole records, for a job that answers them as they arrive."""

import codecs
import os
import re
import select
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace

from dmtool.engine import Scratch
from dmtool.errors import require
from dmtool.io.batch import Request
from dmtool.io.compression import codec_of
from dmtool.io.formats.table import decode_table
from dmtool.io.formats.text import MAX_LINE_BYTES, SNIFFED_BYTES, SPLIT_BYTES, TextSplit, count_lines
from dmtool.io.schema import Schema
from dmtool.io.sniff import Expected, Layout, binary_format, sniff
from dmtool.io.sniff.sample import MAX_TITLE_LINES
from dmtool.io.sources import STDIN_NAME, after_last_line
from dmtool.io.splits import Shard, Split
from dmtool.io.strings import padded

PATIENCE_SECONDS = 0.002  # A writer that pauses for longer gets its answers.
PIECES_PER_WORKER = 2


@dataclass(frozen=True)
class Arrival:
    schema: Schema
    text: bytes
    first_line: int

    def splits(self, scratch: Scratch) -> list[Split]:
        with scratch.new_file() as file:
            size = file.write(self.text)
        return [TextSplit(self.schema, (Shard(STDIN_NAME, 0, self.first_line),), file.name, 0, size)]


def is_arriving_text(expected: Expected) -> bool:
    """Whether standard input is a pipe or a terminal that brings plain UTF-8. This waits for its first bytes."""
    if sys.platform == "win32" or stat.S_ISREG(os.fstat(0).st_mode) or not expected.options.is_utf8:
        return False
    head = sys.stdin.buffer.peek()  # type: ignore[union-attr]
    return bool(head) and not (codec_of(head) or binary_format(head, expected) or b"\0" in head[:16])


def arrivals(expected: Expected, workers: int) -> Iterator[list[Arrival]]:
    """Each list is what has come so far, in pieces. The first records decide how all are read."""
    waiting, layout, line, has_ended = b"", None, 1, False
    while not has_ended:
        more, has_ended = _available(PIECES_PER_WORKER * workers * SPLIT_BYTES)
        waiting += more + b"\n" * has_ended
        if layout is None and (layout := _layout(waiting, expected, has_ended)):
            line, waiting = 1 + count_lines(layout.preamble), waiting[len(layout.preamble) :]
        pieces, start = [], 0
        while layout and (size := _whole_records(waiting, start, layout.schema, has_ended)):
            text, start = waiting[start : start + size], start + size
            pieces += [Arrival(layout.schema, text, line)] * (not text.isspace())
            line += count_lines(text)
        waiting = waiting[start:]
        require(
            len(waiting) <= MAX_LINE_BYTES,
            f"{STDIN_NAME}: a record is longer than the limit of {MAX_LINE_BYTES >> 20} MiB",
        )
        yield pieces


def _available(most: int) -> tuple[bytes, bool]:
    """Waits for some bytes, and takes all that follow at once. Also says whether the input has ended."""
    blocks, size = [], 0
    while block := sys.stdin.buffer.read1(1 << 20):  # type: ignore[union-attr]
        blocks.append(block)
        if (size := size + len(block)) >= most or not select.select([0], [], [], PATIENCE_SECONDS)[0]:
            break
    return b"".join(blocks), not block


def _layout(text: bytes, expected: Expected, has_ended: bool) -> Layout | None:
    """None until a record has come. A few rows cannot show a header, so the expected names decide."""
    lines = text[: after_last_line(text[:SNIFFED_BYTES]) or after_last_line(text)]
    top = lines.removeprefix(codecs.BOM_UTF8).decode(errors="replace").casefold().splitlines()
    if expected.options.header is None and len(top) <= MAX_TITLE_LINES:
        names = [name.casefold() for name in expected.names]
        has_names = bool(names) and any(_has_cells(line, names) for line in top)
        expected = replace(
            expected, options=replace(expected.options, header=has_names or None if names else False)
        )
    layout = sniff(lines, STDIN_NAME, expected)
    return layout if has_ended or lines[len(layout.preamble) :].strip() else None


def _has_cells(line: str, names: list[str]) -> bool:
    return all(re.search(rf'(^|[\s,;|"]){re.escape(name)}($|[\s,;|"])', line) for name in names)


def _whole_records(text: bytes, start: int, schema: Schema, has_ended: bool) -> int:
    """How many bytes from `start` make the next piece. In a table, a quoted cell may go on in a later line."""
    for piece in (text[start : start + SPLIT_BYTES], None):
        piece = text[start:] if piece is None else piece
        size, is_last = after_last_line(piece), has_ended and start + len(piece) == len(text)
        if schema.format == "csv" and b'"' in piece and not is_last:
            stop = decode_table(padded(piece[:size]), schema, Request(), []).tally.stop
            size = size if stop is None else stop
        if size:
            return size
    return 0
