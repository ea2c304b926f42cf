"""Raises the notes that cast doubt on a result as Python's warnings, since a caller may never look at the notes."""

import sys
import warnings
from collections.abc import Iterable
from types import FrameType

from dmtool.errors import DmtoolWarning, Doubt, in_python_words


def warn_of_doubts(notes: Iterable[str]) -> None:
    """Warn of each note that is a `Doubt`, in the name of the caller's own line."""
    for note in notes:
        if isinstance(note, Doubt):
            warn(in_python_words(note), note.category)


def warn(message: str, category: type[DmtoolWarning] = DmtoolWarning) -> None:
    """Raise a warning that points at the first line outside dmtool."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").startswith("dmtool."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
