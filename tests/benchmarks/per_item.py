"""What one more item costs each job, from a run at one size and a run at ten times that."""

import json
from pathlib import Path

import numpy as np

from tests.benchmarks import bandit, lsh
from tests.benchmarks.measure import generated, probed, run_once
from tests.generate import write_mixture


def vectors(count):
    return generated(f"vectors-{count}.npy", lambda name: write_mixture(name, count, 100, clusters=300))


def labels(count):
    return generated(
        f"labels-{count}.npy", lambda name: np.save(name, np.load(vectors(count))[:, :50].sum(axis=1) > 0)
    )


JOBS = {
    "lsh, an item of 100 shingles": (500_000, lambda n: f"lsh {lsh.videos(n)} -o pairs.tsv"),
    "kmeans, a row of 100 floats": (400_000, lambda n: f"kmeans fit {vectors(n)} -k 200 -o centres.npy"),
    "svm, linear, such a row": (
        400_000,
        lambda n: f"svm train {vectors(n)} --labels {labels(n)} -o model.npz",
    ),
    "bandit, an event": (200_000, lambda n: f"bandit replay {bandit.log(n)}"),
}


def footprint(command):
    memory = run_once(probed(f"{command} --workers 1"))[1]
    moved = json.loads(Path("probe.json").read_text())
    return np.array([moved["scratch"], moved["messages"], memory])


def table():
    lines = [
        "| Job, and its item | Smaller run | Scratch | Messages | Private memory |",
        "| --- | --: | --: | --: | --: |",
    ]
    for name, (count, command) in JOBS.items():
        run_once(probed(f"{command(count)} --workers 1"))  # Compiling takes memory too.
        small, large = footprint(command(count)), footprint(command(10 * count))
        cells = [f"{max(figure, 0):,.1f} B" for figure in (large - small) / (9 * count)]
        lines.append(f"| {name} | {count:,} | {' | '.join(cells)} |")
    return "\n".join(lines)
