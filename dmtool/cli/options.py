"""The options that every command shares, declared once."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from decimal import Decimal
from typing import Annotated, Any

from typer import Argument, Option

from dmtool.cli.exits import CLOSED_PIPE, Stopped
from dmtool.errors import require

MAX_LIST = 1000

Paths = Annotated[
    list[str], Argument(metavar="INPUT", help="Files, compressed or not, or - for standard input.")
]


@dataclass(frozen=True)
class Shared:
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="The file, model or folder to write. Default: standard output.",
        ),
    ] = None
    json: Annotated[bool, Option("--json", help="Print JSON Lines, not tab-separated records.")] = False
    summary: Annotated[str | None, Option(metavar="FILE", help="Save the run's figures as JSON.")] = None
    require: Annotated[
        list[str] | None,
        Option(metavar="EXPR", help="Exit with 1 unless KEY OP NUMBER holds in the summary. Repeatable."),
    ] = None
    report: Annotated[str | None, Option(metavar="FILE.html", help="Save a page of charts.")] = None
    encoding: Annotated[str, Option(metavar="NAME", help="The encoding of text input.")] = "utf-8"
    skip_bad: Annotated[bool, Option("--skip-bad", help="Count bad records and go on.")] = False
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same bytes.")] = 0
    workers: Annotated[int | None, Option(metavar="N", help="Worker processes. Default: usable CPUs.")] = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster instead.")] = (
        None
    )
    scratch: Annotated[
        str | None, Option(metavar="FOLDER", help="Where temporary files go. Default: $TMPDIR.")
    ] = None
    quiet: Annotated[bool, Option("--quiet", "-q", help="No progress bars or closing summary.")] = False


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command a `Run` first. Typer sees the fields of `Shared`, and of any dataclass parameter."""
    declared = list(inspect.signature(command).parameters.values())[1:]
    groups = {
        each.name: each.annotation
        for each in declared
        if isinstance(each.annotation, type) and is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in {**groups, "run": Shared}.items()}

    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        from dmtool.cli.run import Run

        grouped = {name: {field: values.pop(field) for field in fields[name]} for name in fields}
        try:
            with Run(f"dmtool {command.__module__.rpartition('.')[2]}", Shared(**grouped["run"])) as run:
                command(run, **values, **{name: group(**grouped[name]) for name, group in groups.items()})
        except BrokenPipeError:  # Typer would make this status 1.
            raise Stopped(CLOSED_PIPE) from None

    spread = [each for each in declared if each.name not in groups]
    spread += [field for group in fields.values() for field in group.values()]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in spread]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def number_list(text: str | None, flag: str) -> list[float]:
    """Numbers and ranges parted by commas, such as `0.05,0.1:2:0.1`. A range includes its end."""
    numbers: list[float] = []
    for part in text.split(",") if text is not None else []:
        try:
            start, stop, step = map(Decimal, part.split(":") if ":" in part else (part, part, "1"))
            count = int((stop - start) // step) + 1 if stop >= start and step > 0 else 0
        except (ArithmeticError, ValueError):
            count = 0
        require(count, f"{flag} {part!r}: expected a number, or START:STOP:STEP")
        require(len(numbers) + count <= MAX_LIST, f"{flag} takes at most {MAX_LIST:,} values")
        numbers += [float(start + index * step) for index in range(count)]
    return list(dict.fromkeys(numbers))
