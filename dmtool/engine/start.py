"""Chooses a back end, starts it with a scratch folder, and cleans up after it."""

import multiprocessing
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.util import find_spec

from dmtool.engine import memory_files
from dmtool.engine.base import COPY_BYTES, Engine, Progress, no_progress
from dmtool.engine.blas import one_blas_thread
from dmtool.engine.cpus import usable_cpus
from dmtool.engine.leftovers import claim, release
from dmtool.engine.pool import PoolEngine, most_workers
from dmtool.engine.storage import MemoryScratch, Scratch, remove
from dmtool.errors import require


@contextmanager
def start_engine(
    workers: int | None = None,
    scratch: str | None = None,
    progress: Progress = no_progress,
    scheduler: str | None = None,
    inputs: Sequence[str] = (),
) -> Iterator[Engine]:
    """Yield a running engine. When the block ends, its workers stop and its scratch folder is removed.

    Args:
        workers: How many tasks may run at once. By default, that is all the usable CPUs or the whole cluster.
        scratch: The folder in which to make the scratch folder. By default, it is the system's temporary one.
        progress: Shows the progress of each named phase.
        scheduler: The address of a Dask scheduler. Without one, tasks run on this machine.
        inputs: The paths and URLs that a cluster's workers must be able to see.
    """
    require(scratch is None or os.path.isdir(scratch), f"--scratch {scratch}: no such folder")
    is_local = scheduler is None
    with (
        _scratch_folder(scratch, is_local) as scratch_folder,
        one_blas_thread(),
        closing(_back_end(workers, scratch_folder, progress, scheduler, inputs)) as engine,
    ):
        try:
            yield engine
        except Exception:
            engine.check_inputs()  # If an input has changed, that is the likelier cause, and is reported instead.
            raise
        engine.check_inputs()
        _remove_large_files(engine)


@contextmanager
def start_in_memory(progress: Progress = no_progress) -> Iterator[Engine]:
    """Yield an engine that needs neither workers nor files. It is for small data that is in memory already."""
    with memory_files.new_folder() as folder, one_blas_thread():
        yield Engine(MemoryScratch(folder), 1, progress)


def _back_end(
    workers: int | None, scratch: Scratch, progress: Progress, scheduler: str | None, inputs: Sequence[str]
) -> Engine:
    if scheduler is not None:
        require(scheduler, "--scheduler needs an address, such as tcp://head:8786")
        require(find_spec("distributed"), "--scheduler needs Dask: pip install 'dmtool[cluster]'")
        from dmtool.engine.cluster import ClusterEngine

        return ClusterEngine(scheduler, workers, scratch, progress, inputs)
    most = most_workers()
    workers = workers or min(usable_cpus(), most)
    require(
        workers <= most,
        f"--workers {workers}: the limit on open files allows {most}; ask for fewer, or raise it with `ulimit -n`",
    )
    # A daemon, such as a worker of multiprocessing or of Celery, may have no workers of its own.
    if workers == 1 or multiprocessing.current_process().daemon:
        return Engine(scratch, 1, progress)
    return PoolEngine(scratch, workers, progress)


@contextmanager
def _scratch_folder(parent: str | None, is_local: bool) -> Iterator[Scratch]:
    """Make a folder that only this user can enter, since the pickles in it will be trusted."""
    folder = claim(os.path.abspath(parent or tempfile.gettempdir()), "dmtool-", is_folder=True, mode=0o700)
    try:
        yield Scratch(folder, is_local)
    finally:
        release(folder)


def _remove_large_files(engine: Engine) -> None:
    """Have the workers remove the large files in scratch, since freeing gigabytes of page cache takes time."""
    files = os.scandir(engine.scratch.folder)
    engine.run(remove, [file.path for file in files if file.stat().st_size > COPY_BYTES])
