"""The one contract between jobs and back ends, and the rules by which work is cut into tasks."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from dmtool.engine.arrays import Array, offsets_of
from dmtool.engine.storage import Scratch, Stored, StoredObject
from dmtool.notices import announce

if TYPE_CHECKING:  # Few runs have one.
    from dmtool.engine.checkpoint import Checkpoint

Task = TypeVar("Task")
Result = TypeVar("Result")


class Advance(Protocol):
    def __call__(self, records: int = 0, /) -> None:
        """Count one task as finished, with the records that it has read if the phase counts those."""


# A `Progress` is given a phase's name and its number of tasks, if that is known. While the phase lasts, it provides
# an `Advance`.
Progress = Callable[[str, int | None], AbstractContextManager[Advance]]

# The next four are rules of thumb.
# More tasks in flight keep workers busy behind a slow task, but more results then wait in memory.
TASKS_IN_FLIGHT_PER_WORKER = 4
# Work is cut into this many tasks as soon as it is large enough, so that a large machine is kept busy.
AMPLE_TASKS = 64
# A worker merges at most this many partial results. As a power of two, it makes each group a whole subtree.
REDUCE_FAN_IN = 8
# Copying, merging or deleting this many bytes is enough work to hand to a worker.
COPY_BYTES = 16 << 20

# `spans_by_work` tries at most this many cuts for each item. An item cannot be divided, however much work it is, so
# further cuts would mostly fall at the same places.
_MOST_CUTS_PER_ITEM = 4


@contextmanager
def no_progress(phase: str, total: int | None) -> Iterator[Advance]:
    """Show no progress."""
    yield lambda records=0: None


class Engine:
    """Runs functions over tasks. This class runs them inline; the other back ends override `_run`.

    A task is small: a byte range, a handle to stored arrays, a parameter. A function may read inputs
    and add to `scratch`, and must give the same result when it runs again, however late.
    So an array that tasks have filled is changed only through `Scratch.for_rewriting`. Tasks and seeds follow from
    the input and never from `workers`, so every back end gives the same bytes.

    Attributes:
        scratch: The run's temporary folder, which all workers share.
        workers: How many tasks can run at once.
        progress: Shows the progress of each named phase.
        show_notice: Shows a message that cannot wait until the run ends. By default it is a Python warning.
        checks: Functions that raise if an input has changed since it was first read.
        checkpoint: Where `map_resumably` keeps its results, if anywhere.
        inline_seconds: For how long tasks may still run in this process, before workers are worth starting.
        is_local: Whether the workers see all of this machine's files.
    """

    is_local = True

    def __init__(self, scratch: Scratch, workers: int = 1, progress: Progress = no_progress) -> None:
        self.scratch = scratch
        self.workers = workers
        self.progress = progress
        self.show_notice: Callable[[str], None] = warnings.warn
        self.checks: list[Callable[[], None]] = []
        self.checkpoint: Checkpoint | None = None
        self.inline_seconds = 0.0
        self._notices_shown: set[str] = set()

    @property
    def is_open(self) -> bool:
        """Whether the scratch folder is still there, so that tasks can run and their results can be read."""
        return self.scratch.is_open

    def notify(self, message: str) -> None:
        """Tell the user something at once, unless it has been said before."""
        if message not in self._notices_shown:
            self._notices_shown.add(message)
            self.show_notice(message)

    def require_shared(self, locations: Sequence[str]) -> None:
        """Refuse files or folders that tasks will read, if a worker on another machine does not see them."""

    def check_inputs(self) -> None:
        """Run each of the `checks` once, and forget it."""
        while self.checks:
            check = self.checks.pop()
            check()

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task], phase: str = ""
    ) -> Iterator[Result]:
        """Yield `function(task)` for each task, in the tasks' order.

        Args:
            function: A function that can be pickled. Bind what all tasks share with `functools.partial`, however
                large it is: the engine hands it to the workers once, and frees it afterwards. Tasks must not
                change it.
            tasks: The tasks. Only a few are drawn ahead of the results, so they may come from a stream.
            phase: The name under which progress is shown. Without a name, none is.
        """
        with self._progress_of(phase, tasks) as advance:
            for result in self._run(function, iter(tasks)):
                advance()
                yield result

    def map_resumably(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        phase: str,
        count_records: Callable[[Result], int],
    ) -> Iterator[Result]:
        """Do as `map` for a long pass over the input, but keep each result in the checkpoint, if there is one.

        A task whose result is there already is not run. So it must have no effect outside scratch, and must return
        what `checkpoint.plain_data` can describe, but not None. `count_records` says for the progress how many
        records a task has read.
        """
        restored_count = 0
        total_count = 0
        with self._progress_of(phase, tasks) as advance:
            for result, is_restored in self._results_or_restored(function, tasks):
                total_count += 1
                restored_count += is_restored
                advance(count_records(result))
                yield result
        if restored_count and phase:
            announce(f"{phase}: the checkpoint had {restored_count:,} of the {total_count:,} steps.")

    def _results_or_restored(
        self, function: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Iterator[tuple[Result, bool]]:
        if self.checkpoint is None:
            return ((result, False) for result in self.map(function, tasks))
        from dmtool.engine.checkpoint import run_or_restore

        return self.map(partial(run_or_restore, self.checkpoint, self.scratch, function), tasks)

    def _progress_of(self, phase: str, tasks: Iterable[Any]) -> AbstractContextManager[Advance]:
        progress = self.progress if phase else no_progress
        return progress(phase, len(tasks) if isinstance(tasks, Sized) else None)

    def run(self, function: Callable[[Task], object], tasks: Iterable[Task], phase: str = "") -> None:
        """Run a map to its end and drop its results. This is for tasks that write into files."""
        for _ in self.map(function, tasks, phase):
            pass

    def reduce(
        self,
        function: Callable[[Task], Result],
        combine: Callable[[Any, Any], Any],
        tasks: Sequence[Task],
        phase: str = "",
    ) -> Result:
        """Combine the tasks' results in one fixed binary tree, so that float sums do not depend on the workers.

        Args:
            function: Returns a task's result, as for `map`.
            combine: Merges the results of two neighbouring stretches of tasks, and is given the earlier one first.
            tasks: At least one task.
            phase: The name under which progress is shown.
        """
        # Each call to a worker takes a whole subtree, whose result comes back through scratch. The subtrees are as
        # large as they can be while there are enough of them to keep all the workers busy.
        least_subtrees = TASKS_IN_FLIGHT_PER_WORKER * self.workers
        subtrees = batched(tasks, _largest_power_of_two(len(tasks) // least_subtrees))
        if self.workers == 1 or len(subtrees) == 1:
            return _fold(combine, self.map(function, tasks, phase))
        level = list(self.map(partial(_reduce_subtree, self.scratch, function, combine), subtrees, phase))
        to_discard = list(level)

        # While the partial results are large, the upper levels of the tree run on the workers too.
        merge = partial(_reduce_subtree, self.scratch, StoredObject.load, combine)
        while len(level) > 2 and sum(stored.whole.nbytes for stored in level) > COPY_BYTES:
            fan_in = min(_largest_power_of_two(len(level) - 1), REDUCE_FAN_IN)
            level = list(self.map(merge, batched(level, fan_in)))
            to_discard += level

        result = _fold(combine, map(StoredObject.load, level))
        for stored in to_discard:
            stored.discard()
        return result

    def concatenate(self, parts: Sequence[Stored], dtype: DTypeLike, padding: int = 0) -> Stored:
        """Join stored arrays into a new one of this type, with `padding` rows of zeros at its end."""
        offsets = offsets_of([len(part) for part in parts])
        row_shape = parts[0].shape[1:] if parts else ()
        whole = self.scratch.allocate((offsets[-1] + padding, *row_shape), dtype)

        # Each task fills an equal stretch of the whole, from the pieces of the parts that fall into it. Its rows are
        # the smallest power of two that takes more than COPY_BYTES.
        row_bytes = max(whole[:1].nbytes, 1)
        rows_per_task = 1 << (COPY_BYTES // row_bytes).bit_length()
        tasks = []
        for start in range(0, offsets[-1], rows_per_task):
            stop = start + rows_per_task
            first_part = offsets.searchsorted(start, "right") - 1
            stop_part = offsets[:-1].searchsorted(stop)
            pieces = [
                parts[part][max(start - offsets[part], 0) : stop - offsets[part]]
                for part in range(first_part, stop_part)
            ]
            tasks.append((pieces, whole[start:]))
        self.run(_copy, tasks)
        return whole

    def close(self) -> None:
        """Stop all work, at once."""

    def _run(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        """Yield the tasks' results in order. This is all that a back end has to provide."""
        return map(function, tasks)


