"""Flags, made from the dataclasses in which settings are declared."""

import dataclasses
import functools
import inspect
import os
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Annotated, Any, get_args, get_origin

from typer import Argument, Option

from dmtool.cli.exits import CLOSED_PIPE, Stopped
from dmtool.cli.flags import CommonFlags
from dmtool.errors import require
from dmtool.options import Flag, Options

MAX_LIST = 1000

Paths = Annotated[
    list[str], Argument(metavar="INPUT", help="Files, compressed or not, or - for standard input.")
]


EVERY_COMMAND = (
    "include",
    "encoding",
    "skip_bad",
    "workers",
    "scheduler",
    "scratch",
)  # Of the fields of Options.
TABLE = ("columns", "id_column", "header", "decimal")


class Without(tuple[str, ...]):
    """Marks the fields of a dataclass of settings that a command has no flags for, or flags of its own."""

    def __new__(cls, *fields: str) -> "Without":
        return super().__new__(cls, fields)


def command(
    *reading: str, formats: Any = None, is_seeded: bool = True
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command a `Run` first. Typer sees a flag for each field of `CommonFlags` and of any dataclass parameter.

    `reading` names the further fields of `Options` that the command takes, and `formats` its choices of --format.
    Unless `is_seeded`, a run without --seed draws one.
    """

    def decorate(function: Callable[..., None]) -> Callable[..., None]:
        groups: dict[str, tuple[Any, list[inspect.Parameter]]] = {}
        plain = []
        for parameter in list(inspect.signature(function).parameters.values())[1:]:
            kind, *marks = (
                get_args(parameter.annotation)
                if get_origin(parameter.annotation) is Annotated
                else [parameter.annotation]
            )
            if dataclasses.is_dataclass(kind):
                names = [
                    field.name
                    for field in dataclasses.fields(kind)
                    if field.name not in ("seed", *sum(marks, ()))
                ]
                groups[parameter.name] = kind, list(_flags(parameter.name, kind, names))
            else:
                plain.append(parameter)
        option_names = [*["format"] * bool(formats), *reading, *EVERY_COMMAND]
        groups["options"] = Options, list(_flags("options", Options, option_names, formats))
        groups["shared"] = (
            CommonFlags,
            list(_flags("shared", CommonFlags, [field.name for field in dataclasses.fields(CommonFlags)])),
        )

        if not is_seeded:
            fresh = Annotated[
                int | None,
                Option("--seed", metavar="N", help="Makes the draws repeatable. Default: a new one."),
            ]
            flags = groups["shared"][1]
            flags[:] = [
                f.replace(default=None, annotation=fresh) if f.name == "shared_seed" else f for f in flags
            ]

        @functools.wraps(function)
        def wrapper(**values: Any) -> None:
            from dmtool.cli.run import Run

            if values["shared_seed"] is None:
                values["shared_seed"] = int.from_bytes(os.urandom(6))
            seed = values["shared_seed"]
            for group, (kind, flags) in groups.items():
                given = {flag.name.removeprefix(f"{group}_"): values.pop(flag.name) for flag in flags}
                values[group] = kind(**given | ({"seed": seed} if hasattr(kind, "seed") else {}))
            try:
                with Run(
                    _title(function),
                    values.pop("shared"),
                    values.pop("options"),
                ) as run:
                    function(run, **values)
            except BrokenPipeError:  # Typer would make this status 1.
                raise Stopped(CLOSED_PIPE) from None

        parameters = [
            p.replace(kind=p.KEYWORD_ONLY)
            for p in (*plain, *(f for _, flags in groups.values() for f in flags))
        ]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return wrapper

    return decorate


def _title(function: Callable[..., None]) -> str:
    """Such as `dmtool svm train`."""
    words = "dmtool", function.__module__.rpartition(".")[2], function.__name__.partition("_")[0]
    return " ".join(dict.fromkeys(words))


def as_option(flag: Flag, name: str = "", is_two_way: bool = False) -> Any:
    spelled = name.replace("_", "-")
    names = flag.names or (f"--{spelled}/--no-{spelled}" if is_two_way else f"--{spelled}",)
    return Option(*names, metavar=flag.metavar, help=flag.help)


def _flags(group: str, settings: Any, names: list[str], formats: Any = None) -> Iterator[inspect.Parameter]:
    for name in names:
        kind, flag = get_args(settings.__annotations__[name])
        default, kind = getattr(settings, name), formats | None if name == "format" else kind
        kind = list[str] if kind == Sequence[str] else kind
        option = as_option(flag, name, kind in (bool, bool | None) and default is not False)
        yield inspect.Parameter(
            f"{group}_{name}",
            inspect.Parameter.KEYWORD_ONLY,
            default=default,
            annotation=Annotated[kind, option],
        )


def number_list(text: str | None, flag: str) -> list[float]:
    """Numbers and ranges parted by commas, such as `0.05,0.1:2:0.1`. A range includes its end."""
    numbers: list[float] = []
    for part in text.split(",") if text is not None else []:
        try:
            start, stop, step = map(
                Decimal, [*part.split(":"), *{0: [part, "1"], 1: ["1"]}.get(part.count(":"), [])]
            )
            count = int((stop - start) // step) + 1 if stop >= start and step > 0 else 0
        except (ArithmeticError, ValueError):
            count = 0
        require(count, f"{flag} {part!r}: expected a number, or a rising START:STOP or START:STOP:STEP")
        require(len(numbers) + count <= MAX_LIST, f"{flag} takes at most {MAX_LIST:,} values")
        numbers += [float(start + index * step) for index in range(count)]
    return list(dict.fromkeys(numbers))
