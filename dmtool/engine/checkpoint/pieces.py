"""A checkpoint's folder, and the file that it has for each piece of work.

Such a file has a line of JSON, then the arrays that the JSON refers to, each padded to `ALIGNMENT`, and last a checksum
of all that. It takes its name only once it is whole. It is not flushed to the disk, so a power cut may damage it, and
the checksum then has the work done again. Its name depends on the build, so the format needs no version.
"""

import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from xxhash import xxh3_128

from dmtool.engine.arrays import Array
from dmtool.engine.build import build_name
from dmtool.engine.checkpoint.fingerprint import Fingerprint, file_checksum, fingerprint_of
from dmtool.engine.checkpoint.plain_data import Decoder, Encoder
from dmtool.engine.memory_files import ALIGNMENT
from dmtool.engine.storage import Scratch, remove
from dmtool.errors import InputError, named_in_errors, require
from dmtool.locations import is_url

# Only files with such a name are ever removed. The last part marks one that is still being written.
_OWN_NAME = re.compile(r"dmtool-[0-9a-f]{64}\.(result|file)(\.[0-9a-f]{12})?")
_CHECKSUM_BYTES = 16


@dataclass(frozen=True)
class Checkpoint:
    """The folder in which a run keeps its finished work.

    Attributes:
        folder: Its absolute path.
        build: The build of dmtool that is running, whose work alone is reused.
    """

    folder: str
    build: str

    @classmethod
    def open(cls, name: str) -> Self:
        """Make the folder if it is not there. A new one is private, since it will hold the user's data."""
        require(
            not is_url(name), f"--checkpoint {name}: the folder must be local, or on a mounted file system"
        )
        try:
            os.makedirs(name, mode=0o700, exist_ok=True)
        except OSError as error:
            raise InputError(f"--checkpoint {name}: cannot make this folder ({error.strerror})") from None
        require(os.access(name, os.W_OK), f"--checkpoint {name}: the folder is read-only")
        return cls(os.path.abspath(name), build_name())

    def piece_for(self, work: object, scratch: Scratch) -> "CheckpointEntry":
        """Return the place for the result of some work, which is any object that has all that the result depends on."""
        fingerprint = fingerprint_of((self.build, work), scratch)
        return CheckpointEntry(
            os.path.join(self.folder, f"dmtool-{fingerprint.digest}"), fingerprint, scratch
        )

    def clear(self) -> None:
        """Remove the files of this run and of any earlier ones. The folder and all else in it stay."""
        with suppress(FileNotFoundError):
            for name in filter(_OWN_NAME.fullmatch, os.listdir(self.folder)):
                remove(os.path.join(self.folder, name))


@dataclass(frozen=True)
class CheckpointEntry:
    """The place in a checkpoint for one piece of work, whose result is either a value or a file.

    Attributes:
        stem: The path of its files, without their suffix.
        fingerprint: That of the work.
        scratch: This run's scratch.
    """

    stem: str
    fingerprint: Fingerprint
    scratch: Scratch

    def save(self, result: Any) -> None:
        """Keep the work's result, which must not be None."""
        if not self.fingerprint.can_detect_changes:
            return
        encoder = Encoder(self.scratch, self.fingerprint.locations)
        header = {"work": self.fingerprint.digest, "result": encoder.encode(result)}
        header["sizes"] = [len(array) for array in encoder.arrays]

        parts: list[bytes | memoryview] = [json.dumps(header).encode() + b"\n"]
        parts += encoder.arrays

        checksum = xxh3_128()
        with self._new_file(".result") as path, open(path, "wb") as file:
            for part in parts:
                padding = bytes(-len(part) % ALIGNMENT)
                file.writelines([part, padding])
                checksum.update(part)
                checksum.update(padding)
            file.write(checksum.digest())

    def load(self) -> Any:
        """Return the result that an earlier run has saved, or None if there is none that is intact."""
        try:
            with open(f"{self.stem}.result", "rb") as file:
                first_line = file.readline()
                file.seek(0)
                content = np.fromfile(file, np.uint8)
        except OSError:
            return None
        if xxh3_128(content[:-_CHECKSUM_BYTES].data).digest() != content[-_CHECKSUM_BYTES:].tobytes():
            return None
        header = json.loads(first_line)
        if header["work"] != self.fingerprint.digest:
            return None
        _, *arrays = _padded_parts(content, [len(first_line), *header["sizes"]])
        return Decoder(self.scratch, self.fingerprint.locations, arrays).decode(header["result"])

    def save_file(self, path: str) -> None:
        """Keep the file that the work has written, which must not change any more."""
        with self._new_file(".file") as kept:
            _link_or_copy(path, kept)
        self.save(_size_and_checksum(path))

    def restore_file(self, path: str) -> bool:
        """Put at this path the file that an earlier run has saved, and return whether there was an intact one."""
        expected = self.load()
        kept = f"{self.stem}.file"
        if expected is None or not os.path.isfile(kept) or _size_and_checksum(kept) != expected:
            return False
        remove(path)  # A task may run twice.
        _link_or_copy(kept, path)
        return True

    @contextmanager
    def _new_file(self, suffix: str) -> Iterator[str]:
        """Yield a path to write to. Its file takes the final name when the block ends."""
        unfinished = f"{self.stem}{suffix}.{os.urandom(6).hex()}"
        with named_in_errors(f"checkpoint {os.path.dirname(self.stem)}"):
            try:
                yield unfinished
                with suppress(FileNotFoundError):  # Another run that shares the folder has just emptied it.
                    os.replace(unfinished, self.stem + suffix)
            finally:
                remove(unfinished)


def run_or_restore(
    checkpoint: Checkpoint, scratch: Scratch, function: Callable[[Any], Any], task: Any
) -> tuple[Any, bool]:
    """Return a task's result, and whether it came from the checkpoint. If it did not, it is saved there."""
    piece = checkpoint.piece_for((function, task), scratch)
    result = piece.load()
    if result is not None:
        return result, True
    result = function(task)
    piece.save(result)
    return result, False


def _padded_parts(content: Array, sizes: list[int]) -> Iterator[Array]:
    start = 0
    for size in sizes:
        yield content[start : start + size]
        start += size + -size % ALIGNMENT


def _size_and_checksum(path: str) -> tuple[int, bytes]:
    return os.path.getsize(path), file_checksum(path)


def _link_or_copy(source: str, target: str) -> None:
    """Give a file a second name, which takes no time and no room, or else copy it to another file system."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)
