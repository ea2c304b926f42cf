"""Progress bars, for a terminal."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn
from rich.text import Text

from dmtool.cli.phases import Phase
from dmtool.engine import Advance
from dmtool.engine.pool import stop_signals_held

# This leaves room for the figures on a terminal of 80 columns.
BAR_WIDTH = 12


class _FiguresColumn(ProgressColumn):
    """Shows a phase's counts, rate and time left."""

    def render(self, task: Task) -> Text:
        return Text(task.fields["phase"].describe(time.monotonic()), no_wrap=True)


class ProgressBars:
    """Shows a bar for each phase that is under way, and between phases one for the whole run."""

    def __init__(self, title: str) -> None:
        # The bars get a file object of their own, so that a worker that is forked while they are being drawn does
        # not inherit a locked standard error.
        screen = open(sys.stderr.fileno(), "w", encoding=sys.stderr.encoding, errors="replace", closefd=False)  # noqa: SIM115
        self._display = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=BAR_WIDTH),
            _FiguresColumn(),
            console=Console(file=screen),
            refresh_per_second=5,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._whole_run = self._display.add_task(title, total=None, phase=Phase(title, None))
        with stop_signals_held():  # The drawing thread keeps that mask, so signals go to the main one.
            self._display.start()

    @contextmanager
    def phase(self, name: str, total: int | None) -> Iterator[Advance]:
        """Show a bar of `total` tasks during the block, and yield the function that counts one as done."""
        self._display.update(self._whole_run, visible=False)
        # A lone task would stand at 0% until it ends, so it gets a moving bar, as an unknown total does.
        phase = Phase(name, total)
        task = self._display.add_task(name, total=None if total == 1 else total, phase=phase)

        def advance(records: int = 0) -> None:
            phase.advance(records)
            self._display.advance(task)

        try:
            yield advance
        finally:
            self._display.remove_task(task)
            self._display.update(self._whole_run, visible=len(self._display.tasks) == 1)

    def print_above(self, line: str) -> None:
        """Print a line that stays when the bars are gone."""
        self._display.console.out(line, highlight=False)

    def close(self) -> None:
        """Take the bars off the screen."""
        if self._display.live.is_started:
            self._display.stop()
