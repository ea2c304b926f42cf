"""dmtool, but it saves in traffic.json the most that scratch held, and the bytes of all tasks and results."""

import json
import os
import pickle
from pathlib import Path

from dmtool.cli.app import main
from dmtool.engine.inline import InlineEngine

moved = {"scratch": 0, "messages": 0}


def counted(engine, function, tasks):
    for task in tasks:
        result = function(task)
        moved["messages"] += len(pickle.dumps((function, task, result)))
        yield result
    moved["scratch"] = max(
        moved["scratch"], sum(file.stat().st_size for file in os.scandir(engine.scratch.folder))
    )
    Path("traffic.json").write_text(json.dumps(moved))


InlineEngine._run = counted
main()
