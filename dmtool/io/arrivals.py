"""Standard input as whole records, for a job that answers them as they arrive."""

import codecs
import itertools
import os
import re
import select
import stat
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from dmtool.engine import Scratch
from dmtool.errors import require
from dmtool.io.compression import codec_of
from dmtool.io.formats.base import InputSpec
from dmtool.io.formats.json_array import array_as_lines, may_start_array, starts_array
from dmtool.io.formats.text import MAX_LINE_BYTES, SNIFFED_BYTES, SPLIT_BYTES, TextSplit, count_lines
from dmtool.io.opening import self_cutting_format
from dmtool.io.schema import Schema
from dmtool.io.sniff import Layout, sniff
from dmtool.io.sniff.sample import MAX_TITLE_LINES
from dmtool.io.sources import (
    BLOCK_BYTES,
    STDIN_NAME,
    File,
    after_last_line,
    arriving_blocks,
    shows_wide_characters,
)
from dmtool.io.splits import Shard, Split

# A writer that pauses for longer than this gets its answers. It is a rule of thumb, which weighs the delay of one
# answer against the gain of answering many records at once.
PATIENCE_SECONDS = 0.002

# A writer that never pauses is answered once it has sent this many splits' worth for each worker. It is a rule of
# thumb, which weighs the memory that the waiting text takes against keeping all the workers busy.
PIECES_PER_WORKER = 2

_STDIN_DESCRIPTOR = 0


@dataclass(frozen=True)
class Arrival:
    """Some whole records from standard input.

    Attributes:
        schema: How they are laid out.
        text: Their bytes.
        first_line: The number, from 1, of their first line in all that has come.
    """

    schema: Schema
    text: bytes
    first_line: int

    def splits(self, scratch: Scratch) -> list[Split]:
        """Store the records as one split. This method is an `Input`."""
        with scratch.new_file() as file:
            size = file.write(self.text)
        return [TextSplit(self.schema, (Shard(STDIN_NAME, first=self.first_line),), file.name, 0, size)]


def is_arriving_text(spec: InputSpec) -> bool:
    """Return whether standard input is a pipe or a terminal that brings plain UTF-8. This waits for its first bytes."""
    if sys.platform == "win32":  # There, `select` cannot watch a pipe.
        return False
    if stat.S_ISREG(os.fstat(_STDIN_DESCRIPTOR).st_mode) or not spec.options.is_utf8:
        return False
    stdin: Any = sys.stdin.buffer
    head = stdin.peek()
    if head.strip() and may_start_array(head):  # The writer has paused after the first bracket.
        return False
    return bool(head) and not (
        codec_of(head) or self_cutting_format(STDIN_NAME, head, spec) or shows_wide_characters(head)
    )


def arrivals(spec: InputSpec, workers: int) -> Iterator[list[Arrival]]:
    """Yield what has come on standard input, each time that its writer pauses, in pieces for `workers` to share.

    The first records decide how all are read. A list is empty if no record has been completed since the last.
    """
    waiting = b""
    layout = None
    line = 1
    has_ended = False
    while not has_ended:
        more, has_ended = _read_available(PIECES_PER_WORKER * workers * SPLIT_BYTES)
        waiting += more
        if has_ended:
            waiting += b"\n"

        if layout is None:
            layout = _sniff_arrived(waiting, spec, has_ended)
            if layout is not None:
                line += count_lines(layout.preamble)
                waiting = waiting[len(layout.preamble) :]

        pieces = []
        if layout is not None:
            texts, waiting = _cut_into_pieces(waiting, layout, has_ended)
            for text in texts:
                if not text.isspace():
                    pieces.append(Arrival(layout.schema, text, line))
                line += count_lines(text)
        require(
            len(waiting) <= MAX_LINE_BYTES,
            f"{STDIN_NAME}: a record is longer than the limit of {MAX_LINE_BYTES >> 20} MiB",
        )
        yield pieces


def arriving_lines(path: str, encoding: str) -> Iterator[bytes]:
    """Yield runs of whole lines in UTF-8 as soon as they arrive, and at the end whatever follows the last break.

    A JSON array gives a line for each item. Its writer gets no answers until it has sent a split's worth, or all.
    """
    blocks = arriving_blocks(path, encoding)
    head = b""
    while may_start_array(head) and (block := next(blocks, None)) is not None:
        head += block
    all_blocks = itertools.chain([head], blocks)
    if starts_array(head):
        yield from array_as_lines(File.at(path).name, all_blocks)
        return

    waiting = b""
    for block in all_blocks:
        waiting += block
        cut = after_last_line(waiting)
        if cut:
            yield waiting[:cut]
            waiting = waiting[cut:]
    yield waiting


def _read_available(most_bytes: int) -> tuple[bytes, bool]:
    """Wait for some bytes, and take all that follow without a pause. Also return whether the input has ended."""
    blocks = []
    size = 0
    while block := sys.stdin.buffer.read1(BLOCK_BYTES):  # type: ignore[union-attr]
        blocks.append(block)
        size += len(block)
        if size >= most_bytes or not _is_more_coming():
            break
    has_ended = not block  # Only the end of the input gives an empty read.
    return b"".join(blocks), has_ended


def _is_more_coming() -> bool:
    readable, _, _ = select.select([_STDIN_DESCRIPTOR], [], [], PATIENCE_SECONDS)
    return bool(readable)


def _sniff_arrived(text: bytes, spec: InputSpec, has_ended: bool) -> Layout | None:
    """Return the layout of what has come so far, or None until a record has come."""
    end = after_last_line(text[:SNIFFED_BYTES])
    if not end:  # The first line alone may be longer than the sniffer's usual share.
        end = after_last_line(text)
    lines = text[:end]
    first_lines = lines.removeprefix(codecs.BOM_UTF8).decode(errors="replace").casefold().splitlines()

    # A few rows cannot show whether the first is a header, so the names that the job expects decide.
    if spec.options.header is None and len(first_lines) <= MAX_TITLE_LINES:
        names = [name.casefold() for name in spec.header_names]
        if not names:
            spec = replace(spec, options=replace(spec.options, header=False))
        elif any(_has_cells(line, names) for line in first_lines):
            spec = replace(spec, options=replace(spec.options, header=True))

    layout = sniff(lines, STDIN_NAME, spec)
    has_record = bool(lines[len(layout.preamble) :].strip())
    return layout if has_record or has_ended else None


def _has_cells(line: str, names: list[str]) -> bool:
    """Return whether each name is in the line, between separators of any kind or quotes."""
    return all(re.search(rf'(^|[\s,;|"]){re.escape(name)}($|[\s,;|"])', line) for name in names)


def _cut_into_pieces(text: bytes, layout: Layout, has_ended: bool) -> tuple[list[bytes], bytes]:
    """Return the whole records of a text, in pieces of about a split's size, and then the unfinished rest."""

    def whole_records(start: int, stop: int) -> int:
        if has_ended and stop >= len(text):  # No more will come to finish the last record.
            return after_last_line(text[start:stop])
        return layout.format.whole_records(text[start:stop], layout.schema)

    pieces: list[bytes] = []
    start = 0
    while True:
        # A record may be longer than a split.
        size = whole_records(start, start + SPLIT_BYTES) or whole_records(start, len(text))
        if not size:
            return pieces, text[start:]
        pieces.append(text[start : start + size])
        start += size
