"""The `dmtool` command."""

import gc
import os
from typing import Annotated

import typer

from dmtool import __version__
from dmtool.cli import bandit, imtrends, kmeans, lsh, svm
from dmtool.cli.exits import exit_statuses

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


def main() -> None:
    # Workers are the parallelism. Set before NumPy loads, this also saves starting its threads.
    for library in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[library] = "1"
    gc.set_threshold(1_000_000)  # Imports make many objects and no garbage.
    with exit_statuses():
        app(prog_name="dmtool")
