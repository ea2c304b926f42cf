"""Output files that appear whole or not at all, and never in the place of an input or a read-only file."""

import io
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, TextIO, TypeVar

import numpy as np

from dmtool.engine import Array, Engine, Scratch, Stored, StoredObject, offsets_of
from dmtool.engine.base import Task
from dmtool.engine.leftovers import claim, release
from dmtool.engine.storage import make_room
from dmtool.errors import InputError, RunError, is_failure, named_in_errors, require
from dmtool.io.compression import codec_named, compressed
from dmtool.io.sources import STDIN
from dmtool.locations import is_remote, is_url, is_within, local_path, usual_url
from dmtool.terminal import harmless_bytes
from dmtool.uploads import STAGING_PREFIX, abort_unfinished, require_store, upload

STDOUT = "-"

# A worker sends a smaller piece of output back in its message, and a larger one through scratch. It is a rule of
# thumb, which weighs the cost of a file against that of copying every byte through the client.
MESSAGE_BYTES = 1 << 14

_STANDARD_STREAMS = {STDOUT: 1, "/dev/stdout": 1, "/dev/stderr": 2}


class _Piece(NamedTuple):
    """One task's part of an output, ready to be written.

    Attributes:
        data: Its bytes, after any compression.
        size: How many bytes those are.
        figures: Whatever else the task has to tell the client.
    """

    data: Array | StoredObject[Array]
    size: int
    figures: Any


