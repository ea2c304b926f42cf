"""`python -m tests.probe` is dmtool, but it saves in probe.json what the run moved and where its time went.

With one worker, every task runs here, so the messages and opened files are all of them. With more, a lone task still
runs here, so this process's CPU time is the serial part of the run.
"""

import json
import os
import pickle
import sys
import time
from collections import Counter
from collections.abc import Sized
from contextlib import contextmanager, suppress
from pathlib import Path

STARTED = time.time()
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # As the command does, before NumPy loads.

from dmtool.cli.app import main
from dmtool.engine import start
from dmtool.engine.base import Engine

figures = Counter()
most_tasks = Counter()  # By function, in one map or reduce.
plain_map, plain_reduce, plain_scratch, client = Engine.map, Engine.reduce, start._scratch_folder, os.getpid()


def note_tasks(function, count):
    name = getattr(function, "func", function).__name__
    most_tasks[name] = max(most_tasks[name], count)


def counted_map(engine, function, tasks, phase=""):
    if os.getpid() != client:
        yield from plain_map(engine, function, tasks, phase)
    elif engine.workers > 1:
        is_lone = isinstance(tasks, Sized) and len(tasks) == 1
        yield from map(function, tasks) if is_lone else plain_map(engine, function, tasks, phase)
    else:
        for count, task in enumerate(tasks, 1):
            result = function(task)
            figures["messages"] += len(pickle.dumps((function, task, result)))
            note_tasks(function, count)
            yield result
        with suppress(FileNotFoundError):
            held = sum(file.stat().st_size for file in os.scandir(engine.scratch.folder))
            figures["scratch"] = max(figures["scratch"], held)


def counted_reduce(engine, function, combine, tasks, phase=""):
    note_tasks(function, len(tasks))
    return plain_reduce(engine, function, combine, tasks, phase)


def count_opens(event, arguments):
    """Of data, and not of modules."""
    if event == "open" and str(arguments[0]).startswith((os.getcwd(), figures.folder)):
        figures["opens"] += 1


@contextmanager
def watched_scratch(*arguments):
    start_up = time.process_time()
    with plain_scratch(*arguments) as scratch:
        figures.folder = scratch.folder
        sys.addaudithook(count_opens)
        yield scratch
    serial, times = time.process_time() - start_up, os.times()
    workers = times.children_user + times.children_system
    figures["serial_share"], figures["cores"] = (
        serial / (serial + workers),
        (start_up + serial + workers) / (time.time() - STARTED),
    )
    Path("probe.json").write_text(json.dumps({**figures, "serial": serial, "tasks": most_tasks}))


Engine.map, Engine.reduce, start._scratch_folder = counted_map, counted_reduce, watched_scratch
if __name__ == "__main__":
    main()
