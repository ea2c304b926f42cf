"""`python -m tests.dying` is dmtool, but it is killed with all its workers, as a pre-empted machine is.

That happens after DIE_AFTER steps of the phase DIE_IN, or by default just before the outputs would appear.
"""

import os
import signal
from contextlib import contextmanager

from dmtool.cli.app import main
from dmtool.cli.run import Run


def die(*_):
    os.killpg(0, signal.SIGKILL)


@contextmanager
def deadly_progress(_run, phase, total):
    steps = 0

    def advance(records=0):
        nonlocal steps
        steps += 1
        if phase == os.environ.get("DIE_IN") and steps == int(os.environ["DIE_AFTER"]):
            die()

    yield advance


if __name__ == "__main__":
    Run._progress = deadly_progress
    Run._commit_outputs = die
    main()
