"""The two ways in which a job fails, each with a message meant for the user."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

_FLAG = re.compile(r"(?<![^ (])(--[a-z][a-z-]*[a-z]|-[kC])(?![^ ,:;).'])")
_ARGUMENTS = {"-C": "c", "--no-header": "header=False"} | {
    f"--{p}-column": f"Fields.{p}" for p in ("action", "reward", "propensity", "pool")
}
# A scheme, any user, a path and any query. In a store's URL, a ? with no = after it is a wildcard.
_URL = re.compile(
    r"((https?)://|[a-z][a-z0-9+]+://)(?:[^/\s]*@)?([^\s?]*)"
    r"(?:\?(?(2)|[^\s=]*=)(?:[^\s:]* (?=[^:\n]{0,200}&\w+=))*\S*?(?=[:,)'\"]*(?:\s|$)))?",
    re.IGNORECASE,
)
# The machine or the network has failed, whatever the input holds.
_PASSING = (
    "EIO",
    "ENOMEM",
    "EMFILE",
    "ENFILE",
    "ENOSPC",
    "ESTALE",
    "EBUSY",
    "ENETDOWN",
    "ENETUNREACH",
    "EHOSTUNREACH",
)


def without_secrets(text: str) -> str:
    """Takes from each URL its user and password, and its query, which may be a signature."""
    return _URL.sub(r"\1\3", text) if "://" in text else text


class _Failure(Exception):
    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class InputError(_Failure, ValueError):
    """Bad usage or bad input: the user can fix it. Its message names flags, and its `str` the API's arguments."""

    def __str__(self) -> str:
        return _FLAG.sub(lambda flag: f"`{_argument(flag[0])}`", self.args[0])


class RunError(_Failure, RuntimeError):
    """The run failed for a reason outside its input, such as a worker lost for good."""


def is_failure(error: BaseException) -> bool:
    """Whether the run has failed, so that the data is not to blame."""
    code = errno.errorcode.get(getattr(error, "errno", None) or 0)
    is_memory = isinstance(error, OSError) and "out of memory" in str(error)  # As Pillow's decoders say it.
    return (
        isinstance(error, RunError | MemoryError | ConnectionError | TimeoutError)
        or code in _PASSING
        or is_memory
    )


@contextmanager
def ignoring_damage() -> Iterator[None]:
    """For bytes that may be anything. Each decoder has its own kinds of exception."""
    try:
        yield
    except Exception as error:
        if is_failure(error):
            raise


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
