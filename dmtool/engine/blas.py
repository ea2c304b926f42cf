"""Holds BLAS to one thread while any engine runs, and gives the host its own setting back after the last."""

import functools
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController

# The setting belongs to the whole process, so the engines of all its threads share one limit.
_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS within the block. Tasks are the only parallelism, so that sums never depend on a thread count."""
    global _holders
    with _lock:
        if _holders == 0:
            _limit.enter_context(_controller(len(sys.modules)).limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if _holders == 0:
                _limit.close()


@functools.lru_cache(maxsize=1)
def _controller(module_count: int) -> Any:
    """Find the libraries that are loaded. That takes milliseconds, so it is done again only after new imports."""
    return ThreadpoolController()
