"""A job's inputs as the files behind them, and each file as unpacked bytes."""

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
from dmtool.locations import is_url, open_binary, pinned

# How the user names standard input, and how messages do.
STDIN = "-"
STDIN_NAME = "standard input"

ENCODING_HINT = "name the file's encoding with --encoding"

# The bytes with which these kinds of file start.
PARQUET_MAGIC = b"PAR1"
ZIP_MAGIC = b"PK\x03\x04"
NPY_MAGIC = b"\x93NUMPY"

# How much of a file is read when it is opened, to tell what it holds.
HEAD_BYTES = 1 << 16

# So many bytes show whether a file is compressed. Lines that are answered as they arrive get a head of only this
# size, since reading HEAD_BYTES would wait for many more of them.
MAGIC_BYTES = 10

# How much is read at a time from a stream.
BLOCK_BYTES = 1 << 20

# Opening a file counts as reading this many bytes. It is a rule of thumb, which keeps a task from getting a great
# many tiny files.
BYTES_PER_OPENING = 8192

# A tar has its magic inside the header of its first member. GNU's ends in a space.
_TAR_MAGIC_PLACE = slice(257, 263)
_TAR_MAGICS = (b"ustar\0", b"ustar ")

# Text in UTF-16 or UTF-32 nearly always has a NUL among its first few bytes.
_WIDE_TEXT_BYTES = 16


class File(NamedTuple):
    """An input file that has not been opened yet.

    Attributes:
        name: The file as the user would say it, without any secrets of a URL.
        location: The path or URL by which a worker can open it.
        size: Its size in bytes, or None for a pipe, which only this process can read.
        partition: The keys and values in the names of its folders, such as `lang=en`.
        may_be_stray: Whether it lies among files of records without having been named, so that it may hold none.
    """

    name: str
    location: str
    size: int | None
    partition: tuple[tuple[str, str], ...] = ()
    may_be_stray: bool = False

    @classmethod
    def at(cls, path: str) -> "File":
        """Look up a path, a URL or `-`, and raise an `InputError` if nothing is there."""
        if path == STDIN:
            return cls(STDIN_NAME, STDIN, size=None)
        with blaming_input(path):
            if is_url(path):
                # A URL of unknown or zero size is read once from its start, like a pipe.
                url = pinned(path)
                return cls(without_secrets(path), url, url.version.size or None)
            status = os.stat(path)

        location = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        if location.startswith(("/dev/", "/proc/")):
            # A path such as /dev/fd/3 means something else in a worker, which needs the real file behind it.
            location = os.path.realpath(path)
            has_real_file = status.st_size > 0 and os.path.exists(location)
            is_unresolved = location.startswith("/dev/fd")  # On macOS, such a path is no link.
            if is_unresolved or not has_real_file:
                return cls(path, path, size=None)
        return cls(path, location, status.st_size if stat.S_ISREG(status.st_mode) else None)

    def copied(self, scratch: Scratch) -> "File":
        """Copy the file's bytes to scratch, and return the copy under the same name."""
        with open_source(self._replace(size=None), unpack=False) as source:
            copy = source.as_file(scratch)
        return self._replace(location=copy, size=os.path.getsize(copy))


def is_pipe(path: str) -> bool:
    """Return whether a path is standard input or a pipe, which can be read only once, as its bytes arrive."""
    return not is_url(path) and not os.path.isdir(path) and File.at(path).size is None


@dataclass
class Source:
    """An open file, whose start has been read.

    Attributes:
        name: The file as the user would say it.
        head: Its first bytes.
        rest: The stream of the bytes after those.
        path: The path or URL at which all the bytes lie uncompressed, if there is one.
        codec: What they were compressed with, such as `.gz`.
    """

    name: str
    head: bytes
    rest: BinaryIO
    path: str | None
    codec: str = ""

    def read(self, size: int) -> bytes:
        """Return the next bytes after the head."""
        with blaming_input(self.name):
            return self.rest.read(size)

    def blocks(self, size: int) -> Iterator[bytes]:
        """Yield the head, and then all the other bytes in blocks of this size."""
        yield self.head
        yield from iter(partial(self.read, size), b"")

    def rewound(self) -> BinaryIO:
        """Return a stream of all the bytes, from the head on."""
        return _Rewound(self.head, self.rest)

    def as_file(self, scratch: Scratch) -> str:
        """Return a path or URL to the bytes, for a format that needs to seek. A stream is copied to scratch."""
        if self.path is None:
            with scratch.new_file() as copy:
                copy.writelines(self.blocks(BLOCK_BYTES))
            self.path = copy.name
        return self.path


