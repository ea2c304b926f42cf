"""The one contract between jobs and back ends."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from dmtool.storage import Scratch

Task = TypeVar("Task")
Result = TypeVar("Result")
# An engine's, or inside a task Python's own.
Map = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
Advance = Callable[[], None]
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]

MAX_ATTEMPTS = 3
TASKS_IN_FLIGHT_PER_WORKER = 4


@contextmanager
def no_progress(phase: str, total: int | None) -> Iterator[Advance]:
    yield lambda: None


class Engine(ABC):
    """Runs functions over tasks.

    A task is small: a byte range, a handle to stored arrays, a parameter. A function may read inputs
    and add to `scratch`, and must give the same result when it runs again. Tasks and seeds follow from
    the input and never from `workers`, so every back end gives the same bytes.
    """

    def __init__(self, workers: int, scratch: Scratch, progress: Progress = no_progress) -> None:
        self.workers = workers
        self.scratch = scratch
        self.progress = progress
        self.lone_threads = 1  # How many threads a task may use when it is the only one of its map.

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], phase: str = ""
    ) -> Iterator[Result]:
        """Yields `function(task)` in the tasks' order, drawing only a few tasks ahead.

        Bind what all tasks share with `functools.partial`. A named phase shows its progress.
        """
        progress = self.progress if phase else no_progress
        with progress(phase, len(tasks) if isinstance(tasks, Sized) else None) as advance:
            for result in self._run(function, iter(tasks)):
                advance()
                yield result

    @abstractmethod
    def _run(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]: ...

    @abstractmethod
    def close(self) -> None:
        """Stops all work, at once."""
