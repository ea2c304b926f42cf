"""Each job on one worker, on two, and on a Dask cluster of two; and what it moves and holds."""

import atexit
import functools
import json
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tests.benchmarks import bandit, imtrends, kmeans, lsh, svm
from tests.benchmarks.measure import Entry, dmtool, environment, probed, serial_share


def commands():
    (x, y) = svm.arrays("train")
    return {
        "lsh": lambda: f"lsh {lsh.gigabyte()} --emit clusters -o pairs.tsv",
        "kmeans": lambda: f"kmeans fit {kmeans.mixture()} -k 200 -o centres.npy",
        "svm": lambda: f"svm train {x} --labels {y} --kernel rbf --features 8000 -o model.npz",
        "bandit": lambda: f"bandit tune {bandit.log(2_000_000)} --alpha 0.25:2:0.25",
        "imtrends": lambda: f"imtrends hash {imtrends.many_reposts()} -o hashes.parquet",
    }


@functools.cache
def cluster():
    from tests.cluster import Cluster

    atexit.register((stack := ExitStack()).close)
    return stack.enter_context(
        Cluster(Path(stack.enter_context(tempfile.TemporaryDirectory())), env=environment())
    )


def traffic():
    moved = json.loads(Path("probe.json").read_text())
    held, sent, tasks = moved["scratch"] / 1e6, moved["messages"] / 1e6, max(moved["tasks"].values())
    return f"{held:,.0f} MB in scratch, {sent:,.1f} MB of messages, up to {tasks:,} tasks a pass"


def side_by_side(job):
    command = commands()[job]()
    entries = [
        Entry("two workers", probed(f"{command} --workers 2"), serial_share),
        Entry("one worker", probed(f"{command} --workers 1"), traffic),
        dmtool(
            "Dask, two workers",
            f"{command} --scheduler {cluster().address}",
            lambda: "memory of the client alone",
        ),
    ]
    # These times are close, and single runs vary by more than they differ.
    return [replace(entry, least_runs=3) for entry in entries]


def serial_shares():
    """How much of each job's work on a large input is left to one process, however many workers there are."""
    x, y = svm.arrays("train")
    texts, _ = svm.raw_text_files(are_reviews_shared=True)
    commands = {
        "lsh, 600 MB to a clean file": f"lsh {lsh.prose()} --emit unique -o clean.jsonl",
        "kmeans, 299,000 embeddings": f"kmeans fit {kmeans.embeddings()} -k 5000 -o centres.npy",
        "svm, kernel": f"svm train {x} --labels {y} --kernel rbf -o model.npz",
        "svm, 280,000 texts": f"svm train {texts} -o model.npz",
        "bandit, 2,000,000 events": f"bandit replay {bandit.log(2_000_000)}",
        "imtrends, 60,000 pictures": f"imtrends build {imtrends.many_reposts()} -o clean-trends",
    }
    return [Entry(name, probed(command), serial_share) for name, command in commands.items()]


CASES = {"serial-shares": serial_shares} | {
    f"workers-{job}": functools.partial(side_by_side, job)
    for job in ("lsh", "kmeans", "svm", "bandit", "imtrends")
}
