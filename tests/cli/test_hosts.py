"""Every job on a cluster of several hosts: the same bytes, also when a worker's link is cut for a minute."""

import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.every_job import JOBS, results
from tests.hosts import SCHEDULER, Hosts
from tests.support import Cli, eventually

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        os.geteuid() != 0 or not shutil.which("ip"), reason="network namespaces need root and ip"
    ),
]

CUT_SECONDS = 60


class RemoteCli:
    """Runs dmtool on the client's host."""

    def __init__(self, cli, hosts, scratch):
        self.folder = cli.folder
        self._env = cli.env | {"HF_HUB_OFFLINE": "1"}
        self._start = [*hosts.on("client"), sys.executable, "-m", "dmtool"]
        self._flags = ["--scheduler", SCHEDULER, "--scratch", scratch]

    def __call__(self, *arguments):
        command = [*self._start, *arguments, *self._flags]
        run = subprocess.run(
            command, cwd=self.folder, env=self._env, capture_output=True, text=True, timeout=600
        )
        assert run.returncode == 0, run.stderr
        return run.stdout


def test_every_job_gives_the_same_bytes_through_a_cut_link(tmp_path, data, minilm):
    scratch, private, log = tmp_path / "scratch", tmp_path / "private", tmp_path / "log"
    scratch.mkdir()
    clis = {}
    for job in JOBS:
        (private / job).mkdir(parents=True)
        clis[job] = Cli(private / job)

    def run(cli, job):
        return results(cli, job, data, carried=tmp_path / f"inputs-{job.replace(' ', '-')}")

    expected = {job: run(cli, job) for job, cli in clis.items()}
    is_over = threading.Event()

    def repeat(job):
        """Run a job again and again, so that it is under way both when the link is cut and when it is back."""
        while not is_over.is_set():
            assert run(remote[job], job) == expected[job]

    with Hosts(private, log, clis["lsh"].env) as hosts, ThreadPoolExecutor(len(JOBS)) as threads:
        hosts.connect()
        hosts.start_cluster()
        remote = {job: RemoteCli(cli, hosts, scratch) for job, cli in clis.items()}
        for job in JOBS:
            assert run(remote[job], job) == expected[job]

        clis["lsh"]("lsh", data / "more.jsonl", "--index", "private.index", "--update")
        with pytest.raises(AssertionError, match=r"cannot see .*private.index"):
            remote["lsh"]("lsh", data / "corpus.jsonl", "--index", "private.index")

        runs = [threads.submit(repeat, job) for job in JOBS]
        try:
            eventually(lambda: sum(len(os.listdir(folder)) > 3 for folder in scratch.glob("dmtool-*")) >= 4)
            hosts.cut_off("worker2")
            time.sleep(CUT_SECONDS)
            assert "Remove worker" in log.read_text()  # Its tasks have gone to the other worker by now.
            hosts.reconnect("worker2")
            time.sleep(5)
        finally:
            is_over.set()
        for repeated in runs:
            repeated.result()
    assert not os.listdir(scratch)
