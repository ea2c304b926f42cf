"""The one contract between jobs and back ends."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from dmtool.engine.arrays import Array, offsets_of
from dmtool.engine.storage import Scratch, Stored, StoredObject

Task = TypeVar("Task")
Result = TypeVar("Result")
Advance = Callable[[], None]
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]

MAX_ATTEMPTS = 3
TASKS_IN_FLIGHT_PER_WORKER = 4
AMPLE_TASKS = 64  # Enough to keep a large machine busy.
REDUCE_FAN_IN = 8  # A power of two, so that each group of partial results is a whole subtree.
COPY_BYTES = 16 << 20


@contextmanager
def no_progress(phase: str, total: int | None) -> Iterator[Advance]:
    yield lambda: None


class Engine:
    """Runs functions over tasks. This class runs them inline; the other back ends override `_run`.

    A task is small: a byte range, a handle to stored arrays, a parameter. A function may read inputs
    and add to `scratch`, and must give the same result when it runs again. Tasks and seeds follow from
    the input and never from `workers`, so every back end gives the same bytes.
    """

    is_local = True  # Whether workers see all this machine's files.

    def __init__(self, scratch: Scratch, workers: int = 1, progress: Progress = no_progress) -> None:
        self.scratch = scratch
        self.workers = workers
        self.progress = progress
        self.checks: list[Callable[[], None]] = []  # Each raises if an input has changed.

    def check_inputs(self) -> None:
        while self.checks:
            self.checks.pop()()

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], phase: str = ""
    ) -> Iterator[Result]:
        """Yields `function(task)` in the tasks' order, drawing only a few tasks ahead.

        Bind what all tasks share with `functools.partial`, however large it is: the engine hands it to the
        workers once, and frees it afterwards. Tasks must not change it. A named phase shows its progress.
        """
        progress = self.progress if phase else no_progress
        with progress(phase, len(tasks) if isinstance(tasks, Sized) else None) as advance:
            for result in self._run(function, iter(tasks)):
                advance()
                yield result

    def run(self, function: Callable[[Task], object], tasks: Iterable[Task], phase: str = "") -> None:
        """A map whose tasks leave their results in scratch."""
        for _ in self.map(function, tasks, phase):
            pass

    def reduce(
        self,
        function: Callable[[Task], Result],
        combine: Callable[[Any, Any], Any],
        tasks: Sequence[Task],
        phase: str = "",
    ) -> Result:
        """Combines the tasks' results in one fixed binary tree, so float sums do not depend on the workers.

        Each call to a worker takes a whole subtree. Its result comes back through scratch, and where the results are
        large the upper levels run on workers too.
        """
        calls = TASKS_IN_FLIGHT_PER_WORKER * self.workers
        parts = batched(tasks, _power_of_two(len(tasks) // calls))
        work = partial(_reduce_subtree, self.scratch, function, combine)
        if self.workers == 1 or len(parts) == 1:
            return _fold(combine, self.map(function, tasks, phase))
        stored = results = list(self.map(work, parts, phase))
        while len(results) > 2 and sum(result.whole.nbytes for result in results) > COPY_BYTES:
            merge = partial(_reduce_subtree, self.scratch, StoredObject.load, combine)
            results = list(
                self.map(merge, batched(results, min(_power_of_two(len(results) - 1), REDUCE_FAN_IN)))
            )
            stored = stored + results
        result = _fold(combine, map(StoredObject.load, results))
        for partial_result in stored:
            partial_result.discard()
        return result

    def concatenate(self, parts: Sequence[Stored], dtype: DTypeLike, padding: int = 0) -> Stored:
        """Joins stored arrays into one, with `padding` rows of zeros at its end."""
        starts = offsets_of([len(part) for part in parts])
        whole = self.scratch.allocate((starts[-1] + padding, *(parts[0].shape[1:] if parts else ())), dtype)
        step = 1 << (COPY_BYTES // max(whole[:1].nbytes, 1)).bit_length()
        tasks = []
        for start in range(0, starts[-1], step):
            touched = range(starts.searchsorted(start, "right") - 1, starts[:-1].searchsorted(start + step))
            pieces = [parts[i][max(start - starts[i], 0) : start + step - starts[i]] for i in touched]
            tasks.append((pieces, whole[start:]))
        self.run(_copy, tasks)
        return whole

    def _run(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        return map(function, tasks)

    def close(self) -> None:
        """Stops all work, at once."""


def task_count(work: int, least: int, most: int) -> int:
    """For tasks of `least` to `most` work each: ample ones where that allows, and more as the work grows."""
    tasks = max(min(-(-work // max(least, 1)), AMPLE_TASKS), -(-work // max(most, 1)))
    return tasks + tasks % 2 if 1 < tasks < work else tasks  # An even number suits two workers.


def spans(count: int, least: int, most: int) -> list[slice]:
    """Cuts `count` items into even tasks."""
    tasks = task_count(count, least, most)
    return [slice(count * task // tasks, count * (task + 1) // tasks) for task in range(tasks)]


def spans_by_work(work: Array | Sequence[int], least: int, most: int) -> list[slice]:
    """The same for items of uneven work. Items past the last that has any are left out."""
    before = offsets_of(work)
    tasks = min(task_count(int(before[-1]), least, most), 4 * len(work))
    cuts = np.unique(before.searchsorted(np.linspace(0, before[-1], tasks + 1).astype(np.int64))).tolist()
    return list(map(slice, cuts, cuts[1:]))


def batched(items: Sequence[Task], size: int) -> list[Any]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def add(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """The usual `combine`: adds tuples of numbers or arrays, field by field."""
    return tuple(a + b for a, b in zip(first, second, strict=True))


def _fold(combine: Callable[[Result, Result], Result], results: Iterable[Result]) -> Result:
    """Combines neighbours, then pairs, and so on. Only one result of each level is held."""
    pending: list[Result] = []
    for count, result in enumerate(results, 1):
        pending.append(result)
        for _ in range((count & -count).bit_length() - 1):
            pending[-2:] = [combine(*pending[-2:])]
    while len(pending) > 1:
        pending[-2:] = [combine(*pending[-2:])]
    return pending[0]


def _reduce_subtree(
    scratch: Scratch,
    function: Callable[[Any], Result],
    combine: Callable[[Any, Any], Any],
    tasks: Sequence[Any],
) -> StoredObject[Result]:
    return scratch.store_object(_fold(combine, map(function, tasks)))


def _power_of_two(most: int) -> int:
    return 1 << max(most.bit_length() - 1, 0)


def _copy(task: tuple[list[Stored], Stored]) -> None:
    pieces, target = task
    target.write(np.concatenate(list(Stored.load_all(pieces))))
