"""The two ways in which a job fails, each with a message meant for the user."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_FLAG = re.compile(r"(?<![^ (])(--[a-z][a-z-]*[a-z]|-[kC])(?![^ ,:;).'])")
_ARGUMENTS = {"-C": "c", "--no-header": "header=False"} | {
    f"--{p}-column": f"Fields.{p}" for p in ("action", "reward", "propensity", "pool")
}


class InputError(ValueError):
    """Bad usage or bad input: the user can fix it. Its message names flags, and its `str` the API's arguments."""

    def __str__(self) -> str:
        return _FLAG.sub(lambda flag: f"`{_argument(flag[0])}`", self.args[0])


class RunError(RuntimeError):
    """The run failed for a reason outside its input, such as a worker lost for good."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_version(name: str, found: object, known: int) -> None:
    require(
        found in range(1, known + 1),
        f"{name} has format version {found}, and this dmtool reads up to {known}; upgrade dmtool",
    )


@contextmanager
def named_in_errors(name: str) -> Iterator[None]:
    """Puts a name that the user knows into errors such as a full disk."""
    try:
        yield
    except OSError as error:
        error.filename = name
        raise


def _argument(flag: str) -> str:
    return _ARGUMENTS.get(flag, flag.lstrip("-").replace("-", "_"))
