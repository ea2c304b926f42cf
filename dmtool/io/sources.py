"""A job's inputs, as the files behind them, and each file as unpacked bytes."""

import codecs
import io
import math
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO, NamedTuple

from dmtool.engine import Scratch
from dmtool.errors import InputError, RunError, is_failure, without_secrets
from dmtool.io.compression import codec_of, decompressor
from dmtool.locations import is_url, open_binary, size_of

STDIN, STDIN_NAME = "-", "standard input"
PARQUET_MAGIC, ZIP_MAGIC, NPY_MAGIC = b"PAR1", b"PK\x03\x04", b"\x93NUMPY"
BINARY_MAGICS = {
    NPY_MAGIC: "npy",
    ZIP_MAGIC: "npz",
    PARQUET_MAGIC: "parquet",
    b"ARROW1": "arrow",
    b"\xff" * 4: "arrow",
}
HEAD_BYTES = 1 << 16
MAGIC_BYTES = 10  # Enough to know a compressed file, and less than any request.
BYTES_PER_OPENING = 8192  # What opening a file is worth, in bytes read.
ENCODING_HINT = "name the file's encoding with --encoding"


class File(NamedTuple):
    name: str  # As the user would say it.
    location: str  # As a worker can open it.
    size: int | None  # None for a pipe, which only this process can read.
    partition: tuple[tuple[str, str], ...] = ()  # Keys and values, from such folders as lang=en.
    may_be_stray: bool = False

    @classmethod
    def at(cls, path: str) -> "File":
        if path == STDIN:
            return cls(STDIN_NAME, STDIN, None)
        with reading(path):
            if is_url(path):
                return cls(without_secrets(path), path, size_of(path) or None)
            status = os.stat(path)
        location = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        if location.startswith(("/dev/", "/proc/")):  # /dev/fd/3 means something else in another process.
            location = os.path.realpath(path)
            if location.startswith("/dev/fd") or not (status.st_size and os.path.exists(location)):
                return cls(path, path, None)
        return cls(path, location, status.st_size if stat.S_ISREG(status.st_mode) else None)

    def shared(self, scratch: Scratch) -> "File":
        """One that any worker can open: a pipe is copied to scratch."""
        if self.size is not None:
            return self
        with open_source(self, unpack=False) as source:
            copy = source.as_file(scratch)
        return self._replace(location=copy, size=os.path.getsize(copy))


@dataclass
class Source:
    """An open file, of which `head` has been read."""

    name: str
    head: bytes
    rest: BinaryIO
    path: str | None  # Set where the bytes lie uncompressed in a regular file, or at a URL.
    codec: str = ""  # What they were compressed with, such as .gz.

    def read(self, size: int) -> bytes:
        """What follows the head."""
        with reading(self.name):
            return self.rest.read(size)

    def blocks(self, size: int) -> Iterator[bytes]:
        """All the bytes."""
        yield self.head
        yield from iter(partial(self.read, size), b"")

    def as_file(self, scratch: Scratch) -> str:
        """A path or URL to the bytes, for formats that need to seek. A stream is copied to scratch."""
        if self.path is None:
            with scratch.new_file() as file:
                file.writelines(self.blocks(1 << 20))
            self.path = file.name
        return self.path


@contextmanager
def open_source(file: File | str, head_bytes: int = HEAD_BYTES, unpack: bool = True) -> Iterator[Source]:
    name, location, size, *_ = File.at(file) if isinstance(file, str) else file
    with ExitStack() as stack:
        with reading(name):
            stream = sys.stdin.buffer if location == STDIN else stack.enter_context(open_binary(location))
            source = Source(name, stream.read(head_bytes), stream, None if size is None else location)
            if unpack and (codec := codec_of(source.head)):
                unpacked = decompressor(_Rewound(source.head, stream), codec)
                source = Source(name, unpacked.read(head_bytes), unpacked, None, codec)
        yield source


def read_file(file: File | str, most: float = math.inf) -> tuple[str, bytes]:
    """A file's name and its unpacked bytes, or somewhat over `most` of them."""
    with open_source(file) as source:
        content = bytearray()
        for block in source.blocks(HEAD_BYTES):
            content += block
            if len(content) > most:
                break
        return source.name, bytes(content)


def is_tar(head: bytes) -> bool:
    return head[257:263] in (b"ustar\0", b"ustar ")


def after_last_line(block: bytes) -> int:
    """0 where no line ends. A final CR does not count, since its LF may follow."""
    return block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1


def arriving_lines(path: str, encoding: str) -> Iterator[bytes]:
    """Whole lines in UTF-8, as soon as they arrive."""
    with open_source(path, MAGIC_BYTES) as source, reading(source.name):
        blocks, waiting = iter(partial(_Rewound(source.head, source.rest).read, 1 << 20), b""), b""
        for block in as_utf8(blocks, source.name, encoding):
            waiting += block
            if cut := after_last_line(waiting):
                yield waiting[:cut]
                waiting = waiting[cut:]
        yield waiting


def as_utf8(blocks: Iterable[bytes], name: str, encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(blocks, encoding, "surrogateescape"):
            yield text.encode(errors="surrogatepass")  # A bad byte stays bad, and so only its line is.
    except UnicodeError as error:
        raise InputError(f"{name}: not {encoding} text ({error})") from None


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Blames the input for whatever goes wrong inside. Each decoder has its own kinds of exception."""
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"{name}: no such file") from None
    except EOFError:
        raise InputError(f"{name}: the file is cut off") from None
    except Exception as error:
        if is_failure(error):
            raise RunError(f"{name}: {getattr(error, 'strerror', None) or repr(error)}") from None
        cause = getattr(error, "strerror", None) or f"damaged or unreadable ({error})"
        raise InputError(f"{name}: {cause}") from None


def bundles(files: Iterable[File], size: int) -> list[list[File]]:
    """Small files share a task, up to about this many bytes. A large one stands alone."""
    found: list[list[File]] = []
    room = 0
    for file in files:
        weight = (size if file.size is None else file.size) + BYTES_PER_OPENING
        if weight > room:
            found.append([])
            room = size
        found[-1].append(file)
        room -= weight
    return found


class _Rewound(io.RawIOBase, BinaryIO):
    """A stream with the bytes already taken from it put back."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        read = getattr(self._rest, "read1", self._rest.read)  # The former waits only if nothing has come.
        data = self._head.read(len(buffer)) or read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
