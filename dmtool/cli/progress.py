"""Progress bars, for a terminal."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from dmtool.engine.base import Advance

REFRESH_SECONDS = 0.1


@contextmanager
def progress_bar(phase: str, total: int | None) -> Iterator[Advance]:
    # No refresh thread: workers may be forked while a bar shows.
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(phase, total=total)
    drawn = time.monotonic()

    def advance() -> None:
        nonlocal drawn
        bar.advance(task)
        if time.monotonic() - drawn > REFRESH_SECONDS:
            bar.refresh()
            drawn = time.monotonic()

    with bar:
        yield advance