class Output:
    """A file that is being written.

    It is staged under a hidden name beside its destination. The caller writes it, calls `finish`, which may still fail,
    and then `commit`, which moves it into place. In the end, whatever has happened, it calls `discard`.
    `whole_file` does all that for a single file. Pipes and devices cannot be staged, and are written directly.
    A file that is meant for a URL is staged in a temporary folder, and `commit` uploads it.

    Attributes:
        name: The destination as the user named it, or "-" for standard output.
        is_remote: Whether that is a URL, to which the file is uploaded.
        before_writing: Is called before this process writes any bytes, so that progress bars can get out of the way.
    """

    def __init__(
        self, name: str, codec: str | None = None, is_shard: bool = False, scratch: str | None = None
    ) -> None:
        """Open the output.

        Args:
            name: The destination.
            codec: How to compress it. By default, its name says so.
            is_shard: Whether it is the draft of a shard. That lies in scratch or in a folder that is itself staged,
                so it is written in place.
            scratch: Where to stage a file that is meant for a URL. By default, that is the system's temporary folder.
        """
        require(os.path.basename(name), f"cannot write {name!r}: expected the name of a file")
        self.name = name
        self.is_remote = is_remote(name)
        self._is_shard = is_shard
        self.before_writing: Callable[[], None] = lambda: None
        self._label = _label_of(name)
        self._codec = codec_named(name) if codec is None else codec
        self._local_name = local_path(name) or name
        self._target = os.path.realpath(self._local_name)
        # `_path` is the regular file that is being written, which a worker can open too. A pipe or device has none.
        self._path: str | None = None
        # `_staged_path` is the same path, if the file will have to be moved to its destination.
        self._staged_path: str | None = None
        self._is_empty = True
        with refusing_to_write(name):
            self._file = self._open_for_upload(scratch) if self.is_remote else self._open()
        self._is_terminal = self._file.isatty()

    def _open_for_upload(self, scratch: str | None) -> io.FileIO:
        require_store(self.name)
        self._path = claim(os.path.abspath(scratch or tempfile.gettempdir()), STAGING_PREFIX, mode=0o600)
        self._staged_path = self._path
        return io.FileIO(self._path, "r+")

    def _open(self) -> io.FileIO:
        descriptor = _descriptor_named(self.name)
        if descriptor is not None:  # Opening it anew would truncate a file that the shell is appending to.
            return io.FileIO(descriptor, "w", closefd=False)
        is_pipe_or_device = os.path.exists(self._local_name) and not os.path.isfile(self._local_name)
        if is_pipe_or_device:
            return io.FileIO(self._local_name, "w")
        if self._is_shard:
            self._path = self._local_name
            return io.FileIO(self._path, "w")
        refuse_read_only(self._local_name)
        self._path = claim(os.path.dirname(self._target), STAGING_PREFIX)
        self._staged_path = self._path
        # `claim` has made the file. The mode "w" would truncate it, and ext4 flushes a truncated file when it closes.
        file = io.FileIO(self._path, "r+")
        copy_access(self._target, self._path)
        return file

    def write(self, data: Any) -> None:
        """Compress and append any buffer of bytes."""
        self._append(compressed(data, self._codec))

    def write_pieces(
        self,
        engine: Engine,
        make: Callable[[Task], tuple[Any, Any]],
        tasks: Iterable[Task],
        phase: str,
        observe: Callable[[Any], object] = lambda figures: None,
    ) -> None:
        """Append one piece for each task. Workers make and compress the pieces, and copy them into place if they can.

        Args:
            engine: Runs the tasks.
            make: Returns a task's bytes, and any figures about them. `without_figures` adapts a function that has none.
            tasks: The tasks, in the order of their pieces.
            phase: The name under which progress is shown.
            observe: Is called in this process with the figures of each piece, in order.
        """
        # The base class of engines runs its tasks in this process, so their pieces need not go through scratch.
        is_inline = type(engine) is Engine
        scratch = None if is_inline else engine.scratch
        pieces = engine.map(partial(_make_piece, scratch, self._codec, make), tasks, phase)
        if self._path and engine.is_local:
            copy = partial(_copy_into_place, self._path, self._label)
            engine.run(copy, self._place_pieces(pieces, observe))
            return
        for piece in pieces:
            observe(piece.figures)
            if isinstance(piece.data, StoredObject):
                self._append(piece.data.load())
                piece.data.discard()
            else:
                self._append(piece.data)

    def _place_pieces(
        self, pieces: Iterable[_Piece], observe: Callable[[Any], object]
    ) -> Iterator[tuple[StoredObject[Array], int]]:
        """Append the small pieces. Leave room for each large one, and yield it with its offset for a worker to copy."""
        for piece in pieces:
            observe(piece.figures)
            if isinstance(piece.data, StoredObject):
                yield piece.data, self._reserve(piece.size)
            else:
                self._append(piece.data)

    def write_sized(
        self, engine: Engine, make: Callable[[Task], Any], tasks: Sequence[Task], sizes: Sequence[int]
    ) -> None:
        """Append pieces whose sizes are known beforehand, so that workers can write them straight into the file.

        Args:
            engine: Runs the tasks.
            make: Returns a task's bytes.
            tasks: The tasks, in the order of their pieces.
            sizes: How many bytes each task will make.
        """
        if self._codec or not self._path or not engine.is_local:
            self.write_pieces(engine, partial(without_figures, make), tasks, "Writing")
            return
        offsets = (self._reserve(sum(sizes)) + offsets_of(sizes)).tolist()
        with named_in_errors(self._label):
            make_room(self._file.fileno(), offsets[-1])
        file = Stored.of_bytes(self._path, 0, offsets[-1], is_local=True)
        places = [file[start:end] for start, end in pairwise(offsets)]
        placed_tasks = list(zip(tasks, places, strict=True))
        engine.run(partial(_make_in_place, self._label, make), placed_tasks, "Writing")

    def sync(self) -> None:
        """Make what has been written outlast a power cut."""
        with named_in_errors(self._label):
            os.fsync(self._file.fileno())

    def finish(self) -> None:
        """Close the file, and check that it may replace its destination."""
        if self._is_empty:
            self.write(b"")  # Even an empty compressed file needs its header.
        with named_in_errors(self._label):
            self._file.close()
        if self._staged_path and not self.is_remote:
            # The destination's permissions may have changed since it was opened.
            refuse_read_only(self._local_name)
            copy_access(self._target, self._staged_path)

    def commit(self) -> None:
        """Move the finished file to its destination, at once."""
        if not self._staged_path:
            return
        if not self.is_remote:
            os.replace(self._staged_path, self._target)
            return
        try:
            upload(self._staged_path, self.name)
        finally:
            abort_unfinished([self.name])  # That is this upload if it has failed, and any of a killed run.

    def discard(self) -> None:
        """Close the file, and remove it unless it has been committed."""
        with suppress(OSError):
            self._file.close()
        if self._staged_path:
            release(self._staged_path)

    def _append(self, data: Any) -> None:
        """Append bytes as they are. The file is unbuffered, so one call of its `write` may take only some of them."""
        if not len(data):
            return
        remaining = memoryview(data).cast("B")
        if self._is_terminal:
            remaining = memoryview(harmless_bytes(bytes(remaining)))
        while remaining:
            self.before_writing()
            with named_in_errors(self._label):
                written = self._file.write(remaining)
            remaining = remaining[written:]
            self._is_empty = False

    def _reserve(self, size: int) -> int:
        """Skip so many bytes, for workers to fill, and return the offset at which they start."""
        if size:
            self._is_empty = False
        return self._file.seek(size, os.SEEK_CUR) - size


@contextmanager
def whole_file(
    name: str | os.PathLike[str], codec: str | None = None, is_shard: bool = False
) -> Iterator[Output]:
    """Yield an `Output` with these arguments, and commit it if the block ends without an error."""
    with committing(Output(os.fspath(name), codec, is_shard)) as output:
        yield output


class Staged(Protocol):
    """A file or a folder that is written out of sight. `Output` describes the three steps that end its life."""

    def finish(self) -> None: ...

    def commit(self) -> None: ...

    def discard(self) -> None: ...


StagedOutput = TypeVar("StagedOutput", bound=Staged)


