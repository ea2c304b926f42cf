"""Chooses how a command shows its progress."""

import sys
from typing import TYPE_CHECKING

from dmtool.cli.progress_log import ProgressLog

if TYPE_CHECKING:
    from dmtool.cli.progress import ProgressBars


def open_display(title: str, *, may_be_idle: bool = False) -> "ProgressBars | ProgressLog":
    """Start bars if standard error is a terminal, and otherwise lines for a log. The caller closes the result.

    Args:
        title: The command's name, which the bars show between phases.
        may_be_idle: Whether the command may wait for its input, so that a log gets no lines between phases.
    """
    if not sys.stderr.isatty():
        return ProgressLog(may_be_idle)
    from dmtool.cli.progress import ProgressBars  # Rich is slow to import.

    return ProgressBars(title)
