"""The Dask back end. Tasks and small results pass through the scheduler; bulk data stays in shared scratch."""

import ctypes
import functools
import hashlib
import os
import pickle
import platform
import sys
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
from pathlib import Path
from typing import Any

import distributed
from distributed.comm.core import CommClosedError
from threadpoolctl import ThreadpoolController

from dmtool import __version__
from dmtool.engine.base import TASKS_IN_FLIGHT_PER_WORKER, Engine, Progress, Result, Task
from dmtool.engine.broadcast import broadcast
from dmtool.engine.storage import Scratch, remove
from dmtool.errors import InputError, RunError, require
from dmtool.locations import absolute, is_url, list_url, size_of

CONNECT_SECONDS = 5
POLL_SECONDS = 1
MAX_LOST_RESULTS = 10
MAX_BUNDLE = 8
CHECKED_INPUTS = 20  # Enough to find a missing mount. Readers check the size of every file.
SECONDS_WITHOUT_WORKERS = SECONDS_OF_SILENCE = 30
_GLIBC_THRESHOLDS = {-1: 64 << 20, -3: 32 << 20}  # For trimming and for mmap, as glibc would set them itself.

_one_at_a_time = threading.Lock()  # Tasks set things for their whole process, such as BLAS's threads.


class ClusterEngine(Engine):
    is_local = False

    def __init__(
        self, address: str, workers: int | None, scratch: Scratch, progress: Progress, inputs: Sequence[str]
    ) -> None:
        """Checks that every worker has this dmtool, and sees the scratch folder and the inputs."""
        super().__init__(scratch, 1, progress)
        self._address = address
        self._client = _connect(address)
        try:
            self.workers = min(self._wait_for_workers(), workers or sys.maxsize)
            self._check_workers(inputs[:: len(inputs) // CHECKED_INPUTS + 1])
        except BaseException:
            self.close()
            raise

    def _run(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        with broadcast(self.scratch, function) as stand_in:
            yield from self._run_on_cluster(stand_in, tasks)

    def _run_on_cluster(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        waiting: deque[tuple[list[Task], Any]] = deque()
        in_flight = TASKS_IN_FLIGHT_PER_WORKER * self.workers
        for bundle in _bundles(tasks, in_flight):
            waiting.append((bundle, self._submit(function, bundle)))
            if len(waiting) >= in_flight:
                yield from self._collect(function, *waiting.popleft())
        while waiting:
            yield from self._collect(function, *waiting.popleft())

    def close(self) -> None:
        with suppress(Exception):  # The scheduler drops a client's tasks when it leaves, however it leaves.
            self._client.close(timeout=2)

    def _submit(self, function: Callable[[Task], Result], bundle: list[Task]) -> Any:
        call = pickle.dumps((function, bundle), protocol=5)
        with self.scratch.new_file() as ticket:
            wrapped = pickle.dumps(_Call(_run_bundle, (ticket.name, call)))
        self._require_scheduler()
        return self._client.submit(pickle.loads, wrapped, key=f"dmtool-{os.path.basename(ticket.name)}")

    def _collect(
        self, function: Callable[[Task], Result], bundle: list[Task], future: Any
    ) -> Iterator[Result]:
        """Asks again for the tasks that a run left undone."""
        for _ in range(MAX_LOST_RESULTS):
            results = self._wait_for(future)
            future.release()
            yield from map(pickle.loads, results)
            if not (bundle := bundle[len(results) :]):
                return
            future = self._submit(function, bundle)
        raise RunError("workers keep losing their results")

    def _wait_for(self, future: Any) -> list[bytes]:
        while True:
            try:
                return future.result(POLL_SECONDS)
            except TimeoutError:
                if future.status == "error" and isinstance(error := future.exception(), TimeoutError):
                    raise error from None  # The task's, and not this wait's.
                self._wait_for_workers()
            except distributed.KilledWorker as death:
                raise RunError(
                    f"a task killed its worker {death.allowed_failures + 1} times; if memory ran out, give workers more"
                ) from None
            except (CancelledError, CommClosedError):
                raise self._lost() from None

    def _wait_for_workers(self) -> int:
        """A killed worker's successor may take a moment."""
        deadline = time.monotonic() + SECONDS_WITHOUT_WORKERS
        while not (count := len(self._ask(self._client.nthreads, callback_timeout=SECONDS_OF_SILENCE))):
            if time.monotonic() > deadline:
                raise RunError(
                    f"the scheduler at {self._address} has had no workers for {SECONDS_WITHOUT_WORKERS} seconds"
                )
            time.sleep(0.1)
        return count

    def _ask(self, question: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._require_scheduler()
        try:
            return question(*arguments, **options)
        except (OSError, CancelledError, AttributeError):
            raise self._lost() from None

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise self._lost()

    def _lost(self) -> RunError:
        return RunError(f"lost the scheduler at {self._address}")

    def _check_workers(self, inputs: Sequence[str]) -> None:
        for worker, found in self._ask(self._client.run, version, "dmtool", on_error="return").items():
            if found != __version__:
                has = f"dmtool {found}" if isinstance(found, str) else "no dmtool"
                raise InputError(
                    f"the worker at {worker} has {has}, and this is dmtool {__version__}; install the same on all"
                )
        asked = self._ask(self._client.run, pickle.loads, pickle.dumps(_Call(_build, ())), on_error="return")
        build = _build()
        for worker, found in asked.items():
            require(
                found == build,
                f"the worker at {worker} has another build of dmtool {__version__}; install the same on all",
            )
        with self.scratch.new_file() as token:
            pass
        files = [
            path if is_url(path) else os.path.realpath(path)
            for path in inputs
            if os.path.isfile(path) or (is_url(path) and list_url(path) is None)
        ]
        sizes = dict.fromkeys(map(absolute, filter(os.path.isdir, inputs))) | {
            file: size_of(file) for file in files
        }
        for worker, problem in self._ask(
            self._client.run, _what_is_hidden, self.scratch, token.name, sizes
        ).items():
            if problem:
                raise InputError(f"the worker at {worker} {problem}")


def _bundles(tasks: Iterator[Task], in_flight: int) -> Iterator[list[Task]]:
    """A call costs the scheduler milliseconds. Tasks go singly near the end, and where the end is unknown."""
    while bundle := list(islice(tasks, min(max(length_hint(tasks) // in_flight, 1), MAX_BUNDLE))):
        yield bundle


def _connect(address: str) -> Any:
    """In a thread, since Dask waits for ever on a port that is open but is not a scheduler's."""
    outcome: Future[Any] = Future()

    def connect() -> None:
        try:
            outcome.set_result(distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False))  # type: ignore[no-untyped-call]
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=connect, daemon=True).start()
    try:
        return outcome.result(2 * CONNECT_SECONDS)
    except (ValueError, TypeError) as error:
        hint = "TLS needs certificates in Dask's configuration, under distributed.comm.tls"
        raise InputError(f"--scheduler {address}: {hint if 'ssl_context' in str(error) else error}") from None
    except Exception as error:
        cause = str(error.__cause__ or "") or "no Dask scheduler answers there"
        raise RunError(f"cannot reach the scheduler at {address}: {cause}") from None


@dataclass(frozen=True)
class _Call:
    """Unpickles as its own result. So the scheduler, which unpickles tasks, sees only bytes and needs no dmtool."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def _run_bundle(ticket: str, call: bytes) -> list[bytes]:
    """A ticket is good for one finished run.

    Dask redoes a call whose result died with its worker, even if the job has that result and has gone on to reuse
    the tasks' files. Only the client can tell, so such a call does nothing, and the client asks again if it must.
    """
    with _one_at_a_time:
        _keep_freed_memory()
        function, bundle = pickle.loads(call)
        results: list[bytes] = []
        try:
            for task in bundle:
                if not os.path.exists(ticket):  # It is used up, or went with the client's scratch folder.
                    return results
                with _libraries(len(sys.modules)).limit(limits=1):
                    results.append(pickle.dumps(function(task), protocol=5))
        except Exception:
            if not results:  # Else the job gets these first, and the error when it asks for the rest.
                raise
        remove(ticket)
        return results


def _build() -> bytes:
    """A digest of the package's source."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_text("utf-8").encode() for source in sources)).digest()


@functools.cache
def _keep_freed_memory() -> None:
    """Dask has glibc return all freed memory at once, so each temporary array would fault its pages in anew."""
    if platform.libc_ver()[0] == "glibc":
        for setting, size in _GLIBC_THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(setting, size)


@functools.lru_cache(1)
def _libraries(modules: int) -> Any:
    """Finding them is slow, so it is done again only after an import."""
    return ThreadpoolController()


def _what_is_hidden(scratch: Scratch, token: str, sizes: dict[str, int | None]) -> str | None:
    if not (os.path.exists(token) and os.access(scratch.folder, os.W_OK)):
        return f"cannot use the scratch folder {scratch.folder}; give --scratch a folder that all share, under one user"
    for location, size in sizes.items():
        with suppress(Exception):
            if (
                os.path.isdir(location)
                if size is None and not is_url(location)
                else size_of(location) == size
            ):
                continue
        return f"cannot see {location} as this machine does; inputs must be URLs, or lie at one path on every machine"
    return None
