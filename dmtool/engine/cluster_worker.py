"""What the Dask back end runs on the cluster's workers."""

import functools
import os
import pickle
import sys
import threading
from typing import Any

from threadpoolctl import ThreadpoolController

from dmtool.engine.allocator import keep_freed_memory
from dmtool.engine.storage import Scratch, remove
from dmtool.locations import is_url, size_of

# A Dask worker may have several threads, but tasks set things for their whole process, such as BLAS's threads.
_one_bundle_at_a_time = threading.Lock()


def run_bundle(pending_file: str, work: bytes) -> list[bytes]:
    """Run a bundle of tasks, unless it has been run to its end before.

    Dask redoes a call whose result died with its worker, even if the job already has that result and has gone on to
    reuse the tasks' files. Only the client can tell whether it still needs the result. So a call that has finished
    once does nothing the next time, and the client submits the tasks anew if it must.

    Args:
        pending_file: A file in scratch that marks the call as unfinished. This removes it at the end.
        work: The pickled pair of a function and a list of tasks.

    Returns:
        The pickled results of the first tasks. The client asks again for any that are missing.
    """
    with _one_bundle_at_a_time:
        keep_freed_memory()
        function, bundle = pickle.loads(work)
        results: list[bytes] = []
        try:
            for task in bundle:
                # The file is gone if this call has finished before, or if the client has removed its scratch folder.
                if not os.path.exists(pending_file):
                    return results
                with _thread_pools(len(sys.modules)).limit(limits=1):
                    results.append(pickle.dumps(function(task), protocol=5))
        except Exception:
            # If earlier tasks have succeeded, their results are returned first. The client then submits the rest again,
            # and that call raises the error.
            if not results:
                raise
        remove(pending_file)
        return results


def find_unshared_file(scratch: Scratch, marker: str, sizes: dict[str, int | None]) -> str | None:
    """Return the end of a sentence about what this worker does not see as the client does, or None if all is well.

    Args:
        scratch: The run's scratch folder.
        marker: A file that the client has made there.
        sizes: The size of each input by its location, as the client sees it. A local folder has the size None.
    """
    if not (os.path.exists(marker) and os.access(scratch.folder, os.W_OK)):
        return f"cannot use the scratch folder {scratch.folder}; give --scratch a folder that all share, under one user"
    for location, size in sizes.items():
        if not _looks_the_same(location, size):
            return (
                f"cannot see {location} as this machine does; "
                "inputs must be URLs, or lie at one path on every machine"
            )
    return None


def _looks_the_same(location: str, size: int | None) -> bool:
    if size is None and not is_url(location):
        return os.path.isdir(location)
    try:
        return size_of(location) == size
    except Exception:  # Whatever the cause, the worker cannot read it.
        return False


@functools.lru_cache(maxsize=1)
def _thread_pools(module_count: int) -> Any:
    """Find the loaded libraries that have threads.

    That is slow, so the result is cached. `module_count` is only the cache's key, which changes after an import.
    """
    return ThreadpoolController()
