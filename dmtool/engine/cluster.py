"""The back end that runs tasks on a Dask cluster.

Tasks and small results pass through the scheduler, as opaque bytes. Bulk data stays in the scratch folder, which all
machines share. cluster_worker.py has the code that runs on the workers.
"""

import os
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice
from operator import length_hint
from typing import Any

import distributed
from distributed.comm.core import CommClosedError

from dmtool import __version__
from dmtool.engine.base import TASKS_IN_FLIGHT_PER_WORKER, Engine, Progress, Result, Task
from dmtool.engine.broadcast import broadcast
from dmtool.engine.build import source_digest
from dmtool.engine.cluster_worker import find_unshared_file, run_bundle
from dmtool.engine.storage import Scratch
from dmtool.errors import InputError, RunError, require
from dmtool.locations import absolute, is_url, list_url, size_of

# All of these are rules of thumb. The waits weigh a quick failure against a cluster that is only slow.
CONNECT_SECONDS = 5  # Dask tries to connect for this long, and is given up on after twice as long.
CLOSE_SECONDS = 2
POLL_SECONDS = 1  # While the client waits for a result, it checks this often that the cluster is still there.
SECONDS_OF_SILENCE = 30  # A scheduler that does not answer for this long is lost.
SECONDS_WITHOUT_WORKERS = 30  # The successor of a killed worker gets this long to arrive.
_WORKER_POLL_SECONDS = 0.1
MAX_SUBMISSIONS = 10  # The tasks of one bundle are submitted at most this many times.
MAX_BUNDLE = 8  # A call costs the scheduler milliseconds, so it carries up to this many tasks.

# The workers are asked whether they see at most this many of the inputs, which are enough to find a missing mount.
# Readers check the size of every file anyway.
CHECKED_INPUTS = 20


