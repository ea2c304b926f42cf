"""Shows the progress of long work in a notebook."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dmtool.engine import Advance

# Work that ends sooner shows nothing, and the line changes at most this often.
QUIET_SECONDS = 1.0
REFRESH_SECONDS = 0.2


def is_in_notebook() -> bool:
    """Return whether this process is the kernel of a notebook."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class NotebookProgress:
    """One line below the running cell. It is redrawn as tasks end, so it needs no thread of its own."""

    def __init__(self) -> None:
        self._line: Any = None
        self._next_time = 0.0

    @contextmanager
    def call(self) -> Iterator[None]:
        """Span one call of the API, and leave no line behind."""
        self._next_time = time.monotonic() + QUIET_SECONDS
        try:
            yield
        finally:
            if self._line is not None:
                self._line.update({"text/plain": ""}, raw=True)
                self._line = None

    @contextmanager
    def __call__(self, phase: str, total: int | None) -> Iterator[Advance]:
        done = 0

        def advance(records: int = 0) -> None:
            nonlocal done
            done += 1
            self._show(f"{phase}: {done / total:.0%}" if total else f"{phase}: step {done:,}")

        self._show(f"{phase}...")
        yield advance

    def _show(self, text: str) -> None:
        if time.monotonic() < self._next_time:
            return
        self._next_time = time.monotonic() + REFRESH_SECONDS
        if self._line is None:
            display = sys.modules["IPython.display"].display
            self._line = display({"text/plain": text}, raw=True, display_id=True)
        else:
            self._line.update({"text/plain": text}, raw=True)
