"""The two ways in which a job fails, each with a message meant for the user."""

import errno
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

# A flag in a message, such as --skip-bad or -k. It follows a space or a bracket, and ends at a space or punctuation.
_FLAG = re.compile(r"(?<![^ (])(--[a-z][a-z-]*[a-z]|-[kC])(?![^ ,:;).'])")

# How Python spells the flags that are not simply an argument of the same name.
_ARGUMENT_OF_FLAG = {"--no-header": "header=False"}

_URL = re.compile(
    r"""
    (?P<scheme> (?P<web>https?):// | [a-z][a-z0-9+]+:// )
    (?: [^/\s]*@ )?                                 # A user and a password.
    (?P<path> [^\s?]* )
    (?:                                             # A query.
        \? (?(web)|[^\s=]*=)                        # In a store's URL, a ? with no = after it is a wildcard.
        (?: [^\s:]*[ ] (?=[^:\n]{0,200}&\w+=) )*    # A space belongs to the query if more parameters follow.
        \S*? (?=[:,)'"]*(?:\s|$))                   # Punctuation at its end belongs to the message.
    )?
    """,
    re.IGNORECASE | re.VERBOSE,
)

# These errors mean that the machine or the network has failed, whatever the input holds.
_MACHINE_ERRORS = (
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
    """Remove from each URL in the text its user and password, and its query, which may be a signature."""
    if "://" not in text:
        return text
    return _URL.sub(r"\g<scheme>\g<path>", text)


class _MessageError(Exception):
    """An error whose message is shown to the user, and so must hold no secret."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class InputError(_MessageError, ValueError):
    """Bad usage or bad input, which the user can fix.

    Its message, in `args[0]`, names the command line's flags. Its `str` names the Python API's arguments instead.
    """

    def __str__(self) -> str:
        return in_python_words(self.args[0])


class RunError(_MessageError, RuntimeError):
    """The run failed for a reason outside its input, such as a worker lost for good."""


class DmtoolWarning(UserWarning):
    """Something casts doubt on a result. The result's notes say the same."""


class ConvergenceWarning(DmtoolWarning, RuntimeWarning):
    """Fitting reached its limit on passes before it had settled."""


class Doubt(str):
    """A note that casts doubt on a result, and which the Python API therefore raises as a warning of its `category`."""

    category = DmtoolWarning


class NotConverged(Doubt):
    """The note that fitting stopped too soon."""

    category = ConvergenceWarning


def in_python_words(message: str) -> str:
    """Name the Python API's arguments in a message that names the command line's flags."""
    return _FLAG.sub(lambda flag: f"`{_argument_of(flag[0])}`", message)


def name_arguments(argument_of_flag: Mapping[str, str]) -> None:
    """Say how Python spells some of a job's flags, where that is not just the flag's name with underscores."""
    _ARGUMENT_OF_FLAG.update(argument_of_flag)


@contextmanager
def named_as(argument_of_flag: Mapping[str, str]) -> Iterator[None]:
    """Have any refusal from within the block name some flags by these arguments."""

    def rename(flag: re.Match[str]) -> str:
        return f"`{argument_of_flag[flag[0]]}`" if flag[0] in argument_of_flag else flag[0]

    try:
        yield
    except InputError as error:
        error.args = (_FLAG.sub(rename, error.args[0]),)
        raise


def require(condition: object, message: str) -> None:
    """Raise an InputError with this message, unless the condition holds."""
    if not condition:
        raise InputError(message)


def is_failure(error: BaseException) -> bool:
    """Return whether an error means that the run has failed, so that the data is not to blame."""
    if isinstance(error, RunError | MemoryError | ConnectionError | TimeoutError):
        return True
    if errno.errorcode.get(getattr(error, "errno", None) or 0) in _MACHINE_ERRORS:
        return True
    # Pillow's decoders report a lack of memory in this way.
    return isinstance(error, OSError) and "out of memory" in str(error)


@contextmanager
def ignoring_damage() -> Iterator[None]:
    """Suppress whatever a decoder raises for damaged bytes, but not a failure of the run itself.

    Each decoder has its own kinds of exception, so they cannot be listed.
    """
    try:
        yield
    except Exception as error:
        if is_failure(error):
            raise


@contextmanager
def named_in_errors(name: str) -> Iterator[None]:
    """Put a name that the user knows into errors such as a full disk, in place of a temporary file's."""
    try:
        yield
    except OSError as error:
        error.filename = name
        raise


def _argument_of(flag: str) -> str:
    return _ARGUMENT_OF_FLAG.get(flag, flag.lstrip("-").replace("-", "_").lower())
