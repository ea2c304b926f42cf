"""The jobs as Python functions, on paths or on data in memory: `from dmtool.api import kmeans`.

This is the only place where a job is put together, and each command is one function here. Such a function starts
its own workers, unless it is given a `session`. Its result has an `outcome`, with the summary and the notes that the
command line prints.
"""

from dmtool.api.frames import to_frame
from dmtool.api.session import Session, open_session
from dmtool.errors import ConvergenceWarning, DmtoolWarning, InputError, RunError
from dmtool.options import Options
from dmtool.outcome import Outcome

__all__ = [
    "ConvergenceWarning",
    "DmtoolWarning",
    "InputError",
    "Options",
    "Outcome",
    "RunError",
    "Session",
    "open_session",
    "to_frame",
]