@contextmanager
def open_source(file: File | str, head_bytes: int = HEAD_BYTES, unpack: bool = True) -> Iterator[Source]:
    """Open a file, a URL or standard input, and read its start.

    Args:
        file: What to open.
        head_bytes: How much to read at once, as the source's `head`.
        unpack: Whether to decompress the bytes, if their start shows that they are compressed.
    """
    if isinstance(file, str):
        file = File.at(file)
    with ExitStack() as open_files:
        with blaming_input(file.name):
            if file.location == STDIN:
                stream = sys.stdin.buffer
            else:
                stream = open_files.enter_context(open_binary(file.location))
            head = stream.read(head_bytes)
            codec = codec_of(head) if unpack else ""
            if codec:
                unpacked = decompressor(_Rewound(head, stream), codec)
                source = Source(file.name, unpacked.read(head_bytes), unpacked, path=None, codec=codec)
            else:
                source = Source(file.name, head, stream, path=None if file.size is None else file.location)
        yield source


def read_file(file: File | str, most_bytes: float = math.inf) -> tuple[str, bytes]:
    """Return a file's name and its unpacked bytes. Reading stops after the block that goes past `most_bytes`."""
    with open_source(file) as source:
        content = bytearray()
        for block in source.blocks(HEAD_BYTES):
            content += block
            if len(content) > most_bytes:
                break
        return source.name, bytes(content)


def is_tar(head: bytes) -> bool:
    """Return whether a file that starts with these bytes is a tar archive."""
    return head[_TAR_MAGIC_PLACE] in _TAR_MAGICS


def shows_wide_characters(head: bytes) -> bool:
    """Return whether a file starts as text in UTF-16 or UTF-32 does, and as text in UTF-8 never does."""
    return b"\0" in head[:_WIDE_TEXT_BYTES]


def after_last_line(block: bytes) -> int:
    """Return the offset past a block's last line break, or 0. A final CR is none, since its LF may follow."""
    last_break = block.rfind(b"\n")
    if last_break < 0:
        last_break = block.rfind(b"\r", 0, -1)
    return last_break + 1


def arriving_blocks(path: str, encoding: str) -> Iterator[bytes]:
    """Yield a file's text in UTF-8, as soon as any of it arrives."""
    with open_source(path, MAGIC_BYTES) as source, blaming_input(source.name):
        stream = source.rewound()
        blocks = iter(partial(stream.read, BLOCK_BYTES), b"")
        yield from as_utf8(blocks, source.name, encoding)


def as_utf8(blocks: Iterable[bytes], name: str, encoding: str) -> Iterator[bytes]:
    """Yield a file's blocks, converted to UTF-8. A bad byte stays bad, so that it spoils only its own line."""
    try:
        for text in codecs.iterdecode(blocks, encoding, "surrogateescape"):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise InputError(f"{name}: not {encoding} text ({error})") from None


@contextmanager
def blaming_input(name: str) -> Iterator[None]:
    """Blame the input of this name for whatever goes wrong inside, unless the machine or the network has failed.

    It catches every exception, since each decoder has its own kinds.
    """
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except FileNotFoundError:
        raise InputError(f"{name}: no such file") from None
    except EOFError:
        raise InputError(f"{name}: the file is cut off") from None
    except Exception as error:
        system_message = getattr(error, "strerror", None)
        if is_failure(error):
            raise RunError(f"{name}: {system_message or repr(error)}") from None
        cause = system_message or f"damaged or unreadable ({error})"
        raise InputError(f"{name}: {cause}") from None


def bundles(files: Iterable[File], size: int) -> list[list[File]]:
    """Group files, in order, into tasks of up to about `size` bytes. A large file, or a pipe, stands alone."""
    tasks: list[list[File]] = []
    room = 0
    for file in files:
        file_bytes = size if file.size is None else file.size
        work = file_bytes + BYTES_PER_OPENING
        if work > room:
            tasks.append([])
            room = size
        tasks[-1].append(file)
        room -= work
    return tasks


class _Rewound(io.RawIOBase, BinaryIO):
    """A stream with the bytes that were already taken from it put back."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head = io.BytesIO(head)
        # Where a stream has `read1`, that waits only if nothing at all has come.
        self._read_rest = getattr(rest, "read1", rest.read)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._read_rest(len(buffer))
        buffer[: len(data)] = data
        return len(data)
