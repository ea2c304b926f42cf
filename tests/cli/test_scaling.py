"""Work that must grow with the input, and no faster. These are counts, and not times."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.generate import write_mixture, write_shards, write_videos
from tests.support import ROOT

# Small splits and tasks make a few megabytes behave as gigabytes do.
SMALL_TASKS = """
import pytest
patch = pytest.MonkeyPatch().setattr  # It refuses a name that is gone.
patch("dmtool.io.formats.text.SPLIT_BYTES", 1 << 14)
patch("dmtool.io.formats.text.PROBE_BYTES", 1 << 10)
patch("dmtool.engine.shuffle.FAN_IN", 16)
patch("dmtool.engine.shuffle.TASK_RECORDS", (2000, 2000))
patch("dmtool.jobs.lsh.checks.TASK_CANDIDATES", (50, 50))
patch("dmtool.jobs.svm.design.CHUNK_VALUES", 1 << 13)
patch("dmtool.clustering.dense.points.MIN_TASK_WORK", 1 << 19)
from tests.probe import main
main()
"""


def videos(path, scale):
    write_videos(path, 1000 * scale, shingles=60)


def table(path, scale):
    write_mixture(path.with_suffix(".npy"), 3000 * scale, 8, clusters=5)
    rows = np.load(path.with_suffix(".npy"))
    np.savetxt(path, np.c_[rows[:, 0] > 0, rows], "%.4f")


def log(path, scale):
    path.write_text("".join(f"{n} 1 0 0 0 0.5 1 {n % 3} {n % 2} 0 1 2\n" for n in range(6000 * scale)))


JOBS = {
    "lsh": (
        videos,
        "lsh {} --format shingles --emit unique -o out",
        ["_run_mapper", "_reduce", "_claim", "_make_in_place"],
    ),
    "kmeans": (
        table,
        "kmeans fit {} -k 5 --method lloyd --max-iter 3 -o out",
        ["_run_mapper", "_step_with_bounds"],
    ),
    "svm": (table, "svm train {} --epochs 4 -o out", ["_run_mapper", "_cache_features", "_sum_losses"]),
    "bandit": (log, "bandit replay {}", ["_run_mapper"]),
}


@pytest.mark.parametrize("is_sharded", [False, True])
@pytest.mark.parametrize("job", JOBS)
@pytest.mark.slow
def test_ten_times_the_input_gives_at_most_twelve_times_the_messages_and_opens(cli, job, is_sharded):
    (write, command, passes), found = JOBS[job], []
    cli.write("small_tasks.py", SMALL_TASKS)
    for scale in (1, 10):
        write(path := cli.folder / f"input-{scale}.txt", scale)
        if is_sharded:
            write_shards(path, path := cli.folder / f"shards-{scale}", 60 * scale)
        cli(*command.format(path).split(), "--workers", 1, module="small_tasks")
        found.append(json.loads((cli.folder / "probe.json").read_text()))
    small, large = found
    assert large["messages"] <= 12 * small["messages"] and large["opens"] <= 12 * small["opens"]
    assert all(large["tasks"][name] >= 64 for name in passes), large["tasks"]


def test_the_api_changes_no_global_state(tmp_path):
    (tmp_path / "policy.py").write_text(
        "import random, numpy\ndef set_articles(a): pass\ndef update(r): numpy.random.random()\n"
        "def recommend(t, u, choices): return random.choice(choices)\n"
    )
    script = f"""
import csv, logging, os, random, sys, warnings, numpy, PIL.Image, numba, pyarrow
def state():
    generators = random.getstate(), str(numpy.random.get_state())
    limits = csv.field_size_limit(), PIL.Image.MAX_IMAGE_PIXELS, logging.getLogger("warcio").level
    return generators, limits, sys.path.copy(), dict(os.environ)
before = state()
from dmtool.api import Options, bandit, imtrends, kmeans, lsh, svm
rates = [bandit.replay("fixtures/clicks.txt.gz", bandit.Settings("{tmp_path}/policy.py"), Options(1)) for _ in "ab"]
kmeans.fit("fixtures/points.csv", kmeans.Settings(3))
imtrends.build("fixtures/crawl.warc.gz", "{tmp_path}/trends", options=Options(1))
assert state() == before and rates[0] == rates[1]
"""
    subprocess.check_call([sys.executable, "-c", script], cwd=ROOT)
