"""Chooses a back end, and cleans up after it."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec

from threadpoolctl import threadpool_limits

from dmtool.engine.base import COPY_BYTES, Engine, Progress, no_progress
from dmtool.engine.cpus import usable_cpus
from dmtool.engine.leftovers import claim, release
from dmtool.engine.pool import PoolEngine
from dmtool.engine.storage import Scratch, remove
from dmtool.errors import require
from dmtool.options import MAX_WORKERS


@contextmanager
def start_engine(
    workers: int | None = None,
    scratch: str | None = None,
    progress: Progress = no_progress,
    scheduler: str | None = None,
    inputs: Sequence[str] = (),
) -> Iterator[Engine]:
    """`inputs` are those that a cluster's workers must be able to see."""
    require(scratch is None or os.path.isdir(scratch), f"--scratch {scratch}: no such folder")
    with (
        _scratch_folder(scratch, scheduler is None) as folder,
        threadpool_limits(1),  # Tasks are the only parallelism, so sums never depend on a thread count.
        closing(_back_end(workers, folder, progress, scheduler, inputs)) as engine,
    ):
        try:
            yield engine
        except Exception:
            engine.check_inputs()  # A changed input is the likelier cause.
            raise
        engine.check_inputs()
        # Freeing gigabytes of page cache is work, so the workers share it.
        engine.run(
            remove, [file.path for file in os.scandir(folder.folder) if file.stat().st_size > COPY_BYTES]
        )


def _back_end(
    workers: int | None, scratch: Scratch, progress: Progress, scheduler: str | None, inputs: Sequence[str]
) -> Engine:
    if scheduler is not None:
        require(scheduler, "--scheduler needs an address, such as tcp://head:8786")
        require(find_spec("distributed"), "--scheduler needs Dask: pip install 'dmtool[cluster]'")
        from dmtool.engine.cluster import ClusterEngine

        return ClusterEngine(scheduler, workers, scratch, progress, inputs)
    workers = workers or min(usable_cpus(), MAX_WORKERS)
    return (Engine if workers == 1 else PoolEngine)(scratch, workers, progress)


@contextmanager
def _scratch_folder(parent: str | None, is_local: bool) -> Iterator[Scratch]:
    folder = claim(os.path.abspath(parent or tempfile.gettempdir()), "dmtool-", is_folder=True, mode=0o700)
    try:
        yield Scratch(folder, is_local)
    finally:
        release(folder)
