"""Says at once what a run is doing, such as waiting for a lock. In Python, the logger "dmtool" has it at level INFO."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# The last of these shows the notices.
_listeners: list[Callable[[str], None]] = [logging.getLogger("dmtool").info]


def announce(message: str) -> None:
    """Give the user some information. Unlike `Engine.notify`, this is no warning in Python."""
    _listeners[-1](message)


@contextmanager
def shown_by(listener: Callable[[str], None]) -> Iterator[None]:
    """Give this process's notices to another listener during the block."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()
