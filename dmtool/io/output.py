"""Output files that appear whole or not at all."""

import io
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, offsets_of
from dmtool.engine.base import Task
from dmtool.engine.leftovers import claim, release
from dmtool.engine.storage import make_room
from dmtool.errors import InputError, RunError, is_failure, named_in_errors, require
from dmtool.io.compression import codec_named, compressed
from dmtool.io.sources import STDIN
from dmtool.locations import is_url, local_path

STDOUT = "-"
STAGING_PREFIX = ".dmtool-"
MESSAGE_BYTES = 1 << 14  # A larger piece comes through scratch.


class Output:
    """Written beside its destination, and moved there by `commit`. Pipes and devices are written directly."""

    def __init__(self, name: str, codec: str | None = None, is_hidden: bool = False) -> None:
        """By default its name says how it is compressed. A file in a hidden folder is written in place."""
        self.name, self._label = name, "standard output" if name == STDOUT else name
        self._codec = codec_named(name) if codec is None else codec
        self._target = os.path.realpath(name)
        self._path: str | None = None  # Where a worker can write too.
        self._is_staged = False
        self.before_writing: Callable[[], None] = lambda: None
        require(os.path.basename(name), f"cannot write {name!r}: expected the name of a file")
        require(not is_url(name), f"cannot write {name}: outputs must be local")
        with refusing_to_write(name):
            if (descriptor := _descriptor_named(name)) is not None:  # Opening it anew would truncate it.
                raw = io.FileIO(descriptor, "w", closefd=False)
            elif os.path.exists(name) and not os.path.isfile(name):
                raw = io.FileIO(name, "w")
            elif is_hidden:
                raw, self._path = io.FileIO(name, "w"), name
            else:
                refuse_read_only(name)
                self._path, self._is_staged = claim(os.path.dirname(self._target), STAGING_PREFIX), True
                raw = io.FileIO(
                    self._path, "r+"
                )  # After a truncation, ext4 would flush the file when it is closed.
                copy_access(self._target, self._path)
        self._file, self._is_empty = raw, True

    def write(self, data: Any) -> None:
        self._put(compressed(data, self._codec))

    def write_pieces(
        self, engine: Engine, make: Callable[[Task], tuple[Any, Any]], tasks: Iterable[Task], phase: str,
        observe: Callable[[Any], object] = bool,
    ) -> None:  # fmt: skip
        """`make(task)` gives a piece's bytes, and any figures for `observe`.

        Workers compress the pieces. Once a piece's offset is known, one of them also copies it there, if it can.
        """

        def left_to_workers() -> Iterator[tuple[StoredObject[Array], int]]:
            scratch = None if type(engine) is Engine else engine.scratch
            for piece, size, figures in engine.map(
                partial(_finished, scratch, self._codec, make), tasks, phase
            ):
                observe(figures)
                if not isinstance(piece, StoredObject):
                    self._put(piece)
                elif self._path and engine.is_local:
                    yield piece, self._reserve(size)
                else:
                    self._put(piece.load())
                    piece.discard()

        engine.run(partial(_move, self._path or "", self._label), left_to_workers())

    def write_sized(
        self, engine: Engine, make: Callable[[Task], Any], tasks: Sequence[Task], sizes: Sequence[int]
    ) -> None:
        """Where the pieces' sizes are known beforehand, workers can write them straight into the file."""
        if self._codec or not (self._path and engine.is_local):
            self.write_pieces(engine, partial(without_figures, make), tasks, "Writing")
            return
        offsets = (self._reserve(sum(sizes)) + offsets_of(sizes)).tolist()
        with named_in_errors(self._label):
            make_room(self._file.fileno(), offsets[-1])
        whole = Stored(self._path, 0, np.dtype(np.uint8), (offsets[-1],), is_local=True)
        placed = [
            (task, whole[start:end]) for task, start, end in zip(tasks, offsets, offsets[1:], strict=False)
        ]
        engine.run(partial(_make_in_place, self._label, make), placed, "Writing")

    def sync(self) -> None:
        """Makes what was written outlast a power cut."""
        with named_in_errors(self._label):
            os.fsync(self._file.fileno())

    def _reserve(self, size: int) -> int:
        self._is_empty &= not size
        return self._file.seek(size, os.SEEK_CUR) - size

    def finish(self) -> None:
        if self._is_empty:  # A compressed file needs its frame even so.
            self.write(b"")
        with named_in_errors(self._label):
            self._file.close()
        if self._path and self._is_staged:  # Its permissions may have changed meanwhile.
            refuse_read_only(self.name)
            copy_access(self._target, self._path)

    def _put(self, data: Any) -> None:
        rest = memoryview(data).cast("B") if len(data) else b""
        while rest:
            self.before_writing()
            with named_in_errors(self._label):
                rest, self._is_empty = rest[self._file.write(rest) :], False

    def commit(self) -> None:
        if self._path and self._is_staged:
            os.replace(self._path, self._target)

    def discard(self) -> None:
        with suppress(OSError):
            self._file.close()
        if self._path and self._is_staged:
            release(self._path)


