"""The back end that runs tasks on a `multiprocessing.Pool`.

A Pool never reports a killed worker's task, and the dead worker may hold a lock on its queues. So this back end
watches the processes itself, and after any death it moves the unfinished tasks to a new pool.
"""

import itertools
import multiprocessing
import multiprocessing.pool
import os
import shutil
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from dmtool.engine.allocator import keep_freed_memory
from dmtool.engine.base import TASKS_IN_FLIGHT_PER_WORKER, Engine, Progress, Result, Task
from dmtool.engine.broadcast import broadcast
from dmtool.engine.storage import Scratch
from dmtool.errors import RunError, require
from dmtool.options import MAX_WORKERS

# The next five are rules of thumb.
# A death may be bad luck, but a task that has killed this many workers would go on doing so.
MAX_ATTEMPTS = 3
# Workers that die between tasks are charged to no task. This many such restarts in a row end the run.
MAX_FRUITLESS_RESTARTS = 20
# While the client waits for a result, it looks for dead workers this often.
POLL_SECONDS = 0.05
# A pool gets this long to stop by itself, before its workers are killed.
_TERMINATE_SECONDS = 0.005
# Its threads then get this long to end.
_THREADS_END_SECONDS = 1

# multiprocessing keeps an end of each of two pipes open for every worker.
_DESCRIPTORS_PER_WORKER = 2
# This many descriptors are left for all else: the pool's queues, the inputs, the outputs and the locks.
_SPARE_DESCRIPTORS = 64

STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}
_TICKET_BYTES = 8

# `trust_own_threads` sets this.
_are_threads_trusted = False


@dataclass
class _PendingTask:
    """A task that has been submitted, with all that it takes to submit it again."""

    function: Callable[[Any], Any]
    task: Any
    deaths: int = 0  # This counts the workers that have died while they ran it.
    result: "multiprocessing.pool.AsyncResult[Any]" = field(init=False)


