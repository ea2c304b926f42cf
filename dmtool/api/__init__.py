"""The jobs as Python functions, on paths or on data in memory: `from dmtool.api import kmeans`.

This is the only place where a job is put together. Functions named `..._in` work in an open `Session`, and give
results that lie in its scratch folder; the command line streams those. The others copy their result out.
"""

from dmtool.api.session import Session, open_session
from dmtool.errors import InputError, RunError
from dmtool.options import Options
from dmtool.outcome import Outcome

__all__ = ["InputError", "Options", "Outcome", "RunError", "Session", "open_session"]
