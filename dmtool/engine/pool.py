"""The multiprocessing.Pool back end.

A Pool never reports a killed worker's task, and the dead worker may hold a lock on its queues. So this
back end watches the processes itself, and after any death moves the unfinished tasks to a new pool.
"""

import itertools
import multiprocessing
import multiprocessing.pool
import os
import shutil
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from dmtool.engine.base import MAX_ATTEMPTS, TASKS_IN_FLIGHT_PER_WORKER, Engine, Progress, Result, Task
from dmtool.engine.broadcast import broadcast
from dmtool.engine.storage import Scratch
from dmtool.errors import RunError, require

POLL_SECONDS = 0.05
MAX_FRUITLESS_RESTARTS = 20
STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


@dataclass
class _Call:
    function: Callable[[Any], Any]
    task: Any
    deaths: int = 0
    result: "multiprocessing.pool.AsyncResult[Any]" = field(init=False)


class PoolEngine(Engine):
    def __init__(self, scratch: Scratch, workers: int, progress: Progress) -> None:
        super().__init__(scratch, workers, progress)
        self._pool: _WatchedPool | None = None
        self._calls: dict[int, _Call] = {}
        self._tickets = itertools.count(1)

    def _run(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        first = list(itertools.islice(tasks, 2))
        if len(first) < 2 and self._pool is None:  # One task does not repay a pool.
            yield from map(function, first)
            return
        with broadcast(self.scratch, function) as stand_in:
            yield from self._run_on_pool(stand_in, itertools.chain(first, tasks))

    def _run_on_pool(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        waiting: deque[int] = deque()
        try:
            for task in tasks:
                waiting.append(next(self._tickets))
                self._submit(waiting[-1], _Call(function, task))
                if len(waiting) >= TASKS_IN_FLIGHT_PER_WORKER * self.workers:
                    yield self._collect(waiting.popleft())
            while waiting:
                yield self._collect(waiting.popleft())
        finally:
            for ticket in waiting:
                self._calls.pop(ticket, None)

    def close(self) -> None:
        if self._pool:
            self._pool.destroy()
            self._pool = None

    def _submit(self, ticket: int, call: _Call) -> None:
        if self._pool is None:
            with stop_signals_held():
                self._pool = _WatchedPool(self.workers, self.scratch)
        call.result = self._pool.apply_async(_run_task, (self.scratch, ticket, call.function, call.task))
        self._calls[ticket] = call

    def _collect(self, ticket: int) -> Any:
        restarts = 0
        while not self._calls[ticket].result.ready():
            self._calls[ticket].result.wait(POLL_SECONDS)
            if self._pool and not self._pool.is_served():
                raise MemoryError
            dead = self._pool.dead_workers() if self._pool and not self._calls[ticket].result.ready() else []
            if dead:
                restarts += 1
                if restarts > MAX_FRUITLESS_RESTARTS + len(self._calls):
                    raise RunError(f"workers keep dying ({_cause_of_death(dead[0])})")
                self._restart(dead)
        return self._calls.pop(ticket).result.get()

    def _restart(self, dead: list[BaseProcess]) -> None:
        self.close()
        unfinished = {ticket: call for ticket, call in self._calls.items() if not call.result.ready()}
        for worker in dead:
            with suppress(FileNotFoundError, KeyError):  # It died between tasks.
                call = unfinished[int.from_bytes(_ticket_file(self.scratch, worker.pid).read_bytes())]
                call.deaths += 1
                if call.deaths == MAX_ATTEMPTS:
                    raise RunError(
                        f"a task killed its worker {MAX_ATTEMPTS} times ({_cause_of_death(worker)}); "
                        "if memory ran out, try fewer --workers"
                    )
        for ticket, call in unfinished.items():
            self._submit(ticket, call)


class _NoWorker:
    """Takes a dead worker's place. A real successor could wait for ever on its lock, or outlive the pool."""

    name, exitcode = "", None

    def start(self) -> None:
        pass

    terminate = is_alive = start


class _WatchedPool(multiprocessing.pool.Pool):
    """A Pool that remembers its processes, where the original forgets the dead ones."""

    def __init__(self, workers: int, scratch: Scratch) -> None:
        self._processes_made: list[BaseProcess] = []
        self._state = "INIT"  # Pool's finaliser reads it, even if the check below fails.
        # A forked worker inherits the imports, which saves it a third of a second.
        # But not the thread that talks to a remote store.
        default = "fork" if sys.platform == "linux" and "fsspec.asyn" not in sys.modules else "spawn"
        method, methods = (
            os.environ.get("DMTOOL_START_METHOD", default),
            multiprocessing.get_all_start_methods(),
        )
        require(method in methods, f"DMTOOL_START_METHOD must be one of {', '.join(methods)}")
        context = multiprocessing.get_context(method)
        super().__init__(workers, _prepare_worker, (scratch,), context=context)

    def Process(self, context: Any, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        if len(self._processes_made) == self._processes:  # type: ignore[attr-defined]
            return _NoWorker()
        self._processes_made.append(context.Process(*args, **kwargs))
        return self._processes_made[-1]

    def _get_sentinels(self) -> list[Any]:
        """Pool's caretaker thread would also spin while any result is on its way."""
        return [self._change_notifier._reader]  # type: ignore[attr-defined]

    def is_served(self) -> bool:
        """The thread that takes in results dies, if there is no memory for one."""
        return bool(self._result_handler.is_alive()) or bool(self.dead_workers())  # type: ignore[attr-defined]

    def dead_workers(self) -> list[BaseProcess]:
        return [process for process in self._processes_made if process.exitcode is not None]

    def destroy(self) -> None:
        # terminate() can block on a dead worker's lock, so it gets a thread that nobody waits long for.
        cleaner = threading.Thread(target=self.terminate, daemon=True)
        cleaner.start()
        cleaner.join(0.005)
        for process in self._processes_made:
            process.kill()
        for process in self._processes_made:
            process.join()


@contextmanager
def stop_signals_held() -> Iterator[None]:
    """Keeps a signal from reaching a half-made pool, or a worker that still has its parent's handlers."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _prepare_worker(scratch: Scratch) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group; the parent acts on it.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGBUS, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    threadpool_limits(1)
    threading.Thread(target=_exit_with_parent, args=(scratch,), daemon=True).start()


def _exit_with_parent(scratch: Scratch) -> None:
    """Cleans up after a parent that was killed outright."""
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(scratch.folder, ignore_errors=True)
        os._exit(1)


def _run_task(scratch: Scratch, ticket: int, function: Callable[[Task], Result], task: Task) -> Result:
    note = _ticket_file(scratch, os.getpid())
    with note.open("r+b" if note.exists() else "wb") as file:  # Truncating would make ext4 flush it.
        file.write(ticket.to_bytes(8))
    return function(task)


def _ticket_file(scratch: Scratch, pid: int | None) -> Path:
    """Names the task that a worker took last, so that its death is charged to that task alone."""
    return Path(scratch.folder, f"worker-{pid}")


def _cause_of_death(worker: BaseProcess) -> str:
    code = worker.exitcode or 0
    return f"signal {-code}, {signal.strsignal(-code)}" if code < 0 else f"exit status {code}"
