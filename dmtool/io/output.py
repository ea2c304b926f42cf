"""Output files that appear whole or not at all."""

import io
import os
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine.base import Engine, Result, Task
from dmtool.engine.storage import Array, Scratch, Shared
from dmtool.errors import InputError, require
from dmtool.io.compression import compressed
from dmtool.io.sources import STDIN
from dmtool.locations import is_url

STDOUT = "-"
MESSAGE_BYTES = 1 << 14  # A larger piece comes through scratch.


class Output:
    """Written beside its destination, and moved there by `commit`. Pipes and devices are written directly."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._target = os.path.realpath(name)
        self._staged: str | None = None
        self.before_writing: Callable[[], None] = lambda: None
        require(os.path.basename(name), f"cannot write {name!r}: expected the name of a file")
        require(not is_url(name), f"cannot write {name}: outputs must be local")
        try:
            if name in (STDOUT, "/dev/stdout", "/dev/stderr"):
                standard = sys.stderr if name == "/dev/stderr" else sys.stdout
                raw = io.FileIO(standard.fileno(), "w", closefd=False)
            elif os.path.exists(name) and not os.path.isfile(name):
                raw = io.FileIO(name, "w")
            else:
                self._staged = os.path.join(os.path.dirname(self._target), f".dmtool-{os.urandom(6).hex()}")
                raw = io.FileIO(self._staged, "x")
                with suppress(FileNotFoundError):
                    shutil.copymode(self._target, self._staged)
        except OSError as error:
            raise InputError(f"cannot write {name}: {error.strerror}") from None
        self._file, self._is_empty = raw, True

    def write(self, data: Any) -> None:
        self._put(compressed(data, self.name))

    def write_pieces(
        self, engine: Engine, make: Callable[[Task], tuple[Any, Result]], tasks: Iterable[Task], phase: str
    ) -> Iterator[Result]:
        """`make(task)` gives a piece's bytes and some figures. Workers compress the pieces; this yields the figures."""
        for piece, figures in engine.map(partial(_finished, engine.scratch, self.name, make), tasks, phase):
            if isinstance(piece, bytes):
                self._put(piece)
            else:
                self._put(piece.load())
                piece.discard()
            yield figures

    def finish(self) -> None:
        if self._is_empty:  # A compressed file needs its frame even so.
            self.write(b"")
        with self._named_in_errors():
            self._file.close()

    def _put(self, data: Any) -> None:
        rest = memoryview(data).cast("B") if len(data) else b""
        while rest:
            self.before_writing()
            with self._named_in_errors():
                rest, self._is_empty = rest[self._file.write(rest) :], False

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        """Puts the user's name for the file into errors such as a full disk."""
        try:
            yield
        except OSError as error:
            error.filename = "standard output" if self.name == STDOUT else self.name
            raise

    def commit(self) -> None:
        if self._staged:
            os.replace(self._staged, self._target)
            self._staged = None

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        if self._staged:
            with suppress(FileNotFoundError):
                os.remove(self._staged)


@contextmanager
def whole_file(name: str | os.PathLike[str]) -> Iterator[Output]:
    output = Output(os.fspath(name))
    try:
        yield output
        output.finish()
        output.commit()
    finally:
        output.discard()


def _finished(
    scratch: Scratch, name: str, make: Callable[[Task], tuple[Any, Result]], task: Task
) -> tuple[bytes | Shared[Array], Result]:
    data, figures = make(task)
    piece = np.frombuffer(compressed(data, name) if len(data) else b"", np.uint8)
    return piece.tobytes() if len(piece) < MESSAGE_BYTES else scratch.share(piece), figures


def refuse_overwriting(inputs: Iterable[str], outputs: Iterable[str]) -> None:
    """Sees through links and redirections."""
    taken = {_identity(name, sys.stdin if name == STDIN else None): "an input" for name in inputs}
    for name in outputs:
        identity = _identity(name, sys.stdout if name == STDOUT else None)
        if identity and identity in taken and not (name == STDOUT and taken[identity] != "an input"):
            label = "standard output" if name == STDOUT else name
            raise InputError(f"{label} is also {taken[identity]}; write to another file")
        taken[identity] = "another output"


def _identity(name: str, stream: Any) -> object:
    try:
        status = os.stat(stream.fileno() if stream else name)
    except OSError:
        return os.path.realpath(name)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
