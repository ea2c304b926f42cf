"""Notices an input that changes during a run, since most are read more than once."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from dmtool.errors import require
from dmtool.io.sources import File
from dmtool.locations import local_path

TAIL_BYTES = 4096
MOST_TAILS = 100


class _State(NamedTuple):
    name: str
    path: str
    status: os.stat_result
    tail: bytes | None


def change_check(files: Iterable[File]) -> Callable[[], None]:
    """What refuses the run, if one of these local files is no longer what it is now. A log may grow."""
    states = []
    for place, file in enumerate(sorted(files, key=lambda file: -(file.size or 0))):
        if file.size and (path := local_path(file.location)):
            with suppress(OSError):  # Its reader will say why.
                status = os.stat(path)
                states.append(
                    _State(file.name, path, status, _tail(path, status) if place < MOST_TAILS else None)
                )
    return partial(_require_unchanged, states)


def _require_unchanged(states: list[_State]) -> None:
    for state in states:
        require(_is_unchanged(state), f"{state.name}: the input changed while it was being read")


def _is_unchanged(state: _State) -> bool:
    with suppress(OSError):
        then, now = state.status, os.stat(state.path)
        if now.st_size > then.st_size:
            return now.st_ino == then.st_ino and state.tail in (None, _tail(state.path, then))
        return (now.st_ino, now.st_size, now.st_mtime_ns) == (then.st_ino, then.st_size, then.st_mtime_ns)
    return False


def _tail(path: str, status: os.stat_result) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read(status.st_size - file.seek(max(status.st_size - TAIL_BYTES, 0)))
