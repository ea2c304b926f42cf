"""Turns the dataclasses in which settings are declared into Typer's options."""

import dataclasses
import functools
import glob
import inspect
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, get_args, get_origin

from typer import Argument, Option

from dmtool.cli.exits import CLOSED_PIPE, Stopped
from dmtool.cli.flags import CommonFlags
from dmtool.errors import require
from dmtool.options import ENGINE_OPTIONS, FEATURE_OPTIONS, FILE_OPTIONS, Flag, Options

Command = Callable[..., None]


def with_wildcards_expanded(paths: list[str] | None) -> list[str] | None:
    """Replace each path that is no file but a wildcard by its matches, since the shells of Windows leave that to us."""
    if not paths:
        return paths
    expanded = []
    for path in paths:
        matches = [] if "://" in path or os.path.lexists(path) else sorted(glob.glob(path))
        expanded += matches or [path]
    return expanded


Paths = Annotated[
    list[str],
    Argument(
        metavar="INPUT",
        callback=with_wildcards_expanded,
        help="Files, compressed or not, or - for standard input.",
    ),
]

# These fields of Options are flags of every command.
COMMON_FIELDS = (*FILE_OPTIONS, *ENGINE_OPTIONS)
# These are flags of every command that reads a table as features.
TABLE_FIELDS = (*FEATURE_OPTIONS, "header", "decimal")

# Each value of a list such as -C 0.1,1,10 costs a whole run, so a longer list is a slip, such as too small a step.
MAX_LIST_VALUES = 1000

# A seed that is drawn has this many bytes, so that it stays exact in any program that reads the summary's JSON.
DRAWN_SEED_BYTES = 6

_OPTIONAL_SEED = Annotated[
    int | None, Option("--seed", metavar="N", help="Makes the draws repeatable. Default: a new one.")
]


class Without:
    """Marks the fields of a dataclass of settings for which a command has no flags, or flags of its own.

    It is used as in `settings: Annotated[Settings, Without("k")]`.
    """

    def __init__(self, *fields: str) -> None:
        self.fields = fields


@dataclass(frozen=True)
class _FlagGroup:
    """The flags that are made from one dataclass.

    Attributes:
        name: The parameter that receives the dataclass. Typer knows each flag as `name_field`.
        settings_class: The dataclass.
        fields: The names of its fields that have flags.
        annotations: For some of those fields, an annotation to use in place of the dataclass's own.
    """

    name: str
    settings_class: Any
    fields: Sequence[str]
    annotations: dict[str, Any] = dataclasses.field(default_factory=dict)

    def parameters(self) -> list[inspect.Parameter]:
        """Return a parameter for each flag, from which Typer makes an option."""
        parameters = []
        for field in self.fields:
            value_type, flag = get_args(
                self.annotations.get(field, self.settings_class.__annotations__[field])
            )
            default = getattr(self.settings_class, field)
            if value_type == Sequence[str]:
                value_type = list[str]  # This is how Typer declares an option that can be repeated.
            # A switch that is not simply off by default also needs a way to turn it off.
            has_negation = value_type in (bool, bool | None) and default is not False
            parameters.append(
                inspect.Parameter(
                    f"{self.name}_{field}",
                    inspect.Parameter.KEYWORD_ONLY,
                    default=default,
                    annotation=Annotated[value_type, as_option(flag, field, has_negation=has_negation)],
                )
            )
        return parameters

    def take_settings(self, values: dict[str, Any], seed: int) -> Any:
        """Remove this group's flags from the values that Typer parsed, and return the dataclass that they make."""
        given = {field: values.pop(f"{self.name}_{field}") for field in self.fields}
        if hasattr(self.settings_class, "seed"):
            given["seed"] = seed
        return self.settings_class(**given)


def command(*option_fields: str, formats: Any = None, is_seeded: bool = True) -> Callable[[Command], Command]:
    """Make a function into a command that has all the common flags.

    The function's first parameter gets a `Run`. A parameter whose type is a dataclass of settings becomes a flag
    for each field, and the function gets the dataclass. Typer sees the other parameters as they are.

    Args:
        *option_fields: The fields of `Options` that this command has flags for, beyond those of every command.
        formats: A Literal of the choices of --format, if the command has that flag.
        is_seeded: Whether --seed has a fixed default. If not, a run that is given no --seed draws one at random.
    """

    def decorate(function: Command) -> Command:
        _, *declared = inspect.signature(function).parameters.values()
        parameters = []
        groups = []
        for parameter in declared:
            group = _settings_group(parameter)
            if group is None:
                parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
            else:
                groups.append(group)
        groups.append(_options_group(option_fields, formats))
        groups.append(_FlagGroup("common", CommonFlags, _field_names(CommonFlags)))
        parameters += [parameter for group in groups for parameter in group.parameters()]
        if not is_seeded:
            parameters = [_without_default_seed(parameter) for parameter in parameters]

        @functools.wraps(function)
        def run_command(**values: Any) -> None:
            _run(function, groups, values)

        # Typer reads a command's options from these two.
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate


