"""The API inside a process that lives long, has threads, or is a daemon. Each case is a script of its own."""

import subprocess
import sys
import textwrap

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.slow

PRELUDE = """
import multiprocessing, os, threading, warnings
from concurrent.futures import ThreadPoolExecutor
import numpy as np, psutil
from threadpoolctl import threadpool_info, threadpool_limits
from dmtool.api import Options, kmeans, open_session

print("started", flush=True)
ROWS = np.random.default_rng(0).normal(size=(300_000, 4))

def cost(session=None):
    return kmeans.score(ROWS[:3], ROWS, Options(workers=2), session=session).cost
"""

CASES = {
    "threads never fork, and leave BLAS as it was": """
        os.register_at_fork(before=lambda: print("forked", flush=True))
        threadpool_limits(2)
        before = threadpool_info()
        with ThreadPoolExecutor(4) as threads:
            assert len(set(threads.map(lambda _: cost(), range(4)))) == 1
        assert all(one in threadpool_info() for one in before)
    """,
    "pools leave no descriptor or thread": """
        cost()
        process = psutil.Process()
        before = process.num_fds(), threading.active_count()
        for _ in range(25):
            cost()
        assert (process.num_fds(), threading.active_count()) == before and not process.children()
    """,
    "a daemon runs inline": """
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(cost) == cost()
    """,
    "a session keeps its workers": """
        with open_session(Options(workers=2)) as session:
            cost(session)
            workers = psutil.Process().children()
            cost(session)
            assert len(workers) == 2 and psutil.Process().children() == workers
    """,
}


@pytest.mark.parametrize("case", CASES)
def test_script(case, cli):
    """The scripts have no guard on `__main__`, so a worker that ran one again would print a second line."""
    script = cli.write("script.py", PRELUDE + textwrap.dedent(CASES[case]))
    run = subprocess.run([sys.executable, script], cwd=ROOT, env=cli.env, capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "started\n", "")
