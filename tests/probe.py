"""`python -m tests.probe` is dmtool, but it saves in probe.json what the run moved and where its time went.

With one worker, every task runs in this process, which then measures:

- messages: the bytes that all functions, tasks and results would take when pickled.
- scratch: the most bytes that the scratch folder held at the end of a map.
- opens: how often a data file was opened.
- tasks: for each function, the most tasks that one map or reduce gave it.

With more workers, a lone task still runs in this process, so that its CPU time is the serial part of the run:

- serial: that time in seconds, without the start-up.
- serial_share: its share of all the CPU time after the start-up.
- cores: how many cores were busy on average.
"""

import json
import os
import pickle
import sys
import time
from collections import Counter
from collections.abc import Sized
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

STARTED = time.time()
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # The command does this too, before NumPy loads.

from dmtool.cli.app import main
from dmtool.engine import start
from dmtool.engine.base import Engine
from dmtool.engine.broadcast import broadcast

CLIENT_PID = os.getpid()
figures = Counter()
most_tasks = Counter()
plain_map = Engine.map
plain_reduce = Engine.reduce
plain_scratch_folder = start._scratch_folder


def note_tasks(function, count):
    name = getattr(function, "func", function).__name__
    most_tasks[name] = max(most_tasks[name], count)


def counted_map(engine, function, tasks, phase=""):
    """Stand in for `Engine.map`."""
    is_lone_task = isinstance(tasks, Sized) and len(tasks) == 1
    if os.getpid() != CLIENT_PID:
        yield from plain_map(engine, function, tasks, phase)
    elif engine.workers == 1:
        yield from measured_inline_map(engine, function, tasks)
    elif is_lone_task:
        yield from map(function, tasks)
    else:
        yield from plain_map(engine, function, tasks, phase)


def measured_inline_map(engine, function, tasks):
    with broadcast(engine.scratch, function) as stand_in:  # This is what a pool would send with each task.
        for count, task in enumerate(tasks, 1):
            result = function(task)
            figures["messages"] += len(pickle.dumps((stand_in, task, result)))
            note_tasks(function, count)
            yield result
    with suppress(FileNotFoundError):
        held = sum(file.stat().st_size for file in os.scandir(engine.scratch.folder))
        figures["scratch"] = max(figures["scratch"], held)


def counted_reduce(engine, function, combine, tasks, phase=""):
    """Stand in for `Engine.reduce`."""
    note_tasks(function, len(tasks))
    return plain_reduce(engine, function, combine, tasks, phase)


def count_opens(scratch_folder, event, arguments):
    """Count the files that are opened in the working folder or in scratch, which leaves out Python's modules."""
    if event == "open" and str(arguments[0]).startswith((os.getcwd(), scratch_folder)):
        figures["opens"] += 1


@contextmanager
def watched_scratch_folder(*arguments):
    """Stand in for the function that makes the scratch folder, whose block spans the whole run of the engine."""
    start_up_seconds = time.process_time()
    with plain_scratch_folder(*arguments) as scratch:
        sys.addaudithook(partial(count_opens, scratch.folder))
        yield scratch
    serial_seconds = time.process_time() - start_up_seconds
    times = os.times()
    worker_seconds = times.children_user + times.children_system
    figures["serial_share"] = serial_seconds / (serial_seconds + worker_seconds)
    figures["cores"] = (start_up_seconds + serial_seconds + worker_seconds) / (time.time() - STARTED)
    Path("probe.json").write_text(json.dumps({**figures, "serial": serial_seconds, "tasks": most_tasks}))


Engine.map = counted_map
Engine.reduce = counted_reduce
start._scratch_folder = watched_scratch_folder
if __name__ == "__main__":
    main()
