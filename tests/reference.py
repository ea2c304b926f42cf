"""Writes docs/reference.md from the command line's own declarations: python -m tests.reference"""

import dataclasses
import inspect
from typing import Literal, get_args, get_origin

import typer

from dmtool.cli.app import build_app
from dmtool.cli.flags import CommonFlags
from dmtool.cli.options import COMMON_FIELDS
from tests.support import ROOT

PAGE = ROOT / "docs" / "reference.md"
SHARED = [f"common_{field.name}" for field in dataclasses.fields(CommonFlags)] + [
    f"options_{name}" for name in COMMON_FIELDS
]


def commands(command=None, name="dmtool"):
    """Each command and group, by its whole name."""
    command = command or typer.main.get_command(build_app())
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{name} {word}")


def placeholder(command, parameter):
    kind = get_args(command.callback.__annotations__[parameter.name])[0]
    choices = [
        choice for own in (kind, *get_args(kind)) if get_origin(own) is Literal for choice in get_args(own)
    ]
    return parameter.metavar or "|".join(choices)


def table(command, parameters):
    lines = ["| Option | Meaning |", "| --- | --- |"]
    for own in parameters:
        names = (
            " / ".join([", ".join(own.opts), *own.secondary_opts]) if own.param_type_name == "option" else ""
        )
        default = (
            "" if own.default is None or isinstance(own.default, bool) else f" Default: `{own.default}`."
        )
        cells = f"`{f'{names} {placeholder(command, own)}'.strip()}`", f"{own.help}{default}"
        lines.append(f"| {' | '.join(cell.replace('|', chr(92) + '|') for cell in cells)} |")
    return "\n".join(lines)


def page():
    leaves = {name: command for name, command in commands() if not hasattr(command, "commands")}
    parts = [
        "# Reference",
        "Every command and option, as `--help` gives them. `python -m tests.reference` writes this page.",
        "## Shared options",
        table(leaves["dmtool lsh"], (own for own in leaves["dmtool lsh"].params if own.name in SHARED)),
    ]
    for name, command in leaves.items():
        purpose, _, example = inspect.cleandoc(command.help).partition("\n\n\b\nExample:\n")
        own = [each for each in command.params if each.name not in SHARED]
        parts += [f"## {name}", purpose, f"    {example.strip()}", table(command, own)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