def as_option(flag: Flag, field: str = "", *, has_negation: bool = False) -> Any:
    """Return Typer's option for a flag, which is named after its `field` unless it has names of its own."""
    name = field.replace("_", "-")
    default_name = f"--{name}/--no-{name}" if has_negation else f"--{name}"
    return Option(*(flag.names or [default_name]), metavar=flag.metavar, help=flag.help)


def number_list(text: str | None, flag: str) -> list[float]:
    """Parse the value of `flag`: numbers and ranges separated by commas, such as `0.05,0.1:2:0.1`.

    A range is START:STOP or START:STOP:STEP, and includes its end. A number that comes twice counts once.
    """
    if text is None:
        return []
    numbers: list[float] = []
    for part in text.split(","):
        try:
            start, stop, step = _range_of(part)
            count = int((stop - start) // step) + 1 if stop >= start and step > 0 else 0
        except (ArithmeticError, ValueError):
            count = 0
        require(count, f"{flag} {part!r}: expected a number, or a rising START:STOP or START:STOP:STEP")
        require(len(numbers) + count <= MAX_LIST_VALUES, f"{flag} takes at most {MAX_LIST_VALUES:,} values")
        numbers += [float(start + index * step) for index in range(count)]
    return list(dict.fromkeys(numbers))


def _range_of(text: str) -> tuple[Decimal, Decimal, Decimal]:
    """Return a range's start, stop and step. They are decimals, so that steps of 0.1 land exactly on the end."""
    match [Decimal(number) for number in text.split(":")]:
        case [number]:
            return number, number, Decimal(1)
        case [start, stop]:
            return start, stop, Decimal(1)
        case [start, stop, step]:
            return start, stop, step
    raise ValueError("a range has at most three parts")


def _run(function: Command, groups: Sequence[_FlagGroup], values: dict[str, Any]) -> None:
    """Gather the flags that Typer parsed into their dataclasses, and call the command in a `Run`."""
    from dmtool.cli.run import Run  # It loads NumPy and numba, which --help does not need.

    seed = values["common_seed"]
    if seed is None:
        seed = int.from_bytes(os.urandom(DRAWN_SEED_BYTES))
    for group in groups:
        values[group.name] = group.take_settings(values, seed)
    try:
        with Run(_title(function), values.pop("common"), values.pop("options")) as run:
            function(run, **values)
    except BrokenPipeError:  # Typer would turn this into status 1, which means that a requirement is not met.
        raise Stopped(CLOSED_PIPE) from None


def _settings_group(parameter: inspect.Parameter) -> _FlagGroup | None:
    """Return the flags for a parameter whose type is a dataclass, or None for any other parameter."""
    settings_class = parameter.annotation
    marks: list[Without] = []
    if get_origin(settings_class) is Annotated:
        settings_class, *marks = get_args(settings_class)
    if not dataclasses.is_dataclass(settings_class):
        return None

    left_out = {"seed"}.union(*(mark.fields for mark in marks))  # One common --seed serves all the settings.
    fields = [field for field in _field_names(settings_class) if field not in left_out]
    return _FlagGroup(parameter.name, settings_class, fields)


def _options_group(option_fields: Sequence[str], formats: Any) -> _FlagGroup:
    """Return a command's flags from `Options`, with --format narrowed to the command's own choices."""
    fields = [*option_fields, *COMMON_FIELDS]
    if formats is None:
        return _FlagGroup("options", Options, fields)
    _, flag = get_args(Options.__annotations__["format"])
    return _FlagGroup("options", Options, ["format", *fields], {"format": Annotated[formats | None, flag]})


def _without_default_seed(parameter: inspect.Parameter) -> inspect.Parameter:
    if parameter.name == "common_seed":
        return parameter.replace(default=None, annotation=_OPTIONAL_SEED)
    return parameter


def _field_names(settings_class: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(settings_class)]


def _title(function: Command) -> str:
    """Return a command's whole name, such as `dmtool svm train`, from its module and its function."""
    job = function.__module__.rpartition(".")[2]
    # The verb is the first word of the function's name, so that `hash_images` gives `dmtool imtrends hash`.
    verb, _, _ = function.__name__.partition("_")
    return f"dmtool {job}" if verb == job else f"dmtool {job} {verb}"
