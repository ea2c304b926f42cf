"""The two ways in which a job fails, each with a message meant for the user."""

import dataclasses
from typing import Any, Literal, get_args, get_origin


class InputError(ValueError):
    """Bad usage or bad input: the user can fix it."""


class RunError(RuntimeError):
    """The run failed for a reason outside its input, such as a worker lost for good."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise InputError(message)


def require_valid(settings: Any) -> None:
    """What all dataclasses of settings must meet: a seed in range, and each Literal field one of its values."""
    require(0 <= getattr(settings, "seed", 0) < 2**63, "--seed must be from 0 to 2^63 - 1")
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        for kind in (field.type, *get_args(field.type)):
            if get_origin(kind) is Literal and value is not None:
                require(
                    value in get_args(kind),
                    f"{field.name} is {value!r}, not one of {', '.join(get_args(kind))}",
                )


def require_version(name: str, found: object, known: int) -> None:
    require(
        found == known, f"{name} has format version {found}, and this dmtool reads {known}; upgrade dmtool"
    )
