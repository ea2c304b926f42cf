"""bandit beside a NumPy LinUCB and Vowpal Wabbit."""

import json
import subprocess
from pathlib import Path

from tests.benchmarks.measure import dmtool, generated, peer


def log(events, layout="course"):
    flags = f"--events {events} --format {layout} --articles articles-{events}.txt"
    return generated(
        f"clicks-{events}.{layout}",
        lambda name: subprocess.check_call(dmtool("", f"bandit simulate {flags} -o {name}").command),
    )


def rate():
    return f"click rate {json.loads(Path('summary.json').read_text())['ctr']:.4f}"


def run(name, arguments):
    return dmtool(name, f"bandit {arguments} --summary summary.json", rate)


def replay():
    path = log(2_000_000)
    return [
        run("dmtool, linucb", f"replay {path}"),
        run("dmtool, hybrid", f"replay {path} --policy hybrid --articles articles-2000000.txt"),
        run("dmtool, twenty alphas", f"tune {path} --alpha 0.1:2:0.1"),
        run("dmtool, linucb, ten times the log", f"replay {log(20_000_000)}"),
        peer("NumPy LinUCB", f"linucb.py {path}", rate),
        peer("Vowpal Wabbit, --explore_eval", f"vw.py {log(2_000_000, 'vw')}", lambda: "another policy"),
        run("dmtool, on that --cb_adf text", f"replay {log(2_000_000, 'vw')}"),
    ]


def layouts():
    return [run(layout, f"replay {log(1_000_000, layout)}") for layout in ("csv", "jsonl")]


CASES = {"bandit-replay": replay, "bandit-layouts": layouts}
