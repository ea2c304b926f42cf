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
from dmtool.cli.help import GroupedHelpCommand
from dmtool.cli.quick_start import convert_plain_values_directly, hide_pandas

# This has each subcommand's line in --help. The module dmtool.cli.NAME defines it as `app`, which is a Typer group
# or a single command.
SUBCOMMANDS = {
    "lsh": "Find near-duplicates, or write a corpus without them.",
    "svm": "Classify vectors with linear and kernel SVMs.",
    "kmeans": "Find representative centres of many vectors.",
    "bandit": "Learn which article to show, and judge it on past clicks.",
    "imtrends": "Find each month's hottest images in a web crawl.",
}


# Python collects garbage after this many new objects. Its default of 700 would do so again and again during imports,
# which make many objects and no garbage.
OBJECTS_PER_COLLECTION = 1_000_000


def _placeholder_command() -> None:
    """Stand in for a subcommand that this run does not use, so that --help still lists it."""


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dmtool {__version__}")
        raise typer.Exit


def _precompile(wanted: bool) -> None:
    if wanted:
        from dmtool.cli.precompile import precompile  # It loads numba, which --help does not need.

        precompile()
        raise typer.Exit


def dmtool(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
    precompile: Annotated[
        bool,
        typer.Option(
            "--precompile",
            callback=_precompile,
            help="Compile the kernels of every job now, for an image or CI.",
        ),
    ] = False,
) -> None:
    """Data mining on files too big for a notebook.

    \b
    Example:
      dmtool lsh videos.txt --threshold 0.9
    """


def build_app(wanted: Container[str] = SUBCOMMANDS) -> typer.Typer:
    """Build the command with the `wanted` subcommands.

    The others are only listed by name, since declaring all their options would slow every run.
    """
    app = typer.Typer(
        callback=dmtool,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    for name, purpose in SUBCOMMANDS.items():
        subcommand = (
            importlib.import_module(f"dmtool.cli.{name}").app if name in wanted else _placeholder_command
        )
        if isinstance(subcommand, typer.Typer):
            for command in subcommand.registered_commands:
                command.cls = GroupedHelpCommand
            app.add_typer(subcommand, name=name, short_help=purpose)
        else:
            app.command(name, cls=GroupedHelpCommand, short_help=purpose)(subcommand)
    return app


def _with_against_spelled_out(app: typer.Typer, arguments: list[str]) -> list[str]:
    """Rewrite `lsh x --against a b` as `lsh x --against a --against=b`.

    A shell expands a wildcard after --against into many paths, and Typer would take all but the first for input.
    """
    if arguments[:1] != ["lsh"] or not any(word.startswith("--against") for word in arguments):
        return arguments
    options: Any = typer.main.get_command(app).commands["lsh"].params  # type: ignore[attr-defined]
    value_options = {
        name for option in options if not getattr(option, "is_flag", True) for name in option.opts
    }
    # -q is the only short flag without a value, so it is the only one that can be joined to another, as in -qo.
    value_options |= {f"-q{name[1]}" for name in value_options if len(name) == 2}

    rewritten = ["lsh"]
    words = iter(arguments[1:])
    is_after_against = False
    have_options_ended = False
    for word in words:
        if word == "--" and not have_options_ended:
            have_options_ended = True
            # After --against, the paths that follow are rewritten as options, which a "--" would hide from Typer.
            if not is_after_against:
                rewritten.append(word)
        elif have_options_ended or word == "-" or not word.startswith("-"):
            rewritten.append(f"--against={word}" if is_after_against else word)
        else:
            rewritten.append(word)
            if word.partition("=")[0] == "--against":
                is_after_against = True
            if word in value_options:
                rewritten.extend(itertools.islice(words, 1))
    return rewritten


def main() -> None:
    """Run the command in `sys.argv`, and end the process with its status."""
    # The workers are the only parallelism. Setting this before NumPy loads also saves starting BLAS's threads.
    for library in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[library] = "1"
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    hide_pandas(sys.argv[1:])
    convert_plain_values_directly()
    with exit_statuses():
        is_completing = "_DMTOOL_COMPLETE" in os.environ  # The shell is asking what may be typed next.
        # Otherwise a subcommand is needed only if its name is among the arguments.
        app = build_app(SUBCOMMANDS if is_completing else sys.argv)
        app(_with_against_spelled_out(app, sys.argv[1:]), prog_name="dmtool")
