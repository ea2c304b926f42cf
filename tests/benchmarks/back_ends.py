"""Each job on one worker, on two, and on a Dask cluster of two; and what it moves and holds."""

import atexit
import functools
import json
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tests.benchmarks import bandit, imtrends, kmeans, lsh, svm
from tests.benchmarks.measure import Entry, dmtool, environment


def commands():
    (x, y) = svm.arrays("train")
    return {
        "lsh": lambda: f"lsh {lsh.gigabyte()} --emit clusters -o pairs.tsv",
        "kmeans": lambda: f"kmeans fit {kmeans.mixture()} -k 200 -o centres.npy",
        "svm": lambda: f"svm train {x} --labels {y} --kernel rbf --features 8000 -o model.npz",
        "bandit": lambda: f"bandit tune {bandit.log(2_000_000)} --alpha 0.05:3:0.05",
        "imtrends": lambda: f"imtrends hash {imtrends.many_photographs()} -o hashes.parquet",
    }


@functools.cache
def cluster():
    from tests.cluster import Cluster

    atexit.register((stack := ExitStack()).close)
    return stack.enter_context(
        Cluster(Path(stack.enter_context(tempfile.TemporaryDirectory())), env=environment())
    )


def counted(command):
    return [sys.executable, "-m", "tests.benchmarks.traffic", *command.split(), "--quiet", "--workers", "1"]


def traffic():
    moved = json.loads(Path("traffic.json").read_text())
    return f"{moved['scratch'] / 1e6:,.0f} MB in scratch, {moved['messages'] / 1e6:,.1f} MB of messages"


def side_by_side(job):
    command = commands()[job]()
    entries = [
        dmtool("two workers", f"{command} --workers 2"),
        Entry("one worker", counted(command), traffic),
        dmtool(
            "Dask, two workers",
            f"{command} --scheduler {cluster().address}",
            lambda: "memory of the client alone",
        ),
    ]
    # These times are close, and single runs vary by more than they differ.
    return [replace(entry, least_runs=3) for entry in entries]


CASES = {
    f"workers-{job}": functools.partial(side_by_side, job)
    for job in ("lsh", "kmeans", "svm", "bandit", "imtrends")
}
