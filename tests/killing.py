"""`python -m tests.killing` is dmtool, but the first task of each kind kills its worker."""

import os
import signal
from functools import partial
from pathlib import Path

from dmtool.cli.app import main
from dmtool.engine.base import Engine


def work_and_die(marker, function, task):
    """Dies last, so that whatever the task wrote is there for its second run to trip over."""
    result = function(task)
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return result
    os.kill(os.getpid(), signal.SIGKILL)


def deadly_map(engine, function, tasks, phase="", map=Engine.map):
    if type(engine) is Engine:  # Inside a task. Its steps would kill that one task again and again.
        return map(engine, function, tasks, phase)
    if not hasattr(engine, "has_workers"):  # A pool starts only for two tasks or more.
        engine.has_workers = list(map(engine, abs, [0, 1]))
    inner = getattr(function, "func", function)
    return map(
        engine,
        partial(work_and_die, Path(f"killed-{inner.__module__}.{inner.__name__}").absolute(), function),
        tasks,
        phase,
    )


if __name__ == "__main__":
    from tests import killing

    Engine.map = killing.deadly_map
    main()