class ClusterEngine(Engine):
    """Runs tasks on a Dask cluster, a bundle of consecutive tasks in each call."""

    is_local = False

    def __init__(
        self, address: str, workers: int | None, scratch: Scratch, progress: Progress, inputs: Sequence[str]
    ) -> None:
        """Connect, and check that every worker has this dmtool and sees the scratch folder and the inputs.

        The arguments are those of `start_engine`.
        """
        super().__init__(scratch, 1, progress)
        self._address = address
        self._client = _connect(address)
        try:
            available = self._wait_for_workers()
            self.workers = min(available, workers or available)
            self._require_same_dmtool()
            sampling_step = len(inputs) // CHECKED_INPUTS + 1
            self.require_shared(inputs[::sampling_step])
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Leave the cluster. The scheduler drops a client's tasks when it leaves, however it leaves."""
        with suppress(Exception):
            self._client.close(timeout=CLOSE_SECONDS)

    def _run(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        with broadcast(self.scratch, function) as stand_in:
            yield from self._run_on_cluster(stand_in, tasks)

    def _run_on_cluster(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        in_flight: deque[tuple[list[Task], Any]] = deque()  # This has each bundle with its Dask future.
        most_in_flight = TASKS_IN_FLIGHT_PER_WORKER * self.workers
        for bundle in _bundles(tasks, most_in_flight):
            in_flight.append((bundle, self._submit(function, bundle)))
            if len(in_flight) >= most_in_flight:
                yield from self._collect(function, *in_flight.popleft())
        while in_flight:
            yield from self._collect(function, *in_flight.popleft())

    def _submit(self, function: Callable[[Task], Result], bundle: list[Task]) -> Any:
        """Submit a bundle with a new `pending_file`, which `run_bundle` explains, and return its Dask future."""
        work = pickle.dumps((function, bundle), protocol=5)
        with self.scratch.new_file() as pending_file:
            call = _opaque_call(run_bundle, pending_file.name, work)
        self._require_scheduler()
        key = f"dmtool-{os.path.basename(pending_file.name)}"
        return self._client.submit(pickle.loads, call, key=key)  # Unpickling `call` is what runs it.

    def _collect(
        self, function: Callable[[Task], Result], bundle: list[Task], future: Any
    ) -> Iterator[Result]:
        """Yield a bundle's results. If a call returns only the first few, submit the other tasks again."""
        for _ in range(MAX_SUBMISSIONS):
            results = self._wait_for(future)
            future.release()
            yield from map(pickle.loads, results)
            bundle = bundle[len(results) :]
            if not bundle:
                return
            future = self._submit(function, bundle)
        raise RunError("workers keep losing their results")

    def _wait_for(self, future: Any) -> list[bytes]:
        """Return the pickled results of a call, unless it fails or the cluster goes away."""
        while True:
            try:
                return future.result(POLL_SECONDS)
            except TimeoutError:
                if future.status == "error" and isinstance(future.exception(), TimeoutError):
                    raise future.exception() from None  # It was the task that timed out, and not this wait.
                self._wait_for_workers()
            except distributed.KilledWorker as death:
                raise RunError(
                    f"a task killed its worker {death.allowed_failures + 1} times; if memory ran out, give workers more"
                ) from None
            except (CancelledError, CommClosedError):
                raise self._scheduler_lost() from None

    def _wait_for_workers(self) -> int:
        """Wait until the cluster has any workers, and return how many."""
        deadline = time.monotonic() + SECONDS_WITHOUT_WORKERS
        while True:
            threads_by_worker = self._ask(self._client.nthreads, callback_timeout=SECONDS_OF_SILENCE)
            if threads_by_worker:
                return len(threads_by_worker)
            if time.monotonic() > deadline:
                raise RunError(
                    f"the scheduler at {self._address} has had no workers for {SECONDS_WITHOUT_WORKERS} seconds"
                )
            time.sleep(_WORKER_POLL_SECONDS)

    def _ask(self, method: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Call a method of the Dask client, and turn its several ways of losing the scheduler into one error."""
        self._require_scheduler()
        try:
            return method(*arguments, **options)
        except (OSError, CancelledError, AttributeError):
            raise self._scheduler_lost() from None

    def _ask_workers(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Return each worker's answer or error. One that cannot be reached is left out, and will be dropped."""
        answers = self._ask(self._client.run, function, *arguments, on_error="return")
        return {worker: answer for worker, answer in answers.items() if not isinstance(answer, OSError)}

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise self._scheduler_lost()

    def _scheduler_lost(self) -> RunError:
        return RunError(f"lost the scheduler at {self._address}")

    def _require_same_dmtool(self) -> None:
        """Refuse a cluster in which any worker lacks dmtool, or has another version or other source code."""
        versions = self._ask_workers(version, "dmtool")
        for worker, answer in versions.items():
            installed = f"dmtool {answer}" if isinstance(answer, str) else "no dmtool"
            require(
                answer == __version__,
                f"the worker at {worker} has {installed}, and this is dmtool {__version__}; install the same on all",
            )
        digests = self._ask_workers(pickle.loads, _opaque_call(source_digest))
        expected_digest = source_digest()
        for worker, digest in digests.items():
            require(
                digest == expected_digest,
                f"the worker at {worker} has another build of dmtool {__version__}; install the same on all",
            )

    def require_shared(self, locations: Sequence[str]) -> None:
        """Refuse a cluster in which any worker does not see the scratch folder or these files as the client does."""
        with self.scratch.new_file() as marker:
            pass
        problems = self._ask_workers(find_unshared_file, self.scratch, marker.name, _sizes_of(locations))
        for worker, problem in problems.items():
            require(not problem, f"the worker at {worker} {problem}")


def _sizes_of(inputs: Sequence[str]) -> dict[str, int | None]:
    """Return the size of each input by the location that a worker would open. A local folder has the size None.

    Pipes, wildcards and remote folders are left out.
    """
    sizes: dict[str, int | None] = {absolute(path): None for path in inputs if os.path.isdir(path)}
    for path in inputs:
        if os.path.isfile(path):
            sizes[os.path.realpath(path)] = size_of(path)
        elif is_url(path) and list_url(path) is None:
            sizes[path] = size_of(path)
    return sizes


def _bundles(tasks: Iterator[Task], most_in_flight: int) -> Iterator[list[Task]]:
    """Group tasks into bundles. Near the end, and where the end is unknown, they go singly so that all workers help."""
    while True:
        fair_share = length_hint(tasks) // most_in_flight
        bundle = list(islice(tasks, min(max(fair_share, 1), MAX_BUNDLE)))
        if not bundle:
            return
        yield bundle


def _connect(address: str) -> Any:
    """Return a Dask client. It connects in a thread, since Dask waits for ever on an open port of another program."""
    outcome: Future[Any] = Future()

    def connect() -> None:
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
            outcome.set_result(client)
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        return outcome.result(2 * CONNECT_SECONDS)
    except (ValueError, TypeError) as error:
        cause = str(error)
        if "ssl_context" in cause:
            cause = "TLS needs certificates in Dask's configuration, under distributed.comm.tls"
        raise InputError(f"--scheduler {address}: {cause}") from None
    except Exception as error:
        cause = str(error.__cause__ or "") or "no Dask scheduler answers there"
        raise RunError(f"cannot reach the scheduler at {address}: {cause}") from None


def _opaque_call(function: Callable[..., Any], *arguments: Any) -> bytes:
    """Return bytes for which `pickle.loads` calls the function, and returns its result.

    The scheduler unpickles the tasks that it is given. This way it sees only bytes, and needs no dmtool of its own.
    """
    return pickle.dumps(_CallWhenUnpickled(function, arguments))


@dataclass(frozen=True)
class _CallWhenUnpickled:
    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments
