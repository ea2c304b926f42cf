"""`dmtool --precompile`."""

import sys
import time
from contextlib import closing

from dmtool.api import open_session
from dmtool.cli.display import open_display
from dmtool.engine.pool import trust_own_threads
from dmtool.errors import require
from dmtool.kernels.jit import cache_folder
from dmtool.kernels.precompile import compile_all


def precompile() -> None:
    """Compile the kernels of every job on all cores, and say where they are kept."""
    folder = cache_folder()
    require(folder, "no folder for compiled kernels can be written to; name one with NUMBA_CACHE_DIR")
    start = time.monotonic()
    trust_own_threads()
    display = open_display("dmtool --precompile")
    with closing(display), open_session(progress=display.phase) as session:
        count = compile_all(session.engine)
    print(
        f"{count} kernels are ready in {folder}, after {time.monotonic() - start:.0f} seconds.",
        file=sys.stderr,
    )
