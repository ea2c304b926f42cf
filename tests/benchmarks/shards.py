"""The same data in one file and in many, and output beside a run that prints none."""

import gzip
import json
from functools import partial
from pathlib import Path

import numpy as np

from tests.benchmarks import bandit, lsh
from tests.benchmarks.back_ends import cluster
from tests.benchmarks.measure import Entry, dmtool, generated, probed
from tests.generate import write_corpus, write_shards


def table():
    rows = np.random.default_rng(0).normal(size=(1_000_000, 8))
    return generated(
        "table.csv",
        lambda name: np.savetxt(name, rows, "%.6f", ",", header=",".join("abcdefgh"), comments=""),
    )


JOBS = {
    "lsh": (
        "lsh {} -o pairs.tsv",
        lambda: generated("distinct.jsonl", partial(write_corpus, count=100_000, copies=0)),
    ),
    "kmeans": ("kmeans fit {} -k 10 --max-iter 5 -o centres.npy", table),
    "bandit": ("bandit replay {}", lambda: bandit.log(1_000_000, "csv")),
}


def sharded(path, count, pack=bytes):
    return generated(f"{path}-{count}", partial(write_shards, Path(path), count=count, pack=pack))


def many_shards(job):
    command, path = JOBS[job][0], JOBS[job][1]()
    return [
        dmtool(f"{name}, {back_end}", f"{command.format(given)} {flags}")
        for back_end, flags in (("pool", ""), ("Dask", f"--scheduler {cluster().address}"))
        for name, given in (("one file", path), ("5,000 shards", sharded(path, 5000)))
    ]


def cores_busy():
    return f"{json.loads(Path('probe.json').read_text())['cores']:.2f} cores busy"


def compressed():
    folder = sharded(lsh.gigabyte(), 200, partial(gzip.compress, compresslevel=6))
    return [
        Entry("200 gzip shards to gzip", probed(f"lsh {folder} --emit unique -o clean.jsonl.gz"), cores_busy)
    ]


def output():
    rows = generated(
        "narrow.npy", lambda name: np.save(name, np.random.default_rng(0).normal(size=(5_000_000, 8)))
    )
    centres = generated("narrow-centres.npy", lambda name: np.save(name, np.load(rows)[:10]))
    return [
        dmtool("score", f"kmeans score {centres} {rows}"),
        dmtool("assign", f"kmeans assign {centres} {rows} -o labels.tsv"),
        dmtool("assign --json", f"kmeans assign {centres} {rows} --json -o labels.jsonl"),
    ]


CASES = {f"shards-{job}": partial(many_shards, job) for job in JOBS} | {
    "shards-gzip": compressed,
    "output": output,
}
