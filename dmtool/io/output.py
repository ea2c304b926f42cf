"""Output files that appear whole or not at all."""

import io
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Shared
from dmtool.engine.base import Task
from dmtool.engine.leftovers import claim, release
from dmtool.errors import InputError, named_in_errors, require
from dmtool.io.compression import compressed
from dmtool.io.sources import STDIN
from dmtool.locations import is_url, local_path

STDOUT = "-"
STAGING_PREFIX = ".dmtool-"
MESSAGE_BYTES = 1 << 14  # A larger piece comes through scratch.


class Output:
    """Written beside its destination, and moved there by `commit`. Pipes and devices are written directly."""

    def __init__(self, name: str) -> None:
        self.name, self._label = name, "standard output" if name == STDOUT else name
        self._target = os.path.realpath(name)
        self._staged: str | None = None
        self.before_writing: Callable[[], None] = lambda: None
        require(os.path.basename(name), f"cannot write {name!r}: expected the name of a file")
        require(not is_url(name), f"cannot write {name}: outputs must be local")
        try:
            if (descriptor := _descriptor_named(name)) is not None:  # Opening it anew would truncate it.
                raw = io.FileIO(descriptor, "w", closefd=False)
            elif os.path.exists(name) and not os.path.isfile(name):
                raw = io.FileIO(name, "w")
            else:
                require(
                    not os.path.exists(name) or os.stat(name).st_mode & 0o222,
                    f"cannot write {name}: it is read-only",
                )
                self._staged = claim(os.path.dirname(self._target), STAGING_PREFIX)
                raw = io.FileIO(self._staged, "w")
                copy_access(self._target, self._staged)
        except OSError as error:
            raise InputError(f"cannot write {name}: {error.strerror}") from None
        self._file, self._is_empty = raw, True

    def write(self, data: Any) -> None:
        self._put(compressed(data, self.name))

    def write_pieces(
        self, engine: Engine, make: Callable[[Task], tuple[Any, Any]], tasks: Iterable[Task], phase: str,
        observe: Callable[[Any], object] = bool,
    ) -> None:  # fmt: skip
        """`make(task)` gives a piece's bytes, and any figures for `observe`.

        Workers compress the pieces. Once a piece's offset is known, one of them also copies it there, if it can.
        """

        def left_to_workers() -> Iterator[tuple[Shared[Array], int]]:
            for piece, size, figures in engine.map(
                partial(_finished, engine.scratch, self.name, make), tasks, phase
            ):
                observe(figures)
                if not isinstance(piece, Shared):
                    self._put(piece)
                elif self._staged and engine.is_local:
                    self._is_empty = False
                    yield piece, self._file.seek(size, os.SEEK_CUR) - size
                else:
                    self._put(piece.load())
                    piece.discard()

        engine.run(partial(_place, self._staged or "", self._label), left_to_workers())

    def finish(self) -> None:
        if self._is_empty:  # A compressed file needs its frame even so.
            self.write(b"")
        with named_in_errors(self._label):
            self._file.close()

    def _put(self, data: Any) -> None:
        rest = memoryview(data).cast("B") if len(data) else b""
        while rest:
            self.before_writing()
            with named_in_errors(self._label):
                rest, self._is_empty = rest[self._file.write(rest) :], False

    def commit(self) -> None:
        if self._staged:
            os.replace(self._staged, self._target)

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        if self._staged:
            release(self._staged)


@contextmanager
def whole_file(name: str | os.PathLike[str]) -> Iterator[Output]:
    output = Output(os.fspath(name))
    try:
        yield output
        output.finish()
        output.commit()
    finally:
        output.discard()


@contextmanager
def in_turn(name: str) -> Iterator[None]:
    """Runs that update one file wait for each other here."""
    from filelock import FileLock

    folder, base = os.path.split(os.path.realpath(name))
    with FileLock(os.path.join(folder, f".{base}.lock")) if os.path.isfile(name) else nullcontext():
        yield


def copy_access(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> None:
    """A file's successor gets its permissions, and its group and owner as far as this user may give them."""
    with suppress(FileNotFoundError):
        status = os.stat(old)
        for owner in (-1, status.st_uid) if hasattr(os, "chown") else ():
            with suppress(OSError):
                os.chown(new, owner, status.st_gid)
        shutil.copymode(old, new)


def _descriptor_named(name: str) -> int | None:
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", name):
        return int(numbered[1])
    return {STDOUT: 1, "/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def _finished(
    scratch: Scratch, name: str, make: Callable[[Task], tuple[Any, Any]], task: Task
) -> tuple[Any, int, Any]:
    data, figures = make(task)
    piece = np.frombuffer(compressed(data, name) if len(data) else b"", np.uint8)
    return piece if len(piece) < MESSAGE_BYTES else scratch.share(piece), len(piece), figures


def _place(path: str, label: str, task: tuple[Shared[Array], int]) -> None:
    piece, offset = task
    if os.path.exists(piece.whole.path):  # Else an earlier run of this task has finished.
        with named_in_errors(label), open(path, "r+b") as file:
            file.seek(offset)
            file.write(piece.load().data)
        piece.discard()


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
        status = os.stat(stream.fileno() if stream else local_path(name) or name)
    except OSError:
        return os.path.realpath(name)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
