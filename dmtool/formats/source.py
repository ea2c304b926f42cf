"""One input, opened: a file that workers can read by range, or a stream that only this process can read."""

import io
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

from dmtool.errors import InputError
from dmtool.formats.compression import decompressor, format_suffix
from dmtool.formats.inputs import STDIN
from dmtool.locations import is_url, open_binary, size_of
from dmtool.storage import Scratch

PARQUET_MAGIC, ZIP_MAGIC = b"PAR1", b"PK\x03\x04"
HEAD_BYTES = 1 << 16
MAGIC_BYTES = 10  # Enough to know a compressed file, and less than any request.


@dataclass
class Source:
    name: str
    head: bytes
    stream: BinaryIO
    path: str | None  # Set where the bytes lie uncompressed in a regular file, or at a URL.

    @property
    def suffix(self) -> str:
        return format_suffix(self.name)

    @property
    def is_parquet(self) -> bool:
        return self.head.startswith(PARQUET_MAGIC)

    def read(self, size: int) -> bytes:
        with reading(self.name):
            return self.stream.read(size)

    def as_file(self, scratch: Scratch) -> str:
        """A path or URL to the bytes, for formats that need to seek. A stream is copied to scratch."""
        if self.path is None:
            with scratch.new_file() as file:
                while block := self.read(1 << 20):
                    file.write(block)
            self.path = file.name
        return self.path


@contextmanager
def open_source(path: str, head_bytes: int = HEAD_BYTES, unpack: bool = True) -> Iterator[Source]:
    name = "standard input" if path == STDIN else path
    with ExitStack() as stack:
        with reading(name):
            file = sys.stdin.buffer if path == STDIN else stack.enter_context(open_binary(path))
            shared_path = None if path == STDIN else _path_for_workers(path, file)
            head, stream = _peek(file, head_bytes)
            if unpack and (unpacked := decompressor(stream, head)):
                head, stream = _peek(unpacked, head_bytes)
                shared_path = None
        yield Source(name, head, stream, shared_path)


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Blames the input for whatever goes wrong inside. Each decoder has its own kinds of exception."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"{name}: no such file") from None
    except EOFError:
        raise InputError(f"{name}: the file is cut off") from None
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"damaged or unreadable ({error})"
        raise InputError(f"{name}: {cause}") from None


def _path_for_workers(path: str, file: BinaryIO) -> str | None:
    """Resolves names such as /dev/fd/3, which mean something else in another process."""
    if is_url(path):
        return path if size_of(path) else None
    status, real = os.fstat(file.fileno()), os.path.realpath(path)
    is_plain = stat.S_ISREG(status.st_mode) and status.st_size and not real.startswith("/dev/fd")
    return real if is_plain and os.path.exists(real) else None


def _peek(stream: BinaryIO, size: int) -> tuple[bytes, BinaryIO]:
    head = stream.read(size)
    return head, io.BufferedReader(_Rewound(head, stream))


class _Rewound(io.RawIOBase):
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
