"""Lines of progress, for a log. They show that a long run is alive, where there is no terminal for bars."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from dmtool.cli.phases import Phase, clock_time
from dmtool.engine import Advance
from dmtool.engine.pool import stop_signals_held

SECONDS_BETWEEN_LINES = 30.0


class ProgressLog:
    """Writes a line about the current phase every so often, from a thread, since one task may take minutes."""

    def __init__(self, may_be_idle: bool) -> None:
        """Start the thread. A command that `may_be_idle`, as a server is, gets no lines outside its phases."""
        self._may_be_idle = may_be_idle
        self._phases: list[Phase] = []
        self._start = time.monotonic()
        self._is_closed = threading.Event()
        with stop_signals_held():  # The thread keeps that mask, so signals go to the main one.
            threading.Thread(target=self._write_lines, daemon=True).start()

    @contextmanager
    def phase(self, name: str, total: int | None) -> Iterator[Advance]:
        """Report on a phase of `total` steps during the block, and yield the function that counts one as done."""
        phase = Phase(name, total)
        self._phases = [*self._phases, phase]
        try:
            yield phase.advance
        finally:
            self._phases = [other for other in self._phases if other is not phase]

    def print_above(self, line: str) -> None:
        # This takes no lock, which a worker that is forked meanwhile would inherit.
        with suppress(OSError):
            os.write(sys.stderr.fileno(), f"{line}\n".encode(sys.stderr.encoding, "replace"))

    def close(self) -> None:
        self._is_closed.set()

    def _write_lines(self) -> None:
        while not self._is_closed.wait(SECONDS_BETWEEN_LINES):
            now = time.monotonic()
            # One phase may run inside another.
            doing = "; ".join(f"{phase.name}: {phase.describe(now)}" for phase in self._phases)
            if doing or not self._may_be_idle:
                self.print_above(f"dmtool: [{clock_time(now - self._start)}] {doing or 'Working'}")