@contextmanager
def whole_file(
    name: str | os.PathLike[str], codec: str | None = None, is_hidden: bool = False
) -> Iterator[Output]:
    output = Output(os.fspath(name), codec, is_hidden)
    try:
        yield output
        output.finish()
        output.commit()
    finally:
        output.discard()


def append_to(name: str, data: bytes) -> None:
    """In one write, so that the lines of several processes do not mix."""
    require(not is_url(name), f"cannot write {name}: outputs must be local")
    refuse_read_only(name)
    with refusing_to_write(name), named_in_errors(name), open(name, "ab") as file:
        file.write(compressed(data, codec_named(name)) if data else b"")


@contextmanager
def refusing_to_write(name: str) -> Iterator[None]:
    """An output that cannot even be opened is the user's to mend."""
    try:
        yield
    except OSError as error:
        if is_failure(error):
            raise
        raise InputError(f"cannot write {name}: {error.strerror}") from None


def without_figures(make: Callable[[Any], Any], task: Any) -> tuple[Any, None]:
    return make(task), None


@contextmanager
def in_turn(name: str) -> Iterator[None]:
    """Runs that update one file wait for each other here."""
    folder, base = os.path.split(os.path.realpath(name))
    with shared_lock(os.path.join(folder, f".{base}.lock")) if os.path.isfile(name) else nullcontext():
        yield


def shared_lock(path: str) -> AbstractContextManager[object]:
    """One that another user's run can take too."""
    from filelock import FileLock

    return FileLock(path, mode=0o666)


def refuse_read_only(name: str | os.PathLike[str]) -> None:
    """Also for root, whom the system would let write."""
    is_writable = not os.path.exists(name) or (os.stat(name).st_mode & 0o222 and os.access(name, os.W_OK))
    require(is_writable, f"cannot write {name}: it is read-only")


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
    scratch: Scratch | None, codec: str, make: Callable[[Task], tuple[Any, Any]], task: Task
) -> tuple[Any, int, Any]:
    data, figures = make(task)
    piece = np.frombuffer(compressed(data, codec) if len(data) else b"", np.uint8)
    return (
        scratch.store_object(piece) if scratch and len(piece) >= MESSAGE_BYTES else piece,
        len(piece),
        figures,
    )


def _move(path: str, label: str, task: tuple[StoredObject[Array], int]) -> None:
    piece, offset = task
    if os.path.exists(piece.whole.path):  # Else an earlier run of this task has finished.
        with named_in_errors(label), open(path, "r+b") as file:
            file.seek(offset)
            file.write(piece.load().data)
        piece.discard()


def _make_in_place(label: str, make: Callable[[Task], Any], placed: tuple[Task, Stored]) -> None:
    task, place = placed
    if len(piece := np.frombuffer(make(task), np.uint8)) != len(place):
        raise RunError(f"{label}: a piece has {len(piece):,} bytes, where {len(place):,} were expected")
    with named_in_errors(label):
        place.write(piece)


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
