"""bandit beside a NumPy LinUCB and Vowpal Wabbit."""

import json
import multiprocessing
import subprocess
from functools import partial
from pathlib import Path

from tests import clicks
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
        run("dmtool, 8 repeats (the default)", f"replay {path}"),
        run("dmtool, --repeats 1", f"replay {path} --repeats 1"),
        peer("NumPy LinUCB, one replay", f"linucb.py {path}", rate),
    ]


def vw():
    path = log(300_000, "vw")
    return [
        run("dmtool, 8 repeats (the default)", f"replay {path}"),
        peer("Vowpal Wabbit, --explore_eval", f"vw.py {path}", lambda: "another policy"),
    ]


def coverage():
    lines = [
        "| Log | LinUCB: estimate / truth | Covered | Fixed policy: estimate / truth | Covered |",
        "| --- | --: | --: | --: | --: |",
    ]
    sites = [clicks.Site(kind, seed) for seed, kind in enumerate(clicks.KINDS, 100)]
    with multiprocessing.Pool() as pool:
        found = pool.map(partial(clicks.calibration, logs=200, events=10_000), sites, 1)
    for site, results in zip(sites, found, strict=True):
        lines.append(
            f"| {site.kind} | {' | '.join(f'{bias:.3f} | {covered:.1%}' for bias, covered in results.values())} |"
        )
    return "\n".join(lines)


def layouts():
    return [run(layout, f"replay {log(1_000_000, layout)}") for layout in ("csv", "jsonl")]


CASES = {"bandit-replay": replay, "bandit-vw": vw, "bandit-layouts": layouts}
