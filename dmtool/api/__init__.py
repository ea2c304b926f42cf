"""The jobs as Python functions, on paths or on data in memory: `from dmtool.api import kmeans`."""

from dmtool.api.calls import Options
from dmtool.errors import InputError, RunError

__all__ = ["InputError", "Options", "RunError"]
