"""The `dmtool` command."""

import gc
import os
import sys
from typing import Annotated

import typer

from dmtool import __version__
from dmtool.cli import bandit, imtrends, kmeans, lsh, svm
from dmtool.cli.exits import exit_statuses

_FILE_FLAGS = ("-o", "--output", "--summary", "--report", "--truth", "--scratch")

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(lsh.lsh)
app.add_typer(svm.app, name="svm")
app.add_typer(kmeans.app, name="kmeans")
app.add_typer(bandit.app, name="bandit")
app.add_typer(imtrends.app, name="imtrends")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dmtool {__version__}")
        raise typer.Exit


@app.callback()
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


def _with_lists_spelled_out(arguments: list[str]) -> list[str]:
    """`in --against a b` means both a and b, as a shell's wildcard needs. Typer would take b for more input."""
    spelled: list[str] = []
    for argument in arguments:
        is_more = spelled[-2:-1] == ["--against"] and not argument.startswith("-") and _has_input(spelled)
        spelled += ["--against", argument] if is_more else [argument]
    return spelled


def _has_input(arguments: list[str]) -> bool:
    before = arguments[1 : arguments.index("--against")]
    return any(
        word == "-" or os.path.exists(word)
        for flag, word in zip(["", *before], before, strict=False)
        if flag not in _FILE_FLAGS
    )


def main() -> None:
    # Workers are the parallelism. Set before NumPy loads, this also saves starting its threads.
    for library in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[library] = "1"
    gc.set_threshold(1_000_000)  # Imports make many objects and no garbage.
    with exit_statuses():
        app(_with_lists_spelled_out(sys.argv[1:]), prog_name="dmtool")
