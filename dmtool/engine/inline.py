"""The back end that runs every task in this process."""

from collections.abc import Callable, Iterator

from dmtool.engine.base import Engine, Result, Task


class InlineEngine(Engine):
    def _run(self, function: Callable[[Task], Result], tasks: Iterator[Task]) -> Iterator[Result]:
        return map(function, tasks)

    def close(self) -> None:
        pass
