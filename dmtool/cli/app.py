"""The `dmtool` command."""

import gc
import importlib
import itertools
import os
import sys
from collections.abc import Container
from typing import Annotated, Any

import typer

from dmtool import __version__
from dmtool.cli.exits import exit_statuses
from dmtool.cli.help import Grouped

# Each has a module of its name here, whose `app` is a Typer group or a single command.
SUBCOMMANDS = {
    "lsh": "Find near-duplicates, or write a corpus without them.",
    "svm": "Classify vectors with linear and kernel SVMs.",
    "kmeans": "Find representative centres of many vectors.",
    "bandit": "Learn which article to show, and judge it on past clicks.",
    "imtrends": "Find each month's hottest images in a web crawl.",
}


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dmtool {__version__}")
        raise typer.Exit


def dmtool(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Data mining on files too big for a notebook.

    \b
    Example:
      dmtool lsh videos.txt --threshold 0.9
    """


def build_app(wanted: Container[str] = SUBCOMMANDS) -> typer.Typer:
    """The other subcommands are only listed: declaring all their options would slow every run."""
    app = typer.Typer(
        callback=dmtool,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name, purpose in SUBCOMMANDS.items():
        subcommand = importlib.import_module(f"dmtool.cli.{name}").app if name in wanted else lambda: None
        if isinstance(subcommand, typer.Typer):
            for command in subcommand.registered_commands:
                command.cls = Grouped
            app.add_typer(subcommand, name=name, short_help=purpose)
        else:
            app.command(name, cls=Grouped, short_help=purpose)(subcommand)
    return app


def _with_against_spelled_out(app: typer.Typer, arguments: list[str]) -> list[str]:
    """Every path after --against belongs to it, as a shell's wildcard needs. Typer would take the rest for input."""
    if arguments[:1] != ["lsh"] or not any(word.startswith("--against") for word in arguments):
        return arguments
    options: Any = typer.main.get_command(app).commands["lsh"].params  # type: ignore[attr-defined]
    with_value = {name for option in options if not getattr(option, "is_flag", True) for name in option.opts}
    spelled, words, is_against, has_ended = ["lsh"], iter(arguments[1:]), False, False
    for word in words:
        if word == "--" and not has_ended:
            spelled, has_ended = spelled + [word] * (not is_against), True
        elif has_ended or word == "-" or not word.startswith("-"):
            spelled.append(f"--against={word}" if is_against else word)
        else:
            is_against |= word.partition("=")[0] == "--against"
            takes_value = word in with_value or (
                not word.startswith("--") and f"-{word[-1]}" in with_value and word[1:-1] == "q"
            )
            spelled += [word, *itertools.islice(words, takes_value)]
    return spelled


def main() -> None:
    # Workers are the parallelism. Set before NumPy loads, this also saves starting its threads.
    for library in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[library] = "1"
    gc.set_threshold(1_000_000)  # Imports make many objects and no garbage.
    with exit_statuses():
        app = build_app(SUBCOMMANDS if "_DMTOOL_COMPLETE" in os.environ else sys.argv)
        app(_with_against_spelled_out(app, sys.argv[1:]), prog_name="dmtool")
