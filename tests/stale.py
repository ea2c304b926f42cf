"""`python -m tests.stale` is dmtool on a cluster whose workers come back from a long silence.

After each map, the tasks of the few maps before it run once more, as if they had been frozen while the job went on.
"""

import pickle
from collections import deque
from contextlib import suppress
from dataclasses import replace

from dmtool.cli.app import main
from dmtool.engine import start
from dmtool.engine.base import Engine


class HauntedEngine(Engine):
    is_local = False

    def __init__(self, _workers, scratch, progress, *_):
        super().__init__(replace(scratch, is_local=False), 2, progress)
        self._earlier_maps = deque(maxlen=3)

    def _run(self, function, tasks):
        calls = []
        for task in tasks:
            calls.append(pickle.dumps((function, task)))
            yield self._call(calls[-1])
        for first_call in self._earlier_maps:
            with suppress(Exception):  # Nobody waits for a stale task's result, nor for its error.
                self._call(first_call)
        self._earlier_maps.extend(calls[:1])

    def _call(self, pickled):
        function, task = pickle.loads(pickled)
        return function(task)


if __name__ == "__main__":
    start._back_end = HauntedEngine
    main()
