"""Text files of any layout: cut into runs of whole records, which a worker reads for itself."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.engine import Array, Engine, Scratch
from dmtool.engine.storage import remove
from dmtool.errors import InputError, require
from dmtool.io.batch import Batch, Request, Tally
from dmtool.io.folders import is_stray
from dmtool.io.formats.jsonl import decode_jsonl
from dmtool.io.formats.lines import decode_lines
from dmtool.io.formats.table import decode_table
from dmtool.io.schema import Schema
from dmtool.io.sniff import Expected, Layout, binary_format, sniff
from dmtool.io.sniff.sample import SAMPLE_LINES
from dmtool.io.sources import (
    ENCODING_HINT,
    HEAD_BYTES,
    ZIP_MAGIC,
    File,
    Source,
    after_last_line,
    as_utf8,
    is_tar,
    open_source,
    reading,
)
from dmtool.io.splits import Shard, SmallFile, Split
from dmtool.kernels.bits import PADDING
from dmtool.locations import open_binary, size_of
from dmtool.options import Options

SPLIT_BYTES = 4 << 20
MAX_SPLIT_BYTES = 16 << 20
MAX_LINE_BYTES = 128 << 20
SNIFFED_BYTES = 1 << 20
SNIFFED_FILES = 64
PROBE_BYTES = 1 << 16  # In which a cut is looked for.

_LAST_BLANK_LINE = re.compile(rb".*\n[ \t\r]*\n", re.DOTALL)
# An odd run of quotes after a cell's text must close the cell, so the record ends at the next line break.
_LAST_QUOTED_RECORD = re.compile(rb'.*[^",;|\t\r\n]"(?:"")*(?:[,;|\t][^"\n]*|\r)?\n', re.DOTALL)


@dataclass(frozen=True)
class TextSplit(Split):
    path: str
    start: int
    end: int
    is_last: bool = True  # In its file.
    repeated_lines: int = 0  # Those that it has taken over from the split before.
    is_copy: bool = False  # Whether it has a file in scratch to itself.

    @property
    def size(self) -> int:
        return self.end - self.start

    def discard(self) -> None:
        if self.is_copy:
            remove(self.path)

    def data(self) -> Array:
        """The bytes, and the zeros after them that the kernels need."""
        data, name = np.empty(self.end - self.start + PADDING, np.uint8), self.shards[0].name
        data[-PADDING:] = 0
        with reading(name), open_binary(self.path) as file:
            file.seek(self.start)
            size = file.readinto(data[:-PADDING].data)  # type: ignore[attr-defined]
        require(size == self.end - self.start, f"{name}: the file shrank while it was being read")
        return data

    def read(self, request: Request, only: Array | None = None) -> Iterator[Batch]:
        if self.schema.format == "csv":
            file_ends = [shard.start for shard in self.shards[1:]] + [self.end - self.start] * self.is_last
            batch = decode_table(self.data(), self.schema, request, file_ends)
            batch.keep(batch.is_good if only is None else np.isin(batch.positions, only))
            yield batch
        elif self.schema.format == "jsonl":
            yield decode_jsonl(self.data(), self.schema, request.numbers, only)
        else:
            yield decode_lines(self.data(), self.schema, only)

    def place(self, position: int, engine: Engine, earlier: Sequence[Split]) -> str:
        """Lines are counted only now, since only a message needs their numbers."""
        shard = self.shard_at(position)
        if self.is_copy and not os.path.exists(self.path):  # It has streamed past.
            return f"{shard.name}, line {shard.first} or later"
        before = [replace(self, start=self.start + shard.start, end=self.start + position, shards=(shard,))]
        for split in reversed(earlier):
            if before[-1].shards[0].first is not None or not isinstance(split, TextSplit):
                break
            before.append(split)
        return f"{shard.name}, line {(before[-1].shards[0].first or 1) + sum(engine.map(_new_lines, before))}"

    def resumed(self, scratch: Scratch, tally: Tally, before: Split, before_tally: Tally) -> Split | None:
        """Where a cut fell inside a quoted cell, this split takes over the unfinished record."""
        if before_tally.stop is None or not isinstance(before, TextSplit):
            return None
        unfinished = replace(before, start=before.start + before_tally.stop).data()[:-PADDING]
        require(
            len(unfinished) <= MAX_LINE_BYTES,
            f"{self.shards[0].name}: a quote is not closed within {MAX_LINE_BYTES >> 20} MiB",
        )
        with scratch.new_file() as file:
            file.writelines([unfinished.data, self.data()[:-PADDING].data])
            lines = count_lines(unfinished.tobytes())
            self.discard()
            return replace(self, path=file.name, start=0, end=file.tell(), repeated_lines=lines, is_copy=True)


class Text:
    """An open text file in UTF-8, with enough of its start at hand to sniff."""

    def __init__(self, source: Source, options: Options) -> None:
        self.name, self._path = source.name, source.path if options.is_utf8 else None
        is_archive = source.head.startswith(ZIP_MAGIC) or is_tar(source.head)
        require(
            not is_archive, f"{self.name}: a zip or tar archive, or a workbook; unpack it or save it as text"
        )
        if options.is_utf8 and (b"\0" in source.head[:16] or source.head[:2] in (b"\xff\xfe", b"\xfe\xff")):
            raise InputError(
                f"{self.name}: not UTF-8 text; if it is text at all, {ENCODING_HINT}, such as utf-16"
            )
        blocks = iter([source.head]) if len(source.head) < HEAD_BYTES else source.blocks(SNIFFED_BYTES)
        self._rest = blocks if options.is_utf8 else as_utf8(blocks, self.name, options.encoding)
        self.head, self.is_whole = b"", True
        for block in self._rest:
            self.head += block
            if len(self.head) > SNIFFED_BYTES and (
                after_last_line(block) or len(self.head) > 2 * MAX_LINE_BYTES
            ):
                self.is_whole = False
                break

    def sample(self) -> bytes:
        whole_lines = self.head if self.is_whole else self.head[: after_last_line(self.head)]
        _check_length(self.name, len(self.head) - len(whole_lines))
        return whole_lines

    def sniff(self, expected: Expected) -> Layout:
        return sniff(self.sample(), self.name, expected)

    def split(self, scratch: Scratch, layout: Layout, may_join: bool) -> Iterator[Split | SmallFile]:
        schema, start = layout.schema, min(len(layout.preamble), len(self.head))
        shard = Shard(self.name, 0, 1 + count_lines(self.head[:start]))
        if may_join and self.is_whole:
            content = self.head[start:] + b"\n\n"
            yield SmallFile(schema, (shard,), content, len(content), _stored)
            return
        if self._path:
            yield from self._ranges(self._path, schema, shard, start)
        else:
            yield from self._copies(scratch, schema, shard, start)

    def _ranges(self, path: str, schema: Schema, shard: Shard, start: int) -> Iterator[Split]:
        size, end = (size_of(path) or 0), -1
        step = min(max(SPLIT_BYTES, size // 256), MAX_SPLIT_BYTES)
        with reading(self.name), open_binary(path) as file:
            while end < size:
                end = file.seek(min(start + step, size))
                for block in iter(partial(file.read, PROBE_BYTES), b""):
                    end += (cut := _after_last_record(block, schema)) or len(block)
                    if cut:
                        break
                    _check_length(self.name, end - start - step)
                yield TextSplit(schema, (shard,), path, start, end, end >= size)
                start, shard = end, Shard(self.name, 0, None, is_start=False)

    def _copies(self, scratch: Scratch, schema: Schema, shard: Shard, start: int) -> Iterator[Split]:
        """What cannot be read by range is unpacked into scratch. Lines are counted, since a copy may be discarded."""
        head = [self.head[at : at + SPLIT_BYTES] for at in range(start, len(self.head), SPLIT_BYTES)]
        blocks, unfinished, line = itertools.chain(head, self._rest), b"", shard.first or 1
        while True:
            with scratch.new_file() as file:
                file.write(last := unfinished)
                cut, line = 0, line + count_lines(unfinished)
                for block in blocks:
                    cut = _after_last_record(block, schema) if file.tell() + len(block) >= SPLIT_BYTES else 0
                    file.write(piece := block[:cut] if cut else block)
                    line, last = line + count_lines(piece) - (last[-1:] + piece[:1] == b"\r\n"), piece
                    if cut:
                        unfinished = block[cut:]
                        break
                    _check_length(self.name, file.tell() - SPLIT_BYTES)
                size = file.tell()
            yield TextSplit(schema, (shard,), file.name, 0, size, not cut, is_copy=True)
            if not cut:
                return
            shard = Shard(self.name, 0, line, is_start=False)


def common_layout(files: Sequence[File], expected: Expected) -> Layout | None:
    """The first file's layout, sniffed on as many of its like as it takes to fill a sample."""
    layout, sample = None, b""
    for file in files[:SNIFFED_FILES]:
        with open_source(file) as source:
            if binary_format(source.head, expected) or is_stray(file, source.head):
                break
            text = Text(source, expected.options)
        if layout is None:
            layout, sample = text.sniff(expected), text.sample()
        elif layout.fits(text.head, file.name):
            sample += b"\n\n" + text.sample()[len(layout.preamble) :]
        else:
            break
        if len(sample) > HEAD_BYTES or sample.count(b"\n") > SAMPLE_LINES:
            break
    if layout is None or file is files[0]:
        return layout
    fuller = sniff(sample, files[0].name, expected)
    return fuller if fuller.preamble == layout.preamble else layout


def count_lines(text: bytes) -> int:
    feeds = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))
    return feeds + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)


def _after_last_record(block: bytes, schema: Schema) -> int:
    """In CSV this is a guess, since only a reader from the very start knows if a quote is open. `resumed` mends it."""
    if schema.format == "vw":
        return found.end() if (found := _LAST_BLANK_LINE.match(block)) else 0
    tail = max(len(block) - PROBE_BYTES, 0)
    is_quoted = schema.format == "csv" and block.find(b'"', tail) >= 0
    return (
        found.end()
        if is_quoted and (found := _LAST_QUOTED_RECORD.match(block, tail))
        else after_last_line(block)
    )


def _new_lines(split: TextSplit) -> int:
    return count_lines(split.data().tobytes()) - split.repeated_lines


def _stored(scratch: Scratch, schema: Schema, shards: tuple[Shard, ...], contents: list[bytes]) -> Split:
    with scratch.new_file() as file:
        return TextSplit(schema, shards, file.name, 0, file.write(b"".join(contents)), is_copy=True)


def _check_length(name: str, length: int) -> None:
    require(
        length <= MAX_LINE_BYTES,
        f"{name}: a line or record is longer than the limit of {MAX_LINE_BYTES >> 20} MiB",
    )
