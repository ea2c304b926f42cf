"""Output files that appear whole or not at all."""

import io
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, BinaryIO

from dmtool.errors import InputError, require
from dmtool.formats.compression import compressor
from dmtool.formats.inputs import STDIN
from dmtool.locations import is_url

STDOUT = "-"


class Output:
    """Written beside its destination, and moved there by `commit`. Pipes and devices are written directly."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._target = os.path.realpath(name)
        self._staged: str | None = None
        require(os.path.basename(name), f"cannot write {name!r}: expected the name of a file")
        require(not is_url(name), f"cannot write {name}: outputs must be local")
        try:
            if name in (STDOUT, "/dev/stdout", "/dev/stderr"):
                standard = sys.stderr if name == "/dev/stderr" else sys.stdout
                raw = _NamedFile(standard.fileno(), "w", closefd=False)
            elif os.path.exists(name) and not os.path.isfile(name):
                raw = _NamedFile(name, "w")
            else:
                self._staged = os.path.join(os.path.dirname(self._target), f".dmtool-{os.urandom(6).hex()}")
                raw = _NamedFile(self._staged, "x")
                with suppress(FileNotFoundError):
                    shutil.copymode(self._target, self._staged)
        except OSError as error:
            raise InputError(f"cannot write {name}: {error.strerror}") from None
        raw.label = "standard output" if name == STDOUT else name
        self._raw, self._buffered = raw, io.BufferedWriter(raw, 1 << 16)
        self.file: BinaryIO = compressor(self._buffered, name) or self._buffered

    def finish(self) -> None:
        self.file.close()
        self._buffered.close()

    def commit(self) -> None:
        if self._staged:
            os.replace(self._staged, self._target)
            self._staged = None

    def discard(self) -> None:
        self._raw.is_discarded = True
        with suppress(OSError, ValueError):
            self.finish()
        if self._staged:
            with suppress(FileNotFoundError):
                os.remove(self._staged)


@contextmanager
def whole_file(name: str) -> Iterator[BinaryIO]:
    output = Output(name)
    try:
        yield output.file
        output.finish()
        output.commit()
    finally:
        output.discard()


class _NamedFile(io.FileIO):
    """Puts the user's name for the file into errors such as a full disk."""

    label = ""
    is_discarded = False

    def write(self, data: Any) -> int:
        try:
            return memoryview(data).nbytes if self.is_discarded else super().write(data)
        except OSError as error:
            error.filename = self.label
            raise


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
