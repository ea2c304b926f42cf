"""Chooses a back end, and cleans up after it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager

from threadpoolctl import threadpool_limits

from dmtool.engine.base import Engine, Progress, no_progress
from dmtool.engine.cpus import usable_cpus
from dmtool.engine.inline import InlineEngine
from dmtool.engine.pool import PoolEngine
from dmtool.errors import require
from dmtool.storage import Scratch

MAX_WORKERS = 1024


@contextmanager
def start_engine(
    workers: int | None = None, scratch: str | None = None, progress: Progress = no_progress
) -> Iterator[Engine]:
    workers = min(usable_cpus(), MAX_WORKERS) if workers is None else workers
    require(1 <= workers <= MAX_WORKERS, f"--workers must be from 1 to {MAX_WORKERS}")
    require(scratch is None or os.path.isdir(scratch), f"--scratch {scratch}: no such folder")
    back_end = InlineEngine if workers == 1 else PoolEngine
    with (
        tempfile.TemporaryDirectory(prefix="dmtool-", dir=scratch, ignore_cleanup_errors=True) as folder,
        threadpool_limits(1),  # Tasks are the only parallelism, so sums never depend on a thread count.
        closing(back_end(workers, Scratch(os.path.abspath(folder)), progress)) as engine,
    ):
        yield engine