@contextmanager
def committing(output: StagedOutput) -> Iterator[StagedOutput]:
    """Yield an open file or folder, and put it in place if the block ends without an error."""
    try:
        yield output
        output.finish()
        output.commit()
    finally:
        output.discard()


def without_figures(make: Callable[[Any], Any], task: Any) -> tuple[Any, None]:
    """Adapt a function that returns only a piece to `Output.write_pieces`, as `partial(without_figures, make)`."""
    return make(task), None


def _make_piece(
    scratch: Scratch | None, codec: str, make: Callable[[Task], tuple[Any, Any]], task: Task
) -> _Piece:
    """Make and compress a task's piece. If it is large and there is a scratch folder, leave it there."""
    data, figures = make(task)
    piece = np.frombuffer(compressed(data, codec) if len(data) else b"", np.uint8)
    if scratch and len(piece) >= MESSAGE_BYTES:
        return _Piece(scratch.store_object(piece), len(piece), figures)
    return _Piece(piece, len(piece), figures)


def _copy_into_place(path: str, label: str, task: tuple[StoredObject[Array], int]) -> None:
    """Copy a piece from scratch to its offset in the output, and discard it."""
    piece, offset = task
    # An engine may run a task twice. If the piece is gone, the first run has already copied it.
    if not os.path.exists(piece.whole.path):
        return
    with named_in_errors(label), open(path, "r+b") as file:
        file.seek(offset)
        file.write(piece.load().data)
    piece.discard()


def _make_in_place(label: str, make: Callable[[Task], Any], placed_task: tuple[Task, Stored]) -> None:
    task, place = placed_task
    piece = np.frombuffer(make(task), np.uint8)
    if len(piece) != len(place):
        raise RunError(f"{label}: a piece has {len(piece):,} bytes, where {len(place):,} were expected")
    with named_in_errors(label):
        place.write(piece)


@contextmanager
def refusing_to_write(name: str) -> Iterator[None]:
    """Report an output that cannot even be opened as bad usage, unless it is the machine that has failed."""
    try:
        yield
    except OSError as error:
        if is_failure(error):
            raise
        raise InputError(f"cannot write {name}: {error.strerror or error}") from None


def refuse_read_only(name: str | os.PathLike[str]) -> None:
    """Refuse to replace a read-only file. A rename would succeed, and root could even write to it."""
    if not os.path.exists(name):
        return
    has_write_permission = os.stat(name).st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)
    require(has_write_permission and os.access(name, os.W_OK), f"cannot write {name}: it is read-only")


def copy_access(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> None:
    """Give a file the permissions of any file that it replaces, and its group and owner where that is allowed."""
    with suppress(FileNotFoundError):
        status = os.stat(old)
        if hasattr(os, "chown"):
            with suppress(OSError):
                os.chown(new, -1, status.st_gid)  # Any member of the group may do this.
            with suppress(OSError):
                os.chown(new, status.st_uid, status.st_gid)  # Only root may give a file away.
        shutil.copymode(old, new)


def may_hold(input_path: str, output_name: str) -> bool:
    """Return whether an output may be a file of an input folder, which must then be listed."""
    output_path = local_path(output_name)
    is_new_file = output_path is not None and not os.path.isfile(output_path)
    return not is_new_file and is_within(output_name, input_path)


def refuse_overwriting(inputs: Iterable[str], outputs: Iterable[str]) -> None:
    """Refuse an output that is the same file as an input or as another output, even by a link or a redirection."""
    input_files = {_identity(name, sys.stdin if name == STDIN else None) for name in inputs}
    output_files = set()
    for name in outputs:
        file = _identity(name, sys.stdout if name == STDOUT else None)
        if file is None:
            continue
        require(file not in input_files, f"{_label_of(name)} is also an input; write to another file")
        if name != STDOUT:  # Several outputs may share standard output.
            require(file not in output_files, f"{name} is also another output; write to another file")
        output_files.add(file)


def _identity(name: str, stream: TextIO | None) -> tuple[int, int] | str | None:
    """Return a value that is the same for all names of one file, or of an open stream if that is given.

    It is the device and inode of a regular file, the real path of one that does not exist, the usual URL of a remote
    one, and None for anything else.
    """
    if is_remote(name):
        return usual_url(name)
    try:
        status = os.stat(stream.fileno() if stream else local_path(name) or name)
    except OSError:
        return os.path.realpath(local_path(name) or name)
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def require_local(name: str) -> None:
    """Refuse a URL for something that is updated in place, since a store has no locks."""
    require(not is_url(name), f"{name} must be local, since it is updated in place, under a lock")


def _label_of(name: str) -> str:
    return "standard output" if name == STDOUT else name


def _descriptor_named(name: str) -> int | None:
    """Return the open file descriptor that a name such as /dev/stdout or /dev/fd/3 stands for, if it is one."""
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", name)
    if numbered:
        return int(numbered[1])
    return _STANDARD_STREAMS.get(name)
