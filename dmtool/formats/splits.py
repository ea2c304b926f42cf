"""Cuts text into splits: runs of whole lines that a worker reads for itself."""

import codecs
import itertools
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dmtool.errors import InputError, require
from dmtool.formats.inputs import Inputs
from dmtool.formats.source import ZIP_MAGIC, Source, reading
from dmtool.kernels.bits import PADDING
from dmtool.locations import open_binary, size_of
from dmtool.storage import Array, Scratch

SPLIT_BYTES = 4 << 20
MAX_SPLIT_BYTES = 16 << 20
MAX_LINE_BYTES = 128 << 20
ENCODING_HINT = "name the file's encoding with --encoding"

Cutter = Callable[[bytes], int]  # Where a block's last whole record ends.


@dataclass(frozen=True)
class Split:
    name: str
    path: str
    start: int
    end: int
    is_first: bool
    skip_lines: int = 0

    def read(self) -> Array:
        """The bytes, and the zeros after them that the kernels need."""
        data = np.empty(self.end - self.start + PADDING, np.uint8)
        data[-PADDING:] = 0
        with reading(self.name), open_binary(self.path) as file:
            file.seek(self.start)
            if file.readinto(data[:-PADDING].data) != self.end - self.start:  # type: ignore[attr-defined]
                raise InputError(f"{self.name}: the file shrank while it was being read")
        return data


def after_last_line(block: bytes) -> int:
    """0 where no line ends. A final CR does not count, since its LF may follow."""
    return block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1


class Text:
    """A text input's splits, with the first one at hand so that a reader can work out the layout."""

    def __init__(
        self, source: Source, inputs: Inputs, scratch: Scratch, cut_at: Cutter = after_last_line
    ) -> None:
        self.name = source.name
        is_archive = source.head.startswith(ZIP_MAGIC) or source.head[257:263] in (b"ustar\0", b"ustar ")
        require(
            not is_archive,
            f"{source.name}: a zip or tar archive, or a workbook; unpack it or save it as text",
        )
        if inputs.is_utf8 and (b"\0" in source.head[:16] or source.head[:2] in (b"\xff\xfe", b"\xfe\xff")):
            raise InputError(
                f"{source.name}: not UTF-8 text; if it is text at all, {ENCODING_HINT}, such as utf-16"
            )
        if source.path and inputs.is_utf8:
            self._splits: Iterable[Split] = _file_splits(source.name, source.path, cut_at)
        else:
            self._splits = _stream_splits(source, inputs, scratch, cut_at)
        self._rest = iter(self._splits)
        self.first = next(self._rest)

    def splits(self, skip_lines: int = 0) -> Iterable[Split]:
        splits = itertools.chain([replace(self.first, skip_lines=skip_lines)], self._rest)
        return list(splits) if isinstance(self._splits, Sized) else splits


def _file_splits(name: str, path: str, cut_at: Cutter) -> list[Split]:
    size = size_of(path)
    step = min(max(SPLIT_BYTES, size // 256), MAX_SPLIT_BYTES)
    cuts = [0]
    with reading(name), open_binary(path) as file:
        while cuts[-1] < size:
            position = file.seek(min(cuts[-1] + step, size))
            for scanned, block in enumerate(iter(partial(file.read, 1 << 14), b"")):
                _check_line_length(name, scanned << 14)
                if cut := cut_at(block):
                    cuts.append(position + cut)
                    break
                position += len(block)
            else:
                cuts.append(size)
    return [Split(name, path, start, end, start == 0) for start, end in itertools.pairwise(cuts)]


def _stream_splits(source: Source, inputs: Inputs, scratch: Scratch, cut_at: Cutter) -> Iterator[Split]:
    blocks: Iterator[bytes] = iter(partial(source.read, SPLIT_BYTES), b"")
    if not inputs.is_utf8:
        blocks = _as_utf8(blocks, source.name, inputs.encoding)
    unfinished, is_first = b"", True
    while True:
        with scratch.new_file() as file:
            file.write(unfinished)
            for block in blocks:
                cut = cut_at(block)
                file.write(memoryview(block)[: cut or len(block)])
                if cut:
                    unfinished = block[cut:]
                    break
                _check_line_length(source.name, file.tell())
            else:
                unfinished, cut = b"", 0
            size = file.tell()
        if size or is_first:
            yield Split(source.name, file.name, 0, size, is_first)
        if not cut:
            return
        is_first = False


def _as_utf8(blocks: Iterator[bytes], name: str, encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(blocks, encoding, "surrogateescape"):
            yield text.encode(errors="surrogatepass")  # A bad byte stays bad, and so only its line is.
    except UnicodeError as error:
        raise InputError(f"{name}: not {encoding} text ({error})") from None


def _check_line_length(name: str, length: int) -> None:
    if length > MAX_LINE_BYTES:
        raise InputError(f"{name}: a line or record is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
