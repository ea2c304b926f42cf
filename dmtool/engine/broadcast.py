"""Sends one map's function to the workers, with all the arguments that are bound to it."""

import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from dmtool.engine.storage import Scratch, StoredObject

# A pipe holds this much on Linux. A longer message would make the client wait for a worker to read it.
MAX_MESSAGE_BYTES = 1 << 16


@contextmanager
def broadcast(scratch: Scratch, function: Callable[[Any], Any]) -> Iterator[Callable[[Any], Any]]:
    """Yield a stand-in for `function` that is cheap to send with every task.

    A small function travels in each task's message. A large one is written to scratch once, where the workers map
    its arrays without copying them, and it is removed when the block ends.
    """
    buffers: list[pickle.PickleBuffer] = []
    pickled = pickle.dumps(function, protocol=5, buffer_callback=buffers.append)
    size = len(pickled) + sum(buffer.raw().nbytes for buffer in buffers)
    if size <= MAX_MESSAGE_BYTES:
        yield partial(_call_pickled, pickle.dumps(function, protocol=5))
        return

    stored = scratch.store_pickle(pickled, buffers)
    try:
        yield partial(_call_stored, stored)
    finally:
        stored.discard()


def _call_pickled(function: bytes, task: Any) -> Any:
    return pickle.loads(function)(task)


def _call_stored(function: StoredObject[Callable[[Any], Any]], task: Any) -> Any:
    # A private mapping leaves each array as writable as it was in the client. numba compiles a kernel anew for
    # read-only arrays, so the back ends would otherwise need different machine code.
    return function.load_private()(task)
