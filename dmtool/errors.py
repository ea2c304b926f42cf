"""The two ways in which a job fails, each with a message meant for the user."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad usage or bad input: the user can fix it."""


class RunError(RuntimeError):
    """The run failed for a reason outside its input, such as a worker lost for good."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_version(name: str, found: object, known: int) -> None:
    require(
        found == known, f"{name} has format version {found}, and this dmtool reads {known}; upgrade dmtool"
    )


@contextmanager
def named_in_errors(name: str) -> Iterator[None]:
    """Puts a name that the user knows into errors such as a full disk."""
    try:
        yield
    except OSError as error:
        error.filename = name
        raise
