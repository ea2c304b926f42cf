"""`python -m tests.killing` is dmtool, but the first task of each function kills its worker.

Each death leaves a file named killed-FUNCTION in the working folder, which also keeps it from happening again.
"""

import os
import signal
from functools import partial
from pathlib import Path

from dmtool.cli.app import main
from dmtool.engine.base import Engine

plain_map = Engine.map


def work_and_die(marker, function, task):
    """Run the task first and die afterwards, so that whatever it wrote is there for its second run to trip over."""
    result = function(task)
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return result
    os.kill(os.getpid(), signal.SIGKILL)


def deadly_map(engine, function, tasks, phase=""):
    """Stand in for `Engine.map`."""
    if (
        type(engine) is Engine
    ):  # This map runs inside a task, whose every step would kill that one task again.
        return plain_map(engine, function, tasks, phase)
    if not hasattr(engine, "has_workers"):
        # A pool starts only for two tasks or more. Without one, a lone task would kill the client.
        list(plain_map(engine, abs, [0, 1]))
        engine.has_workers = True
    unbound = getattr(function, "func", function)
    marker = Path(f"killed-{unbound.__module__}.{unbound.__name__}").absolute()
    return plain_map(engine, partial(work_and_die, marker, function), tasks, phase)


if __name__ == "__main__":
    # Workers must be able to import `work_and_die`, which they could not from __main__.
    from tests import killing

    Engine.map = killing.deadly_map
    main()