class PoolEngine(Engine):
    """Runs tasks in worker processes on this machine, which start when a map first has more than one task.

    Each task gets a ticket, which is a serial number. One map may feed another, so the engine keeps the pending tasks
    of all its maps together.
    """

    def __init__(self, scratch: Scratch, workers: int, progress: Progress) -> None:
        super().__init__(scratch, workers, progress)
        self._pool: _WatchedPool | None = None
        self._pending: dict[int, _PendingTask] = {}
        self._tickets = itertools.count(1)

    def close(self) -> None:
        """Kill the workers. The next task that is submitted starts new ones."""
        if self._pool:
            self._pool.destroy()
            self._pool = None

    def _run(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        while self._pool is None and self.inline_seconds > 0:
            next_tasks = list(itertools.islice(tasks, 1))
            if not next_tasks:
                return
            start = time.perf_counter()
            result = function(next_tasks[0])
            self.inline_seconds -= time.perf_counter() - start
            yield result

        first_tasks = list(itertools.islice(tasks, 2))
        if len(first_tasks) < 2 and self._pool is None:  # One task does not repay starting a pool.
            yield from map(function, first_tasks)
            return
        with broadcast(self.scratch, function) as stand_in:
            yield from self._run_on_pool(stand_in, itertools.chain(first_tasks, tasks))

    def _run_on_pool(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        in_flight: deque[int] = deque()
        try:
            for task in tasks:
                ticket = next(self._tickets)
                in_flight.append(ticket)
                self._submit(ticket, _PendingTask(function, task))
                if len(in_flight) >= TASKS_IN_FLIGHT_PER_WORKER * self.workers:
                    yield self._collect_first(in_flight)
            while in_flight:
                yield self._collect_first(in_flight)
        finally:
            for ticket in in_flight:  # If the map has failed or was abandoned, these must not run again.
                self._pending.pop(ticket, None)

    def _submit(self, ticket: int, pending: _PendingTask) -> None:
        if self._pool is None:
            with stop_signals_held():
                self._pool = _WatchedPool(self.workers, self.scratch)
        pending.result = self._pool.apply_async(
            _run_task, (self.scratch, ticket, pending.function, pending.task)
        )
        self._pending[ticket] = pending

    def _collect_first(self, in_flight: deque[int]) -> Any:
        """Wait for the oldest task, and return its result or raise its error. Restart the pool if a worker dies.

        Its ticket stays in flight until then, so that the map forgets it too if the wait fails.
        """
        ticket = in_flight[0]
        pending = self._pending[ticket]
        restarts = 0
        while not pending.result.ready():
            pending.result.wait(POLL_SECONDS)
            if self._pool is None:
                continue
            if self._pool.has_run_out_of_memory():
                raise MemoryError
            if pending.result.ready():
                break
            dead_workers = self._pool.dead_workers()
            if dead_workers:
                restarts += 1
                # Other tasks may each kill a worker during this wait, so each of them is allowed a restart too.
                if restarts > MAX_FRUITLESS_RESTARTS + len(self._pending):
                    raise RunError(f"workers keep dying ({_cause_of_death(dead_workers[0])})")
                self._restart(dead_workers)
        del self._pending[in_flight.popleft()]
        return pending.result.get()

    def _restart(self, dead_workers: list[BaseProcess]) -> None:
        """Charge each death to the task that the worker was running, and give all unfinished tasks to a new pool."""
        self.close()
        unfinished = {ticket: task for ticket, task in self._pending.items() if not task.result.ready()}
        for worker in dead_workers:
            last_ticket = _last_ticket(self.scratch, worker)
            if last_ticket not in unfinished:  # The worker died between tasks.
                continue
            culprit = unfinished[last_ticket]
            culprit.deaths += 1
            if culprit.deaths == MAX_ATTEMPTS:
                raise RunError(
                    f"a task killed its worker {MAX_ATTEMPTS} times ({_cause_of_death(worker)}); "
                    "if memory ran out, try fewer --workers"
                )
        for ticket, task in unfinished.items():
            self._submit(ticket, task)


def most_workers() -> int:
    """Return how many workers a pool can have under this process's limit on open files."""
    if sys.platform == "win32":
        return MAX_WORKERS
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limit == resource.RLIM_INFINITY:
        return MAX_WORKERS
    workers = (limit - _SPARE_DESCRIPTORS) // _DESCRIPTORS_PER_WORKER
    return min(max(workers, 1), MAX_WORKERS)


class _NoWorker:
    """Takes a dead worker's place in a Pool, and does nothing.

    A real successor could wait for ever on a lock that the dead worker held, or outlive the pool.
    """

    name = ""
    exitcode = None

    def start(self) -> None:
        pass

    def terminate(self) -> None:
        pass

    def is_alive(self) -> bool:
        return False


class _WatchedPool(multiprocessing.pool.Pool):
    """A Pool that remembers its dead workers, where the original replaces and forgets them."""

    def __init__(self, workers: int, scratch: Scratch) -> None:
        self._processes_made: list[BaseProcess] = []
        self._state = "INIT"  # Pool's finaliser reads this, even if the next line fails.
        context = _worker_context()
        super().__init__(workers, _prepare_worker, (scratch,), context=context)

    def Process(self, context: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        """Make a worker, as Pool asks at its start and after each death. Only the first ones are real."""
        if len(self._processes_made) == self._processes:  # type: ignore[attr-defined]
            return _NoWorker()
        process = context.Process(*args, **kwargs)
        self._processes_made.append(process)
        return process

    def _get_sentinels(self) -> list[Any]:
        """Return what wakes Pool's caretaker thread. The original also makes it spin while a result is on its way."""
        return [self._change_notifier._reader]  # type: ignore[attr-defined]

    @staticmethod
    def _help_stuff_finish(*arguments: Any) -> None:
        """Do nothing, in place of the method by which `Pool` drains its queue of tasks when it terminates.

        That method waits for a lock that an idle worker holds, and so waits for ever if the worker was killed. The
        pool's threads would then never end, and its pipes would stay open.
        """

    def has_run_out_of_memory(self) -> bool:
        """Return whether the thread that receives results has died by itself, as it does if one does not fit."""
        return not self._result_handler.is_alive() and not self.dead_workers()  # type: ignore[attr-defined]

    def dead_workers(self) -> list[BaseProcess]:
        """Return the workers that have ended."""
        return [process for process in self._processes_made if process.exitcode is not None]

    def destroy(self) -> None:
        """Kill all the workers, and wait until they are gone."""
        # terminate() writes to the queue of results, whose lock a worker may hold when it is killed. No result matters
        # any more, so this process writes without the lock. It is kept, since a new worker may still be opening it.
        results: Any = self._outqueue  # type: ignore[attr-defined]
        self._unused_lock, results._wlock = results._wlock, None
        # terminate() can block on a dead worker's lock, so it gets a thread that nobody waits long for.
        terminator = threading.Thread(target=self.terminate, daemon=True)
        terminator.start()
        terminator.join(_TERMINATE_SECONDS)
        for process in self._processes_made:
            _kill(process)
        for process in self._processes_made:
            process.join()
            # This closes the worker's pipes, which a new pool may need room for. `process.close()` would also make the
            # pool's threads fail, if they are still looking at the process.
            if close := getattr(process._popen, "close", None):  # type: ignore[attr-defined]
                close()
        # The pool's threads end once its workers have. A later pool can be forked only if they are gone.
        terminator.join(_THREADS_END_SECONDS)


def _kill(process: BaseProcess) -> None:
    """Do as `process.kill()`, which loky's processes lack."""
    if sys.platform == "win32":
        process.terminate()
    elif process.exitcode is None and process.pid:
        with suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)


def trust_own_threads() -> None:
    """Allow forking beside other threads. Only the command line may, whose few threads hold no lock of a worker's."""
    global _are_threads_trusted
    _are_threads_trusted = True


def _worker_context() -> Any:
    """Return the context of multiprocessing that starts the workers."""
    if method := os.environ.get("DMTOOL_START_METHOD"):
        methods = multiprocessing.get_all_start_methods()
        require(method in methods, f"DMTOOL_START_METHOD must be one of {', '.join(methods)}")
        return multiprocessing.get_context(method)

    # A forked worker inherits the imports, which saves it a third of a second. But it also inherits every lock that
    # another thread holds, such as numba's, and lacks the thread with which fsspec talks to a remote store.
    has_other_threads = threading.active_count() > 1 and not _are_threads_trusted
    has_store_thread = "fsspec.asyn" in sys.modules and sys.modules["fsspec.asyn"].loop[0] is not None
    if sys.platform == "linux" and not has_other_threads and not has_store_thread:
        return multiprocessing.get_context("fork")

    # loky starts new interpreters as multiprocessing's "spawn" does, but they do not run the user's script again.
    from loky.backend import get_context

    return get_context("loky")


@contextmanager
def stop_signals_held() -> Iterator[None]:
    """Delay SIGINT and SIGTERM until the block ends.

    They then reach neither a half-made pool, nor a new worker that still has its parent's handlers.
    """
    if sys.platform == "win32":
        yield
        return
    previous_mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, previous_mask)


def _prepare_worker(scratch: Scratch) -> None:
    """Replace the signal handlers that a worker has inherited, and tie its life to its parent's."""
    # Ctrl-C reaches the whole process group, and only the parent should act on it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGBUS, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    threadpool_limits(1)
    keep_freed_memory()
    threading.Thread(target=_exit_with_parent, args=(scratch,), daemon=True).start()


def _exit_with_parent(scratch: Scratch) -> None:
    """Wait for the parent to be killed outright, and then remove its scratch folder and exit."""
    parent = multiprocessing.parent_process()
    if parent is None:
        return
    if parent.sentinel is None:  # loky gives its workers nothing to wait on.
        while os.getppid() == parent.pid:
            time.sleep(POLL_SECONDS)
    else:
        parent.join()
    shutil.rmtree(scratch.folder, ignore_errors=True)
    os._exit(1)


def _run_task(scratch: Scratch, ticket: int, function: Callable[[Task], Result], task: Task) -> Result:
    """Run a task in a worker, after noting its ticket, so that the worker's death can be charged to it."""
    path = _ticket_file(scratch, os.getpid())
    mode = "r+b" if path.exists() else "wb"  # Truncating the file would make ext4 flush it to the disk.
    with path.open(mode) as file:
        file.write(ticket.to_bytes(_TICKET_BYTES))
    return function(task)


def _last_ticket(scratch: Scratch, worker: BaseProcess) -> int:
    """Return the ticket of the last task that a worker started, or 0 if it started none."""
    try:
        return int.from_bytes(_ticket_file(scratch, worker.pid).read_bytes())
    except FileNotFoundError:
        return 0


def _ticket_file(scratch: Scratch, pid: int | None) -> Path:
    return Path(scratch.folder, f"worker-{pid}")


def _cause_of_death(worker: BaseProcess) -> str:
    code = worker.exitcode or 0
    if code < 0:
        return f"signal {-code}, {signal.strsignal(-code)}"
    return f"exit status {code}"