def task_count(work: int, least: int, most: int) -> int:
    """Return into how many tasks to cut some work.

    Small work gets tasks of about `least` each, until there are `AMPLE_TASKS` of them. Then the tasks grow, until
    they reach `most` each, and only then does their number grow again. All three arguments are in one unit.
    """
    count_of_smallest = _divide_rounding_up(work, max(least, 1))
    count_of_largest = _divide_rounding_up(work, max(most, 1))
    tasks = max(min(count_of_smallest, AMPLE_TASKS), count_of_largest)
    if tasks % 2 and 1 < tasks < work:
        tasks += 1  # With an odd number, one of two workers would be idle during the last task.
    return tasks


def spans(count: int, least: int, most: int) -> list[slice]:
    """Cut `count` items into tasks of equal size. `least` and `most` are in items, as for `task_count`."""
    tasks = task_count(count, least, most)
    return [slice(count * task // tasks, count * (task + 1) // tasks) for task in range(tasks)]


def spans_by_work(work: Array | Sequence[int], least: int, most: int) -> list[slice]:
    """Cut items into tasks of about equal work. The items after the last one that has any work are left out.

    Args:
        work: How much work each item is.
        least: The least work that is worth a task, as for `task_count`.
        most: The most work that a task should get.
    """
    work_before = offsets_of(work)
    total = work_before[-1]
    tasks = min(task_count(int(total), least, most), _MOST_CUTS_PER_ITEM * len(work))
    even_shares = np.linspace(0, total, tasks + 1).astype(np.int64)
    cuts = np.unique(work_before.searchsorted(even_shares)).tolist()
    return [slice(start, stop) for start, stop in pairwise(cuts)]


def batched(items: Sequence[Task], size: int) -> list[Any]:
    """Cut a sequence into slices of this size. The last one may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]


def add(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    """Add two tuples of numbers or arrays, field by field. This is the usual `combine` of `Engine.reduce`."""
    return tuple(a + b for a, b in zip(first, second, strict=True))


def _fold(combine: Callable[[Result, Result], Result], results: Iterable[Result]) -> Result:
    """Combine neighbours, then neighbouring pairs, and so on. At most one result of each level is held."""
    pending: list[Result] = []

    def combine_last_two() -> None:
        later = pending.pop()
        earlier = pending.pop()
        pending.append(combine(earlier, later))

    for count, result in enumerate(results, 1):
        pending.append(result)
        # Each factor of two in the count means that one more subtree is complete.
        while count % 2 == 0:
            combine_last_two()
            count //= 2
    while len(pending) > 1:
        combine_last_two()
    return pending[0]


def _reduce_subtree(
    scratch: Scratch,
    function: Callable[[Any], Result],
    combine: Callable[[Any, Any], Any],
    tasks: Sequence[Any],
) -> StoredObject[Result]:
    return scratch.store_object(_fold(combine, map(function, tasks)))


def _largest_power_of_two(limit: int) -> int:
    """Return the largest power of two that is at most the limit, or 1 if there is none."""
    return 1 << max(limit.bit_length() - 1, 0)


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _copy(task: tuple[list[Stored], Stored]) -> None:
    pieces, target = task
    target.write(np.concatenate(list(Stored.load_all(pieces))))
